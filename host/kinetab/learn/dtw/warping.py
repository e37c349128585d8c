"""The constraints and costs of an alignment, after Sakoe and Chiba (1978) and Itakura (1975)."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError
from kinetab.learn.dtw._grid import DtwGrid

Metric = Literal["squared", "euclidean", "manhattan"]
Weights = Literal["uniform", "symmetric", "asymmetric"]

_METRICS = ("squared", "euclidean", "manhattan")
_WEIGHTS = ("uniform", "symmetric", "asymmetric")
# A move is a run of Diagonal, Horizontal and Vertical steps. Rows are frames of the first sequence.
_MOVES = {0: ("D", "H", "V"), 0.5: ("D", "DH", "DV", "DHH", "DVV"), 1: ("D", "DH", "DV"), 2: ("D", "DDH", "DDV")}


@dataclass(frozen=True)
class Warping:
    """The constraints and costs of an alignment. The defaults give the DTW distance that dtaidistance computes.

    band: how many frames a path may deviate from the diagonal, beyond the difference in length.
    itakura: the steepest slope of a parallelogram around the diagonal; at least 1.
    slope: diagonal steps required for each horizontal or vertical one: 0, 0.5, 1 or 2.
    weights: "uniform" sums the cells of a path. "symmetric" counts diagonal steps twice and divides by both lengths
        together. "asymmetric" counts each frame of the first sequence once and divides by its length.
    metric: the cost of a cell. With "squared", the distance is the root of the total.
    """

    band: int | None = None
    itakura: float | None = None
    slope: float = 0
    weights: Weights = "uniform"
    metric: Metric = "squared"

    def __post_init__(self) -> None:
        if self.band is not None and not (isinstance(self.band, Integral) and self.band >= 0):
            raise KinetabError(f"band must be a non-negative integer, not {self.band!r}")
        if self.itakura is not None and not (isinstance(self.itakura, Real) and 1 <= self.itakura < math.inf):
            raise KinetabError(f"itakura must be a slope of 1 or more, not {self.itakura!r}")
        for name, choices in (("slope", tuple(_MOVES)), ("weights", _WEIGHTS), ("metric", _METRICS)):
            if getattr(self, name) not in choices:
                raise KinetabError(f"{name} must be one of {', '.join(map(str, choices))}, not {getattr(self, name)!r}")

    @property
    def symmetric(self) -> bool:
        """Whether the order of the two sequences makes no difference."""
        return self.weights != "asymmetric"

    def create_grid(self) -> DtwGrid:
        band = -1 if self.band is None else min(self.band, 2**30)
        return DtwGrid(
            _METRICS.index(self.metric),
            band,
            self.itakura or 0,
            [self._describe_move(steps) for steps in _MOVES[self.slope]],
        )

    def compute_normalisers(self, row_count: int, column_counts: ArrayLike) -> NDArray[np.float64]:
        """Return the divisor of a path's total: the sum of its weights if that is equal for all paths, else 1."""
        if self.weights == "symmetric":
            return np.asarray(np.add(row_count, column_counts), np.float64)
        return np.full(np.shape(column_counts), row_count if self.weights == "asymmetric" else 1, np.float64)

    def apply_root(self, totals: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.sqrt(totals) if self.metric == "squared" else totals

    def _describe_move(self, steps: str) -> tuple[list[tuple[int, int]], list[float]]:
        """Return the move's cells as (rows up, columns left), from its end to its origin, and their weights."""
        cells = [(0, 0)]
        for step in reversed(steps):
            cells.append((cells[-1][0] + (step != "H"), cells[-1][1] + (step != "V")))
        if self.weights == "asymmetric":
            return cells, [cells[-1][0] / len(steps)] * len(steps)
        return cells, [2 if step == "D" and self.weights == "symmetric" else 1 for step in reversed(steps)]
