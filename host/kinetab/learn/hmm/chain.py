"""The hidden Markov chain: its topologies, and inference over given emission scores."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError
from kinetab.learn.hmm import _lattice
from kinetab.learn.hmm.arrays import FloatArray, IndexArray, as_distributions, to_log_space

type SparseRows = tuple[NDArray[np.intc], NDArray[np.intc], FloatArray]  # CSR: row starts, columns and values
MAX_STATES = 2048  # transitions are held as a square matrix


@dataclass(frozen=True)
class ForwardBackwardResult:
    log_likelihoods: FloatArray  # one per sequence
    posteriors: FloatArray  # [frames, states * components]; zero throughout an impossible sequence
    transitions: FloatArray  # expected counts, or zeros without `count_transitions`


class Chain:
    """Start and transition probabilities. `final` marks the states in which a sequence may end: all by default."""

    def __init__(self, start: ArrayLike, transitions: ArrayLike, final: ArrayLike | None = None) -> None:
        self.start = as_distributions(start, "the start probabilities")
        self.transitions = as_distributions(transitions, "the transitions")
        self.states = len(self.start)
        self.final = np.ones(self.states) if final is None else np.ascontiguousarray(final, dtype=np.float64)
        if (self.start.ndim, self.transitions.shape, self.final.shape) != (1, (self.states,) * 2, (self.states,)):
            raise KinetabError(
                f"{self.states} states require a square transition matrix and a final vector of that size"
            )

    @classmethod
    def ergodic(cls, states: int) -> Self:
        """Return a chain in which any state may follow any other."""
        _validate_state_count(states)
        return cls(np.full(states, 1 / states), (np.eye(states) + 1 / states) / 2)

    @classmethod
    def left_right(cls, states: int, skip: int = 0, paths: int = 1, must_finish: bool = False) -> Self:
        """Return a left-right chain in which a transition may skip up to `skip` states.

        With several `paths`, the states between the first and the last form that many parallel paths, and a
        transition may cross to another path.
        """
        _validate_state_count(states)
        if skip < 0 or paths < 1:
            raise KinetabError(f"skip must be at least 0 and paths at least 1, not {skip} and {paths}")
        depth = (np.arange(states) + paths - 1) // paths
        if states > 1:
            depth[-1] = depth[-2] + 1
        advance = depth - depth[:, None]
        is_successor = (advance > 0) & (advance <= skip + 1)
        weights = np.eye(states) + is_successor / np.maximum(is_successor.sum(axis=1, keepdims=True), 1)
        return cls(
            depth == 0, weights / weights.sum(axis=1, keepdims=True), depth == depth[-1] if must_finish else None
        )

    @cached_property
    def _outgoing(self) -> SparseRows:
        return _to_sparse_rows(self.transitions)

    @cached_property
    def _incoming(self) -> SparseRows:
        return _to_sparse_rows(self.transitions.T)

    @cached_property
    def _left_right_probabilities(self) -> FloatArray | None:
        """Each state's probabilities of staying and of advancing, or None if the chain has other transitions."""
        steps = np.column_stack([self.transitions.diagonal(), np.append(self.transitions.diagonal(1), 0)])
        return steps if np.count_nonzero(steps) == np.count_nonzero(self.transitions) else None

    def forward(self, scores: FloatArray) -> FloatArray:
        """Return log P(frames up to t, state at t), from log emission scores [frames, states]."""
        return (
            _lattice.run_log_recursion(self._validate_scores(scores), to_log_space(self.start), self._incoming) + scores
        )

    def backward(self, scores: FloatArray) -> FloatArray:
        """Return log P(frames after t | state at t)."""
        return _lattice.run_log_recursion(
            self._validate_scores(scores)[::-1], to_log_space(self.final), self._outgoing
        )[::-1]

    def viterbi(self, scores: FloatArray) -> tuple[float, IndexArray]:
        return _lattice.run_viterbi(
            self._validate_scores(scores), to_log_space(self.start), to_log_space(self.final), self._incoming
        )

    def run_forward_backward(
        self, scores: NDArray[np.floating], bounds: IndexArray, count_transitions: bool = False
    ) -> ForwardBackwardResult:
        """`scores` are the log emissions [frames, states, components] of sequences concatenated at `bounds`."""
        frames, states, components = scores.shape
        if states != self.states or bounds[0] != 0 or bounds[-1] != frames or (bounds[1:] <= bounds[:-1]).any():
            raise KinetabError("scores need one column per state, and bounds must split them into non-empty sequences")
        component_likelihoods, peaks = np.empty((frames, states * components)), np.empty(frames)
        _lattice.subtract_peaks(np.ascontiguousarray(scores).reshape(frames, -1), component_likelihoods, peaks)
        likelihoods = np.exp(component_likelihoods, out=component_likelihoods)
        if components > 1:
            likelihoods = (component_likelihoods.reshape(-1, components) @ np.ones(components)).reshape(-1, states)
        alpha, weighted_beta, posteriors = (np.empty((frames, states)) for _ in range(3))
        steps = self._outgoing, self._incoming, self._left_right_probabilities
        log_likelihoods = _lattice.run_forward_backward(
            likelihoods, bounds, self.start, self.final, *steps, alpha, weighted_beta, posteriors
        )
        counts = (
            self.transitions * (alpha[:-1].T @ weighted_beta[1:])
            if count_transitions
            else np.zeros_like(self.transitions)
        )
        imprecise = np.isnan(log_likelihoods).nonzero()[0]
        log_likelihoods += np.add.reduceat(peaks, bounds[:-1])
        if components > 1:
            component_likelihoods *= np.repeat(posteriors / likelihoods, components, axis=1)
            posteriors = component_likelihoods
        for index in imprecise:
            rows = slice(bounds[index], bounds[index + 1])
            log_likelihoods[index], posteriors[rows] = self._run_in_log_space(scores[rows], counts)
        return ForwardBackwardResult(log_likelihoods, posteriors, counts)

    def _run_in_log_space(self, components: NDArray[np.floating], counts: FloatArray) -> tuple[float, FloatArray]:
        """Run the slower log-space recursions, for a sequence whose path probabilities exceed the range of floats."""
        scores = np.asarray(np.logaddexp.reduce(components, axis=2, dtype=np.float64))
        forward, backward = self.forward(scores), self.backward(scores)
        total = float(np.logaddexp.reduce(forward[-1] + backward[-1]))
        if total == -np.inf:
            return total, np.zeros((len(scores), components[0].size))
        log_future = scores[1:] + backward[1:] - total
        row_starts, targets, weights = self._outgoing
        for state in range(self.states):
            edges = slice(row_starts[state], row_starts[state + 1])
            counts[state, targets[edges]] += np.exp(
                forward[:-1, state, None] + log_future[:, targets[edges]] + to_log_space(weights[edges])
            ).sum(0)
        log_occupancy = forward + backward - total - np.where(scores > -np.inf, scores, 0)
        return total, np.exp(components + log_occupancy[:, :, None]).reshape(len(scores), -1)

    def _validate_scores(self, scores: FloatArray) -> FloatArray:
        if scores.ndim != 2 or scores.shape[1] != self.states or not len(scores):
            raise KinetabError(f"scores need at least one row, and a column for each of {self.states} states")
        return np.ascontiguousarray(scores, dtype=np.float64)


def _to_sparse_rows(matrix: FloatArray) -> SparseRows:
    rows, columns = np.nonzero(matrix)
    row_starts = np.searchsorted(rows, np.arange(len(matrix) + 1))
    return row_starts.astype(np.intc), columns.astype(np.intc), matrix[rows, columns]


def _validate_state_count(states: int) -> None:
    if not (isinstance(states, Integral) and 1 <= states <= MAX_STATES):
        raise KinetabError(f"an HMM must have 1 to {MAX_STATES} states, not {states}")
