"""The features that a rule can compare with a number, each in a physical unit."""

import math
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import reduce

import numpy as np

from kinetab.contract import AXIS_COUNT, FULL_SCALE, Sensor
from kinetab.errors import KinetabError, require_known
from kinetab.frontend import motion, values
from kinetab.frontend.base import FrontEnd
from kinetab.frontend.windows import Feature, build_windows_stage
from kinetab.log import log_warning
from kinetab.model.layers import Stage
from kinetab.training.durations import NUMBER_PATTERN, format_exact_duration, parse_duration
from kinetab_runtime.kernels.windows import MAX_SHIFT

MEAN_WINDOW_LENGTHS = [1 << shift for shift in range(MAX_SHIFT + 1)]
LEVEL_UNIT = "dB"  # a feature in this unit is an amplitude in counts, and logarithmic only in the rules' text
RANGE_MARGIN = 1.25  # a widened range extends this far beyond the threshold that required it
MAX_SILENT_WIDENING = 256  # beyond this factor, the training data spans fewer than about 128 counts
_THRESHOLD_PATTERN = re.compile(
    rf"(?P<feature>.+?)(?P<relation>[<>])(?P<inclusive>=?)\s*(?P<number>{NUMBER_PATTERN})\s*(?P<unit>[^\d\s.,]\S*)?\s*"
)

type FrontEndBuilder = Callable[[int, Sensor, Fraction], FrontEnd]


@dataclass(frozen=True)
class RuleFeature:
    """The sum of some columns of a front end, averaged over `window_steps`. counts = (value - offset) * gain."""

    name: str
    sensor_index: int
    build_front_end: FrontEndBuilder
    column_names: tuple[str, ...]
    offset: float
    gain: float
    unit: str
    window_steps: int = 1

    def to_counts(self, value: float) -> float:
        linear_value = 10 ** min(value / 20, 9) if self.unit == LEVEL_UNIT else value
        return (linear_value - self.offset) * self.gain

    def to_value(self, counts: float) -> float:
        linear_value = counts / self.gain + self.offset
        return 20 * math.log10(max(linear_value, 0.5 / self.gain)) if self.unit == LEVEL_UNIT else linear_value

    def with_mean(self, window_steps: int, step: Fraction) -> RuleFeature:
        name = f"mean({self.name}, {format_exact_duration(window_steps * step)})"
        return replace(self, name=name, window_steps=window_steps)


@dataclass(frozen=True)
class FeatureThreshold:
    feature: RuleFeature
    is_lower_bound: bool  # True for `>` and `>=`
    limit: int  # in counts, exclusive


def group_by_front_end(features: Iterable[RuleFeature]) -> list[list[RuleFeature]]:
    """Group the distinct `features` by the front end that computes them, in order of first occurrence."""
    groups = defaultdict(list)
    for feature in dict.fromkeys(features):
        groups[feature.sensor_index, feature.build_front_end].append(feature)
    return list(groups.values())


def _widen_channels(sensor: Sensor, feature: RuleFeature, factor: float) -> Sensor:
    """Divide by `factor` the gain of the channels that `feature` reads, and of the other axes of their vector."""
    names = {name.removesuffix(" fast") for name in feature.column_names} | set(feature.column_names)
    indices = {index for index, channel in enumerate(sensor.channels) if channel.name in names}
    indices.update(*(vector for vector in sensor.vectors if not indices.isdisjoint(vector)))
    channels = [
        replace(channel, gain=float(np.float32(channel.gain / factor))) if index in indices else channel
        for index, channel in enumerate(sensor.channels)
    ]
    return replace(sensor, channels=tuple(channels))


