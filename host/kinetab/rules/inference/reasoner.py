"""Infers which fluents hold at which time points, from a theory and files of facts."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import get_args

import numpy as np

from kinetab.errors import KinetabError, Parameter, require_known
from kinetab.learn.rules.clauses import HARD, InferenceKind
from kinetab.rules.grounding.grounder import MAX_ATOMS, GroundingProgram, ground_facts, split_facts
from kinetab.rules.grounding.name_check import UndefinedNameChecker
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.grounding.points import check_point_count
from kinetab.rules.inference.asp_encoding import encode_theory
from kinetab.rules.inference.chains import ChainSolver
from kinetab.rules.inference.continuation import (
    NO_BOUNDARY,
    StreamState,
    build_stream_state,
    compute_horizon,
    guard_statements,
)
from kinetab.rules.inference.strata import compute_strata
from kinetab.rules.inference.theory import FluentDefinition, Theory, iterate_sources
from kinetab.rules.inference.timeline import InferenceResult, Timeline, build_timeline
from kinetab.rules.syntax.analysis import ProgramAnalysis
from kinetab.rules.syntax.atoms import (
    DOMAIN,
    HAPPENS_AT_NAME,
    HOLDS_AT_NAME,
    INITIALLY,
    PRESENCE,
    FluentTerm,
    Predicate,
)
from kinetab.rules.syntax.source import Source, SourceLike, Statement, read_source

PLAIN_RESULT = "holds"  # a plain clingo program may derive this instead of holdsAt


class Reasoner:
    """Applies a theory to files of facts.

    With `solver`, clingo's optimiser is used for every theory. With `continuous`, the files are one stream.
    """

    def __init__(
        self, theory: Theory, max_atoms: int = MAX_ATOMS, solver: bool = False, continuous: bool = False
    ) -> None:
        self.theory, self._max_atoms = theory, max_atoms
        self._strata = None if solver else compute_strata(theory)
        self._has_weights = any(rule.weight != HARD for rule in theory.rules)
        background = list(theory.program)
        is_plain_program = any(
            statement.defines(name) for statement in background for name in (PLAIN_RESULT, HOLDS_AT_NAME, DOMAIN)
        )
        if not (theory.rules or theory.derived_results or is_plain_program):
            raise KinetabError(f"{theory.source.name} has no initiatedAt rule; is it the rule file?")
        if self._strata is None and theory.chains:
            raise KinetabError(
                f"{theory.source.name}: exclusive fluents cannot be used in a theory with a cycle or a "
                "constraint on its fluents"
            )
        safety_statements = theory.make_safety_statements()
        self.name_checker = UndefinedNameChecker(
            [*background, *safety_statements], theory.fluents, theory.scope, max_atoms
        )
        self.requested_predicates = {literal.atom.predicate for rule in theory.rules for literal in rule.body}
        self.state, self._horizon = StreamState(), None
        if not theory.rules:
            background.append(Statement(f"{HOLDS_AT_NAME}(F,T) :- {PLAIN_RESULT}(F,T).", theory.source.name))
        if continuous:
            self.check_causality()
            self._horizon = compute_horizon(theory.analysis, theory.result_roots)
            self.requested_predicates |= {
                used for predicates in theory.analysis.dependencies.values() for used in predicates
            }
            background = guard_statements(background, theory.analysis)
        self._background = background
        if self._strata is None:
            statements = [statement for statement in background if not statement.text.startswith((":-", ":~"))]
        else:
            statements = [*background, *theory.make_domain_statements(), *theory.make_residual_statements()]
        self.program = GroundingProgram(statements, theory.scope, safety_statements)

    def find_future_read(self, embedded_statements: Sequence[Statement] = ()) -> str | None:
        """Describe a condition that can read the future, if the theory or `embedded_statements` have one."""
        theory, analysis = self.theory, self.theory.analysis
        if embedded_statements:
            analysis = ProgramAnalysis(
                [*theory.program, *theory.make_safety_statements(), *embedded_statements], theory.scope
            )
        time_ranges = analysis.list_time_ranges(theory.result_roots)
        return next(
            (f"{span.location}: {span.text} can read the future" for span in time_ranges if span.latest > 0), None
        )

    def check_causality(self, embedded_statements: Sequence[Statement] = ()) -> None:
        if cause := self.find_future_read(embedded_statements):
            raise KinetabError(
                t"{cause}, which causal inference and boards cannot do; read only the time of the head or earlier, "
                t"or use {Parameter('inference', 'map')} on whole files"
            )

    def supports(self, inference: InferenceKind) -> bool:
        return self._strata is not None or inference in ("map", "crisp") or not self._has_weights

    def ground_narrative(
        self, facts: Source, timeline: Timeline | None = None, program: GroundingProgram | None = None
    ) -> Narrative:
        """Ground `facts` with the background knowledge and with the fluents in `timeline`."""
        inferred = InferenceResult("", np.empty(0, np.int64), timeline or {}, {}).facts()
        extra_facts = " ".join([self.state.facts, *inferred])
        narrative = ground_facts(
            facts, program or self.program, self.requested_predicates, self._max_atoms, extra_facts
        )
        self.name_checker.add_narrative(narrative)
        return narrative

    def infer(self, facts: Source, inferences: Sequence[InferenceKind]) -> list[InferenceResult]:
        """Return one result per item of `inferences`. They share a grounding where the theory allows it."""
        embedded_statements = split_facts(facts)[1]
        self.theory.check_embedded_statements(embedded_statements)
        for inference in inferences:
            self._check_inference(inference, embedded_statements)
        narrative = self.ground_narrative(facts)
        self.theory.check_narrative(narrative)
        if self._horizon is not None:
            first_time = (
                narrative.times[-1] if narrative.first_time is None and len(narrative.times) else narrative.first_time
            )
            if first_time is None or first_time <= self.state.boundary or not len(narrative.times):
                raise KinetabError(
                    t"{facts.name}: with {Parameter('continuous')}, a file needs time points that follow "
                    t"those of the previous file"
                )
        definitions = self._list_definitions(narrative)
        check_point_count(narrative, [definition.pattern for definition in definitions])
        if self._strata is None:
            return [self._infer_with_solver(facts, narrative, definitions, inference) for inference in inferences]
        return [self._infer_strata(facts, narrative, definitions, inference) for inference in inferences]

    def _check_inference(self, inference: InferenceKind, embedded_statements: Sequence[Statement]) -> None:
        require_known("inference", inference, get_args(InferenceKind))
        if not self.supports(inference):
            raise KinetabError(
                f"{self.theory.source.name}: {inference} inference needs fluents that depend only on their own state "
                "and on lower fluents, with no constraint on them; use map or crisp"
            )
        if inference == "causal" or self._horizon is not None:
            self.check_causality(embedded_statements)
        if self._horizon is not None:
            if self._has_weights and inference in ("map", "probability"):
                raise KinetabError(
                    t"{Parameter('inference', inference)} needs the whole stream; with "
                    t"{Parameter('continuous')}, use causal or crisp"
                )
            for statement in (statement for statement in embedded_statements if ":" in statement.text):
                raise KinetabError(
                    t"{statement.location}: with {Parameter('continuous')}, rules belong in the background knowledge"
                )

    def _list_definitions(self, narrative: Narrative) -> list[FluentDefinition]:
        """Return the theory's definitions, and one for each initial or carried fluent that no initiation matches."""
        theory, ground_fluents = self.theory, list(self.state.margins)
        for predicate, table in narrative.tables.items():
            if predicate.wrapper == INITIALLY:
                ground_fluents += [
                    FluentTerm(predicate.name, tuple(map(narrative.decode, row))) for row in table.tolist()
                ]
        definitions = list(theory.definitions)
        is_read_by_rules = Predicate(INITIALLY, 1) in theory.analysis.find_reachable(theory.result_roots)
        for fluent in dict.fromkeys(ground_fluents):
            if fluent.predicate not in theory.fluents:
                if theory.rules and not is_read_by_rules:
                    raise KinetabError(
                        f"{narrative.name}: {INITIALLY}({fluent}) names a fluent that no rule initiates or terminates"
                    )
            elif not any(definition.pattern.matches(fluent) for definition in theory.definitions):
                definitions.append(theory.build_definition(fluent))
        return definitions

    def _infer_strata(
        self, facts: Source, narrative: Narrative, definitions: Sequence[FluentDefinition], inference: InferenceKind
    ) -> InferenceResult:
        theory = self.theory
        # Without weights there is only one path, and causal inference leaves the margins that a next file needs.
        solver = ChainSolver("causal" if inference == "map" and not self._has_weights else inference, self.state)
        result = InferenceResult(facts.name, narrative.times, solver.holds, {}, solver.probabilities)
        for depth, stratum in enumerate(self._strata or ()):
            if depth:
                narrative = self.ground_narrative(facts, result.get_likely_timeline())
                check_point_count(narrative, [definition.pattern for definition in definitions])
            pending = [definition for definition in definitions if definition.pattern.predicate in stratum]
            while pending:
                chain = () if inference == "crisp" else theory.get_chain(pending[0].pattern.predicate)
                if chain:
                    members = [definition for definition in pending if definition.pattern.predicate in chain]
                    solver.solve_exclusive(narrative, members, theory.chains[chain])
                    pending = [definition for definition in pending if definition.pattern.predicate not in chain]
                else:
                    solver.solve_fluent(narrative, pending.pop(0))
        if theory.rules and (theory.derived_results or self._horizon is not None):
            narrative = self.ground_narrative(facts, result.get_likely_timeline())
        return self._complete_result(result, narrative, solver.margins)

    def _infer_with_solver(
        self, facts: Source, narrative: Narrative, definitions: Sequence[FluentDefinition], inference: InferenceKind
    ) -> InferenceResult:
        times = narrative.times[narrative.times >= self.state.boundary].tolist()
        is_first_file = self.state.boundary == NO_BOUNDARY
        encoding = encode_theory(
            self.theory, definitions, times, PRESENCE in narrative.tables, inference == "crisp", is_first_file
        )
        program = GroundingProgram(
            [*self._background, *encoding], self.theory.scope, self.theory.make_safety_statements()
        )
        narrative = self.ground_narrative(facts, program=program)
        holds = self._read_timeline(narrative, self.theory.fluents)
        margins = {fluent: 1.0 for fluent, holding_times in holds.items() if holding_times[-1] == times[-1]}
        return self._complete_result(InferenceResult(facts.name, narrative.times, holds, {}), narrative, margins)

    def _complete_result(
        self, result: InferenceResult, narrative: Narrative, margins: dict[FluentTerm, float]
    ) -> InferenceResult:
        """Add the annotation, the statically determined fluents and the events, and advance a continuous stream."""
        theory, derived = self.theory, self.theory.derived_results
        if not theory.rules:
            derived = [
                *derived,
                *(
                    predicate
                    for predicate in narrative.tables
                    if predicate.wrapper == HOLDS_AT_NAME and predicate not in theory.inputs
                ),
            ]
        result = replace(
            result,
            times=narrative.times[narrative.times > self.state.boundary],
            holds=result.holds
            | self._read_timeline(
                narrative, [predicate for predicate in derived if predicate.wrapper == HOLDS_AT_NAME]
            ),
            events=self._read_timeline(
                narrative, [predicate for predicate in derived if predicate.wrapper == HAPPENS_AT_NAME]
            ),
            annotation=build_timeline(narrative, narrative.annotation),
        )
        if self._horizon is not None:
            self.state = build_stream_state(narrative, self.program.analysis, self._horizon, margins, theory.fluents)
        return result

    def _read_timeline(self, narrative: Narrative, predicates: Sequence[Predicate]) -> Timeline:
        tables = {predicate: narrative.get_table(predicate) for predicate in predicates}
        return build_timeline(
            narrative, {predicate: table[table[:, -1] > self.state.boundary] for predicate, table in tables.items()}
        )


def iterate_results(
    theory: Theory,
    facts: SourceLike | Iterable[SourceLike],
    inference: InferenceKind | None = None,
    max_atoms: int = MAX_ATOMS,
    continuous: bool = False,
) -> Iterator[InferenceResult]:
    """Like `infer`, but yield each result before the next file is read. Undefined names raise after the last."""
    reasoner = Reasoner(theory, max_atoms, continuous=continuous)
    for source in iterate_sources(facts):
        yield from reasoner.infer(read_source(source), [inference or ("causal" if continuous else "map")])
    reasoner.name_checker.check_names()


def infer(
    theory: Theory,
    facts: SourceLike | Iterable[SourceLike],
    inference: InferenceKind | None = None,
    max_atoms: int = MAX_ATOMS,
    continuous: bool = False,
) -> list[InferenceResult]:
    """Return one result per file, by default from MAP inference.

    Each file is a separate sequence, unless `continuous` makes them one stream. The default is then causal inference.
    """
    return list(iterate_results(theory, facts, inference, max_atoms, continuous))
