"""A rule file and its background knowledge, parsed into weighted rules and a supporting program."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from clingo.ast import AST

from kinetab.atomic_write import write_atomically
from kinetab.errors import KinetabError, require_known
from kinetab.learn.rules.clauses import HARD, MAX_TOTAL_WEIGHT, MAX_WEIGHT, Clause, ClauseSet
from kinetab.rules.grounding.grounder import make_input_bridge
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.syntax.analysis import ProgramAnalysis
from kinetab.rules.syntax.atoms import (
    DOMAIN,
    HAPPENS_AT_NAME,
    HOLDS_AT_NAME,
    INITIALLY,
    Atom,
    FluentTerm,
    HeadVariable,
    Predicate,
    format_compound,
    make_fluent_predicate,
    make_general_fluent,
)
from kinetab.rules.syntax.logic import parse_integer_constants, parse_logic
from kinetab.rules.syntax.rule import (
    INITIATED_AT,
    TERMINATED_AT,
    Rule,
    format_rule,
    get_head_predicate,
    is_rule,
    parse_rule,
    specialise_body,
)
from kinetab.rules.syntax.source import (
    Source,
    SourceLike,
    Statement,
    blank_out,
    parse_statements,
    read_source,
    replace_identifier,
)
from kinetab.rules.syntax.timers import TIMER_ARITIES, TimerScope

INERTIA = "inertia"
INPUT_FLUENT = "inputFluent"
OUTPUT_EVENT = "outputEvent"
MULTI_VALUED = "multiValued"
EXCLUSIVE = "exclusive"
MAX_RULES = 2000
MAX_POOL_SEPARATORS = 10

_WEIGHT = re.compile(
    rf"(?<!\S)([-+]?\d*\.?\d+(?:[eE][-+]?\d+)?)\s+(?=(?:{INITIATED_AT}|{TERMINATED_AT}|{INERTIA}|{EXCLUSIVE})\s*\()"
)
_DECLARATION = re.compile(rf"({INPUT_FLUENT}|{OUTPUT_EVENT}|{MULTI_VALUED})\(\((\w+)/(\d\d?)\)\)\.")
_AXIOM = re.compile(rf"{HOLDS_AT_NAME}\([A-Z]\w*,.*:-.*\b(?:{INITIATED_AT}|{TERMINATED_AT}|{INITIALLY})\(")


@dataclass(frozen=True)
class FluentDefinition:
    """The rules for the ground fluents that match `pattern`, as clauses over indices into `atoms`."""

    pattern: FluentTerm
    atoms: tuple[Atom, ...]
    clauses: ClauseSet
    rules: tuple[Rule, ...]  # one per clause


class Theory:
    """Weighted Event Calculus rules and their background knowledge. A string is a path; pass text as a `Source`."""

    def __init__(self, rules: SourceLike, background: SourceLike | Sequence[SourceLike] = ()) -> None:
        self.source = read_source(rules)
        self.background = read_sources(background)
        self.program: list[Statement] = []  # all statements except initiations, terminations and declarations
        self.inputs: list[Predicate] = []
        self.multi_valued: list[Predicate] = []
        self.output_events: list[Predicate] = []
        self._inertia: dict[str, float] = {}
        weighted = [pair for source in (self.source, *self.background) for pair in _parse_weighted_statements(source)]
        rule_statements = [pair for pair in weighted if is_rule(pair[0])]
        chain_declarations = []
        for statement, weight in weighted:
            if declared := _DECLARATION.fullmatch(statement.text):
                self._add_declaration(
                    declared[1], make_fluent_predicate(declared[2], int(declared[3])), statement.location
                )
            elif weight != HARD and not is_rule(statement):
                if weight < 0 or ":-" in statement.text:
                    raise KinetabError(
                        f"{statement.location}: {statement.text.partition('(')[0]} is a fact with a weight of "
                        "zero or more"
                    )
                names = re.split(r"[(),]", statement.text)[1:-1]
                if statement.defines(INERTIA):
                    self._inertia[names[0]] = weight
                else:
                    chain_declarations.append((names, weight, statement.location))
            elif not is_rule(statement) and not (
                _AXIOM.match(statement.text) and (rule_statements or not self.source.text)
            ):
                self.program.append(statement)
        trees = _unpool_rules(rule_statements)
        self.fluents = list(dict.fromkeys(predicate for _, predicate, _, _ in trees))
        self.scope = _build_scope(
            [*self.program, *(statement for statement, _ in rule_statements)], [*self.fluents, *self.inputs]
        )
        self.constant_names = frozenset(
            match[1] for statement in self.program if (match := re.match(r"#const (\w+)", statement.text))
        )
        self.rules = [parse_rule(*tree, self.constant_names, self.scope) for tree in trees]
        self.rules += [
            self._make_value_termination(rule)
            for rule in self.rules
            if rule.initiates and rule.head.predicate in self.multi_valued
        ]
        # The fluents that exclude each other, and the cost of a change among them.
        self.chains = {self._find_chain(names, location): weight for names, weight, location in chain_declarations}
        self.reject_direct_definitions(self.fluents)

    def _add_declaration(self, keyword: str, predicate: Predicate, location: str) -> None:
        if keyword == INPUT_FLUENT:
            self.inputs.append(predicate)
            self.program.append(make_input_bridge(predicate, location))
        elif keyword == OUTPUT_EVENT:
            self.output_events.append(predicate._replace(wrapper=HAPPENS_AT_NAME))
        else:
            self.multi_valued.append(predicate)

    def _make_value_termination(self, rule: Rule) -> Rule:
        """Return the rule by which initiating one value of a multi-valued fluent terminates its other values."""
        if rule.weight != HARD or not rule.head.terms:
            raise KinetabError(
                f"{rule.location}: a {MULTI_VALUED} fluent needs a value argument and rules without weights; "
                f"for weighted rules, declare 1.0 {EXCLUSIVE}({rule.head.name})."
            )
        *arguments, value, time = (
            term.text for term in parse_logic(Statement(rule.text, rule.location))[0].heads[0].arguments
        )
        head = f"{TERMINATED_AT}({format_compound(rule.head.name, [*arguments, '_Old'])},{time})"
        (statement,) = parse_statements(Source(format_rule(head, [*rule.source_parts[2], f"_Old != {value}"])))
        assert statement.tree is not None
        return parse_rule(statement.tree, rule.head.predicate, HARD, rule.location, self.constant_names, self.scope)

    def _find_chain(self, names: Sequence[str], location: str) -> tuple[Predicate, ...]:
        for name in names:
            require_known(f"fluent in {location}:", name, [fluent.name for fluent in self.fluents])
        chain = tuple(fluent for fluent in self.fluents if fluent.name in names)
        patterns = [pattern for fluent in chain for pattern in self._find_patterns(fluent)]
        if len({(len(pattern.terms), pattern.variable_indices) for pattern in patterns}) != 1:
            raise KinetabError(f"{location}: {EXCLUSIVE} fluents must have the same entity arguments")
        for rule in (rule for rule in self.rules if rule.head.predicate in chain and rule.weight == HARD):
            raise KinetabError(f"{rule.location}: a rule for an {EXCLUSIVE} fluent needs a weight")
        return chain

    def get_chain(self, fluent: Predicate) -> tuple[Predicate, ...]:
        """Return the fluents that share a chain with `fluent`, itself included, or none if it has its own."""
        return next((chain for chain in self.chains if fluent in chain), ())

    @cached_property
    def analysis(self) -> ProgramAnalysis:
        return ProgramAnalysis([*self.program, *self.make_safety_statements()], self.scope)

    @cached_property
    def derived_results(self) -> list[Predicate]:
        """The statically determined fluents and the instantaneous events that inference reports.

        These are the fluents that the rule file defines or that depend on an inertial fluent, and the events that
        `outputEvent` declares or that the rule file defines and no rule reads.
        """
        results = list(self.output_events)
        read_predicates = {used for predicates in self.analysis.dependencies.values() for used in predicates}
        for statement in self.program:
            if statement.text.startswith((HOLDS_AT_NAME, HAPPENS_AT_NAME)) and not statement.reads_annotation:
                is_in_rule_file = statement.text in self._own_texts
                for predicate, _ in (
                    parse_logic(statement)[0].heads if is_in_rule_file or ":-" in statement.text else ()
                ):
                    if predicate.wrapper == HAPPENS_AT_NAME:
                        is_result = is_in_rule_file and ":-" in statement.text and predicate not in read_predicates
                    else:
                        is_result = is_in_rule_file or not self.analysis.find_reachable([predicate]).isdisjoint(
                            self.fluents
                        )
                    results += [predicate] if is_result and predicate.name and predicate.wrapper else []
        return list(dict.fromkeys(results))

    @cached_property
    def _own_texts(self) -> set[str]:
        return {statement.text for statement, _ in _parse_weighted_statements(self.source)}

    @cached_property
    def result_roots(self) -> list[Predicate]:
        """The predicates whose rules decide the results."""
        heads = [
            fluent._replace(wrapper=wrapper) for fluent in self.fluents for wrapper in (INITIATED_AT, TERMINATED_AT)
        ]
        plain_results = [
            predicate
            for predicate in self.analysis.dependencies
            if predicate.wrapper == HOLDS_AT_NAME or predicate == ("holds", 2, "")
        ]
        return [*heads, *self.derived_results, *([] if self.rules else plain_results)]

    def check_embedded_statements(self, statements: Sequence[Statement]) -> None:
        """Raise if a file of facts defines a constant that the rules have already taken for a plain name."""
        for statement in statements:
            if statement.text.startswith("#const") and statement.tree is not None:
                name = statement.tree.name
                if any(replace_identifier(rule.text, name, "") != rule.text for rule in self.rules):
                    raise KinetabError(
                        f"{statement.location}: the rules use {name}; move this #const to the background knowledge"
                    )

    def check_narrative(self, narrative: Narrative) -> None:
        """Raise for facts that the rules would silently ignore."""
        read_predicates = self.analysis.find_reachable(self.result_roots)
        for predicate in (predicate for predicate in read_predicates if predicate.wrapper == HAPPENS_AT_NAME):
            table = narrative.get_table(predicate)
            if predicate._replace(wrapper="") in narrative.fact_predicates - read_predicates and not len(table):
                raise KinetabError(
                    f"{narrative.name}: the rules take {predicate} for an event, but the facts have the predicate "
                    f"{predicate.name}/{predicate.arity}; for a timer on it, add #defined "
                    f"{predicate.name}/{predicate.arity}."
                )
            if self.rules and len(narrative.times):
                times = table[:, -1]
                is_between = (
                    (times > narrative.times[0])
                    & (times < narrative.times[-1])
                    & (narrative.find_time_indices(times) < 0)
                )
                for row in table[is_between][:1].tolist():
                    event = predicate.format([str(narrative.decode(code)) for code in row])
                    raise KinetabError(
                        f"{narrative.name}: {event} lies between two time points; add the rule time(T) :- "
                        "happensAt(_,T)."
                    )

    def __str__(self) -> str:
        return self.source.text

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.source.text)

    @property
    def literal_count(self) -> int:
        """The number of heads and conditions. A reading with its threshold counts as one, and guards do not count."""
        return sum(1 + len(rule.body) + max(0, len(rule.residual_conditions) - 1) for rule in self.rules)

    def get_inertia(self, fluent: Predicate) -> float:
        return self._inertia.get(fluent.name, 0.0)

    def declares_domain(self, fluent: Predicate) -> bool:
        return any(re.match(rf"{DOMAIN}\({fluent.name}\b", statement.text) for statement in self.program)

    def reject_direct_definitions(self, fluents: Sequence[Predicate]) -> None:
        for fluent in fluents:
            for statement in self.program:
                if re.search(rf"(?<!\w)_?{HOLDS_AT_NAME}\((?:{fluent.name}\b|[A-Z])", statement.head.partition(":")[0]):
                    raise KinetabError(
                        f"{statement.location}: this makes {fluent} hold directly; use an {INITIATED_AT} rule"
                    )

    @cached_property
    def definitions(self) -> list[FluentDefinition]:
        return [self.build_definition(pattern) for fluent in self.fluents for pattern in self._find_patterns(fluent)]

    def _find_patterns(self, fluent: Predicate) -> list[FluentTerm]:
        return find_patterns([rule for rule in self.rules if rule.head.predicate == fluent])

    def build_definition(self, pattern: FluentTerm) -> FluentDefinition:
        return build_definition(pattern, self.rules, self.get_inertia(pattern.predicate))

    def parse_derived_rules(self) -> list[Rule]:
        """Return the rules of `derived_results`, for a board. On the host, clingo evaluates them."""
        rules = []
        for statement in self.program:
            is_candidate = statement.tree is not None and statement.text.startswith((HOLDS_AT_NAME, HAPPENS_AT_NAME))
            for tree in statement.tree.unpool() if statement.tree and is_candidate else ():
                fluent = get_head_predicate(tree, statement.location)
                if fluent and fluent._replace(wrapper=tree.head.atom.symbol.name) in self.derived_results:
                    rules.append(parse_rule(tree, fluent, HARD, statement.location, self.constant_names, self.scope))
        return rules

    def make_domain_statements(self, template: str = "_fluent({fluent}) :- {body}.") -> list[Statement]:
        """Return statements that derive the ground fluents that can hold: declared, or else initiated, or initial."""
        statements = [make_domain_bridge(fluent) for fluent in self.fluents if self.declares_domain(fluent)]
        for fluent in self.fluents:
            pattern = make_general_fluent(fluent)
            statements.append(Statement(f"_fluent({pattern}) :- {INITIALLY}({pattern}).", self.source.name))
        for rule in self.rules:
            if rule.initiates and not self.declares_domain(rule.head.predicate):
                body = "; ".join(rule.domain_conditions) or "#true"
                statements.append(Statement(template.format(fluent=rule.source_parts[0], body=body), rule.location))
        return statements

    def make_residual_statements(self, extra_rules: Sequence[Rule] = ()) -> list[Statement]:
        rules = [rule for rule in (*self.rules, *extra_rules) if rule.residual_conditions]
        return list(dict.fromkeys(rule.make_residual_statement() for rule in rules))

    def make_safety_statements(self) -> list[Statement]:
        """Return the rules for clingo's safety check.

        The variables of a termination are bound by the fluent's domain.
        """
        return [
            Statement(rule.text, rule.location)
            if rule.initiates
            else rule.make_statement(f"{TERMINATED_AT}({{F}},{{T}})")
            for rule in self.rules
        ]


def find_patterns(rules: Sequence[Rule]) -> list[FluentTerm]:
    """Return the head patterns of one predicate's rules.

    An argument that is constant in every initiation is part of the pattern, and not an entity.
    """
    heads = [rule.head for rule in rules if rule.initiates]
    variables = {index for head in heads for index in head.variable_indices}
    patterns = [
        FluentTerm(
            head.name,
            tuple(HeadVariable(index) if index in variables else term for index, term in enumerate(head.terms)),
        )
        for head in heads
    ]
    return list(dict.fromkeys(patterns))


def build_definition(pattern: FluentTerm, rules: Sequence[Rule], inertia: float = 0.0) -> FluentDefinition:
    """Return those of `rules` that apply to `pattern`, as clauses."""
    atoms: dict[Atom, int] = {}
    clauses, matching_rules = [], []
    for rule in rules:
        if rule.head.predicate == pattern.predicate and (body := specialise_body(rule, pattern)) is not None:
            literals = tuple(2 * atoms.setdefault(atom, len(atoms)) + negated for atom, negated in body)
            clauses.append(Clause(rule.initiates, literals, rule.weight))
            matching_rules.append(rule)
    if sum(abs(clause.weight) for clause in clauses if clause.weight != HARD) > MAX_TOTAL_WEIGHT:
        raise KinetabError(
            f"{matching_rules[0].location}: the weights of {pattern} add up to more than {MAX_TOTAL_WEIGHT}"
        )
    return FluentDefinition(pattern, tuple(atoms), ClauseSet(tuple(clauses), inertia), tuple(matching_rules))


def make_domain_bridge(fluent: Predicate) -> Statement:
    pattern = make_general_fluent(fluent)
    return Statement(format_rule(f"_fluent({pattern})", [f"{DOMAIN}({pattern})"]), f"the fluent {fluent}")


def read_sources(sources: SourceLike | Iterable[SourceLike]) -> list[Source]:
    return [read_source(source) for source in iterate_sources(sources)]


def iterate_sources(sources: SourceLike | Iterable[SourceLike]) -> Iterable[SourceLike]:
    return [sources] if isinstance(sources, Source | str | os.PathLike) else sources


def _parse_weighted_statements(source: Source) -> list[tuple[Statement, float]]:
    """Return each statement with its weight. Weights are not clingo syntax, so they are blanked before parsing."""
    weights: dict[tuple[int, int], float] = {}
    text = source.code
    for match in _WEIGHT.finditer(source.masked_code):
        weight = float(match[1])
        if not math.isfinite(weight) or abs(weight) > MAX_WEIGHT:
            cause = f"a weight is at most {MAX_WEIGHT} in magnitude; a rule without a weight is certain"
            raise KinetabError(f"{source.get_location(match.start())}: {cause}")
        if len(weights) == MAX_RULES:
            raise KinetabError(f"{source.get_location(match.start())}: a theory has at most {MAX_RULES} rules")
        line = text[text.rfind("\n", 0, match.end()) + 1 : match.end()]
        weights[text.count("\n", 0, match.end()) + 1, len(line.encode()) + 1] = weight
        text = text[: match.start()] + blank_out(match[0]) + text[match.end() :]
    pairs = []
    for statement in parse_statements(Source(text, source.name)):
        assert statement.tree is not None
        begin = statement.tree.location.begin
        pairs.append((statement, weights.get((begin.line, begin.column), HARD)))
    return pairs


def _unpool_rules(weighted: list[tuple[Statement, float]]) -> list[tuple[AST, Predicate, float, str]]:
    """Return each alternative of each rule with its fluent, weight and location.

    A rule whose head is a variable gives one alternative per fluent.
    """
    trees = []
    for statement, weight in weighted:
        assert statement.tree is not None
        location = statement.location
        if statement.text.count(";") - max(0, len(statement.tree.body) - 1) > MAX_POOL_SEPARATORS:
            raise KinetabError(f"{location}: too many alternatives in one rule; move them to the background knowledge")
        trees += [(tree, get_head_predicate(tree, location), weight, location) for tree in statement.tree.unpool()]
        if len(trees) > MAX_RULES:
            raise KinetabError(f"{location}: a theory has at most {MAX_RULES} rules")
    named_fluents = list(dict.fromkeys(predicate for _, predicate, _, _ in trees if predicate))
    if trees and not named_fluents:
        raise KinetabError(
            f"{trees[0][3]}: no rule names its fluent; write a head such as {INITIATED_AT}(moving(X,Y),T)"
        )
    return [
        (tree, fluent, weight, location)
        for tree, predicate, weight, location in trees
        for fluent in ([predicate] if predicate else named_fluents)
    ]


def _build_scope(program: list[Statement], fluents: Sequence[Predicate]) -> TimerScope:
    predicates, fact_shapes = set(fluents), set()
    for statement in program:
        if declared := re.match(r"#defined (\w+)/(\d+)", statement.text):
            predicates.add(Predicate(declared[1], int(declared[2])))
            continue
        # Of many facts that differ only in their numbers and last constants, one is enough to name the predicate.
        shape = (
            re.sub(r"\w+(?=[,)])", "", statement.text)
            if statement.is_plain_fact and not statement.defines(HOLDS_AT_NAME)
            else statement.text
        )
        if shape not in fact_shapes:
            fact_shapes.add(shape)
            for rule in parse_logic(statement):
                conditions = {atom.predicate for literal in rule.body for atom in literal.atoms}
                predicates |= {atom.predicate for atom in rule.heads}
                predicates |= {used for used in conditions if not used.wrapper and used.name not in TIMER_ARITIES}
    return TimerScope(frozenset(predicates), frozendict(parse_integer_constants(program)))
