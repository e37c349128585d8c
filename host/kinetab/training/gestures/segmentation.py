"""Corrects spans that are wider than one gesture: repetitions are split, and silence is trimmed from sounds."""

from collections.abc import Sequence
from copy import replace

import numpy as np

from kinetab.contract import MISSING
from kinetab.data.types import Span
from kinetab.learn.hmm.arrays import FloatArray
from kinetab.log import warn_once
from kinetab.training.augmentation import Counts
from kinetab.training.task import LayerTask, QuantisedRecording

HOP_SECONDS = 0.02
SMOOTHING_SECONDS = 0.08
MIN_CONTRAST_DB = 12  # between the peak and the floor; a span with less has no distinct bursts
MAX_BURST_RANGE_DB = 30  # below the peak
LOUD_BURST_RANGE_DB = 10  # a burst that peaks lower than this is a noise, such as a breath or a click
MIN_PAUSE_SECONDS = 0.3
MARGIN_SECONDS = 0.04
MIN_REPETITIONS = 5
MIN_REPEATED_SPAN_SECONDS = 5


def refine_spans(task: LayerTask, recording: QuantisedRecording) -> list[Span]:
    """Return the spans of `recording`, with each gesture span split or trimmed where its samples call for it."""
    # Trimming by sound alone would cut off the motion that other sensors record.
    is_audio = all(task.sensors[index].kind == "audio" for index in task.sensor_indices)
    index = task.sensor_indices[0]
    rate, spans = float(task.sensors[index].rate), []
    for span in recording.spans:
        is_long = span.end - span.start >= MIN_REPEATED_SPAN_SECONDS
        bursts = []
        if span.label in task.labels and (is_audio or is_long):
            first_row = max(0, round(span.start * rate))
            rows = recording.counts[index][first_row : max(0, round(span.end * rate))]
            bursts = [
                replace(span, start=max(span.start, start), end=min(span.end, end))
                for start, end in (_find_bursts(rows, rate) + first_row / rate).tolist()
            ]
        if is_long and _are_repetitions(bursts):
            warn_once(
                f"the span of '{span.label}' at {span.start:g} s in {recording.name} holds {len(bursts)} repetitions, "
                "and is split into as many examples"
            )
            spans += bursts
        elif is_audio and bursts:
            spans.append(replace(span, start=bursts[0].start, end=bursts[-1].end))
        else:
            spans.append(span)
    return spans


def _are_repetitions(bursts: Sequence[Span]) -> bool:
    durations = np.array([burst.end - burst.start for burst in bursts])
    return len(bursts) >= MIN_REPETITIONS and bool(np.quantile(durations, 0.85) < 2 * np.quantile(durations, 0.15))


def _find_bursts(rows: Counts, rate: float) -> FloatArray:
    """Return the (start, end) in seconds of the loud or fast parts of `rows` that pauses separate."""
    hop = max(1, round(HOP_SECONDS * rate))
    window = max(3, round(SMOOTHING_SECONDS * rate / hop))
    if len(rows) <= 2 * window * hop:
        return np.zeros((0, 2))
    changes = np.nan_to_num(np.diff(np.where(rows == MISSING, np.float32("nan"), rows), axis=0))
    powers = np.square(changes[: len(changes) // hop * hop]).reshape(-1, hop * rows.shape[1]).mean(axis=1)
    levels = 10 * np.log10(1 + np.convolve(powers, np.ones(window) / window, "same"))
    floor, peak = np.quantile(levels, 0.15), levels.max()
    if peak - floor < MIN_CONTRAST_DB:
        return np.zeros((0, 2))
    active = np.flatnonzero(levels > max(peak - MAX_BURST_RANGE_DB, floor + (peak - floor) / 3))
    groups = np.split(active, 1 + np.flatnonzero(np.diff(active) * hop / rate > MIN_PAUSE_SECONDS))
    # Repetitions differ in level, so compare each burst with the median burst as well as with the peak.
    peaks = np.array([levels[group].max() for group in groups])
    min_peak = (np.median(peaks) if len(groups) >= MIN_REPETITIONS else peak) - LOUD_BURST_RANGE_DB
    bounds = np.array([(group[0], group[-1] + 1) for group in groups])[peaks >= min_peak]
    return np.asarray(bounds * hop / rate + [-MARGIN_SECONDS, MARGIN_SECONDS])
