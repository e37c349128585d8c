"""The two-state chain of one ground fluent. Step t has a gain and flags, and decides the state at t + 1.

A margin is the score of the best path that ends in holding minus that of the best path that ends in not holding.
A step with the flag RESET sets the margin to its gain.
"""

from libc.math cimport INFINITY, copysign, exp, fabs, log1p, rint, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

cdef enum:
    CAN_START = 1
    CAN_END = 2
    MUST_START = 4
    MUST_END = 8
    RESET = 16
    CERTAIN = 1 << 28
    SCALE = 1000
    HINGE_MARGIN = 1000

cdef enum:
    PRIOR, SHIFT, SQUARED_GRADIENTS, SHIFT_SUM, BATCHES

FLAGS = CAN_START, CAN_END, MUST_START, MUST_END, RESET
WEIGHT_COLUMNS = PRIOR, SHIFT, SQUARED_GRADIENTS, SHIFT_SUM, BATCHES
COUNTS_PER_UNIT = SCALE
MAX_MARGIN = CERTAIN


def sum_rule_effects(const uint8_t[:, ::1] fires, const int64_t[::1] rule_gains, const uint8_t[::1] rule_flags):
    cdef Py_ssize_t rule, step, count = fires.shape[1]
    all_gains, all_flags = np.zeros(count, np.int32), np.zeros(count, np.uint8)
    cdef int32_t[::1] gains = all_gains
    cdef uint8_t[::1] flags = all_flags
    cdef int32_t gain
    cdef uint8_t flag
    for rule in range(fires.shape[0]):
        gain, flag = <int32_t>rule_gains[rule], rule_flags[rule]
        for step in range(count):
            gains[step] += gain * fires[rule, step]
            flags[step] |= flag * fires[rule, step]
    return all_gains, all_flags


cdef void compute_margins(
    const int32_t* gains, const uint8_t* flags, Py_ssize_t count, int32_t inertia, bint holds_initially, int32_t* margins
) noexcept:
    cdef int32_t margin = CERTAIN if holds_initially else -CERTAIN
    cdef Py_ssize_t step
    margins[0] = margin
    for step in range(count):
        if flags[step] & RESET:
            margin = gains[step]
        elif flags[step] & (MUST_START | MUST_END):
            margin = CERTAIN if flags[step] & MUST_START else -CERTAIN
        else:
            if flags[step] & CAN_START:
                margin = max(margin, -inertia)
            if flags[step] & CAN_END:
                margin = min(margin, inertia)
            if -CERTAIN < margin < CERTAIN:
                margin = max(-CERTAIN, min(<int32_t>CERTAIN, margin + gains[step]))
        margins[step + 1] = margin


cdef void backtrack(const int32_t* margins, const uint8_t* flags, Py_ssize_t count, int32_t inertia, uint8_t* holds) noexcept:
    cdef Py_ssize_t step
    cdef bint state = margins[count] > 0
    holds[count] = state
    for step in range(count - 1, -1, -1):
        if flags[step] & RESET:
            state = margins[step] > 0
        elif state and flags[step] & (CAN_START | MUST_START):
            state = margins[step] > -inertia
        elif not state and flags[step] & (CAN_END | MUST_END):
            state = margins[step] > inertia
        holds[step] = state


def decode_states(const int32_t[::1] gains, const uint8_t[::1] flags, int32_t inertia):
    cdef Py_ssize_t count = gains.shape[0]
    all_margins, all_holds = np.empty(count + 1, np.int32), np.empty(count + 1, np.uint8)
    cdef int32_t[::1] margins = all_margins
    cdef uint8_t[::1] holds = all_holds
    compute_margins(&gains[0], &flags[0], count, inertia, False, &margins[0])
    backtrack(&margins[0], &flags[0], count, inertia, &holds[0])
    return all_holds[1:].view(bool), all_margins[1:]


