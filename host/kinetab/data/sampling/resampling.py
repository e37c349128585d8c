"""Sample rate conversion, with an anti-aliasing filter, of a stream that has gaps."""

import math
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from kinetab.data.sampling._interpolation import filter_rows
from kinetab.data.sampling.grid import Chunk

# "sinc" is for waveforms. "linear" never overshoots, so it is for levels. "nearest" is for discrete codes.
type FilterKind = Literal["sinc", "linear", "nearest"]

_SINC_LOBES = 12
_CUTOFF_FRACTION = 0.92  # of the new Nyquist frequency, when decimating
_MAX_CHUNK_ROWS = 1 << 16


@cache
def _build_kernel(kind: FilterKind) -> NDArray[np.float64]:
    """Return one side of the kernel, from its centre to its edge, followed by a zero for interpolation."""
    distance = np.linspace(0, 1, 256 * _SINC_LOBES + 1)
    weights = np.sinc(distance * _SINC_LOBES) * np.i0(7 * np.sqrt(1 - distance**2)) if kind == "sinc" else 1 - distance
    return np.append(weights / weights[0], 0.0)


def is_same_rate(rate_a: float, rate_b: float) -> bool:
    return math.isclose(rate_a, rate_b, rel_tol=1e-7)


def resample_chunks(
    chunks: Iterable[Chunk], rate: float, new_rate: float, delay_seconds: float, kind: FilterKind
) -> Iterator[Chunk]:
    """Yield chunks on a grid at `new_rate` that begins `delay_seconds` before the grid of `chunks`."""
    if is_same_rate(rate, new_rate):
        delay_slots = round(delay_seconds * new_rate)
        yield from (Chunk(chunk.start + delay_slots, chunk.values) for chunk in chunks)
        return
    step, offset = rate / new_rate, -delay_seconds * rate
    sinc_radius = _SINC_LOBES * (step / _CUTOFF_FRACTION if step > 1 else 1)
    radius = {"sinc": sinc_radius, "linear": max(step, 1), "nearest": 0}[kind]
    margin = math.ceil(max(radius, step)) + 2

    def get_output_slot(input_slot: float) -> int:
        return max(0, math.ceil((input_slot - offset) / step - 1e-6))

    def filter_slots(buffer: Chunk, first_slot: int, end_slot: int) -> Iterator[Chunk]:
        for start in range(first_slot, end_slot, _MAX_CHUNK_ROWS):
            output = np.empty((min(_MAX_CHUNK_ROWS, end_slot - start), buffer.values.shape[1]), np.float32)
            filter_rows(buffer.values, buffer.start, start, step, offset, _build_kernel(kind), radius, output)
            yield Chunk(start, output)

    buffer: Chunk | None = None
    next_slot = 0
    for chunk in chunks:
        if buffer and chunk.start - buffer.end > 2 * margin:
            end_slot = get_output_slot(buffer.end + margin)
            yield from filter_slots(buffer, next_slot, end_slot)
            buffer, next_slot = None, end_slot
        if buffer:
            gap = np.full((chunk.start - buffer.end, chunk.values.shape[1]), np.nan, np.float32)
            buffer = Chunk(buffer.start, np.concatenate([buffer.values, gap, chunk.values]))
        else:
            buffer = Chunk(chunk.start, np.ascontiguousarray(chunk.values))
            next_slot = max(next_slot, get_output_slot(chunk.start - margin))
        end_slot = max(next_slot, get_output_slot(buffer.end - margin))
        yield from filter_slots(buffer, next_slot, end_slot)
        consumed_count = max(0, len(buffer.values) - 2 * margin - 1)
        buffer, next_slot = Chunk(buffer.start + consumed_count, buffer.values[consumed_count:]), end_slot
    if buffer:
        yield from filter_slots(buffer, next_slot, round((buffer.end - offset) / step) or 1)
