"""Splits the body of an initiatedAt or terminatedAt rule into flat literals and residual conditions.

Flat literals are evaluated on arrays and on boards. Residual conditions are evaluated by clingo.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import clingo
from clingo.ast import AST, ASTType, ComparisonOperator, Sign

from kinetab.errors import KinetabError
from kinetab.learn.rules.clauses import HARD
from kinetab.learn.rules.timers import HAPPENED_WITHIN, HELD_FOR
from kinetab.rules.syntax.atoms import (
    ABOVE,
    ANY,
    AT_MOST,
    DIFFERENT,
    DOMAIN,
    EQUAL,
    HAPPENS_AT_NAME,
    HOLDS_AT_NAME,
    INITIALLY,
    TIME,
    TIME_POINTS,
    Atom,
    BodyLiteral,
    Constant,
    FluentTerm,
    HeadVariable,
    Predicate,
    Term,
    ThresholdTerm,
    TimerTerm,
    format_compound,
    make_fluent_predicate,
)
from kinetab.rules.syntax.logic import INITIATED_AT, TERMINATED_AT
from kinetab.rules.syntax.source import Source, Statement
from kinetab.rules.syntax.timers import MAX_COUNT, MAX_DURATION, TimerScope

__all__ = [
    "INITIATED_AT",
    "TERMINATED_AT",
    "Rule",
    "format_rule",
    "format_weighted",
    "get_head_predicate",
    "is_rule",
    "parse_rule",
    "specialise_body",
]

_VARIABLE = re.compile(r"(?<![\w'])_*[A-Z][\w']*")
_THRESHOLD_OPERATORS = {  # for `V op n`: the threshold minus n, and whether V is above the threshold
    ComparisonOperator.LessThan: (-1, False),
    ComparisonOperator.LessEqual: (0, False),
    ComparisonOperator.GreaterThan: (0, True),
    ComparisonOperator.GreaterEqual: (-1, True),
}


@dataclass(frozen=True)
class Rule:
    initiates: bool
    head: FluentTerm
    body: tuple[BodyLiteral, ...]
    weight: float
    location: str
    source_parts: tuple[str, str, tuple[str, ...]]  # the fluent, the time and the conditions, as clingo prints them
    residual_conditions: tuple[str, ...] = ()  # one auxiliary atom at the end of `body` represents them all
    head_name: str = ""  # holdsAt or happensAt for a rule that is neither an initiation nor a termination

    @property
    def text(self) -> str:
        fluent, time, conditions = self.source_parts
        return format_rule(
            f"{self.head_name or (INITIATED_AT if self.initiates else TERMINATED_AT)}({fluent},{time})", conditions
        )

    @property
    def weighted_text(self) -> str:
        return format_weighted(self.weight, self.text)

    def is_own_state(self, atom: Atom) -> bool:
        """Whether `atom` tests the current state of the head's ground fluent, or how long it has had that state."""
        is_current = atom.timer is None or atom.timer.operator in (HELD_FOR, HAPPENED_WITHIN)
        return is_current and atom.subject == Atom(self.head.predicate, (*self.head.terms, TIME))

    @property
    def domain_conditions(self) -> list[str]:
        """Conditions that are true at least for every ground fluent for which the rule fires.

        Flat timers, and the fluent's own state, are left out because clingo does not need to evaluate them.
        """
        fluent, time, conditions = self.source_parts
        if not any(atom.timer or self.is_own_state(atom) for atom, _ in self.body):
            return list(conditions)
        # The flat literals are formatted with the variables X, Y and T, which the equations tie to the written ones.
        flat = self.body[: -1 if self.residual_conditions else None]
        relaxed = [f"{fluent} = {_rename_variables(str(self.head))}", f"time({time})", *self.residual_conditions]
        for atom, negated in flat:
            if not negated and atom.variable_indices:
                terms = tuple(
                    ANY if term == TIME or isinstance(term, ThresholdTerm | TimerTerm) else term for term in atom.terms
                )
                text = _rename_variables(Atom(atom.predicate, terms).format())
                relaxed.append(f"_{DOMAIN}({fluent})" if self.is_own_state(atom) else text)
        return relaxed

    def make_statement(self, head: str, conditions: Sequence[str] | None = None) -> Statement:
        """Return a rule with this body, or with `conditions`, restricted to the fluents that can hold.

        `head` is a format string with the fields {F} for the fluent and {T} for the time.
        """
        fluent, time, body = self.source_parts
        guards = [f"_fluent({fluent})", f"time({time})"]
        selected = body if conditions is None else conditions
        return Statement(format_rule(head.format(F=fluent, T=time), [*selected, *guards], "; "), self.location)

    def make_residual_statement(self) -> Statement:
        """Return the definition of the auxiliary atom that represents `residual_conditions`."""
        fluent, time, _ = self.source_parts
        arguments = fluent[len(self.head.name) + 1 : -1]
        return self.make_statement(
            f"{self.body[-1].atom.predicate.name}({arguments}{',' * bool(arguments)}{time})", self.residual_conditions
        )


