"""Classification of each labelled span in isolation."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.data.types import Span
from kinetab.model.model import Model
from kinetab.scoring.states import NO_LABEL, Confusion, SampleTimes
from kinetab.streaming.recognizer import BlockRecognizer, recognise_counts


def classify_clip(
    model: Model, recognizer: BlockRecognizer, layer_index: int, counts: Sequence[NDArray[np.int16]]
) -> str:
    """Return the clip label of a gestures layer, or the state with the longest total duration."""
    layer, events = model.layers[layer_index], recognise_counts(model, counts, recognizer=recognizer)
    if layer.kind == "gestures":
        label_index = recognizer.get_clip_label(layer_index)
        return NO_LABEL if label_index is None else layer.labels[label_index]
    durations: dict[str, float] = defaultdict(float)
    for event in events:
        if event.layer == layer.name:
            durations[event.label] += event.end - event.start
    return max(durations, key=durations.__getitem__, default=NO_LABEL)


def count_clip_confusions(
    model: Model, layer_index: int, counts: Sequence[NDArray[np.int16]], spans: Sequence[Span], start: float
) -> Confusion:
    """Classify each span. For a gestures layer, the true label of a background span is `NO_LABEL`."""
    recognizer, layer = BlockRecognizer(model), model.layers[layer_index]
    sensors = [
        (samples, SampleTimes(start, float(sensor.rate), len(samples)))
        for sensor, samples in zip(model.sensors, counts, strict=True)
    ]
    confusion: Confusion = Counter()
    for span in spans:
        clip = [samples[times.get_index(span.start) : times.get_index(span.end)] for samples, times in sensors]
        true_label = NO_LABEL if layer.kind == "gestures" and span.label not in layer.labels else span.label
        confusion[true_label, classify_clip(model, recognizer, layer_index, clip)] += 1
    return confusion
