"""Generates the training streams of both gesture methods: augmented examples and background in random order.

Constant segments, time-reversed gestures and phase-randomised surrogates stand in for background that the user did not
record.
"""

import re
from collections.abc import Sequence
from copy import replace
from enum import IntEnum
from fractions import Fraction

import numpy as np

from kinetab.contract import MISSING
from kinetab.frontend.base import FrontEnd, run_front_ends
from kinetab.learn.hmm.arrays import FloatArray, IndexArray
from kinetab.learn.hmm.network import Float32Array
from kinetab.learn.hmm.spotter import BACKGROUND, GestureStream
from kinetab.training.augmentation import (
    SEGMENT_FIELDS,
    AugmentationConfig,
    Augmenter,
    Counts,
    Segments,
    compute_time_polynomials,
    find_run_starts,
    generate_surrogate,
)
from kinetab.training.gestures.examples import GestureExamples
from kinetab.training.hmm_common import counts_to_float32
from kinetab.training.settings import Orientation

MOTION_AUGMENTATION = AugmentationConfig(
    time_scale=0.24, time_warp=0.2, amplitude_scale=0.28, rotation=0.24, noise=0.05, blend_probability=0.5
)
# Resampling audio also shifts its pitch, so its time scale varies little.
AUDIO_AUGMENTATION = AugmentationConfig(
    time_scale=0.1, time_warp=0.04, amplitude_scale=0.5, rotation=0.24, noise=0.003, reverberation_probability=0.5
)
DEFAULT_AUGMENTATION = AugmentationConfig(
    time_scale=0.15, time_warp=0.15, amplitude_scale=0.1, rotation=0.24, noise=0.03, blend_probability=0.5
)
RESET_FRACTION = 0.3  # of all segments: those that begin as they would after a reset
CONSTANT_FRACTION = 0.04
REVERSED_FRACTION = 0.04
SURROGATE_FRACTION = 0.08
SURROGATE_COUNT = 200
PARTIAL_FRACTION = 0.12  # for audio only, because part of a motion gesture is often another gesture
PARTIAL_LENGTH_RANGE = (0.3, 0.65)  # as a fraction of the example
BACKGROUND_REVERSAL_PROBABILITY = 0.15
RUN_LENGTH = 4  # examples that adjoin in a recording stay together in runs of up to this length
RUN_PROBABILITY = 0.5
NOISE_PROBABILITY = 0.6  # that other sound is mixed into a segment of audio
NOISE_WEIGHTS = (0.5, 0.35, 0.15)  # of the user's noise, the recorded background and synthetic noise
MIN_NOISE_SECONDS = 0.5
EQUALISER_STD = 250  # of the offset of the first MFCC; that of MFCC n is this divided by the square root of n
RECORDED_BACKGROUND_FRACTION = 0.5
HARD_NEGATIVE_FRACTION = 0.4  # the maximum, of the recorded background segments
MAX_HARD_NEGATIVES = 2000
TRIM_STD = 0.05  # at each end, as a fraction of the example's duration
BLEND_FRACTION = 0.15  # of the median duration
SYNTHETIC_ROTATION_STD = 1.2  # radians; synthetic background occurs in any orientation

STREAM_SEGMENT_DTYPE = np.dtype(
    [
        *SEGMENT_FIELDS,
        ("kind", np.intp),
        ("label", np.intp),
        ("gesture", np.float64, 2),  # the interval of `source` that has the label
        ("padding_frames", np.intp),  # copies of the first frame that precede the segment
    ]
)


class SegmentKind(IntEnum):
    GESTURE = 0
    RECORDED_BACKGROUND = 1
    CONSTANT = 2
    REVERSED_GESTURE = 3
    SURROGATE = 4
    PARTIAL_GESTURE = 5


