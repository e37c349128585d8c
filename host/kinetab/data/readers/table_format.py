"""Detection of a text table's separator, header and decimal mark from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kinetab.data.channel_names import clean_text, split_unit
from kinetab.data.errors import NoSamplesError
from kinetab.data.readers.cells import is_null_cell, is_number_like
from kinetab.data.readers.column_names import get_header_time_unit, is_time_header
from kinetab.data.readers.tables import MAX_COLUMNS
from kinetab.data.units import get_unit_quantity, normalise_unit
from kinetab.errors import KinetabError, Parameter

WHITESPACE = " "  # as a separator, any run of spaces and tabs


@dataclass(frozen=True)
class TableFormat:
    separator: str
    decimal: str | None  # None if the first rows have no decimal mark
    headers: tuple[str, ...] | None  # units from a separate row are appended in brackets
    is_numeric: tuple[bool, ...]
    skipped_line_count: int  # before the first data row
    head_rows: tuple[Sequence[str], ...]


def is_comment(line: str) -> bool:
    return re.match(r'\s*(?:#(?![A-Z/0]+[!?]|N/A)|```|//|"?sep=."?$)', line) is not None


def split_line(line: str, separator: str) -> list[str]:
    line = line.strip().replace("\t", " ") if separator == WHITESPACE else line.rstrip("\n")
    if '"' not in line:
        return line.split(None if separator == WHITESPACE else separator)
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [line]


def sample_body[T](rows: Sequence[T]) -> Sequence[T]:
    """Return a few of a file's first rows from their second half, which is below any title or header."""
    return rows[len(rows) // 2 :][:24]


def detect_separator(lines: Iterable[str]) -> str:
    sample = sample_body([line for line in lines if line.strip() and not is_comment(line)])
    for separator in "\t;|,":
        if sum(len(split_line(line, separator)) > 1 for line in sample) > len(sample) / 2:
            return separator
    return WHITESPACE if any(sum(map(is_number_like, line.split())) > 1 for line in sample) else ","


def detect_decimal_mark(cells: Iterable[str], separator: str, location: str) -> str | None:
    """Return ".", "," or None if there is no mark. Raise if every comma could separate thousands."""
    marked_cells = [cell.strip() for cell in cells if "," in cell or "." in cell]
    comma_cells = [cell for cell in marked_cells if cell.rfind(",") > cell.rfind(".")]
    if len(comma_cells) * 2 <= len(marked_cells):
        return "." if marked_cells else None
    if separator != ";" and all(re.fullmatch(r"-?[1-9]\d{0,2}(,\d{3})+", cell) for cell in comma_cells):
        raise KinetabError(
            t"{location}: the comma in {comma_cells[0]!r} could mark decimals or thousands; "
            t"pass {Parameter('decimal', ',')} or export the numbers without thousands separators"
        )
    return ","


def _is_units_row(row: Sequence[str]) -> bool:
    cells = [cell.strip() for cell in row if not is_null_cell(cell)]
    if not cells or any(is_number_like(cell) or ("(" in cell[1:] and not get_unit_quantity(cell)) for cell in cells):
        return False
    unit_count = sum(
        bool(cell[0] in "([" or get_unit_quantity(cell) or (len(cell) < 8 and get_header_time_unit(cell)))
        for cell in cells
    )
    return unit_count * 2 >= len(cells)


def _append_unit(header: str, cell: str) -> str:
    unit = normalise_unit(cell) if get_unit_quantity(cell) else normalise_unit(cell.strip(" ()[]"))
    return header if is_null_cell(unit) or split_unit(header)[1] else f"{header} ({unit})"


def _is_numbered_header(row: Sequence[str]) -> bool:
    """Return whether this is the header 0,1,2,... of a data frame whose columns have no names."""
    cells = list(row if row[0] else row[1:])
    return len(cells) > 2 and cells == [str(index) for index in range(len(cells))]


def _find_header_line(rows: Sequence[Sequence[str]], first_data_line: int, column_count: int) -> int | None:
    candidates = [
        line
        for line, row in enumerate(rows[:first_data_line])
        if (len(row) >= column_count or (line == first_data_line - 1 and len(row) * 2 > column_count))
        and sum(bool(cell.strip()) for cell in row) * 2 >= column_count
        and sum(map(is_number_like, row)) * 2 < len(row)
    ]
    with_time_header = [line for line in candidates if any(map(is_time_header, rows[line]))]
    for line in (*reversed(with_time_header), *reversed(candidates)):
        if not (line - 1 in candidates and _is_units_row(rows[line])):
            return line
    return None


def _count_used_columns(is_used: Iterable[object]) -> int:
    """Return the number of columns up to and including the last one that is used."""
    return max((index + 1 for index, used in enumerate(is_used) if used), default=0)


def _create_width_error(location: str, width: int) -> KinetabError:
    return KinetabError(f"{location} has {width} columns and the limit is {MAX_COLUMNS}; a row must be one sample")


def detect_table_format(lines: Sequence[str], location: str, decimal: str | None) -> TableFormat:
    if any("\0" in line for line in lines[:2]):
        utf16 = Parameter("encoding", "utf-16")
        raise KinetabError(t"{location} is not a text table; export it as CSV, or for UTF-16 pass {utf16}")
    separator = detect_separator(lines)
    if (width := max(line.count(separator) for line in lines or [""])) > MAX_COLUMNS and separator != WHITESPACE:
        raise _create_width_error(location, width + 1)
    # numpy.savetxt writes the header as a comment.
    rows = [split_line(line.lstrip("# ") if is_comment(line) else line, separator) for line in lines]
    filled_lines = [
        line for line, row in enumerate(rows) if not (all(map(is_null_cell, row)) or is_comment(lines[line]))
    ]
    if not filled_lines:
        raise NoSamplesError(f"{location} is empty; record or export it again")
    sample = [rows[line] for line in sample_body(filled_lines)]
    width = Counter(map(len, sample)).most_common(1)[0][0]
    if width > MAX_COLUMNS:
        raise _create_width_error(location, width)
    columns = list(zip(*(row for row in sample if len(row) == width), strict=True))
    is_numeric = [
        sum(map(is_number_like, cells)) * 2 >= len(cells) - sum(map(is_null_cell, cells)) for cells in columns
    ]
    used_count = max(1, _count_used_columns(any(map(str.strip, cells)) for cells in columns))

    def is_data_row(row: Sequence[str]) -> bool:
        cells = [cell for cell, numeric in zip(row, is_numeric, strict=False) if numeric and not is_null_cell(cell)]
        return len(row) >= used_count and sum(map(is_number_like, cells)) * 2 > len(cells)

    data_line = next((line for line in filled_lines if is_data_row(rows[line])), None)
    if data_line is None:
        raise NoSamplesError(f"{location} has no rows of numbers; a recording has a header, then one row per sample")
    headers = None
    if (header_line := _find_header_line(rows, data_line, used_count)) is not None:
        headers = [clean_text(cell) for cell in rows[header_line]]
        data_line = header_line + 1
        while data_line < len(rows) - 1 and not lines[data_line].strip():
            data_line += 1
        if _is_units_row(rows[data_line]):
            headers = list(map(_append_unit, headers, [*rows[data_line], *[""] * len(headers)], strict=False))
            data_line += 1
        name_count = _count_used_columns(headers)
        if used_count > len(headers) or name_count > width:
            raise KinetabError(
                f"{location}, line {header_line + 1}: the header has {name_count} names but the rows have {used_count} "
                "values; name every column, and with decimal commas separate the columns by semicolons"
            )
        headers = (headers + [""] * width)[:width]
    elif _is_numbered_header(rows[data_line]):
        is_numeric[0] = bool(rows[data_line][0])
        data_line += 1
    head_rows = tuple(rows[line] for line in filled_lines if line >= data_line and len(rows[line]) == width)
    cells = (cell for row in head_rows for cell, numeric in zip(row, is_numeric, strict=True) if numeric)
    decimal = decimal or detect_decimal_mark(cells, separator, location)
    return TableFormat(separator, decimal, tuple(headers) if headers else None, tuple(is_numeric), data_line, head_rows)
