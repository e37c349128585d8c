"""Finds arithmetic that clingo gets wrong without an error: it wraps at 32 bits, drops a rule whose arithmetic is
undefined, and orders every number before every name.

Clingo's own messages and interval arithmetic over the grounded tables prove most operations safe. For each remaining
operation a check rule is grounded, which derives a fault exactly where the operation fails.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kinetab.rules.grounding.narrative import FIRST_SYMBOL_CODE, Narrative
from kinetab.rules.syntax.atoms import HAPPENS_AT_NAME, HOLDS_AT_NAME, Predicate
from kinetab.rules.syntax.logic import FUNCTION, NUMBER, OPERATION, VARIABLE, LogicLiteral, LogicRule, TermTree
from kinetab.rules.syntax.source import Statement
from kinetab.rules.syntax.timers import TimerScope

FAULT = Predicate("_fault", 1)
MAX_INTEGER = 2**31 - 1

_OVERFLOW = "overflows clingo's 32-bit integers; use a coarser unit, or compare before multiplying"
_ORDERINGS = ("<", "<=", ">", ">=")


class ValueRange(NamedTuple):
    """The bounds of a term's integer values, and whether it can be something other than an integer."""

    low: float = -MAX_INTEGER - 1
    high: float = MAX_INTEGER
    may_be_name: bool = False

    @property
    def magnitude(self) -> float:
        return max(abs(self.low), abs(self.high))


class ArithmeticCheck(NamedTuple):
    conditions: tuple[str, ...]  # true where the operation fails
    message: str


_ANY_VALUE = ValueRange(may_be_name=True)


def has_arithmetic(rule: LogicRule) -> bool:
    terms = [
        *(term for literal in rule.body for term in literal.terms),
        *(term for atom in rule.heads for term in atom.arguments),
    ]
    return any(operator in _ORDERINGS for literal in rule.body for _, operator, _ in literal.comparisons) or any(
        part.kind == OPERATION for term in terms for part in term.walk()
    )


def make_fault_rules(
    rules: Sequence[LogicRule], narrative: Narrative, scope: TimerScope
) -> tuple[list[Statement], list[str]]:
    """Return rules that derive `_fault(N)` for the operations that are not proven safe, and the message for each N."""
    statements: list[Statement] = []
    messages: list[str] = []
    column_ranges: dict[tuple[Predicate, int], ValueRange] = {}
    for rule in rules:
        for check in _RuleChecker(rule, narrative, scope, column_ranges).list_checks():
            statements.append(
                Statement(f"{FAULT.name}({len(messages)}) :- {'; '.join(check.conditions)}.", rule.location)
            )
            messages.append(f"{rule.location}: {check.message}")
    return statements, messages


