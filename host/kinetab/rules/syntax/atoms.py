"""Flat atoms, whose variables refer to the arguments of a rule's head by index."""

from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from kinetab.learn.rules.timers import HAPPENED_AT_LEAST

HAPPENS_AT_NAME = "happensAt"
HOLDS_AT_NAME = "holdsAt"
DOMAIN = "fluent"  # fluent(F) declares a ground fluent that can hold; it has no time argument
INITIALLY = "initially"  # initially(F) makes F hold at the first time point
ABOVE, AT_MOST = "above", "atMost"  # a threshold inside the subject of a timer


class Predicate(NamedTuple):
    """A predicate such as `close/4`, or an event or fluent in its `wrapper`. `arity` includes the time."""

    name: str
    arity: int
    wrapper: str = ""

    def __str__(self) -> str:
        return f"{self.name}/{self.arity - bool(self.wrapper)}"

    def format(self, arguments: list[str]) -> str:
        if self.wrapper in (DOMAIN, INITIALLY):
            return f"{self.wrapper}({format_compound(self.name, arguments)})"
        if self.wrapper:
            return f"{self.wrapper}({format_compound(self.name, arguments[:-1])},{arguments[-1]})"
        return format_compound(self.name, arguments)


@dataclass(frozen=True)
class HeadVariable:
    """The variable for the head fluent's argument at `index`."""

    index: int


@dataclass(frozen=True)
class ThresholdTerm:
    """Matches any number greater than `limit` if `above`, and otherwise any number up to `limit`."""

    limit: int
    above: bool


class TimerTerm(NamedTuple):
    """Replaces the time argument of an atom that is the subject of a timer."""

    operator: str
    occurrence_count: int
    duration: int


TIME = HeadVariable(-1)
ANY = HeadVariable(-2)

type Constant = int | str  # a number, or any other ground term as clingo prints it
type Term = Constant | HeadVariable | ThresholdTerm | TimerTerm


class Atom(NamedTuple):
    predicate: Predicate
    terms: tuple[Term, ...]

    @property
    def variable_indices(self) -> tuple[int, ...]:
        """The indices of the head variables in the atom, in order of first use."""
        return tuple(
            dict.fromkeys(term.index for term in self.terms if isinstance(term, HeadVariable) and term.index >= 0)
        )

    @property
    def timer(self) -> TimerTerm | None:
        return self.terms[-1] if self.terms and isinstance(self.terms[-1], TimerTerm) else None

    @property
    def subject(self) -> Atom:
        """The atom without its timer."""
        return self._replace(terms=(*self.terms[:-1], TIME)) if self.timer else self

    def format(self, used_names: set[str] | None = None) -> str:
        """Return clingo text. A threshold becomes a comparison on a variable that is not in `used_names`."""
        if timer := self.timer:
            subject = format_compound(self.predicate.name, [format_term(term) for term in self.terms[:-1]])
            count = f"{timer.occurrence_count}," * (timer.operator == HAPPENED_AT_LEAST)
            return f"{timer.operator}({subject},{count}{timer.duration},T)"
        arguments, comparisons, is_clock = [], [], self.predicate == TIME_POINTS
        for term in self.terms:
            if isinstance(term, ThresholdTerm):
                arguments.append(
                    "T"
                    if is_clock
                    else _allocate_variable(self.predicate.name, set() if used_names is None else used_names)
                )
                comparisons.append(f"{arguments[-1]} {'>' if term.above else '<='} {term.limit}")
            else:
                arguments.append(format_term(term))
        return ", ".join(comparisons if comparisons and is_clock else [self.predicate.format(arguments), *comparisons])


class BodyLiteral(NamedTuple):
    atom: Atom
    negated: bool = False


class FluentTerm(NamedTuple):
    """A ground fluent such as `moving(id1,id2)`, or a pattern with head variables such as `moving(X,Y)`."""

    name: str
    terms: tuple[Constant | HeadVariable, ...]

    @property
    def predicate(self) -> Predicate:
        return make_fluent_predicate(self.name, len(self.terms))

    @property
    def variable_indices(self) -> tuple[int, ...]:
        return tuple(term.index for term in self.terms if isinstance(term, HeadVariable))

    def matches(self, fluent: FluentTerm) -> bool:
        pairs = zip(self.terms, fluent.terms, strict=False)
        return self.predicate == fluent.predicate and all(
            isinstance(term, HeadVariable) or term == other for term, other in pairs
        )

    def __str__(self) -> str:
        return format_compound(self.name, [format_term(term) for term in self.terms])


DIFFERENT = Predicate("!=", 2)  # between two head variables
EQUAL = Predicate("=", 2)  # between a head variable and a constant
TIME_POINTS = Predicate("time", 1)
PRESENCE = Predicate("presentAt", 2)


def make_fluent_predicate(name: str, arity: int) -> Predicate:
    return Predicate(name, arity + 1, HOLDS_AT_NAME)


def make_general_fluent(predicate: Predicate) -> FluentTerm:
    return FluentTerm(predicate.name, tuple(map(HeadVariable, range(predicate.arity - 1))))


def format_compound(name: str, arguments: list[str]) -> str:
    if name in (DIFFERENT.name, EQUAL.name):
        return f" {name} ".join(arguments)
    return f"{name}({','.join(arguments)})" if arguments else name


def _allocate_variable(predicate: str, used_names: set[str]) -> str:
    initial = predicate[0].upper() if predicate[0] not in "txyz_" else "V"
    name = next(
        candidate
        for candidate in (f"{initial}{number if number > 1 else ''}" for number in count(1))
        if candidate not in used_names
    )
    used_names.add(name)
    return name


def format_term(term: Term) -> str:
    if isinstance(term, ThresholdTerm):
        return f"{ABOVE if term.above else AT_MOST}({term.limit})"
    if not isinstance(term, HeadVariable):
        return str(term)
    if term.index < 0:
        return "T" if term == TIME else "_"
    return "XYZ"[term.index] if term.index < 3 else f"X{term.index + 1}"
