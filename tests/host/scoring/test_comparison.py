"""Comparison of models, and scores that would mislead."""

import json
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import bootstrap

import kinetab
from kinetab import DataSet, KinetabError, Span
from kinetab.cli.main import main
from kinetab.comparison import estimate_difference
from kinetab.scoring.layers import LayerScore
from kinetab.scoring.states import FluentScore, SampleTimes
from tests.support.models import get_activity_model, make_activity_dataset, make_activity_recording, write_dataset


def test_interval_matches_scipy_paired_bootstrap():
    rng = np.random.default_rng(0)
    totals = rng.integers(500, 2000, 12)
    correct = [rng.binomial(totals, rng.uniform(low, 0.9, 12)) for low in (0.5, 0.7)]
    scores = [[LayerScore(get_activity_model().layers[0]) for _ in totals] for _ in correct]
    for model_scores, model_correct in zip(scores, correct, strict=True):
        for score, hits, total in zip(model_scores, model_correct, totals, strict=True):
            score.stream.confusion = Counter({("a", "a"): hits, ("a", "b"): total - hits})

    def compute_difference(first, second, total):
        return (second.sum() - first.sum()) / total.sum()

    expected = bootstrap(
        (*correct, totals), compute_difference, paired=True, method="percentile", rng=rng, n_resamples=4000
    )
    difference = estimate_difference(*scores)
    assert difference["value"] == pytest.approx(compute_difference(*correct, totals))
    assert difference["interval"] == pytest.approx(list(expected.confidence_interval), abs=0.006)
    assert estimate_difference(scores[0][:2], scores[1][:2])["interval"] is None


def test_command_sets_models_side_by_side(tmp_path, capsys):
    dataset = DataSet(tuple(map(make_activity_recording, (7, 8, 9))))
    write_dataset(dataset, tmp_path / "data")
    models = {"a.ktab": get_activity_model(), "b.ktab": kinetab.train(make_activity_dataset(), "hmm", max_bytes=2000)}
    for name, model in models.items():
        model.save(tmp_path / name)
    command = ["evaluate", *(str(tmp_path / name) for name in (*models, "data"))]
    assert main([*command, "--json"]) == 0
    first, second = json.loads(capsys.readouterr().out)["models"].values()
    assert [first["bytes"], second["bytes"]] == [len(model.data) for model in models.values()]
    first, second = first["layers"]["states"], second["layers"]["states"]
    assert second["difference"]["value"] == pytest.approx(second["accuracy"] - first["accuracy"])
    assert main(command) == 0
    assert "95% interval" in capsys.readouterr().out


def test_training_data_is_reported_despite_other_names_and_channels(caplog):
    training = make_activity_dataset().recordings[0]
    (signal,) = training.signals
    values = np.column_stack([np.arange(len(signal.values), dtype=np.float32) % 7, signal.values])
    wider = replace(signal, channels=("extra", *signal.channels), units=("", *signal.units), values=values)
    new = make_activity_recording(9)
    assert "is_training_data" not in kinetab.evaluate(get_activity_model(), DataSet((new,)))["states"]
    assert "training data" not in caplog.text
    mixed = DataSet((new, replace(training, name="copy", signals=(wider,))))
    assert kinetab.evaluate(get_activity_model(), mixed)["states"]["is_training_data"]
    assert "contains training data (copy)" in caplog.text


def test_label_in_another_case_raises():
    recording = make_activity_recording(9)
    spans = tuple(replace(span, label=span.label.upper()) for span in recording.spans)
    with pytest.raises(KinetabError, match="which the model spells"):
        kinetab.evaluate(get_activity_model(), DataSet((replace(recording, spans=spans),)))


def test_gesture_without_truth_has_false_alarms_but_no_score(gestures, spotter, tmp_path):
    unlabelled = DataSet((replace(gestures.recordings[0], spans=()),))
    scores = kinetab.write_report(spotter, unlabelled, tmp_path / "report.html")["gestures"]
    assert (scores["f1"], scores["by_label"]["wave"]["recall"], scores["false_alarms"]) == (None, None, 10)


def test_fluent_without_truth_does_not_lower_the_total():
    score = FluentScore(["annotated", "other"])
    events = [kinetab.Event(0, 5, label, "rules", 1, 0) for label in score.labels]
    score.add_recording(events, [Span(0, 5, "annotated")], SampleTimes(0, 1, 10))
    assert (score.summarise()["f1"], score.summarise_by_label()["other"]["f1"]) == (1, None)
