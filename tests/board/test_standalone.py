"""The firmware with no host, as an application uses it."""

import subprocess

import pytest

from kinetab.link import connect
from kinetab.link.bundle import MpyTarget, build_bundle, read_launcher
from kinetab.link.ports import open_serial_port
from kinetab_runtime.layout import BEGIN, CLOCK_MASK
from tests.support.boards import (
    generate_random_blocks,
    open_repl,
    recognise_on_host,
    require_micropython,
    start_emulator,
)
from tools.faults.synthetic_models import build_small_model

MODEL = build_small_model()
STEPS = generate_random_blocks(MODEL, 120)
# One step more than is played, so that the flush at the end is left out.
EXPECTED = [r for r in recognise_on_host(MODEL, [STEPS, STEPS[:1]]) if r.decided <= len(STEPS)]

APPLICATION = """
import gc, kinetab, micropython, time
from array import array

class FileSource:
    'A block every 5 ms, from a file.'
    def __init__(self, image):
        self.file = open("blocks", "rb")
        self.due = time.ticks_ms()
        self.lost = self.wait_ms = 0
    def fill(self, block):
        self.wait_ms = max(0, time.ticks_diff(self.due, time.ticks_ms()))
        if self.wait_ms:
            return False
        self.due = time.ticks_add(self.due, 5)
        if not self.file.readinto(block):
            raise END_OF_INPUT
        return True
    def close(self):
        pass

END_OF_INPUT = EOFError()
log, logged = array("i", bytes(4 * 4 * 200)), array("i", [0])

def handler(event):
    offset = 4 * logged[0]
    log[offset] = LABELS[event.label]
    log[offset + 1] = event.began
    log[offset + 2] = event.start
    log[offset + 3] = event.decided
    logged[0] += 1

LABELS = {"s0": 0, "s1": 1, "s2": 2}

def get_events():
    return [tuple(log[offset : offset + 4]) for offset in range(0, 4 * logged[0], 4)]

board = kinetab.Board(handler, FileSource)
"""


def get_expected_events(origin=0):
    return [
        (r.label, r.kind == BEGIN, (r.start + origin) & CLOCK_MASK, (r.decided + origin) & CLOCK_MASK) for r in EXPECTED
    ]


@pytest.fixture(scope="module")
def port():
    with start_emulator() as port:
        with connect(port) as board:
            board.flash(MODEL)
        with open_repl(port) as repl:
            repl.upload_file("blocks", STEPS.tobytes())
            repl.upload_file("application.py", APPLICATION.encode())
        yield port


def run_loop(repl, loop):
    repl.run_code(f"from application import *\ntry:\n {loop}\nexcept EOFError:\n pass")
    return repl.evaluate_expression("get_events()")


def test_the_handler_gets_the_hosts_events_and_the_board_sleeps_between_blocks(port):
    with open_repl(port) as repl:
        repl.run_code("from application import *\npolls=[0]\npoll=board.poll")
        repl.run_code("def poll_and_count():\n polls[0]+=1\n return poll()")
        assert run_loop(repl, "board.poll=poll_and_count;board.run()") == get_expected_events()
        assert repl.evaluate_expression("polls[0]") <= 3 * len(STEPS)


def test_a_polling_loop_allocates_nothing_across_the_wraparound_of_every_counter(port):
    origin = CLOCK_MASK + 1 - 50
    with open_repl(port) as repl:
        repl.run_code(f"""
from application import *
import emulator
board.recognizer.skip({origin})
board.sampler.steps = {origin}
emulator.skip_ms((1 << 30) - 100 - time.ticks_ms())  # ticks_us wraps at the same moment
board.poll()
def poll_forever():
    micropython.heap_lock()
    try:
        while True:
            time.sleep_ms(board.poll())
    finally:
        micropython.heap_unlock()
""")
        assert run_loop(repl, "poll_forever()") == get_expected_events(origin)
        steps, lost, now, max_step_us = repl.evaluate_expression(
            "board.sampler.steps, board.sampler.lost, time.ticks_ms(), board.max_step_us"
        )
    assert (steps, lost) == (len(STEPS) - 50, 0)
    assert now < 1 << 20
    assert 0 < max_step_us < 100_000  # a mistake at the wraparound would give about 2**29


def test_garbage_collection_between_and_during_steps_does_not_affect_native_kernels(port):
    garbage_loop = "board.poll();[bytearray(b'\\xff'*n) for n in range(9,999,30)];gc.collect()"
    with open_repl(port) as repl:
        repl.run_code("import gc,machine\nmachine.Timer(period=1,callback=lambda timer:gc.collect())")
        assert run_loop(repl, f"while True:{garbage_loop}") == get_expected_events()


def test_an_incomplete_frame_does_not_block_the_board(port):
    with open_repl(port) as repl:
        repl.launch_code("from application import *\ntry:board.run()\nexcept EOFError:print(get_events())")
        repl.write(b"\x06half a fra")
        received = b""
        while not received.endswith(b"\x04>"):
            received += repl.read()
    assert received.partition(b"\r\n")[0].decode() == str([tuple(map(int, event)) for event in get_expected_events()])


def test_the_board_sends_nothing_without_a_request_and_ctrl_c_gives_the_prompt(port):
    with connect(port) as board:
        assert not board.perform_handshake().hosted
    with open_serial_port(port, timeout=0.3) as line:
        assert line.read(1) == b""
        line.timeout = 30
        line.write(b"\x03")
        assert b"KeyboardInterrupt" in line.read_until(b">>> ")


def test_run_async_yields_to_other_asyncio_tasks(tmp_path):
    with connect(f"sim:{tmp_path / 'ktab'}") as board:
        board.flash(MODEL)
    files = {f"ktab/a/{name}": content for name, content in build_bundle(MpyTarget(), "plain").items()}
    files |= {"ktab/a/ready": b"", "kinetab.py": read_launcher(), "blocks": STEPS.tobytes()}
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    program = """
import asyncio
async def main():
    task, iteration_count = asyncio.create_task(board.run_async()), 0
    while board.sampler is None or board.sampler.steps < 120:
        await asyncio.sleep_ms(0)
        iteration_count += 1
    print(iteration_count > 120, get_events())
asyncio.run(main())
"""
    result = subprocess.run(
        [require_micropython(), "-c", APPLICATION + program], cwd=tmp_path, input=b"", capture_output=True
    )
    assert result.stdout.decode().strip() == f"True {[tuple(map(int, event)) for event in get_expected_events()]}"
