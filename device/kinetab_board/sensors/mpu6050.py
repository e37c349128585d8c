"""Drivers for the InvenSense MPU-6050 and its successors. Register names follow the MPU-6050 register map."""

import time

from kinetab_board.sensors.driver import UNUSED
from kinetab_board.sensors.motion import OVERRUN, MotionDriver, create_axis_channels, select_chip_rate

_SMPLRT_DIV = 0x19
_CONFIG = 0x1A
_GYRO_CONFIG = 0x1B
_ACCEL_CONFIG = 0x1C
_ACCEL_CONFIG_2 = 0x1D
_FIFO_EN = 0x23
_USER_CTRL = 0x6A
_PWR_MGMT_1 = 0x6B
_PWR_MGMT_2 = 0x6C
_FIFO_COUNT = 0x72
_FIFO_R_W = 0x74

_BANDWIDTHS_HZ = (184, 94, 44, 21, 10)  # for DLPF_CFG 1 to 5; setting 6 gives 5 Hz
_WAKE_UP_MS = 10  # register writes are unreliable until the chip has woken
# A full FIFO drops single bytes and loses alignment, so a read needs this much free space.
_FIFO_MARGIN_BYTES = 64


class MPU6050(MotionDriver):
    name = "MPU-6050"
    channels = create_axis_channels("a", "g", (1 / 16384, 1 / 8192, 1 / 4096, 1 / 2048))
    channels += create_axis_channels("g", "deg/s", (1 / 131, 1 / 65.5, 1 / 32.8, 1 / 16.4))
    fifo_register = _FIFO_R_W
    high_byte = 0
    _fifo_bytes = 1024
    _gyro_fifo_bits = 0x70

    def start(self, rate: float, ranges: list[int]) -> None:
        has_gyro = ranges[3] != UNUSED
        self.vectors = 1 + has_gyro
        self._count = bytearray(2)
        self._sample_bytes = self.get_sample_bytes()
        self.depth = (self._fifo_bytes - _FIFO_MARGIN_BYTES) // self._sample_bytes
        period_ms = int(1000 / select_chip_rate(rate))
        self.period_us = 1000 * period_ms
        # Wake up. The gyroscope's PLL is the more stable clock, but it stops when the gyroscope is in standby.
        self._write_register(_PWR_MGMT_1, 0x01 if has_gyro else 0x00)
        time.sleep_ms(_WAKE_UP_MS)
        self._write_register(_PWR_MGMT_2, 0x00 if has_gyro else 0x07)
        filter_setting = 1 + sum(2 * bandwidth > rate for bandwidth in _BANDWIDTHS_HZ)
        self._write_register(_CONFIG, filter_setting)
        if type(self) is not MPU6050:  # the later chips filter the accelerometer separately
            self._write_register(_ACCEL_CONFIG_2, filter_setting)
        self._write_register(_SMPLRT_DIV, period_ms - 1)
        self._write_register(_ACCEL_CONFIG, max(0, ranges[0]) << 3)
        self._write_register(_GYRO_CONFIG, max(0, ranges[3]) << 3)
        self._write_register(_FIFO_EN, 0x08 | self._gyro_fifo_bits * has_gyro)

    def reset_fifo(self) -> None:
        self._write_register(_USER_CTRL, 0)
        self._write_register(_USER_CTRL, 0x04)  # FIFO_RESET, which acts only while the FIFO is off
        self._write_register(_USER_CTRL, 0x40)

    def count_samples(self) -> int:
        count = self._count
        self.bus.i2c.readfrom_mem_into(self.address, _FIFO_COUNT, count)
        sample_count = (count[0] << 8 | count[1]) // self._sample_bytes
        return OVERRUN if sample_count > self.depth else sample_count

    def stop(self) -> None:
        self._write_register(_PWR_MGMT_1, 0x40)


class MPU6500(MPU6050):
    """Also the MPU-9250, the MPU-9255 and the other chips on modules that are sold as an MPU-6050."""

    name = "MPU-6500"
    _fifo_bytes = 512


class MPU6886(MPU6050):
    """Its FIFO always has the temperature after the acceleration."""

    name = "MPU-6886"
    padding = 2
    _gyro_fifo_bits = 0x10
