"""Features over several frames. Each node appends one column to the row, computed from earlier columns.

A node outputs MISSING for a missing input, and its window restarts at the next present value.

Scaling and overflow: outputs have the unit of their inputs, except RATIO, and saturate at 32767. A window sums at most
2**MAX_SHIFT 16-bit values (22 bits), and an exponential mean has 8 fractional bits (24 bits).
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN, SOURCE_WIDTH, TARGET_WIDTH

# `table` has three words per node: the operation, a column, and a second column or log2 of the window length.
NODE_WORDS = 3
MEAN = 0
DELAY = 1  # the value just before the window
MAXIMUM = 2
MINIMUM = 3
EXPONENTIAL_MEAN = 4  # smoothing factor 2**-shift; this and later operations need no ring buffer
DIFFERENCE = 5  # this and later operations take a second column
ABSOLUTE_DIFFERENCE = 6
SUM = 7
RATIO = 8  # in units of 1/128
MAX_SHIFT = 6

# `state`. `work` holds the ring buffers.
FRAME_INDEX = 0  # wraps at a multiple of every ring length
WARMUP_SHIFT = 1  # log2 of the frames since the reset; limits the shift, so an exponential mean starts unbiased
SUMS_OFFSET = 2  # one word per node, which is 0 until the node has read a value


def combine_columns(operation: int, first: int, second: int) -> int:
    if second == MISSING:
        return MISSING
    if operation == RATIO:
        result = min((abs(first) << 7) // (abs(second) + 1), 32767)
        return -result if first < 0 else result
    result = first + second if operation == SUM else first - second
    if operation == ABSOLUTE_DIFFERENCE:
        result = abs(result)
    return max(min(result, 32767), -32767)


def slide_window(state: I32, work: I16, node: int, ring: int, operation: int, value: int, shift: int) -> int:
    """Push `value` into the node's ring buffer, and return the result of `operation` on the window."""
    length = 1 << shift
    total = state[node]
    if not total:
        total = (value - MISSING) << shift
        for offset in range(ring, ring + length):
            work[offset] = value
    slot = ring + (state[FRAME_INDEX] & (length - 1))
    oldest = work[slot]
    work[slot] = value
    total += value - oldest
    state[node] = total
    if operation == MEAN:
        return (total >> shift) + MISSING
    if operation == DELAY:
        return oldest
    for offset in range(ring, ring + length):
        value = max(value, work[offset]) if operation == MAXIMUM else min(value, work[offset])
    return value


def evaluate_nodes(table: I16, state: I32, work: I16, target: I16, row: int) -> None:
    ring = 0
    entry = OWN
    output = row + table[SOURCE_WIDTH]
    for node in range(SUMS_OFFSET, SUMS_OFFSET + table[TARGET_WIDTH] - table[SOURCE_WIDTH]):
        value = target[row + table[entry + 1]]
        operation = table[entry]
        operand = table[entry + 2]
        entry += NODE_WORDS
        if value == MISSING:
            state[node] = 0
            if operation < EXPONENTIAL_MEAN:
                ring += 1 << operand
        elif operation == EXPONENTIAL_MEAN:
            level = (value - MISSING) << 8
            if state[node]:
                level = state[node] + ((level - state[node]) >> min(operand, state[WARMUP_SHIFT]))
            state[node] = level
            value = (level >> 8) + MISSING
        elif operation > EXPONENTIAL_MEAN:
            value = combine_columns(operation, value, target[row + operand])
        else:
            value = slide_window(state, work, node, ring, operation, value, operand)
            ring += 1 << operand
        target[output] = value
        output += 1


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[SOURCE_WIDTH]
    for frame in range(count):
        row = frame * table[TARGET_WIDTH]
        for column in range(width):
            target[row + column] = source[frame * width + column]
        state[FRAME_INDEX] = (state[FRAME_INDEX] + 1) & ((1 << MAX_SHIFT) * 2 - 1)
        if state[FRAME_INDEX] == 2 << state[WARMUP_SHIFT]:
            state[WARMUP_SHIFT] += 1
        evaluate_nodes(table, state, work, target, row)
    return count
