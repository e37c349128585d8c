"""Generated theories and streams: each kind of inference, continuous streams and the compiled image against clingo."""

import re

import clingo
import numpy as np
import pytest

from kinetab.rules import Source, Theory, compile_rules, infer
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.inference.timeline import format_intervals
from tests.support.rules import collect_facts, generate_temporal_facts, generate_temporal_theory

# Written for this test, independently of the definitions that kinetab gives to clingo.
REFERENCE = """
holdsAt(F,0) :- initially(F).
holdsAt(F,T+1) :- initiatedAt(F,T), time(T+1).
holdsAt(F,T+1) :- holdsAt(F,T), inertial(F), not terminatedAt(F,T), time(T+1).
inertial((f(X);g(X))) :- thing(X).
terminatedAt(mode(X,V),T) :- initiatedAt(mode(X,W),T), V = (eco;fast), V != W.
inertial(mode(X,(eco;fast))) :- thing(X).
true(S,T) :- happensAt(S,T).   true(S,T) :- holdsAt(S,T).   true(hot(X),T) :- hot(X,T).
true(heat(X,above(4)),T) :- heat(X,V,T), V > 4.
true(f(any),T) :- holdsAt(f(_),T).
happenedWithin(S,D,T) :- true(S,U), time(T), D = 1..5, U <= T, T < U+D.
happenedBefore(S,D,T) :- true(S,U), time(T), D = 1..5, U < T, T <= U+D.
heldFor(S,1,T) :- true(S,T).
heldFor(S,D+1,T) :- true(S,T), heldFor(S,D,T-1), D < 5.
happenedAtLeast(ping(X),N,D,T) :- thing(X), time(T), N = 1..3, D = 1..5,
    #count { U : happensAt(ping(X),U), T-D < U, U <= T } >= N.
#show holdsAt/2.
#show happensAt(burst(X),T) : happensAt(burst(X),T).
"""


def solve_with_clingo(rules, facts):
    control = clingo.Control(["--warn=none"])
    control.add(re.sub(r"(multiValued|outputEvent).*", "", rules.text) + facts.text + REFERENCE)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        return {f"{symbol}." for symbol in next(iter(models)).symbols(shown=True)}


def run_compiled(theory, facts, with_initial_states=True):
    compiled = compile_rules(theory, 3, with_initial_states=with_initial_states)
    return collect_facts(FactReplay(compiled, Reasoner(theory), facts).run_model())


def infer_in_parts(theory, seed, inference=None, **options):
    parts = [
        generate_temporal_facts(seed, first, end, **options) for first, end in ((0, 9), (9, 10), (10, 21), (21, 30))
    ]
    return infer(theory, parts, inference, continuous=True)


@pytest.mark.parametrize("seed", range(12))
def test_rules_without_weights_equal_plain_clingo(seed):
    rules, facts = generate_temporal_theory(seed), generate_temporal_facts(seed)
    theory, expected = Theory(rules), solve_with_clingo(rules, facts)
    for result in Reasoner(theory).infer(facts, ["map", "causal", "crisp", "probability"]):
        assert {fact.partition("  %")[0] for fact in result.facts()} == expected
    assert run_compiled(theory, facts) == expected
    for solver in (False, True):
        reasoner = Reasoner(theory, solver=solver, continuous=True)
        parts = [generate_temporal_facts(seed, first, end) for first, end in ((0, 11), (11, 12), (12, 30))]
        assert {fact for part in parts for fact in reasoner.infer(part, ["causal"])[0].facts()} == expected


@pytest.mark.parametrize("seed", range(12))
def test_weighted_map_with_timers_and_own_state_equals_clingo_optimiser(seed):
    theory, facts = (
        Theory(generate_temporal_theory(seed, is_weighted=True, fluents="f")),
        generate_temporal_facts(seed, 0, 16),
    )
    (chain_result,), (solver_result,) = (
        Reasoner(theory, solver=solver).infer(facts, ["map"]) for solver in (False, True)
    )
    assert collect_facts(chain_result) == collect_facts(solver_result)


@pytest.mark.parametrize("is_exclusive", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_weighted_causal_inference_is_the_same_whole_in_parts_and_compiled(seed, is_exclusive):
    theory = Theory(generate_temporal_theory(seed, is_weighted=True, is_exclusive=is_exclusive))
    facts = generate_temporal_facts(seed, with_initial_states=not is_exclusive)
    (whole,) = infer(theory, facts, "causal")
    parts = infer_in_parts(theory, seed, with_initial_states=not is_exclusive)
    assert {fact for part in parts for fact in part.facts()} == collect_facts(whole)
    assert sorted(format_intervals(parts)) == sorted(format_intervals([whole]))
    assert run_compiled(theory, facts, not is_exclusive) == collect_facts(whole)


def test_stream_state_does_not_grow():
    reasoner, sizes = Reasoner(Theory(generate_temporal_theory(0)), continuous=True), []
    for first in range(1000, 1400, 20):
        reasoner.infer(generate_temporal_facts(0, first, first + 20), ["causal"])
        sizes.append(len(reasoner.state.facts))
    assert max(sizes[10:]) < 1.5 * np.mean(sizes[:10])


def test_timers_outside_flat_conditions_equal_the_reference():
    rules = Source("""
    #defined heat/3.
    warm(X,T) :- heldFor(heat(X,above(4)),2,T), not happenedBefore(ping(X),2,T).
    initiatedAt(f(X),T) :- thing(X), thing(Z), Z != X, happenedAtLeast(ping(Z),2,4,T).
    terminatedAt(f(X),T) :- warm(X,T).""")
    facts = generate_temporal_facts(1)
    assert collect_facts(infer(Theory(rules), facts)[0]) == solve_with_clingo(rules, facts) != set()
