"""Motion front end: per channel, the mean, extremes and three frequency bands; per vector, the axis correlations.

The table lists the channels by their source columns. The first 3 * VECTOR_COUNT form vectors, and each vector adds its
squared norm as a derived channel. An angle is read through a triangle wave, which is continuous where the angle wraps.
A band's level is its mean absolute value, which fits in 16 bits and needs no square root.

Scaling and overflow: samples are halved, so the difference of two is below 2**15 and a sum over MAX_HOP samples is
below 2**29. A filter's state has at most 12 fractional bits. A mean is computed as sum * (32768 // count) >> 15, whose
product is below 2**30.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, OWN, SOURCE_AT, SOURCE_WIDTH, TARGET_AT, TARGET_WIDTH

# `table`
FAST_SHIFT = OWN  # two cascaded one-pole low-pass filters, each with a smoothing factor of 2**-shift
SLOW_SHIFT = OWN + 1
VECTOR_COUNT = OWN + 2
CHANNEL_COUNT = OWN + 3
CHANNELS_OFFSET = OWN + 4  # per channel: its source column, and the angle at the triangle wave's peak or NOT_AN_ANGLE
# `data` has one enable flag for each channel, each vector norm and each pair of axes.

NOT_AN_ANGLE = -1
COUNTS_PER_TURN = 16384
MAX_HOP = 16384
CHUNK_SAMPLES = 25  # samples processed at a time; their bands are buffered in `work` for the correlations
BANDS_OFFSET = CHUNK_SAMPLES  # in `work`, after the norms: per axis and sample, the fast and the slow band

# `state`: one track per channel and per norm, then the sums of the axis pairs
HOP_POSITION = 0
TRACKS_OFFSET = 1
LEVEL = 0  # the first six words of a track are also its output columns
JERK = 1
FAST = 2
SLOW = 3
MINIMUM = 4
MAXIMUM = 5
CHANNEL_COLUMNS = 6
SAMPLE_COUNT = 6
PREVIOUS = 7
FAST_FILTER = 8
SLOW_FILTER = 9
INITIALISED = 10
TRACK_WORDS = 11
PAIR_COLUMNS = 3  # correlations: fast with fast, slow with slow, and fast with slow (which measures phase lead)


def initialise_filters(table: I16, state: I32, track: int, values: I16, offset: int, stride: int, count: int) -> None:
    """Initialise the filters to the first present sample, which avoids a start-up transient."""
    for _sample in range(count):
        if values[offset] != MISSING:
            first = values[offset] >> 1
            state[track + PREVIOUS] = first
            state[track + FAST_FILTER] = first << table[FAST_SHIFT]
            state[track + SLOW_FILTER] = first << table[SLOW_SHIFT]
            state[track + INITIALISED] = 1
            break
        offset += stride


def filter_channel(
    table: I16, state: I32, work: I16, track: int, values: I16, offset: int, stride: int, count: int, band: int
) -> None:
    """Add `count` samples to the sums of `track`, and write their fast and slow bands to `work[band:]`."""
    if not state[track + INITIALISED]:
        initialise_filters(table, state, track, values, offset, stride, count)
    minimum = state[track + MINIMUM] if state[track + SAMPLE_COUNT] else 32767
    maximum = state[track + MAXIMUM] if state[track + SAMPLE_COUNT] else -32767
    state[track + SAMPLE_COUNT] += count
    previous = state[track + PREVIOUS]
    fast_filter = state[track + FAST_FILTER]
    slow_filter = state[track + SLOW_FILTER]
    fast_shift = table[FAST_SHIFT]
    slow_shift = table[SLOW_SHIFT]
    level = 0
    jerk = 0
    fast = 0
    slow = 0
    for output in range(band, band + 2 * count, 2):
        value = values[offset]
        offset += stride
        if value == MISSING:
            state[track + SAMPLE_COUNT] -= 1
            work[output] = 0
            work[output + 1] = 0
            continue
        value >>= 1
        level += value
        if value < minimum:
            minimum = value
        if value > maximum:
            maximum = value
        jerk += abs(value - previous)
        previous = value
        low_pass = fast_filter >> fast_shift
        change = value - low_pass
        fast_filter += change
        work[output] = change
        fast += abs(change)
        change = low_pass - (slow_filter >> slow_shift)
        slow_filter += change
        work[output + 1] = change
        slow += abs(change)
    state[track + LEVEL] += level
    state[track + JERK] += jerk
    state[track + FAST] += fast
    state[track + SLOW] += slow
    state[track + MINIMUM] = minimum
    state[track + MAXIMUM] = maximum
    state[track + PREVIOUS] = previous
    state[track + FAST_FILTER] = fast_filter
    state[track + SLOW_FILTER] = slow_filter


def fold_angles(work: I16, source: I16, offset: int, stride: int, count: int, peak: int) -> None:
    for sample in range(count):
        angle = source[offset]
        offset += stride
        if angle == MISSING:
            work[sample] = MISSING
        else:
            distance_from_trough = abs(((angle - peak) & (COUNTS_PER_TURN - 1)) - (COUNTS_PER_TURN >> 1))
            work[sample] = (distance_from_trough << 2) - COUNTS_PER_TURN


def compute_squared_norms(table: I16, work: I16, source: I16, offset: int, count: int, entry: int) -> None:
    """Write the norms of the vector whose x axis is described at `table[entry]`."""
    stride = table[SOURCE_WIDTH]
    offset += table[entry]
    y_distance = table[entry + 2] - table[entry]
    z_distance = table[entry + 4] - table[entry]
    for sample in range(count):
        x = source[offset]
        y = source[offset + y_distance]
        z = source[offset + z_distance]
        offset += stride
        if x == MISSING or y == MISSING or z == MISSING:
            work[sample] = MISSING
        else:
            x >>= 1
            y >>= 1
            z >>= 1
            work[sample] = min((x * x + y * y + z * z) >> 11, 65534) - 32767


def correlate_axes(state: I32, work: I16, sums: int, first_band: int, second_band: int, count: int) -> None:
    """Accumulate one axis's band times the sign of another's, which is a multiplication-free correlation estimate."""
    fast = 0
    slow = 0
    phase_lead = 0
    band_distance = second_band - first_band
    for offset in range(first_band, first_band + 2 * count, 2):
        value = work[offset]
        fast += value ^ (work[offset + band_distance] >> 15)
        sign = work[offset + band_distance + 1] >> 15
        phase_lead += value ^ sign
        slow += work[offset + 1] ^ sign
    state[sums] += fast
    state[sums + 1] += slow
    state[sums + 2] += phase_lead


def process_vector(
    table: I16, data: U8, state: I32, work: I16, source: I16, offset: int, count: int, vector: int
) -> None:
    """Correlate the axes of `vector`, whose bands must be in `work`, and then filter its norm."""
    track_count = table[CHANNEL_COUNT] + table[VECTOR_COUNT]
    for side in range(3):
        pair = 3 * vector + side
        if data[track_count + pair]:
            sums = TRACKS_OFFSET + track_count * TRACK_WORDS + pair * PAIR_COLUMNS
            band = BANDS_OFFSET + 2 * CHUNK_SAMPLES * side
            correlate_axes(state, work, sums, band, band + 2 * CHUNK_SAMPLES if side < 2 else BANDS_OFFSET, count)
    norm = table[CHANNEL_COUNT] + vector
    if data[norm]:
        compute_squared_norms(table, work, source, offset, count, CHANNELS_OFFSET + 6 * vector)
        filter_channel(table, state, work, TRACKS_OFFSET + norm * TRACK_WORDS, work, 0, 1, count, BANDS_OFFSET)


def process_chunk(table: I16, data: U8, state: I32, work: I16, source: I16, offset: int, count: int) -> None:
    vector = 0
    axis = 0
    for channel in range(table[CHANNEL_COUNT]):
        if data[channel]:
            first = offset + table[CHANNELS_OFFSET + 2 * channel]
            peak = table[CHANNELS_OFFSET + 2 * channel + 1]
            track = TRACKS_OFFSET + channel * TRACK_WORDS
            band = BANDS_OFFSET + 2 * CHUNK_SAMPLES * axis
            if peak == NOT_AN_ANGLE:
                filter_channel(table, state, work, track, source, first, table[SOURCE_WIDTH], count, band)
            else:
                fold_angles(work, source, first, table[SOURCE_WIDTH], count, peak)
                filter_channel(table, state, work, track, work, 0, 1, count, band)
        axis += 1
        if axis == 3:
            axis = 0
            if vector < table[VECTOR_COUNT]:
                process_vector(table, data, state, work, source, offset, count, vector)
            vector += 1


def write_frame(table: I16, state: I32, target: I16, output: int) -> None:
    track_count = table[CHANNEL_COUNT] + table[VECTOR_COUNT]
    hop_reciprocal = 32768 // table[HOP]
    sums = TRACKS_OFFSET + track_count * TRACK_WORDS
    pair_output = output + track_count * CHANNEL_COLUMNS
    for vector in range(table[VECTOR_COUNT]):
        axis_counts = TRACKS_OFFSET + 3 * vector * TRACK_WORDS + SAMPLE_COUNT
        for side in range(3):
            next_side = side + 1 if side < 2 else 0
            sample_count = min(state[axis_counts + side * TRACK_WORDS], state[axis_counts + next_side * TRACK_WORDS])
            for _column in range(PAIR_COLUMNS):
                target[pair_output] = max((state[sums] * hop_reciprocal) >> 15, -32767) if sample_count else MISSING
                state[sums] = 0
                sums += 1
                pair_output += 1
    track = TRACKS_OFFSET
    for _track in range(track_count):
        sample_count = state[track + SAMPLE_COUNT]
        if sample_count:
            reciprocal = hop_reciprocal if sample_count == table[HOP] else 32768 // sample_count
            for column in range(MINIMUM):
                target[output + column] = (state[track + column] * reciprocal) >> 15
                state[track + column] = 0
            target[output + MINIMUM] = state[track + MINIMUM]
            target[output + MAXIMUM] = state[track + MAXIMUM]
            state[track + SAMPLE_COUNT] = 0
        else:
            for column in range(CHANNEL_COLUMNS):
                target[output + column] = MISSING
            state[track + INITIALISED] = 0
        track += TRACK_WORDS
        output += CHANNEL_COLUMNS


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    offset = table[SOURCE_AT]
    frame_count = 0
    while count > 0:
        chunk_size = min(min(count, CHUNK_SAMPLES), table[HOP] - state[HOP_POSITION])
        process_chunk(table, data, state, work, source, offset, chunk_size)
        offset += chunk_size * table[SOURCE_WIDTH]
        count -= chunk_size
        state[HOP_POSITION] += chunk_size
        if state[HOP_POSITION] == table[HOP]:
            state[HOP_POSITION] = 0
            write_frame(table, state, target, table[TARGET_AT] + frame_count * table[TARGET_WIDTH])
            frame_count += 1
    return frame_count
