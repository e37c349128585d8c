"""Changing a gestures layer's `min_score` without training, to trade recall against false alarms."""

import importlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from pydantic import Field
lazy from scipy.special import gammaincinv

from kinetab.compile.image import compile_image
from kinetab.data.conform import conform_recording
from kinetab.data.loading import load_dataset
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, Parameter, require_known
from kinetab.formatting import format_count, format_duration, format_table
from kinetab.log import log_warning
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.model.provenance import find_training_recordings
from kinetab.progress import show_progress
from kinetab.scoring.thresholds import ThresholdSweep
from kinetab.streaming.recognizer import recognise_counts
from kinetab.validation import Schema, validate_parameters
from kinetab_runtime.layout import MAX_SCORE, OWN

CONFIDENCE = 0.95
TABLE_MIN_SCORES = [tenths / 10 for tenths in range(10)]


class _TuningOptions(Schema):
    max_false_alarms: float | None = Field(ge=0)
    min_score: float | None = Field(ge=0, le=1)


@dataclass(frozen=True)
class TuningResult:
    model: Model
    layer: str
    min_score: float
    previous_min_score: float
    sweep: ThresholdSweep | None = None  # None if no data set was given

    def lines(self) -> Iterator[str]:
        """Yield the change of `min_score` and, if there was a data set, a table of the trade-off."""
        yield f"Layer {self.layer}: min_score {self.previous_min_score:g} -> {self.min_score:g}"
        if self.sweep is None:
            return
        rows = []
        for min_score in sorted({*TABLE_MIN_SCORES, self.previous_min_score, self.min_score}):
            score = self.sweep.compute_score(min_score)
            summary = score.summarise()
            marker = "*" if min_score == self.min_score else "-" if min_score == self.previous_min_score else " "
            recall = f"{summary['recall']:.3f}" if score.spans else None
            false_alarms = [summary["false_alarms"], f"{summary['false_alarms_per_hour']:.1f}"]
            rows.append([f"{marker} {min_score:g}", recall, *false_alarms])
        yield ""
        yield from format_table(["  min_score", "recall", "false alarms", "per hour"], rows)
        yield ""
        gestures = format_count(score.spans.total(), "gesture")
        yield f"* new   - previous   measured on {format_duration(score.seconds)} with {gestures}"


def _select_layer(model: Model, name: str | None) -> Layer:
    layers = {layer.name: layer for layer in model.layers}
    gesture_layers = [layer for layer in model.layers if layer.kind == "gestures"]
    if name is not None:
        require_known("layer", name, layers)
        if layers[name].kind != "gestures":
            raise KinetabError(t"{Parameter('layer', name)} is a {layers[name].kind} layer, which has no threshold")
        return layers[name]
    if not gesture_layers:
        raise KinetabError("the model has no gestures layer, and only gestures layers have a threshold to tune")
    if len(gesture_layers) > 1:
        names = " or ".join(layer.name for layer in gesture_layers)
        raise KinetabError(t"the model has several gestures layers; select {names} with {Parameter('layer')}")
    return gesture_layers[0]


def _get_min_score_index(layer: Layer) -> int:
    """Return the index of the threshold in the words of the layer's last stage, which emits the events."""
    return int(importlib.import_module(f"kinetab_runtime.kernels.{layer.stages[-1].kind}").MIN_SCORE) - OWN


def _set_min_score(model: Model, layer: Layer, min_score: float) -> Model:
    words = layer.stages[-1].words.copy()
    words[_get_min_score_index(layer)] = round(min_score * MAX_SCORE)
    tuned_layer = replace(layer, stages=(*layer.stages[:-1], replace(layer.stages[-1], words=words)))
    provenance = model.provenance
    if provenance:
        tuned = {**provenance.settings.get("tuned_min_score", {}), layer.name: min_score}
        provenance = replace(provenance, settings={**provenance.settings, "tuned_min_score": tuned})
    layers = [tuned_layer if other is layer else other for other in model.layers]
    return Model(compile_image(model.sensors, layers, model.step, provenance))


