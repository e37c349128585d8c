"""Runs a compiled layer over recorded background, to mine hard negatives and to set the default threshold."""

import itertools
from collections.abc import Callable
from copy import replace

import numpy as np

from kinetab.compile.image import compile_image
from kinetab.formatting import format_count
from kinetab.learn.hmm.arrays import FloatArray
from kinetab.learn.hmm.spotter import GestureStream, StreamGenerator
from kinetab.log import log_info
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.streaming.recognizer import BlockRecognizer, recognise_counts
from kinetab.training.gestures.examples import GestureExamples
from kinetab.training.gestures.streams import AugmentedStreamGenerator

MIN_BACKGROUND_SECONDS = 600  # with less, none is held out
HELD_OUT_INTERVAL = 5  # every fifth chunk of background is held out
CHUNK_SECONDS = 60
SCAN_POINTS = (0.35, 0.7)  # as fractions of the training
MAX_SCANNED_SECONDS = 10 * 3600
FALSE_ALARMS_PER_HOUR = 0.5
TAIL_SIZE = 10  # the number of false alarms to which the exponential tail is fitted
MAX_REJECTED_FRACTION = 0.02  # of the training examples; this limit takes precedence over the false-alarm rate
UNSEEN_MARGIN_FACTOR = 0.5  # new examples have lower margins than the training examples that set that limit
MAX_SCORED_EXAMPLES = 300


def hold_out_background(examples: GestureExamples) -> tuple[GestureExamples, FloatArray]:
    """Return the examples without a fifth of their background, and the intervals of that fifth, which may be none.

    Background that is close to a gesture is never held out, because training uses it as the gesture's context.
    """
    if examples.background_seconds < MIN_BACKGROUND_SECONDS:
        return examples, np.zeros((0, 2))
    counts = np.ceil(np.diff(examples.background).ravel() / CHUNK_SECONDS).astype(np.intp).tolist()
    edges = [
        np.linspace(start, end, count + 1) for (start, end), count in zip(examples.background, counts, strict=True)
    ]
    chunks = np.concatenate([np.column_stack([times[:-1], times[1:]]) for times in edges])
    groups = np.repeat(examples.background_groups, counts)
    margin, spans = np.median(examples.median_durations), np.sort(examples.table["span"], axis=0)
    starts_before = np.searchsorted(spans[:, 0], chunks[:, 1] + margin)
    is_remote = starts_before == np.searchsorted(spans[:, 1], chunks[:, 0] - margin)
    is_held_out = is_remote & (np.cumsum(is_remote) % HELD_OUT_INTERVAL == 0)
    return replace(examples, background=chunks[~is_held_out], background_groups=groups[~is_held_out]), chunks[
        is_held_out
    ]


def add_mining(
    generator: AugmentedStreamGenerator, examples: GestureExamples, build_layer: Callable[[], Layer], stream_count: int
) -> StreamGenerator:
    """Return a source of `stream_count` streams that scans the whole background for hard negatives a few times.

    `build_layer` compiles the model as it is at that point of training.
    """
    stream_indices = itertools.count()
    scan_indices = {round(fraction * stream_count) for fraction in SCAN_POINTS}
    chunks = examples.background[:: 1 + int(examples.background_seconds // MAX_SCANNED_SECONDS)]

    def generate_stream(min_frames: int, false_positives: FloatArray | None) -> GestureStream:
        if next(stream_indices) in scan_indices and examples.background_seconds > MIN_BACKGROUND_SECONDS / 2:
            events = _detect_events(build_layer(), examples, chunks)
            limits = np.repeat(chunks, [len(rows) for rows in events], axis=0)
            rows = np.concatenate(events)
            intervals = np.clip(rows[:, :2] + np.diff(rows[:, :2]) * [-0.5, 0.3], limits[:, :1], limits[:, 1:])
            generator.add_hard_negatives(intervals[np.argsort(-rows[:, 2], kind="stable")])
        return generator.generate_stream(min_frames, false_positives)

    return generate_stream


def select_min_score(
    layer: Layer, examples: GestureExamples, held_out: FloatArray, half_margin: float, bias: float
) -> float:
    """Return the lowest score that keeps false alarms on `held_out` background within FALSE_ALARMS_PER_HOUR.

    The margins of `layer` are `bias` higher than those of the final layer, so that it also shows near misses. A score
    is margin / (margin + `half_margin`). Minutes of background cannot show a rate this low, so it is extrapolated.
    """

    def to_margins(scores: FloatArray) -> FloatArray:
        return half_margin * scores / np.maximum(1 - scores, 1e-3) - bias

    if not len(held_out):
        return 0
    hours = float(np.diff(held_out).sum()) / 3600
    alarms = np.sort(to_margins(np.concatenate(_detect_events(layer, examples, held_out))[:, 2]))[::-1]
    allowed_count = FALSE_ALARMS_PER_HOUR * hours
    tail_size = min(len(alarms), max(TAIL_SIZE, round(allowed_count)))
    threshold = 0.0
    if tail_size > allowed_count:
        base = np.r_[alarms, -bias][tail_size]
        threshold = float(base + (alarms[:tail_size].mean() - base) * np.log(tail_size / allowed_count))

    table = examples.table[:: 1 + len(examples) // MAX_SCORED_EXAMPLES]
    clips = np.clip(table["span"] + np.diff(table["span"]) * [-1, 1], table["context"][:, :1], table["context"][:, 1:])
    scores = np.array([events[:, 2].max(initial=0) for events in _detect_events(layer, examples, clips)])
    threshold = max(
        0, min(threshold, UNSEEN_MARGIN_FACTOR * float(np.quantile(to_margins(scores), MAX_REJECTED_FRACTION)))
    )
    min_score = threshold / (threshold + half_margin)
    false_alarms = format_count(int((alarms > threshold).sum()), "false alarm")
    log_info(
        f"the score threshold is {min_score:.2f}; it gives {false_alarms} "
        f"in {format_count(round(60 * hours), 'minute')} of background that training did not use"
    )
    return min_score


def _detect_events(layer: Layer, examples: GestureExamples, intervals: FloatArray) -> list[FloatArray]:
    """Return, for each interval, a row of (start, end, score) per event."""
    indices = examples.sensor_indices
    stages = [
        stage if stage.sensor is None else replace(stage, sensor=indices.index(stage.sensor)) for stage in layer.stages
    ]
    model = Model(compile_image([examples.sensors[index] for index in indices], [replace(layer, stages=tuple(stages))]))
    recognizer, results = BlockRecognizer(model), []
    for start, end in intervals.tolist():
        counts = examples.get_counts(start, end)
        events = recognise_counts(model, [counts[index] for index in indices], start, recognizer)
        results.append(np.array([(event.start, event.end, event.score) for event in events]).reshape(-1, 3))
    return results
