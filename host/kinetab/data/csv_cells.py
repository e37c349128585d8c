"""Escaping of users' text in CSV files, so that a spreadsheet shows it and does not evaluate it."""

import re

# Text that already starts with apostrophes is escaped too, which makes the escaping reversible.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d*)?\Z)'*[=+\-@\t\r]")


def escape_formula(cell: str) -> str:
    """Prefix an apostrophe to a cell that a spreadsheet would evaluate. A signed number is not changed."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def unescape_formula(cell: str) -> str:
    """Invert `escape_formula`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell[1:]) else cell
