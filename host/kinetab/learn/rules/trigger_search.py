"""Searches for the trigger rules of one kind, initiations or terminations, with the smallest description length."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.ages import find_best_durations
from kinetab.learn.rules.buffer import BufferedStream
from kinetab.learn.rules.clauses import unpack_rows
from kinetab.learn.rules.edge_windows import EdgeWindows, RuleCoverage
from kinetab.learn.rules.timers import (
    HAPPENED_AT_LEAST,
    HAPPENED_BEFORE,
    HAPPENED_WITHIN,
    HELD_FOR,
    OWN_STATE,
    AtomKind,
    TimerLiteral,
)

MAX_AGE = 255  # ages are stored as bytes
MAX_SAMPLED_NEGATIVES = 2000
SEED_COUNT = 4
MAX_ROUNDS = 30
THRESHOLDS_PER_READING = 64
# What a literal costs in addition to naming its atom, in nats.
THRESHOLD_COST = 3.0
TIMER_COST = 4.0
OWN_TIMER_COST = 5.0
COUNTER_COST = 5.0

type TriggerBody = frozenset[TimerLiteral]  # a plain literal is HELD_FOR with a duration of 1


class AgeTable:
    """Every literal of the language as a threshold on one column of ages, with a row per point of a stream.

    The last two columns are the times since the fluent's own last end and last start; see `set_own_edges`.
    """

    def __init__(
        self,
        stream: BufferedStream,
        allowed: NDArray[np.bool_],
        kinds: NDArray[np.int64],
        min_duration: int,
        max_duration: int,
    ) -> None:
        self._layout, self._kinds, self.min_duration = stream.layout, kinds, min_duration
        threshold_count = int(np.count_nonzero(kinds == AtomKind.THRESHOLD))
        atom_cost = math.log(2 * max(1, len(kinds) - threshold_count + threshold_count / THRESHOLDS_PER_READING))
        # Per column: the durations of `age < duration` and of `age >= duration`, and the costs for 1 and for more.
        columns: dict[TimerLiteral, tuple[tuple[tuple[int, int], ...], tuple[float, float]]] = {}
        for atom, kind in enumerate(kinds.tolist()):
            has_timers = allowed[2 * atom] and kind != AtomKind.STATIC and max_duration > 1
            last, is_usable = max_duration if has_timers else 1, int(kind != AtomKind.CLOCK)
            cost = atom_cost + THRESHOLD_COST * (kind == AtomKind.THRESHOLD)
            negative, positive = allowed[2 * atom + 1], allowed[2 * atom]
            ranges = (1 if negative else 2, last * is_usable), (1 if positive else 2, last * is_usable)
            columns[TimerLiteral(atom, HELD_FOR)] = ranges, (cost, cost + TIMER_COST)
            if has_timers and kind in (AtomKind.EVENT, AtomKind.STATE):
                columns[TimerLiteral(atom, HAPPENED_WITHIN)] = ((min_duration, last),) * 2, (cost + TIMER_COST,) * 2
            if has_timers and kind == AtomKind.EVENT:
                columns[TimerLiteral(atom, HAPPENED_BEFORE)] = (
                    ((min_duration - 1, last),) * 2,
                    (cost + TIMER_COST + 0.1,) * 2,
                )
                for count in (2, 3):
                    columns[TimerLiteral(atom, HAPPENED_AT_LEAST, count)] = (
                        ((2, last), (1, 0)),
                        (cost + COUNTER_COST,) * 2,
                    )
        own_cost = atom_cost + OWN_TIMER_COST
        for operator in (HAPPENED_WITHIN, HELD_FOR):
            columns[TimerLiteral(OWN_STATE, operator)] = ((1, 0), (1, max_duration)), (own_cost, own_cost)
        self.columns = list(columns)
        self.duration_ranges = np.array([ranges for ranges, _ in columns.values()], np.int32)
        self.costs = np.array([costs for _, costs in columns.values()])
        self._indices = {column[:3]: index for index, column in enumerate(columns)}
        truth = np.ascontiguousarray(unpack_rows(stream.rows, len(kinds)).T)
        self.ages = np.zeros((len(columns), len(stream)), np.uint8)
        for ages, column in zip(self.ages, self.columns[:-2], strict=False):
            ages[:] = np.minimum(column.compute_ages(truth[column.atom], *self._layout[:2]), MAX_AGE)

    def set_own_edges(self, initiates: bool, rows: NDArray[np.intp]) -> None:
        """Set the rows at which the fluent starts or ends.

        Unlike the fluent's real timers, these ages keep growing after the opposite edge, which may be annotated early.
        """
        is_edge = np.zeros(self.ages.shape[1], bool)
        is_edge[rows] = True
        ages = TimerLiteral(OWN_STATE, HAPPENED_BEFORE).compute_ages(is_edge, *self._layout[:2])
        self.ages[-1 if initiates else -2] = np.minimum(ages, MAX_AGE - 1) + 1

    def compute_firings(self, body: TriggerBody) -> NDArray[np.bool_]:
        fires = np.ones(self.ages.shape[1], bool)
        for literal in body:
            ages = self.ages[self._indices[literal[:3]]]
            fires &= ages < literal.duration if literal.is_upper_bound else ages >= literal.duration
        return fires

    def compute_union(self, bodies: Sequence[TriggerBody]) -> NDArray[np.bool_]:
        fires = np.zeros(self.ages.shape[1], bool)
        for body in bodies:
            fires |= self.compute_firings(body)
        return fires

    def is_threshold(self, column: int) -> bool:
        atom = self.columns[column].atom
        return atom != OWN_STATE and bool(self._kinds[atom] == AtomKind.THRESHOLD)

    def compute_cost(self, body: TriggerBody) -> float:
        return math.fsum(self.costs[self._indices[literal[:3]], int(literal.duration > 1)] for literal in body)


@dataclass
class TriggerSearch:
    """A local search over the rules of one kind. The `given` rules are never changed."""

    table: AgeTable
    windows: EdgeWindows
    initiates: bool
    given: Sequence[TriggerBody]
    is_effective: NDArray[np.bool_]  # false where a firing has no effect, because a rule of the other kind wins
    max_conditions: int
    random: np.random.Generator
    _coverages: dict[TriggerBody, RuleCoverage] = field(default_factory=dict)

    def compute_length(self, bodies: Sequence[TriggerBody]) -> float:
        for body in (*self.given, *bodies):
            if body not in self._coverages:
                fires = self.table.compute_firings(body) & self.is_effective
                # Where inexact edges have merged two intervals, an own timer stays expired, which is only one mistake.
                counts_runs = any(literal.atom == OWN_STATE for literal in body)
                self._coverages[body] = self.windows.measure_coverage(fires, self.table.compute_cost(body), counts_runs)
        return self.windows.compute_description_length([self._coverages[body] for body in (*self.given, *bodies)])

    def revise_rules(self, bodies: list[TriggerBody], max_literals: int) -> list[TriggerBody]:
        """Apply the best change to `bodies` until none reduces the description length."""
        while _count_literals(bodies) > max_literals:
            bodies = bodies[:-1]
        for _ in range(MAX_ROUNDS):
            candidates = [
                rules for rules in self._generate_neighbours(bodies) if _count_literals(rules) <= max_literals
            ]
            best = min(candidates, key=self.compute_length, default=bodies)
            if self.compute_length(best) >= self.compute_length(bodies) - 1e-9:
                break
            bodies = best
        return bodies

    def _generate_neighbours(self, bodies: list[TriggerBody]) -> Iterator[list[TriggerBody]]:
        """Yield the theories with one rule added, removed or replaced, or one literal added, removed or exchanged."""
        uncovered = self._find_uncovered(bodies)
        new_bodies: list[TriggerBody] = [frozenset()]
        for seed in self.random.permutation(uncovered)[:SEED_COUNT].tolist():
            if not new_bodies[1:] or seed in self._find_uncovered(new_bodies[-1:]):
                new_bodies += self._generate_specialisations(frozenset(), uncovered, seed)
        yield from ([*bodies, body] for body in new_bodies)
        for index, body in enumerate(bodies):
            others = bodies[:index] + bodies[index + 1 :]
            yield others
            own_windows = self._find_uncovered(others)
            for parent in (body, *(body - {literal} for literal in sorted(body))):
                replacements = [parent, *self._generate_specialisations(parent, own_windows, -1)]
                yield from ([*others, replacement] for replacement in replacements)
                yield from (
                    [*others, shifted]
                    for shifted in _shift_durations(parent, self.table.min_duration)
                    if parent is body
                )

    def _find_uncovered(self, bodies: Sequence[TriggerBody]) -> NDArray[np.intp]:
        return np.flatnonzero(
            ~self.windows.find_covered(self.table.compute_union([*self.given, *bodies]) & self.is_effective)
        )

    def _generate_specialisations(
        self, body: TriggerBody, window_indices: NDArray[np.intp], seed: int
    ) -> Iterator[TriggerBody]:
        """Add the literal with the best FOIL gain on these windows, while that exceeds the literal's cost.

        Unless `seed` is -1, the literals come from that window's bottom clause: they are true at some point of it.
        """
        duration_ranges = self.table.duration_ranges.copy()
        duration_ranges[-1 if self.initiates else -2, :, 1] = 0
        while len(body) < self.max_conditions:
            fires = self.table.compute_firings(body) & self.is_effective
            window_indices = window_indices[self.windows.find_covered(fires)[window_indices]]
            negatives = np.flatnonzero(fires & self.windows.is_negative)
            if not len(window_indices) or not len(negatives):
                return
            sample = negatives
            if len(negatives) > MAX_SAMPLED_NEGATIVES:
                sample = np.sort(self.random.choice(negatives, MAX_SAMPLED_NEGATIVES, replace=False, shuffle=False))
            points = self.windows.points[window_indices]
            gains, durations = find_best_durations(
                self.table.ages,
                duration_ranges,
                self.table.costs,
                points[fires[points]],
                np.cumsum([0, *fires[points].sum(axis=1)]),
                int(np.searchsorted(window_indices, seed)) if seed >= 0 else -1,
                sample,
                len(negatives) / len(sample),
            )
            if gains.max() <= 0:
                return
            # Equivalent thresholds are adjacent columns, and the middle one generalises best.
            ties = np.argwhere(gains == gains.max())
            column, side = ties[len(ties) // 2 if self.table.is_threshold(int(ties[0, 0])) else 0]
            literal = self.table.columns[column]._replace(duration=int(durations[column, side]))
            body |= {literal._replace(negated=literal.is_upper_bound == bool(side))}
            yield body


def _shift_durations(body: TriggerBody, min_duration: int) -> Iterator[TriggerBody]:
    """Yield `body` with one duration changed by one, which the coverage of wide windows alone cannot decide."""
    for literal in sorted(body):
        for duration in (literal.duration - 1, literal.duration + 1):
            if literal.duration > 1 and min_duration <= duration < MAX_AGE:
                yield body - {literal} | {literal._replace(duration=duration)}


def _count_literals(bodies: Sequence[TriggerBody]) -> int:
    return sum(1 + len(body) for body in bodies)
