from kinetab_runtime.checks import require
from kinetab_runtime.kernels.network import (
    BIASES_OFFSET,
    COLUMNS_OFFSET,
    DILATION,
    LAYER_COUNT,
    MAX_FAN_IN,
    MAX_GAIN,
    MAX_WIDTH,
    OUTPUT_ALIGNMENT,
    OUTPUT_COUNT,
    TAP_COUNT,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    input_count = table[SOURCE_WIDTH]
    layer = COLUMNS_OFFSET + 3 * input_count
    work_words = table[MAX_WIDTH] + table[LAYER_COUNT]
    require(
        0 < table[LAYER_COUNT] <= 16 and 0 < input_count <= table[MAX_WIDTH], "bad network LAYER_COUNT or source width"
    )
    for offset in range(COLUMNS_OFFSET, layer, 3):
        require(0 <= table[offset + 1] <= MAX_GAIN and 0 <= table[offset + 2] < 31, "bad network input gain or shift")
    data_bytes = 0
    for _ in range(table[LAYER_COUNT]):
        tap_count = table[layer + TAP_COUNT]
        output_count = table[layer + OUTPUT_COUNT]
        require(
            0 < tap_count * input_count <= MAX_FAN_IN and 0 < table[layer + DILATION] <= 64,
            "bad network TAP_COUNT or DILATION",
        )
        require(0 < output_count <= table[MAX_WIDTH], "bad network OUTPUT_COUNT")
        for offset in range(data_bytes, data_bytes + output_count):
            require(data[offset] < 31, "bad network output shift")
        data_bytes += ((output_count + OUTPUT_ALIGNMENT - 1) & -OUTPUT_ALIGNMENT) * (1 + tap_count * input_count)
        work_words += ((tap_count - 1) * table[layer + DILATION] + 1) * input_count
        layer += BIASES_OFFSET + output_count
        input_count = output_count
    require(len(table) == layer and len(data) == data_bytes, "bad network table or data length")
    return table[MAX_WIDTH] + OUTPUT_ALIGNMENT, work_words, input_count
