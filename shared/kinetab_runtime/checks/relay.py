from kinetab_runtime.checks import require
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import EVENT_WORDS, LABEL_COUNT, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    require(table[SOURCE_WIDTH] == table[LABEL_COUNT] + 1, "bad relay source width")
    return 0, 0, max_rows * table[SOURCE_WIDTH] // EVENT_WORDS + 1
