"""A bounded log of events in flash. docs/format.md specifies its files.

The log is a sequence of numbered segment files, of which only the newest is appended to and only the oldest is removed.
Every record is a checksummed frame, so a write that a power cut interrupts loses no other record.
"""

import os
import struct
import time
from binascii import crc32
from typing import TYPE_CHECKING

from kinetab_runtime.framing import encode_frame
from kinetab_runtime.layout import (
    CLOCK_MASK,
    EVENT_END,
    EVENT_KIND,
    EVENT_LABEL,
    EVENT_LAYER,
    EVENT_SCORE,
    EVENT_START,
    EVENT_SUBJECT,
    NOW,
)
from kinetab_runtime.messages import (
    LOG_BOARD_CLOCK,
    LOG_CLEAR,
    LOG_CONFIGURE,
    LOG_DROPPED,
    LOG_HOST_CLOCK,
    LOG_READ,
    LOG_SEGMENT_COUNT,
    READ_CHUNK_BYTES,
    SEQUENCE_MASK,
)

if TYPE_CHECKING:
    from kinetab_board.system import System
    from kinetab_runtime.recognizer import Recognizer

WRITE_INTERVAL_MS = 10000  # limits flash wear; a power cut loses at most this much
MAX_BUFFER_BYTES = 512
MIN_VALID_YEAR = 2026  # a real-time clock that was never set starts before this
MAX_CLOCK_ERROR_MS = 2000  # a smaller correction is not worth a record
UNIX_SECONDS_AT_2000 = 946684800  # some ports count from this epoch


