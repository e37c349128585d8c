import re
from dataclasses import replace

import numpy as np
import pytest

from kinetab import DataSet, Model, Recording, Signal, Span, evaluate
from kinetab.compile.image import compile_image
from kinetab.layered import add_model_label_files, resolve_layer_labels, train_layers, trainer
from kinetab.layered.labels import select_labels
from tests.support.models import transform_values

PRESENCE = {"sensors": ["values"], "labels": ["in", "out"], "max_bytes": 600}
WORK = {"method": "rules", "labels": ["At work"], "sensors": ["light"]}


@pytest.fixture(scope="module")
def learned_model(room_dataset):
    return train_layers(room_dataset, {"layers": {"work": WORK, "presence": PRESENCE}})


def test_learned_rules_combine_a_lower_layer_and_a_threshold(learned_model, room_test_set):
    rules = "\n".join(learned_model.layers[1].notes["rules"])
    assert "initiatedAt(at_work,T)" in rules
    assert '"light ' in rules
    assert "(in," in rules or "(out," in rules
    assert evaluate(learned_model, room_test_set, clips=False)["work"]["f1"] > 0.88


def test_learned_rules_pasted_into_the_configuration_give_the_same_tables(learned_model, room_dataset):
    written = {**WORK, "rules": learned_model.layers[1].notes["rules"]}
    model = train_layers(room_dataset, {"layers": {"presence": PRESENCE, "work": written}})
    assert compile_image(model.sensors, model.layers) == compile_image(learned_model.sensors, learned_model.layers)


def test_rules_are_learned_from_out_of_fold_output(learned_model, room_dataset, monkeypatch):
    fit_layer, learn_fluent = trainer.LayeredTrainer.fit_layer, trainer.learn_fluent
    training_subjects, observed_subjects = {}, []

    def record_training_subjects(self, config, recordings):
        layer = fit_layer(self, config, recordings)
        training_subjects[layer] = {recording.subject for recording in recordings}
        return layer

    def assert_subjects_are_held_out(scope, label, folds, seed):
        for fold in folds:
            subjects = [recording.subject for recording in fold.recordings]
            assert training_subjects[fold.layers[0]].isdisjoint(subjects)
            observed_subjects.extend(subjects)
        return learn_fluent(scope, label, folds, seed)

    monkeypatch.setattr(trainer.LayeredTrainer, "fit_layer", record_training_subjects)
    monkeypatch.setattr(trainer, "learn_fluent", assert_subjects_are_held_out)
    assert train_layers(room_dataset, {"layers": {"presence": PRESENCE, "work": WORK}}).data == learned_model.data
    assert sorted(observed_subjects) == [recording.subject for recording in room_dataset.recordings]


def test_rules_are_learned_from_lower_rules_or_from_thresholds_alone(room_dataset, room_test_set):
    lamp = {"rules": 'initiatedAt(lit,T) :- holdsAt("light > 100",T). terminatedAt(lit,T).'}
    for layers in (
        {"lamp": lamp, "work": {**WORK, "sensors": ["values"]}},
        {"work": {**WORK, "sensors": ["values", "light"]}},
    ):
        assert evaluate(train_layers(room_dataset, {"layers": layers}), room_test_set, clips=False)["work"]["f1"] > 0.93


def test_threshold_lies_in_the_middle_of_a_gap_between_clusters(room_dataset):
    rules = "".join(
        train_layers(room_dataset, {"layers": {"work": {**WORK, "sensors": ["values", "light"]}}})
        .layers[0]
        .notes["rules"]
    )
    thresholds = [float(threshold) for threshold in re.findall(r'"light [<>]=? ([\d.]+)"', rules)]
    assert thresholds
    assert all(100 <= threshold <= 240 for threshold in thresholds)


def test_label_file_is_used_in_training_and_in_scoring(room_dataset, tmp_path):
    directory = tmp_path / "train"
    rows = [
        f"{recording.name},{span.start},{span.end},busy"
        for recording in select_labels(room_dataset, ["At work"]).recordings
        for span in recording.spans
    ]
    directory.mkdir()
    (tmp_path / "work_train.csv").write_text("\n".join(["recording,start,end,label", *rows]))
    presence_set = select_labels(room_dataset, ["in", "out"])
    config = {
        "layers": {"presence": {"max_bytes": 600}, "work": {"method": "rules", "label_file": "../work_{dataset}.csv"}}
    }
    assert [layer.labels for layer in resolve_layer_labels(presence_set, config, directory)[1].layers] == [
        ("in", "out"),
        ("busy",),
    ]
    model = train_layers(presence_set, config, data_folder=directory)
    assert evaluate(model, add_model_label_files(presence_set, model, directory), clips=False)["work"]["f1"] > 0.88


