"""Models fitted with hmmlearn, compiled and streamed."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM

from kinetab import KinetabError, Recognizer
from kinetab.compile.hmm import compile_hmm
from kinetab.contract import MISSING
from kinetab.learn.hmm import HMM, Chain, Gaussians
from tests.support.builds import assert_builds_agree
from tests.support.hmmlearn_models import KINDS, fit_hmmlearn_model


def decode_stream(model, frames, rate):
    recognizer, labels = Recognizer(model), np.full(len(frames), "", object)
    for event in recognizer.feed(frames) + recognizer.flush():
        labels[round(event.start * rate) : round(event.end * rate)] = event.label
    return labels


@pytest.mark.parametrize("kind", KINDS)
def test_streamed_decoding_matches_hmmlearn_on_the_complete_sequence(kind):
    reference, frames = fit_hmmlearn_model(kind)
    labels = decode_stream(compile_hmm(reference, 10, lag=40), frames, 10)
    assert np.mean(labels == [f"state{state}" for state in reference.predict(frames)]) > 0.98


@pytest.mark.parametrize("kind", ["discrete", "gaussian diag", "mixture full"])
def test_all_builds_agree_even_far_from_every_mean(kind, tmp_path):
    reference, frames = fit_hmmlearn_model(kind)
    model = compile_hmm(reference, 10)
    counts = model.sensors[0].quantise(frames[:300].astype(float))
    counts[20:25, 0], counts[60:62], counts[90:95], counts[95:99] = MISSING, MISSING, 32767, -32767
    assert len(assert_builds_agree(model, [counts], tmp_path)) > 10


@pytest.mark.parametrize(("gain", "offset"), [(1e-6, 0), (1, 30000), (1e5, -1e6)])
def test_any_scale_compiles_and_states_may_share_a_label(gain, offset):
    hmm = HMM(Chain.ergodic(3), Gaussians(np.c_[[0, 10, 20]] * gain + offset, np.full((3, 1), gain**2)))
    frames, path = hmm.sample(200)
    model = compile_hmm(hmm, 1 / 60, ["level"], labels=["out", "in", "out"])
    assert decode_stream(model, frames, 1 / 60).tolist() == [["out", "in", "out"][state] for state in path]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rate": 0}, "rate"),
        ({"lag": 300}, "lag"),
        ({"channels": ["a"]}, "2 channels"),
        ({"labels": "abc"}, "3 labels"),
    ],
)
def test_invalid_options_raise(options, message):
    with pytest.raises(KinetabError, match=message):
        compile_hmm(HMM(Chain.ergodic(3), Gaussians(np.eye(3, 2), np.ones((3, 2)))), **{"rate": 1, **options})


@pytest.mark.parametrize("reading", [-5000, -100, 300, 600, 5000])
def test_a_reading_far_from_every_mean_decodes_as_in_hmmlearn(reading):
    reference = GaussianHMM(2)
    reference.startprob_, reference.transmat_ = np.full(2, 0.5), np.array([[0.99, 0.01], [0.01, 0.99]])
    reference.means_, reference.covars_ = np.array([[5.0], [900.0]]), np.array([[0.25], [4.0]])
    frames = np.full((20, 1), float(reading))
    expected = [f"state{state}" for state in reference.predict(frames)]
    assert decode_stream(compile_hmm(reference, 1), frames, 1).tolist() == expected
