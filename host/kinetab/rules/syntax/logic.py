"""Clingo statements as plain Python trees, for the analyses of dependencies, time and arithmetic."""

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from clingo import ast
from clingo.ast import AST, ASTType

from kinetab.rules.syntax.atoms import HAPPENS_AT_NAME, HOLDS_AT_NAME, Predicate
from kinetab.rules.syntax.source import Source, Statement, parse_statements

INITIATED_AT, TERMINATED_AT = "initiatedAt", "terminatedAt"
WRAPPERS = (HAPPENS_AT_NAME, HOLDS_AT_NAME, INITIATED_AT, TERMINATED_AT)
VARIABLE, NUMBER, FUNCTION, OPERATION, OTHER = "variable", "number", "function", "operation", "other"

_UNARY_OPERATORS = ("neg", "~", "abs")  # in the order of clingo's enumerations
_BINARY_OPERATORS = ("^", "?", "&", "+", "-", "*", "/", "\\", "**")
_COMPARISONS = (">", "<", "<=", ">=", "!=", "=")
_VARIABLE_NAME = re.compile(r"(?<![\w'])_*[A-Z][\w']*")


class TermTree(NamedTuple):
    kind: str
    text: str
    name: str = ""  # of a function or an operator. OTHER has ".." for an interval and ";" for a pool.
    arguments: tuple[TermTree, ...] = ()

    def walk(self) -> Iterator[TermTree]:
        yield self
        for argument in self.arguments:
            yield from argument.walk()

    @property
    def variables(self) -> set[str]:
        return {term.text for term in self.walk() if term.kind == VARIABLE}

    def to_linear(self, constants: Mapping[str, int]) -> tuple[str, int] | None:
        """Return the term as a variable plus an offset, or None. The variable of a number is the empty string."""
        if self.kind == VARIABLE:
            return self.text, 0
        if self.kind == NUMBER or self.text in constants:
            return "", int(constants.get(self.text, self.text))
        parts = [argument.to_linear(constants) for argument in self.arguments] if self.kind == OPERATION else []
        match self.name, parts:
            case ("+", [(name, left), ("", right)] | [("", left), (name, right)]):
                return name, left + right
            case "-", [(name, left), ("", right)]:
                return name, left - right
            case "*", [("", left), ("", right)]:
                return "", left * right
            case "neg", [("", value)]:
                return "", -value
        return None


class LogicAtom(NamedTuple):
    """An atom with its wrapper opened. If the event or fluent is a variable, the predicate's name is empty."""

    predicate: Predicate
    arguments: tuple[TermTree, ...]


class LogicLiteral(NamedTuple):
    """A condition. An aggregate or a conditional literal has only its text."""

    text: str
    negated: bool = False
    atoms: tuple[LogicAtom, ...] = ()  # several for a pool
    comparisons: tuple[tuple[TermTree, str, TermTree], ...] = ()

    @property
    def terms(self) -> list[TermTree]:
        operands = [term for left, _, right in self.comparisons for term in (left, right)]
        return [*operands, *(argument for atom in self.atoms for argument in atom.arguments)]

    @property
    def variables(self) -> set[str]:
        return set(_VARIABLE_NAME.findall(Source(self.text).masked_code))


class LogicRule(NamedTuple):
    """A statement, or one element of its aggregates with the element's conditions added to the body."""

    heads: tuple[LogicAtom, ...]
    body: tuple[LogicLiteral, ...]
    location: str
    is_choice: bool = False  # a constraint, a choice, a disjunction or a weak constraint


