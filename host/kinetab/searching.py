"""A time-limited search for the best method and settings, within limits on size, delay, false alarms and a board."""

import math
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from pydantic import Field

from kinetab.cost.board_profiles import BoardProfile, get_board_profile
from kinetab.cost.workload import Workload, estimate_workload
from kinetab.data.loading import DatasetLike, load_dataset
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, Message, MessageLike, Parameter
from kinetab.formatting import format_table
from kinetab.model.model import Model
from kinetab.parallel import resolve_job_count, run_tasks
from kinetab.progress import show_progress
from kinetab.scoring.crossval import FoldResult, Trainer, pool_folds, score_fold
from kinetab.scoring.printing import format_main_metrics
from kinetab.scoring.splits import DatasetSplit, split_dataset
from kinetab.scoring.thresholds import ThresholdSweep
from kinetab.training.layer_config import Names, TrainingOptions
from kinetab.training.method_selection import has_gesture_labels
from kinetab.training.registry import get_method, iter_methods
from kinetab.training.trainer import NO_LABELS_MESSAGE, train
from kinetab.validation import validate_parameters

DEFAULT_SECONDS = 300.0
DEFAULT_BOARD = "pico"  # for the load column, if the user names no board
SCORE_TOLERANCE = 0.002  # among scores this close to the best, the smallest model wins
MIN_TIME_FRACTION = 0.7  # a batch starts only if this fraction of its method's previous duration remains
SIZE_FACTORS = (0.5, 2, 0.25, 0.125)  # budgets to try, relative to the size of the default model


class _SearchOptions(TrainingOptions):
    seconds: float = Field(gt=0)
    background: Names
    max_false_alarms: float | None = Field(ge=0)


