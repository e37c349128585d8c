"""Both gesture methods handle invalid examples and settings in the same way."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Span
from tests.support.gestures import GRAVITY, RATE, make_dataset, make_gesture_dataset

METHODS = {"dtw": {"templates": 1}, "gesture-hmm": {"rounds": 1, "max_bytes": 2000}}


@pytest.fixture(params=METHODS)
def train(request):
    return partial(kinetab.train, method=request.param, **METHODS[request.param])


def make_corrupted_dataset(name, value, columns=slice(None)):
    """Return a data set whose fourth example is overwritten with `value`, and that example's span."""
    (recording,) = make_gesture_dataset(0, repeats=3).recordings
    span = recording.spans[3]
    recording.signals[0].values[round(span.start * RATE) : round(span.end * RATE), columns] = value
    return DataSet((replace(recording, name=name),)), span


def test_all_nan_example_raises_with_its_label_and_location(train):
    dataset, span = make_corrupted_dataset("monday", np.nan)
    with pytest.raises(KinetabError, match=f"'{span.label}' at {span.start:g} s in monday is empty or all NaN"):
        train(dataset)


@pytest.mark.parametrize(
    ("span", "problem"), [(Span(900, 901, "odd"), "empty"), (Span(0, 2 / RATE, "odd"), "only 2 of")]
)
def test_example_with_too_few_samples_raises_with_its_label(train, span, problem):
    (recording,) = make_gesture_dataset(0, repeats=3).recordings
    with pytest.raises(KinetabError, match=f"'odd' .* {problem}"):
        train(DataSet((replace(recording, spans=(*recording.spans, span, span)),)), ignore="empty_class")


def test_missing_values_log_a_warning_with_the_label(train, caplog, request):
    dataset, span = make_corrupted_dataset(request.node.name, np.nan, 1)
    train(dataset)
    assert f"'{span.label}' at {span.start:g} s in {request.node.name} has NaN or missing samples" in caplog.text


def test_dtw_warns_about_a_motionless_example(caplog):
    dataset, span = make_corrupted_dataset("tuesday", GRAVITY)
    kinetab.train(dataset, "dtw", templates=1)
    assert caplog.messages == [
        f"the example of '{span.label}' at {span.start:g} s in tuesday has almost no motion and is ignored"
    ]


def test_constant_readings_raise(train):
    with pytest.raises(KinetabError, match="never change, so 'left'"):
        train(make_dataset(np.tile(GRAVITY, (4 * RATE, 1)), [Span(0, 1, "left"), Span(2, 3, "left")]))


def test_max_delay_below_one_frame_raises(train):
    with pytest.raises(KinetabError, match=r"max_delay=0\.001 is too short"):
        train(make_gesture_dataset(0, repeats=3), max_delay=0.001)


@pytest.mark.parametrize("value", [True, "high", 2, np.nan])
def test_invalid_min_score_raises(train, value):
    with pytest.raises(KinetabError, match=r"invalid min_score=.*must be"):
        train(make_gesture_dataset(0, repeats=3), min_score=value)
