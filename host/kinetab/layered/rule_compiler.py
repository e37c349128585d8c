"""Compilation of a rules layer. Its conditions become nodes of a `literals` stage, which feeds a `rules` stage."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kinetab.compile.rules import BUILTIN_REASONS, AtomBit, RuleGroup, build_rules_stage, encode_work_address
from kinetab.errors import KinetabError, prefix_errors
from kinetab.layered.config import RULES_METHOD
from kinetab.layered.rule_features import FeatureThreshold, RuleFeature
from kinetab.layered.rule_scope import LayerLabel, RuleScope, is_instantaneous
from kinetab.layered.rule_syntax import (
    HAPPENED_AT_LEAST,
    HAPPENED_BEFORE,
    HAPPENED_WITHIN,
    HAPPENS_AT,
    HELD_FOR,
    HOLDS_AT,
    KNOWN,
    TIMER_PREDICATES,
    LayerFluent,
    RuleCondition,
)
from kinetab.learn.rules import Clause, ClauseSet
from kinetab.learn.rules.clauses import WEIGHT_SCALE
from kinetab.model.layers import Layer, Stage, pack_words
from kinetab_runtime.image import MAX_WORD
from kinetab_runtime.kernels import literals, timers
from kinetab_runtime.kernels.rules import AUXILIARY, FLUENTS_OFFSET, INERTIAL, INSTANT, MAX_BACKDATE_FRAMES, STATIC

MAX_TIMER_STEPS = 1 << 28
MAX_OWN_TIMER_STEPS = 1 << 24  # for a timer on a label of the same layer
MAX_NODES = 8000
ABSENT_LABEL_INDEX = -1  # matches no event; a lower layer that was trained on a fold may lack a label


class LiteralNode(NamedTuple):
    """A row of the `literals` table. A `RuleFeature` argument is replaced by its column when the table is built."""

    operation: int
    first_argument: int | RuleFeature
    second_argument: int | RuleFeature = 0
    third_argument: int = 0


def _get_timer_operation(condition: RuleCondition) -> int:
    if condition.predicate == HAPPENED_AT_LEAST:
        return timers.WITHIN + (condition.count if condition.count > 1 else 0)
    return {HELD_FOR: timers.HELD, HAPPENED_WITHIN: timers.WITHIN, HAPPENED_BEFORE: timers.BEFORE}[condition.predicate]


def _create_group(clauses: ClauseSet, atoms: Sequence[AtomBit], kind: int, backdate_frames: int = 0) -> RuleGroup:
    """Return a group of one instance. Its address 0 is the row of literals, and address i + 1 is group i's value."""
    group_count = max((atom.address for atom in atoms), default=0)
    instance = (0, 0, *(encode_work_address(FLUENTS_OFFSET + index) for index in range(group_count)))
    return RuleGroup(clauses, atoms, [instance], kind=kind, backdate_frames=backdate_frames)


