"""Conditional random fields on arbitrary graphs, for use on the host. See docs/graphs.md."""

from kinetab.contract import UNLABELLED
from kinetab.graphs.fields import BoostedField, Field, RandomField
from kinetab.graphs.graph import Edges, Graph, Nodes, chain, coupled_chains
from kinetab.graphs.training import TRAINERS, fit, select_lags

__all__ = [
    "TRAINERS",
    "UNLABELLED",
    "BoostedField",
    "Edges",
    "Field",
    "Graph",
    "Nodes",
    "RandomField",
    "chain",
    "coupled_chains",
    "fit",
    "select_lags",
]
