"""Clingo source text: reading, validation, and parsing into statements that keep their file and line."""

import os
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from clingo import ast

from kinetab.errors import KinetabError

MAX_FILE_BYTES = 64 << 20
MAX_NESTING = 150

_STRING = r'"(?:[^"\\\n\0]|\\["\\n])*"'  # exactly what clingo's lexer accepts
_STRING_OR_COMMENT = re.compile(rf'{_STRING}|"|%\*|%[^\n]*')
_COMMENT_DELIMITER = re.compile(r"%\*|\*%")
_VALUED_FLUENT = re.compile(
    r"\b(?:initiatedAt|terminatedAt|holdsAt|holdsFor|initially)\s*\(\s*\w+\s*(?:\([^()]*\))?\s*="
)
_REJECTED_DIRECTIVES = {
    "#script": "embedded scripts are never run; remove this one",
    "#include": "#include is not followed; name that file on the command line instead",
    "#program": "#program parts are not supported; remove the directive",
}
_UNSUPPORTED_TEXT = re.compile(r"#script|#include|#program(?!\s+base\s*\.)|[^\t\n -~]")
_ERROR = re.compile(r"<\w+>:(\d+):[\d:-]+ error: (.*)", re.DOTALL)


@dataclass(frozen=True)
class Source:
    """Clingo text, and the name that error messages use for it."""

    text: str
    name: str = "<text>"

    def get_location(self, offset: int) -> str:
        """Return `name:line` for a character offset."""
        return f"{self.name}:{self.text.count(chr(10), 0, offset) + 1}"

    @cached_property
    def code(self) -> str:
        """The text with comments replaced by spaces, so that offsets and line numbers do not change."""
        parts, offset = [], 0
        while match := _STRING_OR_COMMENT.search(self.text, offset):
            end = self._find_comment_end(match.start()) if match[0] == "%*" else match.end()
            token = self.text[match.start() : end]
            if token == '"':
                raise KinetabError(
                    f"{self.get_location(match.start())}: syntax error in a string; it must end on its line, "
                    r"and its only escapes are \\, \" and \n"
                )
            parts += [self.text[offset : match.start()], token if token[0] == '"' else blank_out(token)]
            offset = end
        return "".join([*parts, self.text[offset:]])

    @cached_property
    def masked_code(self) -> str:
        """`code` with the contents of strings replaced by spaces, so that a search cannot match inside one."""
        return re.sub(_STRING, lambda match: f'"{blank_out(match[0][2:])}"', self.code)

    def _find_comment_end(self, start: int) -> int:
        """Return the offset after the block comment at `start`. Block comments nest."""
        depth = 0
        for delimiter in _COMMENT_DELIMITER.finditer(self.text, start):
            depth += 1 if delimiter[0] == "%*" else -1
            if depth == 0:
                return delimiter.end()
        raise KinetabError(f"{self.get_location(start)}: syntax error, this %* comment is never closed by *%")

    def get_validated_code(self) -> str:
        """Return `code`. Raise if it has a script, an include, an invalid character or an oversized number."""
        masked_code = self.masked_code
        is_plain = masked_code.isascii() and "#" not in masked_code and masked_code.replace("\n", "").isprintable()
        if not is_plain and (unsupported := _UNSUPPORTED_TEXT.search(masked_code)):
            cause = _REJECTED_DIRECTIVES.get(unsupported[0], f"syntax error, unexpected character {unsupported[0]!r}")
            raise KinetabError(f"{self.get_location(unsupported.start())}: {cause}")
        if "=" in masked_code and (valued := _VALUED_FLUENT.search(masked_code)):
            raise KinetabError(
                f"{self.get_location(valued.start())}: F=V is not clingo syntax; make the value the last argument, as "
                "in location(X,pub), and add the declaration multiValued(location/2). For F=true, write just F"
            )
        # Clingo's integers have 32 bits, and it wraps larger literals without an error.
        for number in (
            re.finditer(r"\d{10,}", masked_code) if "0" * 10 in masked_code.translate(_DIGITS_TO_ZERO) else ()
        ):
            if not re.match(r"\w", masked_code[number.start() - 1]) and float(number[0]) >= 2**31:
                cause = "is too large for clingo's 32-bit numbers; use a coarser unit or count from the start"
                raise KinetabError(f"{self.get_location(number.start())}: {number[0][:40]} {cause}")
        return self.code


