"""Errors on new wearers before and after `adapt`, scored on the part of their data that adaptation did not see."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import kinetab
from kinetab import DataSet, Model, Recording
from kinetab.scoring.splits import crop_recording
from tools.bench import DATA, Figures

SHOWN_SECONDS = 8
SHOWN_TAKES = 2

type Splitter = Callable[[Sequence[Recording]], tuple[DataSet, DataSet]]


def split_states(recordings: Sequence[Recording]) -> tuple[DataSet, DataSet]:
    """Cut out the first seconds of each span, and remove their labels from the recordings that are scored."""
    shown, scored = [], []
    for recording in recordings:
        shown += [crop_recording(recording, span.start, span.start + SHOWN_SECONDS) for span in recording.spans]
        rest = [replace(span, start=span.start + SHOWN_SECONDS) for span in recording.spans]
        scored.append(replace(recording, spans=tuple(span for span in rest if span.start < span.end)))
    return DataSet(tuple(shown)), DataSet(tuple(scored))


def split_gestures(recordings: Sequence[Recording]) -> tuple[DataSet, DataSet]:
    """Cut the recordings into takes, and show the first ones of each label."""
    parts: tuple[list[Recording], list[Recording]] = [], []
    take_counts: Counter[str] = Counter()
    for recording in recordings:
        for span in recording.spans:
            take_counts[span.label] += 1
            parts[take_counts[span.label] > SHOWN_TAKES].append(crop_recording(recording, span.start, span.end))
    return DataSet(tuple(parts[0])), DataSet(tuple(parts[1]))


def measure_errors(model: Model, dataset: DataSet, split: Splitter) -> tuple[float, float]:
    """Return the error rates before and after adaptation, averaged over the subjects."""
    by_subject = defaultdict(list)
    for recording in dataset.recordings:
        by_subject[recording.subject].append(recording)
    errors = [0.0, 0.0]
    for recordings in by_subject.values():
        shown, scored = split(recordings)
        for index, candidate in enumerate((model, kinetab.adapt(model, shown).model)):
            (scores,) = kinetab.evaluate(candidate, scored, clips=split is split_gestures).values()
            errors[index] += (1 - scores["clip_accuracy" if split is split_gestures else "accuracy"]) / len(by_subject)
    return errors[0], errors[1]


def measure() -> Figures:
    figures: Figures = {}
    for name, method, split in (
        ("shoulder_watch", "crf", split_states),
        ("wisdm_watch", "crf", split_states),
        ("gyronics", "gesture-hmm", split_gestures),
        ("gyronics", "dtw", split_gestures),
    ):
        training, test = (kinetab.load_dataset(DATA / name / part, channels="ax,ay,az") for part in ("train", "test"))
        before, after = measure_errors(kinetab.train(training, method, max_bytes=16_000), test, split)
        figures |= {f"{name}_{method}_error_before": before, f"{name}_{method}_error_after": after}
    return figures
