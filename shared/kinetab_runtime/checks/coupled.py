from kinetab_runtime.checks import require
from kinetab_runtime.kernels.chain import COSTS_OFFSET, DELAY, HALF_SCORE_MARGIN, LABELS_OFFSET, LAG, STATE_COUNT
from kinetab_runtime.kernels.coupled import (
    DEFAULT_SCORES_OFFSET,
    GAIN_BITS,
    LOWER_GAIN,
    LOWER_LABEL_COUNT,
    LOWER_WORDS,
    UPPER_GAIN,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import EVENT_WORDS, LABEL_COUNT, LAYER_INDEX, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    state_count = table[STATE_COUNT]
    lag = table[LAG]
    upper_count = table[LABEL_COUNT]
    extension = LABELS_OFFSET + state_count * (state_count + 2)
    lower_count = table[extension + LOWER_LABEL_COUNT]
    require(
        0 < state_count <= 255
        and state_count == lower_count * upper_count
        and len(table) == extension + DEFAULT_SCORES_OFFSET + lower_count + upper_count,
        "bad coupled STATE_COUNT or table length",
    )
    require(table[LAYER_INDEX] and table[SOURCE_WIDTH] == upper_count + 1, "bad coupled layer index or source width")
    require(
        0 <= table[extension + LOWER_GAIN] <= (1 << GAIN_BITS) - table[extension + UPPER_GAIN] <= 1 << GAIN_BITS,
        "bad coupled LOWER_GAIN or UPPER_GAIN",
    )
    require(
        0 <= lag <= 255 and 0 <= table[DELAY] <= 255 and table[HALF_SCORE_MARGIN] > 0,
        "bad coupled LAG, DELAY or HALF_SCORE_MARGIN",
    )
    for state in range(state_count):
        require(table[LABELS_OFFSET + state] == state % upper_count, "bad coupled label index")
    relayed_words = max_rows * (lower_count + 1)
    max_events = max(4 * (max_rows + lag) + 2, relayed_words // EVENT_WORDS + 1)
    return COSTS_OFFSET + 2 * state_count + LOWER_WORDS, (lag + 3) * state_count + relayed_words, max_events
