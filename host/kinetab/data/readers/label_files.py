"""Label files: CSV, Audacity, Sensor Logger, Label Studio and Edge Impulse."""

import csv
import io
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, cast

from kinetab.data.channel_names import clean_text, normalise_name, split_unit
from kinetab.data.csv_cells import unescape_formula
from kinetab.data.options import SECONDS_PER_UNIT, ReadOptions
from kinetab.data.paths import (
    AUDIO_SUFFIXES,
    FORMAT_SUFFIXES,
    TABLE_SUFFIXES,
    DataPath,
    get_stem,
    get_suffix,
    read_json,
    read_text,
)
from kinetab.data.readers.cells import is_null_cell, is_number_like, parse_number
from kinetab.data.readers.column_names import (
    LABEL_COLUMNS,
    RECORDING_COLUMNS,
    SUBJECT_COLUMNS,
    find_column,
    get_header_time_unit,
)
from kinetab.data.readers.table_format import WHITESPACE, detect_decimal_mark, detect_separator, is_comment
from kinetab.data.readers.text_table import read_head_lines
from kinetab.data.readers.timestamps import (
    SHORT_CLOCK_PATTERN,
    get_zone_offset,
    has_date,
    infer_date_order,
    is_timestamp_text,
    parse_timestamp,
)
from kinetab.errors import KinetabError, prefix_errors

_TIME_SUFFIXES = ("", "time", "s", "sec", "seconds", "ms", "timestamp")
_START_COLUMNS = tuple(word + suffix for word in ("start", "begin", "onset", "from") for suffix in _TIME_SUFFIXES)
_END_COLUMNS = tuple(word + suffix for word in ("end", "stop", "offset", "to") for suffix in _TIME_SUFFIXES)
_DURATION_COLUMNS = ("duration", "durations", "durationms", "length")
_INSTANT_COLUMNS = ("time", "timestamp", "secondselapsed")
_LABEL_COLUMNS = (*LABEL_COLUMNS, "text", "event", "category", "state", "behavior", "behaviour", "species", "name")
_HEADER_LINE = re.compile(r"(?i)\W*(recording|start|label)\W*[,;\t]\W*(start|end|subject|label|recording)")

# "ticks" are in the unit of the recording's time column. "local" is a date and time without a zone, as if it were
# UTC. "clock" is HH:MM:SS, and "short_clock" is read as MM:SS but may mean HH:MM.
type AnnotationScale = Literal["seconds", "ticks", "rows", "local", "clock", "short_clock"]
type NumberedRow = tuple[int, list[str]]  # (line number, cells)


@dataclass(frozen=True)
class RawAnnotation:
    """A label as its file gives it. With no start it covers the recording; with no end it lasts until the next."""

    recording: str | None
    start: float | None
    end: float | None
    label: str
    scale: AnnotationScale = "seconds"
    count: int | None = None
    category: str = ""  # in Edge Impulse: "training", "testing" or "unlabelled"


def read_text_rows(path: DataPath, encoding: str | None) -> tuple[list[NumberedRow], str]:
    """Return the non-empty rows of a small table, and its separator."""
    text = read_text(path, encoding).replace("\0", "")
    # Audacity writes a label's frequency range on a line that starts with a backslash.
    lines = [line for line in text[:65536].split("\n")[:200] if not line.startswith("\\")]
    # The header shows the separator even if labels contain another one.
    headers = (line for line in lines[:50] if _HEADER_LINE.match(line))
    separator = detect_separator(list(islice(headers, 1)) or lines)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=separator != "\t")
    try:
        rows = [(reader.line_num, [unescape_formula(clean_text(cell)) for cell in row]) for row in reader]
    except csv.Error as error:
        raise KinetabError(f"{path}, line {reader.line_num}: {error}; look for an unclosed quote") from error
    rows = [(line, row) for line, row in rows if any(row) and row[0] != "\\"]
    return [(line, row) for line, row in rows if not is_comment(row[0]) or len(row) > 2], separator


def _starts_with_interval(row: Sequence[str]) -> bool:
    return len(row) > 1 and is_number_like(row[0]) and is_number_like(row[1])


def _is_audacity(path: DataPath, rows: Sequence[Sequence[str]]) -> bool:
    """Rows of three numbers could be samples, so they are labels only beside a recording of the same name."""
    if not rows or not all(len(row) <= 3 and _starts_with_interval(row) for row in rows):
        return False
    has_text_label = any(len(row) == 3 and row[2] and not is_number_like(row[2]) for row in rows)
    return has_text_label or any(
        cast(DataPath, path.parent).joinpath(path.stem + each).exists() for each in (*AUDIO_SUFFIXES, ".csv")
    )


