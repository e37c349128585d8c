"""Conversion of a table's rows to sample streams."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import clean_text, get_channel_key
from kinetab.data.errors import NoSamplesError, UnknownRateError
from kinetab.data.options import ReadOptions
from kinetab.data.readers.cells import is_null_cell
from kinetab.data.readers.columns import ColumnRoles, assign_column_roles, split_by_rate
from kinetab.data.readers.invalid_values import InvalidValueFilter
from kinetab.data.readers.tables import ColumnBatch, ColumnType, Table
from kinetab.data.readers.time_base import (
    ClockUnwrapper,
    PacketClock,
    TimeBase,
    find_packet_threshold,
    infer_time_base,
    move_to_packet_starts,
)
from kinetab.data.readers.timestamps import TimestampParser, get_zone_offset, is_iso_timestamp
from kinetab.data.sampling.grid import Chunk, Times, Values, convert_to_grid, create_constant_time_error, estimate_grid
from kinetab.data.sampling.irregular import create_variable_rate_grid, find_rate_change, hold_values, is_change_log
from kinetab.data.sampling.streams import ReadMetadata, SampleStream, SensorSource
from kinetab.data.types import Finding, Span
from kinetab.errors import Parameter
from kinetab.formatting import format_names

_RATE_ESTIMATION_ROWS = 2048
_LABEL_GAP_PERIODS = 10  # a gap of this length ends a span from a label column
_MAX_SKIPPED_FRACTION = 0.05  # of rows without a time; more is an error


class _RowBatch(NamedTuple):
    times: Times
    values: Values
    labels: NDArray[Any] | None


def create_table_sources(table: Table, name: str, options: ReadOptions) -> list[SensorSource]:
    """Return one source for each sample rate in the table."""
    sources: list[SensorSource] = []
    for roles in split_by_rate(table, assign_column_roles(table, options)):
        source_name = roles.names[0] if sources else table.logger.format.sensor or name
        open_stream = partial(_open_stream, table, roles, options, source_name)
        sources.append(SensorSource(source_name, roles.names, roles.units, open_stream, 0, table.headers is None))
    return sources


def _open_stream(
    table: Table, roles: ColumnRoles, options: ReadOptions, name: str, indices: Sequence[int]
) -> SampleStream:
    reader = _StreamReader(table, roles, options, name, indices)
    return reader.open_untimed_stream() if roles.time is None else reader.open_timed_stream()


def _append_label_spans(rows: _RowBatch, period: float, max_step: float, spans: list[Span]) -> None:
    """Append the runs of a label column to `spans`. A run lasts until the next one begins, or until a gap."""
    if rows.labels is None:
        return
    is_boundary = (rows.labels[1:] != rows.labels[:-1]) | (np.diff(rows.times) > max_step)
    for low, high in pairwise([0, *(np.flatnonzero(is_boundary) + 1).tolist(), len(rows.times)]):
        cell, start = rows.labels[low], float(rows.times[low])
        label = "" if is_null_cell(cell) and cell.lower() != "none" else clean_text(cell)
        if spans and start - spans[-1].end < max_step - period:
            previous = spans.pop()
            if previous.label == label:
                start = previous.start
            else:
                spans.append(Span(previous.start, start, previous.label))
        spans.append(Span(start, float(rows.times[high - 1]) + period, label))


class TimeColumnReader:
    """Reads a table's time column as numbers: text becomes seconds, and numbers keep their unit."""

    def __init__(self, table: Table, roles: ColumnRoles, options: ReadOptions) -> None:
        assert roles.time is not None
        self._time, self._date = roles.time, roles.date
        self.parser = TimestampParser(table.location, options.date_order)
        first_cell = str(next(iter(table.get_head(roles.time)), ""))
        zone_offset = get_zone_offset(first_cell)
        self.is_local_time = not table.is_numeric[roles.time] and zone_offset is None
        self.types: dict[int, ColumnType]
        if table.is_numeric[roles.time]:
            self.types = {roles.time: "time"}
        elif roles.date is None and is_iso_timestamp(first_cell) and (zone_offset is None or first_cell.endswith("Z")):
            self.types = {roles.time: "datetime"}
        else:
            self.types = {column: "text" for column in (roles.time, roles.date) if column is not None}

    def extract_times(self, batch: ColumnBatch) -> Times:
        cells = batch.columns[self._time]
        if self.types[self._time] != "text":
            return cells
        return self.parser.parse_cells(cells if self._date is None else batch.columns[self._date] + " " + cells)


