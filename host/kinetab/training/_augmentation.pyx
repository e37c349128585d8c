"""The inner loops of augmentation."""

import numpy as np

from libc.math cimport sqrt

cdef short MISSING = -32768


def render_segments(
    const short[:, ::1] samples, const double[:, ::1] time_polynomials, const Py_ssize_t[::1] row_counts,
    const Py_ssize_t[:, ::1] columns, const float[:, :, ::1] weights, const float[:, ::1] offsets,
    const Py_ssize_t[::1] blend_rows, const float[::1] noise_levels, const float[::1] noise_table,
):
    """Return the concatenated segments. Every argument but `samples`, `columns` and `noise_table` is per segment.

    A segment interpolates `samples` at the rows given by a quadratic in its progress from 0 to 1. An output channel
    is the weighted sum of its input `columns`, plus its offset and noise. The step from the previous segment decays
    over `blend_rows`. A row that has a missing value, or is followed by one that has, is copied unchanged.
    """
    cdef Py_ssize_t channel_count = samples.shape[1], last_row = samples.shape[0] - 1
    cdef Py_ssize_t segment, row, channel, term, lower, upper, output_row = 0, noise_index = 0
    cdef double progress, position, progress_per_row
    cdef float fraction, value, blend_weight
    cdef bint is_missing
    result = np.empty((np.sum(row_counts), channel_count), np.int16)
    cdef short[:, ::1] output = result
    cdef float[::1] interpolated = np.empty(channel_count, np.float32), steps = np.zeros(channel_count, np.float32)
    with nogil:
        for segment in range(row_counts.shape[0]):
            progress_per_row = 1.0 / row_counts[segment]
            steps[:] = 0
            for row in range(row_counts[segment]):
                progress = row * progress_per_row
                position = time_polynomials[segment, 1] + progress * time_polynomials[segment, 2]
                position = min(max(time_polynomials[segment, 0] + progress * position, 0), last_row)
                lower = <Py_ssize_t>position
                upper = min(lower + 1, last_row)
                fraction = position - lower
                is_missing = False
                for channel in range(channel_count):
                    is_missing |= (samples[lower, channel] == MISSING) | (samples[upper, channel] == MISSING)
                    value = samples[upper, channel] - samples[lower, channel]
                    interpolated[channel] = samples[lower, channel] + fraction * value
                blend_weight = 1 - <float>row / blend_rows[segment] if row < blend_rows[segment] else 0
                for channel in range(channel_count):
                    noise_index = noise_index + 1 if noise_index + 1 < noise_table.shape[0] else 0
                    value = offsets[segment, channel] + noise_levels[segment] * noise_table[noise_index]
                    for term in range(columns.shape[1]):
                        value += weights[segment, channel, term] * interpolated[columns[channel, term]]
                    if row == 0 and output_row and not is_missing and output[output_row - 1, channel] != MISSING:
                        steps[channel] = output[output_row - 1, channel] - value
                    value = min(max(value + blend_weight * steps[channel], -32767), 32767)
                    if is_missing:
                        output[output_row, channel] = samples[lower, channel]
                    else:
                        output[output_row, channel] = <short>(<int>(value + 32768.5) - 32768)
                output_row += 1
    return result


def add_room_effects(
    short[::1] samples, const Py_ssize_t[::1] bounds, const Py_ssize_t[:, ::1] echo_delays,
    const float[:, ::1] echo_gains, const short[::1] noise, const Py_ssize_t[:, ::1] noise_ranges,
    const float[::1] noise_ratios,
):
    """Add reverberation and noise to each segment of mono `samples`, in place. Segment i is bounds[i] to bounds[i + 1].

    Reverberation is a series of feedback comb filters. The noise repeats a (start, stop) range of `noise`, scaled to
    `noise_ratios` times the segment's standard deviation. A segment with a missing sample is left unchanged.
    """
    cdef Py_ssize_t segment, index, echo, delay, count, position
    cdef float[::1] buffer = np.empty(np.diff(bounds).max(), np.float32)
    cdef short[::1] excerpt = np.empty(buffer.shape[0], np.int16)
    cdef short* rows
    cdef float gain, mean, noise_mean, noise_gain
    cdef double std, noise_std
    with nogil:
        for segment in range(bounds.shape[0] - 1):
            rows, count = &samples[bounds[segment]], bounds[segment + 1] - bounds[segment]
            std = compute_std(rows, count, &mean)
            if std < 0:
                continue
            for index in range(count):
                buffer[index] = rows[index] - mean
            for echo in range(echo_delays.shape[1]):
                delay, gain = echo_delays[segment, echo], echo_gains[segment, echo]
                for index in range(delay, count if gain else 0):
                    buffer[index] += gain * buffer[index - delay]
            noise_gain = noise_mean = 0
            if noise_ratios[segment]:
                position = noise_ranges[segment, 0]
                for index in range(count):
                    excerpt[index] = noise[position]
                    position = position + 1 if position + 1 < noise_ranges[segment, 1] else noise_ranges[segment, 0]
                noise_std = compute_std(&excerpt[0], count, &noise_mean)
                noise_gain = noise_ratios[segment] * std / noise_std if noise_std > 0 else 0
            for index in range(count):
                rows[index] = <short>min(max(buffer[index] + noise_gain * (excerpt[index] - noise_mean), -32767), 32767)


cdef double compute_std(const short* values, Py_ssize_t count, float* mean) noexcept nogil:
    """Store the mean and return the standard deviation, or -1 if a value is missing."""
    cdef long long total = 0, squares = 0
    cdef short minimum = 0
    cdef Py_ssize_t index
    for index in range(count):
        total += values[index]
        squares += values[index] * values[index]
        minimum = min(minimum, values[index])
    mean[0] = <double>total / count
    return -1 if minimum == MISSING else sqrt(max((squares - <double>total * total / count) / count, 0))
