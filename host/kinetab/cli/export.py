"""kinetab export: write a model as C, or as files to copy to a board."""

import argparse
from pathlib import Path

lazy from kinetab.export import write_export
lazy from kinetab.export.c import generate_c_files, make_identifier
lazy from kinetab.export.mpy import generate_board_files
lazy from kinetab.model.model import load


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL.ktab")
    add("--format", choices=("c", "mpy"), default="c", help="default: c")
    add("-o", "--output", metavar="DIRECTORY", help="default: the model's name, then _c or _mpy")
    add("--name", help="for c: the prefix of every name (default: from the model's file name)")
    add(
        "--arch",
        default="armv6m",
        help="for mpy: armv6m (default; any Cortex-M), armv7m, xtensawin (ESP32), rv32imc (ESP32-C3), or any (slow)",
    )


def run_command(arguments: argparse.Namespace) -> None:
    model, stem = load(arguments.model), Path(arguments.model).stem
    output_directory = arguments.output or f"{stem}_{arguments.format}"
    if arguments.format == "c":
        name = arguments.name or make_identifier(stem)
        write_export(output_directory, generate_c_files(model, name))
        print(f"wrote {output_directory}, a CMake project and an Arduino library; start from src/{name}.h")
    else:
        write_export(output_directory, generate_board_files(model, arguments.arch))
        print(f"wrote {output_directory} for {arguments.arch}; copy kinetab.py and ktab to the board's root,")
        print("and put `import kinetab; kinetab.run()` in its main.py")
