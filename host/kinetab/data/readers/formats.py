"""Selection of a reader by file format. Opening a path reads its header, not its samples."""

import io
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
lazy import cbor2

from kinetab.data.channel_names import split_sensor_name
from kinetab.data.errors import NoSamplesError
from kinetab.data.options import ReadOptions
from kinetab.data.paths import (
    AUDIO_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    DataPath,
    enter_archive,
    get_stem,
    get_suffix,
    list_children,
    open_bytes,
    read_bytes,
    read_json,
)
from kinetab.data.readers import clips
from kinetab.data.readers.arrays import create_array_table
from kinetab.data.readers.audio import open_audio_source
from kinetab.data.readers.clips import LabelledClip
from kinetab.data.readers.label_files import RawAnnotation, is_label_file, read_annotations
from kinetab.data.readers.reshaping import split_at_restarts, split_by_recording, split_by_sensor
from kinetab.data.readers.table_source import create_table_sources
from kinetab.data.readers.tables import ArrayTable, ParquetTable, Table
from kinetab.data.readers.text_table import TextTable, read_head_lines
from kinetab.data.sampling.streams import SensorSource
from kinetab.data.types import Finding
from kinetab.errors import KinetabError, Parameter
lazy from kinetab.data.readers.arff import read_arff

type FileContent = Table | list[LabelledClip] | SensorSource


@dataclass(frozen=True)
class LazyRecording:
    """A recording whose samples have not been read yet."""

    name: str
    location: str  # for messages
    sources: Sequence[SensorSource]
    annotations: Sequence[RawAnnotation] = ()
    subject: str | None = None
    findings: Sequence[Finding] = ()
    open_takes: Callable[[], list[LazyRecording]] | None = None  # splits a table whose time restarts


def _read_document(document: Any, path: DataPath) -> list[LabelledClip]:
    if clips.is_edge_impulse(document):
        return [clips.parse_edge_impulse(document, path)]
    if clips.is_createai(document):
        return clips.parse_createai(document, path)
    raise NoSamplesError(f"{path} is not Edge Impulse, CreateAI or ML Machine data; export the recording as CSV")


def _read_cbor(path: DataPath, _options: ReadOptions) -> FileContent:
    try:
        return _read_document(cbor2.loads(read_bytes(path)), path)
    except cbor2.CBORError as error:
        raise KinetabError(f"{path} is not valid CBOR ({error}); export it again") from error


def _read_npy(path: DataPath, options: ReadOptions) -> FileContent:
    with open_bytes(path) as file:
        content = io.BytesIO(file.read())
    try:
        array = np.lib.format.read_array(content, allow_pickle=False)
    except (ValueError, MemoryError) as error:
        raise KinetabError(f"{path} is not a valid numpy file of numbers ({error}); save it again") from error
    return create_array_table(array, str(path), options.rate, options.channels)


def _read_text_file(path: DataPath, options: ReadOptions) -> FileContent:
    lines = read_head_lines(path, options.encoding, 24)
    if lines and lines[0].startswith("GRT_"):
        return clips.read_grt(path, options.encoding)
    return clips.read_ucr_table(path, options.encoding) if clips.is_ucr_table(path, lines) else TextTable(path, options)


# A file with any other suffix, a workbook included, is read by `_read_text_file`.
_READERS: dict[str, Callable[[DataPath, ReadOptions], FileContent]] = {
    **dict.fromkeys(AUDIO_SUFFIXES, lambda path, _options: open_audio_source(path)),
    ".arff": lambda path, options: read_arff(path, options.encoding),
    ".cbor": _read_cbor,
    ".json": lambda path, options: _read_document(read_json(path, options.encoding), path),
    ".npy": _read_npy,
    ".parquet": lambda path, _options: ParquetTable(path),
    ".ts": lambda path, options: clips.read_ucr_ts(path, options.encoding),
}


