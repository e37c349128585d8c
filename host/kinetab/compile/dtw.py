"""Compiles DTW templates to the tables of the `dtw` stage."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.dtw.templates import DtwTemplate
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels import dtw
from kinetab_runtime.kernels.dtw import (
    BIAS_SHIFT,
    CONTEXT_SHIFT,
    ENERGY_SHIFT,
    MAX_INPUT,
    MAX_MULTIPLIER,
    MULTIPLIER_SHIFT,
    THRESHOLD_SHIFT,
    WEIGHTS_OFFSET,
)
from kinetab_runtime.layout import MAX_SCORE, OWN

INPUT_UNIT = MAX_INPUT + 1  # the kernel's input for 1.0
HALF_SCORE_MARGIN = 2.0


@dataclass(frozen=True, eq=False)
class DtwInputScaling:
    """The frame columns that the templates read, cell inputs first, and the scaling of each to the range ±1."""

    source_columns: NDArray[np.intp]
    cell_input_count: int
    offsets: NDArray[np.float64]
    ranges: NDArray[np.float64]

    @property
    def context_input_count(self) -> int:
        return len(self.source_columns) - self.cell_input_count

    @property
    def multipliers(self) -> NDArray[np.float64]:
        return np.clip(np.rint((INPUT_UNIT << MULTIPLIER_SHIFT) / np.maximum(self.ranges, 1)), 1, MAX_MULTIPLIER)

    def scale_frames(self, frames: NDArray[np.int16 | np.float32]) -> NDArray[np.float32]:
        """Return exactly the kernel's inputs for `frames`, divided by INPUT_UNIT."""
        values = (frames[:, self.source_columns] - np.rint(self.offsets)) * (self.multipliers / (1 << MULTIPLIER_SHIFT))
        return np.asarray(np.clip(np.floor(values + 0.5), -MAX_INPUT, MAX_INPUT) / INPUT_UNIT, np.float32)

    def count_template_bytes(self, length: int) -> int:
        return 2 * (WEIGHTS_OFFSET + self.context_input_count + 1) + length * (self.cell_input_count + 1)


@dataclass(frozen=True)
class DtwDecisionConfig:
    min_wait_frames: int  # how long a match waits for a better one
    max_wait_frames: int  # the limit while it has a competing path
    motion_threshold: float  # the minimum change between two frames that counts as motion
    static_labels: Collection[int]  # labels that match without motion
    can_reject_clip: bool  # whether a clip may get no label
    min_score: float = 0.0
    beam: float = 2.0  # a match waits for the overlapping paths whose gain is within this of the best; 0 is greedy


def build_dtw_stage(
    templates: Sequence[DtwTemplate], scaling: DtwInputScaling, decisions: DtwDecisionConfig, taught_weight: float
) -> Stage:
    """`taught_weight` is the weight that a taught template gives to an input of 1."""
    shift = ((scaling.cell_input_count - 1) // 3).bit_length()
    product_unit = INPUT_UNIT / (1 << shift)
    max_weight = max(
        (
            max(np.abs(template.weights).max() / product_unit, np.abs(template.biases).max() / (1 << BIAS_SHIFT))
            for template in templates
        ),
        default=0,
    )
    gain_scale = 127 / max_weight if max_weight else 1.0  # kernel gain units per unit of template gain
    context_units = np.r_[
        np.full(scaling.context_input_count, INPUT_UNIT), INPUT_UNIT * product_unit / (1 << ENERGY_SHIFT)
    ] / (1 << CONTEXT_SHIFT)
    headers, cells = [], []
    for template in templates:
        threshold = _saturate_word(template.threshold * gain_scale / (1 << THRESHOLD_SHIFT))
        headers += [template.label, len(template.biases), threshold, int(template.label in decisions.static_labels)]
        headers += map(_saturate_word, template.context_weights * gain_scale / context_units)
        # Round the cumulative sum, so that the rounding errors of the biases do not accumulate along a path.
        biases = np.diff(np.rint(np.cumsum(template.biases) * gain_scale / (1 << BIAS_SHIFT)), prepend=0)
        cells.append(
            np.clip(np.c_[np.rint(template.weights * gain_scale / product_unit), biases] + 128, 0, 255).astype(np.uint8)
        )
    beam = _saturate_word(math.ceil(decisions.beam * gain_scale / (1 << THRESHOLD_SHIFT)))
    table = pack_words(
        [
            len(templates),
            scaling.cell_input_count,
            scaling.context_input_count,
            shift,
            decisions.min_wait_frames,
            decisions.max_wait_frames,
        ],
        [
            max(1, _saturate_word(decisions.motion_threshold * INPUT_UNIT)),
            max(1, _saturate_word(HALF_SCORE_MARGIN * gain_scale)),
            int(decisions.can_reject_clip),
        ],
        [len(templates), max(1, min(512, round(256 * taught_weight * gain_scale / (product_unit * INPUT_UNIT))))],
        [round(decisions.min_score * MAX_SCORE), beam],
        np.c_[scaling.source_columns, np.rint(scaling.offsets), scaling.multipliers],
        headers,
    )
    return Stage("dtw", table, b"".join(block.tobytes() for block in cells))


def split_dtw_templates(stage: Stage) -> tuple[NDArray[np.int16], list[NDArray[np.uint8]]]:
    """Return the header of each template of a `dtw` stage, and each template's cells [cell, weights and bias]."""
    header_words = WEIGHTS_OFFSET + stage.get_word(dtw.CONTEXT_COUNT) + 1
    headers = stage.words[len(stage.words) - stage.get_word(dtw.TEMPLATE_COUNT) * header_words :].reshape(
        -1, header_words
    )
    cells = np.frombuffer(stage.data, np.uint8).reshape(-1, stage.get_word(dtw.COLUMN_COUNT) + 1)
    return headers, np.split(cells, np.cumsum(headers[:, dtw.LENGTH]))[:-1]


def join_dtw_templates(stage: Stage, headers: NDArray[np.int16], cells: Sequence[NDArray[np.uint8]]) -> Stage:
    """Return `stage` with other templates, in the form that `split_dtw_templates` returns."""
    words = pack_words(stage.words[: len(stage.words) - split_dtw_templates(stage)[0].size], headers)
    words[[dtw.TEMPLATE_COUNT - OWN, dtw.TRAINED_COUNT - OWN]] = len(headers)
    return Stage("dtw", words, b"".join(block.tobytes() for block in cells))


def _saturate_word(value: float) -> int:
    return max(-32767, min(32767, round(value)))
