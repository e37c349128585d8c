"""Conversion of timestamped samples to a uniform grid, as they are read.

A slot is one sample period of the grid. A position is a time in slots, and may be fractional.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.data.errors import TimeRestartError
from kinetab.data.sampling._interpolation import fill_grid
from kinetab.errors import KinetabError, Parameter

_COMMON_RATES = (
    *(1, 2, 4, 5, 8, 10, 12.5, 16, 20, 25, 26, 30, 32, 40, 50, 52, 60, 62.5, 64, 80, 100, 104, 119, 125, 128),
    *(200, 208, 250, 256, 400, 416, 500, 512, 800, 1000, 8000, 11025, 16000, 22050, 44100, 48000),
    *(1 / seconds for seconds in (2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600)),
)
_MAX_ROUNDING_SLOTS = 0.3  # between the written timestamp of a uniformly taken sample and its slot
_MAX_LATE_SLOTS = 8  # by which a row may be out of order
_MAX_BURST_PAUSE_SECONDS = 0.05  # for which a phone may buffer samples
_MAX_TIED_ROWS = 1 << 16
_MAX_FILLED_GAP_SLOTS = 64  # a longer gap ends a chunk; a shorter one is filled with NaN

type Times = NDArray[np.float64]
type Values = NDArray[np.float32]


class Chunk(NamedTuple):
    """Consecutive slots of a grid. Slots that no chunk covers are missing."""

    start: int
    values: Values

    @property
    def end(self) -> int:
        return self.start + len(self.values)


@dataclass(frozen=True)
class SampleGrid:
    rate: float
    is_uniform: bool  # the samples were taken on this grid
    max_step: float  # the largest distance between two samples, in slots, that is not a gap


def create_constant_time_error(location: str) -> KinetabError:
    return KinetabError(
        t"{location}: the time column is constant; pass {Parameter('time_column', 'none')} and {Parameter('rate')}"
    )


def _round_rate(rate: float, digit_count: int) -> tuple[float, float]:
    """Return two candidates: the rate, and the rate of the period, rounded to `digit_count` significant digits."""
    by_rate, by_period = float(f"{rate:.{digit_count}g}"), 1 / float(f"{1 / rate:.{digit_count}g}")
    return (by_rate, by_period) if rate >= 1 else (by_period, by_rate)


def _measure_rate(unique_times: Times, row_counts: NDArray[np.intp]) -> float:
    """Return the mean rate outside gaps. `row_counts` gives the number of rows at each of `unique_times`."""
    steps, row_counts = np.diff(unique_times), row_counts[:-1]
    is_typical = np.abs(steps / np.quantile(steps, 0.5, method="lower") - 1) < 0.5
    if is_typical.mean() < 0.7:
        is_typical = steps <= 3 * np.quantile(steps, 0.9, method="lower")
    if np.median(row_counts) > 1 and len(steps) > 2:
        is_typical[0] = False  # the first tick of a coarse clock began before the recording
    return float(row_counts[is_typical].sum() / steps[is_typical].sum())


def estimate_grid(times: Times, requested_rate: float | None) -> SampleGrid:
    """Estimate the grid from a recording's first `times`. Irregular samples get a round rate near their mean."""
    unique_times, row_counts = np.unique(times, return_counts=True)
    if len(unique_times) < 2:
        return SampleGrid(requested_rate or 1.0, True, 1.5)
    measured = _measure_rate(unique_times, row_counts)

    def compute_max_error(rate: float) -> float:
        positions = (unique_times - unique_times[0]) * rate
        return float(np.abs(positions - np.rint(positions)).max())

    nearest = float(min(_COMMON_RATES, key=lambda rate: abs(math.log(rate / measured))))
    rounded = [rate for digit_count in range(2, 6) for rate in _round_rate(measured, digit_count)]
    exact = [rate for rate in (nearest, *rounded) if abs(rate / measured - 1) < 0.01 and compute_max_error(rate) < 1e-3]
    if requested_rate and abs(requested_rate / measured - 1) < 0.05:
        rate = requested_rate
    elif exact:
        rate = exact[0]
    elif abs(nearest / measured - 1) < (0.02 if measured >= 1 else 0.15):
        rate = nearest
    else:
        default = min(rate for rate in _COMMON_RATES if rate > measured) if 1 / 3600 < measured < 1 else rounded[0]
        rate = next((rate for rate in rounded[:4] if compute_max_error(rate) < _MAX_ROUNDING_SLOTS), float(default))
    if compute_max_error(rate) < _MAX_ROUNDING_SLOTS and np.median(row_counts) == 1:
        return SampleGrid(rate, True, 1.7)
    long_step = float(np.quantile(np.diff(unique_times) * rate / row_counts[:-1], 0.9, method="lower"))
    return SampleGrid(rate, False, max(2.5, _MAX_BURST_PAUSE_SECONDS * rate, 4 * long_step))


