"""Buffers the recent samples of live sensors, from which takes are extracted."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from kinetab.data.types import Signal


class SampleBuffer:
    """Seconds count from the first sample. Rows that were never added read as NaN, so a loss cannot shift time."""

    def __init__(self, signal_formats: Sequence[Signal], step: float) -> None:
        self.signal_formats = tuple(signal_formats)  # signals with no rows
        self.step = step  # every sensor has a row that starts at each multiple of this
        self.now = 0.0
        self._chunks: list[deque[tuple[int, NDArray[np.float32]]]] = [deque() for _ in signal_formats]

    def add_rows(self, sensor_index: int, first_row: int, values: NDArray[np.float32]) -> None:
        self._chunks[sensor_index].append((first_row, values))
        self.now = max(self.now, (first_row + len(values)) / self.signal_formats[sensor_index].rate)

    def discard_before(self, before: float) -> None:
        for signal_format, chunks in zip(self.signal_formats, self._chunks, strict=True):
            while chunks and (chunks[0][0] + len(chunks[0][1])) / signal_format.rate < before - self.step:
                chunks.popleft()

    def align_time(self, time: float) -> float:
        """Round `time` down to a step boundary, where `extract_signals` can start."""
        return max(0, math.floor(time / self.step + 1e-6)) * self.step

    def extract_signals(self, start: float, end: float) -> tuple[Signal, ...]:
        """Return one signal per sensor. `start` must be aligned, and becomes time zero."""
        signals = []
        for signal_format, chunks in zip(self.signal_formats, self._chunks, strict=True):
            start_row, stop_row = (
                round(start * signal_format.rate),
                math.ceil(min(end, self.now) * signal_format.rate - 1e-6),
            )
            values = np.full((max(0, stop_row - start_row), len(signal_format.channels)), np.nan, np.float32)
            for first_row, chunk in reversed(chunks):
                if first_row + len(chunk) <= start_row:
                    break
                overlap = chunk[max(0, start_row - first_row) : max(0, stop_row - first_row)]
                values[max(0, first_row - start_row) :][: len(overlap)] = overlap
            signals.append(replace(signal_format, values=values))
        return tuple(signals)


def create_empty_signal(name: str, channels: Sequence[str], units: Sequence[str], rate: float) -> Signal:
    return Signal(name, tuple(channels), tuple(units), rate, np.zeros((0, len(channels)), np.float32))


@dataclass(frozen=True)
class SaturationLimits:
    """The readings at which a channel saturates."""

    low: float
    high: float


class EndOfStream(Exception):
    """The user has asked to stop, or the played recording has ended."""


class LiveSource(Protocol):
    buffer: SampleBuffer
    limits: dict[str, SaturationLimits]  # by channel, where known
    problem: str  # why a sensor currently gives no samples; empty if there is no problem

    def poll(self) -> object:
        """Wait for one poll interval, and add the received samples to `buffer`."""
