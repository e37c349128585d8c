"""OLED: online learning of crisp rules for one fluent, with a Hoeffding test for each added literal."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.clauses import HARD, Body, Clause, ClauseSet, Episode
from kinetab.learn.rules.settings import MAX_CONDITIONS, Settings

MAX_RULES = 64  # per kind of rule
MIN_POINT_COUNT = 200  # a rule is output only after this many time points
MAX_FALSE_TERMINATION_RATE = 0.005  # among the points where the fluent persists

type BoolArray = NDArray[np.bool_]


@dataclass
class CandidateRule:
    """A rule with the counts of its specialisations, each of which adds one literal of the bottom clause."""

    initiates: bool
    bottom: NDArray[np.intp]
    body: Body = ()
    point_count: int = 0
    # One row for the rule and one per specialisation: true positives, false positives and negatives.
    counts: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 3)))

    def compute_firings(self, literals: BoolArray) -> BoolArray:
        return np.asarray(literals[:, self.body].all(axis=1))

    def update_counts(self, literals: BoolArray, outcomes: NDArray[np.float64]) -> None:
        if not len(self.counts):
            self.counts = np.zeros((1 + len(self.bottom), 3))
        self.point_count += len(literals)
        self.counts[:, 2] += outcomes[:, 2].sum()
        if (fires := np.flatnonzero(self.compute_firings(literals) & outcomes[:, :2].any(axis=1))).size:
            self.counts[0, :2] += outcomes[fires, :2].sum(axis=0)
            self.counts[1:, :2] += literals[fires][:, self.bottom].T @ outcomes[fires, :2]

    def compute_scores(self) -> NDArray[np.float64]:
        """Return precision for an initiation, and for a termination the fraction of persisting points that it keeps."""
        true_positives, false_positives, negatives = self.counts.T
        if self.initiates:
            return np.asarray(true_positives / (true_positives + false_positives + 1))
        # A termination that never fires would score 1, so at least one true positive is required.
        kept_fractions = (negatives - false_positives + true_positives) / (negatives + true_positives + 1)
        return np.asarray(np.where(true_positives > 0, kept_fractions, 0))

    @property
    def example_count(self) -> float:
        return float(self.counts[0, :2].sum() if self.initiates else self.counts[0, 2])


@dataclass
class OLED:
    settings: Settings = field(default_factory=Settings)
    given: ClauseSet = field(default_factory=lambda: ClauseSet(()))
    point_count: int = 0
    rules: list[CandidateRule] = field(default_factory=list)

    def partial_fit(self, episodes: Iterable[Episode], allowed: BoolArray | None = None) -> None:
        for truth, holds in episodes:
            for first in range(0, len(holds) - 1, self.settings.batch):
                after = holds[first + 1 : first + 1 + self.settings.batch]
                atoms, before = truth[first : first + len(after)], holds[first : first + len(after)]
                literals = np.stack([atoms, ~atoms], axis=2).reshape(len(after), -1)
                self._process_batch(
                    literals, before, after, np.ones(literals.shape[1], bool) if allowed is None else allowed
                )

    def finalise(self) -> OLED:
        return self

    def refine_weights(self, episodes: Iterable[Episode]) -> None:
        """Do nothing, because crisp rules have no weights."""

    def get_clauses(self) -> ClauseSet:
        """Return the rules that have enough data and a sufficient score, except those that another one subsumes."""
        accepted = [
            rule
            for rule in self.rules
            if rule.body and rule.point_count >= MIN_POINT_COUNT and self._compute_margin(rule) >= 0
        ]
        clauses = list(self.given.to_crisp().clauses)
        for rule in sorted(accepted, key=lambda rule: (not rule.initiates, len(rule.body))):
            if not any(kept.initiates == rule.initiates and set(kept.body) <= set(rule.body) for kept in clauses):
                true_positives, false_positives, _ = rule.counts[0].tolist()
                firing_count = (
                    true_positives + false_positives
                )  # fractional, because a specialisation halves the counts
                clauses.append(
                    Clause(
                        rule.initiates,
                        rule.body,
                        HARD,
                        round(firing_count),
                        true_positives / firing_count if firing_count else 0,
                    )
                )
        return ClauseSet(tuple(clauses))

    def _compute_margin(self, rule: CandidateRule) -> float:
        min_score = self.settings.min_precision if rule.initiates else 1 - 10 * MAX_FALSE_TERMINATION_RATE
        return float(rule.compute_scores()[0] - min_score) if len(rule.counts) else -1.0

    def _process_batch(self, literals: BoolArray, before: BoolArray, after: BoolArray, allowed: BoolArray) -> None:
        self.point_count += len(after)
        for initiates, positives, negatives in ((True, after, ~after), (False, before & ~after, before & after)):
            candidates = [rule for rule in self.rules if rule.initiates == initiates]
            missed = positives.copy()
            for body in [clause.body for clause in self.given.clauses if clause.initiates == initiates] + [
                rule.body for rule in candidates
            ]:
                missed &= ~literals[:, body].all(axis=1)
            if missed.any() and len(candidates) < MAX_RULES:
                candidates.append(CandidateRule(initiates, np.flatnonzero(literals[missed.argmax()] & allowed)))
                self.rules.append(candidates[-1])
            outcomes = np.column_stack([positives, negatives, negatives]).astype(float)
            for rule in candidates:
                rule.update_counts(literals, outcomes)
                self._apply_hoeffding_test(rule)

    def _apply_hoeffding_test(self, rule: CandidateRule) -> None:
        bound, scores = self.settings.compute_hoeffding_bound(rule.example_count), rule.compute_scores()
        best = int(scores.argmax())
        advantage = scores[best] - scores[scores < scores[best]].max(initial=0)
        max_conditions = self.settings.max_conditions or MAX_CONDITIONS
        can_grow = len(rule.body) < max_conditions and scores[best] > scores[0] + MAX_FALSE_TERMINATION_RATE
        if can_grow and (advantage > bound or bound < self.settings.tie):
            rule.body = tuple(sorted((*rule.body, int(rule.bottom[best - 1]))))
            # The rule inherits the counts of the selected specialisation, and so do its own specialisations.
            rule.counts = np.tile(rule.counts[best], (len(rule.counts), 1)) / 2
        elif not can_grow and -self._compute_margin(rule) > bound:
            self.rules = [other for other in self.rules if other is not rule]
