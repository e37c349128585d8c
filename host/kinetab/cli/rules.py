"""kinetab rules learn, infer, evaluate and compile."""

import argparse
import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path

from kinetab.errors import KinetabError, Parameter
lazy from kinetab.atomic_write import check_output_path, write_atomically
lazy from kinetab.learn.rules import Settings
lazy from kinetab.rules.compiler.replay import infer_on_board
lazy from kinetab.rules.compiler.theory_compiler import compile_rules
lazy from kinetab.rules.evaluation.crossval import cross_validate, read_folds, split_files
lazy from kinetab.rules.evaluation.plot import get_plot_format, plot_curves
lazy from kinetab.rules.evaluation.report import build_score_document, format_score_table
lazy from kinetab.rules.evaluation.scores import FluentScores, evaluate_folds
lazy from kinetab.rules.grounding.grounder import MAX_ATOMS
lazy from kinetab.rules.inference.reasoner import iterate_results
lazy from kinetab.rules.inference.theory import Theory
lazy from kinetab.rules.inference.timeline import InferenceResult, format_intervals
lazy from kinetab.rules.learning.learner import RuleLearner

ACTIONS = {
    "learn": "learn weighted rules from annotated facts, or cross-validate with --folds",
    "infer": "print the holdsAt facts that rules give",
    "evaluate": "score rules against the annotation",
    "compile": "turn rules into a model for a board, and list the facts that it needs",
}
SETTINGS = {
    "method": (str, "woled (the default) or oled"),
    "style": (str, "triggers, evidence, exclusive or auto (the default)"),
    "max_literals": (int, "per fluent, heads included (default: 100 for triggers, 30 for evidence)"),
    "max_conditions": (int, "per rule (default: 4, and 3 for evidence)"),
    "batch": (int, "time points between updates of the weights (default: 100)"),
    "delta": (float, "the error probability of a Hoeffding test (default: 0.01)"),
    "rate": (float, "AdaGrad's learning rate"),
    "sparsity": (float, "the strength of L1 regularisation"),
    "seed": (int, "default: 0"),
}

_FACT_LINE = re.compile(rb"(?m)^\W*(?:happensAt|holdsAt)\(.*,\s*\d[\d.]*\s*\)\s*\.")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", required=True, metavar="ACTION")
    learn, infer, evaluate, compile_ = (
        actions.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        for name, summary in ACTIONS.items()
    )
    for action in (infer, evaluate, compile_):
        action.add_argument("rules", metavar="RULES.lp")
    for action in (learn, infer, evaluate):
        action.add_argument(
            "facts", nargs="+", metavar="FACTS.lp", help="one sequence per file; a directory means its .lp files"
        )
    for action in (learn, infer, evaluate, compile_):
        action.add_argument("--background", action="append", default=[], metavar="B.lp", help="may be repeated")
    for action in (learn, infer, evaluate):
        action.add_argument("--max-atoms", type=int, metavar="N", help="ground rules per file (default: 3000000)")
    for action in (learn, evaluate):
        action.add_argument(
            "--target", dest="targets", action="append", default=[], metavar="NAME/ARITY", help="may be repeated"
        )
        action.add_argument("--folds", metavar="N|FOLDS.json", help="a number of folds, or each fold's files")
        action.add_argument("--split", metavar="NAME", help="which list of folds, if the file has several")
        action.add_argument("--json", action="store_true", help="print scores as JSON")
    _add_learning_arguments(learn)
    evaluate.add_argument(
        "--inference", choices=["map", "causal", "crisp", "probability"], help="default: map and causal"
    )
    infer.add_argument(
        "--inference",
        choices=["map", "causal", "crisp", "probability"],
        help="default: map, or causal for a stream or a board",
    )
    infer.add_argument("--continuous", action="store_true", help="treat the files as one stream, in constant memory")
    infer.add_argument("--intervals", action="store_true", help="print maximal intervals instead of time points")
    learn.add_argument(
        "--time-rate", type=float, default=1, metavar="HZ", help="with --folds: time units per second (default: 1)"
    )
    evaluate.add_argument(
        "--rate", dest="time_rate", type=float, default=1, metavar="HZ", help="time units per second (default: 1)"
    )
    infer.add_argument("--port", help="compile the rules and let this board infer, which is causal")
    for action in (infer, compile_):
        action.add_argument("--entities", type=int, default=4, metavar="N", help="entity slots on a board (default: 4)")
    compile_.add_argument("--rate", type=float, default=1, metavar="HZ", help="time points per second (default: 1)")
    compile_.add_argument("-o", "--output", required=True, metavar="M.ktab")


