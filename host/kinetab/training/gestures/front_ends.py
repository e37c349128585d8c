"""Fits the frame period and the front ends of a gestures layer to the duration and amplitude of its examples."""

from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import Sensor
from kinetab.errors import KinetabError
from kinetab.frontend import audio
from kinetab.frontend.shape import (
    DEFAULT_POSE_SMOOTHING,
    GestureFrontEnd,
    build_shape_front_end,
    find_moving_frames,
    get_group_size,
)
from kinetab.training.augmentation import Counts
from kinetab.training.gestures.examples import GestureExamples, drop_missing_rows
from kinetab.training.task import LayerTask

FRAMES_PER_SPAN = 32  # the resolution at which the moving part of a span is located
MAX_MEASURED_EXAMPLES = 500
KNEE_FRACTIONS = (0.7, 0.3)  # of the RMS motion and of the RMS change in a median example


def select_gesture_period(task: LayerTask, examples: GestureExamples, frames_per_gesture: int) -> Fraction:
    """Return the frame period that gives the median movement `frames_per_gesture` frames.

    The period is adjusted so that the shortest label has at least a third of that many frames, and the longest at
    most 2.5 times as many.
    """
    if examples.has_audio_input:
        return task.select_frame_period(audio.SPEECH_FRAME_SECONDS)
    index = max(task.sensor_indices, key=lambda index: task.sensors[index].rate)
    lengths = []
    for label_index, label in enumerate(task.labels):
        clips = _sample_clips(examples.select(examples.table["label"] == label_index), index)
        if not clips:
            raise KinetabError(f"label '{label}' has no example that contains samples; check its spans in labels.csv")
        lengths.append(float(np.median([_count_moving_samples(rows) for rows in clips])))
    gesture_length = max(min(float(np.median(lengths)), 3 * min(lengths)), max(lengths) / 2.5)
    hop = max(1, round(gesture_length / frames_per_gesture))
    return task.select_frame_period(float(hop / task.sensors[index].rate))


def fit_front_ends(
    examples: GestureExamples,
    period: Fraction,
    include_changes: bool = False,
    pose_smoothing: int = DEFAULT_POSE_SMOOTHING,
    invariant: bool = False,
) -> list[GestureFrontEnd]:
    """Return a front end for each sensor that the layer reads: `cepstra` for audio, and `shape` otherwise."""
    front_ends = []
    for index in examples.sensor_indices:
        sensor, clips = examples.sensors[index], _sample_clips(examples, index)
        if not clips:
            raise KinetabError(f"sensor {sensor.name} has no samples in any example of {', '.join(examples.labels)}")
        if sensor.kind == "audio":
            cepstra = audio.cepstra(index, sensor, period)
            front_ends.append(GestureFrontEnd(cepstra.stage, cepstra.names, cepstra.hop))
        else:
            knees = _fit_knees(sensor, period, clips)
            front_ends.append(
                build_shape_front_end(index, sensor, period, knees, include_changes, pose_smoothing, invariant)
            )
    return front_ends


def _fit_knees(sensor: Sensor, period: Fraction, clips: list[Counts]) -> NDArray[np.float64]:
    """Return the compression knees [groups, 2] from the median RMS motion and change of each group of channels."""
    group_size = get_group_size(sensor)
    rms_values = []
    for rows in clips:
        frames = _average_hops(rows, int(sensor.rate * period))
        groups = frames.reshape(len(frames), -1, group_size)
        parts = np.stack([groups - groups.mean(axis=0), np.diff(groups, axis=0, prepend=groups[:1])], axis=2)
        rms_values.append(np.sqrt(np.square(parts).sum(axis=3).mean(axis=0)))
    return np.asarray(np.median(rms_values, axis=0) * KNEE_FRACTIONS)


def _sample_clips(examples: GestureExamples, sensor_index: int) -> list[Counts]:
    """Return one sensor's complete rows in evenly spaced examples. Examples with under two such rows are skipped."""
    spans = examples.table["span"][:: 1 + len(examples) // MAX_MEASURED_EXAMPLES].tolist()
    clips = (drop_missing_rows(examples.get_counts(*span)[sensor_index]) for span in spans)
    return [rows for rows in clips if len(rows) > 1]


def _count_moving_samples(rows: Counts) -> int:
    hop = max(1, len(rows) // FRAMES_PER_SPAN)
    moving = find_moving_frames(_average_hops(rows, hop))
    return int(moving.stop - moving.start - 2) * hop


def _average_hops(rows: Counts, hop: int) -> NDArray[np.float64]:
    hop = min(hop, len(rows))
    return np.asarray(rows[: len(rows) // hop * hop].reshape(-1, hop, rows.shape[1]).mean(axis=1))
