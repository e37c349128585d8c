"""Emission scores from a causal dilated convolutional network with 8-bit weights: one score per state and frame.

Each layer reads its taps from a ring buffer of recent input rows. The first frame of a segment fills the rings, as if
the input had been constant before it. A missing value is replaced by its column's mean. A frame in which every value is
missing gives MISSING.

Scaling and overflow: scores are in units of 1/64 nat. Weights are bytes with a zero point of WEIGHT_ZERO_POINT, and
each output has its own right shift. Inputs saturate at INPUT_LIMIT and activations at ACTIVATION_LIMIT, so a sum of
MAX_FAN_IN products is at most 1000 * 4095 * 255, which is below 2**30.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN, SOURCE_WIDTH, TARGET_WIDTH

# `table`
LAYER_COUNT = OWN
MAX_WIDTH = OWN + 1  # the width of the widest row
COLUMNS_OFFSET = OWN + 2  # a mean, a gain and a shift per column; then one record per layer

# A layer's record. Its `data` is a row of shifts, then a row of weights per input, each padded to OUTPUT_ALIGNMENT.
TAP_COUNT = 0
DILATION = 1
OUTPUT_COUNT = 2
BIASES_OFFSET = 3  # one bias per output

# `state` holds one layer's sums. `work` holds the current row, each ring's head index + 1 (0 if empty), and the rings.

OUTPUT_ALIGNMENT = 4
WEIGHT_ZERO_POINT = 128
INPUT_LIMIT = 2047
ACTIVATION_LIMIT = 4095
MAX_FAN_IN = 1000
MAX_GAIN = 8191


def standardise_frame(table: I16, work: I16, source: I16, row: int) -> int:
    """Write the standardised frame to the start of `work`, and return the number of present values."""
    present_count = 0
    for column in range(table[SOURCE_WIDTH]):
        offset = COLUMNS_OFFSET + 3 * column
        value = 0
        if source[row + column] != MISSING:
            present_count += 1
            value = (source[row + column] - table[offset]) * table[offset + 1] >> table[offset + 2]
        work[column] = max(min(value, INPUT_LIMIT), -INPUT_LIMIT)
    return present_count


def accumulate_weight_rows(
    data: U8, state: I32, stride: int, row_a: int, input_a: int, row_b: int, input_b: int
) -> None:
    """Add two weighted inputs to the sums. Processing two at once halves the loads and stores of the sums."""
    for offset in range(0, stride, OUTPUT_ALIGNMENT):
        state[offset] += data[row_a + offset] * input_a + data[row_b + offset] * input_b
        state[offset + 1] += data[row_a + offset + 1] * input_a + data[row_b + offset + 1] * input_b
        state[offset + 2] += data[row_a + offset + 2] * input_a + data[row_b + offset + 2] * input_b
        state[offset + 3] += data[row_a + offset + 3] * input_a + data[row_b + offset + 3] * input_b


def run_layers(table: I16, data: U8, state: I32, work: I16) -> None:
    """Evaluate the network. Each layer reads its input from the start of `work` and writes its output there."""
    input_count = table[SOURCE_WIDTH]
    layer = COLUMNS_OFFSET + 3 * input_count
    heads = table[MAX_WIDTH]
    ring = heads + table[LAYER_COUNT]
    weight_row = 0
    for index in range(table[LAYER_COUNT]):
        ring_length = (table[layer + TAP_COUNT] - 1) * table[layer + DILATION] + 1
        head = work[heads + index]
        for _copy in range(1 if head else ring_length):
            head = head + 1 if head < ring_length else 1
            offset = ring + (head - 1) * input_count
            for column in range(input_count):
                work[offset + column] = work[column]
        work[heads + index] = head
        stride = (table[layer + OUTPUT_COUNT] + OUTPUT_ALIGNMENT - 1) & -OUTPUT_ALIGNMENT
        shifts = weight_row
        pending_row = weight_row
        pending_input = 0
        input_sum = 0
        for offset in range(stride):
            state[offset] = 0
        for _tap in range(table[layer + TAP_COUNT]):
            if head >= ring_length:
                head -= ring_length
            for offset in range(ring + head * input_count, ring + head * input_count + input_count):
                weight_row += stride
                value = work[offset]
                if value:  # most ReLU outputs are zero
                    input_sum += value
                    if pending_input:
                        accumulate_weight_rows(data, state, stride, pending_row, pending_input, weight_row, value)
                        pending_input = 0
                    else:
                        pending_row = weight_row
                        pending_input = value
            head += table[layer + DILATION]
        accumulate_weight_rows(data, state, stride, pending_row, pending_input, pending_row, 0)
        weight_row += stride
        ring += ring_length * input_count
        input_count = table[layer + OUTPUT_COUNT]
        minimum = 0
        maximum = ACTIVATION_LIMIT
        if index == table[LAYER_COUNT] - 1:
            minimum = MISSING + 1
            maximum = -minimum
        layer += BIASES_OFFSET
        input_sum *= WEIGHT_ZERO_POINT
        for output in range(input_count):
            value = ((state[output] - input_sum) >> data[shifts + output]) + table[layer + output]
            work[output] = max(min(value, maximum), minimum)
        layer += input_count


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[TARGET_WIDTH]
    for frame in range(count):
        if standardise_frame(table, work, source, frame * table[SOURCE_WIDTH]):
            run_layers(table, data, state, work)
        else:
            for offset in range(table[MAX_WIDTH] + table[LAYER_COUNT]):
                work[offset] = MISSING if offset < width else 0
        for column in range(width):
            target[frame * width + column] = work[column]
    return max(count, 0)
