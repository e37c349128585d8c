from kinetab_runtime.checks import require
from kinetab_runtime.kernels.literals import (
    ABOVE,
    IF_PRESENT,
    MAX_GAP,
    NODE_WORDS,
    NODES_OFFSET,
    STATE_WORDS,
)
from kinetab_runtime.kernels.timers import HELD, MAX_TIMER_OPERATION, WITHIN
from kinetab_runtime.kernels.types import I16, U8
from kinetab_runtime.layout import LAYER_INDEX, ROLE_TRANSFORM, SOURCE_WIDTH

ROLE = ROLE_TRANSFORM


def check_stage(table: I16, data: U8, max_rows: int) -> tuple[int, int, int]:
    node_count, extra_words = divmod(len(table) - NODES_OFFSET, NODE_WORDS)
    require(table[MAX_GAP] >= 0 and not extra_words, "bad literals MAX_GAP or table length")
    state_words = 0
    for node in range(node_count):
        offset = NODES_OFFSET + node * NODE_WORDS
        operation, first, second = table[offset], table[offset + 1], table[offset + 2]
        operand_limit = (
            table[LAYER_INDEX] if operation < ABOVE else table[SOURCE_WIDTH] if operation < IF_PRESENT else node
        )
        require(
            0 <= operation <= MAX_TIMER_OPERATION and 0 <= first < operand_limit, "bad literals operation or operand"
        )
        require(operation != IF_PRESENT or 0 <= second < table[SOURCE_WIDTH], "bad literals feature index")
        require(operation < HELD or min(second, table[offset + 3]) >= 0, "bad literals timer length")
        state_words += STATE_WORDS + max(operation - WITHIN, 0)
    return state_words, 0, node_count
