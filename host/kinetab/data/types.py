"""Recordings, labels and data sets, as they are held in memory."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import Message, MessageLike
from kinetab.formatting import format_count, format_duration, format_html_table, format_names


@dataclass(frozen=True, init=False)
class Finding:
    """A defect in the data, or an assumption that a reader made. The message includes the remedy."""

    kind: str
    message: Message
    recordings: tuple[str, ...]
    is_error: bool  # it would give a wrong model or score, so it stops the work unless its kind is ignored

    def __init__(self, kind: str, message: MessageLike, recordings: Iterable[str] = (), is_error: bool = False) -> None:
        vars(self).update(kind=kind, message=Message(message), recordings=tuple(recordings), is_error=is_error)


@dataclass(frozen=True)
class Span:
    """A labelled interval, in seconds on the recording's time axis. The end is exclusive."""

    start: float
    end: float
    label: str
    count: int | None = None  # the repetitions within the span, if they were annotated


@dataclass(frozen=True, eq=False)
class Signal:
    """One sensor's uniformly spaced samples. `values` has shape [samples, channels], with NaN for missing values."""

    name: str
    channels: tuple[str, ...]
    units: tuple[str, ...]  # "" where unknown
    rate: float
    values: NDArray[np.float32]
    start: float = 0.0
    rows_read: int | None = None  # the file's row count; gaps and irregular timestamps make len(values) differ

    @property
    def end(self) -> float:
        return self.start + len(self.values) / self.rate


@dataclass(frozen=True, eq=False)
class Recording:
    """The signals of one or more sensors on a common time axis, with their labels."""

    name: str
    signals: tuple[Signal, ...]
    spans: tuple[Span, ...] = ()
    subject: str | None = None
    origin: float | None = None  # the wall-clock time of time 0, in seconds since 1970 or since midnight, if known
    findings: tuple[Finding, ...] = ()  # what the reader assumed or skipped
    ignored_kinds: frozenset[str] = frozenset()  # the kinds of finding that the `ignore` option accepts
    interpretation: tuple[tuple[str, str], ...] = ()  # (topic, how it was read), which `inspect` shows
    clock_offsets: tuple[tuple[float, float], ...] = ()  # (time, offset): from then, local time = origin + t + offset

    @property
    def start(self) -> float:
        return min(signal.start for signal in self.signals)

    @property
    def end(self) -> float:
        return max(signal.end for signal in self.signals)


@dataclass(frozen=True, eq=False, repr=False)
class DataSet:
    recordings: tuple[Recording, ...]

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(sorted({span.label for recording in self.recordings for span in recording.spans}))

    def _describe(self) -> str:
        subject_count = len({recording.subject for recording in self.recordings} - {None})
        seconds = sum(recording.end - recording.start for recording in self.recordings)
        counts = format_count(len(self.recordings), "recording"), format_count(subject_count, "known subject")
        return f"DataSet of {', '.join(counts)}, {format_duration(seconds)}"

    def __repr__(self) -> str:
        return f"<{self._describe()}: {format_names(self.labels) or 'no labels'}>"

    def _repr_html_(self) -> str:
        durations = defaultdict(list)
        for span in (span for recording in self.recordings for span in recording.spans):
            durations[span.label].append(span.end - span.start)
        rows = [(label, len(seconds), format_duration(sum(seconds))) for label, seconds in sorted(durations.items())]
        channels = {name: None for each in self.recordings for signal in each.signals for name in signal.channels}
        caption = f"{self._describe()}; channels {format_names(list(channels))}"
        return format_html_table(caption, ("label", "spans", "duration"), rows)
