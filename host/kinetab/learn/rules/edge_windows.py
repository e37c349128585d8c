"""The annotated starts and ends of a fluent as windows, and the description length of the rules that explain them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.buffer import BufferedStream

RULE_COST = 2.0  # in nats, like every cost here
OFFSET_COST = 0.002  # per squared point between a firing and its edge; it only breaks ties
FLIP_RATES = (0.005, 0.3)  # the rates of isolated points that can be label noise
MAX_FLIP_RATIO = 4
STABLE_POINTS = 3
MAX_RUN_NEGATIVES = 3


class RuleCoverage(NamedTuple):
    """What one rule explains. The sets are bit masks."""

    windows: int
    negatives: int
    cost: float  # of writing the rule down


class EdgeWindows:
    """The starts, or the ends, of a fluent. An edge at row e is explained by a rule that fires within `tolerance` rows.

    The negatives are the rows at which the state could have changed in this direction, and that are near no edge.
    """

    def __init__(self, stream: BufferedStream, initiates: bool, tolerance: int, is_reliable: NDArray[np.bool_]) -> None:
        before, run_indices = stream.before, stream.run_indices
        could_change = (before != initiates) & is_reliable
        self.edges = np.flatnonzero(could_change & (stream.after == initiates))
        self._offsets = np.array(sorted(range(-tolerance, tolerance + 1), key=abs))
        points = np.clip(self.edges[:, None] + self._offsets, 0, len(stream) - 1)
        # One row per window, nearest point first. A point outside the edge's run is replaced by the edge.
        self.points = np.where(run_indices[points] == run_indices[self.edges, None], points, self.edges[:, None])
        self.is_negative = could_change
        near_edges = np.flatnonzero((before != stream.after) & is_reliable)[:, None] + self._offsets
        self.is_negative[np.clip(near_edges, 0, len(stream) - 1)] = False
        self._negative_count = int(np.count_nonzero(self.is_negative))

    def find_covered(self, fires: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return np.asarray(fires[self.points].any(axis=1))

    def align_edges(self, fires: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Return, for each edge, the earliest row of its window at which `fires`, or the edge if there is none."""
        earliest = np.where(fires[self.points], self.points, len(fires)).min(axis=1)
        return np.where(earliest < len(fires), earliest, self.edges)

    def measure_coverage(self, fires: NDArray[np.bool_], literal_cost: float, counts_runs: bool) -> RuleCoverage:
        """With `counts_runs`, a run of consecutive firings is at most MAX_RUN_NEGATIVES negatives."""
        false_firings = fires & self.is_negative
        if counts_runs:
            false_firings &= ~np.all([np.roll(false_firings, lag + 1) for lag in range(MAX_RUN_NEGATIVES)], axis=0)
        covered = self.find_covered(fires)
        offset_cost = OFFSET_COST * float(np.square(self.align_edges(fires) - self.edges).sum()) / len(self._offsets)
        return RuleCoverage(_to_mask(covered), _to_mask(false_firings), RULE_COST + literal_cost + offset_cost)

    def compute_description_length(self, coverages: Sequence[RuleCoverage]) -> float:
        """Return the cost of the rules, plus that of the edges given the rules.

        A window or a negative counts for the most precise rule that covers it. A rule must be right more often than
        wrong; otherwise it explains nothing and only adds its cost.
        """
        width = len(self._offsets)
        length, windows, negatives = len(self.edges) * math.log(width), 0, 0
        for coverage in sorted(coverages, key=lambda rule: rule.negatives.bit_count() / (rule.windows.bit_count() + 1)):
            hit_count = (coverage.windows & ~windows).bit_count()
            miss_count = (coverage.negatives & ~negatives).bit_count()
            length += coverage.cost
            if hit_count > miss_count:
                length += _compute_code_length(hit_count, miss_count, 1)
                windows, negatives = windows | coverage.windows, negatives | coverage.negatives
        uncovered_negatives = self._negative_count - negatives.bit_count()
        return length + _compute_code_length(len(self.edges) - windows.bit_count(), uncovered_negatives, width)


def find_reliable_rows(stream: BufferedStream) -> NDArray[np.bool_]:
    """Return the rows at which the annotated state can be trusted.

    Isolated points that are about as frequent inside the intervals as outside them are label noise. In that case a
    state is trusted only once it has lasted STABLE_POINTS points, so that a flipped point gives no false edge back.
    """
    states = stream.before
    is_enclosed, middle = states[:-2] == states[2:], states[1:-1]
    low, high = sorted(
        int(np.count_nonzero(context & (middle != state))) / max(int(np.count_nonzero(context)), 1)
        for state in (False, True)
        for context in [is_enclosed & (states[2:] == state)]
    )
    if not FLIP_RATES[0] < low <= high < min(FLIP_RATES[1], MAX_FLIP_RATIO * low):
        return np.ones(len(stream), bool)
    return np.asarray(np.all([states == np.roll(states, lag) for lag in range(1, STABLE_POINTS)], axis=0))


def _compute_code_length(edge_count: int, negative_count: int, width: int) -> float:
    """Return the cost of `edge_count` windows of `width` rows among `negative_count` rows, at a constant edge rate."""
    rate = (edge_count + 0.5) / (width * edge_count + negative_count + 1)
    return -edge_count * math.log(width * rate) - negative_count * math.log1p(-rate)


def _to_mask(values: NDArray[np.bool_]) -> int:
    return int.from_bytes(np.packbits(values).tobytes())
