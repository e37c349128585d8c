"""Array types, and the checks and helpers that the HMM modules share."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError

type FloatArray = NDArray[np.float64]
type IndexArray = NDArray[np.intp]


def to_log_space(probabilities: FloatArray) -> FloatArray:
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def as_distributions(values: ArrayLike, name: str) -> FloatArray:
    """Return `values` as an array, or raise unless its last axis holds probability distributions."""
    array = np.ascontiguousarray(values, dtype=np.float64)
    if not (array.size and (array >= 0).all() and (np.abs(array.sum(axis=-1) - 1) < 1e-4).all()):
        raise KinetabError(f"{name} must be probabilities: none negative, and each row summing to 1")
    return array


def normalise_counts(counts: FloatArray, previous: FloatArray) -> FloatArray:
    """Normalise `counts` along the last axis. A row whose total is zero is taken from `previous`."""
    totals = counts.sum(axis=-1, keepdims=True)
    probabilities: FloatArray = np.divide(counts, totals, out=previous.copy(), where=totals > 0)
    return probabilities


def compute_bounds(sequences: Iterable[FloatArray]) -> IndexArray:
    """Return the start of each sequence in their concatenation, followed by the total length."""
    return np.cumsum([0, *map(len, sequences)], dtype=np.intp)


def sample_categorical(probabilities: FloatArray, rng: np.random.Generator) -> IndexArray:
    """Sample one index from each row of `probabilities`."""
    cumulative = probabilities.cumsum(axis=1)
    outcomes: IndexArray = (cumulative <= rng.random((len(cumulative), 1)) * cumulative[:, -1:]).sum(axis=1)
    return outcomes
