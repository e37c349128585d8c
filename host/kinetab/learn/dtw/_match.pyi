import numpy as np
from numpy.typing import NDArray

_Float32Array = NDArray[np.float32]
_IndexArray = NDArray[np.intp]

PADDING_CELLS: int

class SequenceDecoder:
    def __init__(self, stops: _IndexArray, labels: _IndexArray) -> None: ...
    def compute_gradient(
        self,
        gains: _Float32Array,
        frames: _Float32Array,
        thresholds: _Float32Array,
        spans: _IndexArray,
        error_cost: float,
        false_positives: NDArray[np.float64],
    ) -> tuple[float, _Float32Array, _Float32Array]: ...
