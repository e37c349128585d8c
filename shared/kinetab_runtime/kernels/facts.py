"""Front end for asserted facts: collects HOP words from one channel and outputs them unchanged as one row."""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, SOURCE_AT, TARGET_AT, TARGET_WIDTH

HOP_POSITION = 0  # in `state`; `work` holds the incomplete row


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[HOP]
    offset = table[SOURCE_AT]
    position = state[HOP_POSITION]
    frame_count = 0
    for index in range(count):
        work[position] = source[offset + index]
        position += 1
        if position == width:
            output = table[TARGET_AT] + frame_count * table[TARGET_WIDTH]
            for column in range(width):
                target[output + column] = work[column]
            position = 0
            frame_count += 1
    state[HOP_POSITION] = position
    return frame_count
