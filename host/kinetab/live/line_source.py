"""A sample source for plain serial lines: one sample per line, with commas, tabs or spaces between its numbers.

The lines have no timestamp or checksum. A corrupt line is detected by its format, and lost lines by the host's clock.
"""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from kinetab.data.channel_names import get_channel_quantity, split_unit
from kinetab.data.units import assign_units, parse_units
from kinetab.errors import KinetabError, Parameter
from kinetab.link.ports import find_port, open_serial_port
from kinetab.live.sample_buffer import SampleBuffer, SaturationLimits, create_empty_signal

READ_TIMEOUT_SECONDS = 0.005
DETECTION_SECONDS = 2.0
LINE_TIMEOUT_SECONDS = 15.0
MIN_DETECTION_LINES = 12
MIN_FIXED_FORMAT_LINES = 50
MIN_FIXED_FORMAT_FRACTION = 0.97
MAX_LINE_BYTES = 4096
RATE_TOLERANCE = 0.05
JITTER_SECONDS = 0.04  # of a USB serial adapter and of the host's polling
LOSS_SECONDS = 0.5  # if lines stay late for this long, some were lost and not only delayed
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?|nan", re.ASCII)
_BATCH_SECONDS = 0.03


def _split_fields(line: str) -> list[str]:
    return re.findall(r"[^,\s]+", line)


def _is_numeric(fields: Sequence[str]) -> bool:
    return bool(fields) and all(_NUMBER.fullmatch(field) for field in fields)


def _count_decimals(field: str) -> int:
    return len(field.partition(".")[2])


def _detect_fixed_decimals(column: Sequence[str]) -> int | None:
    """Return the number of decimals that the sender pads a column to, or None unless `column` proves that it pads.

    A constant number of decimals is no proof: `round(x, 2)` of a sensor at rest has it too. A trailing zero after the
    first decimal is, because no shortest representation of a number has one.
    """
    decimal_count, line_count = Counter(map(_count_decimals, column)).most_common(1)[0]
    is_constant = len(column) >= MIN_FIXED_FORMAT_LINES and line_count > MIN_FIXED_FORMAT_FRACTION * len(column)
    is_padded = any(re.fullmatch(r".*\.\d+0", field) for field in column)
    return decimal_count if is_constant and is_padded else None


