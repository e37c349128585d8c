"""The interface of a table that is read in batches of columns, with implementations for arrays and Parquet."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
lazy import pyarrow
lazy from pyarrow import parquet

from kinetab.data.errors import NoSamplesError
from kinetab.data.paths import DataPath, open_bytes
from kinetab.data.readers.loggers import GENERIC_FORMAT, LoggerMatch
from kinetab.data.readers.timestamps import TimestampParser
from kinetab.data.types import Finding
from kinetab.errors import KinetabError

MAX_COLUMNS = 4096
HEAD_ROWS = 200
_BATCH_ROWS = 1 << 16

# "datetime" is ISO 8601 text or a date type, read as seconds since 1970. In it and in "time", a word is NaN.
type ColumnType = Literal["float32", "time", "datetime", "text"]
NUMPY_TYPES = frozendict(float32="float32", time="float64", datetime="float64", text="object")


@dataclass(frozen=True)
class ColumnBatch:
    columns: Mapping[int, NDArray[Any]]
    row_count: int
    starts_take: bool = False  # an empty line precedes the batch


class Table(ABC):
    location: str  # for messages
    headers: Sequence[str] | None
    is_numeric: Sequence[bool]
    findings: list[Finding]
    logger = LoggerMatch(GENERIC_FORMAT)  # what the file's format states
    preamble_rate: float | None = None  # from free text above the header, which is less certain

    @abstractmethod
    def get_head(self, column: int) -> Sequence[Any]:
        """Return the first cells of a column, at most HEAD_ROWS."""

    @abstractmethod
    def read_batches(self, types: Mapping[int, ColumnType], split_takes: bool = False) -> Iterator[ColumnBatch]:
        """Yield the columns that are keys of `types`. With `split_takes`, an empty line ends a batch."""


def convert_arrow_column(column: Any, column_type: ColumnType) -> NDArray[Any]:
    """Convert an Arrow column of the matching type. Arrow's `to_numpy` is avoided because it imports pandas."""
    parts: list[NDArray[Any]] = [np.empty(0, NUMPY_TYPES[column_type])]
    for chunk in getattr(column, "chunks", [column]):
        if pyarrow.types.is_dictionary(chunk.type):  # each distinct text becomes a Python object once
            codes = np.frombuffer(chunk.indices.buffers()[1], np.int32, len(chunk))
            parts.append(np.array(chunk.dictionary.to_pylist(), object)[codes])
            continue
        if column_type == "text":
            parts.append(np.array([cell or "" for cell in chunk.to_pylist()], object))
            continue
        validity_bitmap, data = chunk.buffers()
        rows = slice(chunk.offset, chunk.offset + len(chunk))
        values = np.frombuffer(data, "int64" if column_type == "datetime" else NUMPY_TYPES[column_type], rows.stop)[
            rows
        ]
        if column_type == "datetime":
            values = values / 1e9
        if chunk.null_count:
            is_valid = np.unpackbits(np.frombuffer(validity_bitmap, np.uint8), bitorder="little")[rows]
            values = np.where(is_valid, values, np.nan)
        parts.append(values)
    return np.concatenate(parts)


class ArrayTable(Table):
    """Columns that are already in memory."""

    def __init__(self, location: str, headers: Sequence[str] | None, columns: Sequence[NDArray[Any]]) -> None:
        if any(column.ndim != 1 for column in columns) or len({len(column) for column in columns}) != 1:
            raise KinetabError(f"{location} must have columns of equal length, with one value in each cell")
        self.location = location
        self.headers = headers
        self.columns = columns
        self.is_numeric = [column.dtype.kind in "biuf" for column in columns]
        self.findings = []

    def get_head(self, column: int) -> Sequence[Any]:
        return list(self.columns[column][:HEAD_ROWS])

    def read_batches(self, types: Mapping[int, ColumnType], split_takes: bool = False) -> Iterator[ColumnBatch]:
        row_count = len(self.columns[0])
        for start in range(0, row_count, _BATCH_ROWS):
            rows = slice(start, start + _BATCH_ROWS)
            columns = {index: _cast_column(self.columns[index][rows], type_) for index, type_ in types.items()}
            yield ColumnBatch(columns, min(_BATCH_ROWS, row_count - start))


def _cast_column(column: NDArray[Any], column_type: ColumnType) -> NDArray[Any]:
    if column_type == "text":
        return np.array(list(map(format_cell, column if column.dtype.kind == "M" else column.tolist())), dtype=object)
    if column_type == "datetime":
        if column.dtype.kind != "M":
            return TimestampParser("the time column", None).parse_cells(column.astype(str).tolist())
        return np.asarray((column - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    with np.errstate(over="ignore"):
        return column.astype(NUMPY_TYPES[column_type])


def format_cell(cell: object) -> str:
    if isinstance(cell, float | np.floating):
        return "" if np.isnan(cell) else f"{cell:.15g}"
    return "" if cell is None else str(cell)


class ParquetTable(Table):
    def __init__(self, path: DataPath) -> None:
        self._path = path
        self.location = str(path)
        self.findings = []
        head = next(self._read_arrow_batches(None, HEAD_ROWS), None)
        if head is None:
            raise NoSamplesError(f"{path} has no rows; record or export it again")
        self._head = head
        types = pyarrow.types
        predicates = (types.is_integer, types.is_floating, types.is_boolean, types.is_decimal, types.is_duration)
        self.is_numeric = [any(test(field.type) for test in predicates) for field in head.schema]
        self.headers = [_get_parquet_header(field) for field in head.schema]

    def _read_arrow_batches(self, names: list[str] | None, row_count: int) -> Iterator[Any]:
        with open_bytes(self._path) as file:
            try:
                yield from parquet.ParquetFile(file, pre_buffer=False).iter_batches(
                    row_count, columns=names, use_threads=False
                )
            except pyarrow.ArrowException as error:
                raise KinetabError(f"{self.location} is not a readable Parquet file: {error}") from error

    def get_head(self, column: int) -> Sequence[Any]:
        cells = _cast_duration(self._head.column(column))
        return list(cells.cast("float64" if self.is_numeric[column] else "string", safe=False).to_pylist())

    def read_batches(self, types: Mapping[int, ColumnType], split_takes: bool = False) -> Iterator[ColumnBatch]:
        names = {index: self._head.schema.names[index] for index in types}
        for batch in self._read_arrow_batches(list(names.values()), _BATCH_ROWS):
            columns = {}
            for index, column_type in types.items():
                column = _cast_duration(batch.column(names[index]))
                if column_type == "datetime" and not pyarrow.types.is_temporal(column.type):
                    columns[index] = _cast_column(convert_arrow_column(column, "text"), column_type)
                else:
                    arrow_type = {"datetime": pyarrow.timestamp("ns"), "time": "float64", "text": "string"}.get(
                        column_type, column_type
                    )
                    columns[index] = convert_arrow_column(column.cast(arrow_type, safe=False), column_type)
            yield ColumnBatch(columns, len(batch))


def _cast_duration(column: Any) -> Any:
    """Cast a duration column to integers. Any other column is returned as it is."""
    return column.cast("int64") if pyarrow.types.is_duration(column.type) else column


def _get_parquet_header(field: Any) -> str:
    if pyarrow.types.is_duration(field.type):
        return f"time ({field.type.unit})"
    if field.name.startswith("__index_level"):
        return "time" if pyarrow.types.is_timestamp(field.type) else ""
    return str(field.name)
