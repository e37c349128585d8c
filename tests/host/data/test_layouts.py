"""Paths, takes, label files and in-memory inputs give the right recordings, labels and subjects."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import soundfile

from kinetab.data import load_dataset, load_recording
from kinetab.data.inspection.description import inspect_data
from kinetab.data.inspection.summary import format_description
from kinetab.errors import KinetabError

ROWS = "".join(f"{row / 10},{row},0,1\n" for row in range(40))
TAKE = "time,ax,ay,az\n" + ROWS


def summarise_dataset(source, **options):
    recordings = load_dataset(source, **options).recordings
    return {each.name: (*(span.label for span in each.spans), each.subject) for each in recordings}


def get_spans(recording):
    return [(round(span.start, 4), round(span.end, 4), span.label) for span in recording.spans]


@pytest.mark.parametrize(
    "expected",
    [
        {"jab_01": ("jab", None), "jab_02": ("jab", None)},
        {"jab": ("jab", None), "lift": ("lift", None), "rest2": ("rest", None)},
        {"subject1/jab_1": ("jab", "subject1"), "subject2/lift_1": ("lift", "subject2")},
        {"p1/jab/1": ("jab", "p1"), "p2/lift/1": ("lift", "p2")},
        {"jab/user_ann/1": ("jab", "user_ann"), "lift/user_bob/1": ("lift", "user_bob")},
        {"jab/take1": ("jab", None), "jab/take2": ("jab", None), "lift/take1": ("lift", None)},
        {"data/jab": ("jab", None), "data/lift": ("lift", None)},
        {"jab": ("jab", None), "lift": ("lift", None), "more/jab_2": ("jab", None)},
    ],
)
def test_paths_give_labels_and_subjects(write_file, tmp_path, expected):
    for name in expected:
        write_file(f"{name}.csv", TAKE)
    write_file("sketches/logger/logger.ino", "void setup() {}")
    assert summarise_dataset(tmp_path) == expected


@pytest.mark.parametrize("template", ["{}/{}_01.csv", "{}/{}.csv", "{}/{}/1.csv", "{}/{}.a1f.csv"])
def test_paths_with_two_readings_raise_and_each_remedy_selects_one(write_file, tmp_path, get_remedies, template):
    pairs = [(person, label) for person in ("ann", "bob") for label in ("jab", "sit_down")]
    for pair in pairs:
        write_file(template.format(*pair), TAKE)
    by_name, by_directory = get_remedies(lambda: load_dataset(tmp_path), "could be 'jab' or 'ann'")
    assert list(summarise_dataset(tmp_path, **by_name).values()) == [pair[::-1] for pair in pairs]
    assert list(summarise_dataset(tmp_path, **by_directory).values()) == pairs


@pytest.mark.parametrize("names", [None, "{label}_#_{sensor}"])
def test_files_named_after_their_sensors_form_one_recording(write_file, tmp_path, names):
    for name in ("jab_1_accel", "jab_1_gyro", "lift_1_accel", "lift_1_gyro"):
        write_file(f"{name}.csv", "time,x,y,z\n" + ROWS)
    assert summarise_dataset(tmp_path, names=names) == {"jab_1": ("jab", None), "lift_1": ("lift", None)}
    recording = load_dataset(tmp_path, names=names, channels="ax,gx").recordings[0]
    assert [(signal.name, signal.channels) for signal in recording.signals] == [("accel", ("ax",)), ("gyro", ("gx",))]


@pytest.mark.parametrize(
    ("names", "message"), [("{lable}", "did you mean 'label'"), ("*", "at least one"), ("x_{label}", "do not match")]
)
def test_invalid_names_pattern_raises_with_the_cause(write_file, names, message):
    with pytest.raises(KinetabError, match=message):
        load_dataset(write_file("jab.csv", TAKE).parent, names=names)


@pytest.mark.parametrize("options", [{}, {"rate": 10}])
def test_stray_archive_and_table_are_left_out_and_named(write_file, tmp_path, options):
    for name in ("jab/1.csv", "jab/2.csv", "lift/1.csv"):
        write_file(f"set/{name}", TAKE)
    shutil.make_archive(tmp_path / "set/backup", "zip", tmp_path / "set/jab")
    write_file("set/trims.csv", "trace,end\na,900\nb,880\n")
    description = inspect_data(tmp_path / "set", **options).description
    assert (description["recordings"], description["rate"], list(description["labels"])) == (3, 10, ["jab", "lift"])
    strays = [finding["recordings"] for finding in description["findings"] if finding["kind"] == "stray_files"]
    assert strays == [("backup.zip",), ("trims",)]


@pytest.mark.parametrize(
    ("header", "between", "line_end"),
    [
        ("x,y,z\n", ",,\n", "\n"),
        ("x,y,z\n", "x,y,z\n", "\n"),
        ("x,y,z\n", "\n", "\r\r\n"),
        ("\n-,-,-\n", "\n-,-,-,2\n", "\n"),
    ],
)
def test_separator_rows_split_a_file_into_takes(write_file, header, between, line_end):
    text = (header + between.join(["1.5,2,3\n" * 20] * 3)).replace("\n", line_end)
    write_file("jab.csv", text)
    recording = load_dataset(write_file("lift.csv", text).parent, rate=10).recordings[0]
    assert [span.end - span.start for span in recording.spans] == pytest.approx([2] * 3)


def test_directory_with_its_own_index_is_not_a_label(write_file, tmp_path):
    for name, content in {"ann/1.csv": TAKE, "ann/2.csv": TAKE, "ann/labels.csv": "recording,label\n1,jab\n"}.items():
        write_file(name, content)
    assert summarise_dataset(tmp_path) == {"ann/1": ("jab", None), "ann/2": (None,)}


def test_restarting_time_splits_a_file_into_takes(write_file):
    write_file("jab.csv", TAKE + ROWS + TAKE)
    recordings = load_dataset(write_file("lift.csv", TAKE).parent).recordings
    assert [(each.name, get_spans(each)) for each in recordings[:3]] == [
        (f"jab#{n}", [(0, 4, "jab")]) for n in (1, 2, 3)
    ]


def format_region(start, end):
    return {"start": start, "end": end, "timeserieslabels": ["walk"]}


LABEL_FILES = {
    "boris.tsv": "Observation id\tSubject\tBehavior\tStart (s)\tStop (s)\nday\tann\twalk\t1.000\t3.000\n",
    "das.csv": "name,start_seconds,stop_seconds\nwalk,1,3\n",
    "raven.txt": "Selection\tView\tBegin Time (s)\tEnd Time (s)\tSpecies\n1\tWaveform\t1\t3\twalk\n"
    "1\tSpectrogram\t1\t3\twalk\n",
    "minimal.json": json.dumps([{"csv": "/upload/0a1b2c3d-a.csv", "label": [format_region(1, 3)]}]),
    "rows.json": json.dumps([{"annotations": [{"result": [{"value": format_region(10, 30)}, {"type": "relation"}]}]}]),
    "structured_labels.labels": json.dumps(
        {"structuredLabels": {"a.csv": [{"startIndex": 10, "endIndex": 29, "label": "walk"}]}}
    ),
}


@pytest.mark.parametrize("name", LABEL_FILES)
def test_annotation_tools_give_the_same_span(write_file, name):
    recording = load_recording(write_file("a.csv", TAKE), labels=write_file(name, LABEL_FILES[name]))
    assert get_spans(recording) == [(1, 3, "walk")]


def test_audacity_labels_may_be_digits_and_points(write_file, tmp_path):
    soundfile.write(tmp_path / "a.wav", np.zeros(64000), 8000)
    write_file("a.txt", "0.5\t1.0\t1\n3\t3\t2\n7\t7\t2\n")
    assert get_spans(load_dataset(tmp_path).recordings[0]) == [(0.5, 1, "1"), (2.5, 3.5, "2"), (6.5, 7.5, "2")]


def test_inspection_shows_how_the_input_was_read(write_file, tmp_path):
    write_file("a.csv", "Time (ms),ax,note\n0,1,ok\n20,2,ok\n")
    write_file("labels.csv", "recording,label\na,walk\n")
    write_file("recordings.csv", "recording,subject\na,ann\n")
    lines = format_description(inspect_data(tmp_path).description).splitlines()
    expected = {
        "time: column 'Time (ms)', in ms",
        "columns left out: note",
        "labels from: labels.csv",
        "subjects from: recordings.csv",
    }
    assert expected <= set(lines)


CLIPS = np.random.default_rng(0).normal(size=(2, 30, 3)).astype(np.float32)
PADDED = np.where(np.arange(30)[:, None] < np.array([30, 20])[:, None, None], CLIPS, np.nan)
CLIP_INPUTS = {
    "list": [CLIPS[0], CLIPS[1, :20]],
    "padded": PADDED,
    "masked": np.ma.array(CLIPS, mask=np.isnan(PADDED)),
    "frames": [pd.DataFrame(clip, columns=[*"xyz"]) for clip in (CLIPS[0], CLIPS[1, :20])],
    "nested lists": [CLIPS[0].tolist(), CLIPS[1, :20].tolist()],
}


@pytest.mark.parametrize("form", CLIP_INPUTS)
def test_clips_with_one_label_each(form):
    recordings = load_dataset(CLIP_INPUTS[form], labels=np.array([7, 8]), subjects=["a", "b"], rate=10).recordings
    assert [(get_spans(each), each.subject) for each in recordings] == [([(0, 3, "7")], "a"), ([(0, 2, "8")], "b")]
    np.testing.assert_array_equal(recordings[1].signals[0].values, CLIPS[1, :20])


@pytest.mark.parametrize(
    "labels",
    [
        ["sit"] * 10 + [None] * 5 + ["walk"] * 15,
        pd.Series(["sit"] * 10 + [np.nan] * 5 + ["walk"] * 15),
        pd.DataFrame({"label": ["sit", "walk"], "start": [0, 1.5], "end": [1, 3]}),
    ],
)
def test_labels_per_sample_or_as_a_frame(labels):
    recordings = (
        load_recording(CLIPS[0], labels=labels, rate=10),
        *load_dataset(CLIPS[0], labels=labels, rate=10).recordings,
    )
    assert [get_spans(each) for each in recordings] == [[(0, 1, "sit"), (1.5, 3, "walk")]] * 2


def test_masked_values_are_missing_and_pcm_is_scaled_like_a_wav_file():
    (signal,) = load_recording(np.ma.array(np.int16([16384, 5, -32768]), mask=[0, 1, 0]), rate=8000).signals
    assert signal.channels == ("audio",)
    np.testing.assert_array_equal(signal.values[:, 0], [0.5, np.nan, -1])


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        (CLIPS, {"labels": ["a"]}, "labels must have one item for each of the 2 clips"),
        (CLIPS[0], {"labels": ["a"] * 7}, "labels has 7 items for 30"),
        (CLIPS[0], {"labels": [(0, "x")]}, r"labels has \(0, 'x'\)"),
        (CLIPS, {"labels": "ab", "rate": "fast"}, "rate must be of type"),
        (CLIPS, {"chanels": "ax"}, "did you mean 'channels'"),
        (object(), {}, "must be a path, a data frame or an array"),
        ([], {}, "has no labels"),
    ],
)
def test_other_inputs_raise_and_name_the_parameter(source, options, message):
    with pytest.raises(KinetabError, match=message):
        load_dataset(source, **{"rate": 10, **options})
