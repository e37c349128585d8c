"""DTW against the enumeration of every path, and against dtaidistance."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from dtaidistance import dtw_ndim

from kinetab.errors import KinetabError
from kinetab.learn import dtw
from kinetab.learn.dtw import Warping

WARPINGS = [
    Warping(band, itakura, slope, weights, metric)
    for (band, itakura), slope, (weights, metric) in itertools.product(
        [(None, None), (0, None), (1, None), (None, 1), (None, 2), (1, 1.5)],
        [0, 0.5, 1, 2],
        [("uniform", "squared"), ("symmetric", "euclidean"), ("asymmetric", "manhattan")],
    )
]
# Table I of Sakoe and Chiba: each move's steps, with its symmetric and its asymmetric weights.
D, H, V = (1, 1), (0, 1), (1, 0)
MOVE_TABLE = {
    0: [([H], [1], [0]), ([V], [1], [1])],
    0.5: [
        ([D, H, H], [2, 1, 1], [1 / 3] * 3),
        ([D, H], [2, 1], [1 / 2] * 2),
        ([D, V], [2, 1], [1, 1]),
        ([D, V, V], [2, 1, 1], [1, 1, 1]),
    ],
    1: [([D, H], [2, 1], [1 / 2] * 2), ([D, V], [2, 1], [1, 1])],
    2: [([D, D, H], [2, 2, 1], [2 / 3] * 3), ([D, D, V], [2, 2, 1], [1, 1, 1])],
}


def is_cell_allowed(i, j, n, m, warping):
    if i >= n or j >= m:
        return False
    if warping.band is not None and not min(0, m - n) - warping.band <= j - i <= max(0, m - n) + warping.band:
        return False
    if warping.itakura is None:
        return True
    slope = Fraction(warping.itakura)
    left, right, bottom, top = Fraction(i, n), Fraction(i + 1, n), Fraction(j, m), Fraction(j + 1, m)
    return (
        top > left / slope
        and 1 - top < slope * (1 - left)
        and bottom < slope * right
        and 1 - bottom > (1 - right) / slope
    )


def enumerate_paths(a, b, warping):
    """Return the distance of every allowed path."""
    n, m = len(a), len(b)
    differences = a[:, None] - b[None]
    squares = (differences**2).sum(axis=2)
    cost = {"squared": squares, "euclidean": np.sqrt(squares), "manhattan": np.abs(differences).sum(axis=2)}[
        warping.metric
    ]

    def extend_path(path, total):
        if path[-1] == (n - 1, m - 1):
            total /= {"uniform": 1, "symmetric": n + m, "asymmetric": n}[warping.weights]
            yield tuple(path), total**0.5 if warping.metric == "squared" else total
        for steps, symmetric, asymmetric in [([D], [2], [1]), *MOVE_TABLE[warping.slope]]:
            cells = [tuple(cell) for cell in (path[-1] + np.cumsum(steps, axis=0)).tolist()]
            if all(is_cell_allowed(*cell, n, m, warping) for cell in cells):
                weights = {"uniform": [1] * len(steps), "symmetric": symmetric, "asymmetric": asymmetric}
                move_cost = sum(w * cost[cell] for w, cell in zip(weights[warping.weights], cells, strict=True))
                yield from extend_path(path + cells, total + move_cost)

    return dict(extend_path([(0, 0)], cost[0, 0] * (2 if warping.weights == "symmetric" else 1)))


def make_random_walks(seed, count, min_length, max_length, channels=2):
    rng = np.random.default_rng(seed)
    return [rng.normal(size=(rng.integers(min_length, max_length + 1), channels)).cumsum(axis=0) for _ in range(count)]


@pytest.mark.parametrize("warping", WARPINGS, ids=str)
def test_distance_and_path_are_the_best_of_all_paths(warping):
    sequences = make_random_walks(WARPINGS.index(warping), 12, 1, 6)
    for a, b in zip(sequences[::2], sequences[1::2], strict=True):
        paths = enumerate_paths(a, b, warping)
        assert paths or warping.slope, "a window alone always leaves a path"
        assert dtw.distance(a, b, warping) == pytest.approx(min(paths.values(), default=np.inf))
        if paths:
            distance, path = dtw.warping_path(a, b, warping)
            assert paths[tuple(map(tuple, path.tolist()))] == pytest.approx(distance)
            assert distance == dtw.distance(a, b, warping)


@pytest.mark.parametrize("warping", WARPINGS, ids=str)
def test_matrices_and_pruned_neighbours_equal_single_distances(warping):
    sequences = make_random_walks(1, 35, 9, 26)
    expected = np.array([[dtw.distance(a, b, warping) for b in sequences] for a in sequences])
    np.testing.assert_allclose(dtw.distance_matrix(sequences, warping=warping), expected, rtol=1e-12)
    full = dtw.distance_matrix(sequences[:9], sequences[3:], warping)
    np.testing.assert_allclose(full, expected[:9, 3:], rtol=1e-12)
    for k in (1, 3):
        distances, indices = dtw.nearest(sequences[:9], sequences[3:], k, warping)
        np.testing.assert_array_equal(indices, np.argsort(full, kind="stable")[:, :k])
        np.testing.assert_array_equal(distances, np.sort(full)[:, :k])


@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("band", [None, 0, 2, 10])
def test_matrix_equals_dtaidistance_even_with_a_band_narrower_than_the_difference_in_length(band, channels):
    sequences = make_random_walks(2, 40, 5, 40, channels=channels)
    window = None if band is None else band + 1
    expected = [[dtw_ndim.distance(a, b, window=window, use_c=True) for b in sequences] for a in sequences]
    np.testing.assert_allclose(dtw.distance_matrix(sequences, warping=Warping(band), n_jobs=2), expected, rtol=1e-12)


@pytest.mark.parametrize("weights", ["uniform", "symmetric", "asymmetric"])
@pytest.mark.parametrize("margin", [0, 1e-15, 1e-9])
def test_a_bound_at_or_just_above_the_true_distance_prunes_nothing(weights, margin):
    query = np.r_[1.0, np.zeros(23)]
    best = np.r_[0.3, np.zeros(30)]
    competitors = [np.r_[0.3 - margin, np.zeros(30 - (margin == 0))]] * 16 + [np.full(31, 9.0)] * 15
    warping = Warping(weights=weights)
    full = dtw.distance_matrix([query], [*competitors, best], warping)
    distances, indices = dtw.nearest([query], [*competitors, best], 1, warping)
    assert (distances[0, 0], indices[0, 0]) == (full.min(), full.argmin())


def test_averaging_recovers_a_shape_that_the_plain_mean_blurs():
    bumps = [np.exp(-(((np.arange(50) - centre) / 3) ** 2)) for centre in (12, 20, 25, 31, 38)]
    assert np.mean(bumps, axis=0).max() < 0.3
    assert dtw.average(bumps).max() == pytest.approx(1, abs=0.02)


def test_no_round_of_averaging_raises_the_squared_distances():
    sequences = make_random_walks(3, 8, 10, 20)
    centres = [dtw.average(sequences, rounds=rounds) for rounds in range(6)]
    squared_distances = np.square(dtw.distance_matrix(centres, sequences)).sum(axis=1)
    assert (np.diff(squared_distances) <= 1e-9).all()
    assert squared_distances[-1] < squared_distances[0]


def test_resampling_keeps_the_ends_and_interpolates():
    assert dtw.resample([[0, 4], [2, 0]], 3).tolist() == [[0, 4], [1, 2], [2, 0]]
    assert dtw.resample([7], 2).tolist() == [[7], [7]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dtw.distance([], [1]), "first sequence is empty"),
        (lambda: dtw.distance([1], [np.nan]), "second sequence holds NaN"),
        (lambda: dtw.distance([[1, 2]], [1]), "1 channels where 2"),
        (lambda: dtw.distance([[1, 2], [1]], [1]), "not a table of numbers"),
        (lambda: dtw.warping_path([1], [1, 2, 3], Warping(slope=1)), "relax the slope"),
        (lambda: dtw.warping_path(np.zeros(20_000), np.zeros(20_000)), "resample"),
        (lambda: dtw.nearest([[1]], [[1]], 2), "number of references, 1, not 2"),
        (lambda: dtw.distance_matrix([]), "no sequences"),
        (lambda: Warping(band=0.1), "non-negative integer"),
        (lambda: Warping(itakura=0.5), "1 or more"),
        (lambda: Warping(slope=3), "one of 0, 0.5, 1, 2"),
    ],
)
def test_invalid_input_raises(call, message):
    with pytest.raises(KinetabError, match=message):
        call()
