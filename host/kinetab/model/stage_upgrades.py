"""Converts the tables of the states kernels from image format 1. Each result gives the same events."""

from dataclasses import replace

import numpy as np

from kinetab.model.layers import Layer, Stage, pack_words
from kinetab_runtime.kernels.motion import NOT_AN_ANGLE


def upgrade_motion_stage(stage: Stage, _layer: Layer) -> Stage:
    """List the channels, which format 1 read in column order."""
    channel_count = len(stage.data) - 4 * int(stage.words[2])  # a vector has flags for its norm and three pairs
    channels = [(column, NOT_AN_ANGLE) for column in range(channel_count)]
    return replace(stage, words=pack_words(stage.words[:3], channel_count, *channels))


def upgrade_stumps_stage(stage: Stage, _layer: Layer) -> Stage:
    """Insert an empty list of range checks."""
    return replace(stage, words=np.insert(stage.words, 2, [0, 0, 0]))


def upgrade_chain_stage(stage: Stage, _layer: Layer) -> Stage:
    """Insert a hysteresis of 0. A `coupled` table starts with the same words."""
    return replace(stage, words=np.insert(stage.words, 4, 0))
