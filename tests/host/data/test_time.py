"""Times in any notation, at any spacing, become a uniform grid."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from kinetab.data import load_recording
from kinetab.errors import KinetabError

START_TIME = datetime(2024, 3, 14, 23, 59, 59, 900_000, UTC)
EPOCH = START_TIME.timestamp()


def format_table(header, times, channels="ax,ay,az"):
    width = len(channels.split(","))
    return f"{header},{channels}\n" + "".join(f"{time}{f',{row}' * width}\n" for row, time in enumerate(times))


def create_time_formatter(form):
    return lambda seconds: (START_TIME + timedelta(seconds=seconds)).strftime(form)


@pytest.mark.parametrize(
    ("header", "format_time"),
    [
        ("time", lambda t: t),
        ("Time (ms)", lambda t: t * 1000),
        ("millis", lambda t: round(t * 1000)),
        ("time_us", lambda t: round(t * 1e6)),
        ("timestamp", lambda t: round(t * 1000)),
        ("timestamp", lambda t: t),
        ("time", lambda t: f"{EPOCH + t:.3f}"),
        ("time", lambda t: round((EPOCH + t) * 1e3)),
        ("time", lambda t: round((EPOCH + t) * 1e6)),
        ("time", lambda t: round((EPOCH + t) * 1e3) * 10**6),
        ("time", create_time_formatter("%Y-%m-%dT%H:%M:%S.%fZ")),
        ("time", create_time_formatter("%Y-%m-%d %H:%M:%S.%f+05:30")),
        ("when", create_time_formatter("%Y/%m/%d %H:%M:%S.%f")),
        ("time", create_time_formatter("%d.%m.%Y %H:%M:%S.%f")),
        ("time", create_time_formatter("%m/%d/%Y %I:%M:%S.%f %p")),
        ("time", create_time_formatter("%d %b %Y %H:%M:%S.%f")),
        ("time", create_time_formatter("%H:%M:%S.%f")),
        ("time", lambda t: create_time_formatter("%H:%M:%S:%f")(t)[:-3]),
        ("date,time", create_time_formatter("%Y-%m-%d,%H:%M:%S.%f")),
    ],
)
def test_every_time_format_gives_the_same_grid_across_midnight(write_file, header, format_time):
    (signal,) = load_recording(
        write_file("a.csv", format_table(header, [format_time(row / 50) for row in range(30)]))
    ).signals
    assert (signal.rate, signal.start, signal.channels) == (50, 0, ("ax", "ay", "az"))
    assert signal.values[:, 0].tolist() == list(range(30))


def test_ambiguous_time_unit_raises_unless_an_option_resolves_it(write_file):
    path = write_file("a.csv", format_table("time", range(0, 400, 20)))
    with pytest.raises(KinetabError, match="time_unit"):
        load_recording(path)
    assert load_recording(path, time_unit="ms").signals[0].rate == 50
    assert load_recording(path, rate=50).end == pytest.approx(0.4)
    assert load_recording(path, time_unit="s").signals[0].rate == 0.05


def test_time_since_boot_is_not_read_as_unix_time(write_file):
    with pytest.raises(KinetabError, match="time_unit"):
        load_recording(write_file("a.csv", format_table("time", range(1_500_000_000, 1_500_200_000, 10_000))))


def test_slow_rows_are_seconds_with_a_finding_unless_whole_minutes(write_file):
    assert load_recording(write_file("a.csv", format_table("time", range(0, 600, 60), "light"))).findings == ()
    assert "time_unit" in str(
        load_recording(write_file("b.csv", format_table("time", range(0, 200, 20), "light"))).findings
    )


def test_ambiguous_date_requires_date_order(write_file):
    path = write_file("a.csv", format_table("time", ["01/02/2024 10:00:00", "01/02/2024 10:00:01"]))
    with pytest.raises(KinetabError, match="date_order"):
        load_recording(path)
    assert load_recording(path, date_order="dmy").origin == datetime(2024, 2, 1, 10, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(("rate", "decimals"), [(30, 2), (64, 3), (119, 3), (300, 3), (62.5, 3), (33, 4), (44100, 6)])
def test_rounded_timestamps_leave_uniform_samples_unchanged(write_file, rate, decimals):
    signal = load_recording(
        write_file("a.csv", format_table("time", np.round(np.arange(3000) / rate, decimals)))
    ).signals[0]
    assert signal.rate == rate
    assert signal.values[:, 0].tolist() == list(range(3000))


def test_gaps_are_missing_and_do_not_shift_samples():
    rows = np.delete(np.arange(1000), [7, *range(100, 110), *range(400, 900)])
    values = load_recording({"time": 5 + rows / 50, "ax": rows}).signals[0].values[:, 0]
    assert np.flatnonzero(~np.isnan(values)).tolist() == rows.tolist() == values[rows].tolist()


def test_irregular_samples_are_interpolated_at_their_timestamps():
    times = np.cumsum(np.random.default_rng(0).uniform(0.004, 0.016, 4000))
    signal = load_recording({"time": times, "ax": np.sin(times * 3)}).signals[0]
    assert signal.rate == 100
    grid = signal.start + np.arange(len(signal.values)) / 100
    assert np.abs(signal.values[:, 0] - np.sin(grid * 3)).max() < 0.015


def test_rows_with_equal_timestamps_are_spread_evenly():
    signal = load_recording({"time": np.arange(500) // 50, "ax": np.arange(500)}).signals[0]
    assert (signal.rate, signal.values[:, 0].tolist()) == (50, list(range(500)))


def test_late_rows_are_sorted_and_a_restarted_clock_raises():
    rows = np.arange(100)
    rows[[40, 42]] = 42, 40
    assert load_recording({"time": rows / 50, "ax": rows}).signals[0].values[:, 0].tolist() == list(range(100))
    with pytest.raises(KinetabError, match=r"time goes back from 0\.98 s to 0 s"):
        load_recording({"time": np.arange(100) % 50 / 50, "ax": rows})


def test_constant_time_column_raises():
    with pytest.raises(KinetabError, match="time_column='none'"):
        load_recording({"time": np.zeros(100), "ax": np.arange(100)})


def test_large_time_jump_raises_before_allocation():
    with pytest.raises(KinetabError, match="most of them gaps"):
        load_recording({"time": np.append(np.arange(100) / 50, 1e9), "ax": np.arange(101)})
