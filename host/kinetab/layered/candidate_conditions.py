"""The candidate conditions from which a layer's rules are learned. They take the role of mode declarations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING
from kinetab.frontend.base import run_stage
from kinetab.layered.rule_features import RuleFeature, RuleFeatureSet, group_by_front_end
from kinetab.layered.rule_scope import LayerLabel, RuleScope, is_instantaneous
from kinetab.layered.rule_syntax import (
    HAPPENED_AT_LEAST,
    HAPPENED_WITHIN,
    HAPPENS_AT,
    HELD_FOR,
    HOLDS_AT,
    Operand,
    RuleCondition,
)
from kinetab.training.task import QuantisedRecording

CANDIDATE_SECONDS = (0.5, 1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800, 3600, 7200, 14400)
DURATION_COUNT = 5
CANDIDATE_COUNTS = (2, 3)  # of a gesture within a duration
MAX_THRESHOLD_FEATURES = 6
MAX_THRESHOLD_CORRELATION = 0.7  # a threshold that correlates more than this with a better one is dropped
MEAN_WINDOW_STEPS = 16
MAX_SAMPLED_STEPS = 50_000
THRESHOLD_QUANTILES = np.linspace(0.01, 0.99, 50)
SUBJECT_STD_PENALTY = 2  # standard deviations across subjects that are subtracted from a threshold's mean correlation
NEIGHBOUR_RADIUS = 5  # in quantiles
MIN_GAP_FRACTION = 0.1  # of the range of the quantiles
MIN_GAP_SCORE_FRACTION = 0.6  # a threshold in a gap is preferred if it reaches this fraction of the best score
MAX_ROUNDING_ERROR_FRACTION = 0.01  # of the values that may change sides when a threshold is rounded

type Counts = NDArray[np.int16]
type Mask = NDArray[np.bool_]
type Folds = Sequence[Sequence[QuantisedRecording]]


class ThresholdCandidate(NamedTuple):
    counts: float
    score: float


def compute_label_mask(scope: RuleScope, recording: QuantisedRecording, label: str) -> Mask:
    """Return whether `label` holds at each step. Unlabelled time counts as not holding."""
    sensors, step = scope.features.sensors, scope.features.step
    step_count = max(
        math.ceil(len(rows) / (sensor.rate * step)) for rows, sensor in zip(recording.counts, sensors, strict=True)
    )
    recording = replace(recording, spans=tuple(span for span in recording.spans if span.label == label))
    return np.asarray(recording.compute_frame_labels([label], step, step_count) == 0)


def _compute_feature_values(
    feature_set: RuleFeatureSet, features: Sequence[RuleFeature], recording: QuantisedRecording
) -> Iterator[tuple[RuleFeature, Counts]]:
    """Yield each feature with its value at every step, computed by the kernels that a board runs."""
    for group in group_by_front_end(features):
        sensor_index = group[0].sensor_index
        (front_end_stage, *windows_stages), columns = feature_set.build_stages(group)
        hop = int(feature_set.sensors[sensor_index].rate * feature_set.step)
        rows = run_stage(front_end_stage, recording.counts[sensor_index], hop)
        for stage in windows_stages:
            rows = run_stage(stage, rows)
        yield from ((feature, rows[:, columns[feature]]) for feature in group)


def _compute_threshold_correlations(values: Counts, label_mask: Mask, thresholds: Counts) -> NDArray[np.float64]:
    """Return the Pearson correlation of `values > threshold` with `label_mask`, for each of the sorted `thresholds`."""
    bins, bin_count = np.searchsorted(thresholds, values), len(thresholds) + 1
    count_below = np.bincount(bins, minlength=bin_count).cumsum()[:-1]
    covariance_sum = np.bincount(bins, label_mask.mean() - label_mask, bin_count).cumsum()[:-1]
    count_product = np.maximum(count_below * (len(values) - count_below), 1)
    return np.asarray(covariance_sum / np.sqrt(count_product * label_mask.var()))


def _find_best_threshold(values: Counts, label_mask: Mask, subject_ids: NDArray[np.intp]) -> ThresholdCandidate | None:
    """Return the threshold that correlates best with the label within every subject, or None if no subject varies.

    Correlations are computed per subject, so a feature that only separates subjects or devices scores nothing.
    """
    all_subject_masks = (subject_ids == subject_id for subject_id in np.unique(subject_ids))
    subject_masks = [mask for mask in all_subject_masks if 0 < label_mask[mask].mean() < 1]
    if not subject_masks:
        return None

    def score_thresholds(thresholds: Counts) -> NDArray[np.float64]:
        correlations = np.array(
            [_compute_threshold_correlations(values[mask], label_mask[mask], thresholds) for mask in subject_masks]
        )
        return np.asarray(np.abs(correlations.mean(axis=0)) - SUBJECT_STD_PENALTY * correlations.std(axis=0))

    # A new subject's values are slightly shifted, so each quantile gets the lowest score in its neighbourhood.
    quantiles = np.quantile(values, THRESHOLD_QUANTILES, method="lower").astype(np.int16)
    thresholds, threshold_indices = np.unique(quantiles, return_inverse=True)
    label_fraction = float(label_mask.mean())
    radius = min(NEIGHBOUR_RADIUS, int(len(quantiles) * min(label_fraction, 1 - label_fraction) * 2 / 3))
    padded_scores = np.pad(score_thresholds(thresholds)[threshold_indices], radius, "edge")
    robust_scores = sliding_window_view(padded_scores, 2 * radius + 1).min(axis=1)
    threshold, best_score = quantiles[robust_scores.argmax()], float(robust_scores.max())

    # If the values form clusters, as with a lamp that is on or off, the safest threshold is in a gap between them.
    distinct_values = np.unique(values)
    min_gap = MIN_GAP_FRACTION * (int(thresholds[-1]) - int(thresholds[0]))
    gap_starts = distinct_values[:-1][np.diff(distinct_values.astype(int)) > min_gap]
    if len(gap_starts):
        gap_scores = score_thresholds(gap_starts)
        if gap_scores.max() > max(0, MIN_GAP_SCORE_FRACTION * best_score):
            threshold, best_score = gap_starts[gap_scores.argmax()], max(best_score, float(gap_scores.max()))
    next_value = values[values > threshold].min(initial=FULL_SCALE)
    return ThresholdCandidate((float(threshold) + float(next_value)) / 2, best_score)


def _format_threshold(feature: RuleFeature, threshold: float, values: Counts) -> str | None:
    """Return the number with the fewest digits that splits `values` almost as `threshold` does, or None."""
    for digit_count in range(1, 8):
        text = np.format_float_positional(feature.to_value(threshold), digit_count, fractional=False, trim="-")
        rounded_threshold = feature.to_counts(float(text))
        if abs(rounded_threshold) < FULL_SCALE - 1:
            changed_fraction = np.mean((values > threshold) != (values > round(rounded_threshold)))
            if changed_fraction < MAX_ROUNDING_ERROR_FRACTION:
                return text
    return None


class _SampledSteps(NamedTuple):
    """Evenly spaced steps of all recordings. Every array has one entry per step."""

    feature_values: dict[RuleFeature, Counts]
    label_mask: Mask
    subject_ids: NDArray[np.intp]
    fold_indices: NDArray[np.intp]


def _sample_steps(scope: RuleScope, folds: Folds, label: str) -> _SampledSteps:
    feature_set, sensor_indices = scope.features, scope.get_sensor_indices(scope.layer)
    features = [
        variant
        for feature in feature_set.by_name.values()
        if feature.sensor_index in sensor_indices
        for variant in (feature, feature.with_mean(MEAN_WINDOW_STEPS, feature_set.step))
    ]
    recordings = [recording for fold in folds for recording in fold]
    label_masks = [compute_label_mask(scope, recording, label) for recording in recordings]
    stride = sum(map(len, label_masks)) // MAX_SAMPLED_STEPS + 1
    value_chunks: dict[RuleFeature, list[Counts]] = {feature: [] for feature in features}
    for recording, label_mask in zip(recordings, label_masks, strict=True):
        for feature, values in _compute_feature_values(feature_set, features, recording):
            padded_values = np.pad(values, (0, len(label_mask) - len(values)), constant_values=MISSING)
            value_chunks[feature].append(padded_values[::stride].copy())
    step_counts = [len(label_mask[::stride]) for label_mask in label_masks]
    _, subject_ids = np.unique([recording.subject or "" for recording in recordings], return_inverse=True)
    return _SampledSteps(
        {feature: np.concatenate(chunks) for feature, chunks in value_chunks.items()},
        np.concatenate([label_mask[::stride] for label_mask in label_masks]),
        np.repeat(subject_ids, step_counts),
        np.repeat([index for index, fold in enumerate(folds) for _ in fold], step_counts),
    )


def _select_thresholds(scope: RuleScope, folds: Folds, label: str) -> list[list[Operand]]:
    """Select the best features that are not correlated with each other.

    The result has a list for each feature: a threshold fitted without each fold, then one fitted on all folds.
    """
    feature_values, label_mask, subject_ids, fold_indices = _sample_steps(scope, folds, label)
    scored_features = []
    for feature, values in feature_values.items():
        present = values != MISSING
        overall = _find_best_threshold(values[present], label_mask[present], subject_ids[present])
        if not overall or overall.score <= 0:
            continue
        training_masks = [present & (fold_indices != index) for index in range(len(folds))]
        per_fold = [_find_best_threshold(values[mask], label_mask[mask], subject_ids[mask]) for mask in training_masks]
        texts = [_format_threshold(feature, (each or overall).counts, values[present]) for each in (*per_fold, overall)]
        if all(texts):
            operands = [Operand(f"{feature.name} > {text}") for text in texts]
            scored_features.append((overall.score, operands, np.where(present, np.sign(values - overall.counts), 0)))
    selected_operands: list[list[Operand]] = []
    selected_signs: list[NDArray[np.float64]] = []
    for _, operands, signs in sorted(scored_features, key=lambda entry: -entry[0]):
        if len(selected_operands) == MAX_THRESHOLD_FEATURES:
            break
        if all(abs(np.corrcoef(signs, other)[0, 1]) < MAX_THRESHOLD_CORRELATION for other in selected_signs):
            selected_operands.append(operands)
            selected_signs.append(signs)
    return selected_operands


def _select_durations(step: Fraction, median_span_seconds: float) -> list[Fraction]:
    """Return up to `DURATION_COUNT` timer durations, from two steps up to about `median_span_seconds`."""
    durations = [Fraction(seconds) for seconds in CANDIDATE_SECONDS if seconds >= 2 * step] or [2 * step]
    count_within_span = sum(seconds <= median_span_seconds for seconds in durations)
    durations = durations[: max(DURATION_COUNT, count_within_span)][-2 * DURATION_COUNT :]
    indices = np.unique(np.linspace(0, len(durations) - 1, DURATION_COUNT).round().astype(int))
    return [durations[index] for index in indices]


def generate_candidate_conditions(scope: RuleScope, label: str, folds: Folds) -> list[list[RuleCondition]]:
    """Return a list of conditions for each fold, and a last one for the final model. The lists are aligned.

    A fold's thresholds are fitted on the other folds. Otherwise thresholds would have an advantage over the lower
    layers' output, which is out of fold. Simple conditions come first, because the learner breaks ties by order.
    """
    config = scope.layer
    lower_layers = [layer for layer in scope.lower_layers if config.layers is None or layer.name in config.layers]
    lower_labels = [LayerLabel(layer, name) for layer in lower_layers for name in layer.output_labels]
    gestures = [scope.create_operand(lower) for lower in lower_labels if is_instantaneous(lower)]
    states = [scope.create_operand(lower) for lower in lower_labels if not is_instantaneous(lower)]
    spans = [span for fold in folds for recording in fold for span in recording.spans if span.label == label]
    median_span_seconds = float(np.median([span.end - span.start for span in spans]))
    default_durations = _select_durations(scope.features.step, median_span_seconds)
    thresholds = _select_thresholds(scope, folds, label)
    condition_lists = []
    for fold_index in range(len(folds) + 1):
        durative = [*states, *map(Operand, config.conditions), *(operands[fold_index] for operands in thresholds)]
        conditions = [RuleCondition(HOLDS_AT, operand) for operand in durative]
        conditions += [RuleCondition(HAPPENS_AT, operand) for operand in gestures]
        for seconds in default_durations if config.durations is None else config.durations:
            conditions += [RuleCondition(HELD_FOR, operand, seconds) for operand in durative]
            conditions += [RuleCondition(HAPPENED_WITHIN, operand, seconds) for operand in (*gestures, *durative)]
            for operand, count in product(gestures, CANDIDATE_COUNTS):
                conditions.append(RuleCondition(HAPPENED_AT_LEAST, operand, seconds, count=count))
        condition_lists.append(conditions)
    return condition_lists
