"""The base class of sensor drivers. A reading is a 16-bit integer, which a scale converts to the channel's unit."""

from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sensors.bus import I2CBus

# The name, the unit, and the units per count at each range, narrowest first.
# Channels that share one tuple of scales share one range setting.
DriverChannel: TypeAlias = tuple[str, str, tuple[float, ...]]

UNUSED = -1


class SensorDriver:
    """By default a sensor is polled: `read` is called when a sample is due. A fault raises OSError."""

    name = ""
    kind = "polled"  # or "fifo" or "sound"
    channels: "tuple[DriverChannel, ...]" = ()
    default_rate: float = 10  # in Hz, for a recording
    max_rate: float = 200
    settle_ms = 0  # from `start` to the first valid reading
    bus: "I2CBus | None" = None
    axes = ((0, 1), (1, 1), (2, 1))  # the chip's axis and its sign, for each of x, y and z
    suffix = ""  # appended to the channel names if an earlier sensor has the same names

    def start(self, rate: float, ranges: list[int]) -> None:
        """Configure the sensor from any state. `ranges` holds an index into each channel's scales, or UNUSED."""

    def read(self, values: "array[int]") -> None:
        """Write one reading per channel into `values`, without allocating."""
        raise NotImplementedError

    def stop(self) -> None:
        """Power the sensor down."""
