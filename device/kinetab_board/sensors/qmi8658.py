"""The driver for the QST QMI8658. It is polled, because the chip stops filling its FIFO while that is being read."""

from typing import TYPE_CHECKING

from kinetab_board.sensors.driver import UNUSED
from kinetab_board.sensors.motion import MotionDriver, create_axis_channels

if TYPE_CHECKING:
    from array import array

_CTRL1 = 0x02
_CTRL2 = 0x03
_CTRL3 = 0x04
_CTRL5 = 0x06
_CTRL7 = 0x08
_AX_L = 0x35


class QMI8658(MotionDriver):
    name = "QMI8658"
    kind = "polled"
    max_rate = 200
    channels = create_axis_channels("a", "g", (1 / 16384, 1 / 8192, 1 / 4096, 1 / 2048))
    channels += create_axis_channels("g", "deg/s", (1 / 128, 1 / 64, 1 / 32))

    def start(self, rate: float, ranges: list[int]) -> None:
        has_gyro = ranges[3] != UNUSED
        self._data = bytearray(12 if has_gyro else 6)
        # Setting 7 gives 62.5 Hz, or 56 Hz with the gyroscope, and each lower one doubles it. The filter passes 13%
        # of the chip's rate, which is therefore at least three times the model's.
        rate_setting = 7
        while 56 << 7 - rate_setting < 3 * rate:
            rate_setting -= 1
        self._write_register(_CTRL1, 0x40)  # address increment, little-endian
        self._write_register(_CTRL2, max(0, ranges[0]) << 4 | rate_setting)
        self._write_register(_CTRL3, (4 + max(0, ranges[3])) << 4 | rate_setting)
        self._write_register(_CTRL5, 0x77)  # both low-pass filters
        self._write_register(_CTRL7, 0x03 if has_gyro else 0x01)

    def read(self, values: "array[int]") -> None:
        data = self._read_registers(_AX_L, self._data)
        for index in range(len(data) >> 1):
            values[index] = ((data[2 * index + 1] ^ 128) << 8 | data[2 * index]) - 32768
        if not (values[0] or values[1] or values[2]):
            raise OSError("it has been reset")

    def stop(self) -> None:
        self._write_register(_CTRL7, 0)
