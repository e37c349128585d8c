"""Counts the repetitions within the current label of a states layer, and writes the count to the layer's status.

This front end has no output columns. It decimates the samples into a ring buffer and counts them DELAY rows later,
when the decoder has decided their label. A *group* is three channels, and a row of the ring holds each group's three
means and their squared norm. Each label counts on one to three values of a row, with one of two methods:

- BY_TURNS low-pass filters the signal and counts its turning points, two per repetition.
- BY_PERIOD divides the time in which the signal moves by its period. The period is the first deep minimum of the
  average magnitude difference function, normalised by its cumulative mean as in the YIN pitch estimator.

Scaling and overflow: samples are halved, so a sum of MAX_DECIMATION times its reciprocal is below 2**30, and so is a
squared norm. A distance between rows is below 2**18, and at most WINDOW_ROWS of them are summed. The sums are shifted
right by SUM_SHIFT before they are added over MAX_LAG lags or scaled by 256. A filter has 8 fractional bits. The total
saturates at MAX_TOTAL.
"""

from kinetab_runtime.kernels.events import get_status_offset
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    HOP,
    LABEL_COUNT,
    MISSING,
    OWN,
    SOURCE_AT,
    SOURCE_WIDTH,
    STATUS_LABEL,
    STATUS_REPETITIONS,
)

# `table`
DECIMATION = OWN  # samples per row of the ring
DELAY = OWN + 1  # rows between reading a row and counting it
RING_ROWS = OWN + 2
GROUP_COUNT = OWN + 3
COUNTERS_OFFSET = OWN + 4  # COUNTER_WORDS per label, then three source columns per group

METHOD = 0  # the words of a counter
SIGNAL_OFFSET = 1  # within a row
SIGNAL_WIDTH = 2
MIN_DISTANCE = 3  # a smaller movement is neither a turn nor activity
SMOOTHING = 4  # for BY_TURNS: the factor of each filter section, in 256ths
TURN_FRACTION = 5  # for BY_TURNS: the reversal that makes a turn, in 256ths of the recent swing
TYPICAL_PERIOD = 4  # for BY_PERIOD: in rows; periods from 3/8 to 15/8 of this are searched
TOLERANCE = 5  # for BY_PERIOD: how far above the lowest minimum an earlier one may be, in 256ths
COUNTER_WORDS = 6

NOT_COUNTED = 0
BY_TURNS = 1
BY_PERIOD = 2

GROUP_WORDS = 4
MAX_GROUPS = 4
MAX_DECIMATION = 4096
MIN_PERIOD = 6
MAX_PERIOD = 67
MAX_LAG = 126
WINDOW_ROWS = 1024  # after this many active rows, half of them are moved to the total
SUM_SHIFT = 7
MAX_TOTAL = 1 << 28

# `state`. `work` holds the ring, then the normalised difference of each lag.
HOP_POSITION = 0
HAS_SAMPLES = 1  # whether the current frame has a sample that is not missing
SUMMED_SAMPLES = 2
HEAD = 3  # index of the newest row
PENDING_ROWS = 4  # rows that are not yet counted
LABEL = 5  # index + 1 of the label that is being counted
SAMPLE_SUMS = 6
# The remaining words are cleared when the label changes.
TOTAL = SAMPLE_SUMS + 3 * MAX_GROUPS  # BY_TURNS: turns; BY_PERIOD: repetitions before the window, in 16ths
COUNTED_ROWS = TOTAL + 1  # saturates at MAX_LAG
ACTIVE_ROWS = TOTAL + 2  # BY_PERIOD: within the window
DIFFERENCE_SUMS = TOTAL + 3  # BY_PERIOD: one per lag
PEAK_DISTANCE = TOTAL + 2  # BY_TURNS: the largest distance from the last turning point
SWING = TOTAL + 3  # BY_TURNS: the recent distance between turning points, in 16ths
TRACKS = TOTAL + 4  # BY_TURNS: per value, three filter sections and these two words
LAST_TURN = 3
PEAK = 4
TRACK_WORDS = 5
STATE_WORDS = DIFFERENCE_SUMS + MAX_LAG + 1


def get_row_offset(table: I16, state: I32, rows_ago: int) -> int:
    row = state[HEAD] - rows_ago
    if row < 0:
        row += table[RING_ROWS]
    return row * table[GROUP_COUNT] * GROUP_WORDS


