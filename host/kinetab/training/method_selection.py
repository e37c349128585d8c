"""The choice of a method from the data, for `kinetab train` without `--method` and for `search`."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from kinetab.data.types import DataSet, Recording, Span
from kinetab.training.registry import DEFAULT_METHOD, get_method, iter_methods

MAX_MEDIAN_SECONDS = 6  # of gesture spans, which may include rest before and after the movement
MAX_MEDIAN_AUDIO_SECONDS = 4
MAX_LONG_SECONDS = 10  # limits the 90th percentile
MIN_AUDIO_RATE = 4000
MAX_LABELLED_FRACTION = 0.7  # short spans that cover less of the time are isolated events, whatever their shape
SEGMENT_COUNT = 8
MAX_EDGE_RATIO = 0.65  # see `_compute_edge_ratio`; gestures have about 0.2 to 0.5, and clips of states 0.8 to 0.9
MAX_SPANS_PER_LABEL = 40  # that are analysed
# With fewer examples per label than these, templates generalise better than the network of `gesture-hmm`.
MIN_MEDIAN_HMM_EXAMPLES = 20
MIN_HMM_EXAMPLES = 10


class MethodChoice(NamedTuple):
    method: str
    reason: str | None = None  # None if the data gives no reason to depart from the default method


def _has_audio(dataset: DataSet) -> bool:
    return any(signal.rate >= MIN_AUDIO_RATE for recording in dataset.recordings for signal in recording.signals)


def _compute_edge_ratio(recording: Recording, span: Span) -> float | None:
    """Return the variation at the more active edge of `span`, relative to its peak, or None if there is none.

    A gesture or a word begins and ends near rest, whereas a clip of a state is equally active throughout.
    """
    signal = max(recording.signals, key=lambda signal: signal.rate)
    start_row, end_row = (max(0, round((time - signal.start) * signal.rate)) for time in (span.start, span.end))
    values = signal.values[start_row:end_row]
    has_values = np.isfinite(values).any(axis=0)
    values, units = values[:, has_values], np.array(signal.units)[has_values]
    values = values[np.isfinite(values).all(axis=1)].astype(np.float64)
    if len(values) < 2 * SEGMENT_COUNT:
        return None
    variances = np.array([segment.var(axis=0) for segment in np.array_split(values, SEGMENT_COUNT)])
    # Channels in one unit are summed, so that the moving axis dominates. Different units then count equally.
    activity = np.zeros(SEGMENT_COUNT)
    for unit in np.unique(units):
        unit_variances = variances[:, units == unit].sum(axis=1)
        activity += unit_variances / (unit_variances.max() or 1)
    return float(np.sqrt(max(activity[0], activity[-1]) / activity.max())) if activity.any() else None


def has_gesture_labels(dataset: DataSet, background: Collection[str] = ()) -> bool:
    """Return whether the labels are plainly gestures: short spans that are isolated, or begin and end near rest.

    Naming `background` labels implies gestures, and so does a single label with short spans.
    """
    spans = [(recording, span) for recording in dataset.recordings for span in recording.spans]
    if background or not spans:
        return bool(background)
    median_seconds, long_seconds = np.quantile([span.end - span.start for _, span in spans], [0.5, 0.9])
    max_median_seconds = MAX_MEDIAN_AUDIO_SECONDS if _has_audio(dataset) else MAX_MEDIAN_SECONDS
    if median_seconds > max_median_seconds or long_seconds > MAX_LONG_SECONDS:
        return False
    labelled_seconds = sum(span.end - span.start for _, span in spans)
    total_seconds = sum(recording.end - recording.start for recording in dataset.recordings)
    if len(dataset.labels) == 1 or labelled_seconds < MAX_LABELLED_FRACTION * total_seconds:
        return True
    ratios_by_label: dict[str, list[float]] = defaultdict(list)
    for recording, span in spans:
        ratios = ratios_by_label[span.label]
        if len(ratios) < MAX_SPANS_PER_LABEL and (ratio := _compute_edge_ratio(recording, span)) is not None:
            ratios.append(ratio)
    return median(median(ratios or [1.0]) for ratios in ratios_by_label.values()) < MAX_EDGE_RATIO


def _select_gesture_method(dataset: DataSet, background: Collection[str]) -> MethodChoice:
    if _has_audio(dataset):
        return MethodChoice("gesture-hmm", "the labels are short sounds")
    labels = (span.label for recording in dataset.recordings for span in recording.spans)
    example_counts = list(Counter(label for label in labels if label not in background).values()) or [0]
    is_large = median(example_counts) >= MIN_MEDIAN_HMM_EXAMPLES and min(example_counts) >= MIN_HMM_EXAMPLES
    reason = f"the labels are gestures, with a median of {median(example_counts):g} examples each"
    return MethodChoice("gesture-hmm" if is_large else "dtw", reason)


def select_method(
    dataset: DataSet, background: Collection[str] = (), settings: Mapping[str, Any] = frozendict()
) -> MethodChoice:
    """Choose a gesture method if the labels are plainly gestures, and otherwise the default method.

    If that gesture method does not accept the user's `settings`, another method that accepts them is chosen.
    """
    if not has_gesture_labels(dataset, background):
        return MethodChoice(DEFAULT_METHOD)
    choice = _select_gesture_method(dataset, background)
    if get_method(choice.method).accepts_settings(settings):
        return choice
    for spec in iter_methods():
        if spec.kind == "gestures" and spec.accepts_settings(settings):
            return MethodChoice(spec.name, "the labels are gestures, and it accepts the given settings")
    return MethodChoice(DEFAULT_METHOD) if get_method(DEFAULT_METHOD).accepts_settings(settings) else choice
