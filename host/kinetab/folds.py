"""Assignment of files, groups and frames to cross-validation folds. Every split is deterministic."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
lazy from sklearn.model_selection import GroupKFold, StratifiedGroupKFold

MIN_SHARED_FRACTION = 0.75  # of the labels and of the labelled frames, whose label is in at least two folds
BLOCKS_PER_FOLD = 3  # of each label's frames, if there are too few groups to split by


def split_round_robin[Item](items: Sequence[Item], fold_count: int) -> list[list[Item]]:
    """Put item `i` in fold `i % fold_count`."""
    return [list(items[first::fold_count]) for first in range(fold_count)]


def split_groups(groups: Sequence[str], labels: Sequence[str], fold_count: int) -> list[set[str]]:
    """Return the groups of at most `fold_count` folds, stratified by label where there are enough examples.

    `groups` and `labels` have one entry per example.
    """
    group_count = len(set(groups))
    fold_count = min(fold_count, group_count)
    is_stratified = fold_count < group_count and max(Counter(labels).values()) >= fold_count
    splitter = StratifiedGroupKFold(fold_count) if is_stratified else GroupKFold(fold_count)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        held_out = [indices for _, indices in splitter.split(labels, labels, groups)]
    return [{groups[index] for index in indices} for indices in held_out if len(indices)]


def iterate_fold_pairs[Item](folds: Sequence[Sequence[Item]]) -> Iterator[tuple[list[Item], list[Item]]]:
    """Yield the training items and the held-out items of each fold."""
    for held_out_index, held_out in enumerate(folds):
        yield [item for index, fold in enumerate(folds) if index != held_out_index for item in fold], list(held_out)


def assign_frame_folds(
    labels: Sequence[NDArray[np.int32]], groupings: Sequence[Sequence[str]], max_fold_count: int
) -> list[NDArray[np.int32]]:
    """Return the fold of every frame. `labels` and each grouping have one entry per recording.

    A negative label marks an unlabelled frame. The first grouping is used under which most labelled frames have their
    label in another fold too. If there is none, each label's frames are split into contiguous blocks.
    """
    all_labels = np.concatenate(labels)
    is_labelled = all_labels >= 0
    lengths = [len(recording_labels) for recording_labels in labels]
    for groups in groupings:
        group_folds = {group: index % max_fold_count for index, group in enumerate(sorted(set(groups)))}
        folds = np.repeat(np.array([group_folds[group] for group in groups], np.int32), lengths)
        counts = np.zeros((all_labels.max(initial=0) + 1, max_fold_count), np.intp)
        np.add.at(counts, (all_labels[is_labelled], folds[is_labelled]), 1)
        is_shared = np.count_nonzero(counts, axis=1) > 1
        if is_shared.mean() >= MIN_SHARED_FRACTION and counts[is_shared].sum() >= MIN_SHARED_FRACTION * counts.sum():
            break
    else:
        folds = np.ones(len(all_labels), np.int32)
        for label in range(all_labels.max(initial=0) + 1):
            indices = np.flatnonzero(all_labels == label)
            blocks = np.arange(len(indices)) * max_fold_count * BLOCKS_PER_FOLD // max(1, len(indices))
            folds[indices] = (blocks + 1) % max_fold_count
    return np.split(folds, np.cumsum(lengths)[:-1])
