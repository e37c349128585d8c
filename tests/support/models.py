"""Small synthetic activity data sets, and cached models."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

import kinetab
from kinetab import DataSet, Recording, Signal, Span
from kinetab.compile.image import compile_image
from kinetab.compile.repetitions import CountedSignal, PeriodCounter, TurnCounter, build_repetitions_stage
from kinetab.model.model import Model

RATE = 50
MOVEMENTS = {"rest": (0.0, 0.0), "sway": (0.3, 1.0), "shake": (0.6, 5.0)}  # amplitude in g, frequency in Hz


def make_activity_recording(
    seed, labels=("rest", "sway", "shake", "sway", "rest", "shake"), seconds=8, movements=MOVEMENTS
):
    rng = np.random.default_rng(seed)
    time = np.arange(seconds * RATE) / RATE
    segments = []
    for label in labels:
        amplitude, frequency = np.array(movements[label]) * rng.uniform(0.9, 1.1, 2)
        wave = amplitude * np.sin(2 * np.pi * frequency * time)
        segments.append(np.stack([wave, -0.5 * wave, 1 + 0.2 * wave], axis=1) + rng.normal(0, 0.02, (len(time), 3)))
    signal = Signal("motion", ("ax", "ay", "az"), ("g",) * 3, RATE, np.vstack(segments).astype(np.float32))
    spans = tuple(Span(index * seconds, (index + 1) * seconds, label) for index, label in enumerate(labels))
    return Recording(f"take{seed}", (signal,), spans, f"person{seed}")


def make_activity_dataset(seeds=range(4)):
    return DataSet(tuple(map(make_activity_recording, seeds)))


def transform_values(recording, transform, **fields):
    signal = recording.signals[0]
    values = np.asarray(transform(signal.values.copy()), np.float32)
    return replace(recording, signals=(replace(signal, values=values, **fields),))


def mask_sensors(recording, sensor_names, start, end):
    """Return `recording` with NaN in the named signals from `start` to `end` seconds."""
    signals = [replace(signal, values=signal.values.copy()) for signal in recording.signals]
    for signal in signals:
        if signal.name in sensor_names:
            signal.values[round(start * signal.rate) : round(end * signal.rate)] = np.nan
    return replace(recording, signals=tuple(signals))


def write_dataset(dataset, directory):
    directory.mkdir(parents=True, exist_ok=True)
    labels = ["recording,start,end,label"]
    for recording in dataset.recordings:
        (signal,) = recording.signals
        rows = np.column_stack([np.arange(len(signal.values)) / signal.rate, signal.values])
        header = ",".join(["time", *signal.channels])
        np.savetxt(directory / f"{recording.name}.csv", rows, "%.4f", ",", header=header, comments="")
        labels += [f"{recording.name},{span.start},{span.end},{span.label}" for span in recording.spans]
    (directory / "labels.csv").write_text("\n".join(labels) + "\n", encoding="utf-8")
    return directory


@cache
def get_activity_model():
    return kinetab.train(make_activity_dataset(), max_bytes=1500)


def get_counting_model():
    """Return a model that counts `sway` by its period and `shake` by its turning points."""
    model = kinetab.train(make_activity_dataset(), max_bytes=1500, count_repetitions=True)
    signal = CountedSignal((0, 1, 2), is_norm=False)
    counters = {"sway": PeriodCounter(signal, 500, 25, 0.08), "shake": TurnCounter(signal, 500, 0.9, 0.25)}
    (layer,) = model.layers
    counter = build_repetitions_stage([*map(counters.get, layer.labels)], 0, decimation=2, delay_rows=75)
    layer = replace(layer, stages=(layer.stages[0], counter, *layer.stages[2:]))
    return Model(compile_image(model.sensors, [layer]))


def get_cached_model(tmp_path_factory, name, create_model):
    """Return the result of `create_model()`, cached in a file that all test workers share."""
    directory = tmp_path_factory.getbasetemp()
    path = Path(directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory, f"{name}.ktab")
    if not path.exists():
        create_model().save(path)
    return kinetab.load(path)
