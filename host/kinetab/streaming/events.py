"""Decodes the runtime's event records, from the host or from a board, into the events that users see."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from kinetab.model.model import Model
from kinetab.streaming._decoding import RecordDecoder


class EventRecord(NamedTuple):
    """An event's words on the bus, and the unwrapped tick at which it was emitted (`decided`)."""

    kind: int
    layer: int
    label: int
    start: int
    end: int
    score: int
    reason: int
    subject: int
    decided: int


@dataclass(slots=True, unsafe_hash=True)  # not frozen, which would make one four times as slow to create
class Event:
    """Times are in seconds. A state or a fluent is emitted with `ongoing` set, and again when it has ended."""

    start: float
    end: float
    label: str
    layer: str
    score: float
    decided: float
    reason: str = ""
    end_reason: str = ""
    ongoing: bool = False
    count: int | None = None  # the repetitions from start to end, if the layer counts them


def _index_names(names: Any) -> dict[int, str]:
    return dict(enumerate(map(str, names))) if isinstance(names, list) else {}


class _LayerNames(NamedTuple):
    name: str
    labels: tuple[str, ...]
    reasons: dict[int, str]
    subjects: dict[int, str]
    has_end_reasons: bool
    has_counts: bool


class EventDecoder:
    """Unwraps times, looks up the names of labels and reasons, and pairs each END with its BEGIN."""

    def __init__(self, model: Model, origin: float = 0.0) -> None:
        layers = []
        for layer in model.layers:
            reasons, subjects = _index_names(layer.notes.get("reasons")), _index_names(layer.notes.get("subjects"))
            layers.append(
                _LayerNames(layer.name, layer.labels, reasons, subjects, layer.kind == "rules", layer.has_counts)
            )
        self.decode: Callable[[EventRecord], Event] = RecordDecoder(Event, layers, model.tick, origin).decode


def select_finished_events(events: Iterable[Event], end: float) -> Iterator[Event]:
    """Yield the events that have ended, clipped to the recording's `end`, since its last block may be padded."""
    for event in events:
        if not event.ongoing and event.start < end:
            yield event if event.end <= end else replace(event, end=end)
