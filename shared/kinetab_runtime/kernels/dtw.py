"""Streaming subsequence DTW: reads frames and emits one COMPLETE event per recognised gesture.

A frame adds gain to a path if it is closer to the template's cell than a tolerance, and subtracts gain otherwise. A
squared distance expands into a dot product and one term each for the frame and the cell, so a cell stores weights and a
bias. A path can start at any frame. Each frame advances it by one or two cells, or repeats the cell that it has just
entered, which allows speeds from 0.5 to 2 times the template's.

Decoding is connected, as in one-pass DTW: a path starts with the total margin of the best sequence of earlier matches,
so a long gesture competes with the sum of its parts. A history of the last 128 frames holds that total and the match
that raised it. The oldest match of the best sequence is emitted once no path that overlaps it is within BEAM of the
total. A BEAM of 0 selects greedy decoding instead, which is what images of format 1 were trained for.

Scaling and overflow: inputs are scaled and clamped to MAX_INPUT, and weights are bytes with a zero point of 128. A path
word packs PATH_BIAS, the path's gain shifted left by STAMP_BITS, and the stamp (frame index modulo 128) of its first
frame. A path has at most 2 * MAX_LENGTH = 124 frames, and a frame gains or loses at most 3 * 63 * 128 + 4096 + 4096. A
path starts with a gain from MIN_BASE to 0, so its word stays within 2**30 of zero. 0 marks a cell with no path.
"""

from kinetab_runtime.kernels.events import emit_event, get_frame_end_ticks, get_status_offset
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    CLOCK_MASK,
    COMPLETE,
    FRAME_TICKS,
    MAX_SCORE,
    MISSING,
    OWN,
    SOURCE_WIDTH,
    STATUS_CLIP_LABEL,
)

# `table`
TEMPLATE_COUNT = OWN
COLUMN_COUNT = OWN + 1  # inputs that have a weight in every cell
CONTEXT_COUNT = OWN + 2  # inputs that have one weight per template
PRODUCT_SHIFT = OWN + 3  # right shift of a cell's dot product, for more than three columns
MIN_WAIT_FRAMES = OWN + 4  # frames that a match waits for a better one
MAX_WAIT_FRAMES = OWN + 5  # the longest wait, which applies while a partial match has a higher margin
MOTION_THRESHOLD = OWN + 6  # the smallest change between two frames that counts as motion
HALF_SCORE_MARGIN = OWN + 7  # the margin over the threshold that scores MAX_SCORE / 2
MAY_REJECT = OWN + 8  # 1 if a clip may get no label
TRAINED_COUNT = OWN + 9  # templates that came with the image; the others were taught
TAUGHT_WEIGHT = OWN + 10  # the weight of a taught cell for an input of 256
MIN_SCORE = OWN + 11  # matches with a lower score are not emitted
BEAM = OWN + 12  # in units of 1 << THRESHOLD_SHIFT
INPUTS_OFFSET = OWN + 13  # per input: its column in the frame, its offset and its multiplier
INPUT_WORDS = 3
# The inputs are followed by one record per template:
LABEL = 0
LENGTH = 1  # number of cells, which is even
THRESHOLD = 2  # in units of 1 << THRESHOLD_SHIFT
STATIC = 3  # nonzero if the template matches without motion
WEIGHTS_OFFSET = 4  # one weight per context, then one for the frame's energy

# `state`
ACTIVE = 0
STAMP = 1  # frame index modulo 128
MOTIONLESS_FRAMES = 2  # frames since the last motion
CLIP_LABEL = 3  # label index + 1
CLIP_MARGIN = 4
PENDING_MARGIN = 5  # 0 unless a match is waiting to be emitted
PENDING_TEMPLATE = 6
PENDING_LABEL = 7
PENDING_FRAMES = 8
PENDING_END = 9
WAIT_FRAMES = 10
MATCH_TEMPLATE = 11  # the MATCH_ words hold the result of the last search
MATCH_LABEL = 12
MATCH_FRAMES = 13
MATCH_MARGIN = 14  # without the margins of earlier matches
BASE = 15  # the gain with which paths start
FREE_FRAMES = 16  # the number of recent frames that no emitted match covers
HISTORY = 17  # the offset of the history, which follows the cells
CELLS_OFFSET = 18  # per cell: its best path, and the best path that has just entered it
# The history has two words per stamp: BASE before that frame, and the match that ended there, or 0.
HISTORY_WORDS = 256
FRAMES_SHIFT = 10  # a match packs its template, its frame count and its score
TEMPLATE_SHIFT = 18
MAX_TEMPLATES = 4096
MAX_FLUSHED_MATCHES = 6
MIN_BASE = -(1 << 20)

