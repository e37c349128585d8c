"""Maps a model's channels to the available sensors, and selects their rates, ranges and unit conversions."""

from array import array
from typing import TYPE_CHECKING

from kinetab_board.sensors.driver import UNUSED
from kinetab_runtime.channel_names import VECTOR_UNITS, get_standard_name
from kinetab_runtime.kernels.readings import MAX_TIME, TRACK_COUNT, TRACKS_OFFSET

if TYPE_CHECKING:
    from kinetab_board.sensors.driver import SensorDriver
    from kinetab_board.sensors.group import SensorReader
    from kinetab_runtime.image_types import ImageSensor

FULL_SCALE = 32767
TOLERANCE = 1.02  # a nominal range of 16 g may be 15.99 g
_HEADROOM = 2  # a model's full scale is this multiple of the largest value in its training data


def list_channel_names(driver: "SensorDriver") -> list[str]:
    return [channel[0] + driver.suffix for channel in driver.channels]


def find_channel(drivers: "list[SensorDriver]", name: str, unit: str) -> "tuple[SensorDriver, int]":
    """Return the driver that provides the channel `name`, and the channel's index in that driver."""
    for candidate in (name, get_standard_name(name, unit)):
        for driver in drivers:
            if candidate in list_channel_names(driver):
                return driver, list_channel_names(driver).index(candidate)
    available = ["%s has %s" % (driver.name, ",".join(list_channel_names(driver))) for driver in drivers]
    raise ValueError("no sensor provides the channel %s; %s" % (name, " and ".join(available) or "none was found"))


def _convert_scales(driver: "SensorDriver", index: int, name: str, unit: str) -> list[float]:
    """Return the size of one count in the model's `unit`, for each range of the driver's channel `index`."""
    _, driver_unit, scales = driver.channels[index]
    if unit == driver_unit:
        return list(scales)
    if not unit:
        raise ValueError("the model has no unit for %s; specify the units and train it again" % name)
    source, target = VECTOR_UNITS.get(driver_unit), VECTOR_UNITS.get(unit)
    if not source or not target or source[0] != target[0]:
        raise ValueError(
            "the model expects %s in %s, but %s provides it in %s" % (name, unit, driver.name, driver_unit or "no unit")
        )
    return [scale * source[1] / target[1] for scale in scales]


def select_range(scales: "list[float] | tuple[float, ...]", max_value: float) -> int:
    """Return the index of the narrowest range that covers `max_value`, or else of the widest range."""
    return sum(scale * FULL_SCALE * TOLERANCE < max_value for scale in scales[:-1])


def _encode_tap(column: int, channel: int, scale: float, offset: float, gain: float) -> tuple[int, ...]:
    """Return the fixed-point conversion of one channel, as a tap of the `readings` kernel.

    A 13-bit factor cannot overflow for any reading. With a larger factor, the tap's limit clamps the reading.
    """
    factor, shift = max(-MAX_TIME, min(scale * gain, MAX_TIME)), 0
    while abs(factor) < 4096 and shift < 28:
        factor, shift = 2 * factor, shift + 1
    zero, integer_factor = round(offset / scale), round(factor)
    bias = round((zero - offset / scale) * factor) + (1 << shift >> 1)
    limit = (MAX_TIME + (MAX_TIME >> 2)) // max(1, abs(integer_factor))
    return column, channel, zero, limit, integer_factor, bias, shift


