"""The part of `Board` that the RPC server and the teaching code use. Only type checkers import this module."""

from array import array
from collections.abc import Callable
from typing import Protocol

from kinetab_board.event_log import EventLog
from kinetab_board.sampler import BlockSource, Sampler
from kinetab_board.system import System
from kinetab_runtime.messages import CHECK_IF_SAMPLING
from kinetab_runtime.recognizer import Recognizer


class BoardInterface(Protocol):
    system: System
    directory: str
    recognizer: Recognizer | None
    sampler: Sampler | None
    slot: int | None
    problem: str
    warning: str
    handler_errors: int
    handler_error: str
    hosted: bool
    model_bytes: int
    last_step_us: int
    max_step_us: int
    plan_recording: "Callable[[bytes], tuple[Callable[[], BlockSource], array[int], int, bytes]]"

    def start(self, reuse_model: bool = False) -> None: ...
    def stop(self, keep_model: bool = False) -> None: ...
    def begin_update(self, preserved_slot: int | None = None) -> int: ...
    def commit_update(self, slot: int, sensor_check: int = CHECK_IF_SAMPLING) -> None: ...
    def open_event_log(self) -> EventLog: ...
    def has_gestures(self) -> bool: ...
    def seconds(self, ticks: int) -> float: ...
    def emit_events(self, sampler: Sampler, count: int, flush_step: int | None = None) -> None: ...
