"""Exact durations, written as a number of seconds or as text such as "10 min"."""

import re
from fractions import Fraction

from kinetab.errors import KinetabError

NUMBER_PATTERN = r"[-+]?(?:\d{1,20}\.?\d{0,20}|\.\d{1,20})(?:[eE][-+]?\d{1,2})?"
_SECONDS_PER_UNIT = {"h": Fraction(3600), "min": Fraction(60), "s": Fraction(1), "ms": Fraction(1, 1000)}


def parse_duration(value: object) -> Fraction:
    """Return a positive duration in seconds."""
    if isinstance(value, Fraction) and value > 0:
        return value
    match = re.fullmatch(rf"\s*({NUMBER_PATTERN})\s*({'|'.join(_SECONDS_PER_UNIT)})?\s*", str(value))
    if not match or Fraction(match[1]) <= 0:
        raise KinetabError(f'{value!r} is not a duration; give a positive number of seconds, or text such as "10 min"')
    return Fraction(match[1]) * _SECONDS_PER_UNIT[match[2] or "s"]


def format_exact_duration(seconds: Fraction) -> str:
    """Return text that `parse_duration` reads back, in hours or minutes if the number is then an integer."""
    unit = next((unit for unit in ("h", "min") if seconds % _SECONDS_PER_UNIT[unit] == 0), "s")
    return f"{float(seconds / _SECONDS_PER_UNIT[unit]):.12g} {unit}"
