"""Written rules, compared with a direct implementation of three-valued logic."""

from fractions import Fraction

import numpy as np
import pytest

from kinetab import DataSet, Recording, Signal, run
from kinetab.data.conform import conform_recording
from kinetab.layered import train_layers
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree


def make_recording(values, name="x", rate=1.0, unit=""):
    rows = np.array(values, np.float32).reshape(len(values), -1)
    channels = (name,) if rows.shape[1] == 1 else ("ax", "ay", "az")
    return Recording("r", (Signal(name, channels, (unit,) * len(channels), rate, rows),))


def create_mirror_layer(conditions, **keys):
    """Return a layer in which fluent `f0`, `f1`, ... holds exactly while its condition is true."""
    rules = [f"initiatedAt(f{index},T) :- {text}. terminatedAt(f{index},T)." for index, text in enumerate(conditions)]
    return {"rules": rules, **keys}


def compute_label_masks(recording, layers):
    model = train_layers(DataSet((recording,)), {"layers": layers})
    events = recognise_counts(model, conform_recording(recording, model.sensors))
    times = [float((index + Fraction(1, 2)) * model.step) for index in range(round(recording.end / model.step))]
    return {
        label: [any(e.label == label and e.start <= time < e.end for e in events) for time in times]
        for label in model.layers[-1].labels
    }


def conjoin_truths(truths):
    return False if False in truths else None if None in truths else True


def negate_truth(truth):
    return None if truth is None else not truth


def disjoin_truths(truths):
    return negate_truth(conjoin_truths([*map(negate_truth, truths)]))


def generate_values_with_gaps(seed):
    rng = np.random.default_rng(seed)
    return np.repeat(rng.choice([0, 4, 5, 6, 9, np.nan], 120), rng.integers(1, 5, 120))


@pytest.mark.parametrize("seed", range(6))
def test_conditions_follow_three_valued_logic(seed):
    values, steps = generate_values_with_gaps(seed), seed + 1
    relation, compare = [("<", np.less), (">", np.greater), ("<=", np.less_equal), (">=", np.greater_equal)][seed % 4]
    truths = [None] * steps + [None if np.isnan(value) else bool(compare(value, 5)) for value in values]
    step_indices = range(steps, len(truths))
    windows = [truths[index - steps + 1 : index + 1] for index in step_indices]
    operand = f'"x {relation} 5"'
    expected = {
        f"holdsAt({operand},T)": [truths[index] for index in step_indices],
        f"known({operand},T)": [truths[index] is not None for index in step_indices],
        f"happensAt({operand},T)": [
            conjoin_truths([truths[index], negate_truth(truths[index - 1])]) for index in step_indices
        ],
        f"heldFor({operand},{steps},T)": [conjoin_truths(window) for window in windows],
        f"happenedBefore({operand},{steps},T)": [None, *(disjoin_truths(window) for window in windows[:-1])],
        f"happenedWithin({operand},{steps},T)": [disjoin_truths(window) for window in windows],
    }
    expected |= {f"not {text}": [*map(negate_truth, column)] for text, column in expected.items()}
    masks = compute_label_masks(make_recording(values), {"top": create_mirror_layer(expected)})
    for (text, column), actual_column in zip(expected.items(), masks.values(), strict=True):
        assert actual_column == [truth is True for truth in column], text


def test_timer_ignores_gaps_up_to_max_gap():
    gap = [np.nan]
    values = [0, 9, 9, *gap * 2, 9, 9, *gap * 3, 9, 9, 9, 9, 0]
    masks = compute_label_masks(
        make_recording(values), {"top": create_mirror_layer(['heldFor("x > 5",4,T)'], max_gap=2)}
    )
    assert np.flatnonzero(masks["f0"]).tolist() == [4, 5, 6, 7, 8, 13]


