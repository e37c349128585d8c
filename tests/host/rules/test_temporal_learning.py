"""The learner on generated theories with timers, inexact edges, a changing world and exclusive fluents."""

import numpy as np
import pytest

from kinetab.errors import KinetabError
from kinetab.rules import RuleLearner, Source, evaluate
from tools.bench.synthetic.temporal_rules import THEORIES, generate_stream


def compute_causal_f1(theory, facts):
    return np.mean([kinds["causal"].f1 for kinds in evaluate(theory, facts).values()])


@pytest.mark.parametrize(
    "name", ["threshold", "neighbour", "toggle", "timeout", "fixed_duration", "sequence", "counter"]
)
def test_theory_is_recovered_from_edges_up_to_two_points_off(name):
    theory = RuleLearner("f/1").fit(generate_stream(THEORIES[name], range(3), max_shift=2))
    assert compute_causal_f1(theory, generate_stream(THEORIES[name], [9])) >= 0.98
    assert theory.literal_count <= 7


def test_resumed_learner_forgets_a_rule_that_has_changed(tmp_path):
    RuleLearner("f/1").partial_fit(generate_stream(THEORIES["plain"], range(2))).save(tmp_path / "state")
    changed_rules = THEORIES["plain"].replace("start", "beep")
    theory = RuleLearner.load(tmp_path / "state").fit(generate_stream(changed_rules, [5]))
    assert "start" not in str(theory)
    assert compute_causal_f1(theory, generate_stream(changed_rules, [9])) == 1


def generate_day(seed, length=600):
    """Each activity makes its own sensor fire often, and every sensor also fires rarely by itself."""
    random = np.random.default_rng(seed)
    activities = random.integers(4, size=length)[np.cumsum(random.random(length) < 0.05)]
    lines = [f"time(0..{length})."]
    for index, name in enumerate(("cook", "wash", "rest")):
        is_active = activities == index
        lines += [f"holdsAt({name},{time + 1})." for time in np.flatnonzero(is_active)]
        lines += [
            f"happensAt(on(s{index}),{time})."
            for time in np.flatnonzero(random.random(length) < 0.02 + 0.8 * is_active)
        ]
    return Source("\n".join(lines), f"day {seed}")


def test_exclusive_fluents_share_a_chain_and_survive_saving(tmp_path):
    targets, days = ["cook/0", "wash/0", "rest/0"], [generate_day(seed) for seed in range(5)]
    learner = RuleLearner(targets).partial_fit(days[:3])
    learner.save(tmp_path / "state")
    theory = learner.fit(days[3:])
    assert "exclusive(cook,wash,rest)" in str(theory)
    assert compute_causal_f1(theory, generate_day(9)) > 0.9
    assert str(RuleLearner.load(tmp_path / "state").fit(days[3:])) == str(theory)


def test_cost_of_a_fluent_of_two_entities_follows_the_pairs_that_occur():
    lines = ["time(0..99). person(1..100)."]
    for first in range(1, 101):
        pair, start = f"{first},{first % 100 + 1}", first % 50
        lines.append(f"happensAt(call({pair}),{start}). happensAt(hang_up({pair}),{start + 9 + first % 7}).")
        lines.append(f"holdsAt(talking({pair}),{start + 1}..{start + 9 + first % 7}).")
    learner, facts = RuleLearner("talking/2"), Source("\n".join(lines))
    assert compute_causal_f1(learner.fit(facts), facts) == 1
    assert learner.point_count == 100 * 99


def test_too_many_event_types_are_rejected():
    facts = "time(0..9). holdsAt(f(a),2..4). " + " ".join(f"happensAt(e{index}(a),1)." for index in range(3000))
    with pytest.raises(KinetabError, match="3,000 predicates and events"):
        RuleLearner("f/1").fit(Source(facts))
