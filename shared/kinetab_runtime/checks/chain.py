from kinetab_runtime.checks import require
from kinetab_runtime.kernels.chain import COSTS_OFFSET, DELAY, HALF_SCORE_MARGIN, LABELS_OFFSET, LAG, STATE_COUNT
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LABEL_COUNT, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    state_count = table[STATE_COUNT]
    lag = table[LAG]
    require(
        0 < state_count <= 255 and len(table) == LABELS_OFFSET + state_count * (state_count + 2),
        "bad chain STATE_COUNT or table length",
    )
    require(0 <= table[SOURCE_WIDTH] - state_count <= 1, "bad chain source width")
    require(
        0 <= lag <= 255 and 0 <= table[DELAY] <= 255 and table[HALF_SCORE_MARGIN] > 0,
        "bad chain LAG, DELAY or HALF_SCORE_MARGIN",
    )
    for state in range(state_count):
        require(0 <= table[LABELS_OFFSET + state] < table[LABEL_COUNT], "bad chain label index")
    return COSTS_OFFSET + 2 * state_count, (lag + 2) * state_count, 2 * (max_rows + lag) + 1
