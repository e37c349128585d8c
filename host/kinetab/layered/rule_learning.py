"""Learning of a complex event's rules with WoLED, from the lower layers' output on held-out recordings."""

from collections.abc import Iterator, Sequence
from statistics import median_low
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.image import compile_image
from kinetab.errors import KinetabError
from kinetab.layered.candidate_conditions import compute_label_mask, generate_candidate_conditions
from kinetab.layered.config import RulesLayerConfig
from kinetab.layered.rule_compiler import RuleLayerCompiler
from kinetab.layered.rule_scope import LayerLabel, RuleScope
from kinetab.layered.rule_selection import find_conjunction, find_toggle, tune_theory
from kinetab.layered.rule_syntax import (
    HAPPENED_WITHIN,
    HAPPENS_AT,
    HELD_FOR,
    HOLDS_AT,
    KNOWN,
    TIMER_PREDICATES,
    LayerFluent,
    LayerRule,
    Operand,
    RuleCondition,
    create_placeholder_fluent,
)
from kinetab.learn.rules import ClauseSet, Episode, Settings, learn_clauses
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.streaming.blocks import assemble_blocks
from kinetab.streaming.recognizer import recognise_counts
from kinetab.training.task import QuantisedRecording
from kinetab_runtime.kernels.rules import MAX_BACKDATE_FRAMES
from kinetab_runtime.recognizer import Recognizer

EPISODE_STEPS = 2000
PASS_COUNT = 3
# The gains in F1 that justify added complexity.
CONDITION_COST = 0.01
TIMER_COST = 0.01
THRESHOLD_COST = 0.005
NEGATION_COST = 0.001
WEIGHTED_THEORY_COST = 0.01
TOGGLE_LITERAL_COUNT = 6
_TARGET_BUFFER_INDEX: Final = 6  # in an entry of `Recognizer.calls`


class LowerLayerFold(NamedTuple):
    """Lower layers, and recordings that they were not trained on."""

    layers: Sequence[Layer]
    recordings: Sequence[QuantisedRecording]


class _PackedEpisodes(Sequence[Episode]):
    """Episodes stored at one bit per atom and step, so that days of data fit in memory."""

    def __init__(self, atom_count: int) -> None:
        self.atom_count = atom_count
        self.packed: list[tuple[NDArray[np.uint8], NDArray[np.bool_]]] = []
        self.starts_recording: list[bool] = []  # for each episode, unless they are shuffled

    def add_episode(self, literal_rows: NDArray[np.int16], label_mask: NDArray[np.bool_], held_before: bool) -> None:
        # A condition and its negation are separate atoms, because both are false while an input is missing.
        atoms = np.stack([literal_rows == 1, literal_rows == 0], axis=2).reshape(len(literal_rows), -1)
        # The learner predicts step t + 1 from row t, but a layer decides step t from it. Shift the labels by one.
        self.packed.append((np.pad(np.packbits(atoms, axis=1), ((0, 1), (0, 0))), np.append(held_before, label_mask)))

    def shuffle(self, seed: int) -> _PackedEpisodes:
        """Return the same episodes in a random order."""
        shuffled = _PackedEpisodes(self.atom_count)
        shuffled.packed = [self.packed[index] for index in np.random.default_rng(seed).permutation(len(self))]
        return shuffled

    def __len__(self) -> int:
        return len(self.packed)

    def __getitem__(self, index: Any) -> Any:
        packed_atoms, label_mask = self.packed[index]
        return Episode(np.unpackbits(packed_atoms, axis=1, count=self.atom_count).view(bool), label_mask)


def stream_literals(model: Model, recording: QuantisedRecording) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Yield (index of the first step, output rows) of the last layer's `literals` stage, in chunks without gaps."""
    recognizer = Recognizer(model.read_image())
    input_block = memoryview(recognizer.block)
    output_row = np.frombuffer(recognizer.calls[-2][_TARGET_BUFFER_INDEX], np.int16)
    step_index = 0
    for blocks in assemble_blocks(model, recording.counts):
        if isinstance(blocks, int):  # the number of steps in a gap
            recognizer.skip(blocks)
            step_index += blocks
            continue
        for chunk in np.split(blocks, range(EPISODE_STEPS, len(blocks), EPISODE_STEPS)):
            rows = np.empty((len(chunk), len(output_row)), np.int16)
            for row_index, block in enumerate(chunk):
                input_block[:] = block.data
                recognizer.step()
                rows[row_index] = output_row
            yield step_index, rows
            step_index += len(chunk)


