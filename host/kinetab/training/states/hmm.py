"""The `hmm` method: one small hidden Markov model per label, on linear discriminants of selected features."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits
lazy from scipy.linalg import block_diag

from kinetab.compile.chain import MAX_STATES, build_chain_stage
from kinetab.compile.hmm_emissions import build_gaussians_stage, build_network_stage
from kinetab.contract import UNLABELLED
from kinetab.errors import KinetabError
from kinetab.frontend.base import run_front_ends, run_stage
from kinetab.learn.crf.boosting import estimate_log_transitions
from kinetab.learn.hmm import HMM, Chain, Gaussians, Recipe
from kinetab.learn.hmm.arrays import to_log_space
from kinetab.learn.hmm.discriminant import compute_discriminants, select_columns
from kinetab.learn.hmm.emissions import concatenate_gaussians
from kinetab.learn.hmm.network import EmissionNetwork, compute_column_means
from kinetab.model.layers import Layer, Stage
from kinetab.progress import show_progress
from kinetab.training.hmm_common import counts_to_float32, select_largest_within_budget
from kinetab.training.registry import MethodSpec
from kinetab.training.settings import MethodSettings
from kinetab.training.states.decoding import compute_frame_quality, decode_frames
from kinetab.training.states.timing import LayerTiming, plan_timing
from kinetab.training.states.training_set import VALIDATION_FOLD, FrameSequence, StateTrainingSet, build_training_set
from kinetab.training.task import LayerTask
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT

DEFAULT_MAX_BYTES = 12_000
FEATURE_COUNTS = (1, 2, 4, 8, 16, 24, 32, 48)
STATE_COUNTS = (1, 2, 3)  # per label
MAX_DISCRIMINANTS = 12
WITHIN_CLASS_STD = 4  # along a discriminant, in the network's output units; the rounding error is far smaller
# Overlapping windows count the same evidence several times, so a change of label costs one of these, in nats.
SWITCH_COSTS = (0, 4, 8, 16, 32)
STATE_PENALTY = 0.003  # the validation quality that each further state per label must gain


class HmmSettings(MethodSettings):
    states: int | None = Field(None, ge=1, le=16, description="states per label; by default chosen on held-out data")
    components: int = Field(2, ge=1, le=16, description="Gaussian mixture components per state")


def fit_hmm_layer(task: LayerTask[HmmSettings]) -> Layer:
    label_count, timing = len(task.labels), plan_timing(task)
    requested_counts = [task.settings.states] if task.settings.states else STATE_COUNTS
    state_counts = [count for count in requested_counts if count * label_count <= MAX_STATES]
    if not state_counts:
        raise KinetabError(f"a states layer has at most {MAX_STATES} states in total; use fewer labels or states")
    recipe = Recipe("ergodic", components=task.settings.components, rounds=10, variance_floor=0.003, seed=task.seed)
    with threadpool_limits(1), show_progress("Training", 2 + len(state_counts)) as advance_progress:
        training_set = build_training_set(task, timing)
        features, max_state_count = _select_model_size(task, training_set, state_counts)
        stages, _ = training_set.candidates.build_stages(features)
        projection, sequences = _fit_projection(task, training_set, stages)
        advance_progress(1)

        qualities = {}
        for state_count in state_counts[: state_counts.index(max_state_count) + 1]:
            models, label_transitions = _fit_label_models(sequences, label_count, state_count, recipe, VALIDATION_FOLD)
            for cost in SWITCH_COSTS:
                decoder = _build_decoder_stages(models, label_transitions, cost, timing)
                qualities[state_count, cost] = _validate_decoder(decoder, sequences) - STATE_PENALTY * state_count
            advance_progress(1)
        state_count, cost = max(qualities, key=qualities.__getitem__)
        models, label_transitions = _fit_label_models(sequences, label_count, state_count, recipe, None)
    decoder = _build_decoder_stages(models, label_transitions, cost, timing)
    return _build_layer(task, timing, [*stages, projection, *decoder])


def _build_layer(task: LayerTask, timing: LayerTiming, stages: Sequence[Stage]) -> Layer:
    return Layer(task.name, "states", task.labels, timing.period, tuple(stages), {"method": "hmm"})


def _select_model_size(
    task: LayerTask[HmmSettings], training_set: StateTrainingSet, state_counts: Sequence[int]
) -> tuple[list[int], int]:
    """Return the most useful features that fit the budget, and then the largest state count that fits with them."""
    candidates, timing = training_set.candidates, training_set.timing
    label_count, component_count = len(task.labels), task.settings.components
    ranking = select_columns(training_set.frames.bins.T, training_set.frames.labels, FEATURE_COUNTS[-1])

    def build_untrained_layer(feature_count: int, state_count: int) -> Layer:
        stages, _ = candidates.build_stages(ranking[:feature_count])
        row = run_stage(stages[-1], np.zeros((1, len(candidates.column_names)), np.int16))
        discriminant_count = min(MAX_DISCRIMINANTS, label_count - 1, row.shape[1])
        projection = _build_projection_stage(counts_to_float32(row), np.ones((row.shape[1], discriminant_count)))
        ones = np.ones((state_count, component_count, discriminant_count))
        model = HMM(Chain.ergodic(state_count), Gaussians(ones, ones, ones[:, :, 0] / component_count))
        decoder = _build_decoder_stages([model] * label_count, np.zeros((label_count, label_count)), 0, timing)
        return _build_layer(task, timing, [*stages, projection, *decoder])

    feature_count = select_largest_within_budget(
        task, FEATURE_COUNTS, lambda count: build_untrained_layer(count, state_counts[0]), DEFAULT_MAX_BYTES
    )
    max_state_count = select_largest_within_budget(
        task, state_counts, lambda count: build_untrained_layer(feature_count, count), DEFAULT_MAX_BYTES
    )
    return ranking[:feature_count], max_state_count


def _build_projection_stage(rows: NDArray[np.float32], discriminants: NDArray[np.float64]) -> Stage:
    """Return a `network` stage with one linear layer. `rows` set the standardisation of its inputs."""
    network = EmissionNetwork(rows, 0, discriminants.shape[1], np.random.default_rng(0), ((1, 1),))
    network.layers[0].weights[:] = discriminants * network.std[:, None] * WITHIN_CLASS_STD
    return build_network_stage(network, rows[:1])


def _fit_projection(
    task: LayerTask, training_set: StateTrainingSet, stages: list[Stage]
) -> tuple[Stage, list[FrameSequence]]:
    """Return the stage that projects the output of `stages` onto its discriminants, and the projected sequences."""
    *front_end_stages, windows = stages
    front_ends = [
        replace(front_end, stage=stage)
        for front_end, stage in zip(training_set.candidates.front_ends, front_end_stages, strict=True)
    ]
    outputs = [run_stage(windows, run_front_ends(front_ends, recording.counts)) for recording in task.recordings]
    targets = np.concatenate([sequence.targets for sequence in training_set.sequences])
    rows = counts_to_float32(np.concatenate(outputs)[targets != UNLABELLED])
    imputed = np.where(np.isnan(rows), compute_column_means(rows), rows)
    count = min(MAX_DISCRIMINANTS, len(task.labels) - 1, rows.shape[1])
    projection = _build_projection_stage(rows, compute_discriminants(imputed, targets[targets != UNLABELLED], count))
    return projection, [
        replace(sequence, frames=run_stage(projection, output))
        for sequence, output in zip(training_set.sequences, outputs, strict=True)
    ]


def _fit_label_models(
    sequences: list[FrameSequence], label_count: int, state_count: int, recipe: Recipe, held_out_fold: int | None
) -> tuple[list[HMM], NDArray[np.float64]]:
    """Return each label's HMM, fitted to its segments by Baum-Welch, and the log transitions between labels."""
    targets = [np.where(sequence.folds == held_out_fold, UNLABELLED, sequence.targets) for sequence in sequences]
    segments_by_label: list[list[NDArray[np.float64]]] = [[] for _ in range(label_count)]
    for sequence, labels in zip(sequences, targets, strict=True):
        for indices in np.split(np.arange(len(labels)), 1 + np.flatnonzero(np.diff(labels))):
            if len(indices) and labels[indices[0]] != UNLABELLED:
                segments_by_label[labels[indices[0]]].append(sequence.frames[indices].astype(np.float64))
    all_segments = [segment for segments in segments_by_label for segment in segments]
    all_segments = all_segments or [np.zeros((1, sequences[0].frames.shape[1]))]
    data_scale = recipe.compute_data_scale(all_segments)
    # A label that occurs only in the held-out fold is fitted to the segments of all labels.
    models = [recipe.fit(segments or all_segments, state_count, data_scale) for segments in segments_by_label]
    return models, estimate_log_transitions(targets, label_count)


