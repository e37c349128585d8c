"""Emission scores of Gaussian mixtures: outputs each state's log density relative to the best state's.

A Gaussian is stored as its means and a whitening matrix, which is lower triangular or diagonal. The matrix row of a
missing value is skipped, and later rows treat the value as equal to its mean. A frame in which every value is missing
gives MISSING.

Scaling and overflow: scores have COUNTS_PER_NAT counts per nat. A difference (below 2**16) times a gain (at most
MAX_GAIN) is below 2**29, and is shifted right by at least MIN_SHIFT, so MAX_COLUMNS terms sum to below 2**30. A
whitened value saturates at MAX_WHITENED, so the cost of a frame is below MAX_COST. If the best state's cost
may have saturated, the frame is scored again with coarser whitened values, which keeps the order of the states.
"""

from kinetab_runtime.kernels.logarithm import OCTAVE, log2
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING, OWN, SOURCE_WIDTH

# `table`. After the component counts, each Gaussian has its cost at the mean, then a mean and gains per column.
STATE_COUNT = OWN
FULL_COVARIANCE = OWN + 1
COMPONENT_COUNTS_OFFSET = (  # one count per state
    OWN + 2
)  # of each state. Then the Gaussians: the cost at the mean, and for each column a mean and gains

LOG_ADD_TABLE_SIZE = 64  # `data` holds log(1 + exp(-d)) in steps of 1/16 nat, then one shift per matrix row

COUNTS_PER_NAT = 64
COUNTS_PER_SIGMA = 128  # counts of a whitened value per standard deviation
SQUARE_SHIFT = 9  # converts a squared whitened value to half that square in score counts
MAX_WHITENED = 16383
MIN_SHIFT = 7
MAX_GAIN = 8191
MAX_COLUMNS = 255
COLUMN_NORMALISER = 369  # COUNTS_PER_NAT * log(COUNTS_PER_SIGMA * sqrt(2 pi))
LN2 = 177  # COUNTS_PER_NAT / OCTAVE * log(2), in units of 1/1024
MAX_COST = 1 << 28
SATURATED_COST = 1 << 18  # a cost with a saturated whitened value is above this
MAX_RANGE_SHIFT = 16


def compute_component_cost(
    table: I16, data: U8, state: I32, source: I16, row: int, offset: int, shifts: int, range_shift: int
) -> int:
    """Return the frame's cost under the Gaussian at `table[offset]`. Uses `state[:width]` for the differences.

    Whitened values are divided by 2**range_shift, so the result is divided by 4**range_shift.
    """
    normaliser = table[offset]
    cost = 0
    offset += 1
    for column in range(table[SOURCE_WIDTH]):
        first_column = 0 if table[FULL_COVARIANCE] else column
        shift = data[shifts + column]
        if source[row + column] == MISSING:
            state[column] = 0
            offset += column - first_column + 2
            # Remove this column's term from the normalising constant.
            normaliser += ((log2(max(table[offset - 1], 1)) - shift * OCTAVE) * LN2 >> 10) - COLUMN_NORMALISER
        else:
            state[column] = source[row + column] - table[offset]
            offset += 1
            whitened = 0
            for other_column in range(first_column, column + 1):
                whitened += (state[other_column] * table[offset] >> (shift - 1)) + 1 >> 1
                offset += 1
            whitened = min(abs(whitened) >> range_shift, MAX_WHITENED)
            cost += (whitened * whitened >> (SQUARE_SHIFT - 1)) + 1 >> 1
    return cost + (normaliser >> range_shift >> range_shift)


def compute_diagonal_cost(table: I16, data: U8, source: I16, row: int, offset: int, shifts: int) -> int:
    """Return what `compute_component_cost` does, faster, for a diagonal matrix and a frame with no missing value."""
    cost = table[offset]
    for column in range(table[SOURCE_WIDTH]):
        scaled = (source[row + column] - table[offset + 1]) * table[offset + 2]
        whitened = min(abs((scaled >> (data[shifts + column] - 1)) + 1 >> 1), MAX_WHITENED)
        cost += whitened * whitened + (1 << (SQUARE_SHIFT - 1)) >> SQUARE_SHIFT
        offset += 2
    return cost


def compute_state_costs(
    table: I16, data: U8, state: I32, source: I16, row: int, is_general: int, range_shift: int
) -> int:
    """Write each state's cost to `state[width:]`, and return the lowest."""
    width = table[SOURCE_WIDTH]
    component_words = 1 + width + (width * (width + 1) >> 1 if table[FULL_COVARIANCE] else width)
    offset = COMPONENT_COUNTS_OFFSET + table[STATE_COUNT]
    shifts = LOG_ADD_TABLE_SIZE
    best_cost = MAX_COST
    for state_index in range(table[STATE_COUNT]):
        mixture_cost = 0
        for component in range(table[COMPONENT_COUNTS_OFFSET + state_index]):
            if is_general:
                cost = compute_component_cost(table, data, state, source, row, offset, shifts, range_shift)
            else:
                cost = compute_diagonal_cost(table, data, source, row, offset, shifts)
            if component:
                difference = abs(cost - mixture_cost) >> 2
                cost = min(cost, mixture_cost) - (data[difference] if difference < LOG_ADD_TABLE_SIZE else 0)
            mixture_cost = cost
            offset += component_words
            shifts += width
        state[width + state_index] = mixture_cost
        best_cost = min(best_cost, mixture_cost)
    return best_cost


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[SOURCE_WIDTH]
    state_count = table[STATE_COUNT]
    for frame in range(count):
        row = frame * width
        present_count = 0
        for column in range(width):
            if source[row + column] != MISSING:
                present_count += 1
        best_cost = 0
        score_shift = 0
        for range_shift in range(0, MAX_RANGE_SHIFT + 1, 2):
            is_general = table[FULL_COVARIANCE] | (width - present_count) | range_shift
            best_cost = compute_state_costs(table, data, state, source, row, is_general, range_shift)
            if best_cost < SATURATED_COST:
                break
            score_shift = min(score_shift + 4, 12)
        for state_index in range(state_count):
            score = -min(min(state[width + state_index] - best_cost, 32767) << score_shift, 32767)
            target[frame * state_count + state_index] = score if present_count else MISSING
    return max(count, 0)
