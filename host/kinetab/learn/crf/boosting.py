"""LogitBoost on independent frames, and transition probabilities counted from the labels."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.crf.stumps import BinnedFrames, Stump, StumpSearch

LEARNING_RATE = 0.5
TRANSITION_PSEUDOCOUNT = 0.1


def boost_stumps(search: StumpSearch, learning_rate: float = LEARNING_RATE) -> Iterator[Stump]:
    """Yield one stump per round of LogitBoost, indefinitely."""
    beliefs = search.frames.compute_prior_beliefs()
    while True:
        stump = search.find_best_stump(beliefs).scale(learning_rate)
        search.mark_used(stump)
        stump.update_beliefs(beliefs, search.frames)
        yield stump


def estimate_log_transitions(sequences: Iterable[NDArray[np.int32]], class_count: int) -> NDArray[np.float64]:
    """Return the log probabilities `[from, to]` of label sequences. Unlabelled (negative) frames are skipped."""
    counts = np.full(class_count * class_count, TRANSITION_PSEUDOCOUNT)
    for sequence in sequences:
        labels = sequence[sequence >= 0]
        counts += np.bincount(labels[:-1] * class_count + labels[1:], minlength=class_count * class_count)
    matrix = counts.reshape(class_count, class_count)
    return np.asarray(np.log(matrix / matrix.sum(axis=1, keepdims=True)), np.float64)


def add_swap_noise(frames: BinnedFrames, probability: float, rng: np.random.Generator) -> BinnedFrames:
    """Replace each value, with `probability`, by the same feature's value in a random frame.

    No feature is then reliable alone, so boosting spreads the evidence over many, which transfers to other subjects.
    """
    frame_count = len(frames.labels)
    order, is_swapped = rng.permutation(frame_count), rng.random(frame_count) < probability
    bins = frames.bins.copy()
    for row, (shift, mask_shift) in zip(bins, rng.integers(frame_count, size=(len(bins), 2)), strict=True):
        np.copyto(row, np.roll(row.take(order), shift), where=np.roll(is_swapped, mask_shift))
    return replace(frames, bins=bins)
