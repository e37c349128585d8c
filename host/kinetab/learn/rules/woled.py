"""WoLED: online learning of weighted rules for one fluent.

A theory of each style is maintained, and the one with fewer mistakes on recent data is output. Trigger rules are
learned in `triggers.py`. For evidence rules, each batch goes through MAP inference and an AdaGrad update, and its
mistakes become seeds. The theory is revised periodically: seeds become rules through their bottom clauses, Hoeffding
tests specialise rules, and weak rules are pruned.
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.buffer import SEGMENT_LENGTH, BufferedStream, Segment, split_segments
from kinetab.learn.rules.clauses import (
    HARD,
    WEIGHT_SCALE,
    Clause,
    ClauseSet,
    Episode,
    PackedRows,
    compute_firings,
    count_words,
    pad_rows,
)
from kinetab.learn.rules.evidence import revise_evidence
from kinetab.learn.rules.outcome_counts import OutcomeCountTable
from kinetab.learn.rules.settings import Settings
from kinetab.learn.rules.specialisation import ClauseSearch, SeedExample
from kinetab.learn.rules.timers import AtomKind
from kinetab.learn.rules.triggers import TriggerLearner
from kinetab.learn.rules.weights import PRIOR, RuleKey, RuleWeights

REVISION_GROWTH = 0.4  # evidence is revised when the stream has grown by this fraction
MAX_UNREVISED = 16_000  # or by this many time points
FINAL_REVISIONS = 4
MAX_SEEDS = 4
MAX_RECENT_SEGMENTS = 32  # with the fluent in them, and as many without
INERTIAS = (20.0, 10.0, 5.0, 2.0, 1.0, 0.0)
INERTIA_TOLERANCE = 1.15
UNWEIGHTED_START = 0.1
MISTAKES_PER_LITERAL = 2  # what a literal must save in the choice of a style
EDGE_NOISE_FRACTION = 0.25  # of the points by which edges can be off, which evidence rules may fit by chance


@dataclass
class WoLED:
    """`given` holds the user's rules, which are kept and weighted."""

    settings: Settings = field(default_factory=Settings)
    given: ClauseSet = field(default_factory=lambda: ClauseSet(()))
    point_count: int = 0
    revised_at: int = 0
    allowed: NDArray[np.bool_] = field(default_factory=lambda: np.zeros(0, bool))
    table: OutcomeCountTable = field(default_factory=OutcomeCountTable)
    weights: RuleWeights | None = None  # of the evidence rules or, without `new_rules`, of the given ones
    seeds: list[SeedExample] = field(default_factory=list)
    unrevised: list[tuple[PackedRows, NDArray[np.bool_]]] = field(default_factory=list)
    recent: tuple[list[Segment], list[Segment]] = field(default_factory=lambda: ([], []))
    triggers: TriggerLearner | None = None
    position: int = 0  # the stream's time: the sum of the longest episode of each call of `partial_fit`

    def __post_init__(self) -> None:
        if not self.point_count:
            self._reset_evidence()
            if self.settings.new_rules and self.settings.style != "evidence":
                self.triggers = TriggerLearner(self.settings, self.given)

    def partial_fit(
        self,
        episodes: Iterable[Episode],
        allowed: NDArray[np.bool_] | None = None,
        kinds: NDArray[np.int64] | None = None,
        max_duration: int = 0,
    ) -> None:
        """Learn from episodes that cover the same period. Later calls follow in time, and may add atoms.

        `allowed[literal]` says which literals new rules may have; by default all. Trigger rules may have timers of up
        to `max_duration` points on the atoms whose `AtomKind` in `kinds` permits it.
        """
        first_position = self.position
        for episode in episodes:
            atom_count = episode.truth.shape[1]
            atom_kinds = np.zeros(atom_count, np.int64) if kinds is None else kinds
            self.allowed = np.repeat(atom_kinds != AtomKind.CLOCK, 2) & (True if allowed is None else allowed)
            if self.triggers:
                self.triggers.allowed, self.triggers.kinds = self.allowed, atom_kinds
                self.triggers.max_duration = max_duration
            self.position = max(self.position, first_position + len(episode.holds))
            for segment in split_segments(episode, self.settings.batch, first_position):
                self.point_count += len(segment.rows)
                self._add_evidence(segment)
                if self.triggers and self.triggers.add_segment(segment):
                    self._revise_triggers(self.triggers)

    def finalise(self) -> FinalTheory:
        """Return the better theory as if the stream ended here. The learner is not modified."""
        if not self.point_count:
            return FinalTheory(self, self.given, None)
        learner = replace(self, table=copy.copy(self.table), weights=copy.deepcopy(self.weights))
        learner.triggers, learner.unrevised = copy.copy(self.triggers), list(self.unrevised)
        candidates = []
        if learner.triggers:
            learner._revise_triggers(learner.triggers, max_rounds=FINAL_REVISIONS)
            candidates.append(FinalTheory(learner, *learner.triggers.build_weights()))
        if learner.weights:
            for _ in range(FINAL_REVISIONS):
                learner._revise_evidence(learner.weights, final=True)
            candidates.append(FinalTheory(learner, None, learner.weights))
        if learner.triggers and learner.weights:
            stream, tolerance = learner.triggers.build_stream(), learner.triggers.tolerance
            theories = candidates[0].get_clauses(), learner.get_usable_clauses(learner.weights)
            mistakes = [
                _count_mistakes(theory, stream) + MISTAKES_PER_LITERAL * theory.literal_count for theory in theories
            ]
            allowance = EDGE_NOISE_FRACTION * tolerance * np.count_nonzero(stream.before != stream.after)
            has_initiation = any(clause.initiates for clause in theories[0].clauses)
            is_better = has_initiation and mistakes[0] <= mistakes[1] + allowance
            return candidates[0 if is_better and learner.triggers.has_support() else 1]
        return candidates[0]

    def get_usable_clauses(self, weights: RuleWeights) -> ClauseSet:
        """Return the averaged rules. One without a positive weight is dropped, unless a change of state needs it."""
        theory, given = weights.average_weights(), self._get_given_weights()
        clauses = []
        for clause in theory.clauses:
            if clause.weight > 0 or (clause.initiates, clause.body) in given:
                clauses.append(clause)
            elif not clause.body:
                clauses.append(replace(clause, weight=1 / WEIGHT_SCALE))
        return replace(theory, clauses=tuple(clauses))

    def _get_given_weights(self) -> dict[RuleKey, float]:
        return {
            (clause.initiates, clause.body): UNWEIGHTED_START if clause.weight == HARD else clause.weight
            for clause in self.given.clauses
        }

    def _revise_triggers(self, triggers: TriggerLearner, max_rounds: int = 1) -> None:
        if triggers.forget_before_change():
            self._reset_evidence()
            for segment in triggers.segments:
                self._add_evidence(segment)
        triggers.revise_rules(max_rounds)

    def _reset_evidence(self) -> None:
        self.table, self.seeds, self.unrevised, self.recent = OutcomeCountTable(), [], [], ([], [])
        if self.settings.style != "triggers" or not self.settings.new_rules:
            self.weights = RuleWeights(inertia=self.given.inertia)
            self.weights.set_rules(self._get_given_weights())

    def _add_evidence(self, segment: Segment) -> None:
        if not self.weights:
            return
        # For one fluent, abduction needs no solver: the seed is the middle of the longest run of mistakes.
        wrong = self.weights.update_on_segment(segment, self.settings) != segment.after
        if wrong.any():
            error_runs = np.flatnonzero(np.diff(wrong, prepend=False, append=False)).reshape(-1, 2)
            index = error_runs[np.diff(error_runs).argmax()].sum() // 2
            seed = SeedExample(segment.rows[index : index + 1], bool(segment.after[index]))
            self.seeds = [*self.seeds[1 - MAX_SEEDS :], seed]
        self.unrevised.append((segment.rows, segment.after))
        similar = self.recent[bool(segment.after.any())]
        similar[:] = [*similar[1 - MAX_RECENT_SEGMENTS :], segment._replace(continues=False)]
        if self.point_count - self.revised_at >= min(
            MAX_UNREVISED, max(SEGMENT_LENGTH, REVISION_GROWTH * self.revised_at)
        ):
            self._revise_evidence(self.weights, final=False)

    def _revise_evidence(self, weights: RuleWeights, final: bool) -> None:
        word_count = count_words(len(self.allowed) // 2)
        random = np.random.default_rng([self.settings.seed, self.point_count, len(weights.rules), self.revised_at])
        if self.unrevised:
            rows = np.concatenate([pad_rows(rows, word_count) for rows, _ in self.unrevised])
            self.table.add(rows, np.concatenate([after for _, after in self.unrevised]), self.settings.memory, random)
        self.table.rows = pad_rows(self.table.rows, word_count)
        if self.settings.new_rules:
            given = self._get_given_weights()
            search = ClauseSearch(
                self.table.rows, self.table.counts.sum(axis=1), self.allowed, self.settings, random, final
            )
            seeds = [SeedExample(pad_rows(row, word_count), initiates) for row, initiates in self.seeds]
            gains = {body: gain for (_, body), gain in zip(weights.rules, weights.table[:, PRIOR], strict=True)}
            gains = revise_evidence(gains, [body for _, body in given], seeds, self.table, search)
            given_kinds = {body: initiates for initiates, body in given}
            keys = [(given_kinds.get(body, gain > 0), body) for body, gain in gains.items()]
            weights.set_rules({key: gains[key[1]] if key[0] else -gains[key[1]] for key in keys})
            weights.inertia = self._select_inertia(self.get_usable_clauses(weights), word_count)
        self.revised_at = max(self.point_count, self.revised_at + 1)
        self.unrevised, self.seeds = [], []

    def _select_inertia(self, theory: ClauseSet, word_count: int) -> float:
        stream = BufferedStream([*self.recent[0], *self.recent[1]], word_count)
        counts = [_count_mistakes(replace(theory, inertia=inertia), stream) for inertia in INERTIAS]
        # New data is noisier than what the rules were fitted to, so a near tie goes to the greater inertia.
        return next(
            inertia for inertia, count in zip(INERTIAS, counts, strict=True) if count <= INERTIA_TOLERANCE * min(counts)
        )


@dataclass
class FinalTheory:
    """The rules at the end of the stream. Their weights can still be refined."""

    learner: WoLED
    fixed_rules: ClauseSet | None  # trigger rules; None if `weights` has the rules
    weights: RuleWeights | None

    def refine_weights(self, episodes: Iterable[Episode]) -> None:
        settings, triggers = self.learner.settings, self.learner.triggers
        for episode in episodes if self.weights else ():
            segments = list(split_segments(episode, settings.batch))
            if self.weights and not self.fixed_rules:
                for segment in segments:
                    self.weights.update_on_segment(segment, settings)
            elif self.weights and self.fixed_rules and triggers and segments:
                self.fixed_rules = triggers.refine_weights(self.fixed_rules, self.weights, segments)

    def get_clauses(self) -> ClauseSet:
        theory = self.fixed_rules or self._describe_evidence()
        return replace(
            theory, clauses=tuple(sorted(theory.clauses, key=lambda clause: (not clause.initiates, -clause.weight)))
        )

    def _describe_evidence(self) -> ClauseSet:
        assert self.weights
        settings, table = self.learner.settings, self.learner.table
        theory = self.learner.get_usable_clauses(self.weights)
        if settings.new_rules:
            theory = theory.shift_bias(settings.favour, 1 / WEIGHT_SCALE)
        counts = compute_firings(table.rows, [clause.body for clause in theory.clauses]) @ table.counts
        clauses: list[Clause] = [
            replace(clause, support=round(sum(outcomes)), precision=outcomes[clause.initiates] / max(sum(outcomes), 1))
            for clause, outcomes in zip(theory.clauses, counts.tolist(), strict=True)
        ]
        return replace(theory, clauses=tuple(clauses))


def _count_mistakes(theory: ClauseSet, stream: BufferedStream) -> int:
    """Return the number of wrong points of MAP inference plus that of causal inference."""
    before = stream.before
    paths = theory.decode(stream.rows, stream.layout, "map"), theory.decode(stream.rows, stream.layout, "causal")
    return sum(int(np.count_nonzero((path > 0) != before)) for path in paths)
