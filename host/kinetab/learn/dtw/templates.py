"""Selects a few templates that represent many examples, and converts them to the form that the matcher uses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.dtw.averaging import average
from kinetab.learn.dtw.distances import distance_matrix
from kinetab.learn.dtw.warping import Warping
from kinetab.learn.sequences import FrameArray
from kinetab_runtime.teach_templates import MIN_SIMILARITY_PERCENT

MIN_SIMILARITY = MIN_SIMILARITY_PERCENT / 100
INITIAL_THRESHOLD_FRACTION = 0.3  # of the gain of a template that is matched with itself
SELF_MATCH_GAIN = 16.0  # of the median template, in log-odds
CLUSTERING_WARPING = Warping(slope=0.5, weights="asymmetric")
DISTANCE_CAP_PERCENTILE = 80  # larger distances are clipped, so that an outlier does not get its own template


@dataclass(frozen=True, eq=False)
class DtwTemplate:
    """In cell j, a frame f with context k gains `weights[j] . f + biases[j] + context_weights . (k, f . f)`.

    A match is a gesture if the total gain along its path exceeds `threshold`.
    """

    label: int
    weights: FrameArray
    biases: NDArray[np.float64]
    context_weights: NDArray[np.float64]
    threshold: float = 0.0


class TemplateCandidates:
    """Up to `max_count` medoids of one label's examples, ranked greedily by the total distance that each saves."""

    def __init__(self, examples: Sequence[FrameArray], max_count: int) -> None:
        self._examples = examples
        distances = distance_matrix(examples, warping=CLUSTERING_WARPING)
        positive = distances[np.isfinite(distances) & (distances > 0)]
        cap = np.percentile(positive, DISTANCE_CAP_PERCENTILE) if len(positive) else 1
        self._distances = np.minimum(distances, cap)
        self._medoids: list[int] = []
        nearest_distances = np.full(len(examples), np.inf)
        for _ in range(min(max_count, len(examples))):
            totals = np.minimum(self._distances, nearest_distances[:, None]).sum(axis=0)
            totals[self._medoids] = np.inf
            self._medoids.append(int(totals.argmin()))
            nearest_distances = np.minimum(nearest_distances, self._distances[:, self._medoids[-1]])
        self.lengths = [len(examples[index]) for index in self._medoids]

    def compute_centroids(self, count: int) -> list[FrameArray]:
        """Return the first `count` medoids, each averaged with the examples that are nearest to it."""
        medoids = self._medoids[:count]
        clusters = self._distances[:, medoids].argmin(axis=1)
        clusters[self._distances[:, medoids].min(axis=1) == self._distances.max()] = -1
        clusters[medoids] = range(len(medoids))
        centroids = []
        for cluster, medoid in enumerate(medoids):
            members = [self._examples[index] for index in np.flatnonzero(clusters == cluster).tolist()]
            centroids.append(average(members, start=self._examples[medoid], rounds=2))
        return centroids


def build_templates(centroids: Sequence[Sequence[FrameArray]], context_count: int) -> tuple[list[DtwTemplate], float]:
    """Return templates whose gain falls with the squared distance from the `centroids` of each label.

    Also return the factor from a centroid's values to its template's weights.
    """
    median_energy = float(np.median([np.square(centroid).sum() for group in centroids for centroid in group]))
    scale = SELF_MATCH_GAIN / ((1 - MIN_SIMILARITY) * max(median_energy, 0.1))
    energy_weight = -scale * MIN_SIMILARITY / 2
    context_weights = np.r_[np.zeros(context_count), energy_weight]
    templates = []
    for label, group in enumerate(centroids):
        for centroid in group:
            energies = np.square(centroid).sum(axis=1)
            threshold = INITIAL_THRESHOLD_FRACTION * (1 - MIN_SIMILARITY) * scale * float(energies.sum())
            templates.append(DtwTemplate(label, scale * centroid, energy_weight * energies, context_weights, threshold))
    return templates, scale
