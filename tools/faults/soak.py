"""Plays a recording in a loop on the host build, across the wraparound of the runtime's clock."""

import gc
import math
import sys
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.model.model import Model
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime.layout import CLOCK_MASK

WARM_UP_LAPS = 3


@dataclass(frozen=True)
class SoakResult:
    days: float
    events: int
    wrong_laps: int  # repetitions whose events differ from those of the last warm-up repetition
    objects_gained: int


def _count_allocations() -> int:
    gc.collect()  # which also empties the interpreter's free lists
    return sys.getallocatedblocks()


def run_soak_test(model: Model, lap: NDArray[np.int16], days: float) -> SoakResult:
    """Repeat the blocks in `lap` for `days`, with no flush in between. The clock wraps halfway through."""
    lap_count = math.ceil(days * 86400 / (len(lap) * model.step))
    recognizer = BlockRecognizer(model)
    list(
        recognizer.feed_blocks(
            [(CLOCK_MASK + 1) // model.image.step_ticks - len(lap) * (WARM_UP_LAPS + lap_count // 2) - 7]
        )
    )

    def play_lap() -> list[tuple[int, ...]]:
        start_ticks = recognizer.ticks
        return [
            record._replace(
                start=(record.decided - record.start) & CLOCK_MASK,
                end=(record.decided - record.end) & CLOCK_MASK,
                decided=record.decided - start_ticks,
            )
            for record in recognizer.feed_blocks([lap])
        ]

    for _ in range(WARM_UP_LAPS):
        expected = play_lap()
    allocation_count = _count_allocations()
    wrong_lap_count = sum(play_lap() != expected for _ in range(lap_count))
    return SoakResult(
        float(lap_count * len(lap) * model.step / 86400),
        lap_count * len(expected),
        wrong_lap_count,
        _count_allocations() - allocation_count,
    )
