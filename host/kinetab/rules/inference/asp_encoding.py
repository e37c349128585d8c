"""Encodes a weighted theory as an optimisation problem for clingo, with the semantics of the two-state chain."""

from collections.abc import Sequence
from itertools import pairwise

from kinetab.learn.rules.clauses import HARD, WEIGHT_SCALE
from kinetab.rules.inference.theory import FluentDefinition, Theory
from kinetab.rules.syntax.atoms import PRESENCE, HeadVariable, format_term, make_general_fluent
from kinetab.rules.syntax.rule import INITIATED_AT, TERMINATED_AT, format_rule
from kinetab.rules.syntax.source import Statement

_AXIOMS = """\
_step(F,T,U) :- _live(F,T), _next(T,U), _live(F,U).
{ holdsAt(F,U) } :- _step(F,T,U), _mayStart(F,T), not _mustEnd(F,T).
{ holdsAt(F,U) } :- _step(F,T,U), holdsAt(F,T), _mayEnd(F,T), not _mustEnd(F,T).
holdsAt(F,U) :- _step(F,T,U), holdsAt(F,T), not _mayEnd(F,T), not _mustEnd(F,T).
holdsAt(F,U) :- _step(F,T,U), _mustStart(F,T).
:~ _inertia(F,W), _step(F,T,U), holdsAt(F,T), not holdsAt(F,U). [W,change,F,T]
:~ _inertia(F,W), _step(F,T,U), not holdsAt(F,T), holdsAt(F,U). [W,change,F,T]"""


def encode_theory(
    theory: Theory,
    definitions: Sequence[FluentDefinition],
    times: Sequence[int],
    with_presence: bool,
    crisp: bool,
    is_first_file: bool,
) -> list[Statement]:
    """Return the axioms and the rules. A weighted rule costs its weight wherever the next state contradicts it."""
    lines = [*_AXIOMS.splitlines(), " ".join(f"_next({time},{next_time})." for time, next_time in pairwise(times))]
    if is_first_file and times:
        lines.append(f"holdsAt(F,{times[0]}) :- initially(F), _live(F,{times[0]}).")
    for definition in definitions:
        pattern = definition.pattern
        presence_atoms = [
            f"{PRESENCE.name}({format_term(HeadVariable(variable_index))},T)"
            for variable_index in pattern.variable_indices
            if with_presence
        ]
        lines.append(format_rule(f"_live({pattern},T)", [f"_fluent({pattern})", "time(T)", *presence_atoms]))
    for fluent in theory.fluents:
        if (inertia := round(theory.get_inertia(fluent) * WEIGHT_SCALE)) and not crisp:
            lines.append(
                f"_inertia({make_general_fluent(fluent)},{inertia}) :- _fluent({make_general_fluent(fluent)})."
            )
    statements = [Statement(line, theory.source.name) for line in lines]
    for index, rule in enumerate(theory.rules):
        if crisp and rule.weight <= 0:
            continue
        is_hard, firing_atom = crisp or rule.weight == HARD, f"_fires({index},F,T)"
        lines = [
            f"_{'must' if is_hard else 'may'}{'Start' if rule.initiates else 'End'}(F,T) :- {firing_atom}.",
            f"{INITIATED_AT if rule.initiates else TERMINATED_AT}(F,T) :- {firing_atom}.",
        ]
        if not is_hard:
            violation = f"{'not ' if rule.initiates else ''}holdsAt(F,U)"
            lines.append(
                f":~ {firing_atom}, _step(F,T,U), {violation}. [{round(rule.weight * WEIGHT_SCALE)},{index},F,T]"
            )
        statements += [
            rule.make_statement(f"_fires({index},{{F}},{{T}})"),
            *(Statement(line, rule.location) for line in lines),
        ]
    # Clingo grounds an external atom wherever its condition can be true, for any values of the fluents.
    return [
        *theory.make_domain_statements("#external _fluent({fluent}) : {body}. [true]"),
        *statements,
    ]
