"""What kinetab's scikit-learn classifiers of sequences have in common."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.sequences import FrameArray, get_column_names, split_sequences, validate_sequences


def validate_labels(y: Any, expected_count: int) -> NDArray[Any]:
    """Return `y` as a vector of `expected_count` class labels."""
    if y is None:
        raise KinetabError(t"a classifier requires {Parameter('y')} to be passed, but the target y is None")
    try:
        labels: NDArray[Any] = np.asarray(column_or_1d(y, warn=True))
        check_classification_targets(labels)
    except (TypeError, ValueError) as error:
        raise KinetabError(t"invalid {Parameter('y')}: {error}") from error
    if len(labels) != expected_count:
        raise KinetabError(t"X requires {expected_count} labels, but {Parameter('y')} has {len(labels)}")
    return labels


class SequenceClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A classifier whose `X` holds sequences of any lengths, in the forms that `validate_sequences` accepts."""

    def _validate_examples(self, X: Any, y: Any) -> tuple[list[FrameArray], NDArray[np.intp]]:
        """Record the classes and channels of the training data. Return its sequences and their class indices."""
        given = split_sequences(X)
        labels = validate_labels(y, len(given))
        sequences = validate_sequences(given, labels.tolist())
        self.channel_names_ = get_column_names(given[0])
        self.n_features_in_ = sequences[0].shape[1]
        self.classes_, class_indices = np.unique(labels, return_inverse=True)
        return sequences, class_indices

    def _validate_queries(self, X: Any) -> list[FrameArray]:
        check_is_fitted(self)
        return validate_sequences(X, None, self.n_features_in_, self.channel_names_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags
