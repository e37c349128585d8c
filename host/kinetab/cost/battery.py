"""Estimates battery life from a model's awake time and typical supply currents. No current was measured."""

from dataclasses import dataclass

from kinetab.contract import Sensor
from kinetab.cost.board_profiles import BoardProfile
from kinetab.cost.workload import Workload
from kinetab.data.channel_names import get_channel_quantity
from kinetab.model.model import Model

BATTERY_MILLIAMP_HOURS = 500  # a small lithium-polymer cell
# The firmware's cycles outside the recogniser, rounded from runs on the emulated Pico and applied to every board.
LOOP_CYCLES_PER_AUDIO_SAMPLE = 2_000
LOOP_CYCLES_PER_SAMPLE = 13_000
# By quantity, for an MPU-6050, an INMP441 and a BH1750. The gyroscope's is in addition to the accelerometer's.
SENSOR_MILLIAMPS = {"acceleration": 0.5, "rotation": 3.3, "audio": 1.4, "light": 0.12}


@dataclass(frozen=True)
class BatteryEstimate:
    awake_fraction: float
    milliamps: float  # the mean supply current
    hours: float  # on a battery of BATTERY_MILLIAMP_HOURS


def estimate_battery_life(model: Model, workload: Workload, board: BoardProfile) -> BatteryEstimate:
    """The processor draws `board.active_milliamps` while it is awake, and `board.idle_milliamps` otherwise."""
    loop_fraction = sum(map(_estimate_loop_cycles_per_second, model.sensors)) / (board.megahertz * 1e6)
    awake_fraction = min(
        1.0, board.estimate_load(workload.estimate_instructions_per_second(board.build)) + loop_fraction
    )
    quantities = {
        get_channel_quantity(channel.name, sensor.name) for sensor in model.sensors for channel in sensor.channels
    }
    milliamps = awake_fraction * board.active_milliamps + (1 - awake_fraction) * board.idle_milliamps
    milliamps += sum(current for quantity, current in SENSOR_MILLIAMPS.items() if quantity in quantities)
    return BatteryEstimate(awake_fraction, milliamps, BATTERY_MILLIAMP_HOURS / milliamps)


def _estimate_loop_cycles_per_second(sensor: Sensor) -> float:
    return float(sensor.rate) * (LOOP_CYCLES_PER_AUDIO_SAMPLE if sensor.kind == "audio" else LOOP_CYCLES_PER_SAMPLE)
