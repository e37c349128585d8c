"""Audio front end for gestures: the log level and mel cepstra of each hop, filtered over the last few hops.

Scaling and overflow: values are base-2 logarithms with OCTAVE counts per octave. A coefficient is below 2**17 (see
`mel`) and the absolute weights of a filter sum to at most 2**12, so a filter's sum is below 2**29. Outputs saturate at
MAX_OUTPUT.
"""

from kinetab_runtime.kernels.fft import COSINES_OFFSET, FFT_SIZE, SIGNAL_OFFSET
from kinetab_runtime.kernels.logarithm import OCTAVE
from kinetab_runtime.kernels.mel import (
    BAND_COUNT,
    COEFFICIENT_COUNT,
    NEW_SAMPLES,
    compute_coefficient,
    compute_log_mel,
    prepare_ring,
    push_samples,
)
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, OWN, SOURCE_AT, TARGET_AT, TARGET_WIDTH

# `table`. The weights of `mel` are followed by FILTER_COUNT rows of TAP_COUNT weights, newest hop first.
FILTER_COUNT = OWN + 4
TAP_COUNT = OWN + 5
PEAK_DECAY = OWN + 6  # subtracted from the peak level at each hop
OMIT_LEVEL = OWN + 7  # 1 omits the first column, which is the level relative to the peak

# `state`, after the words that `mel` uses
HAS_HISTORY = 3
PEAK_LEVEL = 4

TAP_BITS = 8
MAX_OUTPUT = 32767
MAX_LEVEL_DROP = 8 * OCTAVE


def _push_history(table: I16, state: I32, level: int) -> None:
    """Insert this hop into the history, which has TAP_COUNT words for the level and for each coefficient."""
    tap_count = table[TAP_COUNT]
    history = SIGNAL_OFFSET + table[FFT_SIZE] + table[BAND_COUNT] + 1
    for column in range(table[COEFFICIENT_COUNT] + 1):
        value = compute_coefficient(table, state, column - 1) if column else level
        for offset in range(history + tap_count - 1, history, -1):
            state[offset] = state[offset - 1] if state[HAS_HISTORY] else value
        state[history] = value
        history += tap_count
    state[HAS_HISTORY] = 1


def _apply_filters(table: I16, state: I32, target: I16, output: int) -> None:
    tap_count = table[TAP_COUNT]
    column_count = table[COEFFICIENT_COUNT] + 1
    weights = COSINES_OFFSET + table[FFT_SIZE] + column_count * table[BAND_COUNT] + 2
    for filter_index in range(table[FILTER_COUNT]):
        history = SIGNAL_OFFSET + table[FFT_SIZE] + table[BAND_COUNT] + 1
        for column in range(column_count):
            value = 0
            for tap in range(tap_count):
                value += state[history + tap] * table[weights + tap]
            value >>= TAP_BITS
            history += tap_count
            if filter_index + column == 0:
                if table[OMIT_LEVEL]:
                    continue
                # Only this column depends on the microphone's gain, so it is made relative to the recent peak.
                value = max(value - state[PEAK_LEVEL], -MAX_LEVEL_DROP)
            target[output] = max(-MAX_OUTPUT, min(value, MAX_OUTPUT))
            output += 1
        weights += tap_count


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    offset = table[SOURCE_AT]
    frame_count = 0
    while count > 0:
        chunk_size = min(count, table[HOP] - state[NEW_SAMPLES])
        offset = push_samples(table, state, work, source, offset, chunk_size)
        count -= chunk_size
        if state[NEW_SAMPLES] == table[HOP]:
            output = table[TARGET_AT] + frame_count * table[TARGET_WIDTH]
            frame_count += 1
            if prepare_ring(table, state, work):
                level = compute_log_mel(table, data, state, work)
                state[PEAK_LEVEL] = max(level, state[PEAK_LEVEL] - table[PEAK_DECAY])
                _push_history(table, state, level)
                _apply_filters(table, state, target, output)
            else:
                state[HAS_HISTORY] = 0
                for column in range(table[FILTER_COUNT] * (table[COEFFICIENT_COUNT] + 1) - table[OMIT_LEVEL]):
                    target[output + column] = MISSING
    return frame_count
