"""The `sim` port with a recording played as its sensors."""

import math
import time
from array import array
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from kinetab.contract import FULL_SCALE, MISSING, Sensor
from kinetab.data.conform import conform_recording
from kinetab.data.types import DataSet, Recording
from kinetab.link.sim import SimDevice
from kinetab.live.sample_buffer import EndOfStream
from kinetab.live.sampling_protocol import parse_sensor_description
from kinetab.model.model import Model
from kinetab.training.sensor_scaling import fit_sensors
from kinetab_board.sensors.driver import SensorDriver
from kinetab_board.sensors.recording import create_recording_plan

POLL_INTERVAL_SECONDS = 0.03
MAX_SECONDS_PER_POLL = 0.25


def _create_driver(sensor: Sensor) -> SensorDriver:
    driver = SensorDriver()
    driver.name, driver.default_rate = sensor.name, float(sensor.rate)
    driver.kind = "sound" if sensor.kind == "audio" else "polled"
    driver.channels = tuple(
        (channel.name, channel.unit, (abs(channel.offset) / FULL_SCALE + 1 / channel.gain,))
        for channel in sensor.channels
    )
    return driver


class PlaybackDevice(SimDevice):
    """The firmware receives a block only after `advance_playback` finds that its time has come."""

    def __init__(self, directory: str, recording: Recording, speed: float = 1.0) -> None:
        self._recording = recording
        self._speed = speed
        self._blocks = np.zeros((0, 0), np.int16)
        self._step_seconds = 1.0
        self._played_steps = self._due_steps = 0
        self._start_time: float | None = None
        self.ended = False
        super().__init__(directory, lambda _image: _PlaybackBlockSource(self))
        self.firmware.plan_recording = self._create_recording_plan

    def _prepare_blocks(self, sensors: Sequence[Sensor], step: Fraction) -> None:
        counts = conform_recording(self._recording, sensors, allow_absent=len(sensors) > 1)
        rows_per_step = [int(sensor.rate * step) for sensor in sensors]
        step_count = max(
            math.ceil(len(values) / row_count) for values, row_count in zip(counts, rows_per_step, strict=True)
        )
        padded = (
            np.pad(values, ((0, step_count * row_count - len(values)), (0, 0)), constant_values=MISSING).reshape(
                step_count, -1
            )
            for values, row_count in zip(counts, rows_per_step, strict=True)
        )
        self._blocks, self._step_seconds = np.hstack(list(padded)), float(step)

    def prepare_for_model(self, model: Model) -> None:
        self._prepare_blocks(model.sensors, model.step)

    def _create_recording_plan(self, settings: bytes) -> tuple[Any, array[int], int, bytes]:
        drivers = [_create_driver(sensor) for sensor in fit_sensors(DataSet((self._recording,)))]
        _, block, step_us, description = create_recording_plan(settings, lambda _channels: drivers)
        self._prepare_blocks(*parse_sensor_description(description))
        return lambda: _PlaybackBlockSource(self), block, step_us, description

    def advance_playback(self) -> None:
        """Sleep for one poll interval, then run the firmware on the steps that became due."""
        if self.ended:
            raise EndOfStream("the recording has been played")
        self._start_time = self._start_time or time.monotonic()
        time.sleep(min(POLL_INTERVAL_SECONDS, POLL_INTERVAL_SECONDS / self._speed))
        due = int((time.monotonic() - self._start_time) * self._speed / self._step_seconds)
        self._due_steps = min(due, self._played_steps + max(1, int(MAX_SECONDS_PER_POLL / self._step_seconds)))
        for _ in range(self._due_steps - self._played_steps):
            self.firmware.poll()

    def fill_block(self, block: array[int]) -> bool:
        if self._played_steps >= self._due_steps:
            return False
        if self._played_steps == len(self._blocks):
            self.ended = True
            raise OSError("the recording has ended")  # makes the firmware flush pending events
        memoryview(block)[:] = self._blocks[self._played_steps].data
        self._played_steps += 1
        return True


class _PlaybackBlockSource:
    lost = wait_ms = 0

    def __init__(self, playback: PlaybackDevice) -> None:
        self.fill = playback.fill_block

    def close(self) -> None:
        pass
