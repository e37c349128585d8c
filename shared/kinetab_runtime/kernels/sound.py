"""Audio front end for states: statistics of the short-time spectra within a long hop.

A row holds the mean of each feature, the log mean absolute change of each feature, and four envelope columns: the
loudness peak, dip and rise, and the spectral flux. The same columns follow for the last loud hop, and then the level of
that hop's decaying peak above the current one. A short sound such as a bark thus remains visible in the silence after
it.

Scaling and overflow: features are base-2 logarithms with OCTAVE counts per octave, clamped to MAX_FEATURE. A hop has at
most 128 spectra, so a feature's sum is at most 2**22. Waveform sums have at most 512 terms below 2**17.
"""

from kinetab_runtime.kernels.fft import COSINES_OFFSET, FFT_SIZE, SIGNAL_OFFSET
from kinetab_runtime.kernels.logarithm import OCTAVE, log2
from kinetab_runtime.kernels.mel import (
    BAND_COUNT,
    COEFFICIENT_COUNT,
    NEW_SAMPLES,
    RING_START,
    compute_coefficient,
    compute_log_mel,
    prepare_ring,
    push_samples,
)
from kinetab_runtime.kernels.types import I16, I32, U8
from kinetab_runtime.layout import HOP, MISSING, OWN, SOURCE_AT, TARGET_AT, TARGET_WIDTH

PEAK_DECAY = OWN + 4  # subtracted from the held peak at each hop

# The features of one spectrum. The cepstral coefficients follow them.
LEVEL = 0
CROSSINGS = 1
CREST = 2
LOUDNESS = 3
ROUGHNESS = 4
TONALITY = 5
FIXED_FEATURE_COUNT = 6

# `state`, after the words that `mel` uses
HOP_POSITION = 3
HAS_PREVIOUS_SPECTRUM = 4
SPECTRUM_COUNT = 5
DELTA_COUNT = 6
# The statistics follow the bands in `state`: these words, then FEATURE_WORDS per feature.
MAX_LOUDNESS = 0
MIN_LOUDNESS = 1
MAX_RISE = 2
FLUX_SUM = 3
HELD_PEAK = 4  # peak of the last loud hop + MAX_FEATURE; 0 for none
FEATURES_OFFSET = 5
LAST_VALUE = 0
SUM = 1
DELTA_SUM = 2
FEATURE_WORDS = 3
# In `work`, the ring is followed by the previous spectrum's bands and the columns of the last loud hop.

ENVELOPE_COLUMNS = 4
MAX_FEATURE = 16383
DELTA_FLOOR = 2  # added to a mean change, so that a change of zero has a logarithm


def _get_statistics_offset(table: I16) -> int:
    return SIGNAL_OFFSET + table[FFT_SIZE] + table[BAND_COUNT] + 1


def _accumulate_feature(state: I32, statistics: int, feature: int, value: int) -> None:
    offset = statistics + FEATURES_OFFSET + feature * FEATURE_WORDS
    value = max(-MAX_FEATURE, min(value, MAX_FEATURE)) + MAX_FEATURE  # non-negative, so every build divides identically
    if state[HAS_PREVIOUS_SPECTRUM]:
        state[offset + DELTA_SUM] += abs(value - state[offset + LAST_VALUE])
    state[offset + LAST_VALUE] = value
    state[offset + SUM] += value


def _compute_log_ratio(numerator: int, denominator: int) -> int:
    return log2(numerator) - log2(denominator)


def _accumulate_waveform(table: I16, state: I32, work: I16, statistics: int) -> None:
    fft_size = table[FFT_SIZE]
    total = 0
    for offset in range(fft_size):
        total += work[offset]
    mean = (total + (fft_size >> 1)) >> (8 if fft_size == 256 else 9)
    offset = state[RING_START]
    previous = work[offset] - mean
    amplitude_sum = fft_size >> 2  # a floor of 1/4 count per sample, for silence
    slope_sum = amplitude_sum
    max_slope = 0
    crossings = 1
    for _index in range(fft_size):
        value = work[offset] - mean
        offset = (offset + 1) & (fft_size - 1)
        amplitude_sum += abs(value)
        if value ^ previous < 0:
            crossings += 1
        slope = abs(value - previous)
        slope_sum += slope
        max_slope = max(max_slope, slope)
        previous = value
    _accumulate_feature(state, statistics, LEVEL, _compute_log_ratio(amplitude_sum, fft_size))
    _accumulate_feature(state, statistics, CROSSINGS, log2(crossings))
    _accumulate_feature(state, statistics, CREST, _compute_log_ratio(max_slope * fft_size + (fft_size >> 2), slope_sum))


