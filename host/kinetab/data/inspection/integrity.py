"""The checks whose findings stop training, because the model or its scores would be wrong."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from kinetab.data.annotations import find_duplicate_spellings
from kinetab.data.channel_names import get_channel_quantity
from kinetab.data.findings import merge_findings, parse_ignored_kinds, raise_for_errors
from kinetab.data.gravity import estimate_signal_gravity
from kinetab.data.sampling.streams import MIN_AUDIO_RATE
from kinetab.data.types import DataSet, Finding, Recording, Signal, Span
from kinetab.errors import Parameter
from kinetab.formatting import format_names

_SAMPLES_PER_SPAN = 16
_MAX_SAMPLED_SPANS = 64  # per label and recording
_MAX_HASHED_ROWS = 4096
_MIN_PRESENT_FRACTION = 0.1
_MAX_OVERLAP_FRACTION = 0.01
_MAX_GESTURE_SECONDS = 4


def group_names(pairs: Iterable[tuple[str, str]]) -> dict[str, tuple[str, ...]]:
    """Return the distinct names for each key of (key, name) pairs, in order of first occurrence."""
    groups: dict[str, dict[str, None]] = {}
    for key, name in pairs:
        groups.setdefault(key, {})[name] = None
    return {key: tuple(names) for key, names in groups.items()}


def _check_duplicates(recordings: Sequence[Recording]) -> Iterator[Finding]:
    groups: dict[tuple[int, bytes], list[Recording]] = {}
    for recording in recordings:
        values = recording.signals[0].values
        sample = np.ascontiguousarray(values[:: len(values) // _MAX_HASHED_ROWS + 1])
        if (sample != sample[:1]).any() and not np.isnan(sample).all():  # constant signals are equal by chance
            groups.setdefault((len(values), hashlib.sha256(sample.data).digest()), []).append(recording)
    names_by_severity: dict[bool, list[str]] = {}
    for group in groups.values():
        first_values = group[0].signals[0].values
        if len(group) > 1 and np.array_equal(first_values, group[1].signals[0].values, equal_nan=True):
            is_error = len({recording.subject for recording in group} - {None}) > 1
            names_by_severity.setdefault(is_error, []).extend(recording.name for recording in group)
    for is_error, names in names_by_severity.items():
        cause = "the same samples under different subjects" if is_error else "duplicate recordings"
        yield Finding("duplicates", f"{cause}, which inflate any score: keep one of each", names, is_error)


def _check_spellings(recordings: Sequence[Recording]) -> Iterator[Finding]:
    names_by_subject = group_names((each.subject, each.name) for each in recordings if each.subject)
    for rare, frequent in find_duplicate_spellings(each.subject for each in recordings if each.subject):
        if rare.casefold() == frequent.casefold() or not any(map(str.isdigit, rare.strip("0123456789"))):
            message = f"{rare!r} and {frequent!r} count as two subjects, which inflates scores: use one spelling"
            yield Finding("subject_spelling", message, names_by_subject[rare], is_error=True)
    names_by_label = group_names((span.label, each.name) for each in recordings for span in each.spans)
    for rare, frequent in find_duplicate_spellings(span.label for each in recordings for span in each.spans):
        # Letters that are drawn as gestures differ by case, and labels such as "x+" and "x-" by a symbol.
        is_error = len(rare) > 1 and _remove_separators(rare) == _remove_separators(frequent)
        message = f"the labels {rare!r} and {frequent!r} count as two classes: if they are one, use one spelling"
        yield Finding("misspelt_label", message, names_by_label[rare], is_error)


def _remove_separators(label: str) -> str:
    return re.sub(r"[\s_]|(?<=[^\W\d])-(?=[^\W\d])|\.$", "", unicodedata.normalize("NFKC", label).casefold())


def _check_unstated_units(recordings: Sequence[Recording]) -> Iterator[Finding]:
    results = ((each.name, estimate_signal_gravity(signal)) for each in recordings for signal in each.signals)
    names_by_unit = group_names(
        (result[1].unit, name) for name, result in results if result and not result[0] and result[1].unit
    )
    groups = sorted(names_by_unit.items(), key=lambda group: -len(group[1]))
    if len(groups) > 1:
        counts = format_names([f"{unit} in {len(names)}" for unit, names in groups])
        message = f"gravity shows mixed units ({counts}): state each file's unit in its header, as in ax (g)"
        yield Finding("mixed_units", message, (name for _, names in groups[1:] for name in names), is_error=True)


def _check_label_time_unit(recordings: Sequence[Recording]) -> Iterator[Finding]:
    """Labels in minutes or hours end where the recording would end if they were multiplied by 60 or 3600."""
    labelled = [recording for recording in recordings if recording.spans]
    ratios = [
        (each.end - each.start) / max(max(span.end for span in each.spans) - each.start, 1e-9) for each in labelled
    ]
    for unit, seconds in (("min", 60), ("h", 3600)):
        if sum(len(each.spans) for each in labelled) > 1 and all(
            0.95 * seconds < each < 2 * seconds for each in ratios
        ):
            message = f"labels cover only the start of each recording: if they are in {unit}, head them start ({unit})"
            message += f" and end ({unit})"
            yield Finding("label_time_unit", message, is_error=True)


def _sample_spans(signal: Signal, spans: Sequence[Span]) -> NDArray[np.float32]:
    """Return evenly spaced rows from the inside of `spans`."""
    intervals = np.array([(span.start, span.end) for span in spans[:: len(spans) // _MAX_SAMPLED_SPANS + 1]])
    fractions = (np.arange(_SAMPLES_PER_SPAN) + 0.5) / _SAMPLES_PER_SPAN
    rows = np.floor((intervals[:, :1] + np.diff(intervals) * fractions - signal.start) * signal.rate).ravel()
    values = signal.values[rows.clip(0, len(signal.values) - 1).astype(np.intp)]
    return np.where(((rows >= 0) & (rows < len(signal.values)))[:, None], values, np.float32(np.nan))


def _is_label_code(values_by_label: dict[str, list[NDArray[np.float32]]]) -> bool:
    """Return whether a channel has one integer for each label, and mostly different ones."""
    codes = set()
    for parts in values_by_label.values():
        values = np.concatenate(parts)
        code = float(np.sort(values)[len(values) // 2])
        if not code.is_integer() or np.mean(values == code) < 0.95:
            return False
        codes.add(code)
    return len(codes) > max(1, len(values_by_label) / 2)


def _check_labelled_samples(recordings: Sequence[Recording]) -> Iterator[Finding]:
    sampled_counts: Counter[str] = Counter()
    present_counts: Counter[str] = Counter()
    values_by_channel: dict[str, dict[str, list[NDArray[np.float32]]]] = {}
    for recording in recordings:
        spans_by_label: dict[str, list[Span]] = {}
        for span in recording.spans:
            spans_by_label.setdefault(span.label, []).append(span)
        for label, spans in spans_by_label.items():
            samples = [_sample_spans(signal, spans) for signal in recording.signals]
            sampled_counts[label] += len(samples[0])
            present_counts[label] += int(np.count_nonzero(~np.isnan(np.hstack(samples)).all(axis=1)))
            for signal, values in zip(recording.signals, samples, strict=True):
                for name, unit, column in zip(signal.channels, signal.units, values.T, strict=True):
                    if not unit and not get_channel_quantity(name):
                        values_by_channel.setdefault(name, {}).setdefault(label, []).append(column)
    for label, count in sampled_counts.items():
        if present_counts[label] < _MIN_PRESENT_FRACTION * count:
            remedy = t"record it again or, if rows are written only on a change, pass {Parameter('gaps', 'hold')}"
            yield Finding("empty_class", t"the spans of {label!r} have almost no samples: {remedy}", is_error=True)
    leaks = [name for name, values_by_label in values_by_channel.items() if _is_label_code(values_by_label)]
    channels = dict.fromkeys(name for each in recordings for signal in each.signals for name in signal.channels)
    if leaks and (others := [name for name in channels if name not in leaks]):
        selection = Parameter("channels", ",".join(others))
        message = t"the channel {format_names(leaks)} repeats the label, which a sensor cannot: pass {selection}"
        yield Finding("label_leak", message, is_error=True)


def check_overlaps(recordings: Sequence[Recording], state_labels: Collection[str] | None) -> Iterator[Finding]:
    """Report spans that overlap. Among the `state_labels` of one layer, more than a trace of that is an error."""
    names, example, overlap_seconds, total_seconds = [], "", 0.0, 0.0
    for recording in recordings:
        latest = None  # the span that ends last
        spans = (span for span in recording.spans if state_labels is None or span.label in state_labels)
        for span in sorted(spans, key=lambda span: span.start):
            total_seconds += span.end - span.start
            if latest and span.start < latest.end - 1e-6:
                example = example or f"{latest.label} and {span.label} at {span.start:.10g} s of {recording.name}"
                overlap_seconds += (min(span.end, latest.end) - span.start) * (span.label != latest.label)
                names.append(recording.name)
            latest = span if latest is None or span.end > latest.end else latest
    if names:
        message = f"overlapping labels, such as {example}: trim them, or put them in separate layers"
        is_error = state_labels is not None and overlap_seconds > _MAX_OVERLAP_FRACTION * total_seconds
        yield Finding("overlapping_labels", message, dict.fromkeys(names), is_error)


def _check_gesture_lengths(recordings: Sequence[Recording], gesture_labels: Collection[str]) -> Iterator[Finding]:
    """A long file that is labelled as a whole probably holds several repetitions, not one gesture."""
    spans_by_label: dict[str, list[tuple[Recording, Span]]] = {}
    for recording in recordings:
        for span in recording.spans:
            if span.label in gesture_labels and recording.signals[0].rate < MIN_AUDIO_RATE:
                spans_by_label.setdefault(span.label, []).append((recording, span))
    for label, pairs in spans_by_label.items():
        seconds = float(np.median([span.end - span.start for _, span in pairs]))
        are_whole_files = all(span.end - span.start > 0.99 * (each.end - each.start) for each, span in pairs)
        if are_whole_files and seconds > _MAX_GESTURE_SECONDS * (1 if len(pairs) < 5 else 2):
            message = (
                t"each example of {label!r} is a whole file of {seconds:.3g} s: label every repetition in labels.csv, "
                t"or put an empty line between takes; if it is not a gesture, list it in {Parameter('background')}"
            )
            yield Finding("unsegmented_takes", message, (recording.name for recording, _ in pairs), is_error=True)


def collect_integrity_findings(recordings: Sequence[Recording]) -> list[Finding]:
    """Return the findings of the checks that do not depend on the method."""
    checks = (
        _check_duplicates,
        _check_spellings,
        _check_unstated_units,
        _check_label_time_unit,
        _check_labelled_samples,
    )
    return [finding for check in checks for finding in check(recordings)]


def check_dataset(
    dataset: DataSet,
    state_layers: Iterable[Collection[str]] = (),
    gesture_labels: Collection[str] = (),
    ignore: str | Collection[str] | None = None,
) -> DataSet:
    """Raise one error that lists every finding that stops training. `state_layers` has the labels of each layer.

    Return the data set with the kinds in `ignore` added to those that its recordings ignore.
    """
    ignored_kinds = parse_ignored_kinds(ignore).union(*(each.ignored_kinds for each in dataset.recordings))
    recordings = tuple(replace(each, ignored_kinds=ignored_kinds) for each in dataset.recordings)
    findings = [*merge_findings(recordings), *collect_integrity_findings(recordings)]
    findings += [finding for labels in state_layers for finding in check_overlaps(recordings, labels)]
    findings += _check_gesture_lengths(recordings, gesture_labels)
    raise_for_errors(findings, ignored_kinds)
    return DataSet(recordings)