MAX_LENGTH = 62
MAX_INPUT = 63
MAX_MULTIPLIER = 16383
MULTIPLIER_SHIFT = 14
BIAS_SHIFT = 5
CONTEXT_SHIFT = 4
ENERGY_SHIFT = 7
THRESHOLD_SHIFT = 4
MAX_CONTEXT_GAIN = 4096
MAX_CONTEXTS = 255
STAMP_BITS = 7
STAMP_MASK = 127
PATH_BIAS = 1 << 29
NO_MATCH = -(1 << 21)


def load_frame(table: I16, state: I32, work: I16, source: I16, row: int) -> int:
    """Write the scaled inputs and their energy to `work`. Return the sum of the columns, or MISSING."""
    column_count = table[COLUMN_COUNT]
    input_count = column_count + table[CONTEXT_COUNT]
    input_sum = 0
    energy = 0
    change = 0
    offset = INPUTS_OFFSET
    for index in range(input_count):
        value = source[row + table[offset]]
        if value == MISSING:
            input_sum = MISSING
            break
        value = ((value - table[offset + 1]) * table[offset + 2] >> MULTIPLIER_SHIFT - 1) + 1 >> 1
        value = max(-MAX_INPUT, min(MAX_INPUT, value))
        if index < column_count:
            input_sum += value
            energy += value * value
            change += abs(value - work[index])
        work[index] = value
        offset += INPUT_WORDS
    work[input_count] = energy >> table[PRODUCT_SHIFT] + ENERGY_SHIFT
    if not state[ACTIVE]:
        state[MOTIONLESS_FRAMES] = STAMP_MASK
    elif change >= table[MOTION_THRESHOLD]:
        state[MOTIONLESS_FRAMES] = 0
    elif state[MOTIONLESS_FRAMES] < STAMP_MASK:
        state[MOTIONLESS_FRAMES] += 1
    return input_sum


def compute_context_gain(table: I16, work: I16, weights: int) -> int:
    """Return the gain that all cells of a template share. The usual case of 3 columns and 4 contexts is unrolled."""
    first_context = table[COLUMN_COUNT]
    if table[CONTEXT_COUNT] == 4 and first_context == 3:
        gain = table[weights] * work[3] + table[weights + 1] * work[4] + table[weights + 2] * work[5]
        gain += table[weights + 3] * work[6] + table[weights + 4] * work[7]
    else:
        gain = 0
        for index in range(table[CONTEXT_COUNT] + 1):
            gain += table[weights + index] * work[first_context + index]
    return max(-MAX_CONTEXT_GAIN, min(MAX_CONTEXT_GAIN, gain >> CONTEXT_SHIFT))


def update_cell(state: I32, cell: int, incoming_path: int, gain: int) -> None:
    repeated_path = state[cell + 1] + gain
    gain += incoming_path
    state[cell + 1] = gain
    state[cell] = max(repeated_path, gain)


def compute_xyz_gain(data: U8, offset: int, x: int, y: int, z: int) -> int:
    return (
        data[offset] * x + data[offset + 1] * y + data[offset + 2] * z + (data[offset + 3] << BIAS_SHIFT + STAMP_BITS)
    )


def advance_xyz_template(
    data: U8, state: I32, work: I16, offset: int, cell: int, cells_end: int, shared_gain: int
) -> None:
    """Specialise `advance_template` for one 3-axis vector: inputs stay in registers, and the loop is unrolled by 2."""
    x = work[0] << STAMP_BITS
    y = work[1] << STAMP_BITS
    z = work[2] << STAMP_BITS
    even_path = PATH_BIAS + (state[BASE] << STAMP_BITS) + state[STAMP]
    odd_path = even_path
    while cell < cells_end:
        incoming_path = max(even_path, odd_path)
        even_path = state[cell]
        update_cell(state, cell, incoming_path, compute_xyz_gain(data, offset, x, y, z) + shared_gain)
        incoming_path = max(even_path, odd_path)
        odd_path = state[cell + 2]
        update_cell(state, cell + 2, incoming_path, compute_xyz_gain(data, offset + 4, x, y, z) + shared_gain)
        offset += 8
        cell += 4


