from kinetab_runtime.checks import require
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.kernels.windows import EXPONENTIAL_MEAN, MAX_SHIFT, NODE_WORDS, RATIO, SUMS_OFFSET
from kinetab_runtime.layout import OWN, ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    column_count = table[SOURCE_WIDTH]
    ring_words = 0
    for entry in range(OWN, len(table), NODE_WORDS):
        operation = table[entry]
        operand = table[entry + 2]
        require(0 <= operation <= RATIO and 0 <= table[entry + 1] < column_count, "bad windows operation or column")
        require(
            0 <= operand < (column_count if operation > EXPONENTIAL_MEAN else MAX_SHIFT + 1),
            "bad windows second operand",
        )
        if operation < EXPONENTIAL_MEAN:
            ring_words += 1 << operand
        column_count += 1
    return SUMS_OFFSET + column_count - table[SOURCE_WIDTH], ring_words, column_count
