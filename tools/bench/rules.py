"""The rule learner on planted theories, on generated ones and on smart homes, with ablations."""

import re
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from kinetab.learn.rules import exclusive, triggers
from kinetab.rules import RuleLearner, Settings, Theory, evaluate
from kinetab.rules.learning import fact_statistics
from kinetab.rules.syntax.source import SourceLike
from tools.bench import DATA, Figures
from tools.bench.synthetic.temporal_rules import THEORIES, generate_stream

PLANTED = ("simple", "threshold", "other", "toggle", "deadline", "sequence")
SEEDS = (0, 1, 2)
# Each ablation replaces one constant of the learner.
PLANTED_ABLATIONS: dict[str, tuple[Any, str, float]] = {
    "no_tolerance": (triggers, "MAX_TOLERANCE", 0),
    "no_timers": (fact_statistics, "DEFAULT_MAX_DURATION", 1),
    "no_own_state": (triggers, "MIN_GUARD_FRACTION", 1),
    "no_links": (fact_statistics, "MAX_LINKED_MODES", 0),
    "seven_thresholds": (fact_statistics, "MAX_THRESHOLDS", 7),
}


def measure() -> Figures:
    figures = measure_planted("train") | measure_planted("train_loose") | measure_changed() | measure_generated()
    figures |= measure_homes("homes", SEEDS)
    for name, replacement in PLANTED_ABLATIONS.items():
        with patch.object(*replacement):
            figures[name] = measure_planted("train_loose")["train_loose"]
    figures["no_adagrad"] = measure_planted("train_loose", Settings(rate=0))["train_loose"]
    with patch.object(exclusive, "CLOCK_COST", float("inf")):
        figures |= measure_homes("no_clock", SEEDS[:1])
    return figures | measure_homes("no_chain", SEEDS[:1], "evidence")


def measure_planted(split: str, settings: Settings | None = None) -> Figures:
    results = []
    for name in PLANTED:
        theory = RuleLearner("f/1", settings=settings).fit(_list_files(DATA / "planted" / name / split))
        results.append(f"{name} {_describe_theory(theory, _list_files(DATA / 'planted' / name / 'test'))}")
    return {split: ", ".join(results)}


def measure_changed() -> Figures:
    old_files, new_files = (_list_files(DATA / "planted" / name / "train") for name in ("simple", "changed"))
    figures: Figures = {}
    for name, files in (("changed", new_files), ("changed_one_file", new_files[:1]), ("no_forgetting", new_files)):
        with patch.object(triggers, "MAX_ERROR_BEFORE_CHANGE", -1) if name == "no_forgetting" else nullcontext():
            theory = RuleLearner("f/1").partial_fit(old_files).fit(files)
        figures[name] = _describe_theory(theory, _list_files(DATA / "planted" / "changed" / "test"))
    return figures


def measure_generated(max_shifts: Sequence[int] = (2, 5)) -> Figures:
    figures: Figures = {}
    for max_shift in max_shifts:
        results = []
        for name, rules in THEORIES.items():
            theory = RuleLearner("f/1").fit(generate_stream(rules, range(100, 104), max_shift=max_shift))
            results.append(f"{name} {_describe_theory(theory, generate_stream(rules, (200, 201)))}")
        figures[f"generated_shift_{max_shift}"] = ", ".join(results)
    return figures


def measure_homes(row: str, seeds: Sequence[int], style: Any = "auto") -> Figures:
    figures: Figures = {}
    for home in ("ordonezA", "ordonezB"):
        train, test = (_list_files(DATA / "homes" / home / split) for split in ("train", "test"))
        targets = sorted({f"{name}/0" for file in train for name in re.findall(r"holdsAt\((\w+)", file.read_text())})
        theories = [RuleLearner(targets, settings=Settings(style=style, seed=seed)).fit(train) for seed in seeds]
        figures[f"{row}_{home}"] = ", ".join(_describe_theory(theory, test) for theory in theories)
    return figures


def _list_files(directory: Path) -> list[Path]:
    return sorted(directory.glob("*.lp"))


def _describe_theory(theory: Theory, files: Sequence[SourceLike]) -> str:
    """Return the causal macro F1 over the annotated fluents, and the number of literals."""
    counts = [kinds["causal"] for kinds in evaluate(theory, files, inference="causal").values()] if theory.rules else []
    scores = [fluent_counts.f1 for fluent_counts in counts if fluent_counts.tp + fluent_counts.fn]
    return f"{mean(scores or [0]):.3f} / {theory.literal_count}"
