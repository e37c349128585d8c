"""The method `gesture-hmm`: one left-right HMM per label, spotted against a background state."""

from collections.abc import Sequence
from copy import replace
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from kinetab.compile.hmm_emissions import build_gaussians_stage, build_network_stage
from kinetab.compile.hmm_spotter import HALF_SCORE_MARGIN, build_spotter_stage
from kinetab.errors import KinetabError, Parameter
from kinetab.frontend import audio, values
from kinetab.frontend.base import FrontEnd
from kinetab.frontend.summaries import build_summary_front_ends
from kinetab.learn.hmm import Gaussians
from kinetab.learn.hmm.arrays import FloatArray
from kinetab.learn.hmm.generative import BACKGROUND_COMPONENT_FACTOR, fit_mixtures
from kinetab.learn.hmm.mmi import train_network
from kinetab.learn.hmm.network import ARCHITECTURE, CONTEXT_FRAMES, EmissionNetwork
from kinetab.learn.hmm.spotter import SpotterTopology
from kinetab.model.layers import Layer, Stage
from kinetab.training.gestures.examples import GestureExamples, collect_examples
from kinetab.training.gestures.false_alarms import add_mining, hold_out_background, select_min_score
from kinetab.training.gestures.front_ends import fit_front_ends
from kinetab.training.gestures.settings import GestureSettings
from kinetab.training.gestures.streams import AugmentedStreamGenerator
from kinetab.training.gestures.validation import validate_examples
from kinetab.training.hmm_common import select_largest_within_budget
from kinetab.training.registry import MethodSpec
from kinetab.training.task import LayerTask
from kinetab_runtime.kernels.network import MAX_FAN_IN

DEFAULT_MAX_BYTES = 16_000
MAX_LABELS = 100
MIN_EXAMPLES_PER_LABEL = 2
MAX_GESTURE_FRAMES = 1000  # in a label's median example; the spotter abandons a gesture at about twice this length

FRAMES_PER_GESTURE = 32
MIN_FRAMES_PER_STATE = 2.5
MAX_DEFAULT_STATES = 6
ENTRY_PROBABILITY = 0.02
RARE_GESTURE_RATIO = 20  # above this ratio of total time to gesture time, false alarms outweigh recall
EMIT_MARGIN = 9.0  # in nats; a gesture with this margin is reported without waiting
AUDIO_EMIT_MARGIN = 200.0  # higher, so that the score of a word reflects all of it
PROBE_BIAS = 6.0  # in nats; added to margins while searching for false alarms, to reveal near misses
AUDIO_ROUNDS_PER_STREAM = 3  # generating a stream of audio costs more than training on it
MAX_WAIT_FRACTION = 0.35  # of the median duration
AUDIO_STEP_SECONDS = 0.1
NETWORK_WIDTHS = range(4, 65, 4)
MAX_WEIGHTS_PER_SECOND = 1_000_000  # about 3 million instructions on a Cortex-M0+
MOTION_ROUND_LIMITS = (12, 120)
AUDIO_ROUND_LIMITS = (20, 120)
IGNORED_COLUMN_STD = 1e9  # scales a column to zero, because its weights could not be trained
CALIBRATION_FRAMES = 8192  # these set the scales of the network's inputs and activations


class GestureHmmSettings(GestureSettings):
    trainer: Literal["mmi", "baum-welch"] = Field("mmi", description="the training algorithm")
    states: int | None = Field(None, ge=1, le=32, description="states per label; by default set from its duration")
    rounds: int | None = Field(None, ge=1, le=10_000, description="rounds of MMI; by default set from the data's size")


