"""Parses the payloads of a board's replies."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.link.bundle import Features, parse_stamp_features
from kinetab.model.model import Model
from kinetab.streaming.events import EventRecord
from kinetab_runtime.framing import HEALTH_FIELDS, HELLO_FIELDS, REPORT_FIELDS
from kinetab_runtime.layout import EVENT_WORDS, QUEUE_OFFSET, STATUS_OFFSET, STATUS_WORDS
from kinetab_runtime.messages import PROTOCOL_VERSION


@dataclass(frozen=True)
class HelloReply:
    hosted: bool = False  # whether a host started the firmware through the REPL, instead of main.py
    model_checksum: int = 0
    model_size: int = 0  # zero if no model is running
    available_heap_bytes: int = 0  # for a new model, after the running one is freed
    digest: str = ""  # of the runtime's sources
    build: str = ""  # of the kernels; empty for the sim port
    features: Features = frozenset()  # the installed kernels and drivers
    problem: str = ""  # why the newest model is not running

    @staticmethod
    def parse(reply: bytes) -> HelloReply:
        if reply[:1] != bytes([PROTOCOL_VERSION]):
            return HelloReply()
        _, hosted, checksum, size, available_bytes = struct.unpack_from(HELLO_FIELDS, reply)
        stamp, _, problem = reply[struct.calcsize(HELLO_FIELDS) :].decode(errors="replace").partition("\n")
        digest, build, *_ = f"{stamp} ".split(" ")
        features = parse_stamp_features(stamp)
        return HelloReply(bool(hosted), checksum, size, available_bytes, digest, build, features, problem)

    @property
    def model_id(self) -> str | None:
        """The `Model.id` of the running model."""
        return f"{self.model_checksum:08x}" if self.model_size else None

    def is_running(self, model: Model) -> bool:
        return (self.model_checksum, self.model_size) == (model.image.checksum, model.image.size)


@dataclass(frozen=True)
class HealthReply:
    """The counters start with the model or the recording, and wrap at 2**29."""

    steps: int
    lost_steps: int  # to overruns and faults
    sensor_errors: int
    dropped_reports: int  # because the host did not fetch them in time
    free_heap: int
    last_step_us: int  # awake time from the sensors to the handler
    max_step_us: int
    handler_errors: int  # exceptions that the application's handler raised
    handler_error: str  # the last of them
    problem: str  # why the sensors or the newest model do not run

    @staticmethod
    def parse(reply: bytes) -> HealthReply:
        texts = reply[struct.calcsize(HEALTH_FIELDS) :].decode(errors="replace").split("\n", 1)
        fields: tuple[Any, ...] = (*struct.unpack_from(HEALTH_FIELDS, reply), *texts)
        return HealthReply(*fields)


@dataclass(frozen=True)
class StepReport:
    """The board's state after one step, or after the flush that a gap caused."""

    step: int  # the number of elapsed steps, including lost ones
    block: NDArray[np.int16]  # empty for a flush, and if the listener did not request blocks
    bus: NDArray[np.int32]  # empty without a model

    @property
    def status(self) -> NDArray[np.int32]:
        """One row per layer, with the STATUS_ columns of kinetab_runtime.layout."""
        return self.bus[STATUS_OFFSET : self.bus[QUEUE_OFFSET] if len(self.bus) else 0].reshape(-1, STATUS_WORDS)

    def get_event_records(self, decided: int) -> list[EventRecord]:
        """Return the step's events. `decided` is the last tick of the step, on a clock that does not wrap."""
        events = self.bus[self.bus[QUEUE_OFFSET] if len(self.bus) else 0 :].reshape(-1, EVENT_WORDS)
        return [EventRecord._make([*event, decided]) for event in events.tolist()]


def parse_reports(reply: bytes) -> Iterator[StepReport]:
    offset = 0
    while offset < len(reply):
        step, block_words, bus_words = struct.unpack_from(REPORT_FIELDS, reply, offset)
        block_offset = offset + struct.calcsize(REPORT_FIELDS)
        bus_offset = block_offset + 2 * block_words
        offset = bus_offset + 4 * bus_words
        yield StepReport(
            step, np.frombuffer(reply[block_offset:bus_offset], "<i2"), np.frombuffer(reply[bus_offset:offset], "<i4")
        )
