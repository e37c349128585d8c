"""Replacement of the values that loggers write in place of a measurement."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.data.gravity import GravityEstimate, find_acceleration_axes
from kinetab.data.sampling.grid import Values
from kinetab.data.types import Finding

_SENTINELS = frozenset(
    float(np.float32(value))
    for value in (-999, -999.9, 9999, -9999, 99999, -99999, 999999, -999999, 32767, -32767, -32768, 65535)
) | {2.0**31, -(2.0**31), 2.0**32, float(np.finfo(np.float32).max), float(np.finfo(np.float32).min)}
_MIN_SENTINEL_RATIO = 8  # to every other value; a sensor that clips also has values near its limit


class InvalidValueFilter:
    """Sets infinities, sentinel values and a sleeping accelerometer's rows of zeros to NaN, batch by batch."""

    def __init__(self, channel_keys: Sequence[str]) -> None:
        self._axes = find_acceleration_axes(channel_keys)
        self._has_gravity: bool | None = None
        self._counts: Counter[str] = Counter()

    def filter_column(self, column: NDArray[np.float32]) -> NDArray[np.float32]:
        extremes = {float(np.fmin.reduce(column)), float(np.fmax.reduce(column))}
        if not extremes.isdisjoint((np.inf, -np.inf)):
            return self.filter_column(np.where(np.isinf(column), np.float32(np.nan), column))
        if sentinels := extremes & _SENTINELS:
            is_sentinel = np.isin(column, list(_SENTINELS))
            max_other = np.fmax.reduce(np.abs(column[~is_sentinel]), initial=0.0)
            if 0 < max_other < min(map(abs, sentinels)) / _MIN_SENTINEL_RATIO:
                self._counts[f"values of {max(sentinels, key=abs):.10g}"] += int(is_sentinel.sum())
                return np.where(is_sentinel, np.float32(np.nan), column)
        return column

    def filter_rows(self, values: Values) -> None:
        """Modify `values` in place. An accelerometer that otherwise measures gravity does not stay at exactly zero."""
        if self._axes is None:
            return
        if self._has_gravity is None and (head := values[:4096, self._axes]).any():
            self._has_gravity = GravityEstimate(head).unit is not None
        if self._has_gravity:
            rows = np.flatnonzero(values[:, self._axes[2]] == 0)
            rows = rows[~values[rows].any(axis=1)]
            is_consecutive = np.diff(rows) == 1
            rows = np.union1d(rows[:-1][is_consecutive], rows[1:][is_consecutive])
            values[rows] = np.nan
            self._counts["rows of zeros"] += len(rows)

    def list_findings(self) -> Iterator[Finding]:
        return (Finding("note", f"{name} were read as missing") for name in +self._counts)
