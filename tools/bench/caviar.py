"""Event Calculus rules on CAVIAR: F1, theory size, speed against clingo, the board; and a synthetic domain."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import clingo
import numpy as np

from kinetab.rules import RuleLearner, Settings, Theory, compile_rules, cross_validate, evaluate
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.evaluation.plot import plot_curves
from kinetab.rules.grounding.grounder import stop_worker
from kinetab.rules.inference.chains import ChainSolver
from kinetab.rules.inference.continuation import StreamState
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.syntax.source import read_source
from tools.bench import DATA, ROOT, Figures
from tools.bench.datasets.caviar import SourceFolds, load_splits
from tools.bench.datasets.caviar_crossval import CaviarExperiment
from tools.bench.synthetic.planted_rules import PLANTED_RULES, generate_pump_facts, parse_rule_structure
from tools.board.cost import measure_cost
from tools.board.emulator import describe_missing_tools

EXAMPLES = ROOT / "examples" / "caviar"
EXTENDED_TASK = EXAMPLES / "background.lp", EXAMPLES / "modes.lp"
PAPER_TASK = EXAMPLES / "paper_background.lp", EXAMPLES / "paper_modes.lp"
ORDER_COUNT = 10
PASSES = 3
REPEATS = 3
BOARD_ENTITIES = 6
MEMORY_FILES = 40

# Time stamps keep rising, as in a real stream, so that clingo never meets the same terms again.
# The peaks come from /proc, since those of getrusage start at the parent's.
_MEMORY_PROBE = """
import os, sys
from pathlib import Path
from kinetab.rules import RuleLearner
from tools.bench.synthetic.planted_rules import generate_pump_facts
def read_peak_kb(process):
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0])
learner, solver = RuleLearner("filling/2"), 0
for index in range(10 * int(sys.argv[1])):
    learner.partial_fit(generate_pump_facts(index, 2000, first=2000 * index))
    solver = max(solver, *map(read_peak_kb, Path(f"/proc/self/task/{os.getpid()}/children").read_text().split()))
    if index + 1 in (int(sys.argv[1]), 10 * int(sys.argv[1])):
        learner.build_theory()
        print(read_peak_kb("self"), solver)
