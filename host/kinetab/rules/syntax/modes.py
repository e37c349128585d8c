"""Mode declarations, which define the conditions that a learned rule may have."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

import clingo

from kinetab.errors import KinetabError
from kinetab.rules.syntax.atoms import HAPPENS_AT_NAME, HOLDS_AT_NAME, Constant, Predicate, make_fluent_predicate
from kinetab.rules.syntax.rule import INITIATED_AT, TERMINATED_AT
from kinetab.rules.syntax.source import Source, Statement, blank_out

INPUT_VARIABLE, OUTPUT_VARIABLE, CONSTANT, THRESHOLD, IGNORED = "+", "-", "#", "~", "_"

MAX_LEARNED_DURATION = 250

_KEYWORDS = "modeh|modeb|head|body|examplePattern|inputPredicate|comparisonPredicate|symmetric|timers"
_DECLARATION = re.compile(rf"(?<![^\s.])({_KEYWORDS})\s*\(")
_ARGUMENT_MARKER = re.compile(r"([-+#~])\s*([a-z]\w*)|(?<!\w)_(?!\w)")


class ModeArgument(NamedTuple):
    """An argument of a mode declaration, such as `+id`."""

    kind: str
    type: str = ""


@dataclass(frozen=True)
class ModeDeclaration:
    predicate: Predicate
    arguments: tuple[ModeArgument | Constant, ...]
    negated: bool = False
    location: str = field(default="", compare=False)

    def find_arguments(self, kind: str) -> list[tuple[int, str]]:
        """Return the index and the type of each argument of the given `kind`."""
        return [
            (index, argument.type)
            for index, argument in enumerate(self.arguments)
            if isinstance(argument, ModeArgument) and argument.kind == kind
        ]

    def __str__(self) -> str:
        arguments = [
            "".join(argument) if isinstance(argument, ModeArgument) else str(argument) for argument in self.arguments
        ]
        return "not " * self.negated + self.predicate.format(arguments)


@dataclass
class ModeSet:
    heads: list[ModeDeclaration] = field(default_factory=list)  # as holdsAt atoms
    bodies: list[ModeDeclaration] = field(default_factory=list)
    symmetric: set[str] = field(default_factory=set)
    max_duration: int = 0  # of a learned timer; 1 allows only the fluent's own state, and 0 not even that
    program: Source = field(default_factory=lambda: Source(""))  # the statements that are not declarations

    @property
    def time_type(self) -> str:
        last = self.heads[0].arguments[-1] if self.heads else None
        return last.type if isinstance(last, ModeArgument) else "time"

    def make_time_statements(self) -> list[Statement]:
        """Return rules that are never grounded, but that show an analysis which arguments are times."""
        time_argument = ModeArgument(INPUT_VARIABLE, self.time_type)
        atoms = [
            mode.predicate.format(["T" if argument == time_argument else "_" for argument in mode.arguments])
            for mode in self.bodies
            if time_argument in mode.arguments and not mode.predicate.wrapper
        ]
        return [Statement(f"_mode(T) :- {atom}, time(T).", self.program.name) for atom in dict.fromkeys(atoms)]


def parse_modes(source: Source) -> ModeSet:
    modes, remaining_text, masked_code, end = ModeSet(), source.get_validated_code(), source.masked_code, 0
    for match in _DECLARATION.finditer(masked_code):
        if match.start() < end:
            continue
        location = source.get_location(match.start())
        closing_offset = _find_closing_bracket(masked_code, match.end(), location)
        end = closing_offset + 1 + len((re.match(r"\s*\.", masked_code[closing_offset + 1 :]) or [""])[0])
        content = source.code[match.end() : closing_offset]
        remaining_text = (
            remaining_text[: match.start()] + blank_out(remaining_text[match.start() : end]) + remaining_text[end:]
        )
        if match[1] == "symmetric":
            modes.symmetric |= set(re.findall(r"\w+", content))
        elif match[1] == "timers":
            if not re.fullmatch(r"\s*\d{1,3}\s*", content) or int(content) > MAX_LEARNED_DURATION:
                raise KinetabError(f"{location}: timers takes a maximum duration of 0 to {MAX_LEARNED_DURATION}")
            modes.max_duration = int(content)
        elif match[1] in ("modeh", "head", "examplePattern"):
            modes.heads.append(_parse_head_mode(_parse_mode_term(content, location), location))
        elif match[1] in ("modeb", "body"):
            negation = re.match(r"\s*not\s", content)
            term = _parse_mode_term(content[negation.end() :] if negation else content, location)
            modes.bodies.append(_parse_mode(term, bool(negation), location))
    modes.heads, modes.bodies = list(dict.fromkeys(modes.heads)), list(dict.fromkeys(modes.bodies))
    modes.program = Source(remaining_text, source.name)
    return modes


def _find_closing_bracket(masked_code: str, start: int, location: str) -> int:
    depth = 1
    for offset in range(start, min(len(masked_code), start + 2000)):
        depth += {"(": 1, ")": -1}.get(masked_code[offset], 0)
        if depth == 0:
            return offset
        if masked_code[offset] == ".":
            break
    raise KinetabError(f"{location}: syntax error, a bracket of this declaration is not closed")


def _parse_mode_term(text: str, location: str) -> clingo.Symbol:
    parsable_text = _ARGUMENT_MARKER.sub(
        lambda marker: f'_argument("{marker[1] or IGNORED}","{marker[2] or ""}")', text
    )
    try:
        term = clingo.parse_term(parsable_text, logger=lambda *_: None)
    except RuntimeError:
        term = clingo.Number(0)
    if term.type != clingo.SymbolType.Function or term.name in ("", "_argument"):
        raise KinetabError(f"{location}: syntax error; a mode is one atom, such as modeb(close(+id,+id,#dist,+time))")
    return term


def _parse_head_mode(term: clingo.Symbol, location: str) -> ModeDeclaration:
    if term.name in (INITIATED_AT, TERMINATED_AT, HOLDS_AT_NAME) and len(term.arguments) == 2:
        mode = _parse_mode(clingo.Function(HOLDS_AT_NAME, term.arguments), False, location)
        if not mode.find_arguments(OUTPUT_VARIABLE) + mode.find_arguments(THRESHOLD) + mode.find_arguments(IGNORED):
            return mode
    raise KinetabError(f"{location}: a head mode looks like modeh({INITIATED_AT}(moving(+id,+id),+time))")


def _parse_mode(term: clingo.Symbol, negated: bool, location: str) -> ModeDeclaration:
    predicate, arguments = Predicate(term.name, len(term.arguments)), term.arguments
    if term.name in (HAPPENS_AT_NAME, HOLDS_AT_NAME) and len(arguments) == 2:
        inner = arguments[0]
        if inner.type != clingo.SymbolType.Function or inner.name == "_argument":
            raise KinetabError(f"{location}: name the event or fluent, as in {term.name}(walking(+id),+time)")
        predicate = make_fluent_predicate(inner.name, len(inner.arguments))._replace(wrapper=term.name)
        arguments = [*inner.arguments, arguments[1]]
    mode = ModeDeclaration(
        predicate, tuple(_parse_argument(argument, location) for argument in arguments), negated, location
    )
    if len(mode.find_arguments(THRESHOLD)) > 1 - negated:
        raise KinetabError(
            f"{location}: a mode has at most one threshold, and then no 'not': both sides of it are tried"
        )
    return mode


def _parse_argument(term: clingo.Symbol, location: str) -> ModeArgument | Constant:
    if term.match("_argument", 2):
        return ModeArgument(term.arguments[0].string, term.arguments[1].string)
    if "_argument(" in str(term):
        raise KinetabError(f"{location}: this mode is nested too deeply; define a flat predicate in the background")
    return term.number if term.type == clingo.SymbolType.Number else str(term)
