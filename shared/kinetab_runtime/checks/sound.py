from kinetab_runtime.checks import require
from kinetab_runtime.checks._mel import check_mel
from kinetab_runtime.kernels.fft import FFT_SIZE
from kinetab_runtime.kernels.mel import BAND_COUNT, COEFFICIENT_COUNT
from kinetab_runtime.kernels.sound import (
    ENVELOPE_COLUMNS,
    FEATURE_WORDS,
    FEATURES_OFFSET,
    FIXED_FEATURE_COUNT,
    PEAK_DECAY,
)
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_FRONT_END

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    end, state_words = check_mel(table, data)
    require(end == len(table) and table[PEAK_DECAY] >= 0, "bad sound PEAK_DECAY or table length")
    feature_count = FIXED_FEATURE_COUNT + table[COEFFICIENT_COUNT]
    column_count = 2 * feature_count + ENVELOPE_COLUMNS
    return (
        state_words + FEATURES_OFFSET + feature_count * FEATURE_WORDS,
        table[FFT_SIZE] + table[BAND_COUNT] + column_count,
        2 * column_count + 1,
    )
