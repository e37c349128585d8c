# cython: boundscheck=False, wraparound=False, cdivision=True
"""The fast path for the most common CSV text: unquoted cells, with plain decimal numbers in the numeric columns."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport NAN
from libc.string cimport memcmp

cdef enum:
    MAX_DIGITS = 19  # that fit 64 bits
    MAX_EXPONENT = 22  # the largest power of ten that a double holds exactly

cdef double POWERS_OF_TEN[MAX_EXPONENT + 1]
POWERS_OF_TEN[:] = [float(10 ** <object>exponent) for exponent in range(MAX_EXPONENT + 1)]


cdef struct Column:  # at most one output is set; a column with none is skipped
    float *floats
    double *doubles
    bint is_text
    const char *previous_cell
    Py_ssize_t previous_length


cdef inline bint _is_digit(char character) noexcept:
    return <unsigned char>(character - c'0') < 10


cdef inline const char *_parse_number(const char *position, char decimal, double *value) noexcept:
    """Return the position after the number, or NULL if it needs the general parser. No digits give NaN."""
    cdef unsigned long long mantissa = 0
    cdef int digit_count = 0, exponent = 0, stated_exponent = 0
    cdef const char *start = position
    cdef bint is_negative = position[0] == c'-', is_exponent_negative
    position += is_negative
    while _is_digit(position[0]):
        mantissa = mantissa * 10 + (position[0] - c'0')
        digit_count += 1
        position += 1
    if position[0] == decimal:
        position += 1
        while _is_digit(position[0]):
            if digit_count < MAX_DIGITS:
                mantissa = mantissa * 10 + (position[0] - c'0')
                digit_count += 1
                exponent -= 1
            elif mantissa < 10000000000000000ULL:  # leading zeros used up the digits
                return NULL
            position += 1
    if digit_count == 0:
        value[0] = NAN
        return position if position == start else NULL
    if position[0] == c'e' or position[0] == c'E':
        is_exponent_negative = position[1] == c'-'
        position += 1 + (is_exponent_negative or position[1] == c'+')
        if not _is_digit(position[0]):
            return NULL
        while _is_digit(position[0]) and stated_exponent < 1000:
            stated_exponent = stated_exponent * 10 + (position[0] - c'0')
            position += 1
        exponent += -stated_exponent if is_exponent_negative else stated_exponent
    if digit_count > MAX_DIGITS or not -MAX_EXPONENT <= exponent <= MAX_EXPONENT:
        return NULL
    value[0] = mantissa / POWERS_OF_TEN[-exponent] if exponent < 0 else mantissa * POWERS_OF_TEN[exponent]
    value[0] *= 1 - 2 * is_negative
    return position


cdef Py_ssize_t _parse_rows(
    bytes text, char separator, char decimal, Column *columns, Py_ssize_t column_count, outputs, Py_ssize_t max_rows
) except -2:
    cdef const char *position = text
    cdef const char *end = position + len(text)  # a bytes object ends with NUL, which stops every scan
    cdef const char *cell
    cdef Py_ssize_t row = 0, index, length
    cdef Column *column
    cdef double value
    cdef list cells_by_column = [[] for index in range(column_count)], cells
    while position < end:
        if position[0] == c'\n':
            position += 1
            continue
        if row == max_rows:
            return -1
        for index in range(column_count):
            column, cell = &columns[index], position
            if column.floats or column.doubles:
                while position[0] == c' ' and separator != c' ':
                    position += 1
                position = _parse_number(position, decimal, &value)
                if position == NULL:
                    return -1
                if column.floats:
                    column.floats[row] = <float>value
                else:
                    column.doubles[row] = value
            else:
                while position[0] != separator and position[0] != c'\n' and position[0] != 0:
                    position += 1
                if column.is_text:
                    cells, length = cells_by_column[index], position - cell
                    if row and length == column.previous_length and memcmp(cell, column.previous_cell, length) == 0:
                        cells.append(cells[row - 1])
                    else:
                        cells.append(cell[:length].decode())
                    column.previous_cell, column.previous_length = cell, length
            if position[0] != (separator if index < column_count - 1 else c'\n'):
                if position < end or index < column_count - 1:
                    return -1
            position += 1
        row += 1
    for index in range(column_count):
        if columns[index].is_text:
            outputs[index][:row] = cells_by_column[index]
    return row


def parse_plain_rows(bytes text, bytes separator, bytes decimal, Py_ssize_t column_count, outputs, Py_ssize_t max_rows):
    """Fill `outputs`, which maps columns to float32, float64 or object arrays of `max_rows` items.

    Return the number of rows, or -1 if any cell or row needs the general parser. `text` must contain no quotes.
    """
    cdef float[::1] floats
    cdef double[::1] doubles
    cdef Column *columns = <Column *>PyMem_Calloc(column_count, sizeof(Column))
    if columns == NULL:
        raise MemoryError
    try:
        for index, output in outputs.items():
            if not 0 <= index < column_count or len(output) < max(max_rows, 1):
                raise IndexError(f"the output of column {index} does not fit the table")
            if output.dtype == "float32":
                floats = output
                columns[<Py_ssize_t>index].floats = &floats[0]
            elif output.dtype == "float64":
                doubles = output
                columns[<Py_ssize_t>index].doubles = &doubles[0]
            else:
                columns[<Py_ssize_t>index].is_text = True
        return _parse_rows(text, separator[0], decimal[0], columns, column_count, outputs, max_rows)
    finally:
        PyMem_Free(columns)
