"""Scores a model and renders the report."""

import os
from collections.abc import Sequence
from typing import Any

import jinja2

from kinetab.atomic_write import write_atomically
from kinetab.cost.battery import BATTERY_MILLIAMP_HOURS, estimate_battery_life
from kinetab.cost.board_profiles import BOARD_PROFILES
from kinetab.cost.workload import estimate_workload
from kinetab.data.inspection.drawing import assign_label_colours
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet
from kinetab.formatting import format_count, format_duration
from kinetab.model.model import Model
from kinetab.report.importance import ImportanceEstimator
from kinetab.report.layer_views import LayerView
from kinetab.report.timeline import TimelineRenderer
from kinetab.scoring.layers import (
    ModelScores,
)
from kinetab.scoring.printing import MAIN_METRICS, METRIC_FORMATS, format_main_metrics
from kinetab.scoring.results import RecordingResult, score_dataset, summarise_results

MAX_TIMELINES = 24
TIMELINE_COLUMN_COUNT = 2400


def _create_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("kinetab.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": format, "count_of": format_count, "duration": format_duration}
    environment.filters["metric_title"] = lambda name: METRIC_FORMATS[name].title
    environment.globals |= {"metric_formats": METRIC_FORMATS, "format_main_metrics": format_main_metrics}
    return environment


def _build_timelines(results: Sequence[Sequence[RecordingResult]], renderer: TimelineRenderer) -> list[dict[str, Any]]:
    """Lay out the recordings on which the first layer scores lowest. Recordings without labels come last."""
    metric = MAIN_METRICS[results[0][0].kind][0]
    scored = [(layers[0].score.summarise()[metric] if layers[0].spans else None, layers) for layers in results]
    scored.sort(key=lambda item: (item[0] is None, item[0] or 0))
    timelines = []
    for value, layers in scored[:MAX_TIMELINES]:
        recording = layers[0].recording
        timeline = renderer.build_timeline(layers, recording.start, recording.end, TIMELINE_COLUMN_COUNT)
        timelines.append({"name": recording.name, "metric": metric, "value": value, "timeline": timeline})
    return timelines


def _estimate_cost(model: Model, dataset: DataSet) -> dict[str, Any]:
    workload = estimate_workload(model, dataset)
    boards = []
    for board in BOARD_PROFILES.values():
        instruction_rate = workload.estimate_instructions_per_second(board.build)
        fits = not board.find_limit_violation(model, instruction_rate)
        load, memory_fraction = board.estimate_load(instruction_rate), model.ram_bytes / board.max_model_ram_bytes
        boards.append((board, load, memory_fraction, estimate_battery_life(model, workload, board).hours, fits))
    sample_rate = float(max(sensor.rate for sensor in model.sensors))
    per_sample = workload.estimate_instructions_per_second("native") / sample_rate
    return {
        "boards": boards,
        "battery_capacity": BATTERY_MILLIAMP_HOURS,
        "instructions_per_sample": float(f"{per_sample:.2g}"),
    }


def write_report(
    model: Model, dataset: DatasetLike, path: str | os.PathLike[str], title: str = "kinetab report"
) -> ModelScores:
    """Write one HTML page that needs no script and no network. Return the scores, as `evaluate` does."""
    dataset = load_dataset(dataset, require_labels=False)
    results = score_dataset(model, dataset)
    scores = summarise_results(model, results)
    event_labels = (event.label for layers in results for result in layers for event in result.events)
    model_labels = (label for layer in model.layers for label in layer.labels)
    renderer = TimelineRenderer(model, assign_label_colours([*dataset.labels, *event_labels, *model_labels]))
    views = [
        LayerView(layer, layer_results, scores[layer.name], renderer)
        for layer, layer_results in zip(model.layers, zip(*results, strict=True), strict=True)
    ]
    importance = ImportanceEstimator(model, dataset.recordings)
    template = _create_environment().get_template("page.html.jinja")
    page = template.render(
        title=title,
        model=model,
        recordings=dataset.recordings,
        seconds=sum(recording.end - recording.start for recording in dataset.recordings),
        colours=renderer.colours,
        views=views,
        channel_importance=importance.estimate_channel_importance(),
        feature_importance={layer.name: importance.estimate_feature_importance(layer) for layer in model.layers},
        timelines=_build_timelines(results, renderer),
        cost=_estimate_cost(model, dataset),
    )
    write_atomically(path, page)
    return scores
