"""One run of boosting within a byte budget. Any prefix of its rounds can be compiled into a layer."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.chain import build_chain_stage
from kinetab.compile.stumps import MAX_FEATURES, StepFunction, UnknownRule, build_stumps_stage
from kinetab.contract import FULL_SCALE, MISSING
from kinetab.learn.crf.bins import BIN_COUNT
from kinetab.learn.crf.boosting import boost_stumps, estimate_log_transitions
from kinetab.learn.crf.factor_graph import RealArray
from kinetab.learn.crf.likelihood import OBJECTIVE_BUILDERS, StumpFeatures, minimise_objective
from kinetab.learn.crf.novelty import OUT_OF_BOUNDS_SCORE
from kinetab.learn.crf.stumps import Stump, StumpSearch, merge_stumps
from kinetab.learn.crf.veb import boost_chain, build_chain_graph
from kinetab.model.layers import Layer, Stage
from kinetab.training.states.counting import attach_counter
from kinetab.training.states.range_checks import RangeCheck
from kinetab.training.states.training_set import StateTrainingSet
from kinetab.training.task import LayerTask

UNKNOWN_LABEL = "unknown"
BYTES_PER_FEATURE = 190  # of the budget, which keeps the board's work proportional to the budget
MIN_FEATURES = 8
REFIT_VARIANCE = 0.01  # a strong prior, as there are hundreds of stumps and neighbouring frames are correlated
REFIT_ITERATIONS = 40
# VEB starts from plain boosting. From zero, the neighbours' evidence hides most errors and too few stumps are added.
WARM_START_FRACTION = 0.7  # of the rounds and of the budget
MIN_UNKNOWN_MARGIN = 4.0  # nats


class CompiledScorer(NamedTuple):
    stages: list[Stage]  # the front ends, `windows` and `stumps`
    scale: float  # counts per nat
    features: list[int]  # indices of the candidate features that it uses


@dataclass(frozen=True)
class DecodingConfig:
    """The settings that are selected on out-of-fold scores. All are in nats."""

    switch_cost: float = 1.0  # the median cost of a change of label, relative to keeping it
    hysteresis: float = 0.0
    unknown_bias: float = 0.0  # added to the score of the novel class


def get_default_max_bytes(label_count: int) -> int:
    return 8000 if label_count <= 12 else max(16000, 4 * label_count**2 + 8000)


class BoostingRun:
    """Trains on `training_set` without the frames of `held_out_fold`, or on all frames if that is None."""

    def __init__(
        self,
        task: LayerTask,
        training_set: StateTrainingSet,
        trainer: str,
        held_out_fold: int | None = None,
        range_checks: Sequence[RangeCheck] = (),
    ) -> None:
        self.task = task
        self.training_set = training_set
        self.trainer = trainer
        self.held_out_fold = held_out_fold
        self.range_checks = range_checks
        self.counter: Stage | None = None  # a `repetitions` stage, which counts towards the budget
        self.frames = training_set.frames if held_out_fold is None else training_set.exclude_fold(held_out_fold)
        self.trained_classes = np.flatnonzero(np.bincount(self.frames.labels))
        self.has_novel_class = self.frames.class_count > len(task.labels)
        has_unknown = self.has_novel_class or range_checks
        self.labels = tuple(dict.fromkeys([*task.labels, UNKNOWN_LABEL])) if has_unknown else task.labels
        self.max_bytes = task.max_bytes or get_default_max_bytes(len(task.labels))
        self.stumps: list[Stump] = []  # one per round
        self.biases: RealArray = self.frames.compute_log_prior()
        self.transitions: RealArray = estimate_log_transitions(
            (sequence.labels for sequence in training_set.sequences), len(task.labels)
        )
        self.extra_notes: dict[str, str] = {}
        self._bin_weights: dict[int, NDArray[np.number]] = {}  # a cache, by feature

    def create_search(self) -> StumpSearch:
        max_features = int(np.clip(self.max_bytes // BYTES_PER_FEATURE, MIN_FEATURES, MAX_FEATURES))
        return StumpSearch(self.frames, max_features, np.random.default_rng(self.task.seed))

    def add_rounds(self, max_rounds: int, learning_rate: float, advance_progress: Callable[[float], None]) -> None:
        """Boost until the layer fills `max_bytes` or has `max_rounds` rounds."""
        search = self.create_search()
        fraction = WARM_START_FRACTION if self.trainer == "veb" else 1
        stumps = boost_stumps(search, learning_rate)
        self._add_stumps(stumps, math.ceil(fraction * max_rounds), fraction * self.max_bytes, advance_progress)
        if self.trainer == "veb":
            stumps = (stump for stump, _ in boost_chain(search, list(self.stumps)))
            self._add_stumps(stumps, max_rounds, self.max_bytes, advance_progress)
        if self.compute_size(len(self.stumps)) > self.max_bytes:
            self.trim_rounds()

    def trim_rounds(self) -> None:
        """Remove the last rounds until the layer fits `max_bytes`."""
        # Few rounds are too many, so the search gallops back from the end.
        step = 8
        while step < len(self.stumps) and self.compute_size(len(self.stumps) - step) > self.max_bytes:
            step *= 2
        round_counts = range(max(1, len(self.stumps) - step), len(self.stumps) + 1)
        index = bisect_right(round_counts, self.max_bytes, key=self.compute_size)
        # Only the final run knows the size to report, so a run on a fold keeps one round instead of failing.
        if not index and self.held_out_fold is None:
            raise self.task.create_size_error(self.compute_size(1))
        del self.stumps[round_counts[max(index - 1, 0)] :]

    def refit_scores(self, round_count: int) -> None:
        """Keep the thresholds of the first rounds, and refit all scores and transitions by the trainer's objective."""
        graph = build_chain_graph(self.frames)
        features = StumpFeatures(self.stumps[:round_count], self.frames.bins)
        objective = OBJECTIVE_BUILDERS[self.trainer](graph, self.frames.labels)
        [weights], [self.transitions] = minimise_objective(
            objective, graph, [features.design], REFIT_VARIANCE, REFIT_ITERATIONS
        )
        self.stumps, self.biases = features.to_stumps(weights), weights[-1]

    def compute_size(self, round_count: int) -> int:
        return self.task.compute_image_size(self.build_layer(round_count, DecodingConfig()))

    def build_scorer(self, round_count: int, decoding: DecodingConfig | None = None) -> CompiledScorer:
        decoding = decoding or DecodingConfig()
        tables = merge_stumps(self.stumps[:round_count], self.frames.class_count)
        checked_features = [check.feature for check in self.range_checks]
        stages, columns = self.training_set.candidates.build_stages(tables, checked_features)
        means = [self._compute_mean_scores(feature, table) for feature, table in tables.items()]
        step_functions = [
            self._build_step_function(feature, column, table, mean)
            for (feature, table), column, mean in zip(tables.items(), columns, means, strict=False)
        ]
        biases = self.biases + np.sum(means, axis=0)
        biases[len(self.task.labels) :] += decoding.unknown_bias
        rule = self._build_unknown_rule(columns[len(tables) :], decoding) if self.range_checks else None
        stumps_stage, scale = build_stumps_stage(biases, step_functions, rule)
        return CompiledScorer([*stages, stumps_stage], scale, list(tables))

    def build_decoder(self, state_count: int, scale: float, decoding: DecodingConfig) -> Stage:
        """Return a decoder whose median switch cost is that of `decoding`. A state after the labels is "unknown"."""
        label_count = len(self.transitions)
        is_switch = ~np.eye(label_count, dtype=bool)
        costs = np.diag(self.transitions)[:, None] - self.transitions
        median_cost = float(np.median(costs[is_switch])) if label_count > 1 else 1.0
        if self.trainer in OBJECTIVE_BUILDERS:  # fitted together with the scores, so their unit must not change
            transitions = self.transitions - (decoding.switch_cost - median_cost) * is_switch
        else:
            transitions = self.transitions * decoding.switch_cost / max(median_cost, 1)
        if state_count > label_count:
            stay_score = np.median(np.diag(transitions))
            transitions = np.pad(transitions, (0, 1), constant_values=stay_score - decoding.switch_cost)
            transitions[-1, -1] = stay_score
        timing = self.training_set.timing
        return build_chain_stage(
            np.zeros(state_count), transitions, scale, timing.lag, timing.look_ahead, hysteresis=decoding.hysteresis
        )

    def build_layer(self, round_count: int, decoding: DecodingConfig) -> Layer:
        candidates = self.training_set.candidates
        scorer = self.build_scorer(round_count, decoding)
        reasons = [*map(candidates.describe_feature, scorer.features)]
        for check in self.range_checks:
            name = check.feature.format_expression(candidates.column_names, float(candidates.period))
            reasons.append(f"range of {name}")
        notes: dict[str, Any] = {"method": "crf", "trainer": self.trainer, "reasons": reasons, **self.extra_notes}
        if len(self.task.sensor_indices) > 1:
            notes["fronts"] = [*map(candidates.get_front_end_index, scorer.features)]
            notes["fronts"] += [check.front_end_index for check in self.range_checks]
        stages = (*scorer.stages, self.build_decoder(len(self.labels), scorer.scale, decoding))
        layer = Layer(self.task.name, "states", self.labels, candidates.period, stages, notes)
        return layer if self.counter is None else attach_counter(layer, self.counter)

    def _add_stumps(
        self, stumps: Iterator[Stump], max_rounds: int, max_bytes: float, advance_progress: Callable[[float], None]
    ) -> None:
        size = self.compute_size(len(self.stumps)) if self.stumps else 0
        while size <= max_bytes and len(self.stumps) < max_rounds:
            # Computing the size takes longer than a round, so each batch has as many rounds as are likely to fit.
            batch_size = max(32, int(max_bytes - size) // (2 * len(self.labels) + 10))
            batch = list(islice(stumps, min(batch_size, max_rounds - len(self.stumps))))
            if not batch:
                break
            self.stumps += batch
            previous_size, size = size, self.compute_size(len(self.stumps))
            advance_progress((size - previous_size) / self.max_bytes)

    def _build_unknown_rule(self, columns: list[int], decoding: DecodingConfig) -> UnknownRule:
        unknown_class = self.labels.index(UNKNOWN_LABEL)
        limits = {}
        for column, check in zip(columns, self.range_checks, strict=True):
            limits[column] = np.vstack([check.limits, [MISSING, FULL_SCALE]])[: self.frames.class_count]
        # With this margin, about four consecutive frames outside the limits outweigh entering and leaving "unknown".
        return UnknownRule(unknown_class, max(MIN_UNKNOWN_MARGIN, decoding.switch_cost / 2), limits)

    def _compute_mean_scores(self, feature: int, table: NDArray[np.float32]) -> RealArray:
        """Return the scores to move from `table` into the biases, so that a missing value favours no class."""
        if feature not in self._bin_weights:
            self._bin_weights[feature] = np.bincount(self.frames.bins[feature], self.frames.weights, BIN_COUNT)
        weights = self._bin_weights[feature]
        # If the feature was often missing in training, boosting has already fitted the model to a score of 0 for that.
        is_rarely_missing = weights[0] < 0.01 * weights.sum()
        return np.asarray(weights @ table / weights.sum() * is_rarely_missing)

    def _build_step_function(
        self, feature: int, column: int, table: NDArray[np.float32], mean: RealArray
    ) -> StepFunction:
        cuts = np.flatnonzero((table[2:] != table[1:-1]).any(axis=1)) + 1
        thresholds, scores = self.training_set.bin_edges[feature, cuts], table[np.append(1, cuts + 1)] - mean
        if self.training_set.feature_bounds is not None:
            low, high = self.training_set.feature_bounds[feature]
            thresholds, scores = np.r_[low, thresholds, high], np.vstack([scores[0], scores, scores[-1]])
            scores[[0, -1], -1] += OUT_OF_BOUNDS_SCORE
        return StepFunction(column, thresholds, scores)
