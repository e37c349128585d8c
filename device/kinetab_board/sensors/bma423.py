"""The driver for the Bosch BMA423 accelerometer. Plain acceleration needs none of the chip's feature firmware."""

import time

from kinetab_board.sensors.motion import OVERRUN, MotionDriver, create_axis_channels, select_chip_rate

_FIFO_LENGTH = 0x24
_FIFO_DATA = 0x26
_ACC_CONF = 0x40
_ACC_RANGE = 0x41
_FIFO_CONFIG_0 = 0x48
_FIFO_CONFIG_1 = 0x49
_PWR_CONF = 0x7C
_PWR_CTRL = 0x7D
_CMD = 0x7E


class BMA423(MotionDriver):
    name = "BMA423"
    # The 12-bit value is left-aligned in 16 bits.
    channels = create_axis_channels("a", "g", (1 / 16384, 1 / 8192, 1 / 4096, 1 / 2048))
    depth = 160  # the FIFO holds 1024 bytes
    fifo_register = _FIFO_DATA

    def start(self, rate: float, ranges: list[int]) -> None:
        doublings = 0
        while 50 << doublings < select_chip_rate(rate):
            doublings += 1
        self.period_us = 20000 >> doublings
        self._length = bytearray(2)
        self._write_register(_PWR_CONF, 0)  # the power-save mode needs a pause after each write and blocks the FIFO
        time.sleep_ms(1)
        self._write_register(_ACC_CONF, 0xA7 + doublings)  # continuous mode, the normal filter, and the rate
        self._write_register(_ACC_RANGE, ranges[0])
        self._write_register(_FIFO_CONFIG_0, 0)  # overwrite when full, and no time frames
        self._write_register(_FIFO_CONFIG_1, 0x40)  # acceleration without headers
        self._write_register(_PWR_CTRL, 0x04)

    def reset_fifo(self) -> None:
        self._write_register(_CMD, 0xB0)

    def count_samples(self) -> int:
        length = self._read_registers(_FIFO_LENGTH, self._length)
        sample_count = (length[0] | (length[1] & 0x3F) << 8) // 6
        return OVERRUN if sample_count > self.depth else sample_count

    def stop(self) -> None:
        self._write_register(_PWR_CTRL, 0)
