"""Log-mel spectrum of audio samples, shared by the `cepstra` and `sound` kernels.

`work` starts with a ring buffer of the last FFT_SIZE samples. In `state`, the bands follow the FFT's signal.

Scaling and overflow: a 17-bit sample difference times the window (at most 2**13) is below 2**29 in magnitude. Each
window is then shifted right until it meets the FFT's MAX_INPUT_SUM (block floating point), and the shift is added back
to the logarithms, which have OCTAVE counts per octave and are below 2**13. The absolute weights of a coefficient sum to
at most 16 << WEIGHT_BITS, so a coefficient is below 2**17.
"""

from kinetab_runtime.kernels.fft import (
    COSINES_OFFSET,
    FFT_SIZE,
    MAX_INPUT_SUM,
    SIGNAL_OFFSET,
    SWAP_COUNT,
    UNIT,
    compute_real_fft,
)
from kinetab_runtime.kernels.logarithm import OCTAVE, log2
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN, SOURCE_WIDTH

# `table`. The cosines are followed by BAND_COUNT + 2 band edges: the first bin of each slope of the triangular filters.
# In `data`, the swap pairs are followed by one filter weight per bin.
BAND_COUNT = OWN + 2
COEFFICIENT_COUNT = OWN + 3  # this many rows of BAND_COUNT weights follow the edges

# `state`
RING_START = 0  # index of the oldest sample
CONTIGUOUS_SAMPLES = 1  # samples since the last missing one, saturating at FFT_SIZE
NEW_SAMPLES = 2  # samples since the last spectrum

WEIGHT_BITS = 10
SUM_BITS = 9
# The window's peak is 2 * UNIT, and the FFT doubles its output.
GAIN_BITS = 14
DYNAMIC_RANGE_BITS = 11  # each band has a floor this far below the total, which masks the FFT's rounding noise
MIN_LOG_MAGNITUDE = -2 * OCTAVE


def push_samples(table: I16, state: I32, work: I16, source: I16, offset: int, count: int) -> int:
    """Append the first channel of `count` rows to the ring, and return the offset of the next row."""
    mask = table[FFT_SIZE] - 1
    width = table[SOURCE_WIDTH]
    ring_start = state[RING_START]
    contiguous = state[CONTIGUOUS_SAMPLES] + count
    for remaining in range(count, 0, -1):
        value = source[offset]
        offset += width
        work[ring_start] = value
        ring_start = (ring_start + 1) & mask
        if value == MISSING:
            contiguous = remaining - 1
    state[RING_START] = ring_start
    state[CONTIGUOUS_SAMPLES] = min(contiguous, mask + 1)
    state[NEW_SAMPLES] += count
    return offset


def prepare_ring(table: I16, state: I32, work: I16) -> int:
    """Return 0 if a new sample is missing. Otherwise fill the ring before a gap with the next sample, and return 1."""
    fft_size = table[FFT_SIZE]
    required_count = min(state[NEW_SAMPLES], fft_size)
    state[NEW_SAMPLES] = 0
    if state[CONTIGUOUS_SAMPLES] < required_count:
        return 0
    first_valid = state[RING_START] + fft_size - state[CONTIGUOUS_SAMPLES]
    for offset in range(state[RING_START], first_valid):
        work[offset & (fft_size - 1)] = work[first_valid & (fft_size - 1)]
    return 1


def _apply_window(table: I16, state: I32, work: I16) -> int:
    """Apply pre-emphasis (first differences) and a Hann window, and return the normalising right shift."""
    fft_size = table[FFT_SIZE]
    offset = state[RING_START]
    previous = work[offset]
    total = fft_size  # compensates for the bits that the sum truncates
    for index in range(fft_size):
        sample = work[offset]
        offset = (offset + 1) & (fft_size - 1)
        value = (sample - previous) * (UNIT - table[COSINES_OFFSET + index])
        previous = sample
        state[SIGNAL_OFFSET + index] = value
        total += abs(value) >> SUM_BITS
    # Normalise, so that the FFT uses its full range at any signal level.
    shift = 1
    while total >> shift >= MAX_INPUT_SUM >> SUM_BITS:
        shift += 1
    for index in range(SIGNAL_OFFSET, SIGNAL_OFFSET + fft_size):
        state[index] >>= shift
    return shift


def _estimate_magnitude(real: int, imaginary: int) -> int:
    """Return the magnitude within 1.3%, by a two-segment alpha-max-plus-beta-min approximation."""
    larger = abs(real)
    smaller = abs(imaginary)
    if smaller > larger:
        larger = smaller
        smaller = abs(real)
    return max(127 * larger + 25 * smaller, 107 * larger + 72 * smaller) >> 7


def compute_log_mel(table: I16, data: U8, state: I32, work: I16) -> int:
    """Store the log magnitude of each band after the signal, and return the log of the sum over all bands.

    The real word of each bin within a band is overwritten with the bin's magnitude.
    """
    shift = _apply_window(table, state, work)
    scale = (shift - GAIN_BITS) * OCTAVE
    compute_real_fft(table, data, state)
    edges = COSINES_OFFSET + table[FFT_SIZE]
    weights = 2 * table[SWAP_COUNT]
    bands = SIGNAL_OFFSET + table[FFT_SIZE]
    total = 0
    previous_rising_sum = 0
    for slope in range(table[BAND_COUNT] + 1):
        slope_sum = 0
        rising_sum = 0
        for index in range(table[edges + slope], table[edges + slope + 1]):
            magnitude = _estimate_magnitude(state[SIGNAL_OFFSET + 2 * index], state[SIGNAL_OFFSET + 2 * index + 1])
            state[SIGNAL_OFFSET + 2 * index] = magnitude
            slope_sum += magnitude
            rising_sum += magnitude * data[weights + index] >> 8
        if slope:
            state[bands + slope - 1] = previous_rising_sum + slope_sum - rising_sum
            total += previous_rising_sum + slope_sum - rising_sum
        previous_rising_sum = rising_sum
    for offset in range(bands, bands + table[BAND_COUNT] + 1):
        # The last iteration converts the total.
        value = state[offset] if offset < bands + table[BAND_COUNT] else total
        state[offset] = max(log2(value + (total >> DYNAMIC_RANGE_BITS) + 1) + scale, MIN_LOG_MAGNITUDE)
    return state[bands + table[BAND_COUNT]]


def compute_coefficient(table: I16, state: I32, row: int) -> int:
    """Return the dot product of the log bands and weight row `row`."""
    band_count = table[BAND_COUNT]
    bands = SIGNAL_OFFSET + table[FFT_SIZE]
    weights = COSINES_OFFSET + table[FFT_SIZE] + (row + 1) * band_count + 2
    value = 0
    for band in range(band_count):
        value += state[bands + band] * table[weights + band]
    return value >> WEIGHT_BITS
