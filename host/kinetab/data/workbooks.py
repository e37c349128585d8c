"""Excel and OpenDocument workbooks as text, so that they share the header detection of CSV files."""

import csv
import io
import re
from functools import lru_cache

from python_calamine import CalamineError, CalamineWorkbook

from kinetab.errors import KinetabError
from kinetab.formatting import format_names

_DESCRIPTIVE_SHEET = re.compile(r"meta|note|info|read ?me|about|summary|chart", re.IGNORECASE)


def _format_cell(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return " ".join(str(cell).split())


@lru_cache(maxsize=1)  # a table is opened once for its header and once for its rows
def convert_workbook(content: bytes, location: str) -> str:
    """Return the one sheet that holds a table, as tab-separated text."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = {
            name: sheet for name in workbook.sheet_names if (sheet := workbook.get_sheet_by_name(name)).height > 1
        }
    except CalamineError as error:
        raise KinetabError(f"{location} is not a readable workbook ({error}); save it as CSV") from error
    names = [name for name in sheets if not _DESCRIPTIVE_SHEET.match(name)] or list(sheets)
    if len(names) > 1:
        raise KinetabError(f"{location} has the tables {format_names(names)}; save each sheet as a separate file")
    text = io.StringIO()
    rows = sheets[names[0]].iter_rows() if names else ()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows(map(_format_cell, row) for row in rows)
    return text.getvalue()
