"""The connected decoding of the `dtw` kernel in floating point, and the gradient of its structured hinge loss.

The cells of all templates are concatenated. Each template follows PADDING_CELLS cells in which its paths start.
On each frame a path advances by one or two cells, or stays in a cell that it has just entered.
In this file `t` is a frame, `j` a cell and `k` a template.
"""

import numpy as np

from kinetab.learn.dtw._cpu cimport void_for_each_cpu

cdef enum:
    PADDING = 2
    MAX_CELLS = 64  # per template, with its padding
    MAX_MATCH_FRAMES = 2 * MAX_CELLS

PADDING_CELLS = PADDING

cdef float UNREACHABLE = -1e30


cdef inline float max_float(float a, float b) noexcept nogil:
    return a if a > b else b


cdef void_for_each_cpu advance_cells(
    const float* gains, const float* previous, float* current, Py_ssize_t stride, Py_ssize_t count
) noexcept nogil:
    """A row holds each cell's best total and, `stride` later, its best total on entry."""
    cdef Py_ssize_t j
    for j in range(PADDING, count):
        current[stride + j] = max_float(previous[j - 1], previous[j - 2]) + gains[j]
    for j in range(PADDING, count):
        current[j] = max_float(current[stride + j], previous[stride + j] + gains[j])


cdef class SequenceDecoder:
    """`stops` has the end of each template's cells, and `labels` its label. Templates must be sorted by label."""

    cdef Py_ssize_t[::1] starts, stops, label_starts, winners
    cdef float[:, ::1] gains, rows, lattice, gradient
    cdef const float[:, ::1] frames
    cdef float[::1] totals

    def __init__(self, stops, labels):
        self.starts, self.stops = np.r_[0, stops], stops
        self.label_starts = np.searchsorted(labels, np.arange(max(labels) + 2))
        self.rows = np.empty((2, 2 * stops[len(stops) - 1]), np.float32)
        self.lattice = np.empty((MAX_MATCH_FRAMES + 1, 2 * MAX_CELLS), np.float32)

    cdef void sweep(
        self, Py_ssize_t first, Py_ssize_t last, Py_ssize_t start, Py_ssize_t stop, const float* thresholds, bint connected
    ) noexcept nogil:
        """Match templates `first` to `last - 1` with frames `start` to `stop - 1`.

        totals[t + 1] becomes the best margin up to frame t, of one match or of a `connected` sequence of them.
        winners[t] becomes the template of the match that raised it at frame t, or -1.
        """
        cdef Py_ssize_t t, k, offset = self.starts[first], count = self.starts[last] - offset
        cdef float* previous = &self.rows[0, 0]
        cdef float* current = &self.rows[1, 0]
        cdef float best = 0 if connected else UNREACHABLE / 2, margin
        for k in range(2 * count):
            previous[k] = UNREACHABLE
        self.totals[start] = best
        for t in range(start, stop):
            for k in range(first, last):
                previous[self.starts[k] - offset] = UNREACHABLE
                previous[self.starts[k] - offset + 1] = best if connected else 0
            advance_cells(&self.gains[t, offset], previous, current, count, count)
            self.winners[t] = -1
            for k in range(first, last):
                margin = current[self.stops[k] - offset - 1] - thresholds[k]
                if margin > best:
                    best, self.winners[t] = margin, k
            self.totals[t + 1] = best
            previous, current = current, previous

    cdef Py_ssize_t trace(
        self, Py_ssize_t k, Py_ssize_t start, Py_ssize_t end, bint connected, float sign
    ) noexcept nogil:
        """Realign template k's match that ends at frame `end`, add its frames to the gradient, and return its start."""
        cdef Py_ssize_t t, j, column, offset = self.starts[k], count = self.stops[k] - offset
        cdef float* row = &self.lattice[0, 0]
        cdef bint must_advance = False
        start = max(start, end + 1 - 2 * count)
        for j in range(2 * MAX_CELLS):
            row[j] = UNREACHABLE
        for t in range(start, end + 1):
            row[0], row[1] = UNREACHABLE, self.totals[t] if connected else 0
            advance_cells(&self.gains[t, offset], row, row + 2 * MAX_CELLS, MAX_CELLS, count)
            row += 2 * MAX_CELLS
        t, j = end + 1, count - 1
        while j >= PADDING and t > start:
            t -= 1
            for column in range(self.frames.shape[1]):
                self.gradient[offset + j, column] += sign * self.frames[t, column]
            must_advance = must_advance or row[j] <= row[MAX_CELLS + j]
            row -= 2 * MAX_CELLS
            if must_advance:
                j -= 1 if row[j - 1] >= row[j - 2] else 2
            must_advance = not must_advance
        return t

    def compute_gradient(
        self, float[:, ::1] gains, const float[:, ::1] frames, const float[::1] thresholds,
        const Py_ssize_t[:, ::1] spans, float error_cost, double[::1] false_positives,
    ):
        """Return the loss and its gradients with respect to the weights [cells, columns] and the thresholds.

        `gains` is [frames, cells], and is overwritten. The reference has the best match of the right label within
        each of `spans`, which are rows of (start, stop, label). The competitor is the best sequence when each miss
        and each false alarm adds `error_cost`. The frames of its matches are set to 1 in `false_positives`.
        """
        cdef Py_ssize_t t, j, k, span, first, last, start, end = -1, frame_count = gains.shape[0]
        cdef Py_ssize_t template_count = self.stops.shape[0]
        cdef double loss = 0
        cdef float[::1] threshold_gradient = np.zeros(template_count, np.float32)
        cdef float[::1] lowered_thresholds = np.subtract(thresholds, error_cost, dtype=np.float32)
        self.gains, self.frames = gains, frames
        self.gradient = np.zeros((gains.shape[1], frames.shape[1]), np.float32)
        self.totals, self.winners = np.empty(frame_count + 1, np.float32), np.empty(frame_count, np.intp)
        with nogil:
            for span in range(spans.shape[0]):
                first, last = self.label_starts[spans[span, 2]], self.label_starts[spans[span, 2] + 1]
                start, t = max(spans[span, 0], end + 1), min(spans[span, 1], frame_count)
                if t <= start:
                    continue
                self.sweep(first, last, start, t, &thresholds[0], False)
                t -= 1
                while t >= start and self.winners[t] < 0:
                    t -= 1
                if t < start:
                    continue  # the span is too short for every template of its label
                end = t
                loss += error_cost - self.totals[end + 1]
                threshold_gradient[self.winners[end]] += 1
                # A match of the right label that covers the reference's midpoint is neither a false alarm nor a miss.
                t = (self.trace(self.winners[end], start, end, False, -1) + end) // 2
                for j in range(self.starts[first], self.starts[last]):
                    gains[t, j] -= 2 * error_cost

            self.sweep(0, template_count, 0, frame_count, &lowered_thresholds[0], True)
            loss += self.totals[frame_count]
            end = frame_count - 1
            while end >= 0:
                k, start = self.winners[end], end
                if k >= 0:
                    threshold_gradient[k] -= 1
                    start = self.trace(k, 0, end, True, 1)
                    false_positives[start : end + 1] = 1
                end = start - 1
        return loss, np.asarray(self.gradient), np.asarray(threshold_gradient)