class _RuleChecker:
    def __init__(
        self,
        rule: LogicRule,
        narrative: Narrative,
        scope: TimerScope,
        column_ranges: dict[tuple[Predicate, int], ValueRange],
    ) -> None:
        self._rule, self._constants = rule, scope.constants
        self._body = [
            literal for literal in rule.body if not any(scope.is_timer(atom.predicate) for atom in literal.atoms)
        ]
        self._ranges: dict[str, ValueRange] = {}
        self._is_empty, self._may_be_undefined = False, narrative.has_undefined_operations
        self._term_ranges: dict[str, ValueRange] = {}
        for literal in self._body:
            if len(literal.atoms) == 1 and not literal.negated:
                self._bind_atom(literal, narrative, column_ranges)
        equations = [
            (variable, value)
            for literal in self._body
            for left, operator, right in literal.comparisons
            for variable, value in ((left, right), (right, left))
            if operator == "=" and not literal.negated and variable.kind == VARIABLE
        ]
        for _ in equations:
            for variable, value in equations:
                if variable.text not in self._ranges and value.variables <= self._ranges.keys():
                    self._ranges[variable.text] = _clip_range(self._compute_range(value))

    def _bind_atom(
        self, literal: LogicLiteral, narrative: Narrative, column_ranges: dict[tuple[Predicate, int], ValueRange]
    ) -> None:
        predicate, arguments = literal.atoms[0]
        table = narrative.get_table(predicate)
        # An empty table proves nothing if its atoms are inferred later or are not read back.
        is_complete = predicate.name and predicate.wrapper in ("", HAPPENS_AT_NAME) and literal.text[0] != "-"
        self._is_empty |= bool(is_complete) and not len(table)
        for index, argument in enumerate(arguments):
            if argument.kind == VARIABLE and is_complete and len(table):
                if (predicate, index) not in column_ranges:
                    column = table[:, index]
                    numbers = column[column < FIRST_SYMBOL_CODE]
                    low, high = (int(numbers.min()), int(numbers.max())) if len(numbers) else (1, 1)
                    column_ranges[predicate, index] = ValueRange(low, high, len(numbers) < len(column))
                known, new = self._ranges.get(argument.text, _ANY_VALUE), column_ranges[predicate, index]
                self._ranges[argument.text] = new if known.may_be_name or new.magnitude < known.magnitude else known

    def _compute_range(self, term: TermTree) -> ValueRange:
        if term.text not in self._term_ranges:
            self._term_ranges[term.text] = self._evaluate_range(term)
        return self._term_ranges[term.text]

    def _evaluate_range(self, term: TermTree) -> ValueRange:
        if term.kind == NUMBER or term.text in self._constants:
            value = int(self._constants.get(term.text, term.text))
            return ValueRange(value, value)
        if term.kind == VARIABLE:
            return self._ranges.get(term.text, _ANY_VALUE)
        parts = [_clip_range(self._compute_range(argument)) for argument in term.arguments]
        if term.name in (";", ".."):
            has_name = term.name == ";" and any(part.may_be_name for part in parts)
            return ValueRange(min(part.low for part in parts), max(part.high for part in parts), has_name)
        if term.kind != OPERATION:
            return _ANY_VALUE
        left, right = parts[0], parts[-1]
        match term.name:
            case "+":
                return ValueRange(left.low + right.low, left.high + right.high)
            case "-":
                return ValueRange(left.low - right.high, left.high - right.low)
            case "neg":
                return ValueRange(-left.high, -left.low)
            case "abs":
                return ValueRange(max(left.low, -left.high, 0), left.magnitude)
            case "*":
                products = [first * second for first in left[:2] for second in right[:2]]
                is_square = term.arguments[0] == term.arguments[1]
                return ValueRange(0 if is_square else min(products), max(products))
            case "/" | "\\":
                bound = (
                    left.magnitude // max(right.low, 1) if term.name == "/" else min(left.magnitude, right.magnitude)
                )
                return ValueRange(0 if min(left.low, right.low) >= 0 else -bound, bound)
            case "**":
                bound = max(left.magnitude, 1) ** min(max(right.high, 0), 32)
                return ValueRange(-bound, bound)
        return ValueRange()

    def _list_failures(self, term: TermTree) -> Iterator[tuple[str, str]]:
        """Yield the condition and the description of each way in which the top operation of `term` might fail."""
        if (term.kind != OPERATION and term.name != "..") or (
            term.name == "neg" and term.arguments[0].kind == FUNCTION
        ):
            return
        for operand in term.arguments if self._may_be_undefined else ():
            if self._compute_range(operand).may_be_name and operand.text != "_":
                yield f"{operand.text} > {MAX_INTEGER}", f"is undefined, because {operand.text} is not an integer"
        left, right = term.arguments[0].text, term.arguments[-1].text
        if term.name in ("/", "\\"):
            divisor = self._compute_range(term.arguments[1])
            if self._may_be_undefined and divisor.low <= 0 <= divisor.high:
                yield f"{right} = 0", "is undefined, because it divides by zero"
        elif self._compute_range(term).magnitude > MAX_INTEGER:
            if term.name in ("+", "-"):
                yield f"|{left}/2 {term.name} {right}/2| >= {MAX_INTEGER // 2}", _OVERFLOW
            elif term.name == "*":
                yield f"{left} != 0; |{right}| > {MAX_INTEGER}/|{left}|", _OVERFLOW
            elif term.name == "**":
                yield f"_E = 2..32; _E <= {right}; |{left}| > 1; |{left}**(_E-1)| > {MAX_INTEGER}/|{left}|", _OVERFLOW

    def _list_literal_failures(self, literal: LogicLiteral) -> Iterator[tuple[set[str], str, str]]:
        for part in (part for term in literal.terms for part in term.walk()):
            yield from ((part.variables, test, f"{part.text} {cause}") for test, cause in self._list_failures(part))
        head_variables = {argument.text for atom in self._rule.heads for argument in atom.arguments}
        for left, operator, right in literal.comparisons:
            # Ordering two entities of the head, or testing a type against a name as in `T < a`, is intended.
            if operator not in _ORDERINGS or {left.text, right.text} <= head_variables:
                continue
            for reading, other in ((left, right), (right, left)):
                is_reading = reading.kind == VARIABLE and self._compute_range(reading).may_be_name
                if is_reading and (other.kind == VARIABLE or not self._compute_range(other).may_be_name):
                    test = f"{reading.text} > {MAX_INTEGER}; {other.text} <= {MAX_INTEGER}"
                    message = f"{literal.text} compares a number with a {reading.text} that is not an integer"
                    yield reading.variables | other.variables, test, message

    def list_checks(self) -> Iterator[ArithmeticCheck]:
        if self._is_empty:
            return
        head = LogicLiteral("", atoms=self._rule.heads)
        failures = {literal: list(self._list_literal_failures(literal)) for literal in (*self._body, head)}
        for literal, literal_failures in (item for item in failures.items() if item[1]):
            # Another operation that may have failed must not hide this one, so it is left out unless it assigns.
            others = [
                other
                for other in self._body
                if other is not literal and (not failures[other] or literal is head or _is_binding(other))
            ]
            # An atom such as p(X,T,T*T) still gives values to the variables that are its plain arguments.
            if literal.atoms and literal is not head and not literal.negated:
                others.append(_remove_operations(literal))
            conditions, bound_variables = _select_safe_conditions(others)
            for variables, test, message in literal_failures:
                if variables <= bound_variables:
                    yield ArithmeticCheck((*conditions, test), message)


