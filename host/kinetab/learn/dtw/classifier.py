"""A k-nearest-neighbour classifier under DTW that follows scikit-learn's conventions."""

from collections.abc import Iterable
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError
from kinetab.learn.classifier_base import SequenceClassifier
from kinetab.learn.dtw.averaging import resample
from kinetab.learn.dtw.distances import nearest
from kinetab.learn.dtw.warping import Metric, Warping, Weights
from kinetab.learn.sequences import FrameArray, require_integer


class DTWClassifier(SequenceClassifier):
    """Classifies a sequence by a vote of its nearest examples. `X` is a list of [frames, channels] arrays.

    `band`, `itakura`, `slope`, `weights` and `metric` are those of `Warping`. `length` resamples every sequence to
    that many frames, and `standardise` scales each channel to mean 0 and standard deviation 1. `votes="distance"`
    weights a neighbour by its inverse distance. A tied vote goes to the class of the nearer neighbour.

    >>> DTWClassifier().fit([[0, 1, 2], [2, 1, 1, 0]], ["up", "down"]).predict([[0, 0, 1, 2, 2]]).tolist()
    ['up']
    """

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        votes: Literal["uniform", "distance"] = "uniform",
        band: int | None = None,
        itakura: float | None = None,
        slope: float = 0,
        weights: Weights = "uniform",
        metric: Metric = "squared",
        length: int | None = None,
        standardise: bool = False,
        n_jobs: int = 1,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.votes = votes
        self.band = band
        self.itakura = itakura
        self.slope = slope
        self.weights = weights
        self.metric = metric
        self.length = length
        self.standardise = standardise
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[ArrayLike], y: ArrayLike) -> Self:
        if self.votes not in ("uniform", "distance"):
            raise KinetabError(f"votes must be uniform or distance, not {self.votes!r}")
        require_integer("n_neighbors", self.n_neighbors)
        examples, self.example_classes_ = self._validate_examples(X, y)
        if len(examples) < self.n_neighbors:
            raise KinetabError(
                f"{len(examples)} examples of {', '.join(map(str, self.classes_))} are too few for "
                f"{self.n_neighbors} neighbours; add examples or lower n_neighbors"
            )
        self.warping_ = Warping(self.band, self.itakura, self.slope, self.weights, self.metric)
        self.examples_ = [self._preprocess(example).copy() for example in examples]
        return self

    def kneighbors(
        self, X: Iterable[ArrayLike], n_neighbors: int | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Return the distances and indices of each sequence's nearest examples."""
        queries = [self._preprocess(sequence) for sequence in self._validate_queries(X)]
        count = self.n_neighbors if n_neighbors is None else n_neighbors
        return nearest(queries, self.examples_, count, self.warping_, n_jobs=self.n_jobs)

    def predict_proba(self, X: Iterable[ArrayLike]) -> NDArray[np.float64]:
        """Return each class's fraction of the votes, in the order of `classes_`."""
        return self._compute_votes(X)[0]

    def predict(self, X: Iterable[ArrayLike]) -> NDArray[Any]:
        probabilities, neighbour_classes = self._compute_votes(X)
        first_winner = np.take_along_axis(probabilities, neighbour_classes, axis=1).argmax(axis=1)
        return np.asarray(self.classes_[neighbour_classes[np.arange(len(neighbour_classes)), first_winner]])

    def _compute_votes(self, X: Iterable[ArrayLike]) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        distances, indices = self.kneighbors(X)
        for index in np.flatnonzero(np.isinf(distances[:, 0])):
            raise KinetabError(f"no example can be aligned with sequence {index}; relax the slope or set a length")
        vote_weights = np.isfinite(distances).astype(np.float64)
        if self.votes == "distance":
            vote_weights = np.divide(distances[:, :1], distances, out=vote_weights, where=distances > 0)
        neighbour_classes = self.example_classes_[indices]
        probabilities = np.zeros((len(neighbour_classes), len(self.classes_)))
        np.add.at(probabilities, (np.arange(len(neighbour_classes))[:, None], neighbour_classes), vote_weights)
        return probabilities / probabilities.sum(axis=1, keepdims=True), neighbour_classes

    def _preprocess(self, frames: FrameArray) -> FrameArray:
        if self.length is not None:
            frames = resample(frames, self.length)
        if self.standardise:
            frames = (frames - frames.mean(axis=0)) / np.where(np.ptp(frames, axis=0) > 0, frames.std(axis=0), 1)
        return frames
