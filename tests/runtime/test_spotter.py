"""Compares the spotter kernel with the same HMM in floating point."""

from fractions import Fraction

import numpy as np
import pytest

from kinetab.compile.hmm_spotter import build_spotter_stage
from kinetab.compile.image import compile_image
from kinetab.contract import MISSING, Channel, Sensor
from kinetab.learn.hmm import Chain
from kinetab.learn.hmm.spotter import SpotterTopology
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab.streaming.recognizer import BlockRecognizer, Recognizer, recognise_counts
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT
from kinetab_runtime.kernels.spotter import log_add_costs
from tests.support.builds import assert_builds_agree

TOPOLOGY = SpotterTopology(np.array([3, 4, 1]), np.linspace(0.5, 0.8, 8), 0.05)
LABELS = ("a", "b", "c")
STATES = {"a": [1, 2, 3], "b": [4, 5, 6, 7], "c": [8], ".": [0]}


def build_spotter_model(emit_margin=6, max_wait=5, may_reject=True, step=1, min_score=0):
    """Return a model whose samples, one per second, are the spotter's scores."""
    sensor = Sensor("scores", "values", Fraction(1), tuple(Channel(f"s{state}", "", 0.0, 1.0) for state in range(9)))
    stages = Stage("values", sensor=0), build_spotter_stage(TOPOLOGY, emit_margin, max_wait, may_reject, min_score)
    return Model(compile_image([sensor], [Layer("g", "gestures", LABELS, Fraction(1), stages)], Fraction(step)))


def make_scores(path, separation=8, noise=0.0, seed=0):
    noisy = separation * np.eye(9)[path] + np.random.default_rng(seed).normal(0, noise, (len(path), 9))
    return np.rint(noisy * COUNTS_PER_NAT).astype(np.int16)


def make_state_path(labels, frames=2):
    return np.repeat([state for label in labels for state in STATES[label]], frames)


def recognise_gestures(model, scores):
    return [(row.label, row.start, row.end) for row in recognise_counts(model, [scores])]


def classify_clip(model, scores):
    recognizer = BlockRecognizer(model)
    recognise_counts(model, [scores], recognizer=recognizer)
    return recognizer.get_clip_label(0)


def find_viterbi_path(scores):
    """Return the best path that starts in the background and ends in the background or a final state."""
    chain = Chain(TOPOLOGY.chain.transitions[0], TOPOLOGY.chain.transitions, TOPOLOGY.chain.transitions[:, 0])
    return chain.viterbi(scores / COUNTS_PER_NAT)[1]


@pytest.mark.parametrize("seed", range(10))
def test_long_wait_reports_the_gesture_of_the_viterbi_path(seed):
    labels = "ab"[seed % 2]
    scores = make_scores(make_state_path(f"..{labels}..", 3), separation=3, noise=1.2, seed=seed)
    scores[:, STATES["c"]] -= 10 * COUNTS_PER_NAT
    path = find_viterbi_path(scores)
    frames = np.flatnonzero(path)
    assert set(path[frames]) == set(STATES[labels])
    ((label, start, end),) = recognise_gestures(build_spotter_model(emit_margin=500, max_wait=1000), scores)
    assert label == labels
    assert abs(start - frames[0]) <= 2
    assert path[int(end) - 1] == STATES[labels][-1]


def test_best_state_matches_the_forward_algorithm():
    scores = make_scores(make_state_path(".ab.ca.b.." * 10), separation=2, noise=1.5)
    forward = Chain(TOPOLOGY.chain.transitions[0], TOPOLOGY.chain.transitions).forward(scores / COUNTS_PER_NAT)
    # The kernel adds the exit cost of a final state when it enters that state.
    forward[:, [3, 7, 8]] += np.log(1 - TOPOLOGY.self_loop_probabilities[[2, 6, 7]])
    statuses = [
        (None, 0),
        *((label, (index + 1) / len(STATES[label])) for label in LABELS for index in range(len(STATES[label]))),
    ]
    recognizer = Recognizer(build_spotter_model())
    for row, expected in zip(scores, forward, strict=True):
        recognizer.feed(row)
        label, progress = recognizer.status()
        (best_state,) = (
            index for index, status in enumerate(statuses) if status == (label, pytest.approx(progress, abs=0.01))
        )
        assert expected[best_state] > expected.max() - 0.2


