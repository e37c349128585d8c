"""Tables as people save them give the same samples, or a message that names the cause."""

import gzip
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from kinetab.data import load_recording
from kinetab.data.readers import text_table
from kinetab.errors import KinetabError

VALUES = np.float32([[0.5, -1.25], [0.75, -1.5], [1, 2.5], [1.25, 3.5]])
CLEAN = "time,ax,ay\n0,0.5,-1.25\n0.02,0.75,-1.5\n0.04,1,2.5\n0.06,1.25,3.5\n"
HEADER, BODY = CLEAN.split("\n", 1)

FORMS = {
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "aligned with spaces": CLEAN.replace(",", "   ").replace("\n", " \n "),
    "space after comma": CLEAN.replace(",", ", "),
    "quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in CLEAN.splitlines()),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "title and details": "Walk of Monday\n\nDevice,phone\nRate,50\n" + CLEAN,
    "sep line": "sep=,\n" + CLEAN,
    "units row": f"{HEADER}\ns,g,g\n{BODY}",
    "group row": "clock,motion,motion\n" + CLEAN,
    "commented header": "# " + CLEAN,
    "comment between rows": CLEAN.replace("0.04,", "# paused, then, resumed\n0.04,"),
    "header again": CLEAN.replace("0.04,", HEADER + "\n0.04,"),
    "empty rows": CLEAN.replace("0.04,", "\n   \n,,\n0.04,") + ",,\n\n",
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "frame index": "," + HEADER + "\n" + "".join(f"{index},{line}\n" for index, line in enumerate(BODY.splitlines())),
    "text column": HEADER + ",note\n" + BODY.replace("\n", ",fine\n"),
    "truncated last line": CLEAN + "0.08,1",
}


@pytest.mark.parametrize("form", FORMS)
def test_every_text_format_gives_the_same_samples(write_file, form):
    (signal,) = load_recording(write_file("a.csv", FORMS[form])).signals
    assert (signal.channels, signal.rate, signal.start) == (("ax", "ay"), 50, 0)
    np.testing.assert_array_equal(signal.values, VALUES)


def test_gzip_and_utf16_files_are_read(write_file):
    for path, options in (
        (write_file("a.CSV.GZ", gzip.compress(CLEAN.encode())), {}),
        (write_file("b.csv", CLEAN.encode("utf-16")), {"encoding": "utf-16"}),
    ):
        np.testing.assert_array_equal(load_recording(path, **options).signals[0].values, VALUES)


@pytest.mark.parametrize("cell", ["", "NaN", "n/a", "#DIV/0!", "inf", "\N{MINUS SIGN}∞", "1e99"])
def test_null_cell_is_missing_and_not_zero(write_file, cell):
    values = load_recording(write_file("a.csv", CLEAN.replace("0.75", cell))).signals[0].values
    assert np.argwhere(np.isnan(values)).tolist() == [[1, 0]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", HEADER, "no rows of numbers"),
        ("a.csv", "time\n0\n1\n", "no column of sensor readings"),
        ("a.csv", CLEAN.replace("0.75", "0.7x"), r"line 3, column ax: '0.7x'"),
        ("a.csv", CLEAN.replace("0.75", "1_0"), r"line 3, column ax"),
        ("a.csv", CLEAN.replace("0.75", '"1,234.5"'), r"line 3, column ax: '1,234.5'"),
        ("a.csv", CLEAN.replace("0.75,", ""), "line 3: 2 values where other rows have 3"),
        ("a.csv", CLEAN.replace("ay", "ax"), "two columns named ax"),
        ("a.csv", CLEAN.replace(",ay", ""), "header has 2 names but the rows have 3"),
        ("a.csv", "time\tp\n0\t1,234\n1\t1,240\n", "decimals or thousands"),
        ("a.csv", "ax,ay\n1,2\n3,4\n", "sample rate with rate"),
        ("a.csv", CLEAN.replace("ax", "ax (°)").encode("cp1252"), "encoding='cp1252'"),
        ("a.csv", bytes(range(128)), "not a text table"),
        ("a.csv.gz", gzip.compress(CLEAN.encode() * 50)[:-20], "truncated"),
        ("a.csv.gz", CLEAN, "damaged"),
        ("a.zip", CLEAN, "damaged"),
        ("a.wav", CLEAN, "as audio"),
        ("a.parquet", CLEAN, "Parquet"),
        ("a.npy", CLEAN, "numpy"),
        ("a.json", "{", "not valid JSON"),
        ("a.json", '{"payload": {}}', "Edge Impulse"),
        ("a.xlsx", "PK", "not a readable workbook"),
    ],
)
def test_invalid_file_raises_with_its_name_and_the_cause(write_file, name, content, message):
    with pytest.raises(KinetabError, match=message) as error:
        load_recording(write_file(name, content))
    assert name in str(error.value)


