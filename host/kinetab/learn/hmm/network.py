"""A small causal convolutional network that computes emission scores from a frame and the frames before it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

type Float32Array = NDArray[np.float32]
type Architecture = tuple[tuple[int, int], ...]

# The (taps, dilation) of each layer. Every layer but the last is followed by a ReLU.
ARCHITECTURE = ((4, 1), (3, 3), (3, 8), (1, 1))
CONTEXT_FRAMES = sum((taps - 1) * dilation for taps, dilation in ARCHITECTURE)
MAX_STANDARD_SCORE = 8.0  # standardised inputs are clipped to this magnitude


@dataclass(frozen=True)
class DilatedConvolution:
    """output[t] = bias + the taps of the input, oldest first and `dilation` frames apart, times the weights."""

    weights: Float32Array  # [taps * inputs, outputs]
    bias: Float32Array
    taps: int
    dilation: int

    @property
    def context_frames(self) -> int:
        return (self.taps - 1) * self.dilation

    def gather_taps(self, rows: Float32Array) -> Float32Array:
        count = len(rows) - self.context_frames
        return (
            np.hstack([rows[tap * self.dilation :][:count] for tap in range(self.taps)])
            if self.context_frames
            else rows
        )

    def scatter_taps(self, gathered: Float32Array) -> Float32Array:
        """Apply the transpose of `gather_taps`."""
        if not self.context_frames:
            return gathered
        rows = np.zeros((len(gathered) + self.context_frames, gathered.shape[1] // self.taps), np.float32)
        for tap, part in enumerate(np.hsplit(gathered, self.taps)):
            rows[tap * self.dilation :][: len(part)] += part
        return rows


class EmissionNetwork:
    """Standardises frames and passes them through the layers. Its parameters are views of one flat array."""

    def __init__(
        self,
        frames: Float32Array,
        width: int,
        outputs: int,
        rng: np.random.Generator,
        architecture: Architecture = ARCHITECTURE,
    ) -> None:
        """Initialise the weights randomly, and the input scaling from the representative `frames`."""
        self.mean = compute_column_means(frames)
        self.std: Float32Array = np.ma.masked_invalid(frames).std(axis=0).filled(1).clip(min=1).astype(np.float32)
        sizes = pairwise([frames.shape[1], *[width] * (len(architecture) - 1), outputs])
        self._layout = [
            (taps * inputs, output_count, taps, dilation)
            for (taps, dilation), (inputs, output_count) in zip(architecture, sizes, strict=True)
        ]
        self.parameters = np.zeros(sum((rows + 1) * columns for rows, columns, _, _ in self._layout), np.float32)
        self.layers = self._create_layer_views(self.parameters)
        self.context_frames = sum(layer.context_frames for layer in self.layers)
        for layer in self.layers:
            gain = 0.1 if layer is self.layers[-1] else 2
            layer.weights[:] = rng.normal(0, np.sqrt(gain / len(layer.weights)), layer.weights.shape)

    def standardise(self, frames: Float32Array) -> Float32Array:
        """Return clipped standard scores. A missing value (NaN) is replaced by its column's mean."""
        rows: Float32Array = np.clip((frames - self.mean) / self.std, -MAX_STANDARD_SCORE, MAX_STANDARD_SCORE)
        return np.nan_to_num(rows, copy=False)

    def compute_scores(self, frames: Float32Array) -> Float32Array:
        """Return one row of scores per frame. The context of the first frame is that frame repeated."""
        return self.forward(np.pad(self.standardise(frames), ((self.context_frames, 0), (0, 0)), "edge"))[-1]

    def forward(self, rows: Float32Array) -> list[Float32Array]:
        """Return each layer's input, then the scores of the standardised `rows` after the first `context_frames`."""
        activations = []
        for layer in self.layers:
            activations.append(layer.gather_taps(rows))
            rows = activations[-1] @ layer.weights
            rows += layer.bias
            if layer is not self.layers[-1]:
                np.maximum(rows, 0, out=rows)
        return [*activations, rows]

    def compute_gradient(self, activations: list[Float32Array], output_gradient: Float32Array) -> Float32Array:
        """Backpropagate the gradient of the scores. `activations` is the result of `forward`."""
        gradient = np.empty_like(self.parameters)
        for layer, layer_gradient, inputs in reversed(
            list(zip(self.layers, self._create_layer_views(gradient), activations, strict=False))
        ):
            np.matmul(inputs.T, output_gradient, out=layer_gradient.weights)
            np.matmul(np.ones(len(output_gradient), np.float32), output_gradient, out=layer_gradient.bias)
            if layer is not self.layers[0]:
                output_gradient = output_gradient @ layer.weights.T
                output_gradient *= inputs > 0
                output_gradient = layer.scatter_taps(output_gradient)
        return gradient

    def _create_layer_views(self, flat: Float32Array) -> list[DilatedConvolution]:
        layers, offset = [], 0
        for rows, columns, taps, dilation in self._layout:
            block = flat[offset : offset + (rows + 1) * columns].reshape(rows + 1, columns)
            layers.append(DilatedConvolution(block[:-1], block[-1], taps, dilation))
            offset += block.size
        return layers


def compute_column_means(frames: Float32Array) -> Float32Array:
    """Return each column's mean, rounded to an integer. NaN is ignored."""
    return np.asarray(np.ma.masked_invalid(frames).mean(axis=0, dtype=np.float64).filled(0).round(), np.float32)
