"""Emulated boards, and input streams for them."""

import logging
from contextlib import closing, contextmanager

import numpy as np

from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import SerialRepl
from kinetab.log import LOGGER
from kinetab.streaming.recognizer import BlockRecognizer
from tests.support import skip_unavailable
from tools.board.emulator import describe_missing_tools, start_emulated_board
from tools.board.unix import find_micropython


def generate_random_blocks(model, steps, seed=0):
    """Return samples in which every byte value occurs."""
    return np.random.default_rng(seed).integers(-32768, 32768, (steps, model.image.block_words)).astype(np.int16)


def recognise_on_host(model, blocks):
    records = list(BlockRecognizer(model).recognise_blocks(blocks))
    assert records, "a comparison of no events would prove nothing"
    return records


@contextmanager
def capture_log():
    """Yield a list that receives the text of each message that kinetab logs."""
    messages, handler, previous_level = [], logging.Handler(), LOGGER.level
    handler.emit = lambda record: messages.append(record.getMessage())
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        yield messages
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(previous_level)


def require_emulator():
    if problem := describe_missing_tools():
        skip_unavailable(problem)


def require_micropython():
    """Return the path of MicroPython's unix port."""
    if find_micropython() is None:
        skip_unavailable("needs MicroPython: run `python -m tools.board.unix`")
    return find_micropython()


@contextmanager
def start_emulator(*arguments, **options):
    require_emulator()
    with start_emulated_board(*arguments, **options) as port:
        yield port


@contextmanager
def open_repl(port):
    """Yield the board's raw REPL with the installer's functions defined, and reboot the board afterwards."""
    with closing(SerialRepl(port)) as repl:
        installer = RuntimeInstaller(repl)
        installer.reset_interpreter()
        repl.upload_file = installer.upload_file
        yield repl
        repl.reboot()
