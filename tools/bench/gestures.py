"""The accuracy of both gesture methods from compiled images, their training time, and the cost of DTW on a Pico."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

import kinetab
from kinetab import DataSet, Recording, Span
from kinetab.data.units import get_conversion
from kinetab.teaching import teach
from tools.bench import DATA, Figures
from tools.bench.whole_loop import measure_whole_loop

type Trainer = Callable[..., kinetab.Model]

TRAINERS: dict[str, Trainer] = {
    "dtw": partial(kinetab.train, method="dtw"),
    "gesture_hmm": partial(kinetab.train, method="gesture-hmm"),
    "baum_welch": partial(kinetab.train, method="gesture-hmm", trainer="baum-welch"),
}
WAND_BACKGROUND = ("idle", "unknown")
WAND_RATE = 100
DRAW_COUNT = 10
FEW_EXAMPLE_COUNT = 3
SEEDS = range(3)
# The signs of ax, ay, az, gx, gy and gz.
WEARING_SIGNS = {"recorded": (1, 1, 1, 1, 1, 1), "turned": (-1, -1, 1, -1, -1, 1), "mirrored": (-1, 1, 1, 1, -1, -1)}
TIMED_DATASETS = {"digits": (), "strokes_brisk": (), "magic_wand": WAND_BACKGROUND}

# This runs under the baseline too. The first call imports the method, and is not timed.
_TIMING_SCRIPT = """
import contextlib, sys, time, kinetab
path, method, *background = sys.argv[1:]
dataset = kinetab.load_dataset(path, channels=["ax", "ay", "az"])
with contextlib.suppress(kinetab.KinetabError):
    kinetab.train(dataset, method, max_delay=1e-6)