def _accumulate_spectrum(table: I16, state: I32, work: I16, statistics: int, loudness: int) -> None:
    fft_size = table[FFT_SIZE]
    edges = COSINES_OFFSET + fft_size
    previous = 0
    total = 1
    variation = 1
    max_magnitude = 1
    for offset in range(SIGNAL_OFFSET + 2 * table[edges], SIGNAL_OFFSET + 2 * table[edges + table[BAND_COUNT] + 1], 2):
        total += state[offset]
        variation += abs(state[offset] - previous)
        previous = state[offset]
        max_magnitude = max(max_magnitude, previous)
    flux = 0
    for band in range(table[BAND_COUNT]):
        relative_level = state[SIGNAL_OFFSET + fft_size + band] - loudness
        flux += abs(relative_level - work[fft_size + band])
        work[fft_size + band] = relative_level
    if state[HAS_PREVIOUS_SPECTRUM]:
        rise = loudness + MAX_FEATURE - state[statistics + FEATURES_OFFSET + LOUDNESS * FEATURE_WORDS + LAST_VALUE]
        state[statistics + MAX_RISE] = max(state[statistics + MAX_RISE], rise)
        state[statistics + FLUX_SUM] += flux
        state[DELTA_COUNT] += 1
    state[statistics + MAX_LOUDNESS] = (
        max(state[statistics + MAX_LOUDNESS], loudness) if state[SPECTRUM_COUNT] else loudness
    )
    state[statistics + MIN_LOUDNESS] = (
        min(state[statistics + MIN_LOUDNESS], loudness) if state[SPECTRUM_COUNT] else loudness
    )
    _accumulate_feature(state, statistics, LOUDNESS, loudness)
    _accumulate_feature(state, statistics, ROUGHNESS, _compute_log_ratio(variation, total))
    _accumulate_feature(state, statistics, TONALITY, _compute_log_ratio(max_magnitude, total))
    for row in range(table[COEFFICIENT_COUNT]):
        _accumulate_feature(state, statistics, FIXED_FEATURE_COUNT + row, compute_coefficient(table, state, row))
    state[SPECTRUM_COUNT] += 1


def _compute_log_mean_delta(delta_sum: int, delta_count: int) -> int:
    return (
        _compute_log_ratio(delta_sum + DELTA_FLOOR * delta_count, delta_count) - 8 * OCTAVE if delta_count else MISSING
    )


def _write_features(table: I16, state: I32, target: I16, output: int, feature_count: int) -> None:
    """Write the columns of this hop and reset the statistics."""
    statistics = _get_statistics_offset(table)
    delta_count = state[DELTA_COUNT]
    for feature in range(feature_count):
        offset = statistics + FEATURES_OFFSET + feature * FEATURE_WORDS
        target[output + feature] = state[offset + SUM] // state[SPECTRUM_COUNT] - MAX_FEATURE
        target[output + feature_count + feature] = _compute_log_mean_delta(state[offset + DELTA_SUM], delta_count)
        state[offset + SUM] = 0
        state[offset + DELTA_SUM] = 0
    offset = output + 2 * feature_count
    target[offset] = state[statistics + MAX_LOUDNESS] - target[output + LOUDNESS]
    target[offset + 1] = target[output + LOUDNESS] - state[statistics + MIN_LOUDNESS]
    target[offset + 2] = state[statistics + MAX_RISE] if delta_count else MISSING
    target[offset + 3] = _compute_log_mean_delta(state[statistics + FLUX_SUM], delta_count * table[BAND_COUNT])
    state[statistics + MAX_RISE] = 0
    state[statistics + FLUX_SUM] = 0
    state[SPECTRUM_COUNT] = 0
    state[DELTA_COUNT] = 0


def _write_peak_hold(table: I16, state: I32, work: I16, target: I16, output: int, column_count: int) -> None:
    """Write the columns of the last loud hop, which is this hop if it reaches the decaying peak."""
    statistics = _get_statistics_offset(table)
    held_columns = table[FFT_SIZE] + table[BAND_COUNT]
    hop_peak = state[statistics + MAX_LOUDNESS] + MAX_FEATURE
    state[statistics + HELD_PEAK] = max(hop_peak, state[statistics + HELD_PEAK] - table[PEAK_DECAY])
    for column in range(column_count):
        if state[statistics + HELD_PEAK] == hop_peak:
            work[held_columns + column] = target[output + column]
        target[output + column_count + column] = work[held_columns + column]
    target[output + 2 * column_count] = state[statistics + HELD_PEAK] - hop_peak


def run(table: I16, data: U8, state: I32, work: I16, source: I16, target: I16, bus: I32, count: int) -> int:
    offset = table[SOURCE_AT]
    stride = min(table[FFT_SIZE], table[HOP])
    feature_count = FIXED_FEATURE_COUNT + table[COEFFICIENT_COUNT]
    column_count = 2 * feature_count + ENVELOPE_COLUMNS
    frame_count = 0
    while count > 0:
        chunk_size = min(count, min(stride - state[NEW_SAMPLES], table[HOP] - state[HOP_POSITION]))
        offset = push_samples(table, state, work, source, offset, chunk_size)
        count -= chunk_size
        state[HOP_POSITION] += chunk_size
        if state[NEW_SAMPLES] == stride:
            is_present = prepare_ring(table, state, work)
            if is_present:
                _accumulate_waveform(table, state, work, _get_statistics_offset(table))
                loudness = compute_log_mel(table, data, state, work)
                _accumulate_spectrum(table, state, work, _get_statistics_offset(table), loudness)
            state[HAS_PREVIOUS_SPECTRUM] = is_present
        if state[HOP_POSITION] == table[HOP]:
            state[HOP_POSITION] = 0
            output = table[TARGET_AT] + frame_count * table[TARGET_WIDTH]
            frame_count += 1
            if state[SPECTRUM_COUNT]:
                _write_features(table, state, target, output, feature_count)
                _write_peak_hold(table, state, work, target, output, column_count)
            else:
                state[_get_statistics_offset(table) + HELD_PEAK] = 0
                for column in range(2 * column_count + 1):
                    target[output + column] = MISSING
    return frame_count
