"""Conversion of a recording's channels to the units and rates of a model's sensors."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from kinetab.contract import Channel, Sensor, SensorKind
from kinetab.data.channel_names import create_missing_channels_error
from kinetab.data.channel_selection import index_channels
from kinetab.data.findings import raise_for_errors
from kinetab.data.model_checks import check_acceleration, check_empty_channels, check_rate
from kinetab.data.sampling.grid import Chunk, Values
from kinetab.data.sampling.resampling import FilterKind, resample_chunks
from kinetab.data.sampling.streams import SampleStream, check_rate_ratio
from kinetab.data.types import Finding
from kinetab.data.units import get_conversion
from kinetab.errors import KinetabError, Parameter

_FILTER_BY_SENSOR_KIND: dict[SensorKind, FilterKind] = {"motion": "sinc", "audio": "sinc", "facts": "nearest"}


class SharedSampleStream:
    """A stream with several consumers. A chunk is buffered only until every consumer has read it."""

    def __init__(self, stream: SampleStream) -> None:
        self.stream = stream
        self.end_slot = 0  # of the last chunk read
        self._queues: list[deque[Chunk]] = []

    def add_consumer(self) -> Iterator[Chunk]:
        self._queues.append(deque())
        return self._consume_queue(self._queues[-1])

    def _consume_queue(self, own_queue: deque[Chunk]) -> Iterator[Chunk]:
        while True:
            if not own_queue:
                if (chunk := next(self.stream.chunks, None)) is None:
                    return
                self.end_slot = chunk.end
                for queue in self._queues:
                    queue.append(chunk)
            yield own_queue.popleft()


class ConvertedChannels:
    """The columns of one sensor that come from one stream, at the sensor's rate and in its units."""

    def __init__(self, chunks: Iterator[Chunk], columns: list[int]) -> None:
        self._chunks = chunks
        # Assignment to a slice is many times faster than to a list of columns.
        is_contiguous = columns == list(range(columns[0], columns[-1] + 1))
        self._columns = slice(columns[0], columns[-1] + 1) if is_contiguous else columns
        self._pending: Chunk | None = None

    def peek_chunk(self) -> Chunk | None:
        """Return the next unwritten samples, or None at the end of the stream."""
        self._pending = self._pending or next(self._chunks, None)
        return self._pending

    def write_rows(self, output: Values, first_slot: int) -> int:
        """Write the samples that fall in `output`, whose row 0 is `first_slot`. Return the end row of those written."""
        end_row = 0
        while (chunk := self.peek_chunk()) and (row := chunk.start - first_slot) < len(output):
            end_row = min(len(output), row + len(chunk.values))
            output[row:end_row, self._columns] = chunk.values[: end_row - row]
            remainder = chunk.values[end_row - row :]
            self._pending = Chunk(first_slot + end_row, remainder) if len(remainder) else None
        return end_row


def plan_conversions(
    recording_name: str,
    streams: Sequence[SharedSampleStream],
    sensors: Sequence[Sensor],
    start: float,
    allow_absent: bool,
) -> list[list[ConvertedChannels]]:
    """Return, for each sensor, the converted channels that each stream contributes to it."""
    owners = [(shared, column) for shared in streams for column in range(len(shared.stream.channels))]
    available = index_channels((shared.stream for shared in streams), recording_name)
    plan = []
    for sensor in sensors:
        indices = [available.find_channel(channel.name, channel.unit) for channel in sensor.channels]
        missing = [channel.name for channel, index in zip(sensor.channels, indices, strict=True) if index is None]
        if missing and not (allow_absent and len(missing) == len(indices)):
            unused = [name for index, name in enumerate(available.names) if index not in indices]
            raise create_missing_channels_error(recording_name, missing, available.names, unused)
        matches = [(target, *owners[index]) for target, index in enumerate(indices) if index is not None]
        conversions = []
        for shared in streams:
            if column_by_target := {target: column for target, owner, column in matches if owner is shared}:
                conversions.append(_convert_channels(recording_name, shared, sensor, column_by_target, start))
        plan.append(conversions)
    return plan


def _convert_channels(
    recording_name: str, shared: SharedSampleStream, sensor: Sensor, column_by_target: dict[int, int], start: float
) -> ConvertedChannels:
    """`column_by_target` maps an index into the sensor's channels to a column of the stream."""
    stream, rate = shared.stream, float(sensor.rate)
    check_rate_ratio(stream.rate, rate, recording_name, "the model requires")
    columns = list(column_by_target.values())
    channels = [sensor.channels[target] for target in column_by_target]
    units = [stream.units[column] for column in columns]
    conversions = [_get_channel_conversion(recording_name, *pair) for pair in zip(channels, units, strict=True)]
    scales, offsets = np.array(conversions, np.float32).T

    def report(findings: Iterable[Finding]) -> None:
        raise_for_errors((replace(each, recordings=(recording_name,)) for each in findings), stream.ignored_kinds)

    report(check_rate(sensor, stream.recorded_rate or stream.rate))

    def convert_units(chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        has_values = np.zeros(len(columns), bool)
        for index, chunk in enumerate(chunks):
            values = chunk.values
            if columns != list(range(values.shape[1])):
                values = values.take(columns, axis=1)
            if (scales != 1).any() or offsets.any():
                values = values * scales + offsets
            if index == 0:
                report(check_acceleration(sensor, channels, units, values))
            if not has_values.all():
                has_values |= ~np.isnan(values).all(axis=0)
            if len(values):
                yield Chunk(chunk.start, values)
        report(check_empty_channels(sensor, channels, has_values))

    filter_kind = _FILTER_BY_SENSOR_KIND.get(sensor.kind, "linear")
    chunks = resample_chunks(convert_units(shared.add_consumer()), stream.rate, rate, stream.start - start, filter_kind)
    return ConvertedChannels(chunks, list(column_by_target))


def _get_channel_conversion(recording_name: str, channel: Channel, unit: str) -> tuple[float, float]:
    conversion = get_conversion(unit, channel.unit) if unit and channel.unit else (1.0, 0.0)
    if conversion is None:
        raise KinetabError(
            t"{recording_name}: {channel.name} is in {unit}, which cannot be converted to the model's {channel.unit}; "
            t"if the header is wrong, pass {Parameter('units', f'{channel.name}={channel.unit}')}"
        )
    return conversion
