"""The conditions under which a tuple of entity slots is a ground fluent of a pattern."""

import re
from collections.abc import Iterable

from kinetab.rules.inference.theory import Theory
from kinetab.rules.syntax.atoms import (
    DIFFERENT,
    DOMAIN,
    PRESENCE,
    TIME,
    Atom,
    BodyLiteral,
    FluentTerm,
    HeadVariable,
    Predicate,
)
from kinetab.rules.syntax.logic import INITIATED_AT
from kinetab.rules.syntax.rule import specialise_body
from kinetab.rules.syntax.source import Source


def make_presence_gate(variable_indices: Iterable[int]) -> list[BodyLiteral]:
    return [BodyLiteral(Atom(PRESENCE, (HeadVariable(index), TIME))) for index in variable_indices]


def build_gates(theory: Theory) -> list[list[BodyLiteral]]:
    """Return the gate of each of the theory's definitions: presence, and the declared domain."""
    patterns = [definition.pattern for definition in theory.definitions]
    gates = [_parse_domain_literals(theory, pattern) for pattern in patterns]
    type_tests = [[literal for literal in gate if literal.atom.predicate != DIFFERENT] for gate in gates]
    types = {(atom.predicate[1:], atom.predicate.name, negated) for tests in type_tests for atom, negated in tests}
    is_typed = all(
        len(tests) == len(pattern.variable_indices) for tests, pattern in zip(type_tests, patterns, strict=True)
    )
    if is_typed and [(shape, negated) for shape, _, negated in types] == [((1, ""), False)]:
        # With a single type, presence implies membership of that type.
        gates = [[literal for literal in gate if literal.atom.predicate == DIFFERENT] for gate in gates]
    return [
        [*make_presence_gate(pattern.variable_indices), *gate] for pattern, gate in zip(patterns, gates, strict=True)
    ]


def _parse_domain_literals(theory: Theory, pattern: FluentTerm) -> list[BodyLiteral]:
    """Return the body of the pattern's domain rule if it is flat, and otherwise one atom that clingo evaluates."""
    texts = [statement.text for statement in theory.program if re.match(rf"{DOMAIN}\({pattern.name}\b", statement.text)]
    as_rules = [re.sub(rf"^{DOMAIN}\((.*?)\)( :- |\.$)", rf"{INITIATED_AT}(\1,_T)\2", text) for text in texts]
    rules = Theory(Source("\n".join(as_rules))).rules if not any(";" in text.split(":-")[0] for text in texts) else []
    bodies = [(rule, body) for rule in rules if (body := specialise_body(rule, pattern)) is not None]
    if len(bodies) == 1 and not bodies[0][0].residual_conditions and bodies[0][0].head == pattern:
        return list(bodies[0][1])
    return [BodyLiteral(Atom(Predicate(pattern.name, len(pattern.terms), DOMAIN), pattern.terms))] if texts else []
