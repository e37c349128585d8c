"""Revises a theory of evidence rules, whose weights add up for or against the fluent.

The rules are evaluated together, by the logistic loss of their summed weights on the count table.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kinetab.learn.rules.clauses import Body, compute_firings
from kinetab.learn.rules.outcome_counts import OutcomeCountTable
from kinetab.learn.rules.specialisation import ClauseSearch, Floats, LiteralSums, SeedExample, list_generalisations

MAX_LITERALS = 30
MAX_CONDITIONS = 3  # with four, a rule can single out one scene
SEED_COUNT = 3  # sampled from the count table per kind of rule
RIDGE = 0.004  # per point of the minority outcome, because neighbouring time points are correlated
MAX_RIDGE = 20.0
MIN_GAIN = 0.002  # per literal and per point of the minority outcome, in twice the log-likelihood
COUNT_EXPONENT = 0.5  # a row seen n times has weight n ** COUNT_EXPONENT, so one long scene cannot dominate


def revise_evidence(
    gains: dict[Body, float],
    protected: Sequence[Body],
    seeds: Sequence[SeedExample],
    table: OutcomeCountTable,
    search: ClauseSearch,
) -> dict[Body, float]:
    """Return the revised bodies with their gains, positive for initiations. `protected` bodies are never pruned."""
    fit = _LogisticFit(table, replace(search, default_max_conditions=MAX_CONDITIONS))
    bodies = list(dict.fromkeys([(), *protected, *gains]))
    weights, _ = fit.run_newton(bodies, np.array([gains.get(body, 0.0) for body in bodies]), 2)
    proposed = [body for body in dict.fromkeys(fit.propose_bodies(bodies, weights, seeds)) if body not in bodies]
    bodies, weights = bodies + proposed, np.concatenate([weights, np.zeros(len(proposed))])
    budget = search.settings.max_literals or MAX_LITERALS
    # Pruning uses a quadratic approximation of the loss, so it runs in two stages with a refit between them.
    for slack in (1.5, 1.0):
        weights, curvature = fit.run_newton(bodies, weights, 2)
        bodies, weights = fit.prune_bodies(bodies, weights, curvature, {(), *protected}, slack * budget)
    return dict(zip(bodies, fit.run_newton(bodies, weights, 2)[0].tolist(), strict=True))


class _LogisticFit:
    def __init__(self, table: OutcomeCountTable, search: ClauseSearch) -> None:
        damping = search.examples ** (COUNT_EXPONENT - 1)
        damping *= search.examples.sum() / (damping @ search.examples)
        self.search, self.positive_weights, self.row_weights = (
            search,
            table.counts[:, 1] * damping,
            search.examples * damping,
        )
        minority_count = min(self.positive_weights.sum(), self.row_weights.sum() - self.positive_weights.sum())
        self.ridge = min(0.1 + RIDGE * minority_count, MAX_RIDGE)
        self.min_gain = max(MIN_GAIN * minority_count, np.log(1 + len(search.allowed)) * table.max_sample_weight)

    def _compute_derivatives(self, scores: Floats) -> tuple[Floats, Floats]:
        probabilities = 0.5 + 0.5 * np.tanh(scores / 2)
        return self.positive_weights - self.row_weights * probabilities, self.row_weights * probabilities * (
            1 - probabilities
        )

    def _compute_gain(self, gradient: Floats, hessian: Floats) -> Floats:
        return np.asarray(np.maximum(gradient, 0) ** 2 / (hessian + self.ridge))

    def run_newton(self, bodies: list[Body], weights: Floats, min_steps: int) -> tuple[Floats, Floats]:
        fires = compute_firings(self.search.rows, bodies).astype(float)
        ridge = np.array([self.ridge if body else 0.1 for body in bodies])
        for step in range(20):
            residual, hessian = self._compute_derivatives(weights @ fires)
            scaled = fires * np.sqrt(hessian)
            curvature = scaled @ scaled.T + np.diag(ridge)
            update = np.linalg.solve(curvature, fires @ residual - ridge * weights)
            largest = np.abs(update).max()
            weights = weights + update / max(1, largest / 1.5)
            if largest < 0.1 or (step + 1 >= min_steps and largest < 1):
                break
        return weights, curvature

    def propose_bodies(self, bodies: list[Body], weights: Floats, seeds: Sequence[SeedExample]) -> list[Body]:
        search = self.search
        residual, hessian = self._compute_derivatives(weights @ compute_firings(search.rows, bodies))
        values = np.column_stack([residual, hessian])
        cache: dict[Body, LiteralSums] = {}
        proposals = [shorter for body in bodies if len(body) > 1 for shorter in list_generalisations(body)]
        for initiates in (True, False):
            sign = 1 if initiates else -1

            def score(sums: Floats, _parent: Floats, sign: int = sign) -> Floats:
                return self._compute_gain(sign * sums[..., 0], sums[..., 1])

            sampled_seeds = search.sample_seeds(np.maximum(sign * residual, 0), SEED_COUNT, initiates)
            for seed in [*(seed for seed in seeds if seed.initiates == initiates), *sampled_seeds]:
                path = list(
                    search.generate_specialisations((), search.build_bottom_clause(seed.row), values, score, cache)
                )
                utility = [float(score(sums, sums)) / (len(body) + 3) for body, sums in path]
                if path and max(utility) > self.min_gain / 2:
                    proposals.append(path[int(np.argmax(utility))][0])

        def score_split(sums: Floats, parent: Floats) -> Floats:
            """Return the gain from excluding the rows in which each literal is false."""
            return self._compute_gain(sign * (sums[:, 0] - parent[0]), parent[1] - sums[:, 1])

        for body, weight in zip(bodies[1:], weights[1:], strict=True):
            sign = 1 if weight > 0 else -1
            for longer, _ in search.generate_specialisations(body, search.allowed, values, score_split, cache):
                proposals.append(longer)
                break
        return proposals

    def prune_bodies(
        self, bodies: list[Body], weights: Floats, curvature: Floats, protected: set[Body], budget: float
    ) -> tuple[list[Body], Floats]:
        """Repeatedly remove the rule with the lowest utility per literal, and refit the other weights."""
        inverse, weights = np.linalg.inv(curvature), weights.copy()
        sizes = np.array([1 + len(body) for body in bodies])
        is_kept, optional = np.ones(len(bodies), bool), np.array([body not in protected for body in bodies])
        while (candidates := np.flatnonzero(is_kept & optional)).size:
            utility = weights[candidates] ** 2 / inverse.diagonal()[candidates] / sizes[candidates]
            weakest = candidates[utility.argmin()]
            if utility.min() > self.min_gain and 1 + sizes[candidates].sum() <= budget:
                break
            compensation = inverse[weakest] / inverse[weakest, weakest]
            weights -= weights[weakest] * compensation
            inverse -= np.outer(inverse[weakest], compensation)
            is_kept[weakest] = False
        return [body for body, keep in zip(bodies, is_kept, strict=True) if keep], weights[is_kept]
