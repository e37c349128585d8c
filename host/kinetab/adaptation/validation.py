"""The choice of how strongly to adapt a layer, by two-fold validation on the wearer's data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from kinetab.model.layers import Layer

TOO_LITTLE_DATA = "there is too little data to validate; record two takes, or several seconds, of each label"
MIN_GAIN = 0.005  # in expected error rate


@dataclass(frozen=True)
class HeldOutError:
    """The error on held-out frames or takes."""

    rate: float
    expected_rate: float  # if labels were drawn from the scores' softmax; it also sees a narrow margin


@dataclass(frozen=True)
class LayerAdaptation:
    layer: Layer  # the original one if `is_changed` is false
    is_changed: bool
    error_before: float
    error_after: float


def compute_validation_error(scores: NDArray[np.floating], labels: NDArray[np.integer]) -> HeldOutError:
    """`scores` are in nats, indexed [example, label]."""
    true_probabilities = softmax(scores, axis=1)[np.arange(len(labels)), labels]
    return HeldOutError(float(np.mean(scores.argmax(axis=1) != labels)), float(1 - true_probabilities.mean()))


def select_strength(errors: Mapping[float, HeldOutError]) -> float:
    """Return the strength with the lowest error, or 0, which must be a key, unless that is a clear gain."""
    baseline = errors[0]
    gains = {
        strength: baseline.rate - error.rate + baseline.expected_rate - error.expected_rate
        for strength, error in errors.items()
        if error.rate <= baseline.rate and error.expected_rate < baseline.expected_rate - MIN_GAIN
    }
    return max(gains, key=gains.__getitem__, default=0)
