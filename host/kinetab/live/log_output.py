"""The CSV that `kinetab log` prints."""

import csv
from collections.abc import Sequence
from datetime import datetime
from typing import TextIO

from kinetab.data.csv_cells import escape_formula
from kinetab.link.event_log import LoggedEvent
from kinetab.log import log_warning

COLUMNS = ("start", "end", "duration", "label", "layer", "score", "session", "uptime")


def write_logged_events(events: Sequence[LoggedEvent], output: TextIO) -> None:
    """Times are in the host's time zone. The columns `subject` and `count` are present only if an event has one."""
    optional_columns = [name for name in ("subject", "count") if any(getattr(event, name) for event in events)]
    writer = csv.writer(output, lineterminator="\n")
    writer.writerow([*COLUMNS, *optional_columns])
    for event in events:
        row = [_format_time(event.start), _format_time(event.end), event.duration]
        row += [
            escape_formula(event.label),
            escape_formula(event.layer),
            f"{event.score:.3f}",
            event.session,
            event.uptime,
        ]
        writer.writerow([*row, *(getattr(event, name) for name in optional_columns)])
    if undated_count := sum(event.start is None for event in events):
        log_warning(f"{undated_count} of the events have only an uptime: the board restarted and its clock was not set")


def _format_time(time: datetime | None) -> str:
    return time.astimezone().isoformat(timespec="milliseconds") if time else ""
