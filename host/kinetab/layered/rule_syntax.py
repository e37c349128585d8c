"""Parsing and formatting of a rules layer's text: Event Calculus rules whose conditions a board can compute."""

import re
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import clingo

from kinetab.errors import KinetabError, prefix_errors, require_known
from kinetab.learn.rules import HARD
from kinetab.rules.inference.theory import INERTIA, Theory
from kinetab.rules.syntax.rule import INITIATED_AT, TERMINATED_AT, format_rule, format_weighted
from kinetab.rules.syntax.source import Source, Statement
from kinetab.training.durations import format_exact_duration, parse_duration
from kinetab_runtime.kernels.timers import MAX_TIMER_OPERATION, WITHIN

HOLDS_AT = "holdsAt"
HAPPENS_AT = "happensAt"
HELD_FOR = "heldFor"
HAPPENED_WITHIN = "happenedWithin"
HAPPENED_BEFORE = "happenedBefore"
HAPPENED_AT_LEAST = "happenedAtLeast"
KNOWN = "known"
BACKDATE = "backdate"
TIMER_PREDICATES = (HELD_FOR, HAPPENED_WITHIN, HAPPENED_BEFORE, HAPPENED_AT_LEAST)
MAX_COUNT = MAX_TIMER_OPERATION - WITHIN
_IDENTIFIER = re.compile(r"(?!not$)[a-z]\w*", re.ASCII)


class Operand(NamedTuple):
    """The first argument of a condition: a label with an optional layer, a threshold, or a threshold's name."""

    name: str
    layer: str | None = None

    def __str__(self) -> str:
        term = self.name if _IDENTIFIER.fullmatch(self.name) else str(clingo.String(self.name))
        return term if self.layer is None else f"{to_symbol(self.layer)}({term})"


@dataclass(frozen=True)
class RuleCondition:
    predicate: str
    operand: Operand
    seconds: Fraction = Fraction(0)  # the duration of a timer
    negated: bool = False
    count: int = 1  # of `happenedAtLeast`

    def __str__(self) -> str:
        duration = f',"{format_exact_duration(self.seconds)}"' if self.predicate in TIMER_PREDICATES else ""
        count = f",{self.count}" if self.predicate == HAPPENED_AT_LEAST else ""
        return f"{'not ' if self.negated else ''}{self.predicate}({self.operand}{count}{duration},T)"

    def negate(self) -> RuleCondition:
        return replace(self, negated=not self.negated)


class LayerRule(NamedTuple):
    initiates: bool  # False for a termination
    body: tuple[RuleCondition, ...]
    weight: float = HARD
    location: str = ""  # the file and line of a written rule


class LayerFluent(NamedTuple):
    """A complex event: a label of a rules layer, with the rules that initiate and terminate it."""

    label: str
    rules: tuple[LayerRule, ...]
    inertia: float = 0.0
    backdate: Fraction = Fraction(0)  # seconds by which the start and end of its events are moved earlier
    head_predicate: str = INITIATED_AT  # or HOLDS_AT for a static fluent, or HAPPENS_AT for an instantaneous event

    def format_rules(self) -> Iterator[str]:
        for rule in self.rules:
            head = f"{self.head_predicate if rule.initiates else TERMINATED_AT}({to_symbol(self.label)},T)"
            yield format_weighted(rule.weight, format_rule(head, [*map(str, rule.body)] or ["time(T)"]))

    def format_theory(self) -> Iterator[str]:
        """Yield the rules, the inertia and the backdating, as text that `parse_fluents` reads back."""
        yield from self.format_rules()
        if self.inertia:
            yield format_weighted(self.inertia, f"{INERTIA}({to_symbol(self.label)}).")
        if self.backdate:
            yield f'{BACKDATE}({to_symbol(self.label)},"{format_exact_duration(self.backdate)}").'


def create_placeholder_fluent(label: str) -> LayerFluent:
    """Return a fluent that never holds, for a label whose rules are not learned yet."""
    return LayerFluent(label, (LayerRule(initiates=False, body=()),))


def to_symbol(name: str) -> str:
    """Convert `name` to a clingo identifier, for positions that allow no string: `Fast asleep` is `fast_asleep`."""
    if _IDENTIFIER.fullmatch(name):
        return name
    snake_case = re.sub(r"[ -]+", "_", name.lower())
    return snake_case if _IDENTIFIER.fullmatch(snake_case) else f"label_{zlib.crc32(name.encode()):08x}"


def _get_term_text(term: clingo.Symbol) -> str:
    return term.string if term.type == clingo.SymbolType.String else str(term)


def _parse_operand(term: clingo.Symbol) -> Operand:
    if term.type == clingo.SymbolType.Function and len(term.arguments) == 1:
        return Operand(_get_term_text(term.arguments[0]), term.name)
    return Operand(_get_term_text(term))


