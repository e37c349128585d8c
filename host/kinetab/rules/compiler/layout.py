"""The input row of compiled rules: one bit per fact and tuple of entity slots."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kinetab.model.layers import Stage, pack_words
from kinetab.rules.syntax.atoms import INITIALLY, PRESENCE, TIME, Atom, HeadVariable, ThresholdTerm
from kinetab_runtime.facts import MAX_ARITY

BITS_PER_WORD = 15  # the sign bit stays clear, because a negative word means MISSING
PRESENT = Atom(PRESENCE, (HeadVariable(0), TIME))


class FactInput(NamedTuple):
    """A fact that the application asserts per tuple of entities, and its bit in that tuple's record."""

    name: str
    atom: Atom  # head variables are renumbered from zero
    word: int
    mask: int


@dataclass
class FactLayout:
    """The layout of an input row: one record for the empty tuple, then one per entity slot, per pair, and so on."""

    slot_count: int
    inputs: dict[Atom, FactInput] = field(default_factory=dict)
    _bit_counts: list[int] = field(default_factory=lambda: [0] * (MAX_ARITY + 1))  # by arity

    def add_input(self, atom: Atom, name: str) -> FactInput:
        if atom not in self.inputs:
            word, bit = divmod(self._bit_counts[len(atom.variable_indices)], BITS_PER_WORD)
            self._bit_counts[len(atom.variable_indices)] += 1
            self.inputs[atom] = FactInput(name, atom, word, 1 << bit)
        return self.inputs[atom]

    def count_record_words(self, arity: int) -> int:
        return max(-(-self._bit_counts[arity] // BITS_PER_WORD), arity == 0)

    def get_record_offset(self, entity_slots: Sequence[int]) -> int:
        arity = len(entity_slots)
        index = sum(slot * self.slot_count**power for power, slot in enumerate(reversed(entity_slots)))
        return int(self._count_words_below(arity) + index * self.count_record_words(arity))

    def _count_words_below(self, arity: int) -> int:
        return int(sum(self.slot_count**lower * self.count_record_words(lower) for lower in range(arity)))

    @property
    def width(self) -> int:
        return self._count_words_below(MAX_ARITY + 1)

    def encode_subject(self, entity_slots: Sequence[int]) -> int:
        return int(sum((slot + 1) * self.slot_count**power for power, slot in enumerate(entity_slots)))

    def build_stage(self) -> Stage:
        records = [(self._count_words_below(arity), self.count_record_words(arity)) for arity in range(MAX_ARITY + 1)]
        lines = []
        for name, atom, word, mask in self.inputs.values():
            thresholds = [
                (1 if term.above else -1, term.limit) for term in atom.terms if isinstance(term, ThresholdTerm)
            ]
            is_static = (TIME not in atom.terms and atom.predicate.wrapper != INITIALLY) or atom == PRESENT
            numbers = len(atom.variable_indices), word, mask, int(is_static), *(thresholds or [(0, 0)])[0]
            lines.append("\t".join([name.replace("\t", " "), *map(str, numbers)]))
        return Stage("facts", pack_words([self.slot_count], records), "\n".join(lines).encode(), sensor=0)


def renumber_variables(atom: Atom) -> Atom:
    """Number the atom's head variables from zero, in order of first use."""
    numbers = {HeadVariable(old): HeadVariable(new) for new, old in enumerate(atom.variable_indices)}
    return atom._replace(
        terms=tuple(numbers.get(term, term) if isinstance(term, HeadVariable) else term for term in atom.terms)
    )