class RuleLayerCompiler:
    """Collects the distinct nodes of a layer's conditions, and compiles the layer.

    `labels_by_layer` has the labels of each lower layer, in the order of the compiled image.
    """

    def __init__(self, scope: RuleScope, labels_by_layer: Mapping[str, Sequence[str]]) -> None:
        self.scope, self.labels_by_layer = scope, labels_by_layer
        self.node_columns: dict[LiteralNode, int] = {}
        # Conditions on this layer's own labels are groups of the `rules` stage that emit no events. They follow the
        # labels' groups, so every rule reads them as they were one step earlier.
        self.own_labels: list[str] = []
        self.helper_groups: list[RuleGroup] = []

    def _add_node(self, node: LiteralNode) -> int:
        if len(self.node_columns) >= MAX_NODES:
            raise KinetabError(f"the rules have more than {MAX_NODES} distinct conditions; use fewer")
        return self.node_columns.setdefault(node, len(self.node_columns))

    def _add_label_node(self, label: LayerLabel) -> int:
        layer_index = list(self.labels_by_layer).index(label.layer.name)
        compiled_labels = self.labels_by_layer[label.layer.name]
        label_index = compiled_labels.index(label.name) if label.name in compiled_labels else ABSENT_LABEL_INDEX
        state_operation = literals.STATE if label.layer.kind == "states" else literals.FLUENT
        operation = literals.GESTURE if is_instantaneous(label) else state_operation
        column = self._add_node(LiteralNode(operation, layer_index, label_index))
        if (
            label.layer.kind == "gestures"
        ):  # the absence of a gesture is known only while all of its channels are present
            for sensor_index in self.scope.get_sensor_indices(label.layer):
                for channel in self.scope.features.get_channel_features(sensor_index):
                    column = self._add_node(LiteralNode(literals.IF_PRESENT, column, channel))
        return column

    def _count_timer_steps(self, condition: RuleCondition, max_steps: int) -> int:
        step_count = math.ceil(condition.seconds / self.scope.features.step)
        if step_count > max_steps:
            raise KinetabError(f"{condition} lasts more than {max_steps} steps; shorten it")
        return step_count

    def add_condition(self, condition: RuleCondition) -> int:
        """Add the nodes of a condition on a threshold or a lower layer. Return its column, ignoring any negation."""
        target = self.scope.resolve_operand(condition.operand)
        if isinstance(target, FeatureThreshold):
            operation = literals.ABOVE if target.is_lower_bound else literals.BELOW
            column = self._add_node(LiteralNode(operation, target.feature, target.limit))
        else:
            column = self._add_label_node(target)
        if condition.predicate in (HAPPENS_AT, HAPPENED_AT_LEAST) and not is_instantaneous(target):
            column = self._add_node(LiteralNode(literals.BEGINS, column))
        if condition.predicate in TIMER_PREDICATES:
            length_words = divmod(self._count_timer_steps(condition, MAX_TIMER_STEPS), 1 << literals.FRAMES_SHIFT)
            return self._add_node(LiteralNode(_get_timer_operation(condition), column, *length_words))
        return self._add_node(LiteralNode(literals.KNOWN, column)) if condition.predicate == KNOWN else column

    def _add_helper_group(self, kind: int, true_group: int, false_group: int | None = None, steps: int = 0) -> int:
        """Add a group whose input is `true_group and not false_group`, and return its index."""
        groups = [true_group] if false_group is None else [true_group, false_group]
        clauses = ClauseSet((Clause(True, (0, 3)[: len(groups)]),), inertia=steps / WEIGHT_SCALE)
        self.helper_groups.append(_create_group(clauses, [AtomBit(1 + group, 0, 1) for group in groups], kind))
        return len(self.own_labels) + len(self.helper_groups) - 1

    def _add_own_condition(self, condition: RuleCondition, label: LayerLabel, reader: LayerFluent) -> int:
        """Return the index of a group that has the value of a condition on a label of this layer."""
        if condition.predicate == KNOWN:
            raise KinetabError(f"{label.name} is a label of this layer, so it is always known; remove {condition}")
        group = self.own_labels.index(label.name)
        if condition.predicate in (HAPPENS_AT, HAPPENED_AT_LEAST) and not is_instantaneous(label):
            # The rising edge reads the copy that follows it, which still has the previous step's value.
            edge_group = self._add_helper_group(AUXILIARY, group, len(self.own_labels) + len(self.helper_groups) + 1)
            self._add_helper_group(AUXILIARY, group)
            group = edge_group
        if condition.predicate in TIMER_PREDICATES:
            steps = self._count_timer_steps(condition, MAX_OWN_TIMER_STEPS)
            return self._add_helper_group(_get_timer_operation(condition), group, steps=steps)
        # Rules without inertia are evaluated while the labels are being updated, so they must read a copy.
        needs_copy = group < len(self.own_labels) and reader.head_predicate in (HOLDS_AT, HAPPENS_AT)
        return self._add_helper_group(AUXILIARY, group) if needs_copy else group

    def _compile_condition(self, condition: RuleCondition, reader: LayerFluent) -> AtomBit:
        target = self.scope.resolve_operand(condition.operand)
        if is_instantaneous(target) and condition.predicate in (HOLDS_AT, HELD_FOR):
            raise KinetabError(
                f"{condition.operand} is a gesture or an instantaneous event, which has no duration; "
                f"write {HAPPENS_AT}({condition.operand},T)"
            )
        if isinstance(target, LayerLabel) and target.layer is self.scope.layer:
            return AtomBit(1 + self._add_own_condition(condition, target, reader), 0, 1)
        return AtomBit(0, self.add_condition(condition), 1)

    def _compile_fluent(self, fluent: LayerFluent) -> RuleGroup:
        atom_indices: dict[AtomBit, int] = {}
        clauses = []
        for rule in fluent.rules:
            body = []
            with prefix_errors(rule.location):
                for condition in rule.body:
                    atom_index = atom_indices.setdefault(self._compile_condition(condition, fluent), len(atom_indices))
                    body.append(2 * atom_index + condition.negated)
            clauses.append(Clause(rule.initiates, tuple(body), rule.weight))
        backdate_frames = round(fluent.backdate / self.scope.features.step)
        if backdate_frames > MAX_BACKDATE_FRAMES:
            raise KinetabError(f"{fluent.label} is backdated by more than {MAX_BACKDATE_FRAMES} steps; shorten that")
        kind = {HOLDS_AT: STATIC, HAPPENS_AT: INSTANT}.get(fluent.head_predicate, INERTIAL)
        return _create_group(ClauseSet(tuple(clauses), fluent.inertia), list(atom_indices), kind, backdate_frames)

    def _build_literal_stages(self) -> list[Stage]:
        features = self.scope.features
        if not self.node_columns:  # a stage must have at least one output column
            self._add_node(LiteralNode(literals.ABOVE, features.get_channel_features(0)[0]))
        entries = [entry for node in self.node_columns for entry in node]
        stages, feature_columns = features.build_stages(entry for entry in entries if isinstance(entry, RuleFeature))
        table = [feature_columns[entry] if isinstance(entry, RuleFeature) else entry for entry in entries]
        max_gap_steps = min(self.scope.layer.max_gap // features.step, MAX_WORD)
        return [*stages, Stage("literals", pack_words(max_gap_steps, table))]

    def compile_layer(self, fluents: Sequence[LayerFluent]) -> Layer:
        """Return a layer with the rules of `fluents`. It also computes every condition that was added before."""
        config, step = self.scope.layer, self.scope.features.step
        self.own_labels = [fluent.label for fluent in fluents]
        groups = [self._compile_fluent(fluent) for fluent in fluents] + self.helper_groups
        stages = (*self._build_literal_stages(), build_rules_stage(groups, True))
        condition_comments = [f"% {name}: {text}" for name, text in config.conditions.items()]
        notes = {
            "method": RULES_METHOD,
            "reasons": [*BUILTIN_REASONS, *(text for fluent in fluents for text in fluent.format_rules())],
            "rules": [*condition_comments, *(line for fluent in fluents for line in fluent.format_theory())],
        }
        return Layer(config.name, "rules", tuple(fluent.label for fluent in fluents), step, stages, notes, step)
