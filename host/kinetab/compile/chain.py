"""Builds the tables of the fixed-lag Viterbi decoders: `chain` for one layer, and `coupled` for two."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels.chain import FORBIDDEN_COST
from kinetab_runtime.kernels.coupled import GAIN_BITS

MAX_STATES = 255
MAX_LAG = 255  # frames


def _quantise_costs(log_scores: NDArray[np.floating], scale: float) -> NDArray[np.floating]:
    costs = np.minimum(np.rint((log_scores.max() - log_scores) * scale), FORBIDDEN_COST - 1)
    return np.asarray(np.where(np.isneginf(log_scores), FORBIDDEN_COST, costs))


def build_chain_stage(
    start: NDArray[np.floating],
    transitions: NDArray[np.floating],
    scale: float,
    lag: int,
    delay: int = 0,
    state_labels: Sequence[int] | None = None,
    hysteresis: float = 0.0,
) -> Stage:
    """Return a decoder. `start[state]` and `transitions[from, to]` are log scores in nats, or -inf if forbidden.

    The input rows have `scale` counts per nat. A frame is decided `lag` frames late, and it labels the time `delay`
    frames before its own. `state_labels` maps states to labels, one to one by default. A label is kept while its
    path is less than `hysteresis` nats worse than the best path.
    """
    labels = range(len(start)) if state_labels is None else state_labels
    half_score_margin = min(max(1, round(scale)), FORBIDDEN_COST)
    costs = _quantise_costs(start, scale), _quantise_costs(transitions.T, scale)
    header = [len(start), lag, delay, half_score_margin, min(round(hysteresis * scale), FORBIDDEN_COST)]
    return Stage("chain", pack_words(header, labels, *costs))


def compute_common_scale(scales: Sequence[float]) -> tuple[float, list[int]]:
    """Return a scale for the sum of two layers' scores, and the fixed-point gain that converts each layer to it."""
    common_scale = 1 / sum(1 / scale for scale in scales)
    first_gain = round(common_scale / scales[0] * (1 << GAIN_BITS))
    return common_scale, [first_gain, (1 << GAIN_BITS) - first_gain]


def combine_transitions(
    first: NDArray[np.floating], second: NDArray[np.floating], coupling: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Return the transitions between label pairs, from two chains' and `coupling[first label, second label]`."""
    return np.reshape(first[:, None, :, None] + second[None, :, None, :] + coupling, (coupling.size, coupling.size))


def build_coupled_stage(
    coupling: NDArray[np.floating],
    transitions: NDArray[np.floating],
    scales: Sequence[float],
    missing_scores: Sequence[NDArray[np.int16]],
    lag: int,
    delay: int = 0,
) -> Stage:
    """Return the joint decoder of two layers, which ends the second. `transitions` come from `combine_transitions`.

    Each layer has an entry in `scales`, and a row in `missing_scores` for the frames in which it has no input.
    """
    first_count, second_count = coupling.shape
    scale, gains = compute_common_scale(scales)
    chain = build_chain_stage(coupling.ravel(), transitions, scale, lag, delay, [*range(second_count)] * first_count)
    return Stage("coupled", pack_words(chain.words, first_count, gains, *missing_scores))