def test_timer_counts_beyond_sixteen_bits():
    masks = compute_label_masks(
        make_recording([0] + [9] * 72_002), {"top": create_mirror_layer(['heldFor("x > 5","20 h",T)'])}
    )
    assert masks["f0"].index(True) == 72_000


def test_mean_covers_the_most_recent_steps():
    masks = compute_label_masks(
        make_recording([0] * 6 + [8] * 6), {"top": create_mirror_layer(['holdsAt("mean(x, 4 s) > 5",T)'])}
    )
    assert masks["f0"].index(True) == 8


def test_own_layer_is_delayed_by_one_step_and_lower_rules_are_not():
    lower = create_mirror_layer(['holdsAt("x > 5",T)', "holdsAt(f0,T)"])
    upper = {"rules": "initiatedAt(both,T) :- heldFor(f0,2,T), holdsAt(lower(f1),T). terminatedAt(both,T)."}
    recording = make_recording([0, 9, 9, 9, 0, 0, 9, 0])
    assert np.flatnonzero(compute_label_masks(recording, {"lower": lower})["f1"]).tolist() == [2, 3, 4, 7]
    assert np.flatnonzero(compute_label_masks(recording, {"lower": lower, "upper": upper})["both"]).tolist() == [2, 3]


@pytest.mark.parametrize("decibels", [-50, -20])
def test_audio_level_is_in_decibels_of_full_scale(decibels):
    tone = np.sin(np.arange(16000) * 0.3) * 10 ** (decibels / 20) * np.pi / 2
    conditions = [f'holdsAt("audio level > {decibels + offset} dB",T)' for offset in (-0.5, 0.5)]
    masks = compute_label_masks(make_recording(tone, "audio", 8000.0), {"top": create_mirror_layer(conditions)})
    assert all(masks["f0"])
    assert not any(masks["f1"])


def test_movement_is_in_the_sensor_unit_and_excludes_gravity():
    shaking = np.sin(np.arange(400)[:, None] * 2.0 + [0, 1, 2]) * 0.1 * np.pi / 2 + [0, 0, 1]
    conditions = [f'holdsAt("motion movement > {limit} g",T)' for limit in (0.27, 0.36)]
    masks = compute_label_masks(make_recording(shaking, "motion", 100.0, "g"), {"top": create_mirror_layer(conditions)})
    assert all(masks["f0"][1:])
    assert not any(masks["f1"][1:])


def test_every_build_computes_the_same_conditions(tmp_path):
    texts = ['not heldFor("x > 4",3,T)', 'happenedWithin("x < 5",4,T)', 'happensAt("x > 5",T)', 'known("x > 5",T)']
    upper = {"rules": "initiatedAt(up,T) :- happensAt(f1,T). terminatedAt(up,T) :- not holdsAt(f3,T)."}
    recording = make_recording(
        np.concatenate([generate_values_with_gaps(0), np.full(4200, np.nan), generate_values_with_gaps(1)])
    )
    model = train_layers(
        DataSet((recording,)), {"layers": {"lower": create_mirror_layer(texts, max_gap=1), "upper": upper}}
    )
    records = assert_builds_agree(model, conform_recording(recording, model.sensors), tmp_path)
    assert {(record.layer, record.label) for record in records} == {(0, 0), (0, 1), (0, 2), (0, 3), (1, 0)}


def find_rising_edges(mask):
    return np.diff(mask.astype(int), prepend=0) == 1


def count_in_window(mask, step_count):
    return np.convolve(mask, np.ones(step_count, int))[: len(mask)]


@pytest.mark.parametrize(("count", "step_count"), [(1, 3), (2, 5), (3, 12)])
def test_counter_counts_rising_edges_in_its_window(count, step_count):
    is_high = np.r_[False, np.random.default_rng(count).random(200) < 0.3]
    layer = create_mirror_layer([f'happenedAtLeast("x > 5",{count},{step_count},T)'])
    expected = count_in_window(find_rising_edges(is_high), step_count) >= count
    assert compute_label_masks(make_recording(9 * is_high), {"top": layer})["f0"] == expected.tolist()
    assert 0 < expected.mean() < 1


