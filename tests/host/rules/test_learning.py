import re
import tracemalloc

import clingo
import numpy as np
import pytest

from kinetab.errors import KinetabError
from kinetab.learn.rules import Clause, ClauseSet, Episode, WoLED, learn_clauses
from kinetab.learn.rules.oled import OLED, CandidateRule
from kinetab.learn.rules.outcome_counts import OutcomeCountTable
from kinetab.learn.rules.weights import SHIFT, RuleWeights
from kinetab.rules import RuleLearner, Settings, Source, Theory, cross_validate, evaluate, infer
from tests.support import ROOT
from tests.support.rules import generate_facts
from tools.bench.datasets.caviar import load_splits
from tools.bench.synthetic.planted_rules import PLANTED_RULES, generate_pump_facts, parse_rule_structure

EXAMPLES = ROOT / "examples" / "caviar"


def compute_f1(theory, facts):
    return min(scores_by_inference["map"].f1 for scores_by_inference in evaluate(theory, facts).values())


def generate_annotated_facts(rules, seeds, length=300, background=()):
    true_theory = Theory(Source(rules), background)
    sources = [generate_facts(seed, length, with_presence=False) for seed in seeds]
    return [
        Source("\n".join([source.text, *result.facts()]), source.name)
        for source, result in zip(sources, infer(true_theory, sources), strict=True)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_planted_rules_are_recovered_through_ten_percent_label_noise(seed):
    theory = RuleLearner("filling/2").fit([generate_pump_facts(10 * seed + index) for index in range(6)])
    assert parse_rule_structure(str(theory)) == PLANTED_RULES
    assert compute_f1(theory, generate_pump_facts(999, noise=0)) == 1


def test_oled_learns_crisp_rules():
    learner = RuleLearner("filling/2", settings=Settings(method="oled", min_precision=0.95))
    theory = learner.fit([generate_pump_facts(seed, noise=0) for seed in range(8)])
    assert all(
        line.startswith(("initiatedAt", "terminatedAt")) for line in str(theory).splitlines() if "support" in line
    )
    assert compute_f1(theory, generate_pump_facts(999, noise=0)) > 0.9


def test_oled_precision_uses_unrounded_counts():
    rule = CandidateRule(True, np.array([0]), (0,), 1000, np.array([[50.25, 0, 900]] * 2))
    (clause,) = OLED(rules=[rule]).get_clauses().clauses
    assert (clause.support, clause.precision) == (50, 1)


@pytest.mark.parametrize(
    ("target", "rules"),
    [
        ("f/0", "initiatedAt(f,T) :- night(T). terminatedAt(f,T) :- not night(T)."),
        ("f/1", "initiatedAt(f(X),T) :- happensAt(ping(X),T), tall(X). terminatedAt(f(X),T) :- colour(X,red,T)."),
        ("f/1", "initiatedAt(f(X),T) :- heat(X,V,T), V > 7. terminatedAt(f(X),T) :- heat(X,V,T), V <= 1."),
        (
            "f/3",
            "initiatedAt(f(X,Y,Z),T) :- near(X,Y,T), near(Y,Z,T), X != Y, Y != Z, X != Z."
            "terminatedAt(f(X,Y,Z),T) :- not happensAt(ping(Z),T).",
        ),
        (
            "f/2",
            "initiatedAt(f(X,hot),T) :- happensAt(ping(X),T). terminatedAt(f(X,hot),T) :- night(T)."
            "initiatedAt(f(X,cold),T) :- colour(X,blue,T). terminatedAt(f(X,cold),T) :- happensAt(ping(X),T).",
        ),
    ],
    ids=["no arguments", "static and constant", "thresholds", "three entities and negation", "constants in the head"],
)
def test_modes_are_derived_and_the_rules_found(target, rules):
    *train, test = generate_annotated_facts(rules, range(4))
    assert compute_f1(RuleLearner(target).fit(train), test) == 1


def test_output_variable_links_another_entity():
    rules = "initiatedAt(f(X),T) :- near(X,Z,T), colour(Z,red,T). terminatedAt(f(X),T) :- night(T)."
    modes = """modeh(initiatedAt(f(+thing),+time))
    modeb(near(+thing,-thing,+time))  modeb(colour(+thing,#hue,+time))  modeb(night(+time))"""
    *train, test = generate_annotated_facts(rules, range(3))
    theory = RuleLearner(modes=Source(modes)).fit(train)
    assert "near_colour(X,red,T)" in str(theory)
    assert compute_f1(theory, test) == 1


def test_a_target_may_build_on_an_earlier_one():
    rules = """initiatedAt(f(X),T) :- happensAt(ping(X),T), night(T). terminatedAt(f(X),T) :- colour(X,red,T).
    initiatedAt(g(X),T) :- holdsAt(f(X),T). terminatedAt(g(X),T) :- night(T)."""
    modes = """head(initiatedAt(f(+any),+time)). head(initiatedAt(g(+any),+time)). body(holdsAt(f(+any),+time)).
    body(happensAt(ping(+any),+time)). body(night(+time)). body(colour(+any,#hue,+time))."""
    *train, test = generate_annotated_facts(rules, range(3))
    theory = RuleLearner(modes=Source(modes)).fit(train)
    assert "initiatedAt(g(X),T) :- holdsAt(f(X),T)." in str(theory)
    assert compute_f1(theory, test) == 1


def test_learned_weights_suppress_incorrect_given_rule():
    true_rules = "initiatedAt(f(X),T) :- happensAt(ping(X),T).\nterminatedAt(f(X),T) :- night(T).\n"
    given = Source(true_rules + "initiatedAt(f(X),T) :- heat(X,A,T), heat(X,B,T-1), A < B.")
    *train, test = generate_annotated_facts(true_rules, range(4))
    theory = RuleLearner(rules=given, settings=Settings(new_rules=False)).fit(train, passes=3)
    assert {rule.text for rule in theory.rules} == {rule.text for rule in Theory(given).rules}
    assert compute_f1(Theory(given), test) + 0.02 < compute_f1(theory, test)


def test_the_users_rules_are_kept_and_completed():
    start = "initiatedAt(f(X),T) :- happensAt(ping(X),T)."
    *train, test = generate_annotated_facts(start + "terminatedAt(f(X),T) :- night(T).", range(3))
    theory = RuleLearner("f/1", rules=Source(start)).fit(train)
    assert start in str(theory)
    assert compute_f1(theory, test) == 1


@pytest.mark.parametrize("method", ["woled", "oled"])
def test_resumed_learner_equals_uninterrupted_learner(tmp_path, method):
    files = [generate_pump_facts(seed, 600, noise=0) for seed in range(4)]
    learners = [RuleLearner("filling/2", settings=Settings(method)).partial_fit(files[:2]) for _ in range(2)]
    learners[1].build_theory()
    learners[1].save(tmp_path / "state")
    learners[1] = RuleLearner.load(tmp_path / "state")
    uninterrupted, resumed = (str(learner.partial_fit(files[2:]).build_theory()) for learner in learners)
    assert "initiatedAt" in uninterrupted
    assert resumed == uninterrupted
    content = (tmp_path / "state").read_bytes()
    for damaged in (b"", content[:-9], content[:99] + b"?" + content[100:]):
        (tmp_path / "state").write_bytes(damaged)
        with pytest.raises(KinetabError, match="cannot resume"):
            RuleLearner.load(tmp_path / "state")


def test_learned_file_is_valid_clingo_and_round_trips():
    files = [generate_pump_facts(seed, 500) for seed in range(2)]
    text = str(RuleLearner("filling/2", settings=Settings(style="evidence")).fit(files))
    control = clingo.Control()
    control.add(re.sub(r"(?m)^[\d.]+ ", "", text) + files[0].text)
    control.ground([("base", [])])
    assert any(control.symbolic_atoms.by_signature("initiatedAt", 2))
    relearned = RuleLearner(rules=Source(text), settings=Settings(new_rules=False, rate=0)).fit(files)
    assert str(relearned) == text


def test_adagrad_follows_its_formula():
    weights = RuleWeights()
    weights.set_rules({(True, ()): 0.0})
    # The margin makes holding win at all five points, where the annotation has it at none: a gradient of 5.
    weights.update(np.ones((1, 5), bool), np.zeros(5, bool), Settings(rate=0.5, sparsity=0.1))
    step = 0.5 / (1 + 5)
    assert weights.table[0, SHIFT] == pytest.approx(-(5 * step - 0.1 * step))


def test_subsampling_preserves_outcome_totals():
    random, memory = np.random.default_rng(0), OutcomeCountTable()
    for _ in range(10):
        memory.add(random.integers(1 << 20, size=(4000, 1), dtype=np.uint64), random.random(4000) < 0.1, 2000, random)
    assert len(memory.rows) == 2000
    assert memory.counts.sum(axis=0) == pytest.approx((36000, 4000), rel=0.1)


def generate_noisy_episode(random):
    truth = random.random((1000, 40)) < 0.3
    holds = ClauseSet((Clause(True, (0, 2)), Clause(False, (4,)))).infer(truth)
    return Episode(truth, holds ^ (random.random(1000) < 0.1))


def test_peak_memory_is_independent_of_stream_length():
    peaks = []
    for length in (40, 400):
        random, learner = np.random.default_rng(0), WoLED(Settings(memory=2048))
        tracemalloc.start()
        learner.partial_fit(generate_noisy_episode(random) for _ in range(length))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert {clause.body for clause in learner.finalise().get_clauses().clauses} == {(0, 2), (4,)}
    assert peaks[1] < 1.5 * peaks[0]


@pytest.mark.parametrize("holds", [False, True])
@pytest.mark.parametrize(("length", "columns"), [(1, 2), (20, 2), (50, 0), (50, 70)])
def test_degenerate_streams_give_a_theory(holds, length, columns):
    truth = np.ones((length, columns), bool)
    theory = learn_clauses([Episode(truth, np.full(length, holds))], passes=1)
    assert theory.infer(truth)[-1] == (holds and length > 1)


def test_theory_respects_max_literals():
    files = [generate_pump_facts(seed, 500) for seed in range(2)]
    for style in ("triggers", "evidence"):
        assert (
            0 < RuleLearner("filling/2", settings=Settings(style=style, max_literals=8)).fit(files).literal_count <= 8
        )


def test_caviar_is_learned_in_small_theories(real_data):
    folds = load_splits(real_data / "caviar")["fragment"]
    halves = [[item for fold in folds[first::3] for item in fold] for first in range(3)]
    result = cross_validate(lambda: RuleLearner((), EXAMPLES / "background.lp", EXAMPLES / "modes.lp"), halves)
    assert result.mean_literal_count <= 60
    assert min(scores_by_inference["map"].f1 for scores_by_inference in result.scores.values()) > 0.85


def test_caviar_background_is_causal(real_data):
    text = (real_data / "caviar" / "26-Fight_RunAway2.lp").read_text()
    lines = [line for line in text.splitlines() if int((re.findall(r",(\d+)\)\.$", line) or [0])[0]) <= 330]
    names = re.findall(r"modeb\((\w+)\(", (EXAMPLES / "modes.lp").read_text())
    derived = []
    for facts in (text, "\n".join(lines)):
        control = clingo.Control(["--warn=none"])
        control.add(facts + (EXAMPLES / "background.lp").read_text())
        control.ground([("base", [])])
        symbols = [atom.symbol for atom in control.symbolic_atoms if atom.symbol.name in names]
        derived.append({str(symbol) for symbol in symbols if symbol.arguments[-1].number <= 330})
    assert {item.partition("(")[0] for item in derived[0]} == set(names)
    assert derived[0] == derived[1]
