import numpy as np
from numpy.typing import NDArray

def compute_forward_scores(
    gains: NDArray[np.float64], is_reset: NDArray[np.uint8], inertia: float
) -> NDArray[np.float64]:
    """Return the Viterbi score of each state at each point. Where `is_reset`, the scores are just the gains."""

def backtrack_states(scores: NDArray[np.float64], is_reset: NDArray[np.uint8], inertia: float) -> NDArray[np.intp]:
    """Return the best path, given the result of `compute_forward_scores`."""

def compute_log_marginals(
    gains: NDArray[np.float64], is_reset: NDArray[np.uint8], inertia: float
) -> NDArray[np.float64]:
    """Return the logarithm of each state's probability, up to a constant per point."""

def update_weights(
    fires: NDArray[np.uint8],
    rule_states: NDArray[np.intp],
    labels: NDArray[np.intp],
    point_weights: NDArray[np.float64],
    batches: NDArray[np.intp],
    weights: NDArray[np.float64],
    squared_gradients: NDArray[np.float64],
    state_count: int,
    inertia: float,
    learning_rate: float,
    sparsity: float,
) -> NDArray[np.float64]:
    """Take an AdaGrad step with L1 for each (first, end) of `batches`, and return the mean weights over the steps."""
