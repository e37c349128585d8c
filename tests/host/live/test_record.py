"""`kinetab record`, with a recording played as the sensor of the sim port."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile

from kinetab.data import Recording, Signal, load_dataset, load_recording
from kinetab.data.writing import add_take
from kinetab.errors import KinetabError
from kinetab.live import recorder
from kinetab.live.board_source import PortOptions, start_sampling
from kinetab.live.dataset_writer import DatasetWriter
from kinetab.live.recorder import TakeRecorder
from kinetab.model.model import load
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab.teaching import quantise_takes
from kinetab_runtime.teach import teach
from tests.support.live import RecordingView, create_key_reader

SIM_OPTIONS = ("--port", "sim", "--speed", "1e6")


def list_spans(recording):
    return [(round(span.start, 3), round(span.end, 3), span.label) for span in recording.spans]


@contextmanager
def open_recorder(directory, presses, play=None):
    with PortOptions("sim", play, 1e6).connect() as connection:
        source, view = start_sampling(connection, (), None, None), RecordingView()
        yield TakeRecorder(source, DatasetWriter(str(directory)), create_key_reader(source.buffer, presses), view), view


def find_start_row(played_signal, take):
    """Return the row of `played_signal` at which `take` starts. Its values must match up to quantisation."""
    windows = np.lib.stride_tricks.sliding_window_view(played_signal.values, take.values.shape)[:, 0]
    errors = np.abs(windows - take.values).max(axis=(1, 2))
    assert errors.min() < 0.001
    return errors.argmin()


def test_prompted_takes_are_saved_as_dataset(run_cli, watch_recording_path):
    status, output, messages = run_cli(
        "record", "set", *SIM_OPTIONS, "--labels", "lift,drop", "--takes", 2, "--subject", "Zoë"
    )
    assert status == 0
    assert output.splitlines()[0].replace("\\", "/") == "saved set/lift_001.csv: 3.5 s, lift"
    prompts = [line.removeprefix("drop, take 2 of 2: ") for line in messages.splitlines() if "drop, take 2" in line]
    assert prompts == ["ready in 3", "ready in 2", "ready in 1", "GO", "rest"]
    takes = {recording.name: recording for recording in load_dataset("set").recordings}
    assert [list_spans(takes[name]) for name in ("lift_002", "drop_001")] == [[(1, 3, "lift")], [(1, 3, "drop")]]
    assert {(take.subject, take.signals[0].units, take.signals[0].rate) for take in takes.values()} == {
        ("Zoë", ("g", "g", "g"), 50)
    }
    played_signal = load_recording(watch_recording_path).signals[0]
    starts = [
        find_start_row(played_signal, takes[name].signals[0]) / 50 for name in ("lift_001", "lift_002", "drop_001")
    ]
    assert starts == pytest.approx([2.1, 7.6, 13.1], abs=0.35)


def test_second_session_extends_dataset_that_can_be_trained_on(run_cli):
    for labels in ("abd", "abd,other"):
        assert (
            run_cli("record", *SIM_OPTIONS, "--labels", labels, "--takes", 2, "--seconds", 10, "--countdown", 0)[0] == 0
        )
    assert len(load_dataset("data").recordings) == 6
    assert run_cli("train", "data", "-o", "m.ktab", "--method", "hmm")[0] == 0


def test_record_selects_channels_and_rate(run_cli):
    assert run_cli("record", *SIM_OPTIONS, "--seconds", 4, "--channels", "accZ,ax", "--rate", 12.5)[0] == 0
    (signal,) = load_recording("data/session_001.csv").signals
    assert (signal.channels, signal.rate, len(signal.values)) == (("az", "ax"), 12.5, 50)


def test_keys_label_continuous_recording(tmp_path):
    with open_recorder(tmp_path, {1: "2", 3: "1", 4: "0", 6: "x", 7: "1", 8: "q"}) as (take_recorder, view):
        take_recorder.record_continuous(["sit", "walk"])
    (take,) = load_dataset(tmp_path).recordings
    assert [span.label for span in take.spans] == ["walk", "sit", "sit"]
    assert np.ravel([span[:2] for span in list_spans(take)]) == pytest.approx([1, 3, 3, 4, 7, 8], abs=0.3)
    assert view.prompts[:3] == ["recording: no label", "recording: walk", "recording: sit"]


def test_long_recording_is_saved_in_contiguous_parts(tmp_path, monkeypatch, watch_recording_path):
    monkeypatch.setattr(recorder, "PART_SECONDS", 6)
    with open_recorder(tmp_path, {}) as (take_recorder, _):
        take_recorder.record_continuous(["walk"], 30)
    parts = load_dataset(tmp_path).recordings
    assert len(parts) == 3
    assert sum(span.end - span.start for part in parts for span in part.spans) == pytest.approx(30)
    concatenated = Signal("", (), (), 50, np.concatenate([part.signals[0].values for part in parts]))
    assert len(concatenated.values) == 1500
    assert find_start_row(load_recording(watch_recording_path).signals[0], concatenated) < 15


def test_take_can_be_repeated_and_paused(tmp_path):
    with open_recorder(tmp_path, {2: "r", 3: "p", 20: " "}) as (take_recorder, view):
        take_recorder.record_prompted(["wave"], 1, 2, 1)
    assert len(load_dataset(tmp_path).recordings) == 1
    assert [prompt.rpartition(": ")[2] for prompt in view.prompts] == [
        *["ready in 1", "GO", "ready in 1"],
        *(["GO"] if view.prompts[3].endswith("GO") else []),
        *["paused", "ready in 1", "GO", "rest"],
    ]


@pytest.mark.parametrize("cause", [KeyboardInterrupt(), KinetabError("lost the connection")])
def test_exception_saves_take_in_progress(tmp_path, cause):
    with open_recorder(tmp_path, {6.5: cause}) as (take_recorder, view), pytest.raises(type(cause)):
        take_recorder.record_prompted(["wave"], 5, 3, 1)
    first, second = load_dataset(tmp_path).recordings
    assert list_spans(first) == [(1, 4, "wave")]
    assert list_spans(second) == [(1, pytest.approx(1.9, abs=0.35), "wave")]
    assert view.takes[1].warnings[0].startswith("cut short")


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("stop", ["SIGINT", "SIGHUP", "q"])
def test_signal_or_piped_key_saves_samples_and_exits(tmp_path, stop):
    command = [sys.executable, "-m", "kinetab", "record", tmp_path, "--port", "sim", "--continuous", "--labels", "a,b"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    # A test runner in the background ignores these signals, and its children would too.
    restore_signals = "import os,sys;from signal import *;signal(SIGINT,SIG_DFL);signal(SIGHUP,SIG_DFL)"
    restore_signals += ";os.execv(sys.argv[1],sys.argv[1:])"
    with subprocess.Popen(
        [sys.executable, "-c", restore_signals, *command, "--speed", "5"], **pipes, text=True, bufsize=1
    ) as process:
        for key, prompt in (
            ["", "no label"],
            ["2", "b"],
            ["1", "a"],
            ["2", "b"],
            ["1", "a"],
            ["2", "b"],
            ["0", "no label"],
        ):
            process.stdin.write(key + "\n" * 4)
            assert f"recording: {prompt}\n" in iter(process.stderr.readline, "")
        process.stdin.write("q\n") if stop == "q" else process.send_signal(getattr(signal, stop))
        assert process.wait() == 0
    assert load_dataset(tmp_path).labels == ("a", "b")


def test_record_reports_lost_samples_clipping_and_constant_channel(run_cli):
    wave = np.sin(np.arange(3000) / 9)
    values = np.transpose([wave, wave * 0 + 0.25, -wave]).astype(np.float32)
    values[100:125] = np.nan
    values[60, 0] = 50
    played = add_take("source", Recording("bad", (Signal("motion", ("ax", "ay", "az"), ("g",) * 3, 50, values),)))
    _, _, messages = run_cli("record", *SIM_OPTIONS, "--play", played, "--seconds", 5)
    assert "warning: lost 25 of 250 samples" in messages
    assert "warning: clipping in ax (1) samples" in messages
    assert "warning: dead channel: ay stays at 0.25" in messages
    assert messages.endswith("1 take in data, 1 with warnings\n")


def test_audio_and_motion_are_saved_as_one_take(run_cli, tmp_path):
    rng = np.random.default_rng(0)
    pcm = rng.integers(-9000, 9000, (32000, 1))
    sound = Signal("audio", ("audio",), ("",), 8000, (pcm / 32768).astype(np.float32))
    motion = Signal("motion", ("ax", "ay", "az"), ("g",) * 3, 50, rng.normal(size=(200, 3)).astype(np.float32))
    played = add_take("source", Recording("both", (sound, motion)))
    options = ("--labels", "clap", "--seconds", 1, "--countdown", 1, "--takes", 1)
    assert run_cli("record", *SIM_OPTIONS, "--play", played, *options)[0] == 0
    (take,) = load_dataset("data").recordings
    saved_pcm, rate = soundfile.read(tmp_path / "data" / "clap_001" / "audio.wav", dtype="int16")
    first = find_start_row(motion, take.signals[1])
    assert (rate, len(saved_pcm)) == (8000, 20000)
    assert np.array_equal(saved_pcm, pcm[160 * first :][:20000, 0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--port", "sim", "--channels", "gx"), "the channel gx; motion has ax,ay,az"),
        (("--port", "sim", "--takes", "0"), "--takes must be at least 1"),
        (("--port", "sim", "--lines"), "--lines reads a real serial port"),
        (("--port", "sim", "--units", "g"), "--units is for --lines and --play"),
        (("--port", "sim", "--taught"), "no gesture has been taught"),
        (("--port", "sim", "--labels", "a", "--seconds", "601"), "use --continuous"),
        (("--port", "no-such-port", "--play", "x.csv"), "--play requires --port sim"),
        (("--port", "no-such-port"), "there is no port no-such-port"),
    ],
)
def test_invalid_options_are_reported_and_create_no_directory(run_cli, tmp_path, options, message):
    status, output, messages = run_cli("record", *options)
    assert (status, output, list(tmp_path.iterdir())) == (1, "", [])
    assert message in messages


def test_taught_gestures_are_saved_as_takes(run_cli, watch_recording_path):
    assert run_cli("record", *SIM_OPTIONS, "--labels", "raise", "--takes", 4, "--countdown", 1)[0] == 0
    assert run_cli("train", "data", "-o", "m.ktab", "--method", "dtw")[0] == 0
    assert run_cli("flash", "m.ktab", "--port", "sim:board")[0] == 0
    model, played = load("m.ktab"), load_recording(watch_recording_path).signals[0].values
    rows = model.image.sensors[0].rows_per_step * round(2 / model.step)
    takes = [played[index : index + rows] for index in (4500, 4700)]
    teach(BlockRecognizer(model).runtime, "board", "turn", quantise_takes(model, "turn", takes))
    assert run_cli("record", "back", "--port", "sim:board", "--taught")[0] == 0
    first, _ = load_dataset("back").recordings
    assert first.spans[0].label == "turn"
    assert first.signals[0].values == pytest.approx(takes[0], abs=0.001)
