"""Each layout of a data set and each kind of label file gives the right spans."""

import json
import shutil

import numpy as np
import pytest

from kinetab.data import Recording, Signal, Span, load_dataset, load_recording
from kinetab.data.writing import add_take
from kinetab.errors import KinetabError

TAKE = "time,ax\n" + "".join(f"{row / 10},{row}\n" for row in range(40))
DATED = "time,ax\n" + "".join(f"{1710417600000 + row * 100},{row}\n" for row in range(40))  # 2024-03-14 12:00 UTC
SPANS = [(0.5, 2, "sit"), (2, 4, "café walk")]
INDEX = "recording,start,end,label\na,0.5,2,sit\na,2,4,café walk\n"


def get_spans(recording):
    return [(round(span.start, 4), round(span.end, 4), span.label) for span in recording.spans]


def format_label_studio(scale, origin=0):
    values = [{"start": origin + a * scale, "end": origin + b * scale, "timeserieslabels": [c]} for a, b, c in SPANS]
    task = {
        "data": {"csv": "/data/upload/1/0a1b2c3d-a.csv"},
        "annotations": [{"result": [{"value": v} for v in values]}],
    }
    return json.dumps([task])


@pytest.mark.parametrize(
    ("take", "name", "content"),
    [
        (TAKE, "labels.csv", INDEX),
        (TAKE, "Labels.CSV", "Label;End;Start;File\n sit ;2;0,5;A.csv\ncafe\u0301 walk;4;2;a\n;;;\n"),
        (TAKE, "labels.csv", "My labels\n\nstart (ms),duration (ms),activity\n500,1500,sit\n2000,2000,café walk\n"),
        (TAKE, "labels.csv", "start,end,label\n0:00.5,0:02,sit\n00:00:02,00:00:04,café walk\n"),
        (TAKE, "a.txt", "0.5\t2.0\tsit\n\\\t100.0\t200.0\n2.0\t4.0\tcafé walk\n"),
        (TAKE, "a.labels.csv", "time,label\n0.5,sit\n2,café walk\n"),
        (TAKE, "project.json", format_label_studio(1)),
        (DATED, "project.json", format_label_studio(1000, 1710417600000)),
        (DATED, "labels.csv", INDEX),
        (DATED, "labels.csv", "start,end,label\n12:00:00.5,12:00:02,sit\n12:00:02,12:00:04,café walk\n"),
        (DATED, "labels.csv", "time,label\n2024-03-14T13:00:00.5+01:00,sit\n2024-03-14T12:00:02Z,café walk\n"),
    ],
)
def test_every_label_file_format_gives_the_same_spans(write_file, take, name, content):
    write_file(name, content)
    (recording,) = load_dataset(write_file("a.csv", take).parent).recordings
    assert get_spans(recording) == SPANS


def test_count_column_is_optional_per_row(write_file):
    write_file("labels.csv", "recording,start,end,label,count\na,0,2,squat,12\na,2,4,rest,\n")
    (recording,) = load_dataset(write_file("a.csv", TAKE).parent).recordings
    assert [span.count for span in recording.spans] == [12, None]


def test_edge_impulse_intervals_include_their_last_row(write_file):
    parts = [
        {"startIndex": 5, "endIndex": 19, "label": "sit"},
        {"startIndex": 20, "endIndex": 39, "label": "café walk"},
    ]
    write_file(
        "info.labels", json.dumps({"files": [{"path": "a.csv", "label": {"type": "multi-label", "labels": parts}}]})
    )
    assert get_spans(load_dataset(write_file("a.csv", TAKE).parent).recordings[0]) == SPANS


def test_label_and_subject_columns_split_a_table_into_recordings(write_file):
    labels = [""] * 5 + ["sit"] * 15 + ["café walk"] * 20
    rows = [f"{user},{row / 10},{row},{label}\n" for user in (7, 8) for row, label in enumerate(labels)]
    recordings = load_dataset(write_file("all.csv", "user,time,ax,activity\n" + "".join(rows))).recordings
    assert [(r.subject, r.signals[0].channels, get_spans(r)) for r in recordings] == [(s, ("ax",), SPANS) for s in "78"]


