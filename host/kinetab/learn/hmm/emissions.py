"""Emission models: discrete symbols, and mixtures of Gaussians.

Both compute scores and moments from sufficient statistics that depend only on the frames. Baum-Welch therefore
computes the statistics once, and each round is two matrix products.
"""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from kinetab.errors import KinetabError
from kinetab.learn.hmm.arrays import (
    FloatArray,
    IndexArray,
    as_distributions,
    normalise_counts,
    sample_categorical,
    to_log_space,
)

MIN_OCCUPANCY = 1e-8  # expected frames below which a component keeps its parameters


class Discrete:
    """A table [states, symbols] of probabilities. Frames have one channel, of integers from 0.

    `pseudocount` is added to every count in training, so that a rare symbol stays possible. A symbol that no state
    emits, or that is beyond the table, is treated as a missing observation: it is equally likely in every state.
    """

    components = 1

    def __init__(self, probabilities: ArrayLike, pseudocount: float = 0.0) -> None:
        self.probabilities = as_distributions(probabilities, "the emissions")
        if self.probabilities.ndim != 2:
            raise KinetabError("discrete emissions need one row per state and one column per symbol")
        self.states, self.symbols = self.probabilities.shape
        self.pseudocount = pseudocount

    def compute_statistics(self, frames: FloatArray) -> FloatArray:
        if frames.shape[1] != 1 or (frames % 1).any() or frames.min() < 0:
            raise KinetabError("a discrete HMM takes one channel of non-negative integers")
        return np.asarray(np.minimum(frames, self.symbols), np.float64)

    def compute_scores(self, statistics: FloatArray) -> FloatArray:
        """Return log probabilities [frames, states, 1]."""
        table = np.vstack([self.probabilities.T, np.zeros(self.states)])
        table[~table.any(axis=1)] = 1
        return to_log_space(table).take(statistics[:, 0].astype(np.intp), axis=0)[:, :, None]

    def compute_moments(self, statistics: FloatArray, posteriors: FloatArray) -> FloatArray:
        symbols = statistics[:, 0].astype(np.intp)
        return np.array([np.bincount(symbols, column, self.symbols)[: self.symbols] for column in posteriors.T])

    def reestimate(self, moments: FloatArray) -> Discrete:
        return Discrete(normalise_counts(moments + self.pseudocount, self.probabilities), self.pseudocount)

    def sample(self, path: IndexArray, rng: np.random.Generator) -> FloatArray:
        return sample_categorical(self.probabilities[path], rng)[:, None].astype(np.float64)