class AugmentedStreamGenerator:
    """A segment that simulates a reset is preceded by `padding_frames` copies of its first frame.

    `spread` multiplies the standard deviations of the speed and the amplitude.
    """

    def __init__(
        self,
        examples: GestureExamples,
        front_ends: Sequence[FrontEnd],
        period: Fraction,
        padding_frames: int,
        rng: np.random.Generator,
        orientation: Orientation = "fixed",
        spread: float = 1,
    ) -> None:
        self._examples, self._front_ends = examples, front_ends
        self._period, self._padding_frames, self._rng = float(period), padding_frames, rng
        self._median_seconds = float(np.median(examples.median_durations))
        config = replace(_select_augmentation(examples), orientation=orientation)
        self._config = replace(
            config, time_scale=spread * config.time_scale, amplitude_scale=spread * config.amplitude_scale
        )
        counts, self._surrogates = _append_surrogates(examples, period, rng)
        self._augmenter = Augmenter(counts, examples.sensors, period, rng)
        self._example_probabilities = _compute_sampling_probabilities(np.ones(len(examples)), examples.table["label"])
        self._background_probabilities = _compute_sampling_probabilities(
            np.diff(examples.background).ravel(), examples.background_groups
        )
        self._previous_segments = np.zeros(0, STREAM_SEGMENT_DTYPE)
        self._hard_negatives = np.zeros((0, 2))

    def add_hard_negatives(self, intervals: FloatArray) -> None:
        """Repeat these intervals of background in later streams. The oldest hard negatives are discarded."""
        self._hard_negatives = np.concatenate([intervals, self._hard_negatives])[:MAX_HARD_NEGATIVES]

    def generate_stream(self, min_frames: int, false_positives: FloatArray | None = None) -> GestureStream:
        """Return a new stream of at least `min_frames` frames.

        `false_positives` has, for each frame of the previous stream, the probability that was wrongly given to
        gestures. Background segments with a high total become hard negatives.
        """
        if false_positives is not None:
            previous = self._previous_segments
            totals = np.bincount(_map_frames_to_segments(previous), false_positives)
            is_hard = (previous["kind"] == SegmentKind.RECORDED_BACKGROUND) & (totals > 1)
            self.add_hard_negatives(previous["source"][is_hard])
        segments = np.zeros(0, STREAM_SEGMENT_DTYPE)
        while (ends := np.cumsum(segments["padding_frames"] + segments["frame_count"])).max(initial=0) < min_frames:
            batch = self._sample_segments(int(min_frames * self._period / self._median_seconds) + 8)
            segments = np.concatenate([segments, batch])
        self._previous_segments = segments = segments[: np.searchsorted(ends, min_frames) + 1]
        return self._render_stream(segments)

    def _render_stream(self, segments: Segments) -> GestureStream:
        counts = self._augmenter.render(segments, self._config)
        # A missing frame resets the front ends. It is inserted only for motion, because they keep little audio state.
        is_reset = (segments["padding_frames"] > 0) & (not self._examples.has_audio_input)
        resets = (np.cumsum(segments["frame_count"]) - segments["frame_count"])[is_reset]
        for index in self._examples.sensor_indices if len(resets) else ():
            hop = round(self._period * self._examples.sensors[index].rate)
            counts[index] = np.insert(counts[index], np.repeat(resets * hop, hop), MISSING, axis=0)
        frames = np.delete(run_front_ends(self._front_ends, counts), resets + np.arange(len(resets)), axis=0)

        indices = _map_frames_to_segments(segments)
        lengths = segments["frame_count"][indices]
        padded_ends = np.cumsum(segments["padding_frames"] + segments["frame_count"])
        offsets = np.arange(len(indices)) - padded_ends[indices] + lengths  # negative in the padding
        frames = frames[np.cumsum(segments["frame_count"])[indices] - lengths + np.maximum(offsets, 0)]
        polynomials = compute_time_polynomials(segments)[indices].T
        times = np.polynomial.polynomial.polyval((offsets + 0.5) / lengths, polynomials, tensor=False)
        start, end = segments["gesture"][indices].T
        progress = (times - start) / (end - start)
        is_labelled = (offsets >= 0) & (progress >= 0) & (progress <= 1)
        labels = np.where(is_labelled, segments["label"][indices], BACKGROUND)
        values = counts_to_float32(frames)
        if self._examples.has_audio_input:
            values += self._sample_equalisers(segments)[indices]
        return GestureStream(values, labels, progress)

    def _sample_equalisers(self, segments: Segments) -> Float32Array:
        """Return an offset per segment and column. A microphone's frequency response adds a constant to each MFCC."""
        matches = [re.search(r" mfcc(\d+)$", name) for front_end in self._front_ends for name in front_end.names]
        stds = [EQUALISER_STD / int(match[1]) ** 0.5 if match else 0 for match in matches]
        return self._rng.normal(0, stds, (len(segments), len(stds))).astype(np.float32)[find_run_starts(segments)]

    def _sample_noise_sources(self, count: int) -> FloatArray:
        """Return intervals of sound to mix in, of which some are empty."""
        pools = (self._examples.noise, self._examples.background, self._surrogates)
        durations = [np.diff(pool).ravel() * (np.diff(pool).ravel() >= MIN_NOISE_SECONDS) for pool in pools]
        weights = np.concatenate([w * d / max(d.sum(), 1) for w, d in zip(NOISE_WEIGHTS, durations, strict=True)])
        start, end = self._rng.choice(np.concatenate(pools), count, p=weights / weights.sum()).T
        start = start + self._rng.random(count) * np.maximum(end - start - 2 * self._median_seconds, 0)
        is_noisy = self._rng.random((count, 1)) < NOISE_PROBABILITY
        return np.asarray(np.column_stack([start, end]) * is_noisy, np.float64)

    def _sample_segments(self, count: int) -> Segments:
        rng, background_seconds = self._rng, self._examples.background_seconds
        recorded = RECORDED_BACKGROUND_FRACTION * min(1, background_seconds / (20 * self._median_seconds))
        # Recorded background is a better negative than synthetic background, and displaces it when there is much.
        synthetic = 1 / (1 + background_seconds / (100 * self._median_seconds))

        negatives = [recorded, CONSTANT_FRACTION, REVERSED_FRACTION * synthetic, SURROGATE_FRACTION * synthetic]
        negatives.append(PARTIAL_FRACTION * self._examples.has_audio_input)
        segments = self._sample_gestures(count)
        is_continuation = segments["is_continuation"]
        kinds = rng.choice(len(SegmentKind), count, p=[1 - sum(negatives), *negatives])
        kinds = segments["kind"] = kinds[find_run_starts(segments)]
        is_continuation &= kinds == SegmentKind.GESTURE
        segments["label"][kinds != SegmentKind.GESTURE] = BACKGROUND
        sources = segments["source"]
        is_reversed, is_constant = kinds == SegmentKind.REVERSED_GESTURE, kinds == SegmentKind.CONSTANT
        is_recorded, is_surrogate = kinds == SegmentKind.RECORDED_BACKGROUND, kinds == SegmentKind.SURROGATE
        sources[is_reversed] = segments["gesture"][is_reversed, ::-1]
        is_partial = kinds == SegmentKind.PARTIAL_GESTURE
        sources[is_partial] = _sample_prefixes_and_suffixes(segments["gesture"][is_partial], rng)
        if recorded:
            sources[is_recorded] = self._sample_background(int(is_recorded.sum()))
        sources[is_surrogate] = rng.choice(self._surrogates, int(is_surrogate.sum()))
        if self._examples.has_audio_input:
            segments["noise_source"] = self._sample_noise_sources(count)
        self._augmenter.sample_timing(segments, self._config)
        segments["padding_frames"] = self._padding_frames * ((rng.random(count) < RESET_FRACTION) & ~is_continuation)
        segments["blend_seconds"] = BLEND_FRACTION * self._median_seconds * (segments["padding_frames"] == 0)
        is_reoriented = is_reversed | ((is_constant | is_surrogate) & (rng.random(count) < 0.7))
        segments["rotation_std"] = np.where(is_reoriented, SYNTHETIC_ROTATION_STD, self._config.rotation)
        sources[is_constant] = rng.uniform(*np.sort(sources[is_constant]).T)[:, None]
        return segments

    def _sample_gestures(self, count: int) -> Segments:
        """Sample examples. Some are trimmed slightly, and most include part of the background that adjoins them."""
        rng, shape = self._rng, (count, 2)
        table, offsets = self._examples.table, np.arange(count) % RUN_LENGTH
        indices = rng.choice(len(table), count, p=self._example_probabilities)
        run_starts = np.arange(count) - offsets
        is_in_run = (rng.random(count) < RUN_PROBABILITY)[run_starts]
        examples = table[np.where(is_in_run, (indices[run_starts] + offsets) % len(table), indices)]
        spans, contexts = examples["span"], examples["context"]
        has_context = np.abs(contexts - spans) > self._period / 2
        trims = np.clip(rng.normal(0, TRIM_STD, shape), 0, 0.2) * np.diff(spans)
        margins = rng.uniform(0, self._median_seconds, shape) * (rng.random(shape) < 0.7) * has_context
        segments = np.zeros(count, STREAM_SEGMENT_DTYPE)
        segments["label"], segments["gesture"] = examples["label"], spans + trims * [1, -1]
        sources = np.clip(segments["gesture"] + margins * [-1, 1], contexts[:, :1], contexts[:, 1:])
        pauses = spans[1:, 0] - spans[:-1, 1]
        adjoins = (np.abs(pauses) < self._median_seconds / 2) & (spans[1:, 0] > examples["recording"][1:, 0])
        continuations = 1 + np.flatnonzero(adjoins & is_in_run[1:] & (offsets[1:] > 0))
        sources[continuations - 1, 1] = sources[continuations, 0] = spans[continuations, 0]
        segments["source"], segments["is_continuation"][continuations] = sources, True
        return segments

    def _sample_background(self, count: int) -> FloatArray:
        """Return `count` intervals of recorded background, including hard negatives."""
        rng, background = self._rng, self._examples.background
        start, end = background[rng.choice(len(background), count, p=self._background_probabilities)].T
        max_seconds = (end - start) * rng.uniform(0.6, 1.4, count).clip(max=1)
        seconds = np.minimum(rng.uniform(0.4, 2.5, count) * self._median_seconds, max_seconds)
        start = start + rng.random(count) * (end - start - seconds)
        sources = np.column_stack([start, start + seconds])
        sources = np.where(rng.random((count, 1)) < BACKGROUND_REVERSAL_PROBABILITY, sources[:, ::-1], sources)
        hard_negatives = rng.permutation(self._hard_negatives)[: int(HARD_NEGATIVE_FRACTION * count)]
        sources[rng.permutation(count)[: len(hard_negatives)]] = hard_negatives
        return sources