@dataclass(frozen=True)
class _SpotterPlan:
    """The choices that do not depend on the trainer."""

    task: LayerTask[GestureHmmSettings]
    examples: GestureExamples
    held_out: FloatArray  # intervals of background that are not in `examples`
    period: Fraction
    topology: SpotterTopology

    def create_generator(self, front_ends: Sequence[FrontEnd], padding_frames: int) -> AugmentedStreamGenerator:
        rng = np.random.default_rng(self.task.seed)
        return AugmentedStreamGenerator(
            self.examples, front_ends, self.period, padding_frames, rng, self.task.settings.orientation
        )

    def build_layer(
        self,
        front_ends: Sequence[FrontEnd],
        emissions: Stage,
        topology: SpotterTopology,
        min_score: float = 0,
        bias: float = 0,
    ) -> Layer:
        task, examples = self.task, self.examples
        step = None
        if examples.has_audio_input:
            max_step = min(AUDIO_STEP_SECONDS, task.max_delay or AUDIO_STEP_SECONDS)
            step = self.period * max(1, int(max_step / self.period))
        max_wait = MAX_WAIT_FRACTION * float(np.median(examples.median_durations))
        if task.max_delay is not None:
            max_wait = min(max_wait, max(0, task.max_delay - (task.step or step or self.period)))
        # Half of a training stream is gestures. Lower the prior to the rate of gestures in the recordings.
        rarity = 1 + examples.background_seconds / examples.durations.sum()
        entry_probability = topology.entry_probability / rarity / max(1, rarity / RARE_GESTURE_RATIO) ** 2
        spotter = build_spotter_stage(
            replace(topology, entry_probability=entry_probability),
            AUDIO_EMIT_MARGIN if examples.has_audio_input else EMIT_MARGIN,
            int(max_wait / self.period),
            can_reject_clip=len(examples.background) > 0,
            min_score=min_score,
            bias=bias,
        )
        stages = (*(front_end.stage for front_end in front_ends), emissions, spotter)
        return Layer(task.name, "gestures", task.labels, self.period, stages, {"method": "gesture-hmm"}, step)

    def build_final_layer(self, front_ends: Sequence[FrontEnd], emissions: Stage, topology: SpotterTopology) -> Layer:
        min_score = self.task.settings.min_score
        if min_score is None:
            probe = self.build_layer(front_ends, emissions, topology, bias=PROBE_BIAS)
            min_score = select_min_score(probe, self.examples, self.held_out, HALF_SCORE_MARGIN, PROBE_BIAS)
        return self.build_layer(front_ends, emissions, topology, min_score)


def fit_gesture_hmm_layer(task: LayerTask[GestureHmmSettings]) -> Layer:
    if len(task.labels) > MAX_LABELS:
        raise KinetabError(f"gesture-hmm supports at most {MAX_LABELS} labels, not {len(task.labels)}; merge labels")
    examples = collect_examples(task, task.settings.noise)
    validate_examples(examples)
    for label, count in zip(task.labels, np.bincount(examples.table["label"], minlength=len(task.labels)), strict=True):
        if count < MIN_EXAMPLES_PER_LABEL:
            raise KinetabError(
                t"'{label}' has {count} of the {MIN_EXAMPLES_PER_LABEL} examples that gesture-hmm requires; "
                t"record more, or use {Parameter('method', 'dtw')}"
            )
    period = _select_period(task, examples)
    plan = _SpotterPlan(
        task, *hold_out_background(examples), period, _build_topology(examples, period, task.settings.states)
    )
    with threadpool_limits(1):  # the matrix products are small, and their rounding must not depend on the core count
        return _train_by_mmi(plan) if task.settings.trainer == "mmi" else _train_by_baum_welch(plan)


def _select_period(task: LayerTask, examples: GestureExamples) -> Fraction:
    durations = examples.median_durations
    requested_seconds = min(float(np.median(durations)), 3 * float(durations.min())) / FRAMES_PER_GESTURE
    if examples.has_audio_input:
        requested_seconds = audio.SPEECH_FRAME_SECONDS
    period = task.select_frame_period(min(requested_seconds, task.max_delay or requested_seconds))
    if task.max_delay is not None and float(period) > task.max_delay:
        raise KinetabError(
            t"{Parameter('max_delay', task.max_delay)} is too short for gesture-hmm; allow at least {float(period):g}"
        )
    return period


