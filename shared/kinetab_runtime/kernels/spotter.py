"""Gesture spotter: the forward algorithm on a loop of left-right HMMs and one background state.

A row holds the background score, then one score per state, class by class. Each state stores the combined cost of all
paths into it. From its more likely predecessor it also inherits the age of the current gesture and a link to the
previous gesture. A finished gesture on the best path is emitted once its margin over every path without that gesture
reaches EMIT_MARGIN, less MARGIN_DECAY per frame of waiting. A row that starts with MISSING ends the segment, as a flush
does.

Once the background state has absorbed a finished gesture, every path contains it and that margin is unbounded. The
margin is therefore limited to the gesture's evidence: the peak log-odds of its final state against pure background.

Scaling and overflow: costs are negative log probabilities in units of 1/64 nat. Each frame subtracts the previous best
cost and caps the result at MAX_COST, so costs do not grow with the length of the stream. Ages saturate at MAX_AGE, so a
link fits in 30 bits. A margin is capped at 32767 before it is multiplied by MAX_SCORE.
"""

from kinetab_runtime.kernels.events import emit_event, get_frame_end_ticks, get_status_offset
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    CLOCK_MASK,
    COMPLETE,
    FRAME_TICKS,
    LABEL_COUNT,
    MAX_SCORE,
    MISSING,
    OWN,
    SOURCE_WIDTH,
    STATUS_CLIP_LABEL,
    STATUS_LABEL,
    STATUS_PROGRESS,
    STATUS_SCORE,
)

# `table`
EMIT_MARGIN = OWN  # the margin at which a gesture is emitted immediately
MARGIN_DECAY = OWN + 1  # reduction of the required margin per frame of waiting
HALF_SCORE_MARGIN = OWN + 2  # the margin that scores MAX_SCORE / 2
MAY_REJECT = OWN + 3  # 1 if a clip may get no label
MIN_SCORE = OWN + 4  # gestures with a lower score are not emitted
USE_EVIDENCE = OWN + 5  # 1 limits a margin to the gesture's evidence; images of format 1 have 0
STATE_COUNTS_OFFSET = OWN + 6  # a state count per class; then per state, an entry cost and a self-loop cost

# `state`
ACTIVE = 0
BEST_COST = 1
BEST_STATE = 2  # offset of the best state's path record
BEST_LABEL = 3  # label index + 1; 0 for the background
BEST_REMAINING_STATES = 4  # states between the best state and the end of its gesture
FRAMES_SINCE_EMIT = 5  # frames since the midpoint of the last emitted gesture
PENDING_LABEL = 6  # index + 1 of the label that is waiting to be emitted
WAIT_FRAMES = 7
LAST_FRAME_END = 8
CLIP_LABEL = 9
CLIP_COST = 10
PEAK_EVIDENCE = 11  # of the pending gesture
PATHS_OFFSET = 12  # one path record per state, the background's first

# A path record
COST = 0
AGE = 1  # frames since the start of this state's gesture
LINK = 2  # the previous gesture, as bit fields: label + 1, length, and frames from its end to this gesture's start
ISOLATED_COST = 3  # cost, relative to pure background, of the paths that contain no earlier gesture
PATH_WORDS = 4

MAX_LABELS = 255
LABEL_SHIFT = 22
LENGTH_SHIFT = 11
MAX_AGE = 2047
MAX_FRAMES_SINCE_EMIT = 16000
LOG_ADD_CUTOFF = 206  # costs that differ by more than this need no correction term
MAX_COST = 1 << 24
UNREACHED_STATE_COST = 2048  # added to a clip's cost for each state that the clip is too short to reach


def log_add_costs(cost_a: int, cost_b: int) -> int:
    """Return -log(exp(-cost_a) + exp(-cost_b)) within 0.07 nat. The correction term is 0 to 41 counts."""
    headroom = LOG_ADD_CUTOFF - abs(cost_a - cost_b)
    return min(cost_a, cost_b) - (headroom * headroom >> 10 if headroom > 0 else 0)


def reset_paths(table: I16, state: I32) -> None:
    for path in range(PATHS_OFFSET, PATHS_OFFSET + table[SOURCE_WIDTH] * PATH_WORDS, PATH_WORDS):
        state[path + COST] = MAX_COST
        state[path + AGE] = 0
        state[path + LINK] = 0
        state[path + ISOLATED_COST] = MAX_COST
    state[PATHS_OFFSET + COST] = 0
    state[BEST_COST] = 0
    state[FRAMES_SINCE_EMIT] = MAX_FRAMES_SINCE_EMIT
    state[PENDING_LABEL] = 0
    state[ACTIVE] = 1


