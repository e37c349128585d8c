"""The motion front end, and the candidate features built on its columns.

The kernel computes six statistics for each *signal*: first every channel, then every vector's squared length. After
these come three statistics for each pair of axes of each vector.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import batched
from typing import NamedTuple

from kinetab.contract import AXIS_COUNT, Sensor, VectorIndices
from kinetab.frontend.base import FrontEnd
from kinetab.frontend.windows import Feature
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels.motion import CHANNEL_COLUMNS, COUNTS_PER_TURN, NOT_AN_ANGLE, PAIR_COLUMNS

FILTER_TIME_CONSTANTS = (1 / 12, 0.7)  # in seconds; the two low-pass filters split the bands near 2 Hz and 0.25 Hz
MAX_FILTER_SHIFT = 12
_SIGNAL_STATISTICS = ("level", "jerk", "fast", "slow", "low", "high")
_PAIR_STATISTICS = ("fast", "slow", "lead")
_SMOOTHERS: tuple[Callable[[Feature], Feature], ...] = (
    lambda feature: feature.rolling_mean(2),
    lambda feature: feature.rolling_mean(4),
    lambda feature: feature.exponential_mean(4),
    lambda feature: feature.exponential_mean(8),
)


class MotionChannel(NamedTuple):
    name: str
    column: int  # in the sensor's rows
    peak_angle: int = NOT_AN_ANGLE


def list_motion_channels(sensor: Sensor) -> list[MotionChannel]:
    """Return the axes of each vector and then the other channels, in an order that depends only on their names.

    A circular angle gives two triangle waves a quarter turn apart, which are named after the sinusoids they resemble.
    """
    names = [channel.name for channel in sensor.channels]
    axes = [axis for vector in sorted(sensor.vectors, key=lambda vector: names[vector[0]]) for axis in vector]
    channels = [MotionChannel(names[column], column) for column in axes]
    for column in sorted(set(range(len(names))) - set(axes), key=names.__getitem__):
        if sensor.channels[column].is_circular:
            channels.append(MotionChannel(f"cos({names[column]})", column, 0))
            channels.append(MotionChannel(f"sin({names[column]})", column, COUNTS_PER_TURN // 4))
        else:
            channels.append(MotionChannel(names[column], column))
    return channels


def format_norm_name(axis_names: Sequence[str]) -> str:
    return f"|{','.join(axis_names)}|"


def build_front_end(index: int, sensor: Sensor, period: Fraction) -> FrontEnd:
    """Return the front end of the model's sensor number `index`, with frames of `period` seconds."""
    motion_channels = list_motion_channels(sensor)
    channels = [channel.name for channel in motion_channels]
    vectors = [(first, first + 1, first + 2) for first in range(0, AXIS_COUNT * len(sensor.vectors), AXIS_COUNT)]
    pairs = _list_axis_pairs(vectors)
    signals = channels + [format_norm_name([channels[axis] for axis in vector]) for vector in vectors]
    names = [f"{signal} {statistic}" for signal in signals for statistic in _SIGNAL_STATISTICS]
    names += [f"{channels[a]}*{channels[b]} {statistic}" for a, b in pairs for statistic in _PAIR_STATISTICS]
    cosines = [index for index, channel in enumerate(motion_channels) if channel.peak_angle == 0]
    shifts = [round(math.log2(sensor.rate * seconds)) for seconds in FILTER_TIME_CONSTANTS]
    shifts = [min(MAX_FILTER_SHIFT, max(1, shift)) for shift in shifts]
    words = pack_words(shifts, len(vectors), len(channels), *(channel[1:] for channel in motion_channels))
    stage = Stage("motion", words, bytes([1] * (len(signals) + len(pairs))), index)
    return FrontEnd(
        stage,
        tuple(names),
        int(sensor.rate * period),
        generate_features=partial(_generate_features, len(signals), vectors, cosines),
        prune_stage=partial(_prune_stage, stage, len(signals), pairs),
    )


