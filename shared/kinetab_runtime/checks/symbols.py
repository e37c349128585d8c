from kinetab_runtime.checks import require
from kinetab_runtime.kernels.symbols import SCORES_OFFSET, STATE_COUNT, SYMBOL_COUNT
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    state_count = table[STATE_COUNT]
    require(
        table[SOURCE_WIDTH] == 1
        and state_count > 0
        and len(table) == SCORES_OFFSET + state_count * table[SYMBOL_COUNT],
        "bad symbols source width, STATE_COUNT or table length",
    )
    return 0, 0, state_count
