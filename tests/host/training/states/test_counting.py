"""Repetition counting, on synthetic exercises whose counts are known."""

from functools import cache

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Recognizer
from kinetab.compile.repetitions import CountedSignal, PeriodCounter, TurnCounter, build_repetitions_stage
from kinetab.contract import MISSING
from kinetab.data.conform import conform_recording
from kinetab.training.states.counting import count_repetitions
from tests.support.builds import assert_builds_agree
from tests.support.models import get_counting_model, make_activity_recording

RATE = 50
EXERCISES = {"curl": (2.0, [0.6, 0.1, -0.3]), "hop": (0.6, [0, 0.1, 0.9]), "rest": (1.0, [0, 0, 0])}  # period, g
VECTOR = CountedSignal((0, 1, 2), is_norm=False)


def make_workout(seed, sets, with_counts=True):
    rng = np.random.default_rng(seed)
    parts, labels, start = [], [], 0.0
    for label, count in sets:
        period, amplitude = EXERCISES[label]
        phase = np.linspace(0, count, round(count * period * rng.uniform(0.85, 1.15) * RATE), endpoint=False)
        parts.append(np.outer((1 - np.cos(2 * np.pi * phase)) / 2, amplitude) + np.array([0, 0, 1]))
        end = start + len(phase) / RATE
        labels.append((start, end, label, count if with_counts and label != "rest" else None))
        start = end
    values = np.vstack(parts) + rng.normal(0, 0.005, (sum(map(len, parts)), 3))
    return kinetab.load_recording(values, rate=RATE, channels="ax,ay,az", units="g", labels=labels, name=f"w{seed}")


@cache
def get_model(with_counts):
    sets = [("curl", 10), ("rest", 10), ("hop", 20), ("rest", 10)]
    dataset = DataSet(tuple(make_workout(seed, sets, with_counts) for seed in range(4)))
    return kinetab.train(dataset, "crf", count_repetitions=True, max_bytes=1800)


@pytest.mark.parametrize("with_counts", [True, False])
def test_each_event_has_the_count_of_its_set(with_counts):
    sets = [("hop", 47), ("curl", 6), ("rest", 9), ("curl", 61)]
    events = list(kinetab.run(get_model(with_counts), make_workout(9, sets)))
    assert len(get_model(with_counts).data) <= 1800
    assert [event.label for event in events] == [label for label, _ in sets]
    assert [event.count for event in events] == pytest.approx([47, 6, 0, 61], abs=1)


def test_the_count_is_available_during_a_set():
    recognizer = Recognizer(get_model(True))
    counts = []
    for rows in np.array_split(make_workout(9, [("curl", 20)]).signals[0].values, 4):
        recognizer.feed(rows)
        counts.append(recognizer.get_count("states"))
    assert counts == pytest.approx([3.5, 8.5, 13.5, 18.5], abs=1)  # 3 s behind


def test_one_label_is_enough_to_count():
    dataset = DataSet(tuple(make_workout(seed, [("hop", 40)]) for seed in range(2)))
    model = kinetab.train(dataset, "crf", count_repetitions=True, orientation="any")
    events = kinetab.run(model, make_workout(9, [("hop", 90), ("rest", 20)]))
    assert {event.label: event.count for event in events} == pytest.approx({"hop": 90, "unknown": 0}, abs=1)


@pytest.mark.parametrize("counter", [PeriodCounter(VECTOR, 500, 25, 0.08), TurnCounter(VECTOR, 300, 0.4, 0.25)])
@pytest.mark.parametrize(("count", "period"), [(3, 2.0), (12, 1.1), (12, 3.3), (500, 1.73)])
@pytest.mark.parametrize("pause_value", [0, MISSING])
def test_both_counters_follow_the_tempo_and_ignore_a_pause(counter, count, period, pause_value):
    phase = np.arange(round(count * period * RATE)) / (period * RATE)
    counts = np.outer(1 - np.cos(2 * np.pi * phase), [3000, -1000, 500]).astype(np.int16)
    counts = np.insert(counts, [round(2 * period * RATE)] * 10 * RATE, pause_value, axis=0)
    actual = count_repetitions(build_repetitions_stage([counter], 0, 4, 0), counts)
    assert actual == pytest.approx(count, abs=1, rel=0.01)


def test_all_builds_count_alike_on_extreme_and_missing_samples(tmp_path):
    model = get_counting_model()
    (counts,) = conform_recording(make_activity_recording(9, ["sway"] * 6 + ["shake", "sway"]), model.sensors)
    counts[2500:2510], counts[2520:2530], counts[2900:2960], counts[3000:3005, 1] = 32767, -32767, MISSING, MISSING
    assert len(assert_builds_agree(model, [counts], tmp_path)) > 5


@pytest.mark.parametrize(("rate", "message"), [(1, "requires motion channels"), (50, "no repetitive label")])
def test_data_that_cannot_be_counted_raises(rate, message):
    values = np.random.default_rng(0).normal(size=(2000, 3))
    labels = [(0, 1000 / rate, "a"), (1000 / rate, 2000 / rate, "b")]
    recording = kinetab.load_recording(values, rate=rate, channels="p,q,r", labels=labels)
    with pytest.raises(KinetabError, match=message):
        kinetab.train(DataSet((recording,)), "crf", count_repetitions=True)
