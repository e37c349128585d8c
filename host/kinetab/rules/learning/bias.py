"""The language bias of a learning task: its modes, thresholds and types, derived from the facts where not given."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from kinetab.errors import KinetabError, Parameter
from kinetab.rules.grounding.grounder import GroundingProgram, ground_facts
from kinetab.rules.inference.theory import INPUT_FLUENT, Theory
from kinetab.rules.learning.fact_statistics import FactStatistics
from kinetab.rules.syntax.atoms import DOMAIN, HOLDS_AT_NAME, PRESENCE, FluentTerm, HeadVariable, Predicate, format_term
from kinetab.rules.syntax.modes import (
    CONSTANT,
    IGNORED,
    INPUT_VARIABLE,
    OUTPUT_VARIABLE,
    THRESHOLD,
    ModeArgument,
    ModeDeclaration,
    ModeSet,
    parse_modes,
)
from kinetab.rules.syntax.rule import format_rule
from kinetab.rules.syntax.source import Source, SourceLike, parse_statements, read_source

MAX_PATTERNS = 64


@dataclass(frozen=True)
class LearningTarget:
    pattern: FluentTerm
    types: tuple[str, ...]  # one per argument


@dataclass(frozen=True)
class LanguageBias:
    modes: Source
    thresholds: dict[str, list[int]]  # keyed by the text of a mode declaration
    targets: list[LearningTarget]
    support: list[str]  # statements that learned rules may need in addition to the background knowledge


def parse_target(text: str) -> Predicate:
    if not (match := re.fullmatch(r"\s*([a-z]\w*)\s*/\s*(\d\d?)\s*", text)):
        raise KinetabError(f"the target '{text}' is not a name and an arity, such as moving/2")
    return Predicate(match[1], int(match[2]) + 1, HOLDS_AT_NAME)


def derive_bias(
    fluents: Sequence[Predicate], theory: Theory, source: Source | None, facts: Sequence[SourceLike], max_atoms: int
) -> LanguageBias:
    """Return the bias.

    All files are read if modes, thresholds or constants must be derived; otherwise the first few.
    """
    modes = parse_modes(source) if source else ModeSet()
    mode_statements = parse_statements(modes.program)
    support = _make_input_declarations(modes, fluents, theory)
    program = [*Theory(Source("\n".join(support))).program, *theory.program, *mode_statements]
    grounding_program = GroundingProgram(
        program, theory.scope, [*theory.make_safety_statements(), *modes.make_time_statements()]
    )
    statistics = FactStatistics(fluents)
    needs_all_files = not modes.bodies or any(head.find_arguments(CONSTANT) for head in modes.heads)
    threshold_modes = [mode for mode in modes.bodies if mode.find_arguments(THRESHOLD)]
    has_presence = any(statement.defines(PRESENCE.name) for statement in program)
    requested_predicates = None if not modes.bodies or not has_presence else _list_mode_predicates(modes)
    for file in facts:
        statistics.add(ground_facts(read_source(file), grounding_program, requested_predicates, max_atoms))
        has_listed_thresholds = all(
            Predicate(mode.find_arguments(THRESHOLD)[0][1], 1) in statistics.defined for mode in threshold_modes
        )
        if (
            not needs_all_files
            and has_listed_thresholds
            and (all(statistics.instances.values()) or (has_presence and _are_head_types_defined(modes, statistics)))
        ):
            break
    else:
        for fluent in (fluent for fluent in fluents if not statistics.instances[fluent]):
            raise make_no_examples_error(fluent, read_source(facts[-1]), len(facts))
    if not modes.bodies:
        text = source.text + "\n" if source else ""
        source = Source(text + statistics.derive_modes(), source.name if source else "<derived modes>")
        modes = parse_modes(source)
    assert source
    targets = [target for fluent in fluents for target in _make_targets(fluent, modes, statistics)]
    support += [statement.text for statement in mode_statements] + (
        [] if has_presence else statistics.derive_presence_rules()
    )
    is_presence_defined = has_presence or PRESENCE in statistics.defined or bool(statistics.derive_presence_rules())
    support += _make_type_rules(targets, modes, statistics, is_presence_defined)
    support += [
        _make_domain_rule(target, statistics)
        for target in targets
        if not theory.declares_domain(target.pattern.predicate)
    ]
    readings = [mode for mode in modes.bodies if mode.find_arguments(THRESHOLD)]
    # A reading gives atoms for each entity of the head, and for each link to another entity.
    entity_count = max(1, *(len(target.pattern.variable_indices) for target in targets))
    link_count = sum(bool(mode.find_arguments(OUTPUT_VARIABLE)) for mode in modes.bodies)
    reading_count = len(readings) * (entity_count + link_count)
    thresholds = {str(mode): statistics.select_thresholds(mode, reading_count) for mode in readings}
    return LanguageBias(source, thresholds, targets, support)


def make_no_examples_error(fluent: Predicate, last_file: Source, file_count: int) -> KinetabError:
    example = fluent.format([*["_"] * (fluent.arity - 1), "T"])
    return KinetabError(
        t"{last_file.get_location(len(last_file.text.rstrip()))}: no positive example of {fluent} by the end of "
        t"{'this file' if file_count == 1 else f'all {file_count} files'}; "
        t"annotate with facts {example}, or check {Parameter('targets')}"
    )


def _list_mode_predicates(modes: ModeSet) -> set[Predicate]:
    types = {
        argument.type
        for mode in [*modes.heads, *modes.bodies]
        for argument in mode.arguments
        if isinstance(argument, ModeArgument)
    }
    return {Predicate(name, 1) for name in types if name} | {mode.predicate for mode in modes.bodies}


def _are_head_types_defined(modes: ModeSet, statistics: FactStatistics) -> bool:
    types = {name for head in modes.heads for _, name in head.find_arguments(INPUT_VARIABLE)[:-1]}
    return bool(modes.heads) and all(Predicate(name, 1) in statistics.defined for name in types)


def _make_input_declarations(modes: ModeSet, fluents: Sequence[Predicate], theory: Theory) -> list[str]:
    """Declare as an input each fluent that a body mode names and no rule defines."""
    named = dict.fromkeys(mode.predicate for mode in modes.bodies if mode.predicate.wrapper == HOLDS_AT_NAME)
    return [
        f"{INPUT_FLUENT}({predicate})."
        for predicate in named
        if predicate not in (*fluents, *theory.fluents)
        and not any(statement.text.startswith(f"{HOLDS_AT_NAME}({predicate.name}") for statement in theory.program)
    ]


def _make_targets(fluent: Predicate, modes: ModeSet, statistics: FactStatistics) -> list[LearningTarget]:
    head = next((head for head in modes.heads if head.predicate == fluent), None)
    if head is None:
        types = {name for mode in modes.bodies for _, name in mode.find_arguments(INPUT_VARIABLE)} - {modes.time_type}
        if len(types) != 1 and fluent.arity > 1:
            raise KinetabError(f"{modes.program.name}:1: no head mode for {fluent}; add modeh(initiatedAt(...,+time))")
        head = ModeDeclaration(
            fluent,
            (
                *[ModeArgument(INPUT_VARIABLE, name) for name in types] * (fluent.arity - 1),
                ModeArgument(INPUT_VARIABLE, "time"),
            ),
        )
    arguments = head.arguments[:-1]
    patterns = {
        tuple(
            (HeadVariable(index) if argument.kind == INPUT_VARIABLE else instance[index])
            if isinstance(argument, ModeArgument)
            else argument
            for index, argument in enumerate(arguments)
        )
        for instance in (statistics.instances[fluent] if head.find_arguments(CONSTANT) else [(0,) * len(arguments)])
    }
    if len(patterns) > MAX_PATTERNS:
        raise KinetabError(
            f"{head.location}: {fluent} has {len(patterns)} different constants, and each would be learned alone "
            f"(at most {MAX_PATTERNS}); if they are entities, list them in a type such as id/1"
        )
    names = tuple(argument.type if isinstance(argument, ModeArgument) else "" for argument in arguments)
    return [LearningTarget(FluentTerm(fluent.name, terms), names) for terms in sorted(patterns, key=str)]


def _make_type_rules(
    targets: Sequence[LearningTarget], modes: ModeSet, statistics: FactStatistics, is_presence_defined: bool
) -> Iterator[str]:
    """Yield rules that define each undefined type as the constants that occur in arguments of that type."""
    names = sorted(
        {target.types[variable_index] for target in targets for variable_index in target.pattern.variable_indices}
    )
    for name in (name for name in names if Predicate(name, 1) not in statistics.defined):
        if is_presence_defined and len(names) == 1:
            yield f"{name}(X) :- {PRESENCE.name}(X,_)."
            continue
        uses = {
            mode.predicate.format(["X" if index == column else "_" for index in range(len(mode.arguments))]): None
            for mode in modes.bodies
            for column, kind in mode.find_arguments(INPUT_VARIABLE) + mode.find_arguments(OUTPUT_VARIABLE)
            if kind == name and mode.predicate not in statistics.targets
        }
        yield from (f"{name}(X) :- {use}." for use in uses)


def _make_domain_rule(target: LearningTarget, statistics: FactStatistics) -> str:
    indices, instances = target.pattern.variable_indices, statistics.instances[target.pattern.predicate]
    conditions = [f"{target.types[index]}({format_term(HeadVariable(index))})" for index in indices]
    if len(indices) == len(target.types) and (
        relation := statistics.find_domain_relation(target.pattern.predicate, target.types)
    ):
        variables = [format_term(HeadVariable(index)) for index in indices]
        conditions.insert(0, relation.format([*variables, *"_" * (relation.arity - len(variables))]))
    conditions += [
        f"{format_term(HeadVariable(first))} != {format_term(HeadVariable(second))}"
        for first, second in combinations(indices, 2)
        if target.types[first] == target.types[second]
        and all(instance[first] != instance[second] for instance in instances)
    ]
    return format_rule(f"{DOMAIN}({target.pattern})", conditions)


def derive_linked_modes(modes: ModeSet) -> Iterator[tuple[ModeDeclaration, ModeDeclaration, str]]:
    """Yield a predicate for each condition on the entity that a `-type` argument introduces.

    Each item is the new mode, the mode whose thresholds it shares, and the rule that defines the predicate.
    """
    used_names = {mode.predicate.name for mode in modes.bodies}
    positive_modes = [mode for mode in modes.bodies if not mode.negated]
    for link, linked in product(
        [mode for mode in positive_modes if mode.find_arguments(OUTPUT_VARIABLE)], positive_modes
    ):
        if linked.find_arguments(OUTPUT_VARIABLE) or (
            link.find_arguments(THRESHOLD) and linked.find_arguments(THRESHOLD)
        ):
            continue
        pairs = [
            (output_index, input_index)
            for output_index, output_type in link.find_arguments(OUTPUT_VARIABLE)
            for input_index, input_type in linked.find_arguments(INPUT_VARIABLE)
            if output_type == input_type
        ]
        for output_index, input_index in pairs:
            arguments: dict[str, ModeArgument] = {}
            parts = [
                _format_with_variables(mode, shared_index, letter, modes.time_type, arguments)
                for mode, shared_index, letter in ((link, output_index, "A"), (linked, input_index, "B"))
            ]
            names = sorted(arguments, key=lambda name: name == "T")
            name = f"{link.predicate.name}_{linked.predicate.name}"
            while name in used_names:
                name += "'"
            used_names.add(name)
            mode = ModeDeclaration(Predicate(name, len(names)), tuple(arguments[variable] for variable in names))
            rule = format_rule(mode.predicate.format(names), parts)
            yield mode, link if link.find_arguments(THRESHOLD) else linked, rule


def _format_with_variables(
    mode: ModeDeclaration, shared_index: int, prefix: str, time_type: str, variables: dict[str, ModeArgument]
) -> str:
    """Format `mode` as an atom, and add the variables that it introduces to `variables`."""
    terms = []
    for index, argument in enumerate(mode.arguments):
        if index == shared_index:
            terms.append("Other")
        elif not isinstance(argument, ModeArgument):
            terms.append(str(argument))
        elif argument.kind in (OUTPUT_VARIABLE, IGNORED):
            terms.append("_")
        else:
            terms.append("T" if argument == (INPUT_VARIABLE, time_type) else f"{prefix}{index + 1}")
            variables[terms[-1]] = argument
    return mode.predicate.format(terms)
