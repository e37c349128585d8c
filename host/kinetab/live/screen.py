"""The terminal screens of `record` and `monitor`. User text is passed as `Text`, so it is never parsed as markup."""

import math
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

import numpy as np
from numpy.typing import NDArray
from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from kinetab.data.channel_names import clean_text
from kinetab.link.replies import StepReport
from kinetab.live.dataset_writer import SavedTake
from kinetab.live.monitor import Monitor
from kinetab.live.recorder import DISPLAY_SECONDS
from kinetab.live.sample_buffer import LiveSource
from kinetab.streaming.events import Event

REDRAW_INTERVAL_SECONDS = 0.1
MESSAGE_SECONDS = 8.0
_BAR_WIDTH = 20
_READING_WIDTH = 16


def _create_line(text: str, style: str = "") -> Text:
    return Text(text, style, no_wrap=True, overflow="crop")


def format_sparkline(values: NDArray[np.float32], width: int, levels: str, min_span: float = 0.0) -> str:
    """Return `width` characters from `levels`, each for the mean of one bin of `values`. An empty bin is a space."""
    if np.isnan(values).all():
        return " " * width
    edges = np.arange(width) * len(values) // width
    present_counts = np.add.reduceat((~np.isnan(values)).astype(int), edges)
    means = np.add.reduceat(np.nan_to_num(values).astype(float), edges) / np.maximum(present_counts, 1)
    low, high = means[present_counts > 0].min(), means[present_counts > 0].max()
    span = max(high - low, min_span) or 1.0
    heights = np.clip((means - low) / span * len(levels), 0, len(levels) - 1).astype(int)
    return "".join(levels[height] if count else " " for height, count in zip(heights, present_counts, strict=True))


def _format_bar(fraction: float, console: Console) -> str:
    full, empty = "#." if console.options.ascii_only else "█·"
    filled = round(_BAR_WIDTH * min(max(fraction, 0), 1))
    return full * filled + empty * (_BAR_WIDTH - filled)


def _render_signals(source: LiveSource, console: Console) -> Iterator[Text]:
    buffer, levels = source.buffer, "_.-=*#" if console.options.ascii_only else "▁▂▃▄▅▆▇█"
    signals = buffer.extract_signals(buffer.align_time(buffer.now - DISPLAY_SECONDS), buffer.now)
    name_width = min(16, max(len(name) for signal in signals for name in signal.channels))
    width = max(8, console.width - name_width - _READING_WIDTH - 2)
    for signal in signals:
        for name, unit, column in zip(signal.channels, signal.units, signal.values.T, strict=True):
            limits = source.limits.get(name)
            is_clipped = limits and ((column <= limits.low) | (column >= limits.high)).any()
            values = np.abs(column) if name == "audio" else column
            values = np.pad(
                values, (max(0, math.ceil(DISPLAY_SECONDS * signal.rate) - len(values)), 0), constant_values=np.nan
            )
            last = values[-max(1, round(buffer.step * signal.rate)) :].max() if name == "audio" else values[-1]
            reading = f"{last:9.4g} {clean_text(unit)}" if not np.isnan(last) else f"{'-':>9}"
            # The minimum span keeps noise from being scaled to the full height.
            curve = format_sparkline(values, width, levels, (limits.high - limits.low) / 200 if limits else 0)
            line = _create_line(f"{clean_text(name)[:name_width]:{name_width}} ")
            yield line.append(curve, "red" if is_clipped else "cyan").append(f" {reading}")


class _Screen:
    def __init__(self, live: Live) -> None:
        self._live, self._console = live, live.console
        self._last_draw_time = 0.0

    def _is_redraw_due(self) -> bool:
        return time.monotonic() - self._last_draw_time >= REDRAW_INTERVAL_SECONDS

    def _draw_parts(self, parts: list[RenderableType]) -> None:
        self._last_draw_time = time.monotonic()
        self._live.update(Group(*parts), refresh=True)


class RecordScreen(_Screen):
    def __init__(self, live: Live, source: LiveSource) -> None:
        super().__init__(live)
        self._source = source
        self._prompt = ""

    def show_prompt(self, prompt: str, keys: str, is_recording: bool = False, progress: float | None = None) -> None:
        if prompt == self._prompt and not self._is_redraw_due():
            return
        if is_recording and prompt != self._prompt:
            self._console.bell()  # the performer may not be watching the screen
        self._prompt = prompt
        header = _create_line("").append(
            f" {clean_text(prompt)} ", "bold white on red" if is_recording else "bold reverse"
        )
        header.append(
            f"  {self._source.buffer.now:.0f} s" if progress is None else f"  {_format_bar(progress, self._console)}"
        )
        signals = list(_render_signals(self._source, self._console))[: max(0, self._console.height - 7)]
        self._draw_parts(
            [Text(), header, Text(), *signals, _create_line(self._source.problem, "bold red"), Text(keys, "dim")]
        )

    def show_saved_take(self, take: SavedTake) -> None:
        if not sys.stdout.isatty():
            print(take, flush=True)
        with suppress(OSError):  # the terminal has been closed
            self._console.print(
                Text(str(take)), *(Text(f"  warning: {text}", "yellow") for text in take.warnings), sep="\n"
            )


