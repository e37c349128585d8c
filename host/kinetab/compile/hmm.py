"""Compiles a fitted HMM, from kinetab or hmmlearn, into a model that decodes a stream."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from kinetab.compile.chain import MAX_LAG, MAX_STATES, build_chain_stage
from kinetab.compile.hmm_emissions import build_gaussians_stage, build_symbols_stage
from kinetab.compile.image import compile_image
from kinetab.contract import FULL_SCALE, Channel, Sensor
from kinetab.errors import KinetabError, Parameter
from kinetab.learn.hmm import HMM, Discrete, Gaussians, from_hmmlearn
from kinetab.learn.hmm.arrays import FloatArray, to_log_space
from kinetab.model.layers import Layer, Stage
from kinetab.model.model import Model
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT

MIN_SATURATION_SIGMAS = 12  # a reading saturates at least this many standard deviations beyond the outermost mean
COUNTS_PER_SIGMA = 20  # of the narrowest Gaussian; the remaining counts extend the range


def compile_hmm(
    fitted: Any,
    rate: float,
    channels: Sequence[str] | None = None,
    *,
    units: Sequence[str] | None = None,
    labels: Sequence[str] | None = None,
    lag: int = 8,
) -> Model:
    """Return a model that reads `rate` frames per second and decides the state of each `lag` frames later.

    `channels` names the columns (x0, x1, ... by default_names). `labels` names the states, and may repeat a name.
    """
    hmm = fitted if isinstance(fitted, HMM) else from_hmmlearn(fitted)
    chain, emissions = hmm.chain, hmm.emissions
    if chain.states > MAX_STATES:
        raise KinetabError(f"the HMM has {chain.states} states, but at most {MAX_STATES} states can be compiled")
    if not 0 <= lag <= MAX_LAG:
        raise KinetabError(t"{Parameter('lag', lag)} must be from 0 to {MAX_LAG} frames")
    if not 1e-5 <= rate <= 1e5:
        raise KinetabError(t"{Parameter('rate', rate)} must be from 0.00001 to 100000 frames per second")
    if isinstance(emissions, Discrete):
        offsets, gains, emission_stage = np.zeros(1), np.ones(1), build_symbols_stage(emissions)
    else:
        offsets, gains = _compute_channel_scales(emissions)
        covariances = emissions.covariances * (np.outer(gains, gains) if emissions.full else gains**2)
        emission_stage = build_gaussians_stage(
            Gaussians((emissions.means - offsets) * gains, covariances, emissions.weights)
        )
    channels = _validate_names("channels", channels, [f"x{column}" for column in range(len(gains))])
    units = _validate_names("units", units, [""] * len(gains))
    labels = _validate_names("labels", labels, [f"state{state}" for state in range(chain.states)])
    if len(set(channels)) < len(channels):
        raise KinetabError(t"{Parameter('channels', channels)} must not repeat a name")
    unique_labels = tuple(dict.fromkeys(labels))
    decoder = build_chain_stage(
        to_log_space(chain.start),
        to_log_space(chain.transitions),
        COUNTS_PER_NAT,
        lag,
        0,
        [*map(unique_labels.index, labels)],
    )
    exact_rate = Fraction(rate).limit_denominator(100_000)
    sensor = Sensor(
        "values",
        "values",
        exact_rate,
        tuple(map(Channel, channels, units, offsets.tolist(), gains.tolist(), strict=True)),
    )
    stages = Stage("values", sensor=0), emission_stage, decoder
    layer = Layer("states", "states", unique_labels, 1 / exact_rate, stages, {"method": "hmm"})
    return Model(compile_image([sensor], [layer]))


def _compute_channel_scales(emissions: Gaussians) -> tuple[FloatArray, FloatArray]:
    """Return the offset and the gain of each channel, both exact in float32."""
    variances = np.diagonal(emissions.covariances, axis1=2, axis2=3) if emissions.full else emissions.covariances
    low = (emissions.means - MIN_SATURATION_SIGMAS * np.sqrt(variances)).min(axis=(0, 1))
    high = (emissions.means + MIN_SATURATION_SIGMAS * np.sqrt(variances)).max(axis=(0, 1))
    # Given the other channels, a channel of a full covariance is narrower than its own variance suggests.
    precisions = (
        np.diagonal(np.linalg.inv(emissions.covariances), axis1=2, axis2=3) if emissions.full else 1 / variances
    )
    gains = np.minimum(2 * FULL_SCALE / (high - low), COUNTS_PER_SIGMA * np.sqrt(precisions.max(axis=(0, 1))))
    offsets, gains = np.array([(low + high) / 2, gains], np.float32).astype(np.float64)
    return offsets, gains


def _validate_names(parameter: str, names: Sequence[str] | None, default_names: list[str]) -> list[str]:
    if names is not None and (isinstance(names, str) or len(names) != len(default_names)):
        raise KinetabError(f"this HMM requires a list of {len(default_names)} {parameter}, not {names!r}")
    return default_names if names is None else [str(name) for name in names]
