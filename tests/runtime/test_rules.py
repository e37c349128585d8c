"""Compares compiled rules with the host's causal inference."""

import numpy as np
import pytest

from kinetab.errors import KinetabError
from kinetab.rules import Source, Theory, compile_rules
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.streaming.events import EventDecoder
from kinetab.streaming.recognizer import BlockRecognizer
from kinetab_runtime.facts import Facts
from kinetab_runtime.layout import BEGIN, END, EVENT_KIND
from kinetab_runtime.recognizer import Recognizer
from tests.support.builds import assert_builds_agree
from tests.support.rules import collect_facts, generate_facts, generate_theory

MEETING = """
fluent(meet(X,Y)) :- person(X), person(Y), X != Y.
2.0 initiatedAt(meet(X,Y),T) :- gap(X,Y,D,T), D <= 30, friendly(X).
1.5 terminatedAt(meet(X,Y),T) :- happensAt(wave(X),T).
"""


def infer_compiled_and_host(rules, facts, entities=6):
    theory = Theory(rules)
    reasoner = Reasoner(theory)
    return collect_facts(FactReplay(compile_rules(theory, entities), reasoner, facts).run_model()), collect_facts(
        reasoner.infer(facts, ["causal"])[0]
    )


@pytest.mark.parametrize("seed", range(25))
def test_image_matches_the_hosts_causal_inference(seed):
    compiled, expected = infer_compiled_and_host(
        generate_theory(seed, ("f", "g")), generate_facts(seed, 60, seed % 3 > 0)
    )
    assert compiled == expected


@pytest.mark.parametrize(
    "rules",
    [
        "initiatedAt(f,T) :- night(T), not holdsAt(f,T). terminatedAt(f,T) :- holdsAt(f,T).",
        "initiatedAt(f(X,Y),T) :- happensAt(ping(X),T), near(X,Y,T). terminatedAt(f(X,Y),T) :- night(T), X != Y.",
        "initiatedAt(f(X,on),T) :- happensAt(ping(X),T). initiatedAt(f(X,off),T) :- holdsAt(f(X,on),T)."
        "terminatedAt(f(X,M),T) :- night(T).",
        "fluent(f(X,Y)) :- tall(X), thing(Y). initiatedAt(f(X,Y),T) :- near(X,Y,T).",
        "fluent(f(X,Y)) :- thing(X), thing(Y), X < Y. initiatedAt(f(X,Y),T) :- near(X,Y,T).",
        "initiatedAt(f(X,Y,Z),T) :- near(X,Y,T), near(Y,Z,T). terminatedAt(f(a,Y,Z),T) :- happensAt(ping(Z),T).",
    ],
)
def test_edge_case_theories_match_the_hosts_inference(rules):
    compiled, expected = infer_compiled_and_host(Source(rules), generate_facts(1, 40))
    assert expected
    assert compiled == expected


def test_all_builds_agree_on_random_input_words(tmp_path):
    model = compile_rules(Theory(generate_theory(3, ("f", "g"))), 3).model
    words = np.random.default_rng(0).integers(-2000, 32768, (150 * model.image.block_words, 1)).astype(np.int16)
    words |= np.int16(0x7FFF) * (np.arange(len(words)) % 5 == 0)[:, None]
    assert len(assert_builds_agree(model, [words], tmp_path)) > 20


def test_an_event_names_the_rules_that_started_and_ended_it():
    theory = Theory(Source(MEETING))
    compiled = compile_rules(theory, 2, rate=2)
    facts = Source("time(0..9). person(a;b). friendly(a). gap(a,b,30,(1;6)). happensAt(wave(a),3).")
    records = BlockRecognizer(compiled.model).recognise_blocks([FactReplay(compiled, Reasoner(theory), facts).rows])
    events = [event for event in map(EventDecoder(compiled.model).decode, records) if not event.ongoing]
    start, end = (rule.weighted_text for rule in theory.rules)
    assert [(e.label, e.start, e.end, e.reason, e.end_reason) for e in events] == [
        ("meet(e0,e1)", 1, 2, start, end),
        ("meet(e0,e1)", 3.5, 5, start, "the stream ended"),
    ]


def test_application_asserts_facts_about_entities_that_enter_and_leave():
    compiled = compile_rules(Theory(Source(MEETING)), 2)
    assert compiled.inputs == ["gap(X,Y,V,T)", "friendly(X)", "happensAt(wave(X),T)"]
    facts = Facts(Recognizer(compiled.model.read_image()))

    def run_step():
        events = range(facts.step())
        return [
            (facts.recognizer.event(index, EVENT_KIND), facts.entity(index, 0), facts.entity(index, 1))
            for index in events
        ]

    facts.enter("bo")
    facts.put("friendly(X)", "ann")
    facts.put("gap(X,Y,V,T)", "ann", "bo", value=31)
    assert run_step() + run_step() == []
    facts.put("gap(X,Y,V,T)", "ann", "bo", value=30)
    assert (run_step(), run_step()) == ([], [(BEGIN, "ann", "bo")])
    facts.leave("ann")
    with pytest.raises(ValueError, match="more entities"):
        facts.enter("cy")
    assert run_step() == [(END, "ann", "bo")]
    facts.put("gap(X,Y,V,T)", "cy", "bo", value=1)
    assert run_step() + run_step() == [], "a new entity must not inherit the facts of the slot's previous entity"
    with pytest.raises(ValueError, match="no input"):
        facts.put("gap(X,Y)", "cy", "bo")
    with pytest.raises(ValueError, match="number of entities"):
        facts.put("friendly(X)", "cy", "bo")


def test_too_many_entities_are_rejected():
    with pytest.raises(KinetabError, match="more than 2 entities at time 0"):
        infer_compiled_and_host(generate_theory(0), generate_facts(0, with_presence=False), entities=2)


def test_rule_that_a_board_cannot_evaluate_is_rejected():
    rules = "initiatedAt(f(X),T) :- hot(X,T).\ninitiatedAt(g(X),T) :- near(X,Y,T), holdsAt(f(Y),T)."
    with pytest.raises(KinetabError, match="<text>:2: on a board"):
        compile_rules(Theory(Source(rules)))
