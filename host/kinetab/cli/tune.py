"""`kinetab tune`: change a model's threshold without training."""

import argparse
import sys

import kinetab
from kinetab.cli.read_arguments import add_labels_argument, add_read_arguments, get_read_keywords
lazy from kinetab.atomic_write import check_output_path
lazy from kinetab.layered import add_model_label_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.ktab")
    parser.add_argument("dataset", metavar="DATASET", nargs="?", help="recordings that the model was not trained on")
    parser.add_argument("-o", "--output", required=True, metavar="OUTPUT.ktab")
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--max-false-alarms", type=float, metavar="N", help="maximise recall on DATASET with at most N per hour")
    add("--min-score", type=float, metavar="S", help="report only events with at least this score, from 0 to 1")
    parser.add_argument("--layer", metavar="NAME", help="the layer to tune, if the model has several gestures layers")
    add_labels_argument(parser)
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    check_output_path(arguments.output, ".ktab")
    model, dataset = kinetab.load(arguments.model), None
    if arguments.dataset:
        keywords = get_read_keywords(arguments)
        dataset = kinetab.load_dataset(arguments.dataset, labels=arguments.labels, require_labels=False, **keywords)
        if not arguments.labels:
            dataset = add_model_label_files(dataset, model, arguments.dataset)
    result = kinetab.tune(
        model,
        dataset,
        max_false_alarms=arguments.max_false_alarms,
        min_score=arguments.min_score,
        layer=arguments.layer,
    )
    result.model.save(arguments.output)
    print(*result.lines(), sep="\n")
    print(f"wrote {arguments.output}", file=sys.stderr)
