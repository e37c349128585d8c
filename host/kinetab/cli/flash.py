"""kinetab flash: install a model on a board."""

import argparse

from kinetab.log import log_warning
lazy from kinetab.link import connect
lazy from kinetab.model.model import load

SLOW_BUILD_WARNINGS = {
    "viper": "this board runs the viper kernels, which are a few times slower than the native ones",
    "plain": "this board runs the plain Python kernels, which are about a hundred times slower than native ones; "
    "MicroPython 1.23 or later with a native emitter can run faster builds",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.ktab")
    parser.add_argument("--port", help="a serial port, sim or sim:DIRECTORY (default: the only USB serial port)")
    parser.add_argument(
        "--build",
        choices=["native", "viper", "plain"],
        help="the build of the kernels (default: the installed one, or else the fastest that the board can run)",
    )
    parser.add_argument("--force", action="store_true", help="flash a model that the board's sensors cannot feed")
    parser.add_argument(
        "--all-kernels", action="store_true", help="install every kernel and driver, not only the model's"
    )


def run_command(arguments: argparse.Namespace) -> None:
    model = load(arguments.model)
    with connect(arguments.port, arguments.build) as board:
        hello = board.flash(model, arguments.force, arguments.all_kernels)
        problem = board.health().problem
    if problem and hello.build:  # the sim port has no build and no sensors
        log_warning(f"the model is on the board, but cannot run yet: {problem}")
    if hello.build in SLOW_BUILD_WARNINGS and not arguments.build:
        log_warning(SLOW_BUILD_WARNINGS[hello.build])
    if arguments.port == "sim":
        log_warning("the sim port discards its model when this command ends; --port sim:DIRECTORY keeps it")
    kernels = f", with {hello.build} kernels" if hello.build else ""
    print(f"flashed {arguments.model}: model id {hello.model_id}, {hello.model_size} bytes, self-test passed{kernels}")
