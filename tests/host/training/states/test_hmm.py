"""`hmm` as a states layer, on synthetic activities."""

from functools import cache

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Recording, Signal, Span
from kinetab.data.conform import conform_recording
from kinetab.learn.hmm.discriminant import compute_discriminants, select_columns
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree

RATE = 25
SECONDS = 20
ACTIVITIES = {"sit": (0.0, 0.0, 0.0), "lie": (1.2, 0.0, 0.0), "walk": (0.0, 0.4, 1.8), "run": (0.0, 0.9, 3.0)}


def make_recording(seed, gain=1.0, offset=0.0):
    rng, parts, time = np.random.default_rng(seed), [], np.arange(SECONDS * RATE) / RATE
    labels = rng.permutation(list(ACTIVITIES) * 2).tolist()
    for label in labels:
        tilt, amplitude, frequency = np.array(ACTIVITIES[label]) * rng.uniform(0.9, 1.1, 3)
        oscillation = amplitude * np.sin(2 * np.pi * frequency * time)
        parts.append(np.column_stack([np.sin(tilt) + 0 * time, oscillation / 2, np.cos(tilt) + oscillation]))
    values = (np.concatenate(parts) + rng.normal(0, 0.05, (len(labels) * len(time), 3))) * gain + offset
    signal = Signal("motion", ("ax", "ay", "az"), ("",) * 3, RATE, values.astype(np.float32))
    spans = tuple(Span(index * SECONDS, (index + 1) * SECONDS, label) for index, label in enumerate(labels))
    return Recording(f"r{seed}", (signal,), spans, f"s{seed}")


def make_dataset(seeds, **scale):
    return DataSet(tuple(make_recording(seed, **scale) for seed in seeds))


def compute_accuracy(model, **scale):
    return kinetab.evaluate(model, make_dataset([9], **scale), clips=False)["states"]["accuracy"]


@cache
def get_trained_model():
    return kinetab.train(make_dataset(range(3)), "hmm")


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-3, 0), (500, 30000)])
def test_activities_are_recognised_at_any_scale(gain, offset):
    model = kinetab.train(make_dataset(range(3), gain=gain, offset=offset), "hmm")
    assert compute_accuracy(model, gain=gain, offset=offset) > 0.95


def test_training_works_with_one_recording_a_small_budget_and_a_fixed_state_count():
    model = kinetab.train(make_dataset([0]), "hmm", max_bytes=1500, states=2, components=1)
    assert len(model.data) <= 1500
    assert model.layers[0].stages[-1].words[0] == 2 * len(ACTIVITIES)
    assert compute_accuracy(model) > 0.9


def test_the_same_data_gives_the_same_bytes():
    assert kinetab.train(make_dataset(range(3)), "hmm").data == get_trained_model().data


def test_truncating_the_recording_changes_no_earlier_decision():
    (counts,) = conform_recording(make_recording(9), get_trained_model().sensors)
    all_events, prefix_events = (
        recognise_counts(get_trained_model(), [rows]) for rows in (counts, counts[: 70 * RATE])
    )
    assert len(prefix_events) > 1
    assert [(e.start, e.label, e.decided) for e in prefix_events] == [
        (e.start, e.label, e.decided) for e in all_events[: len(prefix_events)]
    ]


def test_all_builds_give_the_same_events(tmp_path):
    (counts,) = conform_recording(make_recording(9), get_trained_model().sensors)
    counts[100:150, 1] = counts[700:740] = -32768
    assert len(assert_builds_agree(get_trained_model(), [counts[::2].copy()], tmp_path)) > 6


@pytest.mark.parametrize(
    ("options", "message"), [({"max_bytes": 300}, "requires at least"), ({"states": 99}, "invalid states=99")]
)
def test_invalid_settings_raise(options, message):
    with pytest.raises(KinetabError, match=message):
        kinetab.train(make_dataset([0]), "hmm", **options)


def test_selection_finds_a_column_that_is_informative_only_with_another():
    rng = np.random.default_rng(0)
    classes, rows = rng.integers(2, size=2000), rng.normal(size=(2000, 6))
    rows[:, 4] = classes + rows[:, 1] + 0.1 * rows[:, 4]
    assert select_columns(rows, classes, 2) == [4, 1]
    (direction,) = compute_discriminants(rows, classes, 1).T
    assert direction / direction[4] == pytest.approx([0, -1, 0, 0, 1, 0], abs=0.05)
