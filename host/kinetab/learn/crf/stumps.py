"""The weak learner: a threshold on one feature, with class scores on each side, fitted by weighted least squares."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.crf import _histograms
from kinetab.learn.crf.bins import BIN_COUNT
from kinetab.learn.crf.factor_graph import RealArray, pad_class_count

SAMPLE_SIZE = 2000  # frames on which a round compares its candidates
RESAMPLE_INTERVAL = 8  # rounds between updates of the sampling weights
USED_CANDIDATE_COUNT = 16  # features per round that the model already has
NEW_CANDIDATE_COUNT = 32  # features per round that it does not have yet
NEW_FEATURE_DISCOUNT = 0.8  # multiplies the gain of a new feature
RIDGE_PER_FRAME = 2e-4
MAX_NEWTON_STEP = 3.0
# BIN_SIDES[cut, bin] is 0 for the missing bin, 1 below the cut and 2 above it.
BIN_SIDES = np.array([[0, *(1 + (index > cut) for index in range(1, BIN_COUNT))] for cut in range(BIN_COUNT)], np.uint8)


@dataclass(frozen=True, eq=False)
class BinnedFrames:
    """Labelled training frames."""

    bins: NDArray[np.uint8]  # indexed [feature, frame]
    labels: NDArray[np.int32]
    class_count: int
    weights: NDArray[np.float32]
    starts: NDArray[np.uint8]  # 1 where a frame does not follow the previous one in time

    @property
    def padded_class_count(self) -> int:
        return pad_class_count(self.class_count)

    def compute_prior_beliefs(self) -> NDArray[np.float32]:
        """Return the class prior for every frame, padded with classes of probability 0."""
        beliefs = np.zeros((len(self.labels), self.padded_class_count), np.float32)
        beliefs[:, : self.class_count] = np.exp(self.compute_log_prior())
        return beliefs

    def compute_log_prior(self) -> NDArray[np.float64]:
        totals = np.bincount(self.labels, self.weights, self.class_count) + 0.1
        return np.asarray(np.log(totals / totals.sum()), np.float64)


@dataclass(frozen=True, eq=False)
class Stump:
    feature: int
    cut: int  # the last bin of the lower side
    scores: NDArray[np.float32]  # indexed [bin, padded class]; 0 for a missing value
    gain: float

    def scale(self, factor: float) -> Stump:
        return Stump(self.feature, self.cut, self.scores * np.float32(factor), self.gain)

    def update_beliefs(self, beliefs: NDArray[np.float32], frames: BinnedFrames) -> None:
        """Add this stump's scores to the log of `beliefs`, in place."""
        _histograms.update_beliefs(beliefs, frames.bins[self.feature], np.exp(self.scores))


def merge_stumps(stumps: Iterable[Stump], class_count: int) -> dict[int, NDArray[np.float32]]:
    """Return the summed scores `[bin, class]` of each feature that `stumps` use."""
    tables: dict[int, NDArray[np.float32]] = {}
    for stump in stumps:
        tables[stump.feature] = tables.get(stump.feature, 0) + stump.scores[:, :class_count]
    return tables


class StumpSearch:
    """Finds the next stump among random candidate features, on a sample that favours misclassified frames."""

    def __init__(self, frames: BinnedFrames, max_features: int, rng: np.random.Generator) -> None:
        self.frames = frames
        self.max_features = max_features
        self.ridge = max(1.0, RIDGE_PER_FRAME * len(frames.labels))
        self._rng = rng
        self._is_used = np.zeros(len(frames.bins), bool)
        self._round_count = 0
        self._true_class_offsets = np.arange(len(frames.labels)) * frames.padded_class_count + frames.labels

    def find_best_stump(self, beliefs: NDArray[np.float32]) -> Stump:
        """Return the best stump, with a full Newton step, given the current `beliefs` of the frames."""
        frames, features = self.frames, self._draw_candidates()
        sample, weights = self._sample_frames(beliefs)
        self._round_count += 1
        gains, cuts = np.empty(len(features), np.float32), np.empty(len(features), np.int32)
        _histograms.find_best_cuts(
            frames.bins, beliefs, frames.labels, sample, weights, features, self.ridge, gains, cuts
        )
        best = np.argmax(gains * np.where(self._is_used[features], 1, NEW_FEATURE_DISCOUNT))
        return self._fit_stump(int(features[best]), int(cuts[best]), beliefs)

    def mark_used(self, stump: Stump) -> None:
        self._is_used[stump.feature] = True

    def _sample_frames(self, beliefs: NDArray[np.float32]) -> tuple[NDArray[np.int32], NDArray[np.float32]]:
        """Return frame indices, drawn in proportion to weight times error, and their importance weights."""
        frames, frame_count = self.frames, len(self.frames.labels)
        if frame_count <= 2 * SAMPLE_SIZE:
            return np.arange(frame_count, dtype=np.int32), frames.weights
        if self._round_count % RESAMPLE_INTERVAL == 0:
            self._errors = 1.02 - beliefs.take(self._true_class_offsets)
            self._cumulative_weights = np.cumsum(frames.weights * self._errors, dtype=np.float64)
        stride = self._cumulative_weights[-1] / SAMPLE_SIZE
        sample = np.empty(SAMPLE_SIZE, np.int32)
        _histograms.sample_systematically(self._cumulative_weights, self._rng.random() * stride, stride, sample)
        return sample, np.float32(stride) / self._errors.take(sample)

    def _draw_candidates(self) -> NDArray[np.int32]:
        order = self._rng.permutation(len(self._is_used)).astype(np.int32)
        used, new = order[self._is_used[order]], order[~self._is_used[order]]
        new_count = NEW_CANDIDATE_COUNT if len(used) < self.max_features else 0
        return np.concatenate([used[:USED_CANDIDATE_COUNT], new[:new_count]])

    def _fit_stump(self, feature: int, cut: int, beliefs: NDArray[np.float32]) -> Stump:
        """Fit the scores of both sides on all frames."""
        frames, width = self.frames, beliefs.shape[1]
        accumulators = np.zeros((_histograms.ACCUMULATOR_COUNT, 3, 2 * width), np.float32)
        _histograms.sum_responses_by_side(
            frames.bins[feature], BIN_SIDES[cut], beliefs, frames.labels, frames.weights, accumulators
        )
        sums = accumulators.sum(axis=0)
        gradients = sums[1:, : frames.class_count]
        steps = gradients / (sums[1:, width : width + frames.class_count] + self.ridge)
        scores = np.zeros((3, width), np.float32)
        scores[1:, : frames.class_count] = centre_scores(steps.clip(-MAX_NEWTON_STEP, MAX_NEWTON_STEP))
        return Stump(feature, cut, scores.take(BIN_SIDES[cut], axis=0), float(np.vdot(steps, gradients)))


def centre_scores(scores: RealArray) -> RealArray:
    """Apply LogitBoost's multiclass correction to Newton steps that were computed for each class independently."""
    class_count = scores.shape[-1]
    centred = scores - scores.sum(axis=-1, keepdims=True) / class_count
    return np.asarray(centred * ((class_count - 1) / class_count))
