import math
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import kinetab
from kinetab import DataSet, KinetabError, Recording, Signal, Span
from tests.support.models import (
    MOVEMENTS,
    get_activity_model,
    make_activity_dataset,
    make_activity_recording,
    transform_values,
)

TEST_SET = make_activity_dataset([10, 11])


def compute_accuracy(model, dataset=TEST_SET):
    return kinetab.evaluate(model, dataset, clips=False)["states"]["accuracy"]


def transform_dataset(dataset, transform, **fields):
    return DataSet(tuple(transform_values(recording, transform, **fields) for recording in dataset.recordings))


@pytest.mark.parametrize("trainer", ["boost", "veb", "ml", "mpl"])
def test_each_trainer_recognises_unseen_subjects_within_max_bytes(trainer):
    model = kinetab.train(make_activity_dataset(), trainer=trainer, max_bytes=900)
    assert len(model.data) <= 900
    assert model.layers[0].notes["trainer"] == trainer
    assert compute_accuracy(model) > 0.95


def test_the_same_data_and_seed_give_the_same_bytes():
    assert kinetab.train(make_activity_dataset(), max_bytes=1500) == get_activity_model()
    assert kinetab.train(make_activity_dataset(), max_bytes=1500, seed=1) != get_activity_model()


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.1, 0.5), (800, 30000), (1e-7, 0), (-1e9, 0)])
def test_accuracy_is_independent_of_scale_and_offset(scale, shift):
    train, test = (
        transform_dataset(each, lambda v: v * scale + shift, units=("",) * 3)
        for each in (make_activity_dataset(), TEST_SET)
    )
    assert compute_accuracy(kinetab.train(train, max_bytes=900), test) > 0.95


def test_a_model_in_g_at_50_hz_accepts_other_units_rates_and_column_orders():
    def convert_values(values):
        return np.repeat(values[:, ::-1] * 9.80665, 2, axis=0)

    assert (
        compute_accuracy(
            get_activity_model(),
            transform_dataset(TEST_SET, convert_values, channels=("az", "ay", "ax"), units=("m/s^2",) * 3, rate=100),
        )
        > 0.95
    )


@pytest.mark.parametrize("max_delay", [None, 0.3, 1.0, 5.0])
def test_a_label_is_final_within_max_delay(max_delay):
    model = kinetab.train(make_activity_dataset(), max_bytes=700, max_delay=max_delay)
    events = list(kinetab.run(model, TEST_SET.recordings[0]))
    assert len(events) >= 6
    assert max(event.decided - event.start for event in events) <= (max_delay or 3) + 1e-9


@pytest.mark.parametrize("channel_count", [1, 2, 4])
def test_channel_count_need_not_be_a_multiple_of_three(channel_count):
    fields = {"channels": tuple("pqrs"[:channel_count]), "units": ("",) * channel_count}
    train, test = (
        transform_dataset(each, lambda v: np.tile(v, 2)[:, :channel_count], **fields)
        for each in (make_activity_dataset(), TEST_SET)
    )
    assert compute_accuracy(kinetab.train(train, max_bytes=900), test) > 0.95


def test_training_works_on_one_recording_or_on_short_clips():
    assert compute_accuracy(kinetab.train(make_activity_dataset([0]), max_bytes=900)) > 0.9
    clips = [
        replace(make_activity_recording(seed, [label], 1), name=f"{label}{seed}")
        for seed in range(3)
        for label in MOVEMENTS
    ]
    scores = kinetab.evaluate(kinetab.train(DataSet(tuple(clips)), max_bytes=900), TEST_SET)
    assert scores["states"]["clip_accuracy"] == 1


def test_training_works_with_one_frame_per_label():
    recording = kinetab.load_recording([0.0, 9.0], rate=1, channels="level", labels=[(0, 1, "low"), (1, 2, "high")])
    model = kinetab.train(DataSet((recording,)), "crf", max_delay=1)
    assert list_labels(model, recording) == ["low", "high"]


def test_training_works_on_a_constant_signal():
    model = kinetab.train(transform_dataset(make_activity_dataset(), np.zeros_like), max_bytes=700)
    assert len(list(kinetab.run(model, transform_values(make_activity_recording(0), np.zeros_like)))) == 1


