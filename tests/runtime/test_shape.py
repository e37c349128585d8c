"""Compares the gesture front end with the same filters in floating point."""

from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import lfilter

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.frontend.base import run_stage
from kinetab.frontend.shape import build_shape_front_end, find_moving_frames
from kinetab.model.layers import Stage, pack_words
from kinetab.training.augmentation import rotate_counts, sample_orientations
from kinetab_runtime.kernels.shape import INCLUDE_DELTA, INVARIANT, UNIT

HOP, POSE_ALPHA, KNEES = 4, 48, (900, 300)


def compute_frames(counts, axes=3, flags=INCLUDE_DELTA):
    return run_stage(
        Stage("shape", pack_words(axes, POSE_ALPHA, flags, KNEES * (counts.shape[1] // axes))), counts, HOP
    )


@pytest.mark.parametrize(("axes", "width"), [(3, 3), (3, 6), (1, 2)])
@pytest.mark.parametrize("spread", [30, 3000, 60_000])
def test_frames_match_floating_point_filters(axes, width, spread):
    counts = np.random.default_rng(width).normal(500, spread, (400, width)).clip(-32767, 32767).astype(np.int16)
    means = counts.reshape(-1, HOP, width // axes, axes).mean(axis=1)
    pose = means[0] + lfilter([POSE_ALPHA / 256], [1, POSE_ALPHA / 256 - 1], means - means[0], axis=0)
    motion, change = (
        UNIT * vector / (np.linalg.norm(vector, axis=2, keepdims=True) + knee)
        for vector, knee in zip([means - pose, np.diff(means, axis=0, prepend=means[:1])], KNEES, strict=True)
    )
    frames = compute_frames(counts, axes).reshape(len(means), width // axes, -1)
    np.testing.assert_allclose(frames[..., axes : 2 * axes], pose, atol=2.5)
    np.testing.assert_allclose(frames[..., :axes], motion, rtol=0.1, atol=10)
    np.testing.assert_allclose(frames[..., 2 * axes], np.linalg.norm(change, axis=2), rtol=0.1, atol=25)
    np.testing.assert_allclose(frames[..., 2 * axes + 1 :], change, rtol=0.1, atol=15)


def test_invariant_frames_do_not_depend_on_the_orientation():
    rng = np.random.default_rng(0)
    counts = rng.normal([0, 3000, 9000], 2000, (400, 3)).astype(np.int16)
    expected = compute_frames(counts, flags=INCLUDE_DELTA | INVARIANT)
    assert expected[:, :2].std(axis=0).min() > 400
    for rotation in sample_orientations(rng, "any", 5):
        actual = compute_frames(rotate_counts(counts, [(0, 1, 2)], rotation), flags=INCLUDE_DELTA | INVARIANT)
        assert np.abs(actual - expected).mean() < 30


def test_a_sensor_at_rest_has_no_motion_even_after_a_gap():
    counts = np.repeat([[100, -200, 9000], [MISSING, 0, 0], [-7000, 50, 0]], 2 * HOP, axis=0).astype(np.int16)
    counts[1] = MISSING
    assert compute_frames(counts)[::2].tolist() == [
        [0, 0, 0, 100, -200, 9000, 0, 0, 0, 0],
        [MISSING] * 10,
        [0, 0, 0, -7000, 50, 0, 0, 0, 0, 0],
    ]


def test_pose_and_magnitude_columns_are_contexts():
    sensor = Sensor("imu", "motion", Fraction(40), tuple(Channel(name, "", 0, 1) for name in "xyzuvw"))
    counts = np.random.default_rng(0).integers(-999, 999, (40, 6)).astype(np.int16)
    front_end = build_shape_front_end(0, sensor, Fraction(1, 10), [[300, 100]] * 2)
    assert len(front_end.names) == run_stage(front_end.stage, counts, front_end.hop).shape[1]
    assert {front_end.names[column].split()[0] for column in front_end.context_columns} == {"pose", "strength"}


def test_moving_frames_exclude_the_surrounding_rest():
    assert find_moving_frames(np.r_[np.zeros(10), 1, 2, 1, np.zeros(10)][:, None]) == slice(9, 14)
    assert find_moving_frames(np.ones((5, 2))) == slice(0, 5)


def test_moving_frames_exclude_a_noisy_rest():
    frames = np.pad(np.sin(np.linspace(0, 2 * np.pi, 30)), 20)[:, None] + np.random.default_rng(0).normal(
        0, 0.05, (70, 3)
    )
    moving = find_moving_frames(frames)
    assert 19 <= moving.start <= 23
    assert 47 <= moving.stop <= 51
