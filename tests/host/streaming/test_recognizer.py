import itertools
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.metrics import accuracy_score, f1_score

import kinetab
from kinetab import Event, KinetabError, Recognizer, Span
from kinetab.compile.image import compile_image
from kinetab.contract import Channel, Sensor
from kinetab.scoring.states import FluentScore, SampleTimes, StateScore
from kinetab.streaming.blocks import MAX_MISSING_STEPS
from kinetab.streaming.events import EventDecoder, EventRecord
from kinetab.streaming.readings import convert_to_readings
from kinetab_runtime.layout import BEGIN, CLOCK_MASK, END
from tests.support.models import get_activity_model, make_activity_recording

SAMPLES = make_activity_recording(9).signals[0].values


def recognise_chunks(*chunks):
    recognizer = Recognizer(get_activity_model())
    events = [event for chunk in chunks for event in (recognizer.feed if np.ndim(chunk) else recognizer.gap)(chunk)]
    return events + recognizer.flush()


@pytest.mark.parametrize("seed", range(4))
def test_events_do_not_depend_on_how_samples_are_split(seed):
    chunks = np.split(SAMPLES, np.sort(np.random.default_rng(seed).integers(len(SAMPLES), size=60)))
    assert recognise_chunks(*chunks) == recognise_chunks(SAMPLES)


def test_single_samples_give_same_events_as_run():
    assert [event for event in recognise_chunks(*SAMPLES) if not event.ongoing] == list(
        kinetab.run(get_activity_model(), make_activity_recording(9))
    )


@pytest.mark.parametrize("length", [1, 420, 1013, 1700])
def test_truncating_stream_keeps_earlier_decisions(length):
    def select_decided(events):
        return [event for event in events if event.ongoing and event.decided < length / 50]

    assert select_decided(recognise_chunks(SAMPLES[:length])) == select_decided(recognise_chunks(SAMPLES))


@pytest.mark.parametrize("seconds", [3.3, MAX_MISSING_STEPS / 2 + 0.5, 3 * MAX_MISSING_STEPS + 0.26])
def test_gap_equals_missing_samples_and_has_no_label(seconds):
    events = recognise_chunks(SAMPLES[:610], seconds, SAMPLES[610:])
    assert events == recognise_chunks(SAMPLES[:610], np.full((round(seconds * 50), 3), np.nan), SAMPLES[610:])
    assert not [event for event in events if event.start < 13.5 < event.end]
    assert events[-1].end == pytest.approx(48 + seconds, abs=0.5)


def test_event_times_continue_when_clock_wraps():
    seconds = (CLOCK_MASK + 1) / 2 - 20
    shifted = [
        replace(event, start=event.start + seconds, end=event.end + seconds, decided=event.decided + seconds)
        for event in recognise_chunks(SAMPLES)
    ]
    assert recognise_chunks(seconds, SAMPLES) == shifted


def test_status_returns_current_label():
    recognizer = Recognizer(get_activity_model())
    assert recognizer.status() == (None, 0)
    recognizer.feed(SAMPLES[:750])
    assert recognizer.status() == ("sway", 0)


def test_feed_rejects_wrong_shape():
    with pytest.raises(KinetabError, match=r"rows of ax, ay, az, but samples has shape \(5, 2\)"):
        Recognizer(get_activity_model()).feed(np.zeros((5, 2)))


@pytest.mark.parametrize("seed", range(6))
def test_scores_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, predicted = (
        np.repeat(rng.choice(list(names), 30), rng.multinomial(300, [1 / 30] * 30)) for names in ("abc-", "abd-")
    )

    def list_intervals(labels):
        edges = [0, *np.flatnonzero(labels[1:] != labels[:-1]) + 1, len(labels)]
        return [(7 + a / 50, 7 + b / 50, str(labels[a])) for a, b in itertools.pairwise(edges) if labels[a] != "-"]

    states, fluents = StateScore(), FluentScore(["a"])
    for score in (states, fluents):
        score.add_recording(
            [Event(*row, "", 1, 0) for row in list_intervals(predicted)],
            [Span(*row) for row in list_intervals(truth)],
            SampleTimes(7, 50, 300),
        )
    is_labelled = truth != "-"
    assert states.summarise()["accuracy"] == pytest.approx(accuracy_score(truth[is_labelled], predicted[is_labelled]))
    macro = f1_score(truth[is_labelled], predicted[is_labelled], labels=np.unique(truth[is_labelled]), average="macro")
    assert states.summarise()["macro_f1"] == pytest.approx(macro)
    assert fluents.summarise()["f1"] == pytest.approx(f1_score(truth == "a", predicted == "a"))


