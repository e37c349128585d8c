"""kinetab log: print, start or stop a board's event log."""

import argparse
import sys

from kinetab.errors import KinetabError
from kinetab.log import log_info
lazy from kinetab.link import connect
lazy from kinetab.link.event_log import DEFAULT_LOG_BYTES
lazy from kinetab.live.log_output import write_logged_events


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", help="a serial port or sim:DIRECTORY (default: the only USB serial port)")
    actions = parser.add_mutually_exclusive_group()
    actions.add_argument("--start", action="store_true", help="log events from now on, also after a restart")
    actions.add_argument("--stop", action="store_true", help="stop logging, and keep the logged events")
    actions.add_argument("--clear", action="store_true", help="delete the logged events")
    parser.add_argument("--size", type=int, metavar="BYTES", help="with --start: the log's limit (default: 65536)")


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.size is not None and not arguments.start:
        raise KinetabError("--size requires --start")
    with connect(arguments.port) as board:
        if arguments.start:
            board.event_log.start(DEFAULT_LOG_BYTES if arguments.size is None else arguments.size)
            log_info("the board logs its events; `kinetab log` prints them")
        elif arguments.stop:
            board.event_log.stop()
        elif arguments.clear:
            board.event_log.clear()
        else:
            write_logged_events(board.event_log.read(), sys.stdout)