def _list_axis_pairs(vectors: Sequence[VectorIndices]) -> list[tuple[int, int]]:
    return [pair for x, y, z in vectors for pair in ((x, y), (y, z), (z, x))]


def _generate_features(
    signal_count: int, vectors: Sequence[VectorIndices], cosines: Sequence[int], columns: Sequence[Feature]
) -> Iterator[Feature]:
    signals = list(batched(columns[: signal_count * CHANNEL_COLUMNS], CHANNEL_COLUMNS, strict=True))
    pair_columns = list(batched(columns[signal_count * CHANNEL_COLUMNS :], PAIR_COLUMNS, strict=True))
    for index in cosines:
        yield from _generate_angle_features(signals[index], signals[index + 1])
    # The axes of the vectors come before every angle, so they keep their indices.
    signals = [signal for index, signal in enumerate(signals) if index not in cosines and index - 1 not in cosines]
    for level, jerk, _, _, low, high in signals:
        yield from (level, jerk)
        yield from (level.rolling_mean(2).shift(4), level.rolling_mean(2).shift(8), jerk.rolling_mean(2).shift(4))
        yield from (level - level.shift(length) for length in (2, 4, 8))
        for length in (4, 8):
            maximum, minimum = high.rolling_max(length), low.rolling_min(length)
            yield from (maximum, minimum, maximum - minimum)
    for smooth in _SMOOTHERS:
        for level, jerk, fast, slow, low, high in signals:
            yield from map(smooth, (level, jerk, fast, slow, low, high))
            yield smooth(level.abs_difference(level.exponential_mean(4)))
            yield from (smooth(fast) / smooth(slow), smooth(jerk) / smooth(fast))
            yield smooth(high - level) / smooth(level - low)
            yield smooth(jerk.abs_difference(jerk.exponential_mean(4))) / smooth(jerk)
        for vector in vectors:
            for statistic in map(_SIGNAL_STATISTICS.index, ("jerk", "fast", "slow")):
                x, y, z = (signals[axis][statistic] for axis in vector)
                total = smooth(x + y + z)
                yield from (total, smooth(x) / total, smooth(y) / total, smooth(z) / total)
        for (axis, _), (pair_fast, pair_slow, lead) in zip(_list_axis_pairs(vectors), pair_columns, strict=True):
            _, _, fast, slow, _, _ = signals[axis]
            yield from (smooth(pair_fast) / smooth(fast), smooth(pair_slow) / smooth(slow))
            yield from (smooth(lead) / smooth(fast), smooth(pair_slow))


def _generate_angle_features(cosine: Sequence[Feature], sine: Sequence[Feature]) -> Iterator[Feature]:
    """Yield the position of each wave, and the size of the movement in whichever wave it is larger.

    A wave understates a movement around its peak or trough, but the other wave is linear there.
    """
    movements = []
    for level, jerk, fast, slow, low, high in (cosine, sine):
        yield from (level, level.rolling_mean(4), level - level.shift(2), level - level.shift(8))
        movements.append([jerk, fast, slow, high - low, high.rolling_max(4) - low.rolling_min(4)])
    sizes = [first + second + first.abs_difference(second) for first, second in zip(*movements, strict=True)]  # 2 max
    for smooth in _SMOOTHERS:
        jerk, fast, slow, *ranges = map(smooth, sizes)
        yield from (jerk, fast, slow, *ranges, fast / slow, jerk / fast)


def _prune_stage(
    stage: Stage, signal_count: int, pairs: Sequence[tuple[int, int]], used_columns: Collection[int]
) -> Stage:
    """Return `stage` with only the signals and pairs enabled that `used_columns` depend on."""
    enabled = bytearray(len(stage.data))
    for column in used_columns:
        if column < signal_count * CHANNEL_COLUMNS:
            enabled[column // CHANNEL_COLUMNS] = 1
        else:
            pair = (column - signal_count * CHANNEL_COLUMNS) // PAIR_COLUMNS
            for flag in (signal_count + pair, *pairs[pair]):
                enabled[flag] = 1
    return replace(stage, data=bytes(enabled))
