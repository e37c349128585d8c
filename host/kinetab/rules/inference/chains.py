"""Solves the chains of the ground fluents of one stratum, on the tables of a narrative."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import prefix_errors
from kinetab.learn.rules.clauses import (
    MAX_MARGIN,
    WEIGHT_SCALE,
    ChainLayout,
    ClauseSet,
    InferenceKind,
    PackedRows,
    decode_exclusive,
    pack_rows,
)
from kinetab.learn.rules.timers import HAPPENED_WITHIN, OWN_STATE, TimerLiteral
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.grounding.points import FluentPoints, find_instances, iterate_points
from kinetab.rules.inference.continuation import NO_BOUNDARY, StreamState
from kinetab.rules.inference.theory import FluentDefinition
from kinetab.rules.inference.timeline import Timeline, group_indices
from kinetab.rules.syntax.atoms import INITIALLY, TIME, Atom, FluentTerm, Predicate, TimerTerm

MIN_PROBABILITY = 0.0005


@dataclass
class ChainSolver:
    """Collects the results of one kind of inference on one file."""

    inference: InferenceKind
    previous: StreamState
    holds: Timeline = field(default_factory=dict)
    probabilities: dict[FluentTerm, NDArray[np.float64]] = field(default_factory=dict)
    margins: dict[FluentTerm, float] = field(default_factory=dict)  # at the last time point

    def solve_fluent(self, narrative: Narrative, definition: FluentDefinition) -> None:
        clauses = _extract_own_state(definition)
        for points in iterate_points(narrative, definition.pattern, len(definition.atoms), by_instance=True):
            layout = self._build_layout(points)
            values = clauses.decode(_evaluate_rows(points, definition), layout, self.inference)
            self._add_values(points, values, values if self.inference == "probability" else values > 0)
            self._add_margins(points, values, -round(clauses.inertia * WEIGHT_SCALE))

    def solve_exclusive(self, narrative: Narrative, definitions: Sequence[FluentDefinition], inertia: float) -> None:
        """Solve one chain per tuple of entities, whose states are the fluents of `definitions` and "none"."""
        patterns = [definition.pattern for definition in definitions]
        instances = np.unique(np.concatenate([find_instances(narrative, pattern) for pattern in patterns]), axis=0)
        column_count = 8 * len(definitions) + max(len(definition.atoms) for definition in definitions)
        for first_points in iterate_points(narrative, patterns[0], column_count, by_instance=True, instances=instances):
            members = [first_points.with_pattern(pattern) for pattern in patterns]
            gains = []
            for points, definition in zip(members, definitions, strict=True):
                layout = self._build_layout(points)
                gains.append(definition.clauses.compute_chain_gains(_evaluate_rows(points, definition), layout))
            values = decode_exclusive(np.column_stack(gains), layout, inertia, self.inference)
            is_best = (values > 0) & (values.argmax(axis=1)[:, None] == np.arange(len(members)))
            for points, column, holds in zip(members, values.T, is_best.T, strict=True):
                self._add_values(points, column, column if self.inference == "probability" else holds)
                self._add_margins(points, column, -MAX_MARGIN)

    def _build_layout(self, points: FluentPoints) -> ChainLayout:
        """A run starts from not holding, from an `initially` fact, or from the state at the end of the last file."""
        times, pattern = points.times, points.pattern
        is_first = np.diff(points.instance_indices, prepend=-1) != 0
        is_reset = points.is_run_start | (times <= self.previous.boundary)
        if self.previous.boundary == NO_BOUNDARY:
            initial = Atom(Predicate(pattern.name, len(pattern.terms), INITIALLY), pattern.terms)
            holds = points.evaluate_atoms([initial])[:, 0] & (points.time_indices == 0)
        else:
            holds = points.evaluate_atoms([Atom(pattern.predicate, (*pattern.terms, TIME))])[:, 0]
        margins = np.where(holds, MAX_MARGIN, -MAX_MARGIN).astype(np.int32)
        for index in np.flatnonzero(times == self.previous.boundary):
            margins[index] = self.previous.margins.get(
                points.get_fluent(points.instance_indices[index]), margins[index]
            )
        return ChainLayout(times, is_first, is_reset, margins)

    def _add_values(self, points: FluentPoints, values: NDArray[Any], probabilities: NDArray[Any]) -> None:
        indices = np.flatnonzero((probabilities >= MIN_PROBABILITY) & (points.times > self.previous.boundary))
        for group in group_indices(points.instance_indices[indices]):
            fluent = points.get_fluent(points.instance_indices[indices[group[0]]])
            self.holds[fluent] = points.narrative.times[points.time_indices[indices[group]]]
            if self.inference == "probability":
                self.probabilities[fluent] = values[indices[group]].astype(float)

    def _add_margins(self, points: FluentPoints, margins: NDArray[Any], min_margin: float) -> None:
        """Keep the final margins above `min_margin`. A lower one cannot affect any later result."""
        if self.inference in ("causal", "crisp"):
            for index in np.flatnonzero(
                (points.time_indices == len(points.narrative.times) - 1) & (margins > min_margin)
            ):
                self.margins[points.get_fluent(points.instance_indices[index])] = float(margins[index])


def _evaluate_rows(points: FluentPoints, definition: FluentDefinition) -> PackedRows:
    with prefix_errors(definition.rules[0].location if definition.rules else str(definition.pattern)):
        return pack_rows(points.evaluate_atoms(definition.atoms))


def _extract_own_state(definition: FluentDefinition) -> ClauseSet:
    """Return the clauses, with each literal on the head's own ground fluent converted to an OWN_STATE timer."""
    clauses = []
    for clause, rule in zip(definition.clauses.clauses, definition.rules, strict=True):
        body, timers = list(clause.body), []
        for literal, (atom, negated) in zip(clause.body, rule.body, strict=False):
            if rule.is_own_state(atom):
                time = atom.terms[-1]
                body.remove(literal)
                timers.append(
                    TimerLiteral(
                        OWN_STATE, *(time if isinstance(time, TimerTerm) else (HAPPENED_WITHIN, 1, 1)), negated
                    )
                )
        clauses.append(replace(clause, body=tuple(body), timers=tuple(timers)))
    return replace(definition.clauses, clauses=tuple(clauses))
