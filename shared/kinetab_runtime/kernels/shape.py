"""Front end for gestures: averages each hop and splits it into pose (low-pass) and motion (the remainder).

A group is the three axes of a vector, or a single channel. Each group outputs its motion, its pose, the magnitude of
its change since the previous frame and, optionally, that change. Motion and change are compressed to UNIT * v / (|v| +
knee), so that weak and strong performances look alike while a sensor at rest stays near zero.

With the flag INVARIANT, a difference between two vectors is replaced by the change in length, the rest of the
difference's length, and 0, and the pose by half its length and two zeros. No output then depends on the
sensor's orientation.

Scaling and overflow: the pose has the unit of the input. A hop sums at most MAX_HOP 16-bit values, which is below
2**30. The pose has 4 fractional bits and its update 8 more, which gives 28 bits. The compression gain is 2**26 / (|v| +
knee), so its product with a component of v is at most 2**26.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, OWN, SOURCE_AT, SOURCE_WIDTH, TARGET_AT, TARGET_WIDTH

# `table`
AXIS_COUNT = OWN  # channels per group: 1 or 3
POSE_ALPHA = OWN + 1  # smoothing factor of the pose filter, in units of 1/256
FLAGS = OWN + 2
INCLUDE_DELTA = 1  # a flag: add the change since the previous frame to the output
INVARIANT = 2  # a flag, for groups of 3 channels
KNEES_OFFSET = OWN + 3  # two knees per group: for motion and for change

# `state`
HOP_POSITION = 0
INITIALISED = 1
SCRATCH_OFFSET = 2  # a temporary vector of three words
CHANNELS_OFFSET = 5
# The record of one channel:
SUM = 0
SAMPLE_COUNT = 1
POSE = 2  # in units of 1/16 count
MEAN = 3
PREVIOUS_MEAN = 4
CHANNEL_WORDS = 5

MAX_HOP = 16384
UNIT = 4096  # the limit of compressed values


def accumulate_samples(table: I16, state: I32, source: I16, first_row: int, row_count: int) -> None:
    width = table[SOURCE_WIDTH]
    for channel in range(width):
        offset = table[SOURCE_AT] + first_row * width + channel
        stop = offset + row_count * width
        total = 0
        sample_count = row_count
        while offset < stop:
            value = source[offset]
            total += value
            if value == MISSING:
                sample_count -= 1
            offset += width
        record = CHANNELS_OFFSET + channel * CHANNEL_WORDS
        # The offset keeps the sum non-negative, so that every build divides identically. It also cancels MISSING.
        state[record + SUM] += total - row_count * MISSING
        state[record + SAMPLE_COUNT] += sample_count


def update_means(table: I16, state: I32) -> None:
    """Update each channel's mean and pose at the end of a hop. A channel with no samples clears INITIALISED."""
    initialised = 1
    for channel in range(table[SOURCE_WIDTH]):
        record = CHANNELS_OFFSET + channel * CHANNEL_WORDS
        if state[record + SAMPLE_COUNT]:
            mean = state[record + SUM] // state[record + SAMPLE_COUNT] + MISSING
            if not state[INITIALISED]:
                state[record + MEAN] = mean
                state[record + POSE] = mean * 16
            state[record + PREVIOUS_MEAN] = state[record + MEAN]
            state[record + MEAN] = mean
            state[record + POSE] += (mean * 16 - state[record + POSE]) * table[POSE_ALPHA] >> 8
        else:
            initialised = 0
        state[record + SUM] = 0
        state[record + SAMPLE_COUNT] = 0
    state[INITIALISED] = initialised