@dataclass(frozen=True)
class SearchCandidate:
    method: str
    max_bytes: int | None
    settings: Mapping[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        limit = [f"max-bytes={self.max_bytes}"] if self.max_bytes else []
        return " ".join([self.method, *(f"{name}={value}" for name, value in self.settings.items()), *limit])


@dataclass(frozen=True)
class SearchTrial:
    """A candidate's cross-validated scores, and its model trained on the whole data set."""

    candidate: SearchCandidate
    model: Model | None = None
    scores: Mapping[str, Any] = field(default_factory=dict)
    workload: Workload | None = None
    limit_violation: MessageLike | None = None  # the limit that the model exceeds, or the error in training it
    retry_candidate: SearchCandidate | None = None  # one with a higher `min_score` that should meet `max_false_alarms`

    @property
    def score(self) -> float:
        """F1 for gestures. For states, the mean of accuracy and macro F1, so that rare labels count."""
        if not self.scores:
            return -1.0
        if "f1" in self.scores:
            return float(self.scores["f1"])
        return float(self.scores["accuracy"] + self.scores["macro_f1"]) / 2

    @property
    def image_bytes(self) -> float:
        return len(self.model.data) if self.model else math.inf


@dataclass(frozen=True)
class SearchResult:
    trials: Sequence[SearchTrial]
    split: DatasetSplit
    board: BoardProfile | None
    untried_count: int
    interrupted: bool = False

    @property
    def best_trial(self) -> SearchTrial | None:
        valid_trials = [trial for trial in self.trials if trial.limit_violation is None]
        best_score = max((trial.score for trial in valid_trials), default=0)
        tied_trials = [trial for trial in valid_trials if trial.score >= best_score - SCORE_TOLERANCE]
        return min(tied_trials, key=lambda trial: trial.image_bytes, default=None)

    @property
    def model(self) -> Model:
        """The model of the best candidate, trained on the whole data set."""
        if self.best_trial is None or self.best_trial.model is None:
            nearest = max(self.trials, key=lambda trial: trial.score)
            raise KinetabError(
                t"no candidate meets the limits ({nearest.candidate}: {nearest.limit_violation}); "
                t"relax that limit, or raise {Parameter('seconds')}"
            )
        return self.best_trial.model

    def lines(self) -> Iterator[str]:
        """Yield the lines of `format_report` as text."""
        return (str(Message(line)) for line in self.format_report())

    def format_report(self) -> Iterator[MessageLike]:
        """Yield a table of each candidate's scores and cost, smallest model first, and notes on the search."""
        board = self.board or get_board_profile(DEFAULT_BOARD)
        yield f"Validated by {self.split.by}, {len(self.split.folds)} folds; load estimated for the {board.name}"
        yield from self._format_table(board)
        yield from (t"x {trial.candidate}: {trial.limit_violation}" for trial in self.trials if trial.limit_violation)
        if self.interrupted:
            yield "The search was interrupted, so this is the best of the candidates that had finished."
        elif self.untried_count:
            yield t"Time ran out with {self.untried_count} more to try; raise {Parameter('seconds')} to try them."
        yield "The best of many scores is optimistic: confirm it on recordings that the search has not seen."
        if self.split.caveat:
            yield self.split.caveat

    def _format_table(self, board: BoardProfile) -> Iterator[str]:
        rows, metrics, best_smaller_score = [], {}, -1.0
        for trial in sorted(self.trials, key=lambda trial: (trial.image_bytes, -trial.score)):
            if not (trial.model and trial.workload):
                continue
            if trial.limit_violation:
                marker = "x"
            else:
                marker = "*" if trial is self.best_trial else "+" if trial.score > best_smaller_score else " "
                best_smaller_score = max(best_smaller_score, trial.score)
            metrics = format_main_metrics(trial.scores)
            load = board.estimate_load(trial.workload.estimate_instructions_per_second(board.build))
            costs = [trial.image_bytes, trial.model.ram_bytes, f"{load:.2%}"]
            rows.append([f"{marker} {trial.candidate}", *metrics.values(), *costs])
        if rows:
            table = format_table(["  candidate", *metrics, "bytes", "RAM", "load"], rows)
            yield from ["", *table, "", "* chosen   + better than every smaller model   x exceeds a limit"]


def _call_or_return_error[ResultT](function: Callable[..., ResultT], *arguments: Any) -> ResultT | KinetabError:
    """Return a `KinetabError` instead of raising it, so that it excludes one candidate and the search continues."""
    try:
        return function(*arguments)
    except KinetabError as error:
        return error


def _train_on_all_recordings(trainer: Trainer, dataset: DataSet) -> tuple[Model, Workload]:
    model = trainer(dataset)
    return model, estimate_workload(model, dataset)


def _interleave_candidates(*queues: Sequence[SearchCandidate]) -> list[SearchCandidate]:
    return [candidate for candidate in chain.from_iterable(zip_longest(*queues)) if candidate]


def _generate_next_candidates(default_trial: SearchTrial) -> list[SearchCandidate]:
    """Return the candidates that follow a method's defaults: other sizes, alternating with its `search_settings`."""
    default = default_trial.candidate
    other_settings = [
        replace(default, settings={**settings, **default.settings})
        for settings in get_method(default.method).search_settings
    ]
    other_sizes = [
        replace(default, max_bytes=int(round(default_trial.image_bytes * factor, -2)))
        for factor in SIZE_FACTORS
        if default_trial.model and (factor < 1 or default.max_bytes is None)
    ]
    candidates: list[SearchCandidate] = []
    for candidate in _interleave_candidates(other_sizes, other_settings):
        if candidate not in (default, *candidates) and candidate.max_bytes != 0:
            candidates.append(candidate)
    return candidates


def _plan_next_candidates(default_trials: Sequence[SearchTrial]) -> list[SearchCandidate]:
    """Interleave the methods' next candidates. The best method so far gets two for each one of the others."""
    best_queue, *other_queues = map(_generate_next_candidates, sorted(default_trials, key=lambda trial: -trial.score))
    return _interleave_candidates(best_queue[::2], best_queue[1::2], *other_queues)


@dataclass
class _SearchRunner:
    dataset: DataSet
    split: DatasetSplit
    options: _SearchOptions
    board: BoardProfile | None
    job_count: int
    deadline: float
    report_progress: Callable[[], None]
    trials: list[SearchTrial] = field(default_factory=list)
    seconds_per_batch: dict[str, float] = field(default_factory=dict)  # by method

    def run_candidates(self, queue: Sequence[SearchCandidate]) -> None:
        """Try the candidates that fit in the remaining time, in batches that keep all workers busy."""
        batch_size = max(1, self.job_count // (len(self.split.folds) + 1))
        while queue := [candidate for candidate in queue if self._has_time_for(candidate)]:
            batch, start_time = queue[:batch_size], time.monotonic()
            try:
                self._run_batch(batch)
            except TimeoutError:
                return
            retries = [trial.retry_candidate for trial in self.trials[-len(batch) :] if trial.retry_candidate]
            queue = retries + queue[batch_size:]
            self.seconds_per_batch |= {candidate.method: time.monotonic() - start_time for candidate in batch}

    def _get_remaining_seconds(self) -> float | None:
        """Return None, for no limit, until one model exists, so that a search always has a result."""
        return self.deadline - time.monotonic() if any(trial.model for trial in self.trials) else None

    def _has_time_for(self, candidate: SearchCandidate) -> bool:
        remaining_seconds = self._get_remaining_seconds()
        required_seconds = MIN_TIME_FRACTION * self.seconds_per_batch.get(candidate.method, 0)
        return remaining_seconds is None or remaining_seconds > required_seconds

    def _create_tasks(self, candidate: SearchCandidate) -> Iterator[partial[Any]]:
        """Yield a task that trains on the whole data set, then one task for each fold."""
        keywords = {name: getattr(self.options, name) for name in ("background", "max_delay", "seed")}
        trainer = partial(
            train, method=candidate.method, max_bytes=candidate.max_bytes, **keywords, **candidate.settings
        )
        yield partial(_call_or_return_error, _train_on_all_recordings, trainer, self.dataset)
        for training_set, held_out_set in self.split.iterate_pairs():
            yield partial(_call_or_return_error, score_fold, trainer, training_set, held_out_set, False)

    def _run_batch(self, batch: Sequence[SearchCandidate]) -> None:
        tasks = [task for candidate in batch for task in self._create_tasks(candidate)]
        pending_candidates, results = list(batch), []
        with closing(run_tasks(tasks, self.job_count, self._get_remaining_seconds())) as task_results:
            for result in task_results:
                results.append(result)
                if len(results) == 1 + len(self.split.folds):
                    self.trials.append(self._create_trial(pending_candidates.pop(0), results))
                    results = []
                if pending_candidates and (self._get_remaining_seconds() or 0) < 0:
                    raise TimeoutError
                self.report_progress()

    def _create_trial(self, candidate: SearchCandidate, results: Sequence[Any]) -> SearchTrial:
        """Create a trial from the results of `_create_tasks`, and check it against the limits."""
        if errors := [result for result in results if isinstance(result, KinetabError)]:
            return SearchTrial(candidate, limit_violation=errors[0].message)
        (model, workload), *folds = results
        (scores,) = pool_folds(folds).values()
        max_false_alarms, max_delay = self.options.max_false_alarms, self.options.max_delay
        violation: MessageLike | None = None
        retry_candidate = None
        if self.board:
            instructions_per_second = workload.estimate_instructions_per_second(self.board.build)
            violation = self.board.find_limit_violation(model, instructions_per_second)
        if max_false_alarms is not None and scores["false_alarms_per_hour"] > max_false_alarms:
            retry_candidate = None if violation else self._find_stricter_candidate(candidate, folds, max_false_alarms)
            limit = Parameter("max_false_alarms", max_false_alarms)
            violation = Message(t"{scores['false_alarms_per_hour']:.1f} false alarms per hour exceed {limit}")
        if max_delay is not None and (scores.get("median_delay") or 0) > float(max_delay):
            limit = Parameter("max_delay", float(max_delay))
            violation = Message(t"a median delay of {scores['median_delay']:.2f} s exceeds {limit}")
        return SearchTrial(candidate, model, scores, workload, violation, retry_candidate)

    def _find_stricter_candidate(
        self, candidate: SearchCandidate, folds: Sequence[FoldResult], max_false_alarms: float
    ) -> SearchCandidate | None:
        """Return `candidate` with the lowest `min_score` at which its held-out events meet `max_false_alarms`."""
        if "min_score" not in get_method(candidate.method).settings_type.model_fields:
            return None
        labels = [label for label in self.dataset.labels if label not in self.options.background]
        recordings = [recording for fold in self.split.folds for recording in fold]
        sweep = ThresholdSweep(labels, recordings, [events for fold in folds for events in fold.events])
        lowest_percent = round(100 * candidate.settings.get("min_score", 0)) + 1
        min_score = sweep.find_lowest_min_score(
            max_false_alarms, [percent / 100 for percent in range(lowest_percent, 100)]
        )
        return (
            None if min_score is None else replace(candidate, settings={**candidate.settings, "min_score": min_score})
        )


def _select_methods(
    dataset: DataSet, method: str | None, options: _SearchOptions, settings: Mapping[str, Any]
) -> list[str]:
    """Return the names of the methods that compete."""
    limits_false_alarms = options.max_false_alarms is not None
    if method is not None:
        get_method(method).parse_settings(settings)
        if limits_false_alarms and get_method(method).kind != "gestures":
            raise KinetabError(t"{Parameter('max_false_alarms')} is for gesture methods, and {method} learns states")
        return [method]
    is_gestures = limits_false_alarms or len(dataset.labels) == 1 or has_gesture_labels(dataset, options.background)
    kind = "gestures" if is_gestures else "states"
    methods = [spec.name for spec in iter_methods() if spec.kind == kind and spec.accepts_settings(settings)]
    if not methods:
        names = ", ".join(settings)
        raise KinetabError(t"no {kind} method accepts the given {names}; select a method with {Parameter('method')}")
    return methods


def search(
    dataset: DatasetLike,
    method: str | None = None,
    *,
    seconds: float = DEFAULT_SECONDS,
    background: Sequence[str] = (),
    max_bytes: int | None = None,
    max_delay: float | None = None,
    max_false_alarms: float | None = None,
    board: str | None = None,
    folds: int = 3,
    jobs: int | None = None,
    seed: int = 0,
    **settings: Any,
) -> SearchResult:
    """Cross-validate methods, settings and sizes for about `seconds`. The result's `model` is the best one.

    Without `method`, the gesture methods compete if there are `background` labels, `max_false_alarms` (per hour), a
    single label, or labels that are plainly gestures. Otherwise the states methods compete.
    The given `settings` stay fixed. After a `KeyboardInterrupt`, the result has the candidates that were finished.
    """
    limits = {"max_bytes": max_bytes, "max_delay": max_delay, "max_false_alarms": max_false_alarms}
    options = validate_parameters(
        _SearchOptions, {**limits, "seconds": seconds, "background": background, "seed": seed}
    )
    reported_time = time.monotonic()
    deadline = reported_time + options.seconds
    dataset = load_dataset(dataset)
    if not dataset.labels:
        raise KinetabError(NO_LABELS_MESSAGE)
    settings = {name: value for name, value in settings.items() if value is not None}
    methods = _select_methods(dataset, method, options, settings)
    defaults = [SearchCandidate(name, options.max_bytes, settings) for name in methods]
    profile = get_board_profile(board) if board else None
    split = split_dataset(dataset, folds)
    with show_progress("Searching", options.seconds) as advance:

        def report_progress() -> None:
            nonlocal reported_time
            previous_time, reported_time = reported_time, time.monotonic()
            advance(reported_time - previous_time)

        runner = _SearchRunner(dataset, split, options, profile, resolve_job_count(jobs), deadline, report_progress)
        try:
            runner.run_candidates(defaults)
            queue = _plan_next_candidates([trial for trial in runner.trials if trial.candidate in defaults])
            runner.run_candidates(queue)
        except KeyboardInterrupt:
            if not any(trial.model for trial in runner.trials):
                raise
            return SearchResult(runner.trials, split, profile, untried_count=0, interrupted=True)
    if not any(trial.model for trial in runner.trials):
        raise KinetabError(t"{runner.trials[0].limit_violation}")
    planned_count = len(defaults) + len(queue) + sum(trial.retry_candidate is not None for trial in runner.trials)
    return SearchResult(runner.trials, split, profile, planned_count - len(runner.trials))
