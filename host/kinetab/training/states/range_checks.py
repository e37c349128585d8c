"""Per-label limits on signal strength, outside which a layer reports "unknown".

The limits detect a sensor that is not worn, is dead or is saturated, and silence. They apply only to quantities that do
not depend on posture or on a slow drift, and they are several times wider than the training data.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING, UNLABELLED, Sensor
from kinetab.frontend.base import run_stage
from kinetab.frontend.motion import format_norm_name, list_motion_channels
from kinetab.frontend.windows import Feature, build_windows_stage
from kinetab.training.states.training_set import FrameSequence, StateTrainingSet
from kinetab.training.task import LayerTask
from kinetab_runtime.kernels.logarithm import OCTAVE

MAX_SIGNALS = 2
MIN_EXPLAINED_VARIANCE = 0.3  # the fraction that the labels must explain of any signal but the first
TAIL_FRACTION = 0.02  # of each label's frames, which do not widen its lower limit
MAX_SAMPLED_FRAMES = 20_000
LIMIT_FACTOR = 4  # the limits are at least this far below a label's median and above its maximum
JERK_TAIL_FACTOR = 2  # and this far below its lower tail
SQUARED_NORM_TAIL_FACTOR = 4
ZERO_NORM = MISSING // 2  # the level of a squared norm of 0, in the output of the motion front end
MAX_NORM = FULL_SCALE // 2
QUANTISATION_MARGIN = 4  # counts
SOUND_MARGIN = 5 * OCTAVE
SILENT_LEVEL = -2 * OCTAVE  # of samples that are all equal


class RangeCheck(NamedTuple):
    feature: Feature
    front_end_index: int
    limits: NDArray[np.int16]  # the minimum and the maximum for each label


class _SignalChecks(NamedTuple):
    is_scalar: bool
    explained_variance: float
    checks: list[RangeCheck]


def fit_range_checks(task: LayerTask, training_set: StateTrainingSet) -> list[RangeCheck]:
    """Return checks on the motion and audio signals that say most about the labels."""
    fitter = _LimitFitter(len(task.labels), training_set.candidates.column_names, training_set.sequences)
    signals = [
        signal
        for front_end_index, sensor_index in enumerate(task.sensor_indices)
        for signal in fitter.fit_sensor(task.sensors[sensor_index], front_end_index)
    ]
    signals.sort(key=lambda signal: (signal.is_scalar, -signal.explained_variance))
    others = [
        signal
        for signal in signals[1:MAX_SIGNALS]
        if signal.explained_variance >= MIN_EXPLAINED_VARIANCE and signal.is_scalar == signals[0].is_scalar
    ]
    return [check for signal in signals[:1] + others for check in signal.checks]


class _LimitFitter:
    def __init__(self, label_count: int, column_names: Sequence[str], sequences: Sequence[FrameSequence]) -> None:
        self._columns = {name: index for index, name in enumerate(column_names)}
        self._frames = [sequence.frames for sequence in sequences]
        targets = np.concatenate([sequence.targets for sequence in sequences])
        stride = np.count_nonzero(targets != UNLABELLED) // MAX_SAMPLED_FRAMES + 1
        self._indices_by_label = [np.flatnonzero(targets == label)[::stride] for label in range(label_count)]

    def fit_sensor(self, sensor: Sensor, front_end_index: int) -> Iterator[_SignalChecks]:
        if sensor.kind == "audio":
            # A sound label may include seconds of silence, so the window is long.
            loudest = self._get_column(f"{sensor.name} level").rolling_max(16)
            samples = self._sample_feature(loudest)
            lows = _compute_quantiles(samples, 2.5 * TAIL_FRACTION)
            lows = np.where(lows > SILENT_LEVEL, np.maximum(lows - SOUND_MARGIN, SILENT_LEVEL + 1), MISSING)
            check = RangeCheck(loudest, front_end_index, _pack_limits(lows, np.full(len(lows), FULL_SCALE)))
            yield _SignalChecks(False, 1.0, [check])
        elif sensor.kind == "motion":
            names = [channel.name for channel in list_motion_channels(sensor)]
            for first in range(0, 3 * len(sensor.vectors), 3):
                yield self._fit_motion_signal(names[first : first + 3], front_end_index)
            for name in names[3 * len(sensor.vectors) :]:
                yield self._fit_motion_signal([name], front_end_index)

    def _fit_motion_signal(self, axes: list[str], front_end_index: int) -> _SignalChecks:
        first, *others = (self._get_column(f"{axis} jerk") for axis in axes)
        jerk = sum(others, start=first).rolling_mean(4)
        samples = self._sample_feature(jerk)
        checks = [RangeCheck(jerk, front_end_index, _widen_limits(samples, 0, FULL_SCALE, JERK_TAIL_FACTOR))]
        if others:
            norm = self._get_column(f"{format_norm_name(axes)} level")
            limits = _widen_limits(self._sample_feature(norm), ZERO_NORM, MAX_NORM, SQUARED_NORM_TAIL_FACTOR)
            checks.append(RangeCheck(norm, front_end_index, limits))
        logs = [np.log1p(values) for values in samples if len(values)] or [np.zeros(1)]
        within_variance = sum(values.var() * len(values) for values in logs) / sum(map(len, logs))
        return _SignalChecks(not others, 1 - (within_variance + 1e-9) / (np.concatenate(logs).var() + 1e-9), checks)

    def _get_column(self, name: str) -> Feature:
        return Feature.from_column(self._columns[name])

    def _sample_feature(self, feature: Feature) -> list[NDArray[np.float64]]:
        """Return the values of `feature` that are not missing, for each label."""
        stage, [column] = build_windows_stage([feature], self._frames[0].shape[1])
        values = np.concatenate([run_stage(stage, frames)[:, column] for frames in self._frames])
        samples = [values[indices] for indices in self._indices_by_label]
        return [sample[sample != MISSING].astype(np.float64) for sample in samples]


def _compute_quantiles(samples: list[NDArray[np.float64]], fraction: float) -> NDArray[np.float64]:
    """Return one quantile per label, or NaN for a label without values."""
    return np.array([np.quantile(values, fraction) if len(values) else np.nan for values in samples])


def _widen_limits(
    samples: list[NDArray[np.float64]], zero: int, saturated: int, tail_factor: float
) -> NDArray[np.int16]:
    """Return limits that exclude the values `zero` and `saturated`, unless a label's own range reaches them."""
    lows, highs = _compute_quantiles(samples, TAIL_FRACTION), _compute_quantiles(samples, 1)
    widened_highs = zero + (highs - zero) * LIMIT_FACTOR + QUANTISATION_MARGIN
    widened_lows = zero + np.minimum(
        (lows - zero) / tail_factor, (_compute_quantiles(samples, 0.5) - zero) / LIMIT_FACTOR
    )
    ceiling = saturated - (saturated - zero) // 64  # a mean of saturated values is rounded down
    return _pack_limits(
        np.ceil(widened_lows) - np.where(lows - zero < 2, QUANTISATION_MARGIN, 0),
        np.where(highs < ceiling, np.minimum(widened_highs, ceiling), FULL_SCALE),
    )


def _pack_limits(lows: NDArray[np.float64], highs: NDArray[np.float64]) -> NDArray[np.int16]:
    limits = np.column_stack([np.nan_to_num(lows, nan=MISSING), highs])
    return np.asarray(np.clip(limits, MISSING, FULL_SCALE), np.int16)
