"""The timers and counters of the rule language, as a helper for the `literals` and `rules` kernels.

Scaling and overflow: every state word is a number of frames that saturates at the window length, which is below 2**30.
"""

from kinetab_runtime.kernels.types import I32
from kinetab_runtime.layout import MISSING

# Operations. An operation above BEFORE is a counter: the value was 1 in at least (operation - WITHIN) frames.
HELD = 8  # the value was 1 in every frame of the window
WITHIN = 9  # the value was 1 in some frame of the window
BEFORE = 10  # WITHIN, for the window that ends one frame earlier
MAX_TIMER_OPERATION = 41  # a count of 32

# A timer's record in `state` has these words, and (operation - WITHIN) more if that is positive.
DECIDED_FRAMES = 0  # frames for which the window still contains enough deciding values
CONTIGUOUS_FRAMES = 1  # frames since the last gap longer than `max_gap`
GAP_FRAMES_LEFT = 2
HISTORY = 3  # BEFORE: the previous result. A counter: DECIDED_FRAMES for each smaller count, in descending order.


def update_timer(state: I32, record: int, operation: int, value: int, window_frames: int, max_gap: int) -> int:
    """Add a frame with `value` (1, 0 or MISSING). Return 1 or 0, or MISSING if a gap could change the result."""
    if value != MISSING:
        state[record + GAP_FRAMES_LEFT] = max_gap
        state[record + CONTIGUOUS_FRAMES] = min(state[record + CONTIGUOUS_FRAMES] + 1, window_frames)
    elif state[record + GAP_FRAMES_LEFT]:
        state[record + GAP_FRAMES_LEFT] -= 1
        state[record + CONTIGUOUS_FRAMES] = min(state[record + CONTIGUOUS_FRAMES] + 1, window_frames)
    else:
        state[record + CONTIGUOUS_FRAMES] = 0
    deciding_value = 0 if operation == HELD else 1
    countdown = record + DECIDED_FRAMES
    if operation > BEFORE:
        # A new occurrence moves each countdown to the next larger count.
        for following in range(record + HISTORY, record + HISTORY + operation - BEFORE):
            if value == 1:
                state[countdown] = state[following]
            state[countdown] = max(state[countdown] - 1, 0)
            countdown = following
    state[countdown] = window_frames if value == deciding_value else max(state[countdown] - 1, 0)
    result = MISSING
    if state[record + DECIDED_FRAMES]:
        result = deciding_value
    elif state[record + CONTIGUOUS_FRAMES] == window_frames:
        result = 1 - deciding_value
    if operation == BEFORE:
        # Stored as 0 for missing, 1 for false and 2 for true, so that the reset state is unknown.
        previous = state[record + HISTORY]
        state[record + HISTORY] = 0 if result == MISSING else result + 1
        result = MISSING if previous == 0 else previous - 1
    return result
