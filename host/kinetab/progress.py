"""Progress bars on standard error, shown only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.markup import escape
lazy from rich.progress import Progress

_is_active = False


@contextmanager
def show_progress(description: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Yield a function that advances the bar by an amount. A nested call shows no bar."""
    global _is_active
    if _is_active or not sys.stderr.isatty():
        yield lambda _amount: None
        return
    _is_active = True
    try:
        with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as progress:
            task = progress.add_task(escape(description), total=total)
            yield lambda amount: progress.advance(task, amount)
    finally:
        _is_active = False
