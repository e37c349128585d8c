"""Constructs whose result must be exact, or an error that names the cause."""

import pytest

from kinetab.errors import KinetabError
from kinetab.rules import Source, Theory, compile_rules, evaluate, infer
from kinetab.rules.compiler.replay import FactReplay
from kinetab.rules.inference.reasoner import Reasoner
from kinetab.rules.inference.timeline import format_intervals

LAMP = "initiatedAt(lit(X),T) :- happensAt(on(X),T).\nterminatedAt(lit(X),T) :- happensAt(off(X),T).\n"
FACTS = "time(0..9). happensAt(on(a),2). happensAt(off(a),5). happensAt(enter(bob,a),4)."
LIT = "holdsAt(lit(a),3..5)."
COMMUTE = """multiValued(room/2).
initiatedAt(room(P,R),T) :- happensAt(enter(P,R),T).
initiatedAt(paid(P),T) :- happensAt(pay(P),T).   terminatedAt(paid(P),T) :- happensAt(refund(P),T).
holdsAt(welcome(P),T) :- holdsAt(paid(P),T).     holdsAt(welcome(P),T) :- holdsAt(room(P,lobby),T)."""
VISIT = "time(0..20). happensAt(enter(al,gym),(1;15)). "
VISIT += "happensAt(pay(al),5). happensAt(enter(al,lobby),8). happensAt(refund(al),10)."


def list_intervals(result):
    return sorted(format_intervals([result]))


@pytest.mark.parametrize(
    ("rules", "facts", "expected"),
    [
        ("initiatedAt(lit(a),5).", FACTS, ["holdsAt(lit(a),6..9)."]),
        (LAMP + "holdsAt(bright(X),T) :- holdsAt(lit(X),T).", FACTS, ["holdsAt(bright(a),3..5).", LIT]),
        (
            LAMP + "initiatedAt(seen(P,X),T) :- holdsAt(lit(X),T), happensAt(enter(P,X),T).",
            FACTS,
            [LIT, "holdsAt(seen(bob,a),5..9)."],
        ),
        (
            LAMP + "initiatedAt(hot(X),T) :- holdsAt(lit(X),T), happensAt(on(X),T-2).",
            FACTS,
            ["holdsAt(hot(a),5..9).", LIT],
        ),
        (
            LAMP + "happensAt(alarm,T) :- heldFor(lit(_),2,T).",
            FACTS,
            ["happensAt(alarm,4).", "happensAt(alarm,5).", LIT],
        ),
        (LAMP, FACTS + " initially(lit(a)).", ["holdsAt(lit(a),0..5)."]),
        (LAMP + "#const last=3. #const door=a.", "time(0..last). happensAt(on(door),1).", ["holdsAt(lit(a),2..3)."]),
        (LAMP, "%* old %* note *% happensAt(on(b),0). *%\n" + FACTS, [LIT]),
        (
            LAMP + "initiatedAt(far,T) :- gap(A,B,T), B != 0, A/B*A > 9.",
            FACTS + " gap(5,0,1). gap(40000,1,7).",
            ["holdsAt(far,8..9).", LIT],
        ),
        (
            COMMUTE,
            VISIT,
            [
                "holdsAt(paid(al),6..10).",
                "holdsAt(room(al,gym),16..20).",
                "holdsAt(room(al,gym),2..8).",
                "holdsAt(room(al,lobby),9..15).",
                "holdsAt(welcome(al),6..15).",
            ],
        ),
    ],
)
def test_host_and_compiled_image_give_exact_intervals(rules, facts, expected):
    theory = Theory(Source(rules))
    assert list_intervals(infer(theory, Source(facts))[0]) == expected
    compiled = compile_rules(theory, with_initial_states=True)
    assert list_intervals(FactReplay(compiled, Reasoner(theory), Source(facts)).run_model()) == expected


def test_initial_fluent_needs_no_initiation():
    rules = "initiatedAt(mode(fast),T) :- happensAt(on(a),T). terminatedAt(mode(eco),T) :- happensAt(on(a),T)."
    (result,) = infer(Theory(Source(rules)), Source(FACTS + " initially(mode(eco))."))
    assert list_intervals(result) == ["holdsAt(mode(eco),0..2).", "holdsAt(mode(fast),3..9)."]


