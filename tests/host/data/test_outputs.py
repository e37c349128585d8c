"""Writing an output loses nothing, and users' text stays text."""

import csv
import os
import resource
import signal

import numpy as np
import pytest

from kinetab.atomic_write import write_atomically
from kinetab.cli.main import main
from kinetab.data import Recording, Signal, Span, load_dataset
from kinetab.data.writing import add_take
from kinetab.errors import KinetabError


def create_take(label, subject=None):
    return Recording(
        "a", (Signal("m", ("ax",), ("",), 10, np.ones((10, 1), np.float32)),), (Span(0, 1, label),), subject
    )


@pytest.mark.parametrize(
    "text", ["=1+1", "+a", "-x", "@b", "'=1", "'quoted", "-1", "007", "a;b;c", "a|b", "#1", 'say "hi"']
)
def test_labels_and_subjects_are_no_formulas_and_read_back_unchanged(tmp_path, text):
    for _ in range(3):
        add_take(tmp_path, create_take(text, text))
    assert {(each.spans[0].label, each.subject) for each in load_dataset(tmp_path).recordings} == {(text, text)}
    for name in ("labels.csv", "recordings.csv"):
        cells = {row[-1] for row in csv.reader((tmp_path / name).read_text().splitlines())}
        assert not any(cell[0] in "=+-@" for cell in cells - {"-1"})


def test_failed_append_leaves_whole_rows(tmp_path):
    add_take(tmp_path, create_take("x" * 500))
    before = (tmp_path / "labels.csv").read_bytes()
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 100, limits[1]))
    try:
        with pytest.raises(KinetabError, match="No space left"):
            add_take(tmp_path, create_take("y" * 500))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (tmp_path / "labels.csv").read_bytes() == before
    assert [path.name for path in tmp_path.glob("a_*")] == ["a_001.csv"]


def test_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == (b"text", True)


def test_replaced_file_keeps_its_permissions(write_file):
    (path := write_file("private", "old")).chmod(0o600)
    write_atomically(path, "new")
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)


@pytest.mark.parametrize("option", ["-o", "--save-modes", "--save"])
def test_output_option_does_not_replace_a_facts_file(write_file, capsys, option):
    facts = "happensAt(press(a),1).\nholdsAt(lit(a),2).\n"
    first, second = write_file("day1.lp", facts), write_file("day2.lp", facts)
    assert main(["rules", "learn", "--target", "lit/1", option, str(first), str(second)]) == 1
    assert "is a facts file" in capsys.readouterr().err
    assert first.read_text() == facts
