"""Fixed-lag Viterbi decoder: reads one row of scores per frame and emits BEGIN and END events for labels.

A row has one score per state (higher is more likely) and an optional last column, the reason to report. A row that
starts with MISSING ends the segment: the pending frames are decoded and the current label ends.

Later frames can change the best path, so the states that are decoded for consecutive frames need not lie on one path.
The decoder therefore checks each change of label against the hysteresis and against the forbidden transitions.

Scaling and overflow: costs are negated scores, in the unit that the compiler chose. Each frame caps the path costs at
MAX_COST before it adds a 16-bit score, and then subtracts the best cost, so costs stay below 2**25 on a stream of any
length. The margin is capped at 32767 before it is multiplied by MAX_SCORE.
"""

from kinetab_runtime.kernels.events import emit_event, get_frame_end_ticks, get_status_offset
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    BEGIN,
    CLOCK_MASK,
    END,
    FRAME_TICKS,
    MAX_SCORE,
    MISSING,
    NOW,
    OWN,
    SOURCE_WIDTH,
    STATUS_LABEL,
    STATUS_REPETITIONS,
    STATUS_SCORE,
)

# `table`
STATE_COUNT = OWN
LAG = OWN + 1  # frames between reading a frame and decoding it
DELAY = OWN + 2  # a frame's label applies to the time this many frames earlier
HALF_SCORE_MARGIN = OWN + 3  # the margin over the second-best path that scores MAX_SCORE / 2
HYSTERESIS = OWN + 4  # the current label is kept while its path cost is less than this above the best path's
LABELS_OFFSET = OWN + 5  # a label per state, a start cost per state, then transition costs as [to][from]

# `state`. `work` holds a ring of LAG + 1 rows of backpointers, then the list of candidate predecessors.
PENDING_FRAMES = 0  # frames read but not yet decoded
ACTIVE = 1  # 1 within a segment, which is a run of frames that are not missing
RING_HEAD = 2  # index of the newest row of backpointers
BEST_STATE = 3
MARGIN = 4
REASON = 5
LAST_FRAME_END = 6
SEGMENT_START = 7  # start time of the segment, and so of its first label
LABEL_START = 8
SKIPPED_FRAMES = 9  # frames decoded in this segment, saturating at DELAY
EMITTED_STATE = 10  # index + 1 of the state of the last decoded frame; 0 at the start of a segment
COSTS_OFFSET = 11  # two rows: the current path costs and a buffer for the next

FORBIDDEN_COST = 32767
MAX_COST = 1 << 24


def list_predecessors(table: I16, state: I32, work: I16, list_offset: int) -> int:
    """Write to `work[list_offset:]` the states that can be a best predecessor, and return the end offset.

    A state is pruned if its path cost exceeds the cost of every transition out of the best state.
    """
    state_count = table[STATE_COUNT]
    cost_limit = 0
    offset = LABELS_OFFSET + 2 * state_count + state[BEST_STATE]
    for _successor in range(state_count):
        cost_limit = max(cost_limit, table[offset])
        offset += state_count
    for predecessor in range(state_count):
        if state[COSTS_OFFSET + predecessor] <= cost_limit or cost_limit == FORBIDDEN_COST:
            work[list_offset] = predecessor
            list_offset += 1
    return list_offset


def advance_viterbi(table: I16, state: I32, work: I16, source: I16, row: int) -> None:
    """Run one Viterbi step on the scores at `source[row]`. Path costs are stored relative to the best path."""
    state_count = table[STATE_COUNT]
    head = state[RING_HEAD] + 1
    if head > table[LAG]:
        head = 0
    state[RING_HEAD] = head
    list_start = (table[LAG] + 1) * state_count
    list_end = list_predecessors(table, state, work, list_start)
    best_state = 0
    transitions = LABELS_OFFSET + 2 * state_count
    best_cost = MAX_COST * 2
    second_cost = best_cost
    for successor in range(state_count):
        backpointer = successor
        if state[ACTIVE]:
            cost = MAX_COST
            for list_index in range(list_start, list_end):
                predecessor = work[list_index]
                transition_cost = table[transitions + predecessor]
                if state[COSTS_OFFSET + predecessor] + transition_cost < cost and transition_cost != FORBIDDEN_COST:
                    cost = state[COSTS_OFFSET + predecessor] + transition_cost
                    backpointer = predecessor
            transitions += state_count
        else:
            cost = table[LABELS_OFFSET + state_count + successor]
            if cost == FORBIDDEN_COST:
                cost = MAX_COST
        work[head * state_count + successor] = backpointer
        cost -= source[row + successor]
        state[COSTS_OFFSET + state_count + successor] = cost
        if cost < best_cost:
            second_cost = best_cost
            best_cost = cost
            best_state = successor
        elif cost < second_cost:
            second_cost = cost
    for successor in range(state_count):
        state[COSTS_OFFSET + successor] = state[COSTS_OFFSET + state_count + successor] - best_cost
    state[BEST_STATE] = best_state
    state[MARGIN] = min(second_cost - best_cost, FORBIDDEN_COST)


def end_label(table: I16, state: I32, bus: I32, ticks: int) -> None:
    status = get_status_offset(table)
    if bus[status + STATUS_LABEL]:
        label = bus[status + STATUS_LABEL] - 1
        repetitions = bus[status + STATUS_REPETITIONS]
        emit_event(table, bus, END, label, state[LABEL_START], ticks, bus[status + STATUS_SCORE], 0, repetitions)
        bus[status + STATUS_LABEL] = 0
        bus[status + STATUS_REPETITIONS] = 0