class _DriverRequest:
    """The channels, rate and ranges that a model requires of one driver."""

    def __init__(self, driver: "SensorDriver") -> None:
        self.driver = driver
        self.rate = 0.0
        self.ranges = [UNUSED] * len(driver.channels)
        # The model's sensor, the column in that sensor, the driver's channel index, and that channel's scales.
        self.columns: list[tuple[ImageSensor, int, int, list[float]]] = []

    def add_column(self, sensor: "ImageSensor", column: int, index: int, rate: float) -> None:
        driver = self.driver
        name, unit, offset, gain = sensor.channels[column]
        for other_sensor, other_column, other_index, _ in self.columns:
            if other_index == index:
                other_name = other_sensor.channels[other_column][0]
                raise ValueError("%s cannot provide both %s and %s" % (driver.name, other_name, name))
        if rate > driver.max_rate * TOLERANCE:
            raise ValueError(
                "%s is required at %g Hz, but %s provides at most %g Hz; use a lower rate"
                % (name, rate, driver.name, driver.max_rate)
            )
        if driver.kind == "sound" and (len(sensor.channels) > 1 or rate < 4000 or offset or round(gain) != 32768):
            raise ValueError("the model's audio must be one 16-bit channel at 4 kHz or more, as in a WAV file")
        scales = _convert_scales(driver, index, name, unit)
        max_trained, max_measurable = abs(offset) + FULL_SCALE / gain / _HEADROOM, FULL_SCALE * scales[-1]
        if max_trained > max_measurable * TOLERANCE:
            raise ValueError(
                "the model's %s reaches %.4g %s, but %s measures at most %.4g"
                % (name, max_trained, unit, driver.name, max_measurable)
            )
        range_index = select_range(scales, abs(offset) + FULL_SCALE / gain)
        for other_index, channel in enumerate(driver.channels):
            if channel[2] is driver.channels[index][2]:
                self.ranges[other_index] = max(self.ranges[other_index], range_index)
        self.rate = max(self.rate, rate)
        self.columns.append((sensor, column, index, scales))

    def _encode_taps(self, sensor: "ImageSensor") -> list[tuple[int, ...]]:
        taps = []
        for column_sensor, column, index, scales in self.columns:
            if column_sensor is sensor:
                axis, sign = self.driver.axes[index % 3]
                scale = sign * scales[self.ranges[index]]
                taps.append(_encode_tap(column, index - index % 3 + axis, scale, *sensor.channels[column][2:]))
        return taps

    def create_reader(self, sensors: "list[ImageSensor]", step_us: int) -> "SensorReader":
        if self.driver.kind == "sound":
            return self._create_audio_reader(step_us)
        from kinetab_board.sensors.readers import FifoReader, PolledReader

        time_shift = 0
        while step_us >> time_shift > MAX_TIME >> 2:
            time_shift += 1
        if time_shift and self.driver.kind == "fifo":
            raise ValueError("%s does not support steps of more than two minutes" % self.driver.name)
        state = [0] * TRACKS_OFFSET
        for sensor in sensors:
            if taps := self._encode_taps(sensor):
                state[TRACK_COUNT] += 1
                row_period = step_us // sensor.rows_per_step >> time_shift
                state += (0, sensor.rows_per_step, row_period, sensor.block_offset, len(sensor.channels), len(taps))
                state += [word for tap in taps for word in tap]
        reader_class = FifoReader if self.driver.kind == "fifo" else PolledReader
        return reader_class(self.driver, self.rate, self.ranges, step_us, array("i", state), time_shift)

    def _create_audio_reader(self, step_us: int) -> "SensorReader":
        from kinetab_board.sensors.audio_reader import AudioReader
        from kinetab_board.sensors.microphones import MicrophoneDriver

        if not isinstance(self.driver, MicrophoneDriver):
            raise TypeError(self.driver.name)
        sensor = self.columns[0][0]
        return AudioReader(self.driver, self.rate, step_us, sensor.block_offset, sensor.rows_per_step)


def create_readers(drivers: "list[SensorDriver]", sensors: "list[ImageSensor]", step_us: int) -> "list[SensorReader]":
    """Return a reader for each driver that provides a channel of `sensors`."""
    requests = [_DriverRequest(driver) for driver in drivers]
    for sensor in sensors:
        for column, (name, unit, _, _) in enumerate(sensor.channels):
            driver, index = find_channel(drivers, name, unit)
            rate = sensor.rows_per_step * 1e6 / step_us  # slightly too high if step_us was rounded down
            requests[drivers.index(driver)].add_column(sensor, column, index, round(rate, 2) if rate > 1 else rate)
    return [request.create_reader(sensors, step_us) for request in requests if request.columns]
