import numpy as np
from numpy.typing import NDArray

def match_rows(
    rows: NDArray[np.uint64], tested_bits: NDArray[np.uint64], expected_bits: NDArray[np.uint64]
) -> NDArray[np.bool_]:
    """Return, for each rule and row, whether `row & tested_bits == expected_bits`."""

def sum_by_literal(
    rows: NDArray[np.uint64], row_indices: NDArray[np.intp], values: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Sum two columns of `values` over the selected rows in which each literal is true. The last row is the total."""
