"""Orientation, noise, loose labels and default thresholds, through both gesture methods."""

import logging
from copy import replace

import numpy as np
import pytest
import soundfile

import kinetab
from kinetab import DataSet, KinetabError, Recording, Signal, Span
from kinetab.log import reset_warnings
from kinetab.training.augmentation import WRIST_SIGNS, sample_orientations
from kinetab.training.gestures.examples import collect_examples
from kinetab.training.gestures.settings import GestureSettings
from kinetab.training.sensor_scaling import fit_sensors
from kinetab.training.task import LayerTask
from kinetab.training.trainer import quantise_recording
from tests.support.gestures import GRAVITY, RATE, make_dataset, make_gesture_dataset, make_stroke, score_gestures

METHODS = [("dtw", {"templates": 1}), ("gesture-hmm", {"rounds": 10, "max_bytes": 4000})]


def transform_dataset(dataset, matrix):
    (recording,) = dataset.recordings
    return make_dataset(recording.signals[0].values @ matrix, recording.spans)


def collect_from_dataset(dataset, noise=None):
    sensors = fit_sensors(dataset)
    recordings = tuple(quantise_recording(recording, sensors) for recording in dataset.recordings)
    return collect_examples(
        LayerTask("g", recordings, sensors, (0,), dataset.labels, settings=GestureSettings()), noise
    )


def make_padded_word():
    """Return a clip of 3 s that is labelled throughout, with a tone from 1.2 to 1.7 s and a click at 0.2 s."""
    samples = np.random.default_rng(0).normal(0, 0.001, 24_000)
    samples[9600:13_600] += 0.3 * np.sin(np.arange(4000))
    samples[1600:1620] += 0.2
    signal = Signal("audio", ("audio",), ("",), 8000, samples[:, None].astype(np.float32))
    return DataSet((Recording("word", (signal,), (Span(0, 3, "word"),)),))


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_wrist_model_recognises_gestures_in_all_four_orientations(method, settings):
    labels = ("left", "loop", "shake")
    model = kinetab.train(make_gesture_dataset(0, labels=labels), method, orientation="wrist", **settings)
    for signs in WRIST_SIGNS:
        assert (
            score_gestures(model, transform_dataset(make_gesture_dataset(1, labels=labels), np.diag(signs)))["f1"] > 0.9
        )


def test_any_model_recognises_gestures_in_random_orientations():
    labels = ("lift", "loop")
    model = kinetab.train(make_gesture_dataset(0, labels=labels), "dtw", orientation="any", templates=2)
    for rotation in sample_orientations(np.random.default_rng(0), "any", 3):
        assert score_gestures(model, transform_dataset(make_gesture_dataset(1, labels=labels), rotation))["f1"] > 0.9


def test_span_with_ten_repetitions_is_split():
    rng = np.random.default_rng(0)
    strokes = [np.vstack([rng.normal(0, 0.01, (RATE, 3)), make_stroke(rng, "shake")]) for _ in range(10)]
    ends = np.cumsum([len(stroke) for stroke in strokes]) / RATE
    examples = collect_from_dataset(make_dataset(np.vstack(strokes) + GRAVITY, [Span(0, ends[-1], "shake")]))
    np.testing.assert_allclose(examples.table["span"][:, 1], ends, atol=0.15)


def test_span_far_longer_than_the_others_raises():
    values = np.sin(np.arange(20 * RATE)[:, None] * [0.1, 0.2, 0.3])
    spans = [Span(0, 1, "wave"), Span(1, 2, "wave"), Span(2, 12, "wave")]
    with pytest.raises(KinetabError, match="at 2 s in strokes lasts 10 times as long"):
        kinetab.train(make_dataset(values, spans), "dtw")


def test_silence_is_trimmed_from_a_word_and_becomes_background():
    examples = collect_from_dataset(make_padded_word())
    np.testing.assert_allclose(examples.table["span"], [[1.2, 1.7]], atol=0.1)
    assert examples.background_seconds > 2.2


def test_noise_at_another_rate_is_resampled(tmp_path):
    soundfile.write(tmp_path / "fan.wav", 0.2 * np.sin(2 * np.pi * 500 * np.arange(88_200) / 44_100), 44_100)
    examples = collect_from_dataset(make_padded_word(), tmp_path)
    (noise,) = examples.get_counts(*examples.noise[0])
    assert len(noise) == pytest.approx(16_000, abs=10)
    assert np.abs(np.fft.rfft(noise[:8000, 0])).argmax() == 500


def test_noise_for_a_motion_layer_raises(tmp_path):
    with pytest.raises(KinetabError, match="applies to audio"):
        kinetab.train(make_gesture_dataset(0), "dtw", noise=tmp_path)


@pytest.mark.parametrize(("method", "settings"), METHODS)
def test_channel_that_was_constant_in_training_is_ignored_with_a_warning(method, settings, caplog):
    def add_channel(dataset, amplitude):
        (recording,) = dataset.recordings
        values = recording.signals[0].values
        extra = amplitude * np.sin(np.arange(len(values), dtype=np.float32))[:, None]
        signal = Signal("motion", ("ax", "ay", "az", "flex"), ("",) * 4, RATE, np.hstack([values, extra]))
        return DataSet((replace(recording, signals=(signal,)),))

    reset_warnings()
    model = kinetab.train(add_channel(make_gesture_dataset(0), 0), method, **settings)
    assert "channel flex never changes" in caplog.text
    assert score_gestures(model, add_channel(make_gesture_dataset(1), 1))["f1"] > 0.9


def test_default_threshold_suppresses_false_alarms_in_unseen_background(caplog):
    def make_background(seed):
        """Return 12 minutes in which the gesture occurs weakly, under noise."""
        rng = np.random.default_rng(seed)
        weak = [make_stroke(rng, "left", amplitude=rng.uniform(0, 0.9)) for _ in range(720)]
        values = np.vstack(weak)
        return make_dataset(values + rng.normal(0, 0.4, values.shape) + GRAVITY).recordings

    dataset = DataSet(make_gesture_dataset(0, labels=("left",)).recordings + make_background(0))
    with caplog.at_level(logging.INFO, "kinetab"):
        models = [kinetab.train(dataset, "dtw", templates=1, min_score=value) for value in (0, None)]
    assert " of background that training did not use" in caplog.text
    unseen = DataSet(make_gesture_dataset(1, labels=("left",)).recordings + make_background(1))
    unlimited, default = (score_gestures(model, unseen) for model in models)
    assert default["false_alarms"] < unlimited["false_alarms"]
    assert default["recall"] >= 0.75