def push_row(table: I16, state: I32, work: I16) -> None:
    state[HEAD] = state[HEAD] + 1 if state[HEAD] + 1 < table[RING_ROWS] else 0
    state[PENDING_ROWS] += 1
    output = get_row_offset(table, state, 0)
    reciprocal = 32768 // table[DECIMATION]
    for group in range(table[GROUP_COUNT]):
        squared_norm = 0
        for axis in range(3):
            mean = state[SAMPLE_SUMS + 3 * group + axis] * reciprocal >> 15
            state[SAMPLE_SUMS + 3 * group + axis] = 0
            work[output + axis] = mean
            squared_norm += mean * mean
        work[output + 3] = min(squared_norm >> 12, 32767)
        output += GROUP_WORDS


def count_turns(table: I16, state: I32, work: I16, counter: int, row: int) -> None:
    """A turn is complete when the distance from the last turning point has fallen far enough from its peak."""
    distance = 0
    tracks_end = TRACKS + table[counter + SIGNAL_WIDTH] * TRACK_WORDS
    for track in range(TRACKS, tracks_end, TRACK_WORDS):
        value = work[row] << 8
        row += 1
        if not state[COUNTED_ROWS]:
            for word in range(track, track + TRACK_WORDS):
                state[word] = value
        for section in range(track, track + 3):
            state[section] += ((value - state[section]) >> 4) * table[counter + SMOOTHING] >> 4
            value = state[section]
        distance += abs(value - state[track + LAST_TURN]) >> 8
    state[SWING] -= state[SWING] >> 6  # without decay, one large movement would mask all later repetitions
    reversal = max((state[SWING] >> 4) * table[counter + TURN_FRACTION] >> 8, table[counter + MIN_DISTANCE])
    if state[PEAK_DISTANCE] - distance > reversal:
        state[TOTAL] = min(state[TOTAL] + 1, MAX_TOTAL)
        state[SWING] = (state[SWING] >> 1) + (state[PEAK_DISTANCE] << 3)
        state[PEAK_DISTANCE] = 0
        for track in range(TRACKS, tracks_end, TRACK_WORDS):
            state[track + LAST_TURN] = state[track + PEAK]
    elif distance > state[PEAK_DISTANCE]:
        state[PEAK_DISTANCE] = distance
        for track in range(TRACKS, tracks_end, TRACK_WORDS):
            state[track + PEAK] = state[track + 2]


def measure_distance(table: I16, state: I32, work: I16, counter: int, row: int, lag: int) -> int:
    """Return the L1 distance between the signal at `work[row]` and `lag` rows earlier, or at the label's start."""
    rows_ago = state[PENDING_ROWS] + min(lag, state[COUNTED_ROWS])
    earlier = get_row_offset(table, state, rows_ago) + table[counter + SIGNAL_OFFSET]
    distance = 0
    for index in range(table[counter + SIGNAL_WIDTH]):
        distance += abs(work[row + index] - work[earlier + index])
    return distance


