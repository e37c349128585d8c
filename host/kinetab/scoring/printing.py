"""Scores and events as text."""

import csv
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, TextIO

from kinetab.data.csv_cells import escape_formula
from kinetab.formatting import format_table
from kinetab.streaming.events import Event

EVENT_COLUMNS = ("start", "end", "label", "layer", "score", "decided")


class MetricFormat(NamedTuple):
    title: str
    template: str = "{:.3f}"

    def format(self, value: float | None) -> str:
        return "-" if value is None else self.template.format(value)


METRIC_FORMATS = {
    "accuracy": MetricFormat("accuracy"),
    "macro_f1": MetricFormat("macro F1"),
    "segment_f1": MetricFormat("segment F1"),
    "f1": MetricFormat("F1"),
    "precision": MetricFormat("precision"),
    "recall": MetricFormat("recall"),
    "false_alarms_per_hour": MetricFormat("false alarms per hour", "{:.1f}"),
    "median_delay": MetricFormat("median delay", "{:.2f} s"),
    "found": MetricFormat("spans found", "{:d}"),
    "missed": MetricFormat("spans missed", "{:d}"),
    "clip_accuracy": MetricFormat("clip accuracy"),
}
MAIN_METRICS = {
    "states": ("accuracy", "macro_f1", "segment_f1"),
    "gestures": ("f1", "precision", "recall", "false_alarms_per_hour", "median_delay", "clip_accuracy"),
    "rules": ("f1", "precision", "recall", "found", "missed", "false_alarms_per_hour", "median_delay"),
}
"""By layer kind, with the most important first."""


def format_main_metrics(summary: Mapping[str, Any]) -> dict[str, str]:
    """Return the text of a layer's `MAIN_METRICS`, by title."""
    names = [name for name in MAIN_METRICS[summary["kind"]] if name in summary]
    return {METRIC_FORMATS[name].title: METRIC_FORMATS[name].format(summary[name]) for name in names}


def format_scores(scores: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """Yield each layer's main metrics, and a table of its labels."""
    for name, summary in scores.items():
        yield f"{name}: " + ", ".join(f"{title} {text}" for title, text in format_main_metrics(summary).items())
        rows = [
            (label, *(METRIC_FORMATS[key].format(metrics[key]) for key in ("precision", "recall", "f1")))
            for label, metrics in summary["by_label"].items()
        ]
        if rows:
            yield from (f"  {line}" for line in format_table(("label", "precision", "recall", "F1"), rows))


def _format_seconds(seconds: float) -> str:
    return f"{seconds:.6f}".rstrip("0").rstrip(".")


def write_events(events: Iterable[Event], output: TextIO, reasons: bool = False, counts: bool = False) -> None:
    """Write one CSV row per event. If producing the first event raises, nothing is written."""
    remaining = iter(events)
    first = list(islice(remaining, 1))
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow(EVENT_COLUMNS + ("reason", "end_reason") * reasons + ("count",) * counts)
    for event in chain(first, remaining):
        row = [_format_seconds(event.start), _format_seconds(event.end)]
        row += [escape_formula(event.label), escape_formula(event.layer)]
        row += [f"{event.score:.3f}", _format_seconds(event.decided)]
        row += [escape_formula(event.reason), escape_formula(event.end_reason)] if reasons else []
        writer.writerow([*row, event.count] if counts else row)
