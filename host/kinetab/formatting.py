"""Durations, counts, lists and tables as text."""

from collections.abc import Iterable, Iterator, Sequence
lazy from html import escape


def format_duration(seconds: float) -> str:
    if seconds < 600:
        return f"{seconds:.4g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.4g} h"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_names(names: Sequence[str], max_count: int = 12) -> str:
    """Join the first `max_count` names with commas, and count the rest."""
    return ", ".join(names[:max_count]) + (f" and {len(names) - max_count} more" if len(names) > max_count else "")


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> Iterator[str]:
    """Yield aligned lines. The first column is left-aligned, the others right-aligned; empty columns are omitted."""
    columns = [
        [name, *("" if cell is None else f"{cell:g}" if isinstance(cell, float) else str(cell) for cell in cells)]
        for name, cells in zip(header, zip(*rows, strict=True), strict=True)
        if any(cell not in (None, "") for cell in cells)
    ]
    first_width, *other_widths = (max(map(len, column)) for column in columns)
    for first, *others in zip(*columns, strict=True):
        yield "  ".join([first.ljust(first_width), *map(str.rjust, others, other_widths, strict=True)]).rstrip()


def format_html_table(caption: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """Return a table for a notebook's rich display. All text is escaped."""
    lines = ["".join(f"<th>{escape(title)}</th>" for title in header)]
    lines += ("".join(f"<td>{escape(str(cell))}</td>" for cell in row) for row in rows)
    return f"<table><caption>{escape(caption)}</caption>{''.join(f'<tr>{line}</tr>' for line in lines)}</table>"
