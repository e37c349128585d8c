"""The forms of the `labels` argument of `load_recording`."""

import os
from collections.abc import Iterable, Mapping
from itertools import groupby
from typing import Any

import numpy as np

from kinetab.data.channel_names import clean_text
from kinetab.data.options import ReadOptions
from kinetab.data.paths import resolve_input_path, strip_format_suffix
from kinetab.data.readers.arrays import create_array_table, get_column_names
from kinetab.data.readers.label_files import RawAnnotation, parse_label_rows, read_annotations
from kinetab.data.readers.tables import format_cell
from kinetab.data.types import Span
from kinetab.errors import KinetabError, Parameter

_LABELS = Parameter("labels")


def format_label(value: object) -> str:
    """Return a label as text. None and NaN become "", which means unlabelled."""
    text = value.decode() if isinstance(value, bytes) else format_cell(value)
    return "" if text == "<NA>" else clean_text(text)


def _convert_span(item: Any) -> RawAnnotation:
    try:
        span = item if isinstance(item, Span) else Span(*item)
        start, end, count = float(span.start), float(span.end), None if span.count is None else int(span.count)
    except TypeError, ValueError:
        raise KinetabError(t"{_LABELS} has {item!r:.60}; a span is (start, end, label) in seconds") from None
    if not start <= end:
        raise KinetabError(t"{span} ends before it starts; {_LABELS} are (start, end, label) in seconds")
    return RawAnnotation(None, start, end, str(span.label), count=count)


def convert_labels(labels: Any, name: str, options: ReadOptions) -> tuple[list[RawAnnotation], int | None]:
    """Return the annotations of the recording `name`, and the number of samples if there is a label for each."""
    if isinstance(labels, str | os.PathLike):
        annotations = read_annotations(resolve_input_path(labels), options)
    elif isinstance(labels, Mapping) or get_column_names(labels):
        table = create_array_table(labels, "labels", None)
        rows = [
            list(table.headers or ()),
            *map(list, zip(*(map(format_label, each) for each in table.columns), strict=True)),
        ]
        annotations = parse_label_rows(list(enumerate(rows)), ",", "labels", options)
    elif not isinstance(labels, Iterable):
        raise KinetabError(
            t"{_LABELS} must be a file, a data frame, spans or a label for each sample, not {labels!r:.60}"
        )
    else:
        items = list(labels)
        if not items or isinstance(items[0], Span | tuple | list | np.ndarray | np.void):
            return list(map(_convert_span, items)), None
        annotations, row = [], 0
        for label, run in groupby(map(format_label, items)):
            start_row, row = row, row + sum(1 for _ in run)
            annotations += [RawAnnotation(None, start_row, row, label, "rows")] * bool(label)
        return annotations, row
    matching = [each for each in annotations if not each.recording or strip_format_suffix(each.recording) == name]
    if annotations and not matching:
        raise KinetabError(t"{_LABELS} has no rows for {name}; check its recording column")
    return matching, None
