"""CSV and similar text tables, read in segments of a few megabytes.

A segment of plain numbers takes a fast path, and Arrow parses any other. A segment that Arrow rejects is parsed again
cell by cell, which accepts more forms and can report a line number.
"""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any

import numpy as np
lazy import pyarrow
lazy from pyarrow import csv as arrow_csv

from kinetab.data.channel_names import clean_text
from kinetab.data.options import ReadOptions
from kinetab.data.paths import DataPath, get_stem, open_text
from kinetab.data.readers._plain_rows import parse_plain_rows
from kinetab.data.readers.cells import NULL_CELLS, is_null_cell, is_number_like, is_word, parse_number
from kinetab.data.readers.loggers import apply_substitutions, find_stated_rate, identify_logger
from kinetab.data.readers.serial_captures import detect_capture_format
from kinetab.data.readers.table_format import (
    WHITESPACE,
    detect_decimal_mark,
    detect_table_format,
    is_comment,
    split_line,
)
from kinetab.data.readers.tables import HEAD_ROWS, NUMPY_TYPES, ColumnBatch, ColumnType, Table, convert_arrow_column
from kinetab.data.readers.timestamps import parse_iso_timestamp
from kinetab.data.types import Finding
from kinetab.errors import KinetabError

SEGMENT_SIZE = 2 << 20  # characters; also the maximum line length
_ARROW_BLOCK_SIZE = 1 << 19  # the unit of work of Arrow's threads
_FRACTION = re.compile(r"(?<![\w.,:])-?\d++(?:[.,]\d++)++(?![\w:])")
_SUMMARY_ROW = re.compile(r"\W*(?:grand )?(?:totals?|sum|average|mean|median|min|max|count)\b", re.IGNORECASE)


def read_head_lines(path: DataPath, encoding: str | None, max_count: int = HEAD_ROWS) -> list[str]:
    with open_text(path, encoding) as file:
        lines: list[str] = []
        size = 0
        while len(lines) < max_count and size < SEGMENT_SIZE and (line := file.readline(SEGMENT_SIZE)):
            lines.append(line.rstrip("\n"))
            size += len(line)
    return lines


