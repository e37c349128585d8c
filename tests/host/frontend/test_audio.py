from fractions import Fraction

import numpy as np
import pytest
import scipy.fft
import scipy.signal

from kinetab.contract import MISSING, Channel, Sensor
from kinetab.data import load_dataset
from kinetab.data.conform import conform_recording
from kinetab.errors import KinetabError
from kinetab.frontend import audio
from kinetab.frontend.base import run_stage

RATES = pytest.mark.parametrize("rate", [8000, 16000])
HOP, HALF_SECOND = Fraction(1, 50), Fraction(1, 2)
OCTAVE = 256


def make_microphone(rate=8000):
    return Sensor("mic", "audio", Fraction(rate), (Channel("audio", "", 0.0, 32768.0),))


def compute_frames(front_end, samples):
    return run_stage(front_end.stage, np.rint(samples).astype(np.int16)[:, None], front_end.hop).astype(float)


def compute_summary(samples, rate=8000, period=HALF_SECOND):
    front_end = audio.summary(0, make_microphone(rate), period)
    return {
        name.removeprefix("mic "): column
        for name, column in zip(front_end.names, compute_frames(front_end, samples).T, strict=True)
    }


def make_speech_like_signal(rate, seconds=2):
    """Return a sawtooth wave with modulated frequency and amplitude, plus noise."""
    time = np.arange(seconds * rate) / rate
    sawtooth_wave = scipy.signal.sawtooth(2 * np.pi * (140 * time + 15 * np.sin(5 * time))) * np.sin(7 * time) ** 2
    return np.rint(3000 * sawtooth_wave + 60 * np.random.default_rng(0).normal(size=len(time)))


def make_noise(sample_count, std=1000):
    return std * np.random.default_rng(1).normal(size=sample_count)


def split_windows(samples, rate, hop):
    fft_size = rate * 32 // 1000
    padded = np.r_[np.full(fft_size, samples[0]), samples]
    return np.lib.stride_tricks.sliding_window_view(padded, fft_size)[hop::hop]


def compute_reference_bands(samples, rate, hop):
    """Return SciPy's magnitude spectra, summed with HTK's triangular mel filters."""
    windows = split_windows(samples, rate, hop)
    fft_size = windows.shape[1]
    emphasised = np.diff(windows, prepend=windows[:, :1])
    spectra = np.abs(scipy.fft.rfft(emphasised * scipy.signal.get_window("hann", fft_size)))
    mels = np.linspace(*2595 * np.log10(1 + np.array([60, rate / 2]) / 700), 26)
    corners, frequencies = 700 * (10 ** (mels / 2595) - 1), scipy.fft.rfftfreq(fft_size, 1 / rate)
    return spectra @ np.transpose([np.interp(frequencies, corners[band : band + 3], [0, 1, 0]) for band in range(24)])


def compute_reference_mfcc(samples, rate, hop):
    bands = compute_reference_bands(samples, rate, hop)
    return scipy.fft.dct(OCTAVE * np.log2(bands + bands.sum(axis=1, keepdims=True) / 2048), norm="ortho")[:, 1:13]


@RATES
@pytest.mark.parametrize("period", [Fraction(1, 100), HOP, Fraction(1, 20)])
def test_mfccs_match_floating_point(rate, period):
    front_end, samples = audio.cepstra(0, make_microphone(rate), period, orders=1), make_speech_like_signal(rate)
    errors = compute_frames(front_end, samples)[:, 1:] - compute_reference_mfcc(samples, rate, front_end.hop)
    assert errors.std() < 4
    assert np.abs(errors).max() < 25


def test_mfccs_of_real_speech_match_floating_point(real_data):
    samples = conform_recording(load_dataset(real_data / "fsdd" / "train").recordings[0], [make_microphone()])[0][
        :160_000, 0
    ]
    expected = compute_reference_mfcc(samples.astype(float), 8000, 160)
    errors = compute_frames(audio.cepstra(0, make_microphone(), HOP, orders=1), samples)[:, 1:] - expected
    assert (errors.std(axis=0) < 0.02 * expected.std(axis=0)).all()


@pytest.mark.parametrize("reach", [1, 2, 4])
def test_deltas_are_savitzky_golay_derivatives_of_an_earlier_frame(reach):
    samples = make_speech_like_signal(8000)
    plain = compute_frames(audio.cepstra(0, make_microphone(), HOP, orders=1), samples)[:, 1:]
    rows = compute_frames(audio.cepstra(0, make_microphone(), HOP, orders=3, reach=reach / 50), samples).reshape(
        -1, 3, 13
    )
    assert np.array_equal(rows[reach:, 0, 1:], plain[:-reach])
    for order in (1, 2):
        expected = scipy.signal.savgol_filter(plain, 2 * reach + 1, 2, order, 1 / reach, axis=0, mode="nearest") / order
        np.testing.assert_allclose(rows[reach:, order, 1:], expected[:-reach], atol=8, rtol=0.01)


def test_level_is_relative_to_a_decaying_peak_and_is_optional():
    samples = np.r_[make_noise(4000, 8000), make_noise(16000, 1000)]
    rows = compute_frames(audio.cepstra(0, make_microphone(), HOP, orders=1), samples)
    assert rows[30, 0] == pytest.approx(-2.8 * OCTAVE, abs=80)
    assert rows[115:, 0].mean() > -80
    assert np.array_equal(
        compute_frames(audio.cepstra(0, make_microphone(), HOP, orders=1, level=False), samples), rows[:, 1:]
    )


