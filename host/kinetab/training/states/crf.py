"""The `crf` method: a linear-chain conditional random field on boosted stumps.

One trial run per fold gives out-of-fold scores, on which the settings are selected. The final run uses all frames.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, Self, override

import numpy as np
from pydantic import Field, model_validator

from kinetab.compile.chain import MAX_STATES
from kinetab.errors import KinetabError, Parameter
from kinetab.learn.crf.boosting import LEARNING_RATE, add_swap_noise
from kinetab.learn.crf.likelihood import OBJECTIVE_BUILDERS
from kinetab.model.layers import Layer
from kinetab.progress import show_progress
from kinetab.training.registry import MethodSpec
from kinetab.training.settings import MethodSettings, Orientation
from kinetab.training.states.boosting_run import UNKNOWN_LABEL, BoostingRun, DecodingConfig
from kinetab.training.states.counting import fit_counter
from kinetab.training.states.range_checks import fit_range_checks
from kinetab.training.states.timing import plan_timing
from kinetab.training.states.training_set import StateTrainingSet, build_training_set
from kinetab.training.states.validation import OutOfFoldScores, select_round_count
from kinetab.training.task import LayerTask

MAX_ROUNDS = 1500
MAX_TRIAL_ROUNDS = 400
MAX_LOOK_AHEAD = 2  # frames; with hysteresis, the decoder makes better use of the remaining delay
CHAIN_LENGTHS = {"boost": 1, "veb": 3, "ml": 12, "mpl": 12}  # consecutive frames per training chain
HYSTERESIS_FRACTIONS = (0.1, 0.3, 0.6, 0.9)  # of the switch cost
MAX_FEW_SUBJECTS = 5
MAX_RARE_FRACTION = 0.2  # of the frames
DEFAULT_DECODING = DecodingConfig(switch_cost=8)  # if there is only one label, or too little data to hold any out


class CrfSettings(MethodSettings):
    trainer: Literal["boost", "veb", "ml", "mpl"] = Field("boost", description="the training algorithm")
    unknown: bool | None = Field(
        None,
        description="true also reports unfamiliar activity as 'unknown', and false never reports it; "
        "by default it is reported for an unworn, dead or saturated sensor",
    )
    doubt: float | None = Field(
        None, gt=0, lt=1, description="the fraction of held-out frames of known labels that may be reported as unknown"
    )

    @property
    def extra_labels(self) -> tuple[str, ...]:
        return (UNKNOWN_LABEL,) if self.unknown else ()

    @property
    @override
    def allows_single_label(self) -> bool:
        return self.count_repetitions

    orientation: Orientation = "fixed"
    count_repetitions: bool = Field(False, description="count the repetitions within each event")

    @model_validator(mode="after")
    def require_unknown_with_doubt(self) -> Self:
        if self.doubt is not None and not self.unknown:
            raise KinetabError(t"{Parameter('doubt', self.doubt)} requires {Parameter('unknown', True)}")
        return self


class _Regularisation(NamedTuple):
    swap_probability: float
    learning_rate: float
    max_rounds: int


def _select_regularisation(task: LayerTask, training_set: StateTrainingSet) -> _Regularisation:
    """The fewer the subjects, the more boosting would rely on single features that reflect how they move."""
    subject_count = len({recording.subject or recording.name for recording in task.recordings})
    has_motion = any(task.sensors[index].kind == "motion" for index in task.sensor_indices)
    if not has_motion:
        return _Regularisation(0, LEARNING_RATE, MAX_ROUNDS)
    if subject_count > MAX_FEW_SUBJECTS:
        return _Regularisation(0.07, LEARNING_RATE, MAX_ROUNDS)
    label_counts = training_set.count_labels()
    if len(label_counts) == 2 and label_counts.min() < MAX_RARE_FRACTION * label_counts.sum():
        return _Regularisation(0.5, LEARNING_RATE / 2, 300)
    return _Regularisation(0.2, LEARNING_RATE / 2, MAX_ROUNDS)


def fit_crf_layer(task: LayerTask[CrfSettings]) -> Layer:
    settings = task.settings
    if settings.unknown and UNKNOWN_LABEL in task.labels:
        raise KinetabError(t"the data has its own label '{UNKNOWN_LABEL}'; rename it, or omit {Parameter('unknown')}")
    if len(task.labels) >= MAX_STATES:
        raise KinetabError(f"a states layer takes fewer than {MAX_STATES} labels, but the data has {len(task.labels)}")
    timing = plan_timing(task, MAX_LOOK_AHEAD)
    with show_progress("Training", 2.5) as advance_progress:
        training_set = build_training_set(
            task, timing, CHAIN_LENGTHS[settings.trainer], bool(settings.unknown), settings.orientation
        )
        swap_probability, learning_rate, max_rounds = _select_regularisation(task, training_set)
        if swap_probability:
            frames = add_swap_noise(training_set.frames, swap_probability, np.random.default_rng(task.seed))
            training_set = replace(training_set, frames=frames)
        advance_progress(0.5)

        decoding, folds = DEFAULT_DECODING, np.unique(training_set.folds).tolist()
        if training_set.frames.class_count == 1:
            max_rounds = 1
        elif len(folds) > 1:
            trials = [BoostingRun(task, training_set, settings.trainer, fold) for fold in folds]
            for trial in trials:
                trial.add_rounds(
                    min(max_rounds, MAX_TRIAL_ROUNDS), learning_rate, lambda done: advance_progress(done / len(folds))
                )
            validation = select_round_count(trials)
            if validation.round_count < max(len(trial.stumps) for trial in trials):
                max_rounds = validation.round_count
            if settings.trainer in OBJECTIVE_BUILDERS:
                for trial in trials:
                    trial.refit_scores(validation.round_count)
                validation = OutOfFoldScores(trials, validation.round_count)
            # Hysteresis delays a boundary, which would move repetitions into the previous event.
            fractions = HYSTERESIS_FRACTIONS[:1] if settings.count_repetitions else HYSTERESIS_FRACTIONS
            decoding = validation.tune_decoding(settings.doubt, fractions)

        checks = [] if settings.unknown is False else fit_range_checks(task, training_set)
        final = BoostingRun(task, training_set, settings.trainer, range_checks=checks)
        if settings.count_repetitions:
            final.counter = fit_counter(task, timing, final.labels)
        final.add_rounds(max_rounds, learning_rate, advance_progress)
        if settings.trainer in OBJECTIVE_BUILDERS:
            final.refit_scores(len(final.stumps))
    return final.build_layer(len(final.stumps), decoding)


METHOD = MethodSpec(
    name="crf",
    kind="states",
    summary="a linear-chain conditional random field on boosted decision stumps",
    settings_type=CrfSettings,
    fit_layer=fit_crf_layer,
    search_settings=({"trainer": "veb"},),
)
