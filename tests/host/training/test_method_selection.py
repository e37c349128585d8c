from dataclasses import replace

import pytest

import kinetab
from kinetab import DataSet
from kinetab.cli.main import main
from kinetab.training.method_selection import select_method
from tests.support.models import make_activity_dataset, make_activity_recording, write_dataset


@pytest.mark.parametrize(
    ("name", "expected"),
    [("digits", "dtw"), ("strokes_brisk", "gesture-hmm"), ("esc10", "crf"), ("shoulder_watch", "crf")],
)
def test_method_for_public_data(real_data, name, expected):
    assert select_method(kinetab.load_dataset(real_data / name / "train")).method == expected


def test_short_clips_of_states_are_not_gestures():
    dataset = DataSet(tuple(make_activity_recording(seed, seconds=2) for seed in range(4)))
    assert select_method(dataset) == ("crf", None)


def test_background_labels_imply_gestures():
    assert select_method(make_activity_dataset(), ["rest"]).method == "dtw"


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"trainer": "veb"}, "crf"), ({"trainer": "mmi"}, "gesture-hmm"), ({"orientation": "wrist"}, "dtw")],
)
def test_selected_method_accepts_the_given_settings(gestures, settings, expected):
    assert select_method(DataSet(gestures.recordings[:2]), settings=settings).method == expected


def test_command_reports_the_selected_method(gestures, tmp_path, capsys):
    recording = gestures.recordings[0]
    dataset = DataSet(
        (replace(recording, spans=tuple(replace(span, label="stroke") for span in recording.spans[::2])),)
    )
    data, output = write_dataset(dataset, tmp_path / "data"), tmp_path / "model.ktab"
    assert main(["train", str(data), "-o", str(output), "--set", "templates=1"]) == 0
    assert "using --method dtw, because the labels are gestures" in capsys.readouterr().err
    assert kinetab.load(output).layers[0].kind == "gestures"
