"""The two-state chain against an enumeration of all paths."""

from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest

from kinetab.learn.rules import HARD, Clause, ClauseSet
from kinetab.learn.rules.clauses import ChainLayout, decode_exclusive
from kinetab.learn.rules.timers import HAPPENED_WITHIN, HELD_FOR, OWN_STATE, TimerLiteral


def generate_case(seed):
    random = np.random.default_rng(seed)
    clauses = [
        Clause(
            bool(random.integers(2)),
            tuple(random.integers(6, size=random.integers(3)).tolist()),
            HARD if random.random() < 0.1 else round(random.uniform(-1, 3), 3),
        )
        for _ in range(random.integers(1, 7))
    ]
    return ClauseSet(tuple(clauses), round(random.uniform(0, 1.5), 3)), random.random((8, 3)) < 0.5


def score_path(theory, truth, path):
    total = 0.0
    for row, (before, after) in zip(truth, pairwise(path), strict=False):
        firing = [clause for clause in theory.clauses if all(row[code // 2] != code % 2 for code in clause.body)]
        forced = [clause.initiates for clause in firing if clause.weight == HARD]
        if (forced and after != any(forced)) or (
            before != after and not any(clause.initiates == after for clause in firing)
        ):
            return -np.inf
        total += sum(clause.weight for clause in firing if clause.initiates == after and clause.weight != HARD)
        total -= theory.inertia * (before != after)
    return total


def score_all_paths(theory, truth):
    paths = np.array([(False, *rest) for rest in product((False, True), repeat=len(truth) - 1)])
    return paths, np.array([score_path(theory, truth, path) for path in paths])


@pytest.mark.parametrize("seed", range(60))
def test_map_and_probabilities_agree_with_enumeration(seed):
    theory, truth = generate_case(seed)
    paths, scores = score_all_paths(theory, truth)
    assert score_path(theory, truth, theory.infer(truth)) == pytest.approx(scores.max())
    assert theory.infer(truth, "probability") == pytest.approx(np.exp(scores) @ paths / np.exp(scores).sum())


@pytest.mark.parametrize("seed", range(30))
def test_the_causal_state_is_the_end_of_the_best_path_so_far(seed):
    theory, truth = generate_case(seed)
    assert theory.infer(truth, "causal").tolist() == [
        theory.infer(truth[: index + 1])[-1] for index in range(len(truth))
    ]


@pytest.mark.parametrize("inference", ["map", "causal", "crisp", "probability"])
def test_concatenated_episodes_are_independent(inference):
    for seed in range(20):
        theory, truth = generate_case(seed)
        separate = np.concatenate([theory.infer(truth[:5], inference), theory.infer(truth[5:], inference)])
        assert theory.infer(truth, inference, [0, 5]).astype(float) == pytest.approx(separate.astype(float))


def test_rules_decide_next_point_and_initiation_wins_conflict():
    theory = ClauseSet((Clause(True, (0,)), Clause(False, (2,))))
    truth = np.array([[1, 0], [0, 0], [1, 1], [0, 1], [0, 0]], bool)
    assert theory.infer(truth, "crisp").tolist() == [False, True, True, True, False]


def test_unbounded_margin_does_not_overflow():
    theory = ClauseSet((Clause(True, (), 1000.0), Clause(False, (0,), 1000.0), Clause(False, (0,), 1.0)))
    truth = np.zeros((5000, 1), bool)
    truth[-2] = True
    assert theory.infer(truth, "causal")[-3:].tolist() == [True, True, False]


@pytest.mark.parametrize("seed", range(40))
def test_own_state_chain_agrees_with_enumeration(seed):
    theory, truth = generate_case(seed)
    random = np.random.default_rng(seed)
    timers = [
        TimerLiteral(
            OWN_STATE,
            str(random.choice([HELD_FOR, HAPPENED_WITHIN])),
            1,
            int(random.integers(1, 4)),
            random.random() < 0.5,
        )
        for _ in theory.clauses
    ]
    theory = replace(
        theory,
        clauses=tuple(replace(clause, timers=(timer,)) for clause, timer in zip(theory.clauses, timers, strict=True)),
    )

    def score_own_state_path(path):
        """With own-state literals, a path pays for the firing rules that it contradicts."""
        total = 0.0
        for time, (before, after) in enumerate(pairwise(path)):
            firing = []
            for clause, timer in zip(theory.clauses, timers, strict=True):
                window = [False, *path][max(0, time + 2 - timer.duration) : time + 2]
                if (all(window) if timer.operator == HELD_FOR else any(window)) != timer.negated:
                    firing += [clause] * all(truth[time, code // 2] != code % 2 for code in clause.body)
            forced = [clause.initiates for clause in firing if clause.weight == HARD]
            if (forced and after != any(forced)) or (
                before != after and all(clause.initiates != after for clause in firing)
            ):
                return -np.inf
            total -= sum(clause.weight for clause in firing if clause.initiates != after and clause.weight != HARD)
            total -= theory.inertia * (before != after)
        return total

    paths = np.array([(False, *rest) for rest in product((False, True), repeat=len(truth) - 1)])
    scores = np.array([score_own_state_path(path.tolist()) for path in paths])
    assert score_own_state_path(theory.infer(truth).tolist()) == pytest.approx(scores.max())
    assert theory.infer(truth, "probability") == pytest.approx(np.exp(scores) @ paths / np.exp(scores).sum())


@pytest.mark.parametrize("seed", range(10))
def test_exclusive_chain_agrees_with_enumeration(seed):
    random, layout = np.random.default_rng(seed), ChainLayout.from_offsets(6, [])
    gains, inertia = random.integers(-2000, 2000, (6, 2)).astype(float), random.integers(1500) / 1000
    gains[0] = layout.reset_margins[0]
    paths = np.array([(0, *rest) for rest in product(range(3), repeat=5)])
    steps = np.pad(gains, ((0, 0), (1, 0)))[np.arange(6), paths] / 1000 - inertia * (np.diff(paths, prepend=0) != 0)
    states, odds = np.eye(3)[paths, 1:], np.exp(steps.sum(axis=1))
    assert decode_exclusive(gains, layout, inertia, "map").tolist() == states[odds.argmax()].tolist()
    assert decode_exclusive(gains, layout, inertia, "probability") == pytest.approx(
        np.tensordot(odds, states, 1) / odds.sum()
    )
    causal_states = np.pad(decode_exclusive(gains, layout, inertia, "causal"), ((0, 0), (1, 0))).argmax(axis=1)
    assert causal_states.tolist() == paths[steps.cumsum(axis=1).argmax(axis=0), np.arange(6)].tolist()
