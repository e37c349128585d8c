"""The `kinetab` command.

Each subcommand is a module of this package that defines `add_arguments(parser)` and `run_command(arguments)`.
`arguments.format_message` renders a library message with that subcommand's options.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence
from typing import override
lazy from importlib.metadata import version

from kinetab.errors import KinetabError
lazy from kinetab.cli.messages import MessageFormatter, print_log_messages

COMMANDS = {
    "demo": "train, flash and score a model on bundled recordings, without hardware",
    "inspect": "describe a recording, a data set or a model",
    "train": "learn a model from a data set",
    "tune": "change a model's threshold without training",
    "evaluate": "score a model on a data set",
    "adapt": "fit a model to one wearer, without the original data set",
    "run": "print the events in a recording",
    "flash": "install a model on a board",
    "record": "record labelled takes from a board into a data set",
    "monitor": "show a board's signals and events",
    "log": "print, start or stop a board's event log",
    "export": "write a model as C, or as files to copy to a board",
    "rules": "learn, apply and score Event Calculus rules",
}
EXIT_FAILURE = 1
EXIT_INTERRUPTED = 130


class _VersionAction(argparse.Action):
    """Like argparse's `version` action, but reads the package metadata only when the option is given."""

    @override
    def __call__(self, parser: argparse.ArgumentParser, *_arguments: object, **_keywords: object) -> None:
        print(parser.prog, version("kinetab"))
        parser.exit()


def build_parser(selected_command: str) -> argparse.ArgumentParser:
    """Build the parser. Only the module of `selected_command` is imported, which keeps start-up fast."""
    parser = argparse.ArgumentParser(prog="kinetab", description="Recognise gestures, activities and complex events.")
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    subparsers = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == selected_command:
            module = importlib.import_module(f"kinetab.cli.{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run_command=module.run_command)
    return parser


def _dispatch_command(argv: Sequence[str]) -> None:
    parser = build_parser(argv[0])
    arguments = parser.parse_args(argv)
    arguments.format_message = MessageFormatter(parser, arguments).format_message
    with print_log_messages(arguments.format_message):
        try:
            arguments.run_command(arguments)
        except KinetabError as error:
            raise KinetabError(arguments.format_message(error)) from error
    sys.stdout.flush()


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. `argv` defaults to the process's arguments."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        _dispatch_command(list(sys.argv[1:] if argv is None else argv) or ["--help"])
    except BrokenPipeError:
        # The reader closed the pipe, as `head` does. Redirect the output so that the flush at exit cannot fail again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return EXIT_FAILURE
    except (KinetabError, OSError) as error:
        print(f"kinetab: {error}", file=sys.stderr)
        return EXIT_FAILURE
    except MemoryError:
        print("kinetab: out of memory; use fewer recordings, or select channels with --channels", file=sys.stderr)
        return EXIT_FAILURE
    except KeyboardInterrupt:
        print("kinetab: interrupted", file=sys.stderr)
        return EXIT_INTERRUPTED
    return 0
