"""Tables that hold several recordings or sensors: by subject or take, by device, and in long format.

Such a table is read into memory and split into plain tables.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import clean_text, get_channel_key, normalise_name
from kinetab.data.options import ReadOptions
from kinetab.data.readers.column_names import (
    DEVICE_COLUMNS,
    KEY_COLUMNS,
    RECORDING_COLUMNS,
    SUBJECT_COLUMNS,
    find_column,
)
from kinetab.data.readers.columns import ColumnRoles, assign_column_roles
from kinetab.data.readers.table_source import TimeColumnReader
from kinetab.data.readers.tables import MAX_COLUMNS, NUMPY_TYPES, ArrayTable, ColumnType, Table
from kinetab.data.sampling.grid import Times
from kinetab.errors import KinetabError

type RowIndices = NDArray[np.intp]
_MAX_INTERLEAVED_RUN_ROWS = 32
_MAX_NUMBERED_DEVICES = 8
_VALUE_COLUMNS = ("value", "val", "values", "reading", "data", "measurement")


def _read_columns(table: Table, types: dict[int, ColumnType]) -> list[NDArray[Any]]:
    batches = list(table.read_batches(types))
    return [
        np.concatenate([np.empty(0, NUMPY_TYPES[type_]), *(batch.columns[column] for batch in batches)])
        for column, type_ in types.items()
    ]


def _read_table(table: Table, roles: ColumnRoles, key_columns: Sequence[int]) -> list[NDArray[Any]]:
    """Read every column. Those in `key_columns` are text even if they hold numbers."""
    types: dict[int, ColumnType] = dict.fromkeys(range(len(table.is_numeric)), "text")
    types |= dict.fromkeys((column for column in roles.channels if column not in key_columns), "float32")
    if roles.time is not None and table.is_numeric[roles.time]:
        types[roles.time] = "time"
    return _read_columns(table, types)


def _read_times(table: Table, roles: ColumnRoles, options: ReadOptions) -> Times:
    reader = TimeColumnReader(table, roles, options)
    return np.concatenate([np.empty(0), *map(reader.extract_times, table.read_batches(reader.types))])


def _group_rows[K](keys: Iterable[K]) -> dict[K, RowIndices]:
    """Return the rows of each distinct key, in order of first occurrence."""
    codes: dict[K, int] = {}
    row_codes = np.fromiter((codes.setdefault(key, len(codes)) for key in keys), np.intp)
    groups = np.split(np.argsort(row_codes, kind="stable"), np.cumsum(np.bincount(row_codes))[:-1])
    return dict(zip(codes, groups, strict=False))


def _select_rows(table: Table, columns: Sequence[NDArray[Any]], rows: RowIndices, part_name: str) -> ArrayTable:
    part = ArrayTable(f"{table.location} ({part_name})", table.headers, [column[rows] for column in columns])
    part.logger, part.preamble_rate, part.findings = table.logger, table.preamble_rate, list(table.findings)
    return part


def split_by_recording(table: Table, options: ReadOptions) -> list[tuple[str, str | None, Table]]:
    """Return (name, subject, rows) for each combination of values in the subject and recording columns, if any."""
    subject_column, take_column = (find_column(table.headers, names) for names in (SUBJECT_COLUMNS, RECORDING_COLUMNS))
    key_columns = [column for column in (subject_column, take_column) if column is not None]
    if not key_columns:
        return []
    columns = _read_table(table, assign_column_roles(table, options), key_columns)
    return [
        (
            name := clean_text("-".join(key)),
            None if subject_column is None else clean_text(key[0]) or None,
            _select_rows(table, columns, rows, name),
        )
        for key, rows in _group_rows(zip(*(columns[column] for column in key_columns), strict=True)).items()
    ]


def split_at_restarts(table: Table, options: ReadOptions) -> list[Table]:
    """Return the takes of a table whose time returns to its first value at the start of each take."""
    roles = assign_column_roles(table, options)
    times = _read_times(table, roles, options)
    times -= np.nanmin(times)
    restart_rows = np.flatnonzero(times[1:] < 0.1 * times[:-1]) + 1
    columns = _read_table(table, roles, ())
    takes = np.split(np.arange(len(times)), restart_rows)
    return [_select_rows(table, columns, rows, f"take {index + 1}") for index, rows in enumerate(takes)]


def _list_key_candidates(table: Table, roles: ColumnRoles) -> list[int]:
    """Return the columns that may name each row's device or variable, by their header or their alternating text."""
    candidates = []
    for column, is_numeric in enumerate(table.is_numeric):
        name = normalise_name(table.headers[column]) if table.headers else ""
        if column in (roles.time, roles.date, roles.label) or name in (*SUBJECT_COLUMNS, *RECORDING_COLUMNS):
            continue
        is_named = name in (*DEVICE_COLUMNS, *KEY_COLUMNS, "id")
        if is_numeric and not is_named:
            continue
        cells = np.array(table.get_head(column), object)
        is_alternating = len(cells) > 8 and np.mean(cells[1:] != cells[:-1]) > 0.8 and len(set(cells)) * 4 < len(cells)
        if is_numeric:  # a column named `sensor` may also be a channel, but then it takes more values
            is_candidate = name in DEVICE_COLUMNS or (is_alternating and len(set(cells)) <= _MAX_NUMBERED_DEVICES)
        else:
            is_candidate = is_named or (is_alternating and not name.startswith("unit"))
        candidates += [column] * bool(is_candidate)
    return candidates


