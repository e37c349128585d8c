"""Runs the runtime's decoder on precomputed scores, so that training can compare decoder settings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import UNLABELLED
from kinetab.frontend.base import StageInstance
from kinetab.metrics import DetectionCounts
from kinetab.model.layers import Stage
from kinetab_runtime import layout

BLOCK_FRAMES = 4096


def decode_frames(chain: Stage, scores: NDArray[np.int16]) -> NDArray[np.int32]:
    """Return the label that a board would report for the time of each row of `scores`."""
    decoder = StageInstance(chain, scores.shape[1], max_row_count=min(len(scores), BLOCK_FRAMES))
    bus = decoder.create_bus()
    queue = bus[bus[layout.QUEUE_OFFSET] :].reshape(-1, layout.EVENT_WORDS)
    labels = np.full(len(scores), UNLABELLED, np.int32)
    for start in [*range(0, len(scores), BLOCK_FRAMES), len(scores)]:  # the last block is empty, and ends the stream
        block = scores[start : start + BLOCK_FRAMES]
        bus[layout.NOW], bus[layout.EVENT_COUNT] = start + len(block), 0
        decoder.run_kernel(block, np.zeros(0, np.int16), bus)
        for event in queue[: bus[layout.EVENT_COUNT]].tolist():
            if event[layout.EVENT_KIND] == layout.END:
                labels[event[layout.EVENT_START] : event[layout.EVENT_END]] = event[layout.EVENT_LABEL]
    return labels


def compute_frame_quality(truth: Sequence[NDArray[np.int32]], decoded: Sequence[NDArray[np.int32]]) -> float:
    """Return the mean of accuracy and macro F1 over the labelled frames of several recordings."""
    expected, actual = (np.concatenate([np.zeros(0, np.int32), *labels]) for labels in (truth, decoded))
    expected, actual = expected[expected != UNLABELLED], actual[expected != UNLABELLED]
    if not len(expected):
        return 0.0
    class_count = max(expected.max(), actual.max()) + 1
    correct, predicted, true = (
        np.bincount(labels, minlength=class_count).tolist()
        for labels in (expected[expected == actual], actual[actual != UNLABELLED], expected)
    )
    f1_scores = [
        DetectionCounts.from_totals(*each).f1 for each in zip(correct, predicted, true, strict=True) if each[2]
    ]
    return float(sum(correct) / len(expected) + np.mean(f1_scores)) / 2
