"""The `shape` front end, which splits each channel into a slowly varying pose and the compressed motion about it."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import AXIS_COUNT, FULL_SCALE, Sensor
from kinetab.frontend.base import FrontEnd
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels.shape import INCLUDE_DELTA, INVARIANT
from kinetab_runtime.teach_templates import find_motion_range

DEFAULT_POSE_SMOOTHING = 48  # the weight of a new frame in the pose's moving average, in 256ths


@dataclass(frozen=True, eq=False)
class GestureFrontEnd(FrontEnd):
    """`context_columns` vary slowly, as the pose does. The other columns describe the trajectory of a gesture."""

    context_columns: tuple[int, ...] = ()
    column_channels: tuple[int, ...] = ()  # the channel whose sign each column has, or -1


def find_moving_frames(frames: NDArray[np.floating]) -> slice:
    """Return the range of `frames` that contains nearly all the change, without the rest before and after it."""
    changes = np.diff(frames, axis=0, prepend=frames[:1])
    return slice(*find_motion_range(np.square(frames).sum(axis=1).tolist(), np.square(changes).sum(axis=1).tolist()))


def get_group_size(sensor: Sensor) -> int:
    """Return how many consecutive channels the kernel compresses together: 3 if all channels form vectors, else 1."""
    channels = [index for vector in sensor.vectors for index in sorted(vector)]
    return AXIS_COUNT if channels == list(range(len(sensor.channels))) else 1


def build_shape_front_end(
    index: int,
    sensor: Sensor,
    period: Fraction,
    knees: NDArray[np.float64],
    include_changes: bool = False,
    pose_smoothing: int = DEFAULT_POSE_SMOOTHING,
    invariant: bool = False,
) -> GestureFrontEnd:
    """`knees` is [groups, 2]: the magnitudes of motion and of change, in counts, that are compressed to one half.

    With `invariant`, the columns of a vector are radial and tangential instead of x, y and z; see the kernel.
    """
    channel_names, group_size = [channel.name for channel in sensor.channels], get_group_size(sensor)
    names: list[str] = []
    context_columns: list[int] = []
    column_channels: list[int] = []
    for first in range(0, len(channel_names), group_size):
        group = channel_names[first : first + group_size]
        context_columns += range(len(names) + group_size, len(names) + 2 * group_size + 1)
        names += [f"{part} {name}" for part in ("motion", "pose") for name in group] + [f"strength {'+'.join(group)}"]
        names += [f"change {name}" for name in group if include_changes]
        channels = range(first, first + group_size)
        column_channels += [*channels, *channels, -1, *(channels if include_changes else ())]
    flags = INCLUDE_DELTA * include_changes | INVARIANT * (invariant and group_size == AXIS_COUNT)
    table = pack_words(group_size, pose_smoothing, flags, np.clip(np.rint(knees), 1, FULL_SCALE))
    stage = Stage("shape", table, sensor=index)
    return GestureFrontEnd(
        stage,
        tuple(names),
        int(sensor.rate * period),
        context_columns=tuple(context_columns),
        column_channels=tuple(column_channels),
    )
