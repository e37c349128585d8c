"""Fits an HMM to examples: initialisation, and the choice of the number of states."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.cluster.vq import kmeans, vq

from kinetab.errors import KinetabError
from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.learn.hmm.baum_welch import baum_welch
from kinetab.learn.hmm.chain import Chain
from kinetab.learn.hmm.emissions import Discrete, Emissions, Gaussians
from kinetab.learn.hmm.model import HMM
from kinetab.learn.sequences import require_integer, validate_sequences

Topology = Literal["ergodic", "left-right", "skips", "parallel"]
EmissionKind = Literal["diagonal", "full", "discrete"]

STATE_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16)
MAX_SYMBOLS = 1 << 16
PSEUDOCOUNT = 0.1
MAX_CLUSTERED_FRAMES = 4096


@dataclass(frozen=True)
class Recipe:
    """The structure and training settings of an HMM, except its number of states."""

    topology: Topology = "left-right"
    emissions: EmissionKind = "diagonal"
    components: int = 1
    rounds: int = 20
    variance_floor: float = 0.01  # as a fraction of each channel's variance
    must_finish: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, value, choices in ("topology", self.topology, Topology), ("emissions", self.emissions, EmissionKind):
            if value not in get_args(choices):
                raise KinetabError(f"{name} must be one of {', '.join(get_args(choices))}, not {value!r}")
        require_integer("the number of components", self.components)
        require_integer("the number of rounds", self.rounds, 0)
        if not self.variance_floor > 0:
            raise KinetabError(f"variance_floor must be above 0, not {self.variance_floor!r}")

    def fit(self, sequences: list[FloatArray], states: int, data_scale: FloatArray | None = None) -> HMM:
        """Train on validated sequences. Models whose likelihoods will be compared must share one `data_scale`."""
        chain = self._build_chain(states)
        data_scale = self.compute_data_scale(sequences) if data_scale is None else data_scale
        return baum_welch(HMM(chain, self._initialise_emissions(sequences, chain, data_scale)), sequences, self.rounds)[
            0
        ]

    def compute_data_scale(self, sequences: list[FloatArray]) -> FloatArray:
        """Return the number of symbols, or the variance of each channel."""
        frames = np.concatenate(sequences)
        if self.emissions == "discrete":
            if not 0 <= frames.max() < MAX_SYMBOLS:
                raise KinetabError(f"discrete symbols must be integers from 0 to {MAX_SYMBOLS - 1}; renumber them")
            return np.array([frames.max() + 1])
        return np.where(np.ptp(frames, axis=0) > 0, frames.var(axis=0), 1.0)

    def _build_chain(self, states: int) -> Chain:
        if self.topology == "ergodic":
            return Chain.ergodic(states)
        skip, paths = int(self.topology == "skips"), 1 + (self.topology == "parallel")
        return Chain.left_right(states, skip, paths, self.must_finish)

    def _initialise_emissions(self, sequences: list[FloatArray], chain: Chain, data_scale: FloatArray) -> Emissions:
        """Estimate emissions from a uniform segmentation, or from k-means clusters for the ergodic topology."""
        rng = np.random.default_rng(self.seed)
        frames, states = np.concatenate(sequences), chain.states
        scaled = frames / np.sqrt(data_scale)
        if self.topology == "ergodic":
            path = _assign_clusters(scaled, states, rng)
        else:
            path = np.concatenate([np.arange(len(sequence)) * states // len(sequence) for sequence in sequences])
        if self.emissions == "discrete":
            symbols = int(data_scale[0])
            uniform: Emissions = Discrete(np.full((states, symbols), 1 / symbols), PSEUDOCOUNT)
            counts = np.zeros((states, symbols))
            np.add.at(counts, (path, uniform.compute_statistics(frames)[:, 0].astype(np.intp)), 1)
            # Smooth and jitter the counts, because EM cannot escape from zero counts or from identical states.
            return uniform.reestimate(counts + counts.mean(axis=0) * rng.uniform(0.5, 1.5, counts.shape))
        shape = states, self.components
        means, variances = np.tile(frames.mean(axis=0), (*shape, 1)), np.tile(data_scale, (*shape, 1))
        counts, floor = np.ones(shape), data_scale * self.variance_floor
        for state in np.unique(path):
            state_frames = frames[path == state]
            clusters = _assign_clusters(scaled[path == state], self.components, rng)
            variances[state] = np.maximum(state_frames.var(axis=0), floor)
            for cluster in np.unique(clusters):
                means[state, cluster] = state_frames[clusters == cluster].mean(axis=0)
            counts[state] += np.bincount(clusters, minlength=self.components)
        covariances = variances[..., None] * np.eye(len(data_scale)) if self.emissions == "full" else variances
        return Gaussians(means, covariances, counts / counts.sum(axis=1, keepdims=True), floor)


def fit_hmm(sequences: Iterable[ArrayLike], states: int | None = None, recipe: Recipe | None = None) -> HMM:
    """Train one HMM. Unless given, `states` is the number under which held-out sequences are most likely."""
    validated, recipe = validate_sequences(sequences), recipe or Recipe()
    return recipe.fit(validated, select_state_count(validated, recipe) if states is None else states)


def select_state_count(sequences: list[FloatArray], recipe: Recipe, counts: Sequence[int] = STATE_COUNTS) -> int:
    """Increase the number of states until the held-out likelihood fails to improve twice in a row.

    Every third sequence is held out, or the last third of a single sequence.
    """
    training, held_out = [sequence for index, sequence in enumerate(sequences) if index % 3 != 1], sequences[1::3]
    if not held_out:
        split_index = len(sequences[0]) * 2 // 3
        if not split_index:
            return counts[0]
        training, held_out = [sequences[0][:split_index]], [sequences[0][split_index:]]
    data_scale, frames = recipe.compute_data_scale(sequences), sum(map(len, held_out))
    best, best_score, rounds_without_gain = counts[0], -np.inf, 0
    for states in counts:
        if rounds_without_gain == 2 or (recipe.must_finish and states > min(map(len, sequences))):
            break
        score = recipe.fit(training, states, data_scale).log_likelihoods(held_out).sum() / frames
        best, best_score, rounds_without_gain = (
            (states, score, 0) if score > best_score + 0.01 else (best, best_score, rounds_without_gain + 1)
        )
    return best


def _assign_clusters(points: FloatArray, count: int, rng: np.random.Generator) -> IndexArray:
    """Return the cluster of each point. The centres are fitted by k-means on a random sample."""
    if count == 1:
        return np.zeros(len(points), dtype=np.intp)

    sample = points[rng.permutation(len(points))[:MAX_CLUSTERED_FRAMES]]
    centres, _ = kmeans(sample, min(count, len(sample)), 4, 1e-3, seed=rng)
    return np.asarray(vq(points, centres)[0], dtype=np.intp)