def test_missing_file_error_names_the_path(tmp_path):
    with pytest.raises(KinetabError, match=r"nothing\.csv does not exist"):
        load_recording(tmp_path / "nothing.csv")


@pytest.mark.parametrize("timed", [True, False])
def test_error_line_number_is_correct_after_many_segments(write_file, monkeypatch, timed):
    lines = [f"{row / 50},{row}" + "\n" * (row % 97 == 0) for row in range(3000)]
    lines[2500] = "50,oops"
    text = ("time" if timed else "ax") + ",ay\n" + "\n".join(lines)
    monkeypatch.setattr(text_table, "SEGMENT_SIZE", 4000)
    with pytest.raises(KinetabError, match=f"line {text.splitlines().index('50,oops') + 1},"):
        load_recording(write_file("a.csv", text), rate=50)


def test_corrupted_text_raises_only_kinetab_error(write_file):
    rng = np.random.default_rng(0)
    read_count = 0
    for _ in range(400):
        text = list(rng.choice(list(FORMS.values())))
        for index in rng.integers(len(text), size=rng.integers(1, 6)):
            text[index] = rng.choice([*'\n,;"#-.:e9 \t', "", "nan", "1e30", "\n\n"])
        try:
            read_count += len(load_recording(write_file("a.csv", "".join(text))).signals)
        except KinetabError:
            continue
    assert read_count > 20


def test_header_units_take_precedence_over_unnamed_units(write_file):
    path = write_file("a.csv", "time,Acc X [m/s²],ay_mg,az,gx,other\n0,1,2,3,4,5\n0.1,1,2,3,4,5\n")
    signal = load_recording(path, units="g,dps").signals[0]
    assert signal.channels == ("Acc X", "ay", "az", "gx", "other")
    assert signal.units == ("m/s^2", "mg", "g", "deg/s", "")
    assert load_recording(path, units="ax=g,other=lux").signals[0].units == ("g", "mg", "", "", "lx")


def test_channels_are_selected_by_standard_name_and_renamed(write_file):
    path = write_file("a.csv", "time,accZ,accX,p\n0,3,1,7\n0.1,3,1,7\n")
    signal = load_recording(path, channels="ax,ay,az", rename={"p": "ay"}).signals[0]
    assert (signal.channels, signal.values[0].tolist()) == (("ax", "ay", "az"), [1, 7, 3])
    with pytest.raises(KinetabError, match="no channel ay; it has accZ, accX, p"):
        load_recording(path, channels="ax,ay")


def test_file_without_a_header_keeps_its_first_row(write_file):
    signal = load_recording(write_file("a.txt", "5 1 3\n2 4 6\n9 8 7\n"), rate=10, channels="ax,ay,az").signals[0]
    assert (signal.channels, signal.values[0].tolist()) == (("ax", "ay", "az"), [5, 1, 3])


