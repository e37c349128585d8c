"""Data augmentation on raw sensor counts, before any front end."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.contract import AXIS_COUNT, FULL_SCALE, MISSING, Sensor
from kinetab.data.channel_names import get_channel_quantity
from kinetab.data.units import get_unit_quantity
from kinetab.training._augmentation import add_room_effects, render_segments
from kinetab.training.settings import Orientation

type Counts = NDArray[np.int16]
type Segments = NDArray[np.void]  # a structured array that has at least SEGMENT_FIELDS

# A segment is an interval of the source counts, and the way in which it is to be resampled.
SEGMENT_FIELDS = [
    ("source", np.float64, (2,)),  # start and end in seconds; an end before the start reverses time
    ("frame_count", np.intp, ()),  # the length of the output
    ("time_warp", np.float64, ()),  # the source is read 1 + time_warp times as fast at the start as on average
    ("rotation_std", np.float64, ()),  # radians about each axis
    ("blend_seconds", np.float64, ()),  # the time over which the step from the previous segment may be smoothed
    ("is_continuation", np.bool, ()),  # whether it repeats the random changes of the previous segment
    ("noise_source", np.float64, (2,)),  # for audio: the interval that is mixed in, or an empty one for none
]
# The other wrist is a mirror image, which reverses x or y. Turning the device over reverses both.
WRIST_SIGNS = np.array([[1, 1, 1], [-1, -1, 1], [-1, 1, 1], [1, -1, 1]], np.float64)
MAX_TIME_WARP = 0.6
SNR_RANGE_DB = (3, 25)
ECHO_COUNT = 4
ECHO_DELAY_RANGE_SECONDS = (0.002, 0.045)
MAX_ECHO_GAIN = 0.55
NOISE_TABLE_SIZE = 65_521  # a prime, so that the noise of a channel has the longest possible period
MEAN_PROBE_COUNT = 16
MAX_STD_SAMPLES = 50_000


@dataclass(frozen=True)
class AugmentationConfig:
    """Standard deviations of the random changes to a segment. Those of scales apply to their logarithms."""

    time_scale: float = 0
    time_warp: float = 0
    amplitude_scale: float = 0
    rotation: float = 0  # radians about each axis
    noise: float = 0  # as a fraction of the sensor's standard deviation
    blend_probability: float = 0  # that a segment's `blend_seconds` is applied
    reverberation_probability: float = 0
    orientation: Orientation = "fixed"


class Augmenter:
    """Renders randomly changed segments of `counts`, which has an array for each of `sensors`.

    A sensor with no rows is skipped. All sensors get the same rotation and scales within a segment.
    """

    def __init__(
        self, counts: Sequence[Counts], sensors: Sequence[Sensor], period: Fraction, rng: np.random.Generator
    ) -> None:
        self._counts, self._sensors, self._period, self._rng = counts, sensors, float(period), rng
        self._stds = {index: _compute_min_std(rows) for index, rows in enumerate(counts) if len(rows)}
        self._noise_table = rng.standard_normal(NOISE_TABLE_SIZE, np.float32)

    def sample_timing(self, segments: Segments, config: AugmentationConfig) -> None:
        """Set the `frame_count` and `time_warp` of each segment from its `source`."""
        source_frames = np.abs(np.diff(segments["source"]).ravel()) / self._period
        time_scales = self._rng.lognormal(0, config.time_scale, len(segments))[find_run_starts(segments)]
        segments["frame_count"] = np.maximum(np.rint(source_frames * time_scales), 1)
        time_warps = self._rng.normal(0, config.time_warp, len(segments))
        segments["time_warp"] = np.clip(time_warps, -MAX_TIME_WARP, MAX_TIME_WARP)

    def render(self, segments: Segments, config: AugmentationConfig) -> list[Counts]:
        """Return the counts of each sensor over the concatenated segments."""
        rng, count = self._rng, len(segments)
        run_starts = find_run_starts(segments)
        rotations = sample_rotations(rng, segments["rotation_std"]) @ sample_orientations(
            rng, config.orientation, count
        )
        rotations = rotations[run_starts]
        amplitudes = rng.lognormal(0, config.amplitude_scale, count)[run_starts]
        is_blended = (rng.random(count) < config.blend_probability) | segments["is_continuation"]
        blend_seconds = segments["blend_seconds"] * is_blended
        noise_levels = (config.noise * rng.exponential(1, count) * rng.integers(2, size=count))[run_starts]

        rendered = list(self._counts)
        for index, std in self._stds.items():
            sensor, samples = self._sensors[index], self._counts[index]
            rate = float(sensor.rate)
            row_counts = segments["frame_count"] * round(self._period * rate)
            # The amplitude scales the deviation from the segment's mean, so gravity keeps its magnitude.
            means = _estimate_means(samples, segments["source"] * rate) * (sensor.kind != "audio")
            columns, weights = _build_channel_mixes(sensor, rotations, count)
            offsets = (weights * means[:, columns]).sum(axis=2) * (1 - amplitudes[:, None])
            rendered[index] = render_segments(
                samples,
                compute_time_polynomials(segments) * rate,
                row_counts,
                columns,
                np.ascontiguousarray(weights * amplitudes[:, None, None], np.float32),
                np.ascontiguousarray(offsets, np.float32),
                np.minimum((blend_seconds * rate).astype(np.intp), row_counts // 4),
                (std * noise_levels).astype(np.float32),
                self._noise_table,
            )
            if sensor.kind == "audio" and len(sensor.channels) == 1:
                self._add_room_effects(rendered[index], index, segments, row_counts, config)
        return rendered

    def _add_room_effects(
        self, rows: Counts, index: int, segments: Segments, row_counts: NDArray[np.intp], config: AugmentationConfig
    ) -> None:
        rng, count, rate = self._rng, len(segments), float(self._sensors[index].rate)
        echo_delays = rng.uniform(*ECHO_DELAY_RANGE_SECONDS, (count, ECHO_COUNT)) * rate
        echo_gains = rng.uniform(-MAX_ECHO_GAIN, MAX_ECHO_GAIN, (count, ECHO_COUNT))
        echo_gains *= rng.random((count, 1)) < config.reverberation_probability
        noise_ranges = np.clip(segments["noise_source"] * rate, 0, len(self._counts[index])).astype(np.intp)
        noise_ratios = 10 ** (-rng.uniform(*SNR_RANGE_DB, count) / 20) * (noise_ranges[:, 1] > noise_ranges[:, 0])
        add_room_effects(
            rows.ravel(),
            np.r_[0, np.cumsum(row_counts)],
            echo_delays.astype(np.intp),
            echo_gains.astype(np.float32),
            self._counts[index].ravel(),
            noise_ranges,
            noise_ratios.astype(np.float32),
        )


def compute_time_polynomials(segments: Segments) -> NDArray[np.float64]:
    """Return the source time of each segment as a quadratic in its progress from 0 to 1, constant term first."""
    start, end = segments["source"].T
    return np.column_stack([start, (end - start) * (1 + segments["time_warp"]), (start - end) * segments["time_warp"]])


def sample_rotations(rng: np.random.Generator, std_radians: ArrayLike) -> NDArray[np.float64]:
    """Return a random 3 x 3 rotation matrix for each element of `std_radians`.

    Each is the Cayley transform of a normal random vector. For small angles, `std_radians` is the standard deviation
    of the rotation about each axis.
    """
    std = np.asarray(std_radians, np.float64)
    gibbs_vectors = rng.normal(size=(*std.shape, 3)) * std[..., None] / 2
    skew = np.cross(np.eye(3), gibbs_vectors[..., None, :])
    return np.asarray(np.linalg.solve(np.eye(3) - skew, np.eye(3) + skew), np.float64)


def rotate_counts(counts: Counts, vectors: Sequence[Sequence[int]], rotation: NDArray[np.float64]) -> Counts:
    """Return `counts` as a sensor that is mounted at `rotation` would report them.

    `vectors` is `Sensor.vectors`. A vector with a missing axis becomes missing on all three.
    """
    result = counts.copy()
    for columns in map(list, vectors):
        axes = counts[:, columns]
        rotated = np.clip(np.rint(axes.astype(np.float32) @ rotation.astype(np.float32)), -FULL_SCALE, FULL_SCALE)
        if axes.min(initial=0) == MISSING:
            rotated[(axes == MISSING).any(axis=1)] = MISSING
        result[:, columns] = rotated
    return result


def sample_orientations(rng: np.random.Generator, orientation: Orientation, count: int) -> NDArray[np.float64]:
    """Return `count` orthogonal matrices, uniformly distributed over the ways of wearing that `orientation` allows."""
    if orientation == "any":
        # The quaternion (1, g) of a Gibbs vector g is uniform if it is a normal 4-vector divided by its first element.
        return sample_rotations(rng, 2 / np.abs(rng.normal(size=count)))
    signs = WRIST_SIGNS[rng.integers(len(WRIST_SIGNS), size=count)] if orientation == "wrist" else np.ones((count, 3))
    return np.asarray(signs[:, None] * np.eye(AXIS_COUNT))


def reorient_counts(counts: Counts, sensor: Sensor, matrix: NDArray[np.float64]) -> Counts:
    """Apply a rotation or a reflection to every vector of `sensor`, as `rotate_counts` does."""
    for vector in sensor.vectors:
        counts = rotate_counts(counts, [vector], get_vector_transform(sensor, vector, matrix))
    return counts


def get_vector_transform(sensor: Sensor, vector: Sequence[int], matrices: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `matrices` as they act on one vector. Angular velocity is a pseudovector, so a reflection negates it."""
    channel = sensor.channels[vector[0]]
    if (get_unit_quantity(channel.unit) or get_channel_quantity(channel.name, sensor.name)) != "rotation":
        return matrices
    return np.asarray(matrices * np.sign(np.linalg.det(matrices))[..., None, None])


