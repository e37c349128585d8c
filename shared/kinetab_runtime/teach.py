"""Teaches new gestures to a running recogniser. These functions allocate, so call them between steps.

Each either succeeds or leaves both the recogniser and the store unchanged.
"""

from array import array
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from kinetab_runtime.teach_store import (
    MAX_TAKE_WORDS,
    MAX_TAKES,
    MAX_TAUGHT_GESTURES,
    SensorTakes,
    TaughtGesture,
    load_gestures,
    save_gestures,
)
from kinetab_runtime.teach_templates import TaughtTemplateBank, compute_rate_millihertz

if TYPE_CHECKING:
    from kinetab_runtime.image_types import Image, ImageLayer
    from kinetab_runtime.recognizer import Recognizer


def _find_dtw_layers(image: "Image") -> "list[ImageLayer]":
    """Return the DTW layers whose other stages are all front ends."""
    sensor_count = len(image.sensors)
    return [
        layer
        for layer in image.layers
        if layer.stages[-1].kind == "dtw" and all(stage.sensor < sensor_count for stage in layer.stages[:-1])
    ]


def create_gesture(
    image: "Image", label: str, takes: Sequence[Sequence[int]], layer: "str | None" = None
) -> TaughtGesture:
    """Split `takes` by sensor. A take is consecutive blocks or, for a model of one sensor, any number of rows."""
    layers = [candidate for candidate in _find_dtw_layers(image) if layer in (None, candidate.name)]
    if not layers:
        raise ValueError("cannot teach '%s': the model has no such dtw layer; train one with the method dtw" % label)
    if not 0 < len(label.encode()) <= 255:
        raise ValueError("label must have 1 to 255 bytes")
    if not 0 < len(takes) <= MAX_TAKES:
        raise ValueError("'%s' has %d takes; give 1 to %d" % (label, len(takes), MAX_TAKES))
    has_one_sensor = len(image.sensors) == 1
    stride = len(image.sensors[0].channels) if has_one_sensor else image.block_words
    for number, take in enumerate(takes, 1):
        if len(take) % stride or len(take) > MAX_TAKE_WORDS:
            raise ValueError(
                "take %d of '%s' has %d counts; give a multiple of %d, up to %d"
                % (number, label, len(take), stride, MAX_TAKE_WORDS)
            )
        if not all(isinstance(count, int) and -32768 <= count <= 32767 for count in take):
            raise ValueError("take %d of '%s' is not all 16-bit counts" % (number, label))
    sensor_takes = []
    for stage in layers[0].stages[:-1]:
        sensor = image.sensors[stage.sensor]
        word_count = stride if has_one_sensor else sensor.rows_per_step * len(sensor.channels)
        offsets = range(sensor.block_offset, sensor.block_offset + word_count)
        counts = [
            array("h", (take[start + offset] for start in range(0, len(take), stride) for offset in offsets))
            for take in takes
        ]
        sensor_takes.append(SensorTakes(compute_rate_millihertz(image, sensor), sensor.channels, counts))
    return TaughtGesture(label, sensor_takes)


def _build_banks(
    recognizer: "Recognizer", gestures: Iterable[TaughtGesture], new_gesture: "TaughtGesture | None" = None
) -> tuple[list[TaughtTemplateBank], list[str]]:
    """Return each DTW layer's templates with `gestures` added, and the labels that no layer can use."""
    banks = [TaughtTemplateBank(recognizer, layer) for layer in _find_dtw_layers(recognizer.image)]
    unused_labels = []
    for count, gesture in enumerate(gestures):
        if count == MAX_TAUGHT_GESTURES:
            raise ValueError("%d gestures are taught already; forget one" % MAX_TAUGHT_GESTURES)
        matching_banks = [bank for bank in banks if bank.match_sensors(gesture)]
        try:
            if not matching_banks:
                raise ValueError("no layer reads the channels of '%s'" % gesture.label)
            matching_banks[0].add_gesture(gesture)
        except ValueError:
            if gesture is new_gesture:
                raise
            unused_labels.append(gesture.label)
        for index in range(len(gesture.sensors[0].takes) if gesture is new_gesture else 0):
            predicted_label = matching_banks[0].classify(gesture, index)
            if predicted_label != gesture.label:
                raise ValueError(
                    "take %d of '%s' is too like '%s'; choose another movement"
                    % (index + 1, gesture.label, predicted_label or "rest")
                )
    for bank in banks:
        bank.allocate()
    return banks, unused_labels


def apply_gestures(
    recognizer: "Recognizer", gestures: Iterable[TaughtGesture], new_gesture: "TaughtGesture | None" = None
) -> list[str]:
    """Replace the taught gestures in RAM, without storing them. Return the labels that this model cannot use.

    `new_gesture`, which is one of `gestures`, must be usable and distinguishable from the other gestures.
    """
    banks, unused_labels = _build_banks(recognizer, gestures, new_gesture)
    for bank in banks:
        bank.commit()
    return unused_labels


def restore(recognizer: "Recognizer", directory: str) -> list[str]:
    """Apply the stored gestures after the self-test. Return the labels that the model cannot use; they stay stored."""
    return apply_gestures(recognizer, load_gestures(directory))


def _replace_gesture(directory: str, label: str, new_gesture: "TaughtGesture | None") -> Iterator[TaughtGesture]:
    for gesture in load_gestures(directory):
        if gesture.label != label:
            yield gesture
    if new_gesture:
        yield new_gesture


def _update_gesture(recognizer: "Recognizer", directory: str, label: str, new_gesture: "TaughtGesture | None") -> None:
    banks = _build_banks(recognizer, _replace_gesture(directory, label, new_gesture), new_gesture)[0]
    save_gestures(directory, _replace_gesture(directory, label, new_gesture))
    for bank in banks:
        bank.commit()


def teach(
    recognizer: "Recognizer", directory: str, label: str, takes: Sequence[Sequence[int]], layer: "str | None" = None
) -> None:
    """Recognise `label` from now on, and store it in `directory`. Teaching a label again replaces its takes."""
    _update_gesture(recognizer, directory, label, create_gesture(recognizer.image, label, takes, layer))


def forget(recognizer: "Recognizer", directory: str, label: str) -> None:
    """Remove the taught gesture `label` from the recogniser and from the store in `directory`."""
    if label not in [gesture.label for gesture in load_gestures(directory)]:
        raise ValueError("'%s' was not taught" % label)
    _update_gesture(recognizer, directory, label, None)
