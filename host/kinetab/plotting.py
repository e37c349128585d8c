"""Results in the forms that notebooks use: data frames, and plots on Matplotlib axes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, fields
from typing import Any

import numpy as np
lazy import matplotlib.pyplot as plt
lazy import pandas
lazy from matplotlib.axes import Axes
lazy from matplotlib.patches import Patch

from kinetab.data.inspection.drawing import assign_label_colours
from kinetab.data.types import Recording, Span
from kinetab.errors import KinetabError, require_known
from kinetab.model.model import Model
from kinetab.runner import run
from kinetab.scoring.layers import select_layer_spans
from kinetab.streaming.events import Event

MAX_ANNOTATED_LABELS = 20  # a larger confusion matrix has no room for numbers


def tabulate_events(events: Iterable[Event]) -> pandas.DataFrame:
    """Return a pandas frame with one row per event and one column per field of `Event`."""
    return pandas.DataFrame(map(astuple, events), columns=[field.name for field in fields(Event)])


def _escape_math(text: str) -> str:
    """Matplotlib would parse the text between dollar signs as a formula."""
    return text.replace("$", r"\$")


def plot_timeline(model: Model, recording: Recording, ax: Axes | None = None) -> Axes:
    """Draw each layer's events on `recording` below its true spans, if there are any, and return the axes."""
    ax = ax or plt.subplots(figsize=(10, 1.4 + 0.7 * len(model.layers)), layout="constrained")[1]
    events = list(run(model, recording))
    lanes: dict[str, Sequence[Span | Event]] = {}
    for layer in model.layers:
        prefix = f"{layer.name}: " if len(model.layers) > 1 else ""
        if spans := select_layer_spans(model, layer, recording):
            lanes[f"{prefix}truth"] = spans
        lanes[f"{prefix}model"] = [event for event in events if event.layer == layer.name]
    labels = sorted({item.label for items in lanes.values() for item in items})
    colours = assign_label_colours([*labels, *(label for layer in model.layers for label in layer.labels)])
    for row, items in enumerate(lanes.values()):
        intervals = [(item.start, item.end - item.start) for item in items]
        ax.broken_barh(intervals, (row - 0.4, 0.8), facecolors=[colours[item.label] for item in items])
    ax.set_yticks(range(len(lanes)), [*map(_escape_math, lanes)])
    ax.set(xlim=(recording.start, recording.end), ylim=(len(lanes) - 0.5, -0.5), xlabel="time (s)")
    ax.set_title(_escape_math(recording.name))
    handles = [Patch(color=colours[label]) for label in labels]
    column_count = 1 + len(labels) // 7
    ax.legend(
        handles,
        map(_escape_math, labels),
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=column_count,
        frameon=False,
        fontsize="small",
    )
    return ax


def plot_confusion(scores: Mapping[str, Mapping[str, Any]], layer: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw the confusion matrix of a layer in the result of `evaluate`, by default the first, and return the axes."""
    name = next(iter(scores)) if layer is None else layer
    require_known("layer", name, scores)
    if not (confusion := scores[name]["confusion"]):
        raise KinetabError(f"layer {name!r} has no confusion matrix; it requires labelled states or gesture clips")
    columns = [*confusion, *sorted({label for row in confusion.values() for label in row} - set(confusion))]
    counts = np.array([[row.get(label, 0) for label in columns] for row in confusion.values()])
    percentages = 100 * counts / counts.sum(axis=1, keepdims=True)
    ax = ax or plt.subplots(layout="constrained")[1]
    unit = "samples" if scores[name]["kind"] == "states" else "clips"
    image = ax.imshow(percentages, cmap="Blues", vmin=0, vmax=100)
    ax.figure.colorbar(image, ax=ax, label=f"% of the true label's {unit}")
    ax.set_xticks(range(len(columns)), [*map(_escape_math, columns)], rotation=45, ha="right")
    ax.set_yticks(range(len(confusion)), [*map(_escape_math, confusion)])
    ax.set(xlabel="predicted label", ylabel="true label", title=_escape_math(name))
    if len(columns) <= MAX_ANNOTATED_LABELS:
        for row, column in np.argwhere(percentages >= 0.5).tolist():
            value = percentages[row, column]
            ax.text(column, row, f"{value:.0f}", ha="center", va="center", color="white" if value > 50 else "black")
    return ax
