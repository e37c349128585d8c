from fractions import Fraction

import numpy as np
import pytest

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.frontend import light
from kinetab.frontend.base import run_stage

OCTAVE = 256


def compute_frames(counts, rate=Fraction(1, 60), period=Fraction(60)):
    counts = np.array(counts, np.int16).reshape(len(counts), -1)
    channels = tuple(Channel(f"light{index}", "lx", 0.0, 1.0) for index in range(counts.shape[1]))
    front_end = light.build_front_end(0, Sensor("light", "light", rate, channels), period)
    rows = run_stage(front_end.stage, counts, front_end.hop)
    assert rows.shape[1] == len(front_end.names)
    return rows


@pytest.mark.parametrize(("rate", "period"), [(Fraction(1, 60), 60), (Fraction(2), 0.5), (Fraction(50), 0.5)])
def test_level_change_and_spread_match_floating_point(rate, period):
    hop = int(rate * Fraction(period))
    counts = (2 ** np.random.default_rng(0).uniform(0, 15, (40 * hop, 2))).astype(int) - 1
    rows = compute_frames(counts, rate, Fraction(period)).reshape(40, 2, 3)
    levels = OCTAVE * np.log2(1 + counts.reshape(40, hop, 2).mean(axis=1))
    logs = OCTAVE * np.log2(1 + counts)
    spreads = [np.ptp(logs[max(0, index - 1) : index + hop], axis=0) for index in range(0, 40 * hop, hop)]
    np.testing.assert_allclose(rows[..., 0], levels, atol=5)
    np.testing.assert_allclose(rows[1:, :, 1], np.diff(levels, axis=0), atol=5)
    np.testing.assert_allclose(rows[..., 2], spreads, atol=5)


def test_a_missing_reading_gives_missing_columns_not_zero():
    assert compute_frames([0, 255, MISSING, 1023, -5]).tolist() == [
        [0, MISSING, 0],
        [8 * OCTAVE, 8 * OCTAVE, 8 * OCTAVE],
        [MISSING, MISSING, MISSING],
        [10 * OCTAVE, MISSING, 0],
        [0, -10 * OCTAVE, 10 * OCTAVE],
    ]


def test_a_partly_missing_frame_uses_its_present_readings():
    assert compute_frames([MISSING, 63, MISSING, 63], Fraction(8), Fraction(1, 2)).tolist() == [
        [6 * OCTAVE, MISSING, 0]
    ]
