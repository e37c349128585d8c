"""Converts a taught gesture to templates of a DTW layer. The layer's own kernels compute frames and match scores."""

from array import array
from typing import TYPE_CHECKING

from kinetab_runtime.checks.dtw import check_stage
from kinetab_runtime.image_types import Image, ImageLayer, ImageSensor, ImageStage, allocate_zeros
from kinetab_runtime.kernels.dtw import (
    ACTIVE,
    BIAS_SHIFT,
    CLIP_LABEL,
    CLIP_MARGIN,
    COLUMN_COUNT,
    CONTEXT_COUNT,
    CONTEXT_SHIFT,
    ENERGY_SHIFT,
    INPUT_WORDS,
    INPUTS_OFFSET,
    LABEL,
    LENGTH,
    MAX_LENGTH,
    MAY_REJECT,
    MOTION_THRESHOLD,
    PRODUCT_SHIFT,
    TAUGHT_WEIGHT,
    TEMPLATE_COUNT,
    THRESHOLD_SHIFT,
    TRAINED_COUNT,
    WEIGHTS_OFFSET,
)
from kinetab_runtime.layout import (
    EVENT_WORDS,
    HOP,
    LABEL_COUNT,
    LAYER_INDEX,
    MISSING,
    QUEUE_OFFSET,
    SOURCE_AT,
    SOURCE_WIDTH,
    STATUS_OFFSET,
    STATUS_WORDS,
)
from kinetab_runtime.teach_store import SensorTakes, TaughtGesture

if TYPE_CHECKING:
    from collections.abc import Sequence

    from kinetab_runtime.recognizer import Recognizer

TRIMMED_CHANGE_PERCENT = 3  # of a take's total frame-to-frame change, trimmed from each end
TRIMMED_ENERGY_PERCENT = 1  # of a take's total energy, trimmed from each end
MIN_SIMILARITY_PERCENT = 60  # frame f scores above 0 in cell c if 2 f.c / (f.f + c.c) exceeds this
THRESHOLD_PERCENT = 37  # a template's threshold, relative to the score of its own take
MIN_GESTURE_FRAMES = 3


def _trim_range(values: list[float], percent: int) -> tuple[int, int]:
    """Return (start, stop) after trimming `percent` of the sum of `values` from each end, plus a margin of 1."""
    total = sum(values)
    first = last = 0
    cumulative: float = 0
    for value in values:
        cumulative += value
        first += 100 * cumulative < percent * total
        last += 100 * cumulative < (100 - percent) * total
    return (max(0, first - 1), min(len(values), last + 2)) if total else (0, len(values))


def find_motion_range(energies: list[float], changes: list[float]) -> tuple[int, int]:
    """Return the (start, stop) frames of a take's motion, given the squared norms of its frames and their differences.

    Energy is trimmed first, since the noise of a long idle period can change as much as a smooth movement does.
    """
    start, end = _trim_range(energies, TRIMMED_ENERGY_PERCENT)
    first, stop = _trim_range(changes[start:end], TRIMMED_CHANGE_PERCENT)
    return start + first, start + stop


def _compute_squared_norms(rows: "Sequence[Sequence[int]]") -> list[float]:
    return [sum(value * value for value in row) for row in rows]


def compute_template_length(frame_count: int) -> int:
    """Return the number of cells, which is even, for a gesture of `frame_count` frames."""
    return min(max(frame_count, MIN_GESTURE_FRAMES) + 1 & ~1, MAX_LENGTH)


