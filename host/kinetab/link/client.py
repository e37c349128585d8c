"""The host's interface to a connected board: flashing, replaying a recording, and reading live sensors."""

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from copy import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError, Message, Parameter
from kinetab.link.bundle import LOG_FEATURES, RECORDING_FEATURES, list_all_features, list_required_features
from kinetab.link.devices import Device
from kinetab.link.event_log import EventLogClient
from kinetab.link.installer import is_disk_full, require_heap
from kinetab.link.replies import HealthReply, HelloReply, StepReport, parse_reports
from kinetab.link.rpc import DEFAULT_TIMEOUT_SECONDS, RequestFailedError, RpcClient, SessionLostError
from kinetab.link.spool import BlockSpool
from kinetab.log import log_info, log_warning
from kinetab.model.migration import read_format_version
from kinetab.model.model import Model
from kinetab.progress import show_progress
from kinetab.streaming.events import EventRecord
from kinetab_runtime import messages
from kinetab_runtime.image import FORMAT_VERSION, MAX_IMAGE_BYTES
from kinetab_runtime.layout import CLOCK_MASK
lazy from kinetab.teaching import with_taught

PROBE_TIMEOUT_SECONDS = 0.7  # running firmware responds well within this time
LOG_PROBE_TIMEOUT_SECONDS = 10.0  # restarting firmware that is only busy would leave its logged events undated
LOAD_TIMEOUT_SECONDS = 60.0  # a self-test with plain kernels is slow
MAX_RESTARTS = 5
MAX_STEPS_PER_REQUEST = 8  # limits the size of the reply that the board must hold
DEFAULT_QUEUE_BYTES = 2048
LOADER_BYTES = 8192  # heap for the loader's code and the smallest kernels
OBJECT_BYTES = 36  # heap for a small object, such as a label
_CONNECTION_ADVICE = "check the cable, and that no other program uses the port"


def estimate_heap_bytes(model: Model) -> int:
    object_count = sum(3 * len(sensor.channels) for sensor in model.image.sensors)
    object_count += sum(len(layer.labels) + 4 * len(layer.stages) for layer in model.image.layers)
    return model.ram_bytes + OBJECT_BYTES * object_count + LOADER_BYTES


