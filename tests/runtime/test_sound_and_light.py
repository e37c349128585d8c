"""All builds of the audio and light kernels must write the same frames, for any samples and block size."""

import json
import subprocess
from fractions import Fraction

import numpy as np
import pytest

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.frontend import audio, light
from kinetab.frontend.base import run_stage
from kinetab_runtime import layout
from tests.support.builds import BOARD_BUILDS, install_runtime, load_guarded_kernel

DRIVER = """
from array import array
from kinetab_runtime.image_types import allocate_zeros

def compute_frames(run, check, table, data, samples, lock, unlock):
    table, data, rows = array("h", table), bytearray(data), []
    state, work, width = check(table, data, 1)
    state, work, bus = allocate_zeros("i", state), allocate_zeros("h", work), allocate_zeros("i", 1)
    for offset in range(0, len(samples), 333):  # a block size that is coprime to every hop
        block = array("h", samples[offset : offset + 333])
        target = allocate_zeros("h", width * (1 + 333 // table[%d]))
        lock()
        count = run(table, data, state, work, block, target, bus, len(block))
        unlock()
        rows += list(target[: count * width])
    return rows
"""
MICROPYTHON_MAIN = """
import micropython
from kinetab_runtime.checks.{0} import check_stage
from kinetab_runtime.kernels.{0} import run
print(compute_frames(run, check_stage, *{1}, micropython.heap_lock, micropython.heap_unlock))
"""


def make_sensor(kind, rate):
    return Sensor(kind, kind, Fraction(rate), (Channel(kind, "", 0.0, 1.0),))


FRONT_ENDS = {
    "cepstra": audio.cepstra(0, make_sensor("audio", 8000), Fraction(1, 50), orders=3),
    "cepstra at 16 kHz": audio.cepstra(0, make_sensor("audio", 16000), Fraction(1, 50), level=False),
    "sound": audio.summary(0, make_sensor("audio", 8000), Fraction(1, 10)),
    "sound at 16 kHz": audio.summary(0, make_sensor("audio", 16000), Fraction(1, 10)),
    "sound of short hops": audio.summary(0, make_sensor("audio", 8000), Fraction(1, 40)),
    "light": light.build_front_end(0, make_sensor("light", 50), Fraction(1, 2)),
}


def generate_extreme_samples():
    rng = np.random.default_rng(0)
    click, gaps = np.full(800, -32767), rng.integers(-99, 99, 800)
    click[400], gaps[::190] = 32767, MISSING
    parts = [32767 * (-1) ** np.arange(800), click, np.zeros(800), rng.integers(-1, 2, 800), gaps]
    parts += [np.full(1700, MISSING), rng.integers(-32767, 32768, 1100), 32767 * np.sin(0.3 * np.arange(1200))]
    return np.concatenate(parts).astype(np.int16)


def make_driver_arguments(front_end, samples):
    table = [0] * layout.OWN + front_end.stage.words.tolist()
    table[layout.SOURCE_WIDTH], table[layout.TARGET_WIDTH], table[layout.HOP] = (
        1,
        len(front_end.names),
        front_end.hop,
    )
    return table, list(front_end.stage.data), samples.tolist()


def compute_host_frames(front_end, samples):
    return run_stage(front_end.stage, samples[:, None], front_end.hop).ravel().tolist()


def compute_guarded_frames(front_end, samples):
    names = {}
    exec(DRIVER % layout.HOP, names)
    check = __import__(f"kinetab_runtime.checks.{front_end.stage.kind}", fromlist=["check_stage"]).check_stage
    return names["compute_frames"](
        load_guarded_kernel(front_end.stage.kind), check, *make_driver_arguments(front_end, samples), int, int
    )


@pytest.mark.parametrize("name", FRONT_ENDS)
def test_extreme_samples_do_not_overflow(name):
    assert compute_guarded_frames(FRONT_ENDS[name], generate_extreme_samples()) == compute_host_frames(
        FRONT_ENDS[name], generate_extreme_samples()
    )


def test_longest_hop_of_maximum_light_does_not_overflow():
    front_end = light.build_front_end(0, make_sensor("light", 32767), Fraction(1))
    assert compute_guarded_frames(front_end, np.full(32767, 32767)) == [15 * 256, MISSING, 0]


@pytest.mark.parametrize("build", BOARD_BUILDS)
@pytest.mark.parametrize("name", FRONT_ENDS)
def test_micropython_writes_the_hosts_frames_with_the_heap_locked(name, build, tmp_path):
    front_end = FRONT_ENDS[name]
    interpreter = install_runtime(tmp_path, [front_end.stage.kind], build)
    script = DRIVER % layout.HOP + MICROPYTHON_MAIN.format(
        front_end.stage.kind, make_driver_arguments(front_end, generate_extreme_samples())
    )
    (tmp_path / "driver.py").write_text(script)
    result = subprocess.run([interpreter, "driver.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-500:] + result.stderr
    assert json.loads(result.stdout) == compute_host_frames(front_end, generate_extreme_samples())
