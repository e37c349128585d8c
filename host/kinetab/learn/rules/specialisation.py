"""Specialises a rule within its bottom clause, one literal at a time, while Hoeffding tests allow it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules import bits
from kinetab.learn.rules.clauses import Body, PackedRows, compute_firings, unpack_rows
from kinetab.learn.rules.settings import MAX_CONDITIONS, Settings

MAX_TIES = 8

type Floats = NDArray[np.float64]
type ScoreFunction = Callable[[Floats, Floats], Floats]  # from the sums of the candidates and of their parent


class SeedExample(NamedTuple):
    """A row at which the theory was wrong. The literals that are true in it form a bottom clause."""

    row: PackedRows  # shape (1, words)
    initiates: bool


@dataclass
class ClauseSearch:
    rows: PackedRows
    examples: Floats  # the number of time points per row
    allowed: NDArray[np.bool_]  # by literal
    settings: Settings
    random: np.random.Generator
    final: bool  # at the end of the stream an undecided test takes the better literal
    default_max_conditions: int = MAX_CONDITIONS
    _implied: dict[int, NDArray[np.bool_]] = field(default_factory=dict)

    def build_bottom_clause(self, row: PackedRows) -> NDArray[np.bool_]:
        truth = unpack_rows(row, len(self.allowed) // 2)[0]
        return np.asarray(self.allowed & np.column_stack([truth, ~truth]).ravel())

    def sample_seeds(self, errors: Floats, count: int, initiates: bool) -> list[SeedExample]:
        """Sample up to `count` seeds from the rows, with probability proportional to `errors`."""
        cumulative_errors = np.cumsum(errors)
        if not len(cumulative_errors) or cumulative_errors[-1] <= 0:
            return []
        drawn = np.searchsorted(
            cumulative_errors, (np.arange(count) + self.random.random()) / count * cumulative_errors[-1], "right"
        )
        return [
            SeedExample(self.rows[index : index + 1], initiates)
            for index in np.unique(np.minimum(drawn, len(errors) - 1))
        ]

    def generate_specialisations(
        self,
        body: Body,
        literals: NDArray[np.bool_],
        values: Floats,
        score: ScoreFunction,
        cache: dict[Body, LiteralSums],
    ) -> Iterator[tuple[Body, Floats]]:
        """Yield successively longer bodies, each with the sums of `values` over its rows.

        `cache` is specific to `values`.
        """
        max_conditions = self.settings.max_conditions or self.default_max_conditions
        for _ in range(2 * max_conditions):
            if len(body) >= max_conditions:
                return
            if body not in cache:
                covered = np.flatnonzero(compute_firings(self.rows, [body])[0] & values.any(axis=1))
                cache[body] = LiteralSums(
                    bits.sum_by_literal(self.rows, covered, values), float(self.examples[covered].sum())
                )
            sums, examples = cache[body]
            candidates = sums[: len(literals)]
            narrower = literals & (np.abs(candidates - sums[-1]).sum(axis=1) > 1e-9)
            scores = np.where(narrower, score(candidates, sums[-1]), 0)
            best = int(scores.argmax()) if len(scores) else 0
            if not len(scores) or scores[best] <= 0 or not self._passes_hoeffding_test(scores, best, examples):
                return
            ties = np.flatnonzero(scores >= scores[best] * (1 - 1e-9))[:MAX_TIES].tolist()
            body, best = min(
                ((self._add_literal(body, literal), literal) for literal in ties), key=lambda pair: len(pair[0])
            )
            yield body, candidates[best]

    def _add_literal(self, body: Body, literal: int) -> Body:
        """Add `literal` to `body`, and remove the literals that it implies on the data, such as a looser threshold."""
        if not body:
            return (literal,)
        implied = self._implied.get(literal)
        if implied is None:
            rows = self.rows[compute_firings(self.rows, [(literal,)])[0]]
            always = unpack_rows(
                np.array([np.bitwise_and.reduce(rows), ~np.bitwise_or.reduce(rows)]), len(self.allowed) // 2
            )
            implied = self._implied[literal] = always.T.ravel()
        return tuple(sorted([literal, *(other for other in body if not implied[other])]))

    def _passes_hoeffding_test(self, scores: Floats, best: int, examples: float) -> bool:
        bound = self.settings.compute_hoeffding_bound(examples)
        if self.final or bound < self.settings.tie:
            return True
        # Literals with an identical score are equivalent on this data, so they are not runners-up.
        runner_up = scores[scores < scores[best]].max(initial=0)
        return bool(1 - runner_up / scores[best] > bound)


class LiteralSums(NamedTuple):
    sums: Floats
    examples: float


def list_generalisations(body: Body) -> list[Body]:
    return [body[:index] + body[index + 1 :] for index in range(len(body))]
