"""The light front end: each channel's logarithmic level, its change between frames and its range within a frame."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import batched

from kinetab.contract import Sensor
from kinetab.frontend.base import FrontEnd
from kinetab.frontend.windows import Feature
from kinetab.model.layers import Stage

_STATISTICS = ("level", "change", "spread")


def _generate_features(columns: Sequence[Feature]) -> Iterator[Feature]:
    """Yield mostly features of the level, whose history separates a lamp from daylight better than its changes do."""
    for level, change, spread in batched(columns, len(_STATISTICS), strict=True):
        yield from (level, level.shift(1), level.shift(2), level.rolling_max(4), level.rolling_min(4))
        yield from (level.exponential_mean(8), level.exponential_mean(32))
        yield from (change.rolling_mean(4), spread.rolling_mean(4))


def build_front_end(index: int, sensor: Sensor, period: Fraction) -> FrontEnd:
    """Return the front end of the model's sensor number `index`, with frames of `period` seconds."""
    names = tuple(f"{channel.name} {statistic}" for channel in sensor.channels for statistic in _STATISTICS)
    return FrontEnd(Stage("light", sensor=index), names, int(sensor.rate * period), _generate_features)
