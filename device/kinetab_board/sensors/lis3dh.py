"""The driver for the ST LIS3DH accelerometer, in its 12-bit mode."""

from kinetab_board.sensors.motion import OVERRUN, MotionDriver, create_axis_channels, select_chip_rate

_CTRL_REG1 = 0x20
_CTRL_REG2 = 0x21
_CTRL_REG4 = 0x23
_CTRL_REG5 = 0x24
_OUT_X_L = 0x28
_FIFO_CTRL_REG = 0x2E
_FIFO_SRC_REG = 0x2F
_AUTO_INCREMENT = 0x80


class LIS3DH(MotionDriver):
    name = "LIS3DH"
    # The sensitivity is 1, 2, 4 or 12 mg per digit, and the 12-bit value is left-aligned in 16 bits.
    channels = create_axis_channels("a", "g", (1 / 16000, 2 / 16000, 4 / 16000, 12 / 16000))
    depth = 31
    fifo_register = _OUT_X_L | _AUTO_INCREMENT

    def start(self, rate: float, ranges: list[int]) -> None:
        doublings = 0
        while 50 << doublings < select_chip_rate(rate, 4):  # its bandwidth is only a ninth of its rate
            doublings += 1
        self.period_us = 20000 >> doublings
        self._write_register(_CTRL_REG1, (4 + doublings) << 4 | 0x07)
        self._write_register(_CTRL_REG2, 0)  # no high-pass filter
        self._write_register(_CTRL_REG4, ranges[0] << 4 | 0x08)  # HR
        self._write_register(_CTRL_REG5, 0x40)  # FIFO_EN

    def reset_fifo(self) -> None:
        self._write_register(_FIFO_CTRL_REG, 0)  # bypass
        self._write_register(_FIFO_CTRL_REG, 0x80)  # stream

    def count_samples(self) -> int:
        status = self._read_registers(_FIFO_SRC_REG, self._byte)[0]
        return OVERRUN if status & 0x40 else status & 0x1F

    def stop(self) -> None:
        self._write_register(_CTRL_REG1, 0)
