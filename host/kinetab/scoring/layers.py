"""The score of each layer of a compiled model, streamed causally."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.data.conform import conform_recording
from kinetab.data.types import Recording, Span
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.scoring.clips import count_clip_confusions
from kinetab.scoring.gestures import GestureScore
from kinetab.scoring.states import Confusion, FluentScore, SampleTimes, StateScore, compute_accuracy
from kinetab.streaming.events import Event
from kinetab.streaming.recognizer import recognise_counts

type ModelScores = dict[str, dict[str, Any]]
"""Each layer's metrics, by layer name."""


def _nest_confusion(confusion: Confusion) -> dict[str, dict[str, int]]:
    table: dict[str, dict[str, int]] = {}
    for (true_label, predicted_label), count in sorted(confusion.items()):
        table.setdefault(true_label, {})[predicted_label] = count
    return table


class LayerScore:
    """One layer's totals over any number of recordings."""

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.clips: Confusion = Counter()
        self.stream: StateScore | GestureScore | FluentScore = StateScore()
        if layer.kind != "states":
            self.stream = GestureScore(layer.labels) if layer.kind == "gestures" else FluentScore(layer.labels)

    def add_recording(self, events: Iterable[Event], spans: Sequence[Span], times: SampleTimes) -> None:
        layer_events = [event for event in events if event.layer == self.layer.name]
        if isinstance(self.stream, GestureScore):
            self.stream.add_recording(layer_events, spans, times.sample_count / times.rate)
        else:
            self.stream.add_recording(layer_events, spans, times)

    def summarise(self) -> dict[str, Any]:
        scores: dict[str, Any] = {"kind": self.layer.kind, **self.stream.summarise()}
        if self.clips:
            scores |= {"clip_accuracy": compute_accuracy(self.clips), "clips": self.clips.total()}
        scores["by_label"] = self.stream.summarise_by_label()
        confusion = self.stream.confusion if isinstance(self.stream, StateScore) else self.clips
        return scores | {"confusion": _nest_confusion(confusion)}


def pool_scores(layer: Layer, scores: Iterable[LayerScore]) -> LayerScore:
    """Sum the scores of separate recordings or folds. All must be of layers of the same kind as `layer`."""
    total = LayerScore(layer)
    for score in scores:
        stream: Any = score.stream
        total.stream.merge(stream)
        total.clips += score.clips
    return total


def select_layer_spans(model: Model, layer: Layer, recording: Recording) -> list[Span]:
    """Return a layer's ground truth: every span, or in a model of several layers the spans with the layer's labels."""
    return [span for span in recording.spans if len(model.layers) == 1 or span.label in layer.labels]


def score_recording(model: Model, recording: Recording, totals: Sequence[LayerScore], clips: bool) -> list[Event]:
    """Add one recording to each layer's totals, and return its events."""
    counts = conform_recording(recording, model.sensors, allow_absent=len(model.sensors) > 1)
    return score_counts(model, recording, counts, totals, clips)


def score_counts(
    model: Model, recording: Recording, counts: Sequence[NDArray[np.int16]], totals: Sequence[LayerScore], clips: bool
) -> list[Event]:
    """As `score_recording`, given the counts of each of the model's sensors."""
    events = recognise_counts(model, counts, recording.start)
    rate = max(signal.rate for signal in recording.signals)
    times = SampleTimes(recording.start, rate, round((recording.end - recording.start) * rate))
    for index, (layer, total) in enumerate(zip(model.layers, totals, strict=True)):
        spans = select_layer_spans(model, layer, recording)
        total.add_recording(events, spans, times)
        if clips and layer.kind != "rules":
            total.clips += count_clip_confusions(model, index, counts, spans, recording.start)
    return events
