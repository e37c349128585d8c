"""The method `dtw`: a few templates per label, spotted in the stream by subsequence dynamic time warping."""

from collections.abc import Callable, Sequence
from copy import replace
from fractions import Fraction
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from threadpoolctl import threadpool_limits

from kinetab.compile.dtw import HALF_SCORE_MARGIN, DtwDecisionConfig, DtwInputScaling, build_dtw_stage
from kinetab.errors import KinetabError, Parameter
from kinetab.frontend.base import run_front_ends
from kinetab.frontend.shape import GestureFrontEnd, find_moving_frames
from kinetab.learn.dtw.averaging import resample
from kinetab.learn.dtw.refinement import TemplateBank, refine_templates
from kinetab.learn.dtw.templates import DtwTemplate, TemplateCandidates, build_templates
from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.learn.hmm.spotter import GestureStream
from kinetab.learn.sequences import FrameArray
from kinetab.model.layers import Layer
from kinetab.model.timing import select_step
from kinetab.training.augmentation import WRIST_SIGNS, Counts, get_vector_transform
from kinetab.training.gestures.examples import GestureExamples, collect_examples, drop_missing_rows
from kinetab.training.gestures.false_alarms import add_mining, hold_out_background, select_min_score
from kinetab.training.gestures.front_ends import fit_front_ends, select_gesture_period
from kinetab.training.gestures.settings import GestureSettings
from kinetab.training.gestures.streams import AugmentedStreamGenerator
from kinetab.training.gestures.validation import validate_examples, warn_about_examples
from kinetab.training.registry import MethodSpec
from kinetab.training.task import LayerTask
from kinetab_runtime.kernels.dtw import MAX_CONTEXTS, STAMP_MASK
from kinetab_runtime.teach_templates import MIN_GESTURE_FRAMES, compute_template_length

DEFAULT_MAX_BYTES = 15_800  # leaves room for the provenance within 16 kB
POSE_SMOOTHING_PER_GESTURE = 1000  # divided by the frames per gesture; the time constant is a quarter of a gesture
MAX_CLUSTERED_EXAMPLES = 200  # per label
MIN_ROUNDS, MAX_ROUNDS = 10, 72
EXAMPLES_PER_ROUND = 20
REFERENCE_EXAMPLES_PER_LABEL = 20  # the amount of data that gets the generator's default augmentation
SPREAD_LIMITS = (0.65, 1.4)
MAX_CELL_INPUTS = 384
CONTEXT_RANGE_STDS = 5  # the number of standard deviations that is scaled to an input of 1
THRESHOLD_RELAXATION = 1.0  # new examples match less well than training ones, so the final thresholds are lower
PROBE_BIAS = 2.0  # added to margins while searching for false alarms, to reveal near misses
MAX_STEP_SECONDS = 0.2
MIN_WAIT_FRACTION = 0.2  # of the median template length
MAX_WAIT_FRACTION = 1.2  # of the longest template
MOTION_THRESHOLD_FRACTION = 0.25  # of the largest change between frames in a median example
TAUGHT_WEIGHT_FACTOR = 1.4  # refinement enlarges the weights of trained templates, and taught ones must compete


class DtwSettings(GestureSettings):
    templates: int = Field(4, ge=1, le=64, description="the maximum number of templates per label")
    frames: int = Field(16, ge=8, le=48, description="the number of frames in a gesture of median duration")


