"""Loading of recordings and data sets from files, arrays and data frames."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Unpack

import numpy as np

from kinetab.data.annotations import apply_annotations
from kinetab.data.channel_names import create_missing_channels_error, get_channel_keys
from kinetab.data.channel_selection import apply_channel_options, open_streams, select_channels
from kinetab.data.dataset_index import DatasetEntry, DatasetIndex, index_dataset
from kinetab.data.errors import MissingChannelsError, NoSamplesError, TimeRestartError, UnknownRateError
from kinetab.data.findings import merge_findings
from kinetab.data.label_arguments import convert_labels, format_label
from kinetab.data.options import ReadKeywords, ReadOptions, create_read_options
from kinetab.data.paths import PathLike, resolve_input_path
from kinetab.data.readers.arrays import create_array_table, get_column_names, trim_padding
from kinetab.data.readers.formats import LazyRecording, open_path, open_table
from kinetab.data.sampling.streams import SampleStream, read_signal
from kinetab.data.types import DataSet, Finding, Recording, Span
from kinetab.errors import KinetabError, Message, Parameter
from kinetab.formatting import format_count, format_names
from kinetab.log import log_warning
from kinetab.progress import show_progress

_MIN_TAKE_ROWS = 10


def open_recordings(
    source: Any, options: ReadOptions, name: str | None = None, split: bool = False
) -> list[LazyRecording]:
    """Open a path, an array or a data frame. With `split`, each clip or subject in it is a separate recording."""
    if isinstance(source, str | os.PathLike):
        return open_path(resolve_input_path(source), options, split)
    table = create_array_table(source, name or "source", options.rate, options.channels)
    if table.headers is None:
        options = replace(options, time_column=options.time_column or "none")
    return open_table(table, name or "recording", options, split)


def _read_samples(
    lazy_recording: LazyRecording, options: ReadOptions, allow_absent: bool = False
) -> tuple[Recording, SampleStream]:
    """Return the recording with the labels of its label column, and the exhausted stream of its first sensor."""
    sources = apply_channel_options(lazy_recording.sources, options)
    requested = None if options.channels is None else [(name, "") for name in options.channels]
    selections = select_channels(sources, requested, lazy_recording.location, allow_absent)
    used_sources = [source for source, selection in zip(sources, selections, strict=True) if selection]
    streams, origin = open_streams(used_sources, list(filter(None, selections)), options)
    signals = tuple(read_signal(stream, lazy_recording.location) for stream in streams)
    labelled = next((stream for stream in streams if stream.metadata.spans), streams[0])
    spans = [
        replace(each, start=each.start + labelled.start, end=each.end + labelled.start)
        for each in labelled.metadata.spans
    ]
    findings = [*lazy_recording.findings, *(finding for stream in streams for finding in stream.metadata.findings)]
    interpretation = [item for stream in streams for item in stream.metadata.interpretation]
    if lazy_recording.subject:
        interpretation.append(("subjects", "a column"))
    recording = Recording(
        lazy_recording.name,
        signals,
        tuple(span for span in spans if span.label),
        lazy_recording.subject,
        origin,
        tuple(dict.fromkeys(findings)),
        options.ignored_kinds,
        tuple(dict.fromkeys(interpretation)),
        tuple((time - (origin or 0), offset) for time, offset in streams[0].metadata.clock_offsets),
    )
    return recording, streams[0]


def _add_interpretation(recording: Recording, topic: str, text: str) -> Recording:
    return replace(recording, interpretation=(*recording.interpretation, (topic, text)))


def _find_takes(recording: Recording, stream: SampleStream) -> list[tuple[float, float]]:
    """Return the intervals between empty lines or, in a file without times, between evenly spread empty rows."""
    signal, file_rate = recording.signals[0], stream.recorded_rate or stream.rate
    if not stream.metadata.take_start_rows and signal.rows_read == len(signal.values):
        empty_rows = np.flatnonzero(np.isnan(signal.values).all(axis=1)).tolist()
        takes = [(start + 1, end) for start, end in pairwise([-1, *empty_rows, len(signal.values)]) if end > start + 1]
        lengths = [end - start for start, end in takes]
        if not stream.metadata.has_times and len(takes) > 1 and max(_MIN_TAKE_ROWS, max(lengths) / 3) <= min(lengths):
            return [(signal.start + start / signal.rate, signal.start + end / signal.rate) for start, end in takes]
    take_starts = (signal.start + row / file_rate for row in stream.metadata.take_start_rows)
    return list(pairwise([recording.start, *take_starts, recording.end]))


def _read_entry_part(part: LazyRecording, entry: DatasetEntry, index: DatasetIndex, options: ReadOptions) -> Recording:
    # One recording may lack a whole sensor. `conform_recording` decides whether the model allows that.
    recording, stream = _read_samples(part, options, allow_absent=len(index.entries) > 1)
    if entry.subject:
        recording = _add_interpretation(replace(recording, subject=entry.subject), "subjects", entry.subject_source)
    if entry.annotations is not None or part.annotations:
        is_external = entry.annotations is not None
        recording = apply_annotations(
            recording, entry.annotations or () if is_external else part.annotations, stream.time_unit_seconds
        )
        return _add_interpretation(recording, "labels", entry.label_source if is_external else "the recordings' files")
    if entry.default_label and not recording.spans:
        spans = tuple(Span(start, end, entry.default_label) for start, end in _find_takes(recording, stream))
        return _add_interpretation(replace(recording, spans=spans), "labels", entry.label_source)
    return recording


def _read_entry(entry: DatasetEntry, index: DatasetIndex, options: ReadOptions) -> list[Recording]:
    recordings = []
    parts = entry.open_recordings(options)
    for part in parts:
        name = entry.name + (f"#{part.name.rpartition('#')[2]}" if len(parts) > 1 else "")
        try:
            recordings.append(_read_entry_part(replace(part, name=name), entry, index, options))
        except TimeRestartError:
            has_label_times = any(annotation.start is not None for annotation in entry.annotations or ())
            if has_label_times or not part.open_takes or len(takes := part.open_takes()) < 2:
                raise
            for number, take in enumerate(takes, 1):
                recording = _read_entry_part(replace(take, name=f"{name}#{number}"), entry, index, options)
                recordings.append(_add_interpretation(recording, "takes", "a new one begins where time restarts"))
    return recordings


def _get_recording_keys(recording: Recording) -> frozenset[str]:
    return frozenset(key for signal in recording.signals for key in get_channel_keys(signal))


def _get_channel_keys_of_entry(entry: DatasetEntry, options: ReadOptions) -> set[str]:
    """Return the standard channel names of an entry, as far as its headers can be read."""
    try:
        sources = apply_channel_options(entry.open_recordings(options)[0].sources, options)
    except KinetabError:
        return set()
    return {key for source in sources for key in get_channel_keys(source)}


def _read_entries(index: DatasetIndex, options: ReadOptions) -> tuple[list[Recording], list[Finding]]:
    """Read every entry. A file that is damaged, or that is no recording of these sensors, becomes a finding."""
    results: list[tuple[DatasetEntry, list[Recording] | KinetabError]] = []
    with show_progress("Reading", len(index.entries)) as advance:
        for entry in index.entries:
            try:
                results.append((entry, _read_entry(entry, index, options)))
            except KinetabError as error:
                results.append((entry, error.with_traceback(None)))
            advance(1)
    errors = [result for _, result in results if isinstance(result, KinetabError)]
    key_counts = Counter(_get_recording_keys(result[0]) for _, result in results if isinstance(result, list))
    if not key_counts:
        raise next((error for error in errors if not isinstance(error, NoSamplesError)), errors[0])
    usual_keys, usual_count = key_counts.most_common(1)[0]
    recordings, findings = [], list(index.findings)
    for entry, result in results:
        is_failure = isinstance(result, KinetabError)
        is_labelled = bool(entry.annotations or entry.default_label or (isinstance(result, list) and result[0].spans))
        if isinstance(result, list):
            keys = set(_get_recording_keys(result[0]))
            is_foreign = usual_count * 2 > len(results) and not entry.annotations and keys.isdisjoint(usual_keys)
        else:
            keys = _get_channel_keys_of_entry(entry, options)
            is_other_table = isinstance(result, UnknownRateError | MissingChannelsError) and keys.isdisjoint(usual_keys)
            is_foreign = is_other_table and usual_count * 2 > len(results) and not entry.annotations
        if is_foreign:
            message = f"a table with other columns ({format_names(sorted(keys), 4)}) was left out"
            findings.append(
                Finding("skipped_files" if is_labelled else "stray_files", message, [entry.name], is_labelled)
            )
        elif isinstance(result, list):
            recordings += result
        elif result.parameter not in (None, "encoding"):  # an option resolves it, for every file alike
            raise result
        elif isinstance(result, NoSamplesError) and not is_labelled:
            findings.append(Finding("stray_files", result, [entry.name]))
        else:
            findings.append(Finding("unreadable_files", result, [entry.name], is_failure))
    if index.label_ambiguity and any(("labels", "the paths") in each.interpretation for each in recordings):
        raise index.label_ambiguity
    return recordings, findings


def _unify_channel_names(recordings: Iterable[Recording]) -> Iterator[Recording]:
    """Where one file has `accX` and another `ax`, use the first spelling in both."""
    name_by_key: dict[str, str] = {}
    for recording in recordings:
        keys_by_signal = [get_channel_keys(signal) for signal in recording.signals]
        key_counts = Counter(key for keys in keys_by_signal for key in keys)
        signals = []
        for signal, keys in zip(recording.signals, keys_by_signal, strict=True):
            pairs = zip(keys, signal.channels, strict=True)
            channels = tuple(name_by_key.setdefault(key, name) if key_counts[key] == 1 else name for key, name in pairs)
            signals.append(replace(signal, channels=channels))
        yield replace(recording, signals=tuple(signals))


def read_dataset_path(path: PathLike, options: ReadOptions, labels: PathLike | None = None) -> list[Recording]:
    """Read every recording at `path`, labelled or not. The first one also holds the findings about the whole set."""
    index = index_dataset(resolve_input_path(path), options, None if labels is None else resolve_input_path(labels))
    recordings, findings = _read_entries(index, options)
    loaded_names = {name for recording in recordings for signal in recording.signals for name in signal.channels}
    if missing := [name for name in options.channels or () if name not in loaded_names]:
        sources = apply_channel_options(index.entries[0].open_recordings(options)[0].sources, options)
        raise create_missing_channels_error(str(path), missing, [name for each in sources for name in each.channels])
    recordings[0] = replace(recordings[0], findings=(*recordings[0].findings, *findings))
    return list(_unify_channel_names(recordings))


def read_recording(source: Any, options: ReadOptions, labels: Any = None, name: str | None = None) -> Recording:
    (lazy_recording,) = open_recordings(source, options, name)
    annotations, label_count = lazy_recording.annotations, None
    if labels is not None:
        annotations, label_count = convert_labels(labels, lazy_recording.name, options)
    recording, stream = _read_samples(replace(lazy_recording, name=name or lazy_recording.name), options)
    if label_count not in (None, sample_count := len(recording.signals[0].values)):
        raise KinetabError(
            t"{Parameter('labels')} has {label_count} items for {sample_count} evenly spaced samples; "
            t"give a label for each sample, a label column, or (start, end, label) spans"
        )
    return (
        apply_annotations(recording, annotations, stream.time_unit_seconds)
        if annotations or labels is not None
        else recording
    )


def _log_findings(findings: Iterable[Finding]) -> None:
    for finding in findings:
        log_warning(t"{format_names(finding.recordings, 1)}: {finding.message}")


def load_recording(
    source: Any,
    *,
    labels: Any = None,
    name: str | None = None,
    subject: str | None = None,
    **keywords: Unpack[ReadKeywords],
) -> Recording:
    """Read a file, a directory or zip archive with one file per sensor, a [samples, channels] array, or a data frame.

    `labels` is a label file, a data frame with its columns, (start, end, label) triples in seconds, or one label for
    each sample.
    """
    recording = read_recording(source, create_read_options(keywords), labels, name)
    _log_findings(merge_findings([recording]))
    return replace(recording, subject=None if subject is None else format_label(subject))


def _list_per_clip(name: str, values: Any, clip_count: int) -> list[Any]:
    if values is None:
        return [None] * clip_count
    items = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else None
    if items is None or len(items) != clip_count:
        raise KinetabError(t"{Parameter(name)} must have one item for each of the {clip_count} clips")
    return items


def _read_clips(clips: Sequence[Any], options: ReadOptions, labels: Any, subjects: Any) -> list[Recording]:
    """Read a sequence of recordings, paths, arrays or data frames, with the labels and the subject of each."""
    recordings = []
    per_clip = (
        _list_per_clip(name, values, len(clips)) for name, values in (("labels", labels), ("subjects", subjects))
    )
    for number, (clip, clip_labels, subject) in enumerate(zip(clips, *per_clip, strict=True), 1):
        is_one_label = isinstance(clip_labels, str | bytes) or not isinstance(clip_labels, Iterable)
        if isinstance(clip, Recording) and is_one_label:
            recording = replace(clip, ignored_kinds=clip.ignored_kinds | options.ignored_kinds)
        else:
            name = None if isinstance(clip, str | os.PathLike) else f"clip{number}"
            recording = read_recording(
                trim_padding(clip) if is_one_label else clip, options, None if is_one_label else clip_labels, name
            )
        if is_one_label and (label := format_label(clip_labels)):
            recording = replace(recording, spans=(Span(recording.start, recording.end, label),))
        recordings.append(replace(recording, subject=format_label(subject) or recording.subject))
    return recordings


def _is_clip_sequence(source: Any) -> bool:
    if isinstance(source, np.ndarray):
        return source.ndim == 3 or (source.ndim == 1 and source.dtype.kind == "O")
    return isinstance(source, list | tuple) and all(
        isinstance(item, Recording | str | os.PathLike | np.ndarray)
        or get_column_names(item)
        or (isinstance(item, list) and item and isinstance(item[0], list | tuple))
        for item in source
    )


def _read_source(source: Any, options: ReadOptions, labels: Any, subjects: Any) -> list[Recording]:
    if isinstance(source, str | os.PathLike):
        if subjects is not None or not isinstance(labels, str | os.PathLike | None):
            raise KinetabError(
                t"with a path, {Parameter('labels')} must be a file, and subjects come from recordings.csv"
            )
        return read_dataset_path(source, options, labels)
    if isinstance(source, Recording | DataSet):
        return _read_clips([source] if isinstance(source, Recording) else source.recordings, options, labels, subjects)
    label_count = len(labels) if hasattr(labels, "__len__") and not get_column_names(labels) else None
    is_long_rows = isinstance(source, np.ndarray) and source.ndim == 2 and source.shape[1] > 32
    if _is_clip_sequence(source) or (is_long_rows and label_count == len(source) and not options.channels):
        return _read_clips(source, options, labels, subjects)
    if labels is not None or subjects is not None:
        return _read_clips([source], options, [labels], None if subjects is None else [subjects])
    return [_read_samples(each, options)[0] for each in open_recordings(source, options, split=True)]


type DatasetLike = DataSet | Recording | Sequence[Recording] | str | os.PathLike[str]  # passed to `load_dataset`


def load_dataset(
    source: Any,
    *,
    labels: Any = None,
    subjects: Any = None,
    require_labels: bool = True,
    **keywords: Unpack[ReadKeywords],
) -> DataSet:
    """Read labelled recordings from a directory, a zip archive, a file, a data frame, or a sequence of clips.

    With a path, `labels` names a label file to use instead of the data set's own. Clips are `Recording`s, paths, data
    frames or arrays, also as one [clips, samples, channels] array; `labels` and `subjects` then have one item per clip.
    A `DataSet` with no other argument is returned as it is.
    """
    if isinstance(source, DataSet) and labels is None and subjects is None and not keywords:
        return source
    options = create_read_options(keywords)
    recordings = _read_source(source, options, labels, subjects)
    if not recordings or (require_labels and not any(recording.spans for recording in recordings)):
        remedy = Message(t"pass {Parameter('labels')}, or add a label column")
        if isinstance(source, str | os.PathLike):
            remedy = Message(
                t"add a labels.csv with rows of recording,start,end,label, give the recordings a label column, "
                t"put them in one directory per label, or describe their paths with {Parameter('names')}"
            )
        raise KinetabError(t"{source if isinstance(source, str | os.PathLike) else 'the data'} has no labels; {remedy}")
    findings = merge_findings(recordings)
    errors = [finding for finding in findings if finding.is_error and finding.kind not in options.ignored_kinds]
    _log_findings(finding for finding in findings if not finding.is_error or finding.kind in options.ignored_kinds)
    if errors:  # training and evaluation list them in full
        kinds = format_names(list(dict.fromkeys(finding.kind for finding in errors)))
        log_warning(f"reading the data set gave {format_count(len(errors), 'error')}: {kinds}")
    return DataSet(tuple(recordings))
