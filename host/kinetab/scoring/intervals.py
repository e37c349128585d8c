"""Scores of a rules layer's events, counted as intervals instead of over time."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from kinetab.data.types import Span
from kinetab.streaming.events import Event


def _find_first_overlaps(intervals: Sequence[Span | Event], others: Sequence[Span | Event]) -> NDArray[np.intp]:
    """Return, for each interval, the index of the first of `others` that overlaps it, or -1.

    `others` must be sorted by their start.
    """
    latest_ends = np.maximum.accumulate([other.end for other in others])
    indices = np.searchsorted(latest_ends, [interval.start for interval in intervals], "right")
    other_starts = np.array([*(other.start for other in others), np.inf])
    return np.where(other_starts[indices] < [interval.end for interval in intervals], indices, -1)


@dataclass
class IntervalScore:
    """A span is found if an event with its label overlaps it. An event that overlaps no such span is invented."""

    seconds: float = 0.0
    missed_count: int = 0
    invented_count: int = 0
    delays: list[float] = field(default_factory=list)  # for each found span, from its start to the first decision

    def add_label(self, events: Sequence[Event], spans: Sequence[Span]) -> None:
        """Count the events and the spans of one label in one recording."""
        events, spans = sorted(events, key=lambda event: event.start), sorted(spans, key=lambda span: span.start)
        event_indices = _find_first_overlaps(spans, events).tolist()
        found = [(span, events[index]) for span, index in zip(spans, event_indices, strict=True) if index >= 0]
        self.delays += [event.decided - span.start for span, event in found]
        self.missed_count += len(spans) - len(found)
        self.invented_count += int(np.sum(_find_first_overlaps(events, spans) < 0))

    def merge(self, other: Self) -> None:
        self.seconds += other.seconds
        self.missed_count += other.missed_count
        self.invented_count += other.invented_count
        self.delays += other.delays

    def summarise(self) -> dict[str, Any]:
        return {
            "found": len(self.delays),
            "missed": self.missed_count,
            "invented": self.invented_count,
            "false_alarms_per_hour": self.invented_count * 3600 / self.seconds if self.seconds else 0.0,
            "median_delay": median(self.delays) if self.delays else None,
        }