def _rename_variables(text: str) -> str:
    """Prefix the variables that `Atom.format` writes, so that they cannot clash with a user's."""
    return re.sub(
        r'"(?:[^"\\]|\\.)*"|\b[XYZ]\d*\b', lambda match: match[0] if match[0][0] == '"' else f"_Head{match[0]}", text
    )


def format_rule(head: str, conditions: Sequence[str], separator: str = ", ") -> str:
    if any(":" in condition for condition in conditions):
        separator = "; "  # a comma would continue a conditional literal
    return f"{head} :- {separator.join(conditions)}." if conditions else f"{head}."


def format_weighted(weight: float, text: str) -> str:
    return text if weight == HARD else f"{weight:.3f} {text}"


def is_rule(statement: Statement) -> bool:
    return statement.defines(INITIATED_AT) or statement.defines(TERMINATED_AT)


def get_head_predicate(tree: AST, location: str) -> Predicate | None:
    """Return the fluent predicate of an unpooled rule, or None if the head's fluent is a variable."""
    arguments = tree.head.atom.symbol.arguments if tree.head.ast_type == ASTType.Literal else []
    if len(arguments) == 2 and arguments[0].ast_type == ASTType.Variable:
        return None
    if len(arguments) != 2 or (function := _split_function(arguments[0])) is None:
        raise KinetabError(
            f"{location}: the head must be {INITIATED_AT}(fluent,T) or {TERMINATED_AT}(fluent,T), not {tree.head}"
        )
    return make_fluent_predicate(function[0], len(function[1]))


def parse_rule(
    tree: AST, predicate: Predicate, weight: float, location: str, constant_names: frozenset[str], scope: TimerScope
) -> Rule:
    """Parse an unpooled rule. `constant_names` are defined by #const, so only clingo can substitute them."""
    symbol = tree.head.atom.symbol
    fluent, time = symbol.arguments
    conditions = [str(condition) for condition in tree.body]
    function = _split_function(fluent)
    if function is None:
        fluent_text = format_compound(predicate.name, [f"_V{index}" for index in range(predicate.arity - 1)])
        conditions.append(f"{fluent} = {fluent_text}")
    else:
        fluent_text = str(fluent)
    source_parts = fluent_text, str(time), tuple(conditions)
    head_variables = tuple(map(HeadVariable, range(predicate.arity - 1)))
    parser = _BodyParser(str(tree), constant_names, scope)
    terms = parser.bind_head(function[1], time) if function else None
    body: list[BodyLiteral]
    if terms is None:
        body, residual = [], conditions or ["#true"]
    else:
        body, residual = parser.flatten_body(tree.body, {f"{DOMAIN}({fluent})", f"{TIME_POINTS.name}({time})"})
    if residual:
        name = f"_rest{zlib.crc32(repr((source_parts[:2], residual)).encode())}"
        body.append(BodyLiteral(Atom(Predicate(name, predicate.arity), (*head_variables, TIME))))
    head = FluentTerm(predicate.name, head_variables if terms is None else terms)
    head_name = "" if symbol.name in (INITIATED_AT, TERMINATED_AT) else symbol.name
    return Rule(
        symbol.name != TERMINATED_AT, head, tuple(body), weight, location, source_parts, tuple(residual), head_name
    )


