"""Plain serial lines, as Edge Impulse's forwarder reads them."""

import os
import sys
import threading
import time

import numpy as np
import pytest

from kinetab.data import load_recording
from kinetab.errors import KinetabError
from kinetab.live import line_source
from kinetab.live.line_source import LineSource
from tests.support.live import FakeSerialPort

AXES = ("ax", "ay", "az")


def generate_lines(count=1200, rate=100.0, line_format="{:.3f},{:.3f},{:.3f}\r\n"):
    """Each line's first number is its own index, so a shift in time would show."""
    return [
        ((index + 1) / rate, line_format.format(index, np.sin(index), -index / 7).encode()) for index in range(count)
    ]


def read_signal(arrivals, *options, **keywords):
    port = FakeSerialPort(arrivals)
    source = LineSource(port.read, *options, clock=port.get_time, **keywords)
    while port.now < arrivals[-1][0] + 0.1:
        source.poll()
    return source.buffer.extract_signals(0, source.buffer.now)[0]


def compute_time_shifts(signal):
    offsets = signal.values[:, 0] - np.arange(len(signal.values))
    return offsets[~np.isnan(offsets)] - offsets[0]


@pytest.mark.parametrize(
    "line_format", ["{:.3f},{:.3f},{:.3f}\r\n", "{:g}\t{:g}\t{:g}\n", "{} {:e} {}\r", " {:.1f}, {:.2f}, {:.3f},\n"]
)
@pytest.mark.parametrize("rate", [12.5, 62.0, 119.0])
def test_line_source_reads_any_separator_and_measures_rate(line_format, rate):
    signal = read_signal(generate_lines(int(6 * rate), rate, line_format), AXES, "m/s2")
    assert signal.rate == pytest.approx(rate, rel=0.045 if rate < 20 else 0.01)
    assert signal.units == ("m/s^2",) * 3
    assert len(signal.values) > 3.5 * rate
    assert not compute_time_shifts(signal).any()
    assert signal.values[:, 1] == pytest.approx(np.sin(signal.values[:, 0]), abs=0.006)


def test_header_names_channels_and_text_lines_are_ignored():
    arrivals = [(0, b"ets Jul 29 2019\n\xff\xfe\naX (g),aY (g),aZ (g)\n"), *generate_lines(600)]
    arrivals.insert(400, (arrivals[399][0], b"battery: 3.7 V\n"))
    signal = read_signal(arrivals)
    assert (signal.channels, signal.units) == (("aX", "aY", "aZ"), ("g",) * 3)
    assert not np.isnan(signal.values).any()
    assert not compute_time_shifts(signal).any()


def test_delayed_and_batched_lines_are_not_counted_as_lost():
    arrivals = [(max(time, 6.4) if 6 < time < 6.4 else time, line) for time, line in generate_lines(6000, 100.4)]
    signal = read_signal([(np.ceil(time / 0.016) * 0.016, line) for time, line in arrivals], AXES, rate=100)
    assert not np.isnan(signal.values).any()


@pytest.mark.parametrize("lost_count", [8, 30, 250])
def test_lost_lines_leave_gap_of_their_length(lost_count):
    arrivals = generate_lines()
    signal = read_signal(arrivals[:500] + arrivals[500 + lost_count :], AXES)
    assert np.isnan(signal.values[:, 0]).sum() == pytest.approx(lost_count, abs=1 + lost_count / 100)
    assert np.abs(compute_time_shifts(signal)).max() <= 1 + lost_count / 100


@pytest.mark.parametrize(
    ("digits", "idle_values"), [(2, (0.02, -0.03, 0.98)), (1, (0.0, 0.1, 9.8)), (3, (0.0, 0.0, 1.0))]
)
def test_rounded_values_are_kept_when_sensor_starts_idle(digits, idle_values):
    moving = np.random.default_rng(0).normal(0, 2, (600, 3)).round(digits).tolist()
    rows = [idle_values] * 300 + moving
    arrivals = [((index + 1) / 100, f"{x},{y},{z}\n".encode()) for index, (x, y, z) in enumerate(rows)]
    np.testing.assert_allclose(read_signal(arrivals, AXES).values[-600:], moving, rtol=1e-6)


def test_single_lost_byte_does_not_shift_time():
    arrivals = generate_lines(800)
    for byte_index in range(len(arrivals[300][1])):
        time, line = arrivals[300 + 20 * byte_index]
        arrivals[300 + 20 * byte_index] = time, line[:byte_index] + line[byte_index + 1 :]
    arrivals[790] = arrivals[790][0], arrivals[790][1].rstrip()
    signal = read_signal(arrivals, AXES)
    offsets = signal.values[:, 0] - np.arange(len(signal.values))
    assert np.isnan(offsets).sum() >= 14
    assert np.sum(compute_time_shifts(signal) != 0) <= 3  # losing a digit before the point leaves a well-formed line
    assert offsets[-1] == offsets[0]


@pytest.mark.parametrize(
    ("arrivals", "options", "message"),
    [
        ([], (AXES,), "no lines of numbers arrived in 15 s, nothing"),
        ([(1, b"\x80\xf8x" * 9000 + b"\n")], (AXES,), "only lines such as .* check baud"),
        (generate_lines(300), (), "each line has 3 numbers; name them with channels"),
        (generate_lines(300), (("ax", "ay"),), "each line has 3 numbers, but channels names 2"),
        (generate_lines(300), (AXES, None, 50), "rate is 50, but 100 lines per second arrive"),
    ],
)
def test_line_source_error_names_cause(arrivals, options, message):
    port = FakeSerialPort(arrivals)
    with pytest.raises(KinetabError, match=message):
        LineSource(port.read, *options, clock=port.get_time)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_record_saves_received_samples_when_port_is_unplugged(run_cli, monkeypatch):
    import tty

    monkeypatch.setattr(line_source, "DETECTION_SECONDS", 0.5)
    board, port = os.openpty()
    tty.setraw(port)

    def send_lines():
        start_time = time.monotonic()
        for arrival_time, line in generate_lines(150, 50):
            time.sleep(max(0, start_time + arrival_time - time.monotonic()))
            os.write(board, line)
        os.close(board)

    sender = threading.Thread(target=send_lines)
    sender.start()
    status, _, messages = run_cli(
        "record", "--port", os.ttyname(port), "--lines", "--channels", "ax,ay,az", "--units", "g"
    )
    sender.join()
    os.close(port)
    assert status == 1
    assert "lost the connection" in messages
    (signal,) = load_recording("data/session_001.csv").signals
    assert signal.units == ("g", "g", "g")
    assert len(signal.values) > 20
