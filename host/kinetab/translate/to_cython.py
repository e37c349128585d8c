"""Translates a kernel to a Cython module: the same statements, with C declarations derived from the annotations."""

from kinetab.translate.function import KernelDefinition, find_written_arrays, format_python_body
from kinetab.translate.source import read_kernel
from kinetab_runtime.compiled import compute_source_hash

_TYPES = {"int": "int ", "U8": "unsigned char *", "I16": "short *", "I32": "int *"}
_ITEM_SIZES = {"U8": 1, "I16": 2, "I32": 4}
_PRELUDE = """\
from cpython.buffer cimport PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer

cdef void *get_address(object values, int flags, int item_size) except? NULL:
    # The caller's reference keeps the buffer alive during the call.
    cdef Py_buffer view
    PyObject_GetBuffer(values, &view, flags)
    cdef void *start = view.buf
    cdef int actual_size = view.itemsize
    PyBuffer_Release(&view)
    if actual_size != item_size:
        raise TypeError(f"a kernel array has item size {actual_size}, expected {item_size}")
    return start
"""


def _format_definition(function: KernelDefinition) -> str:
    arguments = ", ".join(_TYPES[kind] + name for name, kind in function.arguments.items())
    head = f"cdef inline {'int' if function.returns_value else 'void'} {function.name}({arguments}) noexcept nogil:\n"
    return (
        head
        + "".join(f"    cdef int {name} = 0\n" for name in function.find_local_names())
        + format_python_body(function.body)
    )


def translate_to_cython(kind: str) -> str:
    functions = read_kernel(kind)
    entry = functions[f"{kind}_run"]
    written, used = find_written_arrays(entry, functions), entry.find_loaded_names()

    def format_argument(name: str, kind: str) -> str:
        if kind == "int":
            return name
        flags = "PyBUF_WRITABLE" if name in written else "PyBUF_SIMPLE"
        return f"<{_TYPES[kind]}>get_address({name}, {flags}, {_ITEM_SIZES[kind]})" if name in used else "NULL"

    arguments = ", ".join(f"int {name}" if kind == "int" else name for name, kind in entry.arguments.items())
    call = ", ".join(format_argument(name, kind) for name, kind in entry.arguments.items())
    wrapper = f"def run({arguments}, /):\n    return {entry.name}({call})\n"
    metadata = f'BUILD = "cython"\nSOURCE_HASH = "{compute_source_hash(kind)}"\n'
    wrapper += f"ADDRESS = <size_t>{entry.name}\n"  # for kinetab.streaming._stepping
    return "\n".join([_PRELUDE, metadata, *map(_format_definition, functions.values()), wrapper])