def test_slow_data_is_decided_within_four_frames():
    light = np.tile(np.repeat([3.0, 400.0], 30), 5) + np.random.default_rng(0).normal(0, 1, 300)
    spans = tuple(Span(index * 1800, (index + 1) * 1800, ("dark", "lit")[index % 2]) for index in range(10))
    recording = Recording("room", (Signal("room", ("level",), ("",), 1 / 60, np.float32(light)[:, None]),), spans)
    events = list(kinetab.run(kinetab.train(DataSet((recording,))), recording))
    assert [(event.start, event.end, event.label) for event in events] == [(s.start, s.end, s.label) for s in spans]
    assert max(event.decided - event.start for event in events) <= 240


def test_unknown_is_reported_for_an_untrained_activity_and_rarely_otherwise():
    model = kinetab.train(make_activity_dataset(range(6)), unknown=True, max_bytes=3000)
    recording = make_activity_recording(20, ["rest", "whirl", "sway"], movements={**MOVEMENTS, "whirl": (1.1, 12.0)})
    confusion = kinetab.evaluate(model, DataSet((recording,)))["states"]["confusion"]
    assert confusion["whirl"]["unknown"] > 0.8 * sum(confusion["whirl"].values())
    assert compute_accuracy(model) > 0.85


def list_labels(model, recording):
    return [event.label for event in kinetab.run(model, recording)]


