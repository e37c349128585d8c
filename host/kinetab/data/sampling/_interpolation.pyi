import numpy as np
from numpy.typing import NDArray

def fill_grid(
    positions: NDArray[np.float64],
    values: NDArray[np.float32],
    first_slot: int,
    max_step: float,
    interpolate: bool,
    output: NDArray[np.float32],
) -> None: ...
def filter_rows(
    values: NDArray[np.float32],
    input_start: int,
    output_start: int,
    step: float,
    offset: float,
    kernel: NDArray[np.float64],
    radius: float,
    output: NDArray[np.float32],
) -> None: ...
