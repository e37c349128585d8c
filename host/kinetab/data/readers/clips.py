"""Formats that hold labelled clips: Edge Impulse, micro:bit CreateAI and ML Machine, GRT, and the UCR archive."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kinetab.data.channel_names import clean_text
from kinetab.data.paths import DataPath, get_stem, read_text
from kinetab.data.readers.cells import is_number_like, parse_number
from kinetab.data.readers.column_names import generate_channel_names
from kinetab.errors import KinetabError

DEFAULT_CLIP_RATE = 50.0  # the nominal rate of CreateAI, also used for archives that state none


@dataclass(frozen=True)
class LabelledClip:
    label: str
    headers: tuple[str, ...]
    values: NDArray[np.float64]
    rate: float | None = None


def is_edge_impulse(document: Any) -> bool:
    return isinstance(document, dict) and "payload" in document


def is_createai(document: Any) -> bool:
    return isinstance(document, list) and all(isinstance(item, dict) and "recordings" in item for item in document)


def parse_edge_impulse(document: Any, path: DataPath) -> LabelledClip:
    try:
        payload = document["payload"]
        sensors = [(str(sensor["name"]), str(sensor.get("units") or "N/A")) for sensor in payload["sensors"]]
        values = np.array(payload["values"], np.float64).reshape(len(payload["values"]), len(sensors))
        rate = float(f"{1000 / float(payload['interval_ms']):.6g}")
        if not 0 < rate <= 1e6:
            raise ValueError("interval_ms")
    except (KeyError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
        raise KinetabError(
            f"{path} is not valid Edge Impulse data ({error}); its payload needs interval_ms, sensors and values"
        ) from error
    values[:, [unit == "wav" for _, unit in sensors]] /= 32768
    headers = tuple(name if unit in ("N/A", "wav") else f"{name} ({unit})" for name, unit in sensors)
    return LabelledClip(get_stem(path).partition(".")[0], headers, values, rate)


def _parse_microbit_samples(recording: Any) -> NDArray[np.float64]:
    if "samples" in recording:  # ML Machine
        return np.array([sample["vector"] for sample in recording["samples"]], np.float64).reshape(-1, 3)
    return np.array([recording["data"][axis] for axis in "xyz"], np.float64).reshape(3, -1).T


def parse_createai(document: Any, path: DataPath) -> list[LabelledClip]:
    try:
        return [
            LabelledClip(
                clean_text(action["name"]),
                ("x (g)", "y (g)", "z (g)"),
                _parse_microbit_samples(recording),
            )
            for action in document
            for recording in action["recordings"]
        ]
    except (KeyError, TypeError, ValueError) as error:
        raise KinetabError(
            f"{path} is not valid CreateAI or ML Machine data ({error}); export the data samples again"
        ) from error


def is_ucr_table(path: DataPath, lines: Sequence[str]) -> bool:
    """Return whether each of a text file's first `lines` is a class number followed by a whole clip."""
    rows = [re.split(r"[\s,]+", line.strip()) for line in lines if line.strip()]
    if not rows or not all(is_number_like(cell) for row in rows for cell in row[:3]):
        return False
    if re.search(r"_(TRAIN|TEST)$", get_stem(path)) and len(rows[0]) > 8:
        return True
    classes = {row[0] for row in rows}
    are_small_integers = all(re.fullmatch(r"-?\d\d?", label) for label in classes)
    return len(rows[0]) > 24 and are_small_integers and len(classes) * 2 <= len(rows) and "." in "".join(rows[0])


def _parse_clip(label: str, cells_by_channel: Sequence[Sequence[str]], location: str) -> LabelledClip:
    try:
        columns = [[parse_number(cell) for cell in cells] for cells in cells_by_channel]
    except ValueError as error:
        raise KinetabError(f"{location}: {error}; correct that value") from None
    values = np.full((max(map(len, columns), default=0), len(columns)), math.nan)
    for index, column in enumerate(columns):
        values[: len(column), index] = column
    return create_clip(label, values)


def create_clip(label: str, values: NDArray[np.float64]) -> LabelledClip:
    """Create a clip from values of shape [samples, channels], without the missing values that pad its end."""
    valid_rows = np.flatnonzero(np.isfinite(values).any(axis=1))
    if re.fullmatch(r"-?\d+\.0*(e[+-]\d+)?", label):
        label = f"{float(label):g}"
    row_count = valid_rows[-1] + 1 if len(valid_rows) else 0
    return LabelledClip(clean_text(label), generate_channel_names(values.shape[1]), values[:row_count])


def _read_lines(path: DataPath, encoding: str | None) -> Iterator[tuple[str, str]]:
    """Yield (location, text) for each line that is neither empty nor a comment."""
    for index, line in enumerate(read_text(path, encoding).split("\n")):
        if line.strip() and not line.startswith(("#", "%")):
            yield f"{path}, line {index + 1}", line.strip()


def read_ucr_table(path: DataPath, encoding: str | None) -> list[LabelledClip]:
    rows = ((location, re.split(r" *[\t,] *| +", line)) for location, line in _read_lines(path, encoding))
    return [_parse_clip(cells[0], [cells[1:]], location) for location, cells in rows]


def read_ucr_ts(path: DataPath, encoding: str | None) -> list[LabelledClip]:
    clips: list[LabelledClip] = []
    has_labels = True
    for location, line in _read_lines(path, encoding):
        directive = line.lower().split()[:2]
        if directive == ["@timestamps", "true"]:
            raise KinetabError(f"{location}: .ts files with timestamps are not supported; write each case as CSV")
        if directive == ["@classlabel", "false"]:
            has_labels = False
        if not line.startswith("@"):
            series = line.split(":")
            label = series.pop() if has_labels else ""
            if not series or (clips and len(series) != len(clips[0].headers)):
                raise KinetabError(f"{location}: this case lacks a dimension or its class; correct or delete the line")
            clips.append(_parse_clip(label, [cells.split(",") for cells in series], location))
    return clips


def read_grt(path: DataPath, encoding: str | None) -> list[LabelledClip]:
    """Read the Gesture Recognition Toolkit's labelled time series."""
    header, *entries = re.split(r"\*+TIME_SERIES\*+", read_text(path, encoding))
    if "LABELLED_TIME_SERIES" not in header:
        raise KinetabError(f"{path} is not GRT time series classification data; export it as CSV with a label column")
    clips = []
    for index, entry in enumerate(entries):
        location = f"{path}, time series {index + 1}"
        match = re.match(r"\s*ClassID:\s*(\S+)\s+TimeSeriesLength:\s*(\d+)\s+TimeSeriesData:", entry)
        rows = [line.split() for line in entry[match.end() :].splitlines() if line.strip()] if match else []
        if not match or len(rows) != int(match[2]) or len(set(map(len, rows))) > 1:
            raise KinetabError(f"{location} is incomplete; save the file again")
        clips.append(_parse_clip(match[1], list(zip(*rows, strict=True)), location))
    return clips
