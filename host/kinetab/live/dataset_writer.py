"""Saves an interval of the sample buffer as a take in a data set, and checks its quality."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinetab.data.inspection.findings import collect_findings
from kinetab.data.types import Recording, Span
from kinetab.data.writing import add_take
from kinetab.formatting import format_duration
from kinetab.live.sample_buffer import LiveSource, SaturationLimits

MIN_CONSTANT_SAMPLES = 10


def find_take_warnings(recording: Recording, limits: Mapping[str, SaturationLimits]) -> Iterator[str]:
    """Yield a warning for lost samples, for clipping and for constant channels."""
    clipped, dead = [], []
    for signal in recording.signals:
        if lost_count := int(np.isnan(signal.values).any(axis=1).sum()):
            sensor_suffix = f" of {signal.name}" if len(recording.signals) > 1 else ""
            yield f"lost {lost_count:,} of {len(signal.values):,} samples{sensor_suffix}, which are saved as missing"
        for name, column in zip(signal.channels, signal.values.T, strict=True):
            present_values = column[~np.isnan(column)]
            if name in limits and (
                count := np.sum((present_values <= limits[name].low) | (present_values >= limits[name].high))
            ):
                clipped.append(f"{name} ({count:,})")
            # A slow channel, such as light, can be constant at a value other than zero.
            if (
                len(present_values) >= MIN_CONSTANT_SAMPLES
                and not np.ptp(present_values)
                and (signal.rate > 10 or not present_values[0])
            ):
                dead.append(f"{name} stays at {present_values[0]:.4g}")
    if clipped:
        yield f"clipping in {', '.join(clipped)} samples: use a wider range or less gain"
    if not limits:
        yield from (
            str(finding.message)
            for finding in collect_findings([recording], as_dataset=False)
            if finding.kind == "clipping"
        )
    if dead:
        yield f"dead channel: {', '.join(dead)}; check the sensor and its wires"


@dataclass(frozen=True)
class SavedTake:
    path: Path
    seconds: float
    labels: tuple[str, ...]
    warnings: tuple[str, ...]

    def __str__(self) -> str:
        return f"saved {self.path}: {format_duration(self.seconds)}, {', '.join(self.labels) or 'no label'}"


@dataclass(frozen=True)
class DatasetWriter:
    """Adds takes to the data set in `directory`."""

    directory: str
    subject: str | None = None

    def save_take(
        self, source: LiveSource, name: str, start: float, end: float, spans: Sequence[Span]
    ) -> SavedTake | None:
        """All times are on the clock of `source.buffer`. Return None if the interval holds no sample."""
        start, end = source.buffer.align_time(start), min(end, source.buffer.now)
        signals = source.buffer.extract_signals(start, end)
        if not all(len(signal.values) for signal in signals) or all(
            np.isnan(signal.values).all() for signal in signals
        ):
            return None
        clipped_spans = [Span(max(span.start, start) - start, min(span.end, end) - start, span.label) for span in spans]
        recording = Recording(
            name, signals, tuple(span for span in clipped_spans if span.end - span.start > 1e-6), self.subject
        )
        labels = tuple(dict.fromkeys(span.label for span in recording.spans))
        return SavedTake(
            add_take(self.directory, recording),
            end - start,
            labels,
            tuple(find_take_warnings(recording, source.limits)),
        )
