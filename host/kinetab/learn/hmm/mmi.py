"""Trains a spotter's emission network by maximum mutual information.

The criterion is the total probability of the paths that agree with the labels, relative to that of all paths. Its
gradient with respect to the scores is the difference of two forward-backward passes.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from kinetab.learn.hmm.arrays import FloatArray
from kinetab.learn.hmm.network import EmissionNetwork, Float32Array
from kinetab.learn.hmm.spotter import BACKGROUND, GestureStream, SpotterTopology, StreamGenerator
from kinetab.progress import show_progress

BATCH_FRAMES = 512
STEPS_PER_ROUND = 64
REPLAY_DEPTH = 4  # streams kept for each round of replay
ALIGNMENT_TOLERANCE = 0.25  # the distance of a state from its uniform alignment, as a fraction of the gesture
EDGE_FRACTION = 0.1  # the fraction at each end of a labelled span that may be background
MISMATCH_PENALTY = 20.0  # finite, so that an example too short for its states still has a path
FRAME_LOSS_WEIGHT = 0.2
LEARNING_RATE = 0.008
WEIGHT_DECAY = 0.03
BOOSTING_MARGIN = 0.5  # added to a path for each mismatched frame, so that correct paths must win clearly


@dataclass(frozen=True)
class _PreparedStream:
    rows: Float32Array  # standardised frames
    penalties: Float32Array
    log_prior: Float32Array


def train_network(
    network: EmissionNetwork,
    topology: SpotterTopology,
    generate_stream: StreamGenerator,
    round_count: int,
    rounds_per_stream: int = 1,
) -> None:
    """Train `network` in place by Adam with decoupled weight decay, and a learning rate that falls to zero.

    Only one round in `rounds_per_stream` generates a stream. The others replay batches of recent streams.
    """
    momentum, second_moment = np.zeros_like(network.parameters), np.zeros_like(network.parameters)
    recent: deque[_PreparedStream] = deque(maxlen=1 + REPLAY_DEPTH * (rounds_per_stream - 1))
    false_positives, context = None, network.context_frames
    step_count = round_count * STEPS_PER_ROUND
    with show_progress("Training the gestures", step_count) as advance:
        for step in range(step_count):
            is_new = step // STEPS_PER_ROUND % rounds_per_stream == 0
            first = step % STEPS_PER_ROUND * BATCH_FRAMES
            if is_new and not first:
                stream = generate_stream(STEPS_PER_ROUND * BATCH_FRAMES + context, false_positives)
                recent.append(
                    _PreparedStream(network.standardise(stream.frames), *_compute_penalties(topology, stream))
                )
                false_positives = np.zeros(len(stream.frames))
            prepared = recent[-1 if is_new else (step + step // STEPS_PER_ROUND) % len(recent)]
            batch = slice(first + context, first + context + BATCH_FRAMES)
            activations = network.forward(prepared.rows[first : batch.stop])
            error, background_deficit = _compute_score_gradient(
                topology, activations[-1], prepared.penalties[batch], prepared.log_prior
            )
            if is_new and false_positives is not None:
                false_positives[batch] = background_deficit
            gradient = network.compute_gradient(activations, error)
            momentum += 0.1 * (gradient - momentum)
            second_moment += 0.01 * (gradient * gradient - second_moment)
            rate = LEARNING_RATE * min((step + 1) / 50, 1, 1.5 * (1 - step / step_count))
            network.parameters *= 1 - rate * WEIGHT_DECAY
            network.parameters -= rate * momentum / (np.sqrt(second_moment / (1 - 0.99 ** (step + 1))) + 1e-3)
            advance(1)


def _compute_score_gradient(
    topology: SpotterTopology, scores: Float32Array, penalties: Float32Array, log_prior: Float32Array
) -> tuple[Float32Array, FloatArray]:
    """Return the gradient of the loss, and for each frame the background probability that went to gestures."""
    chain, bounds = topology.chain, np.array([0, len(scores)])
    numerator = chain.run_forward_backward((scores - penalties)[:, :, None], bounds).posteriors
    boosted = scores + penalties * (BOOSTING_MARGIN / MISMATCH_PENALTY)
    error = chain.run_forward_backward(boosted[:, :, None], bounds).posteriors - numerator
    background_deficit = -error[:, 0]
    # A frame-level cross-entropy term keeps the scores of unfinished paths comparable.
    error += FRAME_LOSS_WEIGHT * (_compute_softmax(scores + log_prior) - numerator)
    error[np.abs(error) < 1e-9] = 0  # denormal numbers are slow
    return error.astype(np.float32), background_deficit


def _compute_penalties(topology: SpotterTopology, stream: GestureStream) -> tuple[Float32Array, Float32Array]:
    """Return penalties [frames, states], zero where a state agrees with the labels, and each state's log prior."""
    penalties = np.full((len(stream.labels), 1 + topology.state_counts.sum()), MISMATCH_PENALTY, np.float32)
    penalties[(stream.labels == BACKGROUND) | (np.abs(stream.progress - 0.5) > 0.5 - EDGE_FRACTION), 0] = 0
    for label, (first, state_count) in enumerate(zip(1 + topology.first_states, topology.state_counts, strict=True)):
        frames = np.flatnonzero(stream.labels == label)
        is_misaligned = np.abs(stream.progress[frames, None] - (np.arange(state_count) + 0.5) / state_count) > max(
            ALIGNMENT_TOLERANCE, 0.6 / state_count
        )
        penalties[frames, first : first + state_count] = is_misaligned * MISMATCH_PENALTY
    counts = np.bincount(stream.labels - BACKGROUND, minlength=1 + len(topology.state_counts)) + 1
    sizes = np.r_[1, topology.state_counts]
    return penalties, np.log(np.repeat(counts / sizes, sizes) / counts.sum()).astype(np.float32)


def _compute_softmax(scores: Float32Array) -> Float32Array:
    probabilities: Float32Array = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    return probabilities
