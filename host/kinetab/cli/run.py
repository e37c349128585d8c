"""kinetab run: print the events in a recording."""

import argparse
import sys

from kinetab.cli.read_arguments import add_read_arguments, get_read_keywords
lazy from kinetab.model.model import load
lazy from kinetab.runner import run
lazy from kinetab.scoring.printing import write_events


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.ktab")
    parser.add_argument("recording", metavar="RECORDING")
    parser.add_argument("--port", help="compute the events on the board at this port, or on sim")
    parser.add_argument("--why", action="store_true", help="add the feature, template or rule that caused each event")
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    events = run(model, arguments.recording, port=arguments.port, **get_read_keywords(arguments))
    write_events(events, sys.stdout, arguments.why, model.has_counts)
