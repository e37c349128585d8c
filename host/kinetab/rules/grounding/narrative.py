"""The ground atoms of one file of facts, as tables of integers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from kinetab.rules.syntax.atoms import TIME_POINTS, Constant, Predicate

# One row per atom and one column per argument. A number is its own code; see `Narrative.encode` for other terms.
type AtomTable = NDArray[np.int64]
FIRST_SYMBOL_CODE = 1 << 32
UNKNOWN_CODE = -FIRST_SYMBOL_CODE


@dataclass(frozen=True)
class Narrative:
    name: str
    names: list[str]
    tables: dict[Predicate, AtomTable]  # the atoms that rules may read
    annotation: dict[Predicate, AtomTable]  # the file's holdsAt facts
    fact_predicates: set[Predicate]  # the predicates of the file's own facts
    undefined: dict[tuple[str, int], str]  # for each predicate that nothing defines, the location of a use
    first_time: int | None  # the earliest time point or event among the file's own facts
    has_undefined_operations: bool  # False only if clingo certainly met no undefined arithmetic

    @cached_property
    def times(self) -> NDArray[np.int64]:
        timestamps = np.unique(self.get_table(TIME_POINTS))
        return timestamps[timestamps < FIRST_SYMBOL_CODE]

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {name: FIRST_SYMBOL_CODE + index for index, name in enumerate(self.names)}

    def get_table(self, predicate: Predicate) -> AtomTable:
        return self.tables.get(predicate, np.empty((0, predicate.arity), np.int64))

    def get_annotation(self, predicate: Predicate) -> AtomTable:
        return self.annotation.get(predicate, np.empty((0, predicate.arity), np.int64))

    def encode(self, constant: Constant) -> int:
        """Return a number unchanged, and for another term FIRST_SYMBOL_CODE plus its index in `names`."""
        return constant if isinstance(constant, int) else self._codes.get(constant, UNKNOWN_CODE)

    def decode(self, code: int) -> Constant:
        return code if code < FIRST_SYMBOL_CODE else self.names[code - FIRST_SYMBOL_CODE]

    def find_time_indices(self, timestamps: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the index of each timestamp in `times`, or -1."""
        return find_sorted(self.times, timestamps)


def find_sorted(sorted_values: NDArray[np.int64], values: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return the index of the first occurrence of each of `values` in `sorted_values`, or -1."""
    if not len(sorted_values):
        return np.full(len(values), -1)
    indices = np.minimum(np.searchsorted(sorted_values, values), len(sorted_values) - 1)
    return np.where(sorted_values[indices] == values, indices, -1)
