"""Translates a theory into the groups of the `rules` kernel: fluents, events, timers and auxiliary disjunctions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from kinetab.compile.rules import AtomBit, RuleGroup, encode_work_address
from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules.clauses import WEIGHT_SCALE, Clause, ClauseSet
from kinetab.learn.rules.timers import HAPPENED_BEFORE, HELD_FOR
from kinetab.rules.compiler.gates import build_gates, make_presence_gate
from kinetab.rules.compiler.layout import FactInput, FactLayout, renumber_variables
from kinetab.rules.inference.theory import Theory, build_definition, find_patterns
from kinetab.rules.syntax.atoms import (
    ANY,
    DIFFERENT,
    EQUAL,
    HAPPENS_AT_NAME,
    INITIALLY,
    TIME,
    Atom,
    BodyLiteral,
    FluentTerm,
    HeadVariable,
    Predicate,
    ThresholdTerm,
    TimerTerm,
)
from kinetab.rules.syntax.logic import INITIATED_AT, TERMINATED_AT, parse_logic
from kinetab.rules.syntax.rule import Rule
from kinetab_runtime.facts import MAX_ARITY
from kinetab_runtime.kernels import rules as kernel
from kinetab_runtime.kernels import timers

MAX_INSTANCES = 4096
MAX_ADDRESSES = 256
FIRST_FIXED_SLOT = 100  # the head variable with index FIRST_FIXED_SLOT + n stands for entity slot n


class Reference(NamedTuple):
    """Where a condition's value is: in an input record, or in the result of another group."""

    source: FactInput | BoardGroup | None  # None tests that the two variables differ
    variables: tuple[int, ...]


@dataclass(eq=False)
class BoardGroup:
    kind: int
    pattern: FluentTerm  # its variables are the group's entities
    instances: list[tuple[int, ...]]  # entity slots
    clauses: ClauseSet = field(default_factory=lambda: ClauseSet(()))
    rules: tuple[Rule, ...] = ()
    references: list[Reference] = field(default_factory=list)  # one per atom
    gate: tuple[int, ...] = ()
    initial: tuple[int, ...] = ()


