"""Selects the front end that summarises each frame of a sensor for a states layer."""

from collections.abc import Sequence
from fractions import Fraction

from kinetab.contract import Sensor
from kinetab.frontend import audio, light, motion, values
from kinetab.frontend.base import FrontEnd

_BUILDERS = {
    "motion": motion.build_front_end,
    "audio": audio.summary,
    "light": light.build_front_end,
    "values": values.build_front_end,
}


def build_summary_front_ends(
    sensors: Sequence[Sensor], sensor_indices: Sequence[int], period: Fraction
) -> list[FrontEnd]:
    """Return one front end per index in `sensor_indices`, with frames of `period` seconds."""
    return [_BUILDERS[sensors[index].kind](index, sensors[index], period) for index in sensor_indices]
