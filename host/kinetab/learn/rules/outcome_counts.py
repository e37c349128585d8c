"""A bounded table of how often the fluent held, and did not hold, after each distinct row of atoms."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.clauses import PackedRows, pad_rows


@dataclass
class OutcomeCountTable:
    rows: PackedRows = field(default_factory=lambda: np.zeros((0, 1), np.uint64))
    counts: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 2)))  # not holding, holding
    max_sample_weight: float = 1.0  # the largest number of time points that one sampled point represents

    def add(self, rows: PackedRows, holds: NDArray[np.bool_], capacity: int, random: np.random.Generator) -> None:
        old_count = len(self.rows)
        all_rows = np.concatenate([pad_rows(self.rows, rows.shape[1]), rows])
        order = np.lexsort(all_rows.T)
        sorted_rows = all_rows[order]
        is_distinct = np.concatenate([[True], (sorted_rows[1:] != sorted_rows[:-1]).any(axis=1)])
        row_indices = np.empty(len(order), np.intp)
        row_indices[order] = np.cumsum(is_distinct) - 1
        counts = (
            np.bincount(2 * row_indices[old_count:] + holds, minlength=2 * int(is_distinct.sum()))
            .reshape(-1, 2)
            .astype(float)
        )
        counts[row_indices[:old_count]] += self.counts
        self.rows, self.counts = sorted_rows[is_distinct], counts
        if len(self.rows) > capacity:
            self._subsample(capacity, random)

    def _subsample(self, capacity: int, random: np.random.Generator) -> None:
        """Apply priority sampling, which keeps frequent rows and rare outcomes and keeps all sums unbiased."""
        importance = self.counts @ (1 / np.sqrt(np.maximum(self.counts.sum(axis=0), 1)))
        priority = importance / (1 - random.random(len(importance)))
        threshold = np.partition(priority, -capacity - 1)[-capacity - 1]
        kept = priority > threshold
        self.max_sample_weight = max(self.max_sample_weight, float(threshold * np.sqrt(self.counts.sum(axis=0).max())))
        self.rows = self.rows[kept]
        self.counts = self.counts[kept] * np.maximum(1, threshold / importance[kept])[:, None]