def specialise_body(rule: Rule, pattern: FluentTerm) -> tuple[BodyLiteral, ...] | None:
    """Return the body of `rule` for the fluents that match `pattern`, or None if its head matches none."""
    body = list(rule.body)
    for head_term, pattern_term in zip(rule.head.terms, pattern.terms, strict=True):
        if not isinstance(head_term, HeadVariable) and head_term != pattern_term:
            if not isinstance(pattern_term, HeadVariable):
                return None
            body.append(BodyLiteral(Atom(EQUAL, (pattern_term, head_term))))
    substitution = {HeadVariable(index): term for index, term in enumerate(pattern.terms)}
    return tuple(
        BodyLiteral(
            atom._replace(
                terms=tuple(
                    substitution.get(argument, argument) if isinstance(argument, HeadVariable) else argument
                    for argument in atom.terms
                )
            ),
            negated,
        )
        if atom.predicate != DIFFERENT
        else BodyLiteral(atom, negated)
        for atom, negated in body
    )


def _split_function(term: AST) -> tuple[str, list[AST]] | None:
    if term.ast_type == ASTType.Function and term.name and not term.external:
        return term.name, list(term.arguments)
    if term.ast_type == ASTType.SymbolicTerm and re.fullmatch(r"_*[a-z][\w']*", str(term)):
        return str(term), []
    return None


