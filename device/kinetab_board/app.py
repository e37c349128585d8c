"""The main loop: runs the model on the sensors, calls the application's handler, and serves requests from a host."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from kinetab_board import model_slots
from kinetab_board.sampler import Sampler, format_error
from kinetab_board.system import LowGcThreshold, System, fill_heap_gaps, unload_modules
from kinetab_runtime.layout import CLOCK_MASK, STATUS_OFFSET, STATUS_REPETITIONS, STATUS_WORDS
from kinetab_runtime.messages import CHECK_IF_SAMPLING, CHECK_NEVER

if TYPE_CHECKING:
    from array import array

    from kinetab_board.event_log import EventLog
    from kinetab_board.event_queue import BoardEvent, EventQueue
    from kinetab_board.rpc_server import RpcServer
    from kinetab_board.sampler import BlockSource
    from kinetab_runtime.image_types import Image
    from kinetab_runtime.recognizer import Recognizer

_MAX_WAIT_MS = 1000
# An asyncio task cannot sleep on standard input, so it polls for requests at these intervals.
_SESSION_POLL_MS = 2
_IDLE_POLL_MS = 100
_SLOW_HANDLER_MS = 10
_MAX_CATCH_UP_STEPS = 64  # after one slow handler call
_HOLD_WINDOW_STEPS = 4  # an END this soon after a handler call that lost samples is attributed to that loss
_MAX_HOLD_MS = 10000  # how long such an END waits for its state to resume


def _open_detected_sensors(image: "Image") -> "BlockSource":
    from kinetab_board.sensors import open_source

    return open_source(image)


def _plan_recording(settings: bytes) -> "tuple[Callable[[], BlockSource], array[int], int, bytes]":
    from kinetab_board.sensors import plan_recording

    return plan_recording(settings)


def _check_sensors(sampler: Sampler, must_fit: bool, must_open: bool) -> None:
    try:
        sampler.open()
    except MemoryError:
        if must_fit or must_open:
            raise
    except (OSError, ValueError, ImportError) as error:
        if must_open:
            raise ValueError("the sensors cannot feed the new model: " + format_error(error))


class Board:
    """Runs the newest stored model and passes its events to `handler`.

    `source(image)` opens the sensors. If `serve` is false, the firmware does not read standard input. If `start` is
    false, no model is loaded.
    """

    def __init__(
        self,
        handler: Callable[["BoardEvent"], object] | None = None,
        source: Callable[["Image"], "BlockSource"] = _open_detected_sensors,
        serve: bool = True,
        directory: str = "",
        system: System | None = None,
        start: bool = True,
    ) -> None:
        self.handler = handler
        self.system = system or System()
        self.directory = directory or os.getcwd().rstrip("/") + "/ktab"
        self.recognizer: Recognizer | None = None
        self.sampler: Sampler | None = None
        self.slot: int | None = None  # the slot of the model that runs on the sensors
        self.problem = ""  # why the newest model is not running
        self.warning = ""  # why a taught gesture is not recognised
        self.handler_errors = 0
        self.handler_error = ""  # the last exception of the handler
        self.last_step_us = self.max_step_us = self._awake_us = 0
        self.model_bytes = self._free_bytes_without_model = 0
        self.hosted = False  # whether a host started the firmware, instead of main.py
        self.plan_recording: Callable[[bytes], tuple[Callable[[], BlockSource], array[int], int, bytes]]
        self.plan_recording = _plan_recording
        self._open_source = source
        self._serve = serve
        self._server: RpcServer | None = None
        self._queue: EventQueue | None = None
        self._slow_call_step = -1  # the count of blocks that had been read after the last slow handler call
        self._faults_before_call = 0
        self._hold_start_ms = self.system.ticks_ms()
        self.event_log: EventLog | None = None
        try:
            os.stat(self.directory + "/log.cfg")
            self.open_event_log()
        except (OSError, ImportError, MemoryError):
            pass  # logging is off, or cannot run; neither may stop recognition
        if start:
            self.start()

    def open_event_log(self) -> "EventLog":
        """Return the event log. Its code is loaded only if logging is on or a host asks for it."""
        if self.event_log is None:
            from kinetab_board.event_log import EventLog

            self.event_log = EventLog(self.directory, self.system)
        return self.event_log

    def start(self, reuse_model: bool = False) -> None:
        """Run the newest model that passes its self-test. With `reuse_model`, restart the loaded one instead."""
        if reuse_model and self.recognizer and self.slot is not None:
            self.recognizer.reset()
            self.activate_model(self.recognizer, self.slot)
            return
        self.slot = None
        self.problem = ""
        for slot in model_slots.list_committed_slots(self.directory):
            self.stop()
            try:
                self.activate_model(model_slots.load_model(self.directory, slot), slot)
                return
            except (OSError, ValueError, ImportError, MemoryError) as error:
                self.problem = self.problem or "the newest model cannot start: " + format_error(error)
        self.stop()

    def activate_model(self, recognizer: "Recognizer", slot: int) -> Sampler:
        """Connect `recognizer` to the sensors, restore the taught gestures, and return the sampler."""
        image = recognizer.image
        step_us = max(1, 1000000 * image.step_numerator // image.step_denominator)
        self.sampler = sampler = Sampler(self.system, lambda: self._open_source(image), recognizer.block, step_us)
        self.recognizer = recognizer
        self.slot = slot
        self.warning = ""
        self._slow_call_step = -1
        self._get_queue()  # allocated now, so that `poll` need not allocate
        if self.has_gestures():
            try:
                with LowGcThreshold():
                    self.warning = self._call_teaching("restore_gestures")
            except (OSError, ValueError, MemoryError) as error:
                self.warning = "the taught gestures cannot be restored: " + format_error(error)
        self.system.collect()
        self.model_bytes = max(0, self._free_bytes_without_model - self.system.mem_free())
        self.last_step_us = self.max_step_us = 0
        return sampler

    def begin_update(self, preserved_slot: int | None = None) -> int:
        """Invalidate and return the slot for a new image. By default, the running or else the newest model is kept."""
        if preserved_slot is None:
            preserved_slot = self.slot
        if preserved_slot is None:
            preserved_slot = (model_slots.list_committed_slots(self.directory) or [1])[0]
        model_slots.invalidate_slot(self.directory, 1 - preserved_slot)
        return 1 - preserved_slot

    def commit_update(self, slot: int, sensor_check: int = CHECK_IF_SAMPLING) -> None:
        """Test, commit and run the image in `slot`. After a failure, restart the old model and raise.

        By default, the new model must have the heap for its sensors, and it replaces a model that is
        receiving samples only if the sensors can provide its channels.
        """
        is_sampling = bool(self.recognizer and self.sampler and self.sampler.is_open())
        must_open = is_sampling if sensor_check == CHECK_IF_SAMPLING else sensor_check != CHECK_NEVER
        must_fit = self.system.has_pins and sensor_check != CHECK_NEVER
        self.stop()  # the two models need not fit the heap together
        try:
            _check_sensors(self.activate_model(model_slots.load_model(self.directory, slot), slot), must_fit, must_open)
            model_slots.commit_slot(self.directory, slot)
            self.problem = ""
            return
        except (OSError, ValueError, ImportError, MemoryError) as error:
            cause = format_error(error)
        self.start()
        raise ValueError(cause)

    def install_model(self, stream: object) -> bool:
        """Read an image from `stream` and run it, now and after power-up. Return False if it is running already.

        After a ValueError, which names the cause, or the stream's OSError, the old model continues.
        """
        try:
            from kinetab_board.update import install_model

            return install_model(self, stream)
        finally:
            unload_modules("kinetab_board.update", "kinetab_runtime.image", "kinetab_runtime.checks")

    def get_count(self, layer: str | None = None) -> int:
        """Return the repetitions so far in the current state of `layer` (default: the first), if it counts them."""
        if self.recognizer:
            for index, candidate in enumerate(self.recognizer.image.layers):
                if layer in (None, candidate.name):
                    count = self.recognizer.bus[STATUS_OFFSET + index * STATUS_WORDS + STATUS_REPETITIONS]
                    return count if candidate.kind == "states" else 0
        raise ValueError("no such layer is running")

    def has_gestures(self) -> bool:
        """Return whether a store of taught gestures exists."""
        return "taught0.ktl" in os.listdir(self.directory)

    def stop(self, keep_model: bool = False) -> None:
        """Close the sensors and free the model. The kernels stay loaded, because many ports never free machine code."""
        if self.sampler:
            self.sampler.close()
        if self.event_log:
            self.event_log.flush()
        self.sampler = self._queue = None
        if keep_model:
            return
        self.recognizer = None
        self.system.collect()
        self.model_bytes = 0
        self._free_bytes_without_model = self.system.mem_free()

    def _call_teaching(self, function_name: str, *arguments: object) -> Any:
        """Call a function of `kinetab_board.teaching`. Its modules occupy the heap only during the call."""
        try:
            try:
                from kinetab_board import teaching
            except ImportError:  # it is installed with the first dtw model
                raise ValueError("teaching requires a model with a dtw layer")
            return getattr(teaching, function_name)(self, *arguments)
        finally:
            unload_modules("kinetab_board.teaching", "kinetab_runtime.checks.dtw", "kinetab_runtime.teach")
            unload_modules("kinetab_runtime.teach_templates", "kinetab_runtime.teach_store")

    def take(self, seconds: float) -> "Sequence[int]":
        """Record the next `seconds` of samples for `teach`. Recognition is suspended meanwhile."""
        counts: Sequence[int] = self._call_teaching("record_take", seconds)
        return counts

    def teach(self, label: str, takes: "Sequence[Sequence[int]]", layer: str | None = None) -> None:
        """Add a gesture to the running model and store it. Raises ValueError if one of `takes` is unusable."""
        self._call_teaching("add_gesture", label, takes, layer)

    def forget(self, label: str) -> None:
        """Remove a taught gesture."""
        self._call_teaching("remove_gesture", label)

    def seconds(self, ticks: int) -> float:
        """Convert a difference of two times, such as `event.end - event.start`, to seconds."""
        if self.recognizer is None:
            raise ValueError("no model is running")
        image = self.recognizer.image
        return (ticks & CLOCK_MASK) / image.step_ticks * image.step_numerator / image.step_denominator

    def _start_server(self) -> None:
        try:
            with LowGcThreshold():
                from kinetab_board.rpc_server import RpcServer

                self._server = RpcServer(self)
        except MemoryError:
            self._serve = False  # the application continues, and a host can still interrupt it

    def poll(self) -> int:
        """Do the pending work. Return the maximum delay until the next call, in milliseconds."""
        wait_ms = self._run_pending_work()
        if self.sampler and self.sampler.just_opened:
            self.sampler.just_opened = False
            fill_heap_gaps()
        return wait_ms

    def _run_pending_work(self) -> int:
        system = self.system
        if self._server:
            self._server.poll()
        elif self._serve and any(system.ipoll(0)):
            self._start_server()
            return 0
        if self.event_log:
            self.event_log.poll()
        sampler = self.sampler
        if sampler is None:
            return _MAX_WAIT_MS
        System.idle_us = 0
        start_us = system.ticks_us()
        has_stepped = self._process_block(sampler)
        is_pending = self._queue and self._queue.length and self._deliver_events(sampler, self._queue)
        self._awake_us = (self._awake_us + system.ticks_diff(system.ticks_us(), start_us) - System.idle_us) & CLOCK_MASK
        if has_stepped:
            self.last_step_us = self._awake_us
            self._awake_us = 0
            self.max_step_us = max(self.max_step_us, self.last_step_us)
        return 0 if is_pending else min(sampler.wait_ms, _MAX_WAIT_MS)

    def _process_block(self, sampler: Sampler) -> bool:
        """Read the sensors, and run the model if they have completed a block. Return whether they had."""
        recognizer = self.recognizer  # None while a host is recording
        if not sampler.read_block():
            if sampler.failed and recognizer:
                self.emit_events(sampler, recognizer.flush(), sampler.steps)  # a sensor fault ends the open states
            return False
        if sampler.gap and recognizer:
            self.emit_events(sampler, recognizer.skip(sampler.gap), sampler.steps - sampler.gap - 1)
        event_count = recognizer.step() if recognizer else 0
        self.emit_events(sampler, event_count)
        return True

    def emit_events(self, sampler: Sampler, count: int, flush_step: int | None = None) -> None:
        """Pass `count` events to the host and the queue. For a flush, `flush_step` is the step that preceded it."""
        if self._server:
            self._server.queue_report(sampler, count, flush_step)
        if count and self.event_log and self.recognizer:
            self.event_log.append_events(self.recognizer, count)
        queue = count and self._get_queue()
        if queue:
            # The samples that were lost during a slow handler call may belong to the next blocks too.
            hold_end = (
                self._slow_call_step >= 0
                and (sampler.steps - sampler.lost - self._slow_call_step) & CLOCK_MASK <= _HOLD_WINDOW_STEPS
                and sampler.lost + sampler.errors != self._faults_before_call
            )
            if hold_end:
                self._hold_start_ms = self.system.ticks_ms()
            for index in range(count):
                queue.push(index, hold_end)

    def _get_queue(self) -> "EventQueue | None":
        if self._queue is None and self.handler and self.recognizer:
            from kinetab_board.event_queue import EventQueue

            self._queue = EventQueue(self.recognizer, self._call_handler)
        return self._queue

    def _call_handler(self, event: "BoardEvent") -> None:
        try:
            if self.handler:
                self.handler(event)
        except Exception as error:
            self.handler_errors = (self.handler_errors + 1) & CLOCK_MASK
            self.handler_error = "%s: %s" % (type(error).__name__, error)
            if self.handler_errors == 1:  # later tracebacks could block on a host that does not read them
                self.system.print_exception(error)

    def _deliver_events(self, sampler: Sampler, queue: "EventQueue") -> bool:
        """Call the handler, and empty the sensors' buffers after each slow call. Return whether events may remain."""
        system = self.system
        if system.ticks_diff(system.ticks_ms(), self._hold_start_ms) > _MAX_HOLD_MS:
            queue.release_held()
        for _ in range(queue.length):
            start_ms, fault_count = system.ticks_ms(), sampler.lost + sampler.errors
            if not queue.deliver_next() or sampler is not self.sampler:  # the handler may have replaced the model
                return False
            if system.ticks_diff(system.ticks_ms(), start_ms) >= _SLOW_HANDLER_MS:
                self._faults_before_call = fault_count
                for _ in range(_MAX_CATCH_UP_STEPS):
                    self._slow_call_step = (sampler.steps - sampler.lost) & CLOCK_MASK
                    if not self._process_block(sampler):
                        break
        return queue.length > 0

    def run(self) -> None:
        """Run until Ctrl-C, and sleep between blocks."""
        try:
            while True:
                wait_ms = self.poll()
                if self._serve:
                    any(self.system.ipoll(wait_ms))
                else:
                    self.system.sleep_ms(wait_ms)
        finally:
            self.stop()

    async def run_async(self) -> None:
        """Run as an asyncio task."""
        from asyncio import sleep_ms

        try:
            while True:
                wait_ms = self.poll()
                has_session = self._server and self._server.has_session()
                await sleep_ms(min(wait_ms, _SESSION_POLL_MS if has_session else _IDLE_POLL_MS))
        finally:
            self.stop()


def run(handler: Callable[["BoardEvent"], object] | None = None) -> None:
    Board(handler).run()
