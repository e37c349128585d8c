"""Inspection finds each injected defect, and nothing in valid data."""

import json
from dataclasses import replace

import numpy as np
import pytest

from kinetab.data import Recording, Signal, Span, load_dataset
from kinetab.data.inspection.description import inspect_data
from kinetab.data.inspection.findings import collect_findings
from kinetab.data.inspection.plot import write_plot
from kinetab.data.inspection.summary import format_description


def create_valid_recording(number):
    values = np.random.default_rng(number).normal([0, 0, 1], 0.1, (2000, 3)).astype(np.float32)
    spans = tuple(Span(4 * index, 4 * index + 4, ("walking", "sitting")[index % 2]) for index in range(10))
    return Recording(f"r{number}", (Signal("motion", ("ax", "ay", "az"), ("",) * 3, 50, values),), spans, f"s{number}")


def replace_signal(recording, **changes):
    return replace(recording, signals=(replace(recording.signals[0], **changes),))


def transform_values(transform):
    return lambda recording: replace_signal(recording, values=np.float32(transform(recording.signals[0].values)))


def replace_first_label(label):
    return lambda recording: replace(recording, spans=(Span(0, 4, label), *recording.spans[1:]))


DEFECTS = [
    ("clipping", transform_values(lambda values: values.clip(-0.2, 2))),
    ("dead_channel", transform_values(lambda values: values * [0, 1, 1])),
    ("gaps", transform_values(lambda values: np.where(np.arange(2000)[:, None] // 100 == 5, np.nan, values))),
    ("mixed_units", transform_values(lambda values: values * 9.81)),
    ("mixed_rates", lambda recording: replace_signal(recording, rate=25)),
    ("overlapping_labels", lambda recording: replace(recording, spans=(*recording.spans, Span(3, 5, "walking")))),
    ("misspelt_label", replace_first_label("Walking")),
    ("misspelt_label", replace_first_label("wakling")),
    ("rare_class", replace_first_label("falling over")),
    ("unlabelled", lambda recording: replace(recording, spans=())),
]


def test_valid_data_has_no_findings():
    assert collect_findings([create_valid_recording(number) for number in range(3)]) == []


@pytest.mark.parametrize(("kind", "inject_defect"), DEFECTS)
def test_injected_defect_is_reported_for_its_recording(kind, inject_defect):
    findings = collect_findings(
        [create_valid_recording(0), create_valid_recording(1), inject_defect(create_valid_recording(2))]
    )
    assert [finding.recordings for finding in findings if finding.kind == kind] == [("r2",)]
    assert {finding.kind for finding in findings} <= {kind, "rare_class"}


def test_file_without_timestamps_is_described_without_a_rate(write_file):
    description = inspect_data(write_file("a.csv", "ax,ay\n1,2\n3,1\n")).description
    assert (description["channels"], description["rate"], description["samples"]) == (["ax", "ay"], None, 2)
    assert "sample rate with rate" in format_description(description)


def test_plot_does_not_interpret_markup_in_labels(tmp_path):
    write_plot([replace_first_label(r"_$\oops$ <b>")(create_valid_recording(0))], tmp_path / "a.svg")
    assert r"_$\oops$ &lt;b&gt;" in (tmp_path / "a.svg").read_text()


def test_every_public_export_is_read_without_options(real_data):
    files = [path for path in (real_data / "exports").rglob("*.*") if path.suffix != ".md"]
    descriptions = {
        path.relative_to(real_data / "exports").as_posix(): inspect_data(path).description for path in files
    }
    json.dumps(descriptions, allow_nan=False)
    assert all(map(format_description, descriptions.values()))
    for name, expected in {
        "axivity/ax3_testfile_unix_timestamps.csv": (3, 100, 210),
        "edge_impulse/beta.00e69deb64d0.csv": (6, 100, 150),
        "edge_impulse/circle.3r7ulpn9.ingestion-5c4bbc78bc-wpszz.json": (3, 62.5, 625),
        "sensor_logger/ski/Gyroscope.csv": (3, 100, 497),
        "phyphox/Accelerometer.csv": (3, 100, 695),
        "arduino_serial/flex.csv": (6, None, 1190),
        "microbit_datalog/microbit.csv": (1, pytest.approx(9.1, 0.01), 431),
        "ucr/GunPoint_TRAIN.tsv": (1, 50, 7500),
    }.items():
        assert (
            len(descriptions[name]["channels"]),
            descriptions[name]["rate"],
            descriptions[name]["samples"],
        ) == expected
    assert descriptions["audacity/spinetail.txt"]["spans"] == 18


def test_clean_data_set_matches_numpy_loadtxt(real_data):
    directory = real_data / "hapt" / "test"
    recording = load_dataset(directory).recordings[0]
    expected = np.loadtxt(directory / f"{recording.name}.csv.gz", np.float32, delimiter=",", skiprows=1)
    np.testing.assert_array_equal(recording.signals[0].values, expected[:, 1:])
    assert (recording.signals[0].rate, recording.subject, recording.findings) == (50, "user03", ())
