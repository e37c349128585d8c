"""kinetab evaluate: score one model on a data set, or compare several."""

import argparse
import json
import sys
from pathlib import Path

import kinetab
from kinetab.cli.read_arguments import add_labels_argument, add_read_arguments, get_read_keywords
from kinetab.errors import KinetabError
lazy from kinetab.atomic_write import check_output_path
lazy from kinetab.comparison import format_comparison
lazy from kinetab.layered import add_model_label_files
lazy from kinetab.scoring.printing import format_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("models", metavar="MODEL.ktab", nargs="+", help="several models are compared with the first")
    parser.add_argument("dataset", metavar="DATASET")
    parser.add_argument("--json", action="store_true", help="print all metrics, by layer, as JSON")
    parser.add_argument("--report", metavar="PAGE.html", help="also write a self-contained page about one model")
    parser.add_argument("--board", default="pico", help="the board whose load a comparison estimates (default: pico)")
    add_labels_argument(parser)
    add_read_arguments(parser)


def run_command(arguments: argparse.Namespace) -> None:
    models = {path: kinetab.load(path) for path in arguments.models}
    if arguments.report:
        if len(models) > 1:
            raise KinetabError("--report describes one model; run evaluate once for each")
        check_output_path(arguments.report, ".html", ".htm")
    dataset = kinetab.load_dataset(arguments.dataset, labels=arguments.labels, **get_read_keywords(arguments))
    path, model = next(iter(models.items()))
    if not arguments.labels and any("label_file" in layer.notes for layer in model.layers):
        dataset = add_model_label_files(dataset, model, arguments.dataset)
    if len(models) > 1:
        result = kinetab.compare(models, dataset, board=arguments.board)
        print(json.dumps(result, indent=2) if arguments.json else "\n".join(format_comparison(result)))
        return
    if arguments.report:
        title = f"{Path(path).name} on {Path(arguments.dataset).resolve().name}"
        scores = kinetab.write_report(model, dataset, arguments.report, title)
        print(f"wrote {arguments.report}", file=sys.stderr)
    else:
        scores = kinetab.evaluate(model, dataset)
    print(json.dumps(scores, indent=2) if arguments.json else "\n".join(format_scores(scores)))
