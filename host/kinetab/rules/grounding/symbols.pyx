"""Reads clingo's atoms in bulk through its C API, which is about 100 times faster per atom than its Python objects."""

from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_Resize
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t

import clingo
from clingo._internal import _ffi, _lib

cdef extern from "<stdbool.h>":
    ctypedef bint flag "bool"

cdef extern from "<stdlib.h>":
    void _Exit(int status) nogil

cdef int64_t FIRST_SYMBOL_CODE = 1LL << 32
cdef int NUMBER = _lib.clingo_symbol_type_number
cdef int FUNCTION = _lib.clingo_symbol_type_function


cdef void* get_function_address(name):
    return <void*><uintptr_t>int(_ffi.cast("uintptr_t", _ffi.addressof(_lib, name)))


cdef void* get_pointer(wrapper):
    return <void*><uintptr_t>int(_ffi.cast("uintptr_t", wrapper._rep))


ctypedef flag (*MakeSignature)(const char*, uint32_t, flag, uint64_t*) noexcept
ctypedef flag (*Begin)(void*, uint64_t*, uint64_t*) noexcept
ctypedef flag (*TestAtom)(void*, uint64_t, flag*) noexcept
ctypedef flag (*GetAtomField)(void*, uint64_t, uint64_t*) noexcept
ctypedef flag (*GetLiteral)(void*, uint64_t, int32_t*) noexcept
ctypedef flag (*IsTrue)(void*, int32_t, flag*) noexcept
ctypedef int (*GetType)(uint64_t) noexcept
ctypedef flag (*GetNumber)(uint64_t, int*) noexcept
ctypedef flag (*GetArguments)(uint64_t, const uint64_t**, size_t*) noexcept

cdef MakeSignature make_signature = <MakeSignature>get_function_address("clingo_signature_create")
cdef Begin begin = <Begin>get_function_address("clingo_symbolic_atoms_begin")
cdef TestAtom is_valid = <TestAtom>get_function_address("clingo_symbolic_atoms_is_valid")
cdef TestAtom is_fact = <TestAtom>get_function_address("clingo_symbolic_atoms_is_fact")
cdef GetAtomField advance = <GetAtomField>get_function_address("clingo_symbolic_atoms_next")
cdef GetAtomField get_symbol = <GetAtomField>get_function_address("clingo_symbolic_atoms_symbol")
cdef GetLiteral get_literal = <GetLiteral>get_function_address("clingo_symbolic_atoms_literal")
cdef IsTrue is_true = <IsTrue>get_function_address("clingo_model_is_true")
cdef GetType get_symbol_type = <GetType>get_function_address("clingo_symbol_type")
cdef GetNumber get_number = <GetNumber>get_function_address("clingo_symbol_number")
cdef GetArguments get_arguments = <GetArguments>get_function_address("clingo_symbol_arguments")


cdef struct RuleBudget:
    int64_t remaining_count
    int64_t non_fact_count
    int exit_status


cdef flag count_rule(flag choice, void* head, size_t heads, void* body, size_t conditions, void* data) noexcept nogil:
    cdef RuleBudget* sum_by_literal = <RuleBudget*>data
    sum_by_literal.non_fact_count += choice or heads != 1 or conditions != 0
    sum_by_literal.remaining_count -= 1
    if sum_by_literal.remaining_count < 0:
        _Exit(sum_by_literal.exit_status)
    return True


cdef class RuleCounter:
    cdef RuleBudget sum_by_literal
    cdef object observer

    def __init__(self, control, limit, exit_status):
        self.sum_by_literal = RuleBudget(limit, 0, exit_status)
        self.observer = _ffi.new("clingo_ground_program_observer_t*")
        self.observer.rule = _ffi.cast(_ffi.typeof(self.observer.rule), <uintptr_t><void*>count_rule)
        data = _ffi.cast("void*", <uintptr_t>&self.sum_by_literal)
        _lib.clingo_control_register_observer(control._rep, self.observer, False, data)

    @property
    def only_facts(self):
        return self.sum_by_literal.non_fact_count == 0


cdef class RowBuffer:
    cdef bytearray cells
    cdef Py_ssize_t length

    def __init__(self):
        self.cells = bytearray()

    cdef int append(self, int64_t value) except -1:
        if 8 * self.length == len(self.cells):
            PyByteArray_Resize(self.cells, 16 * self.length + 256)
        (<int64_t*>PyByteArray_AS_STRING(self.cells))[self.length] = value
        self.length += 1
        return 0


cdef class TableReader:
    cdef dict codes
    cdef readonly list names

    def __init__(self):
        self.codes = {}
        self.names = []

    cdef int append_terms(self, RowBuffer rows, const uint64_t* terms, size_t count) except -1:
        cdef int number
        cdef size_t index
        for index in range(count):
            if get_symbol_type(terms[index]) == NUMBER:
                get_number(terms[index], &number)
                rows.append(number)
                continue
            code = self.codes.get(terms[index])
            if code is None:
                code = self.codes[terms[index]] = FIRST_SYMBOL_CODE + len(self.names)
                self.names.append(str(clingo.Symbol(terms[index])))
            rows.append(code)
        return 0

    def read(self, control, model, str name, int arity, bint is_wrapper):
        cdef void* atoms = get_pointer(control.symbolic_atoms)
        cdef void* answer = NULL if model is None else get_pointer(model)
        cdef uint64_t signature, iterator, symbol
        cdef const uint64_t* terms
        cdef const uint64_t* inner
        cdef size_t count, inner_count
        cdef int32_t literal
        cdef flag valid = False, is_true_atom = False
        cdef RowBuffer rows
        cdef dict tables = {}, table_of_term = {}
        if not is_wrapper:
            rows = tables[name, arity] = RowBuffer()
        make_signature(name.encode(), arity, True, &signature)
        begin(atoms, &signature, &iterator)
        while is_valid(atoms, iterator, &valid) and valid:
            is_fact(atoms, iterator, &is_true_atom)
            if not is_true_atom and answer != NULL:
                get_literal(atoms, iterator, &literal)
                if literal != 0:
                    is_true(answer, literal, &is_true_atom)
            get_symbol(atoms, iterator, &symbol)
            advance(atoms, iterator, &iterator)
            if not is_true_atom:
                continue
            get_arguments(symbol, &terms, &count)
            if not is_wrapper:
                self.append_terms(rows, terms, count)
                if count == 0:
                    rows.append(0)
            elif get_symbol_type(terms[0]) == FUNCTION:
                get_arguments(terms[0], &inner, &inner_count)
                rows = table_of_term.get(terms[0])
                if rows is None:
                    key = clingo.Symbol(terms[0]).name, inner_count + count - 1
                    rows = table_of_term[terms[0]] = tables.setdefault(key, RowBuffer())
                self.append_terms(rows, inner, inner_count)
                self.append_terms(rows, terms + 1, count - 1)
                if inner_count + count == 1:
                    rows.append(0)
        return {key: bytes(rows.cells[: 8 * rows.length]) for key, rows in tables.items()}
