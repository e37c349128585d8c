"""The pass-through front end, which averages slow channels and precomputed features over each frame."""

from fractions import Fraction

from kinetab.contract import Sensor
from kinetab.frontend.base import FrontEnd
from kinetab.model.layers import Stage


def build_front_end(index: int, sensor: Sensor, period: Fraction) -> FrontEnd:
    """Return the front end of the model's sensor number `index`, with frames of `period` seconds."""
    names = tuple(channel.name for channel in sensor.channels)
    return FrontEnd(Stage("values", sensor=index), names, int(sensor.rate * period))
