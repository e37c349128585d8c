import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier

from kinetab.errors import KinetabError
from kinetab.learn.dtw import DTWClassifier, distance_matrix


def make_waves(seed, count=30, noise=0.2):
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(count) % 3)
    phases = [np.linspace(0, np.pi * (label + 1), rng.integers(15, 40)) for label in labels]
    sequences = [np.c_[np.sin(phase), np.cos(phase)] + rng.normal(0, noise, (len(phase), 2)) for phase in phases]
    return sequences, np.array(["half", "whole", "more"])[labels]


@pytest.mark.parametrize("votes", ["uniform", "distance"])
def test_probabilities_equal_scikit_learn_on_the_same_distances(votes):
    (train, labels), (test, _) = make_waves(0, noise=1.5), make_waves(1, noise=1.5)
    test.append(train[0])
    reference = KNeighborsClassifier(5, weights=votes, metric="precomputed").fit(distance_matrix(train), labels)
    classifier = DTWClassifier(5, votes=votes).fit(train, labels)
    np.testing.assert_allclose(classifier.predict_proba(test), reference.predict_proba(distance_matrix(test, train)))


def test_a_grid_search_takes_sequences_of_unequal_length():
    search = GridSearchCV(DTWClassifier(), {"band": [2, None], "length": [None, 20]}, cv=3).fit(*make_waves(0))
    assert search.score(*make_waves(1)) == 1


def test_standardising_ignores_gain_offset_and_constant_channels():
    (train, labels), (test, test_labels) = make_waves(0), make_waves(1)
    model = DTWClassifier(standardise=True).fit([np.c_[x, np.ones(len(x))] for x in train], labels)
    assert model.score([np.c_[1000 * x + 30_000, np.zeros(len(x))] for x in test], test_labels) == 1


def test_a_tied_vote_goes_to_the_nearer_neighbour():
    assert DTWClassifier(2).fit([[0], [3]], ["a", "b"]).predict([[2], [1]]).tolist() == ["b", "a"]


@pytest.mark.parametrize(("example", "message"), [([], "is empty"), ([1, np.nan], "holds NaN")])
def test_invalid_example_error_names_its_label(example, message):
    with pytest.raises(KinetabError, match=f"'wave'.* {message}"):
        DTWClassifier().fit([[1, 2], example], ["rest", "wave"])


def test_unfitted_classifier_too_few_examples_and_unalignable_query_raise():
    with pytest.raises(NotFittedError):
        DTWClassifier().predict([[1]])
    with pytest.raises(KinetabError, match="of wave are too few"):
        DTWClassifier(3).fit([[1]], ["wave"])
    with pytest.raises(KinetabError, match="no example can be aligned"):
        DTWClassifier(slope=1).fit([[1, 2]], ["wave"]).predict([np.zeros(9)])
