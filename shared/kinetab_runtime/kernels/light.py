"""Light front end: outputs each channel's log level, its change since the previous hop, and its log range.

Logarithms are used because changes of illumination are multiplicative.

Scaling and overflow: outputs have OCTAVE counts per octave. A stored sample is at most 2**15 and a hop has fewer than
2**15 samples, so a sum is below 2**30.
"""

from kinetab_runtime.kernels.logarithm import log2
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, SOURCE_AT, SOURCE_WIDTH, TARGET_AT, TARGET_WIDTH

CHANNEL_COLUMNS = 3

# `state`
HOP_POSITION = 0
CHANNELS_OFFSET = 1
# The record of one channel. Samples are stored plus one, so that darkness has a logarithm and 0 means no sample.
SUM = 0
SAMPLE_COUNT = 1
MINIMUM = 2
MAXIMUM = 3
LAST_SAMPLE = 4
PREVIOUS_LEVEL = 5  # the previous hop's level + 1
CHANNEL_WORDS = 6


def _write_features(state: I32, record: int, target: I16, output: int) -> None:
    target[output] = MISSING
    target[output + 1] = MISSING
    target[output + 2] = MISSING
    if state[record + SAMPLE_COUNT]:
        level = max(0, log2(state[record + SUM]) - log2(state[record + SAMPLE_COUNT]))
        target[output] = level
        if state[record + PREVIOUS_LEVEL]:
            target[output + 1] = level + 1 - state[record + PREVIOUS_LEVEL]
        target[output + 2] = log2(state[record + MAXIMUM]) - log2(state[record + MINIMUM])
        state[record + PREVIOUS_LEVEL] = level + 1
    else:
        state[record + PREVIOUS_LEVEL] = 0
    state[record + SUM] = 0
    state[record + SAMPLE_COUNT] = 0
    # The next range starts from this hop's last sample, so that a hop of one sample also has a range.
    state[record + MINIMUM] = state[record + LAST_SAMPLE]
    state[record + MAXIMUM] = state[record + LAST_SAMPLE]


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[SOURCE_WIDTH]
    frame_count = 0
    for row in range(count):
        for channel in range(width):
            record = CHANNELS_OFFSET + channel * CHANNEL_WORDS
            value = source[table[SOURCE_AT] + row * width + channel]
            if value == MISSING:
                state[record + LAST_SAMPLE] = 0
            else:
                value = max(value, 0) + 1
                state[record + LAST_SAMPLE] = value
                state[record + SUM] += value
                state[record + SAMPLE_COUNT] += 1
                state[record + MAXIMUM] = max(value, state[record + MAXIMUM])
                if value < state[record + MINIMUM] or not state[record + MINIMUM]:
                    state[record + MINIMUM] = value
        state[HOP_POSITION] += 1
        if state[HOP_POSITION] == table[HOP]:
            state[HOP_POSITION] = 0
            output = table[TARGET_AT] + frame_count * table[TARGET_WIDTH]
            for channel in range(width):
                _write_features(
                    state, CHANNELS_OFFSET + channel * CHANNEL_WORDS, target, output + channel * CHANNEL_COLUMNS
                )
            frame_count += 1
    return frame_count
