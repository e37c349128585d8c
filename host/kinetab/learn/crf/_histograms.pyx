"""The inner loops of boosting. Rows of classes are padded to a multiple of four floats, so that they vectorise.

A response row holds one gradient per class, weight * (truth - belief), followed by one Hessian diagonal entry per
class, weight * belief * (1 - belief).
"""

from libc.stdint cimport int16_t, int32_t, uint8_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset

cdef enum:
    _BIN_COUNT = 32  # bin 0 holds missing values
    _ACCUMULATOR_COUNT = 4
    FEATURE_BATCH_SIZE = 8  # features whose histograms fit the first-level cache together

BIN_COUNT = _BIN_COUNT
ACCUMULATOR_COUNT = _ACCUMULATOR_COUNT

ctypedef fused number:
    int16_t
    float


def assign_bins(const number[:, ::1] values, const number[:, ::1] edges, uint8_t[:, ::1] out):
    """Count how many of its column's edges each value exceeds, by branchless binary search."""
    cdef Py_ssize_t row, column
    cdef int index
    cdef const number *edge
    cdef number value
    with nogil:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                value, edge = values[row, column], &edges[column, 0]
                index = 16 * (value > edge[15])
                index += 8 * (value > edge[index + 7])
                index += 4 * (value > edge[index + 3])
                index += 2 * (value > edge[index + 1])
                out[row, column] = index + (value > edge[index])


