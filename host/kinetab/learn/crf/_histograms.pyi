from typing import Any

import numpy as np
from numpy.typing import NDArray

type _Bins = NDArray[np.uint8]
type _Floats = NDArray[np.float32]
type _Indices = NDArray[np.int32]

BIN_COUNT: int
ACCUMULATOR_COUNT: int

def assign_bins(values: NDArray[Any], edges: NDArray[Any], out: _Bins) -> None: ...
def find_best_cuts(
    bins: _Bins,
    beliefs: _Floats,
    labels: _Indices,
    frames: _Indices,
    weights: _Floats,
    features: _Indices,
    ridge: float,
    gains: _Floats,
    cuts: _Indices,
) -> None: ...
def sum_responses_by_side(
    bins: _Bins, sides: _Bins, beliefs: _Floats, labels: _Indices, weights: _Floats, out: _Floats
) -> None: ...
def sample_systematically(
    cumulative_weights: NDArray[np.float64], position: float, stride: float, out: _Indices
) -> None: ...
def update_beliefs(beliefs: _Floats, bins: _Bins, factors: _Floats) -> None: ...
