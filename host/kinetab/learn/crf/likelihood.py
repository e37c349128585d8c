"""Maximum likelihood and maximum pseudo-likelihood training of a CRF whose scores are linear in fixed features."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.optimize import minimize
lazy from scipy.sparse import csr_array, lil_array
lazy from scipy.sparse.linalg import aslinearoperator

from kinetab.learn.crf.bins import BIN_COUNT
from kinetab.learn.crf.factor_graph import FactorGraph, RealArray, softmax
from kinetab.learn.crf.stumps import Stump

SWEEPS_PER_ITERATION = 30
MIN_PROBABILITY = 1e-300

type DesignMatrix = Any  # indexed [node, feature]: an array or a SciPy linear operator
type LossAndGradients = tuple[float, list[RealArray], list[RealArray]]
type CrfObjective = Callable[[list[RealArray], list[RealArray]], LossAndGradients]
"""Maps each kind's scores and each edge type's table to a loss and its gradients with respect to both."""


def build_likelihood_objective(graph: FactorGraph, labels: NDArray[np.int32]) -> CrfObjective:
    """Return the negative joint log probability of `labels`: exact on a forest, otherwise the Bethe approximation."""
    nodes = np.arange(graph.node_count)

    def compute_loss(scores: list[RealArray], tables: list[RealArray]) -> LossAndGradients:
        local = graph.join_kinds([softmax(kind_scores) + MIN_PROBABILITY**0.5 for kind_scores in scores])
        beliefs = graph.propagate(local, tables, max_sweeps=SWEEPS_PER_ITERATION)
        node_logs = np.log(beliefs.marginals[nodes, labels])
        loss, table_gradients = -node_logs.sum(), []
        factors = graph.compute_factors(tables, local.dtype)
        for table, factor, (forward, backward) in zip(tables, factors, graph.directions, strict=False):
            sources, targets = beliefs.evidence[forward.messages], beliefs.evidence[backward.messages]
            sources = sources / np.sum(sources @ factor * targets, axis=1, keepdims=True)
            edges, rows, columns = np.arange(len(sources)), labels[forward.senders], labels[forward.receivers]
            edge_logs = np.log(sources[edges, rows]) + np.log(factor[rows, columns]) + np.log(targets[edges, columns])
            loss -= np.sum(edge_logs - node_logs[forward.senders] - node_logs[forward.receivers])
            gradient = (sources.T @ targets * factor)[: len(table), : table.shape[1]]
            np.subtract.at(gradient, (rows, columns), 1)
            table_gradients.append(gradient)
        errors = beliefs.marginals.copy()
        errors[nodes, labels] -= 1
        return float(loss), graph.split_kinds(errors), table_gradients

    return compute_loss


def build_pseudo_likelihood_objective(graph: FactorGraph, labels: NDArray[np.int32]) -> CrfObjective:
    """Return the negative log probability of each label given its neighbours' true labels, which needs no inference."""
    nodes, shape = np.arange(graph.node_count), (graph.node_count, graph.padded_class_count)
    neighbour_counts = [
        [csr_array((np.ones(len(senders)), (receivers, labels[senders])), shape) for _, senders, receivers in pair]
        for pair in graph.directions
    ]

    def compute_loss(scores: list[RealArray], tables: list[RealArray]) -> LossAndGradients:
        joined = graph.join_kinds(scores)
        for table, (source_counts, target_counts) in zip(tables, neighbour_counts, strict=True):
            padded = np.pad(table, [(0, graph.padded_class_count - size) for size in table.shape])
            joined += source_counts @ padded + target_counts @ padded.T
        errors = graph.join_kinds([softmax(kind_scores) for kind_scores in graph.split_kinds(joined)])
        loss = -np.log(errors[nodes, labels] + MIN_PROBABILITY).sum()
        errors[nodes, labels] -= 1
        table_gradients = [
            (source_counts.T @ errors + (target_counts.T @ errors).T)[: len(table), : table.shape[1]]
            for table, (source_counts, target_counts) in zip(tables, neighbour_counts, strict=True)
        ]
        return float(loss), graph.split_kinds(errors), table_gradients

    return compute_loss