def is_label_file(path: DataPath, encoding: str | None) -> bool:
    """Return whether a file holds labels and no samples, judging by its name or its first lines."""
    if path.is_dir():
        return False
    suffix = get_suffix(path)
    if suffix == ".labels" or re.search(r"(^|[._ -])(labels|annotations?|audacity)$", get_stem(path).lower()):
        return suffix in (*TABLE_SUFFIXES, ".json", ".labels")
    if suffix == ".json":
        return any(
            "timeserieslabels" in line or '"annotations"' in line for line in read_head_lines(path, encoding, 40)
        )
    if suffix not in TABLE_SUFFIXES:
        return False
    lines = [line for line in read_head_lines(path, encoding, 12) if line.strip() and not line.startswith("\\")]
    header = [normalise_name(split_unit(cell)[0]) for cell in re.split(r"[,;\t]", lines[0])] if lines else []
    has_interval_header = all(set(header) & set(names) for names in (_START_COLUMNS, _END_COLUMNS, _LABEL_COLUMNS))
    if has_interval_header or header[:3] == ["time", "secondselapsed", "text"]:
        return True
    return suffix == ".txt" and _is_audacity(path, [line.split("\t") for line in lines])


def read_annotations(path: DataPath, options: ReadOptions) -> list[RawAnnotation]:
    if get_suffix(path) not in (".json", ".labels"):
        return parse_label_rows(*read_text_rows(path, options.encoding), str(path), options)
    document = read_json(path, options.encoding)
    is_edge_impulse = isinstance(document, dict) and ("files" in document or "structuredLabels" in document)
    try:
        return list(_parse_edge_impulse_labels(document) if is_edge_impulse else _parse_label_studio(document))
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise KinetabError(
            f"{path} is not a valid Label Studio or Edge Impulse label file (at {error}); export it again"
        ) from error


def _parse_edge_impulse_labels(document: Any) -> Iterator[RawAnnotation]:
    """Parse `info.labels` or `structured_labels.labels`."""
    files: Any = document.get("files") or [
        {"path": path, "label": {"type": "multi-label", "labels": parts}}
        for path, parts in document.get("structuredLabels", {}).items()
    ]
    for file in files:
        path, label, category = file["path"], file["label"], str(file.get("category", ""))
        if label["type"] == "label":
            yield RawAnnotation(path, None, None, clean_text(label["label"]), category=category)
        elif label["type"] == "unlabeled":
            yield RawAnnotation(path, None, None, "", category="unlabelled")
        for part in label.get("labels", ()):
            start_row, end_row = int(part["startIndex"]), int(part["endIndex"]) + 1
            yield RawAnnotation(path, start_row, end_row, clean_text(part["label"]), "rows", category=category)


def _list_label_studio_regions(task: Any) -> list[Any]:
    if "annotations" not in task:  # the JSON-MIN export
        return [region for field in task.values() if isinstance(field, list) for region in field]
    # If several people annotated a task, the first annotation is used. A relation has no value.
    annotations = [each for each in task["annotations"] if not each.get("was_cancelled")]
    return [result["value"] for annotation in annotations[:1] for result in annotation["result"] if "value" in result]


def _parse_label_studio(document: Any) -> Iterator[RawAnnotation]:
    for task in document if isinstance(document, list) else [document]:
        fields = [task.get("file_upload"), *task.get("data", task).values()]
        paths = (
            field for field in fields if isinstance(field, str) and field.lower().endswith((*FORMAT_SUFFIXES, ".gz"))
        )
        # An upload prefixes the name with a hash.
        file = next((re.sub(r"^[0-9a-f]{8}-", "", re.split(r"[/=]", path)[-1]) for path in paths), None)
        for region in _list_label_studio_regions(task):
            for key in ("timeserieslabels", "labels"):
                for label in region.get(key, ()):
                    start, end = (_parse_json_time(region[side]) for side in ("start", "end"))
                    scale: AnnotationScale = "seconds" if key == "labels" else "ticks"
                    if _is_json_timestamp(region["start"]):
                        scale = _detect_scale([region["start"]])
                    yield RawAnnotation(file, start, end, clean_text(label), scale)


def _is_json_timestamp(value: object) -> bool:
    return isinstance(value, str) and is_timestamp_text(value)


def _parse_json_time(value: Any) -> float:
    return parse_timestamp(value, None) if _is_json_timestamp(value) else float(value)


def _detect_scale(cells: Sequence[str]) -> AnnotationScale:
    """Return the scale of a label file's start and end `cells`."""
    if not cells or not is_timestamp_text(cells[0]):
        return "seconds"
    if has_date(cells[0]):
        return "local" if get_zone_offset(cells[0]) is None else "seconds"
    return "short_clock" if all(map(SHORT_CLOCK_PATTERN.fullmatch, cells)) else "clock"


def _parse_time_cell(cell: str, header: str, decimal: str | None, date_order: str | None) -> float:
    try:
        if is_timestamp_text(cell):
            seconds = parse_timestamp(cell, date_order)
        else:  # `add_take` appends decimal points to an index that may have decimal commas
            number = parse_number(cell, decimal if decimal and "," in cell else ".")
            seconds = number * SECONDS_PER_UNIT[get_header_time_unit(header) or "s"]
    except KinetabError:
        raise
    except ValueError, IndexError, OverflowError:
        seconds = math.nan
    if not math.isfinite(seconds):
        raise KinetabError(f"{header} is {cell!r}; write a number of seconds")
    return seconds


