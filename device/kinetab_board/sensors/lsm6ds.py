"""Drivers for the ST LSM6DS3, LSM6DSOX and LSM6DSO32, which share their configuration registers."""

import struct
import time
from typing import TYPE_CHECKING

from kinetab_board.sensors.driver import UNUSED
from kinetab_board.sensors.motion import OVERRUN, MotionDriver, create_axis_channels, select_chip_rate

if TYPE_CHECKING:
    from kinetab_board.sensors.bus import I2CBus

_CTRL1_XL = 0x10
_CTRL2_G = 0x11
_CTRL3_C = 0x12
_OUTX_L_A = 0x28
_FIFO_STATUS1 = 0x3A
_FIFO_MODE = 0x0A  # FIFO_CTRL5 of the LSM6DS3, and FIFO_CTRL4 of the LSM6DSOX
_DS3_FIFO_CTRL3 = 0x08
_DS3_FIFO_DATA_OUT = 0x3E
_DSOX_FIFO_CTRL3 = 0x09
_DSOX_FIFO_DATA_OUT_TAG = 0x78

_FS_XL = (0, 2, 3, 1)  # for 2, 4, 8 and 16 g
_CONTINUOUS = 6
_OVERRUN_OR_FULL = 0x60


class _LSM6DS(MotionDriver):
    channels = create_axis_channels("a", "g", (0.000061, 0.000122, 0.000244, 0.000488))
    channels += create_axis_channels("g", "deg/s", (0.00875, 0.0175, 0.035, 0.07))
    depth = 200

    def start(self, rate: float, ranges: list[int]) -> None:
        self.vectors = 1 if ranges[3] == UNUSED else 2
        self._status = bytearray(4)
        self._odr = 3
        while 13 << (self._odr - 1) < select_chip_rate(rate):
            self._odr += 1
        self.period_us = 1000000 // (13 << (self._odr - 1))
        self._write_register(_CTRL3_C, 0x01)  # SW_RESET
        time.sleep_ms(2)
        self._write_register(_CTRL3_C, 0x44)  # BDU and IF_INC
        self._write_register(_CTRL1_XL, self._odr << 4 | _FS_XL[max(0, ranges[0])] << 2)
        if self.vectors == 2:
            self._write_register(_CTRL2_G, self._odr << 4 | ranges[3] << 2)

    def stop(self) -> None:
        self._write_register(_CTRL1_XL, 0)
        self._write_register(_CTRL2_G, 0)


class LSM6DS3(_LSM6DS):
    """A FIFO sample is untagged: three gyroscope words, if it is enabled, then three accelerometer words."""

    name = "LSM6DS3"
    fifo_register = _DS3_FIFO_DATA_OUT

    def start(self, rate: float, ranges: list[int]) -> None:
        super().start(rate, ranges)
        self.first_channel = 3 * (self.vectors - 1)
        self._word = bytearray(2)
        self._write_register(_DS3_FIFO_CTRL3, 0x09 if self.vectors == 2 else 0x01)  # no decimation

    def reset_fifo(self) -> None:
        self._write_register(_FIFO_MODE, 0)
        self._write_register(_FIFO_MODE, self._odr << 3 | _CONTINUOUS)

    def count_samples(self) -> int:
        status = self._read_registers(_FIFO_STATUS1, self._status)
        if status[1] & _OVERRUN_OR_FULL:
            return OVERRUN
        words = status[0] | (status[1] & 15) << 8
        size = 3 * self.vectors
        partial_words = -status[2] % size  # FIFO_PATTERN is the index of the next word in a sample
        if words < partial_words + size:
            return 0
        for _ in range(partial_words):
            self._read_registers(_DS3_FIFO_DATA_OUT, self._word)
        return (words - partial_words) // size


class LSM6DSOX(_LSM6DS):
    """The FIFO holds vectors in no fixed order, each preceded by a tag byte."""

    name = "LSM6DSOX"
    fifo_register = _DSOX_FIFO_DATA_OUT_TAG
    tagged = 1

    def start(self, rate: float, ranges: list[int]) -> None:
        super().start(rate, ranges)
        self._write_register(_DSOX_FIFO_CTRL3, self._odr * (0x11 if self.vectors == 2 else 0x01))

    def reset_fifo(self) -> None:
        self._write_register(_FIFO_MODE, 0)
        self._write_register(_FIFO_MODE, _CONTINUOUS)

    def count_samples(self) -> int:
        status = self._read_registers(_FIFO_STATUS1, self._status)
        return OVERRUN if status[1] & _OVERRUN_OR_FULL else (status[0] | (status[1] & 3) << 8) // self.vectors


class LSM6DSO32(LSM6DSOX):
    """It has the id and the registers of the LSM6DSOX, but each acceleration range is twice as wide."""

    name = "LSM6DSO32"
    channels = create_axis_channels("a", "g", (0.000122, 0.000244, 0.000488, 0.000976)) + LSM6DSOX.channels[3:]


def identify_lsm6dso(bus: "I2CBus", address: int, chip_name: "str | None") -> LSM6DSOX:
    """Return the driver for `chip_name`. Without one, measure gravity, which an LSM6DSO32 reports as half as large."""
    if chip_name is None:
        bus.i2c.writeto_mem(address, _CTRL1_XL, b"\x40")  # 104 Hz and the narrowest range
        magnitudes = []
        for _ in range(9):
            time.sleep_ms(40)
            x, y, z = struct.unpack("<hhh", bus.i2c.readfrom_mem(address, _OUTX_L_A, 6))
            magnitudes.append((x * x + y * y + z * z) ** 0.5 * 0.000061)
        chip_name = "lsm6dso32" if 0.3 < sum(magnitudes) / len(magnitudes) < 0.7 else "lsm6dsox"
    return (LSM6DSO32 if chip_name == "lsm6dso32" else LSM6DSOX)(bus, address)
