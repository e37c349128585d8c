"""The audio kernels' FFT as a standalone kernel."""

from kinetab_runtime.kernels.fft import compute_real_fft
from kinetab_runtime.kernels.types import I16, I32, U8


def run(table: I16, data: U8, state: I32) -> int:
    compute_real_fft(table, data, state)
    return 0
