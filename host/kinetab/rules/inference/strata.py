"""Orders the fluents of a theory into strata, each of which depends only on lower strata."""

from graphlib import CycleError, TopologicalSorter

from kinetab.rules.inference.theory import Theory
from kinetab.rules.syntax.analysis import CONSTRAINTS
from kinetab.rules.syntax.atoms import Predicate
from kinetab.rules.syntax.logic import INITIATED_AT, TERMINATED_AT, parse_logic


def compute_strata(theory: Theory) -> list[list[Predicate]] | None:
    """Return the strata, lowest first. A rule may read the state of the ground fluent in its own head.

    Return None if a fluent depends on itself in another way, or on initiatedAt or terminatedAt atoms, or if a
    constraint or a choice rule involves a fluent. Such a theory needs clingo's solver.
    """
    analysis, fluents = theory.analysis, set(theory.fluents)
    chains = {fluent: frozenset(theory.get_chain(fluent) or [fluent]) for fluent in theory.fluents}
    dependencies: dict[frozenset[Predicate], set[frozenset[Predicate]]] = {chain: set() for chain in chains.values()}
    reached_by_constraints = analysis.find_reachable([CONSTRAINTS], fluents)
    reached_anywhere = set(reached_by_constraints)
    for rule in theory.rules:
        may_read_itself = not theory.get_chain(rule.head.predicate)
        predicates = {atom.predicate for atom, _ in rule.body if not (may_read_itself and rule.is_own_state(atom))}
        for part in parse_logic(rule.make_residual_statement()) if rule.residual_conditions else ():
            predicates |= analysis.list_body_predicates(part)
        reached = analysis.find_reachable(predicates, fluents)
        reached_anywhere |= reached
        dependencies[chains[rule.head.predicate]] |= {chains[fluent] for fluent in reached & fluents}
    if reached_by_constraints & fluents or any(
        predicate.wrapper in (INITIATED_AT, TERMINATED_AT) for predicate in reached_anywhere
    ):
        return None
    sorter = TopologicalSorter(dependencies)
    try:
        sorter.prepare()
    except CycleError:
        return None
    strata = []
    while ready := sorter.get_ready():
        strata.append([fluent for fluent in theory.fluents if chains[fluent] in ready])
        sorter.done(*ready)
    return strata
