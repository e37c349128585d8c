"""Plots held-out F1 against the number of training points."""

import io
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

lazy import matplotlib
lazy from matplotlib.figure import Figure

from kinetab.atomic_write import write_atomically
from kinetab.errors import KinetabError
from kinetab.rules.evaluation.scores import FluentScores

VOLATILE_METADATA = {
    "png": "Software",
    "svg": "Date",
    "pdf": "CreationDate",
}  # by format, the field that differs between runs


def get_plot_format(path: str | os.PathLike[str]) -> str:
    suffix = Path(path).suffix.lower()[1:]
    if suffix not in VOLATILE_METADATA:
        raise KinetabError(f"cannot draw {path}; end its name with .png, .svg or .pdf")
    return suffix


def plot_curves(curves: Mapping[str, Sequence[tuple[float, FluentScores]]], path: str | os.PathLike[str]) -> None:
    """Write a figure with one panel per fluent and one line per learner and kind of inference."""
    fluents = list(next(iter(curves.values()))[0][1])
    figure = Figure(figsize=(1 + 4 * len(fluents), 3.6), layout="constrained")
    for axes, fluent in zip(figure.subplots(1, len(fluents), squeeze=False, sharey=True)[0], fluents, strict=True):
        for index, (name, curve) in enumerate(curves.items()):
            point_counts = [0, *(points / 1000 for points, _ in curve)]
            lines = {
                inference: [0, *(scores[fluent][inference].f1 for _, scores in curve)]
                for inference in curve[0][1][fluent]
            }
            axes.plot(point_counts, lines["map"], "o-", color=f"C{index}", markersize=3, label=name)
            if lines.get("causal", lines["map"]) != lines["map"]:
                axes.plot(point_counts, lines["causal"], "--", color=f"C{index}", linewidth=1, label=f"{name}, causal")
        axes.set(title=fluent, xlabel="time points seen (thousands)", ylim=(0, 1.02), xlim=(0, None))
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    figure.axes[0].set_ylabel("held-out F1")
    content, file_format = io.BytesIO(), get_plot_format(path)
    with matplotlib.rc_context({"svg.hashsalt": "kinetab"}):
        figure.savefig(content, format=file_format, dpi=130, metadata={VOLATILE_METADATA[file_format]: None})
    write_atomically(path, content.getvalue())
