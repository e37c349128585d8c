"""A pairwise factor graph laid out for belief propagation.

Nodes have a kind, and the nodes of one kind share their classes. Edges have a type, and the edges of one type share a
table of scores. The nodes of all kinds are the rows of one array, which is padded to a common number of classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components

from kinetab.learn.crf import _messages

MAX_CLASSES = 256
MAX_SWEEPS = 100
TOLERANCE = 1e-4  # the largest change of a marginal at which loopy propagation has converged
DAMPING = 0.5  # without damping, the first nodes of a sweep dominate the others on strongly coupled loops

type RealArray = NDArray[np.floating[Any]]


class EdgeSet(NamedTuple):
    """The edges of one type, from nodes of the kind `source` to nodes of the kind `target`."""

    source: int
    target: int
    pairs: NDArray[np.integer[Any]]  # one row per edge; node indices count within their kind


@dataclass(frozen=True, eq=False)
class Beliefs:
    """The result of belief propagation."""

    marginals: RealArray  # one row per node
    evidence: RealArray  # one row per message: the sender's belief without the message in the opposite direction
    converged: bool


class MessageDirection(NamedTuple):
    """The messages that the edges of one type carry in one direction."""

    messages: slice
    senders: NDArray[np.int32]
    receivers: NDArray[np.int32]


def build_chain_pairs(starts: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Return an edge to each node from its predecessor, except for the nodes at which `starts` is set."""
    successors = np.flatnonzero(starts[1:] == 0) + 1
    return np.column_stack([successors - 1, successors])


