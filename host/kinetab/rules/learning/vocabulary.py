"""Converts facts into episodes: the truth of every atom that the modes allow, at every point of every ground fluent."""

import difflib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError
from kinetab.learn.rules import Episode
from kinetab.learn.rules.timers import AtomKind
from kinetab.rules.grounding.grounder import GroundingProgram, ground_facts, make_input_bridge
from kinetab.rules.grounding.name_check import UndefinedNameChecker
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.grounding.points import FluentPoints, check_point_count, iterate_points
from kinetab.rules.inference.theory import Theory, make_domain_bridge
from kinetab.rules.learning.bias import LanguageBias, LearningTarget, derive_linked_modes
from kinetab.rules.learning.fact_statistics import MAX_ATOMS_PER_FLUENT
from kinetab.rules.syntax.atoms import (
    ANY,
    HAPPENS_AT_NAME,
    TIME,
    TIME_POINTS,
    Atom,
    Constant,
    HeadVariable,
    Predicate,
    Term,
    ThresholdTerm,
)
from kinetab.rules.syntax.modes import CONSTANT, INPUT_VARIABLE, THRESHOLD, ModeArgument, ModeDeclaration, parse_modes
from kinetab.rules.syntax.source import Source


@dataclass
class VocabularyState:
    """What the facts so far contained. Atoms are only appended, so their indices are stable."""

    atoms: list[list[Atom]]  # per target
    allowed_literals: list[list[int]]  # per target, the literals that new rules may use
    positive_counts: list[int]
    matched_modes: list[str] = field(default_factory=list)
    fact_predicates: list[Predicate] = field(default_factory=list)
    annotation_count: int = 0
    file_count: int = 0


