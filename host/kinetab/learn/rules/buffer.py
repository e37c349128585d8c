"""The bounded part of the stream that a learner keeps, and its concatenation into arrays."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.clauses import MAX_MARGIN, ChainLayout, Episode, PackedRows, pack_rows, pad_rows

SEGMENT_LENGTH = 1000  # time points handled at once


class Segment(NamedTuple):
    """Consecutive points of one episode."""

    rows: PackedRows
    after: NDArray[np.bool_]  # the annotation that follows each row; with several fluents, one column for each
    before: bool  # the annotation at the first row
    position: int = 0  # of the first row in the stream's time; the episodes of one file share positions
    continues: bool = False  # the previous segment ends just before this one


def split_segments(episode: Episode, batch: int, position: int = 0) -> Iterator[Segment]:
    length = batch * max(1, SEGMENT_LENGTH // batch)
    for first in range(0, len(episode.holds) - 1, length):
        after = np.array(episode.holds[first + 1 : first + 1 + length], bool)
        rows, before = pack_rows(episode.truth[first : first + len(after)]), first > 0 and episode.holds[first].any()
        yield Segment(rows, after, bool(before), position + first, first > 0)


def evict_segments(segments: list[Segment], max_points: int) -> None:
    """Remove the oldest segments until `max_points` remain, sparing those with a change while they are the minority."""
    while sum(len(segment.rows) for segment in segments) > max_points and len(segments) > 1:
        constant = [index for index, segment in enumerate(segments) if (segment.after == segment.after[0]).all()]
        index = constant[0] if 2 * len(constant) > len(segments) else 0
        del segments[index]
        if index < len(segments):
            segments[index] = segments[index]._replace(continues=False)


class BufferedStream:
    """Concatenated segments. Row t decides the annotation `after[t]`, and `before[t]` is the annotation at row t."""

    def __init__(self, segments: Sequence[Segment], word_count: int) -> None:
        self.rows = np.concatenate([pad_rows(segment.rows, word_count) for segment in segments])
        self.after = np.concatenate([segment.after for segment in segments])
        self.positions = np.concatenate([segment.position + np.arange(len(segment.rows)) for segment in segments])
        offsets = np.cumsum([0, *(len(segment.rows) for segment in segments[:-1])])
        self.layout = ChainLayout.from_offsets(len(self.rows), offsets[[not segment.continues for segment in segments]])
        self.layout.reset_margins[offsets[[segment.before for segment in segments]]] = MAX_MARGIN

    def __len__(self) -> int:
        return len(self.rows)

    @cached_property
    def run_indices(self) -> NDArray[np.intp]:
        return np.cumsum(self.layout.is_first)

    @cached_property
    def before(self) -> NDArray[np.bool_]:
        return self.shift_states(self.after)

    def shift_states(self, after: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Convert the state after each row to the state at each row."""
        return np.where(self.layout.is_first, self.layout.reset_margins > 0, np.roll(after, 1))
