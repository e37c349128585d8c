"""Synthetic chains with known models, for benchmarks and tests of CRF trainers."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab import Recording, Signal, Span
from kinetab.graphs import Nodes

CLASS_COUNT = 3
FEATURE_COUNT = 20
MEAN_SHIFT = 1.2  # of one feature for each class, in standard deviations


def build_transition_matrix(stay_probability: float, class_count: int = CLASS_COUNT) -> NDArray[np.float64]:
    return np.where(np.eye(class_count, dtype=bool), stay_probability, (1 - stay_probability) / (class_count - 1))


def sample_markov_labels(
    rng: np.random.Generator, length: int, stay_probability: float, lag: int = 1, class_count: int = CLASS_COUNT
) -> NDArray[np.intp]:
    """Each label equals the one `lag` steps earlier with `stay_probability`, and is otherwise any other label."""
    shape = (-(-length // lag), lag)
    increments = (rng.random(shape) > stay_probability) * rng.integers(1, class_count, shape)
    increments[0] = rng.integers(class_count, size=lag)
    return np.asarray(increments.cumsum(axis=0).ravel()[:length] % class_count, np.intp)


def sample_mixed_lag_labels(
    rng: np.random.Generator, length: int, lags: Sequence[int], copy_probability: float = 0.8
) -> NDArray[np.intp]:
    """Each label copies the one at a random lag of `lags` with `copy_probability`, and is otherwise uniform."""
    labels, offsets = (
        rng.integers(CLASS_COUNT, size=length),
        rng.choice(lags, length) * (rng.random(length) < copy_probability),
    )
    for index in range(max(lags), length):
        labels[index] = labels[index - offsets[index]]
    return labels


def sample_observations(rng: np.random.Generator, labels: NDArray[np.intp], shift: float = MEAN_SHIFT) -> Nodes:
    """Return nodes with Gaussian features, of which feature k has the mean `shift` for class k."""
    values = rng.normal(size=(len(labels), FEATURE_COUNT))
    values[np.arange(len(labels)), labels] += shift
    return Nodes(values, labels)


ACTIVITIES = ("still", "walking", "running", "driving")
CONTEXTS = ("indoors", "outdoors", "vehicle")
LABEL_PAIRS = np.array([(0, 0), (1, 0), (1, 1), (2, 1), (3, 2)])  # the activities and contexts that co-occur
COUPLED_MEAN_SHIFT = 0.8


def generate_coupled_recording(seed: int, seconds: int = 1500) -> Recording:
    """Return two noisy sensors at 1 Hz, one for the activity and one for the context. A label pair lasts about 20 s."""
    rng = np.random.default_rng(seed)
    pairs = LABEL_PAIRS[sample_markov_labels(rng, seconds, 0.95, class_count=len(LABEL_PAIRS))]
    signals, spans = [], []
    for sensor, names, labels in zip(("body", "place"), (ACTIVITIES, CONTEXTS), pairs.T, strict=True):
        values = sample_observations(rng, labels, COUPLED_MEAN_SHIFT).values[:, :4].astype(np.float32)
        signals.append(Signal(sensor, tuple(f"{sensor}{index}" for index in range(4)), ("",) * 4, 1.0, values))
        changes = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), seconds]
        spans += [Span(start, end, names[labels[start]]) for start, end in pairwise(changes)]
    return Recording(f"outing{seed}", tuple(signals), tuple(sorted(spans, key=lambda s: s.start)), f"person{seed}")


def build_coupled_config(coupled: bool, **options: object) -> dict[str, Any]:
    coupling = {"coupled_with": "activity"} if coupled else {}
    return {
        "layers": {
            "activity": {"sensors": ["body"], "labels": ACTIVITIES, **options},
            "context": {"sensors": ["place"], "labels": CONTEXTS, **options, **coupling},
        }
    }
