"""Scores of inferred fluents against the annotation: over time points, and over intervals."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules.clauses import InferenceKind
from kinetab.log import log_warning
from kinetab.metrics import DetectionCounts
from kinetab.progress import show_progress
from kinetab.rules.grounding.grounder import MAX_ATOMS
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.inference.theory import Theory, iterate_sources
from kinetab.rules.inference.timeline import InferenceResult
from kinetab.rules.learning.bias import parse_target
from kinetab.rules.syntax.atoms import HOLDS_AT_NAME, Predicate
from kinetab.rules.syntax.source import SourceLike, read_source

SECONDS_PER_HOUR = 3600


@dataclass(frozen=True)
class FluentCounts(DetectionCounts):
    """The counts of holdsAt atoms, and of maximal intervals.

    An annotated interval is found if the fluent is inferred anywhere in it. An inferred interval is invented if it
    overlaps no annotated one. Times are in the unit of the time points.
    """

    missed: int = 0
    invented: int = 0
    delays: tuple[int, ...] = field(default=(), repr=False)  # per found interval, from its start to its first hit
    duration: int = 0  # of the streams

    def __add__(self, other: DetectionCounts) -> FluentCounts:
        if not isinstance(other, FluentCounts):
            return NotImplemented
        points = super().__add__(other)
        intervals = self.missed + other.missed, self.invented + other.invented, self.delays + other.delays
        return FluentCounts(points.tp, points.fp, points.fn, *intervals, self.duration + other.duration)

    def get_event_scores(self, rate: float = 1) -> dict[str, float | None]:
        """Return the scores of the intervals, for `rate` time units per second. The delay is in seconds."""
        hours = self.duration / rate / SECONDS_PER_HOUR
        return {
            "found": len(self.delays),
            "missed": self.missed,
            "invented": self.invented,
            "false_alarms_per_hour": self.invented / hours if hours else None,
            "median_delay": statistics.median(self.delays) / rate if self.delays else None,
        }


type FluentScores = dict[str, dict[str, FluentCounts]]  # by fluent, such as "moving/2", then by kind of inference


def count_matches(result: InferenceResult, predicate: Predicate) -> FluentCounts:
    """Count the atoms and the intervals of one fluent predicate. The duration is left at zero."""
    timeline, no_times, counts = result.get_likely_timeline(), np.empty(0, np.int64), FluentCounts()
    for fluent in sorted(
        (fluent for fluent in timeline.keys() | result.annotation if fluent.predicate == predicate), key=str
    ):
        inferred, annotated = timeline.get(fluent, no_times), result.annotation.get(fluent, no_times)
        hits = np.intersect1d(inferred, annotated, assume_unique=True)
        true_intervals, inferred_intervals = result.find_intervals(annotated), result.find_intervals(inferred)
        # The first hit at or after the start of each interval.
        next_hits = np.append(hits, np.iinfo(np.int64).max)
        first_hits = next_hits[np.searchsorted(hits, true_intervals[:, 0])]
        is_found = first_hits <= true_intervals[:, 1]
        invented = np.count_nonzero(
            next_hits[np.searchsorted(hits, inferred_intervals[:, 0])] > inferred_intervals[:, 1]
        )
        delays = tuple((first_hits - true_intervals[:, 0])[is_found].tolist())
        counts += FluentCounts(
            len(hits),
            len(inferred) - len(hits),
            len(annotated) - len(hits),
            len(is_found) - len(delays),
            int(invented),
            delays,
        )
    return counts


def sum_scores(parts: Iterable[FluentScores]) -> FluentScores:
    scores: FluentScores = {}
    for part in parts:
        for fluent, counts_by_inference in part.items():
            totals = scores.setdefault(fluent, {})
            for inference, counts in counts_by_inference.items():
                totals[inference] = totals.get(inference, FluentCounts()) + counts
    return scores


def evaluate(
    theory: Theory,
    facts: SourceLike | Iterable[SourceLike],
    targets: Sequence[str] = (),
    inference: InferenceKind | None = None,
    max_atoms: int = MAX_ATOMS,
) -> FluentScores:
    """Score `theory` with `inference`; by default with both MAP and causal inference.

    `targets` defaults to the theory's fluents. With "map", causal scores are added only if the theory is causal.
    """
    return evaluate_folds(theory, [list(iterate_sources(facts))], targets, inference, max_atoms)[0]


def evaluate_folds(
    theory: Theory,
    folds: Sequence[Sequence[SourceLike]],
    targets: Sequence[str] = (),
    inference: InferenceKind | None = None,
    max_atoms: int = MAX_ATOMS,
    validate: bool = True,
) -> list[FluentScores]:
    """Score `theory` on each group of files. With `validate`, an undefined name is an error."""
    reasoner = Reasoner(theory, max_atoms)
    kinds: list[InferenceKind] = [inference or "map"]
    if reasoner.supports("causal") and (inference is None or (inference == "map" and not reasoner.find_future_read())):
        kinds.append("causal")
    sums: dict[tuple[int, Predicate, str], FluentCounts] = defaultdict(FluentCounts)
    durations = [0] * len(folds)
    derived = {predicate for predicate in theory.derived_results if predicate.wrapper == HOLDS_AT_NAME}
    with show_progress("evaluating", sum(map(len, folds))) as advance:
        for index, files in enumerate(folds):
            for file in files:
                for kind, result in zip(kinds, reasoner.infer(read_source(file), kinds), strict=True):
                    derived |= {fluent.predicate for fluent in result.holds}
                    for predicate in {fluent.predicate for fluent in (*result.holds, *result.annotation)}:
                        sums[index, predicate, kind] += count_matches(result, predicate)
                durations[index] += int(np.ptp(result.times)) + 1 if len(result.times) else 0
                advance(1)
    annotated = {fluent for (_, fluent, _), counts in sums.items() if counts.tp + counts.fn}
    # A plain clingo program names no fluents, so those that it ever derives are scored.
    default_fluents = (
        [*theory.fluents, *sorted(derived & annotated - set(theory.fluents))] if theory.rules else sorted(derived)
    )
    fluents = [parse_target(target) for target in targets] or default_fluents
    if validate:
        reasoner.name_checker.check_names()
        for fluent in (fluent for fluent in fluents if fluent not in annotated):
            if fluent not in (*theory.fluents, *derived):
                raise KinetabError(t"neither the rules nor the annotation have {fluent}; check {Parameter('targets')}")
            log_warning(f"the facts have no annotation of {fluent}")
    return [
        {
            str(fluent): {kind: sums[index, fluent, kind] + FluentCounts(duration=duration) for kind in kinds}
            for fluent in fluents
        }
        for index, duration in enumerate(durations)
    ]
