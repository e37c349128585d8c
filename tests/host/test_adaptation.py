"""Adaptation to one wearer."""

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError
from kinetab.adaptation.scorers import create_scorer
from kinetab.cli.main import main
from kinetab.frontend.base import run_stage
from kinetab.tracing import compute_stage_outputs, get_state_labels
from tests.support import ROOT
from tests.support.models import get_activity_model, make_activity_recording, transform_values, write_dataset

STORED_IMAGES = ROOT / "tests" / "releases" / "0.1.0" / "images"


def make_gentle_recording(seed, labels=None):
    """Synthetic: a wearer whose movements have a third of the usual amplitude."""
    recording = make_activity_recording(seed, labels) if labels else make_activity_recording(seed)
    return transform_values(recording, lambda values: (values - [0, 0, 1]) / 3 + [0, 0, 1])


def get_scores(model, recording):
    return kinetab.evaluate(model, DataSet((recording,)))["states"]


@pytest.mark.parametrize("name", ["crf", "hmm", "gesture-hmm"])
def test_corrected_kernel_adds_the_linear_term_to_its_scores(name):
    model, rng = kinetab.load(STORED_IMAGES / f"{name}.ktab"), np.random.default_rng(0)
    (layer,) = model.layers
    counts = [model.sensors[0].quantise(make_activity_recording(9).signals[0].values)]
    *_, rows, outputs = compute_stage_outputs(model, layer, counts)
    scorer, column_count = create_scorer(layer.stages[-2], rows.shape[1]), len(get_state_labels(layer))
    inputs = scorer.compute_inputs(rows)
    weights = rng.normal(size=(inputs.shape[1], column_count))
    weights *= 20 / (inputs @ weights).std()
    biases = rng.normal(0, 10, column_count)
    corrected = scorer.apply_correction(weights, biases)
    assert corrected.size_bytes == layer.stages[-2].size_bytes
    change = run_stage(corrected, rows)[:, :column_count].astype(float) - outputs[:, :column_count]
    expected = inputs @ weights + biases
    residual = np.diff(change - expected, axis=1)
    assert np.median(np.abs(residual)) < 0.25 * np.median(np.abs(np.diff(expected, axis=1)))


def test_command_reduces_a_wearers_errors_at_the_same_size(tmp_path, capsys):
    model, test = get_activity_model(), make_gentle_recording(8)
    model.save(tmp_path / "m.ktab")
    write_dataset(DataSet((make_gentle_recording(7),)), tmp_path / "wearer")
    assert main(["adapt", str(tmp_path / "m.ktab"), str(tmp_path / "wearer"), "-o", str(tmp_path / "new.ktab")]) == 0
    assert "adapted" in capsys.readouterr().out
    adapted = kinetab.load(tmp_path / "new.ktab")
    assert 1 - get_scores(adapted, test)["accuracy"] < (1 - get_scores(model, test)["accuracy"]) / 2
    assert adapted.layers[0].labels == model.layers[0].labels
    assert len(adapted.data) - len(model.data) < 50


def test_label_that_the_wearer_did_not_show_is_still_recognised():
    model = get_activity_model()
    result = kinetab.adapt(model, DataSet((make_gentle_recording(7, ("rest", "sway") * 2),)))
    assert result.layers["states"].is_changed
    assert get_scores(result.model, make_activity_recording(8))["by_label"]["shake"]["recall"] > 0.85


def test_wearers_takes_replace_templates_of_a_gesture_that_is_performed_differently(gestures):
    model = kinetab.train(gestures, "dtw", templates=3)
    shown, test = (
        DataSet((transform_values(each, lambda values: values * [-1, -1, 1]),)) for each in gestures.recordings[:2]
    )
    adapted = kinetab.adapt(model, shown).model
    before, after = (kinetab.evaluate(each, test)["gestures"]["f1"] for each in (model, adapted))
    assert after > 0.9 > 0.8 > before
    assert len(adapted.data) < 1.5 * len(model.data)


def test_model_is_unchanged_without_a_gain(gestures, spotter):
    assert kinetab.adapt(spotter, gestures).model is spotter


def test_data_without_the_models_labels_raises(gestures):
    with pytest.raises(KinetabError, match="none of the model's states or gestures"):
        kinetab.adapt(get_activity_model(), gestures)
