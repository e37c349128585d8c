"""Emission scores of a discrete HMM: outputs the table row of each input symbol, or MISSING for an unknown symbol.

Scaling and overflow: scores are log probabilities in units of 1/64 nat. They are copied without arithmetic.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN

STATE_COUNT = OWN
SYMBOL_COUNT = OWN + 1
SCORES_OFFSET = OWN + 2


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    state_count = table[STATE_COUNT]
    for frame in range(count):
        symbol = source[frame]
        for state_index in range(state_count):
            score = MISSING
            if symbol >= 0 and symbol < table[SYMBOL_COUNT]:
                score = table[SCORES_OFFSET + symbol * state_count + state_index]
            target[frame * state_count + state_index] = score
    return max(count, 0)
