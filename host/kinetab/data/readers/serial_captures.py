"""Text captured from a serial port, whose rows have extra characters around their numbers."""

import re
from collections.abc import Sequence

from kinetab.data.readers.loggers import Substitution
from kinetab.data.readers.table_format import sample_body

_NAMED_VALUE = r"([A-Za-z_]\w*) ?[:=] ?(?=[-+.\d])"
# Each entry is (the pattern that detects the form at the start of a line, the pattern to remove).
_LINE_FORMS = (
    (r"\d\d:\d\d:\d\d\.\d{3} -> ", r"(?m)^\d\d:\d\d:\d\d\.\d{3} -> "),  # the Arduino IDE's arrival time
    (r"[(\[][-+.\d][^,]*,.*[)\]],?$", r"(?m)^[(\[]|[)\]],?$"),  # a tuple or a list printed by MicroPython
    (r"[^;,]*,[^;,]*,[^;]*;$", r"(?m);$"),  # a semicolon as the line terminator
    (_NAMED_VALUE, _NAMED_VALUE),  # ax:0.1,ay:0.2, for the Arduino plotter
)


def detect_capture_format(lines: Sequence[str]) -> tuple[list[Substitution], list[str]]:
    """Return the substitutions that strip such text to its values, and any channel names in the rows."""
    sample = sample_body([line for line in lines if line.strip()])
    patterns: list[str] = []
    names: list[str] = []
    for detector, pattern in _LINE_FORMS:
        if sum(re.match(detector, line) is not None for line in sample) * 2 > len(sample):
            names = re.findall(pattern, sample[0]) if pattern == _NAMED_VALUE else names
            sample = [re.sub(pattern, "", line) for line in sample]
            patterns.append(pattern)
    return [(pattern, "") for pattern in patterns], names
