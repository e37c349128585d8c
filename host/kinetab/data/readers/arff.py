"""Weka's ARFF format: a table of samples, or the UCR and UEA archives' rows of clips."""

import io
import re
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray
from scipy.io import arff

from kinetab.data.channel_names import clean_text
from kinetab.data.paths import DataPath, read_text
from kinetab.data.readers.clips import LabelledClip, create_clip
from kinetab.data.readers.tables import ArrayTable
from kinetab.errors import KinetabError

_MIN_CLIP_LENGTH = 9  # fewer numbered attributes are channels


def _decode_column(column: NDArray[Any]) -> NDArray[Any]:
    return np.strings.decode(column) if column.dtype.kind == "S" else column


def read_arff(path: DataPath, encoding: str | None) -> ArrayTable | list[LabelledClip]:
    try:
        records, _ = arff.loadarff(io.StringIO(read_text(path, encoding)))
    except KinetabError:
        raise
    except (OSError, ValueError, NotImplementedError, StopIteration, IndexError) as error:
        raise KinetabError(f"cannot read {path} as ARFF ({error}); export it as CSV") from error
    names = list(records.dtype.names)
    columns = [_decode_column(records[name]) for name in names]
    is_relational = columns[0].dtype.kind == "O"
    is_numbered = len({re.sub(r"\d+", "#", name) for name in names[:-1]}) == 1 and len(names) > _MIN_CLIP_LENGTH
    if not (is_relational or is_numbered):
        return ArrayTable(str(path), [name.strip("'\"") for name in names], columns)
    if is_relational:
        series = [structured_to_unstructured(channels).T for channels in columns[0]]
    else:
        series = list(np.column_stack(columns[:-1])[:, :, None])
    return [create_clip(clean_text(str(label)), values) for label, values in zip(columns[-1], series, strict=True)]
