"""Synthetic gestures of about a second, from an accelerometer at rest."""

from functools import cache

import numpy as np

import kinetab
from kinetab import DataSet, Recording, Signal, Span

RATE = 50
GRAVITY = np.array([0, 0, 1.0])
STROKES = {
    "left": lambda phase: [np.sin(phase), 0 * phase, 0 * phase],
    "right": lambda phase: [-np.sin(phase), 0 * phase, 0 * phase],
    "shake": lambda phase: [0 * phase, np.sin(3 * phase), 0.5 * np.sin(phase)],
    "lift": lambda phase: [0 * phase, 0 * phase, -np.sin(2 * phase)],
    "loop": lambda phase: [0 * phase, np.cos(phase) - 1, np.sin(phase)],
    "still": lambda phase: [0 * phase] * 3,
}
DEFAULT_LABELS = ("left", "right", "shake")


def make_stroke(rng, label, speed=1.0, amplitude=1.0):
    """Return the acceleration of one gesture, without gravity."""
    trajectory = np.column_stack(STROKES[label](np.linspace(0, 2 * np.pi, round(rng.integers(42, 60) / speed))))
    return trajectory * amplitude * rng.uniform(0.8, 1.3) + rng.normal(0, 0.03, trajectory.shape)


def make_takes(label, count=3, seed=0):
    rng = np.random.default_rng(seed)
    return [np.pad(make_stroke(rng, label), ((15, 15), (0, 0))) + GRAVITY for _ in range(count)]


def make_dataset(values, spans=(), rate=RATE, unit=""):
    signal = Signal("motion", ("ax", "ay", "az"), (unit,) * 3, rate, np.asarray(values, np.float32))
    return DataSet((Recording("strokes", (signal,), tuple(spans)),))


def make_gesture_dataset(
    seed, repeats=8, labels=DEFAULT_LABELS, gain=1.0, offset=0.0, pauses=(30, 90), noise_std=0.3, **stroke_options
):
    """Return one recording of strokes in random order, separated by rest or noise."""
    rng, parts, spans = np.random.default_rng(seed), [], []
    for label in rng.permutation(labels * repeats):
        parts.append(rng.normal(0, rng.choice([0.01, noise_std]), (rng.integers(*pauses), 3)))
        start = sum(map(len, parts))
        parts.append(make_stroke(rng, label, **stroke_options))
        spans.append(Span(start / RATE, (start + len(parts[-1])) / RATE, str(label)))
    return make_dataset((np.concatenate([*parts, np.zeros((RATE, 3))]) + GRAVITY) * gain + offset, spans)


@cache
def get_dtw_model():
    return kinetab.train(make_gesture_dataset(0), "dtw", templates=2)


def score_gestures(model, dataset):
    return kinetab.evaluate(model, dataset)["gestures"]
