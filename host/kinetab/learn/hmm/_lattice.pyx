"""The HMM recursions over frames and states. Transitions are CSR matrices: (row starts, columns, weights)."""

import numpy as np

from cython cimport floating
from libc.math cimport INFINITY, exp, log

# Scaled probabilities are rounded up to FLOOR instead of underflowing. That is harmless unless a path through
# such a cell is probable, which shows as a backward variable above MAX_EXACT_BETA.
cdef extern from *:
    const double FLOOR "1e-150"
    const double LOG_FLOOR "(-345.0)"
    const double MAX_EXACT_BETA "1e135"


def subtract_peaks(const floating[:, ::1] scores, double[:, ::1] shifted, double[::1] peaks):
    """Store each row's maximum in `peaks`, and the row minus that maximum in `shifted`."""
    cdef Py_ssize_t frame, column, width = scores.shape[1]
    cdef double peak
    cdef const floating *row
    cdef double *out
    with nogil:
        for frame in range(scores.shape[0]):
            row = &scores[frame, 0]
            out = &shifted[frame, 0]
            peak = -1e300
            for column in range(width):
                peak = max(peak, row[column])
            for column in range(width):
                out[column] = max(row[column] - peak, LOG_FLOOR)
            peaks[frame] = peak


cdef inline double sum_edges(
    const double *values, Py_ssize_t states, Py_ssize_t edge, Py_ssize_t last,
    const int *neighbour, const double *weight
) noexcept nogil:
    """Return the weighted sum over one state's edges, with fast paths for two edges and for a dense row."""
    cdef double even_sum = 0, odd_sum = 0
    cdef Py_ssize_t state
    if last - edge == 2:
        return values[neighbour[edge]] * weight[edge] + values[neighbour[edge + 1]] * weight[edge + 1]
    if last - edge == states:
        weight += edge
        for state in range(0, states - 1, 2):
            even_sum += values[state] * weight[state]
            odd_sum += values[state + 1] * weight[state + 1]
        return even_sum + odd_sum + (values[states - 1] * weight[states - 1] if states & 1 else 0)
    for edge in range(edge, last):
        even_sum += values[neighbour[edge]] * weight[edge]
    return even_sum


cdef inline double apply_emission(double predicted, double likelihoods) noexcept nogil:
    return max(predicted * likelihoods, FLOOR) if predicted > 0 else 0


cdef double run_scaled_forward(
    const double *likelihoods, Py_ssize_t frames, Py_ssize_t states, const double *start, const double *end,
    const int *first, const int *source, const double *weight, const double *left_right, double *alpha,
    double *scales,
) noexcept nogil:
    cdef Py_ssize_t frame, state
    cdef double total, predicted, scale, log_likelihood = 0
    cdef double *current = alpha
    cdef double *previous
    for frame in range(frames):
        current = alpha + frame * states
        previous = current - states
        total = 0
        if frame and left_right:
            predicted = 0
            for state in range(states):
                predicted += previous[state] * left_right[2 * state]
                current[state] = apply_emission(predicted, likelihoods[frame * states + state])
                total += current[state]
                predicted = previous[state] * left_right[2 * state + 1]
        else:
            for state in range(states):
                if frame:
                    predicted = sum_edges(previous, states, first[state], first[state + 1], source, weight)
                else:
                    predicted = start[state]
                current[state] = apply_emission(predicted, likelihoods[frame * states + state])
                total += current[state]
        scales[frame] = 1
        if not 1e-30 < total < 1e3:  # rescaling every frame would put a division on the critical path
            if total == 0:
                return -INFINITY
            scales[frame] = scale = 1 / total
            for state in range(states):
                current[state] *= scale
            log_likelihood += log(total)
    total = 0
    for state in range(states):
        total += current[state] * end[state]
    if total == 0:
        return -INFINITY
    scales[frames] = 1 / total
    return log_likelihood + log(total)


cdef bint run_scaled_backward(
    const double *likelihoods, Py_ssize_t frames, Py_ssize_t states, const double *end,
    const int *first, const int *target, const double *weight, const double *left_right,
    const double *alpha, const double *scales, double *weighted_beta, double *posteriors,
) noexcept nogil:
    """Fill `posteriors`, and `weighted_beta` with beta times the emission. Return False if FLOOR made them inexact."""
    cdef Py_ssize_t frame, state
    cdef double scale, state_alpha, beta, next_state_beta
    cdef const double *current
    cdef double *beta_row
    for frame in range(frames - 1, -1, -1):
        current = alpha + frame * states
        beta_row = weighted_beta + frame * states
        scale = scales[frame]
        next_state_beta = 0
        for state in range(states - 1, -1, -1):
            if frame == frames - 1:
                beta = end[state] * scales[frames]
            elif left_right:
                beta = beta_row[states + state] * left_right[2 * state] + next_state_beta * left_right[2 * state + 1]
                next_state_beta = beta_row[states + state]
            else:
                beta = sum_edges(beta_row + states, states, first[state], first[state + 1], target, weight)
            state_alpha = current[state]
            posteriors[frame * states + state] = state_alpha * beta
            beta = beta * scale if state_alpha > 0 else 0
            if beta >= MAX_EXACT_BETA:
                return False
            beta_row[state] = beta * likelihoods[frame * states + state]
    for state in range(states):
        weighted_beta[state] = 0  # no transition leads into a sequence's first frame
    return True


