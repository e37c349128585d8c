"""Parsing of numbers as people and spreadsheets write them."""

import math
import re
import unicodedata

NULL_CELLS = (
    "",
    "NA",
    "N/A",
    "n/a",
    "na",
    "NULL",
    "null",
    "None",
    "none",
    "-",
    "--",
    "?",
    "#N/A",
    "<NA>",
    "NaT",
    "ovf",
)
_WORD_VALUES = {**dict.fromkeys(NULL_CELLS, math.nan), "true": 1.0, "false": 0.0, "\N{EM DASH}": math.nan}
# This matches more than `parse_number` accepts, so that a column of "1,234.5" or "0.5 g" raises and is not skipped.
_NUMBER_LIKE = re.compile(
    r"[(+\-\N{MINUS SIGN}]?[.,]?\d[\d.,' \xa0\u202f]*(?:[eE][+-]?\d+)?[)\-]?(?: ?[%°]C?| \S{1,5})?"
)


def parse_number(cell: str, decimal: str = ".") -> float:
    """Return a cell's value, or NaN for a null cell or a spreadsheet error. Raise ValueError for anything else."""
    if decimal == ",":
        cell = cell.replace(".", "_!").replace(",", ".")  # a point may separate thousands, so it must not parse
    if "_" not in cell:
        try:
            return float(cell)
        except ValueError:
            pass
    cell = unicodedata.normalize("NFKC", cell).strip().replace("\N{MINUS SIGN}", "-").replace("∞", "inf")
    if cell.lower() in _WORD_VALUES or cell in _WORD_VALUES or re.fullmatch(r"#[A-Z/0]+[!?]", cell):
        return _WORD_VALUES.get(cell.lower(), math.nan)
    return float(cell.replace("_", "!"))


def is_null_cell(cell: str) -> bool:
    return cell.strip() in NULL_CELLS


def is_number_like(cell: str) -> bool:
    if _NUMBER_LIKE.fullmatch(cell.strip()):
        return True
    try:
        parse_number(cell)
    except ValueError:
        return False
    return not is_null_cell(cell)


def is_word(cell: str) -> bool:
    """Return whether a cell is text without digits, such as a logger's "ERROR" in place of a timestamp."""
    return not any(map(str.isdigit, cell))
