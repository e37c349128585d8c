"""One new module adds a method, and its settings, to the API, the command line, TOML and search."""

import sys

import pytest

import kinetab
from kinetab import KinetabError
from kinetab.cli.main import main
from kinetab.training import registry, states
from tests.support.models import make_activity_dataset, write_dataset

METHOD_MODULE = """
from dataclasses import replace

from pydantic import Field

from kinetab.training.registry import MethodSpec, get_method
from kinetab.training.settings import MethodSettings


class TaggedSettings(MethodSettings):
    tag: int = Field(1, ge=1, le=9, description="stored in the notes")


def fit_layer(task):
    hmm = get_method("hmm")
    layer = hmm.fit_layer(replace(task, settings=hmm.parse_settings({"states": 1, "components": 1})))
    return replace(layer, notes={**layer.notes, "tag": task.settings.tag})


METHOD = MethodSpec(
    name="tagged",
    kind="states",
    summary="an HMM with a tag",
    settings_type=TaggedSettings,
    fit_layer=fit_layer,
    search_settings=({"tag": 7},),
)
"""
DATASET = make_activity_dataset(range(2))


@pytest.fixture
def tagged_method(tmp_path, monkeypatch):
    (tmp_path / "tagged.py").write_text(METHOD_MODULE)
    monkeypatch.setattr(states, "__path__", [*states.__path__, str(tmp_path)])
    monkeypatch.setattr(registry, "_methods_by_name", {})
    yield
    del sys.modules["kinetab.training.states.tagged"]


@pytest.mark.usefixtures("tagged_method")
def test_new_method_is_available_in_the_api():
    assert kinetab.train(DATASET, "tagged").layers[0].notes["tag"] == 1
    model = kinetab.train(DATASET, "tagged", tag=2)
    assert model.layers[0].notes["tag"] == 2
    assert model.provenance.settings == {"method": "tagged", "tag": 2}
    with pytest.raises(KinetabError, match="must be less than or equal to 9") as error:
        kinetab.train(DATASET, "tagged", tag=10)
    assert (error.value.parameter, error.value.value) == ("tag", 10)


@pytest.mark.usefixtures("tagged_method")
def test_new_method_is_available_on_the_command_line(tmp_path, capsys):
    data, output = str(write_dataset(DATASET, tmp_path / "data")), str(tmp_path / "model.ktab")
    assert main(["train", data, "-o", output, "--method", "tagged", "--set", "tag=3"]) == 0
    assert kinetab.load(output).layers[0].notes["tag"] == 3
    with pytest.raises(SystemExit, match="0"):
        main(["train", "--list-methods"])
    assert "tagged (states): an HMM with a tag\n  tag " in capsys.readouterr().out


@pytest.mark.usefixtures("tagged_method")
def test_new_method_is_available_in_toml(tmp_path):
    config = tmp_path / "kinetab.toml"
    config.write_text("[layers.activity]\nmethod = 'tagged'\ntag = 4")
    model = kinetab.train_layers(DATASET, config)
    assert model.layers[0].notes["tag"] == 4
    assert model.provenance.settings["layers"] == {"activity": {"method": "tagged", "tag": 4}}


@pytest.mark.usefixtures("tagged_method")
def test_new_method_competes_in_a_search(monkeypatch):
    monkeypatch.setattr("kinetab.searching.SIZE_FACTORS", ())
    result = kinetab.search(DATASET, folds=2, jobs=1, max_bytes=2000)
    trials = [trial for trial in result.trials if trial.candidate.method == "tagged"]
    assert [trial.model.layers[0].notes["tag"] for trial in trials] == [1, 7]


@pytest.mark.parametrize("method", list(registry.iter_methods()), ids=lambda method: method.name)
def test_search_settings_are_valid_and_differ_from_the_defaults(method):
    for settings in method.search_settings:
        assert method.parse_settings(settings).model_dump() != method.settings_type().model_dump()