class GroupCompiler:
    """`groups` is in evaluation order, and `layout` has the facts that they read."""

    def __init__(self, theory: Theory, entities: int, with_initial_states: bool) -> None:
        self._theory, self.layout = theory, FactLayout(entities)
        self.groups: list[BoardGroup] = []
        self.timer_atoms: dict[Atom, BoardGroup] = {}
        self.derived_rules = theory.parse_derived_rules()
        self._auxiliary_groups: dict[Atom, BoardGroup] = {}
        self._results: dict[Predicate, list[BoardGroup]] = {}
        self._pending: set[Predicate] = set()
        self._residual_rules = {
            rule.body[-1].atom.predicate: rule
            for rule in (*theory.rules, *self.derived_rules)
            if rule.residual_conditions
        }
        self._computed = {*theory.fluents, *theory.derived_results}
        self._add_inertial_groups(with_initial_states)
        for predicate in theory.derived_results:
            self._get_result_groups(predicate, theory.source.name)

    def build_rule_groups(self) -> list[RuleGroup]:
        """Return the groups with their addresses, which are known only once all inputs are."""
        instance_keys = [(group, slots) for group in self.groups for slots in group.instances]
        instance_indices = {key: index for index, key in enumerate(instance_keys)}
        fixed_slots = {FIRST_FIXED_SLOT + slot: slot for slot in range(self.layout.slot_count)}

        def get_address(view: Reference, slots_by_variable: dict[int, int]) -> int:
            slots = tuple(slots_by_variable[index] for index in view.variables)
            if view.source is None:
                return encode_work_address(kernel.ALWAYS_TRUE if len(set(slots)) == 2 else kernel.ALWAYS_FALSE)
            if isinstance(view.source, FactInput):
                return self.layout.get_record_offset(slots)
            index = instance_indices.get((view.source, slots))
            return encode_work_address(kernel.ALWAYS_FALSE if index is None else kernel.FLUENTS_OFFSET + index)

        rule_groups = []
        for group in self.groups:
            views: dict[object, tuple[int, Reference]] = {}  # inputs in the same record share an address
            bits = []
            for reference in group.references:
                fact = reference.source if isinstance(reference.source, FactInput) else None
                address, _ = views.setdefault(reference.variables if fact else reference, (len(views), reference))
                bits.append(AtomBit(address, fact.word, fact.mask) if fact else AtomBit(address, 0, 1))
            if len(views) > MAX_ADDRESSES:
                raise KinetabError(
                    t"a rule reads too many ground fluents with {Parameter('entities', self.layout.slot_count)}"
                )
            rows = []
            for slots in group.instances:
                slots_by_variable = fixed_slots | dict(zip(group.pattern.variable_indices, slots, strict=True))
                rows.append(
                    [
                        self.layout.encode_subject(slots),
                        *(get_address(view, slots_by_variable) for _, view in views.values()),
                    ]
                )
            rule_groups.append(RuleGroup(group.clauses, bits, rows, group.gate, group.kind, group.initial))
        return rule_groups

    def _add_inertial_groups(self, with_initial_states: bool) -> None:
        """These come first, because every other group may read them. The members of a chain are consecutive."""
        theory, pending = self._theory, []
        pairs = list(zip(theory.definitions, build_gates(theory), strict=True))
        for chain in ((), *theory.chains):
            members = [
                (definition, gate)
                for definition, gate in pairs
                if theory.get_chain(definition.pattern.predicate) == chain
            ]
            if chain and (with_initial_states or any(gate != members[0][1] for _, gate in members)):
                raise KinetabError(
                    f"{theory.source.name}: on a board, exclusive fluents need the same flat domain rule and "
                    "no initial state"
                )
            for definition, gate in members:
                kind = kernel.EXCLUSIVE if chain else kernel.INITIALISED if with_initial_states else kernel.INERTIAL
                group = self._create_group(kind, definition.pattern, gate)
                group.clauses = ClauseSet(
                    definition.clauses.clauses, theory.chains.get(chain, definition.clauses.inertia)
                )
                group.rules = definition.rules
                self._results.setdefault(definition.pattern.predicate, []).append(group)
                pending.append((group, definition.atoms, gate))
            if chain:
                selector = self._create_group(kernel.SELECTOR, members[0][0].pattern, members[0][1])
                selector.clauses = ClauseSet((), theory.chains[chain])
                pending.append((selector, (), members[0][1]))
        self.groups += [group for group, _, _ in pending]
        for group, atoms, gate in pending:
            self._resolve_conditions(group, atoms, gate)
            if group.kind == kernel.INITIALISED:
                name, terms = group.pattern
                group.initial = (2 * len(group.references),)
                group.references.append(self._resolve_atom(Atom(Predicate(name, len(terms), INITIALLY), terms), ""))

    def _create_group(self, kind: int, pattern: FluentTerm, gate: Sequence[BodyLiteral]) -> BoardGroup:
        variables, slot_count = pattern.variable_indices, self.layout.slot_count
        if len(variables) > MAX_ARITY:
            raise KinetabError(
                f"{self._theory.source.name}: on a board, {pattern} can have at most {MAX_ARITY} entities"
            )
        if not max(1, len(variables)) <= slot_count or slot_count ** max(1, len(variables)) > MAX_INSTANCES:
            raise KinetabError(
                f"cannot compile for {slot_count} entities: at least {max(1, len(variables))} are needed, and they may "
                f"make at most {MAX_INSTANCES} ground fluents"
            )
        distinct = [
            [variables.index(index) for index in atom.variable_indices]
            for atom, _ in gate
            if atom.predicate == DIFFERENT
        ]
        tuples = product(range(slot_count), repeat=len(variables))
        return BoardGroup(
            kind, pattern, [slots for slots in tuples if all(slots[pair[0]] != slots[pair[-1]] for pair in distinct)]
        )

    def _resolve_conditions(self, group: BoardGroup, atoms: Sequence[Atom], gate: Sequence[BodyLiteral]) -> None:
        locations = {
            literal >> 1: rule.location
            for clause, rule in zip(group.clauses.clauses, group.rules, strict=True)
            for literal in clause.body
        }
        group.references += [self._resolve_atom(atom, locations[index]) for index, atom in enumerate(atoms)]
        self._resolve_gate(group, gate)

    def _resolve_gate(self, group: BoardGroup, gate: Sequence[BodyLiteral]) -> None:
        tests = [literal for literal in gate if literal.atom.predicate != DIFFERENT]
        group.gate = tuple(2 * (len(group.references) + index) + literal.negated for index, literal in enumerate(tests))
        group.references += [self._resolve_atom(literal.atom, self._theory.source.name) for literal in tests]

    def _get_result_groups(self, predicate: Predicate, location: str) -> list[BoardGroup]:
        """Return the groups of a fluent or event, after compiling its rules and what they read."""
        if predicate in self._pending:
            raise KinetabError(
                f"{location}: {predicate} depends on itself at the same time point, which a board cannot evaluate"
            )
        if predicate not in self._results:
            self._pending.add(predicate)
            rules = [
                rule
                for rule in self.derived_rules
                if rule.head.predicate[:2] == predicate[:2] and rule.head_name == predicate.wrapper
            ]
            groups = []
            for pattern in find_patterns(rules):
                definition, gate = build_definition(pattern, rules), make_presence_gate(pattern.variable_indices)
                groups.append(
                    self._create_group(
                        kernel.INSTANT if predicate.wrapper == HAPPENS_AT_NAME else kernel.STATIC, pattern, gate
                    )
                )
                groups[-1].clauses, groups[-1].rules = definition.clauses, definition.rules
                self._resolve_conditions(groups[-1], definition.atoms, gate)
            self.groups += groups
            self._results[predicate] = groups
            self._pending.remove(predicate)
        return self._results[predicate]

    def _resolve_atom(self, atom: Atom, location: str) -> Reference:
        canonical = renumber_variables(atom)
        if atom.predicate == DIFFERENT:
            return Reference(None, atom.variable_indices)
        if atom.timer:
            if canonical not in self.timer_atoms:
                subject = self._resolve_atom(canonical.subject, location)
                self.timer_atoms[canonical] = self._add_auxiliary_group(canonical, [[subject]], atom.timer)
            return Reference(self.timer_atoms[canonical], atom.variable_indices)
        if atom.predicate not in self._computed:
            self._check_input(atom, location)
            return Reference(
                self.layout.add_input(canonical, self._format_input_name(canonical)), atom.variable_indices
            )
        if (
            atom.terms[-1] != TIME
            or TIME in atom.terms[:-1]
            or any(isinstance(term, ThresholdTerm) for term in atom.terms)
        ):
            raise KinetabError(
                f"{location}: a board cannot test {atom.format()}; use entities and the time of the rule's head"
            )
        if len(alternatives := list(self._list_alternatives(atom, location))) == 1 and len(alternatives[0]) == 1:
            return alternatives[0][0]
        if canonical not in self._auxiliary_groups:
            self._auxiliary_groups[canonical] = self._add_auxiliary_group(
                canonical, list(self._list_alternatives(canonical, location))
            )
        return Reference(self._auxiliary_groups[canonical], atom.variable_indices)

    def _list_alternatives(self, atom: Atom, location: str) -> Iterator[list[Reference]]:
        """Yield conjunctions whose disjunction is `atom`. A constant or `_` may be the entity in any slot."""
        for group in self._get_result_groups(atom.predicate, location):
            pairs = list(zip(group.pattern.terms, atom.terms, strict=False))
            if any(
                not isinstance(own, HeadVariable) and not isinstance(term, HeadVariable) and own != term
                for own, term in pairs
            ):
                continue
            any_slot = [HeadVariable(FIRST_FIXED_SLOT + slot) for slot in range(self.layout.slot_count)]
            choices = [
                [term]
                if isinstance(term, HeadVariable) and term != ANY
                else any_slot
                if isinstance(own, HeadVariable)
                else [ANY]
                for own, term in pairs
            ]
            for variables in product(*choices):
                entities = tuple(
                    variable.index
                    for variable, (own, _) in zip(variables, pairs, strict=True)
                    if isinstance(own, HeadVariable)
                )
                equalities = [
                    self._resolve_atom(Atom(EQUAL, (variable, constant)), location)
                    for variable, pair in zip(variables, pairs, strict=True)
                    for constant in pair
                    if variable != ANY and not isinstance(constant, HeadVariable)
                ]
                yield [Reference(group, entities), *equalities]

    def _add_auxiliary_group(
        self, atom: Atom, bodies: Sequence[Sequence[Reference]], timer: TimerTerm | None = None
    ) -> BoardGroup:
        """Add a group over the variables of `atom` that holds if any of `bodies` does, or a timer on that."""
        kind = kernel.AUXILIARY
        if timer:
            counter = timers.WITHIN + timer.occurrence_count * (timer.occurrence_count > 1)
            kind = {HELD_FOR: timers.HELD, HAPPENED_BEFORE: timers.BEFORE}.get(timer.operator, counter)
        gate = make_presence_gate(atom.variable_indices)
        group = self._create_group(
            kind, FluentTerm(atom.predicate.name, tuple(map(HeadVariable, atom.variable_indices))), gate
        )
        group.references = list(dict.fromkeys(reference for body in bodies for reference in body))
        clauses = tuple(
            Clause(True, tuple(2 * group.references.index(reference) for reference in body)) for body in bodies
        )
        group.clauses = ClauseSet(clauses, timer.duration / WEIGHT_SCALE if timer else 0)
        self._resolve_gate(group, gate)
        self.groups.append(group)
        return group

    def _check_input(self, atom: Atom, location: str) -> None:
        """An input comes from the application, so it must not depend on what the board infers."""
        analysis, roots = self._theory.analysis, {atom.predicate}
        if rule := self._residual_rules.get(atom.predicate):
            roots = {
                used
                for part in parse_logic(rule.make_residual_statement())
                for used in analysis.list_body_predicates(part)
            }
        reached = analysis.find_reachable(roots)
        inertial = reached & set(self._theory.fluents) | {
            used for used in reached if used.wrapper in (INITIATED_AT, TERMINATED_AT)
        }
        for predicate in sorted(inertial):
            raise KinetabError(
                f"{location}: on a board, {predicate} can be read only by a holdsAt condition or a timer "
                "whose variables "
                "are those of the rule's head; define a fluent with holdsAt(...) :- ... that has them all"
            )

    def _format_input_name(self, atom: Atom) -> str:
        if rule := self._residual_rules.get(atom.predicate):
            suffix = "".join(f" with {term}" for term in atom.terms if not isinstance(term, HeadVariable))
            return f"{', '.join(rule.residual_conditions)} [for {rule.source_parts[0]}{suffix}]"
        return atom._replace(
            terms=tuple("V" if isinstance(term, ThresholdTerm) else term for term in atom.terms)
        ).format()