def _parse_count(cell: str) -> int | None:
    if is_null_cell(cell):
        return None
    if not (match := re.fullmatch(r"(\d{1,9})([.,]0*)?", cell)):
        raise KinetabError(f"count is {cell[:40]!r}; write a whole number of repetitions, or leave it empty")
    return int(match[1])


def _split_header(
    rows: list[NumberedRow], separator: str, path: str, label_names: Sequence[str]
) -> tuple[list[str], list[NumberedRow]]:
    """Return the header and the rows below it. A table without a header is start, end, label."""
    key_names = (*_START_COLUMNS, *_INSTANT_COLUMNS, *RECORDING_COLUMNS)
    for index, (_, row) in enumerate(rows[:50]):
        if None not in (find_column(row, label_names), find_column(row, key_names)):
            return row, rows[index + 1 :]
    if not all(_starts_with_interval(row) for _, row in rows):
        raise KinetabError(
            f"{path} needs the header recording,start,end,label; its first row is {','.join(rows[0][1])[:80]!r}"
        )
    if separator == WHITESPACE:
        rows = [(line, [*row[:2], " ".join(row[2:])]) for line, row in rows]
    if separator == "\t":  # Audacity allows a label without text
        rows = [(line, row) for line, row in rows if any(row[2:])]
    return ["start", "end", "label"], rows


def parse_label_rows(rows: list[NumberedRow], separator: str, path: str, options: ReadOptions) -> list[RawAnnotation]:
    label_names = (normalise_name(options.label_column), *_LABEL_COLUMNS) if options.label_column else _LABEL_COLUMNS
    header, rows = _split_header(rows, separator, path, label_names)
    recording, label = find_column(header, RECORDING_COLUMNS), find_column(header, label_names)
    start, end = find_column(header, (*_START_COLUMNS, *_INSTANT_COLUMNS)), find_column(header, _END_COLUMNS)
    duration = find_column(header, _DURATION_COLUMNS) if end is None else None
    if (start is None) != (end is None and duration is None) and find_column(header, _INSTANT_COLUMNS) is None:
        raise KinetabError(f"{path} has no {'start' if start is None else 'end'} column; it needs start, end and label")
    assert label is not None
    count_column = find_column(header, ("count", "repetitions", "reps"))
    for line, row in rows:
        if any(row[len(header) :]):
            raise KinetabError(f"{path}, line {line}: more values than the header has; quote a label with a comma")
        row += [""] * (len(header) - len(row))
    time_columns = [column for column in (start, end, duration) if column is not None]
    time_cells = [row[column] for _, row in rows for column in time_columns]
    decimal = options.decimal or detect_decimal_mark((cell for cell in time_cells if "," in cell), separator, path)
    date_order = options.date_order or infer_date_order(time_cells)
    scale = _detect_scale([row[column] for _, row in rows for column in (start, end) if column is not None])
    annotations = []
    for line, row in rows:
        with prefix_errors(f"{path}, line {line}"):
            if not row[label] or (recording is not None and not row[recording]):
                raise KinetabError(
                    f"the {'recording' if row[label] else 'label'} is empty; fill it in or delete the line"
                )
            start_seconds, end_seconds, duration_seconds = (
                None if column is None else _parse_time_cell(row[column], header[column], decimal, date_order)
                for column in (start, end, duration)
            )
            if start_seconds is not None and duration_seconds is not None:
                if scale == "short_clock" and duration is not None and not is_timestamp_text(row[duration]):
                    raise KinetabError(f"the start {row[start or 0]} could be HH:MM or MM:SS; write it as HH:MM:SS")
                end_seconds = start_seconds + duration_seconds
            may_cross_midnight = scale in ("clock", "short_clock")
            if (
                start_seconds is not None
                and end_seconds is not None
                and end_seconds < start_seconds
                and not may_cross_midnight
            ):
                raise KinetabError(f"the label ends at {end_seconds:g}, before its start at {start_seconds:g}")
            count = None if count_column is None else _parse_count(row[count_column])
        name = None if recording is None else row[recording]
        annotations.append(RawAnnotation(name, start_seconds, end_seconds, row[label], scale, count))
    return annotations


def read_subjects(path: DataPath, encoding: str | None) -> dict[str, str]:
    """Return the subject of each recording that has one."""
    rows = [row for _, row in read_text_rows(path, encoding)[0]]
    for index, header in enumerate(rows[:50]):
        recording, subject = find_column(header, RECORDING_COLUMNS), find_column(header, SUBJECT_COLUMNS)
        if recording is not None and subject is not None:
            return {
                row[recording]: row[subject]
                for row in rows[index + 1 :]
                if len(row) > max(recording, subject)
                and not is_null_cell(row[subject])
                and row[subject].lower() != "unknown"
            }
    raise KinetabError(f"{path} needs the header recording,subject")
