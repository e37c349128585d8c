"""Reads blocks from a source, reopens the source after a fault, and counts the steps that were lost."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kinetab_runtime.layout import CLOCK_MASK

if TYPE_CHECKING:
    from array import array
    from typing import Protocol

    from kinetab_board.system import System

    class BlockSource(Protocol):
        """The sensors of a model. If `fill` raises OSError, the sampler closes the source and opens a new one.

        A source that recovers from faults by itself may also have `errors`, which the sampler resets like `lost`,
        and `problem`, which describes the current fault.
        """

        lost: int  # steps missed before the block that was just filled; the sampler resets it to zero
        wait_ms: int  # how long the board may sleep after `fill`

        def fill(self, block: "array[int]") -> bool:
            """Add the available samples to `block` without blocking or allocating. Return whether it is complete."""

        def close(self) -> None: ...


_MIN_RETRY_MS = 1000
_MAX_RETRY_MS = 8000  # a failed attempt to open the sensors takes about 0.1 s of processor time


def format_error(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "out of memory"
    return str(error) if isinstance(error, ValueError) else "%s: %s" % (type(error).__name__, error)


class Sampler:
    """All counters wrap at 2**29, like the recogniser's clock."""

    def __init__(
        self, system: "System", open_source: Callable[[], "BlockSource"], block: "array[int]", step_us: int
    ) -> None:
        self.block = block
        self.steps = 0  # since the start, including lost steps
        self.gap = 0  # steps lost immediately before `block`
        self.lost = 0  # steps lost in total
        self.errors = 0  # sensor faults
        self.problem = ""  # the current fault
        self.failed = False  # whether the source raised OSError in the last `read_block`
        self.just_opened = False  # set by `open`, and cleared by the board
        self.wait_ms = 0
        self._system = system
        self._open_source = open_source
        self._step_us = step_us
        self._source: BlockSource | None = None
        self._retry_ms = _MIN_RETRY_MS
        self._last_attempt_ms: int | None = None
        self._last_counted_ms: int | None = None  # the time of the last block or update of `_outage_us`
        self._outage_us = 0  # time without a source since the last block

    def read_block(self) -> bool:
        """Return whether `block` holds a new step. Call again within `wait_ms`."""
        self.failed = False
        source = self._source or self._reopen_source()
        if source is None:
            return False
        try:
            is_complete = source.fill(self.block)
        except OSError as error:
            self.close()
            self.failed = True
            self.errors = (self.errors + 1) & CLOCK_MASK
            self.problem = format_error(error)
            self._last_attempt_ms = self._system.ticks_ms()
            self._update_outage(self._last_attempt_ms)
            self.wait_ms = self._retry_ms
            return False
        if hasattr(source, "errors"):
            self.errors = (self.errors + source.errors) & CLOCK_MASK
            self.problem = getattr(source, "problem", "")
            source.errors = 0
        self.wait_ms = source.wait_ms
        if not is_complete:
            return False
        self.gap = (source.lost + self._outage_us // self._step_us) & CLOCK_MASK
        self.lost = (self.lost + self.gap) & CLOCK_MASK
        self.steps = (self.steps + self.gap + 1) & CLOCK_MASK
        self._last_counted_ms = self._system.ticks_ms()
        source.lost = self._outage_us = 0
        return True

    def _update_outage(self, now_ms: int) -> None:
        """Accumulate the outage at every retry, because `ticks_diff` cannot span more than six days."""
        if self._last_counted_ms is not None:
            self._outage_us += 1000 * self._system.ticks_diff(now_ms, self._last_counted_ms)
            self._last_counted_ms = now_ms

    def _reopen_source(self) -> "BlockSource | None":
        now_ms = self._system.ticks_ms()
        if self._last_attempt_ms is not None:
            self.wait_ms = self._retry_ms - self._system.ticks_diff(now_ms, self._last_attempt_ms)
            if 0 < self.wait_ms <= self._retry_ms:
                return None
        self._last_attempt_ms = now_ms
        self.wait_ms = self._retry_ms
        try:
            self.open()
        except (OSError, ValueError, ImportError, MemoryError) as error:
            self._retry_ms = min(2 * self._retry_ms, _MAX_RETRY_MS) if self.problem else _MIN_RETRY_MS
            self.problem = format_error(error)
        self._update_outage(self._system.ticks_ms())
        return self._source

    def open(self) -> None:
        """Open the source now, and raise if that fails. Otherwise `read_block` opens it."""
        self._source = self._open_source()
        self._retry_ms = _MIN_RETRY_MS
        self.problem = ""
        self.just_opened = True

    def is_open(self) -> bool:
        return self._source is not None

    def close(self) -> None:
        source, self._source = self._source, None
        if source is not None:
            try:
                source.close()
            except OSError:
                pass  # a source that has failed usually fails to close too
