"""What the numbers in a time column mean, and the correction of clocks that wrap, shift or stamp whole packets."""

from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from kinetab.data.channel_names import split_words
from kinetab.data.errors import UnknownRateError
from kinetab.data.options import SECONDS_PER_UNIT
from kinetab.data.readers.column_names import get_header_time_unit, is_packet_counter_header
from kinetab.data.readers.timestamps import SECONDS_PER_DAY, SECONDS_PER_HOUR, find_epoch_unit
from kinetab.data.sampling.grid import Times
from kinetab.data.types import Finding
from kinetab.errors import KinetabError, Parameter

SPREADSHEET_EPOCH_SECONDS = -25569 * SECONDS_PER_DAY  # 1899-12-30, in seconds since 1970
_SPREADSHEET_DAY_RANGE = (36526, 60000)  # the years 2000 to 2064
_COMMON_LOG_PERIODS = (5, 10, 15, 20, 30, 60, 120, 300, 600, 900, 1200, 1800, 3600, 7200, 10800, 21600, 43200)
# Counters of 8 to 32 bits (MicroPython's have 30), also divided into seconds, and the length of a day.
_WRAP_PERIODS = (2**8, 2**16, 2**24, 2**30, 2**31, 2**32, 2**16 / 1e3, 2**30 / 1e6, 2**32 / 1e6, 86400, 86400e3)
_MAX_ARRIVAL_STEP_SECONDS = 0.003  # between the rows of one packet
_MAX_PACKET_SECONDS = 1.5
_MIN_PACKET_JITTER_SECONDS = 0.1


@dataclass(frozen=True)
class TimeBase:
    unit_seconds: float
    description: str
    epoch_seconds: float | None = None  # the Unix time of the value 0, for a wall clock
    finding: Finding | None = None


def _create_time_base(unit: str, first_time: float, finding: Finding | None = None) -> TimeBase:
    if unit == "d" and _SPREADSHEET_DAY_RANGE[0] < first_time < _SPREADSHEET_DAY_RANGE[1]:
        return TimeBase(SECONDS_PER_DAY, "spreadsheet dates", SPREADSHEET_EPOCH_SECONDS)
    if find_epoch_unit(first_time) == unit:
        return TimeBase(SECONDS_PER_UNIT[unit], f"{unit} since 1970", 0.0)
    return TimeBase(SECONDS_PER_UNIT[unit], f"in {unit}", None, finding)


def _is_spreadsheet_date(first_time: float, step: float, is_motion: bool) -> bool:
    """Read as seconds, these steps would be faster than any sensor, or a rate such as 24 Hz or 1440 Hz."""
    is_log_period = any(abs(step * SECONDS_PER_DAY / period - 1) < 0.002 for period in _COMMON_LOG_PERIODS)
    is_in_range = _SPREADSHEET_DAY_RANGE[0] < first_time < _SPREADSHEET_DAY_RANGE[1]
    return is_in_range and (0 < step < 5e-5 or (is_log_period and not is_motion))


def infer_time_base(
    header: str, times: Times, is_motion: bool, time_unit: str | None, rate: float | None, location: str
) -> TimeBase:
    """Interpret a numeric time column from its first `times`. `rate` is given by the user or stated in the file."""
    first_time, name = float(times[0]), header or "the time column"
    if stated_unit := time_unit or get_header_time_unit(header):
        return _create_time_base(stated_unit, first_time)
    steps = np.diff(np.unique(times))
    step = float(np.median(steps)) * len(steps) / (len(times) - 1) if len(steps) else 0.0
    if unit := find_epoch_unit(first_time):
        step_seconds = step * SECONDS_PER_UNIT[unit]
        if step_seconds <= 900 or step_seconds % 1800 == 0:  # a larger step suggests a fast clock that starts at boot
            return _create_time_base(unit, first_time)
    if _is_spreadsheet_date(first_time, step, is_motion):
        return _create_time_base("d", first_time)
    is_named_timestamp = "timestamp" in split_words(header)
    may_count_rows = step == 1 and first_time.is_integer() and (is_motion or is_named_timestamp or (rate or 0) > 10)
    if may_count_rows or is_packet_counter_header(header):
        if rate:
            return TimeBase(1 / rate, "a count of samples")
        raise UnknownRateError(
            t"{location}: {name} increases by 1 per row. If it counts samples, pass {Parameter('rate')}; "
            t"if it is a time, pass {Parameter('time_unit', 's')} or {Parameter('time_unit', 'ms')}"
        )
    for unit in ("s", "ms", "us", "ns"):
        if rate and 0.1 <= step * SECONDS_PER_UNIT[unit] * rate <= 10:
            return _create_time_base(unit, first_time)
    remedy = t"if that is wrong, pass {Parameter('time_unit')}"
    if is_named_timestamp and 0.25 <= step <= 1000:
        is_edge_impulse = is_motion and step <= 250
        finding = None if is_edge_impulse else Finding("note", t"{header} was read as milliseconds; {remedy}")
        return _create_time_base("ms", first_time, finding)
    if step < 2:
        return _create_time_base("s", first_time)
    if is_motion or is_named_timestamp or (step > 900 and step % 300):
        units = [Parameter("time_unit", unit) for unit in ("s", "ms", "us", "ns")]
        raise KinetabError(
            t"{location}: {name} increases by {step:g} per row, which could be seconds or a smaller unit; "
            t"pass {units[0]}, {units[1]}, {units[2]} or {units[3]}"
        )
    is_whole_minutes = abs(step - 60 * round(step / 60)) < 0.1 * min(step, 60) and step > 30
    finding = Finding("note", t"time was read as seconds, with a row every {step:g} s; {remedy}")
    return _create_time_base("s", first_time, None if is_whole_minutes else finding)