def update_weights(
    const uint8_t[:, ::1] fires, const uint8_t[::1] annotation, const uint8_t[::1] rule_flags, double[:, ::1] weights,
    bint holds_initially, int32_t inertia, Py_ssize_t batch_size, double learning_rate, double sparsity,
):
    cdef Py_ssize_t rule, step, first = 0, count, total = annotation.shape[0]
    result = np.empty(total + 1, np.uint8)
    cdef uint8_t[::1] predicted = result
    cdef int32_t[::1] gains = np.empty(batch_size, np.int32), margins = np.empty(batch_size + 1, np.int32)
    cdef uint8_t[::1] flags = np.empty(batch_size, np.uint8), violator = np.empty(batch_size + 1, np.uint8)
    cdef int32_t gain, gradient
    cdef double step_size, shift
    while first < total:
        count = min(batch_size, total - first)
        gains[:] = 0
        flags[:] = 0
        for rule in range(fires.shape[0]):
            gain = <int32_t>rint(SCALE * (weights[rule, PRIOR] + weights[rule, SHIFT]))
            for step in range(count):
                gains[step] += gain * fires[rule, first + step]
                flags[step] |= rule_flags[rule] * fires[rule, first + step]
        compute_margins(&gains[0], &flags[0], count, inertia, holds_initially, &margins[0])
        backtrack(&margins[0], &flags[0], count, inertia, &predicted[first])
        # Loss-augmented inference: each mistake earns a bonus, so the annotation must win by a margin.
        for step in range(count):
            gains[step] += -HINGE_MARGIN if annotation[first + step] else HINGE_MARGIN
        compute_margins(&gains[0], &flags[0], count, inertia, holds_initially, &margins[0])
        backtrack(&margins[0], &flags[0], count, inertia, &violator[0])
        for rule in range(fires.shape[0]):
            gradient = 0
            for step in range(count):
                gradient += fires[rule, first + step] * (<int32_t>violator[step + 1] - annotation[first + step])
            weights[rule, SQUARED_GRADIENTS] += <double>gradient * gradient
            step_size = learning_rate / (1 + sqrt(weights[rule, SQUARED_GRADIENTS]))
            shift = weights[rule, SHIFT] - step_size * gradient
            weights[rule, SHIFT] = copysign(max(0.0, fabs(shift) - sparsity * step_size), shift)
            weights[rule, SHIFT_SUM] += weights[rule, SHIFT]
            weights[rule, BATCHES] += 1
        first += count
        holds_initially = predicted[first]
    return result[1:].view(bool)


cdef inline double log_add(double a, double b) noexcept:
    return max(a, b) if min(a, b) == -INFINITY else max(a, b) + log1p(exp(-fabs(a - b)))


cdef inline void compute_transition_scores(double gain, uint8_t flags, double inertia, double* scores) noexcept:
    # scores[2 * before + after]
    scores[0], scores[3] = 0, gain
    scores[1] = gain - inertia if flags & (CAN_START | MUST_START) else -INFINITY
    scores[2] = -inertia if flags & (CAN_END | MUST_END) else -INFINITY
    if flags & RESET:
        scores[0] = scores[2] = -INFINITY if gain > 0 else 0
        scores[1] = scores[3] = 0 if gain > 0 else -INFINITY
    elif flags & MUST_START:
        scores[0] = scores[2] = -INFINITY
    elif flags & MUST_END:
        scores[1] = scores[3] = -INFINITY


def compute_marginals(const double[::1] gains, const uint8_t[::1] flags, double inertia):
    cdef Py_ssize_t step, count = gains.shape[0]
    result = np.empty(count + 1)
    cdef double[::1] log_odds = result
    cdef double scores[4]
    cdef double off = 0, on = -INFINITY, max_score
    log_odds[0] = on
    for step in range(count):
        compute_transition_scores(gains[step], flags[step], inertia, scores)
        off, on = log_add(off + scores[0], on + scores[2]), log_add(off + scores[1], on + scores[3])
        max_score = max(off, on)
        off, on = off - max_score, on - max_score
        log_odds[step + 1] = on - off
    off = on = 0
    for step in range(count, -1, -1):
        if step < count:
            compute_transition_scores(gains[step], flags[step], inertia, scores)
            off, on = log_add(scores[0] + off, scores[1] + on), log_add(scores[2] + off, scores[3] + on)
            max_score = max(off, on)
            off, on = off - max_score, on - max_score
        log_odds[step] = 1 / (1 + exp(off - on - log_odds[step]))
    return result[1:]