def compute_rate_millihertz(image: Image, sensor: ImageSensor) -> int:
    return max(1, 1000 * sensor.rows_per_step * image.step_denominator // image.step_numerator)


def _convert_take(recorded: SensorTakes, take: "array[int]", sensor: ImageSensor, rate: int) -> "array[int]":
    """Return `take` at `rate` millihertz, in the channel order and scale of `sensor`."""
    if (recorded.rate_millihertz, recorded.channels) == (rate, sensor.channels):
        return take
    names = [channel[0] for channel in recorded.channels]
    width = len(sensor.channels)
    row_count = min(len(take) // len(names) * rate // recorded.rate_millihertz, 65535 // width)
    counts = allocate_zeros("h", row_count * width)
    for column, (name, _unit, offset, gain) in enumerate(sensor.channels):
        recorded_column = names.index(name)
        old_offset, old_gain = recorded.channels[recorded_column][2:]
        for row in range(row_count):
            value = take[row * recorded.rate_millihertz // rate * len(names) + recorded_column]
            if value != MISSING:
                value = round(max(-32767, min(32767, (value / old_gain + old_offset - offset) * gain)))
            counts[row * width + column] = value
    return counts


class TaughtTemplateBank:
    """A working copy of a DTW layer's trained templates, to which taught ones are added before `commit`."""

    def __init__(self, recognizer: "Recognizer", layer: ImageLayer) -> None:
        self.recognizer = recognizer
        self.layer = layer
        stage = layer.stages[-1]
        table = stage.table
        self._templates_offset = INPUTS_OFFSET + INPUT_WORDS * (table[COLUMN_COUNT] + table[CONTEXT_COUNT])
        template_words = WEIGHTS_OFFSET + table[CONTEXT_COUNT] + 1
        template_offsets = range(
            self._templates_offset, self._templates_offset + table[TRAINED_COUNT] * template_words, template_words
        )
        self.table = table[: self._templates_offset + len(template_offsets) * template_words]
        self.table[TEMPLATE_COUNT] = len(template_offsets)
        self.data = stage.data[: sum(table[offset + LENGTH] for offset in template_offsets) * (table[COLUMN_COUNT] + 1)]
        self.labels = layer.labels[: 1 + max([0] + [table[offset + LABEL] for offset in template_offsets])]

    def _find_call_index(self, stage: ImageStage) -> int:
        """Return the index of `stage` in `recognizer.calls`."""
        return [call[1] is stage.table for call in self.recognizer.calls].index(True)

    def match_sensors(self, gesture: TaughtGesture) -> list[SensorTakes]:
        """Return, for each front end, the takes that have its channels and units. Empty if a front end has none."""
        matches = []
        for stage in self.layer.stages[:-1]:
            required_channels = self.recognizer.image.sensors[stage.sensor].channels
            for recorded in gesture.sensors:
                if all(
                    channel[:2] in [available[:2] for available in recorded.channels] for channel in required_channels
                ):
                    matches.append(recorded)
                    break
        return matches if len(matches) == len(self.layer.stages) - 1 else []

    def _compute_frames(self, gesture: TaughtGesture, index: int) -> "array[int]":
        """Return the output of the front ends for take `index`, starting from a reset state."""
        image = self.recognizer.image
        front_ends = []
        for stage, recorded in zip(self.layer.stages, self.match_sensors(gesture)):
            sensor = image.sensors[stage.sensor]
            front_ends.append(
                (stage, _convert_take(recorded, recorded.takes[index], sensor, compute_rate_millihertz(image, sensor)))
            )
        frame_count = min(len(counts) // (stage.table[SOURCE_WIDTH] * stage.table[HOP]) for stage, counts in front_ends)
        frames = allocate_zeros("h", frame_count * self.table[SOURCE_WIDTH])
        for stage, counts in front_ends if frame_count else ():
            table = stage.table[:]
            table[SOURCE_AT] = 0
            run = self.recognizer.calls[self._find_call_index(stage)][0]
            state, work = allocate_zeros("i", stage.state_words), allocate_zeros("h", stage.work_words)
            run(table, stage.data, state, work, counts, frames, self.recognizer.bus, frame_count * table[HOP])
        return frames

    def _run_dtw(self, table: "array[int]", data: bytearray, frames: "array[int]") -> "tuple[array[int], array[int]]":
        """Run the DTW kernel over `frames` from a reset state, and return its `state` and `work` arrays."""
        table = table[:]
        table[LAYER_INDEX] = table[MAY_REJECT] = 0
        frame_count = len(frames) // table[SOURCE_WIDTH]
        state_words, work_words, max_events = check_stage(table, data, frame_count)
        bus = allocate_zeros("i", STATUS_OFFSET + STATUS_WORDS + max_events * EVENT_WORDS)
        bus[QUEUE_OFFSET] = STATUS_OFFSET + STATUS_WORDS
        state, work = allocate_zeros("i", state_words), allocate_zeros("h", work_words)
        run = self.recognizer.calls[self._find_call_index(self.layer.stages[-1])][0]
        run(table, data, state, work, frames, work, bus, frame_count)
        return state, work

    def _extract_cells(self, frames: "array[int]") -> "list[array[int]]":
        """Return one scaled frame per template cell, from the moving part of a take. Empty if it has no motion."""
        table = self.table[: self._templates_offset]
        table[TEMPLATE_COUNT] = table[TRAINED_COUNT] = 0
        width = table[SOURCE_WIDTH]
        scaled_frames = []
        for offset in range(0, len(frames), width):
            state, work = self._run_dtw(table, bytearray(), frames[offset : offset + width])
            if state[ACTIVE]:
                scaled_frames.append(work[: table[COLUMN_COUNT]])
        differences = [
            [a - b for a, b in zip(frame, previous)]
            for frame, previous in zip(scaled_frames, scaled_frames[:1] + scaled_frames)
        ]
        if (
            len(scaled_frames) < MIN_GESTURE_FRAMES
            or max(sum(map(abs, delta)) for delta in differences) < table[MOTION_THRESHOLD]
        ):
            return []
        first, stop = find_motion_range(_compute_squared_norms(scaled_frames), _compute_squared_norms(differences))
        if stop - first > 2 * MAX_LENGTH:
            raise ValueError("lasts more than %d frames" % (2 * MAX_LENGTH))
        length = compute_template_length(stop - first)
        return [scaled_frames[first + cell * (stop - first) // length] for cell in range(length)]

    def _append_template(self, label: int, cells: "list[array[int]]") -> None:
        table = self.table
        weight_scale = table[TAUGHT_WEIGHT]
        energy = total_bias = previous_bias = 0
        for frame in cells:
            weights = [max(-128, min(127, value * weight_scale + 128 >> 8)) for value in frame]
            energy += sum(weight * value for weight, value in zip(weights, frame))
            # Rounding the running total keeps the errors of the biases from accumulating along a path.
            total_bias = energy * MIN_SIMILARITY_PERCENT // 200 >> table[PRODUCT_SHIFT] + BIAS_SHIFT
            self.data.extend(bytes([weight + 128 for weight in weights] + [max(0, 128 - (total_bias - previous_bias))]))
            previous_bias = total_bias
        self_score = (energy >> table[PRODUCT_SHIFT]) * (100 - MIN_SIMILARITY_PERCENT) // 100
        threshold = min(32767, self_score * THRESHOLD_PERCENT // 100 >> THRESHOLD_SHIFT)
        energy_weight = min(32767, (weight_scale * MIN_SIMILARITY_PERCENT << ENERGY_SHIFT + CONTEXT_SHIFT - 8) // 200)
        table.extend(array("h", [label, len(cells), threshold, 0] + [0] * table[CONTEXT_COUNT] + [-energy_weight]))
        table[TEMPLATE_COUNT] += 1

    def add_gesture(self, gesture: TaughtGesture) -> None:
        """Add one template per take. If a take is unusable, raise ValueError and add none."""
        templates = []
        for index in range(len(gesture.sensors[0].takes)):
            try:
                templates.append(self._extract_cells(self._compute_frames(gesture, index)))
                if not templates[-1]:
                    raise ValueError("is too short or has no movement")
            except ValueError as error:
                raise ValueError("take %d of '%s' %s; record it again" % (index + 1, gesture.label, error))
        if gesture.label not in self.labels:
            self.labels.append(gesture.label)
        self.table[LABEL_COUNT] = len(self.labels)
        for cells in templates:
            self._append_template(self.labels.index(gesture.label), cells)

    def classify(self, gesture: TaughtGesture, index: int) -> "str | None":
        """Return the label that the templates give to take `index`, or None for background."""
        state = self._run_dtw(self.table, self.data, self._compute_frames(gesture, index))[0]
        return self.labels[state[CLIP_LABEL] - 1] if state[CLIP_MARGIN] > 0 else None

    def allocate(self) -> None:
        """Allocate the memory that `commit` needs, so that `commit` cannot fail."""
        stage = self.layer.stages[-1]
        call = self.recognizer.calls[self._find_call_index(stage)]
        state = allocate_zeros("i", check_stage(self.table, self.data, self.layer.max_frames_per_step)[0])
        self._call = (call[0], self.table, self.data, state) + call[4:]

    def commit(self) -> None:
        """Replace the recogniser's templates with these. A gesture in progress is discarded."""
        stage = self.layer.stages[-1]
        state_words = len(self._call[3])
        self.recognizer.image.ram_bytes += (
            2 * (len(self.table) - len(stage.table)) + len(self.data) - len(stage.data)
        ) + 4 * (state_words - stage.state_words)
        self.recognizer.calls[self._find_call_index(stage)] = self._call
        stage.table, stage.data, stage.state_words = self.table, self.data, state_words
        self.layer.labels = self.labels
