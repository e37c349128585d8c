"""The training frames of a states layer: labelled, augmented, subsampled to a bounded number, and binned."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING, UNLABELLED
from kinetab.errors import KinetabError, Parameter
from kinetab.folds import assign_frame_folds
from kinetab.learn.crf.bins import assign_bins, fit_bin_edges
from kinetab.learn.crf.novelty import append_novel_class, compute_feature_bounds
from kinetab.learn.crf.stumps import BinnedFrames
from kinetab.training.augmentation import WRIST_SIGNS, reorient_counts, sample_orientations, sample_rotations
from kinetab.training.settings import Orientation
from kinetab.training.states.features import CandidateFeatures
from kinetab.training.states.timing import LayerTiming
from kinetab.training.task import LayerTask, QuantisedRecording

MAX_FRAMES = 40_000
MAX_COPIES = 5  # of each recording, including the original
ROTATION_STD_RADIANS = math.radians(7)
BIN_EDGE_SAMPLE_SIZE = 4000  # frames
CLASS_BALANCE_EXPONENT = 0.5  # a frame's weight is its class's frequency to minus this power
ORIENTATION_FRAMES = 64  # with orientation "any", a copy gets a new orientation this often
SETTLING_FRAMES = 12  # after that, while the windows still hold the previous orientation
REFLECTION_SAMPLE_RECORDINGS = 8
REFLECTION_SAMPLE_FRAMES = 1000  # of each
FOLD_COUNT = 3
VALIDATION_FOLD = 0


@dataclass(frozen=True, eq=False)
class FrameSequence:
    """The front ends' output for one recording."""

    frames: NDArray[np.int16]
    labels: NDArray[np.int32]  # at the time of each frame
    targets: NDArray[np.int32]  # what each frame must predict: the label `look_ahead` frames earlier
    folds: NDArray[np.int32]

    def get_fold_labels(self, fold: int) -> NDArray[np.int32]:
        """Return `labels` with the frames of other folds unlabelled."""
        return np.where(self.folds == fold, self.labels, UNLABELLED)


@dataclass(frozen=True, eq=False)
class StateTrainingSet:
    """The complete recordings, for validation, and the sample of their frames that the learner fits."""

    candidates: CandidateFeatures
    timing: LayerTiming
    sequences: list[FrameSequence]
    frames: BinnedFrames
    folds: NDArray[np.int32]  # of each of `frames`
    source_indices: NDArray[np.int32]  # of each of `frames`, in the concatenated `sequences`
    bin_edges: NDArray[np.int16]  # indexed [feature, edge]
    feature_bounds: NDArray[np.int16] | None = None  # a row per feature; only with a novel class

    def count_labels(self) -> NDArray[np.intp]:
        """Return the number of frames of each label in `sequences`."""
        targets = np.concatenate([sequence.targets for sequence in self.sequences])
        return np.bincount(targets[targets != UNLABELLED])

    def exclude_fold(self, fold: int) -> BinnedFrames:
        indices = np.flatnonzero(self.folds != fold)
        return replace(
            self.frames,
            bins=self.frames.bins.take(indices, axis=1),
            labels=self.frames.labels[indices],
            weights=self.frames.weights[indices],
            starts=self.frames.starts[indices] | (np.diff(indices, prepend=-2) > 1),
        )


def build_sequences(task: LayerTask, candidates: CandidateFeatures, timing: LayerTiming) -> list[FrameSequence]:
    """Return one sequence per recording, with folds by subject if possible. Raise if a label has no frame."""
    frames = [candidates.compute_frames(recording.counts) for recording in task.recordings]
    labels = [
        recording.compute_frame_labels(task.labels, timing.period, len(rows))
        for recording, rows in zip(task.recordings, frames, strict=True)
    ]
    targets = [_compute_targets(*pair, timing.look_ahead) for pair in zip(frames, labels, strict=True)]
    label_counts = _count_labels(targets, len(task.labels))
    if not label_counts.all():
        raise KinetabError(
            f"label '{task.labels[int(label_counts.argmin())]}' covers no complete frame of {float(timing.period):g} s "
            "that has samples; label more of it, or check its times"
        )
    subjects = [recording.subject or recording.name for recording in task.recordings]
    folds = assign_frame_folds(labels, [subjects, [recording.name for recording in task.recordings]], FOLD_COUNT)
    return [FrameSequence(*fields) for fields in zip(frames, labels, targets, folds, strict=True)]