@RATES
@pytest.mark.parametrize(("gain", "offset"), [(8, 0), (3, -9000), (1, 20000)])
def test_gain_and_offset_change_only_the_two_levels(rate, gain, offset):
    front_end, samples = audio.cepstra(0, make_microphone(rate), HOP), make_speech_like_signal(rate)
    assert np.abs(compute_frames(front_end, gain * samples + offset) - compute_frames(front_end, samples)).max() < 25
    before, after = compute_summary(samples, rate), compute_summary(gain * samples + offset, rate)
    for name in before:
        shift = OCTAVE * np.log2(gain) if name.endswith(("level", "loudness")) else 0
        np.testing.assert_allclose(after[name], before[name] + shift, atol=40, err_msg=name)


@RATES
def test_the_summary_matches_floating_point(rate):
    samples, fft_size = make_speech_like_signal(rate), audio.FFT_SIZES[rate]
    actual = compute_summary(samples, rate, Fraction(32, 125))  # eight spectra
    windows = split_windows(samples, rate, fft_size)[:56]
    centred, steps = windows - np.rint(windows.mean(axis=1, keepdims=True)), np.abs(np.diff(windows))
    bands = compute_reference_bands(samples, rate, fft_size)[:56]
    features = {
        "level": OCTAVE * np.log2(np.abs(centred).mean(axis=1)),
        "crossings": OCTAVE * np.log2(1 + np.diff(centred < 0).sum(axis=1)),
        "crest": OCTAVE * np.log2(steps.max(axis=1) / steps.mean(axis=1)),
        "loudness": OCTAVE * np.log2(bands.sum(axis=1)),
        "mfcc3": compute_reference_mfcc(samples, rate, fft_size)[:56, 2],
    }
    for name, values in features.items():
        np.testing.assert_allclose(actual[name], values.reshape(7, 8).mean(axis=1), atol=6, err_msg=name)
        mean_changes = np.abs(np.diff(values))[7:].reshape(6, 8).mean(axis=1)
        np.testing.assert_allclose(
            2 ** (actual[f"{name} change"][1:] / OCTAVE) * OCTAVE - 2, mean_changes, rtol=0.02, atol=6
        )
    loudness = features["loudness"].reshape(7, 8)
    np.testing.assert_allclose(actual["peak"], loudness.max(axis=1) - loudness.mean(axis=1), atol=6)
    np.testing.assert_allclose(actual["dip"], loudness.mean(axis=1) - loudness.min(axis=1), atol=6)
    rises = np.diff(features["loudness"], prepend=np.inf).reshape(7, 8)
    np.testing.assert_allclose(actual["rise"], rises.max(axis=1).clip(0), atol=6)


def test_sine_wave_has_higher_tonality_and_roughness_and_lower_flux_than_noise():
    whistle = compute_summary(8000 * np.sin(np.pi / 4 * np.arange(8000)) + make_noise(8000, 1))
    white_noise = compute_summary(make_noise(8000))
    assert whistle["tonality"][1] == pytest.approx(-OCTAVE, abs=10)  # half of a Hann window's lobe is in one bin
    assert whistle["roughness"][1] == pytest.approx(0, abs=10)
    assert white_noise["tonality"][1] < -4 * OCTAVE
    assert white_noise["roughness"][1] < -OCTAVE
    assert whistle["flux"][1] < white_noise["flux"][1] - 2 * OCTAVE


def test_last_loud_columns_hold_until_the_peak_decays():
    actual = compute_summary(np.r_[make_noise(3840, 8000), make_noise(40160, 1000)])
    assert (actual["last loud level"][:5] == actual["level"][0]).all()
    np.testing.assert_allclose(np.diff(actual["hush"][2:6]), -OCTAVE / 2, atol=50)
    assert np.array_equal(actual["last loud level"][8:], actual["level"][8:])


def test_missing_samples_produce_missing_frames_and_reset_the_state():
    front_end, samples = audio.cepstra(0, make_microphone(), HOP, level=False), make_speech_like_signal(8000)
    samples[1700:3200] = MISSING
    rows = compute_frames(front_end, samples)
    assert np.array_equal(np.flatnonzero((rows == MISSING).any(axis=1)), np.arange(10, 20))
    assert (rows[10:20] == MISSING).all()
    assert np.array_equal(rows[20:], compute_frames(front_end, samples[3200:]))


def test_summary_uses_present_samples_and_is_missing_without_any():
    samples = make_noise(16000)
    complete = compute_summary(samples)
    samples[5000:12000] = MISSING
    incomplete = compute_summary(samples)
    assert all(column[2] == MISSING and MISSING not in column[[0, 1, 3]] for column in incomplete.values())
    np.testing.assert_allclose(incomplete["level"][[1, 3]], complete["level"][[1, 3]], atol=20)


def test_digital_silence_is_not_missing():
    assert not compute_frames(audio.cepstra(0, make_microphone(), HOP, level=False), np.zeros(4000)).any()
    assert compute_summary(np.zeros(4000))["level"] == -2 * OCTAVE


@pytest.mark.parametrize(
    ("build_front_end", "message"),
    [
        (lambda: audio.summary(0, make_microphone(44100), HALF_SECOND), "use 8000 or 16000"),
        (lambda: audio.summary(0, make_microphone(), Fraction(60)), "at most 4.09 s"),
        (lambda: audio.cepstra(0, make_microphone(), HOP, coefficients=24), "from 1 to 23"),
        (lambda: audio.cepstra(0, make_microphone(), HOP, orders=4), "from 1 to 3"),
    ],
)
def test_invalid_front_end_parameters_raise(build_front_end, message):
    with pytest.raises(KinetabError, match=message):
        build_front_end()
