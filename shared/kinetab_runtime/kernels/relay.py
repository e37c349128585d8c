"""Passes a layer's score rows to the `coupled` stage of the next layer, which emits the labels of both layers.

The rows are written to the bus after the last queued event, preceded by a tag. The tag is the only negative word that
can appear at the position of an event's kind, so the reader can rely on it.

Scaling and overflow: scores are copied with an offset of 32768, which makes them non-negative.
"""

from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import (
    EVENT_COUNT,
    EVENT_WORDS,
    LABEL_COUNT,
    LAYER_INDEX,
    MISSING,
    QUEUE_OFFSET,
    SOURCE_WIDTH,
)


def get_queue_end(bus: I32) -> int:
    return bus[QUEUE_OFFSET] + bus[EVENT_COUNT] * EVENT_WORDS


def make_relay_tag(layer_index: int, label_count: int) -> int:
    return -256 * label_count - layer_index


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    tag_offset = get_queue_end(bus)
    bus[tag_offset] = make_relay_tag(table[LAYER_INDEX], table[LABEL_COUNT])
    for index in range(count * table[SOURCE_WIDTH]):
        bus[tag_offset + 1 + index] = source[index] - MISSING
    return 0
