import numpy as np
from numpy.typing import NDArray

FLAGS: tuple[int, int, int, int, int]
WEIGHT_COLUMNS: tuple[int, int, int, int, int]
COUNTS_PER_UNIT: int
MAX_MARGIN: int

def sum_rule_effects(
    fires: NDArray[np.uint8], rule_gains: NDArray[np.int64], rule_flags: NDArray[np.uint8]
) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """Return each step's gain for holding at the next point, and its flags, from the rules that fire at it."""

def decode_states(
    gains: NDArray[np.int32], flags: NDArray[np.uint8], inertia: int
) -> tuple[NDArray[np.bool_], NDArray[np.int32]]:
    """Return the state of the best path after each step, and the margin there. A tie is resolved as not holding."""

def update_weights(
    fires: NDArray[np.uint8],
    annotation: NDArray[np.uint8],
    rule_flags: NDArray[np.uint8],
    weights: NDArray[np.float64],
    holds_initially: bool,
    inertia: int,
    batch_size: int,
    learning_rate: float,
    sparsity: float,
) -> NDArray[np.bool_]:
    """For each batch, infer the MAP states and take an AdaGrad step. Return the state inferred after each step.

    `weights` has one row per rule and the WEIGHT_COLUMNS. A rule's gain is its prior plus the learned shift.
    """

def compute_marginals(gains: NDArray[np.float64], flags: NDArray[np.uint8], inertia: float) -> NDArray[np.float64]:
    """Return the probability of holding after each step, by the forward-backward algorithm."""
