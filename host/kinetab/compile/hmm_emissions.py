"""Builds the stages that score an HMM's states: Gaussian mixtures, discrete symbols, or a neural network."""

import numpy as np

from kinetab.contract import FULL_SCALE
from kinetab.errors import KinetabError
from kinetab.learn.hmm.arrays import to_log_space
from kinetab.learn.hmm.emissions import Discrete, Gaussians
from kinetab.learn.hmm.network import MAX_STANDARD_SCORE, EmissionNetwork, Float32Array
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels import gaussians
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT
from kinetab_runtime.kernels.network import ACTIVATION_LIMIT, INPUT_LIMIT, MAX_GAIN, OUTPUT_ALIGNMENT, WEIGHT_ZERO_POINT

MIN_VARIANCE = 5  # in squared counts; a narrower Gaussian would need a gain above the kernel's limit
ACTIVATION_HEADROOM = 1.5


def build_gaussians_stage(emissions: Gaussians) -> Stage:
    """Return a stage that scores each state. The means and covariances of `emissions` must be in counts."""
    width = emissions.channels
    if width > gaussians.MAX_COLUMNS:
        raise KinetabError(f"Gaussians compile with at most {gaussians.MAX_COLUMNS} channels, not {width}")
    covariances = emissions.covariances if emissions.full else emissions.covariances[..., None] * np.eye(width)
    is_used = emissions.weights > 0
    covariances = covariances[is_used] + MIN_VARIANCE * np.eye(width)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances))
    exact_gains = whitening * gaussians.COUNTS_PER_SIGMA
    shifts = np.clip(np.floor(np.log2(gaussians.MAX_GAIN / np.abs(exact_gains).max(axis=2))), gaussians.MIN_SHIFT, 31)
    gains = np.rint(exact_gains * 2 ** shifts[:, :, None])
    log_normalisers = np.log(np.sqrt(2 * np.pi) / np.diagonal(whitening, axis1=1, axis2=2)).sum(axis=1)
    costs = log_normalisers - to_log_space(emissions.weights[is_used])
    costs = np.minimum(np.rint((costs - costs.min()) * COUNTS_PER_NAT), FULL_SCALE)
    means = np.clip(np.rint(emissions.means[is_used][:, :, None]), -FULL_SCALE, FULL_SCALE)
    is_stored = np.column_stack([np.ones(width), np.tri(width) if emissions.full else np.eye(width)]) > 0
    # Each component stores its cost and, per channel, a mean and one row of the whitening matrix.
    rows = np.column_stack([costs, np.concatenate([means, gains], axis=2)[:, is_stored]])
    log_add_table = np.rint(COUNTS_PER_NAT * np.log1p(np.exp(-(np.arange(gaussians.LOG_ADD_TABLE_SIZE) + 0.375) / 16)))
    data = np.r_[log_add_table, shifts.ravel()].astype(np.uint8).tobytes()
    return Stage("gaussians", pack_words(emissions.states, emissions.full, is_used.sum(axis=1), rows), data)


def build_symbols_stage(emissions: Discrete) -> Stage:
    if emissions.symbols > FULL_SCALE:
        raise KinetabError(f"a discrete HMM compiles with at most {FULL_SCALE} symbols, not {emissions.symbols}")
    scores = np.maximum(np.rint(to_log_space(emissions.probabilities.T) * COUNTS_PER_NAT), -FULL_SCALE)
    return Stage("symbols", pack_words(emissions.states, emissions.symbols, scores))


def build_network_stage(network: EmissionNetwork, frames: Float32Array) -> Stage:
    """Quantise `network`. `frames` are representative inputs, which calibrate the range of the activations."""
    exact_gains = (INPUT_LIMIT + 1) / MAX_STANDARD_SCORE / network.std
    shifts = np.clip(np.floor(np.log2(MAX_GAIN / exact_gains)), 0, 30)
    gains = np.minimum(np.rint(exact_gains * 2**shifts), MAX_GAIN)
    max_width = max(len(network.mean), *(len(layer.bias) for layer in network.layers))
    table = [pack_words(len(network.layers), max_width, np.column_stack([network.mean, gains, shifts]))]
    data = b""
    scales = gains / 2**shifts * network.std  # counts per unit of each input
    activations = network.forward(np.pad(network.standardise(frames), ((network.context_frames, 0), (0, 0)), "edge"))
    for layer, output in zip(network.layers, activations[1:], strict=True):
        output_count = len(layer.bias)
        weights = layer.weights / np.tile(scales, layer.taps)[:, None]
        max_weight_scales = (WEIGHT_ZERO_POINT - 1) / np.maximum(np.abs(weights).max(axis=0), 1e-6)
        if layer is network.layers[-1]:
            scales = np.full(output_count, COUNTS_PER_NAT)
            shifts = np.clip(np.floor(np.log2(max_weight_scales / COUNTS_PER_NAT)), 0, 30)
        else:
            # The next layer compensates for a ReLU unit's scale, so it is chosen to let the weights use all 8 bits.
            max_activation_scale = (
                ACTIVATION_LIMIT / ACTIVATION_HEADROOM / max(float(output.max()), float(np.abs(layer.bias).max()), 1)
            )
            shifts = np.clip(np.ceil(np.log2(max_weight_scales / max_activation_scale)), 0, 30)
            scales = max_weight_scales / 2**shifts
        rounded = np.clip(np.rint(weights * scales * 2**shifts) + WEIGHT_ZERO_POINT, 0, 255)
        padded = np.pad(np.vstack([shifts, rounded]), ((0, 0), (0, -output_count % OUTPUT_ALIGNMENT)))
        data += padded.astype(np.uint8).tobytes()
        biases = np.clip(np.rint(layer.bias * scales + 0.5), -FULL_SCALE, FULL_SCALE)  # a shift truncates
        table.append(pack_words(layer.taps, layer.dilation, output_count, biases))
    return Stage("network", pack_words(*table), data)
