"""The cost of the hapt model: the whole loop on the emulated Pico, and the recogniser in each build."""

import time
from contextlib import closing

from kinetab.link import connect
from kinetab.link.client import BoardClient
from kinetab.link.devices import SerialDevice
from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import SerialRepl
from kinetab.model.model import Model
from tools.bench import DATA, Figures
from tools.bench.datasets.hapt import concatenate_steps, load_hapt_counts, train_hapt_model
from tools.bench.whole_loop import measure_whole_loop
from tools.board.cost import measure_cost, start_board_with_files
from tools.board.emulator import start_emulated_board
from tools.faults.noise import BYTE_SECONDS
from tools.faults.synthetic_models import build_small_model

PLAIN_STEPS = 200
USB_SECONDS = 0.001
PICO_INSTRUCTIONS_PER_SECOND = 125e6 / 1.6

# Counts the instructions from each request's last byte to its reply; earlier bytes are parsed while the next arrive.
# A health request gets the count since the one before, in place of last_step_us.
_TIMED_MAIN = b"""
import kinetab
from time import ticks_cpu, ticks_diff
from kinetab_board.rpc_server import RpcServer
from kinetab_runtime.messages import HEALTH
from kinetab_runtime.framing import FrameParser
feed, serve_request, start, elapsed = FrameParser.feed, RpcServer.serve_request, 0, 0
def timed_feed(parser, byte):
    global start
    start = ticks_cpu()
    return feed(parser, byte)
def timed_serve_request(server, kind, *rest):
    global elapsed
    board.last_step_us = elapsed
    serve_request(server, kind, *rest)
    elapsed = 0 if kind == HEALTH else elapsed + ticks_diff(ticks_cpu(), start)
FrameParser.feed, RpcServer.serve_request = timed_feed, timed_serve_request
board = kinetab.Board()
board.run()
"""

_HEAP_SCRIPT = """
import gc
def get_used_heap():
    gc.collect()
    return gc.mem_alloc()
def measure_heap():
    baseline = get_used_heap()
    from kinetab_board.app import Board
    board = Board(directory=".")
    assert board.recognizer
    standalone = get_used_heap() - baseline
    from kinetab_board.rpc_server import RpcServer
    server = RpcServer(board)
    return standalone, get_used_heap() - baseline
"""


def _measure_firmware_heap(model: Model) -> tuple[int, int]:
    """Return the heap in use without and with the RPC server. The model is included, and the drivers are not."""
    files = {"model0.ktab": model.data, "model0.seal": b"\x01\0\0\0" + model.data[12:16]}
    with start_board_with_files(files) as repl:
        repl.run_code(_HEAP_SCRIPT)
        standalone, with_host = repl.evaluate_expression("measure_heap()")
    return standalone, with_host


class _TimedRepl(SerialRepl):
    """Sums the transfer times of a 115200 baud link over USB. Requests and replies never overlap, so the times add."""

    wire_seconds = 0.0

    def write(self, data: bytes) -> None:
        self.wire_seconds += len(data) * BYTE_SECONDS + USB_SECONDS
        super().write(data)

    def read(self) -> bytes:
        data = super().read()
        self.wire_seconds += len(data) * BYTE_SECONDS
        return data


def _estimate_flash_seconds(model: Model) -> float:
    """Return the time to replace a model: the sum of the link's, the host's and a Pico's time."""
    with start_emulated_board() as port:
        with closing(SerialRepl(port)) as repl:
            installer = RuntimeInstaller(repl)
            installer.reset_interpreter()
            installer.upload_file("main.py", _TIMED_MAIN)
        with connect(port) as board:
            board.flash(build_small_model())
        line, times = _TimedRepl(port), []
        with closing(BoardClient(SerialDevice(line))) as board:
            for seed in range(5):  # the minimum excludes requests that a busy host repeats
                board.flash(build_small_model(seed))
                board.health()
                line.wire_seconds, start = 0.0, time.process_time()
                board.flash(model)
                elapsed = line.wire_seconds + time.process_time() - start
                times.append(elapsed + board.health().last_step_us / PICO_INSTRUCTIONS_PER_SECOND)
    return min(times)


def measure() -> Figures:
    model = train_hapt_model(DATA)
    steps = concatenate_steps(model, load_hapt_counts(DATA, model))
    native, viper = measure_cost(model, steps, "native"), measure_cost(model, steps, "viper")
    plain = measure_cost(model, steps[:PLAIN_STEPS], "plain")
    standalone, with_host = _measure_firmware_heap(model)
    flash_seconds = _estimate_flash_seconds(model)
    recording = load_hapt_counts(DATA, model)[0][0][7000:9000]
    channels = model.sensors[0].channels
    motion = recording / [channel.gain for channel in channels] + [channel.offset for channel in channels]
    return measure_whole_loop(model, motion) | {
        "instructions_native": native.mean_sample_instructions,
        "instructions_viper": viper.mean_sample_instructions,
        "instructions_plain": plain.mean_sample_instructions,
        "worst_block_native": native.max_step_instructions,
        "worst_block_viper": viper.max_step_instructions,
        "samples_a_block": native.samples_per_step,
        "samples": native.step_count * native.samples_per_step,
        "image_bytes": len(model.data),
        "ram_bytes": model.ram_bytes,
        "heap_bytes": native.heap_bytes,
        "heap_bytes_viper": viper.heap_bytes,
        "heap_bytes_with_firmware": standalone,
        "heap_bytes_with_host": with_host,
        "allocated_bytes": native.allocated_bytes + viper.allocated_bytes + plain.allocated_bytes,
        "flash_seconds": flash_seconds,
        "flash_over_wire_time": flash_seconds / (len(model.data) * BYTE_SECONDS),
    }
