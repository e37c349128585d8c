"""The audio front ends: cepstra of short hops for gestures, and a summary of long hops for states."""

from collections.abc import Iterator, Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import Sensor
from kinetab.errors import KinetabError
from kinetab.frontend.base import FrontEnd
from kinetab.frontend.windows import Feature
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.image import MAX_WORD
from kinetab_runtime.kernels.cepstra import TAP_BITS
from kinetab_runtime.kernels.fft import UNIT
from kinetab_runtime.kernels.logarithm import OCTAVE
from kinetab_runtime.kernels.mel import WEIGHT_BITS

type FloatArray = NDArray[np.float64]

SPEECH_FRAME_SECONDS = 0.02  # the hop for speech
FFT_SIZES = {8000: 256, 16000: 512}  # 32 ms at either rate
MIN_FREQUENCY_HZ = 60
MEL_KNEE_HZ = 700
MEL_BAND_COUNT = 24
DELTA_RADIUS_SECONDS = 0.035  # on each side of a frame
ORDER_SUFFIXES = ("", " delta", " acceleration")
SPEECH_PEAK_DECAY = 2  # in octaves per second
SUMMARY_PEAK_DECAY = 1
SUMMARY_COEFFICIENTS = 10
SPECTRUM_FEATURES = ("level", "crossings", "crest", "loudness", "roughness", "tonality")


def _compute_hop(sensor: Sensor, period: Fraction) -> int:
    if sensor.rate not in FFT_SIZES:
        raise KinetabError(f"audio sensor {sensor.name} runs at {float(sensor.rate):g} Hz; use 8000 or 16000")
    if sensor.rate * period > MAX_WORD:
        raise KinetabError(
            f"frames of {float(period):g} s are too long for audio sensor {sensor.name}, which allows at most "
            f"{100 * MAX_WORD // sensor.rate / 100} s; put it in a separate layer from the slower sensors"
        )
    return int(sensor.rate * period)


def _build_bit_reversal_swaps(count: int) -> bytes:
    reversed_indices = [int(f"{index:0{count.bit_length() - 1}b}"[::-1], 2) for index in range(count)]
    return bytes(value for pair in enumerate(reversed_indices) if pair[0] < pair[1] for value in pair)


def _build_dct_matrix(coefficients: int) -> FloatArray:
    """Return rows 1 and up of the orthonormal DCT-II. Each sums to exactly zero, so that gain cancels."""
    angles = np.outer(np.arange(1, coefficients + 1), np.arange(MEL_BAND_COUNT) + 0.5) * np.pi / MEL_BAND_COUNT
    cumulative = np.rint(np.cumsum(np.cos(angles), axis=1) * np.sqrt(2 / MEL_BAND_COUNT) * (1 << WEIGHT_BITS))
    return np.asarray(np.diff(cumulative, axis=1, prepend=0))


def _build_spectral_stage(
    kind: str, index: int, rate: int, coefficients: int, header: list[int], *extra_tables: FloatArray
) -> Stage:
    """Combine the FFT, mel and DCT tables with a kernel's own four `header` words and its `extra_tables`."""
    fft_size = FFT_SIZES[rate]
    swaps = _build_bit_reversal_swaps(fft_size // 2)
    cosines = np.rint(UNIT * np.cos(2 * np.pi * np.arange(fft_size) / fft_size))
    # Evenly spaced in mels. Band i rises from corner i, peaks at the next and ends at the one after.
    corners = (
        (np.geomspace(MEL_KNEE_HZ + MIN_FREQUENCY_HZ, MEL_KNEE_HZ + rate / 2, MEL_BAND_COUNT + 2) - MEL_KNEE_HZ)
        * fft_size
        / rate
    )
    bins = np.arange(fft_size // 2)
    rising_weights = np.minimum(np.rint(256 * (np.interp(bins, corners, np.arange(MEL_BAND_COUNT + 2)) % 1)), 255)
    sizes = [fft_size, len(swaps) // 2, MEL_BAND_COUNT, coefficients]
    table = pack_words(
        sizes, header, cosines, np.searchsorted(bins, corners), _build_dct_matrix(coefficients), *extra_tables
    )
    return Stage(kind, table, swaps + rising_weights.astype(np.uint8).tobytes(), index)


def _build_delta_filters(orders: int, reach: int) -> FloatArray:
    """Return FIR filters for the centre frame and for the least-squares slope and curvature over `reach` frames."""
    positions = np.arange(reach, -reach - 1, -1) / max(reach, 1)
    polynomials = [(positions == 0).astype(float), positions, positions**2 - np.mean(positions**2)][:orders]
    filters = np.rint(
        np.array([polynomial / (polynomial @ polynomial) for polynomial in polynomials]) * (1 << TAP_BITS)
    )
    filters[1:, reach] -= filters[1:].sum(axis=1)  # a constant has no slope, even after rounding
    return np.asarray(filters)


def _format_mfcc_names(coefficients: int) -> list[str]:
    return [f"mfcc{number + 1}" for number in range(coefficients)]


def cepstra(
    index: int,
    sensor: Sensor,
    period: Fraction,
    coefficients: int = 12,
    orders: int = 2,
    level: bool = True,
    reach: float = DELTA_RADIUS_SECONDS,
) -> FrontEnd:
    """Return a front end that computes the level relative to its recent peak, and the MFCCs.

    `orders=2` adds their deltas, and `orders=3` their accelerations too. No column depends on the gain. With deltas,
    a row describes the frame `reach` seconds earlier.
    """
    hop = _compute_hop(sensor, period)
    for name, value, maximum in (
        ("coefficients", coefficients, MEL_BAND_COUNT - 1),
        ("orders", orders, len(ORDER_SUFFIXES)),
    ):
        if not 1 <= value <= maximum:
            raise KinetabError(f"the audio front end's {name} must be from 1 to {maximum}, not {value}")
    filters = _build_delta_filters(orders, max(1, round(reach / period)) if orders > 1 else 0)
    header = [*filters.shape, round(SPEECH_PEAK_DECAY * OCTAVE * period), 0 if level else 1]
    stage = _build_spectral_stage("cepstra", index, int(sensor.rate), coefficients, header, filters)
    columns = ["level", *_format_mfcc_names(coefficients)]
    names = [f"{sensor.name} {column}{order}" for order in ORDER_SUFFIXES[:orders] for column in columns]
    return FrontEnd(stage, tuple(names if level else names[1:]), hop)


def _generate_summary_features(columns: Sequence[Feature]) -> Iterator[Feature]:
    """Yield only lags and means. The columns already include extremes and changes, and more of them overfit."""
    for column in columns:
        yield from (column, column.shift(2))
    for column in columns[: len(columns) // 2]:  # the other columns hold their values, so they need no means
        yield from (column.rolling_mean(4), column.rolling_mean(8))


def summary(index: int, sensor: Sensor, period: Fraction) -> FrontEnd:
    """Return a front end that summarises the spectra within each `period`, for a states layer."""
    hop = _compute_hop(sensor, period)
    header = [round(SUMMARY_PEAK_DECAY * OCTAVE * period), 0, 0, 0]
    stage = _build_spectral_stage("sound", index, int(sensor.rate), SUMMARY_COEFFICIENTS, header)
    features = [*SPECTRUM_FEATURES, *_format_mfcc_names(SUMMARY_COEFFICIENTS)]
    columns = [*features, *(f"{feature} change" for feature in features), "peak", "dip", "rise", "flux"]
    columns += [*(f"last loud {column}" for column in columns), "hush"]
    return FrontEnd(stage, tuple(f"{sensor.name} {column}" for column in columns), hop, _generate_summary_features)