OBJECTIVE_BUILDERS = {"ml": build_likelihood_objective, "mpl": build_pseudo_likelihood_objective}


def minimise_objective(
    objective: CrfObjective, graph: FactorGraph, designs: Sequence[DesignMatrix], variance: float, max_iterations: int
) -> tuple[list[RealArray], list[RealArray]]:
    """Return each kind's weights `[feature, class]` and each edge type's table, by L-BFGS with a Gaussian prior."""
    shapes = [(design.shape[1], class_count) for design, class_count in zip(designs, graph.class_counts, strict=True)]
    shapes += [table.shape for table in graph.create_zero_tables()]
    ends = np.cumsum([row_count * column_count for row_count, column_count in shapes])

    def unpack_parameters(vector: RealArray) -> tuple[list[RealArray], list[RealArray]]:
        parts = [part.reshape(shape) for part, shape in zip(np.split(vector, ends[:-1]), shapes, strict=True)]
        return parts[: len(designs)], parts[len(designs) :]

    def compute_penalised_loss(vector: RealArray) -> tuple[float, RealArray]:
        weights, tables = unpack_parameters(vector)
        scores = [design @ kind_weights for design, kind_weights in zip(designs, weights, strict=True)]
        loss, errors, table_gradients = objective(scores, tables)
        weight_gradients = [design.T @ error for design, error in zip(designs, errors, strict=True)]
        gradient = np.concatenate([*weight_gradients, *table_gradients], axis=None)
        return loss + float(vector @ vector) / (2 * variance), gradient + vector / variance

    options = {"maxiter": max_iterations}
    result = minimize(compute_penalised_loss, np.zeros(ends[-1]), jac=True, method="L-BFGS-B", options=options)
    return unpack_parameters(result.x)


class StumpFeatures:
    """A design matrix of the thresholds of `stumps`: 1 above, -1 below and 0 if missing. The last column is 1."""

    def __init__(self, stumps: Sequence[Stump], bins: NDArray[np.uint8]) -> None:
        self._cuts = list(dict.fromkeys((stump.feature, stump.cut) for stump in stumps))
        signs = [np.where(np.arange(BIN_COUNT) > cut, 1.0, -1.0) for _, cut in self._cuts]
        self._signs = np.array(signs).reshape(-1, BIN_COUNT)
        self._signs[:, 0] = 0
        # Many cuts share a feature, so the product of two sparse matrices, via one-hot bins, is faster than one matrix.
        features = list(dict.fromkeys(feature for feature, _ in self._cuts))
        bins_to_cuts = lil_array((len(features) * BIN_COUNT + 1, len(self._cuts) + 1))
        bins_to_cuts[-1, -1] = 1
        for column, (feature, _) in enumerate(self._cuts):
            bins_to_cuts[features.index(feature) * BIN_COUNT + np.arange(BIN_COUNT), column] = self._signs[column]
        indices = np.pad(bins[features].T, ((0, 0), (0, 1))) + BIN_COUNT * np.arange(len(features) + 1)
        row_starts = np.arange(0, indices.size + 1, indices.shape[1])
        one_hot = csr_array((np.ones(indices.size), indices.ravel(), row_starts), (len(indices), bins_to_cuts.shape[0]))
        self.design: DesignMatrix = aslinearoperator(one_hot) @ aslinearoperator(bins_to_cuts.tocsr())

    def to_stumps(self, weights: RealArray) -> list[Stump]:
        """Return the stumps that are equivalent to `weights`, ignoring its last row, the bias."""
        return [
            Stump(feature, cut, np.outer(signs, row).astype(np.float32), 0.0)
            for (feature, cut), signs, row in zip(self._cuts, self._signs, weights, strict=False)
        ]
