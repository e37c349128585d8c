"""Traces, data frames, plots and displays."""

from dataclasses import replace

import numpy as np
import pytest
from matplotlib.figure import Figure

import kinetab
from tests.support.models import get_activity_model, make_activity_recording


@pytest.fixture(scope="module")
def recording():
    return make_activity_recording(9)


def test_state_scores_favour_the_true_label_and_features_have_names(recording):
    model = get_activity_model()
    trace = kinetab.trace_layer(model, recording)
    for span in recording.spans:
        inside = (trace.times > span.start + 2) & (trace.times < span.end - 1)
        assert trace.labels[np.median(trace.scores[inside], axis=0).argmax()] == span.label
    assert trace.features.shape == (len(trace.times), len(trace.feature_names))
    assert {event.reason for event in kinetab.run(model, recording)} <= set(trace.feature_names)


def test_dtw_score_is_positive_at_the_end_of_each_event_and_not_at_rest(gestures, spotter):
    trace = kinetab.trace_layer(spotter, gestures.recordings[0])
    events = list(kinetab.run(spotter, gestures.recordings[0]))
    assert len(events) == 10
    for event in events:
        assert trace.scores[np.abs(trace.times - event.end).argmin(), trace.labels.index(event.label)] > 0
    assert not (trace.scores[trace.times < 1.4] > 0).any()


def test_event_frame_has_every_field_even_if_empty(recording):
    events = list(kinetab.run(get_activity_model(), recording))
    frame = kinetab.tabulate_events(events)
    assert frame["label"].tolist() == [event.label for event in events] != []
    assert list(kinetab.tabulate_events([]).columns) == list(frame.columns)


def test_plots_draw_on_the_given_axes_with_labels_as_text(recording):
    model = get_activity_model()
    recording = replace(recording, name=r"$\undefined$")
    figure = Figure()
    timeline, matrix = figure.subplots(2)
    assert kinetab.plot_timeline(model, recording, timeline) is timeline
    assert [len(bars.get_paths()) for bars in timeline.collections] == [
        len(recording.spans),
        len(list(kinetab.run(model, recording))),
    ]
    kinetab.plot_confusion(kinetab.evaluate(model, kinetab.DataSet((recording,))), ax=matrix)
    np.testing.assert_allclose(matrix.images[0].get_array().sum(axis=1), 100)
    figure.draw_without_rendering()


def test_displays_escape_labels(gestures, spotter):
    for markup in (gestures._repr_html_(), spotter._repr_html_()):
        assert "&lt;img" in markup
        assert "<img" not in markup
    assert repr(gestures).startswith("<DataSet of 4 recordings, 2 known subjects, 124 s")


def test_dir_lists_the_api():
    assert {"train", "ModelClassifier", "trace_layer"} <= set(dir(kinetab))
    assert all(callable(getattr(kinetab, name)) for name in dir(kinetab))
