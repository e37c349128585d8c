"""Quantile binning of features. A stump's threshold is one of the bin edges."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING
from kinetab.learn.crf import _histograms

BIN_COUNT = _histograms.BIN_COUNT


def fit_bin_edges(sample: NDArray[Any]) -> NDArray[Any]:
    """Return BIN_COUNT edges per column of `sample`, which is int16 or float32. Bin 0 holds MISSING or NaN."""
    min_edge, max_edge = (MISSING, FULL_SCALE) if sample.dtype == np.int16 else (-np.inf, np.inf)
    edges = np.full((sample.shape[1], BIN_COUNT), max_edge, sample.dtype)
    edges[:, 0] = min_edge
    for column_edges, values in zip(edges, np.sort(sample.T, axis=1), strict=True):
        present = values[values > min_edge]
        if len(present):
            quantiles = np.unique(present[np.arange(1, BIN_COUNT - 1) * len(present) // (BIN_COUNT - 1)])
            successors = present[np.minimum(np.searchsorted(present, quantiles, "right"), len(present) - 1)]
            # An edge lies midway to the next observed value, which matters where classes are far apart.
            midpoints = (quantiles + (successors.astype(np.float64) - quantiles) / 2)[successors > quantiles]
            column_edges[1 : 1 + len(midpoints)] = np.floor(midpoints) if sample.dtype == np.int16 else midpoints
    return edges


def assign_bins(values: NDArray[Any], edges: NDArray[Any]) -> NDArray[np.uint8]:
    """Return the bin `b` of each value, such that `edges[b - 1] < value <= edges[b]` for its column."""
    bins = np.empty(values.shape, np.uint8)
    _histograms.assign_bins(np.ascontiguousarray(values), edges, bins)
    return bins
