"""The emulated Pico's peripherals must behave like the hardware, or tests on it prove nothing."""

import struct
import subprocess
from contextlib import closing, contextmanager

import numpy as np
import pytest

from kinetab.link.repl import SerialRepl
from tests.support.boards import require_emulator
from tools.board.pico import start_pico
from tools.board.pico.build import EMULATOR_DIRECTORY, install_rp2040js
from tools.board.pico.signals import load_signals

WAKE_SENSOR = """
import machine, rp2, time
bus = machine.I2C(0, sda=4, scl=5, freq=400_000)
bus.writeto_mem(0x68, 0x6B, b"\\0")
time.sleep_ms(2)
"""
START_MICROPHONE = """
import time
from machine import I2S, Pin
microphone = I2S(0, sck=Pin(16), ws=Pin(17), sd=Pin(18), mode=I2S.RX, bits=16, format=I2S.MONO, rate=8000, ibuf=4000)
"""


@pytest.fixture(autouse=True)
def require_tools():
    require_emulator()


@contextmanager
def open_raw_repl(pico):
    with closing(SerialRepl(pico.port)) as repl:
        repl.reset()
        yield repl


def test_fast_path_matches_rp2040js():
    install_rp2040js()
    result = subprocess.run(["node", "fast_path.test.js"], cwd=EMULATOR_DIRECTORY, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout


def test_controller_dma_and_soft_i2c_read_the_same_sample():
    expected = struct.pack(">3h", 4096, -8192, 16384)
    with start_pico(motion=[(0.25, -0.5, 1)]) as pico, open_raw_repl(pico) as repl:
        repl.run_code(WAKE_SENSOR)
        assert repl.evaluate_expression("bus.scan(), bus.readfrom_mem(0x68, 0x3B, 6)") == ([0x68], expected)
        repl.run_code("""
from array import array
DATA_CMD, READ, STOP = 0x40044010, 256, 512
received, sender, receiver = bytearray(6), rp2.DMA(), rp2.DMA()
commands = array("H", [0x3B] + [READ] * 5 + [READ | STOP])
control = receiver.pack_ctrl(size=0, inc_read=False, treq_sel=33)
receiver.config(read=DATA_CMD, write=received, count=6, ctrl=control, trigger=True)
control = sender.pack_ctrl(size=1, inc_write=False, treq_sel=32)
sender.config(read=commands, write=DATA_CMD, count=7, ctrl=control, trigger=True)
time.sleep_ms(1)
""")
        assert repl.evaluate_expression("bytes(received)") == expected
        repl.run_code("bus = machine.SoftI2C(sda=machine.Pin(4), scl=machine.Pin(5))")
        assert repl.evaluate_expression("bus.readfrom_mem(0x68, 0x3B, 6)") == expected
        pico.set_sensor_connected(False)
        assert repl.evaluate_expression("bus.scan()") == []


@pytest.mark.parametrize(("chip_id", "fifo_bytes"), [(0x68, 1024), (0x70, 512)])
def test_fifo_fills_at_the_sample_rate_and_a_read_takes_its_bus_time(chip_id, fifo_bytes):
    with start_pico(chip_id=chip_id) as pico, open_raw_repl(pico) as repl:
        repl.run_code(f"""{WAKE_SENSOR}
for register, value in (0x1A, 1), (0x19, 1), (0x23, 8), (0x6A, 0x40):  # the accelerometer at 500 Hz
    bus.writeto_mem(0x68, register, bytes([value]))
levels = []
for delay_ms in 100, 300:
    time.sleep_ms(delay_ms)
    levels.append(int.from_bytes(bus.readfrom_mem(0x68, 0x72, 2), "big"))
start = time.ticks_us()
bus.readfrom_mem(0x68, 0x74, 400)
read_us = time.ticks_diff(time.ticks_us(), start)
""")
        assert repl.evaluate_expression("levels") == [pytest.approx(50 * 6, abs=12), fifo_bytes]
        assert repl.evaluate_expression("read_us") == pytest.approx(400 * 9 / 0.4, rel=0.1)


def test_microphone_delivers_every_sample_at_the_requested_rate():
    with start_pico(sound=np.arange(30_000)) as pico, open_raw_repl(pico) as repl:
        repl.run_code(f"""{START_MICROPHONE}
samples, start = bytearray(3200), time.ticks_ms()
microphone.readinto(samples)
elapsed_ms = time.ticks_diff(time.ticks_ms(), start)
microphone.deinit()
""")
        samples, elapsed_ms = repl.evaluate_expression("bytes(samples), elapsed_ms")
        assert pico.read_statistics().dma_overrun_count == 0
    assert set(np.diff(np.frombuffer(samples, "<i2")[1:]) % 30_000) == {1}
    assert elapsed_ms == pytest.approx(200, abs=5)


def test_dma_overruns_its_buffer_while_interrupts_are_disabled():
    with start_pico() as pico, open_raw_repl(pico) as repl:
        # The overrun damages the heap, so the board spins until its power is cut.
        repl.launch_code(f"{START_MICROPHONE}\nimport machine\nmachine.disable_irq()\nwhile True: machine.idle()")
        pico.run_for(0.02)
        assert pico.read_statistics().dma_overrun_count > 0


def test_power_cut_during_a_write_keeps_the_old_file_and_flash_content_carries_over():
    with start_pico() as pico:
        with open_raw_repl(pico) as repl:
            repl.run_code("def write(text):\n with open('file', 'w') as file: file.write(text * 5000)\nwrite('a')")
            pico.schedule_power_cut(5)
            repl.launch_code("write('b')")
        pico.run_for(0.5)
        assert pico.read_statistics().power_cut_count == 1
        flash = pico.read_flash()
    with start_pico(flash=flash) as pico, open_raw_repl(pico) as repl:
        assert repl.evaluate_expression("open('file').read()") == "a" * 5000


def test_main_runs_without_usb_and_sleep_is_not_counted_as_awake():
    main = "import time\nwhile True:\n start = time.ticks_us()\n"
    main += " while time.ticks_diff(time.ticks_us(), start) < 2000: pass\n time.sleep_ms(98)"
    with start_pico() as pico:
        with open_raw_repl(pico) as repl:
            repl.run_code(f"with open('main.py', 'w') as file: file.write({main!r})")
        pico.cycle_power(usb_connected=False)
        statistics = pico.run_for(1)
        assert statistics.awake_seconds == pytest.approx(0.02, rel=0.2)
        assert statistics.awake_cycles == pytest.approx(125e6 * statistics.awake_seconds)
        assert "mp_execute_bytecode" in dict(pico.profile_functions(0.5).most_common(3))


def test_unaligned_access_halts_the_board():
    def access_unaligned_word():
        with start_pico() as pico, open_raw_repl(pico) as repl:
            repl.launch_code(
                "@micropython.viper\ndef f(b):ptr32(int(ptr8(b))+1)[0]=1\nimport time\ntime.sleep(1)\nf(bytearray(8))"
            )
            pico.run_for(2)

    with pytest.raises(RuntimeError, match="unaligned access"):
        access_unaligned_word()


def test_recording_is_converted_to_the_sensors_units(tmp_path):
    rows = "".join(f"{index / 50},0,4.903,8.493\n" for index in range(100))
    (tmp_path / "tilted.csv").write_text("time,ax (m/s2),ay (m/s2),az (m/s2)\n" + rows)
    assert load_signals(tmp_path / "tilted.csv")["motion"][50] == pytest.approx([0, 0.5, 0.866, 0, 0, 0], abs=0.002)
