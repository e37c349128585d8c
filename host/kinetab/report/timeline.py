"""The layout of a timeline: a recording's waveforms above lanes of ground truth and events."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kinetab.data.inspection.drawing import LINE_COLOURS, compute_envelope, group_channels
from kinetab.data.types import Recording, Signal, Span
from kinetab.model.model import Model
from kinetab.report.charts import compute_ticks, format_line_path
from kinetab.scoring.results import RecordingResult
from kinetab.streaming.events import Event

MAX_BARS_PER_LANE = 2000
MAX_LANES = 4  # for the truth or the events of one rules layer
MAX_WAVEFORMS = 3
WAVEFORM_HEIGHT = 100
MINOR_TICKS_PER_MAJOR = 5


class Waveform(NamedTuple):
    lines: list[tuple[str, str, str]]  # channel name, colour, SVG path data
    unit: str
    low: float
    high: float
    view_box: str


class TimelineBar(NamedTuple):
    item: Span | Event
    left: float  # fractions of the timeline's width
    width: float
    colour: str
    text_colour: str


class Timeline(NamedTuple):
    waveforms: list[Waveform]
    lanes: list[tuple[str, list[TimelineBar]]]
    ticks: list[tuple[float, float, bool]]  # seconds, fraction of the width, whether it is a major tick


@dataclass(frozen=True)
class TimelineRenderer:
    model: Model
    colours: Mapping[str, str]  # by label

    def build_timeline(
        self, results: Sequence[RecordingResult], start: float, end: float, column_count: int
    ) -> Timeline:
        """Lay out `start` to `end` of one recording. `results` has one entry per layer to show."""
        groups = self._select_channel_groups(results[0].recording)
        lanes = [
            (f"{result.score.layer.name} {name}" if len(results) > 1 else name, self._build_bars(items, start, end))
            for result in results
            for name, items in _pack_lanes(result)
        ]
        return Timeline(
            [_build_waveform(signal, channels, start, end, column_count) for signal, channels in groups],
            lanes,
            _build_ticks(start, end, 8 if column_count > 500 else 4),
        )

    def _select_channel_groups(self, recording: Recording) -> list[tuple[Signal, list[int]]]:
        """Prefer the groups that the model reads."""
        model_channels = {channel.name for sensor in self.model.sensors for channel in sensor.channels}
        groups = [(signal, group) for signal in recording.signals for group in group_channels(signal)]
        used = [(signal, group) for signal, group in groups if model_channels & {signal.channels[i] for i in group}]
        return (used or groups)[:MAX_WAVEFORMS]

    def _build_bars(self, items: Sequence[Span | Event], start: float, end: float) -> list[TimelineBar]:
        visible = [item for item in items if item.end > start and item.start < end]
        bars = []
        for item in sorted(visible, key=lambda item: item.start - item.end)[:MAX_BARS_PER_LANE]:
            left, right = ((min(max(time, start), end) - start) / (end - start) for time in (item.start, item.end))
            colour = self.colours[item.label]
            bars.append(TimelineBar(item, left, right - left, colour, _choose_text_colour(colour)))
        return bars


def _pack_lanes(result: RecordingResult) -> Iterator[tuple[str, list[Span | Event]]]:
    """Yield the lanes of the truth and of the events. Simultaneous labels of a rules layer get separate lanes."""
    max_lane_count = MAX_LANES if result.kind == "rules" else 1
    sources: dict[str, Sequence[Span | Event]] = {"truth": result.spans, "model": result.events}
    for name, items in sources.items():
        lanes: list[list[Span | Event]] = [[] for _ in range(max_lane_count)]
        for item in sorted(items, key=lambda item: item.start):
            next((lane for lane in lanes if not lane or lane[-1].end <= item.start), lanes[0]).append(item)
        yield from ((name, lane) for index, lane in enumerate(lanes) if lane or not index)


def _choose_text_colour(background: str) -> str:
    red, green, blue = bytes.fromhex(background[1:])
    return "#000" if 3 * red + 6 * green + blue > 1350 else "#fff"


def _build_waveform(signal: Signal, channels: Sequence[int], start: float, end: float, column_count: int) -> Waveform:
    rows = slice(*(max(0, round((time - signal.start) * signal.rate)) for time in (start, end)))
    envelopes = [compute_envelope(signal, channel, column_count, rows) for channel in channels]
    all_values = np.concatenate([values for _, values in envelopes])
    valid = all_values[~np.isnan(all_values)]
    low, high = (float(valid.min()), float(valid.max())) if len(valid) else (0.0, 0.0)
    width = 4 * column_count
    x_scale, y_scale = width / (end - start), WAVEFORM_HEIGHT / (high - low) if high > low else 0.0
    lines = [
        (signal.channels[channel], colour, format_line_path((times - start) * x_scale, (high - values) * y_scale))
        for channel, (times, values), colour in zip(channels, envelopes, LINE_COLOURS, strict=False)
    ]
    return Waveform(lines, signal.units[channels[0]], low, high, f"0 -2 {width} {WAVEFORM_HEIGHT + 4}")


def _build_ticks(start: float, end: float, major_count: int) -> list[tuple[float, float, bool]]:
    major = compute_ticks(start, end, major_count)
    times = np.linspace(major[0], major[-1], MINOR_TICKS_PER_MAJOR * (len(major) - 1) + 1).tolist()
    last_time = end - (end - start) / (MINOR_TICKS_PER_MAJOR * major_count)  # leaves space for the text
    return [
        (round(time, 4), (time - start) / (end - start), index % MINOR_TICKS_PER_MAJOR == 0)
        for index, time in enumerate(times)
        if start <= time < last_time
    ]
