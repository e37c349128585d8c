"""`gesture-hmm` from recordings to events, on synthetic strokes."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Recording, Signal, Span
from kinetab.data.conform import conform_recording
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree
from tests.support.gestures import RATE, make_gesture_dataset, score_gestures


def train_model(dataset, **options):
    return kinetab.train(dataset, "gesture-hmm", **{"rounds": 10, "max_bytes": 4000, **options})


@cache
def get_trained_model(trainer="mmi"):
    return train_model(make_gesture_dataset(0), trainer=trainer)


def replace_recording(dataset, values=None, spans=None):
    (recording,) = dataset.recordings
    signals = recording.signals if values is None else (replace(recording.signals[0], values=values),)
    return DataSet((replace(recording, signals=signals, spans=recording.spans if spans is None else spans),))


@pytest.mark.parametrize("trainer", ["mmi", "baum-welch"])
def test_each_gesture_is_reported_once_within_the_delay_and_size_limits(trainer):
    result = score_gestures(get_trained_model(trainer), make_gesture_dataset(1))
    assert (result["f1"], result["clip_accuracy"]) == (1, 1)
    assert result["median_delay"] < 0.25
    assert len(get_trained_model(trainer).data) <= 4000


@pytest.mark.parametrize("trainer", ["mmi", "baum-welch"])
def test_all_kernel_builds_produce_identical_events(trainer, tmp_path):
    model = get_trained_model(trainer)
    (counts,) = conform_recording(make_gesture_dataset(2, repeats=2).recordings[0], model.sensors)
    counts[100:110, 1], counts[200:204], counts[-30:-20], counts[-20:] = -32768, -32768, 32767, -32767
    assert len(assert_builds_agree(model, [counts], tmp_path)) >= 4


@pytest.mark.parametrize(("gain", "offset"), [(1e-3, 0.5), (1000, 0), (500, 30000)])
def test_f1_is_independent_of_channel_gain_and_offset(gain, offset):
    model = train_model(make_gesture_dataset(0, gain=gain, offset=offset))
    assert score_gestures(model, make_gesture_dataset(1, gain=gain, offset=offset))["f1"] > 0.95


def test_three_examples_of_one_label_are_sufficient():
    model = train_model(make_gesture_dataset(0, repeats=3, labels=("shake",)))
    assert score_gestures(model, make_gesture_dataset(1, labels=("shake",)))["f1"] == 1


def test_background_label_produces_no_events_and_no_clip_label():
    result = score_gestures(train_model(make_gesture_dataset(0), background=["right"]), make_gesture_dataset(1))
    assert result["f1"] == 1
    assert result["confusion"]["(none)"] == {"(none)": 8}


def test_model_without_background_reports_nothing_for_a_stationary_sensor():
    (recording,) = make_gesture_dataset(0).recordings
    clips = [recording.signals[0].values[round(span.start * RATE) : round(span.end * RATE)] for span in recording.spans]
    edges = np.cumsum([0, *map(len, clips)]) / RATE
    spans = tuple(Span(*edges[index : index + 2], span.label) for index, span in enumerate(recording.spans))
    model = train_model(replace_recording(make_gesture_dataset(0), np.concatenate(clips), spans))
    assert score_gestures(model, make_gesture_dataset(1))["clip_accuracy"] == 1
    for pose in np.vstack([np.eye(3), -np.eye(3), np.zeros(3)]):
        for sample_count in 1, 3000:
            assert recognise_counts(model, [model.sensors[0].quantise(np.tile(pose, (sample_count, 1)))]) == []


def test_training_is_deterministic_for_a_seed():
    first, repeated, other = (train_model(make_gesture_dataset(0), rounds=1, seed=seed).data for seed in (1, 1, 2))
    assert first == repeated != other


def test_training_tolerates_missing_samples():
    values = make_gesture_dataset(0).recordings[0].signals[0].values
    values[::37, 0] = values[500:520] = np.nan
    assert (
        score_gestures(train_model(replace_recording(make_gesture_dataset(0), values)), make_gesture_dataset(1))["f1"]
        > 0.95
    )


def test_label_with_one_example_raises():
    dataset = make_gesture_dataset(0)
    spans = dataset.recordings[0].spans
    with pytest.raises(KinetabError, match="'wave' has 1 of the 2 examples"):
        train_model(replace_recording(dataset, spans=(*spans, Span(0, 0.5, "wave"))))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_bytes": 200}, r"requires at least \d+"),
        ({"trainer": "mmj"}, "did you mean 'mmi'"),
        ({"states": 0}, "invalid states=0"),
    ],
)
def test_invalid_settings_raise(options, message):
    with pytest.raises(KinetabError, match=message):
        train_model(make_gesture_dataset(0), **options)


def test_adjacent_words_are_recognised_in_audio():
    def make_sweep_dataset(seed):
        rng, time = np.random.default_rng(seed), np.arange(3200) / 8000
        sweeps = {"up": (400, 2500), "down": (1600, -2500), "flat": (900, 0)}
        labels = rng.permutation(list(sweeps) * 5).tolist()
        phases = [(sweeps[label][0] + sweeps[label][1] * time / 2) * time * rng.uniform(0.95, 1.05) for label in labels]
        sound = 0.3 * np.sin(2 * np.pi * np.concatenate(phases)) + rng.normal(0, 0.01, 3200 * len(labels))
        signal = Signal("audio", ("audio",), ("",), 8000, sound[:, None].astype(np.float32))
        spans = tuple(Span(0.4 * index, 0.4 * (index + 1), label) for index, label in enumerate(labels))
        return DataSet((Recording("words", (signal,), spans),))

    result = score_gestures(train_model(make_sweep_dataset(0), rounds=6, max_bytes=5000), make_sweep_dataset(1))
    assert result["clip_accuracy"] == 1
    assert result["f1"] > 0.85
