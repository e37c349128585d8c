"""A defect that would give a wrong model or result stops the work, and `ignore` or the proposed option continues it."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

import kinetab
from kinetab.cli.main import main
from kinetab.contract import Channel, Sensor
from kinetab.data import DataSet, Recording, Signal, Span, load_dataset, load_recording
from kinetab.data.conform import conform_recording
from kinetab.data.findings import FindingsError
from kinetab.data.inspection.integrity import check_dataset
from kinetab.data.writing import add_take

AXES = ("ax", "ay", "az")
SPANS = tuple(Span(2 * index, 2 * index + 2, ("rest", "shake")[index % 2]) for index in range(6))
IS_SHAKING = np.arange(600) // 100 % 2


def generate_values(seed):
    return np.float32(np.random.default_rng(seed).normal(0, 0.02, (600, 3)) * (1 + 9 * IS_SHAKING[:, None]) + [0, 0, 1])


def create_recording(seed, values=None, channels=AXES, unit="g", rate=50, **changes):
    values = generate_values(seed) if values is None else np.float32(values)
    units = tuple(unit * (name in AXES) for name in channels)
    return replace(
        Recording(f"r{seed}", (Signal("motion", channels, units, rate, values),), SPANS, f"s{seed}"), **changes
    )


def get_error_kinds(action):
    with pytest.raises(FindingsError) as error:
        action()
    return {finding.kind for finding in error.value.findings}


def add_label_code(seed):
    return create_recording(seed, np.column_stack([generate_values(seed), IS_SHAKING]), (*AXES, "mode"))


DEFECTS = {
    "duplicates": [create_recording(0), create_recording(1, generate_values(0))],
    "subject_spelling": [create_recording(0), create_recording(1, subject="S0")],
    "misspelt_label": [create_recording(0), create_recording(1, spans=(Span(0, 2, "Rest"),))],
    "overlapping_labels": [create_recording(0, spans=(*SPANS, Span(1, 4, "rest")))],
    "empty_class": [create_recording(0, np.where(IS_SHAKING[:, None], np.nan, generate_values(0)))],
    "label_leak": [add_label_code(0), add_label_code(1)],
    "label_time_unit": [create_recording(0, spans=(Span(0, 0.1, "rest"), Span(0.1, 0.2, "shake")))],
    "mixed_units": [create_recording(0, unit=""), create_recording(1, generate_values(1) * 9.8, unit="")],
}


@pytest.mark.parametrize("kind", DEFECTS)
def test_defect_stops_training_unless_its_kind_is_ignored(kind):
    dataset = DataSet(tuple(DEFECTS[kind]))
    assert get_error_kinds(lambda: kinetab.train(dataset)) == {kind}
    check_dataset(dataset, [dataset.labels], ignore=kind)


def test_label_leak_remedy_selects_the_other_channels(get_remedies):
    dataset = DataSet(tuple(DEFECTS["label_leak"]))
    assert get_remedies(lambda: kinetab.train(dataset), "mode repeats the label")[0] == {"channels": "ax,ay,az"}


def test_cross_validation_stops_on_a_copy_that_no_fold_contains_twice():
    assert get_error_kinds(lambda: kinetab.cross_validate(DataSet(tuple(DEFECTS["duplicates"])))) == {"duplicates"}


def test_long_whole_file_examples_stop_only_gesture_methods():
    dataset = DataSet(tuple(create_recording(seed, spans=(Span(0, 12, label),)) for seed, label in enumerate("ab")))
    assert get_error_kinds(lambda: kinetab.train(dataset, "dtw")) == {"unsegmented_takes"}
    check_dataset(dataset, [dataset.labels])


def test_command_lists_every_error_at_once_and_continues_with_ignore(tmp_path, write_file, capsys):
    directory, model = tmp_path / "set", str(tmp_path / "m.ktab")
    add_take(directory, create_recording(0))
    add_take(directory, create_recording(1, spans=(*SPANS, Span(12, 20, "rest"))))
    write_file("set/a.m4a", b"\0")
    write_file("set/b.flac", b"fLaC")
    for number in range(7):
        write_file(f"set/c{number}.wav", b"RIFF")
    write_file("set/old_labels.csv", "recording,start,end,label\nr0_001,0,1,other\n")
    assert main(["train", str(directory), "-o", model]) == 1
    message = capsys.readouterr().err
    assert all(name in message for name in ("a.m4a", "b.flac", "c0.wav", "c6", "old_labels.csv", "r1_001"))
    option, kinds = message.split()[-2:]
    assert set(kinds.split(",")) == {"skipped_files", "unreadable_files", "unused_labels", "labels_outside"}
    assert main(["train", str(directory), "-o", model, option, kinds]) == 0
    assert main(["evaluate", model, str(directory)]) == 1
    assert main(["evaluate", model, str(directory), option, kinds]) == 0


def test_directory_that_the_index_omits_is_an_error_and_a_sidecar_is_read(tmp_path, write_file):
    text = add_take(tmp_path, create_recording(0)).read_text()
    write_file("new.csv", text)
    write_file("new.txt", "0\t2\tjump\n")
    write_file("wave/1.csv", text)
    dataset = load_dataset(tmp_path)
    assert dataset.labels == ("jump", "rest", "shake")
    assert get_error_kinds(lambda: check_dataset(dataset)) == {"unused_labels"}


@pytest.fixture(scope="module")
def models():
    variants = {"g": {}, "no unit": {"unit": ""}, "no gravity": {"values": generate_values(0) - [0, 0, 1]}}
    return {name: kinetab.train(DataSet((create_recording(0, **changes),))) for name, changes in variants.items()}


MISMATCHES = {
    "wrong header": ("g", {"values": generate_values(1) * 9.81}, "wrong_unit"),
    "raw counts": ("g", {"values": generate_values(1) * 16384, "unit": ""}, "wrong_unit"),
    "other scale": ("no unit", {"values": generate_values(1) * 9.81, "unit": "m/s^2"}, "wrong_unit"),
    "gravity removed": ("g", {"values": generate_values(1) - [0, 0, 1]}, "gravity"),
    "gravity added": ("no gravity", {}, "gravity"),
    "low rate": ("g", {"rate": 2}, "low_rate"),
    "empty axis": ("g", {"values": generate_values(1) * [1, np.nan, 1]}, "dead_channel"),
}


@pytest.mark.parametrize("name", MISMATCHES)
def test_input_unlike_the_training_data_stops_run_and_evaluate(models, name):
    model_name, changes, kind = MISMATCHES[name]
    model, recording = models[model_name], create_recording(1, **changes)
    assert get_error_kinds(lambda: list(kinetab.run(model, recording))) == {kind}
    assert get_error_kinds(lambda: kinetab.evaluate(model, DataSet((recording,)))) == {kind}
    assert list(kinetab.run(model, recording, ignore=kind))


def test_range_of_a_model_that_does_not_record_its_gravity_reveals_another_scale():
    vigorous = np.random.default_rng(0).normal([0, 0, 1], 0.6, (600, 3))
    sensor = Sensor("motion", "motion", Fraction(50), tuple(Channel(name, "", 0, 5000) for name in AXES), "included")
    conform_recording(create_recording(0, vigorous, unit=""), [sensor])
    assert get_error_kinds(lambda: conform_recording(create_recording(0, vigorous * 9.8, unit=""), [sensor])) == {
        "wrong_unit"
    }


def test_timing_error_stops_run_on_a_file_and_on_a_loaded_recording(models, write_file):
    rows = "".join(f"{x},{y},{z}\n" for x, y, z in generate_values(1))
    path = write_file("a.csv", f"Sample rate: 100 Hz\nax,ay,az\n{rows}")
    assert get_error_kinds(lambda: list(kinetab.run(models["g"], path, rate=50))) == {"rate_conflict"}
    assert get_error_kinds(lambda: list(kinetab.run(models["g"], load_recording(path, rate=50)))) == {"rate_conflict"}


def test_model_without_gravity_runs_on_input_without_gravity(models):
    assert list(kinetab.run(models["no gravity"], create_recording(1, generate_values(1) - [0, 0, 1])))


def test_wrong_unit_remedy_gives_the_events_of_the_right_unit(models, get_remedies):
    values = generate_values(1)
    columns = {f"{name} (g)": column * 9.80665 for name, column in zip(AXES, values.T, strict=True)}
    units, _ = get_remedies(lambda: list(kinetab.run(models["g"], columns, rate=50)), r"gravity shows m/s\^2")
    expected = kinetab.run(models["g"], load_recording(values, rate=50, channels=AXES, units="g"))
    actual = kinetab.run(models["g"], columns, rate=50, **units)
    assert [(event.start, event.label) for event in actual] == [(event.start, event.label) for event in expected]
