"""kinetab monitor: show a board's signals and events."""

import argparse

from kinetab.cli.live_arguments import DEFAULT_DATASET_DIRECTORY, add_port_arguments, create_number_parser, parse_names
from kinetab.cli.read_arguments import add_read_arguments, get_read_keywords
lazy from kinetab.live import commands
lazy from kinetab.live.board_source import PortOptions
lazy from kinetab.live.dataset_writer import DatasetWriter
lazy from kinetab.model.model import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "model",
        nargs="?",
        metavar="MODEL.ktab",
        help="the model for the sim port; a board's model is read from the board",
    )
    add("--json", action="store_true", help="write JSON lines, as when the output is not a terminal")
    add("--samples", action="store_true", help="add the signals to the JSON lines")
    add("--duration", type=create_number_parser(0.01, 1e9), metavar="S", help="stop after S seconds")
    add_port_arguments(parser)
    add = parser.add_argument_group("saving the last seconds with a key").add_argument
    add(
        "--dataset",
        default=DEFAULT_DATASET_DIRECTORY,
        metavar="DIRECTORY",
        help="the data set to add to (default: data)",
    )
    add("--seconds", type=create_number_parser(0.1, 600), default=3.0, metavar="S", help="default: 3")
    add(
        "--labels",
        type=parse_names,
        default=[],
        metavar="A,B,...",
        help="the labels that get keys (default: the model's)",
    )
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    commands.monitor_board(
        PortOptions(arguments.port, arguments.play, arguments.speed, get_read_keywords(arguments)),
        load(arguments.model) if arguments.model else None,
        DatasetWriter(arguments.dataset, arguments.subject),
        labels=arguments.labels,
        seconds=arguments.seconds,
        duration=arguments.duration,
        as_json=arguments.json,
        samples=arguments.samples,
    )
