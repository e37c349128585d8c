"""Evaluates the conditions of a rules layer. Each node writes one column: 1, 0, or MISSING if the value is unknown.

A node reads lower layers from the bus, features from the source row, or the columns of earlier nodes.

Scaling and overflow: limits have the unit of their feature. A timer's length is two 16-bit words, combined with a shift
of FRAMES_SHIFT, and its counters saturate at that length, which is below 2**30.
"""

from kinetab_runtime.kernels.timers import HELD, WITHIN, update_timer
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    END,
    EVENT_COUNT,
    EVENT_KIND,
    EVENT_LABEL,
    EVENT_LAYER,
    EVENT_WORDS,
    MISSING,
    OWN,
    QUEUE_OFFSET,
    SOURCE_WIDTH,
    STATUS_LABEL,
    STATUS_OFFSET,
    STATUS_WORDS,
    TARGET_WIDTH,
)

MAX_GAP = OWN  # the longest run of missing frames that a timer ignores
NODES_OFFSET = OWN + 1

# A node is an operation and three operands. The comments name the operands.
NODE_WORDS = 4
STATE = 0  # layer, label: the label is the current state of a states layer
GESTURE = 1  # layer, label: the gesture was emitted in this step
FLUENT = 2  # layer, label: the fluent of a rules layer holds
ABOVE = 3  # feature, limit
BELOW = 4
IF_PRESENT = 5  # node, feature: the node's value, but MISSING instead of 0 while the feature is missing
KNOWN = 6  # node
BEGINS = 7  # node
# Operations from HELD upward are those of timers.py: node, window length in frames as two words.
FRAMES_SHIFT = 14

# `state` has one record per node.
LAST_VALUE = 0  # for FLUENT and BEGINS
STATE_WORDS = 3  # some timers have more


def _read_label_events(bus: I32, layer: int, label: int, value: int) -> int:
    """Return 1 or 0 according to this step's last event for `label`, or `value` if there is none."""
    offset = bus[QUEUE_OFFSET]
    for _event in range(bus[EVENT_COUNT]):
        if bus[offset + EVENT_LAYER] == layer and bus[offset + EVENT_LABEL] == label:
            value = 0 if bus[offset + EVENT_KIND] == END else 1
        offset += EVENT_WORDS
    return value


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    for frame in range(count):
        features = frame * table[SOURCE_WIDTH]
        row = frame * table[TARGET_WIDTH]
        node = NODES_OFFSET
        record = 0
        for output in range(row, row + table[TARGET_WIDTH]):
            operation = table[node]
            first = table[node + 1]
            second = table[node + 2]
            value = MISSING
            if operation >= HELD:
                window_frames = (second << FRAMES_SHIFT) + table[node + 3]
                value = update_timer(state, record, operation, target[row + first], window_frames, table[MAX_GAP])
                record += max(operation - WITHIN, 0)
            elif operation == BEGINS:
                # Stored as 0 for missing, 1 for false and 2 for true, so that the reset state is unknown.
                previous = state[record + LAST_VALUE]
                current = target[row + first]
                state[record + LAST_VALUE] = 0 if current == MISSING else current + 1
                if current == 0 or previous == 2:
                    value = 0
                elif current == 1 and previous == 1:
                    value = 1
            elif operation == KNOWN:
                value = 0 if target[row + first] == MISSING else 1
            elif operation == IF_PRESENT:
                if target[row + first] == 1 or source[features + second] != MISSING:
                    value = target[row + first]
            elif operation >= ABOVE:
                feature = source[features + first]
                if feature != MISSING:
                    excess = feature - second if operation == ABOVE else second - feature
                    value = 1 if excess > 0 else 0
            elif operation == STATE:
                label = bus[STATUS_OFFSET + first * STATUS_WORDS + STATUS_LABEL]
                if label:
                    value = 1 if label == second + 1 else 0
            else:
                value = _read_label_events(bus, first, second, state[record + LAST_VALUE])
                if operation == FLUENT:
                    state[record + LAST_VALUE] = value
            target[output] = value
            node += NODE_WORDS
            record += STATE_WORDS
    return count
