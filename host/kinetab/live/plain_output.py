"""The output of `record` and `monitor` when there is no terminal: plain prompts, and JSON lines."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from typing import Any

import numpy as np

from kinetab.link.replies import HealthReply, StepReport
from kinetab.live.dataset_writer import SavedTake
from kinetab.live.monitor import LayerStatus, Monitor
from kinetab.live.sample_buffer import LiveSource
from kinetab.streaming.events import Event


def print_message(message: str) -> None:
    with suppress(OSError):  # a closed terminal must not stop a take from being saved
        print(message, file=sys.stderr, flush=True)


def print_takes(takes: Iterable[SavedTake]) -> None:
    for take in takes:
        print(take, flush=True)
        for warning in take.warnings:
            print_message(f"  warning: {warning}")


def format_sensors(source: LiveSource) -> str:
    return "; ".join(
        f"{', '.join(signal_format.channels)} at {signal_format.rate:g} Hz"
        for signal_format in source.buffer.signal_formats
    )


class PlainPrompter:
    def __init__(self, source: LiveSource) -> None:
        self._source = source
        self._last_printed = {"keys": "", "prompt": "", "problem": ""}

    def show_prompt(self, prompt: str, keys: str, is_recording: bool = False, progress: float | None = None) -> None:
        for topic, text in (("keys", f"keys: {keys}"), ("prompt", prompt), ("problem", self._source.problem)):
            if text and text != self._last_printed[topic]:
                print_message(text)
            self._last_printed[topic] = text

    def show_saved_take(self, take: SavedTake) -> None:
        print_takes([take])


class JsonLinesView:
    """Prints one JSON object per line, with its kind in the key `type`."""

    def __init__(self, with_samples: bool = False) -> None:
        self._with_samples = with_samples
        self._health: HealthReply | None = None
        self._statuses: dict[str, LayerStatus] = {}

    @staticmethod
    def _print_object(kind: str, **fields: Any) -> None:
        rounded = {name: round(value, 6) if isinstance(value, float) else value for name, value in fields.items()}
        print(json.dumps({"type": kind, **rounded}), flush=True)

    def show_event(self, event: Event) -> None:
        self._print_object("event", **asdict(event) | ({"end": None} if event.ongoing else {}))

    def show_step(self, monitor: Monitor, report: StepReport) -> None:
        for status in monitor.statuses:
            if status != self._statuses.get(status.layer):
                self._statuses[status.layer] = status
                self._print_object("status", time=monitor.time, **asdict(status))
        if self._with_samples and len(report.block):
            buffer = monitor.source.buffer
            start = (report.step - (monitor.source.first_step or 0)) * buffer.step
            for signal in buffer.extract_signals(start, start + buffer.step):
                rows = [[None if np.isnan(value) else float(str(value)) for value in row] for row in signal.values]
                signal_format = {"sensor": signal.name, "rate": signal.rate, "channels": signal.channels}
                self._print_object("samples", time=monitor.time - buffer.step, **signal_format, values=rows)

    def show_saved_take(self, take: SavedTake) -> None:
        self._print_object(
            "saved", path=str(take.path), seconds=take.seconds, labels=take.labels, warnings=take.warnings
        )

    def show_message(self, message: str) -> None:
        print_message(message)

    def refresh(self, monitor: Monitor) -> None:
        health = monitor.source.health
        if health is not self._health:
            self._health = health
            counts = {name: value for name, value in asdict(health).items() if not name.endswith("_us")}
            time = float(health.steps * monitor.model.step)
            self._print_object("health", time=time, load=monitor.load, peak_load=monitor.peak_load, **counts)
