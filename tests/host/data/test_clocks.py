"""Counters, wrapping clocks, packets, time zones and logs of changes give the true sample times."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from kinetab.data import load_dataset, load_recording
from kinetab.data.findings import check_read_findings
from kinetab.data.readers import text_table
from kinetab.errors import KinetabError

RAMP = np.arange(300)
BERLIN = ZoneInfo("Europe/Berlin")


def format_motion(header, times):
    return f"{header},ax,ay,az\n" + "".join(f"{time},{row},0,1\n" for row, time in enumerate(times))


def format_light(times, values=None):
    return "time,light\n" + "".join(
        f"{time},{row if values is None else values[row]}\n" for row, time in enumerate(times)
    )


def assert_ramp(recording, rate):
    (signal,) = recording.signals
    assert signal.rate == pytest.approx(rate)
    np.testing.assert_array_equal(signal.values[:, 0], np.arange(signal.rows_read))


def get_spans(path, **options):
    return [(span.start, span.end, span.label) for span in load_dataset(path, **options).recordings[0].spans]


@pytest.mark.parametrize("header", ["time", "timestamp"])
def test_time_that_counts_rows_raises_and_each_remedy_selects_a_reading(write_file, get_remedies, header):
    path = write_file("a.csv", format_motion(header, RAMP))
    seconds, milliseconds = get_remedies(lambda: load_recording(path), "counts samples, pass rate")
    assert_ramp(load_recording(path, rate=256), 256)
    assert_ramp(load_recording(path, **seconds), 1)
    assert_ramp(load_recording(path, **milliseconds), 1000)


def test_each_proposed_time_unit_is_accepted(write_file, get_remedies):
    path = write_file("a.csv", format_motion("time", RAMP * 20))
    remedies = get_remedies(lambda: load_recording(path), "seconds or a smaller unit")
    assert [load_recording(path, **remedy).signals[0].rate for remedy in remedies] == pytest.approx(
        [0.05, 50, 5e4, 5e7]
    )


def test_packet_counter_wraps_and_reveals_a_lost_sample(write_file):
    rows = np.delete(np.arange(700), 300)
    text = "Sample rate: 60 Hz\nPacketCounter,SampleTimeFine,ax\n" + "".join(
        f"{n % 256},{n * 16667},{n}\n" for n in rows
    )
    (signal,) = load_recording(write_file("a.csv", text)).signals
    assert (signal.channels, signal.rate, np.flatnonzero(np.isnan(signal.values)).tolist()) == (("ax",), 60, [300])


@pytest.mark.parametrize(
    ("header", "period", "step"), [("micros", 2**32, 20000), ("millis", 2**16, 20), ("time_us", 2**30, 20000)]
)
def test_wrapping_clock_is_continued_across_segments(write_file, monkeypatch, header, period, step):
    monkeypatch.setattr(text_table, "SEGMENT_SIZE", 3000)
    assert_ramp(load_recording(write_file("a.csv", format_motion(header, (np.arange(4000) - 100) * step % period))), 50)


@pytest.mark.parametrize("form", ["arrival", "first row only"])
def test_rows_of_packets_keep_their_values_and_a_lost_packet_is_a_gap(write_file, form):
    rows = np.delete(np.arange(1000), range(500, 510))
    packet_times = rows // 10 * 0.2 + np.random.default_rng(0).uniform(0, 0.03, 100)[rows // 10]
    times = [
        f"{time + row % 10 / 1000:.4f}" if form == "arrival" or row % 10 == 0 else ""
        for row, time in zip(rows, packet_times, strict=True)
    ]
    text = "time,ax\n" + "".join(f"{time},{row}\n" for time, row in zip(times, rows, strict=True))
    (signal,) = load_recording(write_file("a.csv", text)).signals
    assert signal.rate == 50
    assert np.flatnonzero(~np.isnan(signal.values[:, 0])).tolist() == rows.tolist() == signal.values[rows, 0].tolist()


@pytest.mark.parametrize("start", [datetime(2024, 3, 30, 22, tzinfo=UTC), datetime(2024, 10, 26, 22, tzinfo=UTC)])
@pytest.mark.parametrize(
    "time_format",
    ["%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S%z", "%Y-%m-%d %H:%M:%S%z [Europe/Berlin]", "%d.%m.%Y %H:%M:%S %Z"],
)
def test_summer_time_moves_neither_samples_nor_local_labels(write_file, start, time_format):
    local_times = [(start + timedelta(minutes=row)).astimezone(BERLIN) for row in range(600)]
    path = write_file("a.csv", format_light(time.strftime(time_format) for time in local_times))
    assert_ramp(load_recording(path), 1 / 60)
    for label_format in ("%Y-%m-%d %H:%M:%S", "%H:%M"):
        write_file(
            "labels.csv", f"start,end,label\n{local_times[10]:{label_format}},{local_times[500]:{label_format}},on\n"
        )
        assert get_spans(path.parent) == [(600, 30000, "on")]


@pytest.mark.parametrize("time_format", ["%H:%M:%S", "%Y-%m-%d %H:%M:%S"])
def test_times_of_day_in_labels_continue_past_midnight(write_file, time_format):
    times = (f"{datetime(2024, 1, 9, 21) + timedelta(minutes=row):{time_format}}" for row in range(720))
    write_file("labels.csv", "start,end,label\n23:00:00,01:00:00,asleep\n01:30:00,02:00:00,awake\n")
    path = write_file("a.csv", format_light(times))
    assert get_spans(path.parent) == [(2 * 3600, 4 * 3600, "asleep"), (4.5 * 3600, 5 * 3600, "awake")]


def test_label_times_are_in_the_time_columns_unit_only_if_they_then_span_the_recording(write_file):
    directory = write_file("a.csv", format_motion("time (ms)", RAMP * 20)).parent
    write_file("labels.csv", "start,end,label\n1000,5000,on\n")
    assert get_spans(directory) == [(1, 5, "on")]
    write_file("labels.csv", "start,end,label\n100,200,on\n")
    with pytest.raises(KinetabError, match="begin at 100 s, but it runs from 0 to 6 s"):
        load_dataset(directory)


def test_label_times_that_could_be_hours_or_minutes_raise(write_file):
    directory = write_file("a.csv", format_light(RAMP * 60)).parent
    write_file("labels.csv", "start,end,label\n00:10,02:30,on\n")
    with pytest.raises(KinetabError, match="HH:MM or MM:SS; write them as HH:MM:SS"):
        load_dataset(directory)
    write_file("labels.csv", "start,end,label\n00:10:00,02:30:00,on\n")
    assert get_spans(directory) == [(600, 9000, "on")]


def test_date_order_is_inferred_from_a_later_row_or_given_by_a_remedy(write_file, get_remedies):
    times = [f"{datetime(2024, 2, 1) + timedelta(hours=2 * row):%m/%d/%Y %H:%M:%S}" for row in RAMP.tolist()]
    assert_ramp(load_recording(write_file("a.csv", format_light(times))), 1 / 7200)
    path = write_file("b.csv", format_light(times[:5]))
    origins = [
        load_recording(path, **each).origin for each in get_remedies(lambda: load_recording(path), "day or its month")
    ]
    assert origins == [datetime(2024, 1, 2, tzinfo=UTC).timestamp(), datetime(2024, 2, 1, tzinfo=UTC).timestamp()]


@pytest.mark.parametrize("rate", [50, 1 / 600, 1 / 3600])
def test_spreadsheet_dates_are_days(write_file, rate):
    recording = load_recording(write_file("a.csv", format_light(f"{45355 + row / rate / 86400:.11f}" for row in RAMP)))
    assert_ramp(recording, rate)
    assert recording.origin == datetime(2024, 3, 4, tzinfo=UTC).timestamp()


def test_seconds_of_the_day_are_not_spreadsheet_dates(write_file):
    assert_ramp(load_recording(write_file("a.csv", format_light(45355 + RAMP / 50))), 50)


def test_log_of_changes_is_an_error_until_an_option_selects_a_reading(write_file, get_remedies):
    times = np.cumsum(np.tile([1, 1, 2, 1, 60], 20)) - 1
    path = write_file("a.csv", format_light(times, np.arange(100) % 2))
    hold, missing, _ = get_remedies(lambda: check_read_findings([load_recording(path)]), "change_log")
    held, gapped = load_recording(path, **hold), load_recording(path, **missing)
    check_read_findings([held, gapped])
    expected = (np.searchsorted(times, np.arange(times[-1] + 1), side="right") - 1) % 2
    np.testing.assert_array_equal(held.signals[0].values[:, 0], expected)
    assert gapped.signals[0].rate < held.signals[0].rate == 1


@pytest.mark.parametrize("rates", [(10, 100), (100, 10)])
def test_change_of_rate_is_an_error_and_its_remedy_keeps_the_faster_part(get_remedies, rates):
    times = np.cumsum(np.repeat(1 / np.array(rates), 2500))
    columns = {"time": times, "ax": np.sin(2 * np.pi * 17 * times)}
    remedies = get_remedies(lambda: check_read_findings([load_recording(columns)]), "rate_change")
    recording = load_recording(columns, **remedies[0], **remedies[1])
    check_read_findings([recording])
    fast_times = times[2600:] if rates[1] == 100 else times[:2400]
    rows = np.rint((fast_times - recording.start) * 100).astype(int)
    np.testing.assert_allclose(recording.signals[0].values[rows, 0], np.sin(2 * np.pi * 17 * fast_times), atol=1e-4)


def test_word_in_the_time_column_and_a_total_row_are_skipped(write_file):
    text = format_motion("time", RAMP / 50).replace("\n2.0,", "\nERROR,") + "Total,44850,0,300\n"
    values = load_recording(write_file("a.csv", text)).signals[0].values
    assert (len(values), np.flatnonzero(np.isnan(values[:, 0])).tolist()) == (300, [100])


def test_rising_column_without_a_header_raises_and_each_remedy_selects_a_reading(write_file, get_remedies):
    path = write_file("a.csv", "".join(f"{20 + row / 100},{row % 7},{row % 3}\n" for row in RAMP))
    remedies = get_remedies(lambda: load_recording(path, rate=50), "If it is the time")
    assert [load_recording(path, rate=50, **each).signals[0].values.shape for each in remedies] == [(150, 2), (300, 3)]


def test_sentinels_and_runs_of_zeros_are_missing_but_clipping_is_not():
    values = np.random.default_rng(0).normal([0, 0, 1], 0.05, (500, 3))
    values[7], values[9, 1], values[100:150] = 32767, -9999, 0
    actual = load_recording(values, rate=50).signals[0].values
    assert np.flatnonzero(np.isnan(actual).any(axis=1)).tolist() == [7, 9, *range(100, 150)]
    clipped = np.clip(np.sin(np.arange(500) / 9) * 40000, -32768, 32767)
    assert not np.isnan(load_recording(clipped, rate=50).signals[0].values).any()
