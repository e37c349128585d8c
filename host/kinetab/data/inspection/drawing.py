"""Drawing helpers shared by the plot and the report."""

import colorsys
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import get_channel_quantity
from kinetab.data.types import Signal

_LABEL_COLOURS = (
    "#4e79a7 #f28e2b #59a14f #e15759 #b07aa1 #17becf #edc948 #9c755f #ff9da7 #79706e "
    "#a0cbe8 #8cd17d #5b3f9e #b6992d #1b7f79 #d4148c #ffbe7d #1a2f5a #bab0ac #7a1f1f"
)
LINE_COLOURS = ("#1f5fa8", "#d1495b", "#2a9d5c", "#e08e0b", "#7b52ab", "#555555")


def assign_label_colours(labels: Iterable[str]) -> dict[str, str]:
    colours = _LABEL_COLOURS.split()
    sorted_labels = sorted(set(labels))
    for index in range(len(sorted_labels) - len(colours)):
        components = colorsys.hls_to_rgb(index * 0.618 % 1, 0.35 + 0.15 * (index % 3), 0.6)
        colours.append("#" + "".join(f"{round(255 * component):02x}" for component in components))
    return dict(zip(sorted_labels, colours, strict=False))


def group_channels(signal: Signal) -> list[list[int]]:
    """Group adjacent columns that can share a plot axis: those with the same quantity or a similar amplitude."""
    groups: list[list[int]] = []
    previous_quantity, previous_amplitude = None, 0.0
    for column, (name, unit) in enumerate(zip(signal.channels, signal.units, strict=True)):
        quantity = unit or get_channel_quantity(name, signal.name)
        amplitude = float(np.fmax.reduce(np.abs(signal.values[:, column]), initial=0))
        has_similar_amplitude = previous_amplitude / 4 <= amplitude <= previous_amplitude * 4
        is_similar = quantity == previous_quantity and (quantity is not None or has_similar_amplitude)
        if groups and is_similar and len(groups[-1]) < (len(LINE_COLOURS) if quantity else 3):
            groups[-1].append(column)
        else:
            groups.append([column])
        previous_quantity, previous_amplitude = quantity, amplitude
    return groups


def compute_envelope(
    signal: Signal, column: int, pixel_count: int, rows: slice = slice(None)
) -> tuple[NDArray[np.float64], NDArray[np.float32]]:
    """Return the times and values of a line through the minimum and maximum of each pixel. Gaps stay NaN."""
    values = signal.values[rows, column]
    start = signal.start + (rows.start or 0) / signal.rate
    if len(values) <= 2 * pixel_count:
        return start + np.arange(len(values), dtype=np.float64) / signal.rate, values
    first_rows = np.arange(pixel_count) * len(values) // pixel_count
    extremes = np.column_stack([np.fmin.reduceat(values, first_rows), np.fmax.reduceat(values, first_rows)])
    return start + np.repeat(first_rows, 2) / signal.rate, extremes.reshape(-1)
