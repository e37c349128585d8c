"""`kinetab monitor`, with a recording played as the sensor of the sim port."""

import csv
import io
import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console
from rich.live import Live

import kinetab
from kinetab.compile.image import compile_image
from kinetab.data import load_dataset, load_recording
from kinetab.live.board_source import PortOptions
from kinetab.live.dataset_writer import DatasetWriter
from kinetab.live.keyboard import assign_label_keys
from kinetab.live.monitor import Monitor, fetch_running_model
from kinetab.live.screen import MonitorScreen, format_sparkline
from kinetab.model.model import Model
from tests.support.live import RecordingView, create_key_reader

SIM_OPTIONS = ("--port", "sim", "--speed", "1e6")


def parse_json_lines(output, kind):
    return [item for item in map(json.loads, output.splitlines()) if item["type"] == kind]


def test_json_lines_match_run_and_include_status_and_health(run_cli, watch_model_path, watch_recording_path):
    status, output, messages = run_cli("monitor", watch_model_path, *SIM_OPTIONS, "--play", watch_recording_path)
    assert (status, messages) == (0, "")
    rows = list(csv.DictReader(io.StringIO(run_cli("run", watch_model_path, watch_recording_path, "--why")[1])))
    ended = [event for event in parse_json_lines(output, "event") if not event["ongoing"]]
    assert len(ended) == len(rows) > 3
    for event, row in zip(ended, rows, strict=True):
        assert (event["label"], event["reason"]) == (row["label"], row["reason"])
        assert [event[key] for key in ("start", "score", "decided")] == [
            float(row[key]) for key in ("start", "score", "decided")
        ]
    assert [event["end"] for event in parse_json_lines(output, "event") if event["ongoing"]] == [None] * len(rows)
    assert {status["label"] for status in parse_json_lines(output, "status")} >= {row["label"] for row in rows}
    health = parse_json_lines(output, "health")[-1]
    assert (health["lost_steps"], health["sensor_errors"]) == (0, 0)
    assert min(health["free_heap"], health["steps"], health["peak_load"]) > 0


def test_monitor_reads_model_from_board_and_prints_samples(run_cli, watch_model_path, watch_recording_path):
    assert run_cli("flash", watch_model_path, "--port", "sim:board")[0] == 0
    _, output, _ = run_cli("monitor", "--port", "sim:board", "--speed", 1e6, "--samples", "--duration", 4)
    values = np.concatenate([item["values"] for item in parse_json_lines(output, "samples")])
    assert values == pytest.approx(load_recording(watch_recording_path).signals[0].values[:200], abs=0.001)


def test_label_key_saves_recent_samples(tmp_path, watch_model_path, watch_recording_path):
    with PortOptions("sim", None, 1e6).connect() as connection:
        view = RecordingView()
        monitor = Monitor(connection, fetch_running_model(connection, kinetab.load(watch_model_path)), view)
        read_key = create_key_reader(monitor.source.buffer, {1: "1", 10: "2", 20: "0", 21: "7", 22: "q"})
        monitor.run_until_stopped(read_key, DatasetWriter(str(tmp_path), "me"), ["abd", "er"], 3, None)
    early, background, take = load_dataset(tmp_path).recordings
    assert [(span.start, span.end, span.label) for span in take.spans] == [(0, 3, "er")]
    assert (early.spans[0].end, background.spans, take.subject) == (1, (), "me")
    played = load_recording(watch_recording_path).signals[0]
    assert (take.signals[0].channels, take.signals[0].units) == (played.channels, played.units)
    assert take.signals[0].values == pytest.approx(played.values[350:500], abs=0.001)


def test_unwritable_directory_does_not_stop_monitor(tmp_path, watch_model_path):
    (tmp_path / "file").touch()
    with PortOptions("sim", None, 1e6).connect() as connection:
        view = RecordingView()
        monitor = Monitor(connection, fetch_running_model(connection, kinetab.load(watch_model_path)), view)
        monitor.run_until_stopped(
            create_key_reader(monitor.source.buffer, {1: "1"}), DatasetWriter(str(tmp_path / "file")), ["abd"], 3, 5
        )
    assert "cannot use" in view.messages[0]
    assert monitor.time == 5


def test_monitor_reconnects_after_board_restart(watch_model_path):
    with PortOptions("sim", None, 1e6).connect() as connection:
        view = RecordingView()
        monitor = Monitor(connection, fetch_running_model(connection, kinetab.load(watch_model_path)), view)
        for poll_index in range(40):
            if poll_index == 20:
                connection.playback.start_firmware(0)
            monitor.poll()
    assert view.messages == ["the board has restarted; connecting again"]
    assert 0 < monitor.time <= 20 * monitor.model.step
    assert [event.start for event in view.events if event.ongoing].count(0) == 2


@pytest.mark.parametrize(("width", "height", "encoding"), [(80, 24, "utf-8"), (40, 20, "ascii")])
def test_screen_fits_terminal_and_does_not_interpret_labels(watch_model_path, width, height, encoding):
    model = kinetab.load(watch_model_path)
    labels = tuple(f"[b]{index}\x1b[2J" for index in range(len(model.layers[0].labels)))
    model = Model(compile_image(model.sensors, [replace(model.layers[0], labels=labels)]))
    console = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), width=width, height=height)
    live = Live(console=console)
    with PortOptions("sim", None, 1e6).connect() as connection:
        screen = MonitorScreen(live, assign_label_keys(labels), 3, "data", [])
        monitor = Monitor(connection, fetch_running_model(connection, model), screen)
        while monitor.time < 40:
            monitor.poll()
        screen._last_draw_time = -1
        screen.refresh(monitor)
    with console.capture() as capture:
        console.print(live.renderable)
    text = capture.get()
    assert len(text.splitlines()) == height
    assert "\x1b" not in text.encode(encoding).decode(encoding)
    assert all(part in text for part in ("40.0 s", "load", "ax ", "[b]", "score", "quit"))


def test_sparkline_shows_levels_and_gaps():
    assert format_sparkline(np.float32([0, 0, np.nan, np.nan, 2, 2, 1, np.nan]), 4, "abc") == "a cb"
    assert format_sparkline(np.float32([0, 1]), 4, "ab") == "aabb"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--port", "sim:empty"), "the board has no model; name one"),
        (("MODEL", "--port", "sim", "--play", "light.csv"), "has no channel ax"),
    ],
)
def test_monitor_error_names_cause(run_cli, tmp_path, watch_model_path, options, message):
    (tmp_path / "light.csv").write_text("time,light\n0,1\n1,2\n2,3\n")
    status, output, messages = run_cli("monitor", *(watch_model_path if word == "MODEL" else word for word in options))
    assert (status, output) == (1, "")
    assert message in messages


def test_monitor_shows_handler_exception_once_and_continues(watch_model_path):
    with PortOptions("sim", None, 1e6).connect() as connection:
        connection.playback.firmware.handler = lambda _event: 1 / 0
        view = RecordingView()
        monitor = Monitor(connection, fetch_running_model(connection, kinetab.load(watch_model_path)), view)
        while monitor.source.health.handler_errors < 3:
            monitor.poll()
    assert view.messages == ["the event handler raised ZeroDivisionError: division by zero"]


def test_keys_are_read_from_pipe_on_windows():
    script = (
        "import sys; from kinetab.live.keyboard import open_keyboard; sys.platform = 'win32'\n"
        "with open_keyboard() as read_key: print([read_key() for _ in range(3)])"
    )
    output = subprocess.run([sys.executable, "-c", script], input="12", capture_output=True, text=True).stdout
    assert output == "['1', '2', '']\n"
