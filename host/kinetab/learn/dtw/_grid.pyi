from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_FloatArray = NDArray[np.float64]

LANE_COUNT: int

class DtwGrid:
    def __init__(
        self, metric: int, band: int, itakura: float, moves: Sequence[tuple[list[tuple[int, int]], list[float]]]
    ) -> None: ...
    def compute_total(self, a: _FloatArray, b: _FloatArray) -> float: ...
    def compute_path(self, a: _FloatArray, b: _FloatArray) -> tuple[float, NDArray[np.intp]]: ...
    def compute_totals(
        self,
        query: _FloatArray,
        columns: _FloatArray,
        lengths: NDArray[np.intp],
        batch_count: int,
        normalisers: _FloatArray,
        neighbour_count: int,
        scratch: _FloatArray,
        out: _FloatArray,
    ) -> None: ...

def get_scratch_size(max_length: int) -> int: ...
