"""Baum-Welch against hmmlearn, on degenerate data, and behind the classifier."""

import numpy as np
import pytest
from hmmlearn.hmm import GaussianHMM, PoissonHMM
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score

from kinetab.errors import KinetabError
from kinetab.learn.hmm import HMM, Chain, Gaussians, Recipe, baum_welch, fit_hmm, from_hmmlearn
from kinetab.learn.hmm.classifier import HMMClassifier
from tests.support.hmmlearn_models import KINDS, fit_hmmlearn_model, sample_three_regimes

TOPOLOGIES = ["ergodic", "left-right", "skips", "parallel"]


def make_level_sequences(seed, count=12):
    """Return sequences of three classes that differ only in the order of their levels, at random speeds."""
    rng = np.random.default_rng(seed)
    orders = {"a": [0, 1, 2], "b": [2, 1, 0], "c": [1, 0, 2]}
    labels = list(orders) * count
    levels = [np.repeat(orders[label], rng.integers(3, 9, 3)) for label in labels]
    return [level[:, None] + rng.normal(0, 0.25, (len(level), 2)) for level in levels], labels


@pytest.mark.parametrize("kind", KINDS)
def test_imported_model_matches_hmmlearn_inference(kind):
    peer, frames = fit_hmmlearn_model(kind)
    model = from_hmmlearn(peer)
    assert model.log_likelihood(frames) == pytest.approx(peer.score(frames))
    assert model.posteriors(frames) == pytest.approx(peer.predict_proba(frames), abs=1e-7)
    assert model.viterbi(frames)[0] == pytest.approx(peer.decode(frames)[0])


@pytest.mark.parametrize("kind", ["discrete", "gaussian diag", "gaussian full", "mixture diag", "mixture full"])
def test_baum_welch_matches_hmmlearn_updates(kind):
    peer, frames = fit_hmmlearn_model(kind)
    # hmmlearn computes a mixture's covariances about the previous means, so compare only one round's means.
    rounds = 1 if "mixture" in kind else 4
    model, history = baum_welch(from_hmmlearn(peer), np.split(frames, [1, 200]), rounds, tolerance=-np.inf)
    peer.init_params, peer.n_iter, peer.monitor_.n_iter, peer.monitor_.tol = "", rounds, rounds, -np.inf
    if "gaussian" in kind:
        peer.covars_prior = 0
    expected = from_hmmlearn(peer.fit(frames, [1, 199, 400]))
    assert history == pytest.approx(list(peer.monitor_.history))
    assert model.chain.start == pytest.approx(expected.chain.start, abs=1e-6)
    assert model.chain.transitions == pytest.approx(expected.chain.transitions, abs=1e-6)
    names = {"discrete": ["probabilities"], "gaussian": ["means", "covariances"], "mixture": ["means", "weights"]}
    for name in names[kind.split()[0]]:
        assert getattr(model.emissions, name) == pytest.approx(getattr(expected.emissions, name), abs=1e-6)


@pytest.mark.parametrize("emissions", ["diagonal", "full"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
def test_likelihood_never_decreases_and_forbidden_transitions_stay_zero(topology, emissions):
    sequences, _ = make_level_sequences(0)
    initial = Recipe(topology, emissions, components=2, rounds=0).fit(sequences, 6)
    model, history = baum_welch(initial, sequences, 15, tolerance=-np.inf)
    assert (np.diff(history) > -1e-8).all()
    assert history[-1] > history[0]
    assert ((model.chain.transitions == 0) == (initial.chain.transitions == 0)).all()
    assert ((model.chain.start == 0) == (initial.chain.start == 0)).all()


@pytest.mark.parametrize("emissions", ["diagonal", "full"])
@pytest.mark.parametrize("topology", TOPOLOGIES)
@pytest.mark.parametrize(
    "sequences",
    [[[[1.0, 2.0]]], [np.full((9, 2), 0.1)], [np.c_[np.arange(9), np.full(9, 30000)], [[4, 30000]]]],
    ids=["one frame", "motionless", "a constant channel"],
)
def test_degenerate_data_leaves_finite_parameters_above_the_floor(sequences, topology, emissions):
    model = fit_hmm(sequences, 5, Recipe(topology, emissions, components=2))
    covariances = model.emissions.covariances
    variances = np.diagonal(covariances, axis1=2, axis2=3) if emissions == "full" else covariances
    assert (variances >= model.emissions.floor * (1 - 1e-9)).all()
    assert np.isfinite(model.log_likelihoods(sequences)).all()


def test_a_state_that_no_frame_visits_keeps_its_parameters():
    initial = HMM(Chain.ergodic(2), Gaussians([[0.0], [1e4]], [[1.0], [1.0]]))
    model, _ = baum_welch(initial, [np.random.default_rng(0).normal(size=50)], 5)
    assert model.emissions.means[1] == 1e4
    assert model.emissions.covariances[1] == 1


def test_validation_finds_the_number_of_states():
    sequences = [sample_three_regimes(seed)[0] for seed in range(6)]
    assert fit_hmm(sequences, recipe=Recipe("ergodic", "full")).chain.states == 3
    assert fit_hmm(sequences[:1], recipe=Recipe("ergodic", "full")).chain.states == 3


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e-4, 0), (10, 30000)])
def test_classifier_distinguishes_level_order_at_any_scale(gain, offset):
    (training, labels), (test_sequences, test_labels) = make_level_sequences(0), make_level_sequences(1)
    classifier = HMMClassifier().fit([sequence * gain + offset for sequence in training], labels)
    test_sequences = [sequence * gain + offset for sequence in test_sequences]
    assert classifier.n_states_ >= 3
    assert classifier.score(test_sequences, test_labels) == 1
    assert classifier.predict_proba(test_sequences).sum(axis=1) == pytest.approx(1)


def test_the_classifier_works_inside_scikit_learn():
    sequences, labels = make_level_sequences(2)
    symbols = [np.clip(sequence[:, 0].round(), 0, 2) for sequence in sequences]
    assert cross_val_score(HMMClassifier(3, emissions="discrete"), symbols, labels, cv=3).mean() > 0.95
    by_subject = clone(HMMClassifier(topology="skips")).fit(sequences, labels, groups=np.arange(len(labels)) // 9)
    assert by_subject.score(*make_level_sequences(3)) == 1
    with pytest.raises(NotFittedError):
        HMMClassifier().predict(sequences)


@pytest.mark.parametrize("invalid_sequence", [[], [1.0, np.nan]])
def test_invalid_example_error_names_its_label(invalid_sequence):
    with pytest.raises(KinetabError, match="wave"):
        HMMClassifier().fit([[1, 2], invalid_sequence], ["tap", "wave"])


@pytest.mark.parametrize(("peer", "message"), [(GaussianHMM(2), "not fitted"), (PoissonHMM(2), "PoissonHMM")])
def test_unsupported_or_unfitted_hmmlearn_model_raises(peer, message):
    with pytest.raises(KinetabError, match=message):
        from_hmmlearn(peer)


@pytest.mark.parametrize(
    ("parameters", "groups", "message"),
    [
        ({"n_states": 2.5}, None, "states, not 2.5"),
        ({"n_components": 1.5}, None, "components must be"),
        ({"n_iter": -1}, None, "rounds must be"),
        ({}, ["s1"], "2 sequences but 1 groups"),
    ],
)
def test_invalid_classifier_parameter_raises(parameters, groups, message):
    with pytest.raises(KinetabError, match=message):
        HMMClassifier(**parameters).fit([[0, 1], [1, 0]], ["up", "down"], groups)