class EventLog:
    """One instance is one session: its records have the same id, and their times are milliseconds since it began."""

    def __init__(self, directory: str, system: "System") -> None:
        self._directory = directory
        self._system = system
        self._buffer = bytearray()
        self._buffered_count = self._dropped_count = 0
        self._last_write_ticks = system.ticks_ms()
        self._last_write_ms = 0
        self._clock_kind = self._unix_offset_ms = 0  # the source of the real time, if any, and its value at time 0
        self._is_clock_written = True
        try:
            with open(directory + "/log.cfg", "rb") as file:
                self.max_bytes = int.from_bytes(file.read(4), "little")
        except OSError:
            self.max_bytes = 0
        self._segment = max([0] + self._list_segments())
        try:
            self._segment_bytes = os.stat(self._get_path(self._segment))[6]
        except OSError:
            self._segment_bytes = 0
        # A session that wrote anything moved the end of the log, so the next one gets another id.
        self._session = crc32(struct.pack("<II", self._segment, self._segment_bytes)) & SEQUENCE_MASK

    def _get_path(self, segment: int) -> str:
        return "%s/log%d.bin" % (self._directory, segment)

    def _list_segments(self) -> list[int]:
        names = os.listdir(self._directory)
        return [int(name[3:-4]) for name in names if name[:3] + name[-4:] == "log.bin" and name[3:-4].isdigit()]

    def _get_time_ms(self) -> int:
        elapsed_ms: int = self._system.ticks_diff(self._system.ticks_ms(), self._last_write_ticks)
        return self._last_write_ms + elapsed_ms

    def append_events(self, recognizer: "Recognizer", count: int) -> None:
        """Buffer the `count` events of the recogniser's last step."""
        for index in range(count if self.max_bytes else 0):
            try:
                self._buffer.extend(self._encode_event(recognizer, index))
                self._buffered_count += 1
            except MemoryError:
                self._dropped_count += 1
            if len(self._buffer) >= MAX_BUFFER_BYTES:
                self.flush()

    def _encode_event(self, recognizer: "Recognizer", index: int) -> bytearray:
        image, now_ms = recognizer.image, self._get_time_ms()
        times_ms = []
        for field in (EVENT_START, EVENT_END):
            age_ticks = (recognizer.bus[NOW] - recognizer.event(index, field)) & CLOCK_MASK
            times_ms.append(
                now_ms - 1000 * age_ticks * image.step_numerator // (image.step_denominator * image.step_ticks)
            )
        layer = image.layers[recognizer.event(index, EVENT_LAYER)]
        score, subject = recognizer.event(index, EVENT_SCORE), recognizer.event(index, EVENT_SUBJECT)
        layer_name, label = layer.name.encode(), layer.labels[recognizer.event(index, EVENT_LABEL)].encode()
        fields = struct.pack(
            "<qqHIBB", times_ms[0], times_ms[1], score, subject, layer.kind == "rules", len(layer_name)
        )
        return encode_frame(recognizer.event(index, EVENT_KIND), self._session, fields + layer_name + label)

    def poll(self) -> None:
        if self._system.ticks_diff(self._system.ticks_ms(), self._last_write_ticks) >= WRITE_INTERVAL_MS:
            self.flush()

    def flush(self) -> None:
        """Write the buffered records. If the file system fails, they are dropped and counted in a later record."""
        now_ticks = self._system.ticks_ms()
        self._last_write_ms += self._system.ticks_diff(now_ticks, self._last_write_ticks)
        self._last_write_ticks = now_ticks
        if not self.max_bytes or (self._is_clock_written and not self._buffer):
            return
        try:
            self._write_buffer()
            self._dropped_count = 0
        except (OSError, MemoryError):
            self._dropped_count += self._buffered_count
        self._buffer = bytearray()
        self._buffered_count = 0

    def _write_buffer(self) -> None:
        if self._clock_kind != LOG_HOST_CLOCK and time.gmtime()[0] >= MIN_VALID_YEAR:
            epoch_seconds = UNIX_SECONDS_AT_2000 if time.gmtime(0)[0] == 2000 else 0
            self._set_clock(LOG_BOARD_CLOCK, 1000 * (int(time.time()) + epoch_seconds))
        clock_record = encode_frame(self._clock_kind, self._session, struct.pack("<q", self._unix_offset_ms))
        if self._dropped_count:
            self._buffer.extend(encode_frame(LOG_DROPPED, self._session, struct.pack("<I", self._dropped_count)))
        if self._segment_bytes + len(clock_record) + len(self._buffer) > self.max_bytes // LOG_SEGMENT_COUNT:
            self._segment += 1
            self._segment_bytes = 0
            self._remove_segments(self._segment - LOG_SEGMENT_COUNT)
        # Each segment repeats the clock, because the one that held it will be removed.
        has_clock = self._clock_kind and not (self._is_clock_written and self._segment_bytes)
        data = clock_record + self._buffer if has_clock else self._buffer
        self._segment_bytes += len(data)
        with open(self._get_path(self._segment), "ab") as file:
            file.write(data)
        self._is_clock_written = True

    def _set_clock(self, kind: int, unix_ms: int) -> None:
        offset_ms = unix_ms - self._get_time_ms()
        if kind != self._clock_kind or abs(offset_ms - self._unix_offset_ms) > MAX_CLOCK_ERROR_MS:
            self._clock_kind, self._unix_offset_ms, self._is_clock_written = kind, offset_ms, False

    def _remove_segments(self, last_segment: int) -> None:
        for segment in sorted(self._list_segments()):
            if segment <= last_segment:
                os.remove(self._get_path(segment))

    def serve_request(self, payload: bytes) -> bytes:
        """Execute a LOG request, which docs/protocol.md specifies."""
        operation, argument, offset = struct.unpack("<BqI", payload)
        if operation == LOG_READ:
            try:
                with open(self._get_path(argument), "rb") as file:
                    file.seek(offset)
                    return bytes(file.read(READ_CHUNK_BYTES))
            except OSError:
                return b""  # the segment was removed during the transfer
        if operation == LOG_CONFIGURE:
            self.flush()
            self._store_max_bytes(argument)
        elif operation == LOG_CLEAR:
            self._remove_segments(argument)
            if argument >= self._segment:
                self._segment, self._segment_bytes = argument + 1, 0
        else:
            self._set_clock(LOG_HOST_CLOCK, argument)
            self.flush()
        return b"".join(struct.pack("<I", number) for number in [self.max_bytes] + sorted(self._list_segments()))

    def _store_max_bytes(self, max_bytes: int) -> None:
        if max_bytes > self.max_bytes and hasattr(os, "statvfs"):
            statistics = os.statvfs(self._directory)
            available_bytes = self.max_bytes + statistics[1] * statistics[4] // 2  # the rest is for updates
            if max_bytes > available_bytes:
                raise ValueError("the file system has %d bytes for a log" % available_bytes)
        if max_bytes:
            with open(self._directory + "/log.cfg", "wb") as file:
                file.write(struct.pack("<I", max_bytes))
        elif "log.cfg" in os.listdir(self._directory):
            os.remove(self._directory + "/log.cfg")
        self.max_bytes = max_bytes
