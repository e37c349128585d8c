"""Several models on one data set: scores, costs, and confidence intervals for the differences."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kinetab.cost.board_profiles import BOARD_PROFILES
from kinetab.cost.workload import estimate_workload
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.errors import KinetabError, Parameter, prefix_errors, require_known
from kinetab.formatting import format_table
from kinetab.model.model import Model
from kinetab.scoring.layers import LayerScore, pool_scores
from kinetab.scoring.printing import MAIN_METRICS, METRIC_FORMATS, format_main_metrics
from kinetab.scoring.results import RecordingResult, collect_delays, score_dataset

RESAMPLE_COUNT = 2000
CONFIDENCE = 0.95
MIN_GROUPS = 3  # with fewer, resampling has too few distinct outcomes to give an interval


def compare(models: Mapping[str, Model], dataset: DatasetLike, *, board: str = "pico", seed: int = 0) -> dict[str, Any]:
    """Score named models on `dataset`, and estimate how much each differs from the first.

    `models` in the result has, by name, `bytes`, `ram_bytes`, the estimated `load` on `board`, and `layers` as
    `evaluate` returns them, with `median_delay` added. A layer that the first model also has gets a `difference`: its
    main `metric`, the `value` less the first model's, and a 95% bootstrap `interval`, or None with too few groups.
    `by` says whether the `group_count` resampled groups are subjects or recordings.
    """
    if not isinstance(models, Mapping) or len(models) < 2:
        raise KinetabError(t"{Parameter('models')} must map names to at least two models")
    require_known("board", board, BOARD_PROFILES)
    dataset = load_dataset(dataset)
    profile = BOARD_PROFILES[board]
    by_subject = all(recording.subject for recording in dataset.recordings)
    groups = [str(each.subject if by_subject else index) for index, each in enumerate(dataset.recordings)]
    entries: dict[str, Any] = {}
    reference: dict[tuple[str, str], list[LayerScore]] = {}
    for name, model in models.items():
        with prefix_errors(name):
            results = score_dataset(model, dataset)
        layers = {}
        for layer, layer_results in zip(model.layers, zip(*results, strict=True), strict=True):
            scores = _pool_by_group(layer_results, groups)
            delays = collect_delays(layer_results)
            layers[layer.name] = pool_scores(layer, scores).summarise()
            layers[layer.name]["median_delay"] = float(np.median(delays)) if delays else None
            if not entries:
                reference[layer.name, layer.kind] = scores
            elif (layer.name, layer.kind) in reference:
                layers[layer.name]["difference"] = estimate_difference(reference[layer.name, layer.kind], scores, seed)
        load = profile.estimate_load(estimate_workload(model, dataset).estimate_instructions_per_second(profile.build))
        entries[name] = {"bytes": len(model.data), "ram_bytes": model.ram_bytes, "load": load, "layers": layers}
    by = "subject" if by_subject else "recording"
    return {"by": by, "group_count": len(set(groups)), "board": board, "models": entries}


def _pool_by_group(results: Sequence[RecordingResult], groups: Sequence[str]) -> list[LayerScore]:
    scores = defaultdict(list)
    for result, group in zip(results, groups, strict=True):
        scores[group].append(result.score)
    return [pool_scores(results[0].score.layer, group_scores) for group_scores in scores.values()]


def estimate_difference(first: Sequence[LayerScore], second: Sequence[LayerScore], seed: int = 0) -> dict[str, Any]:
    """Return the paired percentile bootstrap of `second` less `first`, which have one score per group."""
    group_count = len(first)
    resamples = np.random.default_rng(seed).multinomial(group_count, [1 / group_count] * group_count, RESAMPLE_COUNT)
    weights = np.vstack([np.ones(group_count), resamples])
    first_totals, second_totals = (
        weights @ np.array([score.stream.get_main_ratio() for score in scores]) for scores in (first, second)
    )
    with np.errstate(invalid="ignore"):
        value, *resampled = second_totals[:, 0] / second_totals[:, 1] - first_totals[:, 0] / first_totals[:, 1]
    metric = MAIN_METRICS[first[0].layer.kind][0]
    if np.isnan(value):
        return {"metric": metric, "value": None, "interval": None}
    interval = np.nanquantile(resampled, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2]).tolist()
    return {"metric": metric, "value": float(value), "interval": interval if group_count >= MIN_GROUPS else None}


def format_comparison(result: Mapping[str, Any]) -> Iterator[str]:
    """Yield the result of `compare` as a table with one column per model."""
    rows: dict[str, dict[str, str]] = defaultdict(dict)
    for name, entry in result["models"].items():
        rows["bytes"][name], rows["RAM bytes"][name] = f"{entry['bytes']:,}", f"{entry['ram_bytes']:,}"
        rows[f"estimated load, {result['board']}"][name] = f"{entry['load']:.2%}"
        for layer_name, summary in entry["layers"].items():
            delay = METRIC_FORMATS["median_delay"]
            cells = format_main_metrics(summary) | {delay.title: delay.format(summary["median_delay"])}
            if (difference := summary.get("difference")) and difference["value"] is not None:
                cells[f"difference in {METRIC_FORMATS[difference['metric']].title}"] = f"{difference['value']:+.3f}"
                if difference["interval"]:
                    cells[f"{CONFIDENCE:.0%} interval"] = "{:+.3f} to {:+.3f}".format(*difference["interval"])
            for title, text in cells.items():
                rows[f"{layer_name}: {title}"][name] = text
    names = list(result["models"])
    yield from format_table(["", *names], [[title, *map(cells.get, names)] for title, cells in rows.items()])
    yield ""
    if result["group_count"] < MIN_GROUPS:
        yield f"Differences are from {names[0]}. An interval requires at least {MIN_GROUPS} {result['by']}s."
    else:
        yield f"Differences are from {names[0]}. Intervals resample the {result['group_count']} {result['by']}s."
        yield "An interval that contains 0 does not show that either model is better."
