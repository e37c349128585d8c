"""Conversion of timestamp text to seconds: ISO 8601, and other date and time formats."""

import math
import re
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.data.options import SECONDS_PER_UNIT
from kinetab.data.readers.cells import is_null_cell, is_word
from kinetab.errors import KinetabError, Parameter, prefix_errors

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 86400
SHORT_CLOCK_PATTERN = re.compile(r"\d+:\d\d")  # HH:MM or MM:SS
_ZONE_SAMPLES = 4096
_ZONE_NAME = re.compile(r" ?\[[\w/+-]+\]$| [A-Z][a-z]+/[\w/]+$| (?!UTC|GMT)[A-Z]{2,3}T$")  # [Europe/London], CEST
_ZONE_PATTERN = re.compile(
    r":\d\d[\d.,]* ?(?:Z|UTC|GMT|(?:UTC|GMT)?(?P<sign>[+-])(?P<hours>\d\d):?(?P<minutes>\d\d)?)$"
)
_EPOCH_RANGE_SECONDS = (9.4e8, 4.2e9)  # the years 2000 to 2100
_ISO_PATTERN = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?")
_CLOCK_PATTERN = re.compile(
    r"(?:(?P<date>.*?\d)[T, ]+)??(?P<first>\d+):(?P<second>\d\d)(?::(?P<third>\d\d))?"
    r"(?:[.,](?P<fraction>\d+)|:(?P<millis>\d{1,4}))?"
    r" ?(?P<meridiem>[AP]M)? ?(?:Z|UTC|GMT)?(?:(?P<sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?",
    re.IGNORECASE,
)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def is_iso_timestamp(cell: str) -> bool:
    return _ISO_PATTERN.fullmatch(cell.strip()) is not None


def is_timestamp_text(cell: str) -> bool:
    return is_iso_timestamp(cell) or _CLOCK_PATTERN.fullmatch(_ZONE_NAME.sub("", cell.strip())) is not None


def parse_iso_timestamp(cell: str) -> float:
    """Return seconds since 1970. A time without a zone is read as UTC, so the computer's zone has no effect."""
    if is_null_cell(cell) or cell == "nan":
        return math.nan
    timestamp = datetime.fromisoformat(cell.strip())
    return timestamp.replace(tzinfo=timestamp.tzinfo or UTC).timestamp()


@lru_cache(maxsize=64)
def _parse_date(date: str, date_order: str | None) -> float:
    """Return the seconds from 1970 to the start of the day."""
    parts = re.findall(r"\d+|[a-z]+", date.lower())
    numbers = [int(part) for part in parts if part.isdigit()]
    months = [_MONTHS.index(part[:3]) + 1 for part in parts if part[:3] in _MONTHS]
    if months:
        (day, year), month = sorted(numbers) if max(numbers) > 31 else numbers, months[0]
    elif numbers[0] > 31:
        year, month, day = numbers
    else:
        day, month, year = numbers
        if date_order is None and "." not in date and day != month and max(day, month) <= 12:
            raise KinetabError(
                t"the date {date} could have its day or its month first; "
                t"pass {Parameter('date_order', 'dmy')} or {Parameter('date_order', 'mdy')}"
            )
        if date_order == "mdy" or (date_order is None and month > 12):
            day, month = month, day
    return datetime(year + 2000 * (year < 100), month, day, tzinfo=UTC).timestamp()


def parse_timestamp(cell: str, date_order: str | None) -> float:
    """Return seconds since 1970 for text with a date, otherwise since midnight. Raise ValueError if it is invalid."""
    cell = cell.strip()
    if is_null_cell(cell) or is_iso_timestamp(cell):
        return parse_iso_timestamp(cell)
    match = _CLOCK_PATTERN.fullmatch(_ZONE_NAME.sub("", cell))
    if match is None:
        raise ValueError(cell)
    hours, minutes, seconds = int(match["first"]), int(match["second"]), int(match["third"] or 0)
    if match["third"] is None and not match["date"] and not match["meridiem"]:
        hours, minutes, seconds = 0, hours, minutes  # 01:30.5, as media players and spreadsheets show elapsed time
    if match["meridiem"]:
        hours = hours % 12 + 12 * (match["meridiem"].upper() == "PM")
    fraction = float(f"0.{match['fraction'] or 0}") + int(match["millis"] or 0) / 1000
    zone_seconds = int(match["zone_hours"] or 0) * 3600 + int(match["zone_minutes"] or 0) * 60
    midnight = _parse_date(match["date"], date_order) if match["date"] else 0
    time_of_day = hours * 3600 + minutes * 60 + seconds
    return midnight + time_of_day + fraction - zone_seconds * (-1 if match["sign"] == "-" else 1)


