"""Conversion of recordings to the counts of a model's sensor contract: its rates, units and channel order.

A recording in memory and a streamed file run through the same code, so they give the same counts.
"""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple, Unpack

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING, Sensor
from kinetab.data.channel_conversion import ConvertedChannels, SharedSampleStream, plan_conversions
from kinetab.data.channel_selection import apply_channel_options, open_streams, select_channels
from kinetab.data.findings import TIMING_KINDS, merge_findings, raise_for_errors
from kinetab.data.loading import open_recordings
from kinetab.data.options import ReadKeywords, create_read_options
from kinetab.data.sampling.streams import SampleStream, create_sample_stream
from kinetab.data.types import Finding, Recording
from kinetab.log import log_warning

_WINDOW_ROWS = 1 << 16  # of the fastest sensor
_HALF_ROW = Fraction(1, 2)  # a row belongs to the window that contains its midpoint


class CountBlock(NamedTuple):
    """The next rows of each sensor. They cover the same interval, to within one row."""

    counts: list[NDArray[np.int16]]


class CountGap(NamedTuple):
    """For each sensor, a number of rows that are all MISSING."""

    row_counts: list[int]


class CountStream:
    """The blocks and gaps of a recording, one time window after another. It can be iterated once."""

    def __init__(
        self, name: str, streams: Sequence[SampleStream], sensors: Sequence[Sensor], allow_absent: bool
    ) -> None:
        max_rate = max(sensor.rate for sensor in sensors)
        self.name = name
        self.start = min(stream.start for stream in streams)
        self._sensors = sensors
        self._streams = [
            SharedSampleStream(replace(stream, rate=float(max_rate)) if stream.is_single_sample else stream)
            for stream in streams
        ]
        self._conversions = plan_conversions(name, self._streams, sensors, self.start, allow_absent)
        self._window_seconds = _WINDOW_ROWS / Fraction(max_rate)

    @property
    def duration(self) -> float:
        """The seconds read so far. After the last block, this is the recording's length."""
        return max(shared.stream.start + shared.end_slot / shared.stream.rate for shared in self._streams) - self.start

    def __iter__(self) -> Iterator[CountBlock | CountGap]:
        window = 0
        self._check_findings()
        while (next_window := self._find_next_window()) is not None:
            if next_window > window:
                yield CountGap(_count_rows(self._get_start_rows(window), self._get_start_rows(next_window)))
                window = next_window
            starts, ends = self._get_start_rows(window), self._get_start_rows(window + 1)
            counts = [_read_counts(*part) for part in zip(self._sensors, self._conversions, starts, ends, strict=True)]
            if self._find_next_window() is None:
                row_counts = _count_rows(starts, self._count_total_rows())
                counts = [rows[:row_count] for rows, row_count in zip(counts, row_counts, strict=True)]
            yield CountBlock(counts)
            window += 1
        if any(trailing_row_counts := _count_rows(self._get_start_rows(window), self._count_total_rows())):
            yield CountGap(trailing_row_counts)
        for finding in self._check_findings():
            log_warning(t"{self.name}: {finding.message}")

    def _check_findings(self) -> list[Finding]:
        """Raise for the errors that the readers have found so far, and return all their findings."""
        findings = list(dict.fromkeys(each for shared in self._streams for each in shared.stream.metadata.findings))
        named_findings = (replace(finding, recordings=(self.name,)) for finding in findings)
        raise_for_errors(named_findings, self._streams[0].stream.ignored_kinds)
        return findings

    def _get_start_rows(self, window: int) -> list[int]:
        return [math.floor(window * self._window_seconds * sensor.rate + _HALF_ROW) for sensor in self._sensors]

    def _find_next_window(self) -> int | None:
        """Return the index of the first window that has an unread sample."""
        return min(
            (
                math.ceil((chunk.start + _HALF_ROW) / (self._window_seconds * sensor.rate)) - 1
                for sensor, conversions in zip(self._sensors, self._conversions, strict=True)
                for conversion in conversions
                if (chunk := conversion.peek_chunk())
            ),
            default=None,
        )

    def _count_total_rows(self) -> list[int]:
        for shared in self._streams:
            deque(shared.add_consumer(), maxlen=0)  # a stream that no sensor uses can still be the longest
        return [max(1, round(self.duration * sensor.rate)) for sensor in self._sensors]


def _read_counts(sensor: Sensor, conversions: Sequence[ConvertedChannels], start: int, end: int) -> NDArray[np.int16]:
    readings = np.full((end - start, len(sensor.channels)), np.nan, np.float32)
    written_count = max((conversion.write_rows(readings, start) for conversion in conversions), default=0)
    counts = np.full(readings.shape, MISSING, np.int16)
    counts[:written_count] = sensor.quantise(readings[:written_count])
    return counts


def _count_rows(starts: Sequence[int], ends: Sequence[int]) -> list[int]:
    return [max(0, end - start) for start, end in zip(starts, ends, strict=True)]


def conform_recording(
    recording: Recording, sensors: Sequence[Sensor], allow_absent: bool = False
) -> list[NDArray[np.int16]]:
    """Return one [rows, channels] array of counts for each sensor, from `recording.start` to `recording.end`.

    With `allow_absent`, a sensor none of whose channels are in the recording is all MISSING instead of an error.
    """
    streams = [create_sample_stream(signal, recording.ignored_kinds) for signal in recording.signals]
    parts: list[list[NDArray[np.int16]]] = [[] for _ in sensors]
    for item in CountStream(recording.name, streams, sensors, allow_absent):
        for index, sensor in enumerate(sensors):
            if isinstance(item, CountBlock):
                parts[index].append(item.counts[index])
            else:
                parts[index].append(np.full((item.row_counts[index], len(sensor.channels)), MISSING, np.int16))
    return [np.concatenate(sensor_parts) for sensor_parts in parts]


def open_count_stream(
    source: Any, sensors: Sequence[Sensor], allow_absent: bool = False, **keywords: Unpack[ReadKeywords]
) -> CountStream:
    """Stream the counts of `conform_recording(load_recording(source), sensors)` in constant memory."""
    options = create_read_options(keywords)
    if isinstance(source, Recording):
        ignored_kinds = source.ignored_kinds | options.ignored_kinds
        raise_for_errors((each for each in merge_findings([source]) if each.kind in TIMING_KINDS), ignored_kinds)
        streams = [create_sample_stream(signal, ignored_kinds) for signal in source.signals]
        return CountStream(source.name, streams, sensors, allow_absent)
    (recording,) = open_recordings(source, options)
    sources = apply_channel_options(recording.sources, options)
    requested = list(dict.fromkeys((channel.name, channel.unit) for sensor in sensors for channel in sensor.channels))
    streams, _ = open_streams(sources, select_channels(sources, requested, recording.location, allow_absent), options)
    streams[0].metadata.findings += recording.findings
    return CountStream(recording.name, streams, sensors, allow_absent)
