"""Helpers of both HMM methods: sizing a layer to its byte budget, and converting frames for the learners."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import MISSING
from kinetab.model.layers import Layer
from kinetab.training.task import LayerTask


def counts_to_float32(frames: NDArray[np.int16]) -> NDArray[np.float32]:
    """Convert counts to floats, with NaN for MISSING."""
    return np.where(frames == MISSING, np.float32("nan"), frames)


def select_largest_within_budget(
    task: LayerTask, sizes: Sequence[int], build_layer: Callable[[int], Layer], default_bytes: int
) -> int:
    """Return the largest of the ascending `sizes` whose layer fits `task.max_bytes`, or else `default_bytes`.

    If none fits, raise an error when the task has a limit, and otherwise return the smallest.
    """
    for size in reversed(sizes):
        required_bytes = task.compute_image_size(build_layer(size))
        if required_bytes <= (task.max_bytes or default_bytes):
            return size
    if task.max_bytes is not None:
        raise task.create_size_error(required_bytes)
    return sizes[0]