def _add_learning_arguments(learn: argparse.ArgumentParser) -> None:
    learn.add_argument("-o", "--output", metavar="RULES.lp", help="default: standard output")
    learn.add_argument("--modes", metavar="M.lp", help="default: derived from the facts")
    learn.add_argument("--save-modes", metavar="M.lp", help="write the modes that were used")
    learn.add_argument("--rules", metavar="R.lp", help="rules to keep, and to learn weights for")
    learn.add_argument("--weights-only", action="store_true", help="add no rules to those of --rules")
    learn.add_argument("--passes", type=int, default=0, metavar="N", help="further passes over the weights")
    learn.add_argument("--save", metavar="STATE", help="save the learner, to resume later")
    learn.add_argument("--resume", metavar="STATE", help="resume a saved learner, with its task and settings")
    learn.add_argument("--plot", metavar="F1.png", help="with --folds: held-out F1 against time points seen")
    group = learn.add_argument_group("settings")
    for name, (kind, summary) in SETTINGS.items():
        group.add_argument(f"--{name.replace('_', '-')}", type=kind, help=summary)


def run_command(arguments: argparse.Namespace) -> None:
    if not 0 < getattr(arguments, "time_rate", 1) < float("inf"):
        raise KinetabError(t"{Parameter('time_rate', arguments.time_rate)} must be a positive number")
    if arguments.action != "compile":
        arguments.max_atoms = MAX_ATOMS if arguments.max_atoms is None else arguments.max_atoms
        arguments.facts = [file for path in map(Path, arguments.facts) for file in sorted(path.glob("*.lp")) or [path]]
    {"learn": _run_learn, "infer": _run_infer, "evaluate": _run_evaluate, "compile": _run_compile}[arguments.action](
        arguments
    )


def _read_theory(arguments: argparse.Namespace) -> Theory:
    return Theory(arguments.rules, arguments.background)


def _create_learner(arguments: argparse.Namespace) -> RuleLearner:
    given_settings = {name: getattr(arguments, name) for name in SETTINGS if getattr(arguments, name) is not None}
    settings = Settings(new_rules=not arguments.weights_only, **given_settings)
    task = arguments.targets, arguments.background, arguments.modes, arguments.rules
    if not arguments.resume:
        return RuleLearner(*task, settings, arguments.max_atoms)
    learner = RuleLearner.load(arguments.resume, arguments.max_atoms)
    learner.require_same_task(*task, given_settings)
    return learner


def _get_folds(arguments: argparse.Namespace) -> list[list[Path]]:
    if arguments.folds.isdecimal():
        return split_files(arguments.facts, int(arguments.folds))
    return read_folds(arguments.facts, arguments.folds, arguments.split)


def _run_learn(arguments: argparse.Namespace) -> None:
    _check_outputs_are_not_inputs(arguments, [arguments.output, arguments.save, arguments.save_modes, arguments.plot])
    if not arguments.folds and (arguments.plot or arguments.json or arguments.split):
        raise KinetabError("--plot, --json and --split are for held-out scores; add --folds")
    if arguments.folds:
        _cross_validate(arguments)
        if not (arguments.output or arguments.save or arguments.save_modes):
            return
    learner = _create_learner(arguments)
    theory = learner.fit(arguments.facts, arguments.passes)
    if arguments.output:
        theory.save(arguments.output)
    elif not arguments.folds:
        print(theory, end="")
    if arguments.save:
        learner.save(arguments.save)
    if arguments.save_modes:
        write_atomically(arguments.save_modes, learner.modes)
    summary = f"{len(theory.rules)} rules with {theory.literal_count} literals, from {learner.point_count} time points"
    print(summary, file=sys.stderr)