def collect_episodes(
    scope: RuleScope, label: str, folds: Sequence[LowerLayerFold], fold_conditions: Sequence[Sequence[RuleCondition]]
) -> _PackedEpisodes:
    """Evaluate each fold's candidate conditions on its recordings, with the kernels that a board runs."""
    episodes = _PackedEpisodes(2 * len(fold_conditions[0]))
    for fold, conditions in zip(folds, fold_conditions, strict=True):
        compiler = RuleLayerCompiler(scope, {layer.name: layer.labels for layer in fold.layers})
        columns = [compiler.add_condition(condition) for condition in conditions]
        layers = [*fold.layers, compiler.compile_layer([create_placeholder_fluent(label)])]
        model = Model(compile_image(scope.features.sensors, layers, scope.features.step))
        for recording in fold.recordings:
            label_mask = compute_label_mask(scope, recording, label)
            for start, rows in stream_literals(model, recording):
                held_before = bool(start and label_mask[start - 1])
                episodes.add_episode(rows[:, columns], label_mask[start : start + len(rows)], held_before)
                episodes.starts_recording.append(start == 0)
    return episodes


def _measure_lower_layer_delays(scope: RuleScope, fold: LowerLayerFold) -> list[int]:
    """Return the distinct median delays, in steps, with which the states layers of `fold` report a change."""
    if not any(layer.kind == "states" for layer in fold.layers):
        return []
    model = Model(compile_image(scope.features.sensors, fold.layers, scope.features.step))
    events = recognise_counts(model, max(fold.recordings, key=lambda recording: len(recording.spans)).counts)
    delays = set()
    for layer in fold.layers:
        seconds = [event.decided - event.start for event in events if event.layer == layer.name]
        if layer.kind == "states" and seconds:
            # An event is decided at the end of a step, and a rule's event starts at the beginning of that step.
            delay_steps = round(median_low(seconds) / scope.features.step) - 1
            delays.add(min(max(delay_steps, 0), MAX_BACKDATE_FRAMES))
    return sorted(delays)


def _compute_condition_cost(condition: RuleCondition, scope: RuleScope) -> float:
    is_threshold = not isinstance(scope.resolve_operand(condition.operand), LayerLabel)
    timer_cost = TIMER_COST * (condition.predicate in TIMER_PREDICATES)
    return CONDITION_COST + timer_cost + THRESHOLD_COST * is_threshold + NEGATION_COST * condition.negated


def _create_conjunction_rules(body: Sequence[RuleCondition], scope: RuleScope) -> tuple[LayerRule, ...]:
    """Return hard rules under which a label holds while every condition of `body` is true."""
    rules = [LayerRule(True, tuple(body))]
    for condition in body:
        # Once `heldFor(X)` is true, it becomes false exactly when X does.
        if condition.predicate == HELD_FOR and not condition.negated:
            condition = RuleCondition(HOLDS_AT, condition.operand)
        rules.append(LayerRule(False, (_remove_negation(condition.negate(), scope),)))
    return tuple(dict.fromkeys(rules))


def _create_toggle_rules(label: str, event: RuleCondition, scope: RuleScope) -> tuple[LayerRule, ...]:
    holds = RuleCondition(HOLDS_AT, scope.create_operand(LayerLabel(scope.layer, label)))
    return LayerRule(True, (event, holds.negate())), LayerRule(False, (event, holds))


def _remove_negation(condition: RuleCondition, scope: RuleScope) -> RuleCondition:
    """Rewrite a negated threshold for readability: `not heldFor("x > 1", ...)` is `happenedWithin("x <= 1", ...)`."""
    name = condition.operand.name
    is_named = name in scope.layer.conditions or any(name in layer.output_labels for layer in scope.lower_layers)
    if not condition.negated or is_named:
        return condition
    dual_predicate = {HOLDS_AT: HOLDS_AT, HELD_FOR: HAPPENED_WITHIN, HAPPENED_WITHIN: HELD_FOR}[condition.predicate]
    feature, relation, number = name.rsplit(" ", 2)
    operand = Operand(f"{feature} {'<=' if relation == '>' else '>'} {number}")
    return RuleCondition(dual_predicate, operand, condition.seconds)


