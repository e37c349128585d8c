"""Converts the samples that a caller passes to `Recognizer.feed` into rows of one sensor's readings."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.contract import FULL_SCALE, Sensor
from kinetab.errors import KinetabError
lazy from kinetab.data.channel_names import AvailableChannel, ChannelIndex, split_unit

PCM_FULL_SCALE = 32768
MAX_NORMALISED_AUDIO_RANGE = 16  # a model with a wider range was trained on raw counts, not on audio from -1 to 1


def convert_to_readings(samples: Any, sensor: Sensor) -> NDArray[np.float32]:
    """Return a new array of shape (rows, channels). Masked and null values become NaN, and PCM audio is scaled."""
    channel_count = len(sensor.channels)
    try:
        array = (
            samples if type(samples) is np.ndarray and not samples.dtype.names else _convert_to_array(samples, sensor)
        )
        readings = np.array(array, np.float32)  # a copy, since the caller may reuse its buffer
    except KinetabError:
        raise
    except (TypeError, ValueError) as error:
        raise KinetabError(f"samples must be an array of numbers or a data frame ({error})") from error
    if isinstance(array, np.ma.MaskedArray):
        readings[np.ma.getmaskarray(array)] = np.nan
    if sensor.kind == "audio" and array.dtype.kind in "iu":
        _scale_pcm(readings, array.dtype, sensor)
    if readings.ndim < 2 and (channel_count == 1 or readings.size in (0, channel_count)):
        readings = readings.reshape(-1, channel_count)
    if readings.shape[1:] != (channel_count,):
        raise KinetabError(
            f"the model takes rows of {_format_channels(sensor)}, but samples has shape {readings.shape}"
        )
    return readings


def _format_channels(sensor: Sensor) -> str:
    return ", ".join(channel.name for channel in sensor.channels)


def _convert_to_array(samples: Any, sensor: Sensor) -> NDArray[Any]:
    """Select the sensor's channels from anything with named columns. Other input is taken in its own order."""
    if isinstance(samples, list | tuple):
        return np.asarray(samples)
    if hasattr(samples, "keys"):  # a mapping, or a pandas frame or row
        names = samples.keys()
    else:
        names = getattr(samples, "column_names", None) or getattr(samples, "columns", None)
        names = names or getattr(getattr(samples, "dtype", None), "names", None) or ()
    if not all(isinstance(name, str) for name in names) or not len(names):
        return _convert_column(samples)
    return np.stack([_convert_column(samples[name]) for name in _select_columns(list(names), sensor)], axis=-1)


def _convert_column(values: Any) -> NDArray[Any]:
    array: NDArray[Any] = np.asanyarray(values)
    if array.dtype.kind == "O" and hasattr(values, "isna"):  # pandas.NA is not convertible to a float
        array = np.where(values.isna(), np.nan, array)
    return array


def _select_columns(headers: list[str], sensor: Sensor) -> list[str]:
    """Return the header of the column for each channel."""
    channel_names = [channel.name for channel in sensor.channels]
    if all(name in headers for name in channel_names):
        return channel_names
    if channel_names == [f"x{index}" for index in range(len(headers))]:
        return headers  # `compile_hmm` was given no names, so the model knows only the order
    available = [AvailableChannel(name, "", unit) for name, unit in map(split_unit, headers)]
    channel_index, selected = ChannelIndex(available, "samples"), []
    for channel in sensor.channels:
        index = channel_index.find_channel(channel.name, channel.unit)
        if index is None:
            raise KinetabError(
                f"samples has no column {channel.name}: the model takes {_format_channels(sensor)}, and it has "
                f"{', '.join(headers)}; rename them, or pass an array in the model's order"
            )
        if channel.unit and available[index].unit not in ("", channel.unit):
            raise KinetabError(
                f"the column {headers[index]!r} of samples is not in the model's unit, {channel.unit}; "
                "convert it, or use kinetab.run, which converts units"
            )
        selected.append(headers[index])
    return selected


def _scale_pcm(readings: NDArray[np.float32], dtype: np.dtype[Any], sensor: Sensor) -> None:
    if FULL_SCALE / sensor.channels[0].gain > MAX_NORMALISED_AUDIO_RANGE:
        return
    if (dtype.kind, dtype.itemsize) == ("i", 2):
        readings /= PCM_FULL_SCALE
    elif (np.abs(readings) > 1).any():
        raise KinetabError(
            f"audio samples must be int16, or floats from -1 to 1; the full scale of {dtype} is ambiguous"
        )
