"""Chooses between one chain over several fluents and a separate chain for each."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.buffer import BufferedStream
from kinetab.learn.rules.clauses import MAX_MARGIN, ClauseSet, decode_exclusive
from kinetab.metrics import DetectionCounts

MAX_ERROR_RATIO = 0.5  # separate theories have far more literals, so they must halve the error on the training data


def prefers_exclusive(
    stream: BufferedStream, exclusive: Mapping[int, ClauseSet], separate: Mapping[int, ClauseSet]
) -> bool:
    """Compare the causal macro F1 of both on `stream`. The keys are columns of its annotation."""
    layout = stream.layout._replace(reset_margins=np.full(len(stream), -MAX_MARGIN, np.int32))
    gains = np.column_stack([theory.compute_chain_gains(stream.rows, layout) for theory in exclusive.values()])
    margins = decode_exclusive(gains, layout, next(iter(exclusive.values())).inertia, "causal")
    winners = np.pad(margins, ((0, 0), (1, 0))).argmax(axis=1) - 1
    exclusive_error = separate_error = 0.0
    for state, column in enumerate(exclusive):
        annotated = np.roll(stream.after[:, column], 1) & ~layout.is_first
        exclusive_error += _compute_error(winners == state, annotated)
        separate_error += _compute_error(separate[column].decode(stream.rows, layout, "causal") > 0, annotated)
    return separate_error > MAX_ERROR_RATIO * exclusive_error


def _compute_error(inferred: NDArray[np.bool_], annotated: NDArray[np.bool_]) -> float:
    return (
        1 - DetectionCounts.from_totals(int((inferred & annotated).sum()), int(inferred.sum()), int(annotated.sum())).f1
    )
