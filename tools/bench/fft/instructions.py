"""Instructions in one 256-point FFT on the emulated Cortex-M0+, for kinetab and emlearn on the same samples."""

import importlib.util
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kinetab.model.layers import Stage
from kinetab_runtime.kernels.fft import SIGNAL_OFFSET
from kinetab_runtime.layout import OWN
from tools.bench.fft import kernel
from tools.board.cost import start_board_with_files
from tools.board.emulator import QEMU_MACHINE
from tools.board.toolchains import COMPILERS
from tools.native.module import build_native_module

_MICROPYTHON_DRIVER = """
from array import array
from time import ticks_cpu, ticks_diff
from fft_alone import run
def measure_fft(table, data, state):
    start = ticks_cpu()
    overhead = ticks_diff(ticks_cpu(), start)
    start = ticks_cpu()
    run(table, data, state)
    return ticks_diff(ticks_cpu(), start) - overhead, list(state)
"""

# This runs on bare metal, because a MicroPython native module cannot link the floating-point library.
# SysTick counts down once per 40 instructions.
_EMLEARN_PROGRAM = """
#include <eml_fft.h>
static void call_semihosting(int request, const void *argument) {
    __asm volatile("mov r0, %%0; mov r1, %%1; bkpt 0xab" :: "r"(request), "r"(argument) : "r0", "r1", "memory");
}
float real[256] = {%s}, imaginary[256], sines[128], cosines[128];
void _start(void) {
    volatile uint32_t *systick = (uint32_t *)0xe000e010;
    EmlFFT table = {128, sines, cosines};
    char text[12];
    systick[1] = 0xffffff;
    systick[0] = 5;
    eml_fft_fill(table, 256);
    uint32_t start = systick[2];
    eml_fft_forward(table, real, imaginary, 256);
    call_semihosting(4, utoa(40 * (start - systick[2]), text, 10));
    call_semihosting(0x18, (void *)0x20026);
}
__attribute__((section(".vectors"))) void *const vectors[] = {(void *)0x20010000, _start};
"""


def count_fft_instructions(stage: Stage, samples: NDArray[np.int64]) -> int:
    """Count the instructions, including the call from MicroPython, and check the result against NumPy."""
    sys.modules["kinetab_runtime.kernels.fft_alone"] = kernel
    table, state = [0] * OWN + stage.words.tolist(), [0] * SIGNAL_OFFSET + samples.tolist()
    with start_board_with_files({"fft_alone.mpy": build_native_module("fft_alone", "armv6m")}, build=None) as repl:
        repl.run_code(_MICROPYTHON_DRIVER)
        instruction_count, state = repl.evaluate_expression(
            f"measure_fft(array('h', {table}), bytearray({stage.data!r}), array('i', {state}))"
        )
    actual, expected = np.array(state[SIGNAL_OFFSET:], float).view(complex)[1:] / 2, np.fft.rfft(samples)[1:-1]
    np.testing.assert_allclose(actual, expected, atol=np.abs(expected).max() / 200)
    return int(instruction_count)


def count_emlearn_fft_instructions(samples: NDArray[np.int64]) -> int:
    package = importlib.util.find_spec("emlearn")
    if package is None or package.origin is None:
        raise SystemExit("this benchmark needs emlearn's headers: pip install emlearn")
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "peer.c").write_text(_EMLEARN_PROGRAM % ", ".join(map(str, samples)))
        build_command = [
            *COMPILERS["armv6m"],
            "-O2",
            f"-I{Path(package.origin).parent}",
            "-nostartfiles",
            "peer.c",
            "-lm",
        ]
        subprocess.run([*build_command, "-Wl,--section-start=.vectors=0", "-o", "peer.elf"], cwd=directory, check=True)
        run_command = ["qemu-system-arm", "-M", QEMU_MACHINE, "-kernel", "peer.elf"]
        run_command += ["-icount", "shift=0", "-semihosting"]
        run_command += ["-display", "none", "-monitor", "none", "-serial", "none"]
        return int(subprocess.run(run_command, cwd=directory, check=True, capture_output=True, timeout=60).stderr)
