"""The role of each column of a table: time, label or channel."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import get_channel_key, get_channel_quantity, normalise_name, split_unit
from kinetab.data.errors import NoSamplesError
from kinetab.data.options import SECONDS_PER_UNIT, ReadOptions
from kinetab.data.readers.column_names import (
    LABEL_COLUMNS,
    find_column,
    generate_channel_names,
    get_header_time_unit,
    has_counter_word,
    is_non_channel_header,
    is_packet_counter_header,
    is_time_header,
)
from kinetab.data.readers.tables import Table
from kinetab.data.readers.timestamps import find_epoch_unit, is_timestamp_text
from kinetab.errors import KinetabError, Parameter
from kinetab.formatting import format_names

_MIN_UNNAMED_TIME = 1e8


@dataclass(frozen=True)
class ColumnRoles:
    """Column indices by role, with the names and units of the channels."""

    time: int | None
    date: int | None  # if the date and the time of day are separate columns
    label: int | None
    channels: tuple[int, ...]
    names: tuple[str, ...]
    units: tuple[str, ...]
    unused_headers: tuple[str, ...]
    is_sparse: bool = False  # these channels have values in only some rows, and therefore a rate of their own


def _require_column(table: Table, parameter: Parameter) -> int:
    """Return the index of the column that an option selects by name or by its number, counted from 1."""
    name: str = parameter.value
    headers = [header.casefold() for header in table.headers or ()]
    if name.casefold() in headers:
        return headers.index(name.casefold())
    if (column := find_column(table.headers, [normalise_name(name)])) is not None:
        return column
    if name.isdigit() and 1 <= int(name) <= len(table.is_numeric):
        return int(name) - 1
    raise KinetabError(t"{table.location} has no column for {parameter}; it has {format_names(table.headers or ())}")


def _get_first_cell(table: Table, column: int) -> object:
    return next((cell for cell in table.get_head(column) if cell not in (None, "") and cell == cell), "")


def _has_timestamp_text(table: Table, column: int) -> bool:
    return not table.is_numeric[column] and is_timestamp_text(str(_get_first_cell(table, column)))


def _get_head_numbers(table: Table, column: int) -> NDArray[np.float64]:
    values = np.array(
        [cell for cell in table.get_head(column) if isinstance(cell, float | int | np.number)], np.float64
    )
    return values[np.isfinite(values)]


def _is_counter(table: Table, column: int) -> bool:
    """Return whether a column increases, apart from the few rows at which it may wrap."""
    steps = np.diff(_get_head_numbers(table, column))
    return bool((steps > 0).any() and np.mean(steps >= 0) > 0.9)


def _is_counter_column(table: Table, column: int, header: str, has_axes: bool) -> bool:
    """A counter is known by its name or, beside the axes of a motion sensor, by rising by exactly 1 per row."""
    if has_counter_word(header):
        return _is_counter(table, column)
    name, unit = split_unit(header)
    if not has_axes or unit or get_channel_quantity(name) or get_channel_key(name) in ("x", "y", "z"):
        return False
    steps = np.diff(_get_head_numbers(table, column))
    return len(steps) > 16 and bool(np.mean(steps == 1) > 0.9)


def _check_unnamed_time_column(table: Table, rate: float) -> None:
    """Raise if column 1 increases at a step that does not fit `rate`, so that it may as well be a channel."""
    values = _get_head_numbers(table, 0)
    step = float(np.median(np.diff(values)))
    fits_rate = any(abs(step * rate * SECONDS_PER_UNIT[unit] - 1) < 0.1 for unit in ("s", "ms", "us", "ns"))
    if not (fits_rate or step == 1 or values[0] == 0 or find_epoch_unit(values[0])):
        raise KinetabError(
            t"{table.location} has no header, and column 1 increases by {step:g} per row. "
            t"If it is the time, pass {Parameter('time_column', '1')}; "
            t"if it is a channel, {Parameter('time_column', 'none')}"
        )


def _is_time_like(table: Table, column: int) -> bool:
    """Return whether a column without a header holds Unix times or increases by steady steps."""
    values = _get_head_numbers(table, column)
    steps = np.diff(values)
    if len(steps) and find_epoch_unit(values[0]) and (steps >= 0).mean() > 0.9:
        return True
    has_enough_rows = len(steps) > 8 or (len(steps) > 1 and values[0] == 0)
    return has_enough_rows and bool((steps > 0).all() and np.median(np.abs(steps / np.median(steps) - 1)) < 0.2)


def _find_time_column(table: Table, options: ReadOptions) -> int | None:
    if options.time_column == "none":
        return None
    if options.time_column:
        return _require_column(table, Parameter("time_column", options.time_column))
    headers, columns = table.headers, range(len(table.is_numeric))
    text_columns = [column for column in columns if _has_timestamp_text(table, column)]
    if headers is None:
        if len(columns) == 1 or not _is_time_like(table, 0):
            # In a later column, only large steadily increasing numbers are certain to be times.
            large = (each for each in columns[1:] if _get_head_numbers(table, each)[:1].sum() > _MIN_UNNAMED_TIME)
            return (
                min(text_columns, default=None)
                if text_columns
                else next((each for each in large if _is_time_like(table, each)), None)
            )
        if options.rate and not options.time_unit:
            _check_unnamed_time_column(table, options.rate)
        return 0

    def rank_candidate(column: int) -> tuple[bool, bool, bool, bool]:
        first_cell, name = _get_first_cell(table, column), normalise_name(headers[column])
        is_unix_time = isinstance(first_cell, float) and find_epoch_unit(first_cell)
        has_known_unit = get_header_time_unit(headers[column]) or is_unix_time or column in text_columns
        return first_cell == "", name == "date", not has_known_unit, not name.startswith("time")

    candidates = [column for column in columns if is_time_header(headers[column])] or text_columns
    if not candidates:  # a counter of samples shows which of them were lost
        counters = (column for column in columns if is_packet_counter_header(headers[column]))
        candidates = [
            each
            for each in counters
            if _is_counter(table, each) and np.median(np.diff(_get_head_numbers(table, each))) == 1
        ]
    return min(candidates, key=rank_candidate, default=None)


def assign_column_roles(table: Table, options: ReadOptions) -> ColumnRoles:
    time = _find_time_column(table, options)
    date = find_column(table.headers, ["date"])
    if time is None or date == time or table.is_numeric[time] or len(str(_get_first_cell(table, time))) > 18:
        date = None
    if options.label_column:
        label: int | None = _require_column(table, Parameter("label_column", options.label_column))
    else:
        label = find_column(table.headers, LABEL_COLUMNS)
    columns = [
        column for column, is_numeric in enumerate(table.is_numeric) if is_numeric and column not in (time, label)
    ]
    if table.headers is None:
        columns = [column for column in columns if _get_first_cell(table, column) != ""]
        names, units = generate_channel_names(len(columns)), ("",) * len(columns)
    else:
        has_axes = any(get_channel_key(split_unit(header)[0]) in ("ax", "gx", "x") for header in table.headers)
        requested = {*(options.channels or ()), *options.new_names}
        header_by_column = {
            column: header
            for column in columns
            if (header := table.headers[column]) in requested
            or not (is_non_channel_header(header) or _is_counter_column(table, column, header, has_axes))
        }
        columns, headers = list(header_by_column), list(header_by_column.values())
        name_counts = Counter(split_unit(header)[0] for header in headers)
        names = tuple(header if name_counts[name := split_unit(header)[0]] > 1 else name for header in headers)
        units = tuple(split_unit(header)[1] for header in headers)
    if duplicates := [name for name, count in Counter(names).items() if count > 1]:
        raise KinetabError(f"{table.location} has two columns named {duplicates[0]}; rename one")
    if not names:
        raise NoSamplesError(
            f"{table.location} has no column of sensor readings; it needs at least one numeric channel"
        )
    used_columns = {time, date, label, *columns}
    unused_headers = tuple(
        header for column, header in enumerate(table.headers or ()) if header and column not in used_columns
    )
    return ColumnRoles(time, date, label, tuple(columns), names, units, unused_headers)


def split_by_rate(table: Table, roles: ColumnRoles) -> list[ColumnRoles]:
    """Group the channels by the rows that they fill. A logger leaves a slower sensor's cells empty between samples."""
    indices_by_pattern: dict[bytes, list[int]] = {}
    for index, column in enumerate(roles.channels):
        is_filled = np.array([cell is not None and cell == cell for cell in table.get_head(column)], bool)
        rows = np.flatnonzero(is_filled)
        is_sparse = roles.time is not None and len(rows) > 3 and np.mean(np.diff(rows) > 1) > 0.8
        indices_by_pattern.setdefault(is_filled.tobytes() if is_sparse else b"", []).append(index)
    return [
        replace(
            roles,
            channels=tuple(roles.channels[index] for index in indices),
            names=tuple(roles.names[index] for index in indices),
            units=tuple(roles.units[index] for index in indices),
            is_sparse=bool(pattern),
        )
        for pattern, indices in indices_by_pattern.items()
    ]