class Vocabulary:
    def __init__(
        self, bias: LanguageBias, theory: Theory, max_atoms: int, state: VocabularyState | None = None
    ) -> None:
        self.bias, self.theory, self._max_atoms = bias, theory, max_atoms
        self.given_definitions = [theory.build_definition(target.pattern) for target in bias.targets]
        atoms = [list(definition.atoms) for definition in self.given_definitions]
        self.state = state or VocabularyState(atoms, [[] for _ in atoms], [0] * len(atoms))
        self.modes = parse_modes(bias.modes)
        self._thresholds = {mode: bias.thresholds.get(str(mode), []) for mode in self.modes.bodies}
        self.support = list(bias.support)
        for mode, origin, rule in derive_linked_modes(self.modes):
            self._thresholds |= dict.fromkeys((mode, replace(mode, negated=True)), self._thresholds[origin])
            self.support.append(rule)
        self._fluents = list(dict.fromkeys(target.pattern.predicate for target in bias.targets))
        theory.reject_direct_definitions(self._fluents)
        self._requested_predicates = {mode.predicate for mode in self._thresholds}
        self._requested_predicates |= {atom.predicate for target_atoms in atoms for atom in target_atoms}
        self._build_program()
        self._expanded: set[tuple[ModeDeclaration, tuple[Constant, ...]]] = set()

    def _build_program(self) -> None:
        theory, location = self.theory, self.bias.modes.name
        # While learning, a rule over another fluent reads that fluent's annotation.
        read_predicates = self._requested_predicates | theory.analysis.find_reachable(theory.result_roots)
        lower_fluents = [
            fluent for fluent in dict.fromkeys([*self._fluents, *theory.fluents]) if fluent in read_predicates
        ]
        supported = Theory(Source("\n".join(self.support), location))
        program = [
            *theory.program,
            *supported.program,
            *(make_input_bridge(fluent, location) for fluent in lower_fluents),
        ]
        safety_statements = theory.make_safety_statements()
        self.name_checker = UndefinedNameChecker(
            [*program, *safety_statements], lower_fluents, theory.scope, self._max_atoms
        )
        program += [
            make_domain_bridge(fluent)
            for fluent in self._fluents
            if theory.declares_domain(fluent) or supported.declares_domain(fluent)
        ]
        program += [*theory.make_domain_statements(), *theory.make_residual_statements()]
        self._program = GroundingProgram(
            program, theory.scope, [*safety_statements, *self.modes.make_time_statements()]
        )

    def get_allowed_literals(self, target: int) -> NDArray[np.bool_]:
        return np.isin(np.arange(2 * len(self.state.atoms[target])), self.state.allowed_literals[target])

    def get_atom_kinds(self, target: int) -> NDArray[np.int64]:
        return np.array([self._classify_atom(atom) for atom in self.state.atoms[target]], np.int64)

    def _classify_atom(self, atom: Atom) -> AtomKind:
        if atom.predicate == TIME_POINTS:
            return AtomKind.CLOCK
        if atom.terms[-1:] != (TIME,) or TIME in atom.terms[:-1]:
            return AtomKind.STATIC
        if any(isinstance(term, ThresholdTerm) for term in atom.terms):
            return AtomKind.THRESHOLD
        return AtomKind.EVENT if atom.predicate.wrapper == HAPPENS_AT_NAME else AtomKind.STATE

    def read_facts(self, facts: Source) -> Narrative:
        """Ground a file, and add the atoms that its constants make possible."""
        narrative = ground_facts(facts, self._program, self._requested_predicates, self._max_atoms)
        self.name_checker.add_narrative(narrative)
        if self.modes.max_duration > 1 and (np.diff(narrative.times) != 1).any():
            raise KinetabError(
                f"{facts.name}: learning timers needs consecutive time points; list them with time/1, or "
                "declare timers(1) in the modes"
            )
        self._extend_vocabulary(narrative)
        check_point_count(narrative, [target.pattern for target in self.bias.targets])
        return narrative

    def iterate_episodes(self, narrative: Narrative, target: int) -> Iterator[Episode]:
        """Yield one episode per interval in which a ground fluent of the target with this index can hold."""
        pattern, atoms = self.bias.targets[target].pattern, self.state.atoms[target]
        self.state.annotation_count += len(narrative.get_annotation(pattern.predicate))
        for points in iterate_points(narrative, pattern, len(atoms)):
            holds = points.get_annotation()
            self.state.positive_counts[target] += int(holds.sum())
            yield from _split_episodes(points, atoms, holds)

    def iterate_joint_episodes(self, narrative: Narrative, targets: Sequence[int]) -> Iterator[Episode]:
        """Yield the episodes of targets that share their atoms and entities, with a column of `holds` for each."""
        patterns, atoms = [self.bias.targets[target].pattern for target in targets], self.state.atoms[targets[0]]
        for points in iterate_points(narrative, patterns[0], len(atoms)):
            holds = np.column_stack([points.with_pattern(pattern).get_annotation() for pattern in patterns])
            yield from _split_episodes(points, atoms, holds)

    def group_similar_targets(self) -> list[list[int]]:
        """Return the indices of targets that could share a chain: same entities and atoms, and no rules of the user."""
        groups: dict[object, list[int]] = {}
        for index, (pattern, types) in enumerate((target.pattern, target.types) for target in self.bias.targets):
            entity_types = tuple(types[variable] for variable in pattern.variable_indices) if types else ()
            is_read = pattern.predicate in self._requested_predicates
            if not (self.given_definitions[index].rules or is_read or self.theory.declares_domain(pattern.predicate)):
                groups.setdefault((len(pattern.terms), pattern.variable_indices, entity_types), []).append(index)
        has_lower_fluents = not self._requested_predicates.isdisjoint(self._fluents)
        return [] if has_lower_fluents else [indices for indices in groups.values() if len(indices) > 1]

    def check_modes(self) -> None:
        known_names = {predicate.name for predicate in self.state.fact_predicates}
        known_names |= {statement.text.split("(")[0] for statement in self.theory.program}
        for mode in self.modes.bodies:
            name = mode.predicate.name
            if str(mode) not in self.state.matched_modes and name not in self.name_checker.optional_names:
                nearest = [known for known in difflib.get_close_matches(name, sorted(known_names), 1) if known != name]
                remedy = f"did you mean {nearest[0]}?" if nearest else "check its arguments and the background"
                raise KinetabError(
                    f"{mode.location}: the mode {mode} matches no fact; {remedy} "
                    f"(If it may be absent, add: #defined {mode.predicate}.)"
                )

    def _extend_vocabulary(self, narrative: Narrative) -> None:
        state = self.state
        state.file_count += 1
        events = [predicate for predicate in narrative.tables if predicate.wrapper == HAPPENS_AT_NAME]
        state.fact_predicates = sorted({*state.fact_predicates, *narrative.fact_predicates, *events})
        for mode, thresholds in self._thresholds.items():
            table = narrative.get_table(mode.predicate)
            for column, argument in enumerate(mode.arguments):
                if not isinstance(argument, ModeArgument):
                    table = table[table[:, column] == narrative.encode(argument)]
            if len(table) and mode.location and str(mode) not in state.matched_modes:
                state.matched_modes.append(str(mode))
            columns = [column for column, _ in mode.find_arguments(CONSTANT)]
            rows = np.unique(table[:, columns], axis=0).tolist() if columns else [[]]
            for constants in sorted((tuple(map(narrative.decode, row)) for row in rows), key=_make_sort_key):
                if (mode, constants) not in self._expanded:
                    self._expanded.add((mode, constants))
                    self._add_mode_atoms(mode, constants, thresholds)

    def _add_mode_atoms(
        self, mode: ModeDeclaration, constants: tuple[Constant, ...], thresholds: Sequence[int]
    ) -> None:
        for index, target in enumerate(self.bias.targets):
            if mode.predicate in self._fluents[self._fluents.index(target.pattern.predicate) :]:
                continue  # a fluent may depend only on targets named before it
            atoms, allowed = self.state.atoms[index], self.state.allowed_literals[index]
            for atom in self._instantiate_mode(mode, constants, thresholds, target):
                if atom not in atoms:
                    atoms.append(atom)
                if (literal := 2 * atoms.index(atom) + mode.negated) not in allowed:
                    allowed.append(literal)
                if len(atoms) > MAX_ATOMS_PER_FLUENT:
                    raise KinetabError(
                        f"{mode.location or self.bias.modes.name}: with {mode}, {target.pattern} has more than "
                        f"{MAX_ATOMS_PER_FLUENT} possible conditions; use fewer modes, or ~type for a number "
                        "with many values"
                    )

    def _instantiate_mode(
        self, mode: ModeDeclaration, constants: tuple[Constant, ...], thresholds: Sequence[int], target: LearningTarget
    ) -> Iterator[Atom]:
        remaining = iter(constants)
        choices: list[Sequence[Term]] = []
        for argument in mode.arguments:
            if not isinstance(argument, ModeArgument):
                choices.append([argument])
            elif argument == (INPUT_VARIABLE, self.modes.time_type):
                choices.append([TIME])
            elif argument.kind == INPUT_VARIABLE:
                indices = [index for index in target.pattern.variable_indices if target.types[index] == argument.type]
                choices.append([HeadVariable(index) for index in indices])
            elif argument.kind == THRESHOLD:
                sides = () if mode.negated else (False, True)
                choices.append([ThresholdTerm(threshold, above) for threshold in thresholds for above in sides])
            else:
                choices.append([next(remaining) if argument.kind == CONSTANT else ANY])
        for terms in product(*choices):
            indices = [term.index for term in terms if isinstance(term, HeadVariable) and term.index >= 0]
            is_ordered = mode.predicate.name not in self.modes.symmetric or indices == sorted(indices)
            if len(set(indices)) == len(indices) and is_ordered:
                yield Atom(mode.predicate, terms)


def _split_episodes(points: FluentPoints, atoms: Sequence[Atom], holds: NDArray[np.bool_]) -> Iterator[Episode]:
    truth = points.evaluate_atoms(atoms)
    return (Episode(truth[run], holds[run]) for run in points.runs)


def _make_sort_key(constants: tuple[Constant, ...]) -> list[tuple[bool, Constant]]:
    return [(isinstance(constant, str), constant) for constant in constants]
