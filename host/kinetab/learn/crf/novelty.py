"""A class for input that resembles no trained class, learned from synthetic frames."""

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING
from kinetab.learn.crf.bins import BIN_COUNT
from kinetab.learn.crf.stumps import BinnedFrames

REAL_FRAMES_PER_SYNTHETIC = 2
RANDOMISED_FRACTION = 0.5  # of a synthetic frame's features
SYNTHETIC_RUN_FRAMES = 12  # synthetic frames form chains of this length, as real frames do
BOUND_MARGIN = 0.1  # as a fraction of a feature's range
OUT_OF_BOUNDS_SCORE = 4.0  # for the novel class, from each feature that is outside its bounds


def append_novel_class(frames: BinnedFrames, rng: np.random.Generator) -> tuple[BinnedFrames, NDArray[np.intp]]:
    """Append a class whose frames are copies of real frames with some features drawn at random.

    A real class then wins only if all of its features fit, not merely if it fits better than the other real classes.
    The second result is, for each frame, the index of the real frame that it is or was copied from.
    """
    frame_count = len(frames.labels)
    run_count = max(1, frame_count // REAL_FRAMES_PER_SYNTHETIC // SYNTHETIC_RUN_FRAMES)
    sources = (rng.integers(frame_count, size=(run_count, 1)) + np.arange(SYNTHETIC_RUN_FRAMES)).ravel() % frame_count
    real_bins = frames.bins[:, sources]
    random_bins = rng.integers(1, BIN_COUNT, real_bins.shape, np.uint8)
    is_randomised = (rng.random(real_bins.shape, np.float32) < RANDOMISED_FRACTION) & (real_bins > 0)
    synthetic_bins = np.where(is_randomised, np.minimum(random_bins, frames.bins.max(axis=1, keepdims=True)), real_bins)
    extended = BinnedFrames(
        np.ascontiguousarray(np.hstack([frames.bins, synthetic_bins])),
        np.concatenate([frames.labels, np.full(len(sources), frames.class_count, np.int32)]),
        frames.class_count + 1,
        np.concatenate([frames.weights, np.ones(len(sources), np.float32)]),
        np.concatenate([frames.starts, (np.arange(len(sources)) % SYNTHETIC_RUN_FRAMES == 0).astype(np.uint8)]),
    )
    return extended, np.concatenate([np.arange(frame_count), sources])


def compute_feature_bounds(sample: NDArray[np.int16]) -> NDArray[np.int16]:
    """Return a lower and an upper bound for each column of `sample`, a margin outside its observed range."""
    low = (sample - np.int16(1)).min(axis=0).astype(int) + 1  # MISSING - 1 wraps to the maximum
    high = sample.max(axis=0)
    margin = BOUND_MARGIN * np.abs(high.astype(float) - low) + 1
    return np.asarray(np.clip(np.stack([low - margin, high + margin], axis=1), MISSING, FULL_SCALE), np.int16)