class LineSource:
    """`read` returns the bytes that have arrived, and blocks for at most a few milliseconds."""

    def __init__(
        self,
        read: Callable[[], bytes],
        channels: Sequence[str] = (),
        units: str | None = None,
        rate: float | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._read, self._clock = read, clock
        self._partial_line = b""
        self._last_line_time = clock()
        self.limits: dict[str, SaturationLimits] = {}
        self.problem = ""
        header = self._detect_format_and_period()
        self.buffer = self._create_buffer(channels or header, units, rate)
        self._row_count = 0
        self._delayed_rows: list[list[float]] = []  # rows that arrived late
        self._delay_start_time, self._least_delay = 0.0, np.inf
        self._expected_time = self._last_line_time  # expected arrival time of the last row in the buffer

    def _read_lines(self) -> list[str]:
        *lines, partial_line = re.split(rb"[\r\n]+", self._partial_line + self._read())
        self._partial_line = partial_line[-MAX_LINE_BYTES:]
        return [line.decode(errors="replace") for line in lines if line.strip()]

    def _detect_format_and_period(self) -> list[str]:
        """Read lines for DETECTION_SECONDS, and return the names in a header line if there was one."""
        arrivals: list[tuple[float, list[str]]] = []
        text_lines: list[str] = []
        while len(arrivals) < MIN_DETECTION_LINES or arrivals[-1][0] - arrivals[0][0] < DETECTION_SECONDS:
            for line in self._read_lines():
                if _is_numeric(_split_fields(line)):
                    arrivals.append((self._clock(), _split_fields(line)))
                    self._last_line_time = self._clock()
                else:
                    text_lines = [*text_lines[-20:], line]
            if self._clock() - self._last_line_time > LINE_TIMEOUT_SECONDS:
                cause = f"only lines such as {text_lines[-1][:40]!r}" if text_lines else "nothing"
                raise KinetabError(
                    t"no lines of numbers arrived in {LINE_TIMEOUT_SECONDS:g} s, {cause}; "
                    t"check {Parameter('baud')}, and that the board prints one sample per line"
                )
        # The first lines may have waited in a buffer, and the very first may be incomplete.
        arrivals = [arrival for arrival in arrivals if arrival[0] > arrivals[0][0] + 2 * JITTER_SECONDS]
        self._field_count = Counter(len(fields) for _, fields in arrivals).most_common(1)[0][0]
        complete_rows = [fields for _, fields in arrivals if len(fields) == self._field_count]
        self._decimal_counts = [_detect_fixed_decimals(column) for column in zip(*complete_rows, strict=True)]
        # The median over many intervals is robust to a loss or a delay in a few of them.
        times, lag = np.array([arrival for arrival, _ in arrivals]), max(1, len(arrivals) // 4)
        self._period = float(np.median(times[lag:] - times[:-lag])) / lag if len(times) > 1 else 0.0
        if not self._period:
            raise KinetabError("the lines come in bursts, so they have no rate; print each reading as it is taken")
        headers = ([cell.strip() for cell in re.split("[,\t]", line)] for line in reversed(text_lines))
        return next(
            (cells for cells in headers if len(cells) == self._field_count > 1 and all(map(_is_name, cells))), []
        )

    def _create_buffer(self, channels: Sequence[str], units: str | None, rate: float | None) -> SampleBuffer:
        if not channels:
            raise KinetabError(
                t"each line has {self._field_count} numbers; name them with {Parameter('channels')}, as in ax,ay,az"
            )
        if len(channels) != self._field_count:
            raise KinetabError(
                t"each line has {self._field_count} numbers, but {Parameter('channels')} names {len(channels)}"
            )
        measured_rate = 1 / self._period
        if rate and abs(rate / measured_rate - 1) > RATE_TOLERANCE:
            raise KinetabError(
                t"{Parameter('rate')} is {rate:g}, but {measured_rate:.3g} lines per second arrive; omit it"
            )
        names, header_units = zip(*map(split_unit, channels), strict=True)
        named_units, unnamed_units = parse_units(units)
        positional_units = assign_units(unnamed_units, [get_channel_quantity(name) for name in names])
        channel_units = [
            named_units.get(name) or given or stated
            for name, given, stated in zip(names, positional_units, header_units, strict=True)
        ]
        rate = rate or (round(measured_rate) if measured_rate >= 20 else float(f"{measured_rate:.2g}"))
        return SampleBuffer([create_empty_signal("lines", names, channel_units, rate)], 1 / rate)

    def _has_expected_decimals(self, fields: Sequence[str]) -> bool:
        pairs = zip(fields, self._decimal_counts, strict=True)
        return all(expected in (None, _count_decimals(field)) for field, expected in pairs)

    def _parse_line(self, line: str) -> list[list[float]]:
        """Return a line's rows: as many NaN rows as its numbers fill if it is corrupt, and none if it is text."""
        fields = _split_fields(line)
        if _is_numeric(fields) and len(fields) == self._field_count and self._has_expected_decimals(fields):
            row = [float(field) for field in fields]
            return [[value if abs(value) < 1e38 else np.nan for value in row]]
        if _is_name(fields[0] if fields else "") and sum(map(str.isalpha, line)) > 2:
            return []
        return [[np.nan] * self._field_count] * max(1, round((len(fields) + 0.5) / self._field_count - 0.01))

    def poll(self) -> None:
        deadline = self._clock() + _BATCH_SECONDS
        while self._clock() < deadline:
            if rows := [row for line in self._read_lines() for row in self._parse_line(line)]:
                self._last_line_time = self._clock()
                self._schedule_rows(rows)
        idle_seconds = self._clock() - self._last_line_time
        self.problem = "no lines are arriving" if idle_seconds > max(1, 3 * self._period) else ""
        if idle_seconds > max(LINE_TIMEOUT_SECONDS, 5 * self._period):
            self._commit_rows()
            raise KinetabError(f"no line has come for {idle_seconds:.0f} s; check the board")

    def _schedule_rows(self, rows: list[list[float]]) -> None:
        if not self._delayed_rows:
            self._delay_start_time, self._min_delay = self._last_line_time, np.inf
        self._delayed_rows += rows
        delay = self._last_line_time - (self._expected_time + len(self._delayed_rows) * self._period)
        self._min_delay = min(self._min_delay, delay)
        if delay > JITTER_SECONDS + self._period / 2:
            if self._last_line_time - self._delay_start_time < LOSS_SECONDS:
                return
            lost_count = round(self._min_delay / self._period)
            self._row_count += lost_count
            self._expected_time += lost_count * self._period
            delay = 0.0
        # Track the sender's clock. An early line corrects it at once, since no line arrives before it is sent.
        seconds = len(self._delayed_rows) * self._period
        self._period *= 1 + float(np.clip(delay, -JITTER_SECONDS, JITTER_SECONDS)) * min(seconds, 1) / 20
        self._commit_rows()
        self._expected_time += delay if delay < 0 else delay * min(1, seconds)

    def _commit_rows(self) -> None:
        if self._delayed_rows:
            self.buffer.add_rows(0, self._row_count, np.array(self._delayed_rows, np.float32))
            self._row_count += len(self._delayed_rows)
            self._expected_time += len(self._delayed_rows) * self._period
            self._delayed_rows = []


def _is_name(text: str) -> bool:
    return text[:1].isalpha() and not _NUMBER.fullmatch(text)


@contextmanager
def open_line_source(
    port: str | None, baud: int, channels: Sequence[str], units: str | None, rate: float | None
) -> Iterator[LineSource]:
    port = port or find_port()
    with open_serial_port(port, baud, READ_TIMEOUT_SECONDS) as serial_port:

        def read_bytes() -> bytes:
            try:
                return serial_port.read(max(1, serial_port.in_waiting))
            except OSError as error:
                raise KinetabError(f"lost the connection to {port} ({error}); check the cable") from error

        yield LineSource(read_bytes, channels, units, rate)
