"""Scores of states and rule fluents, counted over samples."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import UNLABELLED
from kinetab.data.types import Span
from kinetab.metrics import DetectionCounts, count_segment_matches
from kinetab.scoring.intervals import IntervalScore
from kinetab.streaming.events import Event

NO_LABEL = "(none)"

type Confusion = Counter[tuple[str, str]]
"""Counts by true label and predicted label."""


@dataclass(frozen=True)
class SampleTimes:
    """The uniformly spaced times of a recording's samples."""

    start: float
    rate: float
    sample_count: int

    def get_index(self, time: float) -> int:
        """Return the index of the first sample at or after `time`, clipped to the recording."""
        return min(max(0, math.ceil((time - self.start) * self.rate - 1e-4)), self.sample_count)


class _AlignedLabels(NamedTuple):
    """The true and predicted label of each interval between consecutive boundaries of spans and events."""

    names: list[str]  # the last is NO_LABEL, which the index UNLABELLED selects
    true_labels: NDArray[np.int64]
    predicted_labels: NDArray[np.int64]
    lengths: NDArray[np.int64]  # in samples

    def count_confusions(self) -> Confusion:
        confusion: Confusion = Counter()
        for true, predicted, length in zip(self.true_labels, self.predicted_labels, self.lengths.tolist(), strict=True):
            confusion[self.names[true], self.names[predicted]] += length
        return confusion


def _align_labels(spans: Sequence[Span], events: Sequence[Event], times: SampleTimes) -> _AlignedLabels:
    """The cost depends on the number of spans and events, not on the sample rate."""
    items: list[Span | Event] = [*spans, *events]
    boundaries = np.unique([0, *(times.get_index(time) for item in items for time in (item.start, item.end))])
    indices = {label: index for index, label in enumerate(sorted({item.label for item in items}))}
    labels = np.full((2, len(boundaries) - 1), UNLABELLED, np.int64)
    for item in items:
        first, stop = np.searchsorted(boundaries, [times.get_index(item.start), times.get_index(item.end)])
        labels[int(isinstance(item, Event)), first:stop] = indices[item.label]
    return _AlignedLabels([*indices, NO_LABEL], labels[0], labels[1], np.diff(boundaries))


@dataclass
class StateScore:
    """Totals over the labelled samples of any number of recordings. A sample that no event covers is an error."""

    confusion: Confusion = field(default_factory=Counter)
    segments: DetectionCounts = field(default_factory=DetectionCounts)

    def add_recording(self, events: Sequence[Event], spans: Sequence[Span], times: SampleTimes) -> None:
        aligned = _align_labels(spans, events, times)
        self.confusion.update({pair: n for pair, n in aligned.count_confusions().items() if pair[0] != NO_LABEL})
        self.segments += count_segment_matches(aligned.true_labels, aligned.predicted_labels, aligned.lengths)

    def merge(self, other: Self) -> None:
        self.confusion += other.confusion
        self.segments += other.segments

    def get_main_ratio(self) -> tuple[int, int]:
        """Return the numerator and the denominator of the accuracy, which can be summed over recordings."""
        return _count_correct(self.confusion), self.confusion.total()

    def summarise_by_label(self) -> dict[str, dict[str, float]]:
        true_counts: Counter[str] = Counter()
        predicted_counts: Counter[str] = Counter()
        for (true, predicted), sample_count in self.confusion.items():
            true_counts[true] += sample_count
            predicted_counts[predicted] += sample_count
        return {
            label: DetectionCounts.from_totals(
                self.confusion[label, label], predicted_counts[label], total
            ).get_ratios()
            | {"samples": total}
            for label, total in sorted(true_counts.items())
        }

    def summarise(self) -> dict[str, Any]:
        f1_scores = [scores["f1"] for scores in self.summarise_by_label().values()]
        return {
            "accuracy": compute_accuracy(self.confusion) if f1_scores else None,
            "macro_f1": sum(f1_scores) / len(f1_scores) if f1_scores else None,
            "segment_f1": self.segments.f1 if f1_scores else None,
            "segments": self.segments.as_dict(),
            "samples": self.confusion.total(),
        }


@dataclass
class FluentScore:
    """Micro-averaged totals of labels that can hold simultaneously. A label is false wherever it is not annotated."""

    labels: Sequence[str]
    confusion: Confusion = field(default_factory=Counter)
    intervals: IntervalScore = field(default_factory=IntervalScore)

    def add_recording(self, events: Sequence[Event], spans: Sequence[Span], times: SampleTimes) -> None:
        for label in self.labels:
            label_spans = [span for span in spans if span.label == label]
            label_events = [event for event in events if event.label == label]
            self.confusion += _align_labels(label_spans, label_events, times).count_confusions()
            self.intervals.add_label(label_events, label_spans)
        self.intervals.seconds += times.sample_count / times.rate

    def merge(self, other: Self) -> None:
        self.confusion += other.confusion
        self.intervals.merge(other.intervals)

    def _get_counts(self, label: str) -> DetectionCounts:
        confusion = self.confusion
        return DetectionCounts(confusion[label, label], confusion[NO_LABEL, label], confusion[label, NO_LABEL])

    def _sum_counts(self) -> DetectionCounts:
        """A label that is never annotated has no ground truth, so its events are not counted as errors."""
        return sum(
            (counts for counts in map(self._get_counts, self.labels) if counts.tp + counts.fn), DetectionCounts()
        )

    def get_main_ratio(self) -> tuple[int, int]:
        return self._sum_counts().f1_ratio

    def summarise_by_label(self) -> dict[str, dict[str, Any]]:
        return {label: summarise_ratios(self._get_counts(label)) for label in self.labels}

    def summarise(self) -> dict[str, Any]:
        return summarise_ratios(self._sum_counts()) | self.intervals.summarise()


def summarise_ratios(counts: DetectionCounts) -> dict[str, Any]:
    """Return precision, recall and F1 by name. They are None if there is no ground truth to detect."""
    ratios = counts.get_ratios()
    return ratios if counts.tp + counts.fn else dict.fromkeys(ratios)


def _count_correct(confusion: Confusion) -> int:
    return sum(count for (true, predicted), count in confusion.items() if true == predicted)


def compute_accuracy(confusion: Confusion) -> float:
    return _count_correct(confusion) / confusion.total()
