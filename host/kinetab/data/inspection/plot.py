"""Plots of signals with their labels."""

import io
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from kinetab.atomic_write import write_atomically
from kinetab.data.inspection.drawing import LINE_COLOURS, assign_label_colours, compute_envelope, group_channels
from kinetab.data.paths import PathLike
from kinetab.data.types import Recording, Signal
from kinetab.errors import KinetabError, Parameter

MAX_RECORDINGS = 8
MAX_PANELS = 8
_FORMATS = ("png", "svg", "pdf")
_PIXEL_COUNT = 1500
# Labels are never parsed as mathematics. A fixed hash salt makes the same data give the same file.
_STYLE: dict[Any, Any] = {"text.parse_math": False, "font.size": 9, "svg.hashsalt": "kinetab", "svg.fonttype": "none"}


def _select_recordings(recordings: Sequence[Recording]) -> list[Recording]:
    """Select recordings that together cover as many labels as possible, then evenly spaced ones."""
    candidates: list[Recording] = []
    covered_labels: set[str] = set()
    for recording in recordings:
        if new_labels := {span.label for span in recording.spans} - covered_labels:
            candidates.append(recording)
            covered_labels |= new_labels
    candidates += recordings[:: max(1, len(recordings) // MAX_RECORDINGS)]
    selected = set(list(dict.fromkeys(candidates))[:MAX_RECORDINGS])
    return [recording for recording in recordings if recording in selected]


def _draw_panel(
    axes: Axes,
    recording: Recording,
    signal: Signal,
    columns: Sequence[int],
    colours: Mapping[str, str],
    unit_seconds: int,
) -> None:
    for colour, column in zip(LINE_COLOURS, columns, strict=False):
        times, values = compute_envelope(signal, column, _PIXEL_COUNT)
        marker = "." if len(times) < 60 else ""
        # The space keeps matplotlib from hiding a name that starts with an underscore.
        axes.plot(
            times / unit_seconds, values, lw=0.6, color=colour, marker=marker, label=f" {signal.channels[column]}"
        )
    for label in dict.fromkeys(span.label for span in recording.spans):
        spans = (span for span in recording.spans if span.label == label)
        bars = [(span.start / unit_seconds, (span.end - span.start) / unit_seconds) for span in spans]
        style: dict[str, Any] = {"transform": axes.get_xaxis_transform(), "facecolor": colours[label]}
        axes.broken_barh(bars, (0, 0.9), alpha=0.13, **style)
        axes.broken_barh(bars, (0.9, 0.1), edgecolor="white", linewidth=0.3, **style)
    values = signal.values[:, list(columns)]
    if not np.isnan(values).all() and (value_range := float(np.nanmax(values) - np.nanmin(values))):
        axes.set_ylim(float(np.nanmin(values)) - 0.04 * value_range, float(np.nanmax(values)) + 0.17 * value_range)
    axes.set_xlim(recording.start / unit_seconds, recording.end / unit_seconds)
    axes.set_ylabel(signal.units[columns[0]])
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, handlelength=1, labelspacing=0.2)


def draw_recordings(recordings: Sequence[Recording], has_rate: bool = True) -> Figure:
    """Draw one panel per channel group of a single recording, or the first group of each of several recordings."""
    colours = assign_label_colours(span.label for recording in recordings for span in recording.spans)
    selected = _select_recordings(recordings)
    panels_by_recording = [
        [(recording, signal, group) for signal in recording.signals for group in group_channels(signal)]
        for recording in selected
    ]
    is_single = len(selected) == 1
    panels = panels_by_recording[0][:MAX_PANELS] if is_single else [each[0] for each in panels_by_recording]
    is_long = max(recording.end - recording.start for recording in selected) > 3 * 3600
    unit_seconds, unit_name = (1, "samples") if not has_rate else (3600, "hours") if is_long else (1, "seconds")
    legend_labels = list(colours)[:48]
    height = 0.9 + max(2.6, 1.55 * len(panels)) + 0.2 * math.ceil(len(legend_labels) / 6)
    figure = Figure(figsize=(13, height), layout="constrained")
    for index, (recording, signal, group) in enumerate(panels):
        axes = figure.add_subplot(len(panels), 1, index + 1)
        _draw_panel(axes, recording, signal, group, colours, unit_seconds)
        if not is_single or index == 0:
            axes.set_title(recording.name[:100], loc="left", fontsize=9, pad=3)
    axes.set_xlabel(unit_name)
    if len(selected) < len(recordings):
        figure.suptitle(f"{len(selected)} of {len(recordings)} recordings; inspect one to see all its sensors")
    elif is_single and len(panels_by_recording[0]) > len(panels):
        figure.suptitle("The first channels; select channels to see the others")
    if legend_labels:
        patches = [Patch(color=colours[label]) for label in legend_labels]
        texts = [f" {label[:30]}" for label in legend_labels]
        figure.legend(patches, texts, loc="outside lower center", ncols=6, frameon=False)
    return figure


def write_plot(recordings: Sequence[Recording], path: PathLike, has_rate: bool = True) -> None:
    """Save a plot in the format that the suffix of `path` names."""
    image_format = Path(path).suffix.lower().lstrip(".")
    if image_format not in _FORMATS:
        raise KinetabError(f"cannot write a plot to {path}; its name must end with .png, .svg or .pdf")
    if not recordings:
        raise KinetabError(t"cannot plot labels alone; name the recording, and pass this file as {Parameter('labels')}")
    buffer = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        metadata = {"svg": {"Date": None}, "pdf": {"CreationDate": None}}.get(image_format)
        draw_recordings(recordings, has_rate).savefig(buffer, format=image_format, dpi=110, metadata=metadata)
    write_atomically(path, buffer.getvalue())
