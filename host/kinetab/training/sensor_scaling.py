"""Derives the sensor contract from training data: each sensor's kind and rate, and scales that suit any unit."""

import math
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import CIRCULAR_GAINS, FULL_SCALE, Channel, Sensor, SensorKind, find_vectors
from kinetab.data.types import DataSet, Signal
from kinetab.data.units import get_conversion, get_unit_quantity
from kinetab.errors import KinetabError, Parameter
from kinetab_runtime.kernels.motion import COUNTS_PER_TURN

HEADROOM = 2.0  # full scale, as a multiple of the training data's largest deviation from the offset
MAX_SAMPLED_ROWS = 200_000
MIN_MOTION_RATE = 5  # Hz
MAX_MOTION_RATE = 1000
MIN_AUDIO_RATE = 4000
LIGHT_NAMES = ("light", "lux", "illuminance")
MAX_VECTOR_RANGE_RATIO = 200  # axes share a scale unless their joint range exceeds the median range by this factor
MIN_CIRCULAR_RANGE = 0.02  # turns; an angle that varies less, such as a latitude, needs a finer scale


class _ChannelSample(NamedTuple):
    values: NDArray[np.float64]  # finite, in `unit`
    unit: str  # the first unit that any recording states
    median_rate: float


def fit_sensors(dataset: DataSet, step: Fraction | None = None) -> tuple[Sensor, ...]:
    """Return one sensor for each signal and kind of channel in `dataset`."""
    groups: dict[tuple[str, SensorKind], list[str]] = {}
    seen: set[str] = set()
    for recording in dataset.recordings:
        for signal in recording.signals:
            for channel in signal.channels:
                if channel not in seen:
                    seen.add(channel)
                    kind = _infer_kind(signal, channel, _sample_channel(dataset, channel).values)
                    name = signal.name if len(recording.signals) > 1 else kind
                    groups.setdefault((name, kind), []).append(channel)
    names = [name for name, _ in groups]
    return tuple(
        fit_sensor(dataset, name if names.count(name) == 1 else f"{name}_{kind}", kind, channels, step)
        for (name, kind), channels in groups.items()
    )


def fit_sensor(
    dataset: DataSet, name: str, kind: SensorKind, channels: Sequence[str], step: Fraction | None = None
) -> Sensor:
    """Return a sensor with the given `channels`. If `step` is given, it holds an integer number of samples."""
    samples = {channel: _sample_channel(dataset, channel) for channel in channels}
    rate = _round_rate(kind, max(sample.median_rate for sample in samples.values()), step)
    return Sensor(name, kind, rate, _fit_channels(kind, samples))


def _infer_kind(signal: Signal, channel: str, values: NDArray[np.float64]) -> SensorKind:
    if signal.rate >= MIN_AUDIO_RATE and (len(signal.channels) == 1 or channel.startswith("audio")):
        return "audio"
    if channel.lower() in LIGHT_NAMES and values.min() >= 0:  # negative values are not raw illuminance
        return "light"
    return "motion" if signal.rate >= MIN_MOTION_RATE else "values"


def _round_rate(kind: SensorKind, measured_rate: float, step: Fraction | None) -> Fraction:
    """Return the nominal rate nearest to `measured_rate`, raised to an integer number of samples per `step`."""
    if kind == "audio":
        return Fraction(8000 if measured_rate < 16000 else 16000)
    if measured_rate < 1:
        rate = 1 / Fraction(round(10 / measured_rate), 10)
    else:
        denominator = 2 if measured_rate < 25 or abs(measured_rate % 1 - 0.5) < 0.01 else 1  # as in 12.5 and 62.5 Hz
        rate = min(Fraction(round(denominator * measured_rate), denominator), Fraction(MAX_MOTION_RATE))
    return rate if step is None else math.ceil(rate * step) / step


def _sample_channel(dataset: DataSet, name: str) -> _ChannelSample:
    signals = [signal for recording in dataset.recordings for signal in recording.signals if name in signal.channels]
    unit = next(filter(None, (signal.units[signal.channels.index(name)] for signal in signals)), "")
    stride = max(1, sum(len(signal.values) for signal in signals) // MAX_SAMPLED_ROWS)
    parts = []
    for signal in signals:
        column = signal.channels.index(name)
        scale, shift = get_conversion(signal.units[column] or unit, unit) or (1.0, 0.0)
        parts.append(signal.values[::stride, column].astype(np.float64) * scale + shift)
    values = np.concatenate(parts)
    values = values[np.isfinite(values)]
    if not len(values):
        raise KinetabError(t"channel {name} has no values; select the other channels with {Parameter('channels')}")
    rates = sorted(signal.rate for signal in signals)
    return _ChannelSample(values, unit, rates[len(rates) // 2])


def _fit_channels(kind: SensorKind, samples: Mapping[str, _ChannelSample]) -> tuple[Channel, ...]:
    """Fit each channel's scale. The axes of a vector share one, and an angle that may wrap has a fixed one."""
    names_and_units = [(name, sample.unit) for name, sample in samples.items()]
    values = [sample.values for sample in samples.values()]
    scales: dict[int, tuple[float, float]] = {}
    for vector in find_vectors(names_and_units) if kind == "motion" else ():
        pooled = np.concatenate([values[axis] for axis in vector])
        median_range = np.median([_compute_robust_range(values[axis]) for axis in vector])
        if _compute_robust_range(pooled) <= MAX_VECTOR_RANGE_RATIO * median_range:
            # Rotations are about zero counts, so a vector with a physical unit keeps its zero there.
            has_unit = get_unit_quantity(names_and_units[vector[0]][1]) is not None
            scales |= dict.fromkeys(vector, _fit_scale(kind, pooled, keep_zero=has_unit))
    for index, (_, unit) in enumerate(names_and_units):
        if kind == "motion" and unit in CIRCULAR_GAINS:
            turns = values[index] * CIRCULAR_GAINS[unit] / COUNTS_PER_TURN
            if np.abs(turns).max() <= 1.01 and np.ptp(turns) >= MIN_CIRCULAR_RANGE:
                scales[index] = 0.0, CIRCULAR_GAINS[unit]
    return tuple(
        Channel(name, unit, *(scales.get(index) or _fit_scale(kind, values[index])))
        for index, (name, unit) in enumerate(names_and_units)
    )


def _compute_robust_range(values: NDArray[np.float64]) -> float:
    return float(np.ptp(np.quantile(values, [0.001, 0.999])))


def _fit_scale(kind: SensorKind, values: NDArray[np.float64], keep_zero: bool = False) -> tuple[float, float]:
    """Return an offset and a gain. Rare outliers may saturate. The offset is 0 where zero is physically meaningful."""
    low, high = np.quantile(values, [0.0005, 0.9995])
    if low == high:
        low, high = values.min(), values.max()
    straddles_zero = low <= 0 <= high and min(-low, high) > (high - low) / 50
    offset = 0.0 if keep_zero or kind == "light" or (kind != "values" and straddles_zero) else (low + high) / 2
    full_scale = HEADROOM * max(high - offset, offset - low) or max(abs(offset), 1.0)
    if kind == "audio" and np.abs(values).max() <= 1:
        offset, full_scale = 0.0, FULL_SCALE / (FULL_SCALE + 1)  # counts are 16-bit PCM
    return float(np.float32(offset)), float(np.float32(min(FULL_SCALE / full_scale, 1e30)))
