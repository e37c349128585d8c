"""The description of a front end, and running single stages on the host with the runtime's own kernels."""

import importlib
from array import array
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, MISSING
from kinetab.frontend.windows import Feature, generate_default_features
from kinetab.model.layers import Stage
from kinetab_runtime import layout
from kinetab_runtime.recognizer import load_kernel


@dataclass(frozen=True, eq=False)
class FrontEnd:
    """A stage that reads one sensor, and what training needs to know about it."""

    stage: Stage
    names: tuple[str, ...]  # of the output columns
    hop: int  # samples per frame
    # Returns the candidate features for a learner, given one Feature per output column.
    generate_features: Callable[[Sequence[Feature]], Iterable[Feature]] = generate_default_features
    # Returns a stage that computes only the output columns with the given indices.
    prune_stage: Callable[[Collection[int]], Stage] | None = None


class StageInstance:
    """One stage outside an image, with its own memory. One tick of its clock is one frame."""

    def __init__(
        self, stage: Stage, source_width: int, hop: int = 1, max_row_count: int = 1, label_count: int = FULL_SCALE
    ) -> None:
        self._kernel = load_kernel(stage.kind)
        self._data = bytearray(stage.data)
        self._table = table = array("h", bytes(2 * layout.OWN) + stage.words.tobytes())
        table[layout.SOURCE_WIDTH] = source_width
        table[layout.HOP] = hop
        table[layout.FRAME_TICKS] = 1
        table[layout.LABEL_COUNT] = label_count
        check_stage = importlib.import_module(f"kinetab_runtime.checks.{stage.kind}").check_stage
        state_words, work_words, output_size = check_stage(table, self._data, max_row_count)
        # The output column count or, for the last stage of a layer, the maximum event count per call.
        self.output_size: int = output_size
        table[layout.TARGET_WIDTH] = min(output_size, FULL_SCALE)
        self.state, self._work = np.zeros(state_words, np.int32), np.zeros(work_words, np.int16)

    def create_bus(self) -> NDArray[np.int32]:
        """Return a bus for the last stage of a layer: one layer's status, then a queue for one call's events."""
        queue_offset = layout.STATUS_OFFSET + layout.STATUS_WORDS
        bus = np.zeros(queue_offset + self.output_size * layout.EVENT_WORDS, np.int32)
        bus[layout.QUEUE_OFFSET] = queue_offset
        return bus

    def run_kernel(self, source: NDArray[np.int16], target: NDArray[np.int16], bus: NDArray[np.int32]) -> None:
        """Process the rows of `source`. An empty `source` marks the end of the stream."""
        buffers = (self.state, self._work, np.ascontiguousarray(source), target, bus)
        views: list[Any] = [buffer.reshape(-1).data for buffer in buffers]
        state, work, source_view, target_view, bus_view = views
        self._kernel(self._table, self._data, state, work, source_view, target_view, bus_view, len(source) or -1)


def run_stage(stage: Stage, rows: NDArray[np.int16], hop: int = 1) -> NDArray[np.int16]:
    """Return the output of a front end (pass its `hop`) or of a middle stage, starting from a reset state."""
    instance = StageInstance(stage, rows.shape[1], hop)
    output = np.zeros((len(rows) // hop, instance.output_size), np.int16)
    if len(output):
        instance.run_kernel(rows, output, np.zeros(0, np.int32))
    return output


def run_front_ends(front_ends: Sequence[FrontEnd], counts: Sequence[NDArray[np.int16]]) -> NDArray[np.int16]:
    """Return a layer's frames, given the counts of every sensor."""
    return stack_frames([run_stage(front.stage, counts[front.stage.sensor or 0], front.hop) for front in front_ends])


def stack_frames(outputs: Sequence[NDArray[np.int16]]) -> NDArray[np.int16]:
    """Join the columns of several front ends. A sensor that ends early is padded with MISSING."""
    if len(outputs) == 1:
        return outputs[0]
    frame_count = max(map(len, outputs))
    return np.hstack(
        [np.pad(rows, ((0, frame_count - len(rows)), (0, 0)), constant_values=MISSING) for rows in outputs]
    )