@lru_cache(maxsize=16_384)
def parse_logic(statement: Statement) -> tuple[LogicRule, ...]:
    """Return the statement's main rule, then one rule per element of its aggregates. A directive gives none."""
    tree = statement.tree
    if tree is None:
        tree = parse_statements(Source(statement.text, statement.location))[0].tree
    if tree is None or tree.ast_type not in (ASTType.Rule, ASTType.Minimize):
        return ()
    body = tuple(map(_parse_literal, tree.body))
    containers = [literal.atom if literal.ast_type == ASTType.Literal else literal for literal in tree.body]
    head = tree.head if tree.ast_type == ASTType.Rule else None
    heads = _parse_literal(head).atoms if head else ()
    is_choice = not heads
    rules = [LogicRule(heads, body, statement.location, is_choice)]
    for container in [*containers, *([head] if head else [])]:
        elements = (
            [container] if container.ast_type == ASTType.ConditionalLiteral else getattr(container, "elements", [])
        )
        for element in elements:
            terms = [_parse_term(term) for term in getattr(element, "terms", ())]
            conditional = element.condition if element.ast_type == ASTType.HeadAggregateElement else element
            conditions = [*map(_parse_literal, conditional.condition)]
            conditions += [
                LogicLiteral(f"{term.text} = {term.text}", comparisons=((term, "==", term),)) for term in terms
            ]
            element_heads = heads
            if conditional.ast_type == ASTType.ConditionalLiteral:
                literal = _parse_literal(conditional.literal)
                if container is head:
                    element_heads = literal.atoms
                else:
                    conditions.append(literal)
            plain_body = [literal for literal in body if literal.atoms or literal.comparisons]
            rules.append(LogicRule(element_heads, (*plain_body, *conditions), statement.location, is_choice))
    return tuple(rules)


def parse_integer_constants(statements: list[Statement]) -> dict[str, int]:
    """Return the #const definitions whose value is an integer."""
    constants: dict[str, int] = {}
    for statement in statements:
        if statement.tree is not None and statement.text.startswith("#const"):
            linear = _parse_term(statement.tree.value).to_linear(constants)
            constants |= {statement.tree.name: linear[1]} if linear else {}
    return constants


def _parse_literal(literal: AST) -> LogicLiteral:
    if literal.ast_type != ASTType.Literal:
        return LogicLiteral(str(literal))
    atom, negated = literal.atom, literal.sign != ast.Sign.NoSign
    if atom.ast_type == ASTType.SymbolicAtom:
        return LogicLiteral(str(literal), negated, tuple(_open_atoms(_parse_term(atom.symbol))))
    if atom.ast_type != ASTType.Comparison:
        return LogicLiteral(str(literal), negated)
    operands = [_parse_term(term) for term in (atom.term, *(guard.term for guard in atom.guards))]
    operators = [_COMPARISONS[guard.comparison] for guard in atom.guards]
    return LogicLiteral(str(literal), negated, (), tuple(zip(operands, operators, operands[1:], strict=False)))


def _open_atoms(term: TermTree) -> Iterator[LogicAtom]:
    if term.kind != FUNCTION:  # a pool, or classical negation
        for argument in term.arguments:
            yield from _open_atoms(argument)
    elif term.name in WRAPPERS and len(term.arguments) == 2:
        subject, time = term.arguments
        for inner in _unpool(subject):
            name, arguments = (inner.name, inner.arguments) if inner.kind == FUNCTION else ("", (inner,))
            yield LogicAtom(Predicate(name, len(arguments) + 1, term.name), (*arguments, time))
    else:
        yield LogicAtom(Predicate(term.name, len(term.arguments)), term.arguments)


def _unpool(term: TermTree) -> list[TermTree]:
    return [part for argument in term.arguments for part in _unpool(argument)] if term.name == ";" else [term]


def _parse_term(term: AST) -> TermTree:
    text = str(term)
    match term.ast_type:
        case ASTType.Variable:
            return TermTree(OTHER if text == "_" else VARIABLE, text)
        case ASTType.Function:
            return TermTree(FUNCTION, text, term.name, tuple(map(_parse_term, term.arguments)))
        case ASTType.Pool:
            return TermTree(OTHER, text, ";", tuple(map(_parse_term, term.arguments)))
        case ASTType.Interval:
            return TermTree(OTHER, text, "..", (_parse_term(term.left), _parse_term(term.right)))
        case ASTType.UnaryOperation:
            return TermTree(OPERATION, text, _UNARY_OPERATORS[term.operator_type], (_parse_term(term.argument),))
        case ASTType.BinaryOperation:
            operands = _parse_term(term.left), _parse_term(term.right)
            return TermTree(OPERATION, text, _BINARY_OPERATORS[term.operator_type], operands)
    if re.fullmatch(r"-?\d+", text):
        return TermTree(NUMBER, text)
    return TermTree(FUNCTION, text, text) if re.fullmatch(r"_*[a-z][\w']*", text) else TermTree(OTHER, text)
