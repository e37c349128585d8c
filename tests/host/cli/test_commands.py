import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import pytest

from kinetab import Model
from kinetab.cli import demo
from kinetab.cli.main import COMMANDS, main
from kinetab.compile.image import compile_image
from kinetab.errors import Parameter
from kinetab.log import log_warning
from tests.support.models import get_activity_model, make_activity_dataset, write_dataset


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """A function that runs a command beside `data` and `m.ktab`, and returns (exit status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)
    write_dataset(make_activity_dataset(range(3)), tmp_path / "data")
    get_activity_model().save("m.ktab")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_train_evaluate_inspect_and_run(run_cli):
    status, output, _ = run_cli("train data -o new.ktab --channels ax,ay,az --units g --max-bytes 1k --set trainer=veb")
    assert (status, output) == (0, "")
    summary = json.loads(run_cli("inspect new.ktab --json")[1])
    assert 500 < summary["image_bytes"] <= 1000 < summary["ram_bytes"]
    assert [channel["unit"] for channel in summary["sensors"][0]["channels"]] == ["g"] * 3
    assert "features of motion" in run_cli("inspect new.ktab")[1]
    assert json.loads(run_cli("evaluate new.ktab data --json")[1])["states"]["accuracy"] > 0.95
    rows = list(csv.DictReader(io.StringIO(run_cli("run new.ktab data/take0.csv")[1])))
    assert list(rows[0]) == ["start", "end", "label", "layer", "score", "decided"]
    assert [row["label"] for row in rows] == ["rest", "sway", "shake", "sway", "rest", "shake"]


def test_simulated_board_prints_the_same_events_as_the_host(run_cli):
    assert run_cli("flash m.ktab --port sim")[0] == 0
    assert run_cli("run m.ktab data/take1.csv --why --port sim")[:2] == run_cli("run m.ktab data/take1.csv --why")[:2]


def test_label_that_resembles_a_formula_is_escaped(run_cli):
    (layer,) = get_activity_model().layers
    Model(
        compile_image(get_activity_model().sensors, [replace(layer, labels=("=1+1", 'a,"b"', "-1", "unknown"))])
    ).save("m.ktab")
    rows = csv.DictReader(io.StringIO(run_cli("run m.ktab data/take0.csv")[1]))
    assert {row["label"] for row in rows} == {"'=1+1", 'a,"b"', "-1"}


@pytest.mark.parametrize(
    ("files", "line", "cause"),
    [
        ({}, "run m.ktab absent.csv", "absent.csv"),
        ({}, "run absent.ktab data/take0.csv", "cannot read the model absent.ktab"),
        ({"bad.csv": b"time,ax,ay,az\n0,1,2,3\n0.02,1,oops,3\n0.04,1,2,3\n"}, "run m.ktab bad.csv", "oops"),
        ({"other.csv": b"time,p,q\n0,1,2\n0.02,1,2\n"}, "run m.ktab other.csv", "ax"),
        ({"data/labels.csv": b"recording,start,end,label\nghost,0,1,a\n"}, "train data -o new.ktab", "ghost"),
        ({"data/labels.csv": b"recording,start,end,label\ntake0,0,9,a\n"}, "train data -o new.ktab", "one class only"),
        ({}, "flash m.ktab --port no-such-port", "no-such-port"),
        ({}, "run m.ktab data/take0.csv --port no-such-port", "no-such-port"),
        ({"cut.ktab": lambda data: data[:300]}, "evaluate cut.ktab data", "truncated: 300 of"),
        ({"bad.ktab": lambda data: data[:300] + b"\xff\0" + data[302:]}, "inspect bad.ktab", "corrupt"),
        ({}, "run data/take0.csv m.ktab", "not a kinetab image"),
        ({}, "train data -o data/take0.csv", "is not a .ktab file"),
        ({}, "train data -o absent/new.ktab", "absent"),
        ({}, "train data -o new.ktab --config kinetab.toml --method dtw", "cannot be used with --config"),
        ({}, "train data -o new.ktab --max-bytes 100", "the limit is --max-bytes 100"),
        ({}, "train data -o new.ktab --seed -1", "invalid --seed -1: must be"),
        ({}, "train data -o new.ktab --search-time 0", "invalid --search-time 0: must be"),
        ({}, "train data -o new.ktab --set doubt=0.1", "doubt=0.1 requires --unknown"),
        ({"k.toml": b"[layers.a]\nmax_bytes = 100"}, "train data -o new.ktab --config k.toml", "is max_bytes=100"),
        ({}, "export m.ktab --name 1x", "not a lower-case C identifier"),
    ],
)
def test_invalid_input_gives_one_message_that_names_the_cause(run_cli, tmp_path, files, line, cause):
    for name, content in files.items():
        (tmp_path / name).write_bytes(content(get_activity_model().data) if callable(content) else content)
    status, output, messages = run_cli(line)
    assert (status, output) == (1, "")
    assert cause in messages
    assert len(messages.splitlines()) == 1
    assert not (tmp_path / "new.ktab").exists()


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_imports_neither_numpy_nor_pydantic(command):
    line = [sys.executable, "-X", "importtime", "-m", "kinetab", *command.split(), "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    assert result.stdout.startswith(f"usage: kinetab {command}")
    assert "numpy" not in result.stderr
    assert "pydantic" not in result.stderr


@pytest.mark.parametrize(("argv", "expected_prefix"), [([], "usage: kinetab"), (["--version"], "kinetab 0.")])
def test_usage_and_version_are_printed(argv, expected_prefix, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(argv)
    assert capsys.readouterr().out.startswith(expected_prefix)


def test_demo_copies_its_recordings_only_to_a_new_directory(run_cli, tmp_path):
    assert run_cli("demo --copy-data sample")[0] == 0
    assert (tmp_path / "sample" / "LICENSE.txt").is_file()
    assert run_cli("demo --copy-data data") == (1, "", "kinetab: data exists; name a new directory\n")


def test_warning_shows_parameters_as_options_of_the_command(run_cli, monkeypatch):
    message = t"pass {Parameter('copy_data', 'a b')}, not {Parameter('rate', 50)}"
    monkeypatch.setattr(demo, "run_command", lambda _arguments: log_warning(message))
    assert run_cli("demo") == (0, "", "pass --copy-data 'a b', not rate=50\n")


def test_unknown_method_is_a_usage_error(run_cli, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_cli("train data -o new.ktab --method dwt")
    assert "did you mean 'dtw'" in capsys.readouterr().err


def test_training_a_configuration_again_reuses_the_layers_of_the_output(run_cli, tmp_path):
    (tmp_path / "k.toml").write_text("[layers.activity]\nmax_bytes = 900")
    assert "reusing" not in run_cli("train data --config k.toml -o m.ktab")[2]
    assert "reusing the unchanged layer activity" in run_cli("train data --config k.toml -o m.ktab")[2]