def run_forward_backward(
    const double[:, ::1] likelihoods, const Py_ssize_t[::1] bounds, const double[::1] start, const double[::1] end,
    outgoing, incoming, const double[:, ::1] left_right_probabilities, double[:, ::1] alpha,
    double[:, ::1] weighted_beta, double[:, ::1] posteriors,
):
    """Run scaled forward-backward on each sequence, and return the log likelihoods.

    NaN marks a sequence that requires the log-space recursions. The expected count of a transition is its weight
    times `alpha` times the next frame's `weighted_beta`. `left_right_probabilities` holds each state's probabilities
    of staying and of advancing, or is None if the chain has other transitions.
    """
    cdef const int[::1] first_out = outgoing[0], target = outgoing[1], first_in = incoming[0], source = incoming[1]
    cdef const double[::1] weight_out = outgoing[2], weight_in = incoming[2]
    cdef Py_ssize_t sequence, row, frames, states = likelihoods.shape[1]
    result = np.empty(bounds.shape[0] - 1)
    cdef double[::1] log_likelihoods = result, scales = np.empty(likelihoods.shape[0] + 1)
    cdef const double *left_right = &left_right_probabilities[0, 0] if left_right_probabilities is not None else NULL
    cdef double nan = np.nan
    with nogil:
        for sequence in range(bounds.shape[0] - 1):
            row = bounds[sequence]
            frames = bounds[sequence + 1] - row
            log_likelihoods[sequence] = run_scaled_forward(
                &likelihoods[row, 0], frames, states, &start[0], &end[0], &first_in[0], &source[0], &weight_in[0],
                left_right, &alpha[row, 0], &scales[0],
            )
            if log_likelihoods[sequence] == -INFINITY or not run_scaled_backward(
                &likelihoods[row, 0], frames, states, &end[0], &first_out[0], &target[0], &weight_out[0], left_right,
                &alpha[row, 0], &scales[0], &weighted_beta[row, 0], &posteriors[row, 0],
            ):
                alpha[row : row + frames] = 0
                weighted_beta[row : row + frames] = 0
                log_likelihoods[sequence] = nan
    return result


def run_log_recursion(const double[:, :] scores, const double[::1] initial, edges):
    """Return, in row t, the log probability of reaching each state over `edges` and of the scores before row t.

    With incoming edges this is the forward recursion; with outgoing edges and reversed scores, the backward one.
    """
    cdef const int[::1] first = edges[0], neighbour = edges[1]
    cdef const double[::1] log_weight = np.log(edges[2])
    cdef Py_ssize_t frame, state, edge, states = scores.shape[1]
    cdef double peak, total
    result = np.empty((scores.shape[0], states))
    cdef double[:, ::1] log_totals = result
    cdef double[::1] previous = np.empty(states)
    log_totals[0, :] = initial
    with nogil:
        for frame in range(1, scores.shape[0]):
            for state in range(states):
                previous[state] = log_totals[frame - 1, state] + scores[frame - 1, state]
            for state in range(states):
                peak = -INFINITY
                for edge in range(first[state], first[state + 1]):
                    peak = max(peak, previous[neighbour[edge]] + log_weight[edge])
                if peak > -INFINITY:
                    total = 0
                    for edge in range(first[state], first[state + 1]):
                        total += exp(previous[neighbour[edge]] + log_weight[edge] - peak)
                    peak += log(total)
                log_totals[frame, state] = peak
    return result


def run_viterbi(const double[:, ::1] scores, const double[::1] log_start, const double[::1] log_end, incoming):
    """Return the log probability and the states of the best path. Ties go to the lower state."""
    cdef const int[::1] first = incoming[0], source = incoming[1]
    cdef const double[::1] log_weight = np.log(incoming[2])
    cdef Py_ssize_t frame, state, edge, frames = scores.shape[0], states = scores.shape[1]
    cdef double best, candidate
    cdef int backpointer
    cdef double[:, ::1] totals = np.empty((2, states))
    cdef int[:, ::1] backpointers = np.empty((frames, states), dtype=np.intc)
    result = np.empty(frames, dtype=np.intp)
    cdef Py_ssize_t[::1] path = result
    with nogil:
        for state in range(states):
            totals[0, state] = log_start[state] + scores[0, state]
        for frame in range(1, frames):
            for state in range(states):
                best = -INFINITY
                backpointer = 0
                for edge in range(first[state], first[state + 1]):
                    candidate = totals[(frame - 1) & 1, source[edge]] + log_weight[edge]
                    if candidate > best:
                        best = candidate
                        backpointer = source[edge]
                totals[frame & 1, state] = best + scores[frame, state]
                backpointers[frame, state] = backpointer
        best = -INFINITY
        backpointer = 0
        for state in range(states):
            candidate = totals[(frames - 1) & 1, state] + log_end[state]
            if candidate > best:
                best = candidate
                backpointer = state
        path[frames - 1] = backpointer
        for frame in range(frames - 1, 0, -1):
            path[frame - 1] = backpointers[frame, path[frame]]
    return best, result
