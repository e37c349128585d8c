"""Adaptation of `crf`, `hmm` and `gesture-hmm` layers: a ridge regression on the wearer's frames corrects the scores.

Unlike further training by likelihood, a regression keeps learning from frames that the model already gets right, so a
few seconds of a label also help the parts of it that the model would get wrong.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.adaptation.scorers import Matrix, create_scorer
from kinetab.adaptation.validation import TOO_LITTLE_DATA, LayerAdaptation, compute_validation_error, select_strength
from kinetab.contract import MISSING
from kinetab.data.types import Span
from kinetab.errors import KinetabError
from kinetab.learn.hmm import Chain
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.tracing import compute_stage_outputs, get_state_labels, reduce_by_label
from kinetab.training.augmentation import SEGMENT_FIELDS, AugmentationConfig, Augmenter
from kinetab.training.task import QuantisedRecording
from kinetab_runtime.kernels import chain, gaussians

# The nats per frame by which a correction favours a frame's own label. A gesture sums them over many more frames.
STATE_STRENGTHS = (0, 3, 6, 12)
GESTURE_STRENGTHS = (0, 1, 2)
COPIES_PER_TAKE = 8
TAKE_AUGMENTATION = AugmentationConfig(time_scale=0.15, time_warp=0.15, amplitude_scale=0.15, rotation=0.1)
RIDGE_PENALTY = 2.0  # as a multiple of the inputs' total variance
MAX_FRAMES_PER_EXAMPLE = 400  # a longer span of a state is subsampled


class _Example(NamedTuple):
    """Half of a span of a state, or one take of a gesture."""

    inputs: Matrix  # [frame, input]
    scores: Matrix  # [frame, score column], in nats
    targets: NDArray[np.intp]  # each frame's true score column
    label: int
    fold: int
    is_augmented: bool = False


@dataclass(frozen=True)
class _Correction:
    """Predicts about 0 for a frame's own column and -1 for the other columns that the examples show."""

    weights: Matrix
    biases: Matrix
    is_shown: NDArray[np.bool]

    def predict(self, inputs: Matrix) -> Matrix:
        return np.asarray(inputs @ self.weights + self.biases, np.float64)

    def shift(self, offset: float) -> _Correction:
        return replace(self, biases=self.biases + offset * self.is_shown)


def _fit_correction(examples: Sequence[_Example], column_groups: NDArray[np.intp]) -> _Correction:
    """Columns with the same entry in `column_groups` share one correction. Each group has the same total weight."""
    inputs = np.vstack([example.inputs for example in examples])
    groups = column_groups[np.concatenate([example.targets for example in examples])]
    weights = 1 / np.bincount(groups)[groups]
    weights *= len(weights) / weights.sum()
    targets = (groups[:, None] == column_groups).astype(np.float64)
    input_means, target_means = (np.average(values, 0, weights) for values in (inputs, targets))
    centred = (inputs - input_means) * np.sqrt(weights)[:, None]
    gram = centred.T @ centred
    gram += (RIDGE_PENALTY * np.trace(gram) / len(inputs) + 1e-9) * np.eye(len(gram))
    slopes = np.linalg.solve(gram, centred.T @ ((targets - target_means) * np.sqrt(weights)[:, None]))
    return _Correction(slopes, target_means - input_means @ slopes, np.isin(column_groups, groups))


def _select_correction(
    examples: Sequence[_Example],
    column_groups: NDArray[np.intp],
    strengths: Sequence[float],
    score_labels: Callable[[Matrix], Matrix],
) -> tuple[_Correction | None, float, float]:
    """Return the correction in nats, or None if validation shows no gain, and the error rates before and after."""
    folds = [[example for example in examples if example.fold == fold] for fold in (0, 1)]
    if not all(folds):
        raise KinetabError(TOO_LITTLE_DATA)
    corrections = [_fit_correction(fold, column_groups) for fold in reversed(folds)]
    held_out = [example for example in examples if not example.is_augmented]
    # On new frames the regression predicts less than 1 for the true column. Subtracting that level keeps the balance
    # with the labels that the wearer did not show.
    level = float(np.mean([corrections[each.fold].predict(each.inputs).max(axis=1).mean() for each in held_out]))
    deltas = [corrections[example.fold].shift(-level).predict(example.inputs) for example in held_out]
    errors = {}
    for strength in strengths:
        scores = [score_labels(each.scores + strength * delta) for each, delta in zip(held_out, deltas, strict=True)]
        labels = np.repeat([example.label for example in held_out], list(map(len, scores)))
        errors[strength] = compute_validation_error(np.vstack(scores), labels)
    if not (best := select_strength(errors)):
        return None, errors[0].rate, errors[0].rate
    final = _fit_correction(examples, column_groups).shift(-level)
    return replace(final, weights=best * final.weights, biases=best * final.biases), errors[0].rate, errors[best].rate


def _align_gesture(scores: Matrix, columns: NDArray[np.intp]) -> tuple[float, NDArray[np.intp]]:
    """Return the score and the columns of the best path through background, each state in turn, and background."""
    path_columns = np.r_[0, columns, 0]
    count = len(path_columns)
    start, final = np.r_[1, 1, np.zeros(count - 2)] / 2, np.r_[np.zeros(count - 2), 1, 1]
    transitions = np.eye(count) + np.eye(count, k=1)
    path_score, path = Chain(start, transitions / transitions.sum(axis=1)[:, None], final).viterbi(
        scores[:, path_columns]
    )
    return path_score, path_columns[path]


