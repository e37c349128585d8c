from kinetab_runtime.checks import require
from kinetab_runtime.kernels.gaussians import (
    COMPONENT_COUNTS_OFFSET,
    FULL_COVARIANCE,
    LOG_ADD_TABLE_SIZE,
    MAX_COLUMNS,
    MAX_GAIN,
    MIN_SHIFT,
    STATE_COUNT,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    width = table[SOURCE_WIDTH]
    require(table[STATE_COUNT] > 0 and 0 < width <= MAX_COLUMNS, "bad gaussians STATE_COUNT or source width")
    offset = COMPONENT_COUNTS_OFFSET + table[STATE_COUNT]
    require(min(table[COMPONENT_COUNTS_OFFSET:offset] or (0,)) > 0, "bad gaussians component count")
    shifts = LOG_ADD_TABLE_SIZE
    for _ in range(sum(table[COMPONENT_COUNTS_OFFSET:offset])):
        offset += 1
        for column in range(width):
            require(MIN_SHIFT <= data[shifts] < 32, "bad gaussians shift")
            shifts += 1
            for _ in range(column + 1 if table[FULL_COVARIANCE] else 1):
                offset += 1
                require(abs(table[offset]) <= MAX_GAIN, "bad gaussians gain")
            offset += 1
    require(len(table) == offset and len(data) == shifts, "bad gaussians table or data length")
    return width + table[STATE_COUNT], 0, table[STATE_COUNT]
