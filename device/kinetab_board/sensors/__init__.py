"""The sensors that are connected to a board, as a source of blocks. docs/hardware.md is the user documentation."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from kinetab_board.system import LowGcThreshold, unload_modules

if TYPE_CHECKING:
    from array import array

    from kinetab_board.sampler import BlockSource
    from kinetab_runtime.image_types import Image, ImageSensor


def _open_sensors(sensors: "list[ImageSensor]", step_us: int) -> "BlockSource":
    try:
        with LowGcThreshold():
            from kinetab_board.sensors.discovery import find_drivers

            drivers = find_drivers([channel[0] for sensor in sensors for channel in sensor.channels])
            from kinetab_board.sensors.channel_mapping import create_readers
            from kinetab_board.sensors.group import SensorGroup

            return SensorGroup(create_readers(drivers, sensors, step_us), step_us)
    except (TypeError, AttributeError, IndexError) as error:  # a user's setting or class must not stop the firmware
        raise ValueError("cannot open the sensors (%s); check kinetab_sensors.py" % error)
    finally:
        unload_modules("kinetab_board.sensors.discovery", "kinetab_board.sensors.channel_mapping")
        unload_modules("kinetab_board.sensors.presets", "kinetab_runtime.channel_names")


def open_source(image: "Image") -> "BlockSource":
    """Configure the sensors for the channels of `image`. Raises ValueError if a channel cannot be provided."""
    return _open_sensors(image.sensors, 1000000 * image.step_numerator // image.step_denominator)


def plan_recording(settings: bytes) -> "tuple[Callable[[], BlockSource], array[int], int, bytes]":
    """Prepare sampling without a model. Return a source factory, a block, `step_us` and the sensor description."""
    from kinetab_board.sensors.discovery import find_drivers
    from kinetab_board.sensors.recording import create_recording_plan

    sensors, block, step_us, description = create_recording_plan(settings, find_drivers)
    return lambda: _open_sensors(sensors, step_us), block, step_us, description
