"""Synthetic recordings of any size, which were not used to choose any default."""

from pathlib import Path

import numpy as np
import pandas
from numpy.typing import NDArray

from tools.faults.synthetic_models import generate_movement

RATE = 50
CLASS_COUNT = 6
SUBJECT_COUNT = 3
ACTIVITY_SECONDS = 10
GESTURE_SECONDS = 5  # including the pause after the gesture

type Samples = NDArray[np.float32]


def generate_activity(label: int, rng: np.random.Generator) -> Samples:
    """Return an oscillation around a fixed orientation. Adjacent classes overlap."""
    time = np.arange(ACTIVITY_SECONDS * RATE)[:, None] / RATE
    orientation = np.cos(0.3 * label + rng.normal(0, 0.2) + np.arange(3))
    oscillation = np.sin(time * (4 + label + rng.normal()) + np.arange(3)) * rng.uniform(0.1, 0.4, 3)
    return np.asarray(orientation + oscillation + rng.normal(0, 0.1, oscillation.shape), np.float32)


def generate_gesture(label: int, rng: np.random.Generator) -> Samples:
    stroke = generate_movement(label, int(rng.integers(1 << 30)))
    samples = np.pad(stroke, [(0, GESTURE_SECONDS * RATE - len(stroke)), (0, 0)], "edge")
    return np.asarray(samples + rng.normal(0, 0.05, samples.shape), np.float32)


def write_recording(path: Path, samples: Samples) -> Path:
    table = pandas.DataFrame(samples.astype(float).round(4), columns=["ax (g)", "ay (g)", "az (g)"])
    table.insert(0, "time", np.arange(len(samples)) / RATE)
    table.to_csv(path, index=False)
    return path


def write_dataset(directory: Path, seconds: float, gestures: bool) -> Path:
    directory.mkdir()
    rng, labels = np.random.default_rng(0), ["recording,start,end,label"]
    generate_samples, span_seconds = (
        (generate_gesture, GESTURE_SECONDS) if gestures else (generate_activity, ACTIVITY_SECONDS)
    )
    start_offset, end_offset = (0.4, 1.6) if gestures else (0, span_seconds)
    for subject in range(SUBJECT_COUNT):
        order = rng.permutation(int(seconds / SUBJECT_COUNT / span_seconds)) % CLASS_COUNT
        write_recording(
            directory / f"p{subject}.csv", np.concatenate([generate_samples(label, rng) for label in order.tolist()])
        )
        labels += [
            f"p{subject},{index * span_seconds + start_offset},{index * span_seconds + end_offset},c{label}"
            for index, label in enumerate(order)
        ]
    (directory / "labels.csv").write_text("\n".join(labels))
    return directory
