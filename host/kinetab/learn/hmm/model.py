"""A hidden Markov model, with inference and sampling."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from kinetab.errors import KinetabError
from kinetab.learn.hmm.arrays import FloatArray, IndexArray, compute_bounds
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.emissions import Emissions
from kinetab.learn.sequences import validate_sequence, validate_sequences

SCORES_PER_BATCH = 1 << 16  # a batch's lattices stay in the processor's cache


@dataclass(frozen=True)
class HMM:
    """Sequences are [frames, channels], or flat for one channel. Logarithms are natural.

    >>> from kinetab.learn.hmm import Chain, Discrete
    >>> weather = HMM(Chain([0.5, 0.5], [[0.7, 0.3], [0.3, 0.7]]), Discrete([[0.9, 0.1], [0.2, 0.8]]))
    >>> weather.viterbi([0, 0, 1, 0, 0])[1].tolist()
    [0, 0, 1, 0, 0]
    """

    chain: Chain
    emissions: Emissions

    def __post_init__(self) -> None:
        if self.chain.states != self.emissions.states:
            raise KinetabError(f"the chain has {self.chain.states} states but the emissions {self.emissions.states}")

    def compute_emission_scores(self, sequence: ArrayLike) -> FloatArray:
        """Return log P(frame | state), as [frames, states]."""
        return np.asarray(np.logaddexp.reduce(self._compute_component_scores(sequence), axis=2))

    def forward(self, sequence: ArrayLike) -> FloatArray:
        """Return log P(frames up to t, state at t)."""
        return self.chain.forward(self.compute_emission_scores(sequence))

    def backward(self, sequence: ArrayLike) -> FloatArray:
        """Return log P(frames after t | state at t)."""
        return self.chain.backward(self.compute_emission_scores(sequence))

    def viterbi(self, sequence: ArrayLike) -> tuple[float, IndexArray]:
        """Return the log probability and the states of the most probable path."""
        score, path = self.chain.viterbi(self.compute_emission_scores(sequence))
        _require_possible(score)
        return score, path

    def posteriors(self, sequence: ArrayLike) -> FloatArray:
        """Return P(state at t | the whole sequence)."""
        scores = self._compute_component_scores(sequence)
        result = self.chain.run_forward_backward(scores, compute_bounds([scores]))
        _require_possible(result.log_likelihoods[0])
        posteriors: FloatArray = result.posteriors.reshape(scores.shape).sum(axis=2)
        return posteriors

    def log_likelihood(self, sequence: ArrayLike) -> float:
        """Return log P(sequence), which is minus infinity if the model cannot produce it."""
        return float(self.log_likelihoods([sequence])[0])

    def log_likelihoods(self, sequences: Iterable[ArrayLike]) -> FloatArray:
        return np.concatenate(
            [
                self.chain.run_forward_backward(
                    self.emissions.compute_scores(self.emissions.compute_statistics(frames)), bounds
                ).log_likelihoods
                for frames, bounds in self.iterate_batches(validate_sequences(sequences))
            ]
        )

    def sample(self, length: int, seed: int | np.random.Generator = 0) -> tuple[FloatArray, IndexArray]:
        """Return random frames and the states that emitted them. The path may end in any state."""
        if length < 1:
            raise KinetabError(f"length must be at least 1, not {length}")
        rng = np.random.default_rng(seed)
        cdfs = np.vstack([self.chain.transitions, self.chain.start]).cumsum(axis=1).tolist()
        path, state = np.empty(length, dtype=np.intp), -1
        for frame, uniform in enumerate(rng.random(length).tolist()):
            path[frame] = state = bisect_right(cdfs[state], uniform * cdfs[state][-1])
        return self.emissions.sample(path, rng), path

    def iterate_batches(self, sequences: list[FloatArray]) -> Iterator[tuple[FloatArray, IndexArray]]:
        """Yield batches of concatenated sequences, each with the bounds of its sequences."""
        bounds = compute_bounds(sequences)
        batch_indices = bounds[:-1] * (self.chain.states * self.emissions.components) // SCORES_PER_BATCH
        batch_starts = np.flatnonzero(np.diff(batch_indices, prepend=-1)).tolist()
        for first, last in zip(batch_starts, [*batch_starts[1:], len(sequences)], strict=True):
            yield np.concatenate(sequences[first:last]), bounds[first : last + 1] - bounds[first]

    def _compute_component_scores(self, sequence: ArrayLike) -> FloatArray:
        return self.emissions.compute_scores(self.emissions.compute_statistics(validate_sequence(sequence)))


def _require_possible(log_probability: float) -> None:
    if log_probability == -np.inf:
        raise KinetabError("the model cannot produce this sequence: it is too short, or has a symbol of probability 0")
