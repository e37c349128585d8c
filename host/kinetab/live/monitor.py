"""Monitors a model on a board: its events, scores and health. A key saves recent samples as training data."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from kinetab.data.types import Span
from kinetab.errors import KinetabError
from kinetab.link.replies import StepReport
from kinetab.link.rpc import SessionLostError
from kinetab.live.board_source import BoardSource, LiveConnection
from kinetab.live.dataset_writer import DatasetWriter, SavedTake
from kinetab.live.keyboard import NO_LABEL_KEYS, KeyReader, assign_label_keys
from kinetab.live.recorder import DISPLAY_SECONDS
from kinetab.live.sample_buffer import EndOfStream
from kinetab.model.model import Model
from kinetab.streaming.events import Event, EventDecoder
from kinetab_runtime.layout import (
    EVENT_LABEL,
    EVENT_LAYER,
    MAX_SCORE,
    STATUS_LABEL,
    STATUS_PROGRESS,
    STATUS_REPETITIONS,
    STATUS_SCORE,
)

# If a larger fraction of reports is dropped, the link is too slow for samples, and events would be lost with them.
MAX_DROPPED_FRACTION = 0.2
MIN_DROPPED_REPORTS = 10
GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class LayerStatus:
    """The current label of one layer."""

    layer: str
    label: str | None = None
    score: float = 0.0
    progress: float = 0.0  # of a gesture
    count: int | None = None  # the repetitions so far, if the layer counts them


class MonitorView(Protocol):
    def show_event(self, event: Event) -> None: ...

    def show_step(self, monitor: Monitor, report: StepReport) -> None: ...

    def show_saved_take(self, take: SavedTake) -> None: ...

    def show_message(self, message: str) -> None: ...

    def refresh(self, monitor: Monitor) -> None: ...


def fetch_running_model(connection: LiveConnection, expected_model: Model | None) -> Model:
    """Return the board's model, which must be `expected_model` if one is given. The `sim` port is flashed with it."""
    board, playback = connection.board, connection.playback
    if playback and expected_model:
        board.flash(expected_model)
    hello = board.perform_handshake()
    if expected_model and not hello.is_running(expected_model):
        raise KinetabError("the board runs another model; flash this one first, or omit it to watch the board's")
    model = board.model()
    if model is None:
        remedy = "name one, as in `kinetab monitor MODEL.ktab --port sim`" if playback else "flash one first"
        raise KinetabError(f"{hello.problem or 'the board has no model'}; {remedy}")
    if playback:
        playback.prepare_for_model(model)
    return model


class Monitor:
    """Times are seconds since the board started the model."""

    def __init__(self, connection: LiveConnection, model: Model, view: MonitorView) -> None:
        self._connection, self._view = connection, view
        self._start_monitoring(model)

    def _start_monitoring(self, model: Model) -> None:
        self.model = model
        self.source = BoardSource(self._connection, model.sensors, model.step)
        self.statuses = [LayerStatus(layer.name) for layer in model.layers]
        self.time = 0.0
        self._decoder = EventDecoder(model)
        self._problem = self._handler_error = ""

    @property
    def load(self) -> float:
        """The fraction of the last step in which the board was awake, from reading the sensors to the handler."""
        return self.source.health.last_step_us / 1e6 / float(self.model.step)

    @property
    def peak_load(self) -> float:
        return self.source.health.max_step_us / 1e6 / float(self.model.step)

    def _decode_statuses(self, report: StepReport) -> Iterator[LayerStatus]:
        for layer, row in zip(self.model.layers, report.status.tolist(), strict=True):
            label = layer.labels[row[STATUS_LABEL] - 1] if row[STATUS_LABEL] else None
            progress = row[STATUS_PROGRESS] / MAX_SCORE if layer.kind == "gestures" else 0.0
            count = row[STATUS_REPETITIONS] if layer.has_counts else None
            yield LayerStatus(layer.name, label, row[STATUS_SCORE] / MAX_SCORE, progress, count)

    def _has_known_labels(self, report: StepReport) -> bool:
        label_counts = [len(layer.labels) for layer in self.model.layers]
        reported_labels = [(record[EVENT_LAYER], record[EVENT_LABEL]) for record in report.get_event_records(0)]
        reported_labels += enumerate((report.status[:, STATUS_LABEL] - 1).tolist())
        return all(label < label_counts[layer] for layer, label in reported_labels)

    def _process_report(self, report: StepReport) -> None:
        if not self._has_known_labels(report):
            raise SessionLostError("the board has been taught a gesture")
        self.time = float(report.step * self.model.step)
        self.statuses = list(self._decode_statuses(report))
        self._view.show_step(self, report)
        for record in report.get_event_records(report.step * self.model.image.step_ticks):
            self._view.show_event(self._decoder.decode(record))

    def poll(self) -> None:
        try:
            for report in self.source.poll():
                self._process_report(report)
        except SessionLostError as error:
            self._view.show_message(f"{error}; connecting again")
            self._start_monitoring(fetch_running_model(self._connection, None))
        source = self.source
        if source.problem and source.problem != self._problem:
            self._view.show_message(source.problem)
        self._problem = source.problem
        if source.health.handler_error not in ("", self._handler_error):
            self._view.show_message(f"the event handler raised {source.health.handler_error}")
        self._handler_error = source.health.handler_error
        max_dropped = max(MIN_DROPPED_REPORTS, MAX_DROPPED_FRACTION * source.buffer.now / source.buffer.step)
        if source.with_blocks and source.health.dropped_reports > max_dropped:
            self._view.show_message("the serial line is too slow for the signals, so only events and scores are shown")
            source.start_listening(with_blocks=False)
        self._view.refresh(self)

    def save_recent_samples(self, writer: DatasetWriter, label: str | None, seconds: float) -> None:
        """Save the last `seconds` as a take. A failure is shown and does not stop the monitor."""
        now = self.source.buffer.now
        spans = [Span(now - seconds, now, label)] if label else []
        try:
            take = writer.save_take(self.source, label or "background", now - seconds, now, spans)
        except KinetabError as error:
            self._view.show_message(str(error))
            return
        if take:
            self._view.show_saved_take(take)
        else:
            self._view.show_message(f"nothing was saved: no samples came in the last {seconds:g} s")

    def run_until_stopped(
        self, read_key: KeyReader, writer: DatasetWriter, labels: Sequence[str], seconds: float, duration: float | None
    ) -> None:
        labels_by_key = assign_label_keys(labels)
        duration = duration or math.inf
        # A board whose sensors are absent sends no steps to count.
        deadline = math.inf if self._connection.playback else time.monotonic() + duration + GRACE_SECONDS
        with suppress(EndOfStream):
            while self.source.buffer.now < duration and time.monotonic() < deadline:
                self.poll()
                key = read_key()
                if key in labels_by_key or key == NO_LABEL_KEYS[0]:
                    self.save_recent_samples(writer, labels_by_key.get(key), seconds)
                self.source.buffer.discard_before(self.source.buffer.now - max(seconds, DISPLAY_SECONDS))
