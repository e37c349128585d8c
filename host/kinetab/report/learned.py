"""What a layer has learned: its templates, features and rules."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kinetab.compile.dtw import split_dtw_templates
from kinetab.data.inspection.drawing import LINE_COLOURS
from kinetab.model.layers import Layer, Stage
from kinetab.report.charts import format_line_path
from kinetab_runtime.kernels import dtw

PIXELS_PER_FRAME = 5


class TemplateDrawing(NamedTuple):
    lines: list[tuple[str, str]]  # colour, SVG path data with y from -50 to 50
    width: int
    seconds: float


class LearnedContent(NamedTuple):
    templates: dict[str, list[TemplateDrawing]]  # by label
    features: Sequence[str]
    rules: str


def _draw_templates(layer: Layer, stage: Stage) -> dict[str, list[TemplateDrawing]]:
    """A cell's weights are proportional to the frame that it matches best, so they show the template's shape."""
    drawings: dict[str, list[TemplateDrawing]] = {label: [] for label in layer.labels}
    for header, cells in zip(*split_dtw_templates(stage), strict=True):
        weights = cells[:, :-1] - 128.0
        xs, ys = np.arange(len(weights)) * float(PIXELS_PER_FRAME), -50 * weights / max(1, np.abs(weights).max())
        lines = [(colour, format_line_path(xs, column)) for colour, column in zip(LINE_COLOURS, ys.T, strict=False)]
        drawing = TemplateDrawing(lines, max(PIXELS_PER_FRAME, int(xs[-1])), float(len(weights) * layer.period))
        drawings[layer.labels[header[dtw.LABEL]]].append(drawing)
    return drawings


def extract_learned_content(layer: Layer) -> LearnedContent:
    templates = next((_draw_templates(layer, stage) for stage in layer.stages if stage.kind == "dtw"), {})
    reasons = [reason for reason in layer.notes.get("reasons", ()) if reason]
    features = layer.notes.get("features", reasons if layer.kind == "states" else ())
    rules = layer.notes.get("rules", reasons if layer.kind == "rules" else ())
    return LearnedContent(templates, features, rules if isinstance(rules, str) else "\n".join(map(str, rules)))
