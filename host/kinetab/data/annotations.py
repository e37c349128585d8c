"""Conversion of annotations to spans on a recording's time axis."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import normalise_name
from kinetab.data.options import SECONDS_PER_UNIT
from kinetab.data.readers.label_files import AnnotationScale, RawAnnotation
from kinetab.data.readers.time_base import SPREADSHEET_EPOCH_SECONDS
from kinetab.data.readers.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR, find_epoch_unit
from kinetab.data.types import Finding, Recording, Span
from kinetab.errors import KinetabError

POINT_SPAN_SECONDS = 1.0  # the length of the span around a label of zero length
_MIN_LABELLED_FRACTION = 0.2

type Intervals = NDArray[np.float64]  # shape [annotations, 2]: start and end


class _TimeAxis:
    """Maps the times of a label file to a recording's time axis."""

    def __init__(self, recording: Recording, time_unit_seconds: float) -> None:
        self._recording = recording
        self._unit_seconds = time_unit_seconds
        self._start, self._end = recording.start, recording.end
        self._tolerance = max(1.0, 1 / min(signal.rate for signal in recording.signals))

    def find_outside(self, intervals: Intervals) -> NDArray[np.bool]:
        return (intervals.min(axis=1) < self._start - self._tolerance) | (
            intervals.max(axis=1) > self._end + self._tolerance
        )

    def find_overlapping(self, intervals: Intervals) -> NDArray[np.bool]:
        return (intervals[:, 0] < self._end) & (intervals[:, 1] >= self._start)

    def _convert_local_times(self, times: Intervals) -> Intervals:
        """Convert wall-clock times without a zone, with the zone that the recording has at each of them."""
        relative = converted = times - (self._recording.origin or 0)
        for index, (change_time, offset) in enumerate(self._recording.clock_offsets):
            applies = relative >= change_time + offset if index or change_time > self._start else True
            converted = np.where(applies, relative - offset, converted)
        return converted

    def _convert_times_of_day(self, times: Intervals) -> Intervals:
        """Put each interval on the first day on which it overlaps the recording, if possible after the last one."""
        origin = self._recording.origin or 0
        first_day = math.floor(origin / SECONDS_PER_DAY) - 2
        day_count = math.ceil((self._end - self._start) / SECONDS_PER_DAY) + 5
        midnights = SECONDS_PER_DAY * (first_day + np.arange(day_count))[:, None]
        converted, previous_start = np.empty_like(times), -math.inf
        for index, (start, end) in enumerate(times.tolist()):
            candidates = self._convert_local_times(midnights + np.array([start, end + SECONDS_PER_DAY * (end < start)]))
            overlaps = (candidates[:, 0] < self._end) & (candidates[:, 1] > self._start - (start == end))
            converted[index] = candidates[np.argmax(overlaps * (1 + (candidates[:, 0] >= previous_start)))]
            previous_start = converted[index, 0]
        return converted

    def _list_numeric_readings(self, times: Intervals, scale: AnnotationScale) -> Iterator[Intervals]:
        origin = self._recording.origin
        if unit := find_epoch_unit(times[0, 0]):
            yield times * SECONDS_PER_UNIT[unit] - (origin or 0)
        for unit_seconds in (1.0, self._unit_seconds) if scale == "seconds" else (self._unit_seconds,):
            yield times * unit_seconds
            if origin is not None:
                for zero in (origin, origin % SECONDS_PER_DAY, origin - SPREADSHEET_EPOCH_SECONDS):
                    yield times * unit_seconds - zero
        if scale == "ticks" and (times % 1 == 0).all():  # Label Studio counts rows if it is given no time column
            yield self.convert_times(times, "rows")

    def convert_times(self, times: Intervals, scale: AnnotationScale) -> Intervals:
        """Return the first reading of `times` that lies inside the recording, or else the one that overlaps it most."""
        is_long = self._end - self._start >= SECONDS_PER_HOUR
        if scale == "rows":
            return self._start + times / self._recording.signals[0].rate
        if scale == "local":
            return self._convert_local_times(times)
        if scale in ("clock", "short_clock"):
            in_hours = times * 60 if scale == "short_clock" else times
            if self._recording.origin is not None and in_hours.max() <= SECONDS_PER_DAY:
                converted = self._convert_times_of_day(in_hours)
                if self.find_overlapping(converted).all() and (is_long or not self.find_outside(converted).any()):
                    return converted
            if scale == "short_clock" and is_long and not self.find_outside(in_hours).any():
                raise KinetabError(
                    f"the label times of {self._recording.name} could be HH:MM or MM:SS; write them as HH:MM:SS"
                )
            scale = "seconds"
        readings = list(self._list_numeric_readings(times, scale))
        # Times that are read in too small a unit fit any recording. Such a reading is therefore used only if the
        # one in seconds clearly fails, and if it reaches beyond the very start.
        min_end = self._start + _MIN_LABELLED_FRACTION * (self._end - self._start)
        inside = (each for each in readings if not self.find_outside(each).any() and each.max() > min_end)
        best = max(readings[:1] + readings[1:][: 3 * (self._recording.origin is not None)], key=self._count_overlaps)
        is_mostly_inside = self.find_outside(best).mean() < 0.5
        return best if is_mostly_inside else next(inside, best)

    def _count_overlaps(self, intervals: Intervals) -> int:
        return int(self.find_overlapping(intervals).sum())


