"""`kinetab inspect` on a recording, a data set or a label file."""

import argparse
import json
import os
import sys

from kinetab.cli.read_arguments import add_labels_argument, get_read_keywords
lazy from kinetab.data.inspection.description import inspect_data
lazy from kinetab.data.inspection.plot import write_plot
lazy from kinetab.data.inspection.summary import format_description


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--channels", metavar="A,B,...", help="inspect these channels only")
    parser.add_argument(
        "--plot",
        nargs="?",
        const="plot.png",
        metavar="FILE",
        help="plot the signals with their labels to a .png, .svg or .pdf (default: plot.png)",
    )
    add_labels_argument(parser)


def print_inspection(path: str | os.PathLike[str], arguments: argparse.Namespace) -> None:
    keywords = get_read_keywords(arguments)
    keywords["channels"] = arguments.channels
    inspection = inspect_data(path, labels=arguments.labels, format_message=arguments.format_message, **keywords)
    if arguments.plot:
        write_plot(inspection.recordings, arguments.plot, has_rate=bool(inspection.description.get("rate")))
        print(f"wrote {arguments.plot}", file=sys.stderr)
    print(
        json.dumps(inspection.description, indent=2) if arguments.json else format_description(inspection.description)
    )
