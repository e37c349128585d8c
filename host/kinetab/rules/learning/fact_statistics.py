"""Statistics of the facts in bounded memory, from which types, thresholds, presence and modes are derived."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules.exclusive import MIN_FLUENTS
from kinetab.rules.grounding.narrative import FIRST_SYMBOL_CODE, AtomTable, Narrative, find_sorted
from kinetab.rules.syntax.atoms import DOMAIN, HOLDS_AT_NAME, PRESENCE, TIME_POINTS, Constant, Predicate
from kinetab.rules.syntax.modes import (
    CONSTANT,
    IGNORED,
    INPUT_VARIABLE,
    OUTPUT_VARIABLE,
    THRESHOLD,
    ModeArgument,
    ModeDeclaration,
)

MAX_VALUES = 4096  # stored per argument
MAX_ATOMS_PER_FLUENT = 2048
MAX_CONSTANTS = 256
MAX_NUMERIC_CONSTANTS = 8  # a column with more distinct numbers is a reading, and gets thresholds
MIN_THRESHOLDS = 7  # per reading
MAX_THRESHOLDS = 64
MAX_THRESHOLD_ATOMS = 512  # over all readings, which get fewer thresholds each if there are many
CLOCK_THRESHOLDS = 47
MIN_PERIODS = 3  # files with the same time points, such as days, before the time itself becomes a condition
DEFAULT_MAX_DURATION = 128
MAX_LINKED_MODES = 200
MAX_PAIR_FRACTION = 0.25  # a relation restricts the domain only if it leaves at most this fraction of all tuples
MIN_TUPLE_COUNT = 100
TIME_ARGUMENT = ModeArgument(INPUT_VARIABLE, "time")


@dataclass
class ArgumentStatistics:
    values: set[Constant] = field(default_factory=set)
    counts: Counter[int] = field(default_factory=Counter)  # a histogram of the numeric values
    bin_width: int = 1
    time_point_count: int = 0
    row_count: int = 0

    def add(self, narrative: Narrative, codes: AtomTable) -> None:
        distinct, counts = np.unique(codes, return_counts=True)
        self.values.update(map(narrative.decode, distinct[: max(0, MAX_VALUES - len(self.values))].tolist()))
        self.row_count += len(codes)
        self.time_point_count += int(counts[narrative.find_time_indices(distinct) >= 0].sum())
        for number, count in zip(distinct.tolist(), counts.tolist(), strict=True):
            if number < FIRST_SYMBOL_CODE:
                self.counts[number - number % self.bin_width] += count
        while len(self.counts) > MAX_VALUES:
            previous_counts, self.counts, self.bin_width = self.counts, Counter(), 2 * self.bin_width
            for number, count in previous_counts.items():
                self.counts[number - number % self.bin_width] += count

    @property
    def is_reading(self) -> bool:
        return len(self.values) > MAX_NUMERIC_CONSTANTS and all(isinstance(value, int) for value in self.values)

    def compute_quantiles(self, fractions: Sequence[float]) -> list[int]:
        numbers = sorted(self.counts)
        cumulative_counts = np.cumsum([self.counts[number] for number in numbers])
        return (
            [
                numbers[index]
                for index in np.searchsorted(cumulative_counts, np.multiply(fractions, cumulative_counts[-1]))
            ]
            if numbers
            else []
        )


class FactStatistics:
    def __init__(self, targets: Sequence[Predicate]) -> None:
        self.targets = targets
        self.columns: dict[tuple[Predicate, int], ArgumentStatistics] = defaultdict(ArgumentStatistics)
        self.defined: set[Predicate] = set()  # with at least one atom
        self.instances: dict[Predicate, set[tuple[Constant, ...]]] = {target: set() for target in targets}
        self._annotated: dict[tuple[Predicate, int], ArgumentStatistics] = defaultdict(ArgumentStatistics)
        self._positive_count = 0
        self._covered_counts: Counter[Predicate] = Counter()
        self._has_gaps: set[Predicate] = set()
        self._time_spans: Counter[tuple[int, ...]] = Counter()
        self._has_sparse_times = False
        # For a target and a predicate that starts with as many arguments: the most tuples that it had in a file, or
        # None once a file has annotated a tuple that it lacks.
        self._relation_sizes: dict[tuple[Predicate, Predicate], int | None] = {}

    def add(self, narrative: Narrative) -> None:
        if len(self._time_spans) < MAX_VALUES:
            self._time_spans[*narrative.times[:1].tolist(), len(narrative.times)] += 1
        self._has_sparse_times |= bool((np.diff(narrative.times) != 1).any())
        for predicate, table in narrative.tables.items():
            if len(table) and not predicate.name.startswith("_") and predicate.wrapper != DOMAIN:
                self.defined.add(predicate)
                for index, codes in enumerate(table.T):
                    self.columns[predicate, index].add(narrative, codes)
        for target in self.targets:
            table = narrative.get_annotation(target)
            for index, codes in enumerate(table.T[:-1]):
                self._annotated[target, index].add(narrative, codes)
                self._count_presence(narrative, codes, table[:, -1])
            if len(self.instances[target]) < MAX_VALUES and len(table):
                instances = set(map(tuple, table[:, :-1].tolist()))
                self.instances[target] |= {tuple(map(narrative.decode, row)) for row in instances}
            if target.arity > 2:
                self._count_relations(narrative, target)

    def _count_relations(self, narrative: Narrative, target: Predicate) -> None:
        width = target.arity - 1
        annotated = set(map(tuple, np.unique(narrative.get_annotation(target)[:, :width], axis=0).tolist()))
        for predicate in self.defined:
            size = self._relation_sizes.get((target, predicate), 0)
            if (
                predicate.arity - bool(predicate.wrapper) >= width
                and predicate.wrapper != HOLDS_AT_NAME
                and size is not None
            ):
                related = set(map(tuple, np.unique(narrative.get_table(predicate)[:, :width], axis=0).tolist()))
                self._relation_sizes[target, predicate] = max(size, len(related)) if annotated <= related else None

    def find_domain_relation(self, target: Predicate, types: Sequence[str]) -> Predicate | None:
        """Return a predicate whose first arguments include every annotated tuple but few of all possible tuples."""
        columns = [
            self.columns[Predicate(name, 1), 0].values or self._annotated[target, index].values
            for index, name in enumerate(types)
        ]
        tuple_count = math.prod(map(len, columns))
        sizes = {
            predicate: size for (fluent, predicate), size in self._relation_sizes.items() if fluent == target and size
        }
        relation = min(sorted(sizes), key=sizes.__getitem__, default=None)
        return (
            relation
            if relation and tuple_count >= MIN_TUPLE_COUNT and sizes[relation] <= MAX_PAIR_FRACTION * tuple_count
            else None
        )

    def _count_presence(self, narrative: Narrative, entities: AtomTable, timestamps: AtomTable) -> None:
        stride = len(narrative.times) + 1
        self._positive_count += len(entities)
        for predicate in narrative.fact_predicates:
            table = narrative.get_table(predicate)
            if predicate.arity > 2 and len(table):
                keys = np.unique(table[:, 0] * stride + narrative.find_time_indices(table[:, -1]))
                self._covered_counts[predicate] += int(
                    (find_sorted(keys, entities * stride + narrative.find_time_indices(timestamps)) >= 0).sum()
                )
                if len(keys) < len(np.unique(table[:, 0])) * len(narrative.times):
                    self._has_gaps.add(predicate)

    def derive_presence_rules(self) -> list[str]:
        """Derive presentAt/2 from an intermittent reading, if the fluents hold only while that reading exists."""
        for predicate in sorted(self._has_gaps) if PRESENCE not in self.defined else ():
            has_reading = any(self.columns[predicate, index].is_reading for index in range(1, predicate.arity - 1))
            if has_reading and self._covered_counts[predicate] >= 0.98 * self._positive_count > 0:
                return [f"{PRESENCE.name}(X,T) :- {predicate.name}(X,{'_,' * (predicate.arity - 2)}T)."]
        return []

    def select_thresholds(self, mode: ModeDeclaration, reading_count: int) -> list[int]:
        """Return the members of the threshold argument's type, or else evenly spaced quantiles of the readings."""
        ((index, name),) = mode.find_arguments(THRESHOLD)
        if Predicate(name, 1) in self.defined:
            return sorted(value for value in self.columns[Predicate(name, 1), 0].values if isinstance(value, int))
        column = self.columns[mode.predicate, index]
        count = max(MIN_THRESHOLDS, min(MAX_THRESHOLDS, MAX_THRESHOLD_ATOMS // (2 * reading_count)))
        count = CLOCK_THRESHOLDS if mode.predicate == TIME_POINTS else count
        if len(column.counts) <= count + 1:
            return sorted(column.counts)[:-1]
        return sorted(set(column.compute_quantiles([step / (count + 1) for step in range(1, count + 1)])))

    def derive_modes(self) -> str:
        """Return mode declarations for every predicate that has a time argument or an entity of the targets."""
        excluded = {TIME_POINTS, PRESENCE, Predicate("frames", 2), Predicate(DOMAIN, 1), *self.targets}
        usable = sorted(self.defined - excluded)
        types: dict[str, set[Constant]] = {}
        lines = []
        for target in self.targets:
            arguments = [
                self._derive_head_argument(self._annotated[target, index].values, usable, types)
                for index in range(target.arity - 1)
            ]
            lines.append(
                f"modeh(initiatedAt{str(ModeDeclaration(target, (*arguments, TIME_ARGUMENT)))[len(HOLDS_AT_NAME) :]})."
            )
        if len(usable) > MAX_ATOMS_PER_FLUENT:
            raise KinetabError(
                t"the facts have {len(usable):,} predicates and events, but a fluent can have at most "
                t"{MAX_ATOMS_PER_FLUENT} possible conditions; select some with {Parameter('modes')}"
            )
        bodies = [
            mode
            for predicate in usable
            if predicate.arity != 1 or predicate.name not in types
            for mode in self._derive_body_modes(predicate, types)
        ]
        if all(target.arity == 2 for target in self.targets):
            links = [link for mode in bodies for link in _derive_link_modes(mode)]
            bodies += links if len(links) * len(bodies) <= MAX_LINKED_MODES else []
        lines += [f"modeb({mode})." for mode in bodies]
        if max(self._time_spans.values()) >= MIN_PERIODS and (len(self.targets) >= MIN_FLUENTS or "#" in lines[0]):
            lines.append(f"modeb({TIME_POINTS.name}({THRESHOLD}quantile)).")
        lines.append(f"timers({1 if self._has_sparse_times else DEFAULT_MAX_DURATION}).")
        return "\n".join(lines) + "\n"

    def _derive_head_argument(
        self, values: set[Constant], usable: list[Predicate], types: dict[str, set[Constant]]
    ) -> ModeArgument:
        unary = [predicate for predicate in usable if predicate.arity == 1 and not predicate.wrapper]
        if covering_types := [predicate for predicate in unary if values <= self.columns[predicate, 0].values]:
            # Take the largest type, so that a subset of it can still become a condition.
            name = max(covering_types, key=lambda predicate: len(self.columns[predicate, 0].values)).name
            types[name] = self.columns[Predicate(name, 1), 0].values
            return ModeArgument(INPUT_VARIABLE, name)
        numeric = all(isinstance(value, int) for value in values)
        columns = [
            (predicate, index)
            for predicate in usable
            for index in range(1 if numeric else predicate.arity)
            if predicate.arity > 1 or not numeric
        ]
        overlapping_values = [self.columns[key].values for key in columns if self.columns[key].values & values]
        if not overlapping_values:
            return ModeArgument(CONSTANT, "value")
        members = values.union(*overlapping_values)
        name = next(
            (name for name, type_members in types.items() if type_members & members), f"entity{len(types) or ''}"
        )
        types[name] = types.get(name, set()) | members
        return ModeArgument(INPUT_VARIABLE, name)

    def _derive_body_modes(self, predicate: Predicate, types: dict[str, set[Constant]]) -> list[ModeDeclaration]:
        columns = [self.columns[predicate, index] for index in range(predicate.arity)]
        arguments = [_derive_body_argument(column, types) for column in columns]
        is_timestamped = columns and columns[-1].time_point_count >= 0.9 * columns[-1].row_count
        if is_timestamped and (predicate.wrapper or predicate.arity > 1 or columns[-1].is_reading):
            arguments[-1] = TIME_ARGUMENT
        if not any(argument.kind == INPUT_VARIABLE for argument in arguments):
            return []
        readings = [index for index, argument in enumerate(arguments) if argument.kind == THRESHOLD]
        if not readings:
            return [ModeDeclaration(predicate, tuple(arguments), negated) for negated in (False, True)]
        return [
            ModeDeclaration(
                predicate,
                tuple(
                    ModeArgument(IGNORED) if index in readings and index != kept_index else argument
                    for index, argument in enumerate(arguments)
                ),
            )
            for kept_index in readings
        ]


def _derive_link_modes(mode: ModeDeclaration) -> list[ModeDeclaration]:
    """For a relation between two entities, return the modes that lead from either of them to the other."""
    entities = [(index, name) for index, name in mode.find_arguments(INPUT_VARIABLE) if name != TIME_ARGUMENT.type]
    return [
        ModeDeclaration(
            mode.predicate, (*mode.arguments[:index], ModeArgument(OUTPUT_VARIABLE, name), *mode.arguments[index + 1 :])
        )
        for index, name in reversed(entities)
        if len(entities) == 2 and not mode.negated
    ]


def _derive_body_argument(column: ArgumentStatistics, types: dict[str, set[Constant]]) -> ModeArgument:
    for name, members in types.items():
        if column.values <= members or any(isinstance(value, str) for value in column.values & members):
            return ModeArgument(INPUT_VARIABLE, name)
    if column.is_reading:
        return ModeArgument(THRESHOLD, "quantile")
    return ModeArgument(CONSTANT, "value") if len(column.values) <= MAX_CONSTANTS else ModeArgument(IGNORED)
