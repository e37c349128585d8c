import itertools
from fractions import Fraction

import numpy as np
import pytest

from kinetab.compile.chain import build_chain_stage
from kinetab.compile.image import compile_image
from kinetab.contract import MISSING, Channel, Sensor
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab.streaming.recognizer import recognise_counts
from tests.support.builds import assert_builds_agree


def build_decoder_model(start, transitions, lag, delay=0, step=1, hysteresis=0):
    """Return a model whose samples, one per second, are the decoder's scores."""
    labels = tuple("abcdefgh"[: len(start)])
    sensor = Sensor("scores", "values", Fraction(1), tuple(Channel(label, "", 0.0, 1.0) for label in labels))
    stages = (Stage("values", sensor=0), build_chain_stage(start, transitions, 1, lag, delay, hysteresis=hysteresis))
    return Model(compile_image([sensor], [Layer("states", "states", labels, Fraction(1), stages)], Fraction(step)))


def generate_chain(seed, frames):
    rng = np.random.default_rng(seed)
    start, transitions = rng.integers(-900, 0, 3).astype(float), rng.integers(-2000, 0, (3, 3)).astype(float)
    transitions[0, 2] = -np.inf
    return start, transitions, rng.integers(-3000, 3000, (frames, 3)).astype(np.int16)


def find_best_path(start, transitions, scores):
    def score_path(path):
        return start[path[0]] + transitions[path[:-1], path[1:]].sum() + scores[range(len(path)), path].sum()

    return max(map(list, itertools.product(range(len(start)), repeat=len(scores))), key=score_path)


def list_frame_labels(events, frames):
    labels = [None] * frames
    for event in events:
        labels[int(event.start) : int(event.end)] = [ord(event.label) - ord("a")] * int(event.end - event.start)
    return labels


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("lag", "step"), [(0, 1), (2, 1), (2, 3), (9, 2)])
def test_each_frame_gets_the_label_of_the_best_path_within_the_lag(seed, lag, step):
    start, transitions, scores = generate_chain(seed, 6)
    if lag < 6:  # a forbidden transition would override the best path
        transitions[0, 2] = -5000
    events = recognise_counts(build_decoder_model(start, transitions, lag, step=step), [scores])
    expected = [find_best_path(start, transitions, scores[: frame + lag + 1])[frame] for frame in range(6)]
    assert list_frame_labels(events, 6) == expected


@pytest.mark.parametrize("frames", [1, 2, 3, 6])
def test_delay_shifts_labels_earlier_and_extends_the_last_label(frames):
    start, transitions, scores = generate_chain(3, frames)
    path = find_best_path(start, transitions, scores)
    events = recognise_counts(build_decoder_model(start, transitions, lag=9, delay=2), [scores])
    assert list_frame_labels(events, frames) == [path[min(frame + 2, frames - 1)] for frame in range(frames)]


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("lag", [0, 1, 4])
def test_no_forbidden_transition_is_emitted(seed, lag):
    rng = np.random.default_rng(seed)
    is_allowed = (rng.random((5, 5)) < 0.3) | np.roll(np.eye(5, dtype=bool), seed % 2, axis=1)
    model = build_decoder_model(np.zeros(5), np.where(is_allowed, -10.0, -np.inf), lag)
    labels = list_frame_labels(recognise_counts(model, [rng.integers(-99, 99, (200, 5)).astype(np.int16)]), 200)
    assert is_allowed[labels[:-1], labels[1:]].all()


def test_the_output_catches_up_with_the_best_path_through_allowed_states():
    transitions = np.where(np.eye(5) + np.eye(5, k=1), 0, -np.inf)
    scores = np.zeros((12, 5), np.int16)
    scores[:6, 0], scores[6:, 4] = 1, 100
    model = build_decoder_model(np.array([0, *[-np.inf] * 4]), transitions, lag=0)
    assert list_frame_labels(recognise_counts(model, [scores]), 12) == [0] * 6 + [1, 2, 3, 4, 4, 4]


@pytest.mark.parametrize(("hysteresis", "expected"), [(0, "aaabbbbb"), (50, "aaaabbbb"), (90, "aaaaabbb")])
def test_hysteresis_keeps_a_label_until_its_path_is_that_much_worse(hysteresis, expected):
    scores = np.array([[200, 0]] + [[0, 40]] * 7, np.int16)  # the path of "a" is worse by 20, 60 and 100 from frame 3
    model = build_decoder_model(np.zeros(2), np.array([[0.0, -100], [-100, 0]]), lag=0, hysteresis=hysteresis)
    assert "".join("ab"[label] for label in list_frame_labels(recognise_counts(model, [scores]), 8)) == expected


def test_missing_frames_have_no_label():
    start, transitions, scores = generate_chain(1, 9)
    scores[4:6] = MISSING
    events = recognise_counts(build_decoder_model(start, transitions, lag=9), [scores])
    expected = [
        *find_best_path(start, transitions, scores[:4]),
        None,
        None,
        *find_best_path(start, transitions, scores[6:]),
    ]
    assert list_frame_labels(events, 9) == expected


def test_all_builds_emit_the_same_events(tmp_path):
    start, transitions, scores = generate_chain(2, 300)
    scores[40:44] = MISSING
    assert (
        len(
            assert_builds_agree(
                build_decoder_model(start, transitions, lag=3, delay=1, step=2, hysteresis=99), [scores], tmp_path
            )
        )
        > 100
    )
