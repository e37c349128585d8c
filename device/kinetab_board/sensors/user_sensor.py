"""Adapts a sensor class in the user's kinetab_sensors.py to the driver interface."""

from typing import TYPE_CHECKING, Any

from kinetab_board.sensors.driver import SensorDriver

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sensors.bus import I2CBus


class UserSensorAdapter(SensorDriver):
    """Any exception that the user's class raises counts as a sensor fault."""

    def __init__(self, sensor: Any, bus: "I2CBus | None") -> None:
        self.name = type(sensor).__name__
        try:
            self.channels = tuple((name, unit, (float(scale),)) for name, unit, scale in sensor.channels)
            is_valid = callable(sensor.read) and all(
                name and unit and scale[0] > 0 for name, unit, scale in self.channels
            )
        except (AttributeError, TypeError, ValueError):
            is_valid = False
        if not is_valid or not self.channels:
            raise ValueError("%s needs `read(values)`, and `channels` as a list of (name, unit, scale)" % self.name)
        self.default_rate = getattr(sensor, "rate", self.default_rate)
        self.bus = bus
        self._sensor = sensor

    def start(self, rate: float, ranges: list[int]) -> None:
        try:
            if hasattr(self._sensor, "start"):
                self._sensor.start(self.bus.i2c if self.bus else None)
        except Exception as error:
            raise OSError("%s: %s" % (type(error).__name__, error))

    def read(self, values: "array[int]") -> None:
        try:
            self._sensor.read(values)
        except Exception as error:
            raise OSError("%s: %s" % (type(error).__name__, error))
