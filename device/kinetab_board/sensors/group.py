"""Combines several sensors into one block on one clock. A sample that a sensor fails to deliver is MISSING.

All times are in microseconds from the start of the step that is being filled.
"""

import time
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sensors.driver import SensorDriver

_MIN_RETRY_US = 20000
_MAX_RETRY_US = 1000000
MIN_TIME_US = -4000000  # past times are clamped to this value, so that they remain small integers


class SensorReader:
    """Fills one driver's part of the block. After a fault it resets the bus and restarts the sensor."""

    max_read_latency_us = 0  # how late `fill` may be called without losing samples

    def __init__(self, driver: "SensorDriver", rate: float, ranges: list[int], step_us: int) -> None:
        self.driver = driver
        self.step_us = step_us
        self.errors = 0
        self.problem = ""
        self.correction_us = 0  # added to the group's clock after this step, to follow the sensor's clock
        self._rate = rate
        self._ranges = ranges
        self._started = self._running = False
        self._resume_us = self._missing_until_us = 0
        self._retry_us = _MIN_RETRY_US

    def start(self) -> None:
        self.driver.start(self._rate, self._ranges)
        self._started = True

    def fill(self, block: "array[int]", now: int) -> int:
        """Return zero if this reader's rows are complete, or else the delay until the next call."""
        try:
            if not self._running:
                self._resume_sensor(now)
            self._mark_missing(block, self._missing_until_us)
            if self._running and not self._read_samples(block, now):
                self.errors += 1
                self._restart_stream(now)
                self._mark_missing(block, now)
        except OSError as error:
            self._handle_fault(error, now)
            self._mark_missing(block, now)
        return 0 if self._is_complete() else self.get_wait_us(now)

    def get_wait_us(self, now: int) -> int:
        return max(1, self._get_delay_us(now) if self._running else min(self._resume_us, self.step_us) - now)

    def _resume_sensor(self, now: int) -> None:
        self._missing_until_us = now
        if now < self._resume_us:
            return
        if self._started:
            self._restart_stream(now)
            self._running = True
            return
        if self.driver.bus:
            self.driver.bus.reset()
        self.start()
        self._resume_us = now + 1000 * self.driver.settle_ms

    def _restart_stream(self, now: int) -> None:
        self._missing_until_us = now
        self._discard_samples(now)

    def _handle_fault(self, error: OSError, now: int) -> None:
        self.errors += 1
        self.problem = "%s does not respond (%s); check its wiring" % (self.driver.name, error)
        self._started = self._running = False
        self._missing_until_us = now
        self._resume_us = now + self._retry_us
        self._retry_us = min(2 * self._retry_us, _MAX_RETRY_US)

    def _clear_fault(self) -> None:
        self.problem = ""
        self._retry_us = _MIN_RETRY_US

    def begin_step(self, elapsed_us: int, lost: bool) -> None:
        """Move the time origin forward by `elapsed_us`. If steps were `lost`, the stream is restarted."""
        self._resume_us = max(MIN_TIME_US, self._resume_us - elapsed_us)
        self._missing_until_us = max(MIN_TIME_US, self._missing_until_us - elapsed_us)
        self._running = self._running and not lost

    def _discard_samples(self, now: int) -> None:
        """Empty the sensor's buffer, so that its next sample is later than `now`."""

    def _read_samples(self, block: "array[int]", now: int) -> bool:
        """Add the available samples to `block`. Return False after an overrun."""
        raise NotImplementedError

    def _mark_missing(self, block: "array[int]", until: int) -> None:
        """Write MISSING into the unwritten rows up to the time `until`."""
        raise NotImplementedError

    def _is_complete(self) -> bool:
        raise NotImplementedError

    def _get_delay_us(self, now: int) -> int:
        """Return the delay until the running sensor must be read again."""
        raise NotImplementedError


class SensorGroup:
    """A `BlockSource` that consists of one reader per sensor."""

    def __init__(self, readers: list[SensorReader], step_us: int) -> None:
        self.lost = self.wait_ms = self.errors = 0
        self.problem = ""
        self._readers = readers
        self._step_us = step_us
        self._now = self._next_read_us = 0
        try:
            for reader in readers:
                reader.start()
        except Exception:
            self.close()
            raise
        time.sleep_ms(max(reader.driver.settle_ms for reader in readers))
        self._deadline_us = step_us + max(reader.max_read_latency_us for reader in readers)
        self._ticks: Any = None

    def fill(self, block: "array[int]") -> bool:
        ticks = time.ticks_ms()
        if self._ticks is not None:
            self._now += 1000 * max(0, time.ticks_diff(ticks, self._ticks))
        self._ticks = ticks
        is_complete = self._now >= self._next_read_us and self._poll_readers(block)
        self.wait_ms = max(0, self._next_read_us - self._now + 999) // 1000
        return is_complete

    def _poll_readers(self, block: "array[int]") -> bool:
        if self._now > self._deadline_us:  # every sensor has overwritten its samples of this step
            step_count = self._now // self._step_us
            self.lost += step_count
            self._advance_clock(step_count * self._step_us, True)
        min_wait_us = 0
        self.problem = ""
        for reader in self._readers:
            wait_us = reader.fill(block, self._now)
            if wait_us and (wait_us < min_wait_us or not min_wait_us):
                min_wait_us = wait_us
            self.errors += reader.errors
            reader.errors = 0
            self.problem = self.problem or reader.problem
        if min_wait_us:
            self._next_read_us = self._now + min_wait_us
            return False
        self._advance_clock(self._step_us, False)
        self._next_read_us = self._deadline_us if self._now < self._step_us else 0
        for reader in self._readers:
            self._next_read_us = min(self._next_read_us, self._now + reader.get_wait_us(self._now))
        return True

    def _advance_clock(self, elapsed_us: int, lost: bool) -> None:
        self._now -= elapsed_us
        for reader in self._readers:
            self._now += reader.correction_us
            reader.correction_us = 0
            reader.begin_step(elapsed_us, lost)

    def close(self) -> None:
        for reader in self._readers:
            if reader.driver.bus:
                reader.driver.bus.release_dma()
            try:
                reader.driver.stop()
            except OSError:
                pass  # an unreachable sensor cannot be powered down
