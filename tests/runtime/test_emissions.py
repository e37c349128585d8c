"""Compares the integer emission kernels with the floating-point models that they were compiled from."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm

from kinetab.compile.hmm_emissions import build_gaussians_stage, build_network_stage, build_symbols_stage
from kinetab.contract import MISSING
from kinetab.frontend.base import run_stage
from kinetab.learn.hmm import HMM, Chain, Discrete, Gaussians
from kinetab.learn.hmm.network import EmissionNetwork
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT


def subtract_row_maximum(scores):
    return scores - scores.max(axis=1, keepdims=True)


def generate_mixtures(random, full, spread):
    factors = random.normal(size=(4, 3, 5, 5)) * spread
    covariances = factors @ factors.mT + spread**2 * np.eye(5)
    weights = random.dirichlet(np.ones(3), 4)
    weights[0] = 0, 1, 0
    means = 20000 + random.normal(size=(4, 3, 5)) * spread
    return Gaussians(means.round(), covariances if full else np.diagonal(covariances, axis1=2, axis2=3), weights)


@pytest.mark.parametrize("spread", [40, 1000])
@pytest.mark.parametrize("full", [False, True])
def test_gaussians_match_the_log_densities(full, spread):
    model = HMM(Chain.ergodic(4), generate_mixtures(np.random.default_rng(0), full, spread))
    frames = model.sample(300)[0].clip(max=32767).astype(np.int16)
    scores = run_stage(build_gaussians_stage(model.emissions), frames) / COUNTS_PER_NAT
    assert scores == pytest.approx(subtract_row_maximum(model.compute_emission_scores(frames)), abs=0.15, rel=0.01)


def test_missing_value_is_marginalised():
    emissions = generate_mixtures(np.random.default_rng(1), False, 300)
    frames = HMM(Chain.ergodic(4), emissions).sample(100)[0].astype(np.int16)
    columns = norm.logpdf(frames[:, None, None], emissions.means, np.sqrt(emissions.covariances))
    expected = logsumexp(columns[..., [0, 2, 4]].sum(axis=3), axis=2, b=emissions.weights)
    frames[:, [1, 3]] = frames[-1] = MISSING
    scores = run_stage(build_gaussians_stage(emissions), frames)
    assert scores[:-1] / COUNTS_PER_NAT == pytest.approx(subtract_row_maximum(expected)[:-1], abs=0.15)
    assert (scores[-1] == MISSING).all()


def test_symbols_give_their_score_row_and_unknown_symbols_give_missing():
    scores = run_stage(build_symbols_stage(Discrete([[0.5, 0.5], [1, 0]])), np.int16([[0], [1], [2], [-1], [MISSING]]))
    assert scores.tolist() == [[-44, 0], [-44, -32767], *[[MISSING] * 2] * 3]


def generate_network(random, inputs, width, outputs):
    mean, spread = random.integers(-9000, 9000, inputs), random.uniform(20, 3000, inputs)
    frames = np.rint(mean + spread * random.normal(size=(200, inputs))).astype(np.float32)
    network = EmissionNetwork(frames, width, outputs, random)
    network.parameters += random.normal(0, 0.05, len(network.parameters))
    return network, frames


@pytest.mark.parametrize(("inputs", "width", "outputs"), [(1, 4, 2), (3, 18, 7), (13, 32, 61)])
def test_quantised_network_matches_the_float_network(inputs, width, outputs):
    network, frames = generate_network(np.random.default_rng(inputs), inputs, width, outputs)
    stage = build_network_stage(network, frames)
    if inputs > 1:
        frames[5:20, 0] = np.nan
    scores = run_stage(stage, np.nan_to_num(frames, nan=MISSING).astype(np.int16)) / COUNTS_PER_NAT
    expected = network.compute_scores(frames)
    assert np.abs(scores - expected).max() < 0.03 + 0.1 * expected.std()


def test_network_restarts_after_a_missing_frame():
    network, frames = generate_network(np.random.default_rng(0), 3, 8, 5)
    stage, counts = build_network_stage(network, frames), frames.astype(np.int16)
    counts[99] = MISSING
    scores = run_stage(stage, counts)
    assert (scores[99] == MISSING).all()
    assert np.array_equal(scores[100:], run_stage(stage, counts[100:]))


def test_network_gradient_matches_finite_differences():
    random = np.random.default_rng(0)
    network, frames = generate_network(random, 2, 6, 3)
    rows = network.standardise(frames).astype(np.float64)
    activations = network.forward(rows)
    error = random.normal(size=activations[-1].shape)
    gradient = network.compute_gradient(activations, error)
    for index in random.choice(len(gradient), 40):
        original_value = network.parameters[index]
        network.parameters[index] += 1e-6
        change = ((network.forward(rows)[-1] - activations[-1]) * error).sum() / (
            network.parameters[index] - original_value
        )
        network.parameters[index] = original_value
        assert gradient[index] == pytest.approx(change, abs=1e-2, rel=1e-2)
