"""Drivers for the ROHM BH1750, and for a photoresistor or phototransistor on an analogue pin."""

from typing import TYPE_CHECKING

from kinetab_board.sensors.driver import SensorDriver

if TYPE_CHECKING:
    from array import array

    from machine import ADC

    from kinetab_board.sensors.bus import I2CBus

_POWER_DOWN = b"\x00"
_POWER_ON = b"\x01"
_RESET = b"\x07"
_DEFAULT_MEASUREMENT_TIME = (b"\x42", b"\x65")  # the high and low bits of 69, for 1.2 counts per lux
_CONTINUOUS_FINE = b"\x10"  # steps of 1 lx, in at most 180 ms
_CONTINUOUS_COARSE = b"\x13"  # steps of 4 lx, in at most 24 ms


def is_bh1750(bus: "I2CBus", address: int) -> bool:
    """Return whether the chip reads zero after a reset, whatever was written last. The BH1750 has no id register.

    At the same addresses, a port expander echoes the last byte, and other sensors return their id register's value.
    """
    try:
        for command in (_POWER_DOWN, _POWER_ON, _RESET, b"\x0f", b"\x86"):
            bus.i2c.writeto(address, command)
            if command > _POWER_ON and any(bus.i2c.readfrom(address, 2)):
                return False
    except OSError:
        return False
    return True


class BH1750(SensorDriver):
    name = "BH1750"
    channels = (("light", "lx", (1 / 1.2, 2 / 1.2)),)
    default_rate = 5
    max_rate = 40
    settle_ms = 180
    bus: "I2CBus"

    def __init__(self, bus: "I2CBus", address: int) -> None:
        self.bus = bus
        self._address = address
        self._word = bytearray(2)

    def start(self, rate: float, ranges: list[int]) -> None:
        self._mode = _CONTINUOUS_FINE if rate * self.settle_ms <= 1000 else _CONTINUOUS_COARSE
        self._range_shift = ranges[0]
        for command in (_POWER_ON,) + _DEFAULT_MEASUREMENT_TIME + (self._mode,):
            self.bus.i2c.writeto(self._address, command)

    def read(self, values: "array[int]") -> None:
        self.bus.i2c.readfrom_into(self._address, self._word)
        values[0] = min((self._word[0] << 8 | self._word[1]) >> self._range_shift, 32767)
        self.bus.i2c.writeto(self._address, self._mode)  # a brownout resets the chip to power-down mode

    def stop(self) -> None:
        self.bus.i2c.writeto(self._address, _POWER_DOWN)


class AnalogueLight(SensorDriver):
    name = "the analogue light sensor"
    channels = (("light", "%", (100 / 32767,)),)
    default_rate = 5

    def __init__(self, adc: "ADC") -> None:
        self._adc = adc

    def read(self, values: "array[int]") -> None:
        total = 0
        for _ in range(4):
            total += self._adc.read_u16()
        values[0] = total >> 3