class ClockUnwrapper:
    """Removes the jumps of a counter that wraps, or of local time at a change of summer time."""

    def __init__(self, is_local_time: bool) -> None:
        self.corrections: list[tuple[float, float]] = []  # (corrected time, the total correction from then on)
        self._is_local_time = is_local_time
        self._previous_time = np.nan
        self._typical_step = np.nan

    def unwrap_times(self, times: Times) -> Times:
        steps = np.diff(times, prepend=self._previous_time)
        self._previous_time = times[-1]
        if np.isnan(self._typical_step) and len(forward_steps := steps[:1024][steps[:1024] > 0]):
            self._typical_step = float(np.median(forward_steps))
        is_jump = steps < 0
        if self._is_local_time:
            is_jump |= steps > SECONDS_PER_HOUR
        total = self.corrections[-1][1] if self.corrections else 0.0
        if not (total or is_jump.any()):
            return times
        increments = np.zeros(len(times))
        increments[0] = total
        for row in np.flatnonzero(is_jump):
            if correction := self._get_correction(float(times[row]), float(steps[row])):
                increments[row] += correction
                total += correction
                self.corrections.append((float(times[row]) + total, total))
        return times + np.cumsum(increments)

    def _get_correction(self, time: float, step: float) -> float:
        if not self._is_local_time:
            periods = (period for period in _WRAP_PERIODS if period > 32 * self._typical_step)
            return next((period for period in periods if 0 <= period + step <= 4 * self._typical_step), 0.0)
        # Clocks change at night, on the hour. Only on a Sunday in spring is a missing hour not a gap.
        is_change_hour = (
            time % SECONDS_PER_DAY < 4 * SECONDS_PER_HOUR and time % SECONDS_PER_HOUR <= 2 * self._typical_step
        )
        if (
            not is_change_hour
            or not 0 <= step - np.sign(step) * SECONDS_PER_HOUR <= 2 * self._typical_step < SECONDS_PER_HOUR
        ):
            return 0.0
        date = datetime.fromtimestamp(time, UTC)
        is_spring_change = date.weekday() == 6 and date.month in (3, 9, 10) and date.hour > 1
        return SECONDS_PER_HOUR if step < 0 else -SECONDS_PER_HOUR * is_spring_change


def find_packet_threshold(times: Times) -> float | None:
    """If `times`, in seconds, record when packets arrived, return the step that separates two packets."""
    steps = np.diff(times)
    steps = steps[steps < _MAX_PACKET_SECONDS]
    if len(steps) < 16 or not (mean_step := float(steps.mean())) > 0:
        return None
    short_steps, long_steps = steps[steps < mean_step / 4], steps[steps > mean_step]
    if len(long_steps) < 3 or len(short_steps) < 0.45 * len(steps):
        return None
    is_regular = np.quantile(long_steps, 0.9) < 4 * np.quantile(long_steps, 0.1)
    return mean_step if is_regular and 0 < short_steps.mean() <= _MAX_ARRIVAL_STEP_SECONDS else None


def move_to_packet_starts(times: Times, threshold: float) -> Times:
    """Give each row the time of the first row of its packet."""
    is_start = np.diff(times, prepend=-np.inf) > threshold
    return times[is_start][np.cumsum(is_start) - 1]


class PacketClock:
    """Gives the rows of packets consecutive sample times. Packet times only correct drift and reveal lost packets."""

    def __init__(self, rate: float, threshold: float, packet_rows: int) -> None:
        self._rate = rate
        self._threshold = threshold
        self._packet_rows = packet_rows
        self._tolerance_slots = max(0.75 * packet_rows, _MIN_PACKET_JITTER_SECONDS * rate)
        self._previous_time = 0.0
        self._next_slot = 0

    def assign_times(self, times: Times) -> Times:
        """`times` are the rows' packet times, in seconds from the first row."""
        shifts, total_shift = np.zeros(len(times)), 0
        for row in np.flatnonzero(np.abs(np.diff(times, prepend=self._previous_time)) > self._threshold).tolist():
            error = times[row] * self._rate - (self._next_slot + row + total_shift)
            if error > self._tolerance_slots or error < -4 * self._tolerance_slots:
                shifts[row] = round(error / self._packet_rows) * self._packet_rows
            elif abs(error) > 0.6 * self._tolerance_slots:
                shifts[row] = np.sign(error)
            total_shift += int(shifts[row])
        slots = self._next_slot + np.arange(len(times)) + np.cumsum(shifts)
        self._previous_time, self._next_slot = float(times[-1]), int(slots[-1]) + 1
        return np.asarray(slots / self._rate)
