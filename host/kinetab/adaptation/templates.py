"""Adaptation of `dtw` layers: the wearer's takes become templates, in place of each label's lowest-ranked ones."""

from array import array
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.adaptation.validation import TOO_LITTLE_DATA, HeldOutError, LayerAdaptation, select_strength
from kinetab.compile.dtw import join_dtw_templates, split_dtw_templates
from kinetab.compile.image import compile_image
from kinetab.errors import KinetabError
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.scoring.states import SampleTimes
from kinetab.streaming.recognizer import BlockRecognizer, recognise_counts
from kinetab.teaching import compile_with_gestures
from kinetab.training.task import QuantisedRecording
from kinetab_runtime.kernels import dtw
from kinetab_runtime.teach_store import SensorTakes, TaughtGesture
from kinetab_runtime.teach_templates import compute_rate_millihertz

MAX_TEMPLATES_PER_LABEL = 3

type _Take = Sequence[NDArray[np.int16]]  # the counts of each sensor


def _create_gesture(model: Model, label: str, take: _Take) -> TaughtGesture:
    sensor_takes = [
        SensorTakes(compute_rate_millihertz(model.image, sensor), sensor.channels, [array("h", counts.tobytes())])
        for sensor, counts in zip(model.image.sensors, take, strict=True)
    ]
    return TaughtGesture(label, sensor_takes)


def _replace_templates(model: Model, takes: Mapping[str, Sequence[_Take]]) -> Model:
    """`model` has one layer. A take without usable motion is left out, and each label keeps one trained template."""
    (layer,) = model.layers
    trained_count = layer.stages[-1].get_word(dtw.TEMPLATE_COUNT)
    for label, label_takes in takes.items():
        model = compile_with_gestures(
            model, [_create_gesture(model, label, take) for take in label_takes[:MAX_TEMPLATES_PER_LABEL]]
        )
    headers, cells = split_dtw_templates(stage := model.layers[0].stages[-1])
    is_kept = np.ones(len(headers), np.bool)
    for label_index in headers[trained_count:, dtw.LABEL]:
        trained = np.flatnonzero((headers[:, dtw.LABEL] == label_index) & is_kept)
        is_kept[trained[trained < trained_count][1:][-1:]] = False
    kept = np.flatnonzero(is_kept).tolist()
    stage = join_dtw_templates(stage, headers[kept], [cells[index] for index in kept])
    names = dict(enumerate(layer.notes.get("reasons", [])[:trained_count]))
    notes = {**layer.notes, "reasons": [names.get(index, "the wearer's template") for index in kept]}
    return Model(
        compile_image(model.sensors, [replace(layer, stages=(*layer.stages[:-1], stage), notes=notes)], model.step)
    )


def _count_errors(model: Model, takes: Mapping[str, Sequence[_Take]]) -> int:
    """Count the takes that do not give exactly one event, with their label."""
    recognizer = BlockRecognizer(model)
    return sum(
        [event.label for event in recognise_counts(model, take, recognizer=recognizer)] != [label]
        for label, label_takes in takes.items()
        for take in label_takes
    )


def adapt_templates(model: Model, layer: Layer, recordings: Sequence[QuantisedRecording]) -> LayerAdaptation:
    takes: dict[str, list[_Take]] = defaultdict(list)
    for recording in recordings:
        sensors = [
            (rows, SampleTimes(0, float(sensor.rate), len(rows)))
            for rows, sensor in zip(recording.counts, model.sensors, strict=True)
        ]
        for span in recording.spans:
            if span.label in layer.labels:
                takes[span.label].append(
                    [rows[times.get_index(span.start) : times.get_index(span.end)] for rows, times in sensors]
                )
    folds = [{label: label_takes[fold::2] for label, label_takes in takes.items()} for fold in (0, 1)]
    if not any(folds[1].values()):
        raise KinetabError(TOO_LITTLE_DATA)
    original = Model(compile_image(model.sensors, [layer], model.step))
    take_count = sum(map(len, takes.values()))
    before = _count_errors(original, takes) / take_count
    after = (
        sum(_count_errors(_replace_templates(original, folds[1 - fold]), folds[fold]) for fold in (0, 1)) / take_count
    )
    if not select_strength({0: HeldOutError(before, before), 1: HeldOutError(after, after)}):
        return LayerAdaptation(layer, False, before, before)
    return LayerAdaptation(_replace_templates(original, takes).layers[0], True, before, after)
