"""Builds the table of the `repetitions` stage."""

from collections.abc import Sequence
from typing import NamedTuple

from kinetab.contract import VectorIndices
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels.repetitions import BY_PERIOD, BY_TURNS, COUNTER_WORDS, GROUP_WORDS


class CountedSignal(NamedTuple):
    columns: VectorIndices  # a single channel is listed three times
    is_norm: bool


class TurnCounter(NamedTuple):
    signal: CountedSignal
    min_distance: int  # in the units of the kernel's rows
    smoothing: float  # the factor of each one-pole filter section
    turn_fraction: float


class PeriodCounter(NamedTuple):
    signal: CountedSignal
    min_distance: int
    typical_period: int  # in rows
    tolerance: float


type RepetitionCounter = TurnCounter | PeriodCounter


def build_repetitions_stage(
    counters: Sequence[RepetitionCounter | None], sensor_index: int, decimation: int, delay_rows: int
) -> Stage:
    """`counters` has one entry per label, which is None for a label that is not counted."""
    groups = list(dict.fromkeys(counter.signal.columns for counter in counters if counter))
    entries = []
    for counter in counters:
        if counter is None:
            entries.append([0] * COUNTER_WORDS)
            continue
        row_offset = groups.index(counter.signal.columns) * GROUP_WORDS
        signal = [row_offset + 3, 1] if counter.signal.is_norm else [row_offset, len(set(counter.signal.columns))]
        if isinstance(counter, TurnCounter):
            method, parameters = BY_TURNS, [max(1, round(256 * counter.smoothing)), round(256 * counter.turn_fraction)]
        else:
            method, parameters = BY_PERIOD, [counter.typical_period, round(256 * counter.tolerance)]
        entries.append([method, *signal, counter.min_distance, *parameters])
    max_period = max((counter.typical_period for counter in counters if isinstance(counter, PeriodCounter)), default=0)
    ring_rows = delay_rows + 2 * max_period + 1
    words = pack_words(decimation, delay_rows, ring_rows, len(groups), *entries, *groups)
    return Stage("repetitions", words, sensor=sensor_index)
