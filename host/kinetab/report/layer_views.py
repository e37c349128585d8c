"""The data behind the report's section on one layer."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

from kinetab.model.layers import Layer
from kinetab.report.analysis import (
    OperatingPoint,
    RecognitionFailure,
    compute_operating_points,
    select_worst_failures,
)
from kinetab.report.charts import (
    ChartAxes,
    ConfusionCell,
    HistogramChart,
    build_confusion_rows,
    build_histogram,
    compute_ticks,
)
from kinetab.report.learned import LearnedContent, extract_learned_content
from kinetab.report.timeline import Timeline, TimelineRenderer
from kinetab.scoring.layers import pool_scores
from kinetab.scoring.printing import MAIN_METRICS
from kinetab.scoring.results import RecordingResult, collect_delays

MAX_FAILURES = 8
FAILURE_COLUMN_COUNT = 300


def _get_sort_key(score: float | None) -> float:
    """A missing score sorts last."""
    return math.inf if score is None else score


@dataclass(frozen=True)
class LayerView:
    """The template calls the `get_*` and `build_*` methods."""

    layer: Layer
    results: Sequence[RecordingResult]
    summary: Mapping[str, Any]
    renderer: TimelineRenderer

    @property
    def has_subjects(self) -> bool:
        return any(result.recording.subject for result in self.results)

    @property
    def group_metrics(self) -> list[str]:
        return [name for name in MAIN_METRICS[self.layer.kind] if name not in ("median_delay", "clip_accuracy")]

    def get_label_scores(self) -> list[tuple[str, Mapping[str, float]]]:
        """Return each label's metrics, in ascending order of F1."""
        return sorted(self.summary["by_label"].items(), key=lambda item: _get_sort_key(item[1]["f1"]))

    def get_group_scores(self) -> list[tuple[str, Mapping[str, Any]]]:
        """Return the summary of each subject, or of each recording if subjects are unknown, in ascending order."""
        groups, has_subjects = defaultdict(list), self.has_subjects
        for result in self.results:
            name = (result.recording.subject or "unknown") if has_subjects else result.recording.name
            groups[name].append(result.score)
        summaries = {name: pool_scores(self.layer, scores).summarise() for name, scores in groups.items()}
        return sorted(summaries.items(), key=lambda item: _get_sort_key(item[1][self.group_metrics[0]]))

    def get_learned_content(self) -> LearnedContent:
        return extract_learned_content(self.layer)

    def build_confusion_rows(self) -> dict[str, list[ConfusionCell]]:
        return build_confusion_rows(self.summary["confusion"])

    def build_trade_off(self) -> tuple[ChartAxes, list[OperatingPoint]]:
        """The curve ends at the first point without false alarms, since a higher threshold only adds misses."""
        points = compute_operating_points(self.results)
        last = next((index for index, point in enumerate(points) if not point.false_alarms_per_hour), len(points))
        points = points[: last + 1]
        x_ticks = compute_ticks(0, max(point.false_alarms_per_hour for point in points), 6)
        return ChartAxes(x_ticks, compute_ticks(0, 100 * max(point.miss_rate for point in points), 5)), points

    def build_delay_chart(self) -> tuple[HistogramChart, float, float] | None:
        """Return the histogram, median and maximum of the delays, or None if no event was correct."""
        delays = collect_delays(self.results)
        return (build_histogram(delays), median(delays), max(delays)) if delays else None

    def build_failure_timelines(self) -> list[tuple[RecognitionFailure, Timeline]]:
        timelines = []
        for failure in select_worst_failures(self.results, MAX_FAILURES):
            recording = failure.result.recording
            min_seconds = max(1.0, 20 / max(signal.rate for signal in recording.signals))
            margin = 0.6 * max(failure.end - failure.start, min_seconds)
            start, end = max(recording.start, failure.start - margin), min(recording.end, failure.end + margin)
            timelines.append(
                (failure, self.renderer.build_timeline([failure.result], start, end, FAILURE_COLUMN_COUNT))
            )
        return timelines
