import re

import clingo
import pytest

from kinetab.errors import KinetabError
from kinetab.rules import Source, Theory, evaluate, infer
from kinetab.rules.evaluation.scores import FluentCounts
from kinetab.rules.inference.reasoner import Reasoner
from tests.support.rules import collect_facts, generate_facts, generate_theory
from tools.bench.datasets.caviar import load_splits

LAMP = "initiatedAt(lit(X),T) :- happensAt(on(X),T).\nterminatedAt(lit(X),T) :- happensAt(off(X),T).\n"
SWITCHING = "time(0..5). happensAt(on(l),1). happensAt(off(l),3)."

AXIOMS = """
here(F,T) :- fluent(F), time(T), F = (f(X,Y);g(X,Y)), presentAt(X,T), presentAt(Y,T).
holdsAt(F,T+1) :- initiatedAt(F,T), here(F,T), here(F,T+1).
holdsAt(F,T+1) :- holdsAt(F,T), not terminatedAt(F,T), here(F,T+1).
#show holdsAt/2.
"""


def infer_facts(rules, facts, inference="map", background=""):
    return sorted(collect_facts(infer(Theory(Source(rules), Source(background)), Source(facts), inference)[0]))


@pytest.mark.parametrize("inference", ["map", "causal", "crisp"])
def test_a_fluent_holds_from_after_its_initiation_to_its_termination(inference):
    assert infer_facts(LAMP, SWITCHING, inference) == ["holdsAt(lit(l),2).", "holdsAt(lit(l),3)."]


def test_time_points_default_to_fact_timestamps():
    facts = "happensAt(on(l),40). noise(l,(40;80;95;200)). happensAt(off(l),95). holdsAt(lit(l),41)."
    assert infer_facts(LAMP, facts) == ["holdsAt(lit(l),80).", "holdsAt(lit(l),95)."]


@pytest.mark.parametrize("seed", range(20))
def test_chain_matches_clingo_optimiser(seed):
    theory, facts = Theory(generate_theory(seed)), generate_facts(seed, 20, seed % 2 == 0)
    inferences = ["map", "crisp"]
    for chain_result, solver_result in zip(
        *(Reasoner(theory, solver=solver).infer(facts, inferences) for solver in (False, True)), strict=True
    ):
        assert collect_facts(chain_result) == collect_facts(solver_result)


@pytest.mark.parametrize("seed", range(12))
def test_crisp_layers_equal_the_axioms_in_plain_clingo(seed):
    rules, facts = generate_theory(seed, ("f", "g"), hard_fraction=1), generate_facts(seed)
    control = clingo.Control(["--warn=none"])
    control.add(re.sub(r".* inertia.*", "", rules.text) + facts.text + AXIOMS)
    control.ground([("base", [])])
    with control.solve(yield_=True) as models:
        expected = {f"{symbol}." for symbol in next(iter(models)).symbols(shown=True)}
    assert collect_facts(infer(Theory(rules), facts, "crisp")[0]) == expected


def test_constraint_between_fluents_uses_solver():
    rules = """2 initiatedAt(tea,T) :- happensAt(thirst,T).  1 initiatedAt(coffee,T) :- happensAt(thirst,T).
    :- holdsAt(tea,T), holdsAt(coffee,T)."""
    facts = "time(0..1). happensAt(thirst,0)."
    assert infer_facts(rules, facts) == ["holdsAt(tea,1)."]
    with pytest.raises(KinetabError, match="use map or crisp"):
        infer_facts(rules, facts, "probability")


def test_a_fluent_may_read_itself():
    rules = """initiatedAt(lit,T) :- happensAt(press,T), not holdsAt(lit,T).
    terminatedAt(lit,T) :- happensAt(press,T), holdsAt(lit,T)."""
    assert infer_facts(rules, "time(0..4). happensAt(press,(0;2)).") == ["holdsAt(lit,1).", "holdsAt(lit,2)."]


def test_background_predicate_can_link_two_strata():
    rules = LAMP + "initiatedAt(used,T) :- bright(T)."
    result = infer_facts(rules, SWITCHING, background="bright(T) :- holdsAt(lit(_),T).")
    assert [item for item in result if "used" in item] == [f"holdsAt(used,{time})." for time in (3, 4, 5)]


def test_heads_may_have_constants_pools_arithmetic_and_variables():
    rules = """#const slow = 2.
    initiatedAt((mode(X,eco);seen(X)),T) :- speed(X,slow,T).
    initiatedAt(mode(X,fast),T+1) :- speed(X,9,T).
    terminatedAt(F,T) :- happensAt(reset,T)."""
    facts = 'time(0..4). speed("a b",2,0). speed(car(1),9,0). happensAt(reset,(1;2)).'
    assert infer_facts(rules, facts) == [
        'holdsAt(mode("a b",eco),1).',
        "holdsAt(mode(car(1),fast),2).",
        'holdsAt(seen("a b"),1).',
    ]


