"""Checks that a recording is the kind of input that a model was trained on."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, Channel, Sensor
from kinetab.data.channel_names import get_channel_key
from kinetab.data.gravity import GravityEstimate, find_acceleration_axes, get_size_in_g
from kinetab.data.sampling.grid import Values
from kinetab.data.types import Finding
from kinetab.data.units import UNITS
from kinetab.errors import Message, MessageLike, Parameter
from kinetab.formatting import format_names

_MAX_UPSAMPLING_FACTOR = 4
_CHECKED_ROWS = 4096
_PLAUSIBLE_RANGE_G = (0.9, 48)  # a model whose range appears to lie outside was trained in another unit


def check_rate(sensor: Sensor, rate: float) -> Iterator[Finding]:
    """Upsampling cannot restore the frequencies that a model of motion or audio uses."""
    if sensor.kind in ("motion", "audio") and rate * _MAX_UPSAMPLING_FACTOR < sensor.rate:
        message = (
            t"the recording has {rate:.4g} Hz and the model was trained on {float(sensor.rate):.4g} Hz: record faster, "
            t"train with a lower {Parameter('rate')}, or correct the {Parameter('time_unit')}"
        )
        yield Finding("low_rate", message, is_error=True)


def check_empty_channels(
    sensor: Sensor, channels: Sequence[Channel], has_values: NDArray[np.bool]
) -> Iterator[Finding]:
    if sensor.kind == "motion" and has_values.any() and not has_values.all():
        names = format_names([channels[index].name for index in np.flatnonzero(~has_values).tolist()])
        message = t"{names} has no values: record it, or train on the other {Parameter('channels')}"
        yield Finding("dead_channel", message, is_error=True)


def check_acceleration(
    sensor: Sensor, channels: Sequence[Channel], stated_units: Sequence[str], values: Values
) -> Iterator[Finding]:
    """Compare gravity in the first `values`, which are converted to the model's units, with the training data's."""
    axes = find_acceleration_axes([get_channel_key(channel.name, unit=channel.unit) for channel in channels])
    if axes is None or sensor.kind != "motion":
        return
    channels, estimate = [channels[axis] for axis in axes], GravityEstimate(values[:_CHECKED_ROWS, axes])
    names = format_names([channel.name for channel in channels])
    expected_unit = channels[0].unit or (sensor.gravity if sensor.gravity in UNITS else "")
    expects_gravity = sensor.gravity not in ("unknown", "removed")
    if channels[0].unit:
        cause = _explain_wrong_unit(sensor, channels, stated_units[axes[0]], estimate)
    else:
        cause = _explain_wrong_scale(sensor, channels, estimate)
    live = GravityEstimate(_drop_stuck_rows(values[:_CHECKED_ROWS, axes]))
    if cause:
        yield Finding("wrong_unit", t"{names} {cause}", is_error=True)
    elif expects_gravity and live.is_too_large(expected_unit):
        magnitude = f"{live.median_magnitude:.5g} {expected_unit}"
        message = (
            t"{names} would have a typical magnitude of {magnitude}: convert raw counts, or pass {Parameter('units')}"
        )
        yield Finding("wrong_unit", message, is_error=True)
    elif expects_gravity and live.is_gravity_removed(expected_unit):
        remedy = t"use the raw or total acceleration, or correct the {Parameter('units')}"
        yield Finding("gravity", t"{names} lack gravity, which the model expects: {remedy}", is_error=True)
    elif sensor.gravity == "removed" and estimate.unit == expected_unit:
        cause = "include gravity, and the model was trained without it: train it on raw acceleration"
        yield Finding("gravity", f"{names} {cause}", is_error=True)


def _drop_stuck_rows(axes: Values) -> Values:
    """Drop rows whose largest axis repeats. A dead or saturated sensor is for the model to report as unknown."""
    largest = np.abs(axes).max(axis=1)
    return axes[1:][largest[1:] != largest[:-1]]


def _explain_wrong_unit(
    sensor: Sensor, channels: Sequence[Channel], stated_unit: str, estimate: GravityEstimate
) -> MessageLike | None:
    """Return the cause and the remedy if gravity shows that the file's numbers are not in the assumed unit."""
    assumed_unit = stated_unit or channels[0].unit
    # The scale undoes the conversion to the model's unit. It is NaN for a unit that is not one of acceleration.
    unit = estimate.find_unit(get_size_in_g(channels[0].unit) / get_size_in_g(assumed_unit))
    if unit in (None, assumed_unit) or sensor.gravity == "removed":
        return None
    cause = f"are said to be in {stated_unit}" if stated_unit else f"have no unit and the model takes {assumed_unit}"
    units = Parameter("units", ",".join(f"{channel.name}={unit}" for channel in channels))
    return Message(t"{cause}, but gravity shows {unit}: correct the header, or pass {units}")


def _explain_wrong_scale(sensor: Sensor, channels: Sequence[Channel], estimate: GravityEstimate) -> MessageLike | None:
    """Return the cause and the remedy if a model without units was trained on numbers of another scale."""
    if sensor.gravity in ("unknown", estimate.unit):
        return None
    unit = estimate.unit
    if sensor.gravity not in UNITS:  # a format-1 image does not record its gravity, so its range must show it
        unit = unit or estimate.find_unit_by_median()
        max_value = max(abs(channel.offset) + FULL_SCALE / abs(channel.gain) for channel in channels)
        if unit and _PLAUSIBLE_RANGE_G[0] < max_value * get_size_in_g(unit) < _PLAUSIBLE_RANGE_G[1]:
            return None
    remedy = t"train it again with {Parameter('units')}"
    return unit and Message(t"are in {unit}, and the model, which has no units, was trained on another scale: {remedy}")