def _sort_batches(
    batches: Iterable[tuple[Times, Values]], grid: SampleGrid, location: str
) -> Iterator[tuple[Times, Values]]:
    """Yield (positions, values), with slightly late rows sorted and rows of equal time spread out."""
    pending: tuple[Times, Values] | None = None
    for times, values in batches:
        positions = times * grid.rate
        if pending:
            positions, values = np.concatenate([pending[0], positions]), np.concatenate([pending[1], values])
        if (positions[1:] < positions[:-1]).any():
            running_max = np.maximum.accumulate(positions)
            if late_row := int(np.argmax(running_max - positions > _MAX_LATE_SLOTS)):
                raise TimeRestartError(
                    f"{location}: time goes back from {running_max[late_row] / grid.rate:.10g} s to "
                    f"{positions[late_row] / grid.rate:.10g} s, counted from the first row; "
                    "if the clock restarted, save each take as a separate file; if the rows are shuffled, sort them"
                )
            order = np.argsort(positions, kind="stable")
            positions, values = positions[order], values[order]
        final_count = int(np.searchsorted(positions, positions[-1] - _MAX_LATE_SLOTS))
        if len(positions) - final_count > _MAX_TIED_ROWS:
            raise create_constant_time_error(location)
        pending = positions[final_count:], values[final_count:]
        if final_count:
            yield _spread_ties(positions[:final_count], positions[final_count], grid), values[:final_count]
    if pending:
        yield _spread_ties(pending[0], math.inf, grid), pending[1]


def _spread_ties(positions: Times, next_position: float, grid: SampleGrid) -> Times:
    """Space the rows that share a position evenly up to the following position."""
    if grid.is_uniform or not (positions[1:] == positions[:-1]).any():
        return positions
    unique_positions, first_rows, row_counts = np.unique(positions, return_index=True, return_counts=True)
    spacing = np.diff(unique_positions, append=next_position) / row_counts
    spacing[spacing > grid.max_step] = 1.0
    ranks = np.arange(len(positions)) - np.repeat(first_rows, row_counts)
    return np.asarray(positions + ranks * np.repeat(spacing, row_counts))


def convert_to_grid(batches: Iterable[tuple[Times, Values]], grid: SampleGrid, location: str) -> Iterator[Chunk]:
    """Yield the chunks of the grid whose slot 0 is at time 0. Only irregular samples are interpolated."""
    pending: tuple[Times, Values] | None = None
    next_slot = 0
    for positions, values in _sort_batches(batches, grid, location):
        slots = np.rint(positions)
        tolerance = _MAX_ROUNDING_SLOTS if grid.is_uniform else 1e-3
        positions = np.where(np.abs(positions - slots) < tolerance, slots, positions)
        if pending:
            positions, values = np.concatenate([pending[0], positions]), np.concatenate([pending[1], values])
        if not positions[-1] < 2**52:
            raise KinetabError(f"{location}: time jumps by {positions[-1] / grid.rate:.3g} s; correct that row")
        end_slot = max(next_slot, math.floor(positions[-1] - 0.5))  # later slots can still receive samples
        yield from _fill_slots(positions, values, next_slot, end_slot, grid)
        first_pending = max(0, int(np.searchsorted(positions, end_slot - 0.5)) - 1)
        pending, next_slot = (positions[first_pending:], values[first_pending:]), end_slot
    if pending:
        yield from _fill_slots(*pending, next_slot, math.floor(pending[0][-1] + 0.5) + 1, grid)


def _fill_slots(positions: Times, values: Values, first_slot: int, end_slot: int, grid: SampleGrid) -> Iterator[Chunk]:
    steps = np.diff(positions)
    after_gaps = np.flatnonzero(steps > max(_MAX_FILLED_GAP_SLOTS, grid.max_step)) + 1
    for low, high in pairwise([0, *after_gaps.tolist(), len(positions)]):
        start = max(first_slot, math.floor(positions[low] + 0.5))
        stop = min(end_slot, math.floor(positions[high - 1] + 0.5) + 1)
        if start >= stop:
            continue
        if positions[low].is_integer() and (steps[low : high - 1] == 1).all():
            first_row = low + start - int(positions[low])
            yield Chunk(start, values[first_row : first_row + stop - start])
        else:
            output = np.empty((stop - start, values.shape[1]), np.float32)
            # Rows slower than 1 Hz are separate measurements, often of discrete states, and are not interpolated.
            fill_grid(positions[low:high], values[low:high], start, grid.max_step, grid.rate >= 1, output)
            yield Chunk(start, output)