def push_frame(table: I16, state: I32, work: I16, bus: I32, scores: I16, row: int, frames_ago: int) -> None:
    if not state[ACTIVE]:
        state[SEGMENT_START] = get_frame_end_ticks(table, bus, frames_ago + 1)
        state[SKIPPED_FRAMES] = 0
        state[EMITTED_STATE] = 0
    advance_viterbi(table, state, work, scores, row)
    state[ACTIVE] = 1
    state[PENDING_FRAMES] += 1
    state[LAST_FRAME_END] = get_frame_end_ticks(table, bus, frames_ago)


def is_allowed(table: I16, predecessor: int, successor: int) -> int:
    cost = table[LABELS_OFFSET + (successor + 2) * table[STATE_COUNT] + predecessor]
    return 0 if cost == FORBIDDEN_COST else 1


def find_next_state(table: I16, state: I32, work: I16, previous: int, goal: int) -> int:
    """Return the successor of `previous` that leads to `goal` soonest or, if none leads there, the cheapest one.

    This is a breadth-first search backwards from `goal`, in the buffers that `advance_viterbi` uses between frames.
    """
    state_count = table[STATE_COUNT]
    visited = COSTS_OFFSET + state_count
    next_state = previous
    min_cost = MAX_COST * 2
    for candidate in range(state_count):
        state[visited + candidate] = 0
        if is_allowed(table, previous, candidate) and state[COSTS_OFFSET + candidate] < min_cost:
            min_cost = state[COSTS_OFFSET + candidate]
            next_state = candidate
    queue_head = (table[LAG] + 1) * state_count
    queue_end = queue_head + 1
    work[queue_head] = goal
    state[visited + goal] = 1
    while queue_head < queue_end:
        current = work[queue_head]
        queue_head += 1
        if is_allowed(table, previous, current):
            next_state = current
            break
        for candidate in range(state_count):
            if not state[visited + candidate] and is_allowed(table, candidate, current):
                state[visited + candidate] = 1
                work[queue_end] = candidate
                queue_end += 1
    return next_state


def constrain_state(table: I16, state: I32, work: I16, previous: int, decoded_state: int) -> int:
    """Return the state to emit after `previous`, given the state that the best path has."""
    label = table[LABELS_OFFSET + previous]
    if table[LABELS_OFFSET + decoded_state] != label:
        for candidate in range(table[STATE_COUNT]):
            if table[LABELS_OFFSET + candidate] == label and state[COSTS_OFFSET + candidate] < table[HYSTERESIS]:
                decoded_state = previous
    elif decoded_state != previous:
        return decoded_state  # a move between the states of one label is not visible in the events
    if not is_allowed(table, previous, decoded_state):
        decoded_state = find_next_state(table, state, work, previous, decoded_state)
    return decoded_state


def decode_oldest_frame(table: I16, state: I32, work: I16) -> int:
    """Return the state of the oldest pending frame, or -1 if DELAY places that frame before the segment."""
    newer_frames = state[PENDING_FRAMES] - 1
    state[PENDING_FRAMES] = newer_frames
    if state[SKIPPED_FRAMES] < table[DELAY]:
        state[SKIPPED_FRAMES] += 1
        if newer_frames or state[ACTIVE]:
            return -1
    decoded_state = state[BEST_STATE]
    head = state[RING_HEAD]
    for _step in range(newer_frames):
        decoded_state = work[head * table[STATE_COUNT] + decoded_state]
        head = head - 1 if head else table[LAG]
    previous = state[EMITTED_STATE] - 1
    if previous >= 0:
        decoded_state = constrain_state(table, state, work, previous, decoded_state)
    state[EMITTED_STATE] = decoded_state + 1
    return decoded_state


def emit_label(table: I16, state: I32, bus: I32, label: int) -> None:
    """Assign `label` to the frame that was just decoded, and emit events if the label changes."""
    status = get_status_offset(table)
    if label + 1 != bus[status + STATUS_LABEL]:
        ticks = state[SEGMENT_START]
        if bus[status + STATUS_LABEL]:
            ticks = (
                state[LAST_FRAME_END] - (state[PENDING_FRAMES] + 1 + table[DELAY]) * table[FRAME_TICKS]
            ) & CLOCK_MASK
        end_label(table, state, bus, ticks)
        score = MAX_SCORE * state[MARGIN] // (state[MARGIN] + table[HALF_SCORE_MARGIN])
        emit_event(table, bus, BEGIN, label, ticks, ticks, score, state[REASON], 0)
        state[LABEL_START] = ticks
        bus[status + STATUS_LABEL] = label + 1
        bus[status + STATUS_SCORE] = score


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    width = table[SOURCE_WIDTH]
    for frame in range(count if count >= 0 else 1):
        max_pending = 0
        if count < 0 or source[frame * width] == MISSING:
            state[ACTIVE] = 0
        else:
            push_frame(table, state, work, bus, source, frame * width, count - 1 - frame)
            if width > table[STATE_COUNT]:
                state[REASON] = source[frame * width + width - 1]
            max_pending = table[LAG]
        while state[PENDING_FRAMES] > max_pending:
            decoded_state = decode_oldest_frame(table, state, work)
            if decoded_state >= 0:
                emit_label(table, state, bus, table[LABELS_OFFSET + decoded_state])
        if not state[ACTIVE]:
            end_label(table, state, bus, bus[NOW] if count < 0 else state[LAST_FRAME_END])
    return 0
