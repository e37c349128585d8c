"""Formats learned rules as a rule file that can be read, edited and passed back to the learner."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from clingo.ast import ASTType

from kinetab.learn.rules import Clause, ClauseSet
from kinetab.learn.rules.timers import HAPPENED_WITHIN, HELD_FOR, OWN_STATE
from kinetab.rules.inference.theory import EXCLUSIVE, INERTIA, INPUT_FLUENT, OUTPUT_EVENT, FluentDefinition
from kinetab.rules.learning.vocabulary import Vocabulary
from kinetab.rules.syntax.atoms import (
    DOMAIN,
    HAPPENS_AT_NAME,
    HOLDS_AT_NAME,
    PRESENCE,
    TIME,
    TIME_POINTS,
    Atom,
    BodyLiteral,
    FluentTerm,
    HeadVariable,
    TimerTerm,
    format_compound,
)
from kinetab.rules.syntax.rule import INITIATED_AT, TERMINATED_AT, Rule, format_rule, format_weighted
from kinetab.rules.syntax.source import Source, Statement


def format_theory(vocabulary: Vocabulary, learned: Sequence[ClauseSet], chains: Sequence[Sequence[int]]) -> str:
    """Return the rule file. Each of `chains` has the indices of targets that exclude each other."""
    theory, sections = vocabulary.theory, []
    targets = {definition.pattern.predicate for definition in vocabulary.given_definitions}
    chained = {index for chain in chains for index in chain}
    for index, (definition, atoms) in enumerate(zip(vocabulary.given_definitions, vocabulary.state.atoms, strict=True)):
        clauses = replace(learned[index], inertia=0) if index in chained else learned[index]
        sections.append(list(_format_section(definition, atoms, clauses)))
    for chain in chains:
        names = dict.fromkeys(vocabulary.bias.targets[index].pattern.name for index in chain)
        sections.append([f"{learned[chain[0]].inertia:.3f} {EXCLUSIVE}({','.join(names)})."])
    other_rules = [rule.weighted_text for rule in theory.rules if rule.head.predicate not in targets]
    other_rules += [
        f"{theory.get_inertia(fluent):g} {INERTIA}({fluent.name})."
        for fluent in theory.fluents
        if fluent not in targets and theory.get_inertia(fluent)
    ]
    own_statements = [
        _format_statement(statement)
        for statement in theory.program
        if statement.location.startswith(f"{theory.source.name}:") and statement.tree
    ]
    for keyword, predicates in ((INPUT_FLUENT, theory.inputs), (OUTPUT_EVENT, theory.output_events)):
        own_statements += [f"{keyword}({predicate})." for predicate in predicates]
    own_statements += [
        f"{weight:g} {EXCLUSIVE}({','.join(fluent.name for fluent in chain)})."
        for chain, weight in theory.chains.items()
    ]
    used_lines = (
        [line for section in sections for line in section]
        + other_rules
        + own_statements
        + [statement.text for statement in theory.program]
    )
    support = _select_used_statements(vocabulary.support, used_lines)
    identifiers = _find_identifiers([*used_lines, *support])
    # Another recording may lack some of these predicates, which must not be reported as a misspelling.
    optional_predicates = [
        predicate
        for predicate in vocabulary.state.fact_predicates
        if predicate.name in identifiers - {HAPPENS_AT_NAME, HOLDS_AT_NAME, TIME_POINTS.name}
    ]
    declarations = dict.fromkeys(
        [*own_statements, *support, *(f"#defined {predicate}." for predicate in optional_predicates)]
    )
    return "\n\n".join("\n".join(lines) for lines in (*sections, other_rules, declarations) if lines) + "\n"


def format_clause(pattern: FluentTerm, atoms: Sequence[Atom], clause: Clause) -> str:
    """Format `clause` as a rule. A guard is added only if the conditions leave a variable unbound."""
    used_names: set[str] = set()
    literals = [BodyLiteral(atoms[literal >> 1], bool(literal & 1)) for literal in clause.body]
    for timer in clause.timers:
        subject = Atom(pattern.predicate, (*pattern.terms, TIME)) if timer.atom == OWN_STATE else atoms[timer.atom]
        is_plain = timer.duration == 1 and timer.operator in (HELD_FOR, HAPPENED_WITHIN)
        terms = subject.terms if is_plain else (*subject.terms[:-1], TimerTerm(*timer[1:4]))
        literals.append(BodyLiteral(subject._replace(terms=terms), timer.negated))
    literals.sort(key=lambda literal: literal.negated)
    conditions = ["not " * negated + atom.format(used_names) for atom, negated in literals]
    bound_terms = {term for atom, negated in literals if not negated for term in atom.subject.terms}
    if any(HeadVariable(index) not in bound_terms for index in pattern.variable_indices):
        conditions.append(f"{DOMAIN}({pattern})")
    if TIME not in bound_terms:
        conditions.append(f"{TIME_POINTS.name}(T)")
    return format_rule(f"{INITIATED_AT if clause.initiates else TERMINATED_AT}({pattern},T)", conditions)


def _format_section(definition: FluentDefinition, atoms: Sequence[Atom], learned: ClauseSet) -> Iterator[str]:
    given_rules = {
        (given_clause.initiates, given_clause.body): rule
        for given_clause, rule in zip(definition.clauses.clauses, definition.rules, strict=True)
    }
    yield f"% {definition.pattern}: {len(learned.clauses)} rules, {learned.literal_count} literals"
    if learned.inertia:
        yield f"{learned.inertia:.3f} {INERTIA}({definition.pattern.name})."
    for clause in learned.clauses:
        rule = given_rules.get((clause.initiates, clause.body)) if not clause.timers else None
        text = (
            _format_given_rule(rule, definition.pattern) if rule else format_clause(definition.pattern, atoms, clause)
        )
        yield f"{format_weighted(clause.weight, text)}  % support {clause.support}, precision {clause.precision:.2f}"


def _format_given_rule(rule: Rule, pattern: FluentTerm) -> str:
    """Format a user's rule.

    One that matches several patterns has a weight in each, so it is restricted to `pattern`.
    """
    if all(
        isinstance(pattern_term, HeadVariable) or head_term == pattern_term
        for head_term, pattern_term in zip(rule.head.terms, pattern.terms, strict=True)
    ):
        return rule.text
    fluent, time, conditions = rule.source_parts
    terms = [f"_V{index}" if isinstance(term, HeadVariable) else str(term) for index, term in enumerate(pattern.terms)]
    head = f"{INITIATED_AT if rule.initiates else TERMINATED_AT}({fluent},{time})"
    return format_rule(head, [*conditions, f"{fluent} = {format_compound(pattern.name, terms)}"])


def _format_statement(statement: Statement) -> str:
    tree = statement.tree
    if tree is None or tree.ast_type != ASTType.Rule or not tree.body:
        return statement.text
    return format_rule(str(tree.head), [str(condition) for condition in tree.body])


def _find_identifiers(lines: Sequence[str]) -> set[str]:
    return set(re.findall(r"[\w']+", Source("\n".join(lines)).masked_code))


def _select_used_statements(support: Sequence[str], used_lines: Sequence[str]) -> list[str]:
    """Return the statements of `support` that `used_lines` depend on, directly or transitively."""
    identifiers, selected = _find_identifiers(used_lines) | {DOMAIN, PRESENCE.name, TIME_POINTS.name}, set[str]()
    defined_names = {
        line: re.sub(rf"^({INPUT_FLUENT}\(|{HOLDS_AT_NAME}\(|{HAPPENS_AT_NAME}\(|#const )?([\w']*).*", r"\2", line)
        for line in support
    }
    while added := [
        line
        for line in support
        if line not in selected and (defined_names[line] in identifiers or not defined_names[line])
    ]:
        selected.update(added)
        identifiers |= _find_identifiers(added)
    return [line for line in support if line in selected]