def build_training_set(
    task: LayerTask,
    timing: LayerTiming,
    chain_length: int = 1,
    has_novel_class: bool = False,
    orientation: Orientation = "fixed",
) -> StateTrainingSet:
    """Sample the training frames. Runs of `chain_length` frames stay together, for learners of transitions."""
    rng = np.random.default_rng(task.seed)
    candidates = CandidateFeatures(task, timing.period)
    sequences = build_sequences(task, candidates, timing)
    label_counts = _count_labels([sequence.targets for sequence in sequences], len(task.labels))
    has_vectors = any(task.sensors[index].vectors for index in task.sensor_indices)
    copy_count = int(np.clip(MAX_FRAMES // label_counts.sum() + 1, 1, MAX_COPIES)) if has_vectors else 1
    if orientation != "fixed" and not has_vectors:
        raise KinetabError(t"{Parameter('orientation', orientation)} requires three axes, such as ax, ay and az")
    if orientation == "wrist":
        candidates.make_invariant(_compute_reflected_frames(task, candidates, timing))
    elif orientation == "any":
        copy_count = MAX_COPIES
    # Rare classes are subsampled less, and frame weights supply the rest of their class weight.
    class_weights = (label_counts / label_counts.sum()) ** -CLASS_BALANCE_EXPONENT
    sampling_weights = class_weights if chain_length == 1 else np.ones(len(task.labels))
    keep_probabilities = np.minimum(1, sampling_weights * MAX_FRAMES / (copy_count * label_counts @ sampling_weights))

    value_blocks, metadata_blocks = [], []
    offset = 0
    for recording, sequence in zip(task.recordings, sequences, strict=True):
        targets = sequence.targets
        for copy in range(copy_count):
            draws = np.repeat(rng.random(len(targets) // chain_length + 1), chain_length)[: len(targets)]
            indices = np.flatnonzero((targets != UNLABELLED) & (draws < keep_probabilities[targets]))
            rows = sequence.frames
            if copy or orientation == "any":
                matrices = _sample_copy_orientations(orientation, len(targets), rng)
                rows = candidates.compute_frames(_reorient_recording(task, recording, matrices, timing))
                if len(matrices) > 1:
                    indices = indices[
                        (indices < ORIENTATION_FRAMES) | (indices % ORIENTATION_FRAMES >= SETTLING_FRAMES)
                    ]
            value_blocks.append(candidates.compute_values(rows, indices))
            starts = (np.diff(indices, prepend=-2) > 1) | (indices % chain_length == 0)
            metadata = [targets[indices], sequence.folds[indices], starts, offset + indices]
            metadata_blocks.append(np.stack(metadata, dtype=np.int32))
        offset += len(targets)

    values = np.concatenate(value_blocks)
    labels, folds, starts, source_indices = np.concatenate(metadata_blocks, axis=1)
    bin_edges = fit_bin_edges(values[:: len(values) // BIN_EDGE_SAMPLE_SIZE + 1])
    weights = (class_weights / keep_probabilities)[labels]
    frames = BinnedFrames(
        bins=np.ascontiguousarray(assign_bins(values, bin_edges).T),
        labels=labels,
        class_count=len(task.labels),
        weights=(weights / weights.mean()).astype(np.float32),
        starts=starts.astype(np.uint8),
    )
    feature_bounds = None
    if has_novel_class:
        frames, sources = append_novel_class(frames, np.random.default_rng(task.seed))
        folds, source_indices, feature_bounds = folds[sources], source_indices[sources], compute_feature_bounds(values)
    return StateTrainingSet(candidates, timing, sequences, frames, folds, source_indices, bin_edges, feature_bounds)


def _compute_targets(frames: NDArray[np.int16], labels: NDArray[np.int32], look_ahead: int) -> NDArray[np.int32]:
    targets = np.concatenate([np.full(look_ahead, UNLABELLED, np.int32), labels])[: len(labels)]
    if len(targets) <= look_ahead:
        targets[-1:] = labels[-1:]  # the decoder labels so short a clip from its last frame
    targets[(frames == MISSING).all(axis=1)] = UNLABELLED
    return targets


def _count_labels(targets: list[NDArray[np.int32]], label_count: int) -> NDArray[np.intp]:
    return np.bincount(np.concatenate(targets) - UNLABELLED, minlength=label_count + 1)[1:]


def _sample_copy_orientations(
    orientation: Orientation, frame_count: int, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Return one small rotation for a whole copy of a recording or, for "any", one per ORIENTATION_FRAMES frames."""
    if orientation == "any":
        return sample_orientations(rng, orientation, frame_count // ORIENTATION_FRAMES + 1)
    return sample_rotations(rng, [ROTATION_STD_RADIANS])


def _compute_reflected_frames(
    task: LayerTask, candidates: CandidateFeatures, timing: LayerTiming
) -> list[NDArray[np.int16]]:
    """Return a sample of the frames for each way of wearing the sensor on a wrist."""
    recordings = task.recordings[:: len(task.recordings) // REFLECTION_SAMPLE_RECORDINGS + 1]

    def compute_frames(recording: QuantisedRecording, signs: NDArray[np.float64]) -> NDArray[np.int16]:
        counts = _reorient_recording(task, recording, np.diag(signs)[None], timing)
        return candidates.compute_frames(counts)[:REFLECTION_SAMPLE_FRAMES]

    return [np.concatenate([compute_frames(recording, signs) for recording in recordings]) for signs in WRIST_SIGNS]


def _reorient_recording(
    task: LayerTask, recording: QuantisedRecording, matrices: NDArray[np.float64], timing: LayerTiming
) -> list[NDArray[np.int16]]:
    counts = list(recording.counts)
    for index in task.sensor_indices:
        sensor = task.sensors[index]
        if sensor.vectors:
            bounds = np.arange(1, len(matrices)) * ORIENTATION_FRAMES * int(sensor.rate * timing.period)
            blocks = zip(np.split(counts[index], bounds), matrices, strict=True)
            counts[index] = np.concatenate([reorient_counts(block, sensor, matrix) for block, matrix in blocks])
    return counts
