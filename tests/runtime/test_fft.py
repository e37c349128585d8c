import math
from fractions import Fraction

import numpy as np
import pytest

from kinetab.contract import Channel, Sensor
from kinetab.frontend import audio
from kinetab_runtime.kernels.fft import MAX_INPUT_SUM, SIGNAL_OFFSET, compute_real_fft
from kinetab_runtime.kernels.logarithm import OCTAVE, log2
from kinetab_runtime.layout import OWN


def compute_spectrum(rate, samples):
    stage = audio.cepstra(
        0, Sensor("mic", "audio", Fraction(rate), (Channel("audio", "", 0, 1),)), Fraction(1, 50)
    ).stage
    state = [0] * SIGNAL_OFFSET + samples.tolist()
    compute_real_fft([0] * OWN + stage.words.tolist(), stage.data, state)
    bins = np.array(state[SIGNAL_OFFSET:], float).view(complex) / 2
    return np.r_[bins[0].real, bins[1:], bins[0].imag]


SIGNALS = {
    "noise": lambda n: np.random.default_rng(n).normal(size=n),
    "tone": lambda n: np.sin(0.7 * np.arange(n)),
    "click": lambda n: np.eye(n)[37],
    "constant": lambda n: -np.ones(n),
    "alternating": lambda n: (-1.0) ** np.arange(n),
}


@pytest.mark.parametrize("signal", SIGNALS)
@pytest.mark.parametrize(("rate", "fft_size"), audio.FFT_SIZES.items())
def test_the_fft_matches_numpy_to_50_decibels(rate, fft_size, signal):
    samples = SIGNALS[signal](fft_size)
    samples = (samples * MAX_INPUT_SUM / np.abs(samples).sum()).astype(int)
    expected = np.fft.rfft(samples)
    assert np.linalg.norm(compute_spectrum(rate, samples) - expected) < 10 ** (-50 / 20) * np.linalg.norm(expected)


def test_log2_is_accurate_and_monotonic():
    values = np.unique(np.r_[1:40_000, np.geomspace(1, 2**30 - 1, 20_000).astype(int)]).tolist()
    actual = np.array([log2(value) for value in values])
    assert np.abs(actual - [OCTAVE * math.log2(value) for value in values]).max() < 3
    assert np.diff(actual).min() == 0
    assert [log2(1 << bit) for bit in range(30)] == [OCTAVE * bit for bit in range(30)]
