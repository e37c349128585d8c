import itertools

import numpy as np
import pytest

from kinetab.learn.crf.bins import BIN_COUNT, assign_bins, fit_bin_edges
from kinetab.learn.crf.boosting import boost_stumps, estimate_log_transitions
from kinetab.learn.crf.stumps import BinnedFrames, StumpSearch, merge_stumps
from kinetab.learn.crf.veb import boost_chain, build_chain_graph


def make_frames(values, labels, class_count, chain_length=50, edges=None):
    bins = np.ascontiguousarray(assign_bins(values, fit_bin_edges(values) if edges is None else edges).T)
    starts = (np.arange(len(labels)) % chain_length == 0).astype(np.uint8)
    return BinnedFrames(bins, np.int32(labels), class_count, np.ones(len(labels), np.float32), starts)


def sample_chain(seed, length=3000):
    """Return 12 features and 3 classes that persist with probability 0.95. Only features 2 and 7 are informative."""
    rng = np.random.default_rng(seed)
    labels = np.cumsum((rng.random(length) > 0.95) * rng.integers(1, 3, length)) % 3
    values = rng.normal(size=(length, 12)).astype(np.float32)
    values[:, 2] += 1.2 * (labels == 0)
    values[:, 7] += 1.2 * (labels == 1)
    return values, labels


@pytest.mark.parametrize("dtype", [np.int16, np.float32])
def test_bins_match_searchsorted_and_reserve_bin_zero_for_missing_values(dtype):
    values = np.random.default_rng(0).normal(0, [1000, 2, 0], (500, 3)).astype(dtype)
    values[::9, 0] = -32768 if dtype == np.int16 else np.nan
    edges = fit_bin_edges(values)
    expected = np.stack([np.searchsorted(row, column) for row, column in zip(edges, values.T, strict=True)], axis=1)
    expected[::9, 0] = 0
    assert np.array_equal(assign_bins(values, edges), expected)
    assert expected.max() == BIN_COUNT - 1


@pytest.mark.parametrize("seed", range(5))
def test_best_stump_matches_brute_force(seed):
    values, labels = sample_chain(seed, 300)
    frames = make_frames(values, labels, 3)
    beliefs, search = frames.compute_prior_beliefs(), StumpSearch(frames, 12, np.random.default_rng(0))
    p = beliefs[:, :3]

    def compute_gain(feature, cut):
        sides = (frames.bins[feature] <= cut, frames.bins[feature] > cut)
        return sum(
            ((np.eye(3)[labels] - p)[s].sum(0) ** 2 / ((p * (1 - p))[s].sum(0) + search.ridge)).sum() for s in sides
        )

    stump = search.find_best_stump(beliefs)
    assert stump.gain == pytest.approx(
        max(itertools.starmap(compute_gain, itertools.product(range(12), range(1, 31)))), 1e-3
    )
    assert stump.gain == pytest.approx(compute_gain(stump.feature, stump.cut), 1e-3)


def test_veb_learns_the_chain_and_its_features_and_beats_stumps_alone():
    (values, labels), (test_values, test_labels) = sample_chain(0), sample_chain(1)
    frames, test = make_frames(values, labels, 3), make_frames(test_values, test_labels, 3, edges=fit_bin_edges(values))

    def compute_accuracy(stumps, transitions):
        local = frames.compute_prior_beliefs()
        for stump in stumps:
            stump.update_beliefs(local, test)
        return np.mean(build_chain_graph(test).propagate(local, [transitions]).marginals.argmax(axis=1) == test_labels)

    stumps, tables = zip(
        *itertools.islice(boost_chain(StumpSearch(frames, 2, np.random.default_rng(0))), 100), strict=True
    )
    boosted_stumps = list(itertools.islice(boost_stumps(StumpSearch(frames, 2, np.random.default_rng(0))), 100))
    assert set(merge_stumps(stumps, 3)) == {2, 7}
    assert (np.diag(tables[-1]) - np.median(tables[-1]) > 2).all()
    assert compute_accuracy(boosted_stumps, np.zeros((3, 3))) < 0.7 < 0.85 < compute_accuracy(stumps, tables[-1])


def test_transitions_are_counted_across_unlabelled_frames_but_not_across_recordings():
    table = np.exp(estimate_log_transitions([np.int32([0, 0, -1, 1]), np.int32([0])], 2))
    np.testing.assert_allclose(table, [[0.5, 0.5], [0.5, 0.5]])
