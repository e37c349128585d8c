"""Boosted decision stumps, merged per feature: its thresholds select a row of class scores, and the rows are summed.

A missing feature contributes nothing. The output has one score per class, then the index of the feature that
contributes most to the best class.

Range checks detect input that is unlike any training data. If a checked column is outside the best class's range,
UNKNOWN_CLASS scores UNKNOWN_MARGIN above the best class. If UNKNOWN_CLASS equals CLASS_COUNT, it is an extra output
column with no stumps, which otherwise scores UNKNOWN_MARGIN below the best class. The reason is then FEATURE_COUNT plus
the index of the failed check.

Scaling and overflow: a score is a byte with a zero point of SCORE_ZERO_POINT, in the unit that the compiler chose. The
check requires |bias| + 128 * FEATURE_COUNT <= 32767, so every sum fits in 16 bits.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN, SOURCE_WIDTH

# `table`
CLASS_COUNT = OWN
FEATURE_COUNT = OWN + 1
RANGE_COUNT = OWN + 2
UNKNOWN_CLASS = OWN + 3
UNKNOWN_MARGIN = OWN + 4
# A bias per class; then per range check: column, and a minimum and a maximum per class; then per feature: column,
# threshold count, ascending thresholds.
BIASES_OFFSET = OWN + 5
# `data` has rows of one byte per class: a neutral row, each feature's rows in ascending order, then padding.
SCORE_ZERO_POINT = 128
PADDING_BYTES = 3  # classes are summed four at a time

# `state`. `work` holds each feature's previous bin index, then the class sums.
BEST_CLASS = 0  # class index + 1
REASON = 1
ROWS_OFFSET = 2  # per feature: the offset of its selected row in `data`


def select_rows(table: I16, state: I32, work: I16, source: I16, row: int) -> int:
    """Select each feature's row, and return 1 if any feature is present.

    Features change slowly, so each linear search starts from the previous frame's bin.
    """
    class_count = table[CLASS_COUNT]
    entry = BIASES_OFFSET + class_count + table[RANGE_COUNT] * (2 * class_count + 1)
    first_row = class_count
    present = 0
    for feature in range(table[FEATURE_COUNT]):
        value = source[row + table[entry]]
        threshold_count = table[entry + 1]
        entry += 2
        if value == MISSING:
            state[ROWS_OFFSET + feature] = 0
        else:
            bin_index = work[feature]
            while bin_index < threshold_count and value > table[entry + bin_index]:
                bin_index += 1
            while bin_index and value <= table[entry + bin_index - 1]:
                bin_index -= 1
            work[feature] = bin_index
            state[ROWS_OFFSET + feature] = first_row + bin_index * class_count
            present = 1
        entry += threshold_count
        first_row += (threshold_count + 1) * class_count
    return present


def sum_rows(table: I16, data: U8, state: I32, work: I16) -> None:
    feature_count = table[FEATURE_COUNT]
    zero_point_sum = SCORE_ZERO_POINT * feature_count
    for first_class in range(0, table[CLASS_COUNT], 4):
        sum_0 = 0
        sum_1 = 0
        sum_2 = 0
        sum_3 = 0
        for feature in range(ROWS_OFFSET, ROWS_OFFSET + feature_count):
            offset = state[feature] + first_class
            sum_0 += data[offset]
            sum_1 += data[offset + 1]
            sum_2 += data[offset + 2]
            sum_3 += data[offset + 3]
        work[feature_count + first_class] = sum_0 - zero_point_sum
        work[feature_count + first_class + 1] = sum_1 - zero_point_sum
        work[feature_count + first_class + 2] = sum_2 - zero_point_sum
        work[feature_count + first_class + 3] = sum_3 - zero_point_sum


def update_reason(table: I16, data: U8, state: I32, best_class: int) -> None:
    max_support = 0
    for feature in range(table[FEATURE_COUNT]):
        support = data[state[ROWS_OFFSET + feature] + best_class]
        if support > max_support:
            max_support = support
            state[REASON] = feature
    state[BEST_CLASS] = best_class + 1


def check_ranges(table: I16, source: I16, row: int, target: I16, output: int, best_class: int) -> int:
    """Set the score of UNKNOWN_CLASS, and return the index of the first failed range check, or -1."""
    unknown = output + table[UNKNOWN_CLASS]
    best_score = target[output + best_class]
    if table[UNKNOWN_CLASS] == table[CLASS_COUNT]:
        target[unknown] = max(best_score - table[UNKNOWN_MARGIN], -32767)
    failed_check = -1
    entry = BIASES_OFFSET + table[CLASS_COUNT]
    for check in range(table[RANGE_COUNT]):
        value = source[row + table[entry]]
        limits = entry + 1 + 2 * best_class
        if value != MISSING and (value < table[limits] or value > table[limits + 1]):
            target[unknown] = min(best_score + table[UNKNOWN_MARGIN], 32767)
            failed_check = check
            break
        entry += 2 * table[CLASS_COUNT] + 1
    return failed_check


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    class_count = table[CLASS_COUNT]
    reason_column = max(class_count, table[UNKNOWN_CLASS] + 1)
    for frame in range(count):
        output = frame * (reason_column + 1)
        if select_rows(table, state, work, source, frame * table[SOURCE_WIDTH]):
            sum_rows(table, data, state, work)
            best_class = 0
            for label in range(class_count):
                target[output + label] = work[table[FEATURE_COUNT] + label] + table[BIASES_OFFSET + label]
                if target[output + label] > target[output + best_class]:
                    best_class = label
            if best_class + 1 != state[BEST_CLASS]:
                update_reason(table, data, state, best_class)
            failed_check = check_ranges(table, source, frame * table[SOURCE_WIDTH], target, output, best_class)
            target[output + reason_column] = state[REASON] if failed_check < 0 else table[FEATURE_COUNT] + failed_check
        else:
            target[output] = MISSING
    return count
