"""kinetab record: record labelled takes from a board into a data set."""

import argparse

from kinetab.cli.live_arguments import DEFAULT_DATASET_DIRECTORY, add_port_arguments, create_number_parser, parse_names
lazy from kinetab.live import commands
lazy from kinetab.live.board_source import PortOptions
lazy from kinetab.live.dataset_writer import DatasetWriter


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "dataset",
        nargs="?",
        default=DEFAULT_DATASET_DIRECTORY,
        metavar="DATASET",
        help="the directory to add takes to (default: data)",
    )
    add(
        "--labels",
        type=parse_names,
        default=[],
        metavar="A,B,...",
        help="the labels to prompt for, in order",
    )
    add("--takes", type=int, default=5, metavar="N", help="takes of each label (default: 5)")
    add(
        "--seconds",
        type=create_number_parser(0.1, 1e9),
        metavar="S",
        help="a take's length (default: 2, or until q if continuous)",
    )
    add(
        "--countdown",
        type=create_number_parser(0, 600),
        default=3.0,
        metavar="S",
        help="countdown before each take (default: 3)",
    )
    add(
        "--continuous",
        action="store_true",
        help="record without prompts, with a key per label (the default without --labels)",
    )
    add("--taught", action="store_true", help="save the takes of the gestures that were taught on the board")
    add_port_arguments(parser)
    add = parser.add_argument_group("sensors").add_argument
    add(
        "--channels",
        type=parse_names,
        default=[],
        metavar="ax,ay,...",
        help="the channels to record; audio is the microphone",
    )
    add(
        "--rate",
        type=create_number_parser(0.001, 1e6),
        metavar="HZ",
        help="default: 50 for motion, 5 for light, 8000 for audio",
    )
    add("--range", type=create_number_parser(0.1, 1e3), metavar="G", help="the accelerometer's range (default: 8)")
    add = parser.add_argument_group("a board that prints one sample per line, as for Edge Impulse").add_argument
    add("--lines", action="store_true", help="read such lines; --channels names their numbers")
    add("--baud", type=int, default=115200, help="default: 115200")
    add("--units", help="of the lines, or of a played file that lacks them: g, or g,deg/s, or ax=mg,light=lx")


def run_command(arguments: argparse.Namespace) -> None:
    port = PortOptions(
        arguments.port, arguments.play, arguments.speed, {"units": arguments.units, "rate": arguments.rate}
    )
    writer = DatasetWriter(arguments.dataset, arguments.subject)
    if arguments.taught:
        commands.save_taught_takes(port, writer)
        return
    sampling = commands.SamplingOptions(
        arguments.channels, arguments.rate, arguments.range, arguments.lines, arguments.baud, arguments.units
    )
    plan = commands.RecordingPlan(
        arguments.labels, arguments.takes, arguments.seconds, arguments.countdown, arguments.continuous
    )
    commands.record_takes(port, sampling, plan, writer)
