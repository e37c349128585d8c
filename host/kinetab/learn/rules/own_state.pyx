"""Exact inference for one ground fluent whose rules read its own state and how long it has had that state."""

from libc.math cimport INFINITY, exp, fabs, log1p
from libc.stdint cimport int32_t, int64_t, uint8_t

import numpy as np

cdef enum:
    CAN_START = 1
    CAN_END = 2
    MUST_START = 4
    MUST_END = 8
    RESET = 16
    CERTAIN = 1 << 28

cdef int64_t DISTANT_PAST = -(1LL << 40)


cdef class OwnStateChain:
    cdef const uint8_t[:, ::1] fires
    cdef const int64_t[::1] rule_gains, times
    cdef const uint8_t[::1] rule_flags, is_reset
    cdef const int64_t[:, :, ::1] age_ranges
    cdef const int32_t[::1] reset_margins
    cdef int64_t inertia, max_age
    cdef Py_ssize_t point_count
    # The results of `evaluate_step`: by next state, the weights of the firing rules that it contradicts.
    cdef int64_t penalties[2]
    cdef uint8_t flags
    cdef double stay_score, change_score
    # The results of `run_backward`, by state and point: the score of the future, if the state has just begun
    # (`fresh`) or is at least `max_age` old (`mature`), and the best point after which to change.
    cdef double[:, ::1] fresh_scores, mature_scores
    cdef Py_ssize_t[:, ::1] fresh_ends, mature_ends

    def __init__(self, fires, rule_gains, rule_flags, age_ranges, max_age, inertia, times, is_reset, reset_margins):
        self.fires, self.rule_gains, self.rule_flags, self.age_ranges = fires, rule_gains, rule_flags, age_ranges
        self.max_age, self.inertia, self.times, self.point_count = max_age, inertia, times, len(times)
        self.is_reset, self.reset_margins = is_reset, reset_margins

    cdef int64_t get_anchor(self, int state, Py_ssize_t first) noexcept:
        """Return the time from which the age of a state is counted, if it begins at point `first`."""
        return self.times[first - 1] if first else self.times[0] - 1 if state else DISTANT_PAST

    cdef void evaluate_step(self, int state, int64_t age, Py_ssize_t point, double scale) noexcept:
        cdef Py_ssize_t rule
        cdef int forced_state = -1
        self.penalties[0] = self.penalties[1] = self.flags = 0
        for rule in range(self.fires.shape[0]):
            if self.fires[rule, point] and self.age_ranges[rule, state, 0] <= age < self.age_ranges[rule, state, 1]:
                self.flags |= self.rule_flags[rule]
                if self.rule_flags[rule] == CAN_START:
                    self.penalties[0] += self.rule_gains[rule]
                else:
                    self.penalties[1] -= self.rule_gains[rule]
        self.stay_score = -self.penalties[state] * scale
        self.change_score = -(self.penalties[1 - state] + self.inertia) * scale
        if self.is_reset[point + 1]:
            forced_state, self.stay_score, self.change_score = self.reset_margins[point + 1] > 0, 0, 0
        elif self.flags & (MUST_START | MUST_END):
            forced_state = (self.flags & MUST_START) != 0
        elif not self.flags & (CAN_END if state else CAN_START):
            forced_state = state
        if forced_state == state:
            self.change_score = -INFINITY
        elif forced_state >= 0:
            self.stay_score = -INFINITY

    def compute_margins(self):
        result = np.empty(self.point_count, np.int32)
        cdef int32_t[::1] margins = result
        cdef int64_t margin = self.reset_margins[0], anchor = self.get_anchor(margin > 0, 0)
        cdef Py_ssize_t point
        margins[0] = margin
        for point in range(self.point_count - 1):
            self.evaluate_step(margin > 0, self.times[point] - anchor, point, 0)
            if self.is_reset[point + 1]:
                margin = self.reset_margins[point + 1]
            elif self.flags & (MUST_START | MUST_END):
                margin = CERTAIN if self.flags & MUST_START else -CERTAIN
            else:
                if self.flags & CAN_START:
                    margin = max(margin, -self.inertia)
                if self.flags & CAN_END:
                    margin = min(margin, self.inertia)
                if -CERTAIN < margin < CERTAIN:
                    margin = max(<int64_t>-CERTAIN, min(<int64_t>CERTAIN, margin + self.penalties[0] - self.penalties[1]))
            if (margin > 0) != (margins[point] > 0):
                anchor = self.times[point]
            margins[point + 1] = margin
        return result

    cdef void run_backward(self, bint maximise, double scale):
        cdef Py_ssize_t first, point, best_end, last = self.point_count - 1
        cdef int state, is_fresh
        cdef int64_t anchor
        cdef double total, prefix, score
        cdef bint is_final
        self.fresh_scores, self.mature_scores = np.zeros((2, 2, self.point_count))
        self.fresh_ends, self.mature_ends = np.full((2, 2, self.point_count), last, np.intp)
        for first in range(last - 1, -1, -1):
            for is_fresh in range(2):
                for state in range(2):
                    anchor = self.get_anchor(state, first) if is_fresh else DISTANT_PAST
                    total, prefix, best_end, point, is_final = -INFINITY, 0, last, first, False
                    while not is_final and prefix > -INFINITY:
                        is_final = point == last or (point > first and self.times[point] - anchor >= self.max_age)
                        if is_final:
                            score = prefix + self.mature_scores[state, point]
                        else:
                            self.evaluate_step(state, self.times[point] - anchor, point, scale)
                            score = prefix + self.change_score + self.fresh_scores[1 - state, point + 1]
                            prefix += self.stay_score
                        # A tie is resolved as not holding: the earliest end and the latest start.
                        if score > total or (score == total and state == 0):
                            best_end = self.mature_ends[state, point] if is_final else point
                        if maximise or min(total, score) == -INFINITY:
                            total = max(total, score)
                        else:
                            total = max(total, score) + log1p(exp(-fabs(total - score)))
                        point += 1
                    if is_fresh:
                        self.fresh_scores[state, first], self.fresh_ends[state, first] = total, best_end
                    else:
                        self.mature_scores[state, first], self.mature_ends[state, first] = total, best_end

    def decode_states(self):
        self.run_backward(True, 1)
        holds = np.empty(self.point_count, bool)
        cdef int state = self.reset_margins[0] > 0
        cdef Py_ssize_t first = 0, end
        while first < self.point_count:
            end = self.fresh_ends[state, first] + 1
            holds[first:end] = state
            first, state = end, 1 - state
        return holds

    def compute_marginals(self, double scale):
        self.run_backward(False, scale)
        # The probability that a state begins at a point, and the probability that it is mature there.
        all_fresh = np.zeros((2, self.point_count))
        cdef double[:, ::1] fresh = all_fresh, mature = np.zeros((2, self.point_count))
        cdef Py_ssize_t first, point, last = self.point_count - 1
        cdef int state, is_fresh
        cdef int64_t anchor
        cdef double mass, prefix
        fresh[<int>(self.reset_margins[0] > 0), 0] = 1
        for first in range(last):
            for is_fresh in range(2):
                for state in range(2):
                    mass = fresh[state, first] if is_fresh else mature[state, first]
                    anchor = self.get_anchor(state, first) if is_fresh else DISTANT_PAST
                    prefix = -(self.fresh_scores[state, first] if is_fresh else self.mature_scores[state, first])
                    point = first
                    while mass > 0 and prefix > -INFINITY and point < last:
                        if point > first and self.times[point] - anchor >= self.max_age:
                            mature[state, point] += mass * exp(prefix + self.mature_scores[state, point])
                            break
                        self.evaluate_step(state, self.times[point] - anchor, point, scale)
                        point += 1
                        fresh[1 - state, point] += mass * exp(prefix + self.change_score + self.fresh_scores[1 - state, point])
                        prefix += self.stay_score
        all_fresh[0, 0] = 0
        return np.cumsum(all_fresh[1] - all_fresh[0]).clip(0, 1)
