"""Timers as ages: the time since an atom was last true or false. A timer literal is a threshold on an age."""

from libc.math cimport log
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

cdef enum:
    NEVER = 0x7FFFFFFF
    AGE_BINS = 256


def compute_ages(
    const uint8_t[::1] truth, const int64_t[::1] times, const uint8_t[::1] is_first, bint since_false, int count,
    bint exclude_current,
):
    result = np.empty(truth.shape[0], np.int32)
    cdef int32_t[::1] ages = result
    cdef int64_t[::1] occurrences = np.empty(count, np.int64)  # the latest first
    cdef Py_ssize_t point, rank
    cdef int64_t age
    for point in range(truth.shape[0]):
        if point == 0 or is_first[point]:
            for rank in range(count):
                occurrences[rank] = times[point] - 1 if since_false else -(1LL << 40)
        age = times[point] - occurrences[count - 1] - 1
        if truth[point] != since_false:
            for rank in range(count - 1, 0, -1):
                occurrences[rank] = occurrences[rank - 1]
            occurrences[0] = times[point]
        if not exclude_current:
            age = times[point] - occurrences[count - 1]
        ages[point] = <int32_t>min(age, <int64_t>NEVER)
    return result


def find_best_durations(
    const uint8_t[:, ::1] ages, const int32_t[:, :, ::1] duration_ranges, const double[:, ::1] costs,
    const Py_ssize_t[::1] window_points, const Py_ssize_t[::1] window_offsets, Py_ssize_t seed_window,
    const Py_ssize_t[::1] negative_points, double negative_weight,
):
    cdef Py_ssize_t column, index, window, window_count = window_offsets.shape[0] - 1
    all_gains, all_durations = np.full((ages.shape[0], 2), -np.inf), np.zeros((ages.shape[0], 2), np.int32)
    cdef double[:, ::1] gains = all_gains
    cdef int32_t[:, ::1] durations = all_durations
    # Cumulative histograms: entry d counts the ages below d.
    cdef int32_t[:, ::1] histograms = np.empty((3, AGE_BINS + 1), np.int32)
    cdef int youngest, oldest, side, duration, first, last, positives, negatives, best_positives, best_negatives
    cdef int seed_youngest = 0, seed_oldest = AGE_BINS, previous_positives, best_first = 0, best_last = 0
    cdef double gain, negative_count = negative_points.shape[0] * negative_weight
    cdef double parent_precision = window_count / (window_count + negative_count + 0.5)
    cdef const uint8_t* column_ages
    for column in range(ages.shape[0]):
        if duration_ranges[column, 0, 1] == 0 and duration_ranges[column, 1, 1] == 0:
            continue
        column_ages = &ages[column, 0]
        histograms[:] = 0
        for window in range(window_count):
            youngest, oldest = AGE_BINS - 1, 0
            for index in range(window_offsets[window], window_offsets[window + 1]):
                youngest = min(youngest, <int>column_ages[window_points[index]])
                oldest = max(oldest, <int>column_ages[window_points[index]])
            histograms[0, youngest + 1] += 1
            histograms[1, oldest + 1] += 1
            if window == seed_window:
                seed_youngest, seed_oldest = youngest, oldest
        for index in range(negative_points.shape[0]):
            histograms[2, column_ages[negative_points[index]] + 1] += 1
        for duration in range(1, max(duration_ranges[column, 0, 1], duration_ranges[column, 1, 1]) + 1):
            for index in range(3):
                histograms[index, duration] += histograms[index, duration - 1]
        for side in range(2):
            first, last = duration_ranges[column, side, 0], duration_ranges[column, side, 1]
            if side == 0:
                first = max(first, seed_youngest + 1)
            else:
                last = min(last, seed_oldest)
            previous_positives = best_positives = best_negatives = -1
            # Durations are visited from the strictest to the loosest, so only a new positive can raise the gain.
            for index in range(last - first + 1):
                duration = first + index if side == 0 else last - index
                positives, negatives = histograms[side, duration], histograms[2, duration]
                if side == 1:
                    positives, negatives = window_count - positives, negative_points.shape[0] - negatives
                if positives and (positives != previous_positives or duration == 1):
                    gain = positives * log(positives / (positives + negatives * negative_weight + 0.5) / parent_precision)
                    gain -= costs[column, <int>(duration > 1)]
                    if gain > gains[column, side]:
                        gains[column, side], best_positives, best_negatives = gain, positives, negatives
                        best_first = best_last = duration
                if positives == best_positives and negatives == best_negatives and best_first > 1:
                    best_last = duration
                previous_positives = positives
            durations[column, side] = (best_first + best_last) // 2
    return all_gains, all_durations