def advance_template(
    table: I16,
    data: U8,
    state: I32,
    work: I16,
    offset: int,
    cell: int,
    cells_end: int,
    input_sum: int,
    shared_gain: int,
) -> None:
    """Advance every cell of one template by the frame in `work`."""
    column_count = table[COLUMN_COUNT]
    skipping_path = PATH_BIAS + (state[BASE] << STAMP_BITS) + state[STAMP]
    adjacent_path = skipping_path
    while cell < cells_end:
        gain = -128 * input_sum
        for index in range(column_count):
            gain += data[offset + index] * work[index]
        incoming_path = max(skipping_path, adjacent_path)
        skipping_path = adjacent_path
        adjacent_path = state[cell]
        update_cell(
            state,
            cell,
            incoming_path,
            (gain >> table[PRODUCT_SHIFT]) + (data[offset + column_count] << BIAS_SHIFT) + shared_gain << STAMP_BITS,
        )
        offset += column_count + 1
        cell += 2


def get_templates_offset(table: I16) -> int:
    return INPUTS_OFFSET + INPUT_WORDS * (table[COLUMN_COUNT] + table[CONTEXT_COUNT])


def get_path_margin(table: I16, template: int, path: int) -> int:
    return (path - PATH_BIAS >> STAMP_BITS) - (table[template + THRESHOLD] << THRESHOLD_SHIFT)


def get_path_frames(state: I32, path: int) -> int:
    return (state[STAMP] - path & STAMP_MASK) + 1


def match_templates(table: I16, data: U8, state: I32, work: I16, input_sum: int) -> int:
    """Advance all templates by the frame in `work`. Return the best margin over BASE of a match that ends here."""
    column_count = table[COLUMN_COUNT]
    template = get_templates_offset(table)
    best_margin = 0
    offset = 0
    cell = CELLS_OFFSET
    for index in range(table[TEMPLATE_COUNT]):
        length = table[template + LENGTH]
        cells_end = cell + 2 * length
        # Weights and biases have a zero point of 128, which is subtracted here once for all cells.
        shared_gain = compute_context_gain(table, work, template + WEIGHTS_OFFSET) - (128 << BIAS_SHIFT)
        if column_count == 3 and not table[PRODUCT_SHIFT]:
            advance_xyz_template(
                data, state, work, offset, cell, cells_end, shared_gain - 128 * input_sum << STAMP_BITS
            )
        else:
            advance_template(table, data, state, work, offset, cell, cells_end, input_sum, shared_gain)
        path = state[cells_end - 2]
        margin = get_path_margin(table, template, path)
        own_margin = margin
        if table[BEAM]:
            own_margin -= state[state[HISTORY] + 2 * (path & STAMP_MASK)]
            margin -= state[BASE]
        if own_margin > state[CLIP_MARGIN]:
            state[CLIP_MARGIN] = own_margin
            state[CLIP_LABEL] = table[template + LABEL] + 1
        if margin > best_margin:
            frame_count = get_path_frames(state, path)
            if state[MOTIONLESS_FRAMES] < frame_count or table[template + STATIC]:
                best_margin = margin
                state[MATCH_MARGIN] = own_margin
                state[MATCH_TEMPLATE] = index
                state[MATCH_LABEL] = table[template + LABEL]
                state[MATCH_FRAMES] = frame_count
        offset += length * (column_count + 1)
        cell = cells_end
        template += WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1
    return best_margin


def find_best_partial_match(table: I16, state: I32, min_age: int) -> int:
    """Return the best margin of the paths longer than `min_age` frames, and store its label in MATCH_LABEL."""
    template = get_templates_offset(table)
    best_margin = NO_MATCH
    cell = CELLS_OFFSET
    for _index in range(table[TEMPLATE_COUNT]):
        cells_end = cell + 2 * table[template + LENGTH]
        best_path = 0
        while cell < cells_end:
            if state[cell] > best_path and get_path_frames(state, state[cell]) > min_age:
                best_path = state[cell]
            cell += 2
        if get_path_margin(table, template, best_path) > best_margin:
            best_margin = get_path_margin(table, template, best_path)
            state[MATCH_LABEL] = table[template + LABEL]
        template += WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1
    return best_margin


def drop_paths(table: I16, state: I32, min_age: int) -> None:
    """Delete the paths longer than `min_age` frames."""
    template = get_templates_offset(table)
    cell = CELLS_OFFSET
    for _index in range(table[TEMPLATE_COUNT]):
        cells_end = cell + 2 * table[template + LENGTH]
        while cell < cells_end:
            if get_path_frames(state, state[cell]) > min_age:
                state[cell] = 0
            cell += 1
        template += WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1


