"""MicrophoneDriver drivers. Audio is too fast for a Python loop per sample, so it is copied in bulk through streams."""

import select
import time
from typing import TYPE_CHECKING, Any

from kinetab_board.sensors.driver import SensorDriver
from kinetab_runtime.image_types import allocate_zeros

if TYPE_CHECKING:
    from machine import ADC

CHUNK_SAMPLES = 64
MISSING_CHUNK = b"\x00\x80" * CHUNK_SAMPLES
_I2S_BYTES_PER_SAMPLE = 8  # in the driver's buffer, which keeps both channels at 32 bits
_RING_CHUNKS = 32
_MAX_JITTER_US = 2000


class MicrophoneDriver(SensorDriver):
    kind = "sound"
    channels = (("audio", "", (1 / 32768,)),)
    default_rate = 8000
    missed_gaps = 0  # runs of samples that the driver missed; the reader counts them as errors and resets this
    buffer_ms = 200  # the capacity of the sample buffer

    def copy_samples(self, stream: Any, max_count: int) -> int:
        """Write at most `max_count` buffered samples to `stream` as 16-bit PCM, and return their number."""
        raise NotImplementedError


class I2SMicrophone(MicrophoneDriver):
    """Reads the top 16 of 24 bits from the left channel of a microphone such as the INMP441 or ICS-43434."""

    name = "the I2S microphone"
    max_rate = 16000
    settle_ms = 100

    def __init__(self, pins: tuple[int, int, int]) -> None:
        self.pins = pins  # SCK, WS and SD
        self._i2s: Any = None

    def start(self, rate: float, ranges: list[int]) -> None:
        from machine import I2S, Pin

        self.stop()
        sck, ws, sd = map(Pin, self.pins)
        size = round(rate) * self.buffer_ms // 1000 * _I2S_BYTES_PER_SAMPLE
        options: Any = {"mode": I2S.RX, "bits": 16, "format": I2S.MONO, "rate": round(rate), "ibuf": size}
        for peripheral in (0, 1, 2):  # the stm32 port has the ids 1 and 2, and each accepts only its own pins
            try:
                self._i2s = I2S(peripheral, sck=sck, ws=ws, sd=sd, **options)
                break
            except ValueError as error:
                if peripheral == 2:
                    raise ValueError("no I2S peripheral accepts the pins SCK, WS and SD (%s)" % error)
        self._chunk = bytearray(8 * CHUNK_SAMPLES)
        # Polling the I2S object once switches it to asyncio mode, in which `readinto` does not block.
        poller = select.poll()
        poller.register(self._i2s, select.POLLIN)
        poller.poll(0)

    def copy_samples(self, stream: Any, max_count: int) -> int:
        size = self._i2s.readinto(self._chunk, min(2 * max_count, len(self._chunk))) or 0
        stream.write(self._chunk, size)
        return size >> 1

    def stop(self) -> None:
        if self._i2s:
            self._i2s.deinit()
            self._i2s = None


class AnalogueMicrophone(MicrophoneDriver):
    """A timer samples the pin into a ring buffer of chunks. A timestamp per chunk reveals missed timer ticks."""

    name = "the analogue microphone"
    max_rate = 8000

    def __init__(self, adc: "ADC", timer_id: int) -> None:
        self._read = adc.read_u16
        self._timer_id = timer_id
        self._timer: Any = None

    def start(self, rate: float, ranges: list[int]) -> None:
        from machine import Timer

        self.stop()
        self._period_us = round(1000000 / rate)
        self._ring = [allocate_zeros("h", CHUNK_SAMPLES) for _ in range(_RING_CHUNKS)]
        self._timestamps: list[Any] = [0] * _RING_CHUNKS
        self._write_chunk = self._ring[0]
        self._head = self._write_index = self._tail = self._read_index = self._lag_us = self._missing_count = 0
        self._last_timestamp = time.ticks_us()
        self._timer = Timer(self._timer_id)
        try:  # only a hard interrupt can preempt a kernel
            self._timer.init(freq=round(rate), callback=self._sample_pin, hard=True)
        except (TypeError, ValueError):
            self._timer.init(freq=round(rate), callback=self._sample_pin)

    def _sample_pin(self, _timer: object) -> None:
        index = self._write_index
        self._write_chunk[index] = (self._read() | 1) - 32768  # never MISSING
        self._write_index = index = (index + 1) & (CHUNK_SAMPLES - 1)
        if not index and (self._head + 1) % _RING_CHUNKS != self._tail:
            self._timestamps[self._head] = time.ticks_us()
            self._head = (self._head + 1) % _RING_CHUNKS
            self._write_chunk = self._ring[self._head]

    def copy_samples(self, stream: Any, max_count: int) -> int:
        if self._tail == self._head:
            return 0
        timestamp = self._timestamps[self._tail]
        if timestamp != self._last_timestamp:
            self._lag_us = max(
                -_MAX_JITTER_US,
                self._lag_us + time.ticks_diff(timestamp, self._last_timestamp) - CHUNK_SAMPLES * self._period_us,
            )
            self._last_timestamp = timestamp
            if self._lag_us > _MAX_JITTER_US:
                self._missing_count = self._lag_us // self._period_us
                self._lag_us %= self._period_us
                self.missed_gaps += 1
        if self._missing_count:
            count = min(max_count, self._missing_count, CHUNK_SAMPLES)
            self._missing_count -= count
            stream.write(MISSING_CHUNK, 2 * count)
            return count
        count = min(max_count, CHUNK_SAMPLES - self._read_index)
        stream.write(self._ring[self._tail], 2 * self._read_index, 2 * count)
        self._read_index = (self._read_index + count) % CHUNK_SAMPLES
        if not self._read_index:
            self._tail = (self._tail + 1) % _RING_CHUNKS
        return count

    def stop(self) -> None:
        if self._timer:
            self._timer.deinit()
            self._timer = None