def get_zone_offset(cell: str) -> float | None:
    """Return the seconds by which a timestamp's zone is ahead of UTC, or None if it states no zone."""
    if not (match := _ZONE_PATTERN.search(_ZONE_NAME.sub("", cell.strip()))):
        return None
    return (int(match["hours"] or 0) * SECONDS_PER_HOUR + int(match["minutes"] or 0) * 60) * (
        -1 if match["sign"] == "-" else 1
    )


def has_date(cell: str) -> bool:
    return is_iso_timestamp(cell) or bool(
        (match := _CLOCK_PATTERN.fullmatch(_ZONE_NAME.sub("", cell))) and match["date"]
    )


class TimestampParser:
    """Parses a column of timestamp text in batches. Times without a date gain a day at each midnight."""

    def __init__(self, location: str, date_order: str | None) -> None:
        self.zone_offsets: list[tuple[float, float]] = []  # (time, the offset of the zone from then on)
        self._location = location
        self._date_order = date_order
        self._previous_seconds = -math.inf
        self._day_count = 0

    def parse_cells(self, cells: Sequence[str] | NDArray[Any]) -> NDArray[np.float64]:
        with prefix_errors(self._location):
            self._date_order = self._date_order or infer_date_order(cells)
            times = np.array([self._parse_cell(cell) for cell in cells], np.float64)
        # A zone changes twice a year at most, so a sample of the rows shows it.
        for row in np.flatnonzero(np.isfinite(times))[:: len(times) // _ZONE_SAMPLES + 1].tolist():
            offset = get_zone_offset(cells[row])
            if offset is not None and (not self.zone_offsets or self.zone_offsets[-1][1] != offset):
                self.zone_offsets.append((float(times[row]), offset))
        return times

    def _parse_cell(self, cell: str) -> float:
        if len(cell) < 10 and SHORT_CLOCK_PATTERN.fullmatch(cell.strip()):
            raise KinetabError(f"the time {cell.strip()} could be hours or minutes; write times as HH:MM:SS")
        try:
            seconds = parse_timestamp(cell, self._date_order)
        except KinetabError:
            raise
        except ValueError, IndexError, OverflowError:
            if is_word(cell):
                return math.nan
            raise KinetabError(
                f"{cell[:40]!r} is not a time; write seconds, or text like 2024-01-31 12:00:00.250"
            ) from None
        if not math.isnan(seconds):
            previous, self._previous_seconds = self._previous_seconds, seconds
            self._day_count += seconds < previous - SECONDS_PER_DAY / 2 and previous < SECONDS_PER_DAY
        return seconds + self._day_count * SECONDS_PER_DAY


def infer_date_order(cells: Iterable[str]) -> str | None:
    """Return "dmy" or "mdy" if any date among `cells` has a day above 12."""
    for date in dict.fromkeys(cell[:6] for cell in cells):
        if (match := re.match(r"\s*(\d\d?)[/-](\d\d?)[/-]", date)) and max(map(int, match.groups())) > 12:
            return "dmy" if int(match[1]) > 12 else "mdy"
    return None


def find_epoch_unit(value: float) -> str | None:
    """Return the unit in which `value` is a Unix time of this century, if there is one."""
    low, high = _EPOCH_RANGE_SECONDS
    return next((unit for unit in ("s", "ms", "us", "ns") if low < value * SECONDS_PER_UNIT[unit] < high), None)
