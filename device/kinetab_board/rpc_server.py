"""Serves the requests of docs/protocol.md. The board sends only replies, so a slow or absent host cannot block it."""

import struct
from array import array
from typing import TYPE_CHECKING, BinaryIO

from kinetab_board import model_slots
from kinetab_board.sampler import Sampler, format_error
from kinetab_board.stamp import STAMP
from kinetab_runtime.framing import HEALTH_FIELDS, HELLO_FIELDS, REPORT_FIELDS, FrameParser, encode_frame
from kinetab_runtime.layout import CLOCK_MASK, EVENT_WORDS, QUEUE_OFFSET
from kinetab_runtime.messages import (
    CHECK_IF_SAMPLING,
    COMMIT,
    DONE,
    FAILED,
    FETCH,
    GOODBYE,
    HEALTH,
    HELLO,
    LISTEN,
    LOG,
    MAX_REQUEST_BYTES,
    MODEL,
    PROTOCOL_VERSION,
    READ_CHUNK_BYTES,
    RECORD,
    REPLAY,
    SAMPLES,
    SEQUENCE_MASK,
    SESSION_TIMEOUT_MS,
    SKIP,
    STRANGER,
    TAUGHT,
    UPLOAD,
    WRITE,
)

if TYPE_CHECKING:
    from kinetab_board.interface import BoardInterface
    from kinetab_runtime.recognizer import Recognizer


