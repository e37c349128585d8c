"""The training sets of two coupled layers, which must sample the same frames with the same augmentation."""

from dataclasses import replace

import numpy as np

from kinetab.contract import UNLABELLED
from kinetab.training.states.features import CandidateFeatures
from kinetab.training.states.timing import LayerTiming
from kinetab.training.states.training_set import (
    CLASS_BALANCE_EXPONENT,
    FrameSequence,
    StateTrainingSet,
    build_sequences,
    build_training_set,
)
from kinetab.training.task import LayerTask

PLACEHOLDER_LABEL = ""  # the first layer's label at times that only the second layer labels


def merge_tasks(first: LayerTask, second: LayerTask) -> LayerTask:
    """Return a task with the sensors, labels and spans of both layers, and the shorter `max_delay`."""
    return replace(
        first,
        recordings=tuple(
            replace(a, spans=(*a.spans, *b.spans)) for a, b in zip(first.recordings, second.recordings, strict=True)
        ),
        sensor_indices=tuple(dict.fromkeys([*first.sensor_indices, *second.sensor_indices])),
        labels=(*first.labels, *second.labels),
        max_delay=min((task.max_delay for task in (first, second) if task.max_delay), default=None),
    )


def build_coupled_training_sets(
    first: LayerTask, second: LayerTask, timing: LayerTiming, chain_length: int
) -> list[StateTrainingSet]:
    """Sample frames once for both layers, and return each layer's features and labels at those frames."""
    tasks = (first, second)
    candidates = [CandidateFeatures(task, timing.period) for task in tasks]
    sequences = [build_sequences(*pair, timing) for pair in zip(tasks, candidates, strict=True)]
    needs_placeholder = any(
        ((a.targets == UNLABELLED) & (b.targets != UNLABELLED)).any() for a, b in zip(*sequences, strict=True)
    )
    # A later span overrides an earlier one, so the placeholder remains only where the first layer has no label.
    recordings = tuple(
        replace(a, spans=(*(replace(span, label=PLACEHOLDER_LABEL) for span in b.spans), *a.spans))
        for a, b in zip(first.recordings, second.recordings, strict=True)
    )
    labels = (*first.labels, PLACEHOLDER_LABEL) if needs_placeholder else first.labels
    joint_task = replace(merge_tasks(first, second), recordings=recordings, labels=labels)
    joint_set = build_training_set(joint_task, timing, chain_length)
    return [_extract_layer_set(joint_set, *parts) for parts in zip(tasks, candidates, sequences, strict=True)]


def _extract_layer_set(
    joint_set: StateTrainingSet, task: LayerTask, candidates: CandidateFeatures, sequences: list[FrameSequence]
) -> StateTrainingSet:
    """Return the features and labels of one layer. A frame that this layer does not label has the weight 0."""
    joint = joint_set.candidates
    front_ends = [joint.front_ends[joint.get_front_end_index(index)] for index in range(len(joint.features))]
    feature_sensors = np.array([front_end.stage.sensor for front_end in front_ends])
    features = np.concatenate([np.flatnonzero(feature_sensors == sensor) for sensor in task.sensor_indices])
    targets = np.concatenate([sequence.targets for sequence in sequences])[joint_set.source_indices]
    is_labelled, labels = targets != UNLABELLED, np.maximum(targets, 0)
    weights = is_labelled * (np.bincount(labels, is_labelled) + 1)[labels] ** -CLASS_BALANCE_EXPONENT
    frames = replace(
        joint_set.frames,
        bins=joint_set.frames.bins[features],
        labels=labels,
        class_count=len(task.labels),
        weights=(weights * is_labelled.sum() / max(weights.sum(), 1e-9)).astype(np.float32),
    )
    sequences = [replace(a, folds=b.folds) for a, b in zip(sequences, joint_set.sequences, strict=True)]
    return replace(
        joint_set, candidates=candidates, sequences=sequences, frames=frames, bin_edges=joint_set.bin_edges[features]
    )
