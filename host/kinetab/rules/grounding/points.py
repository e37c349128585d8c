"""Evaluates atoms at every pair of a ground fluent and a time point of a narrative."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError
from kinetab.learn.rules.timers import TimerLiteral
from kinetab.rules.grounding.narrative import FIRST_SYMBOL_CODE, AtomTable, Narrative, find_sorted
from kinetab.rules.syntax.atoms import (
    ANY,
    DIFFERENT,
    DOMAIN,
    EQUAL,
    PRESENCE,
    TIME,
    TIME_POINTS,
    Atom,
    FluentTerm,
    HeadVariable,
    Predicate,
    Term,
    ThresholdTerm,
    TimerTerm,
)

MAX_POINTS = 50_000_000
CHUNK_BYTES = 1 << 26
BYTES_PER_POINT = 100  # of indices and joins
MAX_CELLS = 1 << 30

type Indices = NDArray[np.int64]
type IndexRange = tuple[int, int]


class FluentPoints:
    """The time points of all ground fluents that match a pattern, as concatenated runs.

    A run is a maximal interval in which all entities of one ground fluent are present. The fluent does not hold at the
    first point of a run.
    """

    def __init__(
        self, narrative: Narrative, pattern: FluentTerm, instances: AtomTable, runs: NDArray[np.int64]
    ) -> None:
        """`instances` has the arguments of each ground fluent. A row of `runs` is (instance, first time index, end)."""
        self.narrative, self.pattern, self.instances, self._runs = narrative, pattern, instances, runs
        lengths = runs[:, 2] - runs[:, 1]
        self.run_offsets = np.concatenate([[0], np.cumsum(lengths)])
        self.instance_indices = np.repeat(runs[:, 0], lengths)
        self.time_indices = np.arange(self.run_offsets[-1]) + np.repeat(runs[:, 1] - self.run_offsets[:-1], lengths)

    @cached_property
    def times(self) -> Indices:
        return np.asarray(self.narrative.times[self.time_indices], np.int64)

    @cached_property
    def is_run_start(self) -> NDArray[np.bool_]:
        is_start = np.zeros(len(self), bool)
        is_start[self.run_offsets[:-1]] = True
        return is_start

    def with_pattern(self, pattern: FluentTerm) -> FluentPoints:
        """Return the same points for another pattern with the same variables."""
        return FluentPoints(self.narrative, pattern, self.instances, self._runs)

    def __len__(self) -> int:
        return len(self.time_indices)

    @property
    def runs(self) -> list[slice]:
        return [slice(first, end) for first, end in pairwise(self.run_offsets.tolist())]

    def get_fluent(self, instance: int | np.integer) -> FluentTerm:
        codes = self.instances[instance].tolist()
        terms = (
            self.narrative.decode(codes[term.index]) if isinstance(term, HeadVariable) else term
            for term in self.pattern.terms
        )
        return FluentTerm(self.pattern.name, tuple(terms))

    def get_annotation(self) -> NDArray[np.bool_]:
        return (
            self._join_table(self.narrative.get_annotation(self.pattern.predicate), (*self.pattern.terms, TIME))[1] >= 0
        )

    def evaluate_atoms(self, atoms: Sequence[Atom]) -> NDArray[np.bool_]:
        """Return the truth values, with one row per point and one column per atom."""
        truth = np.empty((len(atoms), len(self)), bool)
        extremes: dict[tuple[Atom, int], tuple[Indices, Indices]] = {}
        for column, atom in zip(truth, atoms, strict=True):
            thresholds = [(index, term) for index, term in enumerate(atom.terms) if isinstance(term, ThresholdTerm)]
            entities = self.instances[:, list(atom.variable_indices)]
            if atom.predicate == DIFFERENT:
                column[:] = (entities[:, 0] != entities[:, -1])[self.instance_indices]
            elif atom.predicate == EQUAL:
                column[:] = _match_rows(self.narrative, entities, atom.terms[1:])[self.instance_indices]
            elif atom.timer:
                column[:] = self._evaluate_timer(atom.subject, atom.timer)
            elif thresholds:
                ((index, threshold),) = thresholds
                reading = atom._replace(terms=(*atom.terms[:index], ANY, *atom.terms[index + 1 :])), index
                if reading not in extremes:
                    extremes[reading] = (
                        (self.times, self.times) if atom.predicate == TIME_POINTS else self._compute_extremes(*reading)
                    )
                minima, maxima = extremes[reading]
                column[:] = maxima > threshold.limit if threshold.above else minima <= threshold.limit
            elif len(table := self.narrative.get_table(atom.predicate)):
                column[:] = self._join_table(table, atom.terms)[1] >= 0
            else:
                column[:] = False
        return truth.T

    def _evaluate_timer(self, subject: Atom, timer: TimerTerm) -> NDArray[np.bool_]:
        """A timer also sees the time points outside the runs, so its subject is evaluated at all of them."""
        used, point_instances = np.unique(self.instance_indices, return_inverse=True)
        entities = self.instances[used][:, list(subject.variable_indices)]
        _, representatives, keys = np.unique(entities, axis=0, return_index=True, return_inverse=True)
        time_count = len(self.narrative.times)
        _check_limit(self.narrative, len(representatives) * time_count)
        runs = np.array([(instance, 0, time_count) for instance in used[representatives]], np.int64).reshape(-1, 3)
        points = FluentPoints(self.narrative, self.pattern, self.instances, runs)
        values = TimerLiteral(0, *timer).evaluate(
            points.evaluate_atoms([subject])[:, 0], points.times, points.is_run_start
        )
        return np.asarray(values[keys[point_instances] * time_count + self.time_indices])

    def _compute_extremes(self, atom: Atom, column: int) -> tuple[Indices, Indices]:
        """Return, for each point, the minimum and the maximum of `column` over the matching atoms."""
        table = self.narrative.get_table(atom.predicate)
        (order, keys), first_matches = self._join_table(table, atom.terms)
        values = table[order, column]
        for row in table[order[values >= FIRST_SYMBOL_CODE][:1]].tolist():
            fact = atom.predicate.format([str(self.narrative.decode(code)) for code in row])
            raise KinetabError(
                f"{self.narrative.name}: the reading in {fact} is not an integer, so it cannot be compared"
            )
        minima, maxima = np.append(values, FIRST_SYMBOL_CODE), np.append(values, -FIRST_SYMBOL_CODE)
        group_offsets = np.flatnonzero(np.diff(keys, prepend=-1))
        if len(group_offsets) < len(keys):
            minima[group_offsets], maxima[group_offsets] = (
                np.minimum.reduceat(values, group_offsets),
                np.maximum.reduceat(values, group_offsets),
            )
        return minima[first_matches], maxima[first_matches]

    def _join_table(self, table: AtomTable, terms: Sequence[Term]) -> tuple[tuple[Indices, Indices], Indices]:
        """Join `table` with the points on the head variables and the time in `terms`.

        Return the indices and the keys of the matching rows, sorted by key, and each point's first match in them or -1.
        """
        row_indices = np.flatnonzero(_match_rows(self.narrative, table, terms))
        row_keys, instance_keys = np.zeros(len(row_indices), np.int64), np.zeros(len(self.instances), np.int64)
        for column, term in enumerate(terms):
            if isinstance(term, HeadVariable) and term.index >= 0:
                entities, instance_entities = np.unique(self.instances[:, term.index], return_inverse=True)
                row_entities = find_sorted(entities, table[row_indices, column])
                # Keys are renumbered after each column, so that any arity fits in 64 bits.
                distinct_keys, instance_keys = np.unique(
                    instance_keys * len(entities) + instance_entities, return_inverse=True
                )
                row_keys = find_sorted(
                    distinct_keys, np.where(row_entities < 0, -1, row_keys * len(entities) + row_entities)
                )
                row_indices, row_keys = row_indices[row_keys >= 0], row_keys[row_keys >= 0]
        point_keys = instance_keys[self.instance_indices]
        if TIME in terms:
            time_indices = self.narrative.find_time_indices(table[row_indices, terms.index(TIME)])
            row_indices, row_keys = (
                row_indices[time_indices >= 0],
                (row_keys * len(self.narrative.times) + time_indices)[time_indices >= 0],
            )
            point_keys = point_keys * len(self.narrative.times) + self.time_indices
        order = np.argsort(row_keys, kind="stable")
        keys = row_keys[order]
        return (row_indices[order], keys), find_sorted(keys, point_keys)


def find_instances(narrative: Narrative, pattern: FluentTerm) -> AtomTable:
    """Return the ground fluents that match `pattern` and can hold. Only the columns of variables are meaningful."""
    domain = narrative.get_table(Predicate(pattern.name, len(pattern.terms), DOMAIN))
    is_variable = np.array([isinstance(term, HeadVariable) for term in pattern.terms], bool)
    return np.asarray(domain[_match_rows(narrative, domain, pattern.terms)] * is_variable)


def find_runs(narrative: Narrative, pattern: FluentTerm, instances: AtomTable) -> NDArray[np.int64]:
    """Return the runs of `instances`, sorted by instance and time."""
    entity_tuples = instances[:, list(pattern.variable_indices)].tolist()
    intervals = find_presence_intervals(narrative, {entity for entities in entity_tuples for entity in entities})
    full_range = [(0, len(narrative.times))]
    runs = [
        (index, first, end)
        for index, entities in enumerate(entity_tuples)
        for first, end in reduce(_intersect_ranges, (intervals[entity] for entity in entities), full_range)
        if first < end
    ]
    return np.array(runs, np.int64).reshape(-1, 3)


def iterate_points(
    narrative: Narrative,
    pattern: FluentTerm,
    column_count: int,
    by_instance: bool = False,
    instances: AtomTable | None = None,
) -> Iterator[FluentPoints]:
    """Yield the points of a pattern in chunks whose `column_count` atoms fit in bounded memory.

    The runs are sorted by their first time, or else `by_instance`, in which case a chunk has whole instances.
    """
    instances = find_instances(narrative, pattern) if instances is None else instances
    runs = find_runs(narrative, pattern, instances)
    runs = runs if by_instance else runs[np.argsort(runs[:, 1], kind="stable")]
    lengths = runs[:, 2] - runs[:, 1]
    if lengths.max(initial=0) * column_count > MAX_CELLS:
        raise KinetabError(f"{narrative.name}: too many conditions times time points; split the file")
    chunk_indices = (np.cumsum(lengths) - lengths) // (CHUNK_BYTES // (BYTES_PER_POINT + column_count))
    if by_instance:
        chunk_indices = chunk_indices[np.searchsorted(runs[:, 0], runs[:, 0])]
    for chunk in np.split(runs, np.flatnonzero(np.diff(chunk_indices)) + 1) if len(runs) else ():
        yield FluentPoints(narrative, pattern, instances, chunk)


def check_point_count(narrative: Narrative, patterns: Sequence[FluentTerm]) -> None:
    """Raise if the patterns together have too many points, before any memory is spent on them."""
    point_count = 0
    for pattern in patterns:
        point_count += int(np.diff(find_runs(narrative, pattern, find_instances(narrative, pattern))[:, 1:]).sum())
        _check_limit(narrative, point_count)


def _check_limit(narrative: Narrative, point_count: int) -> None:
    if point_count > MAX_POINTS:
        raise KinetabError(
            f"{narrative.name}: the rules have more than {MAX_POINTS:,} pairs of a ground fluent and a time point; "
            "split the file, or define presentAt/2 to say when an entity is present"
        )


def _match_rows(narrative: Narrative, table: AtomTable, terms: Sequence[Term]) -> NDArray[np.bool_]:
    """Return a mask of the rows that have the constants of `terms`, and equal values for a repeated variable."""
    match = np.ones(len(table), bool)
    for column, term in enumerate(terms):
        if isinstance(term, int | str):
            match &= table[:, column] == narrative.encode(term)
        elif term != ANY and terms.index(term) < column:
            match &= table[:, column] == table[:, terms.index(term)]
    return match


def find_presence_intervals(narrative: Narrative, entities: set[int]) -> dict[int, list[IndexRange]]:
    """Return each entity's ranges of time indices. Without presentAt/2, every entity is always present."""
    if PRESENCE not in narrative.tables:
        return {entity: [(0, len(narrative.times))] for entity in entities}
    table = narrative.get_table(PRESENCE)
    time_indices = narrative.find_time_indices(table[:, 1])
    order = np.lexsort((time_indices, table[:, 0]))
    order = order[time_indices[order] >= 0]
    entity, time_indices = table[order, 0], time_indices[order]
    interval_offsets = np.flatnonzero(
        (np.diff(time_indices, prepend=-2) != 1) | (np.diff(entity, prepend=-FIRST_SYMBOL_CODE) != 0)
    )
    intervals: dict[int, list[IndexRange]] = {}
    for first, end in pairwise([*interval_offsets.tolist(), len(time_indices)]):
        intervals.setdefault(int(entity[first]), []).append((int(time_indices[first]), int(time_indices[end - 1]) + 1))
    return {code: intervals.get(code, []) for code in entities}


def _intersect_ranges(left: list[IndexRange], right: list[IndexRange]) -> list[IndexRange]:
    intersection, left_index, right_index = [], 0, 0
    while left_index < len(left) and right_index < len(right):
        first, end = max(left[left_index][0], right[right_index][0]), min(left[left_index][1], right[right_index][1])
        if first < end:
            intersection.append((first, end))
        left_index, right_index = (
            (left_index + 1, right_index) if left[left_index][1] == end else (left_index, right_index + 1)
        )
    return intersection
