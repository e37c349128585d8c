"""The shipped native modules and the viper build give the host's results on ARMv7-M, RISC-V and Xtensa."""

import json
from array import array

import numpy as np
import pytest

from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.translate.mpy import build_kernel_mpy, build_runtime_files
from kinetab_runtime.compiled import load_compiled_kernel
from kinetab_runtime.kernels import readings
from tests.support.boards import require_emulator
from tests.support.reference_models import REFERENCE_MODEL_FACTORIES, get_reference_model
from tests.support.stress_inputs import generate_stress_blocks
from tools.board.qemu import QEMU_COMMANDS, count_locked_instructions, run_program
from tools.board.replay import create_replay_files, parse_replay_output


@pytest.fixture(params=QEMU_COMMANDS)
def architecture(request):
    require_emulator()
    return request.param


@pytest.mark.parametrize("name", REFERENCE_MODEL_FACTORIES)
def test_native_and_viper_builds_give_the_hosts_events(architecture, name, tmp_path_factory):
    model = get_reference_model(tmp_path_factory, name)
    blocks = generate_stress_blocks(model, min(200, 50_000 // model.image.block_words))
    batches = [blocks, 2, blocks[:20]]
    expected = list(BlockRecognizer(model).recognise_blocks(batches))
    for build in ("native", "viper"):
        # The program also runs the image's self-test, which covers a model that emits nothing on this input.
        files = build_runtime_files(model.stage_kinds, build, architecture) | create_replay_files(model, batches, build)
        assert parse_replay_output(run_program(architecture, files)) == expected, build


def test_native_readings_kernel_gives_the_hosts_rows(architecture):
    """No image contains this kernel, so it is called directly: 12 samples of one vector, resampled to 9 rows."""
    table, state = [0] * (readings.PADDING + 1), [0] * (readings.TRACKS_OFFSET + readings.TRACK_WORDS)
    table[readings.CHANNEL_COUNT], table[readings.VECTOR_COUNT] = 3, 1
    state[readings.TRACK_COUNT], state[readings.NEXT_SAMPLE_PERIOD] = 1, 700
    for field, value in {
        readings.ROW_COUNT: 9,
        readings.ROW_PERIOD: 900,
        readings.WIDTH: 1,
        readings.TAP_COUNT: 1,
    }.items():
        state[readings.TRACKS_OFFSET + field] = value
    tap = {readings.CHANNEL: 1, readings.ZERO: -50, readings.LIMIT: 30000, readings.FACTOR: 3, readings.SHIFT: 2}
    state += [tap.get(field, 0) for field in range(readings.TAP_WORDS)]
    data, rows = np.random.default_rng(0).bytes(12 * 6), array("h", [0] * 9)
    arguments = (array("h", table), bytearray(data), array("i", state), array("h", [0] * 9), None, rows, None, 12)
    program = f"from array import array\nimport readings\nx = {arguments}\nreadings.run(*x)\nprint(list(x[5]))"
    assert load_compiled_kernel("readings")(*arguments) == 0
    files = {"readings.mpy": build_kernel_mpy("readings", "native", architecture), "main.py": program.encode()}
    assert json.loads(run_program(architecture, files)) == rows.tolist()
    assert len(set(rows)) == 9


def test_instruction_count_is_proportional_to_the_work(architecture):
    program = """
import micropython
@micropython.viper
def count_down(count: int):
    while count:
        count -= 1
for count in (0, 0, 1000, 2000):
    micropython.heap_lock()
    count_down(count)
    micropython.heap_unlock()
"""
    _, overhead, once, twice = count_locked_instructions(architecture, {"main.py": program.encode()})
    assert twice - once == pytest.approx(once - overhead, abs=50)
    assert 3000 <= twice - once <= 20_000
