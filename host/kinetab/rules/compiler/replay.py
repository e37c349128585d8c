"""Replays a file of facts to compiled rules, on the host runtime or on a board, as an application would."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from numpy.typing import NDArray

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules.timers import TimerLiteral
from kinetab.rules.compiler.layout import PRESENT
from kinetab.rules.compiler.theory_compiler import CompiledRules, compile_rules
from kinetab.rules.grounding.grounder import MAX_ATOMS
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.grounding.points import FluentPoints, find_instances, find_presence_intervals, find_runs
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.inference.theory import Theory
from kinetab.rules.inference.timeline import InferenceResult, Timeline, build_timeline
from kinetab.rules.syntax.atoms import DOMAIN, INITIALLY, Constant, FluentTerm, HeadVariable, make_general_fluent
from kinetab.rules.syntax.source import Source, SourceLike, Statement, read_source
from kinetab.streaming.events import EventRecord
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime.layout import BEGIN, END
lazy from kinetab.link import connect

type ModelRunner = Callable[[list[NDArray[np.int16]]], Iterable[EventRecord]]


@dataclass(frozen=True)
class PresenceInterval:
    entity: int
    entity_slot: int
    first: int
    end: int


class FactReplay:
    """`rows` holds the model's input blocks, one per time point."""

    def __init__(self, compiled: CompiledRules, reasoner: Reasoner, facts: Source) -> None:
        self._compiled, self._layout = compiled, compiled.compiler.layout
        self._narrative = narrative = self._ground_inputs(reasoner, facts)
        if compiled.compiler.timer_atoms and (np.diff(narrative.times) != 1).any():
            raise KinetabError(
                f"{facts.name}: a board's timers count time points, so these must be consecutive integers"
            )
        self._intervals = self._assign_entity_slots()
        self.rows = np.zeros((len(narrative.times), self._layout.width), np.int16)
        atoms = [*self._layout.inputs, *compiled.compiler.timer_atoms]
        for arity in {len(atom.variable_indices) for atom in atoms}:
            self._write_inputs(arity)

    def run_model(self, runner: ModelRunner | None = None) -> InferenceResult:
        """Run the model and convert its events to a timeline. The default `runner` is the host runtime."""
        narrative = self._narrative
        spans: dict[tuple[bool, FluentTerm], list[NDArray[np.int64]]] = {}
        for record in (runner or BlockRecognizer(self._compiled.model).recognise_blocks)([self.rows]):
            if record.kind != BEGIN:
                key = record.kind == END, self._decode_fluent(record)
                spans.setdefault(key, []).append(narrative.times[record.start : record.end])
        holds: Timeline = {fluent: np.concatenate(parts) for (is_fluent, fluent), parts in spans.items() if is_fluent}
        events = {event: np.concatenate(parts) for (is_fluent, event), parts in spans.items() if not is_fluent}
        return InferenceResult(
            narrative.name, narrative.times, holds, build_timeline(narrative, narrative.annotation), events=events
        )

    def _decode_fluent(self, record: EventRecord) -> FluentTerm:
        entities = {
            interval.entity_slot: interval.entity
            for interval in self._intervals
            if interval.first <= record.start < interval.end
        }
        pattern, subject = self._compiled.patterns[record.label], record.subject
        terms: list[Constant | HeadVariable] = list(pattern.terms)
        for index in pattern.variable_indices:
            subject, entity_slot = divmod(subject - 1, self._layout.slot_count)
            terms[index] = self._narrative.decode(entities[entity_slot])
        return FluentTerm(pattern.name, tuple(terms))

    def _ground_inputs(self, reasoner: Reasoner, facts: Source) -> Narrative:
        """Ground the inputs. The entities of a higher fluent are known only once the lower ones are inferred."""
        theory, compiler = self._compiled.theory, self._compiled.compiler
        (result,) = reasoner.infer(facts, ["causal"])
        statements = [*theory.make_domain_statements(), *theory.make_residual_statements(compiler.derived_rules)]
        for predicate in theory.derived_results:
            pattern = make_general_fluent(predicate)
            statements.append(
                Statement(f"_{DOMAIN}({pattern}) :- {predicate.wrapper}({pattern},_).", theory.source.name)
            )
        reasoner.requested_predicates |= {atom.predicate for atom in self._layout.inputs}
        inertial = {fluent: times for fluent, times in result.holds.items() if fluent.predicate in theory.fluents}
        narrative = reasoner.ground_narrative(facts, inertial, reasoner.program.extend(statements))
        for fluent, times in (*result.holds.items(), *result.events.items()):
            patterns = [pattern for pattern in self._compiled.patterns if pattern.matches(fluent)]
            if not patterns:
                raise KinetabError(f"{facts.name}: no rule initiates {fluent}, so the board has no state for it")
            if fluent.predicate not in theory.fluents:
                runs = find_runs(
                    narrative,
                    patterns[0],
                    np.array(
                        [[narrative.encode(term) for term in fluent.terms if not isinstance(term, HeadVariable)]],
                        np.int64,
                    ),
                )
                if np.diff(np.searchsorted(narrative.find_time_indices(times), runs[:, 1:])).sum() < len(times):
                    raise KinetabError(
                        f"{facts.name}: {fluent} is true while one of its entities is absent, which a board "
                        "cannot report"
                    )
        return narrative

    def _assign_entity_slots(self) -> list[PresenceInterval]:
        """A slot stays empty for one time point after its entity leaves, so that the board sees the gap."""
        narrative, entities = self._narrative, set[int]()
        for pattern in self._compiled.patterns:
            entities.update(find_instances(narrative, pattern)[:, list(pattern.variable_indices)].ravel().tolist())
        spans = [
            (first, end, code)
            for code, runs in find_presence_intervals(narrative, entities).items()
            for first, end in runs
        ]
        free_from, intervals = [0] * self._layout.slot_count, []
        for first, end, entity in sorted(spans, key=lambda span: (span[0], str(narrative.decode(span[2])))):
            entity_slot = next((slot for slot, time in enumerate(free_from) if time <= first), None)
            if entity_slot is None:
                raise KinetabError(
                    t"{narrative.name}: more than {len(free_from)} entities at time {narrative.times[first]}; "
                    t"raise {Parameter('entities')}, or define presentAt/2 to say when an entity is present"
                )
            free_from[entity_slot] = end + 1
            intervals.append(PresenceInterval(entity, entity_slot, first, end))
        return intervals

    def _write_inputs(self, arity: int) -> None:
        """Write the inputs about `arity` entities, for each tuple of entities that are present together."""
        narrative, entity_tuples, offsets = self._narrative, [], []
        runs: list[tuple[int, int, int]] = []
        for intervals in product(self._intervals, repeat=arity):
            first = max((interval.first for interval in intervals), default=0)
            end = min((interval.end for interval in intervals), default=len(narrative.times))
            if first < end:
                runs.append((len(runs), first, end))
                entity_tuples.append([interval.entity for interval in intervals])
                offsets.append(self._layout.get_record_offset([interval.entity_slot for interval in intervals]))
        if not runs:
            return
        pattern = FluentTerm("", tuple(map(HeadVariable, range(arity))))
        points = FluentPoints(narrative, pattern, np.array(entity_tuples, np.int64), np.array(runs, np.int64))
        inputs = [fact for fact in self._layout.inputs.values() if len(fact.atom.variable_indices) == arity]
        for fact, truth in zip(inputs, points.evaluate_atoms([fact.atom for fact in inputs]).T, strict=True):
            is_true = (truth | (fact.atom == PRESENT)) & (
                (points.time_indices == 0) | (fact.atom.predicate.wrapper != INITIALLY)
            )
            self.rows[
                points.time_indices[is_true], np.array(offsets)[points.instance_indices[is_true]] + fact.word
            ] |= fact.mask
        for atom in self._compiled.compiler.timer_atoms:
            if atom.timer and len(atom.variable_indices) == arity:
                expected, subject = points.evaluate_atoms([atom, atom.subject]).T
                if (
                    TimerLiteral(0, *atom.timer).evaluate(subject, points.times, points.is_run_start) != expected
                ).any():
                    raise KinetabError(
                        f"{narrative.name}: {atom.format()} reaches back to before its entity arrived, which "
                        "a board does not remember"
                    )


def infer_on_board(
    theory: Theory, facts: Sequence[SourceLike], port: str, entities: int, max_atoms: int = MAX_ATOMS
) -> list[InferenceResult]:
    """Infer causally on a board. The host grounds the background knowledge and sends the input rows."""
    sources = [read_source(file) for file in facts]
    has_initial_states = any(f"{INITIALLY}(" in "".join(source.masked_code.split()) for source in sources)
    compiled, reasoner = (
        compile_rules(theory, entities, with_initial_states=has_initial_states),
        Reasoner(theory, max_atoms),
    )
    with connect(port) as board:
        runner = partial(board.recognise_stream, compiled.model)
        results = [FactReplay(compiled, reasoner, source).run_model(runner) for source in sources]
    reasoner.name_checker.check_names()
    return results
