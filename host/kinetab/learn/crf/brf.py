"""Boosted random fields, after Torralba, Murphy and Freeman, as a baseline for VEB.

The log of a node's incoming messages is modelled as linear in its neighbours' beliefs. Beliefs are updated once per
round, so inference replays the rounds.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.crf.boosting import LEARNING_RATE
from kinetab.learn.crf.factor_graph import FactorGraph, RealArray, softmax
from kinetab.learn.crf.stumps import Stump, StumpSearch, centre_scores
from kinetab.learn.crf.veb import STEP_SIZES


class FieldRound(NamedTuple):
    stumps: list[Stump]  # one per kind
    weights: RealArray  # after this round; one row per edge type, direction and neighbour class


def _sum_neighbour_beliefs(graph: FactorGraph, beliefs: RealArray) -> RealArray:
    """Return one row per node and one column per edge type, direction and class."""
    columns = [
        np.bincount(direction.receivers, class_beliefs, graph.node_count)
        for directions in graph.directions
        for direction in directions
        for class_beliefs in beliefs[direction.senders].T
    ]
    return np.column_stack([np.zeros((graph.node_count, 0)), *columns])


def _compute_beliefs(graph: FactorGraph, scores: RealArray) -> RealArray:
    return graph.join_kinds([softmax(kind_scores) for kind_scores in graph.split_kinds(scores)])


def _compute_scores(graph: FactorGraph, stumps: Sequence[Stump], bins: Sequence[NDArray[np.uint8]]) -> RealArray:
    return graph.join_kinds([stump.scores[rows[stump.feature]] for stump, rows in zip(stumps, bins, strict=True)])


def fit_boosted_field(graph: FactorGraph, searches: Sequence[StumpSearch], round_count: int) -> list[FieldRound]:
    """In each round, add one stump per kind and then take a Newton step on the weights of the neighbours' beliefs."""
    frames_by_kind = [search.frames for search in searches]
    targets = np.eye(graph.padded_class_count)[np.concatenate([frames.labels for frames in frames_by_kind])]
    node_weights = np.concatenate([frames.weights for frames in frames_by_kind])[:, None]
    local = graph.join_kinds([frames.compute_log_prior() for frames in frames_by_kind])
    neighbours = _sum_neighbour_beliefs(graph, _compute_beliefs(graph, local))
    weights: RealArray = np.zeros((neighbours.shape[1], graph.padded_class_count))

    def infer_beliefs(weights: RealArray) -> RealArray:
        return _compute_beliefs(graph, local + neighbours @ weights)

    def compute_loss(weights: RealArray) -> float:
        return -float(np.sum(node_weights * targets * np.log(infer_beliefs(weights) + 1e-12)))

    rounds = []
    for _ in range(round_count):
        beliefs = infer_beliefs(weights)
        stumps = [
            search.find_best_stump(graph.get_kind_rows(kind, beliefs)).scale(LEARNING_RATE)
            for kind, search in enumerate(searches)
        ]
        local = local + _compute_scores(graph, stumps, [frames.bins for frames in frames_by_kind])
        beliefs, update = infer_beliefs(weights), np.zeros_like(weights)
        for search, stump, nodes in zip(searches, stumps, graph.kind_slices, strict=True):
            search.mark_used(stump)
            design, class_count = neighbours[nodes], search.frames.class_count
            newton_steps = np.zeros((len(weights), class_count))
            for label in range(class_count):
                belief, weight = beliefs[nodes, label], node_weights[nodes, 0]
                hessian = design.T * (weight * belief * (1 - belief)) @ design + search.ridge * np.eye(len(weights))
                gradient = design.T @ (weight * (targets[nodes, label] - belief))
                newton_steps[:, label] = np.linalg.solve(hessian, gradient)
            update[:, :class_count] += centre_scores(newton_steps)
        loss = compute_loss(weights)
        candidates = [weights + step * update for step in STEP_SIZES]
        weights = next((candidate for candidate in candidates if compute_loss(candidate) < loss), weights)
        rounds.append(FieldRound(stumps, weights))
        neighbours = _sum_neighbour_beliefs(graph, infer_beliefs(weights))
    return rounds


def replay_rounds(
    graph: FactorGraph, priors: Sequence[RealArray], rounds: Sequence[FieldRound], bins: Sequence[NDArray[np.uint8]]
) -> RealArray:
    """Return each node's belief after the last round. `priors` and `bins` have one entry per kind."""
    local = graph.join_kinds(priors)
    beliefs = _compute_beliefs(graph, local)
    for stumps, weights in rounds:
        local = local + _compute_scores(graph, stumps, bins)
        beliefs = _compute_beliefs(graph, local + _sum_neighbour_beliefs(graph, beliefs) @ weights)
    return beliefs
