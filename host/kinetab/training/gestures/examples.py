"""The store of gesture examples: a task's recordings on one time axis, with gesture and background intervals."""

from copy import replace
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING, Sensor
from kinetab.data.conform import conform_recording
from kinetab.data.loading import load_dataset
from kinetab.data.types import Span
from kinetab.errors import KinetabError, Parameter, prefix_errors
from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.model.timing import compute_min_period
from kinetab.training.augmentation import Counts
from kinetab.training.gestures.segmentation import refine_spans
from kinetab.training.task import LayerTask, QuantisedRecording

# Intervals are (start, end) in seconds on the concatenated recordings.
EXAMPLE_DTYPE = np.dtype(
    [
        ("label", np.intp),  # an index into `GestureExamples.labels`
        ("span", np.float64, 2),
        ("context", np.float64, 2),  # the span and the background that adjoins it
        ("recording", np.float64, 2),  # the whole recording that contains the span
        ("location", object),  # the time and the recording, for messages
    ]
)


@dataclass(frozen=True, eq=False)
class GestureExamples:
    """The training data of a gestures layer. Intervals are rows of (start, end) in seconds."""

    labels: tuple[str, ...]
    sensors: tuple[Sensor, ...]  # all sensors of the model
    sensor_indices: tuple[int, ...]  # the sensors that the layer reads
    counts: tuple[Counts, ...]  # the concatenated recordings of each sensor; no rows if the layer does not read it
    table: NDArray[np.void]  # a row of EXAMPLE_DTYPE per example
    background: FloatArray  # the time outside gestures, split wherever the recording or the background label changes
    background_groups: IndexArray  # an index per background interval; equal labels have equal indices
    noise: FloatArray  # the recordings that the user gave as noise; they are part of the background too

    def __len__(self) -> int:
        return len(self.table)

    @property
    def has_audio_input(self) -> bool:
        return any(self.sensors[index].kind == "audio" for index in self.sensor_indices)

    @property
    def durations(self) -> FloatArray:
        return np.diff(self.table["span"]).ravel()

    @property
    def median_durations(self) -> FloatArray:
        """The median duration of each label's examples."""
        durations, labels = self.durations, self.table["label"]
        return np.array([np.median(durations[labels == label]) for label in range(len(self.labels))])

    @property
    def total_seconds(self) -> float:
        return float(len(self.counts[self.sensor_indices[0]]) / self.sensors[self.sensor_indices[0]].rate)

    @property
    def background_seconds(self) -> float:
        return float(np.diff(self.background).sum())

    def get_counts(self, start: float, end: float) -> list[Counts]:
        """Return the counts of each sensor between two times."""
        return [
            rows[round(start * float(sensor.rate)) : round(end * float(sensor.rate))]
            for rows, sensor in zip(self.counts, self.sensors, strict=True)
        ]

    def get_clips(self) -> list[list[Counts]]:
        """Return the counts of each sensor within the span of each example."""
        return [self.get_counts(start, end) for start, end in self.table["span"].tolist()]

    def select(self, mask: NDArray[np.bool]) -> GestureExamples:
        """Return a store with only the examples in `mask`. The other examples do not become background."""
        return replace(self, table=self.table[mask])