start = time.process_time()
kinetab.train(dataset, method, background=background)
print(time.process_time() - start)
"""


@cache
def load_accelerometer_data(name: str, rate: float | None = None) -> DataSet:
    return kinetab.load_dataset(DATA / name, channels=["ax", "ay", "az"], rate=rate)


def _score_gestures(model: kinetab.Model, dataset: DataSet, clips: bool = False) -> dict[str, Any]:
    return kinetab.evaluate(model, dataset, clips=clips)["gestures"]


def _measure_wand_clips(train: Trainer) -> Figures:
    model = train(load_accelerometer_data("magic_wand/train"), max_bytes=4000)
    return {
        "accuracy": _score_gestures(model, load_accelerometer_data("magic_wand/test"), True)["clip_accuracy"],
        "bytes": len(model.data),
    }


def _measure_wand_stream(train: Trainer) -> Figures:
    model = train(load_accelerometer_data("magic_wand/train"), background=WAND_BACKGROUND)
    scores = _score_gestures(model, load_accelerometer_data("magic_wand/stream"))
    return {"f1": scores["f1"], "median_delay": scores["median_delay"], "bytes": len(model.data)}


def _measure_gyronics_clips(train: Trainer) -> Figures:
    model = train(load_accelerometer_data("gyronics/train"), max_bytes=16_000)
    return {
        "accuracy": _score_gestures(model, load_accelerometer_data("gyronics/test"), True)["clip_accuracy"],
        "bytes": len(model.data),
    }


def _measure_strokes_brisk(train: Trainer) -> Figures:
    model = train(load_accelerometer_data("strokes_brisk/train"))
    scores = _score_gestures(model, load_accelerometer_data("strokes_brisk/test"), True)
    return {"f1": scores["f1"], "clip_accuracy": scores["clip_accuracy"], "bytes": len(model.data)}


def _measure_digits(train: Trainer) -> Figures:
    model = train(kinetab.load_dataset(DATA / "digits/train"), orientation="wrist")
    figures: Figures = {"bytes": len(model.data)}
    test = kinetab.load_dataset(DATA / "digits/test")
    for name, signs in WEARING_SIGNS.items():
        recordings = []
        for recording in test.recordings:
            (signal,) = recording.signals
            reflected = replace(signal, values=signal.values * np.array(signs, np.float32))
            recordings.append(replace(recording, signals=(reflected,)))
        figures[f"f1_{name}"] = _score_gestures(model, DataSet(tuple(recordings)))["f1"]
    return figures


def _measure_steps(train: Trainer) -> Figures:
    model = train(load_accelerometer_data("steps/train"), orientation="any")
    errors = []
    for recording in load_accelerometer_data("steps/test").recordings:
        scores = _score_gestures(model, DataSet((recording,)))
        errors.append(abs(scores["false_alarms"] - scores["misses"]) / len(recording.spans))
    return {"mean_count_error": float(np.mean(errors)), "max_count_error": max(errors), "bytes": len(model.data)}


def _measure_pico_cycles() -> Figures:
    model = kinetab.train(load_accelerometer_data("magic_wand/train"), "dtw", background=WAND_BACKGROUND)
    (signal,) = load_accelerometer_data("magic_wand/stream").recordings[0].signals
    scale, _ = get_conversion(signal.units[0], "g") or (1, 0)
    figures = measure_whole_loop(model, signal.values * scale)
    return {f"dtw_{name}": value for name, value in figures.items() if "cycles" in name}


def _time_training(python: str, name: str, method: str) -> float:
    command = [python, "-c", _TIMING_SCRIPT, str(DATA / name / "train"), method, *TIMED_DATASETS[name]]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return float(subprocess.run(command, env=environment, check=True, capture_output=True).stdout)


def _measure_training_time(name: str, method: str) -> Figures:
    """Return the CPU seconds, and the speedup over the kinetab of the interpreter in KINETAB_BASELINE_PYTHON."""
    seconds = _time_training(sys.executable, name, method)
    figures: Figures = {f"{method}_{name}_training_seconds": seconds}
    if baseline := os.environ.get("KINETAB_BASELINE_PYTHON"):
        figures[f"{method}_{name}_training_speedup"] = _time_training(baseline, name, method) / seconds
    return figures


def _measure_hapt_transitions(train: Trainer) -> Figures:
    activities = [label for label in load_accelerometer_data("hapt/train").labels if "_to_" not in label]
    return {
        "f1": _score_gestures(
            train(load_accelerometer_data("hapt/train"), background=activities), load_accelerometer_data("hapt/test")
        )["f1"]
    }


def _measure_daily_life(train: Trainer) -> Figures:
    daily_life = load_accelerometer_data("wisdm_watch/train", WAND_RATE)
    combined = DataSet(load_accelerometer_data("magic_wand/train").recordings + daily_life.recordings)
    model = train(combined, background=[*WAND_BACKGROUND, *daily_life.labels])
    return {
        "false_alarms_per_hour": _score_gestures(model, load_accelerometer_data("wisdm_watch/test", WAND_RATE))[
            "false_alarms_per_hour"
        ],
        "recall": _score_gestures(model, load_accelerometer_data("magic_wand/stream"))["recall"],
    }


def _extract_clips(dataset: DataSet) -> Iterator[Recording]:
    for recording in dataset.recordings:
        (signal,) = recording.signals
        for span in recording.spans:
            first, stop = (round((time - signal.start) * signal.rate) for time in (span.start, span.end))
            clip = replace(signal, values=signal.values[first:stop], start=0.0)
            yield Recording(f"{recording.name} {first}", (clip,), (Span(0, clip.end, span.label),))


def _measure_few_examples(train: Trainer) -> Figures:
    """Each draw keeps three clips of each gesture, and all, three or none of each kind of background."""
    clips = list(_extract_clips(load_accelerometer_data("magic_wand/train")))
    figures: Figures = {}
    for name, others in (("f1", len(clips)), ("f1_little_background", FEW_EXAMPLE_COUNT), ("f1_no_background", 0)):
        scores = []
        for draw in range(DRAW_COUNT):
            shuffled = [clips[index] for index in np.random.default_rng(draw).permutation(len(clips))]
            selected: list[Recording] = []
            for label in load_accelerometer_data("magic_wand/train").labels:
                label_clips = [clip for clip in shuffled if clip.spans[0].label == label]
                selected += label_clips[: others if label in WAND_BACKGROUND else FEW_EXAMPLE_COUNT]
            model = train(DataSet(tuple(selected)), background=WAND_BACKGROUND if others else ())
            scores.append(_score_gestures(model, load_accelerometer_data("magic_wand/stream"))["f1"])
        figures[name] = float(np.mean(scores))
    return figures


def _measure_taught(train: Trainer) -> Figures:
    """Each gesture in turn is left out of training, and taught from three takes by the board's own code."""
    clips = list(_extract_clips(load_accelerometer_data("magic_wand/train")))
    scores, rejected_count = [], 0
    for label in sorted(set(load_accelerometer_data("magic_wand/train").labels) - set(WAND_BACKGROUND)):
        others = DataSet(tuple(clip for clip in clips if clip.spans[0].label != label))
        takes = [clip.signals[0].values for clip in clips if clip.spans[0].label == label]
        model = train(others, background=WAND_BACKGROUND)
        for draw in range(DRAW_COUNT):
            chosen = np.random.default_rng(draw).permutation(len(takes))[:FEW_EXAMPLE_COUNT]
            try:
                taught = teach(model, label, [takes[index] for index in chosen])
            except ValueError:
                rejected_count += 1
            else:
                scores.append(
                    _score_gestures(taught, load_accelerometer_data("magic_wand/stream"))["by_label"][label]["f1"]
                )
    return {"f1": float(np.mean(scores)), "refused_draws": rejected_count}


def _average_seeds(measurement: Callable[[Trainer], Figures], method: str, seeds: Iterable[int]) -> Figures:
    runs = [measurement(partial(TRAINERS[method], seed=seed)) for seed in seeds]
    prefix = f"{method}{measurement.__name__.removeprefix('_measure')}"
    return {f"{prefix}_{name}": float(np.mean([float(run[name]) for run in runs])) for name in runs[0]}


def measure() -> Figures:
    figures = _measure_pico_cycles()
    for name, method in product(TIMED_DATASETS, ("dtw", "gesture-hmm")):
        figures |= _measure_training_time(name, method)
    for measurement in (_measure_few_examples, _measure_taught):  # these average over their own draws
        figures |= _average_seeds(measurement, "dtw", [0])
    for measurement in (_measure_digits, _measure_steps):
        figures |= _average_seeds(measurement, "dtw", SEEDS)
    for measurement in (
        _measure_strokes_brisk,
        _measure_wand_clips,
        _measure_wand_stream,
        _measure_gyronics_clips,
        _measure_hapt_transitions,
        _measure_daily_life,
    ):
        for method in TRAINERS:
            figures |= _average_seeds(measurement, method, SEEDS)
    return figures
