"""Discriminative training of templates and thresholds on streams, with the decoder that the board runs.

The loss is a structured hinge: the labelled sequence of gestures must outscore every other sequence of matches by
ERROR_COST for each miss and each false alarm in it.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.dtw._match import PADDING_CELLS, SequenceDecoder
from kinetab.learn.dtw.templates import DtwTemplate
from kinetab.learn.hmm.spotter import BACKGROUND, GestureStream, StreamGenerator
from kinetab.progress import show_progress

ROUND_FRAMES = 16_384
BATCH_FRAMES = 384
LEARNING_RATE = 0.025  # the size of the first steps, as a fraction of the RMS weight
CONTEXT_RATE_FACTOR = 0.5
THRESHOLD_RATE_FACTOR = 3.0
REGULARISATION_STRENGTH = 0.03  # towards the initial templates
ERROR_COST = 3.0
SPAN_TOLERANCE = 0.15  # a reference match may extend beyond its span by this fraction of the span


class TemplateBank:
    """The parameters of all templates, and their reflections, in the layout that `SequenceDecoder` requires.

    A row of `weights` is a cell. Its columns weigh the cell inputs, the context inputs, the energy and the constant 1.
    `signs` is [reflections, inputs]: each template is matched once per row, with its input weights times that row.
    """

    def __init__(self, templates: Sequence[DtwTemplate], signs: NDArray[np.float64]) -> None:
        self.cell_input_count = templates[0].weights.shape[1]
        blocks = [
            np.c_[template.weights, np.tile(template.context_weights, (len(template.biases), 1)), template.biases]
            for template in templates
        ]
        self.weights = np.concatenate(
            [np.pad(block, ((PADDING_CELLS, 0), (0, 0))) for block in blocks], dtype=np.float32
        )
        self.thresholds = np.array([template.threshold for template in templates], np.float32)
        self._labels = np.array([template.label for template in templates])
        self._lengths = np.array([len(block) + PADDING_CELLS for block in blocks], np.intp)
        self._starts = np.cumsum(self._lengths) - self._lengths
        self._signs = np.c_[signs, np.ones((len(signs), 2))].astype(np.float32)
        # The decoder has the reflections of each template side by side. `_positions` is [reflections, cells].
        reflection_offsets = np.arange(len(signs))[:, None] * self._lengths + (len(signs) - 1) * self._starts
        self._positions = np.repeat(reflection_offsets, self._lengths, axis=1) + np.arange(len(self.weights))
        stops = np.cumsum(np.repeat(self._lengths, len(signs)))
        self._decoder = SequenceDecoder(stops, np.repeat(self._labels, len(signs)))

    def expand_inputs(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """Append the energy and the constant 1 to each row of scaled inputs."""
        frames = np.ones((len(inputs), inputs.shape[1] + 2), np.float32)
        cell_inputs = inputs[:, : self.cell_input_count]
        frames[:, :-2], frames[:, -2] = inputs, np.einsum("ij,ij->i", cell_inputs, cell_inputs)
        return frames

    def compute_gradient(
        self, frames: NDArray[np.float32], spans: NDArray[np.intp], false_positives: NDArray[np.float64]
    ) -> tuple[float, NDArray[np.float32], NDArray[np.float32]]:
        """Return the loss of one batch and its gradients with respect to `weights` and `thresholds`."""
        weights = np.empty((self._positions.size, frames.shape[1]), np.float32)
        weights[self._positions] = self.weights * self._signs[:, None]
        thresholds = np.repeat(self.thresholds, len(self._signs))
        loss, gradient, threshold_gradient = self._decoder.compute_gradient(
            frames @ weights.T, frames, thresholds, spans, ERROR_COST, false_positives
        )
        gradient = (gradient[self._positions] * self._signs[:, None]).sum(axis=0)
        # The cells of a template share their weights for the context and the energy.
        shared = gradient[:, self.cell_input_count : -1]
        shared[:] = np.repeat(
            np.add.reduceat(shared, self._starts) * CONTEXT_RATE_FACTOR / np.sqrt(self._lengths)[:, None],
            self._lengths,
            axis=0,
        )
        return loss, gradient, threshold_gradient.reshape(len(self.thresholds), -1).sum(axis=1)

    def get_templates(self, bias: float = 0) -> list[DtwTemplate]:
        """Return every reflection of every template, with `bias` subtracted from its threshold."""
        blocks = [block[PADDING_CELLS:] for block in np.split(self.weights.astype(np.float64), self._starts[1:])]
        split = self.cell_input_count
        return [
            DtwTemplate(int(label), rows[:, :split], rows[:, -1], rows[0, split:-1], float(threshold) - bias)
            for block, label, threshold in zip(blocks, self._labels, self.thresholds, strict=True)
            for rows in block * self._signs[:, None]
        ]


def refine_templates(bank: TemplateBank, generate_stream: StreamGenerator, round_count: int) -> None:
    """Train `bank` in place on streams of scaled inputs."""
    initial_weights = bank.weights.copy()
    rms_weight = float(np.sqrt(np.square(initial_weights[:, : bank.cell_input_count]).mean()))
    momentum, threshold_momentum = np.zeros_like(bank.weights), np.zeros_like(bank.thresholds)
    second_moment, step, false_positives = 0.0, 0, None
    with show_progress("Refining templates", round_count) as advance:
        for round_index in range(round_count):
            stream = generate_stream(ROUND_FRAMES, false_positives)
            frames, false_positives = bank.expand_inputs(stream.frames), np.zeros(len(stream.frames))
            for start, stop, spans in _split_batches(stream):
                _, gradient, threshold_gradient = bank.compute_gradient(
                    frames[start:stop], spans, false_positives[start:stop]
                )
                step += 1
                momentum += 0.2 * (gradient - momentum)
                threshold_momentum += 0.2 * (threshold_gradient - threshold_momentum)
                second_moment += max(0.01, 1 / step) * (float(np.square(gradient).mean()) - second_moment)
                rate = LEARNING_RATE * (1 - (round_index + start / len(frames)) / round_count)
                step_size = rate * rms_weight / (second_moment**0.5 + 1e-3)
                bank.weights -= step_size * momentum + rate * REGULARISATION_STRENGTH * (bank.weights - initial_weights)
                bank.thresholds -= THRESHOLD_RATE_FACTOR * step_size * threshold_momentum
            advance(1)


def _split_batches(stream: GestureStream) -> Iterator[tuple[int, int, NDArray[np.intp]]]:
    """Yield the start, the stop and the widened spans of batches that split no gesture."""
    spans, frame_count = stream.spans, len(stream.labels)
    candidates = np.sort(np.r_[np.flatnonzero(stream.labels == BACKGROUND), spans[:, 0], frame_count])
    targets = np.r_[0 : frame_count - BATCH_FRAMES // 2 : BATCH_FRAMES, frame_count]
    widened = spans + np.rint(SPAN_TOLERANCE * np.diff(spans[:, :2])).astype(np.intp) * [-1, 1, 0]
    for start, stop in pairwise(np.unique(candidates[np.searchsorted(candidates, targets)]).tolist()):
        first, last = np.searchsorted(spans[:, 0], [start, stop])
        yield start, stop, widened[first:last] - [start, start, 0]