def _clip_range(value_range: ValueRange) -> ValueRange:
    """Limit a range to 32 bits. A value beyond them is reported for the operation that produced it."""
    low, high = (max(-MAX_INTEGER, min(MAX_INTEGER, bound)) for bound in value_range[:2])
    return ValueRange(low, high, value_range.may_be_name)


def _is_binding(literal: LogicLiteral) -> bool:
    return not literal.negated and (
        bool(literal.atoms) or any(operator == "=" for _, operator, _ in literal.comparisons)
    )


def _remove_operations(literal: LogicLiteral) -> LogicLiteral:
    predicate, arguments = literal.atoms[0]
    wildcard = TermTree("", "_")
    kept = tuple(wildcard if any(part.kind == OPERATION for part in term.walk()) else term for term in arguments)
    texts = [term.text for term in kept]
    text = predicate.format(texts) if predicate.name else f"{predicate.wrapper}({','.join(texts)})"
    return LogicLiteral(text, atoms=(literal.atoms[0]._replace(arguments=kept),))


def _select_safe_conditions(literals: Sequence[LogicLiteral]) -> tuple[list[str], set[str]]:
    """Return the literals whose variables all get a value from these literals, and those variables.

    A fluent is included only if it is needed for a value, because it may not have been inferred yet.
    """
    conditions: list[str] = []
    bound: set[str] = set()
    pending = sorted(literals, key=_reads_fluent)
    while ready := next(
        (literal for literal in pending if literal.variables <= bound | _list_assigned(literal, bound)), None
    ):
        pending.remove(ready)
        if not _reads_fluent(ready) or not ready.variables <= bound:
            conditions.append(ready.text)
        bound |= _list_assigned(ready, bound)
    return conditions, bound


def _reads_fluent(literal: LogicLiteral) -> bool:
    return any(atom.predicate.wrapper == HOLDS_AT_NAME for atom in literal.atoms)


def _list_assigned(literal: LogicLiteral, bound: set[str]) -> set[str]:
    """Return the variables to which `literal` gives values, once the `bound` ones have theirs."""
    if literal.negated:
        return set()
    patterns = [argument for atom in literal.atoms for argument in atom.arguments]
    for left, operator, right in literal.comparisons:
        patterns += [
            side for side, other in ((left, right), (right, left)) if operator == "=" and other.variables <= bound
        ]
    return {name for pattern in patterns for name in _list_matched(pattern)}


def _list_matched(term: TermTree) -> set[str]:
    if term.kind == FUNCTION:
        return {name for argument in term.arguments for name in _list_matched(argument)}
    return term.variables if term.to_linear({}) else set()
