from kinetab_runtime.checks import require
from kinetab_runtime.kernels.motion import (
    BANDS_OFFSET,
    CHANNEL_COLUMNS,
    CHANNEL_COUNT,
    CHANNELS_OFFSET,
    CHUNK_SAMPLES,
    FAST_SHIFT,
    MAX_HOP,
    PAIR_COLUMNS,
    SLOW_SHIFT,
    TRACK_WORDS,
    TRACKS_OFFSET,
    VECTOR_COUNT,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import HOP, ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    pair_count = 3 * table[VECTOR_COUNT]
    track_count = table[CHANNEL_COUNT] + table[VECTOR_COUNT]
    require(
        0 <= pair_count <= table[CHANNEL_COUNT] and len(data) == track_count + pair_count,
        "bad motion VECTOR_COUNT or data length",
    )
    require(
        0 <= table[FAST_SHIFT] <= 12 and 0 <= table[SLOW_SHIFT] <= 12 and table[HOP] <= MAX_HOP,
        "bad motion filter shift or HOP",
    )
    require(len(table) == CHANNELS_OFFSET + 2 * table[CHANNEL_COUNT], "bad motion table length")
    for entry in range(CHANNELS_OFFSET, len(table), 2):
        require(0 <= table[entry] < table[SOURCE_WIDTH], "bad motion column")
    pair_columns = pair_count * PAIR_COLUMNS
    return (
        TRACKS_OFFSET + track_count * TRACK_WORDS + pair_columns,
        BANDS_OFFSET + 6 * CHUNK_SAMPLES,
        track_count * CHANNEL_COLUMNS + pair_columns,
    )
