from kinetab_runtime.checks import require
from kinetab_runtime.checks._mel import check_mel, check_weights
from kinetab_runtime.kernels.cepstra import FILTER_COUNT, OMIT_LEVEL, PEAK_DECAY, TAP_BITS, TAP_COUNT
from kinetab_runtime.kernels.fft import FFT_SIZE
from kinetab_runtime.kernels.mel import COEFFICIENT_COUNT
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import ROLE_FRONT_END

ROLE = ROLE_FRONT_END


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    offset, state_words = check_mel(table, data)
    column_count, filter_count, tap_count = table[COEFFICIENT_COUNT] + 1, table[FILTER_COUNT], table[TAP_COUNT]
    require(
        filter_count > 0 and tap_count > 0 and table[PEAK_DECAY] >= 0 and table[OMIT_LEVEL] in (0, 1),
        "bad cepstra filter settings",
    )
    offset = check_weights(table, offset, filter_count, tap_count, 16 << TAP_BITS)
    require(offset == len(table), "bad cepstra table length")
    return state_words + column_count * tap_count, table[FFT_SIZE], filter_count * column_count - table[OMIT_LEVEL]