class BoardClient:
    """A connection to a board, as `connect` yields it."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._rpc = RpcClient(device.transport)
        self._has_session = False
        self._migration_checked = False
        self._last_step: int | None = None
        self.event_log = EventLogClient(self._open_log_session, self._send_request)

    def _send_hello(self, timeout_seconds: float = LOAD_TIMEOUT_SECONDS) -> HelloReply:
        return HelloReply.parse(self._rpc.send_request(messages.HELLO, timeout_seconds=timeout_seconds))

    def perform_handshake(self, required_heap_bytes: int = 0, min_probe_seconds: float = 0) -> HelloReply:
        """Start a session. If necessary, install and start the firmware, and migrate the board's model."""
        probe_timeout = max(min_probe_seconds, PROBE_TIMEOUT_SECONDS * (3 if self._has_session else 1))
        self._has_session = False
        hello = None
        with suppress(SessionLostError):
            hello = self._send_hello(probe_timeout)
        if hello is None or not self._device.accepts_firmware(hello):
            self._device.start_firmware(required_heap_bytes)
            hello = self._send_hello()
        self._has_session = True
        if hello.problem and not self._migration_checked:
            hello = self._migrate_model() or hello
            self._migration_checked = True
        return hello

    def _migrate_model(self) -> HelloReply | None:
        """If the newest valid image on the board has an earlier format, store a migrated copy in the other slot.

        The original is left intact for the previous runtime, which starts at power-up until the copy is committed.
        """
        for rank in (b"\0", b"\1"):
            stored_image = self._download_file(messages.MODEL, rank)
            if (read_format_version(stored_image) or 0) > FORMAT_VERSION:
                return None
            try:
                model = Model(stored_image)
            except KinetabError:
                continue
            if model.data == stored_image:
                return None
            log_info("migrating the board's model to the current image format")
            try:
                hello = HelloReply.parse(self._upload_model(model, messages.COMMIT, rank))
            except RequestFailedError as error:
                log_warning(t"the board's model cannot be migrated, and is unchanged: {_explain_rejection(error)}")
                return None
            return self._send_hello() if self._device.commit_firmware() else hello
        return None

    def _send_request(self, kind: int, payload: bytes = b"") -> bytes:
        if not self._has_session:
            self.perform_handshake()
        return self._rpc.send_request(kind, payload, DEFAULT_TIMEOUT_SECONDS)

    def _open_log_session(self, install: bool) -> bool:
        """Return whether the firmware has the event log's code. With `install`, add that code if it is missing."""
        if install:
            self._device.require_features(LOG_FEATURES)
        return self.perform_handshake(min_probe_seconds=LOG_PROBE_TIMEOUT_SECONDS).features >= LOG_FEATURES

    def _retry_action[T](self, action: Callable[[], T]) -> T:
        """Repeat `action` after a lost session. It must begin with a handshake, which restarts the firmware."""
        for _ in range(MAX_RESTARTS):
            try:
                return action()
            except SessionLostError as error:
                last_error = error
                log_warning(t"{error}; retrying")
        raise KinetabError(t"{last_error}; {_CONNECTION_ADVICE}")

    def _start_session_for(self, model: Model) -> HelloReply:
        """Perform the handshake, and raise if `model` does not fit the board's heap."""
        self._device.require_features(list_required_features(model))
        hello = self.perform_handshake(estimate_heap_bytes(model))
        if not hello.is_running(model):
            require_heap(estimate_heap_bytes(model), hello.available_heap_bytes)
        return hello

    def _send_chunks(
        self, kind: int, data: bytes, max_chunk_bytes: int = messages.MAX_REQUEST_BYTES
    ) -> Iterator[tuple[int, bytes]]:
        """Send `data` in as many requests as it needs, and yield the offset and the reply of each."""
        offset = 0
        while offset < len(data):
            end = offset + min(max_chunk_bytes, messages.MAX_REQUEST_BYTES)
            chunk = self._rpc.truncate_payload(kind, data[offset:end])
            yield offset, self._rpc.send_request(kind, chunk)
            offset += len(chunk)

    def _upload_model(
        self,
        model: Model,
        final_request: int,
        preserved_rank: bytes = b"",
        sensor_check: int = messages.CHECK_IF_SAMPLING,
    ) -> bytes:
        """Write `model` to the spare slot, and return the reply to `final_request`, which is COMMIT or REPLAY."""
        size, checksum = struct.pack("<I", len(model.data)), struct.pack("<I", model.image.checksum)
        self._rpc.send_request(messages.UPLOAD, size + preserved_rank, LOAD_TIMEOUT_SECONDS)
        with show_progress("sending the model", len(model.data)) as advance:
            previous_offset = 0
            for offset, _ in self._send_chunks(messages.WRITE, model.data):
                advance(offset - previous_offset)
                previous_offset = offset
        options = bytes([sensor_check]) if final_request == messages.COMMIT else b""
        return self._rpc.send_request(final_request, checksum + options, LOAD_TIMEOUT_SECONDS)

    def _load_model(
        self, model: Model, final_request: int, sensor_check: int = messages.CHECK_IF_SAMPLING, is_retry: bool = False
    ) -> bytes:
        """Upload `model`. If the board runs out of memory, try once more on a heap without fragmentation."""
        try:
            return self._upload_model(model, final_request, sensor_check=sensor_check)
        except RequestFailedError as error:
            if "memory" in str(error):
                if (
                    sensor_check == messages.CHECK_IF_SAMPLING
                    and self._send_hello().model_size
                    and not self.health().problem
                ):
                    sensor_check = messages.CHECK_ALWAYS  # the old model is sampling now, but will not be running
                # The first restart leaves the heap empty for the new model. The second restores the old model.
                self._device.start_firmware(0, load_model=is_retry)
                self._send_hello()
                if not is_retry:
                    return self._load_model(model, final_request, sensor_check, is_retry=True)
            raise KinetabError(
                t"the board rejected the model and keeps its previous one: {_explain_rejection(error)}"
            ) from error

    def flash(self, model: Model, force: bool = False, all_kernels: bool = False) -> HelloReply:
        """Make the board run `model`, now and after power-up. After any failure it keeps its previous model.

        Without `force`, a working model is not replaced by one that the board's sensors cannot feed. The board gets
        the kernels and drivers that `model` needs, or with `all_kernels` every one, for updates that bypass the host.
        """
        self._device.require_autostart()
        sensor_check = messages.CHECK_NEVER if force else messages.CHECK_IF_SAMPLING
        if all_kernels:
            self._device.require_features(list_all_features())

        def flash_once() -> HelloReply:
            hello = self._start_session_for(model)
            # The sim port has no build and no sensors.
            if hello.build and not force and any(sensor.gravity == "removed" for sensor in model.sensors):
                raise KinetabError(
                    t"the model was trained on acceleration without gravity, but a board's accelerometer includes it; "
                    t"train on raw acceleration, or use {Parameter('force')} if your own sensor class removes gravity"
                )
            if hello.problem or not hello.is_running(model):
                hello = HelloReply.parse(self._load_model(model, messages.COMMIT, sensor_check))
            if self._device.commit_firmware():
                hello = self._send_hello()
            if not hello.is_running(model):
                raise KinetabError(f"the board does not run the model: {hello.problem}")
            return hello

        return self._retry_action(flash_once)

    def recognise_stream(self, model: Model, blocks: Iterable[NDArray[np.int16] | int]) -> Iterator[EventRecord]:
        """Yield the events that the board computes for `blocks`, including those of a final flush.

        Each item holds the samples of complete steps, or is a number of missing steps. A board that runs another model
        loads `model` temporarily. If the firmware is interrupted, the stream is replayed and no event is repeated.
        """
        yielded_count = restart_count = 0
        with BlockSpool(blocks) as spool:
            while True:
                count_before = yielded_count
                try:
                    for index, record in enumerate(self._replay_stream(model, spool)):
                        if index == yielded_count:
                            yielded_count += 1
                            yield record
                    return
                except SessionLostError as error:
                    restart_count = 1 if yielded_count > count_before else restart_count + 1
                    if restart_count > MAX_RESTARTS:
                        raise KinetabError(t"{error}; {_CONNECTION_ADVICE}") from error
                    log_warning(t"{error}; retrying")

    def _replay_stream(self, model: Model, spool: BlockSpool) -> Iterator[EventRecord]:
        hello = self._start_session_for(model)
        try:
            self._rpc.send_request(messages.REPLAY, struct.pack("<I", model.image.checksum), LOAD_TIMEOUT_SECONDS)
        except RequestFailedError:
            if hello.model_size:
                log_info("the board runs another model, so this one is loaded temporarily")
            self._load_model(model, messages.REPLAY)
        block_bytes, step_ticks, step_count = 2 * model.image.block_words, model.image.step_ticks, 0
        for item in spool:
            if isinstance(item, int):
                reply = self._rpc.send_request(messages.SKIP, struct.pack("<I", item & CLOCK_MASK))
                for report in parse_reports(reply):
                    yield from report.get_event_records(step_count * step_ticks)
                step_count += item
                continue
            if len(item) % block_bytes:
                raise KinetabError(f"blocks must hold complete steps of {block_bytes // 2} values")
            for offset, reply in self._send_chunks(messages.SAMPLES, item, MAX_STEPS_PER_REQUEST * block_bytes):
                for report in parse_reports(reply):
                    yield from report.get_event_records((step_count + offset // block_bytes + report.step) * step_ticks)
            step_count += len(item) // block_bytes

    def start_recording(self, settings: bytes) -> bytes:
        """Suspend the model and sample the sensors. docs/protocol.md defines `settings` and the returned text."""
        self._device.require_features(RECORDING_FEATURES)
        self.perform_handshake()
        return self._send_request(messages.RECORD, settings)

    def start_listening(self, with_blocks: bool = True, queue_bytes: int = DEFAULT_QUEUE_BYTES) -> None:
        """Make the board queue a report of every step for `fetch_reports`."""
        self._send_request(messages.LISTEN, struct.pack("<IB", queue_bytes, with_blocks))
        self._last_step = None

    def fetch_reports(self) -> list[StepReport]:
        """Return the reports since the last call. Their step numbers do not wrap, and skip the steps that were lost."""
        reports = []
        for report in parse_reports(self._send_request(messages.FETCH)):
            last_step = report.step if self._last_step is None else self._last_step
            self._last_step = last_step + ((report.step - last_step) & CLOCK_MASK)
            reports.append(replace(report, step=self._last_step))
        return reports

    def health(self) -> HealthReply:
        """Return the board's counters and its current problem."""
        return HealthReply.parse(self._send_request(messages.HEALTH))

    def _download_file(self, kind: int, selector: bytes = b"") -> bytes:
        content = bytearray()
        while len(content) <= MAX_IMAGE_BYTES:
            chunk = self._send_request(kind, struct.pack("<I", len(content)) + selector)
            if not chunk:
                break
            content += chunk
        return bytes(content)

    def taught(self) -> bytes:
        """Return the store of taught gestures, for `kinetab.teaching`. It is empty if nothing was taught."""
        return self._download_file(messages.TAUGHT)

    def model(self) -> Model | None:
        """Return the model that the board runs, including its taught gestures."""
        image, store = self._download_file(messages.MODEL), self.taught()
        if not image:
            return None
        return with_taught(Model(image), store) if store else Model(image)

    def close(self) -> None:
        try:
            if self._has_session:
                with suppress(KinetabError):  # without GOODBYE, the session ends by timeout
                    self._rpc.send_request(messages.GOODBYE, timeout_seconds=PROBE_TIMEOUT_SECONDS)
        finally:
            self._device.close()


def _explain_rejection(error: RequestFailedError) -> Message:
    """Return the cause of a failed upload, with the remedy if one is known."""
    if "memory" in str(error):
        return Message(t"{error}; train a smaller model with {Parameter('max_bytes')}")
    if "cannot feed" in str(error):
        return Message(t"{error}; to flash it nevertheless, use {Parameter('force')}")
    if is_disk_full(error):
        return Message("its file system is full; delete some files")
    return Message(t"{error}; try {Parameter('build', 'plain')}" if "self-test" in str(error) else error)
