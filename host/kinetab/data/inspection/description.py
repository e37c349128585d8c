"""Descriptions of recordings, data sets and label files, as dictionaries that can be written as JSON."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from kinetab.data.dataset_index import is_single_recording
from kinetab.data.errors import TimeRestartError, UnknownRateError
from kinetab.data.inspection.findings import collect_findings
from kinetab.data.inspection.integrity import group_names
from kinetab.data.loading import read_dataset_path, read_recording
from kinetab.data.options import ReadKeywords, ReadOptions, create_read_options
from kinetab.data.paths import PathLike, enter_archive, get_stem, resolve_input_path, strip_format_suffix
from kinetab.data.readers.label_files import RawAnnotation, is_label_file, read_annotations
from kinetab.data.types import Finding, Recording, Signal
from kinetab.errors import Message

type Description = dict[str, Any]


@dataclass(frozen=True)
class Inspection:
    description: Description
    recordings: Sequence[Recording]


def _count_samples(signal: Signal) -> int:
    return signal.rows_read or len(signal.values)


def _describe_signal(signal: Signal) -> Description:
    channels = []
    for name, unit, column in zip(signal.channels, signal.units, signal.values.T, strict=True):
        valid = column[~np.isnan(column)]
        statistics = (valid.min(), valid.mean(dtype=np.float64), valid.max()) if len(valid) else (None,) * 3
        low, mean, high = (None if value is None else float(f"{value:.6g}") for value in statistics)
        missing_count = len(column) - len(valid)
        channels.append({"name": name, "unit": unit, "min": low, "mean": mean, "max": high, "missing": missing_count})
    timing = {"rate": signal.rate, "samples": _count_samples(signal), "start": signal.start}
    return {"name": signal.name, **timing, "channels": channels}


def _describe_labels(recordings: Sequence[Recording]) -> Description:
    labels: Description = {}
    for recording in recordings:
        for span in recording.spans:
            totals = labels.setdefault(span.label, {"spans": 0, "seconds": 0.0, "subjects": set()})
            totals["spans"] += 1
            totals["seconds"] += span.end - span.start
            totals["subjects"] |= {recording.subject} - {None}
    return {
        label: {**totals, "seconds": round(totals["seconds"], 6), "subjects": len(totals["subjects"])}
        for label, totals in sorted(labels.items())
    }


def _describe_totals(recordings: Sequence[Recording]) -> Description:
    """`rate` and `samples` refer to each recording's fastest sensor. Of several rates, the most frequent is given."""
    signals = [signal for recording in recordings for signal in recording.signals]
    units = {name: unit for signal in signals for name, unit in zip(signal.channels, signal.units, strict=True)}
    fastest_signals = [max(recording.signals, key=lambda signal: signal.rate) for recording in recordings]
    return {
        "channels": list(units),
        "units": list(units.values()),
        "rate": Counter(signal.rate for signal in fastest_signals).most_common(1)[0][0],
        "samples": sum(map(_count_samples, fastest_signals)),
        "duration": round(sum(recording.end - recording.start for recording in recordings), 6),
        "labels": _describe_labels(recordings),
    }


def _describe_annotations(annotations: Sequence[RawAnnotation]) -> Description:
    span_counts = Counter(annotation.label for annotation in annotations)
    return {
        "kind": "labels",
        "spans": len(annotations),
        "recordings": len({annotation.recording for annotation in annotations} - {None}),
        "labels": {label: {"spans": count} for label, count in sorted(span_counts.items())},
        "findings": [],
    }


def _find_sibling_labels(path: Path, options: ReadOptions) -> Path | None:
    """Return the labels.csv beside a recording, if it names that recording."""
    index_file = path.parent / "labels.csv"
    annotations = read_annotations(index_file, options) if index_file.is_file() else []
    is_named = any(strip_format_suffix(annotation.recording or "") == get_stem(path) for annotation in annotations)
    return index_file if is_named else None


def _describe_interpretation(recordings: Sequence[Recording]) -> dict[str, list[str]]:
    names_by_topic = group_names(item for recording in recordings for item in recording.interpretation)
    return {topic: list(texts) for topic, texts in names_by_topic.items()}


def _read_single_recording(path: PathLike, options: ReadOptions, labels: PathLike | None) -> Recording | None:
    """Return None if `path` is a data set: a directory of takes, or a table in which time restarts."""
    directory = enter_archive(resolve_input_path(path))
    if options.names or (directory.is_dir() and not is_single_recording(directory, options)):
        return None
    labels = labels or _find_sibling_labels(Path(path), options)
    try:
        recording = read_recording(path, options, labels)
    except TimeRestartError:
        return None
    return (
        replace(recording, interpretation=(*recording.interpretation, ("labels", str(labels)))) if labels else recording
    )


def _inspect_samples(path: PathLike, options: ReadOptions, labels: PathLike | None) -> Inspection:
    description: Description
    if recording := _read_single_recording(path, options, labels):
        recordings, signals = [recording], list(map(_describe_signal, recording.signals))
        description = {"kind": "recording", "name": recording.name, "start": recording.start, "signals": signals}
    else:
        recordings = read_dataset_path(path, options, labels)
        subjects = sorted({each.subject for each in recordings if each.subject})
        description = {"kind": "dataset", "recordings": len(recordings), "subjects": subjects}
    description |= _describe_totals(recordings)
    description["read_as"] = _describe_interpretation(recordings)
    description["findings"] = collect_findings(recordings, as_dataset=recording is None)
    return Inspection(description, recordings)


def _inspect_without_rate(path: PathLike, options: ReadOptions, labels: PathLike | None) -> Inspection:
    """Read files without timestamps at a nominal 1 Hz, and remove every figure that depends on the rate."""
    inspection = _inspect_samples(path, replace(options, rate=1.0), labels)
    description = inspection.description
    for part in (description, *description.get("signals", ())):
        part["rate"] = None
    for totals in description["labels"].values():
        totals["seconds"] = None
    description["duration"] = None
    return inspection


def inspect_data(
    path: PathLike,
    *,
    labels: PathLike | None = None,
    format_message: Callable[[Message], str] = str,
    **keywords: Unpack[ReadKeywords],
) -> Inspection:
    """Describe a recording, a data set or a label file. A file without timestamps gets a `rate` of None."""
    options, input_path = create_read_options(keywords), resolve_input_path(path)
    if is_label_file(input_path, options.encoding):
        return Inspection(_describe_annotations(read_annotations(input_path, options)), [])
    try:
        inspection = _inspect_samples(path, options, labels)
    except UnknownRateError as unknown_rate:
        try:
            inspection = _inspect_without_rate(path, options, labels)
        except ValueError:
            raise unknown_rate from None
        inspection.description["findings"].insert(
            0, Finding("no_rate", t"lengths are in samples, because {unknown_rate}")
        )
    inspection.description["findings"] = [
        {**vars(finding), "message": format_message(finding.message)} for finding in inspection.description["findings"]
    ]
    return inspection
