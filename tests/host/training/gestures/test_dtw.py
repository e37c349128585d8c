"""`--method dtw` from recordings to events."""

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Span
from kinetab.data.conform import conform_recording
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree
from tests.support.gestures import (
    DEFAULT_LABELS,
    GRAVITY,
    RATE,
    get_dtw_model,
    make_dataset,
    make_gesture_dataset,
    make_takes,
    score_gestures,
)


def recognise_events(model, dataset):
    return recognise_counts(model, conform_recording(dataset.recordings[0], model.sensors))


def make_clip_dataset(labels, count=3):
    """Return one recording per take, with a span that covers all of it."""
    clips = [(take, label) for label in labels for take in make_takes(label, count)]
    return DataSet(tuple(make_dataset(take, [Span(0, len(take) / RATE, label)]).recordings[0] for take, label in clips))


@pytest.mark.parametrize(
    "stroke_options", [{}, {"speed": 0.65}, {"speed": 1.5}, {"amplitude": 0.6}, {"amplitude": 2}], ids=str
)
def test_each_gesture_is_reported_once_at_any_speed_and_amplitude(stroke_options):
    scores = score_gestures(get_dtw_model(), make_gesture_dataset(1, **stroke_options))
    assert (scores["f1"], scores["clip_accuracy"]) == (1, 1)
    assert scores["median_delay"] < 0.5


@pytest.mark.parametrize(("gain", "offset"), [(0.001, 0.5), (1000, 0), (800, 30_000)])
def test_f1_is_independent_of_channel_gain_and_offset(gain, offset):
    model = kinetab.train(make_gesture_dataset(0, gain=gain, offset=offset), "dtw", templates=2)
    assert score_gestures(model, make_gesture_dataset(1, gain=gain, offset=offset))["f1"] == 1


@pytest.mark.parametrize(("labels", "count"), [(DEFAULT_LABELS, 3), (("shake",), 3), (("left",), 1)])
def test_model_without_background_reports_nothing_for_a_stationary_sensor(labels, count):
    model = kinetab.train(make_clip_dataset(labels, count), "dtw")
    assert score_gestures(model, make_gesture_dataset(1, labels=labels))["f1"] > 0.95
    rng = np.random.default_rng(0)
    for pose in [GRAVITY, [0, 0, 0], [1e6, 0, -1e6], *rng.normal(size=(5, 3))]:
        for sample_count, noise in ((1, 0), (1000, 0), (1000, 0.02)):
            counts = model.sensors[0].quantise(pose + rng.normal(0, noise, (sample_count, 3)))
            assert recognise_counts(model, [counts]) == []


def test_background_labels_produce_no_events_and_no_clip_label():
    labels = ("left", "shake", "loop", "still")
    model = kinetab.train(make_gesture_dataset(0, labels=labels), "dtw", background=["loop", "still"])
    scores = score_gestures(model, make_gesture_dataset(1, labels=labels))
    assert model.layers[0].labels == ("left", "shake")
    assert (scores["f1"], scores["clip_accuracy"]) == (1, 1)


def test_motionless_label_is_classified_in_clips():
    labels = ("left", "still")
    assert (
        score_gestures(kinetab.train(make_clip_dataset(labels), "dtw"), make_gesture_dataset(1, labels=labels))[
            "clip_accuracy"
        ]
        == 1
    )


def test_truncating_a_recording_does_not_change_earlier_events():
    values = make_gesture_dataset(1).recordings[0].signals[0].values
    all_events = recognise_events(get_dtw_model(), make_dataset(values))
    for sample_count in range(333, 1500, 211):
        early = [
            row
            for row in recognise_events(get_dtw_model(), make_dataset(values[:sample_count]))
            if row.decided < sample_count / RATE
        ]
        assert early == [row for row in all_events if row.decided < sample_count / RATE] != []


def test_model_respects_max_bytes_and_max_delay():
    labels = ("left", "shake", "loop")
    model = kinetab.train(make_gesture_dataset(0, labels=labels), "dtw", max_bytes=900, max_delay=0.15)
    rows = recognise_events(model, make_gesture_dataset(1, labels=labels))
    assert len(model.data) <= 900
    assert len(rows) == 24
    assert max(row.decided - row.end for row in rows) <= 0.15 + 1e-9


def test_size_error_reports_a_sufficient_max_bytes():
    with pytest.raises(KinetabError, match=r"requires at least \d+") as error:
        kinetab.train(make_gesture_dataset(0), "dtw", max_bytes=300)
    required_bytes = int(str(error.value).partition("at least ")[2].split()[0])
    assert len(kinetab.train(make_gesture_dataset(0), "dtw", max_bytes=required_bytes).data) <= required_bytes


def test_min_score_removes_only_events_with_lower_scores():
    rows = recognise_events(get_dtw_model(), make_gesture_dataset(1, amplitude=0.6))
    min_score = sorted(row.score for row in rows)[len(rows) // 2]
    strict = kinetab.train(make_gesture_dataset(0), "dtw", templates=2, min_score=min_score)
    assert (
        recognise_events(strict, make_gesture_dataset(1, amplitude=0.6))
        == [row for row in rows if row.score >= min_score]
        != rows
    )


@pytest.mark.parametrize("setting", [{"templates": 0}, {"frames": 2.5}, {"templates": True}], ids=str)
def test_invalid_setting_error_names_the_setting(setting):
    with pytest.raises(KinetabError, match=f"invalid {next(iter(setting))}=.*must be"):
        kinetab.train(make_gesture_dataset(0), "dtw", **setting)


def test_training_is_deterministic():
    assert kinetab.train(make_gesture_dataset(0), "dtw", templates=2).data == get_dtw_model().data


def test_all_kernel_builds_produce_identical_events(tmp_path):
    recording = make_gesture_dataset(1, repeats=3).recordings[0]
    recording.signals[0].values[200:230] = np.nan
    recording.signals[0].values[400:410] = 1e9
    assert (
        len(assert_builds_agree(get_dtw_model(), conform_recording(recording, get_dtw_model().sensors), tmp_path)) >= 7
    )


def test_held_out_magic_wand_gestures_are_recognised(real_data):
    parts = kinetab.load_dataset(real_data / "magic_wand" / "train", channels=["ax", "ay", "az"]).recordings
    model = kinetab.train(DataSet(parts[1:]), "dtw", background=["idle", "unknown"], max_bytes=4000)
    scores = score_gestures(model, DataSet(parts[:1]))
    assert min(scores["f1"], scores["clip_accuracy"]) > 0.9
