"""Reads single key presses, and defers stop signals until the recorded samples are saved."""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Protocol
lazy import msvcrt
lazy import select
lazy import termios
lazy import tty

from kinetab.errors import KinetabError, Parameter
from kinetab.live.sample_buffer import EndOfStream

LABEL_KEYS = "123456789abcdefghijklmnorstuvwxyz"
NO_LABEL_KEYS = ("0", " ")
QUIT_KEY = "q"


def assign_label_keys(labels: Sequence[str]) -> dict[str, str]:
    """Map keys to labels. Labels beyond the last key are omitted."""
    return dict(zip(LABEL_KEYS, dict.fromkeys(labels), strict=False))


def require_key_per_label(labels: Sequence[str]) -> None:
    if len(labels) > len(LABEL_KEYS):
        raise KinetabError(t"{Parameter('labels')} has {len(labels)} labels, but there are keys for {len(LABEL_KEYS)}")


class KeyReader(Protocol):
    def __call__(self) -> str:
        """Return the next key, or "" if none was pressed. Raise EndOfStream for `q` and for a signal to stop."""


def _read_available_input() -> str:
    with suppress(OSError):  # a non-blocking pipe is empty
        return os.read(0, 256).decode(errors="ignore").partition("\x1b")[0]  # escape sequences contain digits
    return ""


@contextmanager
def _open_standard_input() -> Iterator[Callable[[], str]]:
    """Yield a non-blocking function that returns the text typed or piped in since its last call."""
    if sys.platform == "win32" and not os.isatty(0):
        with suppress(OSError):  # a file cannot be made non-blocking, and does not block
            os.set_blocking(0, False)
        yield _read_available_input
        return
    if sys.platform == "win32":
        yield lambda: "".join(iter(lambda: msvcrt.getwch() if msvcrt.kbhit() else "", "")).partition("\xe0")[0]
        return

    def read_input() -> str:
        with suppress(OSError):  # the terminal has been closed
            if select.select([0], [], [], 0)[0]:
                return _read_available_input()
        return ""

    if not os.isatty(0):
        yield read_input
    elif _is_background_process():
        yield str
    else:
        saved_attributes = termios.tcgetattr(0)
        tty.setcbreak(0)
        try:
            yield read_input
        finally:
            with suppress(termios.error):
                termios.tcsetattr(0, termios.TCSAFLUSH, saved_attributes)


def _is_background_process() -> bool:
    """A background process that reads or configures the terminal is suspended."""
    with suppress(OSError):
        return sys.platform != "win32" and os.tcgetpgrp(0) != os.getpgrp()
    return False


@contextmanager
def open_keyboard() -> Iterator[KeyReader]:
    """The first Ctrl-C, or a closed terminal, acts as `q`. A second Ctrl-C raises KeyboardInterrupt."""
    pending_keys: deque[str] = deque()
    received_signals = []

    def handle_signal(number: int, _frame: object) -> None:
        received_signals.append(number)
        if received_signals.count(signal.SIGINT) > 1:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, handle_signal))
        read_input = stack.enter_context(_open_standard_input())

        def read_key() -> str:
            pending_keys.extend(read_input().lower())
            key = pending_keys.popleft() if pending_keys else ""
            if received_signals or key == QUIT_KEY:
                raise EndOfStream("interrupted" if received_signals else "stopped")
            return key

        yield read_key