class MonitorScreen(_Screen):
    def __init__(
        self, live: Live, keys: Mapping[str, str], seconds: float, directory: str, takes: list[SavedTake]
    ) -> None:
        super().__init__(live)
        labels = "  ".join(f"{key} {clean_text(label)}" for key, label in keys.items())
        self._keys = Text(f"save the last {seconds:g} s into {directory} as:  {labels}  0 no label    q quit", "dim")
        self._events: deque[Event] = deque(maxlen=200)
        self._message, self._message_time = Text(), 0.0
        self._takes = takes

    def show_event(self, event: Event) -> None:
        """The end of a state replaces the row of its beginning."""
        for index, listed in enumerate(self._events):
            if listed.ongoing and (listed.layer, listed.label, listed.start) == (event.layer, event.label, event.start):
                self._events[index] = event
                return
        self._events.appendleft(event)

    def show_step(self, monitor: Monitor, report: StepReport) -> None:
        pass

    def show_saved_take(self, take: SavedTake) -> None:
        self._takes.append(take)
        self.show_message("; ".join([str(take), *take.warnings]), "yellow" if take.warnings else "green")

    def show_message(self, message: str, style: str = "bold red") -> None:
        self._message, self._message_time = Text(clean_text(message), style), time.monotonic()

    def _render_header(self, monitor: Monitor) -> Text:
        health = monitor.source.health
        header = _create_line(f"{monitor.time:.1f} s", "bold")
        header.append(f"  load {monitor.load:.1%} (peak {monitor.peak_load:.1%})", "red" if monitor.load > 1 else "")
        header.append(f"  free heap {health.free_heap // 1000:,} kB")
        for name, count in (("lost", health.lost_steps + health.dropped_reports), ("errors", health.sensor_errors)):
            header.append(f"  {name} {count:,}", "red" if count else "")
        if health.handler_errors:
            header.append(f"  handler errors {health.handler_errors:,}", "red")
        return header

    def _render_scores(self, monitor: Monitor) -> Table:
        table = Table.grid(padding=(0, 2))
        label_width = max(len(label) for layer in monitor.model.layers for label in layer.labels)
        for layer, status in zip(monitor.model.layers, monitor.statuses, strict=True):
            label = _create_line(
                clean_text(status.label or "-").ljust(min(label_width, 24)), "bold green" if status.label else ""
            )
            progress = f"  {status.progress:.0%} through" if layer.kind == "gestures" and status.label else ""
            progress += f"  count {status.count}" if status.count else ""
            score = f"{_format_bar(status.score, self._console)} {status.score:.2f}{progress}"
            table.add_row(_create_line(clean_text(status.layer)), label, _create_line(score))
        return table

    def _render_events(self, monitor: Monitor, line_count: int) -> Iterator[Text]:
        events = list(self._events)[: max(0, line_count - 1)]
        has_several_layers = len(monitor.model.layers) > 1
        names = [clean_text(f"{event.layer}: {event.label}" if has_several_layers else event.label) for event in events]
        names = [f"{name} x{event.count}" if event.count else name for name, event in zip(names, events, strict=True)]
        width = max(map(len, ["label", *names]))
        yield _create_line(f"{'start':>9} {'end':>9}  {'label':{width}}  score  reason", "dim")
        for event, name in zip(events, names, strict=True):
            end = "..." if event.ongoing else f"{event.end:.2f}"
            reason = clean_text(event.reason) + (
                f"; ended by {clean_text(event.end_reason)}" if event.end_reason else ""
            )
            yield _create_line(f"{event.start:9.2f} {end:>9}  {name:{width}}  {event.score:5.2f}  {reason}")
        yield from [Text()] * (line_count - 1 - len(events))

    def refresh(self, monitor: Monitor) -> None:
        if not self._is_redraw_due():
            return
        has_recent_message = time.monotonic() - self._message_time < MESSAGE_SECONDS
        footer = [
            self._message if has_recent_message else Text(clean_text(monitor.source.problem), "bold red"),
            self._keys,
        ]
        line_count = self._console.height - 4 - len(monitor.statuses)
        line_count -= sum(len(text.wrap(self._console, self._console.width)) for text in footer)
        signals = (
            list(_render_signals(monitor.source, self._console))[: max(0, line_count - 4)]
            if monitor.source.with_blocks
            else []
        )
        events = self._render_events(monitor, line_count - len(signals))
        self._draw_parts(
            [
                self._render_header(monitor),
                Text(),
                *signals,
                Text(),
                self._render_scores(monitor),
                Text(),
                *events,
                *footer,
            ]
        )


@contextmanager
def open_live_display(full_screen: bool) -> Iterator[Live]:
    console = Console(file=sys.stdout if full_screen else sys.stderr)
    live = Live(
        console=console,
        screen=full_screen,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    live.start()
    try:
        yield live
    finally:
        with suppress(OSError):  # the terminal has been closed
            live.stop()
