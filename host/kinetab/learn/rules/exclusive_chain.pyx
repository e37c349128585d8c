"""One chain over fluents that exclude each other. State 0 is "none", and any change of state costs `inertia`."""

from libc.math cimport copysign, exp, fabs, log, log1p, sqrt
from libc.stdint cimport uint8_t

import numpy as np


cdef Py_ssize_t find_best(const double* scores, Py_ssize_t state_count) noexcept:
    cdef Py_ssize_t state, best = 0
    for state in range(1, state_count):
        if scores[state] > scores[best]:
            best = state
    return best


cdef void advance_scores(const double* previous, double* scores, Py_ssize_t state_count, double inertia) noexcept:
    """Add the score of the best predecessor, relative to the best previous state, to each gain in `scores`."""
    cdef Py_ssize_t state
    cdef double best_score = previous[find_best(previous, state_count)]
    for state in range(state_count):
        scores[state] += max(previous[state] - best_score, -inertia)


cdef Py_ssize_t find_predecessor(const double* previous, Py_ssize_t state, Py_ssize_t state_count, double inertia) noexcept:
    cdef Py_ssize_t best = find_best(previous, state_count)
    return state if previous[state] > previous[best] - inertia else best


def compute_forward_scores(gains, const uint8_t[::1] is_reset, double inertia):
    result = np.array(gains, float, order="C")
    cdef double[:, ::1] scores = result
    cdef Py_ssize_t point
    for point in range(1, scores.shape[0]):
        if not is_reset[point]:
            advance_scores(&scores[point - 1, 0], &scores[point, 0], scores.shape[1], inertia)
    return result


def backtrack_states(const double[:, ::1] scores, const uint8_t[::1] is_reset, double inertia):
    result = np.empty(scores.shape[0], np.intp)
    cdef Py_ssize_t[::1] states = result
    cdef Py_ssize_t point
    for point in range(scores.shape[0] - 1, -1, -1):
        if point == scores.shape[0] - 1 or is_reset[point + 1]:
            states[point] = find_best(&scores[point, 0], scores.shape[1])
        else:
            states[point] = find_predecessor(&scores[point, 0], states[point + 1], scores.shape[1], inertia)
    return result


cdef void sum_transitions(const double* scores, double* sums, Py_ssize_t state_count, double inertia) noexcept:
    """For each state, write the logarithm of the normalised probability of a transition from `scores`."""
    cdef Py_ssize_t state
    cdef double stay, total = 0, best_score = scores[find_best(scores, state_count)]
    for state in range(state_count):
        total += exp(scores[state] - best_score)
    for state in range(state_count):
        stay = scores[state] - best_score - log(total) + log1p(-exp(-inertia))
        sums[state] = max(stay, -inertia) + log1p(exp(-fabs(stay + inertia)))


def compute_log_marginals(const double[:, ::1] gains, const uint8_t[::1] is_reset, double inertia):
    result = np.zeros((gains.shape[0], gains.shape[1]))
    cdef double[:, ::1] scores = result
    cdef double[::1] future = np.zeros(gains.shape[1]), message = np.zeros(gains.shape[1])
    cdef Py_ssize_t point, state, state_count = gains.shape[1]
    for point in range(gains.shape[0]):
        if point and not is_reset[point]:
            sum_transitions(&scores[point - 1, 0], &scores[point, 0], state_count, inertia)
        for state in range(state_count):
            scores[point, state] += gains[point, state]
    for point in range(gains.shape[0] - 1, -1, -1):
        for state in range(state_count):
            scores[point, state] += future[state]
            message[state] = future[state] + gains[point, state]
        if is_reset[point]:
            future[:] = 0
        else:
            sum_transitions(&message[0], &future[0], state_count, inertia)
    return result


def update_weights(
    const uint8_t[:, ::1] fires, const Py_ssize_t[::1] rule_states, const Py_ssize_t[::1] labels,
    const double[::1] point_weights, const Py_ssize_t[:, ::1] batches, double[::1] weights,
    double[::1] squared_gradients, Py_ssize_t state_count, double inertia, double learning_rate, double sparsity,
):
    cdef Py_ssize_t batch, first, length, rule, state, step, max_length = np.diff(batches).max()
    result = np.zeros(weights.shape[0])
    cdef double[::1] mean_weights = result
    cdef double[:, ::1] scores = np.empty((max_length, state_count))
    cdef Py_ssize_t[::1] path = np.empty(max_length, np.intp)
    cdef double gradient, step_size, weight
    for batch in range(batches.shape[0]):
        first, length = batches[batch, 0], batches[batch, 1] - batches[batch, 0]
        # Loss-augmented inference: every wrong state earns 1, so the annotation must win by that margin.
        scores[:] = 1
        for rule in range(fires.shape[0]):
            for step in range(length):
                scores[step, rule_states[rule]] += weights[rule] * fires[rule, first + step]
        for step in range(length):
            scores[step, labels[first + step]] -= 1
            if step:
                advance_scores(&scores[step - 1, 0], &scores[step, 0], state_count, inertia)
        path[length - 1] = find_best(&scores[length - 1, 0], state_count)
        for step in range(length - 2, -1, -1):
            path[step] = find_predecessor(&scores[step, 0], path[step + 1], state_count, inertia)
        for rule in range(fires.shape[0]):
            gradient, state = 0, rule_states[rule]
            for step in range(length):
                if fires[rule, first + step]:
                    gradient += point_weights[first + step] * (<int>(path[step] == state) - <int>(labels[first + step] == state))
            squared_gradients[rule] += gradient * gradient
            step_size = learning_rate / (1 + sqrt(squared_gradients[rule]))
            weight = weights[rule] - step_size * gradient
            weights[rule] = copysign(max(0.0, fabs(weight) - sparsity * step_size), weight)
            mean_weights[rule] += weights[rule] / batches.shape[0]
    return result
