"""Evaluates rule bodies on rows of packed bits."""

from libc.stdint cimport uint8_t, uint64_t

import numpy as np


def match_rows(const uint64_t[:, ::1] rows, const uint64_t[:, ::1] tested_bits, const uint64_t[:, ::1] expected_bits):
    result = np.ones((tested_bits.shape[0], rows.shape[0]), bool)
    cdef uint8_t[:, ::1] fires = result.view(np.uint8)
    cdef Py_ssize_t rule, row, word
    cdef uint64_t mask, bits
    for rule in range(tested_bits.shape[0]):
        for word in range(tested_bits.shape[1]):
            mask, bits = tested_bits[rule, word], expected_bits[rule, word]
            if mask | bits:
                for row in range(rows.shape[0]):
                    fires[rule, row] &= (rows[row, word] & mask) == bits
    return result


def sum_by_literal(const uint64_t[:, ::1] rows, const Py_ssize_t[::1] row_indices, const double[:, ::1] values):
    # Summing by byte value first, and splitting into bits afterwards, needs an eighth of the additions.
    cdef Py_ssize_t byte_count = 8 * rows.shape[1], index, byte, value, bit
    cdef double[:, :, ::1] byte_sums = np.zeros((byte_count, 256, 2))
    result = np.zeros((16 * byte_count + 1, 2))
    cdef double[:, ::1] sums = result
    cdef const uint8_t* row
    cdef double first, second, first_total = 0, second_total = 0
    for index in range(row_indices.shape[0]):
        row = <const uint8_t*>&rows[row_indices[index], 0]
        first, second = values[row_indices[index], 0], values[row_indices[index], 1]
        first_total += first
        second_total += second
        for byte in range(byte_count):
            byte_sums[byte, row[byte], 0] += first
            byte_sums[byte, row[byte], 1] += second
    for byte in range(byte_count):
        for value in range(1, 256):
            first, second = byte_sums[byte, value, 0], byte_sums[byte, value, 1]
            if first != 0 or second != 0:
                for bit in range(8):
                    sums[16 * byte + 2 * bit, 0] += first * ((value >> bit) & 1)
                    sums[16 * byte + 2 * bit, 1] += second * ((value >> bit) & 1)
    for index in range(0, 16 * byte_count, 2):
        sums[index + 1, 0], sums[index + 1, 1] = first_total - sums[index, 0], second_total - sums[index, 1]
    sums[16 * byte_count, 0], sums[16 * byte_count, 1] = first_total, second_total
    return result
