"""`Recognizer.step` over many blocks, with no Python between the kernels, where most of the time would go."""

import sys

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdlib cimport free, malloc
from libc.string cimport memcpy

from kinetab_runtime import layout

ctypedef int (*Kernel)(short *, unsigned char *, int *, short *, short *, short *, int *, int) noexcept nogil

cdef struct NativeCall:
    Kernel kernel  # NULL if the kernel is not compiled
    void *arrays[6]  # table, data, state, work, source, target
    int row_count

cdef int NOW = layout.NOW, EVENT_COUNT = layout.EVENT_COUNT, QUEUE_OFFSET = layout.QUEUE_OFFSET
cdef int EVENT_WORDS = layout.EVENT_WORDS, CLOCK_MASK = layout.CLOCK_MASK


cdef void *get_buffer_address(object buffer) except? NULL:
    """Unlike a typed memoryview, this accepts an empty buffer of any item type."""
    cdef Py_buffer view
    PyObject_GetBuffer(buffer, &view, PyBUF_SIMPLE)
    cdef void *address = view.buf
    PyBuffer_Release(&view)
    return address


def read_queued_events(const int[::1] bus, long long decided, record_type):
    """Return the events on `bus`, each as a `record_type` of its words and `decided`."""
    cdef list records = []
    append_records(records, &bus[0], decided, record_type)
    return records


cdef append_records(list records, const int *bus, long long decided, record_type):
    cdef int index
    cdef const int *words
    for index in range(bus[EVENT_COUNT]):
        words = bus + bus[QUEUE_OFFSET] + index * EVENT_WORDS
        fields = (words[0], words[1], words[2], words[3], words[4], words[5], words[6], words[7], decided)
        records.append(tuple.__new__(record_type, fields))


def run_steps(runtime, const short[:, ::1] blocks, long long start_ticks, record_type):
    """Return the event records of `blocks`, one row per step. `start_ticks` is the unwrapped time before the first."""
    if blocks.shape[1] != len(runtime.block):
        raise ValueError(f"a block has {len(runtime.block)} values, not {blocks.shape[1]}")
    cdef list records = [], python_calls = runtime.calls
    cdef int *bus = <int *>get_buffer_address(runtime.bus)
    cdef void *block = get_buffer_address(runtime.block)
    cdef int row_count, step_ticks = runtime.image.step_ticks
    cdef Py_ssize_t step, stage, argument
    cdef void **arrays
    cdef NativeCall *calls = <NativeCall *>malloc(len(python_calls) * sizeof(NativeCall))
    if not calls:
        raise MemoryError
    try:
        for stage in range(len(python_calls)):
            call = python_calls[stage]
            calls[stage].kernel = <Kernel><size_t>getattr(sys.modules.get(call[0].__module__), "ADDRESS", 0)
            calls[stage].row_count = call[7]
            for argument in range(6 if calls[stage].kernel else 0):
                calls[stage].arrays[argument] = get_buffer_address(call[1 + argument])
        for step in range(blocks.shape[0]):
            memcpy(block, &blocks[step, 0], 2 * blocks.shape[1])
            bus[EVENT_COUNT] = row_count = 0
            bus[NOW] = (bus[NOW] + step_ticks) & CLOCK_MASK
            for stage in range(len(python_calls)):
                arrays, row_count = calls[stage].arrays, calls[stage].row_count or row_count
                if calls[stage].kernel:
                    row_count = calls[stage].kernel(
                        <short *>arrays[0], <unsigned char *>arrays[1], <int *>arrays[2], <short *>arrays[3],
                        <short *>arrays[4], <short *>arrays[5], bus, row_count,
                    )
                else:
                    row_count = python_calls[stage][0](*python_calls[stage][1:7], runtime.bus, row_count)
            if bus[EVENT_COUNT]:
                append_records(records, bus, start_ticks + (step + 1) * step_ticks, record_type)
    finally:
        free(calls)
    return records
