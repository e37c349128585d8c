"""Streams that have no single sample rate: logs of changes, and files whose rate changes."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from kinetab.data.sampling.grid import Chunk, SampleGrid, Times, Values
from kinetab.errors import KinetabError

_MAX_CHUNK_ROWS = 1 << 16
_MAX_HELD_VALUES = 1 << 27  # between two rows
_RATE_WINDOW_ROWS = 64
_MAX_RATE_RATIO = 1.5
_MIN_CHECKED_RATE = 5  # slower logs are irregular by nature


def is_change_log(times: Times, values: Values, grid: SampleGrid) -> bool:
    """Return whether rows seem to be written only on a change: values recur, but never in consecutive rows."""
    if grid.rate > 10 or len(times) < 12 or not values.size:
        return False
    steps = np.diff(times)
    pauses = steps[steps > 3 * np.median(steps)]
    if len(pauses) < 3 or pauses.sum() < 0.3 * steps.sum():
        return False
    repeat_fraction = (values[1:] == values[:-1]).all(axis=1).mean()
    return bool(repeat_fraction < 0.02 and len(np.unique(values, axis=0)) * 2 < len(values))


def hold_values(batches: Iterable[tuple[Times, Values]], rate: float, location: str) -> Iterator[Chunk]:
    """Yield a grid at `rate` in which every slot has the values of the latest row."""
    previous: tuple[Times, Values] | None = None
    for times, values in batches:
        slots = np.rint(times * rate)
        if previous:
            slots, values = np.concatenate([previous[0], slots]), np.concatenate([previous[1], values])
        steps = np.diff(slots)
        if (steps < 0).any() or steps.max(initial=0) * values.shape[1] > _MAX_HELD_VALUES:
            raise KinetabError(f"{location}: time goes back or jumps; sort the rows by time, or correct that row")
        for start in range(int(slots[0]), int(slots[-1]), _MAX_CHUNK_ROWS):
            chunk_slots = np.arange(start, min(start + _MAX_CHUNK_ROWS, slots[-1]))
            yield Chunk(start, values[np.searchsorted(slots, chunk_slots, side="right") - 1])
        previous = slots[-1:], values[-1:]
    if previous:
        yield Chunk(int(previous[0][0]), previous[1])


def find_rate_change(times: Times, rate: float) -> tuple[float, float] | None:
    """Return the time and the rate of the first run of evenly spaced rows whose rate is far from `rate`."""
    if rate < _MIN_CHECKED_RATE:
        return None
    edges = times[::_RATE_WINDOW_ROWS]
    mean_steps = np.diff(edges) / _RATE_WINDOW_ROWS
    is_different = (mean_steps * rate > _MAX_RATE_RATIO) | (mean_steps * rate * _MAX_RATE_RATIO < 1)
    for window in np.flatnonzero(is_different & (mean_steps > 0)):
        steps = np.diff(times[window * _RATE_WINDOW_ROWS :][: _RATE_WINDOW_ROWS + 1])
        if np.mean(np.abs(steps / mean_steps[window] - 1) < 0.25) > 0.9:
            return float(edges[window]), float(f"{1 / mean_steps[window]:.3g}")
    return None


def create_variable_rate_grid(grid: SampleGrid, rate: float | None) -> SampleGrid:
    """Return a grid at `rate` that interpolates the slower parts of a file, down to 4 Hz, and averages the faster."""
    rate = rate or grid.rate
    return SampleGrid(rate, False, max(2.5 * math.ceil(rate / grid.rate), 0.25 * rate))
