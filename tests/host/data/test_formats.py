"""Each container, logger and table layout gives the samples that were written to it."""

import json
import struct
from datetime import datetime, timedelta

import cbor2
import numpy as np
import openpyxl
import pytest
import soundfile

from kinetab.data import load_dataset, load_recording
from kinetab.data.channel_names import get_channel_keys
from kinetab.data.findings import check_read_findings
from kinetab.errors import KinetabError

VALUES = np.float32(np.random.default_rng(0).integers(-64, 64, (40, 3)) / 64)
AXES = ["ax", "ay", "az"]


def format_rows(row_format, values=VALUES):
    return "".join(
        row_format.format(*row, n=n, s=n / 50, ms=1700000000000 + 20 * n) + "\n"
        for n, row in enumerate(values.tolist())
    )


def assert_samples(signal, rate=50, unit=""):
    assert (get_channel_keys(signal), signal.rate, signal.units) == (AXES, rate, (unit,) * 3)
    np.testing.assert_array_equal(signal.values, VALUES)


LOGGER_FILES = {
    "ACC.csv": (
        "1700000000.000000, " * 2
        + "1700000000.000000\n50.000000, 50.000000, 50.000000\n"
        + format_rows("{},{},{}", VALUES * 64),
        "g",
    ),
    "a_MetaWear_Accelerometer_50Hz.csv": (
        "epoc (ms),elapsed (s),x-axis (g),y-axis (g),z-axis (g)\n" + format_rows("{ms},{s},{},{},{}"),
        "g",
    ),
    "shimmer.csv": (
        '"sep=\t"\nB_Timestamp_Unix_CAL\tB_Accel_LN_X_CAL\tB_Accel_LN_Y_CAL\tB_Accel_LN_Z_CAL\t\nms'
        + "\tm/(s^2)" * 3
        + "\t\n"
        + format_rows("{ms}\t{}\t{}\t{}\t"),
        "m/s^2",
    ),
    "actigraph.csv": (
        "--- Data File Created By ActiGraph at 50 Hz ---\nAccelerometer X,Accelerometer Y,Accelerometer Z\n"
        + format_rows("{},{},{}"),
        "g",
    ),
    "sensorlog.csv": (
        "time,"
        + ",".join(f"accelerometerAcceleration{axis}(G)" for axis in "XYZ")
        + "\n"
        + format_rows("{s},{},{},{}"),
        "g",
    ),
    "lists.csv": ("time,accel_x_list,accel_y_list,accel_z_list\n" + format_rows("{s},{},{},{}"), ""),
    "preamble.csv": ("Baud rate: 9600\nSampling frequency (Hz): 50\nax,ay,az\n" + format_rows("{},{},{}"), ""),
    "two_unit_rows.csv": ("time,ax (g),ay (g),az (g)\n-,g,g,g\n" + format_rows("{s},{},{},{}"), "g"),
    "long.csv": ("time,variable,value\n" + format_rows("{s},ax,{}\n{s},ay,{}\n{s},az,{}"), ""),
    "long_sorted.csv": (
        "time,axis,value,unit\n"
        + "".join(format_rows(f"{{s}},{name},{{{index}}},g") for index, name in enumerate(AXES)),
        "g",
    ),
    "label_code.csv": ("time,ax,ay,az,activity_id\n" + format_rows("{s},{},{},{},3"), ""),
    "counter.csv": ("time,n,ax,ay,az\n" + format_rows("{s},{n},{},{},{}"), ""),
    "table.arff": (
        "@relation r\n"
        + "".join(f"@attribute {name} numeric\n" for name in ("time", *AXES))
        + "@data\n"
        + format_rows("{s},{},{},{}"),
        "",
    ),
}


@pytest.mark.parametrize("name", LOGGER_FILES)
def test_logger_file_gives_its_samples_rate_and_unit(write_file, name):
    content, unit = LOGGER_FILES[name]
    (signal,) = load_recording(write_file(name, content)).signals
    assert_samples(signal, unit=unit)


def test_rate_that_contradicts_the_preamble_is_an_error(write_file, get_remedies):
    path = write_file("a.csv", LOGGER_FILES["preamble.csv"][0])
    _, ignore = get_remedies(lambda: check_read_findings([load_recording(path, rate=20)]), "the file states 50 Hz")
    check_read_findings([recording := load_recording(path, rate=20, **ignore)])
    assert_samples(recording.signals[0], rate=20)


@pytest.mark.parametrize(("header", "devices"), [("device_id", "12"), ("sensor", "12"), ("who", ("left", "right"))])
def test_interleaved_devices_are_separate_signals(write_file, header, devices):
    rows = format_rows(f"{{s}},{devices[0]},{{0}},{{1}},{{2}}\n{{s}},{devices[1]},{{2}},{{1}},{{0}}")
    first, second = load_recording(write_file("a.csv", f"time,{header},ax,ay,az\n{rows}")).signals
    assert (first.channels[0], second.channels[0]) == (f"{devices[0]}_ax", f"{devices[1]}_ax")
    np.testing.assert_array_equal([first.values, second.values], [VALUES, VALUES[:, ::-1]])


