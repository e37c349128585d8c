from itertools import groupby

import numpy as np
import pytest
from sklearn.metrics import precision_recall_fscore_support

from kinetab.metrics import DetectionCounts, count_segment_matches


@pytest.mark.parametrize("seed", range(5))
def test_ratios_equal_scikit_learn(seed):
    true, predicted = np.random.default_rng(seed).random((2, 30)) < 0.1 * seed
    counts = DetectionCounts.from_totals((true & predicted).sum(), predicted.sum(), true.sum())
    expected = precision_recall_fscore_support(true, predicted, average="binary", zero_division=0)[:3]
    assert (counts.precision, counts.recall, counts.f1) == pytest.approx(expected)


def find_segments(labels, labelled_indices):
    runs = [(label, set(run) & labelled_indices) for label, run in groupby(range(len(labels)), labels.__getitem__)]
    return [(label, indices) for label, indices in runs if label >= 0 and indices]


@pytest.mark.parametrize("seed", range(40))
def test_segment_matches_equal_brute_force(seed):
    rng = np.random.default_rng(seed)
    true, lengths = rng.integers(-1, 3, 25), rng.integers(1, 9, 25)
    predicted = np.where(rng.random(25) < 0.6, true, rng.integers(-1, 3, 25))
    true_frames, predicted_frames = np.repeat(true, lengths), np.repeat(predicted, lengths)
    labelled = set(np.flatnonzero(true_frames >= 0))
    true_segments, predicted_segments = find_segments(true_frames, labelled), find_segments(predicted_frames, labelled)
    match_count = sum(
        any(label == other_label and 2 * len(a & b) >= len(a | b) for other_label, b in predicted_segments)
        for label, a in true_segments
    )
    expected = DetectionCounts.from_totals(match_count, len(predicted_segments), len(true_segments))
    assert count_segment_matches(true, predicted, lengths) == expected
    assert count_segment_matches(true_frames, predicted_frames) == expected
