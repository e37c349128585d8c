"""`kinetab adapt`: fit a model to one wearer."""

import argparse
import sys

import kinetab
from kinetab.cli.read_arguments import add_labels_argument, add_read_arguments, get_read_keywords
lazy from kinetab.atomic_write import check_output_path
lazy from kinetab.layered import add_model_label_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.ktab")
    parser.add_argument("dataset", metavar="DATASET", help="labelled recordings of one wearer")
    parser.add_argument("-o", "--output", required=True, metavar="OUTPUT.ktab")
    add_labels_argument(parser)
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    check_output_path(arguments.output, ".ktab")
    model = kinetab.load(arguments.model)
    dataset = kinetab.load_dataset(arguments.dataset, labels=arguments.labels, **get_read_keywords(arguments))
    if not arguments.labels:
        dataset = add_model_label_files(dataset, model, arguments.dataset)
    result = kinetab.adapt(model, dataset)
    result.model.save(arguments.output)
    print(*result.lines(), sep="\n")
    print(f"wrote {arguments.output}", file=sys.stderr)
