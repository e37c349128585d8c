"""The built-in timers and counters of rules over facts: how they are recognised, and their definitions for clingo."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kinetab.errors import KinetabError
from kinetab.learn.rules.timers import HAPPENED_AT_LEAST, HAPPENED_BEFORE, HAPPENED_WITHIN, HELD_FOR
from kinetab.rules.syntax.atoms import (
    ABOVE,
    AT_MOST,
    HAPPENS_AT_NAME,
    HOLDS_AT_NAME,
    Predicate,
    TimerTerm,
    format_compound,
)
from kinetab.rules.syntax.logic import FUNCTION, LogicAtom, TermTree, parse_logic
from kinetab.rules.syntax.source import Statement

MAX_DURATION = 30_000_000
MAX_COUNT = 32
TIMER_ARITIES = {HELD_FOR: 3, HAPPENED_WITHIN: 3, HAPPENED_BEFORE: 3, HAPPENED_AT_LEAST: 4}


class TimerUse(NamedTuple):
    timer: TimerTerm
    subject: LogicAtom  # its last argument is the time of the timer


@dataclass(frozen=True)
class TimerScope:
    """What a theory defines, which decides the meaning of a timer and of its subject."""

    predicates: frozenset[Predicate] = frozenset()  # the fluents, and the predicates in a head, a body or #defined
    constants: frozendict[str, int] = frozendict()

    def is_timer(self, predicate: Predicate) -> bool:
        """A theory that has its own predicate with a timer's name keeps it."""
        return (
            TIMER_ARITIES.get(predicate.name) == predicate.arity
            and not predicate.wrapper
            and predicate not in self.predicates
        )

    def resolve_subject(self, operator: str, name: str, argument_count: int) -> Predicate:
        """Return the fluent with this name, or else the predicate with an added time argument, or else the event."""
        for wrapper in () if operator == HAPPENED_AT_LEAST else (HOLDS_AT_NAME, ""):
            if Predicate(name, argument_count + 1, wrapper) in self.predicates:
                return Predicate(name, argument_count + 1, wrapper)
        return Predicate(name, argument_count + 1, HAPPENS_AT_NAME)

    def parse_timer(self, atom: LogicAtom, location: str) -> TimerUse:
        subject, *parameters, time = atom.arguments
        numbers = [linear[1] for term in parameters if (linear := term.to_linear(self.constants)) and not linear[0]]
        count, duration = ([1, *numbers])[-2:] if len(numbers) == len(parameters) else (0, 0)
        if (
            subject.kind != FUNCTION
            or not subject.name
            or not (1 <= count <= MAX_COUNT and 1 <= duration <= MAX_DURATION)
        ):
            raise KinetabError(
                f"{location}: {atom.predicate.name} takes a named subject, a count from 1 to {MAX_COUNT} if it is a "
                f"counter, and an integer duration from 1 to {MAX_DURATION:,}, as in {HELD_FOR}(still(X),30,T)"
            )
        predicate = self.resolve_subject(atom.predicate.name, subject.name, len(subject.arguments))
        return TimerUse(
            TimerTerm(atom.predicate.name, count, duration), LogicAtom(predicate, (*subject.arguments, time))
        )

    def make_definitions(self, statements: Sequence[Statement]) -> list[Statement]:
        """Return the rules with which clingo evaluates the timers that `statements` use."""
        definitions = {
            text: statement.location
            for statement in statements
            if any(name in statement.text for name in TIMER_ARITIES)
            for rule in parse_logic(statement)
            for literal in rule.body
            for atom in literal.atoms
            if self.is_timer(atom.predicate)
            for text in _format_definition(self.parse_timer(atom, statement.location), statement.location)
        }
        return [Statement(text, location) for text, location in definitions.items()]


def _format_definition(use: TimerUse, location: str) -> Iterator[str]:
    (operator, count, duration), predicate = use.timer, use.subject.predicate
    head_arguments, body_arguments, comparisons = [], [], []
    for index, argument in enumerate(use.subject.arguments[:-1]):
        if _is_threshold(argument):
            if argument.variables:
                raise KinetabError(f"{location}: the limit in {argument.text} must be a number")
            comparisons.append(f"V{index} {'>' if argument.name == ABOVE else '<='} {argument.arguments[0].text}")
        is_variable = bool(argument.variables)
        head_arguments.append("any" if argument.text == "_" else f"V{index}" if is_variable else argument.text)
        body_arguments.append(f"V{index}" if is_variable or _is_threshold(argument) else argument.text)
    subject = format_compound(predicate.name, head_arguments)
    conditions = ", ".join([predicate.format([*body_arguments, "U"]), "time(U)", *comparisons])
    name = f"_subject{zlib.crc32(conditions.encode())}"
    yield f"{name}({subject},U) :- {conditions}."
    window = f"U = T-{duration - 1}..T"
    if operator == HELD_FOR:
        yield "_firstTime(F) :- F = #min { T : time(T) }."
        yield (
            f"{operator}({subject},{duration},T) :- {name}({subject},T), _firstTime(F), F <= T-{duration - 1}; "
            f"{name}({subject},U) : {window}, time(U)."
        )
    else:
        first, last = (1, duration) if operator == HAPPENED_BEFORE else (0, duration - 1)
        conditions = f"{name}({subject},V), T = V+{first}..V+{last}, time(T)"
        if operator == HAPPENED_AT_LEAST:
            conditions += f", #count {{ U : {name}({subject},U), {window} }} >= {count}"
        yield f"{operator}({subject},{f'{count},' * (operator == HAPPENED_AT_LEAST)}{duration},T) :- {conditions}."


def _is_threshold(term: TermTree) -> bool:
    return term.kind == FUNCTION and term.name in (ABOVE, AT_MOST) and len(term.arguments) == 1
