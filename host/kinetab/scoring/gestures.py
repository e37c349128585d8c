"""Scores of gestures detected in streams."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Self

from kinetab.data.types import Span
from kinetab.metrics import DetectionCounts
from kinetab.scoring.states import summarise_ratios
from kinetab.streaming.events import Event


@dataclass
class GestureScore:
    """Totals over any number of recordings. Spans whose label is not in `gestures` are background.

    An event is a hit when its midpoint lies in a span with its label, once per span. Any other event is a false alarm.
    """

    gestures: Collection[str]
    seconds: float = 0.0
    spans: Counter[str] = field(default_factory=Counter)
    hits: Counter[str] = field(default_factory=Counter)
    false_alarms: Counter[str] = field(default_factory=Counter)
    delays: list[float] = field(default_factory=list)

    def add_recording(self, events: Iterable[Event], spans: Iterable[Span], seconds: float) -> None:
        """Count one recording whose duration is `seconds`."""
        self.seconds += seconds
        future_spans: dict[str, list[Span]] = defaultdict(list)  # a stack per label, with the earliest span on top
        for span in sorted(spans, key=lambda span: span.start, reverse=True):
            if span.label in self.gestures:
                future_spans[span.label].append(span)
                self.spans[span.label] += 1
        open_spans: dict[str, list[Span]] = defaultdict(list)
        for event in sorted(events, key=lambda event: (event.start + event.end, event.decided)):
            label, midpoint = event.label, (event.start + event.end) / 2
            while future_spans[label] and future_spans[label][-1].start <= midpoint:
                open_spans[label].append(future_spans[label].pop())
            # Matching the span that ends first maximises the number of hits.
            enclosing = sorted((span for span in open_spans[label] if midpoint < span.end), key=lambda span: span.end)
            open_spans[label] = enclosing[1:]
            if enclosing:
                self.hits[label] += 1
                self.delays.append(event.decided - enclosing[0].end)
            else:
                self.false_alarms[label] += 1

    def merge(self, other: Self) -> None:
        self.seconds += other.seconds
        self.spans += other.spans
        self.hits += other.hits
        self.false_alarms += other.false_alarms
        self.delays += other.delays

    def get_main_ratio(self) -> tuple[int, int]:
        hit_count = self.hits.total()
        return DetectionCounts(hit_count, self.false_alarms.total(), self.spans.total() - hit_count).f1_ratio

    def summarise(self) -> dict[str, Any]:
        """Return the metrics by name. Delays count from the end of the span, and are None if there is no hit."""
        false_alarm_count = self.false_alarms.total()
        return {
            **_summarise_counts(self.hits.total(), false_alarm_count, self.spans.total()),
            "false_alarms_per_hour": false_alarm_count * 3600 / self.seconds if self.seconds else 0.0,
            "median_delay": median(self.delays) if self.delays else None,
            "max_delay": max(self.delays, default=None),
        }

    def summarise_by_label(self) -> dict[str, dict[str, Any]]:
        return {
            label: _summarise_counts(self.hits[label], self.false_alarms[label], self.spans[label])
            for label in self.gestures
        }


def _summarise_counts(hit_count: int, false_alarm_count: int, span_count: int) -> dict[str, Any]:
    counts = DetectionCounts(hit_count, false_alarm_count, span_count - hit_count)
    return {**summarise_ratios(counts), "hits": counts.tp, "misses": counts.fn, "false_alarms": counts.fp}
