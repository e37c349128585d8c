from kinetab_runtime.checks import require
from kinetab_runtime.kernels.stumps import (
    BIASES_OFFSET,
    CLASS_COUNT,
    FEATURE_COUNT,
    PADDING_BYTES,
    RANGE_COUNT,
    ROWS_OFFSET,
    SCORE_ZERO_POINT,
    UNKNOWN_CLASS,
    UNKNOWN_MARGIN,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    class_count = table[CLASS_COUNT]
    feature_count = table[FEATURE_COUNT]
    require(class_count > 0 and feature_count > 0, "bad stumps CLASS_COUNT or FEATURE_COUNT")
    for label in range(class_count):
        require(abs(table[BIASES_OFFSET + label]) + SCORE_ZERO_POINT * feature_count <= 32767, "bad stumps bias")
    entry = BIASES_OFFSET + class_count
    require(
        0 <= table[RANGE_COUNT] <= 255 and 0 <= table[UNKNOWN_CLASS] <= class_count and table[UNKNOWN_MARGIN] >= 0,
        "bad stumps RANGE_COUNT, UNKNOWN_CLASS or UNKNOWN_MARGIN",
    )
    for _ in range(table[RANGE_COUNT]):
        require(0 <= table[entry] < table[SOURCE_WIDTH], "bad stumps range column")
        entry += 2 * class_count + 1
    score_rows = 1
    for _ in range(feature_count):
        threshold_count = table[entry + 1]
        require(
            0 <= table[entry] < table[SOURCE_WIDTH] and threshold_count >= 0, "bad stumps column or threshold count"
        )
        entry += 2 + threshold_count
        score_rows += threshold_count + 1
    require(
        entry == len(table) and len(data) == score_rows * class_count + PADDING_BYTES, "bad stumps table or data length"
    )
    output_count = max(class_count, table[UNKNOWN_CLASS] + 1) + 1
    return ROWS_OFFSET + feature_count, feature_count + class_count + PADDING_BYTES, output_count