@pytest.mark.parametrize("step", [1, 4])
def test_consecutive_gestures_are_each_reported_once(step):
    gestures = recognise_gestures(build_spotter_model(step=step), make_scores(make_state_path("..aab.c..ba."), noise=1))
    assert [(label, start) for label, start, _ in gestures] == [*zip("aabcba", [4, 10, 16, 26, 32, 40], strict=True)]


def test_long_stay_in_the_final_state_does_not_repeat_the_event():
    assert [
        row[0] for row in recognise_gestures(build_spotter_model(), make_scores([0, 1, 1, 2, 2, *[3] * 1500, 0]))
    ] == ["a"]


@pytest.mark.parametrize("path", [[0] * 3000, [3], [0, 4, 4, 5, 5, 0, 0], [4, 4, 5, 5]])
def test_incomplete_gesture_emits_no_event(path):
    scores = make_scores(path)
    scores[:, 0] += 4 * COUNTS_PER_NAT
    assert recognise_gestures(build_spotter_model(), scores) == []


def test_large_margin_emits_immediately_and_small_margin_waits():
    clear = make_scores(make_state_path(".a....."))
    close = clear.copy()
    close[2:8, 4:8] = 8 * COUNTS_PER_NAT - 20
    (quick,), (slow,) = (recognise_counts(build_spotter_model(), [scores]) for scores in (clear, close))
    assert quick.decided == 7
    assert 7 < slow.decided <= 7 + 5
    assert quick.score > 0.5 > slow.score
    assert [len(recognise_gestures(build_spotter_model(min_score=0.5), scores)) for scores in (clear, close)] == [1, 0]


def test_truncating_the_stream_does_not_change_earlier_events():
    model, scores = build_spotter_model(), make_scores(make_state_path(".ab.ca.b.."), separation=3, noise=1.5)
    all_events = recognise_counts(model, [scores])
    assert len(all_events) >= 3
    for cut in range(1, len(scores)):
        early = [row for row in recognise_counts(model, [scores[:cut]]) if row.decided < cut]
        assert early == [row for row in all_events if row.decided < cut]


def test_missing_frames_interrupt_a_gesture():
    scores = make_scores(make_state_path(".b.a."))
    scores[:, 0] += 4 * COUNTS_PER_NAT
    scores[5] = MISSING
    assert [row[0] for row in recognise_gestures(build_spotter_model(), scores)] == ["a"]


def test_progress_rises_through_a_gesture():
    recognizer, statuses = Recognizer(build_spotter_model()), []
    for row in make_scores(make_state_path(".b.", 1), separation=12):
        recognizer.feed(row)
        statuses.append(recognizer.status())
    assert statuses == [(None, 0), ("b", 0.25), ("b", 0.5), ("b", 0.75), ("b", 1), (None, 0)]


def test_clip_gets_no_label_only_if_rejection_is_enabled():
    assert classify_clip(build_spotter_model(), make_scores(make_state_path("..b.."))) == 1
    background_scores = make_scores([0] * 9)
    background_scores[:, STATES["a"]] += COUNTS_PER_NAT * 7
    assert classify_clip(build_spotter_model(), background_scores) is None
    assert classify_clip(build_spotter_model(may_reject=False), background_scores) == 0
    assert (
        classify_clip(build_spotter_model(may_reject=False), make_scores([4, 5, 6], separation=40)) == 1
    )  # too short to finish


def test_all_builds_agree_on_extreme_scores_and_very_long_gestures(tmp_path):
    random = np.random.default_rng(0)
    extreme = random.integers(-32767, 32768, (200, 9)).astype(np.int16)
    extreme[50:53] = MISSING
    very_long = make_scores([1, *[2] * 2100, 3, 0], separation=500)
    scores = np.vstack([make_scores(make_state_path(".ab.ca.b.." * 4), 3, 1.5), extreme, very_long])
    assert len(assert_builds_agree(build_spotter_model(step=3), [scores], tmp_path)) > 30


def test_log_add_costs_is_within_its_stated_error():
    differences = np.arange(1000)
    expected = -np.logaddexp(0, -differences / COUNTS_PER_NAT)
    actual = [log_add_costs(0, int(difference)) / COUNTS_PER_NAT for difference in differences]
    assert actual == pytest.approx(expected, abs=0.07)


def test_score_grows_with_the_evidence_for_a_gesture():
    model, path = build_spotter_model(emit_margin=200), make_state_path("..b....")
    scores = [recognise_counts(model, [make_scores(path, separation)])[0].score for separation in (2, 4, 8)]
    assert 0 < scores[0] < scores[1] < scores[2] < 0.8