def _is_key_column(table: Table, roles: ColumnRoles, options: ReadOptions, column: int) -> bool:
    """Return whether the rows with different values in `column` cover the same time."""
    (keys,) = _read_columns(table, {column: "text"})
    change_rows = np.flatnonzero(keys[1:] != keys[:-1]) + 1
    distinct_keys = set(keys[change_rows]) | set(keys[:1])
    if len(distinct_keys) < 2 or "" in distinct_keys or len(distinct_keys) * 2 > len(keys):
        return False
    if len(change_rows) * _MAX_INTERLEAVED_RUN_ROWS > len(keys) and len(change_rows) >= 2 * len(distinct_keys):
        return True
    times = None if roles.time is None else _read_times(table, roles, options)
    return times is not None and bool((times[change_rows] < times[change_rows - 1]).all())


def split_by_sensor(table: Table, name: str, options: ReadOptions) -> list[tuple[str, Table]]:
    """Return (sensor name, table) for each device in a table. A table in long format is pivoted."""
    roles = assign_column_roles(table, options)
    key_columns = [each for each in _list_key_candidates(table, roles) if _is_key_column(table, roles, options, each)]
    if not set(roles.channels) - set(key_columns) or not key_columns:
        return [(name, table)]
    columns = _read_table(table, roles, key_columns)
    key_rows = zip(*(columns[column] for column in key_columns), strict=True)
    rows_by_key = {clean_text("_".join(key)): rows for key, rows in _group_rows(key_rows).items()}
    if len(rows_by_key) > MAX_COLUMNS:
        raise KinetabError(f"{table.location} has {len(rows_by_key)} devices or variables; the limit is {MAX_COLUMNS}")
    if len(roles.channels) == 1 and (table.headers is None or normalise_name(roles.names[0]) in _VALUE_COLUMNS):
        return _pivot_table(table, roles, columns, rows_by_key, name)
    parts: list[tuple[str, Table]] = []
    for key, rows in rows_by_key.items():
        part = _select_rows(table, columns, rows, key)
        # A column that belongs to another device is empty here.
        part.is_numeric = [
            bool(flag and not np.isnan(cells).all()) for flag, cells in zip(part.is_numeric, part.columns, strict=True)
        ]
        parts.append((key, part))
    return parts


def _pivot_table(
    table: Table, roles: ColumnRoles, columns: Sequence[NDArray[Any]], rows_by_key: dict[str, RowIndices], name: str
) -> list[tuple[str, Table]]:
    """Make each key a channel. Keys share a table if they have the same times, or are axes with equal row counts."""
    keys_by_group: dict[object, list[str]] = {}
    for key, rows in rows_by_key.items():
        times = columns[roles.time][rows] if roles.time is not None else rows[:0]
        is_axis = re.fullmatch(r"[agm]?[xyz]", get_channel_key(key))
        keys_by_group.setdefault((len(rows), None if is_axis else tuple(times.tolist())), []).append(key)
    unit_column = find_column(table.headers, ("unit", "units"))
    shared_columns = {
        table.headers[column] if table.headers else default_header: columns[column]
        for column, default_header in ((roles.time, "time"), (roles.date, "date"), (roles.label, "label"))
        if column is not None
    }
    parts: list[tuple[str, Table]] = []
    for keys in keys_by_group.values():
        cells_by_header = {header: cells[rows_by_key[keys[0]]] for header, cells in shared_columns.items()}
        for key in keys:
            unit = roles.units[0] if unit_column is None else columns[unit_column][rows_by_key[key][0]]
            cells_by_header[f"{key} ({unit})" if unit else key] = columns[roles.channels[0]][rows_by_key[key]]
        part = ArrayTable(f"{table.location} ({keys[0]})", list(cells_by_header), list(cells_by_header.values()))
        part.preamble_rate, part.findings = table.preamble_rate, list(table.findings)
        parts.append((keys[0] if parts else name, part))
    return parts