def _extend_points(spans: Sequence[Span], min_seconds: float) -> list[Span]:
    """Replace each span of zero length by a short one around it, which stays clear of the other points."""
    points = np.unique([-math.inf, math.inf, *(span.start for span in spans if span.start == span.end)])
    radii = (np.minimum(np.diff(points)[:-1], np.diff(points)[1:]) / 2).clip(
        max=max(POINT_SPAN_SECONDS, min_seconds)
    ) / 2
    radius_by_point = dict(zip(points[1:-1].tolist(), radii.tolist(), strict=True))
    return [
        replace(span, start=span.start - radius, end=span.end + radius)
        for span in spans
        for radius in [radius_by_point[span.start] if span.start == span.end else 0]
    ]


def _convert_annotations(recording: Recording, annotations: Sequence[RawAnnotation], axis: _TimeAxis) -> list[Span]:
    """Convert annotations that have the same scale. An annotation without an end lasts until the next."""
    times = np.array([(each.start, each.start if each.end is None else each.end) for each in annotations], np.float64)
    intervals = axis.convert_times(times, annotations[0].scale).tolist()
    spans = [
        Span(start, end, each.label, each.count) for (start, end), each in zip(intervals, annotations, strict=True)
    ]
    if invalid := [span for span in spans if span.end < span.start]:
        raise KinetabError(f"the label {invalid[0].label!r} of {recording.name} ends before its start; correct it")
    spans.sort(key=lambda span: span.start)
    marks_repeated_event = len(spans) > 1 and len({span.label for span in spans}) == 1
    if all(each.end is None for each in annotations) and not marks_repeated_event:
        ends = [span.start for span in spans[1:]] + [recording.end]
        return [replace(span, end=end) for span, end in zip(spans, ends, strict=True) if end > span.start] or spans
    return _extend_points(spans, 1 / max(signal.rate for signal in recording.signals))


def apply_annotations(
    recording: Recording, annotations: Sequence[RawAnnotation], time_unit_seconds: float
) -> Recording:
    """Replace the recording's labels. Annotation times may be relative to the recording, or wall-clock times."""
    first, last, axis = recording.start, recording.end, _TimeAxis(recording, time_unit_seconds)
    full_spans = [
        Span(first, last, each.label, each.count) for each in annotations if each.start is None and each.label
    ]
    annotations_by_scale: dict[AnnotationScale, list[RawAnnotation]] = {}
    for annotation in dict.fromkeys(each for each in annotations if each.start is not None):
        annotations_by_scale.setdefault(annotation.scale, []).append(annotation)
    spans = [span for group in annotations_by_scale.values() for span in _convert_annotations(recording, group, axis)]
    spans.sort(key=lambda span: span.start)
    inside = [span for span in spans if span.start < last and span.end > max(first, span.start)]
    if spans and not inside:
        raise KinetabError(
            f"the labels of {recording.name} begin at {spans[0].start:.10g} s, but it runs from {first:.10g} to "
            f"{last:.10g} s; give label times in seconds on the recording's time axis"
        )
    findings = recording.findings
    if spans and axis.find_outside(np.array([(span.start, span.end) for span in spans])).any():
        message = (
            "labels extend outside their recording: check that both have the same time zero and unit, or trim them"
        )
        findings = (*findings, Finding("labels_outside", message, is_error=True))
    # An end that exceeds the recording only by a rounding error is kept as written.
    trimmed = [
        replace(span, start=max(span.start, first), end=last if span.end > last + 1e-6 else span.end) for span in inside
    ]
    return replace(recording, spans=(*full_spans, *trimmed), findings=findings)


def find_duplicate_spellings(labels: Iterable[str]) -> list[tuple[str, str]]:
    """Return (less frequent, more frequent) pairs of labels that differ only in case, spacing or punctuation."""
    spelling_by_key: dict[str, str] = {}
    pairs = []
    for label, _ in Counter(labels).most_common():
        # A sign is part of a class number, and a label of symbols alone normalises to nothing.
        key = label if label.lstrip("+-").isdigit() else normalise_name(label) or label
        if spelling_by_key.setdefault(key, label) != label:
            pairs.append((label, spelling_by_key[key]))
    return pairs
