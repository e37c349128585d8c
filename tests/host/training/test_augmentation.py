"""Rotation, resampling and surrogates against SciPy and NumPy."""

from fractions import Fraction

import numpy as np
from scipy.signal import lfilter
from scipy.spatial.transform import Rotation

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.training._augmentation import add_room_effects
from kinetab.training.augmentation import (
    SEGMENT_FIELDS,
    AugmentationConfig,
    Augmenter,
    generate_surrogate,
    reorient_counts,
    rotate_counts,
    sample_orientations,
    sample_rotations,
)

RATE = 50


def make_sensor(*names):
    return Sensor("imu", "motion", Fraction(RATE), tuple(Channel(name, "", 0, 1) for name in names))


def make_counts(channel_count):
    return np.random.default_rng(0).integers(-5000, 5000, (100, channel_count)).astype(np.int16)


def render_interval(counts, sensors, source, rotation_std=0.0):
    augmenter = Augmenter(counts, sensors, Fraction(1, RATE), np.random.default_rng(0))
    segments = np.zeros(1, SEGMENT_FIELDS)
    segments["source"], segments["rotation_std"] = source, rotation_std
    augmenter.sample_timing(segments, AugmentationConfig())
    return augmenter.render(segments, AugmentationConfig())


def test_sampled_rotations_equal_scipy():
    std = np.array([0, 0.1, 1, 3])
    gibbs_vectors = np.random.default_rng(0).normal(0, std[:, None] / 2, (4, 3))
    expected = Rotation.from_quat(np.c_[gibbs_vectors, np.ones(4)]).as_matrix()
    np.testing.assert_allclose(sample_rotations(np.random.default_rng(0), std), expected, atol=1e-12)


def test_rotate_counts_changes_only_vectors_and_propagates_missing_axes():
    counts = np.array([[1, 7, 2, 3], [MISSING, 7, 2, 3]], np.int16)
    rotated = rotate_counts(counts, [(0, 2, 3)], np.roll(np.eye(3), 1, axis=1))
    assert rotated.tolist() == [[3, 7, 1, 2], [MISSING, 7, MISSING, MISSING]]


def test_render_without_augmentation_copies_or_reverses_the_source():
    counts, sensor = make_counts(3), make_sensor("ax", "ay", "az")
    np.testing.assert_array_equal(render_interval([counts], [sensor], (0.2, 1))[0], counts[10:50])
    np.testing.assert_array_equal(render_interval([counts], [sensor], (1, 0.2))[0], counts[50:10:-1])


def test_render_applies_one_rotation_to_the_vectors_of_all_sensors():
    counts = make_counts(4)
    sensors = [make_sensor("ay", "pressure", "ax", "az"), make_sensor("gx", "gy", "gz")]
    vectors = np.ascontiguousarray(counts[:, [2, 0, 3]])
    first, second = render_interval([counts, vectors], sensors, (0, 2), rotation_std=1)
    np.testing.assert_array_equal(first[:, 1], counts[:, 1])
    np.testing.assert_array_equal(first[:, [2, 0, 3]], second)
    np.testing.assert_allclose(np.linalg.norm(second, axis=1), np.linalg.norm(vectors, axis=1), atol=1)
    assert np.abs(second - vectors).mean() > 500


def test_surrogate_keeps_the_magnitude_spectrum_and_is_uncorrelated():
    counts = make_counts(1)
    surrogate = generate_surrogate(counts, len(counts), 1, np.random.default_rng(1))
    actual, expected = (np.abs(np.fft.rfft(rows[:, 0]))[:-1] for rows in (surrogate, counts))
    np.testing.assert_allclose(actual, expected, atol=50)
    assert abs(np.corrcoef(surrogate[:, 0], counts[:, 0])[0, 1]) < 0.4


def test_any_orientation_is_uniform():
    matrices = sample_orientations(np.random.default_rng(0), "any", 5000)
    np.testing.assert_allclose(matrices @ matrices.mT, np.tile(np.eye(3), (5000, 1, 1)), atol=1e-6)
    np.testing.assert_allclose(matrices.mean(axis=0), 0, atol=0.03)
    np.testing.assert_allclose(np.square(matrices).mean(axis=0), 1 / 3, atol=0.02)


def test_wrist_orientations_reflect_the_gyroscope_as_a_pseudovector():
    sensor, counts = make_sensor("ax", "ay", "az", "gx", "gy", "gz"), np.ones((1, 6), np.int16)
    matrices = sample_orientations(np.random.default_rng(0), "wrist", 40)
    assert {tuple(reorient_counts(counts, sensor, matrix)[0]) for matrix in matrices} == {
        (1, 1, 1, 1, 1, 1),
        (-1, -1, 1, -1, -1, 1),
        (-1, 1, 1, 1, -1, -1),
        (1, -1, 1, -1, 1, -1),
    }


def test_room_effects_equal_a_comb_filter_plus_noise_at_the_given_ratio():
    source, noise = make_counts(2).T.copy()
    samples, delays, gains = source.copy(), np.array([[7]]), np.array([[0.5]], np.float32)
    add_room_effects(samples, np.array([0, 100]), delays, gains, noise, np.array([[10, 60]]), np.float32([0.25]))
    excerpt = np.tile(noise[10:60], 2)
    expected = lfilter([1], [1, 0, 0, 0, 0, 0, 0, -0.5], source - source.mean())
    expected += 0.25 * source.std() * (excerpt - excerpt.mean()) / excerpt.std()
    np.testing.assert_allclose(samples, expected, atol=1.5)
