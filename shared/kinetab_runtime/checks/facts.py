from kinetab_runtime.checks import require
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import HOP, ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    require(table[SOURCE_WIDTH] == 1 and table[HOP] > 0, "bad facts source width or HOP")
    return 1, table[HOP], table[HOP]