def estimate_period(table: I16, state: I32, work: I16, counter: int) -> int:
    """Return the period in 64ths of a row."""
    min_lag = table[counter + TYPICAL_PERIOD] * 3 >> 3
    max_lag = table[counter + TYPICAL_PERIOD] * 15 >> 3
    if state[COUNTED_ROWS] < max_lag + table[counter + TYPICAL_PERIOD] >> 1:
        return table[counter + TYPICAL_PERIOD] << 6
    values = table[RING_ROWS] * table[GROUP_COUNT] * GROUP_WORDS
    cumulative = 0
    lowest = 32767
    for lag in range(1, max_lag + 1):
        difference = state[DIFFERENCE_SUMS + lag] >> SUM_SHIFT
        cumulative += difference
        if lag >= min_lag - 1:
            work[values + lag] = min((difference << 8) // (cumulative // lag + 1), 32767)
            if lag >= min_lag:
                lowest = min(lowest, work[values + lag])
    period = max_lag << 6
    for lag in range(min_lag, max_lag):
        value = work[values + lag]
        before = max(work[values + lag - 1] - value, 0)
        after = work[values + lag + 1] - value
        if value <= lowest + table[counter + TOLERANCE] and after >= 0:
            # The minimum is the tip of a V through the three values.
            slope = max(max(before, after), 1)
            period = (lag << 6) - 32 + ((slope + before - after) << 5) // slope
            break
    return period


def accumulate_differences(table: I16, state: I32, work: I16, counter: int, row: int) -> None:
    """If the signal moved within the last half period, add the row to the active time and to the sum of each lag."""
    period = table[counter + TYPICAL_PERIOD]
    movement = 0
    for eighths in range(1, 5):
        movement = max(movement, measure_distance(table, state, work, counter, row, period * eighths + 7 >> 3))
    if movement > table[counter + MIN_DISTANCE]:
        for lag in range(1, (period * 15 >> 3) + 1):
            state[DIFFERENCE_SUMS + lag] += measure_distance(table, state, work, counter, row, lag)
        state[ACTIVE_ROWS] += 1
        if state[ACTIVE_ROWS] == WINDOW_ROWS:
            estimate = estimate_period(table, state, work, counter)
            repetitions = (WINDOW_ROWS << 9) // estimate
            state[TOTAL] = min(state[TOTAL] + repetitions, MAX_TOTAL)
            for word in range(ACTIVE_ROWS, STATE_WORDS):
                state[word] >>= 1


def count_pending_rows(table: I16, state: I32, work: I16, max_pending: int) -> None:
    counter = COUNTERS_OFFSET + (state[LABEL] - 1) * COUNTER_WORDS
    while state[PENDING_ROWS] > max_pending:
        state[PENDING_ROWS] -= 1
        if state[LABEL] and table[counter + METHOD] != NOT_COUNTED:
            row = get_row_offset(table, state, state[PENDING_ROWS]) + table[counter + SIGNAL_OFFSET]
            if table[counter + METHOD] == BY_TURNS:
                count_turns(table, state, work, counter, row)
            else:
                accumulate_differences(table, state, work, counter, row)
            state[COUNTED_ROWS] = min(state[COUNTED_ROWS] + 1, MAX_LAG)


def report_count(table: I16, state: I32, work: I16, bus: I32) -> None:
    counter = COUNTERS_OFFSET + (state[LABEL] - 1) * COUNTER_WORDS
    if state[LABEL]:
        repetitions = (state[TOTAL] + 1) >> 1
        if table[counter + METHOD] == BY_PERIOD:
            period = estimate_period(table, state, work, counter)
            in_window = (state[ACTIVE_ROWS] << 10) // period
            repetitions = (state[TOTAL] + in_window + 8) >> 4
        bus[get_status_offset(table) + STATUS_REPETITIONS] = repetitions


def add_sample(table: I16, state: I32, work: I16, source: I16, sample: int) -> None:
    """Add the sample at `source[sample]` to the next row. A missing value is replaced by the newest row's."""
    columns = COUNTERS_OFFSET + table[LABEL_COUNT] * COUNTER_WORDS
    for index in range(3 * table[GROUP_COUNT]):
        value = source[sample + table[columns + index]]
        if value == MISSING:
            value = work[get_row_offset(table, state, 0) + index + index // 3]
        else:
            value >>= 1
            state[HAS_SAMPLES] = 1
        state[SAMPLE_SUMS + index] += value
    state[SUMMED_SAMPLES] += 1
    if state[SUMMED_SAMPLES] == table[DECIMATION]:
        state[SUMMED_SAMPLES] = 0
        push_row(table, state, work)
        count_pending_rows(table, state, work, table[DELAY])


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    label = bus[get_status_offset(table) + STATUS_LABEL]
    if label != state[LABEL]:
        state[LABEL] = label if label <= table[LABEL_COUNT] else 0
        for word in range(TOTAL, STATE_WORDS):
            state[word] = 0
    frame_count = 0
    for sample in range(count):
        add_sample(table, state, work, source, table[SOURCE_AT] + sample * table[SOURCE_WIDTH])
        state[HOP_POSITION] += 1
        if state[HOP_POSITION] == table[HOP]:
            if not state[HAS_SAMPLES]:  # the decoder ends its label at a missing frame
                count_pending_rows(table, state, work, 0)
            state[HOP_POSITION] = 0
            state[HAS_SAMPLES] = 0
            frame_count += 1
    if count < 0:
        count_pending_rows(table, state, work, 0)
    if frame_count or count < 0:
        report_count(table, state, work, bus)
    return frame_count
