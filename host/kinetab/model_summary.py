"""What `inspect` reports about a model: its origin, inputs, contents and cost."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from kinetab.contract import FULL_SCALE, Sensor
from kinetab.cost.battery import BATTERY_MILLIAMP_HOURS, estimate_battery_life
from kinetab.cost.board_profiles import BOARD_PROFILES
from kinetab.cost.workload import Workload, measure_workload
from kinetab.formatting import format_count, format_table
from kinetab.model.layers import Layer
from kinetab.model.model import Model

NOISE_STEPS = 64
NOISE_AMPLITUDE = 4000  # counts


def summarise_model(model: Model) -> dict[str, Any]:
    """Return a JSON-compatible summary. Instructions are estimated on noise, for a Cortex-M0+ with native kernels."""
    shape = (NOISE_STEPS, model.image.block_words)
    noise = np.random.default_rng(0).integers(-NOISE_AMPLITUDE, NOISE_AMPLITUDE, shape, np.int16)
    workload = measure_workload(model, noise)
    return {
        "id": model.id,
        "provenance": model.provenance and asdict(model.provenance),
        "image_bytes": len(model.data),
        "ram_bytes": model.ram_bytes,
        "step_seconds": float(model.step),
        "battery_estimates": {
            name: asdict(estimate_battery_life(model, workload, board)) for name, board in BOARD_PROFILES.items()
        },
        "sensors": [*map(_summarise_sensor, model.sensors)],
        "layers": [_summarise_layer(model, *pair) for pair in zip(model.layers, workload.layers, strict=True)],
    }


def _summarise_sensor(sensor: Sensor) -> dict[str, Any]:
    channels = [
        {
            "name": channel.name,
            "unit": channel.unit or None,
            "range": [channel.offset + sign * FULL_SCALE / channel.gain for sign in (-1, 1)],
        }
        for channel in sensor.channels
    ]
    return {"name": sensor.name, "kind": sensor.kind, "rate": float(sensor.rate), "channels": channels}


def _summarise_layer(model: Model, layer: Layer, workload: Workload) -> dict[str, Any]:
    rules = layer.notes.get("rules")
    return {
        "name": layer.name,
        "kind": layer.kind,
        "method": layer.notes.get("method"),
        "coupled_with": layer.notes.get("coupled_with"),
        "labels": list(layer.labels),
        "frame_seconds": float(layer.period),
        "bytes": sum(stage.size_bytes for stage in layer.stages),
        "instructions_per_second": round(workload.estimate_instructions_per_second("native")),
        "features": _group_features_by_sensor(model, layer),
        "rules": [*map(str, rules)] if isinstance(rules, list) else str(rules or "").splitlines(),
    }


def _group_features_by_sensor(model: Model, layer: Layer) -> dict[str, list[str]]:
    """The notes come from a file, so no type or length in them is trusted."""
    names = layer.notes.get("features") or (layer.notes.get("reasons") if layer.notes.get("method") == "crf" else None)
    if not isinstance(names, list):
        return {}
    sensor_names = [model.sensors[stage.sensor].name for stage in layer.stages if stage.sensor is not None]
    front_ends = layer.notes.get("fronts")
    if not (
        isinstance(front_ends, list)
        and len(front_ends) == len(names)
        and all(index in range(len(sensor_names)) for index in front_ends)
    ):
        return {", ".join(sensor_names): [*map(str, names)]}
    features: dict[str, list[str]] = {}
    for name, index in zip(names, front_ends, strict=True):
        features.setdefault(sensor_names[int(index)], []).append(str(name))
    return features


def format_model_summary(summary: Mapping[str, Any]) -> Iterator[str]:
    """Yield the lines of text for a result of `summarise_model`."""
    yield "Image {image_bytes:,} bytes, RAM {ram_bytes:,} bytes, a block every {step_seconds:g} s".format(**summary)
    yield from _format_provenance(summary["id"], summary["provenance"])
    for sensor in summary["sensors"]:
        yield "\nSensor {name}, {rate:g} Hz".format(**sensor)
        rows = [
            (channel["name"], channel["unit"] or "unknown", *(f"{limit:.4g}" for limit in channel["range"]))
            for channel in sensor["channels"]
        ]
        yield from (f"  {line}" for line in format_table(("channel", "unit", "from", "to"), rows))
    for layer in summary["layers"]:
        yield "\nLayer {name}: {kind} by {method}, a frame every {frame_seconds:g} s".format(**layer)
        instruction_rate = f"{layer['instructions_per_second']:,} instructions per second"
        yield f"  {layer['bytes']:,} bytes, about {instruction_rate} on a Cortex-M0+"
        yield f"  labels: {', '.join(layer['labels'])}"
        if layer["coupled_with"]:
            yield f"  coupled with {layer['coupled_with']}"
        for sensor_name, names in layer["features"].items():
            yield f"  {format_count(len(names), 'feature')} of {sensor_name}:"
            yield from (f"    {name}" for name in names)
        yield from (f"  {rule}" for rule in layer["rules"])
    yield f"\nBattery life on {BATTERY_MILLIAMP_HOURS} mAh, estimated from typical currents with the radio off"
    battery_rows = [
        (name, f"{estimate['awake_fraction']:.1%}", f"{estimate['milliamps']:.1f}", f"{estimate['hours']:.0f}")
        for name, estimate in summary["battery_estimates"].items()
    ]
    yield from (f"  {line}" for line in format_table(("board", "awake", "mA", "hours"), battery_rows))


def _format_provenance(model_id: str, provenance: Mapping[str, Any] | None) -> Iterator[str]:
    if provenance is None:
        yield f"Model id {model_id}, with no recorded provenance"
        return
    source = f" from data with hash {provenance['data_hash']}" if provenance["data_hash"] else ""
    yield f"Model id {model_id}, made by kinetab {provenance['version']}{source}"
    if settings := provenance["settings"]:
        yield "  settings: " + ", ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())
