import numpy as np
from numpy.typing import NDArray

def compute_ages(
    truth: NDArray[np.uint8],
    times: NDArray[np.int64],
    is_first: NDArray[np.uint8],
    since_false: bool,
    count: int,
    exclude_current: bool,
) -> NDArray[np.int32]:
    """Return, for each point, the time since the `count`-th latest point of its run at which `truth` was true.

    With `since_false`, it is the time since `truth` was false, which it was just before the run. With
    `exclude_current`, the point itself is ignored and the age is reduced by one.
    """

def find_best_durations(
    ages: NDArray[np.uint8],
    duration_ranges: NDArray[np.int32],
    costs: NDArray[np.float64],
    window_points: NDArray[np.intp],
    window_offsets: NDArray[np.intp],
    seed_window: int,
    negative_points: NDArray[np.intp],
    negative_weight: float,
) -> tuple[NDArray[np.float64], NDArray[np.int32]]:
    """Return the best FOIL gain minus cost, and its duration, for `age < duration` and `age >= duration` per column.

    `ages` is indexed by column and point, `duration_ranges` by column, side and (first, last), and `costs` by column
    and whether the duration exceeds 1. A window is covered if the literal is true at any of its points. Unless
    `seed_window` is -1, that window must be covered. Among equivalent durations the middle one is returned.
    """