_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)

type SourceLike = Source | str | os.PathLike[str]


@dataclass(frozen=True)
class Statement:
    text: str  # on one line
    location: str  # "file:line"
    tree: ast.AST | None = field(default=None, compare=False)
    reads_annotation: bool = False  # if False, holdsAt in the text means the inferred atoms

    @property
    def head(self) -> str:
        return self.text.partition(":-")[0]

    @property
    def is_plain_fact(self) -> bool:
        """Whether this is a fact without arithmetic, or a directive, which no analysis needs to parse."""
        return not re.search(r"[:{*/+\\]|\w-|\)-", self.text) or self.text.startswith(
            ("#const", "#defined", "#external")
        )

    def defines(self, name: str) -> bool:
        return re.match(rf"{name}\(", self.text) is not None


def blank_out(text: str) -> str:
    return re.sub(r"[^\n]", " ", text)


def read_source(source: SourceLike) -> Source:
    """Read a path. A `Source` is returned unchanged."""
    if isinstance(source, Source):
        return source
    path = Path(source)
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise KinetabError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB; split it into several files")
        return Source(path.read_text(encoding="utf-8-sig"), str(path))
    except OSError as error:
        raise KinetabError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise KinetabError(f"{path} is not UTF-8 text; save it as UTF-8") from error


def parse_first_error(messages: list[str]) -> tuple[int, str]:
    """Return the line number and the cause of the first error in clingo's `messages`."""
    for message in messages:
        if error := _ERROR.match(message):
            if unsafe := [name for name in re.findall(r"note: '(.+?)' is unsafe", message) if name[0] != "#"]:
                return int(error[1]), f"unsafe rule: no positive condition gives a value to {', '.join(unsafe)}"
            return int(error[1]), " ".join(error[2].split())
    return 1, " ".join(messages[-1].split())


def parse_statements(source: Source) -> list[Statement]:
    code = source.get_validated_code()
    _check_nesting_depth(source)
    trees: list[ast.AST] = []
    messages: list[str] = []
    try:
        ast.parse_string(code, trees.append, logger=lambda _, text: messages.append(text))
    except RuntimeError as error:
        line, cause = parse_first_error([*messages, str(error)])
        raise KinetabError(f"{source.name}:{min(line, code.rstrip().count(chr(10)) + 1)}: {cause}") from None
    ignored = (ast.ASTType.Program, ast.ASTType.ShowSignature, ast.ASTType.ShowTerm)
    return [
        Statement(str(tree), f"{source.name}:{tree.location.begin.line}", tree)
        for tree in trees
        if tree.ast_type not in ignored
    ]


def _check_nesting_depth(source: Source) -> None:
    """Clingo's parser is recursive, so a deep term would overflow the stack. Each chained operator adds a level."""
    depths = [0]  # the depth at each open bracket, then the current depth
    for token in re.finditer(r"\.\.|[-+*/\\^?&~|(),;.]", source.masked_code):
        if token[0] == "(":
            depths.append(depths[-1] + 1)
        elif token[0] == ")":
            del depths[max(len(depths) - 1, 1) :]
        elif token[0] in ",;.":
            depths[-1] = depths[-2] + 1 if len(depths) > 1 else 0
        else:
            depths[-1] += 1
        if depths[-1] > MAX_NESTING:
            raise KinetabError(f"{source.get_location(token.start())}: terms are nested more than {MAX_NESTING} deep")


def replace_identifier(text: str, old: str, new: str) -> str:
    """Replace the identifier `old` with `new`, except inside strings."""
    return re.sub(rf"{_STRING}|(?<![\w']){old}(?![\w'])", lambda match: new if match[0] == old else match[0], text)
