"""Uniform resampling of a sequence, and DTW barycentre averaging of several."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kinetab.errors import KinetabError
from kinetab.learn.dtw.distances import DEFAULT_WARPING, distance_matrix, warping_path
from kinetab.learn.dtw.warping import Warping
from kinetab.learn.sequences import FrameArray, validate_sequence, validate_sequences


def resample(sequence: ArrayLike, length: int) -> FrameArray:
    """Return `length` frames, interpolated linearly from the first frame of `sequence` to its last."""
    frames = validate_sequence(sequence)
    if length < 1:
        raise KinetabError(f"length must be at least 1, not {length}")
    positions = np.linspace(0, len(frames) - 1, length)
    return np.column_stack([np.interp(positions, np.arange(len(frames)), channel) for channel in frames.T])


def average(
    sequences: Iterable[ArrayLike],
    warping: Warping = DEFAULT_WARPING,
    *,
    start: ArrayLike | None = None,
    rounds: int = 10,
) -> FrameArray:
    """Return the DTW barycentre: each round sets every frame to the mean of the frames aligned to it.

    The result has the length of `start`, which defaults to the medoid. Iteration stops early at a fixed point.
    """
    members = validate_sequences(sequences)
    if start is None:
        start = members[int(np.square(distance_matrix(members, warping=warping)).sum(axis=0).argmin())]
    centroid = validate_sequence(start, "the starting sequence", members[0].shape[1])
    for _ in range(rounds):
        sums, counts = np.zeros_like(centroid), np.zeros(len(centroid))
        for member in members:
            member_rows, centroid_rows = warping_path(member, centroid, warping)[1].T
            np.add.at(sums, centroid_rows, member[member_rows])
            counts += np.bincount(centroid_rows)
        previous, centroid = centroid, sums / counts[:, None]
        if np.array_equal(previous, centroid):
            break
    return centroid
