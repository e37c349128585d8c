"""Taught gestures on the host: reads a board's store, and teaches a model exactly as a board does."""

import io
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from kinetab.compile.image import compile_image
from kinetab.contract import MISSING
from kinetab.data.types import DataSet, Recording, Signal, Span
from kinetab.errors import KinetabError
from kinetab.learn.sequences import validate_sequence
from kinetab.model.model import Model, convert_stage
from kinetab_runtime.kernels.dtw import TEMPLATE_COUNT, TRAINED_COUNT
from kinetab_runtime.recognizer import Recognizer
from kinetab_runtime.teach import apply_gestures, create_gesture
from kinetab_runtime.teach_store import SensorTakes, TaughtGesture, read_generation, read_gestures


def _parse_store(store: bytes) -> list[TaughtGesture]:
    stream = io.BytesIO(store)
    if store and not read_generation(stream):
        raise KinetabError("the store of taught gestures is damaged; read it from the board again")
    try:
        return list(read_gestures(stream)) if store else []
    except ValueError as error:
        raise KinetabError(f"cannot read the taught gestures: {error}") from error


def _convert_take_to_signal(name: str, sensor: SensorTakes, take_index: int) -> Signal:
    names, units, offsets, gains = zip(*sensor.channels, strict=True)
    counts = np.array(sensor.takes[take_index]).reshape(-1, len(names))
    with np.errstate(over="ignore"):
        values = np.where(counts == MISSING, np.nan, counts / gains + offsets).astype(np.float32)
    return Signal(name, names, units, sensor.rate_millihertz / 1000, values)


def taught_dataset(store: bytes) -> DataSet:
    """Return a store's takes in their units, as one labelled recording per take."""
    recordings: list[Recording] = []
    for gesture in _parse_store(store):
        for take_index in range(len(gesture.sensors[0].takes)):
            signals = tuple(
                _convert_take_to_signal(f"sensor{number}", sensor, take_index)
                for number, sensor in enumerate(gesture.sensors, 1)
            )
            span = Span(0, max(signal.end for signal in signals), gesture.label)
            recordings.append(Recording(f"taught{len(recordings) + 1}", signals, (span,)))
    return DataSet(tuple(recordings))


def compile_with_gestures(
    model: Model, gestures: Iterable[TaughtGesture], new_gesture: TaughtGesture | None = None
) -> Model:
    recognizer = Recognizer(model.read_image())
    apply_gestures(recognizer, gestures, new_gesture)
    layers = list(model.layers)
    for index, layer in enumerate(recognizer.image.layers):
        stage = layer.stages[-1]
        if stage.kind == "dtw":
            stage.table[TRAINED_COUNT] = stage.table[TEMPLATE_COUNT]
            stages = (*layers[index].stages[:-1], convert_stage(stage))
            layers[index] = replace(layers[index], labels=tuple(layer.labels), stages=stages)
    return Model(compile_image(model.sensors, layers, model.step, model.provenance))


def with_taught(model: Model, store: bytes) -> Model:
    """Return the model that a board with `store` runs: it has the same labels, in order, and gives the same events."""
    gestures = _parse_store(store)
    return compile_with_gestures(model, gestures) if gestures else model


def quantise_takes(model: Model, label: str, takes: Iterable[ArrayLike]) -> list[Sequence[int]]:
    """Convert `takes` to flat counts. Their rows have the rate, units and channel order of the model's only sensor."""
    if len(model.sensors) > 1:
        raise KinetabError("a model of several sensors is taught on the board, from whole blocks")
    sensor = model.sensors[0]
    named_takes = ((take, f"take {number} of '{label}'") for number, take in enumerate(takes, 1))
    return [
        sensor.quantise(validate_sequence(take, name, len(sensor.channels))).ravel().tolist()
        for take, name in named_takes
    ]


def teach(model: Model, label: str, takes: Iterable[ArrayLike]) -> Model:
    """Return `model` with the gesture `label` added. `takes` have the model's rate, units and channel order."""
    try:
        gesture = create_gesture(model.image, label, quantise_takes(model, label, takes))
        return compile_with_gestures(model, [gesture], gesture)
    except ValueError as error:
        raise KinetabError(str(error)) from error