def merge_final_states(table: I16, state: I32) -> None:
    """Merge each gesture's final state into the background, and link to the gesture if its cost is lower."""
    path = PATHS_OFFSET
    for label in range(table[LABEL_COUNT]):
        path += table[STATE_COUNTS_OFFSET + label] * PATH_WORDS
        if state[path + COST] < state[PATHS_OFFSET + COST]:
            state[PATHS_OFFSET + LINK] = (label + 1) << LABEL_SHIFT | state[path + AGE] << LENGTH_SHIFT
        state[PATHS_OFFSET + COST] = log_add_costs(state[PATHS_OFFSET + COST], state[path + COST])


def advance_paths(table: I16, state: I32, source: I16, row: int) -> None:
    """Run one forward step. States are updated from last to first, so the update can be in place."""
    previous_best = state[BEST_COST]
    background = source[row]
    best_cost = min(state[PATHS_OFFSET + COST] - previous_best, MAX_COST)
    state[BEST_STATE] = PATHS_OFFSET
    state[BEST_LABEL] = 0
    column = table[SOURCE_WIDTH] - 1
    transitions = STATE_COUNTS_OFFSET + table[LABEL_COUNT] - 2
    for reverse_index in range(table[LABEL_COUNT]):
        label = table[LABEL_COUNT] - 1 - reverse_index
        state_count = table[STATE_COUNTS_OFFSET + label]
        for remaining_states in range(state_count):
            path = PATHS_OFFSET + column * PATH_WORDS
            predecessor = path - PATH_WORDS
            isolated_cost = state[predecessor + ISOLATED_COST]
            if remaining_states == state_count - 1:
                predecessor = PATHS_OFFSET
                isolated_cost = 0
            entry_cost = table[transitions + 2 * column]
            loop_cost = table[transitions + 2 * column + 1]
            emission_cost = background - source[row + column]
            isolated_cost = (
                log_add_costs(isolated_cost + entry_cost, state[path + ISOLATED_COST] + loop_cost) + emission_cost
            )
            state[path + ISOLATED_COST] = max(min(isolated_cost, MAX_COST), -MAX_COST)
            entry_cost += state[predecessor + COST]
            loop_cost = MAX_COST if state[path + AGE] == MAX_AGE else loop_cost + state[path + COST]
            if entry_cost <= loop_cost or state[path + AGE] == MAX_AGE:
                state[path + AGE] = min(state[predecessor + AGE] + 1, MAX_AGE)
                state[path + LINK] = state[predecessor + LINK]
            else:
                state[path + AGE] += 1
            cost = min(log_add_costs(entry_cost, loop_cost) + emission_cost - previous_best, MAX_COST)
            state[path + COST] = cost
            if cost < best_cost:
                best_cost = cost
                state[BEST_STATE] = path
                state[BEST_LABEL] = label + 1
                state[BEST_REMAINING_STATES] = remaining_states
            if not remaining_states and isolated_cost < state[CLIP_COST]:
                state[CLIP_COST] = isolated_cost
                state[CLIP_LABEL] = label + 1
            column -= 1
    state[PATHS_OFFSET + COST] = min(state[PATHS_OFFSET + COST] - previous_best, MAX_COST)
    link = state[PATHS_OFFSET + LINK]
    state[PATHS_OFFSET + LINK] = link + 1 if link and link & MAX_AGE != MAX_AGE else 0
    state[BEST_COST] = best_cost
    state[FRAMES_SINCE_EMIT] = min(state[FRAMES_SINCE_EMIT] + 1, MAX_FRAMES_SINCE_EMIT)


def compute_margin(table: I16, state: I32, label: int, midpoint_age: int) -> int:
    """Return the best path's margin over all paths that do not have gesture `label` `midpoint_age` frames ago."""
    runner_up_cost = MAX_COST
    path = PATHS_OFFSET
    for path_label in range(-1, table[LABEL_COUNT]):
        for _state in range(table[STATE_COUNTS_OFFSET + path_label] if path_label >= 0 else 1):
            if state[path + COST] < runner_up_cost:
                age = state[path + AGE]
                link = state[path + LINK]
                if age > midpoint_age:
                    if path_label != label:
                        runner_up_cost = state[path + COST]
                elif link >> LABEL_SHIFT != label + 1 or age + (link & MAX_AGE) > midpoint_age:
                    runner_up_cost = state[path + COST]
            path += PATH_WORDS
    return max(min(runner_up_cost - state[BEST_COST], 32767), 0)


def update_peak_evidence(table: I16, state: I32, label: int) -> None:
    """Update the peak evidence for the pending gesture, whose label index is `label`."""
    path = PATHS_OFFSET
    for index in range(label + 1):
        path += table[STATE_COUNTS_OFFSET + index] * PATH_WORDS
    state[PEAK_EVIDENCE] = max(state[PEAK_EVIDENCE] if state[WAIT_FRAMES] else 0, -state[path + ISOLATED_COST])