def test_single_recording_is_split_by_time(room_dataset, room_test_set):
    single_recording_set = DataSet((replace(room_dataset.recordings[0], subject=None),))
    model = train_layers(single_recording_set, {"layers": {"presence": PRESENCE, "work": WORK}})
    assert evaluate(model, room_test_set, clips=False)["work"]["f1"] > 0.85


def test_label_of_a_lower_layer_is_copied_with_its_timing(room_dataset, room_test_set):
    layers = {"presence": PRESENCE, "copy": {"method": "rules", "labels": ["in"], "sensors": ["light"]}}
    scores = evaluate(train_layers(room_dataset, {"layers": layers}), room_test_set, clips=False)
    assert scores["copy"]["f1"] == scores["presence"]["by_label"]["in"]["f1"] > 0.9


def test_editing_a_written_rule_retrains_nothing_else(room_dataset, monkeypatch):
    def create_config(threshold):
        rules = f'holdsAt(lit,T) :- holdsAt("light > {threshold}",T).'
        return {"layers": {"presence": PRESENCE, "work": {**WORK, "rules": rules}}}

    previous_model, expected = (train_layers(room_dataset, create_config(threshold)) for threshold in (100, 200))
    monkeypatch.delattr(trainer.ModelTrainer, "fit_layer")
    monkeypatch.delattr(trainer, "learn_fluent")
    assert train_layers(room_dataset, create_config(200), reuse=previous_model).data == expected.data


@pytest.fixture(scope="module")
def presence_model(room_dataset):
    return train_layers(room_dataset, {"layers": {"presence": PRESENCE}})


@pytest.mark.parametrize("change", ["seed", "key", "spans", "samples", "subject", "tables"])
def test_layer_is_not_reused_after_a_change(room_dataset, presence_model, change, monkeypatch):
    config = {"layers": {"presence": PRESENCE}}
    previous_model, (first, *others) = presence_model, room_dataset.recordings
    match change:
        case "seed":
            config["seed"] = 1
        case "key":
            config["layers"] = {"presence": {**PRESENCE, "max_delay": 2}}
        case "spans":
            first = replace(first, spans=first.spans[1:])
        case "samples":
            first = transform_values(first, lambda values: values[::-1])
        case "subject":
            first = replace(first, subject=others[0].subject)
        case "tables":
            layer = replace(previous_model.layers[0], labels=("out", "in"))
            sensors, step, provenance = previous_model.sensors, previous_model.step, previous_model.provenance
            previous_model = Model(compile_image(sensors, [layer], step, provenance))
    monkeypatch.delattr(trainer.ModelTrainer, "fit_layer")
    assert train_layers(room_dataset, {"layers": {"presence": PRESENCE}}, reuse=presence_model) == presence_model
    with pytest.raises(AttributeError, match="fit_layer"):
        train_layers(DataSet((first, *others)), config, reuse=previous_model)


def generate_presses(seed, get_spans):
    """Return 2,500 s, which is more than one episode, of presses at random times. `get_spans` labels them."""
    times = np.cumsum(np.random.default_rng(seed).choice([3, 4, 40, 60], 60)).tolist()
    values = np.zeros((2500, 1), np.float32)
    values[times] = 1
    return Recording(f"presses{seed}", (Signal("button", ("x",), ("",), 1.0, values),), tuple(get_spans(times)))


def get_toggle_spans(times):
    return [Span(start, end, "on") for start, end in zip(times[::2], times[1::2], strict=True)]


def get_burst_spans(times):
    press_counts = np.convolve(np.isin(np.arange(2500), times), np.ones(10))[:2500]
    return [Span(time, time + 1, "on") for time in np.flatnonzero(press_counts >= 2).tolist()]


@pytest.mark.parametrize(
    ("get_spans", "expected_rule"),
    [
        (get_toggle_spans, "initiatedAt(on,T) :- happensAt(press,T), not holdsAt(on,T)."),
        (get_burst_spans, 'initiatedAt(on,T) :- happenedAtLeast(press,2,"10 s",T).'),
    ],
)
def test_toggle_and_counter_are_learned(get_spans, expected_rule):
    layers = {
        "button": {"rules": 'happensAt(press,T) :- happensAt("x > 0.5",T).'},
        "top": {"method": "rules", "labels": ["on"], "sensors": []},
    }
    model = train_layers(DataSet(tuple(generate_presses(seed, get_spans) for seed in range(2))), {"layers": layers})
    assert model.layers[1].notes["rules"][0] == expected_rule
    assert evaluate(model, DataSet((generate_presses(5, get_spans),)), clips=False)["top"]["f1"] == 1
