"""Runs an image on a stream of samples. Nothing is allocated after construction."""

import sys
from array import array
from collections.abc import Callable
from typing import TypeAlias

from kinetab_runtime.image_types import Image, allocate_zeros
from kinetab_runtime.kernels.types import I16, KernelFunction
from kinetab_runtime.layout import (
    CLOCK_MASK,
    EVENT_COUNT,
    EVENT_WORDS,
    NOW,
    QUEUE_OFFSET,
    STATUS_CLIP_LABEL,
    STATUS_OFFSET,
    STATUS_WORDS,
    TARGET_AT,
    TARGET_WIDTH,
)

# A stage's kernel and its arguments: run, table, data, state, work, source, target, and the number of source rows
# per step, which is 0 for a stage that takes the rows that the previous stage returns.
KernelCall: TypeAlias = tuple[
    KernelFunction, "array[int]", bytearray, "array[int]", "array[int]", "array[int]", "array[int]", int
]


def load_kernel(kind: str) -> KernelFunction:
    """Return the kernel of a stage kind: the installed build on a board, and the Cython build on the host."""
    if sys.implementation.name == "cpython":
        from kinetab_runtime.compiled import load_compiled_kernel

        return load_compiled_kernel(kind)
    run: KernelFunction = __import__("kinetab_runtime.kernels." + kind, None, None, ("run",)).run
    return run


class Recognizer:
    """Fill `block` with one step of samples, call `step()`, and read that many events with `event()`.

    A block holds each sensor's rows in turn, as 16-bit counts; -32768 marks a missing value.
    """

    def __init__(self, image: Image, load: Callable[[str], KernelFunction] = load_kernel) -> None:
        self.image = image
        self.block = allocate_zeros("h", image.block_words)
        self.bus = allocate_zeros("i", image.bus_words)
        self.bus[QUEUE_OFFSET] = STATUS_OFFSET + len(image.layers) * STATUS_WORDS
        self._step_ticks = image.step_ticks
        self.calls: list[KernelCall] = []
        for layer in image.layers:
            target = self.block
            row_count = layer.max_frames_per_step
            for stage in layer.stages:
                source = target
                if stage.sensor < len(image.sensors):
                    source = self.block
                    row_count = image.sensors[stage.sensor].rows_per_step
                if not stage.table[TARGET_AT]:  # later front ends write into the first one's rows
                    target = allocate_zeros("h", stage.table[TARGET_WIDTH] * layer.max_frames_per_step)
                state = allocate_zeros("i", stage.state_words)
                work = allocate_zeros("h", stage.work_words)
                self.calls.append((load(stage.kind), stage.table, stage.data, state, work, source, target, row_count))
                row_count = 0

    def step(self) -> int:
        """Consume `block`, and return the number of new events."""
        bus = self.bus
        bus[EVENT_COUNT] = output_count = 0
        bus[NOW] = (bus[NOW] + self._step_ticks) & CLOCK_MASK
        for run, table, data, state, work, source, target, row_count in self.calls:
            output_count = run(table, data, state, work, source, target, bus, row_count or output_count)
        return bus[EVENT_COUNT]

    def event(self, index: int, field: int) -> int:
        """Return a `field` (an EVENT_ constant of `layout`) of event `index` of the last step or flush."""
        return self.bus[self.bus[QUEUE_OFFSET] + index * EVENT_WORDS + field]

    def flush(self) -> int:
        """Emit pending events at the end of a stream, and return their number. Clears all state but the clock."""
        bus = self.bus
        bus[EVENT_COUNT] = 0
        for offset in range(STATUS_OFFSET + STATUS_CLIP_LABEL, bus[QUEUE_OFFSET], STATUS_WORDS):
            bus[offset] = 0
        for run, table, data, state, work, source, target, _row_count in self.calls:
            run(table, data, state, work, source, target, bus, -1)
            _clear_array(state)
            _clear_array(work)
        for offset in range(STATUS_OFFSET, bus[QUEUE_OFFSET]):
            if (offset - STATUS_OFFSET) % STATUS_WORDS != STATUS_CLIP_LABEL:
                bus[offset] = 0
        return bus[EVENT_COUNT]

    def skip(self, steps: int) -> int:
        """Flush, advance the clock over a gap of `steps` steps, and return the number of events."""
        event_count = self.flush()
        self.bus[NOW] = (self.bus[NOW] + steps * self._step_ticks) & CLOCK_MASK
        return event_count

    def reset(self) -> None:
        """Start a new stream at time zero, discarding pending events."""
        self.flush()
        self.bus[NOW] = self.bus[EVENT_COUNT] = 0

    def self_test(self) -> bool:
        """Return whether these kernels give the outputs that the host's gave. Resets the recogniser."""
        from kinetab_runtime.self_test import compute_self_test_checksum

        return compute_self_test_checksum(self) == self.image.self_test_checksum


def _clear_array(values: I16) -> None:
    for index in range(len(values)):
        values[index] = 0
