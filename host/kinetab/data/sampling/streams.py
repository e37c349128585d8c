"""One sensor's samples before they are read (`SensorSource`) and while they are read (`SampleStream`)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kinetab.data.sampling.grid import Chunk
from kinetab.data.sampling.resampling import is_same_rate, resample_chunks
from kinetab.data.types import Finding, Signal, Span
from kinetab.errors import KinetabError, MessageLike, Parameter

MAX_GAP_VALUES = 1 << 27  # missing values that one signal may hold in memory
MIN_AUDIO_RATE = 2000


@dataclass
class ReadMetadata:
    """What a reader collects besides samples. It is complete once the last chunk has been read."""

    row_count: int = 0
    has_times: bool = False
    spans: list[Span] = field(default_factory=list)  # from a label column, in seconds from the first sample
    take_start_rows: list[int] = field(default_factory=list)  # the rows that follow an empty line
    findings: list[Finding] = field(default_factory=list)
    interpretation: list[tuple[str, str]] = field(default_factory=list)  # see `Recording`
    clock_offsets: list[tuple[float, float]] = field(default_factory=list)  # (wall-clock seconds, offset of local time)


@dataclass(frozen=True)
class SampleStream:
    rate: float
    chunks: Iterator[Chunk]
    metadata: ReadMetadata = field(default_factory=ReadMetadata)
    start: float = 0.0
    is_wall_clock: bool = False  # `start` counts from 1970 or from midnight
    time_unit_seconds: float = 1.0  # the unit of the file's time column
    is_single_sample: bool = False  # `rate` is then arbitrary
    name: str = ""
    channels: tuple[str, ...] = ()
    units: tuple[str, ...] = ()
    recorded_rate: float | None = None  # if the `rate` option changed it
    ignored_kinds: frozenset[str] = frozenset()


@dataclass(frozen=True)
class SensorSource:
    name: str
    channels: tuple[str, ...]
    units: tuple[str, ...]
    open_stream: Callable[[Sequence[int]], SampleStream]  # takes indices into `channels`
    optional_count: int = 0  # this many channels at the end are read only when requested by name
    has_generated_names: bool = False  # the file does not name its channels

    @property
    def default_indices(self) -> range:
        return range(len(self.channels) - self.optional_count)


def resample_stream(stream: SampleStream, rate: float | None) -> SampleStream:
    """Apply the `rate` option. An audio rate applies only to audio streams, and a lower rate only to the others."""
    if not rate or stream.is_single_sample or is_same_rate(rate, stream.rate):
        return stream
    if (rate >= MIN_AUDIO_RATE) != (stream.rate >= MIN_AUDIO_RATE):
        return stream
    check_rate_ratio(stream.rate, rate, "the recording", t"{Parameter('rate')} requests")
    chunks = resample_chunks(stream.chunks, stream.rate, rate, 0.0, "sinc" if stream.rate >= 10 else "linear")
    return replace(stream, rate=rate, chunks=chunks, recorded_rate=stream.rate)


def check_rate_ratio(rate: float, new_rate: float, location: str, requirement: MessageLike) -> None:
    """Raise if the change of rate is so large that the timestamps were probably read in the wrong unit."""
    if not 1e-5 < new_rate / rate <= 100:
        raise KinetabError(
            t"{location} is sampled at {rate:.4g} Hz and {requirement} {new_rate:.4g} Hz; "
            t"if its timestamps are not in seconds, pass {Parameter('time_unit')}"
        )


def read_signal(stream: SampleStream, location: str) -> Signal:
    """Read a stream to its end."""
    chunks = list(stream.chunks)
    end, channel_count = chunks[-1].end, len(stream.channels)
    if (end - sum(len(chunk.values) for chunk in chunks)) * channel_count > MAX_GAP_VALUES:
        raise KinetabError(
            f"{location} spans {end / stream.rate / 3600:.4g} hours, most of them gaps, which is too much to hold in "
            "memory; split it at its long gaps, or correct the row whose time jumps"
        )
    values = np.empty((end, channel_count), np.float32)
    while chunks:  # each chunk is freed as soon as it has been copied
        chunk = chunks.pop()
        values[chunk.start : chunk.end] = chunk.values
        values[chunk.end : end] = np.nan
        end = chunk.start
    values[:end] = np.nan
    row_count = stream.metadata.row_count
    return Signal(stream.name, stream.channels, stream.units, stream.rate, values, stream.start, row_count)


def create_sample_stream(signal: Signal, ignored_kinds: frozenset[str]) -> SampleStream:
    return SampleStream(
        signal.rate,
        iter([Chunk(0, np.ascontiguousarray(signal.values, np.float32))]),
        start=signal.start,
        is_single_sample=len(signal.values) == 1,
        name=signal.name,
        channels=signal.channels,
        units=signal.units,
        ignored_kinds=ignored_kinds,
    )