def _parse_condition(text: str, time_variable: str) -> RuleCondition:
    hint = f'write a condition such as {HOLDS_AT}(lying,{time_variable}) or {HELD_FOR}("light < 5",10,{time_variable})'
    match = re.fullmatch(rf"(not )?(\w+)\((.+),{re.escape(time_variable)}\)", text)
    if not match:
        raise KinetabError(f"a board cannot compute {text}; {hint}")
    negation, predicate, argument_text = match.groups()
    require_known("condition", predicate, (HOLDS_AT, HAPPENS_AT, *TIMER_PREDICATES, KNOWN))
    try:
        terms = clingo.parse_term(f"({argument_text},)", logger=lambda _code, _message: None).arguments
    except RuntimeError:
        raise KinetabError(f"{text} has a variable; put a name that starts with a capital in quotes") from None
    is_timer = predicate in TIMER_PREDICATES
    is_counter = predicate == HAPPENED_AT_LEAST
    if len(terms) != 1 + is_counter + is_timer:
        raise KinetabError(f"{text} has the wrong number of arguments; {hint}")
    if is_counter and not (terms[1].type == clingo.SymbolType.Number and 1 <= terms[1].number <= MAX_COUNT):
        raise KinetabError(f"the count in {text} must be an integer from 1 to {MAX_COUNT}")
    seconds = parse_duration(_get_term_text(terms[-1])) if is_timer else Fraction(0)
    count = terms[1].number if is_counter else 1
    return RuleCondition(predicate, _parse_operand(terms[0]), seconds, bool(negation), count)


def _parse_body(fluent_name: str, head: str, time_variable: str, conditions: Iterable[str]) -> list[RuleCondition]:
    if head != fluent_name or not re.fullmatch(r"[A-Z]\w*", time_variable):
        raise KinetabError(f"the head must be a name and a time variable, as in {INITIATED_AT}({fluent_name},T)")
    return [_parse_condition(text, time_variable) for text in conditions if text != f"time({time_variable})"]


def _parse_inertial_fluents(theory: Theory) -> Iterator[LayerFluent]:
    initiated_names = {rule.head.name for rule in theory.rules if rule.initiates}
    for predicate in theory.fluents:
        rules = []
        for rule in theory.rules:
            if rule.head.predicate == predicate:
                with prefix_errors(rule.location):
                    body = _parse_body(predicate.name, *rule.source_parts)
                    require_known("fluent, which no rule initiates,", predicate.name, initiated_names)
                rules.append(LayerRule(rule.initiates, tuple(body), rule.weight, rule.location))
        yield LayerFluent(predicate.name, tuple(rules), theory.get_inertia(predicate))


def _add_statement(fluents: dict[str, LayerFluent], statement: Statement) -> None:
    """Add a rule whose head is `holdsAt` or `happensAt`, or a `backdate` fact, to `fluents`."""
    if match := re.fullmatch(rf'{BACKDATE}\((\w+),"?([^",]+)"?\)\.', statement.text):
        require_known("fluent", match[1], fluents)
        fluents[match[1]] = fluents[match[1]]._replace(backdate=parse_duration(match[2]))
        return
    match = re.fullmatch(rf"({HOLDS_AT}|{HAPPENS_AT})\((\w+),(\w+)\)", statement.head.strip(" ."))
    if not match or statement.tree is None:
        heads = f"{INITIATED_AT}, {TERMINATED_AT}, {HOLDS_AT} and {HAPPENS_AT}"
        raise KinetabError(f"a layer takes only {heads} rules about a name without arguments, not {statement.text}")
    head_predicate, name, time_variable = match.groups()
    body = _parse_body(to_symbol(name), name, time_variable, map(str, statement.tree.body))
    fluent = fluents.setdefault(name, LayerFluent(name, (), head_predicate=head_predicate))
    if fluent.head_predicate != head_predicate:
        raise KinetabError(f"{name} has both {fluent.head_predicate} and {head_predicate} rules; use one kind")
    fluents[name] = fluent._replace(rules=(*fluent.rules, LayerRule(True, tuple(body), HARD, statement.location)))


def parse_fluents(source: Source | None, labels: Iterable[str] = ()) -> list[LayerFluent]:
    """Parse written rules. A head that equals `to_symbol(label)` for one of `labels` gets that label."""
    if source is None:
        return []
    theory = Theory(source)
    fluents = {fluent.label: fluent for fluent in _parse_inertial_fluents(theory)}
    for statement in sorted(theory.program, key=lambda statement: statement.defines(BACKDATE)):
        with prefix_errors(statement.location):
            _add_statement(fluents, statement)
    labels_by_symbol = {to_symbol(label): label for label in labels}
    return [fluent._replace(label=labels_by_symbol.get(name, name)) for name, fluent in fluents.items()]