def test_directory_names_are_labels_on_disk_and_in_a_zip(write_file, tmp_path):
    for name in ("set/wave/1.csv", "set/wave/2.csv", "set/knock/1.csv"):
        write_file(name, TAKE)
    write_file("set/wave/.DS_Store", b"\0")
    write_file("set/recordings.csv", "recording,subject\nwave/2,ann\n")
    for path in (tmp_path / "set", shutil.make_archive(tmp_path / "packed", "zip", tmp_path, "set")):
        actual = {r.name: (get_spans(r), r.subject) for r in load_dataset(path).recordings}
        wave = [(0, 4, "wave")]
        assert actual == {"knock/1": ([(0, 4, "knock")], None), "wave/1": (wave, None), "wave/2": (wave, "ann")}


def test_sensor_logger_zip_is_one_recording(write_file, tmp_path):
    for name, first_row in (("Accelerometer", 0), ("Gyroscope", 5)):
        rows = "".join(f"{1710417600 * 10**9 + row * 10**8},{row / 10},3,2,1\n" for row in range(first_row, 40))
        write_file(f"app/{name}.csv", "time,seconds_elapsed,z,y,x\n" + rows)
    write_file("app/Metadata.csv", "version,device\n3,phone\n")
    write_file("app/Battery.csv", "")
    write_file(
        "app/Annotation.csv",
        "time,seconds_elapsed,text\n1710417600500000000,0.5,sit\n1710417602000000000,2,café walk\n",
    )
    recording = load_recording(shutil.make_archive(tmp_path / "walk", "zip", tmp_path / "app"), channels="ax,az,gy")
    assert [(s.channels, s.units[0], s.start, s.values[0].tolist()) for s in recording.signals] == [
        (("ax", "az"), "m/s^2", 0, [1, 3]),
        (("gy",), "rad/s", pytest.approx(0.5), [2]),
    ]
    assert get_spans(recording) == SPANS


def test_empty_lines_split_a_serial_capture_into_takes(write_file):
    write_file("flex.csv", "aX,aY\n1,2\n3,4\n\n5,6\n,\n7,8\n\n")
    dataset = load_dataset(write_file("punch.csv", "accX,accY\n1,2\n").parent, rate=1)
    assert [get_spans(r) for r in dataset.recordings] == [[(0, 2, "flex"), (2, 5, "flex")], [(0, 1, "punch")]]
    assert {r.signals[0].channels for r in dataset.recordings} == {("aX", "aY")}


def test_ucr_clip_padding_is_removed(write_file):
    table = write_file("x_TRAIN.tsv", "1\t" + "0.5\t" * 8 + "0.5\n-1\t0.25\t0.75" + "\tNaN" * 7 + "\n")
    cases = write_file("x.ts", "@classLabel true a b\n@data\n1,2,3:4,?,6:a\n7:8:b\n")
    assert [get_spans(r) for r in load_dataset(table, rate=1).recordings] == [[(0, 9, "1")], [(0, 2, "-1")]]
    np.testing.assert_array_equal(load_recording(cases).signals[0].values, [[1, 4], [2, np.nan], [3, 6], [7, 8]])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (INDEX + "b,0,1,sit\n", "names b, but there is no such recording"),
        (INDEX.replace("0.5,2", "2,0.5"), "line 2: the label ends at 0.5, before"),
        (INDEX.replace("0.5", "soon"), "line 2: start is 'soon'"),
        (INDEX.replace("sit", ""), "line 2: the label is empty"),
        (INDEX.replace("sit", "sit, still"), "line 2: more values"),
        ("recording,start,end,label\na,500,2000,sit\n", "begin at 500 s, but it runs from 0 to 4 s"),
        ("recording,start,label\na,0,sit\n", "no end column"),
        ("what,ever\nx,y\n", "needs the header recording,start,end,label"),
        ("recording,start,end,label\n", "has no labels"),
    ],
)
def test_invalid_label_file_raises_with_the_cause(write_file, content, message):
    write_file("labels.csv", content)
    with pytest.raises(KinetabError, match=message):
        load_dataset(write_file("a.csv", TAKE).parent)