def pad_class_count(class_count: int) -> int:
    """Round up to a multiple of four, as the vectorised loops require."""
    return -(-class_count // 4) * 4


def softmax(scores: RealArray) -> RealArray:
    probabilities: RealArray = np.exp(scores - scores.max(axis=1, keepdims=True))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities


def _build_slices(lengths: Sequence[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(np.cumsum([0, *lengths]).tolist())]


class FactorGraph:
    """`node_counts` and `class_counts` have one entry per kind. A table is indexed `[source class, target class]`."""

    def __init__(self, node_counts: Sequence[int], class_counts: Sequence[int], edge_sets: Sequence[EdgeSet]) -> None:
        self.class_counts = tuple(class_counts)
        self.edge_sets = tuple(edge_sets)
        self.padded_class_count = pad_class_count(max(class_counts))
        self.kind_slices = _build_slices(node_counts)
        self.node_count = sum(node_counts)

        offsets = np.array([kind.start for kind in self.kind_slices])
        node_pairs = [edge_set.pairs + offsets[[edge_set.source, edge_set.target]] for edge_set in edge_sets]
        edges = np.concatenate([np.zeros((0, 2), np.intp), *node_pairs]).astype(np.int32)
        senders, receivers = edges.T.ravel(), edges.T[::-1].ravel()
        message_counts = [len(edge_set.pairs) for edge_set in edge_sets] * 2
        self._factor_indices = np.repeat(np.arange(len(message_counts), dtype=np.int32), message_counts or 0)
        directions = [MessageDirection(part, senders[part], receivers[part]) for part in _build_slices(message_counts)]
        # For each edge type: from source to target, and from target to source.
        self.directions = list(zip(directions[: len(edge_sets)], directions[len(edge_sets) :], strict=True))

        # Each node has two groups of incoming messages: from earlier nodes, and from later nodes.
        groups = 2 * receivers + (senders > receivers)
        self._incoming = np.argsort(groups, kind="stable").astype(np.int32)
        group_sizes = np.bincount(groups, minlength=2 * self.node_count)
        self._group_bounds = np.append(0, group_sizes.cumsum()).astype(np.int32)
        # If no node has two later neighbours, as in a chain, one sweep is exact and reads no previous message.
        self._is_one_sweep_exact = group_sizes[1::2].max() <= 1
        self._has_loops_cache: dict[tuple[bool, ...], bool] = {}

    def _has_loops(self, is_type_used: tuple[bool, ...]) -> bool:
        if is_type_used not in self._has_loops_cache:
            used = [forward for (forward, _), is_used in zip(self.directions, is_type_used, strict=True) if is_used]
            edges = np.hstack([np.zeros((2, 0), np.int32), *([each.senders, each.receivers] for each in used)])
            adjacency = coo_array((np.ones(edges.shape[1]), edges), (self.node_count, self.node_count))
            component_count, _ = connected_components(adjacency, directed=False)
            self._has_loops_cache[is_type_used] = edges.shape[1] > self.node_count - component_count
        return self._has_loops_cache[is_type_used]

    def create_zero_tables(self) -> list[RealArray]:
        return [np.zeros((self.class_counts[each.source], self.class_counts[each.target])) for each in self.edge_sets]

    def join_kinds(self, rows_by_kind: Sequence[RealArray]) -> RealArray:
        """Return one padded array for all nodes. A kind may give a single row, which is repeated."""
        joined = np.zeros((self.node_count, self.padded_class_count))
        for kind, class_count, rows in zip(self.kind_slices, self.class_counts, rows_by_kind, strict=True):
            joined[kind, :class_count] = rows[..., :class_count]
        return joined

    def split_kinds(self, joined: RealArray) -> list[RealArray]:
        return [joined[kind, :count] for kind, count in zip(self.kind_slices, self.class_counts, strict=True)]

    def get_kind_rows(self, kind: int, joined: RealArray) -> NDArray[np.float32]:
        """Return the rows of one kind, padded as `StumpSearch` requires. The result is a view where possible."""
        rows = joined[self.kind_slices[kind], : pad_class_count(self.class_counts[kind])]
        return np.ascontiguousarray(rows, np.float32)

    def compute_factors(self, tables: Sequence[RealArray], dtype: np.dtype[Any]) -> RealArray:
        """Return the padded factors of all types, then their transposes. They are in (0, 1], as messages divide."""
        min_score = -20 if dtype == np.float32 else -60
        scores = np.full((len(tables), self.padded_class_count, self.padded_class_count), min_score, dtype)
        for padded, table in zip(scores, tables, strict=True):
            padded[: len(table), : table.shape[1]] = np.maximum(table - table.max(), min_score)
        factors: RealArray = np.exp(np.ascontiguousarray(np.concatenate([scores, scores.transpose(0, 2, 1)])))
        return factors

    def propagate(
        self,
        local: RealArray,
        tables: Sequence[RealArray],
        *,
        max_sweeps: int = MAX_SWEEPS,
        tolerance: float = TOLERANCE,
        damping: float = DAMPING,
        maximise: bool = False,
    ) -> Beliefs:
        """Run belief propagation. `local` is each node's belief given only its own observations.

        With `maximise`, the result holds max-marginals.
        """
        evidence = np.empty((len(self._incoming), self.padded_class_count), local.dtype)
        marginals = np.empty_like(local)
        factors = self.compute_factors(tables, local.dtype)
        inputs = (local, self._group_bounds, self._incoming, self._factor_indices, factors)
        if self._is_one_sweep_exact:
            _messages.run_sweep(*inputs, np.empty_like(evidence), evidence, marginals, 0, maximise)
            return Beliefs(marginals, evidence, True)
        damping *= self._has_loops(tuple(bool(table.any()) for table in tables))
        messages, previous = np.ones_like(evidence), np.empty_like(local)
        for sweep in range(max_sweeps):
            marginals, previous = previous, marginals
            _messages.run_sweep(*inputs, messages, evidence, marginals, damping, maximise)
            if 0 < sweep < max_sweeps - 1:
                change = np.subtract(previous, marginals, out=previous)
                if np.abs(change, out=change).max() < tolerance:
                    return Beliefs(marginals, evidence, True)
        return Beliefs(marginals, evidence, False)
