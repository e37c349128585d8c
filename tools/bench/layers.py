"""Activities and sleep on ExtraSensory's features, sleep from a wrist sensor, and freezing of gait on Daphnet."""

from collections.abc import Iterator
from fractions import Fraction
from itertools import groupby

import numpy as np
from numpy.typing import NDArray
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import precision_recall_curve

from kinetab import DataSet, Event, Recording, evaluate, load_dataset
from kinetab.data.conform import conform_recording
from kinetab.layered import resolve_layer_labels, train_layers
from kinetab.layered.config import ModelConfig
from kinetab.layered.home import TEST_SUBJECT, train_home
from kinetab.layered.labels import select_labels
from kinetab.layered.synthetic_data import generate_home_recording
from kinetab.model.model import Model
from kinetab.scoring.splits import split_dataset
from kinetab.scoring.states import FluentScore, SampleTimes, StateScore
from kinetab.streaming.blocks import assemble_blocks
from kinetab.streaming.recognizer import recognise_counts
from kinetab.training.task import QuantisedRecording
from tools.bench import DATA, Figures
from tools.board.cost import measure_cost

SLEEPING = "sleeping"
FOLD_COUNT = 4
SLEEP_LAYER = {
    "method": "rules",
    "labels": [SLEEPING],
    "label_file": "../context_labels_{dataset}.csv",
    "max_gap": "30 min",
    "max_literals": 9,
    "max_conditions": 2,
}
ALL_INPUTS_CONFIG = {"layers": {"activity": {"method": "crf"}, "sleep": {**SLEEP_LAYER, "folds": FOLD_COUNT}}}
TWO_CHANNEL_CONFIG = {
    "sensors": {"chosen": {"channels": ["light", "acc_std_z"]}},
    "layers": {"sleep": {**SLEEP_LAYER, "sensors": ["chosen"]}},
}
HOME_SECONDS = 50  # limited by the size of the emulated board's disk


def _compute_row_labels(recording: Recording, labels: list[str]) -> NDArray[np.int32]:
    (signal,) = recording.signals
    quantised = QuantisedRecording(recording.name, (), tuple(span for span in recording.spans if span.label in labels))
    return quantised.compute_frame_labels(labels, Fraction(1 / signal.rate), len(signal.values))


def _concatenate_rows(dataset: DataSet, labels: list[str]) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    values = np.concatenate([recording.signals[0].values for recording in dataset.recordings])
    return values, np.concatenate([_compute_row_labels(recording, labels) for recording in dataset.recordings])


def _convert_to_events(recording: Recording, predictions: NDArray[np.str_]) -> Iterator[Event]:
    """Convert a peer's label for each row to events, so that kinetab's scoring applies. An empty label is none."""
    start_row, rate = 0, recording.signals[0].rate
    for label, run in groupby(predictions.tolist()):
        end_row = start_row + len(list(run))
        if label:
            yield Event(start_row / rate, end_row / rate, label, "", 1, 0)
        start_row = end_row


def _recognise_recording(model: Model, recording: Recording) -> list[Event]:
    return recognise_counts(model, conform_recording(recording, model.sensors))


def _get_sample_times(recording: Recording) -> SampleTimes:
    return SampleTimes(recording.start, recording.signals[0].rate, len(recording.signals[0].values))


def _score_random_forest(
    training_set: DataSet, test_set: DataSet, labels: list[str], **options: str
) -> dict[str, float]:
    values, truth = _concatenate_rows(training_set, labels)
    forest = RandomForestClassifier(100, random_state=0, **options).fit(values[truth >= 0], truth[truth >= 0])
    score = StateScore()
    for recording in test_set.recordings:
        predictions = np.array(labels)[forest.predict(recording.signals[0].values)]
        spans = [span for span in recording.spans if span.label in labels]
        score.add_recording(list(_convert_to_events(recording, predictions)), spans, _get_sample_times(recording))
    return score.summarise()


def _find_best_threshold(values: NDArray[np.float32], truth: NDArray[np.bool_]) -> float:
    present = np.isfinite(values)
    precision, recall, thresholds = precision_recall_curve(truth[present], values[present])
    return float(thresholds[np.argmax((precision * recall / (precision + recall + 1e-12))[:-1])])


def _score_single_inputs(
    scores: dict[str, FluentScore], model: Model, training_set: DataSet, test_set: DataSet
) -> None:
    """Add to `scores` the baselines for sleep: each activity, and each channel's best threshold on `training_set`."""
    values, truth = _concatenate_rows(training_set, [SLEEPING])
    channels = training_set.recordings[0].signals[0].channels
    comparisons = [(column, sign) for column in range(len(channels)) for sign in (1, -1)]
    thresholds = [_find_best_threshold(sign * values[:, column], truth == 0) for column, sign in comparisons]
    for recording in test_set.recordings:
        events = _recognise_recording(model, recording)
        events_by_baseline = {
            label: [Event(event.start, event.end, SLEEPING, "", 1, 0) for event in events if event.label == label]
            for label in model.layers[0].labels
        }
        for (column, sign), threshold in zip(comparisons, thresholds, strict=True):
            predictions = np.where(sign * recording.signals[0].values[:, column] >= threshold, SLEEPING, "")
            events_by_baseline[f"{'high' if sign > 0 else 'low'} {channels[column]}"] = list(
                _convert_to_events(recording, predictions)
            )
        for name, baseline_events in events_by_baseline.items():
            scores.setdefault(name, FluentScore([SLEEPING])).add_recording(
                baseline_events, recording.spans, _get_sample_times(recording)
            )


def _report_best_input(name: str, scores: dict[str, FluentScore]) -> Figures:
    best = max(scores, key=lambda baseline: scores[baseline].summarise()["f1"])
    return {name: best, f"{name}_f1": scores[best].summarise()["f1"]}


