"""Learns trigger rules, each of which initiates or terminates the fluent alone, from inexactly annotated edges.

The learner keeps a bounded buffer of the stream. A revision selects the rules and the tolerance of the edges together,
by description length. Before it, a Hoeffding test discards the part of the buffer that precedes a change of the world.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.buffer import BufferedStream, Segment, evict_segments
from kinetab.learn.rules.clauses import WEIGHT_SCALE, Clause, ClauseSet, count_words
from kinetab.learn.rules.edge_windows import STABLE_POINTS, EdgeWindows, find_reliable_rows
from kinetab.learn.rules.settings import MAX_CONDITIONS, Settings
from kinetab.learn.rules.timers import HAPPENED_WITHIN, HELD_FOR, OWN_STATE, TimerLiteral
from kinetab.learn.rules.trigger_search import AgeTable, TriggerBody, TriggerSearch
from kinetab.learn.rules.weights import RuleWeights

MAX_LITERALS = 100
MAX_TOLERANCE = 10
BUFFER_POINTS_PER_ROW = 8  # the buffer has this many points per row of Settings.memory
MAX_AGE_CELLS = 20_000_000  # atoms times points
FIRST_REVISION_POINTS = 4000
TRIGGER_WEIGHT = 2.0
CHANGE_RISK = 0.001  # the probability that the Hoeffding test finds a change in a stationary stream
MAX_ERROR_BEFORE_CHANGE = 0.35  # rules that never explained the stream cannot show that it has changed
MIN_EDGES_PER_LITERAL = 8  # neither can rules that are long for the edges that they explained
MIN_GUARD_FRACTION = 0.1
MAX_UNSUPPORTED_ERROR = 0.25

type TriggerTheory = dict[bool, list[TriggerBody]]  # by whether the rules initiate


@dataclass
class TriggerLearner:
    settings: Settings
    given: ClauseSet
    clauses: list[Clause] = field(default_factory=list)  # learned, without weights and guards
    tolerance: int = 0
    segments: list[Segment] = field(default_factory=list)
    unrevised_count: int = 0
    first_position: int = 0  # everything earlier has been forgotten
    allowed: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    kinds: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    max_duration: int = 0  # of a timer; 1 allows only the fluent's own state, and 0 not even that

    def add_segment(self, segment: Segment) -> bool:
        """Buffer `segment`, and return whether a revision is due: the buffer has doubled or been half replaced."""
        self.segments += _trim_segments([segment], self.first_position)
        self.unrevised_count += len(segment.rows)
        evict_segments(
            self.segments, min(BUFFER_POINTS_PER_ROW * self.settings.memory, MAX_AGE_CELLS // max(len(self.kinds), 1))
        )
        return self.unrevised_count >= max(
            FIRST_REVISION_POINTS, sum(len(segment.rows) for segment in self.segments) / 2
        )

    def build_stream(self, segments: Sequence[Segment] = ()) -> BufferedStream:
        return BufferedStream(segments or self.segments, count_words(len(self.kinds)))

    def forget_before_change(self) -> bool:
        """If the rules' error rate has risen significantly, discard the segments before the rise and return True."""
        if not self.clauses:
            return False
        revision = _Revision(self, self.build_stream())
        rows, errors = revision.list_errors()
        positions = revision.stream.positions[rows]
        order = np.argsort(positions, kind="stable")
        positions, errors = positions[order], errors[order]
        if len(errors) < 2:
            return False
        older_counts = np.arange(1, len(errors))
        older_means = np.cumsum(errors)[:-1] / older_counts
        newer_means = (errors.sum() - older_means * older_counts) / older_counts[::-1]
        bounds = np.sqrt(math.log(len(errors) / CHANGE_RISK) / 2 * (1 / older_counts + 1 / older_counts[::-1]))
        min_count = MIN_EDGES_PER_LITERAL * ClauseSet(tuple(self.clauses)).literal_count
        was_valid = (older_means <= MAX_ERROR_BEFORE_CHANGE) & (older_counts >= min_count)
        significance = np.where(was_valid, (newer_means - older_means) / bounds, 0)
        if significance.max() <= 1:
            return False
        self.first_position = int(positions[significance.argmax() + 1])
        self.segments = _trim_segments(self.segments, self.first_position)
        return True

    def has_support(self) -> bool:
        """Whether the rules explain most edges, or are short for the number of edges. Otherwise they may be chance."""
        revision = _Revision(self, self.build_stream())
        errors, literal_count = revision.list_errors()[1], ClauseSet(tuple(self.clauses)).literal_count
        edge_count = np.count_nonzero(revision.stream.before != revision.stream.after)
        is_accurate = errors.sum() <= MAX_UNSUPPORTED_ERROR * len(errors)
        return bool(is_accurate or edge_count >= 2 * MIN_EDGES_PER_LITERAL * literal_count)

    def revise_rules(self, max_rounds: int = 1) -> None:
        """Search at the current tolerance and at a wider one, and keep the best pair of rules and tolerance."""
        revision = _Revision(self, self.build_stream())
        theory, searched_tolerances = revision.theory, set()
        for _ in range(max_rounds):
            if self.tolerance in searched_tolerances:
                break
            # Rules found in windows that are too wide can be off by a point, so the last search also narrows them.
            narrower = max(self.tolerance - (max_rounds > 1), 0)
            tolerances = sorted({narrower, self.tolerance, min(2 * self.tolerance + 3, MAX_TOLERANCE)})
            theories = [revision.search_rules(theory, tolerance) for tolerance in tolerances]
            searched_tolerances.add(self.tolerance)
            if not any(theory[True] or theory[False] for theory in theories):
                theories.append(revision.search_rules(theory, MAX_TOLERANCE))
            candidates = [(theory, tolerance) for tolerance in range(MAX_TOLERANCE + 1) for theory in theories]
            theory, self.tolerance = min(candidates, key=lambda candidate: revision.compute_length(*candidate))
        self.clauses = [_to_clause(initiates, body) for initiates, bodies in theory.items() for body in bodies]
        self.unrevised_count = 0

    def build_weights(self) -> tuple[ClauseSet, RuleWeights]:
        """Return the rules with their guards, and their weights after one AdaGrad pass over the buffer."""
        revision = _Revision(self, self.build_stream())
        guarded = [revision.add_guard(clause) for clause in self.clauses]
        # A termination needs its guard only to yield to a guarded initiation.
        is_toggle = any(new != old for new, old in zip(guarded, self.clauses, strict=True) if old.initiates)
        clauses = [*self.given.clauses, *(guarded if is_toggle else self.clauses)]
        # Initiation wins a conflict, as in the crisp Event Calculus, until AdaGrad learns otherwise.
        termination_count = sum(not clause.initiates for clause in clauses)
        weights = RuleWeights(inertia=self.given.inertia)
        weights.set_rules(
            {
                (clause.initiates, (index,)): TRIGGER_WEIGHT * (1 + termination_count * clause.initiates)
                for index, clause in enumerate(clauses)
            }
        )
        theory = ClauseSet(tuple(clauses), self.given.inertia)
        return revision.update_weights(theory, weights), weights

    def refine_weights(self, theory: ClauseSet, weights: RuleWeights, segments: Sequence[Segment]) -> ClauseSet:
        """Continue AdaGrad on `segments`. Support and precision remain those of the buffer."""
        refined = _Revision(self, self.build_stream(segments)).update_weights(theory, weights)
        pairs = zip(theory.clauses, refined.clauses, strict=True)
        return replace(theory, clauses=tuple(replace(old, weight=new.weight) for old, new in pairs))


