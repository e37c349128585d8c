"""Resamples and scales a sensor's readings into rows of the model's input block. Drivers call it; it is not a stage.

`data` holds `count` raw samples from a chip's FIFO, in the format that `table` describes. `work` holds the earlier and
the later of the two newest samples, and then the sample before those; a driver without a FIFO writes the later one
itself. `target` is the block. Rows are interpolated on the parabola through the three samples. Unlike a straight line,
it keeps 95% of the amplitude at a fifth of the sample rate, so the chip need not run faster than the model. `run`
stops when every row of the step is written, and returns the number of unwritten rows. A negative `count` starts a new
step.

Scaling and overflow: the interpolation weight has WEIGHT_BITS fractional bits, so its product with a sample difference
is below 2**28, and the curvature term is below 2**26. The driver must keep SAMPLE_PERIOD below 2**18, and choose each
tap's LIMIT and FACTOR so that their product plus BIAS is below 2**30.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import MISSING

# `table`. A sample is one or two vectors of three 16-bit words.
CHANNEL_COUNT = 0
VECTOR_COUNT = 1
TAGGED = 2  # 1 if each vector is preceded by a tag byte that identifies its sensor
HIGH_BYTE = 3  # index of the high byte in a word: 0 or 1
FIRST_CHANNEL = 4  # first channel of an untagged sample's first vector: 0 or 3
PADDING = 5  # bytes to skip after the first vector

# `state`. Times are relative to the start of the step.
SAMPLE_TIME = 0  # time of the later sample
SAMPLE_PERIOD = 1  # time between the two samples; 0 before the first sample, and negative until the second
NEXT_SAMPLE_PERIOD = 2
CONSUMED_SAMPLES = 3  # samples already read from `data`
MISSING_UNTIL = 4  # rows up to this time are MISSING
NEXT_ROW_TIME = 5  # time of the first unwritten row
INVALID_TAG = 6
TRACK_COUNT = 7  # one track per model sensor that takes a column from this sensor
TRACKS_OFFSET = 8

# A track. Each row is sampled at the end of its interval.
ROW_INDEX = 0
ROW_COUNT = 1
ROW_PERIOD = 2
BLOCK_OFFSET = 3
WIDTH = 4
TAP_COUNT = 5
TRACK_WORDS = 6

# A track is followed by its taps, one per column: count = (clamp(reading - zero, limit) * factor + bias) >> shift
COLUMN = 0
CHANNEL = 1
ZERO = 2
LIMIT = 3
FACTOR = 4
BIAS = 5
SHIFT = 6
TAP_WORDS = 7

MAX_TIME = 1 << 29
WEIGHT_BITS = 12
GYRO_TAG = 1
ACCELEROMETER_TAG = 2


def _unpack_sample(table: I16, data: U8, state: I32, work: I16) -> None:
    channel_count = table[CHANNEL_COUNT]
    for channel in range(channel_count):
        work[2 * channel_count + channel] = work[channel]
        work[channel] = work[channel_count + channel]
    offset = state[CONSUMED_SAMPLES] * (table[VECTOR_COUNT] * (6 + table[TAGGED]) + table[PADDING])
    first_channel = table[FIRST_CHANNEL]
    high_byte = table[HIGH_BYTE]
    for _vector in range(table[VECTOR_COUNT]):
        if table[TAGGED]:
            tag = data[offset] >> 3
            first_channel = 3 if tag == GYRO_TAG else 0
            if tag != GYRO_TAG and tag != ACCELEROMETER_TAG:
                state[INVALID_TAG] = 1
            offset += 1
        for axis in range(3):
            work[channel_count + first_channel + axis] = (
                (data[offset + high_byte] ^ 128) << 8 | data[offset + 1 - high_byte]
            ) - 32768
            offset += 2
        offset += table[PADDING]
        first_channel = 3 - first_channel
    if state[SAMPLE_PERIOD] == 0:  # the first sample has no predecessor
        for channel in range(channel_count):
            work[channel] = work[channel_count + channel]


def _write_row(state: I32, work: I16, target: I16, track: int, channel_count: int, row_time: int) -> None:
    period = state[SAMPLE_PERIOD]
    weight = 1 << WEIGHT_BITS
    if period > 0 and row_time > state[MISSING_UNTIL]:
        weight = ((period - min(state[SAMPLE_TIME] - row_time, period)) << WEIGHT_BITS) // period
    curvature_weight = (weight * ((1 << WEIGHT_BITS) - weight)) >> WEIGHT_BITS + 1
    offset = state[track + BLOCK_OFFSET] + state[track + ROW_INDEX] * state[track + WIDTH]
    tap = track + TRACK_WORDS
    for _tap in range(state[track + TAP_COUNT]):
        value = MISSING
        if row_time > state[MISSING_UNTIL]:
            channel = state[tap + CHANNEL]
            value = work[channel]
            slope = work[channel_count + channel] - value
            curvature = slope - value + work[2 * channel_count + channel]
            value += (slope * weight - curvature * curvature_weight + (1 << WEIGHT_BITS - 1)) >> WEIGHT_BITS
            value = max(-state[tap + LIMIT], min(value - state[tap + ZERO], state[tap + LIMIT]))
            value = max(-32767, min((value * state[tap + FACTOR] + state[tap + BIAS]) >> state[tap + SHIFT], 32767))
        target[offset + state[tap + COLUMN]] = value
        tap += TAP_WORDS


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    unwritten_rows = 0
    while True:
        unwritten_rows = 0
        covered_time = max(state[SAMPLE_TIME], state[MISSING_UNTIL])
        state[NEXT_ROW_TIME] = MAX_TIME
        track = TRACKS_OFFSET
        for _track in range(state[TRACK_COUNT]):
            if count < 0:
                state[track + ROW_INDEX] = 0
            while state[track + ROW_INDEX] < state[track + ROW_COUNT]:
                row_time = (state[track + ROW_INDEX] + 1) * state[track + ROW_PERIOD]
                if row_time > covered_time or count < 0:
                    state[NEXT_ROW_TIME] = min(state[NEXT_ROW_TIME], row_time)
                    break
                _write_row(state, work, target, track, table[CHANNEL_COUNT], row_time)
                state[track + ROW_INDEX] += 1
            unwritten_rows += state[track + ROW_COUNT] - state[track + ROW_INDEX]
            track += TRACK_WORDS + state[track + TAP_COUNT] * TAP_WORDS
        if unwritten_rows == 0 or state[CONSUMED_SAMPLES] >= count:
            break
        _unpack_sample(table, data, state, work)
        if state[INVALID_TAG]:
            break
        state[CONSUMED_SAMPLES] += 1
        state[SAMPLE_TIME] += state[NEXT_SAMPLE_PERIOD]
        state[SAMPLE_PERIOD] = state[NEXT_SAMPLE_PERIOD] if state[SAMPLE_PERIOD] else -1
    return unwritten_rows
