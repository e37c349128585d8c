from kinetab_runtime.checks import require
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.kernels.values import CHANNELS_OFFSET, MAX_HOP
from kinetab_runtime.layout import HOP, ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    require(table[HOP] <= MAX_HOP, "bad values HOP")
    return CHANNELS_OFFSET + 2 * table[SOURCE_WIDTH], 0, table[SOURCE_WIDTH]