def test_quantise_rounds_and_clips_like_numpy():
    (sensor,) = get_activity_model().sensors
    offsets, gains = np.float32([(channel.offset, channel.gain) for channel in sensor.channels]).T
    halves = (np.arange(-300, 300).reshape(-1, 3) + 0.5) / gains + offsets
    readings = np.float32([*np.random.default_rng(0).normal(0, 3, (500, 3)), *halves, [np.nan, np.inf, -np.inf]])
    expected = np.nan_to_num(np.clip(np.rint((readings - offsets) * gains), -32767, 32767), nan=-32768)
    assert np.array_equal(sensor.quantise(readings), expected)


def test_feed_copies_caller_buffer():
    samples, buffer = make_activity_recording(9).signals[0].values, np.zeros(3, np.float32)
    recognizer, events = kinetab.Recognizer(get_activity_model()), []
    for buffer[:] in samples:
        events += recognizer.feed(buffer)
    assert events == kinetab.Recognizer(get_activity_model()).feed(samples) != []


MOTION_SENSOR = Sensor("motion", "motion", Fraction(50), tuple(Channel(f"a{axis}", "g", 0, 4096) for axis in "xyz"))
COLUMNS = {"time": [0, 0.02], "accZ (g)": [3, 6], "accY (g)": [2, None], "accX (g)": [1, 4]}


@pytest.mark.parametrize(
    "samples",
    [
        COLUMNS,
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS).convert_dtypes(),
        pl.DataFrame(COLUMNS, strict=False),
        pd.DataFrame([[1, 2, 3], [4, np.nan, 6]]),
        np.array([(3, 1, 2), (6, 4, np.nan)], [("az", float), ("ax", float), ("ay", float)]),
        np.ma.masked_equal([[1, 2, 3], [4, 99, 6]], 99),
        [[1, 2, 3], [4, None, 6]],
    ],
    ids=lambda samples: type(samples).__name__,
)
def test_feed_matches_columns_by_name_and_keeps_missing_values(samples):
    np.testing.assert_array_equal(convert_to_readings(samples, MOTION_SENSOR), [[1, 2, 3], [4, np.nan, 6]])


def test_feed_matches_single_row_by_name():
    for row in ({"az": 3, "ay": 2, "ax": 1}, pd.Series({"az": 3, "ay": 2, "ax": 1})):
        assert convert_to_readings(row, MOTION_SENSOR).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        (pd.DataFrame({"gx": [1], "gy": [1], "gz": [1]}), "samples has no column ax"),
        (pd.DataFrame({f"a{axis} (m/s^2)": [1] for axis in "xyz"}), "not in the model's unit, g"),
        ("walk.csv", "samples must be an array of numbers"),
        ([[1, 2, 3], [4]], "samples must be an array of numbers"),
    ],
)
def test_feed_rejects_samples_that_it_cannot_interpret(samples, message):
    with pytest.raises(KinetabError, match=message):
        Recognizer(get_activity_model()).feed(samples)


def test_feed_scales_int16_audio_and_rejects_other_integers():
    microphone = Sensor("audio", "audio", Fraction(8000), (Channel("audio", "", 0, 32768),))
    assert convert_to_readings(np.int16([-32768, 16384]), microphone).tolist() == [[-1], [0.5]]
    with pytest.raises(KinetabError, match="full scale of int32 is ambiguous"):
        convert_to_readings(np.int32([-32768, 16384]), microphone)


def test_end_event_of_counting_layer_has_count_and_score_of_its_begin():
    original = get_activity_model()
    model = kinetab.Model(compile_image(original.sensors, [replace(original.layers[0], notes={"counts": True})]))
    decoder = EventDecoder(model)
    decoder.decode(EventRecord(BEGIN, 0, 1, 2, 2, 900, 0, 0, 4))
    event = decoder.decode(EventRecord(END, 0, 1, 2, 40, 100, 0, 12, 42))
    assert (event.count, event.score, event.label) == (12, 0.9, model.layers[0].labels[1])
    assert {event.count for event in recognise_chunks(SAMPLES)} == {None}
