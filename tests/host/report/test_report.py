"""The report is one self-contained page whose scores are those of `evaluate`."""

import os
import shutil
import subprocess
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from kinetab import DataSet, Event, Span, evaluate, train
from kinetab.report import write_report
from kinetab.report.analysis import compute_operating_points, select_worst_failures
from kinetab.report.charts import format_line_path
from kinetab.report.importance import ImportanceEstimator
from kinetab.scoring.layers import LayerScore
from kinetab.scoring.results import RecordingResult, collect_delays
from tests.support import skip_unavailable
from tests.support.models import make_activity_recording, transform_values


class ParsedPage(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), [], []
        self.feed(markup)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.attributes += attrs

    def handle_data(self, data):
        self.texts.append(data)


@pytest.fixture(scope="module")
def report(gestures, spotter, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    first = gestures.recordings[0]
    dataset = DataSet((replace(first, spans=first.spans[1:], subject=None), *gestures.recordings[1:]))
    return path, write_report(spotter, dataset, path), evaluate(spotter, dataset)


def test_page_has_every_section_and_the_scores_of_evaluate(report, spotter):
    path, scores, evaluated = report
    texts = ParsedPage(path.read_text(encoding="utf-8")).texts
    assert scores == evaluated
    parts = {"Timeline", "Confusion matrix", "Scores by class", "Scores by subject", "False alarms against misses"}
    parts |= {"Delay", "Worst errors", "Templates", "Load on the board", "Channel importance", spotter.id}
    assert parts | {f"{scores['gestures']['f1']:.3f}", f"{spotter.ram_bytes:,}"} <= set(texts)
    assert any(text.startswith("wave fired in unlabelled time") for text in texts)
    assert any("may be optimistic" in text for text in texts)


def test_labels_are_escaped_and_no_resource_is_linked(report, gestures):
    page = ParsedPage(report[0].read_text(encoding="utf-8"))
    assert gestures.labels[0] in page.texts
    assert not page.tags & {"img", "script", "link", "iframe"}
    assert all(value.startswith("#") for name, value in page.attributes if name in ("href", "src"))


def test_browser_parses_the_same_elements_and_text(report, gestures, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser is None:
        skip_unavailable("needs chromium")
    options = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.append("--no-sandbox")  # Chromium does not start as root otherwise
    command = [browser, "--headless", *options, f"--user-data-dir={tmp_path}", "--dump-dom"]
    shown = ParsedPage(subprocess.run([*command, report[0].as_uri()], capture_output=True, check=True).stdout.decode())
    written = ParsedPage(report[0].read_text(encoding="utf-8"))
    assert shown.tags == written.tags
    assert "".join(shown.texts).split() == "".join(written.texts).split()


def test_states_layer_has_expected_delays_failures_and_operating_points(gestures, spotter):
    spans = [Span(0, 900, "sit"), Span(900, 1800, "walk"), Span(2000, 3800, "run")]
    events = [
        Event(start, end, label, "states", score, start + 2)
        for start, end, label, score in [(0, 901, "sit", 0.9), (901, 1900, "walk", 0.8), (1900, 3800, "sit", 0.3)]
    ]
    results = [
        RecordingResult(gestures.recordings[0], spans, events, LayerScore(replace(spotter.layers[0], kind="states")))
    ]
    assert collect_delays(results) == [2, 3]
    assert [failure.description for failure in select_worst_failures(results, 5)] == [
        "run classified as sit for 1800.0 s",
        "walk classified as sit for 1.0 s",
    ]
    assert compute_operating_points(results) == [(0, 1, 1 / 3), (0.8, 0, 1 / 3), (0.9, 0, 2 / 3)]


def test_line_path_is_interrupted_at_nan():
    assert format_line_path(np.arange(5.0), np.array([5, 3, np.nan, 4, 6])) == "m0 5l0 0 1-2m2 1l0 0 1 2"


def test_importance_is_high_for_the_moving_channel_and_zero_for_noise():
    def keep_first_axis(values):
        return np.column_stack([values[:, 0], np.random.default_rng(0).normal([0, 1], 0.02, (len(values), 2))])

    recordings = [transform_values(make_activity_recording(seed), keep_first_axis) for seed in range(4)]
    model = train(DataSet(tuple(recordings[:3])), max_bytes=1000)
    estimator = ImportanceEstimator(model, recordings[3:])
    falls = estimator.estimate_channel_importance()["states"]
    assert falls["ax"] > 0.3 > 0.1 > max(abs(falls["ay"]), abs(falls["az"]))
    fractions = estimator.estimate_feature_importance(model.layers[0])
    assert sum(fractions.values()) == pytest.approx(1)
    assert "ax" in max(fractions, key=fractions.get)
