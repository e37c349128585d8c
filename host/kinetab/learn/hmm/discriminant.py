"""Feature selection and linear discriminant analysis, which prepare correlated features for diagonal Gaussians."""

import numpy as np
from numpy.typing import NDArray
lazy from scipy.linalg import eigh

from kinetab.learn.hmm.arrays import FloatArray

RIDGE = 0.02  # added to the within-class variance, as a fraction of each column's total variance
MIN_GAIN = 1e-3


def _compute_scatter_matrices(
    rows: NDArray[np.number], classes: NDArray[np.integer]
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the within-class and total covariances of the standardised columns, and their standard deviations."""
    centred = rows.astype(np.float32) - rows.mean(axis=0).astype(np.float32)
    std = np.maximum(centred.std(axis=0), 1e-3)
    centred /= std
    total = (centred.T @ centred).astype(np.float64) / len(rows) + RIDGE * np.eye(rows.shape[1])
    is_member = (classes == np.unique(classes)[:, None]).astype(np.float32)
    sums = (is_member @ centred).astype(np.float64)
    return total - sums.T @ (sums / is_member.sum(axis=1)[:, None]) / len(rows), total, std.astype(np.float64)


def select_columns(rows: NDArray[np.number], classes: NDArray[np.integer], max_count: int) -> list[int]:
    """Return up to `max_count` columns, by forward selection on Wilks' lambda."""
    within, total, _ = _compute_scatter_matrices(rows, classes)
    selected: list[int] = []
    while len(selected) < min(max_count, rows.shape[1]):
        gains = 1 - np.diag(within) / np.maximum(np.diag(total), 1e-9)
        gains[selected] = -1
        best = int(gains.argmax())
        if selected and gains[best] < MIN_GAIN:
            break
        selected.append(best)
        for scatter in within, total:
            scatter -= np.outer(scatter[best], scatter[best] / scatter[best, best])
    return selected


def compute_discriminants(rows: NDArray[np.number], classes: NDArray[np.integer], count: int) -> FloatArray:
    """Return Fisher's discriminants as [columns, count]. The within-class variance along each is about 1."""
    within, total, std = _compute_scatter_matrices(rows, classes)
    directions: FloatArray = eigh(total, within)[1][:, ::-1][:, :count] / std[:, None]
    return directions
