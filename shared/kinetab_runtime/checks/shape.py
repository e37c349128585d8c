from kinetab_runtime.checks import require
from kinetab_runtime.kernels.shape import (
    AXIS_COUNT,
    CHANNEL_WORDS,
    CHANNELS_OFFSET,
    FLAGS,
    INCLUDE_DELTA,
    INVARIANT,
    KNEES_OFFSET,
    MAX_HOP,
    POSE_ALPHA,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import HOP, ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    width = table[SOURCE_WIDTH]
    axis_count = table[AXIS_COUNT]
    require(
        axis_count in (1, 3) and not width % axis_count and len(table) == KNEES_OFFSET + 2 * (width // axis_count),
        "bad shape AXIS_COUNT or table length",
    )
    require(
        0 < table[HOP] <= MAX_HOP
        and 0 <= table[POSE_ALPHA] <= 256
        and 0 <= table[FLAGS] <= INCLUDE_DELTA + (INVARIANT if axis_count == 3 else 0),
        "bad shape HOP, POSE_ALPHA or FLAGS",
    )
    for offset in range(KNEES_OFFSET, len(table)):
        require(table[offset] > 0, "bad shape knee")
    return (
        CHANNELS_OFFSET + CHANNEL_WORDS * width,
        0,
        (2 + (table[FLAGS] & INCLUDE_DELTA)) * width + width // axis_count,
    )
