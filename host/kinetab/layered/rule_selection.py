"""The choice between WoLED's weighted theory, a single conjunction and a toggle, by F1 under causal inference.

The last two are much easier to read, so the weighted theory is kept only if it is clearly better. One of the
conjunctions copies a lower layer's label, so a learned label scores at least as well as that layer on held-out folds.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules import ClauseSet, Episode
from kinetab.metrics import DetectionCounts

FAVOUR_CANDIDATES = (0, 0.25, 0.5, 0.75, 1, 1.25, 1.5, 2, -0.5)  # added to the weight of the rule without conditions
INERTIA_CANDIDATES = (0.0, 2.0, 5.0, 10.0, 20.0, 40.0)
MIN_WEIGHT = 0.1
BEAM_WIDTH = 8

type Bits = NDArray[np.uint8]  # one bit per step


class ScoredConjunction(NamedTuple):
    atoms: tuple[int, ...]
    backdate_steps: int
    f1: float


class ScoredTheory(NamedTuple):
    theory: ClauseSet
    backdate_steps: int
    f1: float


def _compute_f1(predicted: Bits, expected: Bits) -> float:
    totals = (int(np.bitwise_count(bits).sum()) for bits in (predicted & expected, predicted, expected))
    return DetectionCounts.from_totals(*totals).f1


def _pack_steps(masks: Iterable[NDArray[np.bool_]]) -> Bits:
    """Pack arrays whose last axis is the steps of one episode each."""
    return np.concatenate([np.packbits(mask, axis=-1) for mask in masks], axis=-1)


def _pack_delayed_labels(episodes: Sequence[Episode], delay_steps: int) -> Bits:
    """Return the output that would be correct once backdated by `delay_steps`. `episodes` must be in time order."""
    masks = [episode.holds[1:] for episode in episodes]
    delayed = np.pad(np.concatenate(masks), (delay_steps, 0), "edge")[: sum(map(len, masks))]
    return _pack_steps(np.split(delayed, np.cumsum([len(mask) for mask in masks])[:-1]))


def tune_theory(theory: ClauseSet, episodes: Sequence[Episode], delays: Sequence[int]) -> ScoredTheory:
    """Return `theory` with the favour, inertia and backdating that maximise F1.

    WoLED minimises the number of wrong steps, and by that measure a rare event is best reported late or never.
    """
    used_atoms = sorted({literal >> 1 for clause in theory.clauses for literal in clause.body})
    episode_rows = [episode.truth[:, used_atoms] for episode in episodes]
    atom_rows, episode_starts = np.concatenate(episode_rows), np.cumsum([len(rows) for rows in episode_rows])[:-1]
    labels_by_delay = {delay: _pack_delayed_labels(episodes, delay) for delay in delays}
    shifted_clauses = [theory.shift_bias(favour, MIN_WEIGHT).clauses for favour in FAVOUR_CANDIDATES]
    results = []
    for candidate in [theory, *(ClauseSet(*pair) for pair in product(shifted_clauses, INERTIA_CANDIDATES))]:
        clauses = tuple(
            replace(clause, body=tuple(2 * used_atoms.index(literal >> 1) for literal in clause.body))
            for clause in candidate.clauses
        )
        inferred = ClauseSet(clauses, candidate.inertia).infer(atom_rows, "causal", episode_starts).astype(bool)
        predicted = _pack_steps(mask[1:] for mask in np.split(inferred, episode_starts))
        results += [ScoredTheory(candidate, delay, _compute_f1(predicted, labels_by_delay[delay])) for delay in delays]
    return max(results, key=lambda result: result.f1)


def find_conjunction(
    episodes: Sequence[Episode], atom_costs: dict[int, float], max_length: int, delays: Sequence[int], min_f1: float
) -> ScoredConjunction | None:
    """Return the conjunction of up to `max_length` atoms with the best F1 minus `atom_costs`, by beam search.

    Only conjunctions with an F1 above `min_f1` are returned.
    """
    atom_bits = _pack_steps(episode.truth[:-1].T for episode in episodes)

    def compute_net_score(conjunction: ScoredConjunction) -> float:
        return conjunction.f1 - sum(atom_costs[atom] for atom in conjunction.atoms)

    results: list[ScoredConjunction] = []
    for delay in delays:
        expected = _pack_delayed_labels(episodes, delay)
        beam: list[tuple[int, ...]] = [()]
        for _ in range(max_length):
            bodies = sorted({tuple(sorted((*body, atom))) for body in beam for atom in atom_costs if atom not in body})
            scored = [
                ScoredConjunction(body, delay, _compute_f1(np.bitwise_and.reduce(atom_bits[list(body)]), expected))
                for body in bodies
            ]
            best = sorted(scored, key=compute_net_score, reverse=True)[:BEAM_WIDTH]
            results += best
            beam = [conjunction.atoms for conjunction in best]
    return max((result for result in results if result.f1 > min_f1), key=compute_net_score, default=None)


def find_toggle(
    episodes: Sequence[Episode], starts_recording: Sequence[bool], atoms: Sequence[int], min_f1: float
) -> ScoredConjunction | None:
    """Return the one of `atoms` with the best F1 for a label that is inverted at each step where the atom is true."""
    expected, results = _pack_delayed_labels(episodes, 0), []
    masks, last_states = [], np.zeros(len(atoms), bool)
    for episode, is_first in zip(episodes, starts_recording, strict=True):
        states = np.logical_xor.accumulate(episode.truth[:-1, atoms]) ^ (last_states & (not is_first))
        masks.append(states.T)
        last_states = states[-1]
    for atom, predicted in zip(atoms, _pack_steps(masks), strict=True):
        results.append(ScoredConjunction((atom,), 0, _compute_f1(predicted, expected)))
    return max((result for result in results if result.f1 > min_f1), key=lambda result: result.f1, default=None)
