from dataclasses import replace

import pytest

import kinetab
from kinetab import DataSet, KinetabError, Span
from kinetab.compile.image import compute_image_size
from kinetab.data.conform import conform_recording
from kinetab.layered.config import read_config
from kinetab.link import connect
from kinetab.model_summary import format_model_summary, summarise_model
from kinetab.streaming.blocks import assemble_blocks
from tests.support.boards import start_emulator
from tests.support.builds import assert_builds_agree, run_host_build
from tests.support.models import mask_sensors
from tests.support.reference_models import get_reference_model
from tools.bench.synthetic.chains import CONTEXTS, build_coupled_config, generate_coupled_recording

TRAINING_SET = DataSet(tuple(generate_coupled_recording(seed, 800) for seed in range(3)))
TEST_SET = DataSet((generate_coupled_recording(10, 4000),))
SMALL_SET = DataSet((generate_coupled_recording(0, 300), generate_coupled_recording(1, 300)))


def compute_accuracies(model, dataset=TEST_SET):
    return [scores["accuracy"] for scores in kinetab.evaluate(model, dataset, clips=False).values()]


def test_both_layers_gain_from_coupling_within_their_budgets():
    independent = kinetab.train_layers(TRAINING_SET, build_coupled_config(False, max_bytes=1000))
    coupled = kinetab.train_layers(TRAINING_SET, build_coupled_config(True, max_bytes=1000))
    for coupled_accuracy, accuracy in zip(compute_accuracies(coupled), compute_accuracies(independent), strict=True):
        assert coupled_accuracy > accuracy + 0.01
    assert all(compute_image_size(coupled.sensors, [layer], coupled.step) <= 1000 for layer in coupled.layers)
    description = summarise_model(coupled)
    assert [[*layer["features"]] for layer in description["layers"]] == [["body"], ["place"]]
    assert "  coupled with context" in format_model_summary(description)


def test_every_build_gives_the_same_events(tmp_path_factory, tmp_path):
    model = get_reference_model(tmp_path_factory, "coupled")
    recording = mask_sensors(mask_sensors(generate_coupled_recording(5, 400), ["body"], 100, 200), ["place"], 160, 300)
    records = assert_builds_agree(model, conform_recording(recording, model.sensors), tmp_path)
    assert {record.layer for record in records} == {0, 1}


def test_emulated_board_gives_the_same_events_as_the_host(tmp_path_factory):
    model = get_reference_model(tmp_path_factory, "coupled")
    counts = conform_recording(generate_coupled_recording(6, 300), model.sensors)
    with start_emulator() as port, connect(port) as board:
        board.flash(model)
        records = list(board.recognise_stream(model, assemble_blocks(model, counts)))
    assert records == run_host_build(model, counts)
    assert {record.layer for record in records} == {0, 1}


def test_layer_with_a_missing_sensor_is_inferred_from_its_partner(tmp_path_factory):
    masked_set = DataSet((mask_sensors(generate_coupled_recording(5), ["place"], 0, 1500),))
    assert compute_accuracies(get_reference_model(tmp_path_factory, "coupled"), masked_set)[1] > 0.55


def test_each_layer_may_be_labelled_at_times_when_the_other_is_not():
    def remove_some_spans(recording):
        spans = [span for span in recording.spans if span.start // 200 != (span.label in CONTEXTS)]
        return replace(recording, spans=tuple(spans))

    model = kinetab.train_layers(
        DataSet(tuple(map(remove_some_spans, TRAINING_SET.recordings))), build_coupled_config(True, max_bytes=850)
    )
    assert min(compute_accuracies(model)) > 0.72


def test_rules_receive_the_labels_of_both_layers():
    config = build_coupled_config(True, max_bytes=850)
    rules = ["initiatedAt(stroll,T) :- holdsAt(walking,T), holdsAt(outdoors,T).", "terminatedAt(stroll,T)."]
    config["layers"]["alerts"] = {"rules": rules}
    events = list(kinetab.run(kinetab.train_layers(SMALL_SET, config), generate_coupled_recording(7, 600)))
    starts = {event.decided for event in events if event.label in ("walking", "outdoors")}
    strolls = {event.decided for event in events if event.label == "stroll"}
    assert len(strolls) > 2
    assert strolls <= starts


def test_coupled_layers_are_ordered_consecutively():
    layers = read_config({"layers": {"a": {"coupled_with": "c"}, "b": {}, "c": {}}}).layers
    assert [(layer.name, layer.coupled_with) for layer in layers] == [("a", "c"), ("c", None), ("b", None)]


@pytest.mark.parametrize(
    ("layer", "keys", "message"),
    [
        ("context", {"coupled_with": "activty"}, "layers.context.coupled_with: .* did you mean 'activity'"),
        ("context", {"coupled_with": "context"}, "unknown other layer 'context'"),
        ("third", {"coupled_with": "context"}, "context is already coupled with activity"),
        ("activity", {"method": "hmm"}, "only crf layers can be coupled, and activity is hmm"),
        ("context", {"unknown": True}, "VEB.*unknown.*context"),
        ("activity", {"trainer": "boost"}, "VEB.*trainer.*activity"),
        ("context", {"labels": ["indoors"]}, "its partner context: the data has one class only"),
        ("context", {"max_bytes": 300}, r"layer 'context' requires at least \d+ bytes"),
    ],
)
def test_invalid_coupling_is_rejected(layer, keys, message):
    config = build_coupled_config(True)
    config["layers"].setdefault(layer, {}).update(keys)
    with pytest.raises(KinetabError, match=message):
        kinetab.train_layers(SMALL_SET, config)


def test_too_many_label_pairs_are_rejected():
    names = [f"label{index}" for index in range(17)]
    recording = replace(
        generate_coupled_recording(0, 170),
        spans=tuple(Span(10 * index, 10 * index + 10, name) for index, name in enumerate(names)),
    )
    config = {"layers": {"a": {"labels": names[:8]}, "b": {"coupled_with": "a"}}}
    with pytest.raises(KinetabError, match=r"64 .*pairs.* 72"):
        kinetab.train_layers(DataSet((recording,)), config)
