"""Learners of Event Calculus rules for one fluent, from a boolean matrix of atoms by time point.

`kinetab.rules` builds that matrix from facts and modes, but any boolean columns can be used.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules.clauses import HARD, Clause, ClauseSet, Episode
from kinetab.learn.rules.oled import OLED
from kinetab.learn.rules.settings import Settings
from kinetab.learn.rules.woled import WoLED

__all__ = ["HARD", "OLED", "Clause", "ClauseSet", "Episode", "Settings", "WoLED", "create_learner", "learn_clauses"]


def create_learner(settings: Settings, given: ClauseSet | None = None) -> WoLED | OLED:
    return (WoLED if settings.method == "woled" else OLED)(settings, given or ClauseSet(()))


def learn_clauses(
    episodes: Sequence[Episode],
    settings: Settings | None = None,
    allowed: NDArray[np.bool_] | None = None,
    given: ClauseSet | None = None,
    passes: int = 0,
) -> ClauseSet:
    """Learn from `episodes` in one pass, then refine the weights in `passes` shuffled passes."""
    settings = settings or Settings()
    learner = create_learner(settings, given)
    learner.partial_fit(episodes, allowed)
    final_learner = learner.finalise()
    for order in generate_permutations(len(episodes), passes, settings.seed):
        final_learner.refine_weights(episodes[index] for index in order)
    return final_learner.get_clauses()


def generate_permutations(length: int, count: int, seed: int) -> Iterator[list[int]]:
    random = np.random.default_rng(seed)
    return (random.permutation(length).tolist() for _ in range(count))
