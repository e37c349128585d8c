"""Conversion of numpy arrays, data frames and dictionaries of columns to tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.data.readers.tables import MAX_COLUMNS, ArrayTable
from kinetab.data.sampling.streams import MIN_AUDIO_RATE
from kinetab.errors import KinetabError


def _is_null(cell: object) -> bool:
    return cell is None or str(cell) == "<NA>"


def _fill_masked(array: Any) -> NDArray[Any]:
    return np.asarray(array.astype(np.float64).filled(np.nan) if array.dtype.kind in "biuf" else array.filled(""))


def _scale_pcm(samples: NDArray[Any]) -> NDArray[Any]:
    """Convert 8-bit, 16-bit and 32-bit PCM to the range -1 to 1, as audio files are read."""
    if samples.dtype == np.uint8:
        samples = samples / np.float32(128) - 1
    elif samples.dtype in (np.int16, np.int32):
        samples = samples / np.float32(2.0 ** (8 * samples.itemsize - 1))
    return samples


def get_column_names(source: Any) -> list[Any]:
    """Return the keys of a data frame or a mapping. Anything else has none."""
    keys = source if isinstance(source, Mapping) else getattr(source, "column_names", getattr(source, "columns", ()))
    return list(keys)


def trim_padding(clip: Any) -> Any:
    """Remove the NaN or masked rows that pad an array to the length of the longest clip."""
    if not isinstance(clip, np.ndarray) or not (
        clip.ndim and clip.size and (clip.dtype.kind == "f" or np.ma.isMaskedArray(clip))
    ):
        return clip
    is_present = ~np.isnan(_fill_masked(np.ma.asarray(clip))).reshape(len(clip), -1).all(axis=1)
    return clip[: len(clip) - int(np.argmax(is_present[::-1]))]


def _convert_column(name: str, cells: Any) -> tuple[str, NDArray[Any]]:
    """Return the header and the cells of a column. Durations become seconds, and null numbers become NaN."""
    if getattr(getattr(cells, "dtype", None), "tz", None):  # pandas would convert zoned times to objects
        cells = getattr(cells, "dt", cells).tz_convert(None)
    column = _fill_masked(cells) if np.ma.isMaskedArray(cells) else np.asarray(cells)
    if name == "audio":
        column = _scale_pcm(column)
    if column.dtype.kind == "m":
        return "time (s)", column / np.timedelta64(1, "s")
    is_object = column.dtype.kind == "O" and column.ndim == 1
    if is_object and all(_is_null(cell) or isinstance(cell, int | float | np.number) for cell in column):
        column = np.array([np.nan if _is_null(cell) else cell for cell in column], np.float64)
    return name, column


def create_array_table(
    source: Any, location: str, rate: float | None, channels: Sequence[str] | None = None
) -> ArrayTable:
    """Wrap a pandas, Polars or Arrow frame, a mapping of columns, or an array of shape [samples, channels].

    One unnamed channel at an audio `rate` is named `audio`, unless `channels` gives it another name.
    """
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if keys := get_column_names(source):
        columns = [_convert_column(str(key), source[key]) for key in keys]
        index = getattr(source, "index", None)
        if index is not None and (index.name or index.dtype.kind in "fmM"):
            columns.insert(0, _convert_column(str(index.name or "time"), index))
        return ArrayTable(location, [name for name, _ in columns], [column for _, column in columns])
    try:
        array = np.asarray(source)
        array = array if array.dtype.kind in "biuf" else array.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise KinetabError(f"{location} must be a path, a data frame or an array of numbers ({error})") from error
    if array.ndim not in (1, 2) or not array.size or array.size // len(array) > MAX_COLUMNS:
        raise KinetabError(
            f"{location} has shape {array.shape}; the expected shape is (samples, channels), "
            "or (clips, samples, channels) for load_dataset"
        )
    is_audio = array.size == len(array) and (channels == ["audio"] or (not channels and (rate or 0) >= MIN_AUDIO_RATE))
    array = _scale_pcm(array) if is_audio else array
    if np.ma.isMaskedArray(source):
        array = _fill_masked(np.ma.array(array, mask=source.mask))
    return ArrayTable(location, ["audio"] if is_audio else None, list(array.reshape(len(array), -1).T))