FRAME = pd.DataFrame(VALUES, columns=["ax", "ay"])
FRAMES = {
    "time column": FRAME.assign(time=np.arange(4) / 50),
    "date index": FRAME.set_axis(pd.date_range("2024-03-01", periods=4, freq="20ms")),
    "zoned dates": FRAME.assign(when=pd.date_range("2024-03-01", periods=4, freq="20ms", tz="Asia/Kolkata")),
    "durations": FRAME.assign(t=pd.to_timedelta(np.arange(4) * 20, "ms")),
    "nullable": FRAME.astype("Float64").assign(time_ms=pd.array([0, 20, 40, 60], "Int64")),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_data_frames_and_parquet_give_the_same_samples(tmp_path, kind):
    FRAMES[kind].to_parquet(tmp_path / "a.parquet")
    for data in (FRAMES[kind], tmp_path / "a.parquet"):
        (signal,) = load_recording(data).signals
        assert (signal.channels, signal.rate, signal.start) == (("ax", "ay"), 50, 0)
        np.testing.assert_array_equal(signal.values, VALUES)


def test_arrays_and_mappings_give_the_same_samples(tmp_path):
    np.save(tmp_path / "a.npy", VALUES[::-1])
    for data in (
        VALUES[::-1],
        VALUES[::-1].tolist(),
        {"ax": VALUES[::-1, 0], "ay": VALUES[::-1, 1]},
        tmp_path / "a.npy",
    ):
        recording = load_recording(data, rate=2, channels=["ax", "ay"], labels=[(0, 1, "up")])
        np.testing.assert_array_equal(recording.signals[0].values, VALUES[::-1])
        assert (recording.end, recording.spans[0].label) == (2, "up")
    with pytest.raises(KinetabError, match="expected shape is"):
        load_recording(np.zeros((3, 10_000)), rate=50)


def test_reading_a_csv_imports_no_slow_module(write_file):
    script = "import sys, kinetab.data as d; d.load_recording(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, write_file("a.csv", CLEAN)], text=True).split()
    assert "numpy" in loaded
    assert not {"pandas", "scipy", "matplotlib", "pyarrow"} & set(loaded)


@pytest.mark.parametrize("number_format", ["{:.0f}", "{:.3f}", "{!r}", "{:.7e}", "{:.25f}", " {:+.4E}"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_numbers_are_parsed_like_python_floats(write_file, number_format, quote):
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=600) * 10.0 ** rng.integers(-3, 12, 600)
    cells = [number_format.format(number) for number in numbers.tolist()]
    text = "a,label\n" + "".join(f"{quote}{cell}{quote},é{row // 300}\n" for row, cell in enumerate(cells))
    recording = load_recording(write_file("a.csv", text), rate=1)
    np.testing.assert_array_equal(recording.signals[0].values[:, 0], np.float32(list(map(float, cells))))
    assert [span.label for span in recording.spans] == ["é0", "é1"]


@pytest.mark.parametrize("form", ["({}, {})", "[{}, {}]", "12:00:01.250 -> {}\t{}", "ax:{},ay:{}", "ax = {} ay = {}"])
def test_serial_capture_markup_is_removed(write_file, form):
    text = "Sensor ready\n" + "".join(form.format(*row) + "\n" for row in VALUES)
    recording = load_recording(write_file("a.txt", text), rate=50, channels="ax,ay")
    np.testing.assert_array_equal(recording.signals[0].values, VALUES)


def test_sparse_column_gets_its_own_rate(write_file):
    rows = "".join(f"{row / 50},{row},{'' if row % 10 else row}\n" for row in range(300))
    fast, slow = load_recording(write_file("a.csv", "time,ax,light\n" + rows)).signals
    assert (fast.channels, fast.rate, slow.channels, slow.rate) == (("ax",), 50, ("light",), 5)
    assert slow.values[:, 0].tolist() == list(range(0, 300, 10))


@pytest.mark.parametrize("preamble", ["", "Walk of Monday,,,\n,,,\n", "sep=,\n"])
def test_title_is_not_used_as_a_header(write_file, preamble):
    rows = "".join(f"{1710417600 + row / 4},1,2,{row}\n" for row in range(5))
    (signal,) = load_recording(write_file("a.csv", preamble + rows)).signals
    assert (signal.channels, signal.rate, len(signal.values)) == (("x", "y", "z"), 4, 5)