class RuleFeatureSet:
    """The features of a model's sensors, computed once per step."""

    def __init__(self, sensors: Sequence[Sensor], step: Fraction) -> None:
        self.sensors, self.step = sensors, step
        self.by_name = {
            feature.name: feature for index in range(len(sensors)) for feature in self._create_features(index)
        }

    def get_channel_features(self, sensor_index: int) -> list[RuleFeature]:
        """Return one feature for each channel: its mean over a step."""
        return [
            RuleFeature(
                name=channel.name,
                sensor_index=sensor_index,
                build_front_end=values.build_front_end,
                column_names=(channel.name,),
                offset=channel.offset,
                gain=channel.gain,
                unit=channel.unit.replace(LEVEL_UNIT, "decibels"),  # such a channel is logarithmic already
            )
            for channel in self.sensors[sensor_index].channels
        ]

    def _create_features(self, sensor_index: int) -> list[RuleFeature]:
        sensor = self.sensors[sensor_index]
        if sensor.kind not in ("motion", "audio"):
            return self.get_channel_features(sensor_index)
        axes = [sensor.channels[index] for index in sensor.vectors[0]] if sensor.vectors else sensor.channels
        column_names = tuple(f"{axis.name} fast" for axis in axes[:AXIS_COUNT] if axis.gain == axes[0].gain)
        # The motion front end halves its samples, and divides by the hop through a rounded Q15 reciprocal.
        hop = int(sensor.rate * self.step)
        gain = axes[0].gain / 2 * (32768 // hop) * hop / 32768
        name, unit = ("level", LEVEL_UNIT) if sensor.kind == "audio" else ("movement", axes[0].unit)
        amplitude = RuleFeature(
            f"{sensor.name} {name}", sensor_index, motion.build_front_end, column_names, 0, gain, unit
        )
        return [amplitude] if sensor.kind == "audio" else [*self.get_channel_features(sensor_index), amplitude]

    def parse_feature(self, text: str) -> RuleFeature:
        """Parse a feature's name, or `mean(NAME, DURATION)`."""
        if text in self.by_name or not (match := re.fullmatch(r"mean\((.+),(.+)\)", text)):
            require_known("feature", text, self.by_name)
            return self.by_name[text]
        name = match[1].strip()
        require_known("feature", name, self.by_name)
        requested_steps = parse_duration(match[2]) / self.step
        window_steps = min(MEAN_WINDOW_LENGTHS, key=lambda length: abs(length - requested_steps))
        if abs(window_steps - requested_steps) > 1e-6:
            raise KinetabError(
                f"a mean covers 2, 4, ... {MEAN_WINDOW_LENGTHS[-1]} steps of {format_exact_duration(self.step)}; "
                f"the nearest is {format_exact_duration(window_steps * self.step)}"
            )
        return self.by_name[name].with_mean(window_steps, self.step)

    def _parse_comparison(self, text: str) -> tuple[RuleFeature, float, re.Match[str]]:
        """Return the feature of a comparison such as `light < 5 lx`, its number in counts, and the match."""
        match = _THRESHOLD_PATTERN.fullmatch(text)
        if not match:
            raise KinetabError(f"'{text}' is not a threshold; write one such as \"light < 5\"")
        feature = self.parse_feature(match["feature"].strip())
        if match["unit"] not in (None, feature.unit):
            raise KinetabError(f"{feature.name} is in {feature.unit or 'no known unit'}, not {match['unit']}")
        return feature, feature.to_counts(float(match["number"])), match

    def widen_sensors(self, threshold_texts: Iterable[str]) -> tuple[Sensor, ...]:
        """Return the sensors with their gains reduced where a threshold lies beyond the range of the training data."""
        sensors = list(self.sensors)
        for text in threshold_texts:
            with suppress(KinetabError):  # the text is a label, or the compiler reports it with its location
                feature, counts, _ = RuleFeatureSet(sensors, self.step)._parse_comparison(text)
                if abs(counts) > FULL_SCALE - 1 and feature.unit != LEVEL_UNIT:
                    factor = RANGE_MARGIN * abs(counts) / FULL_SCALE
                    sensors[feature.sensor_index] = _widen_channels(sensors[feature.sensor_index], feature, factor)
                    if factor > MAX_SILENT_WIDENING:
                        log_warning(
                            f"'{text}' is far beyond the training data, so every layer reads {feature.name} in steps "
                            f"of {factor / feature.gain:.2g} {feature.unit}".rstrip()
                        )
        return tuple(sensors)

    def parse_threshold(self, text: str) -> FeatureThreshold:
        feature, counts, match = self._parse_comparison(text)
        is_lower_bound = match["relation"] == ">"
        if abs(counts) > FULL_SCALE - 1:
            low, high = feature.to_value(-FULL_SCALE), feature.to_value(FULL_SCALE)
            raise KinetabError(f"'{text}' is beyond the sensor's range, {low:.4g} to {high:.4g}")
        limit = round(counts)
        if match["inclusive"]:
            limit += -1 if is_lower_bound else 1
        return FeatureThreshold(feature, is_lower_bound, limit)

    def build_stages(self, features: Iterable[RuleFeature]) -> tuple[list[Stage], dict[RuleFeature, int]]:
        """Return the stages that compute `features`, and the output column of each feature.

        The stages are the front ends, followed by a `windows` stage if a feature is a sum or a mean.
        """
        stages, expressions, column_offset = [], {}, 0
        for group in group_by_front_end(features):
            sensor_index = group[0].sensor_index
            front_end = group[0].build_front_end(sensor_index, self.sensors[sensor_index], self.step)
            used_columns: list[int] = []
            for feature in group:
                columns = [front_end.names.index(name) for name in feature.column_names]
                column_sum = reduce(operator.add, (Feature.from_column(column_offset + column) for column in columns))
                expressions[feature] = column_sum.rolling_mean(feature.window_steps)
                used_columns += columns
            stages.append(front_end.prune_stage(used_columns) if front_end.prune_stage else front_end.stage)
            column_offset += len(front_end.names)
        if all(expression.operation is None for expression in expressions.values()):
            return stages, {feature: expression.argument for feature, expression in expressions.items()}
        windows_stage, output_columns = build_windows_stage(list(expressions.values()), column_offset)
        return [*stages, windows_stage], dict(zip(expressions, output_columns, strict=True))
