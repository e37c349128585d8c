"""Encodes node values as features: a continuous column unchanged, and a discrete column one-hot."""

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError
from kinetab.graphs.graph import Nodes
from kinetab.learn.crf.bins import assign_bins, fit_bin_edges

MAX_CATEGORIES = 256


class FeatureEncoder:
    """An encoding fitted to the training `nodes`. A discrete value that they do not contain is encoded as missing."""

    def __init__(self, nodes: Nodes) -> None:
        self.column_count = nodes.values.shape[1]
        self._categories: dict[int, NDArray[np.float64]] = {}
        for column in nodes.discrete:
            values = nodes.values[:, column]
            categories = np.unique(values[~np.isnan(values)])
            if len(categories) > MAX_CATEGORIES:
                raise KinetabError(
                    f"discrete column {column} has over {MAX_CATEGORIES} values; merge some, or remove it from discrete"
                )
            if len(categories):
                self._categories[column] = categories
        # For each feature, the column of the values that it encodes.
        self.source_columns = [column for column in range(self.column_count) for _ in self._categories.get(column, [0])]
        features = self._encode_features(nodes)
        self._bin_edges = fit_bin_edges(features.astype(np.float32))
        present = np.ma.masked_invalid(features)
        self._means, deviations = present.mean(axis=0).filled(0), present.std(axis=0).filled(0)
        self._deviations = np.where(deviations > 1e-12 * np.abs(self._means), deviations, np.inf)

    def _encode_features(self, nodes: Nodes) -> NDArray[np.float64]:
        blocks = list(nodes.values.T[:, :, None])
        for column, categories in self._categories.items():
            one_hot = blocks[column] == categories
            blocks[column] = np.where(one_hot.any(axis=1, keepdims=True), one_hot, np.nan)
        return np.hstack(blocks)

    def compute_bins(self, nodes: Nodes) -> NDArray[np.uint8]:
        """Return the input of stumps, indexed `[feature, node]`."""
        return np.ascontiguousarray(assign_bins(self._encode_features(nodes).astype(np.float32), self._bin_edges).T)

    def standardise_features(self, nodes: Nodes) -> NDArray[np.float64]:
        """Return the input of linear scores, indexed `[node, feature]`. A missing value becomes 0, the mean."""
        return np.asarray(np.nan_to_num((self._encode_features(nodes) - self._means) / self._deviations), np.float64)
