"""The firmware on MicroPython's own rp2 port, where it uses DMA and PIO. The files are installed once."""

from contextlib import closing, contextmanager

import numpy as np
import pytest

from kinetab.link.bundle import RECORDING_FEATURES, MpyTarget, build_slot_files, read_launcher
from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import SerialRepl
from tests.support.boards import require_emulator
from tools.board.pico import start_pico

MOTION = np.sin(np.arange(100)[:, None] * np.pi / 50 * [1, 2, 3])
SOUND = np.arange(-15_000, 15_000)
PROGRAM = """
import kinetab, time
from kinetab_board.sensors import plan_recording
from kinetab_board.system import System
def start_sampling(settings):
    global source, block
    open_source, block, _, _ = plan_recording(settings)
    source = open_source()
def read_blocks(count):
    data = b""
    while len(data) < 2 * len(block) * count:
        if source.fill(block):
            data += bytes(block)
        time.sleep_ms(source.wait_ms)
    return data
"""


@pytest.fixture(scope="module")
def pico():
    require_emulator()
    files = build_slot_files(MpyTarget(architecture="armv6m", has_deflate=True), "native", RECORDING_FEATURES) | {
        "ready": b""
    }
    with start_pico(MOTION, sound=SOUND) as pico:
        with closing(SerialRepl(pico.port)) as repl:
            installer = RuntimeInstaller(repl)
            installer.reset_interpreter()
            installer.upload_file("kinetab.py", read_launcher())
            for name, content in files.items():
                installer.upload_file(f"ktab/a/{name}", content)
        yield pico


@contextmanager
def start_sampling(pico, settings):
    with closing(SerialRepl(pico.port)) as repl:
        repl.reset()
        repl.run_code(f"{PROGRAM}start_sampling({settings!r})")
        yield repl


def test_flash_writes_beside_a_live_microphone_lose_no_sample_and_overrun_no_buffer(pico):
    with start_sampling(pico, b"0\t0\taudio") as repl:
        before = pico.read_statistics()
        repl.run_code("""
data = read_blocks(1)
for _ in range(2):
    with open("log", "wb") as file:
        file.write(bytes(5000))
    data += read_blocks(2)
""")
        statistics = pico.read_statistics() - before
        data, errors = repl.evaluate_expression("data.hex(), source.errors + source.lost")
        # The microphone is left running. After a soft reset, its DMA must not write into the new heap.
        repl.reset()
        repl.run_code("import time\nheap = [bytearray(4000) for _ in range(45)]\ntime.sleep_ms(450)")
        assert repl.evaluate_expression("all(chunk == bytes(4000) for chunk in heap)")
    assert (statistics.flash_erase_count >= 4, statistics.dma_overrun_count, errors) == (True, 0, 0)
    assert set(np.diff(np.frombuffer(bytes.fromhex(data), "<i2")) % len(SOUND)) == {1}


def test_dma_reads_the_motion_sensor_and_recovers_from_a_disconnection(pico):
    with start_sampling(pico, b"0\t2\tax\tay\taz") as repl:
        assert repl.evaluate_expression("len(read_blocks(3)) and System.idle_us") > 0  # it slept during a transfer
        pico.set_sensor_connected(False)
        repl.run_code("read_blocks(1)")
        pico.set_sensor_connected(True)
        data, errors = repl.evaluate_expression("read_blocks(20)[-300:], source.errors")
    readings = np.frombuffer(data, "<i2").reshape(-1, 3) / 16384
    times = np.arange(0, 100, 0.05)[:, None, None] + np.arange(50)[:, None]
    assert errors > 0
    assert np.abs(np.sin(times * np.pi / 50 * [1, 2, 3]) - readings).max(axis=(1, 2)).min() < 0.03