@pytest.mark.parametrize("head", ["initiatedAt(f,T) :- {}. terminatedAt(f,T).", "holdsAt(f,T) :- {}."])
def test_conditions_on_the_own_layer_are_one_step_late(head):
    is_high = np.r_[False, np.random.default_rng(0).random(200) < 0.5]
    expected_masks = {
        "holdsAt(high,T)": is_high,
        "happensAt(high,T)": find_rising_edges(is_high),
        "heldFor(high,3,T)": count_in_window(is_high, 3) == 3,
        "happenedWithin(high,2,T)": count_in_window(is_high, 2) > 0,
        "happenedAtLeast(high,2,6,T)": count_in_window(find_rising_edges(is_high), 6) >= 2,
    }
    for condition, expected in expected_masks.items():
        rules = ['initiatedAt(high,T) :- holdsAt("x > 5",T). terminatedAt(high,T).', head.format(condition)]
        masks = compute_label_masks(make_recording(9 * is_high), {"top": {"rules": rules}})
        assert masks["f"] == [False, *expected[:-1]], condition


def test_instantaneous_event_toggles_a_label_of_a_higher_layer(tmp_path):
    lower = {"rules": 'happensAt(double,T) :- happensAt("x > 5",T), happenedBefore("x > 5",2,T).'}
    upper = {
        "rules": [
            "initiatedAt(on,T) :- happensAt(double,T), not holdsAt(on,T).",
            "terminatedAt(on,T) :- happensAt(double,T), holdsAt(on,T).",
        ]
    }
    recording = make_recording([0, 0, 9, 0, 9, 0, 0, 0, 9, 0, 0, 0, 9, 0, 9, 0, 0])
    model = train_layers(DataSet((recording,)), {"layers": {"lower": lower, "upper": upper}})
    events = [(event.label, event.start, event.end) for event in run(model, recording)]
    assert events == [("double", 4, 5), ("double", 14, 15), ("on", 4, 14)]
    assert_builds_agree(model, conform_recording(recording, model.sensors), tmp_path)


def test_backdate_moves_start_and_end_but_not_the_decision():
    recording = make_recording([0] * 5 + [9] * 5 + [0] * 5)
    layer = {"rules": ['holdsAt(high,T) :- holdsAt("x > 5",T).', 'backdate(high,"2 s").']}
    (event,) = run(train_layers(DataSet((recording,)), {"layers": {"top": layer}}), recording)
    assert (event.start, event.end, event.decided) == (3, 8, 6)


@pytest.mark.parametrize(("condition", "value"), [("x > 60", 61), ("x < -40", -41), ("mean(x, 2 s) > 1e4", 1.1e4)])
def test_threshold_beyond_the_range_of_the_training_data(condition, value):
    training_set = DataSet((make_recording(np.linspace(20, 26, 50)),))
    model = train_layers(training_set, {"layers": {"top": create_mirror_layer([f'holdsAt("{condition}",T)'])}})
    (event,) = run(model, make_recording([0.9 * value] * 5 + [value] * 5))
    assert event.start in (5, 6)


def test_movement_threshold_beyond_the_range_keeps_the_axes_on_one_scale():
    shaking = np.sin(np.arange(400)[:, None] * 2.0 + [0, 1, 2]) * np.pi / 2
    training_set = DataSet((make_recording(0.1 * shaking, "motion", 100.0, "g"),))
    layer = create_mirror_layer(['holdsAt("motion movement > 2.5 g",T)'])
    model = train_layers(training_set, {"layers": {"top": layer}})
    assert model.sensors[0].vectors == ((0, 1, 2),)
    event_counts = [len(list(run(model, make_recording(scale * shaking, "motion", 100.0, "g")))) for scale in (0.7, 1)]
    assert event_counts == [0, 1]
