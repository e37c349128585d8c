import numpy as np
from numpy.typing import NDArray

def render_segments(
    samples: NDArray[np.int16],
    time_polynomials: NDArray[np.float64],
    row_counts: NDArray[np.intp],
    columns: NDArray[np.intp],
    weights: NDArray[np.float32],
    offsets: NDArray[np.float32],
    blend_rows: NDArray[np.intp],
    noise_levels: NDArray[np.float32],
    noise_table: NDArray[np.float32],
) -> NDArray[np.int16]: ...
def add_room_effects(
    samples: NDArray[np.int16],
    bounds: NDArray[np.intp],
    echo_delays: NDArray[np.intp],
    echo_gains: NDArray[np.float32],
    noise: NDArray[np.int16],
    noise_ranges: NDArray[np.intp],
    noise_ratios: NDArray[np.float32],
) -> None: ...
