"""Validation of the sequences that the learners take: float64 arrays indexed `[frame, channel]`, of any length."""

from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kinetab.errors import KinetabError, Parameter

type FrameArray = NDArray[np.float64]

_MAX_MAGNITUDE = 1e100  # the squares of larger values could overflow when summed over a long sequence
_SHAPE_HINT = "pass one row per frame and one column per channel"


class NonNumericInputError(KinetabError, TypeError):
    """An array holds objects that are not numbers. scikit-learn expects a `TypeError` for that."""


def require_integer(name: str, value: object, minimum: int = 1) -> None:
    if isinstance(value, bool) or not (isinstance(value, Integral) and int(value) >= minimum):
        raise KinetabError(f"{name} must be an integer of at least {minimum}, not {value!r}")


def _convert_to_floats(values: Any) -> FrameArray:
    """Masked values become NaN."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ascontiguousarray(values.astype(np.float64).filled(np.nan))
    array = np.asarray(values)
    if array.dtype.kind == "c":
        raise TypeError("Complex data not supported")
    return np.asarray(array, np.float64, order="C")


def get_column_names(table: Any) -> tuple[str, ...]:
    """Return the column names of a pandas or Polars frame, or nothing if it is no frame or they are not all text."""
    names = tuple(getattr(table, "columns", ()))
    return names if all(isinstance(name, str) for name in names) else ()


def split_sequences(sequences: Any) -> list[Any]:
    """Return the items of a collection, or the rows of an array or a data frame."""
    if hasattr(sequences, "toarray"):
        raise KinetabError(t"{Parameter('X')} is a sparse matrix; pass sequences as dense arrays")
    if hasattr(sequences, "__array__") and not isinstance(sequences, np.ndarray):
        sequences = np.asarray(sequences)
    if isinstance(sequences, np.ndarray) and sequences.ndim == 2:
        if not sequences.shape[1]:
            raise KinetabError(f"X has 0 feature(s) (shape={sequences.shape}) while a minimum of 1 is required.")
        try:
            sequences = sequences.astype(np.float64) if sequences.dtype == np.object_ else sequences
        except (TypeError, ValueError) as error:
            raise NonNumericInputError(t"{Parameter('X')} is not numeric: {error}") from error
    if isinstance(sequences, str) or not np.iterable(sequences):
        raise KinetabError(t"{Parameter('X')} must be a collection of sequences, not {type(sequences).__name__}")
    items = list(sequences)
    if not items:
        raise KinetabError("there are no sequences; pass at least one")
    if all(map(np.isscalar, items)):
        raise KinetabError(t"{Parameter('X')} holds single values. Reshape your data to a list of sequences")
    return items


def remove_padding(sequence: Any) -> Any:
    """Return an array without its trailing rows of NaN or masked values. Other sequences are returned as they are."""
    if not isinstance(sequence, np.ndarray) or not sequence.size or not sequence.ndim:
        return sequence
    if sequence.dtype.kind != "f" and not isinstance(sequence, np.ma.MaskedArray):
        return sequence
    rows = sequence.reshape(len(sequence), -1)
    if not np.isnan(_convert_to_floats(rows[-1])).all():
        return sequence
    return sequence[: np.flatnonzero(~np.isnan(_convert_to_floats(rows)).all(axis=1)).max(initial=-1) + 1]


def validate_sequence(sequence: ArrayLike, name: str = "the sequence", channels: int | None = None) -> FrameArray:
    """Return `sequence` as a finite 2-D array with `channels` columns, if given. A flat list is one channel."""
    try:
        frames = _convert_to_floats(sequence)
    except (TypeError, ValueError) as error:
        raise KinetabError(f"{name} is not a table of numbers ({error}); {_SHAPE_HINT}") from error
    if frames.ndim not in (1, 2):
        raise KinetabError(f"{name} has {frames.ndim} dimensions; {_SHAPE_HINT}")
    if frames.size == 0:
        raise KinetabError(f"{name} is empty; remove it")
    frames = frames.reshape(len(frames), -1)
    if not np.abs(frames).max() < _MAX_MAGNITUDE:
        raise KinetabError(f"{name} holds NaN, infinity or a value beyond {_MAX_MAGNITUDE:g}; replace or remove it")
    if channels not in (None, frames.shape[1]):
        raise KinetabError(f"{name} has {frames.shape[1]} channels where {channels} are expected")
    return frames


def validate_sequences(
    sequences: Iterable[ArrayLike],
    labels: Sequence[object] | None = None,
    channels: int | None = None,
    channel_names: Sequence[str] = (),
) -> list[FrameArray]:
    """Return validated sequences with equal channel counts. An error names the sequence's index and label.

    Padding is removed. The columns of data frames are matched by name to `channel_names`, or else to the first frame.
    """
    items = split_sequences(sequences)
    if labels is not None and len(labels) != len(items):
        raise KinetabError(f"there are {len(items)} sequences but {len(labels)} labels; pass one per sequence")
    validated = []
    for index, sequence in enumerate(items):
        name = f"sequence {index}" if labels is None else f"example {index} (label '{labels[index]}')"
        if column_names := get_column_names(sequence):
            channel_names = channel_names or column_names
            if missing := [channel for channel in channel_names if channel not in column_names]:
                raise KinetabError(f"{name} lacks the columns {', '.join(missing)}")
            sequence = sequence[list(channel_names)]
        validated.append(validate_sequence(remove_padding(sequence), name, channels))
        channels = validated[0].shape[1]
    return validated