"""


def measure() -> Figures:
    clips = sorted((DATA / "caviar").glob("*.lp"))
    splits = load_splits(DATA / "caviar")
    theory = RuleLearner((), *EXTENDED_TASK).fit(clips)
    _plot_learning_curves(splits["fragment"])
    return {
        **_score_fixed_rules(clips),
        **_measure_accuracy(splits),
        **_measure_learning_speed(clips),
        **_measure_map_speed(theory, clips[18:24]),
        **_measure_board_cost(theory, clips[22]),
        **_measure_synthetic_domain(),
    }


def _score_fixed_rules(clips: list[Path]) -> Figures:
    scores = evaluate(Theory(DATA / "caviar_crisp.lp"), clips, inference="crisp")
    counts = {fluent.partition("/")[0]: scores_by_inference["crisp"] for fluent, scores_by_inference in scores.items()}
    return {f"fixed_{name}_tp_fp_fn": f"{each.tp} {each.fp} {each.fn}" for name, each in counts.items()}


def _measure_accuracy(splits: dict[str, SourceFolds]) -> Figures:
    figures: Figures = {}
    sizes = []
    rows = [
        ("paper", splits["fragment"], PAPER_TASK, 0),
        *((name, folds, EXTENDED_TASK, PASSES) for name, folds in splits.items()),
    ]
    for row, folds, files, passes in rows:
        experiment = CaviarExperiment(folds, *files)
        results = [experiment.run(name, Settings(), passes, ORDER_COUNT) for name in experiment.names]
        if row in ("fragment", "complete"):
            figures[f"{row}_compiled"] = " / ".join(f"{f1:.3f}" for f1 in experiment.score_compiled(results))
        for name, result in zip(experiment.names, results, strict=True):
            crisp = experiment.run(name, Settings(method="oled"), 0, ORDER_COUNT)
            figures |= {
                f"{row}_{name}": float(np.mean(result.f1["map"])),
                f"{row}_{name}_spread": float(np.std(result.f1["map"])),
                f"{row}_{name}_causal": float(np.mean(result.f1["causal"])),
                f"{row}_{name}_literals": result.literals,
                f"{row}_{name}_fold_tp_fp_fn": ", ".join(
                    f"{counts.tp} {counts.fp} {counts.fn}" for counts in result.by_fold
                ),
                f"{row}_{name}_oled": float(np.mean(crisp.f1["map"])),
                f"{row}_{name}_oled_spread": float(np.std(crisp.f1["map"])),
                f"{row}_{name}_oled_literals": crisp.literals,
            }
            sizes += [result.literals] * (files == EXTENDED_TASK)
    return {**figures, "literals": max(sizes)}


def _plot_learning_curves(folds: SourceFolds) -> None:
    curves = {
        name: cross_validate(partial(RuleLearner, (), *PAPER_TASK, settings=settings), folds, curve=True).curve
        for name, settings in (("WoLED", Settings()), ("OLED", Settings(method="oled")))
    }
    (ROOT / "build" / "bench").mkdir(parents=True, exist_ok=True)
    plot_curves(curves, ROOT / "build" / "bench" / "caviar.png")


def _measure_cpu_seconds(work: Callable[[], object], repeats: int = REPEATS) -> float:
    """Return the minimum CPU time of `work`, including the start and the run of the clingo process."""

    def get_cpu_seconds() -> float:
        stop_worker()
        return time.process_time() + os.times().children_user + os.times().children_system

    durations = []
    for _ in range(repeats):
        start = get_cpu_seconds()
        work()
        durations.append(get_cpu_seconds() - start)
    return min(durations)


def _measure_learning_speed(clips: list[Path]) -> Figures:
    def run_fixed_rules() -> None:
        for clip in clips:
            control = clingo.Control(["--warn=none"])
            control.load(str(clip))
            control.load(str(DATA / "caviar_crisp.lp"))
            control.ground([("base", [])])
            control.solve()

    peer = _measure_cpu_seconds(run_fixed_rules)
    paper, ours = (
        _measure_cpu_seconds(partial(lambda files: RuleLearner((), *files).fit(clips), each))
        for each in (PAPER_TASK, EXTENDED_TASK)
    )
    return {
        "clingo_fixed_rules_seconds": peer,
        "one_pass_seconds": ours,
        "one_pass_times_clingo": ours / peer,
        "one_pass_paper_seconds": paper,
        "one_pass_paper_times_clingo": paper / peer,
    }


def _measure_map_speed(theory: Theory, clips: list[Path]) -> Figures:
    """Both sides first ground the same background knowledge, so the ratio is given without that and with it."""
    files = [read_source(file) for file in clips]
    chain, solver = Reasoner(theory), Reasoner(theory, 10**8, solver=True)
    narratives = [chain.ground_narrative(file) for file in files]

    def decode() -> None:
        for narrative in narratives:
            for definition in theory.definitions:
                ChainSolver("map", StreamState()).solve_fluent(narrative, definition)

    def infer_atoms(reasoner: Reasoner) -> set[tuple[str, str]]:
        return {(file.name, fact) for file in files for fact in reasoner.infer(file, ["map"])[0].facts()}

    grounding, chain_seconds = (
        _measure_cpu_seconds(lambda: [chain.ground_narrative(file) for file in files]),
        _measure_cpu_seconds(decode),
    )
    # The solver's path grounds the background twice, since it must first learn the time points.
    solver_seconds = _measure_cpu_seconds(partial(infer_atoms, solver), 1) - 2 * grounding
    return {
        "map_seconds": chain_seconds,
        "map_clingo_seconds": solver_seconds,
        "map_speedup": solver_seconds / chain_seconds,
        "map_speedup_with_background": (solver_seconds + grounding) / (chain_seconds + grounding),
        "map_atoms_that_differ": len(infer_atoms(chain) ^ infer_atoms(solver)),
    }


def _measure_board_cost(theory: Theory, clip: Path) -> Figures:
    compiled = compile_rules(theory, BOARD_ENTITIES, rate=25)
    figures: Figures = {"image_bytes": len(compiled.model.data), "ram_bytes": compiled.model.ram_bytes}
    if problem := describe_missing_tools():
        return {**figures, "board": problem}
    cost = measure_cost(compiled.model, FactReplay(compiled, Reasoner(theory), read_source(clip)).rows)
    return {
        **figures,
        "instructions_a_frame": cost.mean_step_instructions,
        "worst_frame": cost.max_step_instructions,
        "heap_bytes": cost.heap_bytes,
    }


def _measure_synthetic_domain() -> Figures:
    theories = [
        RuleLearner("filling/2").fit([generate_pump_facts(100 * run + index) for index in range(6)])
        for run in range(ORDER_COUNT)
    ]
    probe = [sys.executable, "-c", _MEMORY_PROBE, str(MEMORY_FILES)]
    peaks = [int(each) for each in subprocess.run(probe, cwd=ROOT, capture_output=True, check=True).stdout.split()]
    return {
        "planted_recovered_of_10": sum(parse_rule_structure(str(theory)) == PLANTED_RULES for theory in theories),
        "memory_kb_learner_and_clingo": f"{peaks[0]} {peaks[1]}, then {peaks[2]} {peaks[3]}",
        "memory_ten_times_as_long": sum(peaks[2:]) / sum(peaks[:2]),
    }
