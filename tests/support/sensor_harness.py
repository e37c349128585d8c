"""An emulated board with simulated sensor chips. The code that runs on the board is in chip_models/."""

from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.link.installer import RuntimeInstaller
from tests.support.boards import require_emulator
from tools.board.cost import start_board_with_files

CHIP_MODELS_DIRECTORY = Path(__file__).with_name("chip_models")
CHIP_MODEL_FILES = {name: (CHIP_MODELS_DIRECTORY / name).read_bytes() for name in ("chips.py", "machine.py")}


def make_sensor(rate, names, unit, full_range, offset=0.0, kind="motion"):
    """`full_range` is the reading at full scale, minus `offset`."""
    gain = float(np.float32(32767 / full_range))
    return Sensor(kind, kind, Fraction(rate), tuple(Channel(name, unit, offset, gain) for name in names.split(",")))


def join_sensors(*sensors):
    return Sensor("join_sensors", "motion", sensors[0].rate, tuple(c for sensor in sensors for c in sensor.channels))


@dataclass
class SamplingResult:
    readings: list  # one array per sensor, in the sensor's units, with NaN for missing or lost samples
    lost_steps: int
    errors: int
    problems: list
    last_problem: str
    polls: int
    late: float  # seconds from the last step's end until it had been processed


class SensorHarness:
    def __init__(self, repl):
        self.repl = repl
        self.installer = RuntimeInstaller(repl)

    def upload_signals(self, **arrays):
        self.installer.reset_interpreter()
        for name, values in arrays.items():
            self.installer.upload_file(name, np.rint(values).astype("<i2").tobytes())

    def restart_with(self, code, settings="BOARD = 'pico'"):
        """Restart, with `settings` as the user's file and `code` to connect the chips."""
        self.repl.reset()
        self.repl.run_code(f"with open('kinetab_sensors.py','w') as f:f.write({settings!r})")
        self.repl.run_code(f"import harness, chips, machine, time\nfrom chips import *\n{code}")

    def attach_chip(self, chip, *arguments, **options):
        self.restart_with(f"chip = {chip}\nmachine.i2c_devices[chip.address] = chip", *arguments, **options)

    def run_sampling(self, sensors, seconds, step=Fraction(1, 5), faults=None, work_ms=5):
        rows = [int(sensor.rate * step) for sensor in sensors]
        channels = [[(c.name, c.unit, c.offset, c.gain) for c in sensor.channels] for sensor in sensors]
        layout = step.numerator, step.denominator, list(zip(rows, channels, strict=True))
        steps = round(seconds / step)
        numbers, *outcome, late_us = self.repl.evaluate_expression(
            f"harness.run_sampling({layout!r},{steps},{faults!r},{work_ms})"
        )
        dump = "f=open('blocks','rb')\nwhile d:=f.read(3000):print(d.hex())"
        blocks = np.full((numbers[-1], sum(r * len(c) for r, c in zip(rows, channels, strict=True))), MISSING)
        received = np.frombuffer(bytes.fromhex(self.repl.run_code(dump).decode()), "<i2")
        blocks[np.subtract(numbers, 1)] = received.reshape(len(numbers), -1)
        readings = []
        for sensor, count in zip(sensors, rows, strict=True):
            width = len(sensor.channels)
            counts, blocks = blocks[:, : count * width].reshape(-1, width), blocks[:, count * width :]
            values = counts / [c.gain for c in sensor.channels] + [c.offset for c in sensor.channels]
            readings.append(np.where(counts == MISSING, np.nan, values))
        return SamplingResult(readings, numbers[-1] - len(numbers), *outcome, late_us / 1e6)


@contextmanager
def start_sensor_harness():
    require_emulator()
    files = {
        "time.py": (CHIP_MODELS_DIRECTORY / "virtual_time.py").read_bytes(),
        "harness.py": (CHIP_MODELS_DIRECTORY / "harness.py").read_bytes(),
    }
    with start_board_with_files(CHIP_MODEL_FILES | files, "native", heap_bytes=1 << 20) as repl:
        yield SensorHarness(repl)
