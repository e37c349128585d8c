"""kinetab inspect: describe a recording, a data set or a model."""

import argparse
import json

from kinetab.cli import inspect_data
from kinetab.cli.read_arguments import add_read_arguments
from kinetab.errors import KinetabError
lazy from kinetab.model.model import is_model_path, load
lazy from kinetab.model_summary import format_model_summary, summarise_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH")
    parser.add_argument("--json", action="store_true", help="print JSON")
    inspect_data.add_arguments(parser)
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    if not is_model_path(arguments.path):
        inspect_data.print_inspection(arguments.path, arguments)
        return
    if arguments.plot:
        raise KinetabError("--plot draws recordings; to see a model at work, use evaluate --report")
    summary = summarise_model(load(arguments.path))
    print(json.dumps(summary, indent=2) if arguments.json else "\n".join(format_model_summary(summary)))
