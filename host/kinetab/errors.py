"""The exception that users see, and messages that keep parameters as fields.

A library message never spells a command-line option. It interpolates a `Parameter` into a template string, and each
interface renders that in its own syntax: `max_bytes=500` in Python, `--max-bytes 500` on the command line.

    raise KinetabError(t"layer {name!r} requires {size} bytes, but {Parameter('max_bytes', limit)}")
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from string.templatelib import Template, convert
from typing import Any, NamedTuple
lazy import difflib


class Parameter(NamedTuple):
    """A parameter of the Python API. A `value` of None names the parameter alone."""

    name: str
    value: Any = None

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.value!r}"


type MessageLike = str | Template | Parameter | Message | KinetabError


class Message:
    """Text with embedded parameters. The arguments are concatenated, and nested messages keep their parameters."""

    def __init__(self, *texts: MessageLike) -> None:
        self.parts = tuple(part for text in texts for part in _flatten_message(text))

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return tuple(part for part in self.parts if isinstance(part, Parameter))

    def format(self, format_parameter: Callable[[Parameter], str]) -> str:
        return "".join(part if isinstance(part, str) else format_parameter(part) for part in self.parts)

    def __str__(self) -> str:
        return self.format(str)

    def __repr__(self) -> str:
        return f"Message({str(self)!r})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and str(self) == str(other)

    def __hash__(self) -> int:
        return hash(str(self))


class KinetabError(ValueError):
    """Bad input or a failed operation. The message names the cause and, where there is one, the remedy."""

    def __init__(self, message: MessageLike) -> None:
        self.message = Message(message)
        super().__init__(self.message)

    @property
    def parameter(self) -> str | None:
        """The name of the first parameter in the message."""
        return next((parameter.name for parameter in self.message.parameters), None)

    @property
    def value(self) -> Any:
        """The value of the first parameter in the message."""
        return next((parameter.value for parameter in self.message.parameters), None)


def _flatten_message(text: MessageLike) -> Iterator[str | Parameter]:
    match text:
        case KinetabError():
            yield from text.message.parts
        case Message():
            yield from text.parts
        case Template():
            for item in text:
                if isinstance(item, str):
                    yield item
                elif isinstance(item.value, Template | Parameter | Message | KinetabError):
                    yield from _flatten_message(item.value)
                else:
                    yield format(convert(item.value, item.conversion), item.format_spec)
        case _:
            yield text


@contextmanager
def prefix_errors(location: MessageLike) -> Iterator[None]:
    """Re-raise a `KinetabError` with `location`, such as a file and a key, before its message."""
    try:
        yield
    except KinetabError as error:
        raise KinetabError(t"{location}: {error}") from error


def require_known(kind: MessageLike, name: str, known_names: Iterable[str]) -> None:
    """Raise unless `name` is in `known_names`. The message suggests the nearest known name."""
    names = sorted(known_names)
    if name not in names:
        nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
        hint = f"did you mean '{nearest[0]}'?" if nearest else f"choose from {', '.join(names) or 'none'}"
        raise KinetabError(t"unknown {kind} '{name}'; {hint}")
