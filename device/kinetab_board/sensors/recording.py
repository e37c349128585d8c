"""Selects channels, rates and ranges for sampling without a model. docs/protocol.md defines the text formats."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kinetab_board.sensors.channel_mapping import FULL_SCALE, TOLERANCE, find_channel, list_channel_names, select_range
from kinetab_runtime.image_types import ImageSensor, allocate_zeros

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sensors.driver import SensorDriver

_DEFAULT_RANGE_G = 8
_MAX_STEPS_PER_SECOND = 10
_MAX_BLOCK_WORDS = 8192
_MIN_AUDIO_MILLIHERTZ = 4000000


def _compute_gcd(numbers: list[int]) -> int:
    divisor = 0
    for number in numbers:
        while number:
            divisor, number = number, divisor % number
    return divisor


def _describe_channel(driver: "SensorDriver", index: int, range_g: float) -> tuple[str, str, float, float]:
    """Return the name, unit, offset and gain. The counts equal the sensor's, so that the host can detect clipping."""
    _, unit, scales = driver.channels[index]
    scale = scales[-1 if unit == "deg/s" else 0]
    if unit == "g":
        scale = scales[select_range(scales, range_g or _DEFAULT_RANGE_G)]
        if range_g > scale * FULL_SCALE * TOLERANCE:
            raise ValueError("%s cannot measure %g g; use a lower range" % (driver.name, range_g))
    return list_channel_names(driver)[index], unit, 0.0, 1 / scale


def _select_rates(drivers: "list[SensorDriver]", millihertz: int) -> list[int]:
    """Return each driver's rate. A nonzero `millihertz` replaces the highest default of the sensors that suit it."""
    defaults = [round(1000 * driver.default_rate) for driver in drivers]
    is_audio_rate = millihertz >= _MIN_AUDIO_MILLIHERTZ
    candidates = [rate for driver, rate in zip(drivers, defaults) if (driver.kind == "sound") == is_audio_rate]
    return [millihertz if millihertz and rate == max(candidates or defaults) else rate for rate in defaults]


def create_recording_plan(
    settings: bytes, find_drivers: "Callable[[list[str]], list[SensorDriver]]"
) -> "tuple[list[ImageSensor], array[int], int, bytes]":
    """Return the sensors, a block, the step in microseconds, and the description for the host."""
    millihertz, range_g, *names = settings.decode().split("\t")
    available = find_drivers(names)
    names = names or [name for driver in available for name in list_channel_names(driver)]
    selected = [find_channel(available, name, "") for name in names]
    drivers = [driver for driver in available if any(driver is owner for owner, _ in selected)]
    rates = _select_rates(drivers, int(millihertz))
    divisor = _compute_gcd(rates)
    periods = -(-divisor // (1000 * _MAX_STEPS_PER_SECOND))  # a step lasts 1000 * periods / divisor seconds
    sensors, block_words, lines = [], 0, []
    for driver, rate in zip(drivers, rates):
        sensor = ImageSensor()
        sensor.rows_per_step, sensor.block_offset = rate // divisor * periods, block_words
        indices = [index for owner, index in selected if owner is driver]
        sensor.channels = [_describe_channel(driver, index, float(range_g)) for index in indices]
        block_words += sensor.rows_per_step * len(sensor.channels)
        sensors.append(sensor)
        lines.append("%s\t%d\t%d" % (driver.name, rate, sensor.rows_per_step))
        lines[-1] += "".join("\t%s\t%s\t%.7g" % (name, unit, gain) for name, unit, _, gain in sensor.channels)
    if block_words > _MAX_BLOCK_WORDS:
        raise ValueError("the sensors' rates have no short common period; use a rounder rate")
    return sensors, allocate_zeros("h", block_words), 1000000000 * periods // divisor, "\n".join(lines).encode()
