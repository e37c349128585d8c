import itertools

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.special import logsumexp

from kinetab.learn.crf.factor_graph import EdgeSet, FactorGraph, softmax
from kinetab.learn.crf.likelihood import build_likelihood_objective, build_pseudo_likelihood_objective

NODE_COUNTS, CLASS_COUNTS = (4, 2), (3, 5)
TOPOLOGIES = {
    "chains": [(0, 0, [(0, 1), (2, 3)]), (1, 1, [(0, 1)])],
    "tree": [(0, 0, [(3, 0), (0, 2), (0, 1)]), (1, 0, [(0, 0), (1, 2)])],
    "no edges": [(0, 1, np.zeros((0, 2), int))],
    "loops": [(0, 0, [(0, 1), (1, 2), (2, 3), (0, 3)]), (1, 1, [(0, 1)]), (0, 1, [(0, 0), (2, 1)])],
}
FORESTS = [name for name in TOPOLOGIES if name != "loops"]


class EnumeratedField:
    """A small random field, and every labelling of it."""

    def __init__(self, topology, seed, strength=1.5):
        rng = np.random.default_rng(seed)
        self.graph = FactorGraph(
            NODE_COUNTS, CLASS_COUNTS, [EdgeSet(a, b, np.array(pairs)) for a, b, pairs in TOPOLOGIES[topology]]
        )
        self.scores = [rng.normal(size=size) for size in zip(NODE_COUNTS, CLASS_COUNTS, strict=True)]
        self.tables = [rng.normal(0, strength, table.shape) for table in self.graph.create_zero_tables()]
        self.labellings = np.array([*itertools.product(*map(range, np.repeat(CLASS_COUNTS, NODE_COUNTS)))], np.int32)
        rows = [*self.scores[0], *self.scores[1]]
        totals = sum(row[labels] for row, labels in zip(rows, self.labellings.T, strict=True))
        for (a, b, pairs), table in zip(TOPOLOGIES[topology], self.tables, strict=True):
            totals += sum(
                table[self.labellings[:, NODE_COUNTS[0] * a + i], self.labellings[:, NODE_COUNTS[0] * b + j]]
                for i, j in pairs
            )
        self.log_probabilities = totals - logsumexp(totals)

    def infer_marginals(self, dtype=np.float64, **options):
        local = self.graph.join_kinds([*map(softmax, self.scores)]).astype(dtype)
        beliefs = self.graph.propagate(local, self.tables, **options)
        assert beliefs.converged
        return beliefs.marginals

    def enumerate_marginals(self):
        return [
            np.bincount(labels, np.exp(self.log_probabilities), self.graph.padded_class_count)
            for labels in self.labellings.T
        ]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("topology", FORESTS)
@pytest.mark.parametrize("seed", range(3))
def test_both_decoders_match_enumeration_on_a_forest(topology, seed, dtype):
    field = EnumeratedField(topology, seed)
    np.testing.assert_allclose(field.infer_marginals(dtype), field.enumerate_marginals(), atol=1e-5)
    assert (
        field.infer_marginals(dtype, maximise=True).argmax(axis=1).tolist()
        == field.labellings[field.log_probabilities.argmax()].tolist()
    )


@pytest.mark.parametrize("seed", range(3))
def test_marginals_are_close_on_a_graph_with_loops(seed):
    field = EnumeratedField("loops", seed, 0.7)
    np.testing.assert_allclose(field.infer_marginals(), field.enumerate_marginals(), atol=0.02)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_node_with_thousands_of_conflicting_neighbours_does_not_underflow(dtype):
    star = FactorGraph([1, 4001], [2, 2], [EdgeSet(0, 1, np.column_stack([np.zeros(4001, int), np.arange(4001)]))])
    local = star.join_kinds([np.full(2, 0.5), np.eye(2)[np.arange(4001) % 2]]).astype(dtype)
    marginals = star.propagate(local, [np.log([[0.9, 0.1], [0.1, 0.9]])]).marginals[0, :2]
    np.testing.assert_allclose(marginals, [0.9, 0.1], atol=1e-3)


@pytest.mark.parametrize("topology", FORESTS)
def test_the_likelihood_matches_enumeration(topology):
    field = EnumeratedField(topology, 0)
    loss, _, _ = build_likelihood_objective(field.graph, field.labellings[777])(field.scores, field.tables)
    assert loss == pytest.approx(-field.log_probabilities[777])


def test_the_pseudo_likelihood_matches_enumeration_even_with_loops():
    field = EnumeratedField("loops", 0)
    labels = field.labellings[777]
    neighbourhoods = [np.delete(field.labellings == labels, node, axis=1).all(axis=1) for node in range(len(labels))]
    loss, _, _ = build_pseudo_likelihood_objective(field.graph, labels)(field.scores, field.tables)
    assert loss == pytest.approx(
        sum(logsumexp(field.log_probabilities[others]) - field.log_probabilities[777] for others in neighbourhoods)
    )


@pytest.mark.parametrize("objective", [build_likelihood_objective, build_pseudo_likelihood_objective])
def test_gradients_match_finite_differences(objective):
    field = EnumeratedField("tree", 1)
    parts = [*field.scores, *field.tables]

    def evaluate_objective(vector):
        pieces = np.split(vector, np.cumsum([part.size for part in parts])[:-1])
        shaped = [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]
        return objective(field.graph, field.labellings[777])(shaped[:2], shaped[2:])

    vector = np.concatenate(parts, axis=None)
    _, score_gradients, table_gradients = evaluate_objective(vector)
    expected = approx_fprime(vector, lambda each: evaluate_objective(each)[0], 1e-6)
    np.testing.assert_allclose(np.concatenate([*score_gradients, *table_gradients], axis=None), expected, atol=1e-4)
