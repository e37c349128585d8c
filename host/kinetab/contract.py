"""The sensor contract: the channels that a model expects, and how their readings become 16-bit counts."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kinetab._quantise import quantise_readings
from kinetab_runtime.kernels.motion import COUNTS_PER_TURN

MISSING = -32768  # the count of a missing reading
FULL_SCALE = 32767
UNLABELLED = -1  # the label index of a frame or node that has no label
AXIS_NAMES = "xyz"
AXIS_COUNT = len(AXIS_NAMES)
# The gain of an angle that wraps, by its unit. The range of the counts is two turns in each direction.
CIRCULAR_GAINS = {unit: float(np.float32(COUNTS_PER_TURN / turn)) for unit, turn in (("deg", 360), ("rad", math.tau))}

SensorKind = Literal["motion", "audio", "light", "values", "facts"]
type VectorIndices = tuple[int, int, int]  # the indices of a vector's x, y and z channels

_LAST_WORD = re.compile(r"(\d+|[A-Z]?[a-z]+|[A-Z]+)$")


@dataclass(frozen=True)
class Channel:
    """count = round((reading - offset) * gain), saturated at FULL_SCALE. `offset` and `gain` are exact in float32."""

    name: str
    unit: str  # "" if unknown
    offset: float
    gain: float

    @property
    def is_circular(self) -> bool:
        """Whether this is an angle whose counts repeat every COUNTS_PER_TURN."""
        return self.gain == CIRCULAR_GAINS.get(self.unit)


@dataclass(frozen=True)
class Sensor:
    """Channels that are sampled together, `rate` times per second."""

    name: str
    kind: SensorKind
    rate: Fraction
    channels: tuple[Channel, ...]
    # In a trained model's acceleration: "included", "removed" or "unknown". If the channels have no unit, this is the
    # unit in which the training data showed 1 g.
    gravity: str = field(default="unknown", compare=False)

    @cached_property
    def vectors(self) -> tuple[VectorIndices, ...]:
        """The vectors of a motion sensor: those of `find_vectors` whose axes also share an offset and a gain."""
        if self.kind != "motion":
            return ()
        scales = [(channel.offset, channel.gain) for channel in self.channels]
        vectors = find_vectors([(channel.name, channel.unit) for channel in self.channels])
        return tuple((x, y, z) for x, y, z in vectors if scales[x] == scales[y] == scales[z])

    @cached_property
    def _offsets_and_gains(self) -> NDArray[np.float32]:
        return np.array([(channel.offset, channel.gain) for channel in self.channels], np.float32).T.copy()

    def quantise(self, readings: NDArray[np.floating]) -> NDArray[np.int16]:
        """Convert rows of readings, in the units and order of `channels`, to counts. NaN becomes MISSING."""
        counts = np.empty(readings.shape, np.int16)
        offsets, gains = self._offsets_and_gains
        quantise_readings(np.asarray(readings, np.float32), offsets, gains, FULL_SCALE, MISSING, counts)
        return counts


def find_vectors(channels: Sequence[tuple[str, str]]) -> list[VectorIndices]:
    """Return the vectors among `channels`, which are (name, unit) pairs, ordered by their first column.

    Three channels with the same unit are a vector if their names differ only in one letter x, y or z, as in `ax`,
    `accX` or `x_left`. Other channels are grouped by unit and by their name without its last word or number, as in
    `ankle_forward` or `acc1`. Such a group is split into vectors in column order if its size is a multiple of three.
    Angles are never a vector.
    """
    axes_by_pattern: defaultdict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for index, (name, unit) in enumerate(channels):
        for letter in re.finditer(f"[{AXIS_NAMES}]", lowercase := name.lower()):
            axes_by_pattern[lowercase[: letter.start()], lowercase[letter.end() :], unit][letter[0]] = index

    vectors: list[VectorIndices] = []
    assigned: set[int] = set()
    for axes in axes_by_pattern.values():
        if len(axes) == AXIS_COUNT and assigned.isdisjoint(axes.values()):
            vectors.append((axes["x"], axes["y"], axes["z"]))
            assigned.update(axes.values())

    groups: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for index, (name, unit) in enumerate(channels):
        if index not in assigned:
            groups[_LAST_WORD.sub("", name), unit].append(index)
    for indices in groups.values():
        if len(indices) % AXIS_COUNT == 0:
            vectors += zip(indices[0::3], indices[1::3], indices[2::3], strict=True)
    return sorted((vector for vector in vectors if channels[vector[0]][1] not in CIRCULAR_GAINS), key=min)
