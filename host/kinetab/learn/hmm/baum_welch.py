"""Maximum-likelihood training over many sequences."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from kinetab.errors import KinetabError
from kinetab.learn.hmm.arrays import FloatArray, normalise_counts
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.model import HMM
from kinetab.learn.sequences import validate_sequences
from kinetab.progress import show_progress

MAX_CACHED_STATISTICS = 1 << 25  # values cached between rounds; the remainder is recomputed
MIN_TRANSITION_COUNT = 1e-12  # keeps the probability of an allowed transition above zero


def baum_welch(
    model: HMM, sequences: Iterable[ArrayLike], rounds: int = 20, tolerance: float = 1e-4
) -> tuple[HMM, list[float]]:
    """Return the model after expectation-maximisation, and the log likelihood before each round.

    Training stops early when a round gains less than `tolerance` per frame. Probabilities that are zero in the chain
    stay exactly zero, and a state that no frame visits keeps its parameters.
    """
    batches = list(model.iterate_batches(validate_sequences(sequences)))
    frame_count = sum(len(frames) for frames, _ in batches)
    width = model.emissions.compute_statistics(batches[0][0][:1]).size
    cached_statistics = [
        model.emissions.compute_statistics(frames)
        for frames, _ in batches[: len(batches) * MAX_CACHED_STATISTICS // (frame_count * width)]
    ]
    history: list[float] = []
    with show_progress("Baum-Welch", rounds) as advance:
        for _ in range(rounds):
            chain, emissions = model.chain, model.emissions
            start_counts, transition_counts, log_likelihood = (
                np.zeros(chain.states),
                np.zeros_like(chain.transitions),
                0.0,
            )
            moments: FloatArray = np.zeros(())
            for index, (frames, bounds) in enumerate(batches):
                statistics = (
                    cached_statistics[index] if index < len(cached_statistics) else emissions.compute_statistics(frames)
                )
                result = chain.run_forward_backward(
                    emissions.compute_scores(statistics), bounds, count_transitions=True
                )
                start_counts += result.posteriors[bounds[:-1]].sum(axis=0).reshape(chain.states, -1).sum(axis=1)
                transition_counts += result.transitions
                moments = moments + emissions.compute_moments(statistics, result.posteriors)
                log_likelihood += float(result.log_likelihoods.sum())
            if log_likelihood == -np.inf:
                raise KinetabError(
                    "the model cannot produce one of the sequences; use fewer states, or allow every symbol"
                )
            chain = Chain(
                _reestimate_probabilities(start_counts, chain.start),
                _reestimate_probabilities(transition_counts, chain.transitions),
                chain.final,
            )
            model = HMM(chain, emissions.reestimate(moments))
            history.append(log_likelihood)
            advance(1)
            if len(history) > 1 and log_likelihood - history[-2] < tolerance * frame_count:
                break
    return model, history


def _reestimate_probabilities(counts: FloatArray, previous: FloatArray) -> FloatArray:
    return normalise_counts(counts + MIN_TRANSITION_COUNT * np.sqrt(previous), previous)
