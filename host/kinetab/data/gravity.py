"""What the magnitude of an accelerometer's vector shows about its unit and about gravity."""

from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import get_channel_keys
from kinetab.data.types import Recording, Signal
from kinetab.data.units import get_conversion

_MAX_SAMPLES = 4096
_MIN_SAMPLES = 8
_COMMON_UNITS = ("g", "m/s^2", "mg")
_PLAUSIBLE_MEDIAN_G = (0.5, 5)  # of the magnitude of acceleration that includes gravity


class GravityEstimate:
    """Statistics of the magnitudes of evenly spaced rows of `vectors`, which has shape [samples, 3]."""

    def __init__(self, vectors: NDArray[np.float32]) -> None:
        magnitudes = np.linalg.norm(vectors[:: len(vectors) // _MAX_SAMPLES + 1].astype(np.float64), axis=1)
        magnitudes = magnitudes[np.isfinite(magnitudes) & (magnitudes > 0)]  # exact zeros are not measurements
        self._magnitudes = magnitudes if len(magnitudes) >= _MIN_SAMPLES else np.array([np.nan])
        self.median_magnitude = float(np.median(self._magnitudes))
        self.unit = self.find_unit()

    def find_unit(self, scale: float = 1.0) -> str | None:
        """Return the unit in which most magnitudes, multiplied by `scale`, are within 25% of 1 g."""
        for unit in _COMMON_UNITS:
            if np.mean(np.abs(self._magnitudes * scale * get_size_in_g(unit) - 1) < 0.25) > 0.5:
                return unit
        return None

    def find_unit_by_median(self) -> str | None:
        """Return the unit in which the median is 0.8 to 2 g. Unlike `find_unit`, this allows vigorous motion."""
        return next((unit for unit in _COMMON_UNITS if 0.8 < self.median_magnitude * get_size_in_g(unit) < 2), None)

    def is_gravity_removed(self, unit: str) -> bool:
        return self.median_magnitude * get_size_in_g(unit) < _PLAUSIBLE_MEDIAN_G[0]

    def is_too_large(self, unit: str) -> bool:
        """Return whether the values cannot be in `unit`. A sensor that is stuck at its limit is no evidence."""
        is_constant = self._magnitudes.min() == self._magnitudes.max()
        return not is_constant and self.median_magnitude * get_size_in_g(unit) > _PLAUSIBLE_MEDIAN_G[1]


def get_size_in_g(unit: str) -> float:
    """Return NaN if `unit` is not a unit of acceleration."""
    return (get_conversion(unit, "g") or (np.nan,))[0]


def find_acceleration_axes(keys: Sequence[str]) -> list[int] | None:
    """Return the indices of an accelerometer's axes among the standard channel names `keys`."""
    for axis_keys in (("ax", "ay", "az"), ("x", "y", "z")):
        if all(keys.count(key) == 1 for key in axis_keys):
            return [keys.index(key) for key in axis_keys]
    return None


def estimate_signal_gravity(signal: Signal) -> tuple[str, GravityEstimate] | None:
    """Return the stated unit and the estimate of a signal's accelerometer, if it has one."""
    if (axes := find_acceleration_axes(get_channel_keys(signal))) is None:
        return None
    return signal.units[axes[0]], GravityEstimate(signal.values[:: len(signal.values) // _MAX_SAMPLES + 1, axes])


def describe_gravity(recordings: Iterable[Recording]) -> str | None:
    """Return the value of `Sensor.gravity` for a model trained on `recordings`, or None if it is "included"."""
    results = [result for each in recordings for signal in each.signals if (result := estimate_signal_gravity(signal))]
    if not results:
        return None
    unit_counts = Counter(estimate.unit for stated_unit, estimate in results if estimate.unit and not stated_unit)
    inferred_unit = next((unit for unit, count in unit_counts.most_common(1) if 3 * count > len(results)), "")
    results = [(stated_unit or inferred_unit, estimate) for stated_unit, estimate in results]
    removed_count = sum(estimate.is_gravity_removed(unit) for unit, estimate in results)
    if removed_count == len(results):
        return "removed"
    if removed_count or any(not unit or estimate.is_too_large(unit) for unit, estimate in results):
        return "unknown"
    return inferred_unit or None
