"""Converts a recording into the signals that the emulated Pico's sensors play."""

from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.data import load_recording
from kinetab.data.conform import conform_recording

MOTION_RATE = 200
# Gains in counts per unit, for the sensor's largest ranges of 16 g and 2000 degrees per second.
_MOTION_SENSORS = [
    Sensor(name, "motion", Fraction(MOTION_RATE), tuple(Channel(name[0] + axis, unit, 0, gain) for axis in "xyz"))
    for name, unit, gain in (("accelerometer", "g", 2048), ("gyroscope", "deg/s", 16))
]


def load_signals(path: Path) -> dict[str, Any]:
    """Return keyword arguments for `start_pico`. Missing samples, and a sensor that is not recorded, read as zero."""
    recording = load_recording(path)
    for signal in recording.signals:
        if signal.channels == ("audio",):
            return {"sound": np.nan_to_num(signal.values[:, 0]).clip(-1, 1) * 32767}
    counts = np.hstack(conform_recording(recording, _MOTION_SENSORS, allow_absent=True))
    gains = [channel.gain for sensor in _MOTION_SENSORS for channel in sensor.channels]
    return {"motion": np.where(counts == MISSING, 0, counts / gains), "motion_rate": MOTION_RATE}