def _run_without_threshold(model: Model, layer: Layer, dataset: DataSet) -> ThresholdSweep:
    unfiltered_model, events = _set_min_score(model, layer, 0), []
    with show_progress("Running", len(dataset.recordings)) as advance:
        for recording in dataset.recordings:
            counts = conform_recording(recording, model.sensors, allow_absent=len(model.sensors) > 1)
            all_events = recognise_counts(unfiltered_model, counts, recording.start)
            events.append([event for event in all_events if event.layer == layer.name])
            advance(1)
    return ThresholdSweep(layer.labels, dataset.recordings, events)


def _find_min_score(sweep: ThresholdSweep, max_false_alarms: float) -> float:
    """Return the lowest threshold that meets the limit, and warn if the data is too short to confirm the limit."""
    limit = Parameter("max_false_alarms", max_false_alarms)
    min_score = sweep.find_lowest_min_score(max_false_alarms, [count / MAX_SCORE for count in range(MAX_SCORE + 1)])
    score = None if min_score is None else sweep.compute_score(min_score)
    if min_score is None or score is None or (score.spans and not score.hits):
        raise KinetabError(
            t"no threshold meets {limit} and still detects a gesture; raise the limit, check that every gesture in "
            t"the data is labelled, or train with the false alarms as background"
        )
    # The upper confidence limit of a Poisson mean, given an observed count k, is the inverse of P(k + 1, mean).
    min_expected_count = float(gammaincinv(1, CONFIDENCE))
    if max_false_alarms * score.seconds / 3600 < min_expected_count:
        upper_rate = float(gammaincinv(score.false_alarms.total() + 1, CONFIDENCE)) * 3600 / score.seconds
        remedy = "no recording can confirm a rate of 0"
        if max_false_alarms:
            remedy = f"at least {format_duration(min_expected_count * 3600 / max_false_alarms)} are needed"
        log_warning(
            t"{format_duration(score.seconds)} of data is too short to confirm {limit}: the true rate may be up to "
            t"{upper_rate:.1f} per hour ({CONFIDENCE:.0%} confidence), and {remedy}"
        )
    return min_score


def tune(
    model: Model,
    dataset: DataSet | str | os.PathLike[str] | None = None,
    *,
    max_false_alarms: float | None = None,
    min_score: float | None = None,
    layer: str | None = None,
) -> TuningResult:
    """Set a gestures layer's threshold. The result's `model` is the new model, and `lines()` shows the trade-off.

    Pass either `min_score`, or `max_false_alarms` per hour and a `dataset`, on which the threshold with the best recall
    within that limit is chosen. `layer` is required only if the model has several gestures layers.
    """
    options = validate_parameters(_TuningOptions, {"max_false_alarms": max_false_alarms, "min_score": min_score})
    if (max_false_alarms is None) == (min_score is None):
        raise KinetabError(t"pass either {Parameter('max_false_alarms')} or {Parameter('min_score')}")
    target = _select_layer(model, layer)
    sweep = None
    if dataset is not None:
        dataset = load_dataset(dataset, require_labels=False)
        if find_training_recordings(model.provenance, dataset):
            log_warning("the data includes the model's training data, so new recordings will give worse results")
        if not set(target.labels) & set(dataset.labels):
            log_warning("the data has no labelled gestures, so every event is a false alarm and the recall is unknown")
        sweep = _run_without_threshold(model, target, dataset)
    if options.min_score is not None:
        new_min_score = round(options.min_score * MAX_SCORE) / MAX_SCORE
    elif sweep is not None:
        new_min_score = _find_min_score(sweep, options.max_false_alarms or 0)
    else:
        raise KinetabError(t"{Parameter('max_false_alarms')} requires a data set on which to count the false alarms")
    previous_min_score = int(target.stages[-1].words[_get_min_score_index(target)]) / MAX_SCORE
    return TuningResult(
        _set_min_score(model, target, new_min_score), target.name, new_min_score, previous_min_score, sweep
    )
