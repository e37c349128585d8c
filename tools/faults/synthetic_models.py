"""Small models that are built from synthetic data."""

from collections.abc import Sequence
from fractions import Fraction
from functools import cache

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.chain import build_chain_stage
from kinetab.compile.image import compile_image
from kinetab.contract import Channel, Sensor
from kinetab.data import DataSet, Recording, Signal, Span
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab.teaching import quantise_takes
from kinetab.training.trainer import train


def build_small_model(seed: int = 0, padding: int = 0, states: int = 3) -> Model:
    """Return a model that decodes its 50 Hz input directly as scores. `padding` adds about that many random bytes."""
    rng = np.random.default_rng(seed)
    labels = tuple(f"s{index}" for index in range(states))
    sensor = Sensor("scores", "values", Fraction(50), tuple(Channel(label, "", 0.0, 1.0) for label in labels))
    chain = build_chain_stage(np.zeros(states), rng.integers(-9000, 0, (states, states)) * (1 - np.eye(states)), 1, 2)
    notes = {"padding": rng.bytes(padding).hex()} if padding else {}
    layer = Layer("activity", "states", labels, Fraction(1, 10), (Stage("values", sensor=0), chain), notes)
    return Model(compile_image([sensor], [layer]))


def _generate_rest(rows: int, seed: int) -> NDArray[np.float32]:
    return np.random.default_rng(seed).normal([0, 0, 1], 0.02, (rows, 3)).astype(np.float32)


def generate_movement(shape: int, seed: int = 0) -> NDArray[np.float32]:
    """Return two seconds at 50 Hz, in g: rest, the synthetic movement number `shape`, and rest."""
    time = np.clip(np.linspace(-0.4, 1.4, 100), 0, 1)[:, None]
    waves = np.sin(np.pi * time * (np.roll([1, 2, 4], shape) * (-1) ** (shape // 3)))
    return np.asarray(waves + _generate_rest(100, seed), np.float32)


@cache
def train_gesture_model(seed: int = 0) -> Model:
    """Return a DTW model of movements 0 and 1, which can be taught others."""
    rest = _generate_rest(150, seed)
    values = np.concatenate([part for take in range(8) for part in (generate_movement(take % 2, seed + take), rest)])
    spans = tuple(Span(5.0 * take + 0.4, 5.0 * take + 1.6, f"shape{take % 2}") for take in range(8))
    signal = Signal("motion", ("ax", "ay", "az"), ("g",) * 3, 50.0, values)
    return train(DataSet((Recording("synthetic", (signal,), spans),)), "dtw")


def generate_takes(shape: int) -> list[Sequence[int]]:
    return quantise_takes(train_gesture_model(), "", [generate_movement(shape, seed) for seed in range(3)])
