from kinetab_runtime.checks import require
from kinetab_runtime.kernels.spotter import HALF_SCORE_MARGIN, MAX_LABELS, PATH_WORDS, PATHS_OFFSET, STATE_COUNTS_OFFSET
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LABEL_COUNT, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    label_count = table[LABEL_COUNT]
    require(label_count <= MAX_LABELS and table[HALF_SCORE_MARGIN] > 0, "bad spotter LABEL_COUNT or HALF_SCORE_MARGIN")
    state_count = 0
    for label in range(label_count):
        require(table[STATE_COUNTS_OFFSET + label] > 0, "bad spotter state count")
        state_count += table[STATE_COUNTS_OFFSET + label]
    require(
        table[SOURCE_WIDTH] == 1 + state_count and len(table) == STATE_COUNTS_OFFSET + label_count + 2 * state_count,
        "bad spotter source width or table length",
    )
    return PATHS_OFFSET + (1 + state_count) * PATH_WORDS, 0, max_rows