class _LayerRegression:
    """Turns the wearer's recordings into examples for one layer's regression."""

    def __init__(self, model: Model, layer: Layer, first_recording: QuantisedRecording) -> None:
        self.model, self.layer = model, layer
        *_, stage, decoder = layer.stages
        self.is_states = decoder.kind == "chain"
        self.column_labels = np.array(get_state_labels(layer))
        self.counts_per_nat = decoder.get_word(chain.HALF_SCORE_MARGIN) if self.is_states else gaussians.COUNTS_PER_NAT
        self.delay_frames = decoder.get_word(chain.DELAY) if self.is_states else 0
        self.scorer = create_scorer(stage, compute_stage_outputs(model, layer, first_recording.counts)[-2].shape[1])

    def get_columns(self, label: int) -> NDArray[np.intp]:
        return np.flatnonzero(self.column_labels == label)

    def score_labels(self, scores: Matrix) -> Matrix:
        """Return a row of label scores for each frame of a state, or one row for a whole gesture."""
        if self.is_states:
            return reduce_by_label(scores, self.column_labels, len(self.layer.labels))
        return np.array(
            [[_align_gesture(scores, self.get_columns(label))[0] for label in range(len(self.layer.labels))]]
        )

    def iterate_spans(self, recording: QuantisedRecording) -> Iterator[tuple[Span, Matrix, Matrix]]:
        """Yield each span that has enough frames, with its inputs and its scores."""
        *_, rows, outputs = compute_stage_outputs(self.model, self.layer, recording.counts)
        inputs = self.scorer.compute_inputs(rows)
        midpoints = (np.arange(len(rows)) + 0.5 - self.delay_frames) * float(self.layer.period)
        min_frames = 2 if self.is_states else np.bincount(self.column_labels[1:]).max()
        for span in recording.spans:
            frames = np.arange(*np.searchsorted(midpoints, [span.start, span.end]))
            frames = frames[outputs[frames, 0] != MISSING]
            if span.label in self.layer.labels and len(frames) >= min_frames:
                frames = frames[:: 1 + len(frames) // MAX_FRAMES_PER_EXAMPLE] if self.is_states else frames
                yield span, inputs[frames], outputs[frames, : len(self.column_labels)] / self.counts_per_nat

    def iterate_state_examples(self, recordings: Sequence[QuantisedRecording]) -> Iterator[_Example]:
        for span, inputs, scores in (each for recording in recordings for each in self.iterate_spans(recording)):
            label = self.layer.labels.index(span.label)
            for fold, half in enumerate(np.array_split(np.arange(len(inputs)), 2)):
                yield _Example(inputs[half], scores[half], np.full(len(half), self.get_columns(label)[0]), label, fold)

    def iterate_gesture_examples(self, recordings: Sequence[QuantisedRecording]) -> Iterator[_Example]:
        """A label's takes alternate between the folds, and the augmented copies of a take stay in its fold."""
        rng, take_counts = np.random.default_rng(0), Counter[str]()
        for recording in recordings:
            augmenter = Augmenter(recording.counts, self.model.sensors, self.layer.period, rng)
            for take in self.iterate_spans(recording):
                span = take[0]
                take_counts[span.label] += 1
                label = self.layer.labels.index(span.label)
                for index, (_, inputs, scores) in enumerate(
                    [take, *self.iterate_spans(self._render_copies(augmenter, span))]
                ):
                    targets = _align_gesture(scores, self.get_columns(label))[1]
                    yield _Example(inputs, scores, targets, label, take_counts[span.label] % 2, index > 0)

    def _render_copies(self, augmenter: Augmenter, span: Span) -> QuantisedRecording:
        segments = np.zeros(COPIES_PER_TAKE, SEGMENT_FIELDS)
        segments["source"], segments["rotation_std"] = (span.start, span.end), TAKE_AUGMENTATION.rotation
        augmenter.sample_timing(segments, TAKE_AUGMENTATION)
        times = (np.r_[0, np.cumsum(segments["frame_count"])] * float(self.layer.period)).tolist()
        spans = tuple(Span(start, end, span.label) for start, end in pairwise(times))
        return QuantisedRecording("copies", tuple(augmenter.render(segments, TAKE_AUGMENTATION)), spans)


def adapt_by_regression(model: Model, layer: Layer, recordings: Sequence[QuantisedRecording]) -> LayerAdaptation:
    regression = _LayerRegression(model, layer, recordings[0])
    if regression.is_states:
        examples, groups = list(regression.iterate_state_examples(recordings)), regression.column_labels
    else:
        examples, groups = (
            list(regression.iterate_gesture_examples(recordings)),
            np.arange(len(regression.column_labels)),
        )
    strengths = STATE_STRENGTHS if regression.is_states else GESTURE_STRENGTHS
    correction, before, after = _select_correction(examples, groups, strengths, regression.score_labels)
    if correction is None:
        return LayerAdaptation(layer, False, before, after)
    scale = regression.counts_per_nat
    stage = regression.scorer.apply_correction(correction.weights * scale, correction.biases * scale)
    return LayerAdaptation(replace(layer, stages=(*layer.stages[:-2], stage, layer.stages[-1])), True, before, after)