def _add_missing_input_guards(rules: Sequence[LayerRule], scope: RuleScope) -> Iterator[LayerRule]:
    """Add a `known` condition to each initiation for every input that a termination reads and the initiation does not.

    Learned initiations rely on the terminations to outweigh them. Without a guard, and with "light > 5" among the
    terminations, a failed light sensor would count as darkness.
    """

    def get_input(condition: RuleCondition) -> str | int:
        """Return the name of the layer, or the index of the sensor, that `condition` reads."""
        target = scope.resolve_operand(condition.operand)
        return target.layer.name if isinstance(target, LayerLabel) else target.feature.sensor_index

    termination_conditions = [condition for rule in rules if not rule.initiates for condition in rule.body]
    guards = {get_input(condition): RuleCondition(KNOWN, condition.operand) for condition in termination_conditions}
    for rule in rules:
        inputs = set(map(get_input, rule.body))
        added_guards = [guard for source, guard in guards.items() if rule.initiates and source not in inputs]
        yield rule._replace(body=(*rule.body, *added_guards))


def _find_simple_fluent(
    scope: RuleScope,
    label: str,
    episodes: _PackedEpisodes,
    atoms: Sequence[RuleCondition],
    delays: Sequence[int],
    min_f1: float,
) -> LayerFluent | None:
    """Return the best conjunction or toggle that fits the layer's limits and has an F1 above `min_f1`."""
    config, results = scope.layer, []
    atom_costs = {index: _compute_condition_cost(atom, scope) for index, atom in enumerate(atoms)}
    # A conjunction of k conditions has k + 1 literals in its initiation, and two in each of its k terminations.
    max_length = min(config.max_conditions, (config.max_literals - 1) // 3)
    if conjunction := find_conjunction(episodes, atom_costs, max_length, delays, min_f1):
        rules = _create_conjunction_rules([atoms[index] for index in conjunction.atoms], scope)
        backdate = conjunction.backdate_steps * scope.features.step
        results.append((LayerFluent(label, rules, backdate=backdate), conjunction.f1))
    event_atoms = [index for index, atom in enumerate(atoms) if atom.predicate == HAPPENS_AT and not atom.negated]
    allows_toggle = event_atoms and config.max_literals >= TOGGLE_LITERAL_COUNT and config.max_conditions >= 2
    if allows_toggle and (toggle := find_toggle(episodes, episodes.starts_recording, event_atoms, min_f1)):
        results.append((LayerFluent(label, _create_toggle_rules(label, atoms[toggle.atoms[0]], scope)), toggle.f1))
    return max(results, key=lambda result: result[1])[0] if results else None


def _learn_weighted_theory(config: RulesLayerConfig, episodes: _PackedEpisodes, seed: int) -> ClauseSet:
    settings = Settings(
        style=config.style,
        max_literals=config.max_literals,
        max_conditions=config.max_conditions,
        favour=0,  # `tune_theory` chooses it
        seed=seed,
    )
    positive_literals = np.arange(2 * episodes.atom_count) % 2 == 0
    # The learner is online, so without shuffling it would fit the last subject best.
    return learn_clauses(episodes.shuffle(seed), settings, positive_literals, passes=PASS_COUNT)


def learn_fluent(scope: RuleScope, label: str, folds: Sequence[LowerLayerFold], seed: int) -> LayerFluent:
    """Learn the rules of `label` from its spans in the recordings of `folds`."""
    if not any(compute_label_mask(scope, recording, label).any() for fold in folds for recording in fold.recordings):
        raise KinetabError(f"'{label}' covers no complete step of {float(scope.features.step):g} s; label more of it")
    *fold_conditions, conditions = generate_candidate_conditions(scope, label, [fold.recordings for fold in folds])
    if not conditions:
        raise KinetabError(
            f"there are no inputs to learn '{label}' from; set the layer's sensors, layers or conditions"
        )
    episodes = collect_episodes(scope, label, folds, fold_conditions)
    atoms = [_remove_negation(atom, scope) for condition in conditions for atom in (condition, condition.negate())]
    delays = [0, *_measure_lower_layer_delays(scope, folds[0])]
    tuned = tune_theory(_learn_weighted_theory(scope.layer, episodes, seed), episodes, delays)
    if fluent := _find_simple_fluent(scope, label, episodes, atoms, delays, max(0, tuned.f1 - WEIGHTED_THEORY_COST)):
        return fluent
    rules = [
        LayerRule(clause.initiates, tuple(atoms[literal >> 1] for literal in clause.body), round(clause.weight, 3))
        for clause in tuned.theory.clauses
    ]
    if not any(rule.initiates for rule in rules):
        raise KinetabError(
            f"no rule was found that initiates '{label}'; label more of it, add a layer that detects it, or write rules"
        )
    guarded_rules = tuple(_add_missing_input_guards(rules, scope))
    return LayerFluent(label, guarded_rules, tuned.theory.inertia, tuned.backdate_steps * scope.features.step)
