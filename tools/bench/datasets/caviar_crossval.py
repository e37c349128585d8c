"""Cross-validation on CAVIAR over many orders of the stream. Each sequence is grounded once."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from kinetab.learn.rules import ClauseSet, Episode, Settings, create_learner, generate_permutations
from kinetab.learn.rules.clauses import InferenceKind
from kinetab.metrics import DetectionCounts
from kinetab.rules import RuleLearner, Source, Theory, compile_rules
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.evaluation.scores import FluentCounts, count_matches
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.learning.writer import format_theory
from tools.bench.datasets.caviar import SourceFolds

INFERENCES: tuple[InferenceKind, ...] = ("map", "causal")


@dataclass(frozen=True)
class CaviarResult:
    f1: dict[str, list[float]]  # by kind of inference, one value per order
    literals: float
    theories: list[ClauseSet]  # one per fold, in the first order
    by_fold: list[DetectionCounts]  # MAP, in the first order


class CaviarExperiment:
    """Thresholds and presence come from the example files, not from the data, so no fold learns them from another."""

    def __init__(self, folds: SourceFolds, background: Path, modes: Path) -> None:
        learner = RuleLearner((), background, modes).prepare([source for fold in folds for source in fold])
        self._vocabulary = vocabulary = learner.vocabulary
        self._sources = folds
        target_indices = range(len(learner.targets))
        grounded = [
            [
                [list(vocabulary.iterate_episodes(narrative, index)) for index in target_indices]
                for narrative in map(vocabulary.read_facts, fold)
            ]
            for fold in folds
        ]
        self.names = [target.name for target in learner.targets]
        self._allowed = [vocabulary.get_allowed_literals(index) for index in range(len(self.names))]
        self._folds = [
            [
                [[_pad_atoms(episode, len(allowed) // 2) for episode in sequence[index]] for sequence in fold]
                for fold in grounded
            ]
            for index, allowed in enumerate(self._allowed)
        ]
        # Annotation where the pair is not tracked is in no episode, and is missed by any theory.
        self._annotated = [
            [sum(source.text.count(f"holdsAt({name}(") for source in fold) for fold in folds] for name in self.names
        ]

    def run(self, name: str, settings: Settings, passes: int, orders: int) -> CaviarResult:
        target = self.names.index(name)
        folds, literal_counts, theories = self._folds[target], [], []
        counts: dict[str, list[list[DetectionCounts]]] = {
            inference: [[] for _ in range(orders)] for inference in INFERENCES
        }
        for order in range(orders):
            for fold_index, test in enumerate(folds):
                train = [sequence for index, fold in enumerate(folds) if index != fold_index for sequence in fold]
                first, *later = generate_permutations(len(train), 1 + passes, order * len(folds) + fold_index)
                learner = create_learner(replace(settings, seed=order))
                learner.partial_fit((episode for index in first for episode in train[index]), self._allowed[target])
                final_learner = learner.finalise()
                for permutation in later:
                    final_learner.refine_weights(episode for index in permutation for episode in train[index])
                theory = final_learner.get_clauses()
                theories += [theory] * (order == 0)
                literal_counts.append(theory.literal_count)
                for inference in INFERENCES:
                    episodes = [episode for sequence in test for episode in sequence]
                    counts[inference][order].append(
                        _count_matches(theory, episodes, inference, self._annotated[target][fold_index])
                    )
        f1 = {
            inference: [sum(fold_counts, DetectionCounts()).f1 for fold_counts in counts[inference]]
            for inference in INFERENCES
        }
        return CaviarResult(
            {str(inference): values for inference, values in f1.items()},
            float(np.mean(literal_counts)),
            theories,
            counts["map"][0],
        )

    def score_compiled(self, results: Sequence[CaviarResult]) -> list[float]:
        """Return each fluent's F1 when the theories of the first order are compiled and run on their held-out folds."""
        totals = [FluentCounts() for _ in results]
        for fold_index, sources in enumerate(self._sources):
            text = format_theory(self._vocabulary, [result.theories[fold_index] for result in results], [])
            theory = Theory(Source(text), self._vocabulary.theory.background)
            compiled, reasoner = compile_rules(theory, entities=2), Reasoner(theory)
            for source in sources:
                result = FactReplay(compiled, reasoner, source).run_model()
                for index, target in enumerate(self._vocabulary.bias.targets):
                    totals[index] += count_matches(result, target.pattern.predicate)
        return [counts.f1 for counts in totals]


def _pad_atoms(episode: Episode, atoms: int) -> Episode:
    return episode._replace(truth=np.pad(episode.truth, ((0, 0), (0, atoms - episode.truth.shape[1]))))


def _count_matches(
    theory: ClauseSet, episodes: Sequence[Episode], inference: InferenceKind, annotated: int
) -> DetectionCounts:
    inferred = [theory.infer(episode.truth, inference).astype(bool) for episode in episodes]
    correct_count = sum(int((states & episode.holds).sum()) for states, episode in zip(inferred, episodes, strict=True))
    return DetectionCounts(
        correct_count, sum(int(states.sum()) for states in inferred) - correct_count, annotated - correct_count
    )
