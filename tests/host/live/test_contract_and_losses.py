"""Sensors that differ from the training data, and a serial line that loses bytes."""

import json
from contextlib import closing

import numpy as np
import pytest
from scipy.signal import resample_poly

from kinetab.data import load_recording
from kinetab.link import BoardClient
from kinetab.live import board_source
from kinetab.live.board_source import BoardSource, LiveConnection
from kinetab.live.dataset_writer import DatasetWriter
from kinetab.live.monitor import Monitor
from tests.support.live import RecordingView
from tools.faults.noise import NoisyDevice
from tools.faults.synthetic_models import build_small_model


def get_label_per_second(output):
    """Use the events that begin a state, since the last state may not have ended when the monitor stops."""
    events = [item for item in map(json.loads, output.splitlines()) if item["type"] == "event" and item["ongoing"]]
    return [next((event["label"] for event in events[::-1] if event["start"] <= second), None) for second in range(60)]


def test_monitor_converts_rate_units_and_channel_order_of_played_recording(
    run_cli, watch_model_path, watch_recording_path
):
    upsampled = resample_poly(load_recording(watch_recording_path).signals[0].values[:3500], 2, 1, padtype="line")
    table = np.column_stack([np.arange(len(upsampled)) / 100, 9.80665 * upsampled[:, ::-1]])
    np.savetxt("other.csv", table, "%.4f", ",", header="time,z (m/s^2),y (m/s^2),x (m/s^2)", comments="")
    arguments = ("monitor", watch_model_path, "--port", "sim", "--speed", 1e6, "--duration", 70, "--play")
    expected, actual = (
        get_label_per_second(run_cli(*arguments, path)[1]) for path in (watch_recording_path, "other.csv")
    )
    assert len(set(expected) - {None}) > 1
    assert np.mean(np.equal(expected, actual, dtype=object)) >= 0.9


@pytest.mark.parametrize(("header", "message"), [("ax (lx),ay (lx),az (lx)", "lx"), ("ax,ay,depth", "no channel az")])
def test_monitor_rejects_recording_that_cannot_be_converted(run_cli, watch_model_path, header, message):
    np.savetxt("other.csv", np.arange(400).reshape(-1, 4) / 200, "%.3f", ",", header=f"time,{header}", comments="")
    status, _, messages = run_cli("monitor", watch_model_path, "--port", "sim", "--play", "other.csv")
    assert status == 1
    assert message in messages


class CountingBlockSource:
    """A source whose samples are their own index."""

    lost = wait_ms = steps = 0

    def __init__(self):
        self.device = NoisyDevice(seed=3, source=lambda _image: self)
        self.start_time = None

    def fill(self, block):
        if self.start_time is None or self.device.now < self.start_time + (self.steps + 1) / 10:
            return False
        memoryview(block)[:] = np.repeat(np.arange(5, dtype=np.int16) + 5 * self.steps, 3).data
        self.steps += 1
        return True

    def close(self):
        pass


@pytest.fixture
def noisy_board(monkeypatch):
    monkeypatch.setattr(board_source, "POLL_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(board_source, "DEFAULT_QUEUE_BYTES", 300)
    block_source, model = CountingBlockSource(), build_small_model()
    with closing(BoardClient(block_source.device)) as board:
        board.flash(model)
        yield LiveConnection(board), block_source, model


def test_serial_byte_loss_is_reported_and_does_not_shift_time(noisy_board, tmp_path):
    connection, block_source, model = noisy_board
    source = BoardSource(connection, model.sensors, model.step)
    block_source.start_time, block_source.device.fault_rate = block_source.device.now, 0.0005
    while source.buffer.now < 60:
        source.poll()
    block_source.device.fault_rate = 0
    (signal,) = source.buffer.extract_signals(0, 60)
    lost = np.isnan(signal.values[:, 0])
    assert block_source.device.fault_counts["drop"] > 5
    assert 0 < lost.sum() <= 5 * connection.board.health().dropped_reports
    assert np.array_equal(signal.values[~lost, 0], np.flatnonzero(~lost))
    take = DatasetWriter(str(tmp_path)).save_take(source, "noisy_board", 0, 60, [])
    assert take.warnings == (f"lost {lost.sum():,} of 3,000 samples, which are saved as missing",)


def test_monitor_stops_requesting_samples_when_link_is_too_slow(noisy_board):
    connection, block_source, model = noisy_board
    view = RecordingView()
    monitor = Monitor(connection, model, view)
    block_source.start_time = block_source.device.now
    for _ in range(4):
        for _ in range(200):  # four seconds in which the host does not poll
            block_source.device.read()
        monitor.poll()
    assert view.messages == ["the serial line is too slow for the signals, so only events and scores are shown"]
    assert not monitor.source.with_blocks
