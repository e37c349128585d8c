"""In-place fixed-point FFT of real samples, by radix-4 decimation in time.

Scaling and overflow: twiddle factors have UNIT_BITS fractional bits, and no pass rescales its output. The absolute
values of the samples must sum to at most MAX_INPUT_SUM, which is below 2**17 and bounds every partial transform. A
doubled bin times a twiddle factor is therefore below 2**30.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import OWN

FFT_SIZE = OWN  # a power of two
SWAP_COUNT = OWN + 1  # `data` starts with this many index pairs, which define the bit-reversal permutation
COSINES_OFFSET = OWN + 8  # one period in FFT_SIZE words; the entry a quarter period later is the negated sine

SIGNAL_OFFSET = 8  # in `state`: FFT_SIZE words

UNIT_BITS = 12
UNIT = 1 << UNIT_BITS
MAX_INPUT_SUM = 31 << 12


def _permute_bit_reversed(table: I16, data: U8, state: I32) -> None:
    for pair in range(0, 2 * table[SWAP_COUNT], 2):
        a = SIGNAL_OFFSET + 2 * data[pair]
        b = SIGNAL_OFFSET + 2 * data[pair + 1]
        saved = state[a]
        state[a] = state[b]
        state[b] = saved
        saved = state[a + 1]
        state[a + 1] = state[b + 1]
        state[b + 1] = saved


def _run_first_pass(state: I32, end: int) -> None:
    """Compute the 4-point transforms, which need no twiddle factors."""
    for a in range(SIGNAL_OFFSET, end, 8):
        even_sum = state[a] + state[a + 2]
        even_difference = state[a] - state[a + 2]
        odd_sum = state[a + 4] + state[a + 6]
        real = state[a + 4] - state[a + 6]
        state[a] = even_sum + odd_sum
        state[a + 4] = even_sum - odd_sum
        imaginary = state[a + 5] - state[a + 7]
        state[a + 2] = even_difference + imaginary
        state[a + 6] = even_difference - imaginary
        even_sum = state[a + 1] + state[a + 3]
        even_difference = state[a + 1] - state[a + 3]
        odd_sum = state[a + 5] + state[a + 7]
        state[a + 1] = even_sum + odd_sum
        state[a + 5] = even_sum - odd_sum
        state[a + 3] = even_difference - real
        state[a + 7] = even_difference + real


def _multiply_twiddle_real(table: I16, state: I32, offset: int, angle: int, quarter: int) -> int:
    return (state[offset] * table[angle] - state[offset + 1] * table[angle + quarter]) >> UNIT_BITS


def _multiply_twiddle_imaginary(table: I16, state: I32, offset: int, angle: int, quarter: int) -> int:
    return (state[offset] * table[angle + quarter] + state[offset + 1] * table[angle]) >> UNIT_BITS


def _run_radix4_pass(table: I16, state: I32, span: int, angle_step: int) -> None:
    """Combine groups of four transforms of `span` words. Adjacent bins' twiddle factors are `angle_step` apart."""
    quarter = table[FFT_SIZE] >> 2
    angle = 0
    for first in range(SIGNAL_OFFSET, SIGNAL_OFFSET + span, 2):
        a = first
        while a < SIGNAL_OFFSET + 4 * quarter:
            b = a + span
            c = b + span
            d = c + span
            real = _multiply_twiddle_real(table, state, d, COSINES_OFFSET + 3 * angle, quarter)
            imaginary = _multiply_twiddle_imaginary(table, state, d, COSINES_OFFSET + 3 * angle, quarter)
            product = _multiply_twiddle_real(table, state, c, COSINES_OFFSET + angle, quarter)
            sum_real = product + real
            real = product - real
            product = _multiply_twiddle_imaginary(table, state, c, COSINES_OFFSET + angle, quarter)
            sum_imaginary = product + imaginary
            imaginary = product - imaginary
            product = _multiply_twiddle_real(table, state, b, COSINES_OFFSET + 2 * angle, quarter)
            product_imaginary = _multiply_twiddle_imaginary(table, state, b, COSINES_OFFSET + 2 * angle, quarter)
            even_sum = state[a] + product
            even_difference = state[a] - product
            state[a] = even_sum + sum_real
            state[c] = even_sum - sum_real
            state[b] = even_difference + imaginary
            state[d] = even_difference - imaginary
            even_sum = state[a + 1] + product_imaginary
            even_difference = state[a + 1] - product_imaginary
            state[a + 1] = even_sum + sum_imaginary
            state[c + 1] = even_sum - sum_imaginary
            state[b + 1] = even_difference - real
            state[d + 1] = even_difference + real
            a = d + span
        angle += angle_step


def _run_radix2_pass(table: I16, state: I32) -> None:
    quarter = table[FFT_SIZE] >> 2
    for step in range(0, 2 * quarter, 2):
        a = SIGNAL_OFFSET + step
        b = a + 2 * quarter
        real = _multiply_twiddle_real(table, state, b, COSINES_OFFSET + step, quarter)
        imaginary = _multiply_twiddle_imaginary(table, state, b, COSINES_OFFSET + step, quarter)
        saved = state[a]
        state[a] = saved + real
        state[b] = saved - real
        saved = state[a + 1]
        state[a + 1] = saved + imaginary
        state[b + 1] = saved - imaginary


def _unpack_real_spectrum(table: I16, state: I32) -> None:
    """Convert the transform of the samples, taken in pairs as complex numbers, to the transform of the real samples."""
    quarter = table[FFT_SIZE] >> 2
    low = SIGNAL_OFFSET
    high = SIGNAL_OFFSET + table[FFT_SIZE]
    saved = state[low]
    state[low] = 2 * (saved + state[low + 1])
    state[low + 1] = 2 * (saved - state[low + 1])
    for angle in range(COSINES_OFFSET + 1, COSINES_OFFSET + 1 + quarter):
        low += 2
        high -= 2
        real = state[low + 1] + state[high + 1]
        imaginary = state[high] - state[low]
        odd_real = (real * table[angle] - imaginary * table[angle + quarter]) >> UNIT_BITS
        odd_imaginary = (real * table[angle + quarter] + imaginary * table[angle]) >> UNIT_BITS
        even = state[low] + state[high]
        state[low] = even + odd_real
        state[high] = even - odd_real
        even = state[low + 1] - state[high + 1]
        state[low + 1] = odd_imaginary + even
        state[high + 1] = odd_imaginary - even


def compute_real_fft(table: I16, data: U8, state: I32) -> None:
    """Replace the signal with twice its spectrum, as (real, imaginary) pairs. Word 1 holds the Nyquist bin."""
    fft_size = table[FFT_SIZE]
    _permute_bit_reversed(table, data, state)
    _run_first_pass(state, SIGNAL_OFFSET + fft_size)
    span = 8
    angle_step = fft_size >> 4
    while 4 * span <= fft_size:
        _run_radix4_pass(table, state, span, angle_step)
        span <<= 2
        angle_step >>= 2
    if span < fft_size:
        _run_radix2_pass(table, state)
    _unpack_real_spectrum(table, state)