class _BodyParser:
    def __init__(self, text: str, constant_names: frozenset[str], scope: TimerScope) -> None:
        self._scope = scope
        self._occurrence_counts = Counter(_VARIABLE.findall(Source(text).masked_code))
        self._constant_names = constant_names
        self._head_variables: dict[str, HeadVariable] = {}

    def bind_head(self, arguments: list[AST], time: AST) -> tuple[Constant | HeadVariable, ...] | None:
        """Return the head's terms, or None unless they are all constants or distinct variables."""
        terms: list[Constant | HeadVariable] = []
        for argument, variable in [
            *((term, HeadVariable(index)) for index, term in enumerate(arguments)),
            (time, TIME),
        ]:
            if argument.ast_type == ASTType.Variable and argument.name not in (*self._head_variables, "_"):
                terms.append(self._head_variables.setdefault(argument.name, variable))
            elif variable != TIME and (constant := self._parse_constant(argument)) is not None:
                terms.append(constant)
            else:
                return None
        return tuple(terms[:-1])

    def flatten_body(self, conditions: Sequence[AST], guards: set[str]) -> tuple[list[BodyLiteral], list[str]]:
        """Return the flat literals and the text of the residual conditions. `guards` are omitted from both."""
        thresholds = {
            name: (threshold, index)
            for index, condition in enumerate(conditions)
            for name, threshold in self._find_thresholds(condition)
        }
        literals, consumed_indices = (
            [],
            {index for index, condition in enumerate(conditions) if str(condition) in guards},
        )
        for index, condition in enumerate(conditions):
            comparison_indices: list[int] = []
            if (
                index not in consumed_indices
                and (literal := self._parse_literal(condition, thresholds, comparison_indices)) is not None
            ):
                literals.append(literal)
                consumed_indices |= {index, *comparison_indices}
        return literals, [str(condition) for index, condition in enumerate(conditions) if index not in consumed_indices]

    def _parse_constant(self, term: AST) -> Constant | None:
        text = str(term)
        masked_code = Source(text).masked_code
        if not re.fullmatch(r'-?\d+|[a-z"(][\w"(), ]*', masked_code) or re.search(r"(?<!\w)[A-Z_]", masked_code):
            return None
        if self._constant_names & set(re.findall(r"\w+", masked_code)):
            return None
        symbol = clingo.parse_term(text)
        return symbol.number if symbol.type == clingo.SymbolType.Number else str(symbol)

    def _parse_comparison(self, condition: AST) -> tuple[str, ComparisonOperator, AST] | None:
        is_positive_literal = condition.ast_type == ASTType.Literal and condition.sign == Sign.NoSign
        if not is_positive_literal or condition.atom.ast_type != ASTType.Comparison or len(condition.atom.guards) != 1:
            return None
        guard = condition.atom.guards[0]
        return str(condition.atom.term), ComparisonOperator(guard.comparison), guard.term

    def _find_thresholds(self, condition: AST) -> Iterator[tuple[str, ThresholdTerm]]:
        """Yield the variable and the threshold if `condition` compares a number with a variable used once elsewhere."""
        if comparison := self._parse_comparison(condition):
            name, operator, right = comparison
            limit = self._parse_constant(right)
            if (
                operator in _THRESHOLD_OPERATORS
                and isinstance(limit, int)
                and self._occurrence_counts[name] == 2
                and name not in self._head_variables
            ):
                yield name, ThresholdTerm(limit + _THRESHOLD_OPERATORS[operator][0], _THRESHOLD_OPERATORS[operator][1])

    def _parse_number(self, term: AST) -> int | None:
        value = self._scope.constants.get(str(term), self._parse_constant(term))
        return value if isinstance(value, int) else None

    def _parse_timer(self, operator: str, arguments: list[AST]) -> Atom | None:
        """Return the timer's subject with a `TimerTerm`, or None if only clingo can evaluate it."""
        subject, *parameters, time = arguments
        count, duration = [1, *(self._parse_number(parameter) or 0 for parameter in parameters)][-2:]
        function = _split_function(subject)
        if not function or self._head_variables.get(str(time)) != TIME:
            return None
        terms: list[Term | None] = []
        for argument in function[1]:
            text, (name, inner) = str(argument), _split_function(argument) or ("", [])
            if name in (ABOVE, AT_MOST) and len(inner) == 1:
                limit = self._parse_number(inner[0])
                terms.append(None if limit is None else ThresholdTerm(limit, name == ABOVE))
            elif text == "_":
                terms.append(ANY)
            else:
                terms.append(self._head_variables.get(text, self._parse_constant(argument)))
        flat_terms = [term for term in terms if term is not None and term != TIME]
        is_valid = 1 <= count <= MAX_COUNT and 1 <= duration <= MAX_DURATION
        if not is_valid or len(flat_terms) < len(terms) or sum(isinstance(term, ThresholdTerm) for term in terms) > 1:
            return None
        predicate = self._scope.resolve_subject(operator, function[0], len(terms))
        return Atom(predicate, (*flat_terms, TimerTerm(operator, count, duration)))

    def _parse_literal(
        self, condition: AST, thresholds: dict[str, tuple[ThresholdTerm, int]], comparison_indices: list[int]
    ) -> BodyLiteral | None:
        if comparison := self._parse_comparison(condition):
            operands = tuple(self._head_variables.get(name, TIME) for name in (comparison[0], str(comparison[2])))
            is_flat = comparison[1] == ComparisonOperator.NotEqual and TIME not in operands
            return BodyLiteral(Atom(DIFFERENT, operands)) if is_flat else None
        if condition.ast_type != ASTType.Literal or condition.atom.ast_type != ASTType.SymbolicAtom:
            return None
        if condition.sign == Sign.DoubleNegation or (function := _split_function(condition.atom.symbol)) is None:
            return None
        (name, arguments), wrapper, negated = function, "", condition.sign == Sign.Negation
        if self._scope.is_timer(Predicate(name, len(arguments))):
            timer_atom = self._parse_timer(name, arguments)
            return BodyLiteral(timer_atom, negated) if timer_atom else None
        if name in (TIME_POINTS.name, INITIALLY):
            return None
        if name in (HAPPENS_AT_NAME, HOLDS_AT_NAME) and len(arguments) == 2:
            if (inner := _split_function(arguments[0])) is None:
                return None
            wrapper, name, arguments = name, inner[0], [*inner[1], arguments[1]]
        terms: list[Term] = []
        for argument in arguments:
            text = str(argument)
            if text in self._head_variables:
                terms.append(self._head_variables[text])
            elif text == "_" or (self._occurrence_counts[text] == 1 and not negated):
                terms.append(ANY)
            elif text in thresholds and not negated and not comparison_indices:
                terms.append(thresholds[text][0])
                comparison_indices.append(thresholds[text][1])
            elif (constant := self._parse_constant(argument)) is not None:
                terms.append(constant)
            else:
                return None
        return BodyLiteral(Atom(Predicate(name, len(terms), wrapper), tuple(terms)), negated)
