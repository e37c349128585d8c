"""Cross-validation: each fold is scored with a model compiled from the other folds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from kinetab.data.inspection.integrity import check_dataset
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet
from kinetab.formatting import format_names, format_table
from kinetab.model.model import Model
from kinetab.parallel import resolve_job_count, run_tasks
from kinetab.progress import show_progress
from kinetab.scoring.layers import LayerScore, ModelScores, pool_scores, score_recording
from kinetab.scoring.printing import format_main_metrics
from kinetab.scoring.splits import split_dataset
from kinetab.streaming.events import Event
from kinetab.training.trainer import train

type Trainer = Callable[[DataSet], Model]


class FoldResult(NamedTuple):
    layers: list[LayerScore]
    events: list[list[Event]]  # by held-out recording


def score_fold(trainer: Trainer, training: DataSet, held_out: DataSet, clips: bool) -> FoldResult:
    background = trainer.keywords.get("background", ()) if isinstance(trainer, partial) else ()
    if any(label in held_out.labels and label not in training.labels for label in background):
        options: Any = {"background": [label for label in background if label in training.labels]}
        trainer = partial(trainer, **options)
    model = trainer(training)
    layers = [replace(layer, stages=(), notes={}) for layer in model.layers]
    if len(layers) == 1:  # a gesture that occurs only in the held-out fold counts as missed, not as background
        unseen_labels = [label for label in held_out.labels if label not in (*training.labels, *background)]
        layers = [replace(layers[0], labels=(*layers[0].labels, *unseen_labels))]
    totals = [LayerScore(layer) for layer in layers]
    return FoldResult(totals, [score_recording(model, recording, totals, clips) for recording in held_out.recordings])


def pool_folds(folds: Sequence[FoldResult]) -> ModelScores:
    pooled = {}
    for scores in zip(*(fold.layers for fold in folds), strict=True):
        labels = tuple(sorted({label for score in scores for label in score.layer.labels}))
        pooled[scores[0].layer.name] = pool_scores(replace(scores[0].layer, labels=labels), scores).summarise()
    return pooled


def cross_validate(
    dataset: DatasetLike, method: str | Trainer = "crf", *, folds: int = 5, jobs: int | None = None, **options: Any
) -> dict[str, Any]:
    """Train and score once per fold. `method` and `options` are those of `train`; `method` may also be a function.

    The result has these keys: `layers`, the scores of all folds pooled, in the form that `evaluate` returns; `folds`,
    each with its `held_out` names and `layers`; `by`, which is "subject", "recording" or "time"; and `caveat`, which
    says why the scores may be optimistic, or is None.
    """
    trainer = partial(train, method=method, **options) if isinstance(method, str) else method
    dataset = load_dataset(dataset)
    if isinstance(method, str):  # some findings, such as one recording under two subjects, do not show in any fold
        dataset = check_dataset(dataset, ignore=options.get("ignore"))
    split = split_dataset(dataset, folds)
    tasks = [partial(score_fold, trainer, training, held_out, True) for training, held_out in split.iterate_pairs()]
    results = []
    with show_progress("Cross-validating", len(tasks)) as advance:
        for result in run_tasks(tasks, resolve_job_count(jobs)):
            results.append(result)
            advance(1)
    fold_summaries = [
        {
            "held_out": sorted({(split.by == "subject" and recording.subject) or recording.name for recording in fold}),
            "layers": pool_folds([result]),
        }
        for fold, result in zip(split.folds, results, strict=True)
    ]
    return {"by": split.by, "caveat": split.caveat, "layers": pool_folds(results), "folds": fold_summaries}


def format_validation(result: Mapping[str, Any]) -> Iterator[str]:
    """Yield the result of `cross_validate` as one table per layer."""
    yield f"Cross-validation by {result['by']}, {len(result['folds'])} folds"
    for layer_name, summary in result["layers"].items():
        rows = []
        for fold in result["folds"]:
            names = format_names(fold["held_out"], 3 if len(fold["held_out"][0]) < 12 else 1)
            rows.append([names, *format_main_metrics(fold["layers"][layer_name]).values()])
        metrics = format_main_metrics(summary)
        yield ""
        yield from format_table([f"{layer_name}: held out", *metrics], [*rows, ["all", *metrics.values()]])
    if result["caveat"]:
        yield ""
        yield result["caveat"]