class Gaussians:
    """One mixture of Gaussians per state.

    With `weights` [states, components], `means` is [states, components, channels]; without, each state has one
    Gaussian and `means` is [states, channels]. `covariances` has the shape of `means` (diagonal) or one more axis
    (full). Training keeps the variances at or above `floor`, which is a scalar or has one value per channel.
    """

    def __init__(
        self, means: ArrayLike, covariances: ArrayLike, weights: ArrayLike | None = None, floor: ArrayLike = 1e-6
    ) -> None:
        self.means, self.covariances = np.array(means, dtype=np.float64), np.array(covariances, dtype=np.float64)
        if weights is None and self.means.ndim == 2 and self.covariances.ndim > 1:
            self.means, self.covariances = self.means[:, None], self.covariances[:, None]
            weights = np.ones((len(self.means), 1))
        shape = self.means.shape
        if weights is None or len(shape) != 3 or self.covariances.shape not in (shape, shape + shape[2:]):
            raise KinetabError("give means as [states, channels], and covariances of that shape or with one more axis")
        self.weights = as_distributions(weights, "the mixture weights")
        if self.weights.shape != shape[:2]:
            raise KinetabError(f"the mixture weights must have the shape {shape[:2]}, as the means do")
        self.states, self.components, self.channels = shape
        self.full = self.covariances.ndim == 4
        finite = np.isfinite(self.means).all() and np.isfinite(self.covariances).all()
        if not (finite and ((np.linalg.eigvalsh(self.covariances) if self.full else self.covariances) > 0).all()):
            raise KinetabError("means must be finite and covariances positive definite")
        self.floor = np.broadcast_to(np.asarray(floor, dtype=np.float64), self.channels)
        self._origin = self.means.mean(axis=(0, 1))  # centring avoids cancellation when the data has a large offset

    def compute_statistics(self, frames: FloatArray) -> FloatArray:
        """Return rows of the constant 1, the frame, and its squares or products."""
        if frames.shape[1] != self.channels:
            raise KinetabError(f"this HMM takes {self.channels} channels, not {frames.shape[1]}")
        centred = frames - self._origin
        rows, columns = self._product_indices
        products = centred[:, rows] * centred[:, columns] if self.full else centred * centred
        return np.vstack([np.ones(len(frames)), centred.T, products.T]).T

    def compute_scores(self, statistics: FloatArray) -> FloatArray:
        """Return the log of weight times density, as [frames, states, components]."""
        scores = (statistics @ self._coefficients).reshape(-1, self.states, self.components)
        if not self.weights.all():
            scores[:, self.weights == 0] = -np.inf
        return np.asarray(scores)

    def compute_moments(self, statistics: FloatArray, posteriors: FloatArray) -> FloatArray:
        return np.asarray(statistics.T @ posteriors).T

    def reestimate(self, moments: FloatArray) -> Gaussians:
        moments = moments.reshape(self.states, self.components, -1)
        counts = moments[:, :, 0]
        is_visited = counts > MIN_OCCUPANCY
        averages = moments[is_visited] / counts[is_visited, None]
        centres, products = averages[:, 1 : 1 + self.channels], averages[:, 1 + self.channels :]
        means, covariances = self.means.copy(), self.covariances.copy()
        means[is_visited] = centres + self._origin
        if self.full:
            rows, columns = self._product_indices
            estimates = np.empty((len(centres), self.channels, self.channels))
            estimates[:, rows, columns] = estimates[:, columns, rows] = (
                products - centres[:, rows] * centres[:, columns]
            )
            floor_scale = np.sqrt(np.outer(self.floor, self.floor))
            eigenvalues, eigenvectors = np.linalg.eigh(estimates / floor_scale)
            covariances[is_visited] = (
                (eigenvectors * np.maximum(eigenvalues, 1)[:, None]) @ eigenvectors.mT * floor_scale
            )
        else:
            covariances[is_visited] = np.maximum(products - centres**2, self.floor)
        updated = Gaussians(means, covariances, normalise_counts(counts, self.weights), self.floor)
        updated._origin = self._origin
        return updated

    def sample(self, path: IndexArray, rng: np.random.Generator) -> FloatArray:
        indices = path, sample_categorical(self.weights[path], rng)
        noise = rng.standard_normal((len(path), self.channels))
        if self.full:
            noise = np.einsum("tij,tj->ti", np.linalg.cholesky(self.covariances)[indices], noise)
        else:
            noise *= np.sqrt(self.covariances[indices])
        return self.means[indices] + noise

    @cached_property
    def log_peaks(self) -> FloatArray:
        """The log of weight times density at each component's mean."""
        log_determinant = np.linalg.slogdet(self.covariances)[1] if self.full else np.log(self.covariances).sum(axis=2)
        peaks: FloatArray = to_log_space(self.weights) - (log_determinant + self.channels * np.log(2 * np.pi)) / 2
        return peaks

    @cached_property
    def _product_indices(self) -> tuple[IndexArray, ...]:
        return np.triu_indices(self.channels) if self.full else (np.arange(self.channels),) * 2

    @cached_property
    def _coefficients(self) -> FloatArray:
        centres = self.means - self._origin
        if self.full:
            rows, columns = self._product_indices
            precisions = np.linalg.inv(self.covariances)
            linear = np.einsum("scij,scj->sci", precisions, centres)
            quadratic = precisions[:, :, rows, columns] * np.where(rows == columns, -0.5, -1)
        else:
            linear, quadratic = centres / self.covariances, -0.5 / self.covariances
        constant = np.where(self.weights > 0, self.log_peaks, 0) - (linear * centres).sum(axis=2) / 2
        return np.concatenate([constant[:, :, None], linear, quadratic], axis=2).reshape(self.weights.size, -1).T.copy()


type Emissions = Discrete | Gaussians


def concatenate_gaussians(emissions: list[Emissions]) -> Gaussians:
    """Concatenate the states of several diagonal models. Smaller mixtures are padded with zero-weight components."""
    parts = [part for part in emissions if isinstance(part, Gaussians)]
    max_components = max(part.components for part in parts)
    padded = [(part, ((0, 0), (0, max_components - part.components), (0, 0))) for part in parts]
    return Gaussians(
        np.concatenate([np.pad(part.means, padding, "edge") for part, padding in padded]),
        np.concatenate([np.pad(part.covariances, padding, "edge") for part, padding in padded]),
        np.concatenate([np.pad(part.weights, padding[:2]) for part, padding in padded]),
    )
