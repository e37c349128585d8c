"""The options of `kinetab train` that cross-validate a model, search for the best one, or check it against a board."""

import argparse
from collections.abc import Mapping
from typing import Any

lazy from kinetab.cost.board_profiles import get_board_profile
lazy from kinetab.cost.workload import require_model_fits_board
lazy from kinetab.data.types import DataSet
lazy from kinetab.log import log_warning
lazy from kinetab.model.model import Model
lazy from kinetab.parallel import use_dask_cluster
lazy from kinetab.scoring.crossval import Trainer, cross_validate, format_validation
lazy from kinetab.searching import SearchResult, search


def add_model_selection_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("validation and search").add_argument
    add("--board", metavar="NAME", help="stay within the RAM and speed of a board: pico, pico2, esp32, nrf52840, ...")
    add("--cross-validate", action="store_true", help="also print scores on subjects that are held out in turn")
    add("--search", action="store_true", help="cross-validate methods, settings and sizes, and keep the best")
    add("--search-time", dest="seconds", type=float, help="the duration of the search (default: 300)")
    add("--max-false-alarms", type=float, metavar="N", help="the maximum per hour that --search accepts")
    add("--folds", type=int, metavar="N", help="the number of folds (default: 5, or 3 with --search)")
    add("--jobs", type=int, metavar="N", help="folds to train in parallel (default: one per core, at most 8)")
    add("--dask", metavar="ADDRESS", help="train folds on this Dask scheduler; 'local' starts a cluster")


def is_search_requested(arguments: argparse.Namespace) -> bool:
    return arguments.search or arguments.seconds is not None or arguments.max_false_alarms is not None


def run_search(dataset: DataSet, training_keywords: Mapping[str, Any], arguments: argparse.Namespace) -> SearchResult:
    """Search, and print the comparison of the candidates."""
    options = {name: getattr(arguments, name) for name in ("seconds", "max_false_alarms", "board", "folds", "jobs")}
    keywords = {**training_keywords, **{name: value for name, value in options.items() if value is not None}}
    with use_dask_cluster(arguments.dask):
        result = search(dataset, **keywords)
    print(*map(arguments.format_message, result.format_report()), sep="\n")
    return result


def run_training(dataset: DataSet, trainer: Trainer, arguments: argparse.Namespace) -> Model:
    """Train a model. Check it against `--board` and print cross-validated scores, if those were requested."""
    should_validate = arguments.cross_validate or arguments.folds is not None
    if arguments.dask and not should_validate:
        log_warning("--dask has no effect without --search or --cross-validate")
    if arguments.board:
        get_board_profile(arguments.board)  # reject an unknown name before training
    model = trainer(dataset)
    if arguments.board:
        require_model_fits_board(model, dataset, arguments.board)
    if should_validate:
        folds = {} if arguments.folds is None else {"folds": arguments.folds}
        with use_dask_cluster(arguments.dask):
            result = cross_validate(dataset, trainer, jobs=arguments.jobs, **folds)
        print(*format_validation(result), sep="\n")
    return model
