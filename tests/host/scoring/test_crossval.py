"""Held-out data is never trained on, and the scores of folds are pooled correctly."""

from dataclasses import replace

import numpy as np
import pytest

from kinetab import DataSet, KinetabError, Span, evaluate, load_recording, train
from kinetab.parallel import use_dask_cluster
from kinetab.scoring.crossval import cross_validate, format_validation
from kinetab.scoring.splits import split_dataset


def create_recording(name, labels, subject=None, seconds=2):
    spans = [(index * seconds, (index + 1) * seconds, label) for index, label in enumerate(labels)]
    return load_recording(np.arange(len(labels) * seconds * 10), rate=10, labels=spans, name=name, subject=subject)


@pytest.mark.parametrize("subject_count", [2, 5, 11])
def test_each_subject_is_held_out_once_and_absent_from_that_training_set(subject_count):
    dataset = DataSet(tuple(create_recording(f"r{index}", "abc", f"s{index % subject_count}") for index in range(30)))
    split = split_dataset(dataset, 5)
    assert (split.by, split.caveat, len(split.folds)) == ("subject", None, min(5, subject_count))
    assert sorted(r.name for fold in split.folds for r in fold) == sorted(r.name for r in dataset.recordings)
    for training, held_out in split.iterate_pairs():
        assert not {r.subject for r in training.recordings} & {r.subject for r in held_out.recordings}


def test_unknown_subjects_give_a_caveat_and_folds_stratified_by_label():
    split = split_dataset(DataSet(tuple(create_recording(f"r{index}", "ab"[index // 6]) for index in range(12))), 3)
    assert split.by == "recording"
    assert "unknown" in split.caveat
    assert "optimistic" in split.caveat
    assert [sorted(r.spans[0].label for r in fold) for fold in split.folds] == [list("aabb")] * 3


@pytest.mark.parametrize(("labels", "seconds"), [("aaabbb", 2), ("abbaab", 2), ("ab", 60)])
def test_one_recording_is_split_by_time_with_every_label_in_every_fold(labels, seconds):
    recording = create_recording("r", labels, seconds=seconds)
    split = split_dataset(DataSet((recording,)), 3)
    assert split.by == "time"
    assert [held_out.labels for _, held_out in split.iterate_pairs()] == [("a", "b")] * 3
    samples = np.concatenate([r.signals[0].values[:, 0] for fold in split.folds for r in fold])
    assert sorted(samples) == recording.signals[0].values[:, 0].tolist()


def test_too_little_data_raises():
    with pytest.raises(KinetabError, match="too little data"):
        split_dataset(DataSet((create_recording("r", "ab"),)))


@pytest.fixture(scope="module")
def validation(gestures):
    return cross_validate(gestures, "dtw", jobs=1, templates=1)


def test_fold_scores_equal_separate_train_and_evaluate(gestures, validation):
    model = train(DataSet(gestures.recordings[2:]), "dtw", templates=1)
    (fold,) = (fold for fold in validation["folds"] if fold["held_out"] == ["s0"])
    expected = evaluate(model, DataSet(gestures.recordings[:2]))["gestures"]
    assert fold["layers"]["gestures"] == expected
    total = validation["layers"]["gestures"]
    assert total["hits"] == sum(fold["layers"]["gestures"]["hits"] for fold in validation["folds"]) > 30
    assert total["hits"] + total["misses"] == total["clips"] == 40
    assert "by subject, 2 folds" in next(format_validation(validation))


def test_gesture_absent_from_training_counts_as_missed(gestures, spotter):
    first, *others = gestures.recordings
    extra = [Span(index / 4, index / 4 + 0.2, label) for index, label in enumerate("cdefgh")]
    shared = [replace(recording, spans=(*extra[1:], *recording.spans)) for recording in others]
    dataset = DataSet((replace(first, spans=(*extra, *first.spans)), *shared))
    result = cross_validate(dataset, lambda _: spotter, jobs=1)
    assert result["layers"]["gestures"]["by_label"]["c"]["misses"] == 1


def test_processes_and_a_dask_cluster_give_the_same_scores(gestures, validation):
    assert cross_validate(gestures, "dtw", jobs=2, templates=1) == validation
    with use_dask_cluster("local"):
        assert cross_validate(gestures, "dtw", templates=1) == validation
