"""Repetition counting on `shoulder_watch` and `steps`, as part of the `crf` benchmark."""

import csv
from dataclasses import replace

import numpy as np

import kinetab
from kinetab import DataSet, Model, Recording, Span
from tools.bench import DATA
from tools.bench.datasets.hapt import CHANNELS

REPETITIONS_PER_SET = 20  # in every span of shoulder_watch
PAUSE_SECONDS = 8
PAUSE_NOISE = 0.01  # g


def measure_set_counts(seed: int) -> dict[str, float]:
    """Return the fraction of sets counted within 1 and the mean error, on complete, cropped and paused sets."""
    train_set, test_set = (
        kinetab.load_dataset(DATA / "shoulder_watch" / split, channels=CHANNELS) for split in ("train", "test")
    )
    rng = np.random.default_rng(seed)
    variants = {
        variant: [_edit_sets(recording, variant, rng) for recording in test_set.recordings]
        for variant in ("complete", "cropped", "paused")
    }
    counted = DataSet(tuple(_edit_sets(recording, "complete", rng) for recording in train_set.recordings))
    figures = {}
    for name, dataset in (("with_counts", counted), ("without_counts", train_set)):
        model = kinetab.train(dataset, "crf", max_bytes=16000, count_repetitions=True, seed=seed)
        for variant, recordings in variants.items():
            errors = np.abs([error for recording in recordings for error in _compute_errors(model, recording)])
            figures[f"{name}_{variant}_within_1"] = float(np.mean(errors <= 1))
            figures[f"{name}_{variant}_error"] = float(errors.mean())
    return figures


def measure_step_counts(seed: int) -> dict[str, float]:
    """Return the mean relative error of the total count of a walk, after training on one span per walk."""
    with (DATA / "steps" / "counts.csv").open() as file:
        totals = {row["recording"]: int(row["truth"]) for row in csv.DictReader(file)}
    train_set, test_set = (kinetab.load_dataset(DATA / "steps" / split) for split in ("train", "test"))
    walks = (
        replace(walk, spans=(Span(walk.spans[0].start, walk.spans[-1].end, "walk", totals[walk.name]),))
        for walk in train_set.recordings
    )
    model = kinetab.train(DataSet(tuple(walks)), "crf", count_repetitions=True, orientation="any", seed=seed)
    errors = [
        abs(sum(event.count or 0 for event in kinetab.run(model, walk)) / totals[walk.name] - 1)
        for walk in test_set.recordings
    ]
    return {"mean_error": float(np.mean(errors)), "max_error": max(errors)}


def _edit_sets(recording: Recording, variant: str, rng: np.random.Generator) -> Recording:
    """Give each set its count. A cropped set keeps a fraction of its time, so its count assumes a constant tempo."""
    (signal,) = recording.signals
    parts, spans, start = [], [], signal.start
    for span in recording.spans:
        first, stop = (round((time - signal.start) * signal.rate) for time in (span.start, span.end))
        values, count = signal.values[first:stop], REPETITIONS_PER_SET
        if variant == "cropped":
            count = int(rng.integers(6, REPETITIONS_PER_SET - 3))
            values = values[: len(values) * count // REPETITIONS_PER_SET]
        elif variant == "paused":
            middle = len(values) // 2
            pause = rng.normal(values[middle], PAUSE_NOISE, (round(PAUSE_SECONDS * signal.rate), values.shape[1]))
            values = np.insert(values, middle, pause, axis=0)
        parts.append(values)
        spans.append(Span(start, start + len(values) / signal.rate, span.label, count))
        start = spans[-1].end
    return replace(recording, signals=(replace(signal, values=np.concatenate(parts)),), spans=tuple(spans))


def _compute_errors(model: Model, recording: Recording) -> list[int]:
    """Return each span's count minus the sum of the events whose midpoints it contains."""
    events = list(kinetab.run(model, recording))
    return [
        (span.count or 0)
        - sum(event.count or 0 for event in events if span.start <= (event.start + event.end) / 2 < span.end)
        for span in recording.spans
    ]
