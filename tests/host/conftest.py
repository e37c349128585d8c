import numpy as np
import pytest

from kinetab import load_dataset, load_recording, train

MARKUP_LABEL = '<img src=x onerror="alert(1)">'


def _generate_gesture_recording(seed):
    """Synthetic: ten one-second gestures of two shapes, with rests between them."""
    rng = np.random.default_rng(seed)
    values = rng.normal([0, 0, 1], 0.02, (1550, 3))
    spans = []
    for index in range(10):
        first = 75 + 150 * index
        values[first : first + 50, index % 2] += rng.uniform(0.8, 1.2) * np.sin(
            np.linspace(0, (2 + index % 2) * np.pi, 50)
        )
        spans.append((first / 50, first / 50 + 1, ("wave", MARKUP_LABEL)[index % 2]))
    return load_recording(
        values, rate=50, channels="ax,ay,az", labels=spans, name=f"take{seed}", subject=f"s{seed // 2}"
    )


@pytest.fixture(scope="package")
def gestures():
    return load_dataset([_generate_gesture_recording(seed) for seed in range(4)])


@pytest.fixture(scope="package")
def spotter(gestures):
    return train(gestures, "dtw", templates=1)