def get_overlap_limit(state: I32) -> int:
    """Return the path length above which a path overlaps the pending match too much to be the next gesture."""
    return state[WAIT_FRAMES] + (state[PENDING_FRAMES] >> 3)


def compute_score(table: I16, margin: int) -> int:
    margin = max(0, min(margin, 1 << 19))
    return MAX_SCORE * margin // (margin + table[HALF_SCORE_MARGIN])


def emit_pending_match(table: I16, state: I32, bus: I32) -> None:
    score = compute_score(table, state[PENDING_MARGIN])
    start = state[PENDING_END] - state[PENDING_FRAMES] * table[FRAME_TICKS] & CLOCK_MASK
    if score >= table[MIN_SCORE]:
        emit_event(
            table, bus, COMPLETE, state[PENDING_LABEL], start, state[PENDING_END], score, state[PENDING_TEMPLATE], 0
        )
    state[PENDING_MARGIN] = 0


def update_pending_match(table: I16, state: I32, bus: I32, margin: int, frame_end: int) -> None:
    """Decode greedily: keep the best overlapping match, and emit it once no partial match has a higher margin."""
    state[WAIT_FRAMES] = min(state[WAIT_FRAMES] + 1, STAMP_MASK)
    if margin and state[PENDING_MARGIN] and state[MATCH_FRAMES] <= get_overlap_limit(state):
        emit_pending_match(table, state, bus)
        drop_paths(table, state, get_overlap_limit(state))
    if margin > state[PENDING_MARGIN]:
        state[PENDING_MARGIN] = margin
        state[PENDING_TEMPLATE] = state[MATCH_TEMPLATE]
        state[PENDING_LABEL] = state[MATCH_LABEL]
        state[PENDING_FRAMES] = state[MATCH_FRAMES]
        state[PENDING_END] = frame_end
        state[WAIT_FRAMES] = 0
    if state[PENDING_MARGIN] and state[WAIT_FRAMES] >= table[MIN_WAIT_FRAMES]:
        partial_margin = find_best_partial_match(table, state, get_overlap_limit(state))
        if partial_margin < state[PENDING_MARGIN] or state[WAIT_FRAMES] >= table[MAX_WAIT_FRAMES]:
            emit_pending_match(table, state, bus)
            drop_paths(table, state, get_overlap_limit(state))


def get_recorded_match(state: I32, age: int) -> int:
    return state[state[HISTORY] + 2 * (state[STAMP] - age & STAMP_MASK) + 1]


def find_oldest_match(table: I16, state: I32) -> int:
    """Trace the best sequence back. Return the frames since the end of its oldest new match, or -1 if it has none."""
    oldest_age = -1
    age = 0
    while age < state[FREE_FRAMES] and age <= table[MAX_WAIT_FRAMES]:
        frame_count = get_recorded_match(state, age) >> FRAMES_SHIFT & 255
        if frame_count and age + frame_count <= state[FREE_FRAMES]:
            oldest_age = age
            age += frame_count
        else:
            age += 1
    return oldest_age


def has_competing_path(table: I16, state: I32, min_age: int) -> int:
    """Return 1 if a path longer than `min_age` frames is within BEAM of the best sequence."""
    min_path = PATH_BIAS + (state[BASE] - (table[BEAM] << THRESHOLD_SHIFT) << STAMP_BITS)
    found = 0
    for cell in range(CELLS_OFFSET, state[HISTORY], 2):
        if state[cell] > min_path and get_path_frames(state, state[cell]) > min_age:
            found = 1
            break
    return found


def rebase_paths(state: I32) -> None:
    """Delete the paths that overlap an emitted match, and shift all gains so that BASE is MIN_BASE again."""
    shift = state[BASE] - MIN_BASE
    for cell in range(CELLS_OFFSET, state[HISTORY]):
        path = state[cell] - (shift << STAMP_BITS)
        state[cell] = path if path > 0 and get_path_frames(state, path) <= state[FREE_FRAMES] else 0
    for offset in range(state[HISTORY], state[HISTORY] + HISTORY_WORDS, 2):
        state[offset] = max(state[offset] - shift, 2 * MIN_BASE)
    state[BASE] = MIN_BASE


