"""Static analysis of a program: what each predicate depends on, and how far each rule reads into past and future."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

from kinetab.learn.rules.timers import HAPPENED_BEFORE
from kinetab.rules.syntax.atoms import DOMAIN, PRESENCE, TIME_POINTS, Predicate
from kinetab.rules.syntax.logic import LogicAtom, LogicRule, TermTree, parse_logic
from kinetab.rules.syntax.source import Statement
from kinetab.rules.syntax.timers import TimerScope

CONSTRAINTS = Predicate("", 0)  # stands for the head of every constraint and choice


class TimeRange(NamedTuple):
    """Bounds on the time of one body atom minus the time of its rule's head."""

    earliest: float
    latest: float
    text: str
    location: str


class ProgramAnalysis:
    def __init__(self, statements: Sequence[Statement], scope: TimerScope) -> None:
        self.scope = scope
        self.rules = [
            rule for statement in statements if not statement.is_plain_fact for rule in parse_logic(statement)
        ]
        self._known_predicates = {atom.predicate for rule in self.rules for atom in self._list_atoms(rule)}
        self._known_predicates |= scope.predicates

    def expand_predicate(self, predicate: Predicate) -> set[Predicate]:
        """Return the predicates that an atom can match. A variable event or fluent matches all of its kind."""
        if predicate.name:
            return {predicate}
        return {predicate, *(known for known in self._known_predicates if known.wrapper == predicate.wrapper)}

    def list_body_predicates(self, rule: LogicRule) -> set[Predicate]:
        """Return the predicates that `rule` reads. A timer counts as its subject."""
        atoms = (self._open_timer(atom, rule.location) for literal in rule.body for atom in literal.atoms)
        return {predicate for atom in atoms for predicate in self.expand_predicate(atom.predicate)}

    @cached_property
    def dependencies(self) -> dict[Predicate, set[Predicate]]:
        """The predicates that each predicate's rules read directly."""
        dependencies: dict[Predicate, set[Predicate]] = defaultdict(set)
        for rule in self.rules:
            heads = {predicate for atom in rule.heads for predicate in self.expand_predicate(atom.predicate)}
            for head in heads | ({CONSTRAINTS} if rule.is_choice else set()):
                dependencies[head] |= self.list_body_predicates(rule)
        return dependencies

    def find_reachable(self, roots: Iterable[Predicate], stops: Collection[Predicate] = ()) -> set[Predicate]:
        """Return `roots` and everything that they depend on, without following the dependencies of `stops`."""
        reached, frontier = set[Predicate](), set(roots)
        while frontier:
            reached |= frontier
            frontier = {
                used for head in frontier if head not in stops for used in self.dependencies.get(head, ())
            } - reached
        return reached

    @cached_property
    def time_columns(self) -> dict[Predicate, int]:
        """The index of the time argument of each predicate that shares a time variable with an event or a fluent."""
        columns = {predicate: predicate.arity - 1 for predicate in self._known_predicates if predicate.wrapper}
        columns |= {TIME_POINTS: 0, PRESENCE: 1}
        rules, previous_count = [(rule, self._list_atoms(rule)) for rule in self.rules], 0
        while len(columns) > previous_count:
            previous_count = len(columns)
            for rule, atoms in rules:
                names = {
                    self._get_base(atom.arguments[columns[atom.predicate]])
                    for atom in atoms
                    if atom.predicate in columns
                }
                for left, operator, right in (
                    comparison for literal in rule.body for comparison in literal.comparisons
                ):
                    if operator == "=" and names - {""} & (bases := {self._get_base(left), self._get_base(right)}):
                        names |= bases
                for atom in atoms:
                    indices = [
                        index for index, term in enumerate(atom.arguments) if self._get_base(term) in names - {""}
                    ]
                    if indices and atom.predicate not in columns:
                        columns[atom.predicate] = indices[-1]
        return columns

    def list_time_ranges(self, roots: Collection[Predicate]) -> Iterator[TimeRange]:
        """Yield the time range of every timed body atom that `roots` depend on, except through domain declarations."""
        declarations = {Predicate(DOMAIN, 1), TIME_POINTS}
        relevant = self.find_reachable([*roots, PRESENCE, CONSTRAINTS], declarations) - declarations
        for rule in self.rules:
            for head in rule.heads:
                if self.expand_predicate(head.predicate) & relevant:
                    yield from self._compute_time_ranges(rule, head)

    def _compute_time_ranges(self, rule: LogicRule, head: LogicAtom) -> Iterator[TimeRange]:
        constants, columns = self.scope.constants, self.time_columns
        head_time = head.arguments[columns[head.predicate]] if head.predicate in columns else None
        bounds = self._compute_difference_bounds(rule)
        for literal in rule.body:
            for written_atom in literal.atoms:
                atom = self._open_timer(written_atom, rule.location)
                if atom.predicate not in columns or (atom.predicate == TIME_POINTS and not literal.negated):
                    continue
                time, earliest, latest = atom.arguments[columns[atom.predicate]], -math.inf, math.inf
                # `T - Back` is taken to lie in the past, by an unknown amount.
                is_exact = time.to_linear(constants) is not None or time.name != "-"
                linear = (time if is_exact else time.arguments[0]).to_linear(constants)
                if linear and head_time and (head_linear := head_time.to_linear(constants)):
                    offset = linear[1] - head_linear[1]
                    latest = offset + bounds.get(
                        (linear[0], head_linear[0]), 0 if linear[0] == head_linear[0] else math.inf
                    )
                    earliest = offset - bounds.get(
                        (head_linear[0], linear[0]), 0 if linear[0] == head_linear[0] else math.inf
                    )
                if linear and not linear[0] and linear[1] <= 0:
                    latest = min(latest, 0)
                if atom is not written_atom:
                    timer = self.scope.parse_timer(written_atom, rule.location).timer
                    earliest -= timer.duration
                    latest -= timer.operator == HAPPENED_BEFORE
                yield TimeRange(earliest if is_exact else -math.inf, latest, literal.text, rule.location)

    def _compute_difference_bounds(self, rule: LogicRule) -> dict[tuple[str, str], float]:
        """Return the upper bound that the comparisons put on the difference of each pair of variables."""
        bounds: dict[tuple[str, str], float] = defaultdict(lambda: math.inf)

        def add_bound(smaller: TermTree, larger: TermTree, slack: int) -> None:
            smaller = smaller.arguments[0] if smaller.name == ".." else smaller
            larger = larger.arguments[1] if larger.name == ".." else larger
            sides = [(term, 1) for term in [smaller]] + [(term, -1) for term in [larger]]
            # Move `A - B` apart, so that `T - U <= 10` is understood as well.
            for term, sign in list(sides):
                if term.name == "-" and term.to_linear(self.scope.constants) is None:
                    sides.remove((term, sign))
                    sides += [(term.arguments[0], sign), (term.arguments[1], -sign)]
            linears = [(linear, sign) for term, sign in sides if (linear := term.to_linear(self.scope.constants))]
            positive, negative = ([name for (name, _), sign in linears if name and sign == side] for side in (1, -1))
            if len(linears) == len(sides) and max(len(positive), len(negative)) <= 1:
                key = "".join(positive), "".join(negative)
                bounds[key] = min(bounds[key], slack - sum(sign * offset for (_, offset), sign in linears))

        for literal in rule.body:
            for left, operator, right in () if literal.negated else literal.comparisons:
                if operator in ("<", "<=", "="):
                    add_bound(left, right, -(operator == "<"))
                if operator in (">", ">=", "="):
                    add_bound(right, left, -(operator == ">"))
        names = sorted({name for pair in bounds for name in pair})
        for middle, first, second in product(names, repeat=3):
            bounds[first, second] = min(bounds[first, second], bounds[first, middle] + bounds[middle, second])
        return {(first, second): bound for (first, second), bound in bounds.items() if first != second}

    def _list_atoms(self, rule: LogicRule) -> list[LogicAtom]:
        body = (self._open_timer(atom, rule.location) for literal in rule.body for atom in literal.atoms)
        return [*rule.heads, *body]

    def _open_timer(self, atom: LogicAtom, location: str) -> LogicAtom:
        return self.scope.parse_timer(atom, location).subject if self.scope.is_timer(atom.predicate) else atom

    def _get_base(self, term: TermTree) -> str:
        """Return the variable of a term such as `T+1`, or the empty string."""
        return (term.to_linear(self.scope.constants) or ("", 0))[0]
