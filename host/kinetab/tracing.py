"""A layer's features and label scores at every frame, computed by the runtime's kernels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.compile.dtw import split_dtw_templates
from kinetab.compile.stumps import iterate_stump_features
from kinetab.contract import MISSING, UNLABELLED
from kinetab.data.conform import conform_recording
from kinetab.data.types import Recording
from kinetab.errors import KinetabError, require_known
from kinetab.frontend.base import StageInstance, run_stage, stack_frames
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab_runtime import layout
from kinetab_runtime.kernels import chain, dtw, spotter

_FEATURE_STAGES = ("windows",)  # after a layer's front ends


@dataclass(frozen=True, eq=False)
class LayerTrace:
    """Arrays with one row per frame. NaN marks a missing value."""

    times: NDArray[np.float64]  # seconds on the recording's axis: the end of the time that each frame describes
    features: NDArray[np.float32]  # [frame, feature], in the kernels' counts
    feature_names: tuple[str, ...]
    scores: NDArray[np.float32]  # [frame, label]; see `trace_layer`
    labels: tuple[str, ...]


def select_layer(model: Model, name: str | None) -> Layer:
    """Return the layer called `name`, or the first."""
    layers = {layer.name: layer for layer in model.layers}
    if name is not None:
        require_known("layer", name, layers)
    return model.layers[0] if name is None else layers[name]


def compute_stage_outputs(model: Model, layer: Layer, counts: Sequence[NDArray[np.int16]]) -> list[NDArray[np.int16]]:
    """Return the joined output of the front ends, then the output of each later stage but the decoder."""
    front_end_outputs = [
        run_stage(stage, counts[stage.sensor], int(model.sensors[stage.sensor].rate * layer.period))
        for stage in layer.stages
        if stage.sensor is not None
    ]
    outputs = [stack_frames(front_end_outputs)]
    for stage in layer.stages[len(front_end_outputs) : -1]:
        outputs.append(run_stage(stage, outputs[-1]))
    return outputs


def get_state_labels(layer: Layer) -> list[int]:
    """Return the label index of each score column that the layer's decoder reads. The background's is UNLABELLED."""
    decoder = layer.stages[-1]
    if decoder.kind == "spotter":
        state_counts = decoder.words[spotter.STATE_COUNTS_OFFSET - layout.OWN :][: len(layer.labels)]
        return [UNLABELLED, *np.repeat(np.arange(len(layer.labels)), state_counts).tolist()]
    if decoder.kind == "chain":
        return [decoder.get_word(chain.LABELS_OFFSET + state) for state in range(decoder.get_word(chain.STATE_COUNT))]
    return list(range(len(layer.labels)))  # one of two coupled layers


def _convert_counts(counts: NDArray[np.int16]) -> NDArray[np.float32]:
    return np.where(counts == MISSING, np.float32(np.nan), counts.astype(np.float32))


def reduce_by_label[Scalar: np.floating](
    scores: NDArray[Scalar], column_labels: ArrayLike, label_count: int
) -> NDArray[Scalar]:
    """Return the maximum of each label's columns."""
    reduced = np.full((label_count, len(scores)), np.nan, scores.dtype)
    np.fmax.at(reduced, np.asarray(column_labels), scores.T)
    return reduced.T


def _compute_state_scores(layer: Layer, rows: NDArray[np.int16]) -> NDArray[np.float32]:
    state_labels = get_state_labels(layer)
    scores = reduce_by_label(_convert_counts(rows[:, : len(state_labels)]), state_labels, len(layer.labels))
    scores[rows[:, 0] == MISSING] = np.nan
    return np.asarray(scores - np.fmax.reduce(scores, axis=1, keepdims=True))


def _compute_spotter_scores(layer: Layer, rows: NDArray[np.int16]) -> NDArray[np.float32]:
    scores = _convert_counts(rows)
    return reduce_by_label(scores[:, 1:] - scores[:, :1], get_state_labels(layer)[1:], len(layer.labels))


def _compute_dtw_scores(layer: Layer, rows: NDArray[np.int16]) -> NDArray[np.float32]:
    """Run the matcher one frame at a time, and read the path in the last cell of each template."""
    stage = layer.stages[-1]
    matcher = StageInstance(stage, rows.shape[1])
    headers = split_dtw_templates(stage)[0].astype(np.int64)
    last_cells = dtw.CELLS_OFFSET + 2 * np.cumsum(headers[:, dtw.LENGTH]) - 2
    bus = matcher.create_bus()
    gains = np.full((len(rows), len(headers)), np.nan, np.float32)
    for index in range(len(rows)):
        bus[layout.NOW], bus[layout.EVENT_COUNT] = index + 1, 0
        matcher.run_kernel(rows[index : index + 1], np.zeros(0, np.int16), bus)
        paths = matcher.state[last_cells]
        path_gains = (paths - dtw.PATH_BIAS) >> dtw.STAMP_BITS
        if stage.get_word(dtw.BEAM):  # a path starts with the gain of the earlier matches
            path_gains -= matcher.state[matcher.state[dtw.HISTORY] + 2 * (paths & dtw.STAMP_MASK)]
        gains[index] = np.where(paths > dtw.PATH_BIAS // 2, path_gains, np.nan)
    margins = (gains - (headers[:, dtw.THRESHOLD] << dtw.THRESHOLD_SHIFT)).astype(np.float32)
    return reduce_by_label(margins, headers[:, dtw.LABEL].tolist(), len(layer.labels))


def _select_features(layer: Layer, outputs: Sequence[NDArray[np.int16]]) -> tuple[NDArray[np.int16], tuple[str, ...]]:
    """Return the input of the layer's first learned stage. Only a CRF's image records the names of its features."""
    features = outputs[sum(stage.kind in _FEATURE_STAGES for stage in layer.stages)]
    names = []
    for stage in layer.stages:
        if stage.kind == "stumps":
            features, names = (
                features[:, [column for column, _ in iterate_stump_features(stage)]],
                layer.notes.get("reasons", []),
            )
    names = [*map(str, names), *(f"feature {index}" for index in range(len(names), features.shape[1]))]
    return features, tuple(names[: features.shape[1]])


def trace_layer(model: Model, recording: Recording, layer: str | None = None) -> LayerTrace:
    """Return the features and scores of a states or gestures layer, by default the first, before its decoder decides.

    Scores are in the image's integer units, and higher is better. For states, they are relative to the frame's best
    label. For `gesture-hmm`, a score is that of the gesture's best state, less the background's. For `dtw`, it is the
    margin by which the best match that ends at the frame exceeds its threshold.
    """
    selected = select_layer(model, layer)
    if selected.kind == "rules":
        raise KinetabError(f"layer {selected.name!r} consists of rules, which have no scores per frame; use run")
    counts = conform_recording(recording, model.sensors, allow_absent=len(model.sensors) > 1)
    outputs = compute_stage_outputs(model, selected, counts)
    decoder = selected.stages[-1]
    compute_scores = {"dtw": _compute_dtw_scores, "spotter": _compute_spotter_scores}.get(decoder.kind)
    scores = (compute_scores or _compute_state_scores)(selected, outputs[-1])
    features, feature_names = _select_features(selected, outputs)
    delay = decoder.get_word(chain.DELAY) if decoder.kind in ("chain", "coupled") else 0
    times = recording.start + (np.arange(len(scores)) + 1.0 - delay) * float(selected.period)
    return LayerTrace(times, _convert_counts(features), feature_names, scores, selected.labels)