def _build_decoder_stages(
    models: list[HMM], label_transitions: NDArray[np.float64], switch_cost: float, timing: LayerTiming
) -> list[Stage]:
    """Join all models into one chain. A path moves within a model, or enters another by its start distribution."""
    state_count = models[0].chain.states
    labels = np.repeat(np.arange(len(models)), state_count)
    start = to_log_space(np.concatenate([(model.chain.start + 0.1) / (1 + 0.1 * state_count) for model in models]))
    within_label = to_log_space(block_diag(*(model.chain.transitions for model in models)))
    transitions = np.where(labels[:, None] == labels, within_label, start - switch_cost)
    transitions += label_transitions[labels][:, labels]
    chain = build_chain_stage(start, transitions, COUNTS_PER_NAT, timing.lag, timing.look_ahead, labels.tolist())
    return [build_gaussians_stage(concatenate_gaussians([model.emissions for model in models])), chain]


def _validate_decoder(decoder: list[Stage], sequences: list[FrameSequence]) -> float:
    """Return the frame quality of `decoder` on the validation fold."""
    gaussians, chain = decoder
    held_out = [sequence for sequence in sequences if (sequence.folds == VALIDATION_FOLD).any()]
    truth = [sequence.get_fold_labels(VALIDATION_FOLD) for sequence in held_out]
    return compute_frame_quality(truth, [decode_frames(chain, run_stage(gaussians, each.frames)) for each in held_out])


METHOD = MethodSpec(
    name="hmm",
    kind="states",
    summary="one hidden Markov model per label, on discriminant features",
    settings_type=HmmSettings,
    fit_layer=fit_hmm_layer,
    search_settings=({"components": 1}, {"components": 4}),
)