class _Revision:
    """The computations on one stream, which share its table of ages."""

    def __init__(self, learner: TriggerLearner, stream: BufferedStream) -> None:
        self.learner, self.stream = learner, stream
        self.is_reliable = find_reliable_rows(stream)
        # A flipped point next to an edge moves it, and a very short timer would only explain that noise.
        min_duration = 2 if self.is_reliable.all() else STABLE_POINTS + 1
        self.table = AgeTable(stream, learner.allowed, learner.kinds, min_duration, learner.max_duration)
        self._windows: dict[tuple[bool, int], EdgeWindows] = {}
        self.theory, self.given = _to_theory(learner.clauses), _to_theory(learner.given.clauses)
        self.random = np.random.default_rng([learner.settings.seed, len(stream)])

    def get_windows(self, initiates: bool, tolerance: int) -> EdgeWindows:
        if (initiates, tolerance) not in self._windows:
            self._windows[initiates, tolerance] = EdgeWindows(self.stream, initiates, tolerance, self.is_reliable)
        return self._windows[initiates, tolerance]

    def create_search(self, theory: TriggerTheory, initiates: bool, tolerance: int) -> TriggerSearch:
        """Prepare the search for one kind of rule, given the rules of the opposite kind in `theory`."""
        opposite_rules = [*self.given[not initiates], *theory[not initiates]]
        untimed_rules = [body for body in opposite_rules if all(literal.atom != OWN_STATE for literal in body)]
        opposite_fires = self.table.compute_union(untimed_rules)
        opposite_windows = self.get_windows(not initiates, tolerance)
        if self.learner.max_duration:
            self.table.set_own_edges(not initiates, opposite_windows.align_edges(opposite_fires))
        windows = self.get_windows(initiates, tolerance)
        # Initiation wins a conflict, unless its guard stops it from firing while the fluent holds.
        winning_rules = [] if initiates else [body for body in untimed_rules if not self.needs_guard(body, windows)]
        is_effective = ~self.table.compute_union(winning_rules)
        max_conditions = self.learner.settings.max_conditions or MAX_CONDITIONS
        return TriggerSearch(
            self.table, windows, initiates, self.given[initiates], is_effective, max_conditions, self.random
        )

    def search_rules(self, theory: TriggerTheory, tolerance: int) -> TriggerTheory:
        theory, max_literals = dict(theory), self.learner.settings.max_literals or MAX_LITERALS
        theory[True] = self.create_search(theory, True, tolerance).revise_rules(theory[True], max_literals * 2 // 3)
        max_literals -= sum(1 + len(body) for body in theory[True])
        theory[False] = self.create_search(theory, False, tolerance).revise_rules(theory[False], max_literals)
        return theory

    def compute_length(self, theory: TriggerTheory, tolerance: int) -> float:
        return sum(self.create_search(theory, kind, tolerance).compute_length(theory[kind]) for kind in (True, False))

    def evaluate_rules(self, initiates: bool) -> tuple[EdgeWindows, NDArray[np.bool_]]:
        """Return the windows of one kind of edge, and where any of the learner's rules of that kind fires."""
        windows = self.create_search(self.theory, initiates, self.learner.tolerance).windows
        return windows, self.table.compute_union([*self.given[initiates], *self.theory[initiates]])

    def list_errors(self) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """Return the rows of all edges and of all runs of false firings, and whether each is an error."""
        rows, errors = [], []
        for initiates in (True, False):
            windows, fires = self.evaluate_rules(initiates)
            false_runs = np.flatnonzero(np.diff((fires & windows.is_negative).astype(np.int8), prepend=0) > 0)
            rows += [windows.edges, false_runs]
            errors += [~windows.find_covered(fires), np.ones(len(false_runs), bool)]
        return np.concatenate(rows), np.concatenate(errors)

    def needs_guard(self, body: TriggerBody, opposite: EdgeWindows) -> bool:
        """Whether a rule fires at the `opposite` edges more often than away from them, as in a toggle."""
        if not self.learner.max_duration or any(literal.atom == OWN_STATE for literal in body):
            return False
        fires = self.table.compute_firings(body)
        threshold = max(int(np.count_nonzero(fires & opposite.is_negative)), MIN_GUARD_FRACTION * len(opposite.edges))
        return bool(np.count_nonzero(opposite.find_covered(fires)) > threshold)

    def add_guard(self, clause: Clause) -> Clause:
        opposite = self.get_windows(not clause.initiates, self.learner.tolerance)
        if not self.needs_guard(_to_body(clause), opposite):
            return clause
        return replace(
            clause, timers=(*clause.timers, TimerLiteral(OWN_STATE, HAPPENED_WITHIN, negated=clause.initiates))
        )

    def update_weights(self, theory: ClauseSet, weights: RuleWeights) -> ClauseSet:
        """Run AdaGrad against the aligned annotation, in which each edge has moved to the firing that explains it."""
        aligned = self.stream.after.copy()
        for initiates in (True, False):
            windows, fires = self.evaluate_rules(initiates)
            for edge, row in zip(windows.edges.tolist(), windows.align_edges(fires).tolist(), strict=True):
                aligned[min(edge, row) : max(edge, row)] = initiates == (row < edge)
        layout = self.stream.layout
        fires = theory.compute_firings(self.stream.rows, layout, self.stream.shift_states(aligned))
        offsets = np.flatnonzero(layout.is_first)
        for first, end in zip(offsets, [*offsets[1:], len(aligned)], strict=True):
            weights.holding = bool(layout.reset_margins[first] > 0)
            weights.update(np.ascontiguousarray(fires[:, first:end]), aligned[first:end], self.learner.settings)
        clauses = []
        for index, (clause, weighted) in enumerate(zip(theory.clauses, weights.average_weights().clauses, strict=True)):
            support = int(np.count_nonzero(fires[index]))
            precision = np.count_nonzero(fires[index] & (aligned == clause.initiates)) / max(support, 1)
            is_given = index < len(self.learner.given.clauses)
            weight = weighted.weight if is_given else max(weighted.weight, 1 / WEIGHT_SCALE)
            clauses.append(replace(clause, weight=weight, support=support, precision=float(precision)))
        return replace(theory, clauses=tuple(clauses))


def _trim_segments(segments: Sequence[Segment], first_position: int) -> list[Segment]:
    """Remove the rows before `first_position`."""
    trimmed = []
    for segment in segments:
        count = first_position - segment.position
        if count <= 0:
            trimmed.append(segment._replace(continues=segment.continues and count < 0))
        elif count < len(segment.rows):
            trimmed.append(
                Segment(segment.rows[count:], segment.after[count:], bool(segment.after[count - 1]), first_position)
            )
    return trimmed


def _to_body(clause: Clause) -> TriggerBody:
    plain = (TimerLiteral(literal >> 1, HELD_FOR, negated=bool(literal & 1)) for literal in clause.body)
    return frozenset([*plain, *clause.timers])


def _to_theory(clauses: Sequence[Clause]) -> TriggerTheory:
    return {kind: [_to_body(clause) for clause in clauses if clause.initiates == kind] for kind in (True, False)}


def _to_clause(initiates: bool, body: TriggerBody) -> Clause:
    plain = {literal for literal in body if literal[1:4] == (HELD_FOR, 1, 1) and literal.atom != OWN_STATE}
    literals = tuple(sorted(2 * literal.atom + literal.negated for literal in plain))
    return Clause(initiates, literals, timers=tuple(sorted(body - plain)))
