"""Evaluation of a model on a data set: the spans, events and score of each layer on each recording."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from kinetab.data.findings import check_read_findings
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet, Recording, Span
from kinetab.errors import KinetabError
from kinetab.formatting import format_names
from kinetab.log import log_warning
from kinetab.model.model import Model
from kinetab.model.provenance import find_training_recordings
from kinetab.progress import show_progress
from kinetab.scoring.gestures import GestureScore
from kinetab.scoring.layers import LayerScore, ModelScores, pool_scores, score_recording, select_layer_spans
from kinetab.streaming.events import Event


class _IntervalIndex[Item: (Span, Event)]:
    def __init__(self, items: Sequence[Item]) -> None:
        self._items: list[Item] = sorted(items, key=lambda item: item.start)
        self._starts = [item.start for item in self._items]
        self._max_ends = list(accumulate((item.end for item in self._items), max))

    def find_overlapping(self, query: Span | Event) -> list[Item]:
        candidates = self._items[bisect_right(self._max_ends, query.start) : bisect_left(self._starts, query.end)]
        return [item for item in candidates if item.end > query.start]


@dataclass(frozen=True)
class RecordingResult:
    """The ground truth, events and score of one layer on one recording."""

    recording: Recording
    spans: Sequence[Span]
    events: Sequence[Event]
    score: LayerScore

    @property
    def kind(self) -> str:
        return self.score.layer.kind

    def is_target(self, span: Span) -> bool:
        """Whether the layer should report `span`, which is otherwise background."""
        return self.kind == "states" or span.label in self.score.layer.labels

    def group_events_by_span(self) -> Iterator[tuple[Span, list[Event]]]:
        index = _IntervalIndex(self.events)
        return ((span, index.find_overlapping(span)) for span in self.spans)

    def group_spans_by_event(self) -> Iterator[tuple[Event, list[Span]]]:
        index = _IntervalIndex(self.spans)
        return ((event, index.find_overlapping(event)) for event in self.events)


def collect_delays(results: Sequence[RecordingResult]) -> list[float]:
    """Return seconds until the first correct decision: from the end of a gesture, or from the start of other spans."""
    delays = []
    for result in results:
        if isinstance(result.score.stream, GestureScore):
            delays += result.score.stream.delays
            continue
        for span, events in result.group_events_by_span():
            decision_times = [event.decided for event in events if event.label == span.label]
            if decision_times and decision_times[0] >= span.start:
                delays.append(decision_times[0] - span.start)
    return delays


def _validate_ground_truth(model: Model, dataset: DataSet) -> None:
    """States need labels. Gestures and rules can be scored without any, by their false alarms."""
    if not dataset.labels and all(layer.kind == "states" for layer in model.layers):
        raise KinetabError("the data set has no labels to score against; list them in labels.csv")
    require_same_spelling(model, dataset)


def require_same_spelling(model: Model, dataset: DataSet) -> None:
    """Raise if a label of `dataset` differs from one of the model's only in letter case."""
    model_labels = {label for layer in model.layers for label in layer.labels}
    spellings = {label.casefold(): label for label in model_labels - set(dataset.labels)}
    for label in dataset.labels:
        if label not in model_labels and (expected := spellings.get(label.casefold())):
            raise KinetabError(f"the data set has the label {label!r}, which the model spells {expected!r}; rename it")


def score_dataset(model: Model, dataset: DataSet, clips: bool = True) -> list[list[RecordingResult]]:
    """Return the results by recording, then by layer."""
    check_read_findings(dataset.recordings)
    _validate_ground_truth(model, dataset)
    if names := find_training_recordings(model.provenance, dataset):
        log_warning(
            f"this data set contains training data ({format_names(names, 3)}), so the scores say nothing about new "
            "data; score other recordings, or cross-validate"
        )
    results = []
    with show_progress("Scoring", len(dataset.recordings)) as advance:
        for recording in dataset.recordings:
            scores = [LayerScore(layer) for layer in model.layers]
            events = score_recording(model, recording, scores, clips)
            results.append([_create_result(model, recording, events, score) for score in scores])
            advance(1)
    return results


def _create_result(model: Model, recording: Recording, events: Sequence[Event], score: LayerScore) -> RecordingResult:
    layer_events = [event for event in events if event.layer == score.layer.name]
    return RecordingResult(recording, select_layer_spans(model, score.layer, recording), layer_events, score)


def summarise_results(model: Model, results: Sequence[Sequence[RecordingResult]]) -> ModelScores:
    dataset = DataSet(tuple(layers[0].recording for layers in results))
    flags = {"is_training_data": True} if find_training_recordings(model.provenance, dataset) else {}
    return {
        layer.name: pool_scores(layer, (layers[index].score for layers in results)).summarise() | flags
        for index, layer in enumerate(model.layers)
    }


def evaluate(model: Model, dataset: DatasetLike, *, clips: bool = True) -> ModelScores:
    """Stream every recording through the model and, unless `clips` is false, classify each labelled span alone."""
    return summarise_results(model, score_dataset(model, load_dataset(dataset, require_labels=False), clips))
