"""Measures the instructions, heap and allocations of a model on the emulated board."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.link.bundle import MpyTarget, build_bundle
from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import SerialRepl
from kinetab.model.model import Model
from kinetab.translate.mpy import Build
from tools.board.emulator import HEAP_BYTES, start_emulated_board

MAX_INPUT_BYTES = 1_000_000  # the space on the board's disk beside the runtime

# The script is compiled before the heap baseline is taken. The clock has a resolution of 40 instructions.
_MEASUREMENT_SCRIPT = """
import gc, micropython
from time import ticks_cpu, ticks_diff
from kinetab_board.system import unload_modules
def load_recognizer():
    from kinetab_board.model_slots import load_model
    recognizer = load_model(".", 0)
    unload_modules("kinetab_board.model_slots")
    return recognizer
def measure_steps():
    blocks = open("blocks", "rb")
    gc.collect()
    baseline = gc.mem_alloc()
    recognizer = load_recognizer()
    gc.collect()
    heap = gc.mem_alloc() - baseline
    step, block = recognizer.step, recognizer.block
    start = ticks_cpu()
    clock_overhead = ticks_diff(ticks_cpu(), start)
    high = low = max_step = events = 0
    before = gc.mem_alloc()
    micropython.heap_lock()
    while blocks.readinto(block):
        start = ticks_cpu()
        count = step()
        elapsed = ticks_diff(ticks_cpu(), start) - clock_overhead
        high += elapsed >> 12
        low += elapsed & 4095
        max_step = max(max_step, elapsed)
        events += count
    micropython.heap_unlock()
    allocated = gc.mem_alloc() - before
    return (high << 12) + low, max_step, heap, allocated, events
"""


@dataclass(frozen=True)
class MeasuredCost:
    step_count: int
    instructions: int  # in Recognizer.step, including its Python code
    max_step_instructions: int
    heap_bytes: int  # runtime, kernels, image and state, without the firmware
    allocated_bytes: int  # in all steps, which run with the heap locked
    event_count: int
    samples_per_step: int  # of the fastest sensor

    @property
    def mean_step_instructions(self) -> float:
        return self.instructions / self.step_count

    @property
    def mean_sample_instructions(self) -> float:
        return self.mean_step_instructions / self.samples_per_step


@contextmanager
def start_board_with_files(
    files: Mapping[str, bytes], build: Build | None = "native", heap_bytes: int = HEAP_BYTES
) -> Iterator[SerialRepl]:
    """Yield the raw REPL of a new emulated board that has `files`, and the runtime and firmware on its path."""
    with start_emulated_board(heap_bytes) as port, closing(SerialRepl(port)) as repl:
        installer = RuntimeInstaller(repl)
        installer.reset_interpreter()
        runtime = (
            build_bundle(MpyTarget.from_mpy_word(repl.evaluate_expression("probe_board()[0]")), build) if build else {}
        )
        for path, content in {**runtime, **files}.items():
            installer.upload_file(path, content)
        repl.reset()
        repl.run_code("import sys")
        yield repl


def measure_cost(model: Model, blocks: NDArray[np.int16], build: Build = "native") -> MeasuredCost:
    """Run the first MAX_INPUT_BYTES of `blocks`, which has one row per step."""
    blocks = blocks[: MAX_INPUT_BYTES // (2 * model.image.block_words)]
    files = {"model0.ktab": model.data, "blocks": blocks.astype("<i2").tobytes()}
    with start_board_with_files(files, build, heap_bytes=max(HEAP_BYTES, 3 * model.ram_bytes)) as repl:
        repl.run_code(_MEASUREMENT_SCRIPT)
        instructions, max_step, heap, allocated, events = repl.evaluate_expression("measure_steps()")
    rows = max(sensor.rows_per_step for sensor in model.image.sensors)
    return MeasuredCost(len(blocks), instructions, max_step, heap, allocated, events, rows)
