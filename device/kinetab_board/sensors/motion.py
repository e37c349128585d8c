"""The base class of motion chips, which have I2C registers and a FIFO that fills at the chip's own clock rate."""

from typing import TYPE_CHECKING

from kinetab_board.sensors.driver import SensorDriver

if TYPE_CHECKING:
    from kinetab_board.sensors.bus import I2CBus
    from kinetab_board.sensors.driver import DriverChannel

OVERRUN = -1


def create_axis_channels(prefix: str, unit: str, scales: tuple[float, ...]) -> "tuple[DriverChannel, ...]":
    return tuple((prefix + axis, unit, scales) for axis in "xyz")


def select_chip_rate(rate: float, oversampling: int = 1) -> float:
    """Return the minimum chip rate for a model's `rate`. At least 50 Hz are needed to track the chip's clock."""
    return max(rate, 50, min(oversampling * rate, 200))


class MotionDriver(SensorDriver):
    kind = "fifo"
    default_rate = 50
    max_rate = 400
    settle_ms = 150
    period_us = 0  # the nominal sample period, which `start` sets
    depth = 0  # the guaranteed FIFO capacity, in samples
    bus: "I2CBus"
    fifo_register = 0
    # The sample layout, as defined by the table of the `readings` kernel.
    vectors = high_byte = 1
    tagged = first_channel = padding = 0

    def __init__(self, bus: "I2CBus", address: int) -> None:
        self.bus = bus
        self.address = address
        self._byte = bytearray(1)

    def _write_register(self, register: int, value: int) -> None:
        self._byte[0] = value
        self.bus.i2c.writeto_mem(self.address, register, self._byte)

    def _read_registers(self, register: int, data: bytearray) -> bytearray:
        self.bus.i2c.readfrom_mem_into(self.address, register, data)
        return data

    def get_sample_bytes(self) -> int:
        return self.vectors * (6 + self.tagged) + self.padding

    def reset_fifo(self) -> None:
        """Empty the FIFO and enable it."""
        raise NotImplementedError

    def count_samples(self) -> int:
        """Return the number of complete samples in the FIFO, or OVERRUN."""
        raise NotImplementedError