def open_path(path: DataPath, options: ReadOptions, split: bool = False) -> list[LazyRecording]:
    """Open the recording in a file or a directory. With `split`, each clip or subject is a separate recording."""
    name, directory = get_stem(path), enter_archive(path)
    if directory.is_dir():
        files = [file for file in list_children(directory) if not file.is_dir() and get_suffix(file) != ".zip"]
        # In `walk_accel.csv` and `walk_gyro.csv`, the sensors are `accel` and `gyro`.
        name_parts = {file: parts for file in files if (parts := split_sensor_name(get_stem(file)))}
        has_common_name = len({rest for rest, _ in name_parts.values()}) == 1
        sensor_files = [(name_parts[file][1] if has_common_name and file in name_parts else "", file) for file in files]
        return [open_sensor_files(sensor_files, name, str(directory), options)]
    if get_suffix(path) in (*UNSUPPORTED_SUFFIXES, ".mp4", ".ktab"):
        raise KinetabError(f"{path} is not in a supported recording format; convert it to CSV or WAV")
    if is_label_file(path, options.encoding):
        raise NoSamplesError(f"{path} holds labels, not samples; name the recording, or the directory with both")
    content = _READERS.get(get_suffix(path), _read_text_file)(path, options)
    if isinstance(content, SensorSource):
        return [LazyRecording(name, str(path), [content])]
    if isinstance(content, Table):
        return open_table(content, name, options, split)
    if not (file_clips := [clip for clip in content if len(clip.values)]):
        raise NoSamplesError(f"{path} has no samples; record or export it again")
    if not split or len(file_clips) == 1:
        return [_join_clips(file_clips, name, str(path), options)]
    return [_join_clips([clip], f"{name}#{index + 1}", str(path), options) for index, clip in enumerate(file_clips)]


def open_table(table: Table, name: str, options: ReadOptions, split: bool) -> list[LazyRecording]:
    """With `split`, each combination of values in the subject and recording columns is a separate recording."""
    parts = split_by_recording(table, options) if split else []
    return [
        _open_plain_table(part, f"{name}#{key}" if len(parts) > 1 else name, subject, options)
        for key, subject, part in parts or [("", None, table)]
    ]


def _open_plain_table(table: Table, name: str, subject: str | None, options: ReadOptions) -> LazyRecording:
    sensor_tables = split_by_sensor(table, name.partition("#")[0], options)
    sources = [source for sensor, part in sensor_tables for source in create_table_sources(part, sensor, options)]
    open_takes = partial(_open_takes, table, name, subject, options) if sensor_tables[0][1] is table else None
    return LazyRecording(name, table.location, sources, subject=subject, open_takes=open_takes)


def _open_takes(table: Table, name: str, subject: str | None, options: ReadOptions) -> list[LazyRecording]:
    takes = split_at_restarts(table, options)
    return [_open_plain_table(take, f"{name}#{index + 1}", subject, options) for index, take in enumerate(takes)]


def _join_clips(parts: Sequence[LabelledClip], name: str, location: str, options: ReadOptions) -> LazyRecording:
    """Concatenate clips into one recording, with one annotation per clip."""
    stated_rate = parts[0].rate or options.rate
    rate = stated_rate or clips.DEFAULT_CLIP_RATE
    if len({clip.headers for clip in parts}) > 1:
        raise KinetabError(f"{location} has clips with different numbers of channels; save it again")
    table = ArrayTable(location, parts[0].headers, list(np.concatenate([clip.values for clip in parts]).T))
    table.logger = replace(table.logger, rate=rate if parts[0].rate else None)
    intervals = pairwise(row / rate for row in accumulate((len(clip.values) for clip in parts), initial=0))
    annotations = [
        RawAnnotation(None, start, end, clip.label)
        for clip, (start, end) in zip(parts, intervals, strict=True)
        if clip.label
    ]
    assumption = Finding("note", t"the file states no rate, so {rate:g} Hz was assumed; pass {Parameter('rate')}")
    source = create_table_sources(table, name, replace(options, rate=rate))[0]
    source = replace(source, has_generated_names=not parts[0].rate)
    return LazyRecording(name, location, [source], annotations, findings=[] if stated_rate else [assumption])


def open_sensor_files(
    files: Sequence[tuple[str, DataPath]], name: str, location: str, options: ReadOptions
) -> LazyRecording:
    """Open one recording from (sensor name or "", path) pairs, which may include label files."""
    sources: list[SensorSource] = []
    annotations: list[RawAnnotation] = []
    findings: list[Finding] = []
    for sensor, file in files:
        if get_suffix(file) in UNSUPPORTED_SUFFIXES:
            findings.append(Finding("note", f"{file.name} is in an unsupported format and was skipped"))
        elif is_label_file(file, options.encoding):
            annotations += read_annotations(file, options)
        else:
            try:
                (part,) = open_path(file, options)
            except NoSamplesError:
                findings.append(Finding("note", f"{file.name} has no samples and was skipped"))
                continue
            sources += [
                replace(each, name=sensor) if sensor and each.name == part.name else each for each in part.sources
            ]
            findings += part.findings
    if not sources:
        raise NoSamplesError(f"{location} contains no recording; name a CSV or WAV file, or a directory of them")
    if len({annotation.recording for annotation in annotations}) > 1:
        raise KinetabError(f"{location} is a data set; name one of its recordings, such as {sources[0].name}")
    return LazyRecording(name, location, sources, annotations, findings=findings)