def test_user_supplied_axioms_are_ignored():
    axioms = "holdsAt(F,T+1) :- initiatedAt(F,T), time(T).\nholdsAt(F,T+1) :- holdsAt(F,T), not terminatedAt(F,T)."
    assert infer_facts(LAMP, SWITCHING, background=axioms) == infer_facts(LAMP, SWITCHING)


def test_probability_is_logistic_function_of_weight():
    lines = infer_facts("1.0986 initiatedAt(lit,T) :- happensAt(on,T).", "time(0..1). happensAt(on,0).", "probability")
    assert lines == ["holdsAt(lit,1).  % 0.750"]


@pytest.mark.parametrize(
    ("condition", "background", "embedded_rule"),
    [
        ("holdsAt(lit(X),T)", "", ""),
        ("answer(X,T)", "answer(X,T) :- holdsAt(lit(X),T).", ""),
        ("answer(lit(X),T)", "answer(F,T) :- holdsAt(F,T).", ""),
        ("_given(lit(X),T)", "", ""),
        ("answer(X,T)", "#defined answer/2.", "answer(X,T) :- holdsAt(lit(X),T)."),
    ],
)
def test_annotation_never_reaches_inference(condition, background, embedded_rule):
    """Lamp m is annotated but never switched on, so only a leak of the annotation can make `seen(m)` hold."""
    rules = f"{LAMP} initiatedAt(seen(X),T) :- {condition}."
    facts = f"{SWITCHING} {embedded_rule}"
    result = infer_facts(rules, facts + " holdsAt(lit(m),0..5).", background=background)
    assert "holdsAt(lit(l),2)." in result
    assert result == infer_facts(rules, facts, background=background)


def test_annotation_of_defined_fluent_cannot_be_declared_an_input():
    with pytest.raises(KinetabError, match="<text>:3: "):
        infer_facts(LAMP + "inputFluent(lit/1).", SWITCHING + " holdsAt(lit(m),0..5).")


def test_holds_at_facts_are_input_only_where_declared():
    rules, facts = "initiatedAt(lit,T) :- holdsAt(dark(room),T).", "time(0..1). holdsAt(dark(room),0)."
    with pytest.raises(KinetabError, match=r"<text>:1: .*inputFluent\(dark/"):
        infer_facts(rules, facts)
    assert infer_facts(rules + " inputFluent(dark/1).", facts) == ["holdsAt(lit,1)."]


def test_scores_count_atoms():
    scores = evaluate(Theory(Source(LAMP)), Source(SWITCHING + " holdsAt(lit(l),3..5). holdsAt(lit(m),0)."))
    assert scores["lit/1"]["map"] == FluentCounts(1, 1, 3, missed=1, invented=0, delays=(0,), duration=6)
    assert scores["lit/1"]["causal"].f1 == pytest.approx(1 / 3)


def test_event_scores_count_intervals_and_delays():
    facts = """time(0..3599). happensAt(on(l),(11;100;203)). happensAt(off(l),(20;110;210)).
    holdsAt(lit(l),(10..20;50..60;200..210))."""
    counts = evaluate(Theory(Source(LAMP)), Source(facts))["lit/1"]["causal"]
    expected = {"found": 2, "missed": 1, "invented": 1, "false_alarms_per_hour": 2, "median_delay": 1.5}
    assert counts.get_event_scores(rate=2) == expected


def get_atom_counts(scores):
    return {fluent: (kinds["crisp"].tp, kinds["crisp"].fp, kinds["crisp"].fn) for fluent, kinds in scores.items()}


def convert_to_event_calculus(program):
    """The fixed rules with the built-in axioms in place of their own."""
    without_axioms = re.sub(r"^holds\(.*$", "", program, flags=re.MULTILINE)
    return re.sub(r"^term\(", "terminatedAt(", re.sub(r"(?m)^init\(", "initiatedAt(", without_axioms), flags=re.M)


@pytest.mark.parametrize("rewrite", [str, convert_to_event_calculus])
def test_the_fixed_caviar_rules_give_their_known_counts(real_data, rewrite):
    theory = Theory(Source(rewrite((real_data / "caviar_crisp.lp").read_text())))
    scores = evaluate(theory, sorted((real_data / "caviar").glob("*.lp")), inference="crisp")
    assert get_atom_counts(scores) == {"moving/2": (4008, 1846, 2264), "meeting/2": (3099, 1849, 525)}
    fragment = [item for fold in load_splits(real_data / "caviar")["fragment"] for item in fold]
    scores = evaluate(theory, fragment, inference="crisp")
    assert get_atom_counts(scores) == {"moving/2": (4008, 380, 2264), "meeting/2": (3099, 1395, 523)}
