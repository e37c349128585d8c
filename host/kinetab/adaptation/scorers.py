"""Linear corrections to the stage that computes a layer's scores. A correction changes values, never the table's size.

Each class exposes the inputs in which its stage's scores are linear, so that one regression serves all three.
"""

from dataclasses import replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.stumps import MAX_BIAS, get_stump_biases, iterate_stump_features
from kinetab.contract import FULL_SCALE, MISSING
from kinetab.errors import KinetabError
from kinetab.frontend.base import run_stage
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels import gaussians, network, stumps
from kinetab_runtime.layout import OWN

type Matrix = NDArray[np.float64]


class CorrectableScorer(Protocol):
    def compute_inputs(self, rows: NDArray[np.int16]) -> Matrix:
        """Return the regression's inputs [frame, input] for the rows that the stage reads from one recording."""

    def apply_correction(self, weights: Matrix, biases: Matrix) -> Stage:
        """Return a stage whose scores are higher by `inputs @ weights + biases` counts, up to a constant per frame."""


class StumpScorer:
    """The inputs are the outcomes of the threshold tests: 0.5 or -0.5, and 0 if the feature is missing."""

    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        self._features = list(iterate_stump_features(stage))

    def compute_inputs(self, rows: NDArray[np.int16]) -> Matrix:
        blocks = [
            ((rows[:, column, None] > thresholds) - 0.5) * (rows[:, column, None] != MISSING)
            for column, thresholds in self._features
        ]
        return np.hstack([np.zeros((len(rows), 0)), *blocks])

    def apply_correction(self, weights: Matrix, biases: Matrix) -> Stage:
        class_count = self._stage.get_word(stumps.CLASS_COUNT)
        data = np.frombuffer(self._stage.data, np.uint8).copy()
        table = data[: -stumps.PADDING_BYTES].reshape(-1, class_count)
        total_biases = get_stump_biases(self._stage) + biases[:class_count]
        first_row, first_weight = 1, 0
        for _, thresholds in self._features:
            steps = weights[first_weight : first_weight + len(thresholds), :class_count]
            rows = table[first_row : first_row + len(thresholds) + 1]
            scores = rows + np.cumsum(np.vstack([-steps.sum(axis=0) / 2, steps]), axis=0)
            scores -= (scores.max(axis=1, keepdims=True) + scores.min(axis=1, keepdims=True)) / 2
            rows[:] = np.clip(np.rint(scores) + stumps.SCORE_ZERO_POINT, 0, 255)
            first_row, first_weight = first_row + len(rows), first_weight + len(steps)
        words = self._stage.words.copy()
        centred = np.rint(total_biases - total_biases.mean())
        words[stumps.BIASES_OFFSET - OWN :][:class_count] = np.clip(centred, -MAX_BIAS, MAX_BIAS)
        return replace(self._stage, words=words, data=data.tobytes())


class NetworkScorer:
    """The inputs are those of the network's last layer."""

    def __init__(self, stage: Stage, column_count: int) -> None:
        self._stage = stage
        self._input_count = column_count
        self._word_offset, self._data_offset = network.COLUMNS_OFFSET + 3 * column_count, 0
        for _ in range(stage.get_word(network.LAYER_COUNT) - 1):
            output_count = self._get_field(network.OUTPUT_COUNT)
            self._data_offset += self._count_rows() * _align_outputs(output_count)
            self._word_offset += network.BIASES_OFFSET + output_count
            self._input_count = output_count

    def _get_field(self, field: int) -> int:
        return self._stage.get_word(self._word_offset + field)

    def _count_rows(self) -> int:
        """A layer has a row of shifts, then a row per weighted input."""
        return 1 + self._get_field(network.TAP_COUNT) * self._input_count

    def compute_inputs(self, rows: NDArray[np.int16]) -> Matrix:
        words = self._stage.words[: self._word_offset - OWN].copy()
        words[network.LAYER_COUNT - OWN] -= 1
        hidden_layers = Stage("network", words, self._stage.data[: self._data_offset])
        activations = np.clip(run_stage(hidden_layers, rows), 0, network.ACTIVATION_LIMIT).astype(np.float64)
        delays = np.arange(self._get_field(network.TAP_COUNT))[::-1] * self._get_field(network.DILATION)
        return np.hstack([activations[np.maximum(np.arange(len(rows)) - delay, 0)] for delay in delays])

    def apply_correction(self, weights: Matrix, biases: Matrix) -> Stage:
        output_count = self._get_field(network.OUTPUT_COUNT)
        data = np.frombuffer(self._stage.data, np.uint8).copy()
        table = data[self._data_offset :].reshape(self._count_rows(), -1)[:, :output_count]
        exact = (table[1:].astype(np.float64) - network.WEIGHT_ZERO_POINT) / 2.0 ** table[0] + weights
        max_scales = (network.WEIGHT_ZERO_POINT - 1) / np.maximum(np.abs(exact).max(axis=0), 1e-9)
        table[0] = np.clip(np.floor(np.log2(max_scales)), 0, 30)
        table[1:] = np.clip(np.rint(exact * 2.0 ** table[0]) + network.WEIGHT_ZERO_POINT, 0, 255)
        words = self._stage.words.copy()
        bias_words = words[self._word_offset + network.BIASES_OFFSET - OWN :][:output_count]
        bias_words[:] = np.clip(np.rint(bias_words + biases), -FULL_SCALE, FULL_SCALE)
        return replace(self._stage, words=words, data=data.tobytes())