def update_pending_gesture(table: I16, state: I32, bus: I32, path: int, finished_label: int, force: int) -> None:
    """Emit the oldest new gesture on `path` if its margin suffices or `force` is set.

    `finished_label` is the path's label index + 1 if the path is in a final state, and otherwise 0.
    """
    link = state[path + LINK]
    label_number = link >> LABEL_SHIFT
    end_age = state[path + AGE] + (link & MAX_AGE)
    start_age = end_age + (link >> LENGTH_SHIFT & MAX_AGE)
    if not label_number or start_age >= state[FRAMES_SINCE_EMIT]:
        label_number = finished_label
        end_age = 0
        start_age = state[path + AGE]
    if start_age >= state[FRAMES_SINCE_EMIT]:
        label_number = 0
    state[WAIT_FRAMES] = min(state[WAIT_FRAMES] + 1, MAX_AGE) if label_number == state[PENDING_LABEL] else 0
    state[PENDING_LABEL] = label_number
    if label_number:
        margin = compute_margin(table, state, label_number - 1, (start_age + end_age) >> 1)
        if table[USE_EVIDENCE]:
            update_peak_evidence(table, state, label_number - 1)
            margin = min(margin, state[PEAK_EVIDENCE])
        if force or margin >= table[EMIT_MARGIN] - state[WAIT_FRAMES] * table[MARGIN_DECAY]:
            start_ticks = (state[LAST_FRAME_END] - start_age * table[FRAME_TICKS]) & CLOCK_MASK
            end_ticks = (state[LAST_FRAME_END] - end_age * table[FRAME_TICKS]) & CLOCK_MASK
            score = MAX_SCORE * margin // (margin + table[HALF_SCORE_MARGIN])
            if score >= table[MIN_SCORE]:
                emit_event(table, bus, COMPLETE, label_number - 1, start_ticks, end_ticks, score, label_number - 1, 0)
            state[FRAMES_SINCE_EMIT] = (start_age + end_age) >> 1
            state[PENDING_LABEL] = 0


def write_status(table: I16, state: I32, bus: I32) -> None:
    status = get_status_offset(table)
    label_number = state[BEST_LABEL]
    progress = 0
    margin = 0
    if label_number:
        state_count = table[STATE_COUNTS_OFFSET + label_number - 1]
        progress = MAX_SCORE * (state_count - state[BEST_REMAINING_STATES]) // state_count
        margin = max(min(state[PATHS_OFFSET + COST] - state[BEST_COST], 32767), 0)
    bus[status + STATUS_LABEL] = label_number
    bus[status + STATUS_PROGRESS] = progress
    bus[status + STATUS_SCORE] = MAX_SCORE * margin // (margin + table[HALF_SCORE_MARGIN])


def write_clip_label(table: I16, state: I32, bus: I32) -> None:
    """Write to the bus the class that best explains the clip as one gesture surrounded by background."""
    if state[ACTIVE]:
        path = PATHS_OFFSET
        for label in range(table[LABEL_COUNT]):
            state_count = table[STATE_COUNTS_OFFSET + label]
            for position in range(state_count):
                path += PATH_WORDS
                cost = state[path + ISOLATED_COST] + (state_count - 1 - position) * UNREACHED_STATE_COST
                if cost < state[CLIP_COST]:
                    state[CLIP_COST] = cost
                    state[CLIP_LABEL] = label + 1
    bus[get_status_offset(table) + STATUS_CLIP_LABEL] = state[CLIP_LABEL]


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    for frame in range(count if count >= 0 else 1):
        row = frame * table[SOURCE_WIDTH]
        segment_ends = 1
        if count >= 0 and source[row] != MISSING:
            segment_ends = 0
            if not state[ACTIVE]:
                reset_paths(table, state)
                if not state[CLIP_LABEL] and not table[MAY_REJECT]:
                    state[CLIP_COST] = MAX_COST >> 1
            merge_final_states(table, state)
            advance_paths(table, state, source, row)
            state[LAST_FRAME_END] = get_frame_end_ticks(table, bus, count - 1 - frame)
        elif count < 0:
            write_clip_label(table, state, bus)
        if state[ACTIVE]:
            path = state[BEST_STATE]
            finished_label = 0 if state[BEST_REMAINING_STATES] else state[BEST_LABEL]
            if segment_ends:
                # Only complete gestures count at the end of a segment, so continue from the background.
                merge_final_states(table, state)
                state[BEST_COST] = state[PATHS_OFFSET + COST]
                state[BEST_LABEL] = 0
                state[ACTIVE] = 0
                path = PATHS_OFFSET
                finished_label = 0
            update_pending_gesture(table, state, bus, path, finished_label, segment_ends)
            write_status(table, state, bus)
    return 0
