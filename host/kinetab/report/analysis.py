"""Analysis of a layer's events: the trade-off between false alarms and misses, and the worst errors."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kinetab.data.types import Recording, Span
from kinetab.scoring.gestures import GestureScore
from kinetab.scoring.results import RecordingResult

MISS_SEVERITY = 0.5  # a false alarm's severity is its score


class OperatingPoint(NamedTuple):
    min_score: float
    false_alarms_per_hour: float
    miss_rate: float


class RecognitionFailure(NamedTuple):
    severity: float
    category: tuple[str, ...]  # equal for failures of the same kind
    description: str
    result: RecordingResult
    start: float
    end: float


def compute_operating_points(results: Sequence[RecordingResult]) -> list[OperatingPoint]:
    """Return the effect of discarding events below each of several scores. The first point discards none."""
    kind = results[0].kind
    scores = [event.score for result in results for event in result.events] or [0.0]
    quantiles = np.quantile(scores, np.linspace(0, 0.9, 19)[1:] ** 2, method="higher")
    thresholds = [0.0, *sorted(set(quantiles.tolist()) - {min(scores)})]
    if kind == "gestures":
        return [_compute_gesture_point(results, threshold) for threshold in thresholds]
    # Any overlapping event with its label detects a span. A states layer is not judged in unlabelled time.
    span_scores = np.array(
        [
            max((event.score for event in events if event.label == span.label), default=-1)
            for result in results
            for span, events in result.group_events_by_span()
            if result.is_target(span)
        ]
    )
    false_alarm_scores = np.array(
        [
            event.score
            for result in results
            for event, spans in result.group_spans_by_event()
            if (spans or kind == "rules") and all(span.label != event.label for span in spans)
        ]
    )
    intervals: list[Span | Recording] = [
        interval for result in results for interval in (result.spans if kind == "states" else [result.recording])
    ]
    hours = sum(interval.end - interval.start for interval in intervals) / 3600 or 1.0
    return [
        OperatingPoint(
            threshold,
            float((false_alarm_scores >= threshold).sum()) / hours,
            float((span_scores < threshold).sum()) / max(1, len(span_scores)),
        )
        for threshold in thresholds
    ]


def _compute_gesture_point(results: Sequence[RecordingResult], min_score: float) -> OperatingPoint:
    score = GestureScore(results[0].score.layer.labels)
    for result in results:
        events = [event for event in result.events if event.score >= min_score]
        score.add_recording(events, result.spans, result.recording.end - result.recording.start)
    summary = score.summarise()
    return OperatingPoint(min_score, summary["false_alarms_per_hour"], summary["misses"] / max(1, score.spans.total()))


def _find_state_failures(result: RecordingResult) -> Iterator[RecognitionFailure]:
    for span, events in result.group_events_by_span():
        for event in events:
            start, end = max(span.start, event.start), min(span.end, event.end)
            if event.label != span.label:
                description = f"{span.label} classified as {event.label} for {end - start:.1f} s"
                yield RecognitionFailure(end - start, (span.label, event.label), description, result, start, end)
        if not events:
            description = f"{span.label} received no label"
            yield RecognitionFailure(span.end - span.start, (span.label,), description, result, span.start, span.end)


def _find_event_failures(result: RecordingResult) -> Iterator[RecognitionFailure]:
    detected = set()
    for event, spans in result.group_spans_by_event():
        midpoint = (event.start + event.end) / 2
        enclosing = [span for span in spans if result.kind == "rules" or span.start <= midpoint < span.end]
        match = next((span for span in enclosing if span.label == event.label), None)
        if match is None or (match in detected and result.kind == "gestures"):
            context = (
                "a second time" if match else f"during {enclosing[0].label}" if enclosing else "in unlabelled time"
            )
            description = f"{event.label} fired {context}, score {event.score:.2f}"
            description += f" ({event.reason})" if event.reason else ""
            yield RecognitionFailure(event.score, (event.label, context), description, result, event.start, event.end)
        detected.add(match)
    for span in result.spans:
        if result.is_target(span) and span not in detected:
            description = f"{span.label} was missed"
            yield RecognitionFailure(MISS_SEVERITY, (span.label,), description, result, span.start, span.end)


def select_worst_failures(results: Sequence[RecordingResult], count: int) -> list[RecognitionFailure]:
    """Return the most severe failures. Repeats of a category are discounted, so that one does not fill the list."""
    find_failures = _find_state_failures if results[0].kind == "states" else _find_event_failures
    failures = sorted((each for result in results for each in find_failures(result)), key=lambda each: -each.severity)
    occurrences: Counter[tuple[str, ...]] = Counter()
    ranks = []
    for failure in failures:
        occurrences[failure.category] += 1
        ranks.append(-failure.severity / occurrences[failure.category] ** 2)
    return [failures[index] for index in sorted(sorted(range(len(failures)), key=ranks.__getitem__)[:count])]
