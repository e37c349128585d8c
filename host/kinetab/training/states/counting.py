"""Selects a repetition counter for each label, by running candidate counters on the label's training spans."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.compile.repetitions import (
    CountedSignal,
    PeriodCounter,
    RepetitionCounter,
    TurnCounter,
    build_repetitions_stage,
)
from kinetab.contract import FULL_SCALE, MISSING, Sensor, VectorIndices
from kinetab.errors import KinetabError, Parameter
from kinetab.frontend.base import StageInstance
from kinetab.log import log_info
from kinetab.model.layers import Layer, Stage
from kinetab.training.states.timing import LayerTiming
from kinetab.training.task import LayerTask
from kinetab_runtime import layout
from kinetab_runtime.kernels.repetitions import MAX_GROUPS, MAX_PERIOD, MIN_PERIOD

ROWS_PER_SECOND = 12.5  # raised if a repetition would otherwise have fewer than MIN_PERIOD rows
MAX_SPANS = 40  # per label
MAX_SPAN_SECONDS = 120  # of a span without a count
PERIOD_RANGE_SECONDS = (0.3, 10)  # of a span without a count
MIN_AUTOCORRELATION = 0.25  # the median over a label's spans, below which the label is not repetitive
MAX_RELATIVE_ERROR = 0.3  # of one span, so that a few wrong counts do not decide the selection
# Counting turns, or on a norm, transfers worse to other subjects, so each must be better by this relative error.
FRAGILITY_PENALTY = 0.025
# The candidate settings. Cutoff periods are multiples of the label's period, and distances of its swing.
CUTOFF_PERIODS = (0.35, 0.5, 0.7, 1.0, 1.4, 2.0)
TURN_FRACTIONS = (0.25, 0.125, 0.5)
MIN_TURN_DISTANCE = 0.1
TOLERANCES = (0.08, 0.04, 0.16)
MIN_ACTIVE_DISTANCES = (0.25, 0.4)


class _CountedSpan(NamedTuple):
    counts: NDArray[np.int16]
    repetitions: float


def attach_counter(layer: Layer, counter: Stage) -> Layer:
    """Return `layer` with the `repetitions` stage `counter` after its other front ends."""
    index = sum(stage.sensor is not None for stage in layer.stages)
    stages = (*layer.stages[:index], counter, *layer.stages[index:])
    return replace(layer, stages=stages, notes={**layer.notes, "counts": True})


def fit_counter(task: LayerTask, timing: LayerTiming, labels: Sequence[str]) -> Stage:
    """Return a `repetitions` stage for a layer with `labels`, which may extend those of `task`."""
    sensor_index = max(task.sensor_indices, key=lambda index: _rank_sensor(task.sensors[index]))
    sensor = task.sensors[sensor_index]
    groups, rate = _list_groups(sensor), float(sensor.rate)
    if not groups:
        raise KinetabError(t"{Parameter('count_repetitions')} requires motion channels sampled at 5 Hz or more")
    spans_by_label = {label: _collect_spans(task, sensor_index, groups, label) for label in task.labels}
    periods = {  # in samples
        label: float(np.median([len(span.counts) / span.repetitions for span in spans if span.repetitions]))
        for label, spans in spans_by_label.items()
        if any(span.repetitions for span in spans)
    }
    if not periods:
        raise KinetabError(
            t"{Parameter('count_repetitions')} found no repetitive label; add a column 'count' to the labels"
        )
    if uncounted := [label for label in task.labels if label not in periods]:
        log_info(f"these labels are not repetitive, so their count is always 0: {', '.join(uncounted)}")
    decimation = max(1, min(round(rate / ROWS_PER_SECOND), int(min(periods.values()) / MIN_PERIOD)))
    counters = [
        _select_counter(spans_by_label[label], groups, periods[label], decimation) if label in periods else None
        for label in labels
    ]
    # The stage runs before the decoder, so it sees a decision one frame after it is made.
    delay_samples = (timing.lag + timing.look_ahead + 1) * timing.period * sensor.rate
    return build_repetitions_stage(counters, sensor_index, decimation, round(delay_samples / decimation))


def _rank_sensor(sensor: Sensor) -> tuple[bool, bool]:
    return bool(sensor.vectors), sensor.kind == "motion"


def _list_groups(sensor: Sensor) -> list[VectorIndices]:
    """Return the vectors of `sensor` or, if it has none, its single channels."""
    channels = [(index, index, index) for index, channel in enumerate(sensor.channels) if not channel.is_circular]
    return list(sensor.vectors or channels)[:MAX_GROUPS] if sensor.kind == "motion" else []


def _collect_spans(task: LayerTask, sensor_index: int, groups: list[VectorIndices], label: str) -> list[_CountedSpan]:
    """Return the spans of `label` that have a count or, if none has, spans with counts from their autocorrelation."""
    rate = float(task.sensors[sensor_index].rate)
    spans = [
        (recording.counts[sensor_index][max(0, round(span.start * rate)) : max(0, round(span.end * rate))], span.count)
        for recording in task.recordings
        for span in recording.spans
        if span.label == label
    ]
    spans = [(counts, count) for counts, count in spans if (counts != MISSING).any()]
    if counted := [_CountedSpan(counts, count) for counts, count in spans if count is not None]:
        return counted[:: len(counted) // MAX_SPANS + 1]
    excerpts = [counts[: round(MAX_SPAN_SECONDS * rate)] for counts, _ in spans[:: len(spans) // MAX_SPANS + 1]]
    peaks = [max(_find_period(counts[:, list(group)], rate) for group in groups) for counts in excerpts]
    if not peaks or np.median([height for height, _ in peaks]) < MIN_AUTOCORRELATION:
        return []
    return [
        _CountedSpan(counts, len(counts) / period)
        for counts, (height, period) in zip(excerpts, peaks, strict=True)
        if height >= MIN_AUTOCORRELATION
    ]


def _find_period(counts: NDArray[np.int16], rate: float) -> tuple[float, int]:
    """Return the height and the lag of the highest peak of the autocorrelation, after its first zero crossing."""
    values = np.ma.masked_equal(counts, MISSING)
    power = np.abs(np.fft.rfft((values - values.mean(axis=0)).filled(0), 2 * len(counts), axis=0)) ** 2
    correlation = np.fft.irfft(power.sum(axis=1))
    min_seconds, max_seconds = PERIOD_RANGE_SECONDS
    correlation = correlation[: min(len(counts) // 2, round(max_seconds * rate)) + 1] / max(correlation[0], 1)
    is_candidate = np.logical_or.accumulate(correlation < 0) & (np.arange(len(correlation)) >= min_seconds * rate)
    lag = int(np.argmax(correlation * is_candidate))
    return (float(correlation[lag]), lag) if is_candidate[lag] else (0.0, 1)


def _select_counter(
    spans: list[_CountedSpan], groups: list[VectorIndices], period: float, decimation: int
) -> RepetitionCounter:
    """Return the candidate with the lowest mean relative error. `period` is in samples."""
    expected = np.array([span.repetitions for span in spans])

    def compute_error(counter: RepetitionCounter) -> float:
        stage = build_repetitions_stage([counter], 0, decimation, 0)
        actual = np.array([count_repetitions(stage, span.counts) for span in spans])
        errors = np.minimum(np.abs(actual - expected) / np.maximum(expected, 1), MAX_RELATIVE_ERROR)
        return float(errors.mean()) + FRAGILITY_PENALTY * (isinstance(counter, TurnCounter) + counter.signal.is_norm)

    signals = [CountedSignal(group, False) for group in groups]
    signals += [CountedSignal(group, True) for group in groups if len(set(group)) > 1]
    candidates = (
        counter for signal in signals for counter in _generate_counters(spans, signal, period / decimation, decimation)
    )
    return min(candidates, key=compute_error)


def _generate_counters(
    spans: list[_CountedSpan], signal: CountedSignal, period_rows: float, decimation: int
) -> Iterator[RepetitionCounter]:
    swings = [_measure_swing(span.counts, signal, period_rows, decimation) for span in spans if span.repetitions]
    swing = min(float(np.median(swings)), FULL_SCALE)
    if period_rows <= MAX_PERIOD:
        for tolerance, fraction in product(TOLERANCES, MIN_ACTIVE_DISTANCES):
            yield PeriodCounter(signal, round(fraction * swing), max(MIN_PERIOD, round(period_rows)), tolerance)
    for cutoff, turn_fraction in product(CUTOFF_PERIODS, TURN_FRACTIONS):
        smoothing = 1 - math.exp(-2 * math.pi / (cutoff * period_rows))
        yield TurnCounter(signal, round(MIN_TURN_DISTANCE * swing), smoothing, turn_fraction)


def _measure_swing(counts: NDArray[np.int16], signal: CountedSignal, period_rows: float, decimation: int) -> float:
    """Return the typical distance between the extremes of a repetition, in the units of the kernel's rows."""
    values = np.ma.masked_equal(counts[: len(counts) // decimation * decimation, list(signal.columns)], MISSING) / 2
    rows = values.reshape(-1, decimation, values.shape[1]).mean(axis=1)
    rows = (rows**2).sum(axis=1, keepdims=True) / 4096 if signal.is_norm else rows[:, : len(set(signal.columns))]
    lag = max(1, round(period_rows / 2))
    distances = np.abs(rows[lag:] - rows[:-lag]).sum(axis=1).compressed()
    return float(np.quantile(distances, 0.8)) if len(distances) else 0.0


def count_repetitions(stage: Stage, counts: NDArray[np.int16]) -> int:
    """Return what a `repetitions` stage with one label reports for `counts`."""
    instance = StageInstance(stage, counts.shape[1], hop=FULL_SCALE, label_count=1)
    bus = np.zeros(layout.STATUS_OFFSET + layout.STATUS_WORDS, np.int32)
    bus[layout.STATUS_OFFSET + layout.STATUS_LABEL] = 1
    for rows in (counts, counts[:0]):
        instance.run_kernel(rows, np.zeros(0, np.int16), bus)
    return int(bus[layout.STATUS_OFFSET + layout.STATUS_REPETITIONS])
