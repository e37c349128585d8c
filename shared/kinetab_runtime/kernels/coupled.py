"""Fixed-lag Viterbi decoder for label pairs: one of the preceding (lower) layer and one of this (upper) layer.

The lower layer ends in a `relay` stage. The table starts as a `chain` table whose state index is lower_label *
LABEL_COUNT + upper_label. Each layer's row has one score per label, then a reason. A segment ends only where both rows
are missing.

Scaling and overflow: the two gains sum to at most 1 << GAIN_BITS, so the weighted sum of two 16-bit scores is again a
16-bit score. The bounds of `chain` apply from there.
"""

from kinetab_runtime.kernels.chain import (
    ACTIVE,
    COSTS_OFFSET,
    LABEL_START,
    LABELS_OFFSET,
    LAG,
    LAST_FRAME_END,
    PENDING_FRAMES,
    REASON,
    STATE_COUNT,
    decode_oldest_frame,
    emit_label,
    end_label,
    push_frame,
)
from kinetab_runtime.kernels.events import get_status_offset
from kinetab_runtime.kernels.relay import get_queue_end, make_relay_tag
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    EVENT_LAYER,
    EVENT_WORDS,
    LABEL_COUNT,
    LAYER_INDEX,
    MISSING,
    NOW,
    STATUS_LABEL,
    STATUS_SCORE,
    STATUS_WORDS,
)

# The table extension, as offsets from the end of the `chain` table
LOWER_LABEL_COUNT = 0
LOWER_GAIN = 1  # the gains convert both layers' scores to a common scale
UPPER_GAIN = 2
DEFAULT_SCORES_OFFSET = 3  # scores that replace a missing row: the lower layer's, then the upper layer's
GAIN_BITS = 8

# The state extension, as offsets from the end of the `chain` state
LOWER_LABEL_START = 0
LOWER_REASON = 1
LOWER_WORDS = 2


def add_scores(table: I16, extension: int, work: I16, lower_row: int, source: I16, upper_row: int, output: int) -> None:
    """Write the combined score of every label pair to `work[output:]`."""
    for lower_label in range(table[extension + LOWER_LABEL_COUNT]):
        lower_score = (
            table[extension + DEFAULT_SCORES_OFFSET + lower_label]
            if work[lower_row] == MISSING
            else work[lower_row + lower_label]
        )
        lower_score *= table[extension + LOWER_GAIN]
        for upper_label in range(table[LABEL_COUNT]):
            upper_score = source[upper_row + upper_label]
            if source[upper_row] == MISSING:
                upper_score = table[
                    extension + DEFAULT_SCORES_OFFSET + table[extension + LOWER_LABEL_COUNT] + upper_label
                ]
            work[output] = (lower_score + upper_score * table[extension + UPPER_GAIN]) >> GAIN_BITS
            output += 1


def swap_words(words: I32, index_a: int, index_b: int) -> None:
    saved = words[index_a]
    words[index_a] = words[index_b]
    words[index_b] = saved


def swap_layer_status(table: I16, state: I32, bus: I32) -> None:
    """Exchange the two layers' status, so that the single-layer functions of `chain` act on the other layer."""
    status = get_status_offset(table)
    swap_words(bus, status + STATUS_LABEL, status - STATUS_WORDS + STATUS_LABEL)
    swap_words(bus, status + STATUS_SCORE, status - STATUS_WORDS + STATUS_SCORE)
    swap_words(state, LABEL_START, COSTS_OFFSET + 2 * table[STATE_COUNT] + LOWER_LABEL_START)
    swap_words(state, REASON, COSTS_OFFSET + 2 * table[STATE_COUNT] + LOWER_REASON)


def emit_label_pair(table: I16, state: I32, bus: I32, pair: int, end_ticks: int) -> None:
    """Emit both labels of `pair`, the lower layer's first. If `pair` is negative, end both labels at `end_ticks`."""
    for is_lower in range(1, -1, -1):
        swap_layer_status(table, state, bus)
        first_event = get_queue_end(bus)
        if pair < 0:
            end_label(table, state, bus, end_ticks)
        else:
            emit_label(table, state, bus, pair // table[LABEL_COUNT] if is_lower else table[LABELS_OFFSET + pair])
        for event in range(first_event, get_queue_end(bus), EVENT_WORDS):
            bus[event + EVENT_LAYER] -= is_lower


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    state_count = table[STATE_COUNT]
    extension = LABELS_OFFSET + state_count * (state_count + 2)
    lower_width = table[extension + LOWER_LABEL_COUNT] + 1
    tag_offset = get_queue_end(bus)
    if bus[tag_offset] != make_relay_tag(table[LAYER_INDEX] - 1, lower_width - 1):
        return 0
    scores = (table[LAG] + 2) * state_count
    for index in range(count * lower_width):  # copy the relayed rows before new events overwrite them
        work[scores + state_count + index] = (bus[tag_offset + 1 + index] & 65535) + MISSING
    for frame in range(count if count >= 0 else 1):
        lower_row = scores + state_count + frame * lower_width
        upper_row = frame * (table[LABEL_COUNT] + 1)
        max_pending = 0
        if count < 0 or (work[lower_row] == MISSING and source[upper_row] == MISSING):
            state[ACTIVE] = 0
        else:
            add_scores(table, extension, work, lower_row, source, upper_row, scores)
            push_frame(table, state, work, bus, work, scores, count - 1 - frame)
            state[COSTS_OFFSET + 2 * state_count + LOWER_REASON] = (
                -1 if work[lower_row] == MISSING else work[lower_row + lower_width - 1]
            )
            state[REASON] = -1 if source[upper_row] == MISSING else source[upper_row + table[LABEL_COUNT]]
            max_pending = table[LAG]
        while state[PENDING_FRAMES] > max_pending:
            pair = decode_oldest_frame(table, state, work)
            if pair >= 0:
                emit_label_pair(table, state, bus, pair, 0)
        if not state[ACTIVE]:
            emit_label_pair(table, state, bus, -1, bus[NOW] if count < 0 else state[LAST_FRAME_END])
    return 0
