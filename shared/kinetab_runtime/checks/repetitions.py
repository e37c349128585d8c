from kinetab_runtime.checks import require
from kinetab_runtime.kernels.repetitions import (
    BY_PERIOD,
    BY_TURNS,
    COUNTER_WORDS,
    COUNTERS_OFFSET,
    DECIMATION,
    DELAY,
    GROUP_COUNT,
    GROUP_WORDS,
    MAX_DECIMATION,
    MAX_GROUPS,
    MAX_LAG,
    MAX_PERIOD,
    METHOD,
    MIN_DISTANCE,
    MIN_PERIOD,
    NOT_COUNTED,
    RING_ROWS,
    SIGNAL_OFFSET,
    SIGNAL_WIDTH,
    SMOOTHING,
    STATE_WORDS,
    TURN_FRACTION,
    TYPICAL_PERIOD,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LABEL_COUNT, ROLE_FRONT_END, SOURCE_WIDTH

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    row_words = table[GROUP_COUNT] * GROUP_WORDS
    columns = COUNTERS_OFFSET + table[LABEL_COUNT] * COUNTER_WORDS
    require(
        0 < table[GROUP_COUNT] <= MAX_GROUPS and len(table) == columns + 3 * table[GROUP_COUNT],
        "bad repetitions GROUP_COUNT or table length",
    )
    require(
        0 < table[DECIMATION] <= MAX_DECIMATION and 0 <= table[DELAY] < table[RING_ROWS],
        "bad repetitions DECIMATION or DELAY",
    )
    for offset in range(columns, len(table)):
        require(0 <= table[offset] < table[SOURCE_WIDTH], "bad repetitions column")
    for counter in range(COUNTERS_OFFSET, columns, COUNTER_WORDS):
        method = table[counter + METHOD]
        period = table[counter + TYPICAL_PERIOD]
        require(
            method == NOT_COUNTED
            or (
                0 < table[counter + SIGNAL_WIDTH] <= 3
                and 0 <= table[counter + SIGNAL_OFFSET] <= row_words - table[counter + SIGNAL_WIDTH]
                and table[counter + MIN_DISTANCE] >= 0
                and 0 <= table[counter + TURN_FRACTION] <= 256
                and (
                    0 <= table[counter + SMOOTHING] <= 256
                    if method == BY_TURNS
                    else method == BY_PERIOD
                    and MIN_PERIOD <= period <= MAX_PERIOD
                    and table[DELAY] + (period * 15 >> 3) < table[RING_ROWS]
                )
            ),
            "bad repetitions counter",
        )
    return STATE_WORDS, table[RING_ROWS] * row_words + MAX_LAG + 1, 0