def test_text_column_that_changes_once_does_not_split_the_table(write_file):
    rows = format_rows("{s},home,{},{},{}").replace("home", "park", 20)
    assert_samples(*load_recording(write_file("a.csv", f"time,location,ax,ay,az\n{rows}")).signals)


def test_unix_time_is_found_in_a_later_column_without_a_header(write_file):
    path = write_file("a.txt", format_rows("walk,{ms},{},{},{};"))
    assert_samples(*load_recording(path, channels=AXES).signals)


def test_g_is_gauss_for_a_magnetometer(write_file):
    path = write_file("a.csv", "time,Accelerometer X (G),Magnetometer X (G)\n" + format_rows("{s},{},{}"))
    assert load_recording(path).signals[0].units == ("g", "gauss")


def test_total_acceleration_is_preferred_to_acceleration_without_gravity(write_file):
    write_file("Accelerometer.csv", "time,seconds_elapsed,x,y,z\n" + format_rows("{ms},{s},0,0,0.1"))
    path = write_file("TotalAcceleration.csv", "time,seconds_elapsed,x,y,z\n" + format_rows("{ms},{s},{},{},{}"))
    assert_samples(*load_recording(path.parent, channels=AXES).signals, unit="m/s^2")


def test_decimal_comma_is_detected_after_many_integer_rows(write_file):
    rows = "".join(f"{20 * row};{'1' if row < 900 else '0,5'}\n" for row in range(1000))
    assert load_recording(write_file("a.csv", "time (ms);x\n" + rows)).signals[0].values[-1, 0] == 0.5


def test_unclosed_quote_loses_no_rows(write_file):
    rows = format_rows("{s},{},{},{},walk").replace(",walk", ',"walk', 1)
    assert_samples(*load_recording(write_file("a.csv", f"time,ax,ay,az,label\n{rows}")).signals)


def test_quoted_cell_may_span_lines(write_file):
    rows = format_rows("{s},{},{},{},ok").replace(",ok", ',"two\nlines"', 1)
    assert_samples(*load_recording(write_file("a.csv", f"time,ax,ay,az,note\n{rows}")).signals)


def test_workbook_is_read_from_its_one_table(tmp_path):
    workbook = openpyxl.Workbook()
    for row in (["Monday"], [], ["time", *AXES, "label"]):
        workbook.active.append(row)
    for index, row in enumerate(VALUES.tolist()):
        workbook.active.append([datetime(2024, 5, 1, 9) + timedelta(seconds=index / 50), *row, 7])
    workbook.save(tmp_path / "a.xlsx")
    recording = load_recording(tmp_path / "a.xlsx")
    assert_samples(*recording.signals)
    assert [span.label for span in recording.spans] == ["7"]
    workbook.copy_worksheet(workbook.active)
    workbook.save(tmp_path / "b.xlsx")
    with pytest.raises(KinetabError, match="save each sheet as a separate file"):
        load_recording(tmp_path / "b.xlsx")


def test_edge_impulse_cbor_with_categories(write_file):
    sensors = [{"name": f"acc{axis}", "units": "m/s2"} for axis in "XYZ"]
    content = cbor2.dumps({"payload": {"interval_ms": 20, "sensors": sensors, "values": VALUES.tolist()}})
    label = {"type": "label", "label": "wave"}
    files = [("a.cbor", "training", label), ("b.cbor", "testing", label), ("c.cbor", "training", {"type": "unlabeled"})]
    for name, _, _ in files:
        write_file(name, content)
    index = {"files": [dict(zip(("path", "category", "label"), file, strict=True)) for file in files]}
    (recording,) = load_dataset(write_file("info.labels", json.dumps(index)).parent).recordings
    assert (recording.name, recording.spans[0].label) == ("a", "wave")
    assert_samples(*recording.signals, unit="m/s^2")


CLIP_FILES = {
    "machine.json": json.dumps(
        [{"name": name, "recordings": [{"samples": [{"vector": row} for row in VALUES.tolist()]}]} for name in "12"]
    ),
    "clips.grt": "GRT_LABELLED_TIME_SERIES_CLASSIFICATION_DATA_FILE_V1.0\nNumDimensions: 3\n"
    + "".join(
        f"***TIME_SERIES***\nClassID: {name}\nTimeSeriesLength: 40\nTimeSeriesData: \n" + format_rows("{}\t{}\t{}")
        for name in "12"
    ),
    "clips.arff": "@relation r\n@attribute series relational\n"
    + "".join(f"@attribute t{row} numeric\n" for row in range(40))
    + "@end series\n@attribute class {1,2}\n@data\n"
    + "".join("'" + "\\n".join(",".join(map(str, column)) for column in VALUES.T) + f"',{name}\n" for name in "12"),
}


