"""Inference against the enumeration of every path."""

import itertools

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from kinetab.errors import KinetabError
from kinetab.learn.hmm import HMM, Chain, Discrete, Gaussians

pytestmark = pytest.mark.filterwarnings("ignore:divide by zero")


def make_random_model(rng, kind, states, spread=1.0):
    allowed = (rng.random((states, states)) < 0.6) | np.eye(states, dtype=bool)
    if rng.random() < 0.3:  # a plain left-right chain has recursions of its own
        allowed = np.eye(states) + np.eye(states, k=1)
    transitions = rng.random((states, states)) * allowed
    start = rng.random(states) * (np.arange(states) <= rng.integers(states))
    chain = Chain(start / start.sum(), transitions / transitions.sum(axis=1, keepdims=True))
    if kind == "discrete":
        return HMM(chain, Discrete(rng.dirichlet(np.ones(4), states)))
    components = 2 if kind == "mixture" else 1
    factors = rng.normal(size=(states, components, 2, 2))
    covariances = factors @ factors.mT + 0.1 * np.eye(2) if kind == "full" else factors[..., 0] ** 2 + 0.1
    means = spread * rng.normal(size=(states, components, 2))
    return HMM(chain, Gaussians(means, covariances, rng.dirichlet(np.ones(components), states)))


def enumerate_paths(model, frames):
    emissions, chain = model.emissions, model.chain
    if isinstance(emissions, Discrete):
        scores = np.log(emissions.probabilities[:, frames[:, 0].astype(int)].T)
    else:
        parts = [
            [
                np.log(weight) + np.atleast_1d(multivariate_normal(*gaussian).logpdf(frames))
                for weight, *gaussian in zip(*state, strict=True)
            ]
            for state in zip(emissions.weights, emissions.means, emissions.covariances, strict=True)
        ]
        scores = logsumexp(parts, axis=1).T
    paths = np.array(list(itertools.product(range(chain.states), repeat=len(frames))))
    totals = np.log(chain.start[paths[:, 0]] * chain.final[paths[:, -1]])
    totals += np.log(chain.transitions[paths[:, :-1], paths[:, 1:]]).sum(axis=1)
    return paths, totals + scores[np.arange(len(frames)), paths].sum(axis=1)


@pytest.mark.parametrize("spread", [1, 40], ids=["overlapping", "far beyond the range of floats"])
@pytest.mark.parametrize("kind", ["discrete", "diagonal", "full", "mixture"])
def test_inference_equals_brute_force(kind, spread):
    rng = np.random.default_rng(spread)
    for _ in range(25):
        model = make_random_model(rng, kind, rng.integers(1, 5), spread)
        length = rng.integers(1, 6)
        frames = model.emissions.sample(rng.integers(model.chain.states, size=length), rng)
        paths, totals = enumerate_paths(model, frames)
        total = logsumexp(totals)
        path_probabilities = np.exp(totals - total)
        posteriors = np.einsum("p,pts->ts", path_probabilities, np.eye(model.chain.states)[paths])
        transitions_taken = np.zeros_like(model.chain.transitions)
        np.add.at(transitions_taken, (paths[:, :-1], paths[:, 1:]), path_probabilities[:, None])

        assert model.log_likelihood(frames) == pytest.approx(total)
        assert model.posteriors(frames) == pytest.approx(posteriors, abs=1e-8)
        assert np.exp(model.forward(frames) + model.backward(frames) - total) == pytest.approx(posteriors, abs=1e-8)
        result = model.chain.run_forward_backward(
            model.compute_emission_scores(frames)[:, :, None], np.array([0, len(frames)]), True
        )
        assert result.transitions == pytest.approx(transitions_taken, abs=1e-8)
        score, path = model.viterbi(frames)
        assert score == pytest.approx(totals.max())
        assert totals[(paths == path).all(axis=1)] == pytest.approx(totals.max())


def test_the_umbrella_example_of_the_textbooks():
    weather = HMM(Chain([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]]), Discrete([[0.9, 0.1], [0.2, 0.8]]))
    assert weather.posteriors([0, 0])[:, 0] == pytest.approx([0.883, 0.883], abs=1e-3)
    assert weather.viterbi([0, 0, 1, 0, 0])[1].tolist() == [0, 0, 1, 0, 0]


def test_a_long_sequence_does_not_underflow():
    model = make_random_model(np.random.default_rng(0), "mixture", 3)
    frames, _ = model.sample(50_000)
    assert model.log_likelihood(frames) == pytest.approx(logsumexp(model.forward(frames)[-1]))


def test_samples_follow_the_model():
    model = make_random_model(np.random.default_rng(3), "full", 3)
    model = HMM(Chain.ergodic(3), model.emissions)
    frames, path = model.sample(30_000, seed=1)
    for state in range(3):
        successor_counts = np.bincount(path[1:][path[:-1] == state], minlength=3)
        assert successor_counts / successor_counts.sum() == pytest.approx(model.chain.transitions[state], abs=0.02)
        assert frames[path == state].mean(axis=0) == pytest.approx(model.emissions.means[state, 0], abs=0.1)
        assert np.cov(frames[path == state].T) == pytest.approx(model.emissions.covariances[state, 0], rel=0.1, abs=0.1)


@pytest.mark.parametrize(
    ("chain", "successors"),
    [
        (Chain.left_right(4), [[1], [2], [3], []]),
        (Chain.left_right(4, skip=1), [[1, 2], [2, 3], [3], []]),
        (Chain.left_right(6, paths=2), [[1, 2], [3, 4], [3, 4], [5], [5], []]),
        (Chain.ergodic(3), [[1, 2], [0, 2], [0, 1]]),
    ],
)
def test_topologies_allow_only_the_expected_transitions(chain, successors):
    assert [np.flatnonzero(row).tolist() for row in chain.transitions] == [
        sorted([state, *targets]) for state, targets in enumerate(successors)
    ]


def test_a_sequence_too_short_to_finish_is_impossible():
    model = HMM(Chain.left_right(3, must_finish=True), Discrete(np.full((3, 2), 0.5)))
    assert model.viterbi([0, 0, 0])[1].tolist() == [0, 1, 2]
    assert model.log_likelihood([0, 0]) == -np.inf
    with pytest.raises(KinetabError, match="too short"):
        model.posteriors([0, 0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Chain([1, 0], [[0.5, 0.4], [0, 1]]), "summing to 1"),
        (lambda: Chain([1], np.eye(2)), "square"),
        (lambda: Chain.ergodic(0), "1 to 2048 states"),
        (lambda: Gaussians([[0.0]], [[0.0]]), "positive definite"),
        (lambda: HMM(Chain.ergodic(2), Discrete([[1.0]])), "2 states"),
        (lambda: HMM(Chain.ergodic(1), Discrete([[1.0]])).viterbi([-1]), "non-negative integers"),
        (lambda: HMM(Chain.ergodic(1), Gaussians([[0.0]], [[1.0]])).viterbi([[1, 2]]), "1 channels, not 2"),
    ],
)
def test_invalid_parameters_and_frames_raise(build, message):
    with pytest.raises(KinetabError, match=message):
        build()
