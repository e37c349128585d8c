"""Converts readings to counts in one pass."""


def quantise_readings(
    const float[:, :] readings, const float[::1] offsets, const float[::1] gains, int full_scale, int missing,
    short[:, ::1] out,
):
    """Write round((reading - offset) * gain), saturated at `full_scale`, to `out`. NaN becomes `missing`."""
    cdef Py_ssize_t row, column
    cdef float count, max_count = full_scale
    cdef float rounding_bias = 3 << 22  # adding it rounds half to even, as `rint` does, without a function call
    if readings.shape[1] != offsets.shape[0]:
        raise ValueError(f"readings has {readings.shape[1]} columns, but the sensor has {offsets.shape[0]} channels")
    with nogil:
        for row in range(readings.shape[0]):
            for column in range(readings.shape[1]):
                count = (readings[row, column] - offsets[column]) * gains[column]
                if count != count:
                    out[row, column] = missing
                else:
                    count = min(max(count, -max_count), max_count) + rounding_bias
                    out[row, column] = <short>(count - rounding_bias)
