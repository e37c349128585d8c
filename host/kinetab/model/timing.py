"""Selects frame periods and step lengths that hold an integer number of samples of every sensor."""

import math
from collections.abc import Iterable, Sequence
from fractions import Fraction

from kinetab.contract import Sensor

MAX_STEP_SECONDS = Fraction(1, 2)


def compute_common_divisor(durations: Iterable[Fraction]) -> Fraction:
    """Return the greatest common divisor of `durations`."""
    values = list(durations)
    numerator = math.gcd(*(value.numerator for value in values))
    return Fraction(numerator, math.lcm(*(value.denominator for value in values)))


def compute_min_period(sensors: Sequence[Sensor]) -> Fraction:
    """Return the shortest period in which every sensor gives an integer number of samples."""
    return 1 / compute_common_divisor(sensor.rate for sensor in sensors)


def select_frame_period(sensors: Sequence[Sensor], max_period: float, step: Fraction | None = None) -> Fraction:
    """Return the longest valid period up to `max_period`, or else the shortest. It divides `step` or is a multiple."""
    min_period = compute_min_period(sensors)
    if step is not None and max_period >= float(step):
        min_period = step
    multiple = max(1, math.floor(max_period / min_period + 1e-6))
    while step is not None and step % (multiple * min_period) and (multiple * min_period) % step:
        multiple -= 1
    return multiple * min_period


def select_step(sensors: Sequence[Sensor], period: Fraction) -> Fraction:
    """Return `period` or, if it exceeds MAX_STEP_SECONDS, its longest valid divisor within that limit."""
    return period if period <= MAX_STEP_SECONDS else select_frame_period(sensors, float(MAX_STEP_SECONDS), period)
