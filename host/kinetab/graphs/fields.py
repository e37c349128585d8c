"""Trained random fields, which predict the labels of a graph."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError, require_known
from kinetab.graphs.encoding import FeatureEncoder
from kinetab.graphs.graph import Graph, Nodes
from kinetab.learn.crf.brf import FieldRound, replay_rounds
from kinetab.learn.crf.factor_graph import MAX_SWEEPS, FactorGraph, RealArray, softmax
from kinetab.log import log_info

DECODERS = ("marginals", "max-product")


@dataclass(frozen=True, eq=False)
class NodeScorer:
    """Scores each class of a node from the node's own values, with either stumps or linear weights."""

    encoder: FeatureEncoder
    biases: RealArray
    stump_tables: Mapping[int, RealArray] = field(default_factory=dict)  # by feature, indexed [bin, class]
    weights: RealArray | None = None  # indexed [feature, class]

    @property
    def columns(self) -> list[int]:
        """The columns of `Nodes.values` that the scores depend on."""
        features = self.stump_tables if self.weights is None else range(len(self.weights))
        return sorted({self.encoder.source_columns[feature] for feature in features})

    def compute_scores(self, nodes: Nodes) -> RealArray:
        if self.weights is not None:
            return np.asarray(self.encoder.standardise_features(nodes) @ self.weights + self.biases)
        bins, scores = self.encoder.compute_bins(nodes), np.tile(self.biases, (len(nodes), 1))
        for feature, table in self.stump_tables.items():
            scores += table[bins[feature]]
        return scores


@dataclass(frozen=True, eq=False)
class Field(ABC):
    """A trained model of the labels of a graph."""

    scorers: Mapping[str, NodeScorer]  # by kind of node
    edge_types: Mapping[str, tuple[str, str]]  # the source and target kinds of each edge type that the field uses

    def marginals(self, graph: Graph) -> dict[str, RealArray]:
        """Return the probabilities `[node, class]` of each kind. The labels of `graph` are never read."""
        return self._compute_beliefs(graph, maximise=False)

    def predict(self, graph: Graph, decoder: str = "marginals") -> dict[str, NDArray[np.intp]]:
        """Return each node's most probable label or, with "max-product", the most probable joint labelling."""
        require_known("decoder", decoder, DECODERS)
        beliefs = self._compute_beliefs(graph, maximise=decoder == "max-product")
        return {kind: rows.argmax(axis=1) for kind, rows in beliefs.items()}

    @abstractmethod
    def _infer_beliefs(self, graph: Graph, factor_graph: FactorGraph, maximise: bool) -> RealArray: ...

    def _compute_beliefs(self, graph: Graph, maximise: bool) -> dict[str, RealArray]:
        self._validate_graph(graph)
        class_counts = {kind: len(scorer.biases) for kind, scorer in self.scorers.items()}
        factor_graph = graph.build_factor_graph(class_counts, self.edge_types)
        beliefs = self._infer_beliefs(graph, factor_graph, maximise)
        return dict(zip(self.scorers, factor_graph.split_kinds(beliefs), strict=True))

    def _validate_graph(self, graph: Graph) -> None:
        if graph.nodes.keys() != self.scorers.keys():
            raise KinetabError(f"the field expects nodes of the kinds {[*self.scorers]}, not {[*graph.nodes]}")
        for kind, scorer in self.scorers.items():
            expected, actual = scorer.encoder.column_count, graph.nodes[kind].values.shape[1]
            if actual != expected:
                raise KinetabError(f"kind '{kind}' was trained on {expected} columns, but this graph has {actual}")
        for name, (source, target) in self.edge_types.items():
            if name not in graph.edges or (graph.edges[name].source, graph.edges[name].target) != (source, target):
                raise KinetabError(f"the field requires edges '{name}' from {source} to {target}; they may be empty")


@dataclass(frozen=True, eq=False)
class RandomField(Field):
    """A labelling's log probability is, up to a constant, the sum of its nodes' scores and its edges' table entries."""

    tables: Mapping[str, RealArray]  # by edge type, indexed [source label, target label]

    def _infer_beliefs(self, graph: Graph, factor_graph: FactorGraph, maximise: bool) -> RealArray:
        local = [softmax(scorer.compute_scores(graph.nodes[kind])) for kind, scorer in self.scorers.items()]
        tables = [self.tables[name] for name in self.edge_types]
        beliefs = factor_graph.propagate(factor_graph.join_kinds(local), tables, maximise=maximise)
        if not beliefs.converged:
            log_info(f"belief propagation did not converge within {MAX_SWEEPS} sweeps")
        return beliefs.marginals


@dataclass(frozen=True, eq=False)
class BoostedField(Field):
    """A boosted random field, which has beliefs but no joint distribution."""

    rounds: Sequence[FieldRound]

    def _infer_beliefs(self, graph: Graph, factor_graph: FactorGraph, maximise: bool) -> RealArray:
        if maximise:
            raise KinetabError("a boosted random field has no joint distribution; use decoder='marginals'")
        bins = [scorer.encoder.compute_bins(graph.nodes[kind]) for kind, scorer in self.scorers.items()]
        return replay_rounds(factor_graph, [scorer.biases for scorer in self.scorers.values()], self.rounds, bins)
