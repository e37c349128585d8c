"""`kinetab train`: learn a model from a data set."""

import argparse
import json
import os
import signal
import sys
from contextlib import suppress
from functools import partial
from typing import Any, override

from kinetab.cli.model_selection import add_model_selection_arguments, is_search_requested, run_search, run_training
from kinetab.cli.read_arguments import add_labels_argument, add_read_arguments, get_read_keywords
from kinetab.errors import KinetabError, Parameter
lazy from kinetab.atomic_write import check_output_path
lazy from kinetab.data import DataSet, load_dataset
lazy from kinetab.layered import read_config, resolve_layer_labels, train_layers
lazy from kinetab.log import log_info
lazy from kinetab.model.model import Model, load
lazy from kinetab.training.layer_config import parse_byte_count
lazy from kinetab.training.method_selection import select_method
lazy from kinetab.training.registry import format_methods, get_method
lazy from kinetab.training.trainer import train

MODEL_OPTIONS = ("max_bytes", "max_delay", "seed")  # valid with and without --config
# Short forms of --set NAME=VALUE
SETTING_OPTIONS = ("orientation", "noise", "trainer", "unknown", "count_repetitions")
LAYER_OPTIONS = ("method", "background", "set", *SETTING_OPTIONS)  # with --config, these are keys of a layer


def _parse_size(text: str) -> int:
    try:
        return parse_byte_count(text)
    except KinetabError as error:
        raise argparse.ArgumentTypeError(error) from None


def _parse_labels(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _parse_method(name: str) -> str:
    try:
        return get_method(name).name
    except KinetabError as error:
        raise argparse.ArgumentTypeError(error) from None


def _parse_setting(text: str) -> tuple[str, Any]:
    """Parse NAME=VALUE. A value that is not valid JSON is text."""
    name, _, value = text.partition("=")
    if not value:
        raise argparse.ArgumentTypeError("write NAME=VALUE, such as states=8")
    if name in (*MODEL_OPTIONS, "method", "background", "dataset"):
        raise argparse.ArgumentTypeError(f"{name} has an argument of its own")
    try:
        return name, json.loads(value)
    except ValueError:
        return name, value


class _ListMethodsAction(argparse.Action):
    """Separate from `--help`, because listing the methods imports them, which is slow."""

    @override
    def __call__(self, parser: argparse.ArgumentParser, *_arguments: object, **_keywords: object) -> None:
        print(*format_methods(), sep="\n")
        parser.exit()


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET")
    add("-o", "--output", required=True, metavar="MODEL.ktab")
    add(
        "--method",
        type=_parse_method,
        help="crf or hmm for states; dtw or gesture-hmm for gestures (default: chosen from the data)",
    )
    add("--list-methods", action=_ListMethodsAction, nargs=0, help="print every method with its settings, and exit")
    add("--set", type=_parse_setting, action="append", metavar="NAME=VALUE", help="a setting of the method")
    add("--trainer", help="for crf: boost (default), veb, ml or mpl; for gesture-hmm: mmi (default) or baum-welch")
    add("--unknown", action="store_const", const=True, help="let crf report unfamiliar activity as 'unknown' too")
    add("--count-repetitions", action="store_const", const=True, help="let crf count the repetitions in each event")
    add("--orientation", help="how the sensor is worn: fixed (default), wrist (either wrist, either way up) or any")
    add("--noise", metavar="DIRECTORY", help="for gesture methods: recordings to mix into the training audio")
    add("--channels", metavar="A,B,...", help="learn from these channels only")
    add("--background", type=_parse_labels, metavar="A,B,...", help="labels that are not gestures")
    add("--max-delay", type=float, metavar="SECONDS", help="the maximum time until a decision (default for states: 3)")
    add("--max-bytes", type=_parse_size, metavar="N", help="the maximum size of the image")
    add("--seed", type=int, metavar="N", help="the random seed (default: 0)")
    add("--config", metavar="kinetab.toml", help="the description of a model of several layers")
    add_labels_argument(parser)
    add_model_selection_arguments(parser)
    add_read_arguments(parser)


def _get_given_options(arguments: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def _load_dataset(arguments: argparse.Namespace) -> DataSet:
    keywords = get_read_keywords(arguments)
    keywords["channels"] = arguments.channels
    return load_dataset(arguments.dataset, labels=arguments.labels, require_labels=not arguments.config, **keywords)


def _load_previous_model(path: str) -> Model | None:
    """Return the model that the output will replace, if there is a valid one."""
    with suppress(KinetabError):
        return load(path) if os.path.isfile(path) else None
    return None


def _train_configured_layers(arguments: argparse.Namespace) -> Model:
    for name in _get_given_options(arguments, LAYER_OPTIONS):
        raise KinetabError(f"--{name} cannot be used with --config; set it for a layer in that file")
    if is_search_requested(arguments):
        raise KinetabError("--search cannot be used with --config, because it selects a model of one layer")
    config = read_config(arguments.config)
    dataset, config = resolve_layer_labels(_load_dataset(arguments), config, arguments.dataset)
    trainer = partial(train_layers, config=config, **_get_given_options(arguments, MODEL_OPTIONS))
    return run_training(dataset, partial(trainer, reuse=_load_previous_model(arguments.output)), arguments)


def _get_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    return dict(arguments.set or ()) | _get_given_options(arguments, SETTING_OPTIONS)


def _get_training_keywords(arguments: argparse.Namespace) -> dict[str, Any]:
    return _get_settings(arguments) | _get_given_options(arguments, ("method", "background", *MODEL_OPTIONS))


def _train_single_layer(arguments: argparse.Namespace) -> Model:
    dataset, keywords = _load_dataset(arguments), _get_training_keywords(arguments)
    if arguments.method is None:
        keywords["method"], reason = select_method(dataset, arguments.background or (), _get_settings(arguments))
        if reason:
            states_option = "" if arguments.background else t"; for states, pass {Parameter('method', 'crf')}"
            log_info(t"using {Parameter('method', keywords['method'])}, because {reason}{states_option}")
    return run_training(dataset, partial(train, **keywords), arguments)


def _save_model(model: Model, path: str) -> None:
    model.save(path)
    print(f"wrote {path}: {len(model.data):,} bytes, needs {model.ram_bytes:,} of RAM", file=sys.stderr)


def _train_and_save(arguments: argparse.Namespace) -> None:
    if arguments.config:
        _save_model(_train_configured_layers(arguments), arguments.output)
    elif is_search_requested(arguments):
        result = run_search(_load_dataset(arguments), _get_training_keywords(arguments), arguments)
        _save_model(result.model, arguments.output)
        if result.interrupted:
            raise KeyboardInterrupt
    else:
        _save_model(_train_single_layer(arguments), arguments.output)


def run_command(arguments: argparse.Namespace) -> None:
    check_output_path(arguments.output, ".ktab")
    # SIGTERM acts like Ctrl-C, so that workers are stopped and a search saves its best model.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        _train_and_save(arguments)
    finally:
        signal.signal(signal.SIGTERM, previous_handler)