def collect_examples(task: LayerTask, noise_directory: Path | None = None) -> GestureExamples:
    """Concatenate the recordings of `task`. Each is padded with MISSING so that all its sensors end together."""
    min_period = compute_min_period([task.sensors[index] for index in task.sensor_indices])
    blocks = [[np.zeros((0, len(sensor.channels)), np.int16)] for sensor in task.sensors]
    tables, backgrounds, background_labels, offsets = [], [], [], [Fraction(0)]
    recordings = [replace(recording, spans=tuple(refine_spans(task, recording))) for recording in task.recordings]
    for recording in recordings + (_load_noise(task, noise_directory) if noise_directory else []):
        duration = min_period * max(
            -(-len(recording.counts[index]) // (task.sensors[index].rate * min_period)) for index in task.sensor_indices
        )
        for index in task.sensor_indices:
            missing_count = int(duration * task.sensors[index].rate) - len(recording.counts[index])
            blocks[index].append(np.pad(recording.counts[index], ((0, missing_count), (0, 0)), constant_values=MISSING))
        table, gaps = _locate_examples(recording, task.labels, float(duration))
        other_spans = [span for span in recording.spans if span.label not in task.labels]
        intervals, labels = _split_background(gaps, other_spans, 2 * float(min_period))
        for field in ("span", "context", "recording"):
            table[field] += float(offsets[-1])
        tables.append(table)

        backgrounds.append(intervals + float(offsets[-1]))
        background_labels += labels
        offsets.append(offsets[-1] + duration)
    noise_times = np.array(offsets[len(recordings) :], np.float64)
    return GestureExamples(
        task.labels,
        task.sensors,
        task.sensor_indices,
        tuple(np.concatenate(rows) for rows in blocks),
        np.concatenate(tables),
        np.concatenate(backgrounds),
        np.unique(background_labels, return_inverse=True)[1],
        np.column_stack([noise_times[:-1], noise_times[1:]]),
    )


def _load_noise(task: LayerTask, directory: Path) -> list[QuantisedRecording]:
    """Read the recordings in `directory` at the rate and scale of the layer's audio sensors, without their labels."""
    noise = Parameter("noise", str(directory))
    if not any(task.sensors[index].kind == "audio" for index in task.sensor_indices):
        raise KinetabError(t"{noise} applies to audio, but layer {task.name!r} reads no audio")
    with prefix_errors(noise):
        recordings = load_dataset(directory, require_labels=False).recordings
        counts = [conform_recording(each, task.sensors, allow_absent=len(task.sensors) > 1) for each in recordings]
    return [QuantisedRecording(each.name, tuple(rows), ()) for each, rows in zip(recordings, counts, strict=True)]


def drop_missing_rows(rows: Counts) -> Counts:
    return rows[(rows != MISSING).all(axis=1)]


def _locate_examples(
    recording: QuantisedRecording, labels: tuple[str, ...], duration: float
) -> tuple[NDArray[np.void], FloatArray]:
    """Return the examples of one recording, and the gaps around them.

    Gap i precedes example i. Its end is not after its start if the example touches or overlaps an earlier one.
    """
    spans = sorted((span for span in recording.spans if span.label in labels), key=lambda span: span.start)
    table = np.zeros(len(spans), EXAMPLE_DTYPE)
    table["label"] = [labels.index(span.label) for span in spans]
    table["span"] = np.clip([(span.start, span.end) for span in spans], 0, duration).reshape(-1, 2)
    table["recording"] = 0, duration
    table["location"] = [f"at {span.start:g} s in {recording.name}" for span in spans]
    starts, ends = table["span"].T
    gaps = np.column_stack([np.r_[0, np.maximum.accumulate(ends)], np.r_[starts, duration]])
    table["context"][:, 0] = np.minimum(gaps[:-1, 0], starts)
    table["context"][:, 1] = np.where(gaps[1:, 0] > ends, ends, np.maximum(gaps[1:, 1], ends))
    return table, gaps


def _split_background(gaps: FloatArray, spans: list[Span], min_seconds: float) -> tuple[FloatArray, list[str]]:
    """Split `gaps` at the boundaries of `spans`. Return the intervals and their labels, "" for unlabelled time."""
    span_times = [time for span in spans for time in (span.start, span.end)]
    boundaries = np.unique(np.clip([*gaps.ravel(), *span_times], 0, gaps[-1, 1]))
    midpoints = (boundaries[1:] + boundaries[:-1]) / 2
    labels = np.full(len(midpoints), "", object)
    for start, end, label in sorted((span.start, span.end, span.label) for span in spans):
        labels[slice(*np.searchsorted(midpoints, [start, end]))] = label
    is_in_gap = midpoints > gaps[np.searchsorted(gaps[:-1, 1], midpoints), 0]
    is_kept = is_in_gap & (np.diff(boundaries) >= min_seconds)
    return np.column_stack([boundaries[:-1], boundaries[1:]])[is_kept], labels[is_kept].tolist()
