"""Trains a field on a labelled graph."""

from collections.abc import Sequence
from itertools import islice
from typing import Literal, overload

import numpy as np

from kinetab.contract import UNLABELLED
from kinetab.errors import KinetabError, require_known
from kinetab.graphs.encoding import FeatureEncoder
from kinetab.graphs.fields import BoostedField, Field, NodeScorer, RandomField
from kinetab.graphs.graph import Graph, Nodes, chain, format_lag_name
from kinetab.learn.crf.boosting import boost_stumps
from kinetab.learn.crf.brf import fit_boosted_field
from kinetab.learn.crf.factor_graph import RealArray
from kinetab.learn.crf.likelihood import OBJECTIVE_BUILDERS, StumpFeatures, minimise_objective
from kinetab.learn.crf.stumps import BinnedFrames, Stump, StumpSearch, merge_stumps
from kinetab.learn.crf.veb import KindStump, VirtualEvidenceBooster
from kinetab.learn.sequences import require_integer

TRAINERS = ("veb", "ml", "mpl", "ml+boosting", "mpl+boosting", "brf")
DEFAULT_ROUNDS = 50
MAX_ITERATIONS = 200  # of L-BFGS


class _FieldTrainer:
    """The encoded graph that all trainers share, with one method per family of trainers."""

    def __init__(self, graph: Graph, round_count: int, seed: int) -> None:
        self.graph = graph
        self.round_count = round_count
        self.class_counts = {kind: int(nodes.labels.max()) + 1 for kind, nodes in graph.nodes.items()}
        self.factor_graph = graph.build_factor_graph(self.class_counts, graph.edges)
        self.edge_types = {name: (edges.source, edges.target) for name, edges in graph.edges.items()}
        self.encoders = {kind: FeatureEncoder(nodes) for kind, nodes in graph.nodes.items()}
        rng = np.random.default_rng(seed)
        self.searches = {kind: self._create_search(kind, rng) for kind in graph.nodes}

    def _create_search(self, kind: str, rng: np.random.Generator) -> StumpSearch:
        nodes = self.graph.nodes[kind]
        frames = BinnedFrames(
            bins=self.encoders[kind].compute_bins(nodes),
            labels=np.maximum(nodes.labels, 0).astype(np.int32),
            class_count=self.class_counts[kind],
            weights=(nodes.labels != UNLABELLED).astype(np.float32),
            starts=np.ones(len(nodes), np.uint8),
        )
        return StumpSearch(frames, len(frames.bins), rng)

    def _build_scorer(self, kind: str, stumps: Sequence[Stump], biases: RealArray | None = None) -> NodeScorer:
        biases = self.searches[kind].frames.compute_log_prior() if biases is None else biases
        return NodeScorer(self.encoders[kind], biases, merge_stumps(stumps, self.class_counts[kind]))

    def fit_veb(self) -> RandomField:
        booster = VirtualEvidenceBooster(self.factor_graph, list(self.searches.values()))
        learners = [learner for learner in islice(booster, self.round_count) if isinstance(learner, KindStump)]
        scorers = {
            kind: self._build_scorer(kind, [learner.stump for learner in learners if learner.kind == index])
            for index, kind in enumerate(self.graph.nodes)
        }
        tables = {name: table for name, table in zip(self.edge_types, booster.tables, strict=True) if table.any()}
        return RandomField(scorers, {name: self.edge_types[name] for name in tables}, tables)

    def fit_brf(self) -> BoostedField:
        rounds = fit_boosted_field(self.factor_graph, list(self.searches.values()), self.round_count)
        scorers = {
            kind: self._build_scorer(kind, [stumps[index] for stumps, _ in rounds])
            for index, kind in enumerate(self.graph.nodes)
        }
        return BoostedField(scorers, self.edge_types, rounds)

    def fit_likelihood(self, objective_name: str, use_stumps: bool, variance: float) -> RandomField:
        if use_stumps:
            features = {
                kind: StumpFeatures(list(islice(boost_stumps(search), self.round_count)), search.frames.bins)
                for kind, search in self.searches.items()
            }
            designs = [kind_features.design for kind_features in features.values()]
        else:
            designs = [
                np.column_stack([self.encoders[kind].standardise_features(nodes), np.ones(len(nodes))])
                for kind, nodes in self.graph.nodes.items()
            ]
        labels = np.concatenate([search.frames.labels for search in self.searches.values()])
        objective = OBJECTIVE_BUILDERS[objective_name](self.factor_graph, labels)
        weights_by_kind, tables = minimise_objective(objective, self.factor_graph, designs, variance, MAX_ITERATIONS)
        scorers = {
            kind: self._build_scorer(kind, features[kind].to_stumps(weights), weights[-1])
            if use_stumps
            else NodeScorer(self.encoders[kind], weights[-1], weights=weights[:-1])
            for kind, weights in zip(self.graph.nodes, weights_by_kind, strict=True)
        }
        return RandomField(scorers, self.edge_types, dict(zip(self.edge_types, tables, strict=True)))


@overload
def fit(
    graph: Graph,
    trainer: Literal["veb", "ml", "mpl", "ml+boosting", "mpl+boosting"] = ...,
    *,
    rounds: int = ...,
    variance: float = ...,
    seed: int = ...,
) -> RandomField: ...
@overload
def fit(graph: Graph, trainer: str, *, rounds: int = ..., variance: float = ..., seed: int = ...) -> Field: ...
def fit(
    graph: Graph, trainer: str = "veb", *, rounds: int = DEFAULT_ROUNDS, variance: float = 1.0, seed: int = 0
) -> Field:
    """Train a field. `rounds` limits boosting, and `variance` is that of the Gaussian prior of ml and mpl."""
    require_known("trainer", trainer, TRAINERS)
    require_integer("rounds", rounds)
    require_integer("seed", seed, 0)
    if not variance > 0:
        raise KinetabError(f"variance must be above zero, not {variance}")
    for kind, nodes in graph.nodes.items():
        if len(np.unique(nodes.labels[nodes.labels != UNLABELLED])) < 2:
            raise KinetabError(f"nodes of the kind '{kind}' must have at least two different labels")
    if trainer == "veb":
        return _FieldTrainer(graph, rounds, seed).fit_veb()
    if trainer == "brf":
        return _FieldTrainer(graph, rounds, seed).fit_brf()
    objective_name, _, suffix = trainer.partition("+")
    labelled_graph = graph.extract_labelled_subgraph()
    return _FieldTrainer(labelled_graph, rounds, seed).fit_likelihood(objective_name, suffix == "boosting", variance)


def select_lags(
    nodes: Nodes, longest: int, lengths: Sequence[int] | None = None, *, rounds: int = DEFAULT_ROUNDS, seed: int = 0
) -> list[int]:
    """Return the lags up to `longest` that VEB selects for a chain. The largest is the order of the chain."""
    if not 1 <= longest < len(nodes):
        raise KinetabError(f"longest must be from 1 to {len(nodes) - 1}, not {longest}")
    lags = range(1, longest + 1)
    tables = fit(chain(nodes, lengths, lags), rounds=rounds, seed=seed).tables
    return [lag for lag in lags if format_lag_name("state", lag) in tables]