class TextTable(Table):
    def __init__(self, path: DataPath, options: ReadOptions) -> None:
        self._path = path
        self._encoding = options.encoding
        self.location = str(path)
        self.findings = []
        lines = read_head_lines(path, options.encoding)
        self.logger = identify_logger(get_stem(path), lines)
        logger = self.logger.format
        lines[: logger.preamble_line_count] = [""] * logger.preamble_line_count
        capture_markup, captured_names = detect_capture_format(lines)
        self._markup = [*logger.markup, *capture_markup]
        lines = [apply_substitutions(line, self._markup) for line in lines]
        self._format = detect_table_format(lines, self.location, options.decimal)
        self._decimal = self._format.decimal
        self.is_numeric = self._format.is_numeric
        headers = captured_names if len(captured_names) == len(self.is_numeric) else self._format.headers
        self.headers = [apply_substitutions(each, logger.header_edits) for each in headers or logger.headers] or None
        self.preamble_rate = find_stated_rate(lines[: self._format.skipped_line_count])
        self._header_line = lines[self._format.skipped_line_count - 1] if self._format.headers else ""
        body = lines[self._format.skipped_line_count :]
        # Lines that end in CR CR LF read as double-spaced. Only a longer run of empty lines then separates takes.
        is_double_spaced = len(body) > 4 and not any(
            line.strip() and following.strip() for line, following in pairwise(body)
        )
        self._take_separator = re.compile(rf"(\n(?:[ \t]*\n){{{1 + is_double_spaced},}})")

    def get_head(self, column: int) -> Sequence[Any]:
        cells = [row[column].strip() for row in self._format.head_rows]
        if not self.is_numeric[column]:
            return cells
        values: list[float | str] = []
        for cell in cells:
            try:
                values.append(parse_number(cell, self._decimal or "."))
            except ValueError:
                values.append(cell)
        return values

    def read_batches(self, types: Mapping[int, ColumnType], split_takes: bool = False) -> Iterator[ColumnBatch]:
        with open_text(self._path, self._encoding) as file:
            line_number = 1 + sum(1 for _ in islice(file, self._format.skipped_line_count))
            starts_take = False
            while segment := file.read(SEGMENT_SIZE):
                segment = apply_substitutions(segment + file.readline(SEGMENT_SIZE), self._markup)
                if split_takes and self._header_line:  # a repeated header separates takes, like empty lines
                    segment = segment.replace(f"\n{self._header_line}\n", "\n\n")
                self._detect_late_decimal_mark(segment)
                line_number -= split_takes  # for the newline that is prepended below
                for index, part in enumerate(self._take_separator.split("\n" + segment) if split_takes else [segment]):
                    encoded = part.encode()
                    newline_count = int(np.count_nonzero(np.frombuffer(encoded, np.uint8) == ord("\n")))
                    if index % 2:
                        starts_take = True
                    elif part and not part.isspace():
                        batch = self._parse_segment(part, encoded, newline_count + 1, types)
                        yield replace(batch or self._parse_cells(part, types, line_number), starts_take=starts_take)
                        starts_take = False
                    line_number += newline_count

    def _detect_late_decimal_mark(self, segment: str) -> None:
        """Detect the mark at the first fraction of a file whose first rows hold only integers."""
        separator = self._format.separator
        if self._decimal is None and separator != "," and ("," in segment or "." in segment):
            cells = (match[0] for match in islice(_FRACTION.finditer(segment), HEAD_ROWS))
            self._decimal = detect_decimal_mark(cells, separator, self.location)

    def _parse_segment(
        self, text: str, encoded: bytes, max_rows: int, types: Mapping[int, ColumnType]
    ) -> ColumnBatch | None:
        """Return None if the segment must be parsed cell by cell."""
        if "#" in text and re.search(r"^[ \t]*#", text, re.MULTILINE):
            return None
        separator = self._format.separator
        if separator == WHITESPACE and ("  " in text or "\t" in text or " \n" in text or "\n " in text):
            encoded = "\n".join(" ".join(line.split()) for line in text.split("\n")).encode()
        if '"' not in text and "datetime" not in types.values() and separator != self._decimal:
            outputs = {column: np.empty(max_rows, NUMPY_TYPES[type_]) for column, type_ in types.items()}
            marks = separator.encode(), (self._decimal or ".").encode()
            if (row_count := parse_plain_rows(encoded, *marks, len(self.is_numeric), outputs, max_rows)) >= 0:
                return ColumnBatch({column: cells[:row_count] for column, cells in outputs.items()}, row_count)
        return self._parse_with_arrow(text, encoded, types)

    def _parse_with_arrow(self, text: str, encoded: bytes, types: Mapping[int, ColumnType]) -> ColumnBatch | None:
        """Return None if the segment has an unclosed quote or anything that Arrow rejects."""
        text_type = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
        arrow_types = {"float32": pyarrow.float32(), "time": pyarrow.float64(), "text": text_type}
        for column, column_type in types.items():
            if column_type == "datetime":
                is_utc = str(self.get_head(column)[0]).endswith("Z")
                arrow_types[column_type] = pyarrow.timestamp("ns", "UTC" if is_utc else None)
        # Arrow's threads can release the input after `read_csv` returns. Releasing memory that Python owns needs the
        # GIL, which blocks forever once the interpreter is exiting, so the input is copied to memory that Arrow owns.
        buffer = pyarrow.allocate_buffer(len(encoded))
        memoryview(buffer).cast("B")[:] = encoded
        column_names = list(map(str, range(len(self.is_numeric))))
        try:
            table = arrow_csv.read_csv(
                buffer,
                arrow_csv.ReadOptions(column_names=column_names, block_size=_ARROW_BLOCK_SIZE),
                arrow_csv.ParseOptions(delimiter=self._format.separator, quote_char='"' if '"' in text else False),
                arrow_csv.ConvertOptions(
                    column_types={str(column): arrow_types[type_] for column, type_ in types.items()},
                    include_columns=list(map(str, types)),
                    null_values=NULL_CELLS,
                    decimal_point=self._decimal or ".",
                    check_utf8=False,
                ),
            )
        except pyarrow.ArrowInvalid:
            return None
        # A quoted cell may span lines, but must not swallow a line that has the separators of a whole row.
        separator, separator_count = self._format.separator, len(column_names) - 1
        if '"' in text and len(table) < sum(
            bool(line) and line.count(separator) >= separator_count for line in text.split("\n")
        ):
            return None
        columns = {column: convert_arrow_column(table[str(column)], type_) for column, type_ in types.items()}
        return ColumnBatch(columns, len(table))

    def _split_rows(self, text: str, first_line_number: int) -> Iterator[tuple[int, list[str]]]:
        """Yield (line number, cells) for each data row. Raise if a row has the wrong number of cells."""
        width, lines = len(self.is_numeric), text.split("\n")
        for offset, line in enumerate(lines):
            if not line.strip(" \t\0\x1a") or is_comment(line):
                continue
            row, line_number = split_line(line, self._format.separator), first_line_number + offset
            if _SUMMARY_ROW.match(line) and offset > len(lines) - 8:
                self.findings.append(Finding("note", f"line {line_number} is a summary and was skipped"))
                continue
            if len(row) != width:
                if len(row) < width and not any(map(str.strip, lines[offset + 1 : offset + 3])):
                    self.findings.append(Finding("note", f"line {line_number} is truncated and was skipped"))
                    continue
                if all(map(is_null_cell, row)):
                    continue
                lacks_named_cell = len(row) < width and (self.headers is None or any(self.headers[len(row) :]))
                if lacks_named_cell or any(map(str.strip, row[width:])):
                    raise KinetabError(
                        f"{self.location}, line {line_number}: {len(row)} values where other rows have {width} "
                        f"({clean_text(line)[:60]!r}); correct or delete that line"
                    )
                row += [""] * (width - len(row))
            yield line_number, row

    def _parse_cells(self, text: str, types: Mapping[int, ColumnType], first_line_number: int) -> ColumnBatch:
        rows = []
        for line_number, row in self._split_rows(text, first_line_number):
            try:
                rows.append([self._parse_cell(row, column, type_, line_number) for column, type_ in types.items()])
            except KinetabError:
                if not self._is_repeated_header(row):
                    raise
        with np.errstate(over="ignore"):
            columns = {
                column: np.array([row[index] for row in rows], NUMPY_TYPES[type_])
                for index, (column, type_) in enumerate(types.items())
            }
        return ColumnBatch(columns, len(rows))

    def _parse_cell(self, row: Sequence[str], column: int, column_type: ColumnType, line_number: int) -> float | str:
        cell, decimal = row[column], self._decimal or "."
        try:
            if column_type == "text":
                return cell
            return parse_iso_timestamp(cell) if column_type == "datetime" else parse_number(cell, decimal)
        except ValueError:
            if column_type in ("time", "datetime") and is_word(cell) and not self._is_repeated_header(row):
                return math.nan
            expected = "a date and time" if column_type == "datetime" else f"a plain number such as -1234{decimal}5"
            raise KinetabError(
                f"{self.location}, line {line_number}, column {self.headers[column] if self.headers else column + 1}: "
                f"{cell[:40]!r} is not {expected}; correct it or leave it empty"
            ) from None

    def _is_repeated_header(self, row: Sequence[str]) -> bool:
        """A logger prints its header again when it restarts."""
        if self.headers is None or any(map(is_number_like, row)):
            return False
        return all(header.startswith(clean_text(cell)) for header, cell in zip(self.headers, row, strict=False))
