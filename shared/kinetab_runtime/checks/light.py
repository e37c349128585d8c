from kinetab_runtime.kernels.light import CHANNEL_COLUMNS, CHANNEL_WORDS, CHANNELS_OFFSET
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    # The kernel has no table of its own, and the longest possible hop cannot overflow.
    return CHANNELS_OFFSET + CHANNEL_WORDS * table[SOURCE_WIDTH], 0, CHANNEL_COLUMNS * table[SOURCE_WIDTH]