class GaussianScorer:
    """Adding `w @ x` to a Gaussian's log density moves its mean by `covariance @ w`, and changes its constant."""

    def __init__(self, stage: Stage, column_count: int) -> None:
        self._stage = stage
        state_count = stage.get_word(gaussians.STATE_COUNT)
        self._header_words = gaussians.COMPONENT_COUNTS_OFFSET - OWN + state_count
        self._states = np.repeat(np.arange(state_count), stage.words[self._header_words - state_count :][:state_count])
        self._records = stage.words[self._header_words :].reshape(len(self._states), -1).astype(np.float64)
        pattern = np.tri(column_count) if stage.get_word(gaussians.FULL_COVARIANCE) else np.eye(column_count)
        self._is_stored = np.column_stack([np.ones(column_count), pattern]) > 0
        self._rows = np.zeros((len(self._states), *self._is_stored.shape))  # per column: the mean, then the gains
        self._rows[:, self._is_stored] = self._records[:, 1:]
        shifts = np.frombuffer(stage.data, np.uint8)[gaussians.LOG_ADD_TABLE_SIZE :].reshape(-1, column_count, 1)
        whitening = self._rows[:, :, 1:] / 2.0**shifts / gaussians.COUNTS_PER_SIGMA
        self._covariances = np.linalg.pinv(whitening.mT @ whitening)
        self._centre = self._rows[:, :, 0].mean(axis=0)
        self._scales = np.sqrt(np.diagonal(self._covariances, axis1=1, axis2=2).mean(axis=0)) + 1e-9

    def compute_inputs(self, rows: NDArray[np.int16]) -> Matrix:
        return np.asarray(np.where(rows == MISSING, 0, (rows - self._centre) / self._scales), np.float64)

    def apply_correction(self, weights: Matrix, biases: Matrix) -> Stage:
        slopes = weights.T[self._states] / self._scales  # score counts per input count
        shifts = np.matvec(self._covariances, slopes) / gaussians.COUNTS_PER_NAT
        rows = self._rows.copy()
        gains = biases[self._states] + np.vecdot(slopes, rows[:, :, 0] + shifts / 2 - self._centre)
        rows[:, :, 0] = np.clip(np.rint(rows[:, :, 0] + shifts), -FULL_SCALE, FULL_SCALE)
        costs = self._records[:, 0] - gains
        records = np.column_stack([np.minimum(np.rint(costs - costs.min()), FULL_SCALE), rows[:, self._is_stored]])
        return replace(self._stage, words=pack_words(self._stage.words[: self._header_words], records))


def _align_outputs(output_count: int) -> int:
    return output_count + -output_count % network.OUTPUT_ALIGNMENT


def create_scorer(stage: Stage, column_count: int) -> CorrectableScorer:
    """`column_count` is the width of the rows that `stage` reads."""
    match stage.kind:
        case "stumps":
            return StumpScorer(stage)
        case "network":
            return NetworkScorer(stage, column_count)
        case "gaussians":
            return GaussianScorer(stage, column_count)
    raise KinetabError(f"a stage of kind {stage.kind!r} cannot be adapted; train again with the wearer's recordings")
