"""The options that `record` and `monitor` share."""

import argparse
from collections.abc import Callable

lazy from kinetab.data.channel_names import clean_text

DEFAULT_DATASET_DIRECTORY = "data"


def create_number_parser(minimum: float, maximum: float) -> Callable[[str], float]:
    def parse_number(text: str) -> float:
        if not minimum <= float(text) <= maximum:
            raise argparse.ArgumentTypeError(f"must be from {minimum:g} to {maximum:g}, not {text}")
        return float(text)

    parse_number.__name__ = "numeric"  # argparse prints "invalid numeric value"
    return parse_number


def parse_names(text: str) -> list[str]:
    names = [clean_text(name) for name in text.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise argparse.ArgumentTypeError(f"expected distinct comma-separated names, not {text!r}")
    return names


def add_port_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", help="a serial port, sim or sim:DIRECTORY (default: the only USB serial port)")
    parser.add_argument("--subject", metavar="NAME", help="the performer, for cross-validation by subject")
    add = parser.add_argument_group("without a board, on --port sim").add_argument
    add(
        "--play",
        metavar="RECORDING",
        help="the recording that replaces the sensors (default: a bundled smartwatch recording)",
    )
    add(
        "--speed",
        type=create_number_parser(0.01, 1e9),
        default=1.0,
        metavar="TIMES",
        help="playback speed (default: 1)",
    )
