"""The graphs that users build: named kinds of node and named types of edge."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.contract import UNLABELLED
from kinetab.errors import KinetabError, require_known
from kinetab.learn.crf.factor_graph import MAX_CLASSES, EdgeSet, FactorGraph


def _to_float_array(values: ArrayLike, name: str) -> NDArray[np.float64]:
    try:
        return np.asarray(values, np.float64)
    except TypeError, ValueError:
        raise KinetabError(f"{name} must be an array of numbers; encode text as numbers") from None


def _to_integer_array(values: ArrayLike, name: str) -> NDArray[np.intp]:
    numbers = _to_float_array(values, name)
    if not np.all((numbers == np.rint(numbers)) & (np.abs(numbers) < 2**31)):
        raise KinetabError(f"{name} must be integers")
    return numbers.astype(np.intp)


class Nodes:
    """The nodes of one kind, which share their set of labels and their features.

    `values` has one row per node, with NaN for a missing value. `labels` count from 0, and -1 means unlabelled.
    `discrete` lists the columns whose values are unordered categories.
    """

    def __init__(self, values: ArrayLike, labels: ArrayLike | None = None, discrete: Iterable[int] = ()) -> None:
        table = _to_float_array(values, "values")
        self.values = table[:, None] if table.ndim == 1 else table
        if self.values.ndim != 2 or not self.values.size:
            raise KinetabError(f"values must have one row per node and at least one column, not shape {table.shape}")
        if (np.abs(self.values) > np.finfo(np.float32).max).any():
            raise KinetabError("values must fit 32-bit floats; use NaN for a missing value")
        node_count, column_count = self.values.shape
        self.labels = np.full(node_count, UNLABELLED) if labels is None else _to_integer_array(labels, "labels")
        if self.labels.shape != (node_count,):
            raise KinetabError(f"labels must have one entry per node, shape ({node_count},), not {self.labels.shape}")
        if not UNLABELLED <= self.labels.min() <= self.labels.max() < MAX_CLASSES:
            raise KinetabError(f"labels must be from 0 to {MAX_CLASSES - 1}, or {UNLABELLED} for an unlabelled node")
        self.discrete: list[int] = sorted(set(_to_integer_array(list(discrete), "discrete columns").tolist()))
        if not set(self.discrete) <= set(range(column_count)):
            raise KinetabError(f"discrete must list columns from 0 to {column_count - 1}, not {self.discrete}")

    def __len__(self) -> int:
        return len(self.values)


class Edges:
    """The edges of one type, which share a table. Each pair holds a row index of `source` and one of `target`."""

    def __init__(self, source: str, target: str, pairs: ArrayLike) -> None:
        self.source = source
        self.target = target
        indices = _to_integer_array(pairs, "pairs")
        self.pairs = indices if indices.size else indices.reshape(0, 2)
        if self.pairs.ndim != 2 or self.pairs.shape[1] != 2:
            raise KinetabError(f"pairs must have one row per edge and two columns, not shape {indices.shape}")
        if source == target and (self.pairs[:, 0] == self.pairs[:, 1]).any():
            raise KinetabError("pairs has an edge from a node to itself; remove it")


class Graph:
    """Nodes by kind and edges by type. A graph may be disconnected, so one graph can hold several examples."""

    def __init__(self, nodes: Mapping[str, Nodes], edges: Mapping[str, Edges] | None = None) -> None:
        self.nodes = dict(nodes)
        self.edges = dict(edges or {})
        if not self.nodes:
            raise KinetabError("a graph requires at least one kind of node")
        for name, edge_set in self.edges.items():
            for kind, indices in zip((edge_set.source, edge_set.target), edge_set.pairs.T, strict=True):
                require_known("kind of node", kind, self.nodes)
                if ((indices < 0) | (indices >= len(self.nodes[kind]))).any():
                    raise KinetabError(f"edges '{name}' must end at rows 0 to {len(self.nodes[kind]) - 1} of '{kind}'")

    def build_factor_graph(self, class_counts: Mapping[str, int], edge_types: Iterable[str]) -> FactorGraph:
        """Return a factor graph with the kinds in the order of `class_counts`, and only the given `edge_types`."""
        kinds = list(class_counts)
        edge_sets = [
            EdgeSet(kinds.index(edges.source), kinds.index(edges.target), edges.pairs)
            for edges in (self.edges[name] for name in edge_types)
        ]
        return FactorGraph([len(self.nodes[kind]) for kind in kinds], list(class_counts.values()), edge_sets)

    def extract_labelled_subgraph(self) -> Graph:
        masks = {kind: nodes.labels != UNLABELLED for kind, nodes in self.nodes.items()}
        labelled_nodes = {
            kind: Nodes(nodes.values[masks[kind]], nodes.labels[masks[kind]], nodes.discrete)
            for kind, nodes in self.nodes.items()
        }
        labelled_edges = {}
        for name, edges in self.edges.items():
            source_mask, target_mask = masks[edges.source], masks[edges.target]
            sources, targets = edges.pairs[source_mask[edges.pairs[:, 0]] & target_mask[edges.pairs[:, 1]]].T
            pairs = np.column_stack([source_mask.cumsum()[sources], target_mask.cumsum()[targets]]) - 1
            labelled_edges[name] = Edges(edges.source, edges.target, pairs)
        return Graph(labelled_nodes, labelled_edges)


def format_lag_name(kind: str, lag: int) -> str:
    return f"{kind} lag {lag}"


def coupled_chains(
    chains: Mapping[str, Nodes], lengths: Sequence[int] | None = None, lags: Iterable[int] = (1,)
) -> Graph:
    """Return one chain per kind, with edges "KIND lag N" along it and "KIND with KIND" between simultaneous nodes.

    `lengths` splits the rows into separate sequences.
    """
    row_counts = {len(nodes) for nodes in chains.values()}
    lag_values = _to_integer_array(list(lags), "lags").tolist()
    if len(row_counts) != 1:
        raise KinetabError(f"coupled chains must have the same number of rows, not {sorted(row_counts)}")
    rows = np.arange(row_counts.pop())
    sizes = _to_integer_array([len(rows)] if lengths is None else lengths, "lengths")
    if sizes.ndim != 1 or sizes.sum() != len(rows) or (sizes < 0).any():
        raise KinetabError(f"lengths must be a list that adds up to the {len(rows)} rows")
    if min(lag_values, default=1) < 1:
        raise KinetabError(f"lags must be at least 1, not {min(lag_values)}")
    positions = rows - np.repeat(sizes.cumsum() - sizes, sizes)  # within each sequence
    edges = {
        format_lag_name(kind, lag): Edges(kind, kind, rows[positions >= lag, None] - [lag, 0])
        for kind in chains
        for lag in lag_values
    }
    for source, target in combinations(chains, 2):
        edges[f"{source} with {target}"] = Edges(source, target, np.column_stack([rows, rows]))
    return Graph(chains, edges)


def chain(nodes: Nodes, lengths: Sequence[int] | None = None, lags: Iterable[int] = (1,)) -> Graph:
    """Return a graph with a single chain, of the kind "state"."""
    return coupled_chains({"state": nodes}, lengths, lags)