def test_file_names_with_several_numbers_are_not_used_as_labels(write_file):
    write_file("exp01_user01.csv", TAKE)
    with pytest.raises(KinetabError, match=r"no labels; add a labels\.csv"):
        load_dataset(write_file("exp02_user02.csv", TAKE).parent)


def test_labels_option_replaces_the_index(write_file):
    write_file("set/labels.csv", "recording,start,end,label\na,0,1,other\n")
    assert (
        get_spans(load_dataset(write_file("set/a.csv", TAKE).parent, labels=write_file("b.csv", INDEX)).recordings[0])
        == SPANS
    )


def test_added_takes_are_read_back_unchanged(tmp_path):
    values = np.random.default_rng(0).normal(size=(119, 2)).astype(np.float32)
    values[[0, 50]] = np.nan
    motion = Signal("imu", ("ax", "gx"), ("g", "deg/s"), 119, values)
    audio = Signal("mic", ("audio",), ("",), 8000, np.float32(np.arange(8000) - 4000)[:, None] / 32768)
    label = 'up, "fast"'
    for signals in ((motion,), (motion, audio), (audio,)):
        add_take(tmp_path / "set", Recording("../wave", signals, (Span(0.25, 0.75, label),), "ann"))
    recordings = load_dataset(tmp_path / "set").recordings
    assert [(r.name, r.subject, get_spans(r)) for r in recordings] == [
        (f"wave_00{number}", "ann", [(0.25, 0.75, label)]) for number in (1, 2, 3)
    ]
    for read, written in zip(recordings[1].signals, (motion, audio), strict=True):
        assert (read.channels, read.units, read.rate) == (written.channels, written.units, written.rate)
        np.testing.assert_array_equal(read.values, written.values)


def test_add_take_preserves_an_existing_index_and_requires_one(write_file, tmp_path):
    take = Recording("a", (Signal("m", ("ax",), ("",), 10, np.ones((40, 1), np.float32)),), (Span(0, 1, "new"),))
    write_file("set/a.csv", TAKE)
    with pytest.raises(KinetabError, match=r"no labels\.csv"):
        add_take(tmp_path / "set", take)
    index = write_file("set/labels.csv", "label;recording;start;end;remark\nold;a;0;1;mine")
    add_take(tmp_path / "set", take)
    assert index.read_text() == "label;recording;start;end;remark\nold;a;0;1;mine\nnew;a_001;0;1;\n"


def test_equal_channel_names_are_prefixed_with_their_file_names(write_file):
    write_file("a/ankle.csv", TAKE)
    write_file("a/wrist.csv", TAKE)
    (recording,) = load_dataset(write_file("labels.csv", INDEX).parent).recordings
    assert [signal.channels for signal in recording.signals] == [("ankle_ax",), ("wrist_ax",)]


def test_index_overrides_sensor_like_file_names_and_stray_files_are_skipped(write_file, caplog):
    for name, content in {"motion.csv": TAKE, "audio.csv": TAKE, "info.txt": "Recorded on Monday\n"}.items():
        write_file(name, content)
    dataset = load_dataset(write_file("labels.csv", "recording,label\nmotion,a\naudio,b\n").parent)
    assert [(r.name, get_spans(r)) for r in dataset.recordings] == [("audio", [(0, 4, "b")]), ("motion", [(0, 4, "a")])]
    assert "info.txt" in caplog.text
