from kinetab_runtime.checks import require
from kinetab_runtime.kernels.dtw import (
    BEAM,
    CELLS_OFFSET,
    COLUMN_COUNT,
    CONTEXT_COUNT,
    HALF_SCORE_MARGIN,
    HISTORY_WORDS,
    INPUT_WORDS,
    INPUTS_OFFSET,
    LABEL,
    LENGTH,
    MAX_CONTEXTS,
    MAX_FLUSHED_MATCHES,
    MAX_LENGTH,
    MAX_MULTIPLIER,
    MAX_TEMPLATES,
    MAX_WAIT_FRAMES,
    MIN_WAIT_FRAMES,
    PRODUCT_SHIFT,
    STAMP_MASK,
    TAUGHT_WEIGHT,
    TEMPLATE_COUNT,
    TRAINED_COUNT,
    WEIGHTS_OFFSET,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LABEL_COUNT, ROLE_DECODER, SOURCE_WIDTH

ROLE = ROLE_DECODER


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    column_count = table[COLUMN_COUNT]
    context_count = table[CONTEXT_COUNT]
    require(
        0 <= table[PRODUCT_SHIFT] <= 7
        and 0 < column_count <= 3 << table[PRODUCT_SHIFT]
        and 0 <= context_count <= MAX_CONTEXTS,
        "bad dtw COLUMN_COUNT, CONTEXT_COUNT or PRODUCT_SHIFT",
    )
    require(
        0 < table[MIN_WAIT_FRAMES] <= table[MAX_WAIT_FRAMES] <= STAMP_MASK and table[HALF_SCORE_MARGIN] > 0,
        "bad dtw wait limits or HALF_SCORE_MARGIN",
    )
    templates = INPUTS_OFFSET + INPUT_WORDS * (column_count + context_count)
    template_words = WEIGHTS_OFFSET + context_count + 1
    require(
        table[TAUGHT_WEIGHT] > 0
        and table[BEAM] >= 0
        and 0 <= table[TRAINED_COUNT] <= table[TEMPLATE_COUNT]
        and (table[TEMPLATE_COUNT] <= MAX_TEMPLATES or not table[BEAM]),
        "bad dtw TAUGHT_WEIGHT, BEAM or template count",
    )
    require(len(table) == templates + table[TEMPLATE_COUNT] * template_words, "bad dtw table length")
    for offset in range(INPUTS_OFFSET, templates, INPUT_WORDS):
        require(
            0 <= table[offset] < table[SOURCE_WIDTH] and 0 <= table[offset + 2] <= MAX_MULTIPLIER,
            "bad dtw input column or multiplier",
        )
    cell_count = 0
    for offset in range(templates, len(table), template_words):
        require(
            0 <= table[offset + LABEL] < table[LABEL_COUNT] and 0 < table[offset + LENGTH] <= MAX_LENGTH,
            "bad dtw template label or length",
        )
        require(not table[offset + LENGTH] & 1, "bad dtw template length (odd)")
        cell_count += table[offset + LENGTH]
    require(len(data) == cell_count * (column_count + 1), "bad dtw data length")
    state_words = CELLS_OFFSET + 2 * cell_count + (HISTORY_WORDS if table[BEAM] else 0)
    return state_words, column_count + context_count + 1, max_rows + (MAX_FLUSHED_MATCHES if table[BEAM] else 1)