cdef inline void add_row(float *total, const float *row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t k, lane
    cdef float lanes[8]
    for k in range(0, width, 8):
        for lane in range(8):
            lanes[lane] = total[k + lane] + row[k + lane]
        for lane in range(8):
            total[k + lane] = lanes[lane]


cdef inline float compute_gain(const float *sums, Py_ssize_t class_count, float ridge) noexcept nogil:
    cdef Py_ssize_t k, lane
    cdef float[4] gain = [0, 0, 0, 0]
    for k in range(0, class_count, 4):
        for lane in range(4):
            gain[lane] += sums[k + lane] * sums[k + lane] / (sums[class_count + k + lane] + ridge)
    return gain[0] + gain[1] + gain[2] + gain[3]


cdef inline void add_response(
    float *sums, const float *belief, Py_ssize_t class_count, int label, float weight
) noexcept nogil:
    cdef Py_ssize_t k, lane
    cdef float lanes[8]
    for k in range(0, class_count, 4):
        for lane in range(4):
            lanes[lane] = sums[k + lane] - weight * belief[k + lane]
            lanes[4 + lane] = sums[class_count + k + lane] + weight * belief[k + lane] * (1 - belief[k + lane])
        for lane in range(4):
            sums[k + lane] = lanes[lane]
        for lane in range(4):
            sums[class_count + k + lane] = lanes[4 + lane]
    sums[label] += weight


def find_best_cuts(
    const uint8_t[:, ::1] bins, const float[:, ::1] beliefs, const int32_t[::1] labels, const int32_t[::1] frames,
    const float[::1] weights, const int32_t[::1] features, float ridge, float[::1] gains, int32_t[::1] cuts,
):
    """For each of `features`, write the highest gain over `frames` to `gains`, and its last lower bin to `cuts`."""
    cdef Py_ssize_t i, j, first = 0, batch_size, b, class_count = beliefs.shape[1], width = 2 * class_count
    cdef float *histograms = <float *>calloc(
        (FEATURE_BATCH_SIZE * _BIN_COUNT + 1 + frames.shape[0]) * width, sizeof(float)
    )
    if not histograms:
        raise MemoryError
    cdef float *cumulative = histograms + FEATURE_BATCH_SIZE * _BIN_COUNT * width
    cdef float *responses = cumulative + width
    cdef float upper_gains[_BIN_COUNT]
    cdef float gain
    with nogil:
        for i in range(frames.shape[0]):
            add_response(responses + i * width, &beliefs[frames[i], 0], class_count, labels[frames[i]], weights[i])
        while first < features.shape[0]:
            batch_size = min(<Py_ssize_t>FEATURE_BATCH_SIZE, features.shape[0] - first)
            memset(histograms, 0, batch_size * _BIN_COUNT * width * sizeof(float))
            for i in range(frames.shape[0]):
                for j in range(batch_size):
                    b = bins[features[first + j], frames[i]]
                    add_row(histograms + (j * _BIN_COUNT + b) * width, responses + i * width, width)
            for j in range(batch_size):
                memset(cumulative, 0, width * sizeof(float))
                for b in range(_BIN_COUNT - 1, 0, -1):
                    add_row(cumulative, histograms + (j * _BIN_COUNT + b) * width, width)
                    upper_gains[b - 1] = compute_gain(cumulative, class_count, ridge)
                gains[first + j], cuts[first + j] = -1e30, 1
                memset(cumulative, 0, width * sizeof(float))
                for b in range(1, _BIN_COUNT - 1):
                    add_row(cumulative, histograms + (j * _BIN_COUNT + b) * width, width)
                    gain = compute_gain(cumulative, class_count, ridge) + upper_gains[b] - upper_gains[0]
                    if gain > gains[first + j]:
                        gains[first + j], cuts[first + j] = gain, b
            first += batch_size
    free(histograms)


def sum_responses_by_side(
    const uint8_t[::1] bins, const uint8_t[::1] sides, const float[:, ::1] beliefs, const int32_t[::1] labels,
    const float[::1] weights, float[:, :, ::1] out,
):
    """Add each frame's response to `out[accumulator, sides[bin]]`, given the `bins` of one feature.

    Consecutive frames usually fall on the same side. They use the ACCUMULATOR_COUNT accumulators in rotation, so that
    an addition does not wait for the previous one.
    """
    cdef Py_ssize_t i
    with nogil:
        for i in range(bins.shape[0]):
            add_response(
                &out[i & (_ACCUMULATOR_COUNT - 1), sides[bins[i]], 0], &beliefs[i, 0], beliefs.shape[1], labels[i],
                weights[i],
            )


def sample_systematically(const double[::1] cumulative_weights, double position, double stride, int32_t[::1] out):
    """Write to `out[i]` the first index at which `cumulative_weights` reaches `position + i * stride`."""
    cdef Py_ssize_t i, row = 0, last = cumulative_weights.shape[0] - 1
    with nogil:
        for i in range(out.shape[0]):
            while row + 16 < last and cumulative_weights[row + 16] < position:
                row += 16
            out[i] = row + count_below(&cumulative_weights[row], min(16, last - row), position)
            position += stride


cdef inline int count_below(const double *values, Py_ssize_t length, double limit) noexcept nogil:
    cdef Py_ssize_t k
    cdef int count = 0
    for k in range(length):
        count += values[k] < limit
    return count


def update_beliefs(float[:, ::1] beliefs, const uint8_t[::1] bins, const float[:, ::1] factors):
    """Multiply each row of `beliefs` by the `factors` of its bin, and normalise it."""
    cdef Py_ssize_t i, k, lane, class_count = beliefs.shape[1]
    cdef float *belief
    cdef const float *factor
    cdef float[4] totals
    cdef float[4] lanes
    cdef float scale
    with nogil:
        for i in range(bins.shape[0]):
            belief, factor = &beliefs[i, 0], &factors[bins[i], 0]
            totals[:] = [0, 0, 0, 0]
            for k in range(0, class_count, 4):
                for lane in range(4):
                    totals[lane] += belief[k + lane] * factor[k + lane]
            scale = <float>1 / (totals[0] + totals[1] + totals[2] + totals[3])
            for k in range(0, class_count, 4):
                for lane in range(4):
                    # The floor avoids denormal numbers, which are slow.
                    lanes[lane] = belief[k + lane] * factor[k + lane] * scale + <float>1e-15
                for lane in range(4):
                    belief[k + lane] = lanes[lane]