def _encode_report(step: int, block: bytes, recognizer: "Recognizer | None", event_count: int) -> bytes:
    bus = bytes(recognizer.bus[: recognizer.bus[QUEUE_OFFSET] + event_count * EVENT_WORDS]) if recognizer else b""
    return struct.pack(REPORT_FIELDS, step, len(block) // 2, len(bus) // 4) + block + bus


class RpcServer:
    """In host mode, a replay or a recording has suspended the board's own model."""

    def __init__(self, board: "BoardInterface") -> None:
        self._board = board
        self._system = board.system
        self._parser = FrameParser(MAX_REQUEST_BYTES)
        self._byte = bytearray(1)
        self._sequence: int | None = None  # of the last request; None outside a session
        self._reply: bytes | bytearray = b""
        self._last_request_ms = 0
        self._upload_file: BinaryIO | None = None
        self._upload_slot = self._remaining_bytes = 0
        self._in_host_mode = False
        self._model_is_shared = False  # whether the replay uses the board's own recogniser
        self._block_offset: int | None = None  # in words; None outside a replay
        self._odd_byte = b""  # the first half of a sample that is split between two requests
        self._report_queue: bytearray | None = None  # None unless the host is listening
        self._queue_capacity = self._include_blocks = self._dropped_reports = 0

    def has_session(self) -> bool:
        return self._sequence is not None

    def poll(self) -> None:
        """Read the available input and serve at most one request. A read of more than one byte could block."""
        system, byte = self._system, self._byte
        ipoll, readinto, feed = system.ipoll, system.readinto, self._parser.feed
        for _ in range(MAX_REQUEST_BYTES):
            if not any(ipoll(0)) or not readinto(byte):
                break
            request = feed(byte[0])
            if request:
                self.serve_request(*request)
                return
        if self.has_session():
            idle_ms = system.ticks_diff(system.ticks_ms(), self._last_request_ms)
            if not 0 <= idle_ms < SESSION_TIMEOUT_MS:
                self._sequence = None
                self._exit_host_mode()

    def serve_request(self, kind: int, sequence: int, payload: bytes) -> None:
        """Execute a new request and send its reply. For a repeated request, send the stored reply again."""
        if kind >= DONE:
            return  # an echoed reply
        if self._sequence is None and kind != HELLO:
            self._system.write(encode_frame(STRANGER, sequence, b""))
            return
        if sequence != self._sequence:
            if kind != HELLO and (sequence - 1) & SEQUENCE_MASK != self._sequence:
                return  # a delayed copy of an earlier request
            self._reply = b""
            try:
                self._reply = encode_frame(DONE, sequence, self._dispatch_request(kind, payload) or b"")
            except Exception as error:  # no request may stop the firmware
                self._reply = encode_frame(FAILED, sequence, format_error(error).encode())
            self._sequence = None if kind == GOODBYE else sequence
            if self._in_host_mode and not (self._board.recognizer or self._board.sampler):
                self._exit_host_mode()
        self._system.write(self._reply)
        self._last_request_ms = self._system.ticks_ms()
        if self._upload_file and not self._remaining_bytes:
            self._system.collect()  # the next request loads the model, which needs an unfragmented heap

    def _dispatch_request(self, kind: int, payload: bytes) -> bytes | None:
        if kind == SAMPLES:
            return self._feed_samples(payload)
        if kind == FETCH:
            return self._drain_reports()
        if kind == HELLO:
            self._exit_host_mode()
            self._system.collect()
            return self._encode_hello()
        if kind == HEALTH:
            return self._encode_health()
        if kind == SKIP:
            return self._skip_steps(*struct.unpack("<I", payload))
        if kind == COMMIT:
            return self._commit_upload(
                struct.unpack_from("<I", payload)[0], payload[4] if payload[4:] else CHECK_IF_SAMPLING
            )
        if kind == LOG:
            return self._board.open_event_log().serve_request(payload)
        if kind == RECORD:
            return self._start_recording(payload)
        if kind in (TAUGHT, MODEL):
            return self._read_chunk(kind, payload)
        if kind == WRITE:
            self._write_chunk(payload)
        elif kind == UPLOAD:
            self._start_upload(payload)
        elif kind == REPLAY:
            self._start_replay(*struct.unpack("<I", payload))
        elif kind == LISTEN:
            self._queue_capacity, self._include_blocks = struct.unpack("<IB", payload)
            self._report_queue = bytearray()
            self._dropped_reports = 0
        elif kind == GOODBYE:
            self._exit_host_mode()
        else:
            raise ValueError("unknown request %d" % kind)
        return None

    def _enter_host_mode(self, keep_model: bool = False) -> None:
        self._close_upload()
        self._report_queue = self._block_offset = None
        self._in_host_mode = True
        self._model_is_shared = keep_model
        self._board.stop(keep_model)

    def _exit_host_mode(self) -> None:
        """Discard the session's state and resume the board's own model."""
        self._report_queue = self._block_offset = None
        try:
            self._close_upload()
        except OSError:
            pass  # the slot is not committed, so its content is irrelevant
        if self._in_host_mode:
            self._in_host_mode = False
            self._board.start(self._model_is_shared)

    def _encode_hello(self) -> bytes:
        board = self._board
        image = board.recognizer.image if board.recognizer else None
        checksum, size = (image.checksum, image.size) if image else (0, 0)
        available_bytes = self._system.mem_free() + board.model_bytes
        fields = struct.pack(HELLO_FIELDS, PROTOCOL_VERSION, board.hosted, checksum, size, available_bytes)
        return fields + (STAMP + "\n" + board.problem).encode()

    def _encode_health(self) -> bytes:
        board, sampler = self._board, self._board.sampler
        counts: tuple[int, ...] = (sampler.steps, sampler.lost, sampler.errors) if sampler else (0, 0, 0)
        self._system.collect()
        counts += (self._dropped_reports, self._system.mem_free(), board.last_step_us, board.max_step_us)
        counts += (board.handler_errors,)
        problem = (sampler and sampler.problem) or board.problem or board.warning
        return struct.pack(HEALTH_FIELDS, *counts) + (board.handler_error.replace("\n", " ") + "\n" + problem).encode()

    def _select_slot(self, payload: bytes) -> int | None:
        """Return the running model's slot, or the committed slot of rank `payload[4]`, where 0 is the newest."""
        if len(payload) < 5:
            return self._board.slot
        slots = model_slots.list_committed_slots(self._board.directory)
        return slots[payload[4]] if payload[4] < len(slots) else None

    def _start_upload(self, payload: bytes) -> None:
        self._exit_host_mode()
        directory = self._board.directory
        self._remaining_bytes = struct.unpack_from("<I", payload)[0]
        self._upload_slot = self._board.begin_update(self._select_slot(payload))
        self._upload_file = open(model_slots.get_model_path(directory, self._upload_slot), "wb")

    def _write_chunk(self, payload: bytes) -> None:
        if self._upload_file is None or len(payload) > self._remaining_bytes:
            raise ValueError("WRITE exceeds the size given by UPLOAD")
        self._upload_file.write(payload)
        self._remaining_bytes -= len(payload)

    def _close_upload(self) -> None:
        file, self._upload_file = self._upload_file, None
        if file:
            file.close()

    def _commit_upload(self, checksum: int, sensor_check: int) -> bytes:
        if self._upload_file is None:
            raise ValueError("no upload is in progress")
        self._close_upload()
        self._exit_host_mode()
        if model_slots.read_checksum(self._board.directory, self._upload_slot) != checksum:
            raise ValueError("the uploaded image is corrupt")
        self._board.commit_update(self._upload_slot, sensor_check)
        return self._encode_hello()

    def _start_replay(self, checksum: int) -> None:
        """Start the image with this `checksum`, from either slot, on samples that the host sends."""
        self._close_upload()
        board = self._board
        slots = [slot for slot in (0, 1) if model_slots.read_checksum(board.directory, slot) == checksum]
        if not slots:
            raise ValueError("the board does not hold this model")
        # Loading needs more heap than running, so the loaded model is reused unless it has taught gestures.
        self._enter_host_mode(bool(board.sampler and board.slot in slots and not board.has_gestures()))
        if board.recognizer:
            board.recognizer.reset()
        else:
            board.recognizer = model_slots.load_model(board.directory, board.slot if board.slot in slots else slots[0])
        self._block_offset = 0
        self._odd_byte = b""

    def _require_replay(self) -> "tuple[Recognizer, int]":
        if self._block_offset is None or self._board.recognizer is None:
            raise ValueError("no replay is in progress")
        return self._board.recognizer, self._block_offset

    def _feed_samples(self, payload: bytes) -> bytes:
        """Copy samples directly into the recogniser's block, because a second block may not fit the heap."""
        recognizer, block_offset = self._require_replay()
        block = recognizer.block
        payload = self._odd_byte + payload
        self._odd_byte = payload[len(payload) & ~1 :]
        words = array("h", payload[: len(payload) & ~1])
        reports = b""
        offset = step_count = 0
        while offset < len(words):
            count = min(len(words) - offset, len(block) - block_offset)
            block[block_offset : block_offset + count] = words[offset : offset + count]
            offset += count
            block_offset = (block_offset + count) % len(block)
            if not block_offset:
                step_count += 1
                event_count = recognizer.step()
                if event_count:
                    reports += _encode_report(step_count, b"", recognizer, event_count)
        self._block_offset = block_offset
        return reports

    def _skip_steps(self, step_count: int) -> bytes:
        recognizer = self._require_replay()[0]
        return _encode_report(0, b"", recognizer, recognizer.skip(step_count))

    def _start_recording(self, settings: bytes) -> bytes:
        """Sample without a model. `kinetab_board.sensors.recording` defines `settings` and the reply."""
        self._enter_host_mode()
        open_source, block, step_us, description = self._board.plan_recording(settings)
        self._board.sampler = Sampler(self._system, open_source, block, step_us)
        return description

    def queue_report(self, sampler: Sampler, event_count: int, flush_step: int | None) -> None:
        """Queue a report if the host is listening. If the queue is full, drop the report and count it."""
        queue = self._report_queue
        if queue is None:
            return
        if len(queue) < self._queue_capacity:
            block = bytes(sampler.block) if flush_step is None and self._include_blocks else b""
            step = sampler.steps if flush_step is None else flush_step & CLOCK_MASK
            try:
                queue.extend(_encode_report(step, block, self._board.recognizer, event_count))
                return
            except MemoryError:
                pass
        self._dropped_reports = (self._dropped_reports + 1) & CLOCK_MASK

    def _drain_reports(self) -> bytes:
        queue = self._report_queue
        if queue is None:
            raise ValueError("FETCH requires an earlier LISTEN")
        self._report_queue = bytearray()
        return bytes(queue)

    def _read_chunk(self, kind: int, payload: bytes) -> bytes:
        directory = self._board.directory
        if kind == MODEL:
            slot = self._select_slot(payload)
            path = None if slot is None else model_slots.get_model_path(directory, slot)
        elif self._board.has_gestures():
            from kinetab_runtime.teach_store import find_store_path

            path = find_store_path(directory)
        else:
            path = None
        if path is None:
            return b""
        with open(path, "rb") as file:
            file.seek(struct.unpack_from("<I", payload)[0])
            return bytes(file.read(READ_CHUNK_BYTES))