@pytest.mark.parametrize("name", CLIP_FILES)
def test_file_of_clips_gives_one_labelled_recording_for_each(write_file, name):
    recordings = load_dataset(write_file(name, CLIP_FILES[name]), rate=50).recordings
    assert [recording.spans[0].label for recording in recordings] == ["1", "2"]
    np.testing.assert_array_equal([recording.signals[0].values for recording in recordings], [VALUES] * 2)


def test_slow_multichannel_wav_keeps_its_channels(tmp_path):
    soundfile.write(tmp_path / "a.wav", VALUES, 50, "FLOAT")
    assert_samples(*load_recording(tmp_path / "a.wav", channels=AXES).signals)


def test_mp3_is_read_as_audio(tmp_path):
    soundfile.write(tmp_path / "a.mp3", 0.5 * np.sin(2 * np.pi * 440 * np.arange(8000) / 8000), 8000)
    (signal,) = load_recording(tmp_path / "a.mp3").signals
    assert np.argmax(np.abs(np.fft.rfft(signal.values[:8000, 0]))) == 440


@pytest.mark.parametrize(("stated_size", "trailer"), [(0, b""), (1000, b""), (4000, b"LIST\4\0\0\0INFO")])
def test_wav_is_read_to_the_end_of_its_samples_whatever_size_it_states(write_file, stated_size, trailer):
    samples = (9000 * np.sin(np.arange(2000) / 5)).astype("<i2")
    header = struct.pack(
        "<4sI8sIHHIIHH4sI", b"RIFF", 36 + stated_size, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data", stated_size
    )
    (signal,) = load_recording(write_file("a.wav", header + samples.tobytes() + trailer)).signals
    np.testing.assert_array_equal(signal.values[:, 0] * 32768, samples)


TIME_FORMS = {
    "time": lambda row, rate: f"{row / rate:.4f}",
    "Time (ms)": lambda row, rate: f"{row * 1000 / rate:.1f}",
    "micros": lambda row, rate: str((2**32 - 10**5 + row * 10**6 // rate) % 2**32),
    "timestamp": lambda row, rate: str(1700000000000 + row * 1000 // rate),
    "t": lambda row, rate: str(row * 1000 // rate),  # the unit is ambiguous
    "date": lambda row, rate: f"{45000 + row / rate / 86400:.11f}",
    "datetime": lambda row, rate: (datetime(2024, 3, 14, 23, 59, 59) + timedelta(seconds=row / rate)).isoformat(
        "T", "milliseconds"
    ),
    "Time": lambda row, rate: f"{datetime(2024, 3, 14, 23, 59, 59) + timedelta(seconds=row / rate):%H:%M:%S.%f}",
}


@pytest.mark.parametrize("seed", range(150))
def test_random_combination_of_formats_gives_the_same_samples_or_a_remedy_that_does(write_file, seed):
    rng = np.random.default_rng(seed)
    separator, decimal = [(",", "."), (";", ","), (";", "."), ("\t", ","), ("\t", "."), ("|", ".")][rng.integers(6)]
    time_header, rate = str(rng.choice(list(TIME_FORMS))), int(rng.choice([20, 50, 100]))
    unit, scale = [("g", 1), ("mg", 1000), ("m/s^2", 9.80665)][rng.integers(3)]
    names = [str(rng.choice(["a{}", "acc_{}", "Acceleration {}"])).format(axis) for axis in "xyz"] if seed % 2 else AXES
    times = [TIME_FORMS[time_header](row, rate) for row in range(len(VALUES))]
    times = [time if ":" in time else time.replace(".", decimal) for time in times]
    cells = [[f"{value * scale:.6f}".replace(".", decimal) for value in row] for row in VALUES.tolist()]
    body = [[time, *row] for time, row in zip(times, cells, strict=True)]
    rows = [
        [[time_header, *(f"{name} ({unit})" for name in names)], *body],
        [[time_header, *names], ["", unit, unit, unit], *body],
        [
            [time_header, "channel", f"value [{unit}]"],
            *([row[0], *pair] for row in body for pair in zip(names, row[1:], strict=True)),
        ],
    ][rng.integers(3)]
    quote = str(rng.choice(["", '"']))
    lines = [separator.join(quote + cell + quote for cell in row) for row in rows]
    preamble = [[], ["Walk of Monday", ""], ["# exported by a logger"]][rng.integers(3)]
    path = write_file("a.csv", str(rng.choice(["\n", "\r\n", "\r\r\n"])).join([*preamble, *lines, ""]))
    options = {}
    if time_header == "t":
        with pytest.raises(KinetabError, match="time_unit='ms'"):
            load_recording(path)
        options = {"time_unit": "ms"}
    (signal,) = load_recording(path, channels=AXES, **options).signals
    assert (signal.rate, signal.units) == (rate, (unit,) * 3)
    np.testing.assert_allclose(signal.values / scale, VALUES, atol=1e-5)
