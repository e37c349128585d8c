"""Recognition on the host, with the same runtime that boards run."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError
from kinetab.model.model import Model
from kinetab.streaming._stepping import read_queued_events, run_steps
from kinetab.streaming.blocks import BlockAssembler, BlockBatch, assemble_blocks
from kinetab.streaming.events import Event, EventDecoder, EventRecord, select_finished_events
from kinetab.streaming.readings import convert_to_readings
from kinetab_runtime import recognizer
from kinetab_runtime.layout import (
    MAX_SCORE,
    STATUS_CLIP_LABEL,
    STATUS_LABEL,
    STATUS_OFFSET,
    STATUS_PROGRESS,
    STATUS_REPETITIONS,
    STATUS_WORDS,
)


class BlockRecognizer:
    """Feeds batches of blocks to the runtime, and keeps a tick count that does not wrap."""

    def __init__(self, model: Model) -> None:
        self.runtime = recognizer.Recognizer(model.read_image())
        self.ticks = 0

    def feed_blocks(self, blocks: Iterable[BlockBatch]) -> Iterator[EventRecord]:
        for batch in blocks:
            if isinstance(batch, int):
                step_count = batch
                self.runtime.skip(step_count)
                records = read_queued_events(self.runtime.bus, self.ticks, EventRecord)
            else:
                rows = np.ascontiguousarray(batch).reshape(-1, len(self.runtime.block))
                step_count = len(rows)
                records = run_steps(self.runtime, rows, self.ticks, EventRecord)
            self.ticks += step_count * self.runtime.image.step_ticks
            yield from records

    def flush(self) -> list[EventRecord]:
        self.runtime.flush()
        return read_queued_events(self.runtime.bus, self.ticks, EventRecord)

    def recognise_blocks(self, blocks: Iterable[BlockBatch]) -> Iterator[EventRecord]:
        """Yield the records of one complete recording: reset, feed the blocks, and flush."""
        self.runtime.reset()
        self.ticks = 0
        yield from self.feed_blocks(blocks)
        yield from self.flush()

    def get_status(self, layer: int, field: int) -> int:
        return self.runtime.bus[STATUS_OFFSET + layer * STATUS_WORDS + field]

    def get_clip_label(self, layer: int) -> int | None:
        """After a flush, return the index of the label that a gestures layer gives to the complete stream."""
        label = self.get_status(layer, STATUS_CLIP_LABEL)
        return label - 1 if label else None


def recognise_counts(
    model: Model, counts: Sequence[NDArray[np.int16]], start: float = 0.0, recognizer: BlockRecognizer | None = None
) -> list[Event]:
    """Return the finished events of a complete recording, given the counts of each sensor."""
    records = (recognizer or BlockRecognizer(model)).recognise_blocks(assemble_blocks(model, counts))
    duration = max(float(len(rows) / sensor.rate) for rows, sensor in zip(counts, model.sensors, strict=True))
    return list(select_finished_events(map(EventDecoder(model, start).decode, records), start + duration))


class Recognizer:
    """Recognises events in samples as they arrive. Times count from the first sample.

    >>> recognizer = Recognizer(model)  # doctest: +SKIP
    >>> for event in recognizer.feed(samples):  # doctest: +SKIP
    ...     print(event.start, event.label)
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.reset()

    def reset(self) -> None:
        """Discard all state, and start again at time zero."""
        self._block_recognizer = BlockRecognizer(self.model)
        self._assembler = BlockAssembler(self.model)
        self._decoder = EventDecoder(self.model)
        self._pending_rows: list[list[NDArray[np.float32]]] = [[] for _ in self.model.sensors]
        self._required_row_counts = self._assembler.count_required_rows()

    def _recognise_batches(self, blocks: Iterable[BlockBatch]) -> list[Event]:
        events = [*map(self._decoder.decode, self._block_recognizer.feed_blocks(blocks))]
        self._required_row_counts = self._assembler.count_required_rows()
        return events

    def _process_pending_rows(self) -> list[Event]:
        pending_rows, self._pending_rows = self._pending_rows, [[] for _ in self._pending_rows]
        counts = [
            sensor.quantise(chunks[0] if len(chunks) == 1 else np.concatenate(chunks)) if chunks else None
            for sensor, chunks in zip(self.model.sensors, pending_rows, strict=True)
        ]
        return self._recognise_batches(self._assembler.add_rows(counts))

    def _find_sensor_index(self, name: str | None) -> int:
        if name is None and len(self._pending_rows) == 1:
            return 0
        names = [sensor.name for sensor in self.model.sensors]
        if name is not None and name in names:
            return names.index(name)
        raise KinetabError(f"sensor must be one of {', '.join(names)}, not {name!r}")

    def feed(self, samples: ArrayLike, sensor: str | None = None) -> list[Event]:
        """Add any number of rows in the model's rate and units, and return the new events.

        An array has the model's order of channels, and a data frame's columns are matched by name. NaN, masked and
        null values are missing. Audio is from -1 to 1, or int16.
        """
        index = self._find_sensor_index(sensor)
        readings = convert_to_readings(samples, self.model.sensors[index])
        # Rows are not quantised until they complete a step, which keeps a call with one sample fast.
        self._pending_rows[index].append(readings)
        self._required_row_counts[index] -= len(readings)
        return self._process_pending_rows() if max(self._required_row_counts) <= 0 else []

    def gap(self, seconds: float) -> list[Event]:
        """Advance the clock by `seconds` in which no sensor gave a sample."""
        if not 0 <= seconds < float("inf"):
            raise KinetabError(f"seconds must be finite and not negative, not {seconds}")
        row_counts = [round(seconds * sensor.rate) for sensor in self.model.sensors]
        return self._process_pending_rows() + self._recognise_batches(self._assembler.add_gap(row_counts))

    def flush(self) -> list[Event]:
        """Emit the pending events at the end of a stream. Later samples start a new stream at the next block's time."""
        events = self._process_pending_rows() + self._recognise_batches(self._assembler.flush())
        return events + [self._decoder.decode(record) for record in self._block_recognizer.flush()]

    def _find_layer_index(self, name: str | None) -> int:
        names = [layer.name for layer in self.model.layers]
        if name is not None and name not in names:
            raise KinetabError(f"the model has no layer {name}; it has {', '.join(names)}")
        return names.index(name) if name else 0

    def get_count(self, layer: str | None = None) -> int | None:
        """Return the repetitions so far in the current state of `layer` (default: the first), if it counts them."""
        index = self._find_layer_index(layer)
        has_counts = self.model.layers[index].has_counts
        return self._block_recognizer.get_status(index, STATUS_REPETITIONS) if has_counts else None

    def status(self, layer: str | None = None) -> tuple[str | None, float]:
        """Return the current label of `layer` (default: the first), and the progress of a gesture from 0 to 1."""
        index = self._find_layer_index(layer)
        label = self._block_recognizer.get_status(index, STATUS_LABEL)
        is_gesture = self.model.layers[index].kind == "gestures"
        progress = self._block_recognizer.get_status(index, STATUS_PROGRESS) / MAX_SCORE if is_gesture else 0.0
        return (self.model.layers[index].labels[label - 1] if label else None), progress
