"""Pass-through front end: outputs the mean of each channel over a hop, ignoring missing samples.

Scaling and overflow: the output has the unit of the input. Samples are offset to the range 1 to 65535, and a hop has at
most MAX_HOP samples, so a sum is below 2**30.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, SOURCE_AT, SOURCE_WIDTH, TARGET_AT, TARGET_WIDTH

# `state`
HOP_POSITION = 0
CHANNELS_OFFSET = 1  # per channel: a sum and a sample count
MAX_HOP = 16384


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[SOURCE_WIDTH]
    offset = table[SOURCE_AT]
    frame_count = 0
    for _row in range(count):
        for channel in range(width):
            value = source[offset + channel]
            if value != MISSING:
                # The offset keeps the sum non-negative, so that division rounds identically in every build.
                state[CHANNELS_OFFSET + 2 * channel] += value - MISSING
                state[CHANNELS_OFFSET + 2 * channel + 1] += 1
        offset += width
        state[HOP_POSITION] += 1
        if state[HOP_POSITION] == table[HOP]:
            state[HOP_POSITION] = 0
            output = table[TARGET_AT] + frame_count * table[TARGET_WIDTH]
            for channel in range(width):
                total = state[CHANNELS_OFFSET + 2 * channel]
                sample_count = state[CHANNELS_OFFSET + 2 * channel + 1]
                target[output + channel] = (total // sample_count if sample_count > 1 else total) + MISSING
                state[CHANNELS_OFFSET + 2 * channel] = 0
                state[CHANNELS_OFFSET + 2 * channel + 1] = 0
            frame_count += 1
    return frame_count