FAULTS = {
    "unworn": lambda values: np.random.default_rng(0).normal([0, 0, 1], 0.002, values.shape),
    "dead": np.zeros_like,
    "frozen": lambda values: values[:1].repeat(len(values), axis=0),
    "saturated": lambda values: np.full_like(values, 16),
    "one axis saturated": lambda values: np.maximum(values, [-16, -16, 16]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_or_unworn_sensor_is_unknown_by_default_and_rest_is_not(fault):
    def inject_fault(values):
        values[400:1200] = FAULTS[fault](values[400:1200])
        return values

    recording = transform_values(make_activity_recording(20, ["sway", "sway", "sway", "rest"]), inject_fault)
    events = list(kinetab.run(get_activity_model(), recording))
    (unknown,) = [event for event in events if event.label == "unknown"]
    assert (unknown.start, unknown.end) == pytest.approx((8, 24), abs=2)
    assert unknown.reason.startswith("range of")
    assert (events[0].label, events[-1].label) == ("sway", "rest")


@pytest.mark.parametrize("fault", FAULTS)
def test_a_recording_of_only_a_fault_is_unknown_and_not_a_unit_error(fault):
    recording = transform_values(make_activity_recording(20), FAULTS[fault])
    assert list_labels(get_activity_model(), recording) == ["unknown"]


def test_unknown_can_be_disabled_or_be_a_label_of_the_data():
    dead = transform_values(make_activity_recording(20), np.zeros_like)
    assert "unknown" not in kinetab.train(make_activity_dataset(), unknown=False, max_bytes=900).layers[0].labels
    movements = {**MOVEMENTS, "unknown": MOVEMENTS["shake"]}
    recordings = [make_activity_recording(seed, ["rest", "unknown", "sway"], movements=movements) for seed in range(3)]
    model = kinetab.train(DataSet(tuple(recordings)), max_bytes=900)
    assert sorted(model.layers[0].labels) == ["rest", "sway", "unknown"]
    assert list_labels(model, dead) == ["unknown"]


def test_silence_is_unknown_to_a_sound_model():
    rng, time = np.random.default_rng(0), np.arange(48_000) / 8000
    sounds = [0.2 * np.sin(3000 * time) + rng.normal(0, 0.01, len(time)), rng.normal(0, 0.1, len(time))]
    options = {"rate": 8000, "channels": "audio"}
    recording = kinetab.load_recording(np.concatenate(sounds), labels=[(0, 6, "tone"), (6, 12, "hiss")], **options)
    model = kinetab.train(DataSet((recording,)), "crf", max_bytes=3000)
    assert list_labels(model, recording) == ["tone", "hiss"]
    assert list_labels(model, kinetab.load_recording(np.zeros(len(time)), **options)) == ["unknown"]


def test_column_order_does_not_change_the_events_and_a_noise_channel_is_not_checked():
    def train_and_run(order, noise_gain=1):
        def add_noise(values, gain=1):
            return np.column_stack([values, gain * np.random.default_rng(0).normal(size=len(values))])[:, order]

        fields = {"channels": tuple(np.array(["ax", "ay", "az", "noise"])[order]), "units": ("g",) * 4}
        model = kinetab.train(transform_dataset(make_activity_dataset(), add_noise, **fields), "crf")
        recording = transform_values(TEST_SET.recordings[0], lambda values: add_noise(values, noise_gain), **fields)
        return list(kinetab.run(model, recording))

    assert train_and_run([3, 2, 0, 1]) == train_and_run([0, 1, 2, 3])
    expected = [span.label for span in TEST_SET.recordings[0].spans]
    assert [event.label for event in train_and_run([3, 2, 0, 1], noise_gain=0)] == expected


@pytest.mark.parametrize(("unit", "turn", "lowest"), [("deg", 360, -0.5), ("deg", 360, 0), ("rad", math.tau, -0.5)])
def test_an_angle_is_continuous_where_it_wraps(unit, turn, lowest):
    rng = np.random.default_rng(0)

    def make_recording(label, heading):
        turns = heading + (label == "shake") * 0.07 * np.sin(np.arange(300) / 8) + rng.normal(0, 0.002, 300)
        options = {"rate": 50, "channels": "yaw", "units": unit, "name": f"{label}{heading}"}
        return kinetab.load_recording(turn * (turns % 1 + lowest), labels=[(0, 6, label)], **options)

    recordings = [make_recording(label, heading) for label in ("still", "shake") for heading in (0.2, 0.35, 0.6, 0.8)]
    model = kinetab.train(DataSet(tuple(recordings)), "crf", max_bytes=1000)
    for label in ("still", "shake"):
        assert list_labels(model, make_recording(label, 0)) == [label]


@pytest.mark.parametrize(
    ("orientation", "matrix"), [("wrist", np.diag([-1, -1, 1])), ("any", [[0, 0, 1], [-1, 0, 0], [0, -1, 0]])]
)
def test_orientation_makes_a_model_independent_of_how_the_sensor_is_worn(orientation, matrix):
    """The labels differ in the angle of the movement to gravity, but also in tilt, which the matrix changes."""

    def make_recording(seed):
        rng, wave = np.random.default_rng(seed), np.sin(np.arange(2000) / 5)[:, None]
        gravity = np.array([[0.6, 0, 0.8], [-0.6, 0, 0.8]])
        values = np.vstack([gravity[0] * (1 + 0.3 * wave), gravity[1] + wave * [0, 0.3, 0]])
        options = {"rate": 50, "channels": "ax,ay,az", "units": "g", "name": str(seed)}
        labels = [(0, 40, "vertical"), (40, 80, "horizontal")]
        return kinetab.load_recording(values + rng.normal(0, 0.02, values.shape), labels=labels, **options)

    dataset = DataSet(tuple(map(make_recording, range(3))))
    turned = transform_dataset(DataSet((make_recording(9),)), lambda values: values @ matrix)
    assert compute_accuracy(kinetab.train(dataset, orientation=orientation, max_bytes=1200), turned) > 0.95


def test_a_wrist_model_gives_the_same_events_under_every_reflection():
    model = kinetab.train(make_activity_dataset(), orientation="wrist", max_bytes=1200)
    recording = TEST_SET.recordings[0]
    for signs in ([1, 1, 1], [-1, -1, 1], [-1, 1, 1], [1, -1, 1]):
        reflected = transform_values(recording, partial(np.multiply, signs))
        assert list_labels(model, reflected) == [span.label for span in recording.spans]


def make_dataset_with_spans(*spans):
    return DataSet((replace(make_activity_recording(0), spans=spans),))


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        (make_dataset_with_spans(), {}, "no labels"),
        (make_dataset_with_spans(Span(0, 20, "rest")), {}, "one class only, 'rest'"),
        (
            make_dataset_with_spans(Span(0, 20, "rest"), Span(900, 920, "late")),
            {"ignore": "empty_class"},
            "'late' covers no",
        ),
        (make_activity_dataset(), {"max_bytes": 200}, r"requires at least \d+ bytes.*max_bytes=200"),
        (make_activity_dataset(), {"max_delay": 0.001}, "shorter than one frame"),
        (make_activity_dataset(), {"trainer": "vbe"}, "did you mean 'veb'"),
        (make_activity_dataset(), {"trainr": "veb"}, "did you mean 'trainer'"),
        (make_activity_dataset(), {"background": ["rest"]}, "for gesture methods"),
        (make_activity_dataset(), {"background": make_activity_dataset().labels}, "names every label"),
    ],
)
def test_invalid_training_input_raises_with_its_cause(dataset, options, message):
    with pytest.raises(KinetabError, match=message):
        kinetab.train(dataset, **options)
