"""Serialises a learner's state as compressed JSON. Decoding instantiates only the types that are listed here."""

import base64
import dataclasses
import json
import zlib
from typing import Any

import numpy as np

from kinetab.learn.rules import OLED, Clause, ClauseSet, Settings, WoLED
from kinetab.learn.rules.buffer import SEGMENT_LENGTH, Segment
from kinetab.learn.rules.exclusive import ExclusiveLearner
from kinetab.learn.rules.oled import CandidateRule
from kinetab.learn.rules.outcome_counts import OutcomeCountTable
from kinetab.learn.rules.specialisation import SeedExample
from kinetab.learn.rules.timers import TimerLiteral
from kinetab.learn.rules.triggers import TriggerLearner
from kinetab.learn.rules.weights import RuleWeights
from kinetab.rules.learning.bias import LanguageBias, LearningTarget
from kinetab.rules.learning.vocabulary import VocabularyState
from kinetab.rules.syntax.atoms import Atom, FluentTerm, HeadVariable, Predicate, ThresholdTerm, TimerTerm
from kinetab.rules.syntax.source import Source

MAGIC = b"kinetab rules state 1\n"
MAX_BYTES = 1 << 28

# Tags and field order are part of the file format. They must not change when a class or a field is renamed.
_TYPES: dict[str, Any] = {
    "OLED": OLED,
    "WoLED2": WoLED,
    "TriggerLearner": TriggerLearner,
    "ExclusiveLearner": ExclusiveLearner,
    "TimerLiteral": TimerLiteral,
    "TimerTerm": TimerTerm,
    "Clause": Clause,
    "ClauseSet": ClauseSet,
    "Settings": Settings,
    "Memory": OutcomeCountTable,
    "Growing": CandidateRule,
    "Seed": SeedExample,
    "Weights": RuleWeights,
    "Piece": Segment,
    "Atom": Atom,
    "Bound": ThresholdTerm,
    "Fluent": FluentTerm,
    "Predicate": Predicate,
    "Slot": HeadVariable,
    "Bias": LanguageBias,
    "Target": LearningTarget,
    "Source": Source,
    "Met": VocabularyState,
}
_TAGS = {kind: tag for tag, kind in _TYPES.items()}
_ARRAY_TYPES = {np.dtype(kind).name: kind for kind in (bool, np.int64, np.uint64, np.float64)}


def encode_checkpoint(value: object) -> bytes:
    return MAGIC + zlib.compress(json.dumps(_to_json(value)).encode())


def decode_checkpoint(content: bytes) -> Any:
    """Decode the output of `encode_checkpoint`. Raise ValueError for any other content."""
    if not content.startswith(MAGIC):
        raise ValueError("it is not a saved learner of this version")
    try:
        decompressor = zlib.decompressobj()
        text = decompressor.decompress(content[len(MAGIC) :], MAX_BYTES)
        if not decompressor.eof:
            raise ValueError
        return json.loads(text, object_hook=_from_json)
    except (zlib.error, ValueError, LookupError, TypeError, RecursionError) as error:
        raise ValueError("it is damaged") from error


def _to_json(value: Any) -> Any:
    name = _TAGS.get(type(value), type(value).__name__)
    if isinstance(value, np.ndarray):
        return {"array": [value.dtype.name, value.shape, base64.b64encode(value.tobytes()).decode()]}
    if name in _TYPES:
        fields = (
            value if isinstance(value, tuple) else [getattr(value, item.name) for item in dataclasses.fields(value)]
        )
        return {name: [_to_json(item) for item in fields]}
    if isinstance(value, dict | tuple):
        return {name: [_to_json(item) for item in (map(list, value.items()) if isinstance(value, dict) else value)]}
    if isinstance(value, list):
        return [_to_json(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _upgrade_woled(settings: Settings, given: ClauseSet, point_count: int, revised_at: int, *fields: Any) -> WoLED:
    """Convert a learner of release 0.1.0, which counted six outcomes per row and had no buffer for its triggers."""
    allowed, table, theories, seeds, unrevised, recent = fields
    style = "evidence" if settings.new_rules else "given"
    table.counts = table.counts.reshape(-1, 3, 2).sum(axis=1)  # an odd outcome means that the fluent held next
    unrevised = [(rows, outcomes % 2 == 1) for rows, outcomes in unrevised]
    learner = WoLED(
        settings,
        given,
        point_count,
        revised_at,
        allowed,
        table,
        theories.get(style),
        seeds.get(style, []),
        unrevised,
        recent,
        position=max(SEGMENT_LENGTH, settings.batch),
    )
    if "triggers" in theories:
        given_keys = [(clause.initiates, clause.body) for clause in given.clauses]
        clauses = [Clause(*key) for key in theories["triggers"].rules if key not in given_keys]
        kinds = np.zeros(len(allowed) // 2, np.int64)
        learner.triggers = TriggerLearner(
            settings, given, clauses, 0, [*recent[0], *recent[1]], allowed=allowed, kinds=kinds
        )
    return learner


def _from_json(tagged: dict[str, Any]) -> Any:
    ((name, parts),) = tagged.items()
    if name == "array":
        return np.frombuffer(bytearray(base64.b64decode(parts[2])), _ARRAY_TYPES[parts[0]]).reshape(parts[1])
    if name == "WoLED":
        return _upgrade_woled(*parts)
    return {"dict": dict, "tuple": tuple}[name](parts) if name in ("dict", "tuple") else _TYPES[name](*parts)