def emit_oldest_match(table: I16, state: I32, bus: I32, force: int) -> None:
    """Emit the oldest match of the best sequence if `force` is set, if it has no competitor, or if time is up."""
    age = find_oldest_match(table, state)
    if age < 0:
        state[PENDING_MARGIN] = 0
    elif force or age >= table[MIN_WAIT_FRAMES]:
        match = get_recorded_match(state, age)
        frame_count = match >> FRAMES_SHIFT & 255
        # The next gesture may overlap the last quarter of this one.
        free_frames = age + (frame_count >> 2)
        if age >= table[MAX_WAIT_FRAMES]:
            force = 1
        if not force:
            force = 1 - has_competing_path(table, state, free_frames)
        if force:
            index = match >> TEMPLATE_SHIFT
            label = table[get_templates_offset(table) + index * (WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1) + LABEL]
            end = state[PENDING_END] - age * table[FRAME_TICKS] & CLOCK_MASK
            start = end - frame_count * table[FRAME_TICKS] & CLOCK_MASK
            score = match & (1 << FRAMES_SHIFT) - 1
            if score >= table[MIN_SCORE]:
                emit_event(table, bus, COMPLETE, label, start, end, score, index, 0)
            state[FREE_FRAMES] = free_frames
            rebase_paths(state)


def record_match(table: I16, state: I32, margin: int, frame_end: int) -> None:
    """Append this frame to the history. A positive `margin` extends the best sequence with the frame's best match."""
    match = 0
    if margin:
        match = state[MATCH_TEMPLATE] << TEMPLATE_SHIFT | state[MATCH_FRAMES] << FRAMES_SHIFT
        match |= compute_score(table, state[MATCH_MARGIN])
        state[BASE] = min(state[BASE] + margin, 0)
        state[PENDING_MARGIN] = margin
    state[state[HISTORY] + 2 * state[STAMP] + 1] = match
    state[state[HISTORY] + 2 * (state[STAMP] + 1 & STAMP_MASK)] = state[BASE]
    state[FREE_FRAMES] = min(state[FREE_FRAMES] + 1, 2 * STAMP_MASK)
    state[PENDING_END] = frame_end


def start_segment(table: I16, state: I32) -> None:
    state[ACTIVE] = 1
    if table[BEAM]:
        template = get_templates_offset(table)
        state[HISTORY] = CELLS_OFFSET
        for _index in range(table[TEMPLATE_COUNT]):
            state[HISTORY] += 2 * table[template + LENGTH]
            template += WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1
        state[FREE_FRAMES] = 0
        state[BASE] = MIN_BASE
        state[state[HISTORY] + 2 * (state[STAMP] + 1 & STAMP_MASK)] = MIN_BASE


def end_segment(table: I16, state: I32, bus: I32) -> None:
    """Handle a gap or a flush: emit the pending matches and delete all paths."""
    if table[BEAM]:
        for _index in range(MAX_FLUSHED_MATCHES):
            emit_oldest_match(table, state, bus, 1)
        state[PENDING_MARGIN] = 0
    elif state[PENDING_MARGIN]:
        emit_pending_match(table, state, bus)
    if not state[CLIP_LABEL] and not table[MAY_REJECT] and find_best_partial_match(table, state, 0) > NO_MATCH:
        # The clip is too short for any complete template, so use the best partial match.
        state[CLIP_LABEL] = state[MATCH_LABEL] + 1
    drop_paths(table, state, 0)
    state[ACTIVE] = 0


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    for frame in range(count if count >= 0 else 1):
        input_sum = MISSING
        if count >= 0:
            input_sum = load_frame(table, state, work, source, frame * table[SOURCE_WIDTH])
        if input_sum != MISSING:
            if not state[CLIP_LABEL]:
                state[CLIP_MARGIN] = 0 if table[MAY_REJECT] else NO_MATCH
            if not state[ACTIVE]:
                start_segment(table, state)
            state[STAMP] = state[STAMP] + 1 & STAMP_MASK
            margin = match_templates(table, data, state, work, input_sum)
            frame_end = get_frame_end_ticks(table, bus, count - 1 - frame)
            if table[BEAM]:
                record_match(table, state, margin, frame_end)
                if state[PENDING_MARGIN]:
                    emit_oldest_match(table, state, bus, 0)
            else:
                update_pending_match(table, state, bus, margin, frame_end)
        elif state[ACTIVE]:
            end_segment(table, state, bus)
    if count < 0:
        bus[get_status_offset(table) + STATUS_CLIP_LABEL] = state[CLIP_LABEL]
    return 0
