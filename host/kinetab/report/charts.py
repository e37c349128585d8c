"""Coordinates and colours of the report's charts."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray


def compute_ticks(low: float, high: float, approximate_count: int) -> list[float]:
    """Return evenly spaced round numbers that cover `low` to `high`."""
    min_step = (high - low) / approximate_count or 1.0
    power = 10.0 ** math.floor(math.log10(min_step))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
    first = math.floor(low / step)
    return [index * step for index in range(first, max(first + 1, math.ceil(high / step)) + 1)]


def format_line_path(xs: NDArray[np.floating], ys: NDArray[np.floating]) -> str:
    """Return compact SVG path data in relative integer steps. A NaN in `ys` interrupts the line."""
    valid = np.flatnonzero(~np.isnan(ys))
    steps = np.diff(np.rint(np.column_stack([xs[valid], ys[valid]])).astype(int), axis=0, prepend=0).tolist()
    follows_gap = np.diff(valid, prepend=-2) > 1
    commands = (f"m{x} {y}l0 0" if is_move else f" {x} {y}" for (x, y), is_move in zip(steps, follows_gap, strict=True))
    return "".join(commands).replace(" -", "-")


@dataclass(frozen=True)
class ChartAxes:
    """Maps data values to the pixels of an SVG chart."""

    width: ClassVar = 520
    height: ClassVar = 250
    left: ClassVar = 52
    right: ClassVar = 506
    top: ClassVar = 14
    bottom: ClassVar = 208

    x_ticks: Sequence[float]
    y_ticks: Sequence[float]

    def scale_x(self, value: float) -> float:
        return round(float(np.interp(value, [self.x_ticks[0], self.x_ticks[-1]], [self.left, self.right])), 1)

    def scale_y(self, value: float) -> float:
        return round(float(np.interp(value, [self.y_ticks[0], self.y_ticks[-1]], [self.bottom, self.top])), 1)


class HistogramChart(NamedTuple):
    axes: ChartAxes
    bars: list[tuple[float, float, int]]  # lower edge, upper edge, count


def build_histogram(values: Sequence[float]) -> HistogramChart:
    """The axis covers the 1st to the 99th percentile; the outer bars include the values beyond."""
    low, high = np.quantile(values, [0.01, 0.99]).tolist()
    x_ticks = compute_ticks(min(low, 0), max(high, 0), 7)
    edges = np.linspace(x_ticks[0], x_ticks[-1], 4 * len(x_ticks) - 3).tolist()
    counts = np.histogram(np.clip(values, edges[0], edges[-1]), edges)[0].tolist()
    axes = ChartAxes(x_ticks, compute_ticks(0, max(5, *counts), 5))
    return HistogramChart(axes, list(zip(edges[:-1], edges[1:], counts, strict=True)))


class ConfusionCell(NamedTuple):
    predicted_label: str
    total: int
    fraction: float  # of the true label's row
    opacity: float


def build_confusion_rows(confusion: Mapping[str, Mapping[str, int]]) -> dict[str, list[ConfusionCell]]:
    """Return the cells of each true label. Off-diagonal opacity is a square root, so that rare errors are visible."""
    columns = [*confusion, *sorted({label for row in confusion.values() for label in row} - set(confusion))]
    rows: dict[str, list[ConfusionCell]] = {label: [] for label in confusion}
    for true_label, row in confusion.items():
        row_total = sum(row.values())
        for label in columns:
            fraction = row.get(label, 0) / max(1, row_total)
            opacity = 0.08 + 0.92 * (fraction if label == true_label else math.sqrt(fraction))
            rows[true_label].append(ConfusionCell(label, row.get(label, 0), fraction, opacity))
    return rows
