"""Learns evidence rules for fluents that exclude each other, such as daily activities, as one chain.

Each rule adds its weight to one state. Weights come from AdaGrad on shuffled batches of a bounded buffer. A new rule
grows from the bottom clause of a mistake, and is kept while it reduces the weighted log loss by enough for its size.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules import bits, exclusive_chain
from kinetab.learn.rules.buffer import BufferedStream, Segment, evict_segments, split_segments
from kinetab.learn.rules.clauses import (
    MAX_WEIGHT,
    Body,
    Clause,
    ClauseSet,
    Episode,
    compute_firings,
    compute_softmax,
    count_words,
    unpack_rows,
)
from kinetab.learn.rules.settings import Settings
from kinetab.learn.rules.specialisation import Floats, list_generalisations
from kinetab.learn.rules.timers import AtomKind

MIN_FLUENTS = 3  # two fluents gain little from sharing a chain
MAX_OVERLAP = 0.05  # the fraction of annotated points at which several fluents of a chain may hold
INERTIA = 1.0
LEARNING_RATE = 1.0
MAX_CONDITIONS = 2
MAX_LITERALS = 30  # per fluent
LITERAL_COST = 20.0  # in nats of weighted log loss; a head costs the same
CLOCK_COST = 30.0
PRUNING_FRACTION = 0.5  # of its cost, which a rule or literal must still be worth
SEED_COUNT = 3
CLASS_SMOOTHING = 5.0
BUFFER_POINTS_PER_ROW = 8  # the buffer has this many points per row of Settings.memory
MIN_REVISION_POINTS = 1000
REVISION_GROWTH = 0.1
FINAL_REVISIONS = 3
FINAL_PASSES = 3


@dataclass
class ExclusiveLearner:
    """Learns from episodes whose `holds` has one column per fluent."""

    settings: Settings
    segments: list[Segment] = field(default_factory=list)
    unrevised_count: int = 0
    revision_count: int = 0
    rules: list[tuple[int, Body]] = field(default_factory=list)  # the fluent's column and the body
    weights: Floats = field(default_factory=lambda: np.zeros(0))
    squared_gradients: Floats = field(default_factory=lambda: np.zeros(0))
    literal_costs: Floats = field(default_factory=lambda: np.zeros(0))  # infinite for a literal that is not allowed

    def partial_fit(self, episodes: Iterable[Episode], allowed: NDArray[np.bool_], kinds: NDArray[np.int64]) -> None:
        costs = np.repeat(np.where(kinds == AtomKind.CLOCK, CLOCK_COST, LITERAL_COST), 2)
        self.literal_costs = np.where(allowed, costs, np.inf)
        for episode in episodes:
            self.segments += split_segments(episode, self.settings.batch)
            self.unrevised_count += len(episode.holds)
            evict_segments(self.segments, BUFFER_POINTS_PER_ROW * self.settings.memory)
            point_count = sum(len(segment.rows) for segment in self.segments)
            if self.unrevised_count >= max(MIN_REVISION_POINTS, REVISION_GROWTH * point_count):
                self._revise_rules()

    def build_stream(self) -> BufferedStream:
        return BufferedStream(self.segments, count_words(len(self.literal_costs) // 2))

    def finalise(self, passes: int = 0) -> dict[int, ClauseSet]:
        """Return the rules of each fluent in the chain, by column. The result is empty if there is no chain."""
        learner = copy.copy(self)
        fit = None
        for _ in range(FINAL_REVISIONS if self.segments else 0):
            fit = learner._revise_rules()
        if fit is None:
            return {}
        for _ in range(FINAL_PASSES + passes):
            weights = learner._update_weights(fit)
        clauses: dict[int, list[Clause]] = {fluent: [] for fluent in fit.fluents}
        for (fluent, body), weight in zip(
            learner.rules, np.clip(weights, -MAX_WEIGHT, MAX_WEIGHT).round(3).tolist(), strict=True
        ):
            agrees = fit.stream.after[fit.compute_firings(body), fluent] == (weight > 0)
            if weight:
                clauses[fluent].append(
                    Clause(weight > 0, body, abs(weight), len(agrees), float(agrees.sum() / max(len(agrees), 1)))
                )
        return {
            fluent: ClauseSet(tuple(sorted(rules, key=lambda clause: (not clause.initiates, -clause.weight))), INERTIA)
            for fluent, rules in clauses.items()
            if any(clause.initiates for clause in rules)
        }

    def _revise_rules(self) -> _ChainFit | None:
        self.unrevised_count, self.revision_count = 0, self.revision_count + 1
        stream = self.build_stream()
        fluents = select_exclusive_fluents(stream.after)
        if len(fluents) < (2 if self.settings.style == "exclusive" else MIN_FLUENTS):
            return None
        fit = _ChainFit(stream, fluents, np.random.default_rng([self.settings.seed, self.revision_count]))
        self._set_rules([*((fluent, ()) for fluent in fluents), *(rule for rule in self.rules if rule[0] in fluents)])
        gains = fit.compute_gains(self.rules, self._update_weights(fit))
        max_conditions, rules = self.settings.max_conditions or MAX_CONDITIONS, list(self.rules)
        for fluent, body in fit.propose_rules(gains, self.literal_costs, max_conditions):
            literal_count = sum(1 + len(other) for column, other in rules if column == fluent)
            if literal_count + 1 + len(body) <= (self.settings.max_literals or MAX_LITERALS):
                rules.append((fluent, body))
        self._set_rules(rules)
        self._update_weights(fit)
        self._prune_rules(fit, self._update_weights(fit))
        return fit

    def _set_rules(self, rules: Sequence[tuple[int, Body]]) -> None:
        """Replace the rules. A rule that remains keeps its AdaGrad state, and a new one starts at zero."""
        states = dict(zip(self.rules, zip(self.weights, self.squared_gradients, strict=True), strict=True))
        self.rules = list(dict.fromkeys(rules))
        self.weights, self.squared_gradients = np.array([states.get(rule, (0.0, 0.0)) for rule in self.rules]).T.copy()

    def _update_weights(self, fit: _ChainFit) -> Floats:
        """Make one AdaGrad pass over shuffled batches, and return the mean weights of that pass."""
        offsets = np.union1d(
            np.arange(0, len(fit.labels), self.settings.batch), np.flatnonzero(fit.stream.layout.is_first)
        )
        batches = np.column_stack([offsets, [*offsets[1:], len(fit.labels)]])
        return exclusive_chain.update_weights(
            np.array([fit.compute_firings(body) for _, body in self.rules]).view(np.uint8),
            np.array([fluent + 1 for fluent, _ in self.rules]),
            fit.labels,
            fit.point_weights,
            fit.random.permutation(batches),
            self.weights,
            self.squared_gradients,
            fit.state_count,
            INERTIA,
            LEARNING_RATE,
            self.settings.sparsity,
        )

    def _prune_rules(self, fit: _ChainFit, weights: Floats) -> None:
        """Remove each rule or literal whose removal increases the loss by less than a fraction of its cost."""
        gains = fit.compute_gains(self.rules, weights)
        loss = fit.compute_loss(gains)
        kept_rules, kept_indices = [], []
        for index, (fluent, body) in enumerate(self.rules):
            replacement: Body | None = body
            for shorter in [None, *(list_generalisations(body) if len(body) > 1 else [])] if body else []:
                saving = self.literal_costs[list(set(body) - set(shorter or ()))].sum() + LITERAL_COST * (
                    shorter is None
                )
                change = (0.0 if shorter is None else 1.0 * fit.compute_firings(shorter)) - fit.compute_firings(body)
                changed_gains = gains.copy()
                changed_gains[:, fluent + 1] += weights[index] * change
                if (changed_loss := fit.compute_loss(changed_gains)) - loss < PRUNING_FRACTION * saving:
                    replacement, gains, loss = shorter, changed_gains, changed_loss
                    break
            if replacement is not None and (fluent, replacement) not in kept_rules:
                kept_rules.append((fluent, replacement))
                kept_indices.append(index)
        self.rules = kept_rules
        self.weights, self.squared_gradients = self.weights[kept_indices], self.squared_gradients[kept_indices]


def select_exclusive_fluents(holds: NDArray[np.bool_]) -> list[int]:
    """Return the columns of `holds` that hardly overlap, by repeatedly removing the one that overlaps most."""
    fluents = np.flatnonzero(holds.any(axis=0)).tolist()
    while fluents:
        counts = holds[:, fluents].sum(axis=1)
        if np.count_nonzero(counts > 1) <= MAX_OVERLAP * np.count_nonzero(counts):
            break
        del fluents[holds[counts > 1][:, fluents].sum(axis=0).argmax()]
    return list(fluents)


class _ChainFit:
    """The buffer as a weighted classification problem. State 0 is "none", and state k + 1 is fluent k."""

    def __init__(self, stream: BufferedStream, fluents: list[int], random: np.random.Generator) -> None:
        self.stream, self.fluents, self.random = stream, fluents, random
        self.state_count = stream.after.shape[1] + 1
        self.labels = np.zeros(len(stream), np.intp)
        for fluent in sorted(fluents, key=lambda fluent: -stream.after[:, fluent].sum()):
            self.labels[stream.after[:, fluent]] = fluent + 1  # the rarer fluent wins an overlap
        # Long intervals and frequent states count less per point, so that short activities are learned too.
        interval_indices = np.cumsum((np.diff(self.labels, prepend=0) != 0) | stream.layout.is_first)
        weights = np.bincount(interval_indices)[interval_indices] ** -0.5
        weights *= (CLASS_SMOOTHING + np.bincount(self.labels, weights)[self.labels]) ** -0.5
        self.point_weights = weights / weights.mean()
        self._firings: dict[Body, NDArray[np.bool_]] = {}

    def compute_firings(self, body: Body) -> NDArray[np.bool_]:
        if body not in self._firings:
            self._firings[body] = compute_firings(self.stream.rows, [body])[0]
        return self._firings[body]

    def compute_gains(self, rules: Sequence[tuple[int, Body]], weights: Floats) -> Floats:
        gains = np.full((self.state_count, len(self.labels)), -float(MAX_WEIGHT))
        gains[[0, *(fluent + 1 for fluent in self.fluents)]] = 0
        for (fluent, body), weight in zip(rules, weights, strict=True):
            gains[fluent + 1] += weight * self.compute_firings(body)
        return gains.T.copy()

    def compute_probabilities(self, gains: Floats) -> Floats:
        """Return the softmax of the causal Viterbi scores."""
        is_first = self.stream.layout.is_first.view(np.uint8)
        return compute_softmax(exclusive_chain.compute_forward_scores(gains, is_first, INERTIA))

    def compute_loss(self, gains: Floats) -> float:
        probabilities = self.compute_probabilities(gains)[np.arange(len(self.labels)), self.labels]
        return float(-self.point_weights @ np.log(probabilities + 1e-12))

    def propose_rules(self, gains: Floats, literal_costs: Floats, max_conditions: int) -> list[tuple[int, Body]]:
        """Return at most one new rule per fluent: the one whose Newton step would reduce the loss most."""
        probabilities, proposals = self.compute_probabilities(gains), []
        for fluent in self.fluents:
            probability = probabilities[:, fluent + 1]
            residuals = self.point_weights * ((self.labels == fluent + 1) - probability)
            hessians = self.point_weights * probability * (1 - probability) + 0.1 * np.abs(residuals)
            values, errors = np.column_stack([residuals, hessians]), np.maximum(residuals, 0)
            best_utility, best_body = 0.0, None
            for seed in self.random.choice(len(errors), SEED_COUNT, p=errors / errors.sum()) if errors.any() else ():
                truth = unpack_rows(self.stream.rows[seed : seed + 1], len(literal_costs) // 2)[0]
                costs = np.where(np.column_stack([truth, ~truth]).ravel(), literal_costs, np.inf) + LITERAL_COST
                body: Body = ()
                while len(body) < max_conditions and np.isfinite(costs).any():
                    sums = bits.sum_by_literal(self.stream.rows, np.flatnonzero(self.compute_firings(body)), values)[
                        : len(costs)
                    ]
                    utilities = np.maximum(sums[:, 0], 0) ** 2 / (2 * (sums[:, 1] + 1)) - costs
                    literal = int(utilities.argmax())
                    body, costs = tuple(sorted((*body, literal))), costs + literal_costs[literal]
                    costs[literal] = np.inf
                    if utilities[literal] > best_utility:
                        best_utility, best_body = utilities[literal], body
            if best_body:
                proposals.append((fluent, best_body))
        return proposals
