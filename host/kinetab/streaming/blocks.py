"""Assembles each sensor's counts into the blocks that a recogniser takes, on the host or on a board."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING
from kinetab.model.model import Model

type BlockBatch = NDArray[np.int16] | int
"""Blocks with one row per step, or a number of steps to skip."""

# Up to this many consecutive steps of missing values are fed, so that timers keep running. The rest are skipped.
MAX_MISSING_STEPS = 4096
MAX_STEPS_PER_BATCH = 8192


class BlockAssembler:
    """Buffers rows until every sensor has a complete step. The blocks do not depend on how the rows were split."""

    def __init__(self, model: Model) -> None:
        self._rows_per_step = [sensor.rows_per_step for sensor in model.image.sensors]
        self._buffers = [np.zeros((0, len(sensor.channels)), np.int16) for sensor in model.sensors]
        self._missing_step_count = 0  # consecutive steps with no value, up to the last one yielded

    def add_rows(self, counts: Sequence[NDArray[np.int16] | None]) -> Iterator[BlockBatch]:
        """Buffer the next rows of each sensor, and yield the blocks that are complete."""
        for index, rows in enumerate(counts):
            if rows is not None:
                buffer = self._buffers[index]
                self._buffers[index] = np.concatenate([buffer, rows]) if len(buffer) else rows
        while True:
            pairs = list(zip(self._buffers, self._rows_per_step, strict=True))
            step_count = min(MAX_STEPS_PER_BATCH, *(len(buffer) // size for buffer, size in pairs))
            if not step_count:
                return
            parts = [buffer[: step_count * size].reshape(step_count, -1) for buffer, size in pairs]
            self._buffers = [buffer[step_count * size :] for buffer, size in pairs]
            yield from self._skip_long_gaps(parts[0] if len(parts) == 1 else np.hstack(parts))

    def count_required_rows(self) -> list[int]:
        """Return how many more rows of each sensor the next step needs."""
        return [size - len(buffer) for buffer, size in zip(self._buffers, self._rows_per_step, strict=True)]

    def add_gap(self, row_counts: Sequence[int]) -> Iterator[BlockBatch]:
        """Add `row_counts` missing rows, one count per sensor, in time that does not depend on their number."""
        rows_per_step = np.array(self._rows_per_step, object)  # Python integers, since a gap may be of any length
        fed_counts = np.minimum(np.array(row_counts, object), (MAX_MISSING_STEPS + 2) * rows_per_step)
        yield from self._add_missing_rows(fed_counts)
        remaining_counts = np.array(row_counts, object) - fed_counts
        skipped_steps = int(min(remaining_counts // rows_per_step))
        if skipped_steps:
            yield skipped_steps
        yield from self._add_missing_rows(remaining_counts - skipped_steps * rows_per_step)

    def flush(self) -> Iterator[BlockBatch]:
        """Pad the buffered rows to complete steps, and yield those."""
        pairs = list(zip(self._buffers, self._rows_per_step, strict=True))
        step_count = max(math.ceil(len(buffer) / size) for buffer, size in pairs)
        yield from self._add_missing_rows(step_count * size - len(buffer) for buffer, size in pairs)

    def _add_missing_rows(self, row_counts: Iterable[int]) -> Iterator[BlockBatch]:
        pairs = zip(row_counts, self._buffers, strict=True)
        return self.add_rows([np.full((count, buffer.shape[1]), MISSING, np.int16) for count, buffer in pairs])

    def _skip_long_gaps(self, blocks: NDArray[np.int16]) -> Iterator[BlockBatch]:
        """Yield `blocks`, with the steps of a gap after its first MAX_MISSING_STEPS replaced by their number."""
        if (blocks[:, 0] != MISSING).all():
            self._missing_step_count = 0
            yield blocks
            return
        indices = np.arange(len(blocks))
        is_present = (blocks != MISSING).any(axis=1)
        gap_lengths = indices - np.maximum.accumulate(np.where(is_present, indices, -1 - self._missing_step_count))
        self._missing_step_count = int(gap_lengths[-1])
        is_skipped = gap_lengths > MAX_MISSING_STEPS
        edges = [0, *(np.flatnonzero(np.diff(is_skipped)) + 1).tolist(), len(blocks)]
        for start, stop in pairwise(edges):
            yield stop - start if is_skipped[start] else blocks[start:stop]


def assemble_blocks(model: Model, counts: Sequence[NDArray[np.int16]]) -> Iterator[BlockBatch]:
    """Yield the blocks of a complete recording, given the counts of each sensor."""
    assembler = BlockAssembler(model)
    yield from assembler.add_rows(counts)
    yield from assembler.flush()