def _check_outputs_are_not_inputs(arguments: argparse.Namespace, outputs: list[str | None]) -> None:
    inputs = [*getattr(arguments, "facts", ()), *arguments.background, getattr(arguments, "modes", None)]
    inputs += [arguments.rules] if arguments.action == "compile" else []
    for output in filter(None, outputs):
        if Path(output).resolve() in {Path(path).resolve() for path in inputs if path}:
            raise KinetabError(f"{output} is also an input; choose another name for the output")
        # In `-o day*.lp`, the shell makes the first facts file the output.
        if Path(output).is_file() and _FACT_LINE.search(Path(output).read_bytes()):
            raise KinetabError(f"{output} is a facts file and would be replaced; choose another name for the output")


def _cross_validate(arguments: argparse.Namespace) -> None:
    if arguments.resume:
        raise KinetabError("a resumed learner may have seen the held-out files; omit --resume or --folds")
    curve = bool(arguments.plot and get_plot_format(arguments.plot))
    result = cross_validate(
        lambda: _create_learner(arguments), _get_folds(arguments), arguments.passes, curve, arguments.max_atoms
    )
    if curve:
        plot_curves({"OLED" if arguments.method == "oled" else "WoLED": result.curve}, arguments.plot)
    _print_scores(result.folds, arguments, by_fold=True)


def _run_infer(arguments: argparse.Namespace) -> None:
    theory = _read_theory(arguments)
    results: Iterable[InferenceResult]
    if not arguments.port:
        results = iterate_results(
            theory, arguments.facts, arguments.inference, arguments.max_atoms, arguments.continuous
        )
    elif arguments.inference not in (None, "causal") or arguments.continuous:
        raise KinetabError("a board infers causally, one file at a time; omit --inference and --continuous, or --port")
    else:
        results = infer_on_board(theory, arguments.facts, arguments.port, arguments.entities, arguments.max_atoms)
    if arguments.continuous:
        _print_results(results, arguments.intervals)
        return
    for result in list(results):
        if len(arguments.facts) > 1:
            print(f"% {' '.join(result.name.splitlines())}")
        _print_results([result], arguments.intervals)


def _print_results(results: Iterable[InferenceResult], as_intervals: bool) -> None:
    lines = format_intervals(results) if as_intervals else (line for result in results for line in result.facts())
    sys.stdout.writelines(f"{line}\n" for line in lines)


def _run_evaluate(arguments: argparse.Namespace) -> None:
    folds = _get_folds(arguments) if arguments.folds else [arguments.facts]
    scores = evaluate_folds(_read_theory(arguments), folds, arguments.targets, arguments.inference, arguments.max_atoms)
    _print_scores(scores, arguments, by_fold=bool(arguments.folds))


def _run_compile(arguments: argparse.Namespace) -> None:
    _check_outputs_are_not_inputs(arguments, [arguments.output])
    check_output_path(arguments.output, ".ktab")
    compiled = compile_rules(_read_theory(arguments), arguments.entities, arguments.rate)
    compiled.model.save(arguments.output)
    size = f"{len(compiled.model.data)} bytes, {compiled.model.ram_bytes} of RAM"
    print(f"{arguments.output}: {size}. The application asserts:", file=sys.stderr, flush=True)
    sys.stdout.writelines(f"{name}\n" for name in compiled.inputs)


def _print_scores(folds: list[FluentScores], arguments: argparse.Namespace, by_fold: bool) -> None:
    if arguments.json:
        print(json.dumps(build_score_document(folds, by_fold, arguments.time_rate), indent=2))
    else:
        print(format_score_table(folds, by_fold, arguments.time_rate))
