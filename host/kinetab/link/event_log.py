"""Reads and configures a board's event log. kinetab_board.event_log writes it."""

import struct
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import groupby
from operator import itemgetter

from kinetab.errors import KinetabError, Parameter
from kinetab.link.rpc import RequestFailedError
from kinetab.log import log_warning
from kinetab_runtime import messages
from kinetab_runtime.framing import FrameParser
from kinetab_runtime.layout import BEGIN, COMPLETE, END, MAX_SCORE

DEFAULT_LOG_BYTES = 65536
MIN_LOG_BYTES = 8192  # a segment must hold a full write buffer
MAX_LOG_BYTES = 1 << 22
MAX_RECORD_BYTES = 1024
_EVENT_FIELDS = struct.Struct("<qqHIBB")
_UNIX_EPOCH = datetime.fromtimestamp(0, UTC)

type _Frame = tuple[int, int, bytes]  # kind, session id and payload


@dataclass
class LoggedEvent:
    """`start` and `end` are None if the real time of the session is unknown."""

    start: datetime | None
    end: datetime | None  # also None if the event has not ended, or was cut off by a restart
    duration: float | None  # seconds
    label: str
    layer: str
    score: float
    session: int  # counts the board's restarts within the log, from 1
    uptime: float  # seconds from the start of the session to the start of the event
    count: int  # repetitions, or 0 if the layer does not count them
    subject: int  # the code of a rule's entities, or 0


class EventLogClient:
    """The log of a connected board, as `BoardClient.event_log`. Each operation tells the board the time."""

    def __init__(self, open_session: Callable[[bool], bool], send_request: Callable[[int, bytes], bytes]) -> None:
        self._open_session = open_session
        self._send_request = send_request

    def _send_operation(self, operation: int, argument: int, offset: int = 0) -> bytes:
        return self._send_request(messages.LOG, struct.pack("<BqI", operation, argument, offset))

    def _synchronise_clock(self) -> tuple[int, list[int]]:
        """Return the log's size limit, which is 0 if it is stopped, and the numbers of its segments."""
        if not self._open_session(False):
            return 0, []
        reply = self._send_operation(messages.LOG_SYNCHRONISE, time.time_ns() // 1_000_000)
        max_bytes, *segments = (number for (number,) in struct.iter_unpack("<I", reply))
        return max_bytes, segments

    def start(self, size: int = DEFAULT_LOG_BYTES) -> None:
        """Log events from now on, also after a restart, in at most `size` bytes."""
        if not MIN_LOG_BYTES <= size <= MAX_LOG_BYTES:
            raise KinetabError(t"{Parameter('size')} must be from {MIN_LOG_BYTES} to {MAX_LOG_BYTES} bytes, not {size}")
        self._open_session(True)
        try:
            self._send_operation(messages.LOG_CONFIGURE, size)
        except RequestFailedError as error:
            raise KinetabError(t"cannot start the log: {error}; pass a smaller {Parameter('size')}") from error
        self._synchronise_clock()

    def stop(self) -> None:
        """Stop logging. The logged events are kept."""
        if self._synchronise_clock()[0]:
            self._send_operation(messages.LOG_CONFIGURE, 0)

    def clear(self) -> None:
        """Delete the logged events."""
        if segments := self._synchronise_clock()[1]:
            self._send_operation(messages.LOG_CLEAR, segments[-1])

    def read(self) -> list[LoggedEvent]:
        """Return the logged events, oldest first."""
        max_bytes, segments = self._synchronise_clock()
        if not max_bytes and not segments:
            raise KinetabError(t"this board has no event log; start one with {Parameter('start', True)}")
        data = bytearray()
        for segment in segments:
            segment_start = len(data)
            while chunk := self._send_operation(messages.LOG_READ, segment, len(data) - segment_start):
                data += chunk
                if len(data) > 2 * MAX_LOG_BYTES:
                    raise KinetabError(f"the board's log exceeds the limit of {MAX_LOG_BYTES} bytes")
        return parse_event_log(data)


def parse_event_log(data: Iterable[int]) -> list[LoggedEvent]:
    """Parse the concatenated segments of a log. Corrupt records are skipped."""
    frames = filter(None, map(FrameParser(MAX_RECORD_BYTES).feed, data))
    sessions = [list(session_frames) for _, session_frames in groupby(frames, itemgetter(1))]
    return [event for number, frames in enumerate(sessions, 1) for event in _parse_session(number, frames)]


def _parse_session(session: int, frames: list[_Frame]) -> Iterator[LoggedEvent]:
    # The host's clock is preferred, since tools such as Thonny set a board's clock to local time.
    kinds = [kind for kind, _, _ in frames]
    clock_kind = messages.LOG_HOST_CLOCK if messages.LOG_HOST_CLOCK in kinds else messages.LOG_BOARD_CLOCK
    # Events before the first clock record are dated by it too.
    clock = next((payload for kind, _, payload in frames if kind == clock_kind), None)
    events: list[LoggedEvent] = []
    ongoing_events: dict[tuple[str, str, int], LoggedEvent] = {}
    for kind, _, payload in frames:
        if kind == clock_kind:
            clock = payload
        elif kind == messages.LOG_DROPPED:
            log_warning(f"the board could not write {int.from_bytes(payload, 'little')} records in session {session}")
        elif kind in (BEGIN, END, COMPLETE):
            event = _parse_event(session, payload, clock)
            key = event.layer, event.label, event.subject
            if kind == END and (begin := ongoing_events.pop(key, None)):
                assert event.duration is not None
                begin.end, begin.count = event.end, event.count
                begin.duration = round(event.uptime + event.duration - begin.uptime, 3)
                continue
            if kind == BEGIN:
                event.end = event.duration = None
                ongoing_events[key] = event
            events.append(event)
    yield from events


def _parse_event(session: int, payload: bytes, clock: bytes | None) -> LoggedEvent:
    start_ms, end_ms, score, subject_or_count, is_rule, layer_size = _EVENT_FIELDS.unpack_from(payload)
    names = payload[_EVENT_FIELDS.size :]
    start = end = None
    if clock is not None:
        origin = _UNIX_EPOCH + timedelta(milliseconds=int.from_bytes(clock, "little", signed=True))
        start, end = origin + timedelta(milliseconds=start_ms), origin + timedelta(milliseconds=end_ms)
    return LoggedEvent(
        start=start,
        end=end,
        duration=(end_ms - start_ms) / 1000,
        label=names[layer_size:].decode(),
        layer=names[:layer_size].decode(),
        score=score / MAX_SCORE,
        session=session,
        uptime=start_ms / 1000,
        count=0 if is_rule else subject_or_count,
        subject=subject_or_count if is_rule else 0,
    )
