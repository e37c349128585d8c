from dataclasses import replace

import pytest

import kinetab
from kinetab import DataSet, KinetabError
from kinetab.cli.main import main
from tests.support.models import get_activity_model, write_dataset


@pytest.fixture(scope="module")
def validation_set(gestures):
    """Gestures of varying strength. The weakest one of each recording has no span, so it is a false alarm."""
    recordings = []
    for recording in gestures.recordings[:2]:
        (signal,), values = recording.signals, recording.signals[0].values.copy()
        first_span = recording.spans[0]
        rows = slice(round(first_span.start * signal.rate), round(first_span.end * signal.rate))
        values[rows, 1] += 0.5 * values[rows, 0][::-1] ** 2
        recordings.append(replace(recording, signals=(replace(signal, values=values),), spans=recording.spans[1:]))
    return DataSet(tuple(recordings))


def evaluate_layer(model, dataset):
    return kinetab.evaluate(model, dataset, clips=False)["gestures"]


@pytest.mark.parametrize("settings", [{"method": "dtw", "templates": 1}, {"method": "gesture-hmm", "rounds": 2}])
def test_min_score_filters_events_and_is_reversible(gestures, settings):
    model = kinetab.tune(kinetab.train(gestures, max_bytes=2500, **settings), min_score=0).model
    events = list(kinetab.run(model, gestures.recordings[0]))
    min_score = max(event.score for event in events)
    tuned = kinetab.tune(model, min_score=min_score).model
    expected = [event for event in events if event.score >= min_score]
    assert list(kinetab.run(tuned, gestures.recordings[0])) == expected != events
    assert kinetab.tune(tuned, min_score=0).model.data == model.data


def test_threshold_is_the_lowest_that_meets_the_limit(spotter, validation_set):
    result = kinetab.tune(spotter, validation_set, max_false_alarms=60)
    scores = evaluate_layer(result.model, validation_set)
    assert scores["false_alarms_per_hour"] <= 60
    lower_model = kinetab.tune(spotter, min_score=result.min_score - 0.001).model
    assert evaluate_layer(lower_model, validation_set)["false_alarms_per_hour"] > 60
    (row,) = [line.split() for line in result.lines() if line.startswith("* 0")]
    assert row[2:4] == [f"{scores['recall']:.3f}", str(scores["false_alarms"])]


@pytest.mark.parametrize(("max_false_alarms", "is_too_short"), [(60, True), (200, False)])
def test_warning_if_the_data_is_too_short_for_the_limit(
    spotter, validation_set, caplog, max_false_alarms, is_too_short
):
    kinetab.tune(spotter, validation_set, max_false_alarms=max_false_alarms)  # 62 s confirm 174 per hour at best
    assert ("at least 179.7 s are needed" in caplog.text) == ("too short" in caplog.text) == is_too_short


def test_warning_for_the_training_data(spotter, gestures, caplog):
    kinetab.tune(spotter, gestures, max_false_alarms=1000)
    assert "training data" in caplog.text


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({}, "either max_false_alarms or min_score"),
        ({"max_false_alarms": 1}, "requires a data set"),
        ({"min_score": 2}, "invalid min_score=2"),
        ({"min_score": 0.5, "layer": "gesture"}, "did you mean 'gestures'"),
    ],
)
def test_invalid_arguments_are_rejected(spotter, keywords, message):
    with pytest.raises(KinetabError, match=message):
        kinetab.tune(spotter, **keywords)


def test_model_without_gestures_is_rejected():
    with pytest.raises(KinetabError, match="no gestures layer"):
        kinetab.tune(get_activity_model(), min_score=0.5)


def test_command_writes_the_tuned_model(spotter, validation_set, tmp_path, capsys):
    spotter.save(path := str(tmp_path / "model.ktab"))
    data = str(write_dataset(validation_set, tmp_path / "data"))
    assert main(["tune", path, data, "--max-false-alarms", "60", "-o", path]) == 0
    output, messages = capsys.readouterr()
    assert "false alarms" in output
    assert "too short to confirm --max-false-alarms 60" in messages
    assert evaluate_layer(kinetab.load(path), kinetab.load_dataset(data))["false_alarms_per_hour"] <= 60


def test_background_without_labels_sets_the_threshold(spotter, validation_set, tmp_path, caplog):
    directory = write_dataset(validation_set, tmp_path)
    (directory / "labels.csv").unlink()
    model = kinetab.tune(spotter, directory, max_false_alarms=200).model
    assert sum(len(list(kinetab.run(model, path))) for path in directory.iterdir()) <= 3  # in 62 s
    assert "recall is unknown" in caplog.text
