import numpy as np
from numpy.typing import NDArray

_FloatArray = NDArray[np.float64]
_SparseRows = tuple[NDArray[np.intc], NDArray[np.intc], _FloatArray]

def subtract_peaks(scores: NDArray[np.floating], shifted: _FloatArray, peaks: _FloatArray) -> None: ...
def run_forward_backward(
    likelihoods: _FloatArray,
    bounds: NDArray[np.intp],
    start: _FloatArray,
    end: _FloatArray,
    outgoing: _SparseRows,
    incoming: _SparseRows,
    left_right_probabilities: _FloatArray | None,
    alpha: _FloatArray,
    weighted_beta: _FloatArray,
    posteriors: _FloatArray,
) -> _FloatArray: ...
def run_log_recursion(scores: _FloatArray, initial: _FloatArray, edges: _SparseRows) -> _FloatArray: ...
def run_viterbi(
    scores: _FloatArray, log_start: _FloatArray, log_end: _FloatArray, incoming: _SparseRows
) -> tuple[float, NDArray[np.intp]]: ...
