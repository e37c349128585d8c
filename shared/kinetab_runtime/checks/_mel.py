"""Table checks that the `cepstra` and `sound` kernels share."""

from kinetab_runtime.checks import require
from kinetab_runtime.kernels.fft import COSINES_OFFSET, FFT_SIZE, SIGNAL_OFFSET, SWAP_COUNT, UNIT
from kinetab_runtime.kernels.mel import BAND_COUNT, COEFFICIENT_COUNT, WEIGHT_BITS
from kinetab_runtime.kernels.types import I16, U8

MAX_BANDS = 40


def check_mel(table: I16, data: U8) -> tuple[int, int]:
    """Return the number of `table` words and `state` words that the spectrum uses."""
    fft_size, band_count, swap_bytes = table[FFT_SIZE], table[BAND_COUNT], 2 * table[SWAP_COUNT]
    require(
        fft_size in (256, 512) and 0 < table[COEFFICIENT_COUNT] <= band_count <= MAX_BANDS,
        "bad mel FFT_SIZE, BAND_COUNT or COEFFICIENT_COUNT",
    )
    require(swap_bytes >= 0 and len(data) == swap_bytes + fft_size // 2, "bad mel SWAP_COUNT or data length")
    for offset in range(swap_bytes):
        require(data[offset] < fft_size // 2, "bad mel bit-reversal index")
    edges = COSINES_OFFSET + fft_size
    for offset in range(COSINES_OFFSET, edges - fft_size // 4):
        cosine, sine = table[offset], table[offset + fft_size // 4]
        require(
            max(cosine, sine) <= UNIT and cosine * cosine + sine * sine <= (UNIT + 1) * (UNIT + 1),
            "bad mel twiddle factor",
        )
    for offset in range(edges, edges + band_count + 1):
        require(0 <= table[offset] <= table[offset + 1] <= fft_size // 2, "bad mel band edge")
    # A log band is below 2**13, so a coefficient is below 2**17.
    end = check_weights(table, edges + band_count + 2, table[COEFFICIENT_COUNT], band_count, 16 << WEIGHT_BITS)
    return end, SIGNAL_OFFSET + fft_size + band_count + 1


def check_weights(table: I16, offset: int, row_count: int, width: int, limit: int) -> int:
    """Check that each row's absolute weights sum to at most `limit`, and return the offset after the rows."""
    for _ in range(row_count):
        require(sum(abs(table[offset + column]) for column in range(width)) <= limit, "bad mel sum of weights")
        offset += width
    return offset