@pytest.mark.parametrize(
    ("rule", "facts", "message"),
    [
        ("initiatedAt(f,T) :- x(A,T), (A-1)*(A-1) < 9.", "x(50000,1).", r"r:3: .* overflows"),
        ("initiatedAt(f,T) :- x(A,T), A+A < 9.", "x(2000000000,1).", r"r:3: .* overflows"),
        ("y(A**3,T) :- x(A,T). initiatedAt(f,T) :- y(_,T).", "x(2000,1).", r"r:3: .* overflows"),
        ("initiatedAt(f,T) :- time(T), #count { A : x(A,T), A*A > 9 } > 0.", "x(50000,1).", r"r:3: .* overflows"),
        ("", "x(100000*100000,1).", r"f:1: .* overflows"),
        ("", "x(1/0,1).", "f:1: operation undefined"),
        ("initiatedAt(f,T) :- x(A,T), 6/A > 1.", "x(0,1).", "r:3: .* divides by zero"),
        ("initiatedAt(f,T) :- x(A,T), A*A > 1.", 'x("5",1).', "r:3: .* A is not an integer"),
        ("initiatedAt(f,T) :- x(A,T), A > 1.", "x(nan,1).", "r:3: .* not an integer"),
        ("initiatedAt(f,T) :- x(A,T), x(B,T), A > B.", "x(nan,1). x(2,1).", "r:3: .* not an integer"),
        ("initiatedAt(f,T) :- heldFor(x(above(1)),2,T). #defined x/2.", "x(nan,1).", "r:3: .* not an integer"),
        ("initiatedAt(f,T) :- heldFor(x(a),2,T).", "x(a,1).", "add #defined x/2"),
        ("initiatedAt(f,T) :- heldFor(lit(a),0,T).", "", "r:3: heldFor takes"),
        ("initiatedAt(f(X)=true,T) :- happensAt(on(X),T).", "", r"r:3: .*multiValued\(location/2\)"),
        ("", "initially(lot(a)).", r"initially\(lot\(a\)\) names a fluent that no rule"),
        ("", "time(20). happensAt(on(b),15).", r"happensAt\(on\(b\),15\) lies between two time points"),
        ("initiatedAt(f,T) :- x(slow,T).", "#const slow=2. x(2,1).", "f:1: .* move this #const"),
        ('note("C:\\données").', "", "r:3: syntax error in a string"),
        ('note("\\q #include "f". ").', "", "r:3: syntax error in a string"),
        ("n(" + "1+" * 100_000 + "1).", "", "r:3: terms are nested"),
        ("initiatedAt(many(1..6000),0).", "time(0..10000).", "more than 50,000,000 pairs"),
    ],
    ids=lambda text: text[:30],
)
def test_input_without_an_exact_result_is_an_error(rule, facts, message):
    with pytest.raises(KinetabError, match=message):
        infer(Theory(Source(LAMP + rule, "r")), Source(f"{facts} {FACTS}", "f"))


def test_property_does_not_become_a_time_point():
    with pytest.raises(KinetabError, match="whether the last argument of speed/2 is a time"):
        infer(Theory(Source(LAMP)), Source("happensAt(on(a),2). happensAt(off(a),50). speed(a,1000)."))


@pytest.mark.parametrize(
    ("rule", "reads_future"),
    [
        ("initiatedAt(f,T) :- happensAt(on(a),T+5).", True),
        ("initiatedAt(f,T-1) :- happensAt(on(a),T).", True),
        ("initiatedAt(f,T) :- time(T), happensAt(on(a),U), U > T.", True),
        ("initiatedAt(f,T) :- time(T), not happensAt(off(a),U) : U = T..T+2.", True),
        ("soon(T) :- time(T), U = T+1, happensAt(on(a),U). initiatedAt(f,T) :- soon(T).", True),
        ("ever(X) :- happensAt(on(X),_). initiatedAt(f,T) :- ever(a), time(T).", True),
        ("initiatedAt(f,T) :- time(T), happensAt(on(a),U), U < T, T-U <= 3.", False),
        ("initiatedAt(f,T+2) :- happensAt(on(a),T), time(T+2).", False),
        ("initiatedAt(f,T) :- time(T), #count { U : happensAt(on(a),U), U = T-3..T } > 0.", False),
        ("ever(X) :- happensAt(on(X),_). fluent(lit(X)) :- ever(X).", False),
    ],
)
def test_reading_the_future_is_rejected_for_causal_inference_and_boards(rule, reads_future):
    theory, facts = Theory(Source(LAMP + rule, "r")), Source(FACTS)
    assert list(evaluate(theory, facts, inference="map")["lit/1"]) == (["map"] if reads_future else ["map", "causal"])
    for run in (
        lambda: evaluate(theory, facts),
        lambda: compile_rules(theory),
        lambda: infer(theory, facts, continuous=True),
    ):
        if reads_future:
            with pytest.raises(KinetabError, match=r"r:3: .* can read the future"):
                run()
        else:
            run()


@pytest.mark.parametrize(
    ("rule", "inference", "message"),
    [
        ("", None, "time points that follow those of the previous file"),
        ("initiatedAt(f,T) :- time(T), happensAt(on(a),U), U < T.", None, "arbitrarily far in the past"),
        ("1 initiatedAt(f,T) :- happensAt(on(a),T).", "map", "needs the whole stream"),
    ],
)
def test_continuous_inference_rejects_what_it_cannot_bound(rule, inference, message):
    with pytest.raises(KinetabError, match=message):
        infer(Theory(Source(LAMP + rule)), [Source(FACTS)] * 2, inference, continuous=True)
