"""A random forest on window statistics, as a baseline for activity recognition from an accelerometer."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier

from kinetab import DataSet, Recording

TREE_COUNT = 100
WINDOW_SECONDS = 2.56  # windows overlap by half
BAND_EDGES = (0.1, 0.8, 1.6, 2.4, 4, 6, 10)  # Hz


def score_forest(train_set: DataSet, test_set: DataSet, seed: int) -> float:
    """Return the accuracy over the labelled windows of `test_set`."""
    forest = RandomForestClassifier(TREE_COUNT, random_state=seed).fit(*_extract_dataset(train_set))
    return float(forest.score(*_extract_dataset(test_set)))


def _extract_dataset(dataset: DataSet) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
    features, labels = zip(*map(_extract_windows, dataset.recordings), strict=True)
    return np.concatenate(features), np.concatenate(labels)


def _extract_windows(recording: Recording) -> tuple[NDArray[np.float64], NDArray[np.str_]]:
    """Return 63 features and the label at the centre of each labelled window."""
    (signal,) = recording.signals
    length = round(WINDOW_SECONDS * signal.rate)
    axes = np.nan_to_num(signal.values)
    windows = sliding_window_view(np.column_stack([axes, np.linalg.norm(axes, axis=1)]), length, axis=0)[:: length // 2]
    times = signal.start + (np.arange(len(windows)) * (length // 2) + length / 2) / signal.rate
    labels = np.full(len(windows), "", object)
    for span in recording.spans:
        labels[(span.start <= times) & (times < span.end)] = span.label
    windows = windows[labels != ""]
    centred = windows - windows.mean(axis=2, keepdims=True)
    power, frequencies = np.abs(np.fft.rfft(centred)) ** 2, np.fft.rfftfreq(length, 1 / signal.rate)
    bands = np.digitize(frequencies, BAND_EDGES)
    std = centred.std(axis=2)
    unit_axes = centred[:, :3] / (std[:, :3, None] + 1e-9)
    features = [
        windows.mean(axis=2),
        std,
        *np.quantile(windows, [0, 0.25, 0.5, 0.75, 1], axis=2),
        np.abs(np.diff(windows)).mean(axis=2),
        *(power[..., bands == band].sum(axis=2) for band in range(1, len(BAND_EDGES))),
        power.argmax(axis=2),
        (unit_axes * np.roll(unit_axes, 1, axis=1)).mean(axis=2),
    ]
    return np.hstack(features), labels[labels != ""].astype(str)
