"""Timer literals: conditions on how recently, how long or how often an atom was true."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.ages import compute_ages

HELD_FOR = "heldFor"
HAPPENED_WITHIN = "happenedWithin"
HAPPENED_BEFORE = "happenedBefore"
HAPPENED_AT_LEAST = "happenedAtLeast"
OWN_STATE = -1  # the atom index of the fluent that a clause initiates or terminates
MAX_AGE = 1 << 62


class AtomKind(IntEnum):
    """Decides which timers the learner tries on an atom, and what a literal on it costs."""

    STATIC = 0
    EVENT = 1
    STATE = 2
    THRESHOLD = 3
    CLOCK = 4


class TimerLiteral(NamedTuple):
    """A timer on the atom with index `atom`. HELD_FOR with a duration of 1 is the atom itself."""

    atom: int
    operator: str
    occurrence_count: int = 1  # for HAPPENED_AT_LEAST
    duration: int = 1
    negated: bool = False

    @property
    def is_upper_bound(self) -> bool:
        """Whether the literal means `age < duration`. Otherwise it means `age >= duration`."""
        return (self.operator == HELD_FOR) == self.negated

    def compute_ages(
        self, truth: NDArray[np.bool_], times: NDArray[np.int64], is_first: NDArray[np.bool_]
    ) -> NDArray[np.int32]:
        since_false, exclude_current = self.operator == HELD_FOR, self.operator == HAPPENED_BEFORE
        truth_bytes = np.ascontiguousarray(truth).view(np.uint8)
        return compute_ages(
            truth_bytes, times, is_first.view(np.uint8), since_false, self.occurrence_count, exclude_current
        )

    def evaluate(
        self, truth: NDArray[np.bool_], times: NDArray[np.int64], is_first: NDArray[np.bool_]
    ) -> NDArray[np.bool_]:
        """Return the literal's value at each point, given the atom's. The timer restarts where `is_first`."""
        return np.asarray((self.compute_ages(truth, times, is_first) < self.duration) == self.is_upper_bound)


def compute_age_ranges(timers: Sequence[TimerLiteral]) -> list[list[int]]:
    """Return the ages (first, end) of not holding, then of holding, at which all of these OWN_STATE timers are true."""
    ranges = [[0, MAX_AGE], [0, MAX_AGE]]
    for timer in timers:
        # In the other state, the timer's age is zero.
        timed_state = int(timer.operator == HELD_FOR)
        if timer.is_upper_bound:
            ranges[timed_state][1] = min(ranges[timed_state][1], timer.duration)
        else:
            ranges[timed_state][0] = max(ranges[timed_state][0], timer.duration)
            ranges[1 - timed_state][1] = 0
    return ranges
