"""Assembles `record` and `monitor` from a sample source, the keyboard and a view."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace

from kinetab.data import load_dataset
from kinetab.data.types import Signal
from kinetab.data.writing import add_take, prepare_dataset_directory
from kinetab.demo import SHOULDER_WATCH
from kinetab.errors import KinetabError, Parameter
from kinetab.link.rpc import SessionLostError
from kinetab.live.board_source import PortOptions, start_sampling
from kinetab.live.dataset_writer import DatasetWriter, SavedTake
from kinetab.live.keyboard import assign_label_keys, open_keyboard, require_key_per_label
from kinetab.live.line_source import open_line_source
from kinetab.live.monitor import Monitor, MonitorView, fetch_running_model
from kinetab.live.plain_output import JsonLinesView, PlainPrompter, format_sensors, print_message, print_takes
from kinetab.live.recorder import Prompter, TakeRecorder
from kinetab.live.sample_buffer import LiveSource
from kinetab.log import log_warning
from kinetab.model.model import Model
lazy from kinetab.live.screen import MonitorScreen, RecordScreen, open_live_display
lazy from kinetab.teaching import taught_dataset
lazy from kinetab.training.trainer import train

DEFAULT_TAKE_SECONDS = 2.0
MAX_TAKE_SECONDS = 600


@dataclass(frozen=True)
class SamplingOptions:
    channels: Sequence[str]
    rate: float | None
    range_g: float | None
    lines: bool
    baud: int
    units: str | None

    @contextmanager
    def open_source(self, port: PortOptions) -> Iterator[LiveSource]:
        if self.lines and (port.is_sim or port.play or self.range_g):
            raise KinetabError(
                t"{Parameter('lines')} reads a real serial port, so omit "
                t"{Parameter('port', 'sim')}, {Parameter('play')} and {Parameter('range')}"
            )
        if self.lines:
            print_message("reading lines to detect their format and rate")
            with open_line_source(port.name, self.baud, self.channels, self.units, self.rate) as source:
                yield source
        elif self.units and not port.play:
            raise KinetabError(
                t"a board reports its units; {Parameter('units')} is for {Parameter('lines')} and {Parameter('play')}"
            )
        else:
            with port.connect() as connection:
                yield start_sampling(connection, self.channels, self.rate, self.range_g)


@dataclass(frozen=True)
class RecordingPlan:
    labels: Sequence[str]
    takes: int
    seconds: float | None
    countdown: float
    continuous: bool

    def __post_init__(self) -> None:
        if self.takes < 1:
            raise KinetabError(t"{Parameter('takes')} must be at least 1, not {self.takes}")
        if self.continuous:
            require_key_per_label(self.labels)
        elif self.labels and (self.seconds or 0) > MAX_TAKE_SECONDS:
            raise KinetabError(
                t"a prompted take lasts at most {MAX_TAKE_SECONDS} s; use {Parameter('continuous', True)}"
            )

    def execute(self, recorder: TakeRecorder) -> None:
        if self.labels and not self.continuous:
            recorder.record_prompted(self.labels, self.takes, self.seconds or DEFAULT_TAKE_SECONDS, self.countdown)
        else:
            recorder.record_continuous(self.labels, self.seconds)


def _has_channel_without_unit(signal: Signal) -> bool:
    return any(not unit and name != "audio" for name, unit in zip(signal.channels, signal.units, strict=True))


def record_takes(port: PortOptions, options: SamplingOptions, plan: RecordingPlan, writer: DatasetWriter) -> None:
    with ExitStack() as stack:
        source = stack.enter_context(options.open_source(port))
        prepare_dataset_directory(writer.directory)
        print_message(f"recording {format_sensors(source)}")
        if any(map(_has_channel_without_unit, source.buffer.signal_formats)):
            log_warning(t"some channels have no unit; pass {Parameter('units')} if a board is to read them itself")
        read_key = stack.enter_context(open_keyboard())
        prompter: Prompter = PlainPrompter(source)
        with ExitStack() as display_stack:
            if sys.stderr.isatty():
                prompter = RecordScreen(display_stack.enter_context(open_live_display(full_screen=False)), source)
            recorder = TakeRecorder(source, writer, read_key, prompter)
            try:
                plan.execute(recorder)
            except SessionLostError as error:
                raise KinetabError(
                    t"{error}; check the cable and record again ({recorder.format_summary()})"
                ) from error
        if source.problem and not recorder.takes:
            raise KinetabError(f"nothing was recorded: {source.problem}")
        print_message(recorder.format_summary())


def save_taught_takes(port: PortOptions, writer: DatasetWriter) -> None:
    with port.connect() as connection:
        recordings = taught_dataset(connection.board.taught()).recordings
    if not recordings:
        raise KinetabError(t"no gesture has been taught on this board; record takes with {Parameter('labels')}")
    for recording in recordings:
        label = recording.spans[0].label
        path = add_take(writer.directory, replace(recording, name=label, subject=writer.subject))
        print_takes([SavedTake(path, recording.end, (label,), ())])


def monitor_board(
    port: PortOptions,
    model: Model | None,
    writer: DatasetWriter,
    *,
    labels: Sequence[str] = (),
    seconds: float = 3.0,
    duration: float | None = None,
    as_json: bool = False,
    samples: bool = False,
) -> None:
    require_key_per_label(labels)
    if port.name == "sim" and not port.play and model is None:
        print_message("training the demo's model, for the sim port to run")
        model = train(load_dataset(SHOULDER_WATCH / "train"))
    with ExitStack() as stack:
        connection = stack.enter_context(port.connect())
        model = fetch_running_model(connection, model)
        labels = labels or [label for layer in model.layers for label in layer.labels]
        read_key = stack.enter_context(open_keyboard())
        view: MonitorView = JsonLinesView(samples)
        if sys.stdout.isatty() and not (as_json or samples):
            takes: list[SavedTake] = []
            stack.callback(print_takes, takes)  # runs after the screen is closed
            live = stack.enter_context(open_live_display(full_screen=True))
            view = MonitorScreen(live, assign_label_keys(labels), seconds, writer.directory, takes)
        Monitor(connection, model, view).run_until_stopped(read_key, writer, labels, seconds, duration)
