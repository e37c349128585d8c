"""The activity model and the recordings on which the board is measured and checked."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kinetab.data import load_dataset
from kinetab.data.conform import conform_recording
from kinetab.model.model import Model
from kinetab.streaming.blocks import BlockBatch, assemble_blocks
from kinetab.training.trainer import train

CHANNELS = ["ax", "ay", "az"]


def train_hapt_model(data_directory: Path) -> Model:
    return train(load_dataset(data_directory / "hapt" / "train", channels=CHANNELS, units="g"), max_bytes=8000)


def load_hapt_counts(data_directory: Path, model: Model) -> list[list[NDArray[np.int16]]]:
    """Return the counts of each sensor for every test recording."""
    recordings = load_dataset(data_directory / "hapt" / "test", channels=CHANNELS, units="g").recordings
    return [list(conform_recording(recording, model.sensors)) for recording in recordings]


def concatenate_steps(model: Model, recordings: list[list[NDArray[np.int16]]]) -> NDArray[np.int16]:
    blocks: list[BlockBatch] = [block for counts in recordings for block in assemble_blocks(model, counts)]
    return np.concatenate([block for block in blocks if not isinstance(block, int)])
