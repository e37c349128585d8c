"""The HMM that spots gestures: a background state, and one left-right chain per label that leaves it and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.network import Float32Array

BACKGROUND = -1


@dataclass(frozen=True)
class GestureStream:
    """A sequence of labelled training frames."""

    frames: Float32Array  # NaN where missing
    labels: IndexArray  # of each frame, or BACKGROUND
    progress: FloatArray  # the position of each frame within its gesture, from 0 to 1

    @cached_property
    def spans(self) -> IndexArray:
        """A row of (start frame, stop frame, label) for each gesture."""
        is_boundary = (np.diff(self.labels) != 0) | (np.diff(self.progress) <= 0)
        boundaries = np.r_[0, 1 + np.flatnonzero(is_boundary), len(self.labels)]
        runs = np.column_stack([boundaries[:-1], boundaries[1:], self.labels[boundaries[:-1]]])
        return np.asarray(runs[runs[:, 2] != BACKGROUND], np.intp)


# Takes a minimum frame count, and the false-positive probability of each frame of the previous stream.
type StreamGenerator = Callable[[int, FloatArray | None], GestureStream]


@dataclass(frozen=True)
class SpotterTopology:
    """The transition structure. State 0 of `chain` is the background; the fields do not include it."""

    state_counts: IndexArray  # of each label
    self_loop_probabilities: FloatArray  # of each state
    entry_probability: float  # of starting any gesture, from the background or from the end of a gesture

    @cached_property
    def first_states(self) -> IndexArray:
        return np.cumsum(self.state_counts) - self.state_counts

    @cached_property
    def chain(self) -> Chain:
        """The equivalent chain. It may start and end in any state, as an excerpt of a stream does."""
        state_count = 1 + len(self.self_loop_probabilities)
        exits = np.eye(state_count, k=1)
        exits[np.r_[0, self.first_states + self.state_counts]] = np.bincount(
            np.r_[0, 1 + self.first_states],
            np.r_[
                1 - self.entry_probability, [self.entry_probability / len(self.state_counts)] * len(self.state_counts)
            ],
            state_count,
        )
        self_loops = np.r_[0, self.self_loop_probabilities]
        return Chain(np.full(state_count, 1 / state_count), np.diag(self_loops) + (1 - self_loops)[:, None] * exits)

    def compute_costs(self) -> tuple[FloatArray, FloatArray]:
        """Return the costs of entering and of staying in each state, in nats relative to a frame of background.

        The cost of leaving a gesture is included in that of entering its last state.
        """
        log_background, log_exits = np.log1p(-self.entry_probability), np.log1p(-self.self_loop_probabilities)
        log_entries = np.roll(log_exits, 1)
        log_entries[self.first_states] = np.log(self.entry_probability / len(self.state_counts))
        last_states = self.first_states + self.state_counts - 1
        log_entries[last_states] += log_exits[last_states]
        return log_background - log_entries, log_background - np.log(self.self_loop_probabilities)
