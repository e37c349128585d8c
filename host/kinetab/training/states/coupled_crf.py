"""Two `crf` layers as coupled chains, trained jointly by VEB and decoded jointly over pairs of labels."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple, override

import numpy as np

from kinetab.compile.chain import build_chain_stage, build_coupled_stage, combine_transitions, compute_common_scale
from kinetab.compile.stumps import get_stump_biases
from kinetab.contract import MISSING, UNLABELLED
from kinetab.errors import KinetabError
from kinetab.learn.crf.factor_graph import EdgeSet, FactorGraph, RealArray, build_chain_pairs
from kinetab.learn.crf.stumps import Stump
from kinetab.learn.crf.veb import KindStump, VirtualEvidenceBooster
from kinetab.model.layers import Layer, Stage
from kinetab.progress import show_progress
from kinetab.training.states.boosting_run import BoostingRun, DecodingConfig
from kinetab.training.states.coupled_training_set import build_coupled_training_sets, merge_tasks
from kinetab.training.states.decoding import compute_frame_quality, decode_frames
from kinetab.training.states.timing import plan_timing
from kinetab.training.states.training_set import VALIDATION_FOLD, StateTrainingSet
from kinetab.training.states.validation import compute_scores, select_smoothed_maximum
from kinetab.training.task import LayerTask

MAX_LABEL_PAIRS = 64  # the decoder's table takes 2 * pairs**2 bytes
MAX_ROUNDS = 450  # for both layers together; a round takes five times as long as for a single chain
TABLE_INTERVAL = 10  # shorter than for a single chain, because three tables compete
MIN_ROUNDS = 5 * TABLE_INTERVAL
SWEEP_COUNT = 2  # of undamped belief propagation, which suffices for chains of CHAIN_LENGTH frames
CHAIN_LENGTH = 12  # consecutive frames per training chain
# Overlapping windows count the same evidence several times, so keeping a label gets one of these bonuses, in nats.
STAY_BONUSES = (0, 1, 2, 4, 6, 9, 12, 16, 24)
DEFAULT_BONUS_INDEX = 5
DEFAULT_BONUS = STAY_BONUSES[DEFAULT_BONUS_INDEX]
STUMP_OVERHEAD_BYTES = 40  # more than a stump usually adds to the image, apart from its scores


class _Checkpoint(NamedTuple):
    """The state of a coupled run after one round."""

    stump_counts: list[int]  # per layer
    tables: list[RealArray]  # the transitions of each layer, then the coupling

    @property
    def coupling(self) -> RealArray:
        return self.tables[2]

    def build_transitions(self, first_bonus: float, second_bonus: float) -> RealArray:
        first, second, coupling = self.tables
        return combine_transitions(
            first + first_bonus * np.eye(len(first)), second + second_bonus * np.eye(len(second)), coupling
        )


class _CoupledLayerRun(BoostingRun):
    """One layer of a coupled run. `last_stage` starts as a placeholder of the final size, so the layer can be sized."""

    def __init__(
        self, task: LayerTask, training_set: StateTrainingSet, held_out_fold: int | None, last_stage: Stage
    ) -> None:
        super().__init__(task, training_set, "veb", held_out_fold)
        self.last_stage = last_stage
        self.max_bytes += 0 if task.max_bytes else last_stage.size_bytes
        self._next_size_check = 1

    @override
    def build_decoder(self, state_count: int, scale: float, decoding: DecodingConfig) -> Stage:
        return self.last_stage

    def append_stump(self, stump: Stump) -> bool:
        """Append a stump, and return whether the budget allows more."""
        self.stumps.append(stump)
        # Computing the size takes longer than a round, so it is done only once the budget could be exhausted.
        if len(self.stumps) >= self._next_size_check:
            free_bytes = self.max_bytes - self.compute_size(len(self.stumps))
            self._next_size_check += max(1, free_bytes // (STUMP_OVERHEAD_BYTES + 2 * len(self.labels)))
            if free_bytes < 0:
                self.trim_rounds()
                return False
        return True


class _CoupledRun:
    """One run of VEB on both chains, with a checkpoint after every round."""

    def __init__(
        self, tasks: Sequence[LayerTask], training_sets: Sequence[StateTrainingSet], held_out_fold: int | None = None
    ) -> None:
        self.timing = training_sets[0].timing
        class_counts = [len(task.labels) for task in tasks]
        coupling, missing_scores = np.zeros(class_counts), [np.zeros(sum(class_counts), np.int16)]
        placeholder = build_coupled_stage(coupling, np.zeros((coupling.size,) * 2), [1, 1], missing_scores, 0)
        self.layer_runs = [
            _CoupledLayerRun(task, training_set, held_out_fold, last_stage)
            for task, training_set, last_stage in zip(tasks, training_sets, (Stage("relay"), placeholder), strict=True)
        ]
        for run, partner in zip(self.layer_runs, tasks[::-1], strict=True):
            run.extra_notes["coupled_with"] = partner.name
        self.checkpoints: list[_Checkpoint] = []

        starts = self.layer_runs[0].frames.starts
        consecutive, simultaneous = build_chain_pairs(starts), np.arange(len(starts)).repeat(2).reshape(-1, 2)
        edge_sets = [EdgeSet(0, 0, consecutive), EdgeSet(1, 1, consecutive), EdgeSet(0, 1, simultaneous)]
        graph = FactorGraph([len(starts)] * 2, class_counts, edge_sets)
        searches = [run.create_search() for run in self.layer_runs]
        self._booster = VirtualEvidenceBooster(graph, searches, TABLE_INTERVAL, SWEEP_COUNT, damping=0)

    def add_rounds(self, max_rounds: int, advance_progress: Callable[[float], None]) -> None:
        booster = self._booster
        for kind, run in enumerate(self.layer_runs):  # a layer needs one feature, even if none is useful
            run.append_stump(booster.create_zero_stump(kind))
        self.checkpoints.append(_Checkpoint([1, 1], booster.tables))
        for learner in islice(booster, max_rounds):
            if isinstance(learner, KindStump):
                kind, stump = learner
                if not self.layer_runs[kind].append_stump(stump):
                    booster.active_kinds.remove(kind)
            self.checkpoints.append(_Checkpoint([len(run.stumps) for run in self.layer_runs], booster.tables))
            advance_progress(1 / max_rounds)

    def build_layers(self, first_bonus: float, second_bonus: float) -> list[Layer]:
        scorers = [run.build_scorer(len(run.stumps)) for run in self.layer_runs]
        self.layer_runs[1].last_stage = build_coupled_stage(
            self.checkpoints[-1].coupling,
            self.checkpoints[-1].build_transitions(first_bonus, second_bonus),
            [scorer.scale for scorer in scorers],
            [get_stump_biases(scorer.stages[-1]) for scorer in scorers],
            self.timing.lag,
            self.timing.look_ahead,
        )
        return [run.build_layer(len(run.stumps), DecodingConfig()) for run in self.layer_runs]


class _CoupledValidationScores:
    """The scores of label pairs that the first `round_count` rounds of `run` give to the validation fold."""

    def __init__(self, run: _CoupledRun, round_count: int) -> None:
        self.round_count = round_count
        self._timing = run.timing
        self._checkpoint = run.checkpoints[round_count]
        scorers = [
            layer_run.build_scorer(min(stump_count, len(layer_run.stumps)))
            for layer_run, stump_count in zip(run.layer_runs, self._checkpoint.stump_counts, strict=True)
        ]
        held_out = [
            [sequence for sequence in layer_run.training_set.sequences if (sequence.folds == VALIDATION_FOLD).any()]
            for layer_run in run.layer_runs
        ]
        self._truths = [[sequence.get_fold_labels(VALIDATION_FOLD) for sequence in each] for each in held_out]
        self._scale, _ = compute_common_scale([scorer.scale for scorer in scorers])
        self._scores = []
        for sequences in zip(*held_out, strict=True):
            layer_scores = [*map(compute_scores, scorers, sequences, strict=True)]
            is_missing = [scores[:, :1] == MISSING for scores in layer_scores]
            first, second = (
                np.where(mask, get_stump_biases(scorer.stages[-1]), scores) * (self._scale / scorer.scale)
                for mask, scorer, scores in zip(is_missing, scorers, layer_scores, strict=True)
            )
            pair_scores = np.rint(first[:, :, None] + second[:, None]).reshape(-1, self._checkpoint.coupling.size)
            self._scores.append(np.where(is_missing[0] & is_missing[1], MISSING, pair_scores).astype(np.int16))

    def compute_quality(self, first_bonus: float = DEFAULT_BONUS, second_bonus: float = DEFAULT_BONUS) -> float:
        """Return the mean frame quality of the two layers."""
        coupling, transitions = self._checkpoint.coupling, self._checkpoint.build_transitions(first_bonus, second_bonus)
        chain = build_chain_stage(coupling.ravel(), transitions, self._scale, self._timing.lag, self._timing.look_ahead)
        states = [decode_frames(chain, scores) for scores in self._scores]
        labels = [np.where(each == UNLABELLED, UNLABELLED, np.divmod(each, coupling.shape[1])) for each in states]
        qualities = [
            compute_frame_quality(truth, [pair[index] for pair in labels]) for index, truth in enumerate(self._truths)
        ]
        return sum(qualities) / 2

    def tune_bonuses(self) -> tuple[float, float]:
        first = _select_bonus(self.compute_quality)
        return first, _select_bonus(lambda second: self.compute_quality(first, second))


def _select_bonus(compute_quality: Callable[[float], float]) -> float:
    [index] = select_smoothed_maximum(np.array([*map(compute_quality, STAY_BONUSES)]), DEFAULT_BONUS_INDEX)
    return STAY_BONUSES[index]


def fit_coupled_layers(first: LayerTask, second: LayerTask) -> list[Layer]:
    """Return the two layers, which must be adjacent in the model."""
    tasks = (first, second)
    for task in tasks:
        for name, value in task.settings.model_dump(exclude_unset=True).items():
            if (name, value) not in (("trainer", "veb"), ("unknown", False)):
                raise KinetabError(
                    f"coupled layers are trained by VEB and have no unknown, orientation or counts; remove "
                    f"{name} from layer {task.name}"
                )
    if (pair_count := len(first.labels) * len(second.labels)) > MAX_LABEL_PAIRS:
        raise KinetabError(
            f"coupled layers take at most {MAX_LABEL_PAIRS} pairs of labels, but these have {pair_count}; list fewer"
        )
    timing = plan_timing(merge_tasks(first, second))
    with show_progress("Training", 2.5) as advance_progress:
        training_sets = build_coupled_training_sets(first, second, timing, CHAIN_LENGTH)
        advance_progress(0.5)

        trial = _CoupledRun(tasks, training_sets, VALIDATION_FOLD)
        trial.add_rounds(MAX_ROUNDS, advance_progress)
        trial_rounds = len(trial.checkpoints) - 1
        round_counts = [count for count in (trial_rounds // 9, trial_rounds // 3) if count >= MIN_ROUNDS]
        validation = max(
            (_CoupledValidationScores(trial, count) for count in (*round_counts, trial_rounds)),
            key=_CoupledValidationScores.compute_quality,
        )

        final = _CoupledRun(tasks, training_sets)
        final.add_rounds(max(MIN_ROUNDS, validation.round_count), advance_progress)
    return final.build_layers(*validation.tune_bonuses())
