"""The reader for a microphone. Audio is not resampled; the group's clock follows the microphone's clock instead."""

from io import BytesIO
from typing import TYPE_CHECKING, Any

from kinetab_board.sensors.group import SensorReader
from kinetab_board.sensors.microphones import CHUNK_SAMPLES, MISSING_CHUNK

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sensors.microphones import MicrophoneDriver

_DRIVER_LATENCY_US = 40000  # the ESP32 delivers 256 samples at a time
_SAMPLE_TIMEOUT_US = 120000
_MAX_DRIFT_SHIFT = 10  # the clock follows a microphone that is slow by up to 1/1024


class AudioReader(SensorReader):
    driver: "MicrophoneDriver"

    def __init__(self, driver: "MicrophoneDriver", rate: float, step_us: int, offset: int, row_count: int) -> None:
        super().__init__(driver, rate, [0], step_us)
        self.max_read_latency_us = 1000 * driver.buffer_ms - _DRIVER_LATENCY_US
        self._rate_hz = round(rate)
        self._offset = offset
        self._row_count = row_count
        self._row = 0
        # Only a stream can be written at any offset without allocating. Its last chunk receives discarded samples.
        self._stream: Any = BytesIO(2 * (row_count + CHUNK_SAMPLES))
        self._target: memoryview | None = None

    def _discard_samples(self, now: int) -> None:
        while True:
            self._stream.seek(2 * self._row_count)
            if not self.driver.copy_samples(self._stream, CHUNK_SAMPLES):
                return

    def _get_position_us(self) -> int:
        return max(self._missing_until_us, self._row * 1000 // self._rate_hz * 1000)

    def _read_samples(self, block: "array[int]", now: int) -> bool:
        if self._is_complete():
            return True
        if now - self._get_position_us() > self.max_read_latency_us:
            return False
        self._stream.seek(2 * self._row)
        while self._row < self._row_count:
            count = self.driver.copy_samples(self._stream, self._row_count - self._row)
            if not count:
                break
            self._row += count
            self._clear_fault()
        self.errors += self.driver.missed_gaps
        self.driver.missed_gaps = 0
        lag_us = now - self._get_position_us()
        if lag_us > _SAMPLE_TIMEOUT_US and not self._is_complete():
            raise OSError("no new samples")
        self.correction_us = max(self.correction_us or -(self.step_us >> _MAX_DRIFT_SHIFT), -lag_us)
        self._copy_if_complete()
        return True

    def _mark_missing(self, block: "array[int]", until: int) -> None:
        end_row = self._row_count if until >= self.step_us else until // 1000 * self._rate_hz // 1000
        if self._target is None:
            self._target = memoryview(block)[self._offset : self._offset + self._row_count]
        if self._row < end_row:
            self._stream.seek(2 * self._row)
            while self._row < end_row:
                self._row += self._stream.write(MISSING_CHUNK, 2 * min(CHUNK_SAMPLES, end_row - self._row)) >> 1
            self._copy_if_complete()

    def _copy_if_complete(self) -> None:
        if self._is_complete():
            self._stream.seek(0)
            self._stream.readinto(self._target)

    def _is_complete(self) -> bool:
        return self._row >= self._row_count

    def _get_delay_us(self, now: int) -> int:
        return min(max(self.step_us - now, _DRIVER_LATENCY_US >> 3), self.max_read_latency_us // 3, self.step_us >> 1)

    def begin_step(self, elapsed_us: int, lost: bool) -> None:
        super().begin_step(elapsed_us, lost)
        self._row = 0
