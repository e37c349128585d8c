"""A scikit-learn classifier of sequences with one HMM per class."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import log_softmax
from sklearn.model_selection import GroupKFold, StratifiedKFold

from kinetab.errors import KinetabError
from kinetab.learn.classifier_base import SequenceClassifier
from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.learn.hmm.fitting import STATE_COUNTS, EmissionKind, Recipe, Topology
from kinetab.learn.hmm.model import HMM
from kinetab.progress import show_progress

FOLD_COUNT = 3
DEFAULT_STATE_COUNT = 4  # used if a class has only one example, so that none can be held out


class HMMClassifier(SequenceClassifier):
    """Predicts the class with the highest posterior: its HMM's likelihood times its frequency in training.

    `X` holds sequences of any length, each [frames, channels]. With `n_states=None` the number of states is
    chosen by cross-validation, by subject if `fit` is given `groups`.

    >>> rising, falling = [[0, 1, 2, 3], [0, 0, 2, 3, 3]], [[3, 2, 1, 0], [3, 3, 1, 0, 0]]
    >>> classifier = HMMClassifier(n_states=2).fit(rising + falling, ["up", "up", "down", "down"])
    >>> classifier.predict([[0, 1, 1, 2, 3, 3]]).tolist()
    ['up']
    """

    def __init__(
        self,
        n_states: int | None = None,
        topology: Topology = "left-right",
        emissions: EmissionKind = "diagonal",
        n_components: int = 1,
        n_iter: int = 20,
        variance_floor: float = 0.01,
        random_state: int = 0,
    ) -> None:
        self.n_states = n_states
        self.topology = topology
        self.emissions = emissions
        self.n_components = n_components
        self.n_iter = n_iter
        self.variance_floor = variance_floor
        self.random_state = random_state

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        recipe = Recipe(
            self.topology, self.emissions, self.n_components, self.n_iter, self.variance_floor, seed=self.random_state
        )
        sequences, classes = self._validate_examples(X, y)
        if groups is not None and np.shape(groups) != classes.shape:
            raise KinetabError(
                f"there are {len(classes)} sequences but {np.size(groups)} groups; give one per sequence"
            )
        data_scale = recipe.compute_data_scale(sequences)
        self.n_states_ = self.n_states
        if self.n_states_ is None:
            self.n_states_ = _select_state_count(recipe, sequences, classes, groups, data_scale)
        self.models_ = _fit_classes(recipe, sequences, classes, self.n_states_, data_scale)
        self.class_log_prior_ = np.log(np.bincount(classes) / len(classes))
        return self

    def predict_log_proba(self, X: Iterable[ArrayLike]) -> FloatArray:
        sequences = self._validate_queries(X)
        scores = _compute_log_likelihoods(self.models_, sequences) + self.class_log_prior_
        return np.asarray(log_softmax(scores, axis=1))

    def predict_proba(self, X: Iterable[ArrayLike]) -> FloatArray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Iterable[ArrayLike]) -> NDArray[Any]:
        best = self.predict_log_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])


def _fit_classes(
    recipe: Recipe, sequences: list[FloatArray], classes: IndexArray, state_count: int, data_scale: FloatArray
) -> list[HMM]:
    return [
        recipe.fit([sequences[row] for row in np.flatnonzero(classes == index)], state_count, data_scale)
        for index in np.unique(classes)
    ]


def _compute_log_likelihoods(models: list[HMM], sequences: list[FloatArray]) -> FloatArray:
    return np.column_stack([model.log_likelihoods(sequences) for model in models])


def _select_state_count(
    recipe: Recipe, sequences: list[FloatArray], classes: IndexArray, groups: ArrayLike | None, data_scale: FloatArray
) -> int:
    """Return the number of states with the fewest cross-validation errors. Held-out likelihood breaks a tie."""
    candidates = [
        state_count
        for state_count in STATE_COUNTS
        if state_count <= np.median([len(sequence) for sequence in sequences])
    ]
    group_count, min_class_size = (0 if groups is None else len(np.unique(groups))), int(np.bincount(classes).min())
    if group_count > 1:
        folds = list(GroupKFold(min(FOLD_COUNT, group_count)).split(classes, classes, groups))
    elif min_class_size > 1:
        folds = list(StratifiedKFold(min(FOLD_COUNT, min_class_size)).split(classes, classes))
    else:
        return min(DEFAULT_STATE_COUNT, candidates[-1])
    results = {}
    with show_progress("Choosing the number of states", len(candidates)) as advance:
        for state_count in candidates:
            correct_count, likelihood = 0, 0.0
            for training, held_out in folds:
                models = _fit_classes(
                    recipe, [sequences[row] for row in training], classes[training], state_count, data_scale
                )
                scores = _compute_log_likelihoods(models, [sequences[row] for row in held_out])
                is_true_class = classes[held_out, None] == np.unique(classes[training])
                correct_count += int(is_true_class[np.arange(len(scores)), scores.argmax(axis=1)].sum())
                likelihood += float(scores[is_true_class].sum())
            results[state_count] = correct_count, likelihood
            advance(1)
    return max(candidates, key=results.__getitem__)
