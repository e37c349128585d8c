"""Selects a CRF's number of rounds and its decoder settings on out-of-fold scores of the training recordings."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING, UNLABELLED
from kinetab.frontend.base import run_stage
from kinetab.metrics import count_segment_matches
from kinetab.training.states.boosting_run import BoostingRun, CompiledScorer, DecodingConfig
from kinetab.training.states.decoding import compute_frame_quality, decode_frames
from kinetab.training.states.training_set import FrameSequence

# Overlapping windows count the same evidence several times, so the best cost of a change of label varies widely.
SWITCH_COSTS = (2, 3, 5, 8, 13, 20, 32, 50, 80, 125)  # nats
DEFAULT_SWITCH_COST_INDEX = 4
DEFAULT_DISTANCE_PENALTY = 3e-4  # times the squared distance of an option from the default option
MAX_UNRELIABLE_SEGMENTS = 50  # the penalty shrinks in proportion to any further labelled segments
SEGMENT_WEIGHT = 1 / 4  # of segment F1, relative to the frame quality
MIN_QUALITY_GAIN = 0.01  # that fewer rounds must achieve
MAX_VALIDATION_FRAMES = 50_000
COUNTS_PER_NAT = 16
DEFAULT_DOUBT = 0.05
MAX_UNKNOWN_BIAS = 24.0
# Without `doubt`: a higher bias rejects even clean data, and one atypical subject must not disable "unknown".
DEFAULT_UNKNOWN_BIAS_RANGE = (-1.5, 0.125)


def select_smoothed_maximum(
    qualities: NDArray[np.float64], default_row: int, segment_count: int = 0
) -> tuple[int, ...]:
    """Return the index of the best option of a grid, after smoothing it and penalising rows far from `default_row`."""
    smoothed = qualities
    for axis in range(qualities.ndim):
        smoothed = np.apply_along_axis(
            lambda line: np.convolve(np.pad(line, 1, "edge"), [0.25, 0.5, 0.25], "valid"), axis, smoothed
        )
    penalties = DEFAULT_DISTANCE_PENALTY * (np.arange(len(qualities)) - default_row) ** 2
    penalties /= max(1, segment_count / MAX_UNRELIABLE_SEGMENTS)
    return tuple(map(int, np.unravel_index(np.argmax((smoothed.T - penalties).T), qualities.shape)))


def compute_scores(scorer: CompiledScorer, sequence: FrameSequence) -> NDArray[np.int16]:
    """Return the class scores of each frame. The first is MISSING for a frame without features."""
    *_, windows, stumps = scorer.stages
    return run_stage(stumps, run_stage(windows, sequence.frames))[:, :-1]  # the last column is the reason


class OutOfFoldScores:
    """Each frame's class scores from the run that held it out, with at most `round_count` rounds.

    The recordings are concatenated, with a missing frame after each.
    """

    def __init__(self, runs: Sequence[BoostingRun], round_count: int) -> None:
        self.round_count = round_count
        self._run = run = runs[0]
        all_sequences = run.training_set.sequences
        frame_count = sum(len(sequence.frames) for sequence in all_sequences)
        # Sampling at random avoids selecting one fold or one label when the recordings are in a regular order.
        order = np.random.default_rng(0).permutation(len(all_sequences))
        sequences = [all_sequences[index] for index in order[: len(order) * MAX_VALIDATION_FRAMES // frame_count + 1]]
        scorers = [each.build_scorer(min(round_count, len(each.stumps))) for each in runs]
        score_blocks, label_blocks = [], []
        for sequence in sequences:
            scores = np.full((len(sequence.frames) + 1, run.frames.class_count), MISSING, np.int16)
            labels = np.full(len(scores), UNLABELLED, np.int32)
            for each, scorer in zip(runs, scorers, strict=True):
                if len(indices := np.flatnonzero(sequence.folds == each.held_out_fold)):
                    rows = compute_scores(scorer, sequence)[indices]
                    rescaled = np.clip(rows * np.float32(COUNTS_PER_NAT / scorer.scale), -FULL_SCALE, FULL_SCALE)
                    scores[indices] = np.where(rows[:, :1] == MISSING, MISSING, rescaled)
                    is_trained = np.isin(sequence.labels[indices], each.trained_classes)
                    labels[indices] = np.where(is_trained, sequence.labels[indices], UNLABELLED)
            score_blocks.append(scores)
            label_blocks.append(labels)
        self._scores, self._labels = np.concatenate(score_blocks), np.concatenate(label_blocks)

    def compute_framewise_quality(self) -> float:
        """Score each frame's best class. This varies far less than decoding, where one error can last a minute."""
        look_ahead, label_count = self._run.training_set.timing.look_ahead, len(self._run.task.labels)
        predicted = self._scores[look_ahead:, :label_count].argmax(axis=1).astype(np.int32)
        return compute_frame_quality([self._labels[: len(predicted)]], [predicted])

    def tune_decoding(self, doubt: float | None, hysteresis_fractions: Sequence[float]) -> DecodingConfig:
        """Select the switch cost and the hysteresis, then the highest unknown bias that rejects less than `doubt`."""
        options = [
            [DecodingConfig(cost, fraction * cost, -MAX_UNKNOWN_BIAS) for fraction in hysteresis_fractions]
            for cost in SWITCH_COSTS
        ]
        qualities = np.array([[self._compute_quality(option) for option in row] for row in options])
        segment_count = count_segment_matches(self._labels, self._labels).tp
        row, column = select_smoothed_maximum(qualities, DEFAULT_SWITCH_COST_INDEX, segment_count)
        best = options[row][column]
        if not self._run.has_novel_class:
            return best

        def rejects_too_many(bias: float) -> bool:
            labels = self._decode_scores(replace(best, unknown_bias=bias))[self._labels != UNLABELLED]
            return bool(np.sum(labels == len(self._run.task.labels)) >= (doubt or DEFAULT_DOUBT) * len(labels))

        low, high = (-MAX_UNKNOWN_BIAS, MAX_UNKNOWN_BIAS) if doubt else DEFAULT_UNKNOWN_BIAS_RANGE
        biases = np.arange(low, high, 0.125).tolist()
        return replace(best, unknown_bias=biases[max(0, bisect_left(biases, True, key=rejects_too_many) - 1)])

    def _compute_quality(self, decoding: DecodingConfig) -> float:
        decoded = self._decode_scores(decoding)
        segment_f1 = count_segment_matches(self._labels, decoded).f1
        return compute_frame_quality([self._labels], [decoded]) + SEGMENT_WEIGHT * segment_f1

    def _decode_scores(self, decoding: DecodingConfig) -> NDArray[np.int32]:
        scores = self._scores
        if self._run.has_novel_class:
            scores = scores.copy()
            scores[:, -1] = np.clip(scores[:, -1] + decoding.unknown_bias * COUNTS_PER_NAT, -FULL_SCALE, FULL_SCALE)
        return decode_frames(self._run.build_decoder(scores.shape[1], COUNTS_PER_NAT, decoding), scores)


def select_round_count(runs: Sequence[BoostingRun]) -> OutOfFoldScores:
    """Return the scores of all the rounds of `runs`, or of a third, a ninth and so on if that is clearly better."""
    best = candidate = OutOfFoldScores(runs, max(len(run.stumps) for run in runs))
    best_quality = best.compute_framewise_quality()
    while candidate.round_count >= 9:
        candidate = OutOfFoldScores(runs, candidate.round_count // 3)
        quality = candidate.compute_framewise_quality()
        if quality < best_quality - MIN_QUALITY_GAIN:
            break
        if quality > best_quality + MIN_QUALITY_GAIN:
            best, best_quality = candidate, quality
    return best
