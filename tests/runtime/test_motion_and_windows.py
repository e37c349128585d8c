from fractions import Fraction

import numpy as np
import pytest
from scipy.signal import lfilter

from kinetab.compile.stumps import StepFunction, build_stumps_stage
from kinetab.contract import MISSING, Channel, Sensor
from kinetab.frontend import motion, values
from kinetab.frontend.base import run_stage
from kinetab.frontend.windows import Feature, build_windows_stage
from tests.support.builds import assert_builds_agree
from tests.support.models import get_activity_model
from tests.support.stress_inputs import generate_stress_blocks

SENSOR = Sensor("motion", "motion", Fraction(50), tuple(Channel(name, "g", 0.0, 8000.0) for name in "xyz"))


def compute_columns(counts, period=Fraction(1, 2)):
    front_end = motion.build_front_end(0, SENSOR, period)
    return dict(zip(front_end.names, run_stage(front_end.stage, counts, front_end.hop).T.astype(float), strict=True))


def generate_motion(seed, length=600):
    noise = np.random.default_rng(seed).normal(0, 900, (length, 3))
    return (lfilter([1], [1, -0.8], noise, axis=0) + np.array([0, 3000, -8000])).astype(np.int16)


def apply_low_pass(signal, rate):
    """Apply a one-pole low-pass filter that starts at the first value and has a delay of one sample."""
    return lfilter([0, rate], [1, rate - 1], signal - signal[0]) + signal[0]


@pytest.mark.parametrize("hop", [10, 25, 60])
def test_the_columns_match_floating_point(hop):
    counts = generate_motion(hop)
    actual, (x, y, z) = compute_columns(counts, Fraction(hop, 50)), counts.T / 2
    fast, slow = (
        (lambda v: v - apply_low_pass(v, 1 / 4)),
        (lambda v: apply_low_pass(v, 1 / 4) - apply_low_pass(apply_low_pass(v, 1 / 4), 1 / 32)),
    )
    means = {
        "y level": y,
        "z jerk": np.abs(np.diff(z, prepend=z[0])),
        "x fast": np.abs(fast(x)),
        "x slow": np.abs(slow(x)),
        "|x,y,z| level": ((x * x + y * y + z * z) / 2048 - 32767) / 2,
    }
    for name, signal in means.items():
        np.testing.assert_allclose(actual[name], signal.reshape(-1, hop).mean(axis=1), rtol=0.003, atol=3, err_msg=name)
    correlation = (fast(z) * np.sign(fast(x))).reshape(-1, hop).mean(axis=1)
    assert np.median(np.abs(actual["z*x fast"] - correlation)) < 3
    assert actual["z low"].tolist() == np.floor(z).reshape(-1, hop).min(axis=1).tolist()
    assert actual["x high"].tolist() == np.floor(x).reshape(-1, hop).max(axis=1).tolist()


def test_missing_samples_are_ignored_and_a_missing_axis_affects_only_its_own_columns():
    counts = np.tile(np.int16([4000, 2000, -6000]), (75, 1))
    counts[3:20, 0] = counts[25:50, 1] = MISSING
    actual = compute_columns(counts)
    assert actual["x level"] == pytest.approx([2000] * 3, abs=2)
    assert actual["x jerk"].tolist() == [0, 0, 0]
    missing_channels = {name.split()[0] for name, column in actual.items() if column[1] == MISSING}
    assert missing_channels == {"y", "|x,y,z|", "x*y", "y*z"}


def test_pruned_front_end_computes_the_requested_columns():
    front_end, counts = motion.build_front_end(0, SENSOR, Fraction(1, 2)), generate_motion(0)
    unpruned = run_stage(front_end.stage, counts, front_end.hop)
    for column in range(len(front_end.names)):
        stage = front_end.prune_stage([column])
        assert sum(stage.data) <= 3
        assert np.array_equal(run_stage(stage, counts, front_end.hop)[:, column], unpruned[:, column])


def test_values_front_end_averages_the_present_samples():
    counts = np.int16([[-7, 1, MISSING], [-9, MISSING, MISSING], [32767, 5, 3], [32767, 8, MISSING]])
    front_end = values.build_front_end(0, SENSOR, Fraction(2, 50))
    assert run_stage(front_end.stage, counts, front_end.hop).tolist() == [[-8, 1, MISSING], [32767, 6, 3]]


@pytest.mark.parametrize("length", [2, 8, 64])
def test_windows_match_numpy(length):
    rows = generate_motion(length, 300)[:, :2]
    a, b = Feature.from_column(0), Feature.from_column(1)
    x, y = rows.T.astype(np.int64)
    past = np.lib.stride_tricks.sliding_window_view(np.pad(x, (length, 0), "edge"), length + 1)
    expected = {
        a.rolling_mean(length): past[:, 1:].sum(axis=1) // length,
        a.shift(length): past[:, 0],
        a.rolling_max(length): past[:, 1:].max(axis=1),
        a.rolling_min(length): past[:, 1:].min(axis=1),
        a - b: x - y,
        (a + b).abs_difference(a): np.abs(y),
        a / b: np.sign(x) * np.minimum(np.abs(x) * 128 // (np.abs(y) + 1), 32767),
    }
    stage, columns = build_windows_stage([*expected, a.exponential_mean(length)], 2)
    *actual, trend = run_stage(stage, rows)[:, columns].T
    assert np.array_equal(actual, list(expected.values()))
    settled = lfilter([1 / length], [1, 1 / length - 1], x[100:], zi=[trend[99] * (1 - 1 / length)])[0]
    np.testing.assert_allclose(trend[100:], settled, atol=2)


def test_window_restarts_after_a_missing_value():
    stage, columns = build_windows_stage(
        [Feature.from_column(0).rolling_mean(4), Feature.from_column(0).exponential_mean(4)], 1
    )
    actual = run_stage(stage, np.int16([[100], [100], [MISSING], [20], [20]]))[:, columns]
    assert actual.tolist() == [[100, 100], [100, 100], [MISSING, MISSING], [20, 20], [20, 20]]


@pytest.mark.parametrize("classes", [2, 4, 7])
def test_stump_tables_match_floating_point(classes):
    rng = np.random.default_rng(classes)
    features = [
        StepFunction(index % 3, np.sort(rng.integers(-99, 99, index)), rng.normal(size=(index + 1, classes)))
        for index in range(9)
    ]
    biases, rows = rng.normal(size=classes), rng.integers(-110, 110, (200, 3)).astype(np.int16)
    rows[::5, 1], rows[-1] = MISSING, MISSING
    stage, scale = build_stumps_stage(biases, features)
    actual = run_stage(stage, rows)
    expected = biases + sum(
        feature.scores[np.searchsorted(feature.thresholds, rows[:, feature.column])]
        * (rows[:, [feature.column]] != MISSING)
        for feature in features
    )
    errors = (actual[:, :-1] / scale - expected)[:-1]
    assert np.ptp(errors, axis=1).max() <= (len(features) + 1) / scale
    assert actual[-1, 0] == MISSING


def test_all_builds_agree_on_extreme_and_missing_samples(tmp_path):
    counts = generate_stress_blocks(get_activity_model(), 300).reshape(-1, 3)
    assert len(assert_builds_agree(get_activity_model(), [counts], tmp_path)) > 10
