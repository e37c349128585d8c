"""Virtual Evidence Boosting (VEB) of a CRF on any graph, after Liao, Choudhury, Fox and Kautz.

Each round runs belief propagation and then adds the weak learner that best fits the working responses. A weak learner
is a stump on a feature, or a table on a neighbour's label, of which only the belief (the virtual evidence) is known.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.crf.factor_graph import DAMPING, Beliefs, EdgeSet, FactorGraph, RealArray, build_chain_pairs
from kinetab.learn.crf.stumps import BinnedFrames, Stump, StumpSearch, centre_scores

STEP_SIZES = 0.5 / 2.0 ** np.arange(7)  # tried in this order by the line search
MAX_TABLE_STEP = 4
MAX_TRAINING_SWEEPS = 20
TRAINING_TOLERANCE = 1e-2
MIN_LOSS_DECREASE = 1e-3  # relative, within EARLY_STOPPING_ROUNDS rounds
EARLY_STOPPING_ROUNDS = 20
MAX_FAILED_ROUNDS = 4  # rounds that add no weak learner stop the training sooner
# With overlapping windows, tables that are candidates in every round win most rounds, and too few stumps are added.
CHAIN_TABLE_INTERVAL = 30
CONVERGED_SIGNIFICANCE = 2.0  # below this, an edge type's table counts as converged


class KindStump(NamedTuple):
    """A stump for the nodes of one kind."""

    kind: int
    stump: Stump

    @property
    def gain(self) -> float:
        return self.stump.gain


class EdgeTable(NamedTuple):
    """An update to the table of one edge type."""

    edge_type: int
    table: RealArray
    gain: float
    significance: float  # the gain over a bias term alone, per degree of freedom of the table


type WeakLearner = KindStump | EdgeTable


class _BoosterState(NamedTuple):
    local: NDArray[np.float32]  # each node's belief given only its own features
    tables: list[RealArray]
    beliefs: Beliefs
    loss: float


class VirtualEvidenceBooster:
    """Iterating yields each weak learner as it is added, until the loss stops decreasing.

    `searches` has one entry per kind of node, and unlabelled nodes have the weight 0. Tables compete with stumps once
    in `table_interval` rounds. `local` is each node's initial belief, by default the prior of its kind.
    """

    def __init__(
        self,
        graph: FactorGraph,
        searches: Sequence[StumpSearch],
        table_interval: int = 1,
        max_sweeps: int = MAX_TRAINING_SWEEPS,
        damping: float = DAMPING,
        local: RealArray | None = None,
    ) -> None:
        self.active_kinds = set(range(len(searches)))  # the kinds that may receive more stumps
        self._graph = graph
        self._searches = searches
        self._table_interval = table_interval
        self._max_sweeps = max_sweeps
        self._damping = damping
        self._first_step_indices: Counter[tuple[type, int]] = Counter()  # into STEP_SIZES, by kind or edge type
        self._weights = np.concatenate([search.frames.weights for search in searches])
        labels = np.concatenate([search.frames.labels for search in searches])
        self._true_class_offsets = np.arange(graph.node_count) * graph.padded_class_count + labels
        if local is None:
            local = graph.join_kinds([np.exp(search.frames.compute_log_prior()) for search in searches])
        self._state = self._infer_state(local.astype(np.float32), graph.create_zero_tables())
        self._round_count = 0

    @property
    def tables(self) -> list[RealArray]:
        """One table per edge type. It is all zeros for a type that is not in the model."""
        return self._state.tables

    def __iter__(self) -> Iterator[WeakLearner]:
        best_loss, stalled_rounds = self._state.loss, 0
        while stalled_rounds < EARLY_STOPPING_ROUNDS and self.active_kinds:
            if learner := self._run_round():
                yield learner
            stalled_rounds += 1 if learner else EARLY_STOPPING_ROUNDS // MAX_FAILED_ROUNDS
            if self._state.loss < (1 - MIN_LOSS_DECREASE) * best_loss - MIN_LOSS_DECREASE:
                best_loss, stalled_rounds = self._state.loss, 0

    def create_zero_stump(self, kind: int) -> Stump:
        """Return a stump whose scores are all 0."""
        return self._find_stump(kind).scale(0)

    def fit_edge_tables(self) -> list[EdgeTable]:
        """Return the weak learner of each edge type, averaged over the two directions of its edges."""
        marginals, weights = self._state.beliefs.marginals, self._weights[:, None]
        gradients, hessians = -marginals * weights, marginals * (1 - marginals) * weights
        gradients.reshape(-1)[self._true_class_offsets] += self._weights
        class_counts = self._graph.class_counts
        learners = []
        for edge_type, (source, target, _) in enumerate(self._graph.edge_sets):
            tables, gain, bias_gain = [], 0.0, 0.0
            forward, backward = self._graph.directions[edge_type]
            for direction, sender, receiver in ((forward, source, target), (backward, target, source)):
                evidence = self._state.beliefs.evidence[direction.messages, : class_counts[sender]].T
                gradient, hessian = (
                    (evidence @ values.take(direction.receivers, axis=0))[:, : class_counts[receiver]]
                    for values in (gradients, hessians)
                )
                hessian = hessian + self._searches[receiver].ridge
                table = gradient / hessian
                bias_gain += float(np.sum(gradient.sum(axis=0) ** 2 / hessian.sum(axis=0))) / 2
                gain += float(np.sum(table * gradient)) / 2
                tables.append(centre_scores(table))
            significance = (gain - bias_gain) / ((class_counts[source] - 1) * (class_counts[target] - 1))
            learners.append(EdgeTable(edge_type, (tables[0] + tables[1].T) / 2, gain, significance))
        return learners

    def _infer_state(self, local: NDArray[np.float32], tables: list[RealArray]) -> _BoosterState:
        # Messages restart each time. Messages kept across rounds would encode the labels, which inference cannot see.
        beliefs = self._graph.propagate(
            local, tables, max_sweeps=self._max_sweeps, tolerance=TRAINING_TOLERANCE, damping=self._damping
        )
        loss = -np.sum(self._weights * np.log(beliefs.marginals.take(self._true_class_offsets)), dtype=np.float64)
        return _BoosterState(local, tables, beliefs, float(loss))

    def _find_stump(self, kind: int) -> Stump:
        return self._searches[kind].find_best_stump(self._graph.get_kind_rows(kind, self._state.beliefs.marginals))

    def _propose_stumps(self) -> list[WeakLearner]:
        return [KindStump(kind, self._find_stump(kind)) for kind in sorted(self.active_kinds)]

    def _propose_tables(self) -> list[WeakLearner]:
        """Return updates for the edge types in the model, and for new types that pass Schwarz's criterion.

        A new type waits until the model's types between the same kinds have converged. Otherwise an indirect
        neighbour would be selected as a proxy for a direct neighbour whose table is still too weak.
        """
        proposals = list(zip(self.fit_edge_tables(), self._graph.edge_sets, map(np.any, self.tables), strict=True))
        unconverged_kinds = {
            (edges.source, edges.target)
            for learner, edges, is_in_model in proposals
            if is_in_model and learner.significance > CONVERGED_SIGNIFICANCE
        }
        return [
            learner
            for learner, (source, target, pairs), is_in_model in proposals
            if is_in_model
            or ((source, target) not in unconverged_kinds and learner.significance > np.log(len(pairs) + 1))
        ]

    def _evaluate_step(self, learner: WeakLearner, step: float) -> _BoosterState:
        local, tables = self._state.local, list(self.tables)
        if isinstance(learner, KindStump):
            local = local.copy()
            rows = self._graph.get_kind_rows(learner.kind, local)
            learner.stump.scale(step).update_beliefs(rows, self._searches[learner.kind].frames)
            local[self._graph.kind_slices[learner.kind], : rows.shape[1]] = rows
        else:
            tables[learner.edge_type] = tables[learner.edge_type] + step * learner.table
        return self._infer_state(local, tables)

    def _add_learner(self, learner: WeakLearner) -> WeakLearner | None:
        """Add `learner` after a line search, or return None if no step size decreases the loss.

        A stump's full step overshoots, because it also changes every message. A table's step may be far too short.
        """
        key = (type(learner), learner[0])
        for step_index in range(self._first_step_indices[key], len(STEP_SIZES)):
            step = STEP_SIZES[step_index]
            state = self._evaluate_step(learner, step)
            if state.loss < self._state.loss:
                break
        self._first_step_indices[key] = max(0, step_index - 2)
        if state.loss >= self._state.loss:
            return None
        if isinstance(learner, KindStump):
            self._searches[learner.kind].mark_used(learner.stump)
            learner = KindStump(learner.kind, learner.stump.scale(step))
        elif self._table_interval == 1:  # a longer step would defeat the purpose of a longer interval
            while STEP_SIZES[0] <= step < MAX_TABLE_STEP:
                extended = self._evaluate_step(learner, 2 * step)
                if not extended.loss < state.loss:
                    break
                step, state = 2 * step, extended
        self._state = state
        return learner

    def _add_best_learner(self, learners: list[WeakLearner]) -> WeakLearner | None:
        by_gain = sorted(learners, key=lambda learner: -learner.gain)
        return next(filter(None, map(self._add_learner, by_gain)), None)

    def _run_round(self) -> WeakLearner | None:
        self._round_count += 1
        if self._round_count % self._table_interval == 0:
            return self._add_best_learner(self._propose_stumps() + self._propose_tables())
        return self._add_best_learner(self._propose_stumps()) or self._add_best_learner(self._propose_tables())


def build_chain_graph(frames: BinnedFrames) -> FactorGraph:
    return FactorGraph([len(frames.labels)], [frames.class_count], [EdgeSet(0, 0, build_chain_pairs(frames.starts))])


def boost_chain(search: StumpSearch, initial_stumps: Iterable[Stump] = ()) -> Iterator[tuple[Stump, RealArray]]:
    """Yield each stump that VEB adds to a linear chain, with the transition scores `[from, to]` at that round."""
    local = search.frames.compute_prior_beliefs()
    for stump in initial_stumps:
        stump.update_beliefs(local, search.frames)
    booster = VirtualEvidenceBooster(build_chain_graph(search.frames), [search], CHAIN_TABLE_INTERVAL, local=local)
    for learner in booster:
        if isinstance(learner, KindStump):
            yield learner.stump, booster.tables[0]
    yield booster.create_zero_stump(0), booster.tables[0]  # delivers table updates made after the last stump