def _sample_prefixes_and_suffixes(spans: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Return the beginning or the end of each span. As negatives, they make the model require the whole word."""
    lengths = np.diff(spans) * rng.uniform(*PARTIAL_LENGTH_RANGE, (len(spans), 1))
    prefixes, suffixes = spans[:, :1] + lengths * [0, 1], spans[:, 1:] - lengths * [1, 0]
    return np.where(rng.random((len(spans), 1)) < 0.5, prefixes, suffixes)


def _append_surrogates(
    examples: GestureExamples, period: Fraction, rng: np.random.Generator
) -> tuple[list[Counts], FloatArray]:
    """Return the counts followed by surrogates of random examples, and the intervals of those."""
    counts = list(examples.counts)
    spans = rng.choice(examples.table["span"], SURROGATE_COUNT)
    frame_counts = np.ceil(np.maximum(np.diff(spans).ravel(), 1.01 * MIN_NOISE_SECONDS) / float(period)).astype(np.intp)
    amplitudes = 1.5 * rng.random(SURROGATE_COUNT) ** 2
    for index in examples.sensor_indices:
        row_counts = frame_counts * int(examples.sensors[index].rate * period)
        surrogates = [
            generate_surrogate(examples.get_counts(*span)[index], row_count, amplitude, rng)
            for span, row_count, amplitude in zip(spans.tolist(), row_counts, amplitudes, strict=True)
        ]
        counts[index] = np.concatenate([counts[index], *surrogates])
    times = examples.total_seconds + np.r_[0, np.cumsum(frame_counts)] * float(period)
    return counts, np.column_stack([times[:-1], times[1:]])


def _select_augmentation(examples: GestureExamples) -> AugmentationConfig:
    """Return the configuration of the layer's sensor kind that tolerates the least change in timing."""
    if examples.has_audio_input:
        return AUDIO_AUGMENTATION
    kinds = {examples.sensors[index].kind for index in examples.sensor_indices}
    return MOTION_AUGMENTATION if kinds == {"motion"} else DEFAULT_AUGMENTATION


def _map_frames_to_segments(segments: Segments) -> IndexArray:
    """Return the segment index of each frame of the stream, padding included."""
    return np.repeat(np.arange(len(segments)), segments["padding_frames"] + segments["frame_count"])


def _compute_sampling_probabilities(weights: FloatArray, group_indices: IndexArray) -> FloatArray:
    """Return one probability per item. A group's total is proportional to the square root of its summed `weights`."""
    probabilities: FloatArray = weights / np.sqrt(np.bincount(group_indices, weights)[group_indices])
    probabilities /= probabilities.sum()
    return probabilities