def _build_topology(examples: GestureExamples, period: Fraction, states_per_label: int | None) -> SpotterTopology:
    durations = examples.median_durations
    frame_counts = durations / float(period)
    if frame_counts.max() > MAX_GESTURE_FRAMES:
        raise KinetabError(
            t"'{examples.labels[frame_counts.argmax()]}' lasts about {durations.max():g} s, but gesture-hmm supports "
            t"at most {float(MAX_GESTURE_FRAMES * period):g} s on this data; list it in {Parameter('background')}, "
            t"or learn states with {Parameter('method', 'crf')}"
        )
    state_counts = np.clip(frame_counts // MIN_FRAMES_PER_STATE, 1, MAX_DEFAULT_STATES).astype(np.intp)
    if states_per_label:
        state_counts[:] = states_per_label
    self_loop_probabilities = np.repeat(np.maximum(1 - state_counts / frame_counts, 0.3), state_counts)
    return SpotterTopology(state_counts, self_loop_probabilities, ENTRY_PROBABILITY)


def _build_network_front_end(task: LayerTask, index: int, period: Fraction) -> FrontEnd:
    """Return a front end without temporal features, because the network learns its own."""
    sensor = task.sensors[index]
    if sensor.kind == "audio":
        return audio.cepstra(index, sensor, period, orders=1)
    if sensor.kind == "motion":
        return values.build_front_end(index, sensor, period)
    return build_summary_front_ends(task.sensors, [index], period)[0]


def _select_round_count(examples: GestureExamples) -> int:
    """Return a number of rounds that grows with the examples and with the background."""
    background_durations = examples.background_seconds / np.median(examples.median_durations)
    if examples.has_audio_input:
        return int(np.clip(2 * len(examples) + background_durations / 10, *AUDIO_ROUND_LIMITS))
    return int(np.clip(len(examples) / 16 + background_durations / 40, *MOTION_ROUND_LIMITS))


def _train_by_mmi(plan: _SpotterPlan) -> Layer:
    task, topology = plan.task, plan.topology
    front_ends = [_build_network_front_end(task, index, plan.period) for index in task.sensor_indices]
    generator = plan.create_generator(front_ends, CONTEXT_FRAMES)
    calibration_frames = generator.generate_stream(CALIBRATION_FRAMES).frames
    if calibration_frames.shape[1] > (max_columns := MAX_FAN_IN // ARCHITECTURE[0][0]):
        raise KinetabError(
            t"gesture-hmm reads at most {max_columns} values per frame, not {calibration_frames.shape[1]}; "
            t"select fewer with {Parameter('channels')}"
        )

    is_constant = np.ma.masked_invalid(calibration_frames).ptp(axis=0).filled(0) == 0

    def create_network(width: int) -> EmissionNetwork:
        rng = np.random.default_rng(task.seed)
        network = EmissionNetwork(calibration_frames, width, topology.chain.states, rng)
        network.std[is_constant] = IGNORED_COLUMN_STD
        return network

    def build_untrained_layer(width: int) -> Layer:
        return plan.build_layer(
            front_ends, build_network_stage(create_network(width), calibration_frames[:1]), topology
        )

    max_weights = MAX_WEIGHTS_PER_SECOND * plan.period
    widths = [width for width in NETWORK_WIDTHS if create_network(width).parameters.size <= max_weights]
    width = select_largest_within_budget(task, widths or NETWORK_WIDTHS[:1], build_untrained_layer, DEFAULT_MAX_BYTES)
    network = create_network(width)
    round_count = task.settings.rounds or _select_round_count(plan.examples)
    rounds_per_stream = AUDIO_ROUNDS_PER_STREAM if plan.examples.has_audio_input else 1

    def build_probe() -> Layer:
        return plan.build_layer(front_ends, build_network_stage(network, calibration_frames), topology, bias=PROBE_BIAS)

    generate_stream = add_mining(generator, plan.examples, build_probe, round_count // rounds_per_stream)
    train_network(network, topology, generate_stream, round_count, rounds_per_stream)
    return plan.build_final_layer(front_ends, build_network_stage(network, calibration_frames), topology)


def _train_by_baum_welch(plan: _SpotterPlan) -> Layer:
    task, topology = plan.task, plan.topology
    front_ends = fit_front_ends(
        plan.examples, plan.period, include_changes=True, invariant=task.settings.orientation == "any"
    )
    stream = plan.create_generator(front_ends, 1).generate_stream(max(20_000, 1000 * topology.chain.states))

    def build_untrained_layer(component_count: int) -> Layer:
        weights = np.ones((topology.chain.states, BACKGROUND_COMPONENT_FACTOR * component_count))
        weights[1:, component_count:] = 0
        ones = np.ones((*weights.shape, stream.frames.shape[1]))
        emissions = Gaussians(ones, ones, weights / weights.sum(axis=1)[:, None])
        return plan.build_layer(front_ends, build_gaussians_stage(emissions), topology)

    component_count = select_largest_within_budget(task, range(1, 5), build_untrained_layer, DEFAULT_MAX_BYTES)
    fitted_topology, emissions = fit_mixtures(topology, stream, component_count, task.seed)
    return plan.build_final_layer(front_ends, build_gaussians_stage(emissions), fitted_topology)


METHOD = MethodSpec(
    name="gesture-hmm",
    kind="gestures",
    summary="one left-right hidden Markov model per label, spotted against a background state",
    settings_type=GestureHmmSettings,
    fit_layer=fit_gesture_hmm_layer,
    search_settings=({"rounds": 360}, {"states": 8}, {"trainer": "baum-welch"}),
)