class _StreamReader:
    """Reads the channels at `indices` of `roles` as one stream."""

    def __init__(
        self, table: Table, roles: ColumnRoles, options: ReadOptions, name: str, indices: Sequence[int]
    ) -> None:
        self._table, self._roles, self._options = table, roles, options
        self._columns = [roles.channels[index] for index in indices]
        keys = [get_channel_key(channel, name, unit) for channel, unit in zip(roles.names, roles.units, strict=True)]
        self._is_motion = {key.removeprefix("a").removeprefix("g") for key in keys} >= {"x", "y", "z"}
        self._value_filter = InvalidValueFilter([keys[index] for index in indices])
        self._has_packet_times = False
        self._metadata = ReadMetadata(has_times=roles.time is not None, findings=table.findings)
        self._describe("format", table.logger.format.name)
        self._describe("columns left out", format_names(roles.unused_headers))
        if roles.label is not None:
            self._describe("label column", self._get_column_name(roles.label))

    def _describe(self, topic: str, text: str) -> None:
        if text:
            self._metadata.interpretation.append((topic, text))

    def _get_column_name(self, column: int) -> str:
        return repr(self._table.headers[column]) if self._table.headers else f"number {column + 1}"

    def _read_batches(self, time_types: dict[int, ColumnType]) -> Iterator[ColumnBatch]:
        # The first channel shows which rows a sparse sensor has, and one column must be read to count the rows.
        required = self._roles.channels[:1] if self._roles.is_sparse or not self._columns else ()
        types: dict[int, ColumnType] = dict.fromkeys((*required, *self._columns), "float32")
        if self._roles.label is not None:
            types[self._roles.label] = "text"
        batches = self._table.read_batches(types | time_types, split_takes=not time_types)
        yield from (batch for batch in batches if batch.row_count)
        self._metadata.findings += self._value_filter.list_findings()

    def _extract_rows(self, batch: ColumnBatch, times: Times) -> _RowBatch:
        values = np.empty((batch.row_count, len(self._columns)), np.float32)
        for index, column in enumerate(self._columns):
            values[:, index] = self._value_filter.filter_column(batch.columns[column])
        if self._table.logger.format.scale != 1:
            values *= self._table.logger.format.scale
        self._value_filter.filter_rows(values)
        return _RowBatch(times, values, None if self._roles.label is None else batch.columns[self._roles.label])

    def _create_no_samples_error(self) -> NoSamplesError:
        return NoSamplesError(f"{self._table.location} has no samples; record or export it again")

    def _get_untimed_rate(self) -> float | None:
        """Return the rate of rows that have no times. A format's own rate is certain; one in free text is not."""
        option, preamble_rate = self._options.rate, self._table.preamble_rate
        if option and preamble_rate and not self._table.logger.rate and abs(option / preamble_rate - 1) > 0.05:
            message = (
                t"the file states {preamble_rate:g} Hz, but {Parameter('rate', option)}: omit it to use the file's rate"
            )
            self._metadata.findings.append(Finding("rate_conflict", message, is_error=True))
        return self._table.logger.rate or option or preamble_rate

    def open_untimed_stream(self) -> SampleStream:
        rate, start, metadata = self._get_untimed_rate(), self._table.logger.start, self._metadata
        if rate is None:
            raise UnknownRateError(
                t"{self._table.location} has no time column; "
                t"give its sample rate with {Parameter('rate')}, or name the column with {Parameter('time_column')}"
            )
        is_stated = rate in (self._table.logger.rate, self._table.preamble_rate)
        self._describe("time", "no time column" + "; the file states the rate" * is_stated)

        def read_chunks() -> Iterator[Chunk]:
            for batch in self._read_batches({}):
                first_row = metadata.row_count
                if batch.starts_take and first_row:
                    metadata.take_start_rows.append(first_row)
                rows = self._extract_rows(batch, (first_row + np.arange(batch.row_count)) / rate)
                _append_label_spans(rows, 1 / rate, _LABEL_GAP_PERIODS / rate, metadata.spans)
                metadata.row_count += batch.row_count
                yield Chunk(first_row, rows.values)
            if not metadata.row_count:
                raise self._create_no_samples_error()

        return SampleStream(rate, read_chunks(), metadata, start or 0.0, start is not None)

    def _read_timed_rows(self) -> Iterator[_RowBatch]:
        """Yield the rows that have a time, in the time column's unit, without the jumps of its clock."""
        reader = TimeColumnReader(self._table, self._roles, self._options)
        unwrapper = ClockUnwrapper(reader.is_local_time)
        skipped_count, row_count, packet_time = 0, 0, np.nan
        for batch in self._read_batches(reader.types):
            times, values, labels = self._extract_rows(batch, reader.extract_times(batch))
            is_kept = np.isfinite(times)
            if not row_count and not self._roles.is_sparse and not is_kept.all():
                has_values = np.isfinite(values[:_RATE_ESTIMATION_ROWS]).any(axis=1)
                self._has_packet_times = bool(
                    np.mean(has_values & ~is_kept[:_RATE_ESTIMATION_ROWS]) > 0.4 and is_kept.sum() > 2
                )
            if self._has_packet_times:  # only the first row of each packet has a time
                times = np.append(packet_time, times[is_kept])[np.cumsum(is_kept)]
                packet_time, is_kept = times[-1], np.isfinite(times)
            if self._roles.is_sparse:
                is_kept &= ~np.isnan(batch.columns[self._roles.channels[0]])
            row_count += batch.row_count
            if not is_kept.all():
                skipped_count += int(np.count_nonzero(np.isfinite(values[~is_kept]).any(axis=1)))
                times, values, labels = times[is_kept], values[is_kept], None if labels is None else labels[is_kept]
            if len(times):
                yield _RowBatch(unwrapper.unwrap_times(times), values, labels)
        self._metadata.clock_offsets += reader.parser.zone_offsets
        if unwrapper.corrections:
            self._describe("clock", "summer time was removed" if reader.is_local_time else "wraps were removed")
            self._metadata.clock_offsets += [
                (time, -total) for time, total in unwrapper.corrections if reader.is_local_time
            ]
        if skipped_count:
            message = f"{skipped_count} of {row_count} rows have no time and were skipped: fill in their times"
            is_error = skipped_count > max(2, _MAX_SKIPPED_FRACTION * row_count)
            self._metadata.findings.append(Finding("skipped_rows", message, is_error=is_error))

    def _infer_time_base(self, times: Times) -> TimeBase:
        table, options, column = self._table, self._options, self._roles.time
        assert column is not None
        if len(times) > 1 and times.min() == times.max():
            raise create_constant_time_error(table.location)
        time_base = TimeBase(1.0, "dates or times of day", 0.0)
        if table.is_numeric[column]:
            header, rate = table.headers[column] if table.headers else "", table.preamble_rate or options.rate
            time_base = infer_time_base(header, times, self._is_motion, options.time_unit, rate, table.location)
        self._describe("time", f"column {self._get_column_name(column)}, {time_base.description}")
        self._metadata.findings += filter(None, [time_base.finding])
        if table.headers is None and time_base.epoch_seconds is None and not options.time_column:
            remedy = t"if it is a channel, pass {Parameter('time_column', 'none')}"
            self._metadata.findings.append(
                Finding("note", t"there is no header, and column {column + 1} was read as time; {remedy}")
            )
        return time_base

    def _report_rate_change(self, times: Times, rate: float) -> None:
        is_reported = any(finding.kind == "rate_change" for finding in self._metadata.findings)
        if not is_reported and (change := find_rate_change(times, rate)):
            time, new_rate = change
            remedy = t"split the file there, or ignore this and pass {Parameter('rate', max(rate, new_rate))}"
            message = t"the rate is {new_rate:g} Hz at {time:.6g} s and {rate:g} Hz elsewhere: {remedy}"
            self._metadata.findings.append(Finding("rate_change", message, is_error=True))

    def open_timed_stream(self) -> SampleStream:
        options, metadata, location = self._options, self._metadata, self._table.location
        batches = self._read_timed_rows()
        head: list[_RowBatch] = []
        while sum(len(rows.times) for rows in head) < _RATE_ESTIMATION_ROWS and (batch := next(batches, None)):
            head.append(batch)
        if not head:
            raise self._create_no_samples_error()
        times = np.concatenate([rows.times[:_RATE_ESTIMATION_ROWS] for rows in head])[:_RATE_ESTIMATION_ROWS]
        time_base, first_time = self._infer_time_base(times), float(times[:16].min())
        times = (times - first_time) * time_base.unit_seconds
        threshold = 0.0 if self._has_packet_times else find_packet_threshold(times)
        packet_clock = None
        if threshold is None:
            grid = estimate_grid(times, options.rate)
        else:
            times = move_to_packet_starts(times, threshold)
            grid = estimate_grid(times, options.rate)
            packet_rows = round(float(np.median(np.unique(times, return_counts=True)[1])))
            packet_clock = PacketClock(grid.rate, threshold, packet_rows)
            self._describe("clock", f"times are those of packets of {packet_rows} samples")
        head_rate, is_held = grid.rate, options.gaps == "hold"
        if "rate_change" in options.ignored_kinds:
            grid = create_variable_rate_grid(grid, options.rate)
        if not (options.gaps or self._is_motion) and is_change_log(
            times[: len(head[0].values)], head[0].values[: len(times)], grid
        ):
            hold, missing = Parameter("gaps", "hold"), Parameter("gaps", "missing")
            message = t"rows seem to be written only when a value changes: if so, pass {hold}; if not, {missing}"
            metadata.findings.append(Finding("change_log", message, is_error=True))
        rate = (
            options.rate or max(grid.rate, 1 / max(1.0, np.diff(np.unique(times)).min(initial=np.inf)))
            if is_held
            else grid.rate
        )

        def read_relative_rows() -> Iterator[tuple[Times, Values]]:
            for rows in chain((head.pop(0) for _ in range(len(head))), batches):
                relative_times = rows.times - first_time
                if time_base.unit_seconds != 1:
                    relative_times *= time_base.unit_seconds
                rows = rows._replace(
                    times=packet_clock.assign_times(relative_times) if packet_clock else relative_times
                )
                metadata.row_count += len(rows.times)
                if not is_held:
                    self._report_rate_change(rows.times, head_rate)
                _append_label_spans(
                    rows, 1 / rate, np.inf if is_held else _LABEL_GAP_PERIODS / head_rate, metadata.spans
                )
                yield rows.times, rows.values

        relative_rows = read_relative_rows()
        chunks = (
            hold_values(relative_rows, rate, location) if is_held else convert_to_grid(relative_rows, grid, location)
        )
        start = first_time * time_base.unit_seconds + (time_base.epoch_seconds or 0)
        is_wall_clock = time_base.epoch_seconds is not None
        return SampleStream(rate, chunks, metadata, start, is_wall_clock, time_base.unit_seconds, len(times) == 1)
