"""Builds the table of the `rules` kernel."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules.clauses import WEIGHT_SCALE, Body, ClauseSet, compute_effects
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.image import MAX_WORD
from kinetab_runtime.kernels.rules import EXCLUSIVE, FIRST_REASON, INERTIAL, INITIALISED, SELECTOR, WEIGHT_RADIX

# A layer's "reasons" list has these entries, then the text of every clause in group order.
BUILTIN_REASONS = ("", "an entity left", "the stream ended")


class AtomBit(NamedTuple):
    """The location of an atom: `mask` in the word at `offset` from one of an instance's addresses."""

    address: int
    offset: int
    mask: int


class RuleGroup(NamedTuple):
    """The rules of one label, and its ground instances. An instance is a subject followed by its addresses."""

    clauses: ClauseSet
    bits: Sequence[AtomBit]  # one per atom
    instances: Sequence[Sequence[int]]
    gate: Body = ()  # an instance does not hold while this body is false
    kind: int = INERTIAL  # a kind of group of the kernel; a timer's window is given as the inertia, in thousandths
    initial: Body = ()  # for INITIALISED: an instance holds in a frame where this body is true
    backdate_frames: int = 0  # events are dated this much earlier, up to MAX_BACKDATE_FRAMES


def encode_work_address(word: int) -> int:
    return -1 - word


def build_rules_stage(groups: Sequence[RuleGroup], immediate: bool = False) -> Stage:
    """Build a stage. The groups that emit events get the labels 0, 1, ... and their clauses get reasons, in order.

    With `immediate`, a row decides its own frame, not the next.
    """
    table: list[int] = [len(groups), immediate]
    reason = FIRST_REASON
    label = member_count = 0
    for group in groups:
        emits_events = group.kind < SELECTOR
        clauses = group.clauses.clauses
        gains, flags = compute_effects(
            np.array([clause.initiates for clause in clauses], bool), [clause.weight for clause in clauses]
        )
        reason_word = member_count if group.kind == SELECTOR else 0
        rules = _encode_rule(group.kind, reason_word, group.backdate_frames * WEIGHT_RADIX, group.gate, group.bits)
        member_count = member_count + 1 if group.kind == EXCLUSIVE else 0
        if group.kind == INITIALISED:
            rules += _encode_rule(0, 0, 0, group.initial, group.bits)
        for index in sorted(range(len(clauses)), key=lambda index: (clauses[index].weight, -index)):
            rules += _encode_rule(int(flags[index]), reason + index, int(gains[index]), clauses[index].body, group.bits)
        reason += len(clauses) * emits_events
        if max(len(rules), reason) > MAX_WORD:
            raise KinetabError(t"the theory has too many rules for a board; reduce {Parameter('max_literals')}")
        address_count = (
            len(group.instances[0]) - 1 if group.instances else 1 + max((bit.address for bit in group.bits), default=0)
        )
        inertia = divmod(round(group.clauses.inertia * WEIGHT_SCALE), WEIGHT_RADIX)
        table += [label * emits_events, len(group.instances), address_count, len(rules), *inertia, *rules]
        label += emits_events
        table += [word for instance in group.instances for word in instance]
    return Stage("rules", pack_words(table))


def _encode_rule(effect: int, reason: int, gain: int, body: Body, bits: Sequence[AtomBit]) -> list[int]:
    """Return the table words of a rule. Literals on the same word are merged into one test."""
    tests: dict[tuple[int, int], list[int]] = {}
    for literal in body:
        address, offset, mask = bits[literal >> 1]
        tests.setdefault((address, offset), [0, 0])[literal & 1] |= mask
    # An atom together with its negation expects a bit outside the mask, so the rule never fires.
    fields = [field for word, (positive, negative) in tests.items() for field in (*word, positive ^ negative, positive)]
    return [effect, reason, *divmod(gain, WEIGHT_RADIX), len(tests), *fields]
