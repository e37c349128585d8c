# cython: boundscheck=False, wraparound=False, cdivision=True
"""Inner loops of gridding and resampling. An output value does not depend on how the stream is split into chunks."""

from libc.math cimport NAN, ceil, fabs, floor, isnan


def fill_grid(const double[::1] positions, const float[:, ::1] values, long long first_slot, double max_step,
              bint interpolate, float[:, ::1] output):
    """Write the slots from `first_slot` to `output`, given samples at the sorted fractional slots `positions`.

    Slots between two samples that are more than `max_step` slots apart become NaN.
    """
    cdef Py_ssize_t count = positions.shape[0], following = 0, low = 0, high = 0
    cdef Py_ssize_t row, column, near, far, sample, valid_count
    cdef double slot, weight, total
    cdef bint is_covered
    with nogil:
        for row in range(output.shape[0]):
            slot = first_slot + row
            while following < count and positions[following] < slot:
                following += 1
            while low < count and positions[low] < slot - 0.5:
                low += 1
            while high < count and positions[high] < slot + 0.5:
                high += 1
            is_covered = 0 < following < count and positions[following] - positions[following - 1] <= max_step
            if following == count or (following > 0 and slot - positions[following - 1] <= positions[following] - slot):
                near, far = following - 1, following
            else:
                near, far = following, following - 1
            for column in range(output.shape[1]):
                if high - low > 1:
                    # Several samples fall in this slot. Taking their mean limits aliasing.
                    total, valid_count = 0, 0
                    for sample in range(low, high):
                        if not isnan(values[sample, column]):
                            total += values[sample, column]
                            valid_count += 1
                    output[row, column] = total / valid_count if valid_count else NAN
                elif is_covered and interpolate and positions[near] != slot and not isnan(values[far, column]):
                    weight = fabs((slot - positions[near]) / (positions[far] - positions[near]))
                    output[row, column] = values[near, column] * (1 - weight) + values[far, column] * weight
                elif is_covered or high > low:
                    output[row, column] = values[near, column]
                else:
                    output[row, column] = NAN


cdef inline float _get_value(const float[:, ::1] values, long long row, Py_ssize_t column) noexcept nogil:
    return values[row, column] if 0 <= row < values.shape[0] else NAN


def filter_rows(const float[:, ::1] values, long long input_start, long long output_start, double step, double offset,
                const double[::1] kernel, double radius, float[:, ::1] output):
    """Write output sample `i` as the filtered input at position `i * step + offset`.

    `values` and `output` begin at the sample indices `input_start` and `output_start`. `kernel` is one side of a
    symmetric filter that spans `radius` input samples; a radius of 0 selects the nearest sample.
    """
    cdef Py_ssize_t row, column, tap
    cdef long long sample, nearest, distance
    cdef double position, total, weight_sum, weight, tap_position
    cdef double taps_per_sample = (kernel.shape[0] - 2) / radius if radius else 0
    cdef float centre, value
    with nogil:
        for row in range(output.shape[0]):
            position = (output_start + row) * step + offset
            nearest = <long long>floor(position + 0.5) - input_start
            for column in range(output.shape[1]):
                centre = _get_value(values, nearest, column)
                if isnan(centre):
                    centre = _get_value(values, <long long>floor(position + 1e-6) - input_start, column)
                distance = 1
                while isnan(centre) and 2 * distance < step:
                    centre = _get_value(values, nearest + distance, column)
                    if isnan(centre):
                        centre = _get_value(values, nearest - distance, column)
                    distance += 1
                if isnan(centre) or radius == 0:
                    output[row, column] = centre
                    continue
                # Differences from the centre are filtered, so a missing neighbour counts as equal to the centre
                # and a constant stays exactly constant.
                total, weight_sum = 0, 0
                for sample in range(<long long>ceil(position - radius), <long long>floor(position + radius) + 1):
                    tap_position = fabs(sample - position) * taps_per_sample
                    tap = <Py_ssize_t>tap_position
                    weight = kernel[tap] + (tap_position - tap) * (kernel[tap + 1] - kernel[tap])
                    weight_sum += weight
                    value = _get_value(values, sample - input_start, column)
                    if not isnan(value):
                        total += weight * (value - centre)
                output[row, column] = centre + total / weight_sum
