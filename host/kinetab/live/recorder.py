"""Records labelled takes, either one prompt at a time or continuously with a key per label."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Protocol

from kinetab.data.types import Span
from kinetab.formatting import format_count
from kinetab.live.dataset_writer import DatasetWriter, SavedTake
from kinetab.live.keyboard import NO_LABEL_KEYS, KeyReader, assign_label_keys
from kinetab.live.sample_buffer import EndOfStream, LiveSource

# A prompted take includes unlabelled time before and after its label, as a gesture has in a stream.
LEAD_SECONDS = 1.0
TAIL_SECONDS = 0.5
PART_SECONDS = 300.0  # a continuous recording is saved in parts of at least this length
DISPLAY_SECONDS = 5.0
PROMPTED_KEYS = "r again   p pause   q stop"


class Prompter(Protocol):
    def show_prompt(self, prompt: str, keys: str, is_recording: bool = False, progress: float | None = None) -> None:
        """Show the instruction for the performer, the available keys, and the take's `progress` from 0 to 1."""

    def show_saved_take(self, take: SavedTake) -> None: ...


class TakeRecorder:
    """Saves the received samples however the recording ends, including by an exception."""

    def __init__(self, source: LiveSource, writer: DatasetWriter, read_key: KeyReader, prompter: Prompter) -> None:
        self._source, self._writer, self._read_key, self._prompter = source, writer, read_key, prompter
        self._buffer = source.buffer
        self.takes: list[SavedTake] = []

    def _poll_key(self) -> str:
        self._source.poll()
        return self._read_key()

    def _save_take(self, name: str, start: float, end: float, spans: Sequence[Span], *warnings: str) -> None:
        if take := self._writer.save_take(self._source, name, start, end, spans):
            self.takes.append(replace(take, warnings=(*warnings, *take.warnings)))
            self._prompter.show_saved_take(self.takes[-1])

    def record_prompted(self, labels: Sequence[str], take_count: int, seconds: float, countdown: float) -> None:
        with suppress(EndOfStream):
            for label in labels:
                for number in range(1, take_count + 1):
                    while not self._record_take(label, f"{label}, take {number} of {take_count}", seconds, countdown):
                        pass

    def _record_take(self, label: str, title: str, seconds: float, countdown: float) -> bool:
        """Return False if the user discarded the take, which must then be repeated."""
        buffer = self._buffer
        start = buffer.now + countdown
        end, key = start + seconds, ""
        try:
            while buffer.now < end + TAIL_SECONDS and key not in ("r", "p"):
                if buffer.now < start:
                    self._prompter.show_prompt(
                        f"{title}: ready in {math.ceil(start - buffer.now - 1e-6)}", PROMPTED_KEYS
                    )
                elif buffer.now < end:
                    self._prompter.show_prompt(f"{title}: GO", PROMPTED_KEYS, True, (buffer.now - start) / seconds)
                else:
                    self._prompter.show_prompt(f"{title}: rest", PROMPTED_KEYS)
                buffer.discard_before(min(start - LEAD_SECONDS, buffer.now - DISPLAY_SECONDS))
                key = self._poll_key()
        finally:
            if key not in ("r", "p") and buffer.now > start:
                warnings = [f"cut short, after {buffer.now - start:.1f} of {seconds:g} s"] if buffer.now < end else []
                lead_seconds = min(countdown, LEAD_SECONDS)
                self._save_take(label, start - lead_seconds, end + TAIL_SECONDS, [Span(start, end, label)], *warnings)
        if key == "p":
            self._wait_for_key()
        return key not in ("r", "p")

    def _wait_for_key(self) -> None:
        while not self._poll_key():
            self._prompter.show_prompt("paused", "any key resumes   q stop")
            self._buffer.discard_before(self._buffer.now - DISPLAY_SECONDS)

    def record_continuous(self, labels: Sequence[str], seconds: float | None = None) -> None:
        """A label holds from its key press to the next. If there is only one label, it holds from the start."""
        buffer, labels_by_key = self._buffer, assign_label_keys(labels)
        keys = "   ".join([*(f"{key} {label}" for key, label in labels_by_key.items()), "0 no label", "q stop"])
        start = buffer.align_time(buffer.now)
        end = start + (seconds or math.inf)
        spans = [Span(start, math.inf, labels[0])] if len(labels_by_key) == 1 else []
        try:
            while buffer.now < end:
                current_label = spans[-1].label if spans and spans[-1].end == math.inf else None
                progress = (buffer.now - (end - seconds)) / seconds if seconds else None
                self._prompter.show_prompt(
                    f"recording: {current_label or 'no label'}", keys, bool(current_label), progress
                )
                key = self._poll_key()
                if key in labels_by_key or key in NO_LABEL_KEYS:
                    if current_label:
                        spans[-1] = replace(spans[-1], end=buffer.now)
                    spans += [Span(buffer.now, math.inf, labels_by_key[key])] if key in labels_by_key else []
                # A label may be a gesture, so a part is extended rather than split inside one.
                split_time = buffer.align_time(buffer.now)
                if split_time - start >= PART_SECONDS * (2 if current_label else 1) and buffer.now < end:
                    part_start, start = start, split_time
                    self._save_take("session", part_start, split_time, spans)
                    spans = [span for span in spans if span.end > split_time]
                    buffer.discard_before(split_time - DISPLAY_SECONDS)
        except EndOfStream:
            pass
        finally:
            self._save_take("session", start, end, spans)

    def format_summary(self) -> str:
        if not self.takes:
            return "nothing was recorded"
        warned_count = sum(bool(take.warnings) for take in self.takes)
        return f"{format_count(len(self.takes), 'take')} in {self._writer.directory}" + (
            f", {warned_count} with warnings" * (warned_count > 0)
        )
