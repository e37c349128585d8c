"""Cross-validation by file, and learning curves of held-out F1."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.folds import iterate_fold_pairs, split_round_robin
from kinetab.progress import show_progress
from kinetab.rules.evaluation.scores import FluentScores, evaluate_folds, sum_scores
from kinetab.rules.grounding.grounder import MAX_ATOMS
from kinetab.rules.learning.learner import RuleLearner
from kinetab.rules.syntax.source import Source, SourceLike, read_source

CURVE_POINT_COUNT = 10


@dataclass(frozen=True)
class RuleValidation:
    folds: list[FluentScores]
    mean_literal_count: float  # over the folds' theories
    curve: list[tuple[float, FluentScores]]  # the mean number of training points, and the summed held-out scores

    @property
    def scores(self) -> FluentScores:
        return sum_scores(self.folds)


def cross_validate(
    create_learner: Callable[[], RuleLearner],
    folds: Sequence[Sequence[SourceLike]],
    passes: int = 0,
    curve: bool = False,
    max_atoms: int = MAX_ATOMS,
) -> RuleValidation:
    """Score each fold with a new learner. Its rules, modes and thresholds come from the other folds only."""
    if len(folds) < 2 or not all(folds):
        raise KinetabError("cross-validation needs at least two folds, each with a file")
    results, literal_counts, curves = [], [], []
    with show_progress("cross-validating", len(folds)) as advance:
        for fold_index, (train, test) in enumerate(iterate_fold_pairs(folds)):
            learner = create_learner().prepare(train)
            targets, fold_curve = [str(target) for target in learner.targets], []
            for part in np.array_split(np.arange(len(train)), CURVE_POINT_COUNT if curve else 1):
                learner.partial_fit([train[index] for index in part])
                if curve:
                    scores = evaluate_folds(
                        learner.build_theory(validate=False), [test], targets, "map", max_atoms, False
                    )[0]
                    fold_curve.append((learner.point_count, scores))
            theory = learner.build_theory(passes, train, validate=False)
            results += evaluate_folds(theory, [test], targets, "map", max_atoms, False)
            if fold_index == 0:
                learner.partial_fit(test).check_facts()  # a name is unknown only if no fold has it
            literal_counts.append(theory.literal_count)
            curves.append(fold_curve)
            advance(1)
    points = [
        (float(np.mean([value for value, _ in checkpoints])), sum_scores(value for _, value in checkpoints))
        for checkpoints in zip(*curves, strict=True)
    ]
    return RuleValidation(results, float(np.mean(literal_counts)), points)


def split_files[File: SourceLike](files: Sequence[File], fold_count: int) -> list[list[File]]:
    if not 2 <= fold_count <= len(files):
        raise KinetabError(t"{Parameter('folds', fold_count)} must be between 2 and the number of files, {len(files)}")
    return split_round_robin(files, fold_count)


def read_folds[File: SourceLike](
    files: Sequence[File], path: str | os.PathLike[str], split: str | None = None
) -> list[list[File]]:
    """Read folds from JSON: a list of lists of file names, with or without suffix, or an object of such lists."""
    try:
        content = json.loads(read_source(path).text)
    except (json.JSONDecodeError, RecursionError) as error:
        raise KinetabError(f"{path}:{getattr(error, 'lineno', 1)}: this is not JSON; list each fold's files") from error
    splits = content if isinstance(content, dict) else {"": content}
    usable = {name: folds for name, folds in splits.items() if _is_fold_list(folds)}
    if split is None and len(usable) == 1:
        (split,) = usable
    if split not in usable:
        remedy = (
            t"choose one of {', '.join(usable)} with {Parameter('split')}"
            if any(usable)
            else 'write [["a.lp"], ["b.lp"]]'
        )
        raise KinetabError(t"{path} has no such list of folds; {remedy}")
    paths = [Path(file.name if isinstance(file, Source) else file) for file in files]
    positions = {
        name: position
        for position, path_of_file in enumerate(paths)
        for name in (path_of_file.stem, path_of_file.name, str(path_of_file))
    }
    for name in (name for fold in usable[split] for name in fold if name not in positions):
        raise KinetabError(f"{path} names {name}, which is not among the files given")
    assigned = [positions[name] for fold in usable[split] for name in fold]
    for position in (position for position in range(len(files)) if assigned.count(position) != 1):
        raise KinetabError(f"{path} must put {paths[position]} in exactly one fold")
    return [[files[positions[name]] for name in fold] for fold in usable[split]]


def _is_fold_list(folds: object) -> bool:
    return isinstance(folds, list) and all(
        isinstance(fold, list) and all(isinstance(name, str) for name in fold) for fold in folds
    )
