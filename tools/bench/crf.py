"""Activity recognition by the CRF: scores of compiled images, robustness, counting, and training time."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import kinetab
from kinetab import DataSet, Model, Signal
from tools.bench import DATA, Figures
from tools.bench.counting import measure_set_counts, measure_step_counts
from tools.bench.crfsuite_peer import CrfsuitePeer
from tools.bench.datasets.hapt import CHANNELS
from tools.bench.forest_peer import score_forest

SEEDS = range(3)
MAX_BYTES = {"hapt": 8000, "shoulder_watch": 16000, "wisdm_watch": 16000}
SMALL_DATASETS = ("hapt", "shoulder_watch")  # CRFsuite needs minutes and gigabytes for all frames of wisdm_watch
TIMING_REPEATS = 3
FAULT_SECONDS = 30
DOUBT = 0.05
PAIR_COUNT = 3


@cache
def _load_split(name: str, split: str) -> DataSet:
    return kinetab.load_dataset(DATA / name / split, channels=CHANNELS)


def _train_model(name: str, seed: int, dataset: DataSet | None = None, **settings: Any) -> Model:
    dataset = dataset or _load_split(name, "train")
    return kinetab.train(dataset, "crf", max_bytes=MAX_BYTES[name], seed=seed, **settings)


def _score_model(model: Model, dataset: DataSet) -> dict[str, Any]:
    return kinetab.evaluate(model, dataset, clips=False)["states"]


def _map_signals(dataset: DataSet, transform: Callable[[Signal], Signal]) -> DataSet:
    return DataSet(tuple(replace(each, signals=tuple(map(transform, each.signals))) for each in dataset.recordings))


def _compute_unknown_fraction(confusion_rows: Iterable[Mapping[str, int]]) -> float:
    unknown_count, total = np.sum([(row.get("unknown", 0), sum(row.values())) for row in confusion_rows], axis=0)
    return float(unknown_count / total)


def _count_labelled_seconds(model: Model, template: Signal, values: NDArray[np.float64]) -> float:
    """Return the seconds that get a trained label. `values` are in g, and `template` gives the rate and the unit."""
    gravity = np.nanmedian(np.linalg.norm(template.values, axis=1))
    recording = kinetab.load_recording(values * gravity, rate=template.rate, channels=CHANNELS)
    signal = replace(recording.signals[0], units=template.units)
    events = kinetab.run(model, replace(recording, signals=(signal,)))
    return sum(event.end - event.start for event in events if event.label != "unknown")


def measure_defaults(name: str, seed: int) -> dict[str, float]:
    model, test_set = _train_model(name, seed), _load_split(name, "test")
    scores = _score_model(model, test_set)
    template = test_set.recordings[0].signals[0]
    shape = (round(FAULT_SECONDS * template.rate), len(CHANNELS))
    faults = {
        "unworn": np.random.default_rng(seed).normal([0, 0, 1], 0.002, shape),
        "dead": np.zeros(shape),
        "saturated": np.full(shape, 16.0),
    }
    return {
        **{key: scores[key] for key in ("accuracy", "macro_f1", "segment_f1")},
        "unknown_fraction": _compute_unknown_fraction(scores["confusion"].values()),
        **{f"{key}_seconds": _count_labelled_seconds(model, template, values) for key, values in faults.items()},
    }


def measure_veb(name: str, seed: int) -> dict[str, float]:
    scores = _score_model(_train_model(name, seed, trainer="veb"), _load_split(name, "test"))
    return {key: scores[key] for key in ("accuracy", "macro_f1", "segment_f1")}


def measure_left_out(name: str, seed: int) -> dict[str, float]:
    """Leave out each of six or seven labels in turn, and return the mean fractions that are reported as unknown."""
    train_set, fractions = _load_split(name, "train"), []
    for left_out in train_set.labels[:: len(train_set.labels) // 6]:
        recordings = tuple(
            replace(recording, spans=tuple(span for span in recording.spans if span.label != left_out))
            for recording in train_set.recordings
        )
        model = _train_model(name, seed, DataSet(recordings), unknown=True, doubt=DOUBT)
        confusion = _score_model(model, _load_split(name, "test"))["confusion"]
        fractions.append([*map(_compute_unknown_fraction, ([confusion.pop(left_out)], confusion.values()))])
    return dict(zip(("detected", "others_rejected"), np.mean(fractions, axis=0).tolist(), strict=True))


def measure_noise_column(name: str, seed: int) -> dict[str, float]:
    """Train and score with a column of noise first, and the axes in the order z, x, y."""
    rng = np.random.default_rng(seed)

    def add_noise_column(signal: Signal) -> Signal:
        values = np.column_stack([rng.standard_normal(len(signal.values), np.float32), signal.values[:, [2, 0, 1]]])
        return replace(signal, channels=("noise", "az", "ax", "ay"), units=("", *signal.units), values=values)

    train_set, test_set = (_map_signals(_load_split(name, split), add_noise_column) for split in ("train", "test"))
    return {"accuracy": _score_model(_train_model(name, seed, train_set), test_set)["accuracy"]}


def measure_wrist(name: str, seed: int) -> dict[str, float]:
    model, test_set = _train_model(name, seed, orientation="wrist"), _load_split(name, "test")
    turned = _map_signals(test_set, lambda signal: replace(signal, values=signal.values * np.float32([-1, -1, 1])))
    return {key: _score_model(model, each)["accuracy"] for key, each in (("upright", test_set), ("turned", turned))}


def measure_pairs(name: str, seed: int) -> dict[str, float]:
    """Train on pairs of subjects that have every label, and return the mean accuracy of kinetab and of a forest."""
    train_set, test_set = _load_split(name, "train"), _load_split(name, "test")
    subjects = sorted({recording.subject or "" for recording in train_set.recordings})
    pairs = (
        DataSet(tuple(each for each in train_set.recordings if each.subject in subjects[first : first + 2]))
        for first in range(0, len(subjects) - 1, 2)
    )
    accuracies = [
        (_score_model(_train_model(name, seed, pair), test_set)["accuracy"], score_forest(pair, test_set, seed))
        for pair in [pair for pair in pairs if pair.labels == train_set.labels][:PAIR_COUNT]
    ]
    return dict(zip(("accuracy", "forest_accuracy"), np.mean(accuracies, axis=0).tolist(), strict=True))


def measure_freeze(seed: int) -> dict[str, float]:
    """Hold out each patient of `daphnet` in turn."""
    dataset = kinetab.load_dataset(DATA / "daphnet")
    fold_count = len({recording.subject for recording in dataset.recordings})
    result = kinetab.cross_validate(dataset, "crf", folds=fold_count, jobs=1, seed=seed)
    return {"f1": result["layers"]["states"]["by_label"]["freeze"]["f1"]}


def compare_training_time(name: str) -> dict[str, float]:
    """Time kinetab and the tuned peer alternately, and report the minimum processor time of each."""
    peer = CrfsuitePeer(_train_model(name, 0), _load_split(name, "train"), _load_split(name, "test"))
    best, times = peer.select_settings(), []
    for _ in range(TIMING_REPEATS):
        start = time.process_time()
        _train_model(name, 0)
        times.append((time.process_time() - start, peer.train_and_score(best.iteration_count, best.l2_penalty).seconds))
    seconds, peer_seconds = np.min(times, axis=0).tolist()
    return {
        "seconds": seconds,
        "crfsuite_seconds": peer_seconds,
        "crfsuite_iterations": best.iteration_count,
        "crfsuite_c2": best.l2_penalty,
        "crfsuite_accuracy": best.accuracy,
        "speedup": peer_seconds / seconds,
    }


EXPERIMENTS: dict[str, Callable[[int], dict[str, float]]] = {
    **{name: partial(measure_defaults, name) for name in MAX_BYTES},
    **{f"{name}_veb": partial(measure_veb, name) for name in MAX_BYTES},
    **{f"{name}_pairs": partial(measure_pairs, name) for name in MAX_BYTES},
    **{f"{name}_left_out": partial(measure_left_out, name) for name in SMALL_DATASETS},
    "shoulder_watch_noise_column": partial(measure_noise_column, "shoulder_watch"),
    "shoulder_watch_wrist": partial(measure_wrist, "shoulder_watch"),
    "shoulder_watch_sets": measure_set_counts,
    "steps": measure_step_counts,
    "daphnet_freeze": measure_freeze,
}


def measure() -> Figures:
    """Return the mean of each figure over SEEDS, and its range."""
    figures: Figures = {}
    with threadpool_limits(1):
        for prefix, run_experiment in EXPERIMENTS.items():
            results = [*map(run_experiment, SEEDS)]
            for key in results[0]:
                values = [result[key] for result in results]
                figures[f"{prefix}_{key}"] = float(np.mean(values))
                figures[f"{prefix}_{key}_range"] = max(values) - min(values)
        for name in SMALL_DATASETS:
            figures |= {f"{name}_{key}": value for key, value in compare_training_time(name).items()}
    return {"speedup": min(float(figures[f"{name}_speedup"]) for name in SMALL_DATASETS), **figures}
