"""`kinetab demo`: train, flash and score a model on bundled recordings, without hardware."""

import argparse

lazy from kinetab.demo import copy_recordings, run_demo
lazy from kinetab.log import LOGGER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--port", default="sim", help="a board to use instead of the simulated one")
    parser.add_argument("--copy-data", metavar="DIRECTORY", help="only copy the recordings to this new directory")


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.copy_data:
        copy_recordings(arguments.copy_data)
        print(f"wrote {arguments.copy_data}, with the data sets train and other")
        return
    LOGGER.setLevel("WARNING")  # notes from training would interrupt the output; `main` restores the level
    for line in run_demo(arguments.port):
        print(line, flush=True)