def _cross_validate_sleep(training_set: DataSet, config: ModelConfig) -> Figures:
    """Repeat the comparison by cross-validation, because four test subjects are too few to be conclusive."""
    rules, baseline_scores = FluentScore([SLEEPING]), dict[str, FluentScore]()
    for fold_training_set, held_out_set in split_dataset(training_set, FOLD_COUNT).iterate_pairs():
        model = train_layers(fold_training_set, config)
        _score_single_inputs(baseline_scores, model, fold_training_set, held_out_set)
        for recording in held_out_set.recordings:
            rules.add_recording(_recognise_recording(model, recording), recording.spans, _get_sample_times(recording))
    return {
        "held_out_sleeping_f1": rules.summarise()["f1"],
        **_report_best_input("held_out_best_single_input", baseline_scores),
    }


def _report_sleep_scores(name: str, model: Model, test_set: DataSet) -> Figures:
    scores, rules = evaluate(model, test_set, clips=False)["sleep"], model.layers[-1].notes["rules"]
    print(*rules, sep="\n")
    return {
        **{f"{name}_{metric}": scores[metric] for metric in ("f1", "precision", "recall")},
        f"{name}_rules": sum("At(sleeping,T)" in line for line in rules),
        f"{name}_image_bytes": len(model.data),
    }


def measure_extrasensory() -> Figures:
    directories = [DATA / "extrasensory" / name for name in ("train", "test")]
    (training_set, config), (test_set, _) = (
        resolve_layer_labels(load_dataset(path), ALL_INPUTS_CONFIG, path) for path in directories
    )
    model = train_layers(training_set, config)
    scores, activity = evaluate(model, test_set, clips=False)["activity"], model.layers[0]
    forest = _score_random_forest(training_set, test_set, list(activity.labels))
    balanced = _score_random_forest(training_set, test_set, list(activity.labels), class_weight="balanced")
    baseline_scores: dict[str, FluentScore] = {}
    _score_single_inputs(baseline_scores, model, training_set, test_set)
    two_channel_model = train_layers(load_dataset(directories[0]), TWO_CHANNEL_CONFIG, data_folder=directories[0])
    return {
        "activities_macro_f1": scores["macro_f1"],
        "activities_accuracy": scores["accuracy"],
        "forest_macro_f1": forest["macro_f1"],
        "forest_accuracy": forest["accuracy"],
        "balanced_forest_macro_f1": balanced["macro_f1"],
        **_report_sleep_scores("sleeping", model, test_set),
        **_report_sleep_scores("sleeping_two_channels", two_channel_model, test_set),
        **_report_best_input("best_single_input", baseline_scores),
        **_cross_validate_sleep(training_set, config),
    }


def measure_sleep() -> Figures:
    """Compare a `crf` with rules that are learned above it, and with rules that are learned without it."""
    training_set, test_set = (load_dataset(DATA / "sleep" / name) for name in ("train", "test"))
    rules = {"method": "rules", "labels": ["asleep"]}
    stacked = train_layers(training_set, {"layers": {"states": {"labels": ["asleep", "awake"]}, "rules": rules}})
    print(*stacked.layers[-1].notes["rules"], sep="\n")
    scores = evaluate(stacked, test_set, clips=False)
    rules_only = train_layers(training_set, {"layers": {"rules": rules}})
    print(*rules_only.layers[-1].notes["rules"], sep="\n")
    return {
        "sleep_crf_f1": scores["states"]["by_label"]["asleep"]["f1"],
        "sleep_rules_above_crf_f1": scores["rules"]["f1"],
        "sleep_rules_only_f1": evaluate(rules_only, select_labels(test_set, ["asleep"]), clips=False)["rules"]["f1"],
    }


def measure_daphnet() -> Figures:
    dataset, total = load_dataset(DATA / "daphnet"), StateScore()
    figures: Figures = {}
    subject_count = len({recording.subject for recording in dataset.recordings})
    for fold_training_set, held_out_set in split_dataset(dataset, subject_count).iterate_pairs():
        model, subject_score = train_layers(fold_training_set, {"layers": {"gait": {"method": "crf"}}}), StateScore()
        for recording in held_out_set.recordings:
            subject_score.add_recording(
                _recognise_recording(model, recording), recording.spans, _get_sample_times(recording)
            )
        total.confusion.update(subject_score.confusion)
        figures[f"daphnet_{held_out_set.recordings[0].subject}"] = ", ".join(
            f"{label} {summary['recall']:.3f} of {summary['samples']}"
            for label, summary in subject_score.summarise_by_label().items()
        )
    scores = total.summarise_by_label()
    return {
        **figures,
        "daphnet_sensitivity": scores["freeze"]["recall"],
        "daphnet_specificity": scores["no_freeze"]["recall"],
    }


def measure_home() -> Figures:
    model = train_home()
    recording = generate_home_recording(TEST_SUBJECT)
    steps = np.concatenate(
        [
            part
            for part in assemble_blocks(model, conform_recording(recording, model.sensors))
            if not isinstance(part, int)
        ]
    )
    cost = measure_cost(model, steps[: round(HOME_SECONDS / model.step)])
    alerts = evaluate(model, DataSet((recording,)), clips=False)["alerts"]["by_label"]
    return {
        **{f"synthetic_{label}_f1": summary["f1"] for label, summary in alerts.items()},
        "synthetic_image_bytes": len(model.data),
        "synthetic_heap_bytes": cost.heap_bytes,
        "synthetic_instructions_per_second": round(cost.mean_step_instructions / model.step),
        "synthetic_worst_step_instructions": cost.max_step_instructions,
    }


def measure() -> Figures:
    return measure_extrasensory() | measure_sleep() | measure_daphnet() | measure_home()
