"""Adding a take to a data set directory without changing what is already there."""

import csv
import errno
import io
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path

import numpy as np
lazy import soundfile

from kinetab.atomic_write import write_atomically
from kinetab.data.channel_names import clean_text, normalise_name
from kinetab.data.csv_cells import escape_formula
from kinetab.data.paths import PathLike, get_stem, list_children
from kinetab.data.readers.label_files import read_text_rows
from kinetab.data.types import Recording, Signal
from kinetab.errors import KinetabError

_INDEX_COLUMNS = {"labels.csv": ("recording", "start", "end", "label"), "recordings.csv": ("recording", "subject")}


def _format_csv(rows: Iterable[Sequence[object]], separator: str = ",") -> str:
    text = io.StringIO()
    escaped = ([escape_formula(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
    csv.writer(text, delimiter=separator, lineterminator="\n").writerows(escaped)
    return text.getvalue()


def _read_index_format(index_file: Path) -> tuple[list[str], str]:
    """Return the columns and the separator of an index file. Raise if a required column is missing."""
    required = _INDEX_COLUMNS[index_file.name]
    rows, separator = read_text_rows(index_file, None) if index_file.exists() else ([], ",")
    header = [normalise_name(cell) for cell in rows[0][1]] if rows else list(required)
    if not set(required) <= set(header):
        raise KinetabError(f"cannot add to {index_file}: its header must have {','.join(required)}")
    return header, separator


def prepare_dataset_directory(directory: PathLike) -> Path:
    """Create a data set directory, or check that takes can be added to it. Call it before recording starts."""
    root = Path(directory)
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise KinetabError(f"cannot use {directory} as a data set directory: {error.strerror}") from error
    if not (root / "labels.csv").exists():
        if list_children(root):
            raise KinetabError(
                f"{directory} has files but no labels.csv, and a new one would hide their labels; use a new directory"
            )
        write_atomically(root / "labels.csv", _format_csv([_INDEX_COLUMNS["labels.csv"]]))
    for name in _INDEX_COLUMNS:
        _read_index_format(root / name)
    return root


def _append_rows(index_file: Path, rows: Sequence[Mapping[str, object]]) -> None:
    """Append with a single write, so that existing rows are never rewritten and concurrent writers lose nothing."""
    header, separator = _read_index_format(index_file)
    existing = index_file.read_bytes() if index_file.exists() else b""
    text = _format_csv(([row.get(column, "") for column in header] for row in rows), separator)
    line_end = "" if existing.endswith(b"\n") else "\n"
    data = ((line_end if existing.strip() else _format_csv([header])) + text).encode()
    with index_file.open("ab", buffering=0) as file:
        if (written_count := file.write(data)) < len(data):  # the disk is full: remove the partial row
            file.truncate(file.tell() - written_count)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        os.fsync(file.fileno())


def _encode_signal(signal: Signal) -> tuple[str, bytes]:
    """Return the suffix and the content of the file that stores `signal`."""
    if signal.channels == ("audio",) and signal.start == 0 and float(signal.rate).is_integer():
        # 16-bit PCM is used where it is lossless. Floating point preserves missing samples as NaN.
        counts = signal.values * 32768
        is_lossless = bool((counts == np.clip(np.rint(counts), -32768, 32767)).all())
        samples, subtype = (counts.astype(np.int16), "PCM_16") if is_lossless else (signal.values, "FLOAT")
        buffer = io.BytesIO()
        soundfile.write(buffer, samples, int(signal.rate), subtype, format="WAV")
        return ".wav", buffer.getvalue()
    header = [f"{name} ({unit})" if unit else name for name, unit in zip(signal.channels, signal.units, strict=True)]
    cells = np.where(np.isnan(signal.values), "", signal.values.astype(str)).tolist()
    lines = (f"{round(signal.start + index / signal.rate, 7)},{','.join(row)}\n" for index, row in enumerate(cells))
    return ".csv", (_format_csv([["time (s)", *header]]) + "".join(lines)).encode()


def _make_file_name(text: str) -> str:
    return re.sub(r"[^\w-]+", "_", clean_text(text)).strip("_-")[:60] or "take"


def _write_signals(root: Path, recording: Recording) -> Path:
    """Write the samples under the first unused name, as one file or as a directory with one file per signal."""
    contents = [_encode_signal(signal) for signal in recording.signals]
    used_names = {get_stem(path).casefold() for path in root.iterdir()}
    for number in count(1):
        name = f"{_make_file_name(recording.name)}_{number:03}"
        staging_directory = root / f".{name}"  # hidden from readers; it also reserves the name
        if name.casefold() not in used_names and not staging_directory.exists():
            staging_directory.mkdir()
            break
    try:
        for index, (signal, (suffix, content)) in enumerate(zip(recording.signals, contents, strict=True)):
            file = staging_directory / (_make_file_name(signal.name) + suffix)
            write_atomically(file.with_stem(f"{file.stem}{index + 1}") if file.exists() else file, content)
        return staging_directory.rename(root / name) if len(contents) > 1 else file.rename(root / (name + file.suffix))
    finally:
        shutil.rmtree(staging_directory, ignore_errors=True)


def add_take(directory: PathLike, recording: Recording) -> Path:
    """Save a recording with its labels and subject as NAME_001, or the next unused number. Return its path."""
    if not recording.signals or not all(len(signal.values) for signal in recording.signals):
        raise KinetabError(f"{recording.name} has no samples, so nothing was saved")
    if any(not clean_text(span.label) for span in recording.spans):
        raise KinetabError("a label is empty; give it a name")
    root = prepare_dataset_directory(directory)
    try:
        path = _write_signals(root, recording)
        name = get_stem(path)
        if recording.subject:
            _append_rows(root / "recordings.csv", [{"recording": name, "subject": clean_text(recording.subject)}])
        rows = [
            dict(recording=name, start=round(span.start, 7), end=round(span.end, 7), label=clean_text(span.label))
            for span in recording.spans
        ]
        try:
            _append_rows(root / "labels.csv", rows)
        except OSError:  # without its labels, the take would be used as background, so it is hidden
            path.rename(path.with_name(f".{path.name}.unlabelled"))
            raise
    except OSError as error:
        raise KinetabError(f"cannot add a take to {directory}: {error.strerror}") from error
    return path
