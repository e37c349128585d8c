"""Rule files, learner states, data sets and taught gestures written by release 0.1.0 give that release's results."""

import hashlib
import json
import zipfile
from pathlib import Path

import pytest

import kinetab
from kinetab.cli.main import main
from kinetab.link import connect
from kinetab.teaching import taught_dataset

RELEASE = Path(__file__).with_name("0.1.0")
RULES = RELEASE / "rules"
LEARNERS = ["triggers", "evidence", "oled"]


def read_json(path):
    return json.loads(path.read_text())


def run_rules_command(capsys, *arguments):
    capsys.readouterr()
    assert main(["rules", *map(str, arguments)]) == 0
    return capsys.readouterr().out


def get_counts(scores):
    return [[each[key] for key in ("tp", "fp", "fn")] for each in (scores["lit/1"], scores["lit/1"]["causal"])]


def score_rules(capsys, path):
    return get_counts(json.loads(run_rules_command(capsys, "evaluate", path, RULES / "day3.lp", "--json")))


@pytest.mark.parametrize(("case", "expected_digest"), read_json(RULES / "inferred_sha256.json").items())
def test_rule_file_infers_stored_facts(capsys, case, expected_digest):
    name, inference = case.split()
    output = run_rules_command(capsys, "infer", RULES / f"{name}.lp", RULES / "day3.lp", "--inference", inference)
    assert hashlib.sha256("".join(sorted(output.splitlines())).encode()).hexdigest() == expected_digest


@pytest.mark.parametrize("name", LEARNERS)
def test_rule_file_has_stored_scores(capsys, name):
    assert score_rules(capsys, RULES / f"{name}.lp") == get_counts(read_json(RULES / "scores.json")[name]["saved"])


@pytest.mark.parametrize("name", LEARNERS)
def test_saved_learner_resumes_with_its_stored_knowledge(capsys, tmp_path, name):
    """Two time points teach nothing, so the rules must come from the saved state."""
    facts, rules = tmp_path / "short.lp", tmp_path / "rules.lp"
    facts.write_text("time(0..1). lamp(hall).")
    run_rules_command(capsys, "learn", facts, "--resume", RULES / f"{name}.state", "-o", rules)
    assert score_rules(capsys, rules) == get_counts(read_json(RULES / "scores.json")[name]["saved"])
    run_rules_command(capsys, "learn", RULES / "day2.lp", "--resume", RULES / f"{name}.state", "-o", rules)
    assert score_rules(capsys, rules) == get_counts(read_json(RULES / "scores.json")[name]["resumed"])


def test_recorded_dataset_has_stored_samples_and_labels():
    recordings = kinetab.load_dataset(RELEASE / "dataset").recordings
    for recording, expected in zip(recordings, read_json(RELEASE / "dataset.json"), strict=True):
        (signal,) = recording.signals
        assert (recording.name, recording.subject) == (expected["name"], expected["subject"])
        assert [[span.start, span.end, span.label] for span in recording.spans] == expected["spans"]
        assert [list(signal.channels), list(signal.units)] == [expected["channels"], expected["units"]]
        assert (signal.rate, len(signal.values)) == (expected["rate"], expected["sample_count"])
        assert signal.values.sum(axis=0, dtype=float) == pytest.approx(expected["column_sums"], abs=1e-3)


def test_board_directory_keeps_model_and_taught_gesture(tmp_path):
    with zipfile.ZipFile(RELEASE / "board.zip") as archive:
        archive.extractall(tmp_path)
    with connect(f"sim:{tmp_path / 'ktab'}") as board:
        model, store = board.model(), board.taught()
    assert [recording.spans[0].label for recording in taught_dataset(store).recordings] == ["wave"] * 3
    events = kinetab.run(model, kinetab.load_recording(RELEASE / "gestures.csv"))
    actual = [[event.label, event.start, event.end, event.score, event.decided] for event in events]
    assert actual == read_json(RELEASE / "gestures.json")
