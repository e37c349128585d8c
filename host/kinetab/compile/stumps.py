"""Builds the table of the `stumps` stage, which sums one step function per feature into class scores."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels import stumps
from kinetab_runtime.kernels.stumps import BIASES_OFFSET, PADDING_BYTES, SCORE_ZERO_POINT
from kinetab_runtime.layout import OWN

MAX_FEATURES = 200  # so that one byte-sized score per feature, plus a bias, fits 16 bits
MAX_BIAS = FULL_SCALE - SCORE_ZERO_POINT * MAX_FEATURES
MAX_COUNTS_PER_NAT = 64.0


@dataclass(frozen=True, eq=False)
class StepFunction:
    """Class scores as a function of one input column."""

    column: int
    thresholds: NDArray[np.int16]  # ascending
    scores: NDArray[np.floating]  # in nats, indexed [interval between thresholds, class]


@dataclass(frozen=True, eq=False)
class UnknownRule:
    """Gives `unknown_class` the best score wherever a column is outside the limits of the otherwise best class."""

    unknown_class: int  # the class count, for a class without stumps
    margin: float  # in nats
    limits: Mapping[int, NDArray[np.int16]]  # by column: the minimum and the maximum for each class


def build_stumps_stage(
    biases: NDArray[np.floating], features: Sequence[StepFunction], rule: UnknownRule | None = None
) -> tuple[Stage, float]:
    """Return the stage and the scale of its output, in counts per nat."""
    scores = np.vstack([np.zeros_like(biases), *(feature.scores for feature in features)])
    scores -= (scores.max(axis=1, keepdims=True) + scores.min(axis=1, keepdims=True)) / 2  # only differences matter
    biases = biases - biases.mean()
    scale = min(
        MAX_COUNTS_PER_NAT,
        (SCORE_ZERO_POINT - 1) / max(scores.max(), 1e-9),
        MAX_BIAS / max(np.abs(biases).max(), 1e-9),
    )
    entries = [pack_words(feature.column, len(feature.thresholds), feature.thresholds) for feature in features]
    rule = rule or UnknownRule(0, 0.0, {})
    header = [len(biases), len(features), len(rule.limits), rule.unknown_class, round(rule.margin * scale)]
    checks = [pack_words(column, limits) for column, limits in rule.limits.items()]
    words = pack_words(header, np.rint(biases * scale), *checks, *entries)
    data = (np.rint(scores * scale) + SCORE_ZERO_POINT).astype(np.uint8).tobytes() + bytes(PADDING_BYTES)
    return Stage("stumps", words, data), scale


def get_stump_biases(stage: Stage) -> NDArray[np.int16]:
    """Return the biases of a `stumps` stage, which are its scores before any feature is added."""
    class_count = stage.words[0]
    return stage.words[BIASES_OFFSET - OWN :][:class_count]


def iterate_stump_features(stage: Stage) -> Iterator[tuple[int, NDArray[np.int16]]]:
    """Yield the input column and the thresholds of each feature of a `stumps` stage."""
    class_count = stage.get_word(stumps.CLASS_COUNT)
    offset = stumps.BIASES_OFFSET + class_count + stage.get_word(stumps.RANGE_COUNT) * (2 * class_count + 1)
    for _ in range(stage.get_word(stumps.FEATURE_COUNT)):
        threshold_count = stage.get_word(offset + 1)
        yield stage.get_word(offset), stage.words[offset + 2 - OWN :][:threshold_count]
        offset += 2 + threshold_count