def compute_length(x: int, y: int, z: int) -> int:
    """Return the Euclidean length within 0.5%, by one Newton step. Components must be at most 2**16 in magnitude."""
    x = abs(x) >> 2
    y = abs(y) >> 2
    z = abs(z) >> 2
    estimate = max(x, max(y, z))
    estimate += ((x + y + z - estimate) * 5 >> 4) + 1
    return 2 * (estimate + (x * x + y * y + z * z) // estimate)


def compute_group_length(state: I32, offset: int, shift: int) -> int:
    return compute_length(
        state[offset] >> shift, state[offset + CHANNEL_WORDS] >> shift, state[offset + 2 * CHANNEL_WORDS] >> shift
    )


def make_invariant(state: I32, radial: int) -> None:
    """Replace the scratch vector, a difference between two vectors whose lengths differ by `radial`."""
    length = compute_length(state[SCRATCH_OFFSET], state[SCRATCH_OFFSET + 1], state[SCRATCH_OFFSET + 2])
    state[SCRATCH_OFFSET] = radial
    state[SCRATCH_OFFSET + 1] = max(length - abs(radial), 0)
    state[SCRATCH_OFFSET + 2] = 0


def compress_vector(state: I32, target: I16, output: int, axis_count: int, knee: int) -> int:
    """Write the compressed scratch vector to `target[output:]` and return its compressed length."""
    x = abs(state[SCRATCH_OFFSET])
    y = abs(state[SCRATCH_OFFSET + 1])
    z = abs(state[SCRATCH_OFFSET + 2])
    max_component = max(x, max(y, z))
    length = max_component + ((x + y + z - max_component) * 5 >> 4)  # within 9% of the Euclidean length
    gain = (UNIT << 14) // (length + knee)
    for axis in range(axis_count):
        target[output + axis] = state[SCRATCH_OFFSET + axis] * gain >> 14
    return length * gain >> 14


def write_frame(table: I16, state: I32, target: I16, output: int) -> None:
    axis_count = table[AXIS_COUNT]
    knees = KNEES_OFFSET
    record = CHANNELS_OFFSET
    while record < CHANNELS_OFFSET + table[SOURCE_WIDTH] * CHANNEL_WORDS:
        group_output = output
        for axis in range(axis_count):
            pose = state[record + axis * CHANNEL_WORDS + POSE] >> 4
            state[SCRATCH_OFFSET + axis] = state[record + axis * CHANNEL_WORDS + MEAN] - pose
            target[output + axis_count + axis] = pose
        length = 0
        if table[FLAGS] & INVARIANT:
            length = compute_group_length(state, record + MEAN, 0)
            pose = compute_group_length(state, record + POSE, 4)
            make_invariant(state, length - pose)
            target[output + 3] = pose >> 1
            target[output + 4] = 0
            target[output + 5] = 0
        compress_vector(state, target, output, axis_count, table[knees])
        output += 2 * axis_count
        for axis in range(axis_count):
            offset = record + axis * CHANNEL_WORDS
            state[SCRATCH_OFFSET + axis] = state[offset + MEAN] - state[offset + PREVIOUS_MEAN]
        if table[FLAGS] & INVARIANT:
            make_invariant(state, length - compute_group_length(state, record + PREVIOUS_MEAN, 0))
        delta_count = axis_count * (table[FLAGS] & INCLUDE_DELTA)
        delta_magnitude = compress_vector(state, target, output + 1, delta_count, table[knees + 1])
        target[output] = delta_magnitude
        output += 1 + delta_count
        if not state[INITIALISED]:
            for offset in range(group_output, output):
                target[offset] = MISSING
        knees += 2
        record += axis_count * CHANNEL_WORDS


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    frame_count = 0
    consumed_rows = 0
    while consumed_rows < count:
        row_count = min(count - consumed_rows, table[HOP] - state[HOP_POSITION])
        accumulate_samples(table, state, source, consumed_rows, row_count)
        consumed_rows += row_count
        state[HOP_POSITION] += row_count
        if state[HOP_POSITION] == table[HOP]:
            state[HOP_POSITION] = 0
            update_means(table, state)
            write_frame(table, state, target, table[TARGET_AT] + frame_count * table[TARGET_WIDTH])
            frame_count += 1
    return frame_count
