"""The synthetic example, end to end."""

from dataclasses import replace

import numpy as np
import pytest

from kinetab import DataSet, KinetabError, evaluate, load_dataset
from kinetab.cost.board_profiles import BOARD_PROFILES
from kinetab.cost.workload import measure_workload, require_model_fits_board
from kinetab.data.conform import conform_recording
from kinetab.layered import read_config
from kinetab.layered.home import write_home
from kinetab.link import connect
from kinetab.streaming.blocks import assemble_blocks
from kinetab.streaming.recognizer import recognise_counts
from tests.support.boards import recognise_on_host, require_emulator, start_emulator
from tests.support.builds import assert_builds_agree
from tests.support.models import mask_sensors
from tools.board.cost import measure_cost


def quantise_interval(model, recording, start=0, end=1000):
    counts = conform_recording(recording, model.sensors, allow_absent=True)
    rates = [sensor.rate for sensor in model.sensors]
    return [rows[int(start * rate) : int(end * rate)] for rows, rate in zip(counts, rates, strict=True)]


def find_events(model, recording, label):
    return [event for event in recognise_counts(model, quantise_interval(model, recording)) if event.label == label]


def find_span(recording, label):
    return next(span for span in recording.spans if span.label == label)


def test_every_layer_generalises_to_a_new_subject(home_model, home_recording):
    scores = evaluate(home_model, DataSet((home_recording,)), clips=False)
    assert [float(sensor.rate) for sensor in home_model.sensors] == [50, 8000, 10]
    assert min(scores["activity"]["macro_f1"], scores["sound"]["macro_f1"]) > 0.9
    assert scores["accidents"]["f1"] == 1
    assert scores["alerts"]["by_label"]["asleep"]["f1"] > 0.85
    assert [scores["alerts"][key] for key in ("found", "missed", "invented")] == [2, 0, 0]


def test_only_a_fall_without_later_movement_raises_the_alarm(home_model, home_recording):
    (alarm,) = find_events(home_model, home_recording, "fallen")
    assert len(find_events(home_model, home_recording, "fall")) == 3
    assert alarm.start == pytest.approx(find_span(home_recording, "fallen").start, abs=1)
    assert alarm.reason == 'initiatedAt(fallen,T) :- happenedWithin(fall,"15 s",T), heldFor(still,"10 s",T).'
    assert alarm.end_reason == "terminatedAt(fallen,T) :- holdsAt(walking,T)."


def test_missing_motion_samples_do_not_satisfy_the_still_condition(home_model, home_recording):
    for fall in find_events(home_model, home_recording, "fall"):
        home_recording = mask_sensors(home_recording, ["motion"], fall.decided + 0.4, fall.decided + 14)
    assert find_events(home_model, home_recording, "fall")
    assert not find_events(home_model, home_recording, "fallen")


def test_alarm_persists_across_a_gap(home_model, home_recording):
    true_span = find_span(home_recording, "fallen")
    (alarm,) = find_events(
        home_model,
        mask_sensors(home_recording, ["motion", "audio", "light"], true_span.start + 2, true_span.start + 6),
        "fallen",
    )
    assert alarm.end >= true_span.end


@pytest.mark.parametrize("missing_sensor", ["light", "audio"])
def test_missing_sensor_disables_only_the_labels_that_depend_on_it(home_model, home_recording, missing_sensor):
    incomplete = replace(
        home_recording, signals=tuple(signal for signal in home_recording.signals if signal.name != missing_sensor)
    )
    assert not find_events(home_model, incomplete, "asleep")
    assert bool(find_events(home_model, incomplete, "quiet")) == (missing_sensor != "audio")
    assert find_events(home_model, incomplete, "fallen") == find_events(home_model, home_recording, "fallen")


def test_every_build_agrees_with_missing_samples_and_gaps(home_model, home_recording, tmp_path):
    fall = find_span(home_recording, "fallen").start - 12
    home_recording = mask_sensors(
        mask_sensors(home_recording, ["audio"], fall + 0.5, fall + 14), ["light"], fall + 3, fall + 8
    )
    home_recording = mask_sensors(home_recording, ["motion", "audio", "light"], fall + 13, fall + 15.1)
    home_recording.signals[0].values[int(fall + 4) * 50 :: 17, 1] = np.nan
    records = assert_builds_agree(
        home_model, quantise_interval(home_model, home_recording, fall - 2, fall + 18), tmp_path
    )
    assert {record.layer for record in records} == {0, 1, 2, 3}


def test_emulated_board_matches_the_host_within_80_kb_of_heap(home_model, home_recording):
    fallen, asleep = find_span(home_recording, "fallen").start, find_span(home_recording, "asleep").start
    lossy = mask_sensors(home_recording, ["audio", "light"], asleep + 2, asleep + 3)
    # Audio is slow to transfer, so the board receives only the intervals around each alert.
    fall, sleep = (
        assemble_blocks(home_model, quantise_interval(home_model, lossy, start - 13, start + 4))
        for start in (fallen, asleep)
    )
    blocks = [*fall, 100, *sleep]
    expected = recognise_on_host(home_model, blocks)
    assert {record.label for record in expected if record.layer == 3} == {0, 1}
    with start_emulator(heap_bytes=80 * 1024) as port, connect(port) as board:
        board.flash(home_model)
        assert list(board.recognise_stream(home_model, blocks)) == expected


def test_estimated_instructions_are_close_to_the_emulator_count(home_model, home_recording):
    require_emulator()
    (blocks,) = assemble_blocks(home_model, quantise_interval(home_model, home_recording, 0, 20))
    estimate = measure_workload(home_model, blocks).estimate_instructions_per_second("native") * home_model.step
    assert estimate == pytest.approx(measure_cost(home_model, blocks).mean_step_instructions, rel=0.3)


def test_error_for_a_slow_board_lists_the_cost_of_each_layer(home_model, home_recording, monkeypatch):
    monkeypatch.setitem(BOARD_PROFILES, "slow", replace(BOARD_PROFILES["pico"], name="slow", megahertz=2))
    with pytest.raises(KinetabError, match=r"slow.*activity: .*%.*sound: .*%.*accidents: .*%.*alerts: .*%"):
        require_model_fits_board(home_model, DataSet((home_recording,)), "slow")


def test_write_home_creates_loadable_files(home_recording, tmp_path):
    write_home(tmp_path / "home")
    (recording,) = load_dataset(tmp_path / "home" / "test").recordings
    assert {signal.name: signal.rate for signal in recording.signals} == {"motion": 50, "audio": 8000, "light": 10}
    assert set(recording.spans) == set(home_recording.spans)
    assert len(read_config(tmp_path / "home" / "kinetab.toml").layers) == 4
    with pytest.raises(KinetabError, match="exists already"):
        write_home(tmp_path / "home")


def test_learned_rules_state_the_definition_of_sleep(home_model):
    initiation, *terminations = [rule for rule in home_model.layers[-1].notes["rules"] if "At(asleep,T)" in rule]
    assert initiation.startswith("initiatedAt(asleep,T) :- ")
    assert all(operand in initiation for operand in ("lying", "quiet", "light"))
    assert all(rule.startswith("terminatedAt(asleep,T) :- ") for rule in terminations)
