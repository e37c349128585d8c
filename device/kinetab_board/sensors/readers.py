"""Readers for polled sensors and for sensors with a FIFO. The `readings` kernel does the work per sample."""

from array import array
from typing import TYPE_CHECKING

from kinetab_board.sensors.group import MIN_TIME_US, SensorReader
from kinetab_runtime.image_types import allocate_zeros
from kinetab_runtime.kernels.readings import (
    CONSUMED_SAMPLES,
    INVALID_TAG,
    MAX_TIME,
    MISSING_UNTIL,
    NEXT_ROW_TIME,
    NEXT_SAMPLE_PERIOD,
    SAMPLE_PERIOD,
    SAMPLE_TIME,
)
from kinetab_runtime.recognizer import load_kernel

if TYPE_CHECKING:
    from kinetab_board.sensors.driver import SensorDriver
    from kinetab_board.sensors.motion import MotionDriver

_TIME_TOLERANCE_US = 100000
_MAX_LATENCY_US = 3000000
_MAX_BURST_SAMPLES = 32  # per I2C transfer
_PERIOD_FRACTION_BITS = 6  # the estimated sample period is in units of 1/64 microsecond
# The effective length of the clock estimator's window, in samples.
_MIN_WINDOW = 40
_MAX_WINDOW = 512


class _KernelReader(SensorReader):
    """The kernel's times are in units of 2**`time_shift` microseconds, so that long steps fit its integers."""

    def __init__(
        self, driver: "SensorDriver", rate: float, ranges: list[int], step_us: int, state: "array[int]", time_shift: int
    ) -> None:
        super().__init__(driver, rate, ranges, step_us)
        self._kernel = load_kernel("readings")
        self._table = array("h", (len(ranges),))
        self._data = bytearray(1)
        self._state = state
        self._work = allocate_zeros("h", 3 * len(ranges))
        self._shift = time_shift
        self._run_kernel(self._work, -1)

    def _run_kernel(self, block: "array[int]", count: int) -> int:
        return self._kernel(self._table, self._data, self._state, self._work, block, block, self._state, count)

    def _mark_missing(self, block: "array[int]", until: int) -> None:
        self._state[MISSING_UNTIL] = until >> self._shift
        if self._state[MISSING_UNTIL] >= self._state[NEXT_ROW_TIME]:
            self._run_kernel(block, 0)

    def _is_complete(self) -> bool:
        return self._state[NEXT_ROW_TIME] == MAX_TIME

    def begin_step(self, elapsed_us: int, lost: bool) -> None:
        super().begin_step(elapsed_us, lost)
        state = self._state
        state[SAMPLE_TIME] = state[SAMPLE_TIME] - (elapsed_us >> self._shift) if self._running else MIN_TIME_US
        self._run_kernel(self._work, -1)


class PolledReader(_KernelReader):
    """One reading fills all rows that are due. A row that is overdue by more than the maximum latency is MISSING."""

    def start(self) -> None:
        super().start()
        self._values = allocate_zeros("i", len(self._ranges))
        self.max_read_latency_us = max(_TIME_TOLERANCE_US, round(1000000 / self._rate))

    def _read_samples(self, block: "array[int]", now: int) -> bool:
        state = self._state
        if state[NEXT_ROW_TIME] < (now - self.max_read_latency_us) >> self._shift:
            self.errors += 1
            self._mark_missing(block, now - self.max_read_latency_us)
        if state[NEXT_ROW_TIME] <= now >> self._shift:
            values = self._values
            self.driver.read(values)
            self._clear_fault()
            for index in range(len(values)):
                self._work[len(values) + index] = max(-32767, min(values[index], 32767))
            state[SAMPLE_TIME] = now >> self._shift
            self._run_kernel(block, 0)
        return True

    def _get_delay_us(self, now: int) -> int:
        return (self._state[NEXT_ROW_TIME] << self._shift) - now


class FifoReader(_KernelReader):
    """Resamples a chip whose clock may deviate by 10%.

    A linear fit of the board's time against the sample count gives each sample a timestamp. The rows of the block are
    interpolated between the samples.
    """

    driver: "MotionDriver"

    def start(self) -> None:
        super().start()
        driver = self.driver
        driver.bus.enable_dma()
        size = driver.get_sample_bytes()
        layout = driver.vectors, driver.tagged, driver.high_byte, driver.first_channel, driver.padding
        self._table = array("h", (len(self._ranges),) + layout)
        self._data = bytearray(size * _MAX_BURST_SAMPLES)
        self._views = [memoryview(self._data)[: size * count] for count in range(_MAX_BURST_SAMPLES + 1)]
        self._period = driver.period_us << _PERIOD_FRACTION_BITS
        self._window = _MIN_WINDOW
        self._data_count = self._fifo_count = 0  # samples in `_data`, and samples left in the chip's FIFO
        self.max_read_latency_us = min(driver.depth * driver.period_us, _MAX_LATENCY_US)

    def _discard_samples(self, now: int) -> None:
        self.driver.reset_fifo()
        state = self._state
        state[SAMPLE_TIME] = now - (self._period >> _PERIOD_FRACTION_BITS + 1)
        state[SAMPLE_PERIOD] = state[CONSUMED_SAMPLES] = state[INVALID_TAG] = self._data_count = self._fifo_count = 0

    def _read_samples(self, block: "array[int]", now: int) -> bool:
        state, driver = self._state, self.driver
        fifo_count = driver.count_samples()
        if fifo_count < 0:
            return False
        self._update_clock(now, fifo_count + self._data_count - state[CONSUMED_SAMPLES], fifo_count - self._fifo_count)
        remaining_rows = self._run_kernel(block, self._data_count)
        while remaining_rows and fifo_count and not state[INVALID_TAG]:
            self._data_count = min(fifo_count, _MAX_BURST_SAMPLES)
            driver.bus.read_burst(driver.address, driver.fifo_register, self._views[self._data_count])
            fifo_count -= self._data_count
            state[CONSUMED_SAMPLES] = 0
            remaining_rows = self._run_kernel(block, self._data_count)
        if state[INVALID_TAG]:
            raise OSError("invalid tag in the FIFO")
        self._fifo_count = fifo_count
        return True

    def _update_clock(self, now: int, pending_count: int, new_count: int) -> None:
        """Update the fit by fading-memory least squares, and set the period that the pending samples get."""
        period = self._period >> _PERIOD_FRACTION_BITS
        error = now - (self._state[SAMPLE_TIME] + pending_count * period + (period >> 1))
        if abs(error) > _TIME_TOLERANCE_US + pending_count * period // 4:
            raise OSError("no new samples" if error > 0 else "too many samples")
        if new_count > 0:
            self._clear_fault()
            self._window = max(min(self._window + new_count, _MAX_WINDOW), 4 * pending_count)
            self._period += (6 * new_count * (error // self._window) << _PERIOD_FRACTION_BITS) // self._window
        self._state[NEXT_SAMPLE_PERIOD] = max(period >> 1, period + 4 * error // self._window)

    def _get_delay_us(self, now: int) -> int:
        period = self.driver.period_us
        return min(max(self.step_us + period + (period >> 1) - now, period >> 1), self.max_read_latency_us >> 1)