def generate_surrogate(counts: Counts, row_count: int, amplitude: float, rng: np.random.Generator) -> Counts:
    """Return `row_count` rows with the mean and the spectrum of `counts`, times `amplitude`, and random phases."""
    present = counts != MISSING
    means = (counts * present).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    magnitudes = np.abs(np.fft.rfft((counts - means) * present, row_count, axis=0))
    noise = np.fft.irfft(magnitudes * np.exp(2j * np.pi * rng.random(magnitudes.shape)), row_count, axis=0)
    return np.asarray(np.clip(np.rint(means + amplitude * noise), -FULL_SCALE, FULL_SCALE), np.int16)


def find_run_starts(segments: Segments) -> NDArray[np.intp]:
    """Return, for each segment, the index of the latest segment that is not a continuation."""
    return np.asarray(np.maximum.accumulate(np.arange(len(segments)) * ~segments["is_continuation"]), np.intp)


def _build_channel_mixes(
    sensor: Sensor, rotations: NDArray[np.float64], segment_count: int
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Express the rotations as weighted sums: input columns [channels, terms], weights [segments, channels, terms]."""
    term_count = AXIS_COUNT if sensor.vectors else 1
    columns = np.repeat(np.arange(len(sensor.channels))[:, None], term_count, axis=1)
    weights = np.zeros((segment_count, *columns.shape))
    weights[:, :, 0] = 1
    for axes in map(list, sensor.vectors):
        columns[axes], weights[:, axes] = axes, get_vector_transform(sensor, axes, rotations)
    return columns, weights


def _estimate_means(samples: Counts, row_ranges: NDArray[np.float64]) -> NDArray[np.float64]:
    """Estimate each channel's mean in each (first row, last row) range from evenly spaced samples."""
    rows = (
        np.linspace(row_ranges[:, 0], row_ranges[:, 1], MEAN_PROBE_COUNT + 2)[1:-1]
        .clip(0, len(samples) - 1)
        .astype(np.intp)
    )
    return np.asarray(np.ma.masked_equal(samples[rows], MISSING).mean(axis=0).filled(0))


def _compute_min_std(samples: Counts) -> float:
    subset = samples[:: 1 + len(samples) // MAX_STD_SAMPLES]
    return float(np.ma.masked_equal(subset, MISSING).std(axis=0).filled(0).min())
