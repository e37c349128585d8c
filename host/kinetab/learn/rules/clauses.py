"""Clauses about one fluent, over atom indices, and inference with them.

The atoms at time point t decide the state at t + 1. The score of a path of states is the sum of the weights of the
initiations that fire before a point where the fluent holds, and of the terminations that fire before a point where it
does not, minus `inertia` per change. A change is possible only where a rule of its kind fires.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError, Parameter
from kinetab.learn.rules import bits, chain, exclusive_chain
from kinetab.learn.rules.own_state import OwnStateChain
from kinetab.learn.rules.timers import OWN_STATE, TimerLiteral, compute_age_ranges

CAN_START, CAN_END, MUST_START, MUST_END, RESET = chain.FLAGS
HARD = math.inf
WEIGHT_SCALE = chain.COUNTS_PER_UNIT  # weights are integer thousandths, so host, clingo and board agree exactly
MAX_WEIGHT = 1000
MAX_TOTAL_WEIGHT = 100_000
MAX_MARGIN = chain.MAX_MARGIN
MAX_OWN_TIMER_STEPS = 2_000_000_000  # points times the points that a timer on the fluent's own state spans

InferenceKind = Literal["map", "causal", "crisp", "probability"]
type Body = tuple[int, ...]  # each literal is 2 * atom index, plus 1 if it is negated
type PackedRows = NDArray[np.uint64]  # one row per time point, one bit per atom


@dataclass(frozen=True)
class Clause:
    initiates: bool  # initiatedAt; otherwise terminatedAt
    body: Body
    weight: float = HARD
    support: int = 0
    precision: float = 0.0
    timers: tuple[TimerLiteral, ...] = ()  # further conditions


class Episode(NamedTuple):
    """One ground fluent over consecutive time points: `truth[time, atom]`, and the annotation `holds[time]`."""

    truth: NDArray[np.bool_]
    holds: NDArray[np.bool_]


class ChainLayout(NamedTuple):
    """The points of several ground fluents, concatenated. Each field has one value per point."""

    times: NDArray[np.int64]
    is_first: NDArray[np.bool_]  # timers restart here
    is_reset: NDArray[np.bool_]  # the rules at the previous point do not apply; true wherever `is_first` is
    reset_margins: NDArray[np.int32]  # the margin of holding where `is_reset`

    @classmethod
    def from_offsets(cls, point_count: int, episode_offsets: ArrayLike) -> ChainLayout:
        """Return the layout of episodes with consecutive time points, in which the fluent does not hold at first."""
        is_first = np.isin(np.arange(point_count), np.append(episode_offsets, 0))
        return cls(np.arange(point_count), is_first, is_first, np.full(point_count, -MAX_MARGIN, np.int32))


@dataclass(frozen=True)
class ClauseSet:
    clauses: tuple[Clause, ...]
    inertia: float = 0.0

    @property
    def literal_count(self) -> int:
        """The number of literals, including heads."""
        return sum(1 + len(clause.body) + len(clause.timers) for clause in self.clauses)

    def to_crisp(self) -> ClauseSet:
        """Return the rules of positive weight as hard rules."""
        return ClauseSet(tuple(replace(clause, weight=HARD) for clause in self.clauses if clause.weight > 0))

    def shift_bias(self, shift: float, min_weight: float) -> ClauseSet:
        """Shift the weight of each rule without conditions toward holding, down to at least `min_weight`."""

        def shift_clause(clause: Clause) -> Clause:
            return replace(clause, weight=max(clause.weight + (shift if clause.initiates else -shift), min_weight))

        return replace(self, clauses=tuple(clause if clause.body else shift_clause(clause) for clause in self.clauses))

    def infer(
        self, truth: NDArray[np.bool_], inference: InferenceKind = "map", episode_offsets: ArrayLike = ()
    ) -> NDArray[np.generic]:
        """Return whether the fluent holds at each time point, or its probability. `episode_offsets` reset the state."""
        if not len(truth):
            return np.zeros(0, bool)
        values = self.decode(pack_rows(truth), ChainLayout.from_offsets(len(truth), episode_offsets), inference)
        return values if inference == "probability" else values > 0

    def decode(self, rows: PackedRows, layout: ChainLayout, inference: InferenceKind) -> NDArray[Any]:
        """Return, for each point, the MAP state, the probability, or for causal and crisp inference the margin."""
        if inference == "crisp":
            return self.to_crisp().decode(rows, layout, "causal")
        fires, inertia = self.compute_firings(rows, layout).view(np.uint8), round(self.inertia * WEIGHT_SCALE)
        initiates = np.array([clause.initiates for clause in self.clauses], bool)
        effects = compute_effects(initiates, [clause.weight for clause in self.clauses])
        if any(timer.atom == OWN_STATE for clause in self.clauses for timer in clause.timers):
            return self._decode_own_state(fires, effects, layout, inference)
        # The rules at one point decide the next, so the steps are shifted by one.
        gains, flags = chain.sum_rule_effects(fires, *effects)
        gains, flags = np.roll(gains, 1), np.roll(flags, 1)
        gains[layout.is_reset], flags[layout.is_reset] = layout.reset_margins[layout.is_reset], RESET
        if inference == "probability":
            return chain.compute_marginals(gains / WEIGHT_SCALE, flags, inertia / WEIGHT_SCALE)
        states, margins = chain.decode_states(gains, flags, inertia)
        return states if inference == "map" else margins

    def compute_firings(
        self, rows: PackedRows, layout: ChainLayout, own_states: NDArray[np.bool_] | None = None
    ) -> NDArray[np.bool_]:
        """Return where each clause fires. Without `own_states`, literals on the fluent's own state count as true."""
        fires = compute_firings(rows, [clause.body for clause in self.clauses])
        for clause_fires, clause in zip(fires, self.clauses, strict=True):
            for timer in clause.timers:
                truth = own_states if timer.atom == OWN_STATE else compute_firings(rows, [(2 * timer.atom,)])[0]
                if truth is not None:
                    clause_fires &= timer.evaluate(truth, layout.times, layout.is_first)
        return fires

    def compute_chain_gains(self, rows: PackedRows, layout: ChainLayout) -> NDArray[np.float64]:
        """Return this fluent's column of the gains for `decode_exclusive`."""
        weights = [round(clause.weight * WEIGHT_SCALE) * (1 if clause.initiates else -1) for clause in self.clauses]
        gains = np.array(weights, float) @ self.compute_firings(rows, layout)
        return np.where(layout.is_reset, layout.reset_margins, np.roll(gains, 1))

    def _decode_own_state(
        self,
        fires: NDArray[np.uint8],
        effects: tuple[NDArray[np.int64], NDArray[np.uint8]],
        layout: ChainLayout,
        inference: InferenceKind,
    ) -> NDArray[Any]:
        own_timers = [[timer for timer in clause.timers if timer.atom == OWN_STATE] for clause in self.clauses]
        age_ranges = np.array([compute_age_ranges(timers) for timers in own_timers], np.int64)
        max_age = max(timer.duration for timers in own_timers for timer in timers)
        is_deterministic = all(clause.weight == HARD for clause in self.clauses)
        if inference != "causal" and not is_deterministic:
            step = int(np.median(np.abs(np.diff(layout.times)))) if len(layout.times) > 1 else 1
            if len(layout.times) * min(len(layout.times), max_age // max(step, 1)) > MAX_OWN_TIMER_STEPS:
                raise KinetabError(
                    t"a timer of {max_age} on the fluent's own state is too long for {inference} inference with "
                    t"weights over {len(layout.times):,} points; use {Parameter('inference', 'causal')}"
                )
        results: list[NDArray[Any]] = []
        for first, end in pairwise([*np.flatnonzero(layout.is_first).tolist(), len(layout.times)]):
            own_chain = OwnStateChain(
                np.ascontiguousarray(fires[:, first:end]),
                *effects,
                age_ranges,
                max_age,
                round(self.inertia * WEIGHT_SCALE),
                layout.times[first:end],
                layout.is_reset[first:end].view(np.uint8),
                layout.reset_margins[first:end],
            )
            if inference == "causal":
                results.append(own_chain.compute_margins())
            elif is_deterministic:
                results.append(own_chain.compute_margins() > 0)
            elif inference == "map":
                results.append(own_chain.decode_states())
            else:
                results.append(own_chain.compute_marginals(1 / WEIGHT_SCALE))
        return np.concatenate(results)


def compute_effects(initiates: NDArray[np.bool_], weights: ArrayLike) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Return the gain that each rule adds when it fires, and the flag that it sets."""
    weights = np.asarray(weights, float)
    is_hard = weights == HARD
    counts = np.rint(np.where(is_hard, 0, weights) * WEIGHT_SCALE).astype(np.int64)
    flags = np.where(is_hard, np.where(initiates, MUST_START, MUST_END), np.where(initiates, CAN_START, CAN_END))
    return np.where(initiates, counts, -counts), flags.astype(np.uint8)


def count_words(atom_count: int) -> int:
    return max(1, -(-atom_count // 64))


def pack_rows(truth: NDArray[np.bool_], word_count: int | None = None) -> PackedRows:
    padded = np.zeros((len(truth), 64 * (word_count or count_words(truth.shape[1]))), bool)
    padded[:, : truth.shape[1]] = truth
    return np.packbits(padded, axis=1, bitorder="little").view(np.uint64)


def unpack_rows(rows: PackedRows, atom_count: int) -> NDArray[np.bool_]:
    return np.unpackbits(rows.view(np.uint8), axis=1, count=atom_count, bitorder="little").view(bool)


def compute_firings(rows: PackedRows, bodies: Sequence[Body]) -> NDArray[np.bool_]:
    """Return whether each body is true, with one row per body and one column per time point."""
    return bits.match_rows(rows, *build_masks(bodies, rows.shape[1]))


def decode_exclusive(
    gains: NDArray[np.float64], layout: ChainLayout, inertia: float, inference: InferenceKind
) -> NDArray[np.float64]:
    """Decode one chain over fluents that exclude each other.

    `gains` has a row per point and a column per fluent, in thousandths. It holds the gain from the rules at the
    previous point or, where `layout.is_reset`, the margin over "none". The result has the same shape: the MAP states,
    the probabilities, or for causal inference each fluent's margin over "none".
    """
    gains, is_reset = np.pad(gains, ((0, 0), (1, 0))), layout.is_reset.view(np.uint8)
    cost = round(inertia * WEIGHT_SCALE)
    if inference == "probability":
        scores = exclusive_chain.compute_log_marginals(gains / WEIGHT_SCALE, is_reset, cost / WEIGHT_SCALE)
        return compute_softmax(scores)[:, 1:]
    scores = exclusive_chain.compute_forward_scores(gains, is_reset, cost)
    if inference == "map":
        return np.eye(gains.shape[1])[exclusive_chain.backtrack_states(scores, is_reset, cost), 1:]
    return np.asarray(scores[:, 1:] - scores[:, :1])


def compute_softmax(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=1, keepdims=True))


def pad_rows(rows: PackedRows, word_count: int) -> PackedRows:
    """Pad `rows` with zeros to `word_count` words: an atom that first appears later in a stream was false before."""
    return np.pad(rows, ((0, 0), (0, word_count - rows.shape[1]))) if rows.shape[1] < word_count else rows


def build_masks(bodies: Sequence[Body], word_count: int) -> tuple[PackedRows, PackedRows]:
    """Return, for each body, the bits that it tests and their expected values."""
    tested_bits, expected_bits = bytearray(), bytearray()
    for body in bodies:
        positive = sum({1 << (literal >> 1) for literal in body if not literal & 1})
        negative = sum({1 << (literal >> 1) for literal in body if literal & 1})
        # An atom together with its negation expects a bit outside the mask, so the body never fires.
        tested_bits += (positive ^ negative).to_bytes(8 * word_count, "little")
        expected_bits += positive.to_bytes(8 * word_count, "little")
    return np.frombuffer(tested_bits, np.uint64).reshape(-1, word_count), np.frombuffer(
        expected_bits, np.uint64
    ).reshape(-1, word_count)
