"""Helper functions for the kernels that write events and status records to the bus."""

from kinetab_runtime.kernels.types import I16, I32
from kinetab_runtime.layout import (
    CLOCK_MASK,
    EVENT_COUNT,
    EVENT_END,
    EVENT_KIND,
    EVENT_LABEL,
    EVENT_LAYER,
    EVENT_REASON,
    EVENT_SCORE,
    EVENT_START,
    EVENT_SUBJECT,
    EVENT_WORDS,
    FRAME_TICKS,
    LAYER_INDEX,
    NOW,
    QUEUE_OFFSET,
    STATUS_OFFSET,
    STATUS_WORDS,
)


def get_frame_end_ticks(table: I16, bus: I32, frames_ago: int) -> int:
    """Return the end time of a frame. The last frame of a call ends with the step; `frames_ago` must be below 16384."""
    return (bus[NOW] - frames_ago * table[FRAME_TICKS]) & CLOCK_MASK


def get_status_offset(table: I16) -> int:
    return STATUS_OFFSET + table[LAYER_INDEX] * STATUS_WORDS


def emit_event(
    table: I16, bus: I32, kind: int, label: int, start: int, end: int, score: int, reason: int, subject: int
) -> None:
    offset = bus[QUEUE_OFFSET] + bus[EVENT_COUNT] * EVENT_WORDS
    bus[EVENT_COUNT] += 1
    bus[offset + EVENT_KIND] = kind
    bus[offset + EVENT_LAYER] = table[LAYER_INDEX]
    bus[offset + EVENT_LABEL] = label
    bus[offset + EVENT_START] = start
    bus[offset + EVENT_END] = end
    bus[offset + EVENT_SCORE] = score
    bus[offset + EVENT_REASON] = reason
    bus[offset + EVENT_SUBJECT] = subject