def fit_dtw_layer(task: LayerTask[DtwSettings]) -> Layer:
    settings, rng = task.settings, np.random.default_rng(task.seed)
    examples = collect_examples(task, settings.noise)
    validate_examples(examples)
    examples, held_out = hold_out_background(examples)
    period = select_gesture_period(task, examples, settings.frames)
    front_ends = fit_front_ends(
        examples,
        period,
        pose_smoothing=POSE_SMOOTHING_PER_GESTURE // settings.frames,
        invariant=settings.orientation == "any",
    )
    examples, clips = _compute_example_frames(examples, front_ends, period)
    scaling = _fit_input_scaling(front_ends, np.concatenate(clips))
    signs = _compute_input_signs(task, front_ends, scaling)
    scaling = _centre_reflected_inputs(scaling, signs)
    sequences = [scaling.scale_frames(clip)[:, : scaling.cell_input_count].astype(np.float64) for clip in clips]

    motion_threshold, static_labels, is_motionless = _find_motionless_examples(sequences, examples.table["label"])
    warn_about_examples(examples, is_motionless, "has almost no motion and is ignored")
    examples, sequences = examples.select(~is_motionless), list(compress(sequences, ~is_motionless))

    candidates = _rank_candidates(sequences, examples.table["label"], settings.templates, rng)
    median_length = float(np.median([length for ranking in candidates for length in ranking.lengths]))
    step, min_wait, max_wait = _select_timing(
        task, period, median_length, max(max(ranking.lengths) for ranking in candidates)
    )
    decisions = DtwDecisionConfig(min_wait, max_wait, motion_threshold, static_labels, bool(task.background))

    def build_layer(
        templates: Sequence[DtwTemplate], weight_scale: float, template_counts: Sequence[int], min_score: float = 0
    ) -> Layer:
        matcher = build_dtw_stage(
            templates, scaling, replace(decisions, min_score=min_score), TAUGHT_WEIGHT_FACTOR * weight_scale
        )
        stages = (*(front_end.stage for front_end in front_ends), matcher)
        reasons = [f"template {index + 1}" for count in template_counts for index in range(count) for _ in signs]
        return Layer(task.name, "gestures", task.labels, period, stages, {"method": "dtw", "reasons": reasons}, step)

    def compute_size(template_counts: Sequence[int]) -> int:
        pairs = zip(candidates, template_counts, strict=True)
        template_bytes = sum(
            scaling.count_template_bytes(n) for ranking, count in pairs for n in ranking.lengths[:count]
        )
        return task.compute_image_size(build_layer([], 1, template_counts)) + len(signs) * template_bytes

    if task.max_bytes is not None and (required_bytes := compute_size([1] * len(candidates))) > task.max_bytes:
        raise task.create_size_error(required_bytes)
    template_counts = _allocate_templates(candidates, compute_size, task.max_bytes or DEFAULT_MAX_BYTES)
    centroids = [ranking.compute_centroids(count) for ranking, count in zip(candidates, template_counts, strict=True)]
    templates, weight_scale = build_templates(centroids, scaling.context_input_count)

    # Few examples need wide augmentation. Many show the real variation, and more would only strain the few templates.
    spread = float(np.clip((REFERENCE_EXAMPLES_PER_LABEL * len(task.labels) / len(examples)) ** 0.25, *SPREAD_LIMITS))
    generator = AugmentedStreamGenerator(examples, front_ends, period, 1, rng, spread=spread)

    def build_probe() -> Layer:
        return build_layer(bank.get_templates(THRESHOLD_RELAXATION + PROBE_BIAS), weight_scale, template_counts)

    bank, round_count = (
        TemplateBank(templates, signs),
        min(MIN_ROUNDS + len(examples) // EXAMPLES_PER_ROUND, MAX_ROUNDS),
    )
    generate_frames = add_mining(generator, examples, build_probe, round_count)

    def generate_inputs(min_frames: int, false_positives: FloatArray | None) -> GestureStream:
        stream = generate_frames(min_frames, false_positives)
        return replace(stream, frames=np.nan_to_num(scaling.scale_frames(stream.frames)))

    with threadpool_limits(1):  # the matrix products are small, and their rounding must not depend on the core count
        refine_templates(bank, generate_inputs, round_count)
    min_score = settings.min_score
    if min_score is None:
        min_score = select_min_score(build_probe(), examples, held_out, HALF_SCORE_MARGIN, PROBE_BIAS)
    return build_layer(bank.get_templates(THRESHOLD_RELAXATION), weight_scale, template_counts, min_score)


def _compute_example_frames(
    examples: GestureExamples, front_ends: Sequence[GestureFrontEnd], period: Fraction
) -> tuple[GestureExamples, list[Counts]]:
    """Return the examples that have enough complete frames, and those frames."""
    clips = [drop_missing_rows(run_front_ends(front_ends, counts)) for counts in examples.get_clips()]
    is_usable = np.array([len(clip) >= MIN_GESTURE_FRAMES for clip in clips])
    minimum = f"{float(MIN_GESTURE_FRAMES * period):g} s of complete samples"
    for index, label in enumerate(examples.labels):
        if index not in examples.table["label"][is_usable]:
            raise KinetabError(f"label '{label}' has no example with {minimum}; check its spans in labels.csv")
    warn_about_examples(examples, ~is_usable, f"has less than {minimum} and is ignored")
    return examples.select(is_usable), list(compress(clips, is_usable))


def _fit_input_scaling(front_ends: Sequence[GestureFrontEnd], frames: Counts) -> DtwInputScaling:
    values = frames.astype(np.float64)
    offsets, ranges = values.mean(axis=0), np.zeros(values.shape[1])
    cell_columns: list[int] = []
    context_columns: list[int] = []
    for front_end in front_ends:
        first = len(cell_columns) + len(context_columns)
        context = [first + column for column in front_end.context_columns]
        cells = [column for column in range(first, first + len(front_end.names)) if column not in context]
        if context:
            offsets[cells] = 0  # the other columns are relative to the context, so they are zero at rest
            ranges[context] = CONTEXT_RANGE_STDS * np.sqrt(values[:, context].var(axis=0).mean())
        ranges[cells] = 1.1 * np.quantile(np.abs(values[:, cells] - offsets[cells]), 0.999)

        cell_columns += cells
        context_columns += context
    if len(cell_columns) > MAX_CELL_INPUTS or len(context_columns) > MAX_CONTEXTS:
        raise KinetabError(
            t"{len(cell_columns)} channels are too many for dtw; select at most 120 with {Parameter('channels')}"
        )
    # A column that is constant in training would get no useful weights, and would add only energy if it varied later.
    varies = np.ptp(values, axis=0) > 0
    cell_columns = [column for column in cell_columns if varies[column]] or cell_columns
    columns = np.array(cell_columns + [column for column in context_columns if varies[column]])
    return DtwInputScaling(columns, len(cell_columns), offsets[columns], ranges[columns])


def _compute_input_signs(
    task: LayerTask[DtwSettings], front_ends: Sequence[GestureFrontEnd], scaling: DtwInputScaling
) -> FloatArray:
    """Return the factor of each input, 1 or -1, in each way of wearing the sensor that needs its own templates."""
    if task.settings.orientation != "wrist":
        return np.ones((1, len(scaling.source_columns)))
    blocks = []
    for index, front_end in zip(task.sensor_indices, front_ends, strict=True):
        sensor = task.sensors[index]
        # The additional last column is for the front end's columns that belong to no channel.
        channel_signs = np.ones((len(WRIST_SIGNS), len(sensor.channels) + 1))
        for vector in sensor.vectors:
            matrices = get_vector_transform(sensor, vector, WRIST_SIGNS[:, None] * np.eye(3))
            channel_signs[:, vector] = np.diagonal(matrices, axis1=1, axis2=2)
        blocks.append(channel_signs[:, front_end.column_channels or [-1] * len(front_end.names)])
    return np.hstack(blocks)[:, scaling.source_columns]


def _centre_reflected_inputs(scaling: DtwInputScaling, signs: FloatArray) -> DtwInputScaling:
    """Make the range of each input that changes sign symmetric about zero."""
    shifts = np.where((signs < 0).any(axis=0), scaling.offsets, 0)
    return replace(scaling, offsets=scaling.offsets - shifts, ranges=scaling.ranges + np.abs(shifts))


def _find_motionless_examples(
    sequences: Sequence[FrameArray], labels: IndexArray
) -> tuple[float, list[int], NDArray[np.bool]]:
    """Return the motion threshold, the labels that normally do not move, and a mask of other motionless examples."""
    max_changes = np.array([np.abs(np.diff(frames, axis=0)).sum(axis=1).max() for frames in sequences])
    median_changes = [np.median(max_changes[labels == label]) for label in range(labels.max() + 1)]
    threshold = MOTION_THRESHOLD_FRACTION * float(np.median(median_changes))
    static_labels = [label for label, change in enumerate(median_changes) if change <= 1.5 * threshold]
    return threshold, static_labels, (max_changes < threshold) & ~np.isin(labels, static_labels)


def _rank_candidates(
    sequences: Sequence[FrameArray], labels: IndexArray, max_count: int, rng: np.random.Generator
) -> list[TemplateCandidates]:
    """Return the ranked candidates of each label, from a random sample of its examples trimmed to their motion."""
    order = rng.permutation(len(sequences))
    candidates = []
    for label in range(labels.max() + 1):
        sample = [sequences[index] for index in order[labels[order] == label][:MAX_CLUSTERED_EXAMPLES]]
        trimmed = (frames[find_moving_frames(frames)] for frames in sample)
        resampled = [resample(frames, compute_template_length(len(frames))) for frames in trimmed]
        candidates.append(TemplateCandidates(resampled, max_count))
    return candidates


def _select_timing(
    task: LayerTask, period: Fraction, median_length: float, max_length: int
) -> tuple[Fraction, int, int]:
    """Return the step, and the minimum and maximum number of frames that a match waits before it is reported."""
    max_step = MAX_STEP_SECONDS if task.max_delay is None else min(MAX_STEP_SECONDS, task.max_delay / 3)
    step = task.step or select_step(task.sensors, period * max(1, int(max_step / period + 1e-9)))
    wait_limit = STAMP_MASK
    if task.max_delay is not None:
        # A match may end in the first frame of a step, and its event then waits for the rest of that step.
        wait_limit = min(wait_limit, int((task.max_delay - float(max(Fraction(0), step - period))) / period + 1e-9))
    if wait_limit < 1:
        raise KinetabError(
            t"{Parameter('max_delay', task.max_delay)} is too short for dtw; "
            t"allow at least {float(max(step, period)):g}"
        )
    min_wait = min(max(1, round(MIN_WAIT_FRACTION * median_length)), wait_limit)
    return step, min_wait, min(max(min_wait, round(MAX_WAIT_FRACTION * max_length)), wait_limit)


def _allocate_templates(
    candidates: Sequence[TemplateCandidates], compute_size: Callable[[list[int]], int], max_bytes: int
) -> list[int]:
    """Return the template count of each label: one, and then more in round-robin order while the image fits."""
    counts = [1] * len(candidates)
    for count in range(1, max(len(ranking.lengths) for ranking in candidates)):
        for label, ranking in enumerate(candidates):
            increased = [*counts[:label], count + 1, *counts[label + 1 :]]
            if counts[label] == count < len(ranking.lengths) and compute_size(increased) <= max_bytes:
                counts = increased
    return counts


METHOD = MethodSpec(
    name="dtw",
    kind="gestures",
    summary="templates that are matched by subsequence dynamic time warping",
    settings_type=DtwSettings,
    fit_layer=fit_dtw_layer,
    search_settings=({"templates": 8}, {"frames": 24}, {"templates": 2}, {"frames": 12}),
)
