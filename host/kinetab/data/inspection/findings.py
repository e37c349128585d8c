"""Checks for defects that degrade a model. The defects that make it wrong are checked in `integrity`."""

import difflib
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from kinetab.data.annotations import find_duplicate_spellings
from kinetab.data.channel_names import get_channel_keys
from kinetab.data.findings import merge_findings
from kinetab.data.inspection.integrity import check_overlaps, collect_integrity_findings, group_names
from kinetab.data.types import Finding, Recording, Signal
from kinetab.errors import MessageLike, Parameter
from kinetab.formatting import format_names

MIN_SPANS_PER_CLASS = 5


def _list_signals(recordings: Sequence[Recording]) -> list[tuple[str, Signal]]:
    """Return each signal with the name of its recording."""
    return [(recording.name, signal) for recording in recordings for signal in recording.signals]


def _find_channels(
    recordings: Sequence[Recording], predicate: Callable[[NDArray[np.float32]], bool]
) -> tuple[str, tuple[str, ...]]:
    """Return the channels whose valid values satisfy `predicate`, as text, and the recordings in which they do."""
    matches = [
        (channel, name)
        for name, signal in _list_signals(recordings)
        for channel, column in zip(signal.channels, signal.values.T, strict=True)
        if len(column) > 1 and predicate(column[~np.isnan(column)])
    ]
    return format_names(list(group_names(matches)), 6), tuple(dict.fromkeys(name for _, name in matches))


def _is_clipped(values: NDArray[np.float32]) -> bool:
    """Return whether more samples equal an extreme than lie just inside it. A floor near zero is not clipping."""
    if len(values) < 20 or len(np.unique(values[:: len(values) // 4096 + 1])) < 16:
        return False
    low, high = values.min(), values.max()
    for extreme in (low, high):
        extreme_count = np.count_nonzero(values == extreme)
        near_count = np.count_nonzero(np.abs(values - extreme) < (high - low) / 25) - extreme_count
        run_count = np.count_nonzero(np.diff(values == extreme, prepend=False, append=False)) // 2
        is_frequent = extreme_count >= max(5, len(values) / 2000) and (
            run_count > 2 or extreme_count > len(values) / 50
        )
        if is_frequent and extreme_count > near_count and abs(extreme) > (high - low) / 4:
            return True
    return False


def _check_ranges(recordings: Sequence[Recording]) -> Iterator[Finding]:
    channels, names = _find_channels(recordings, _is_clipped)
    if names:
        yield Finding("clipping", f"clipping in {channels}: record with a wider range or less gain", names)
    channels, names = _find_channels(recordings, lambda values: not len(values) or values.min() == values.max())
    if names:
        remedy = t"check the sensor, or select the others with {Parameter('channels')}"
        yield Finding("dead_channel", t"dead channel {channels}, which is constant or empty: {remedy}", names)


def _check_gaps(recordings: Sequence[Recording]) -> Iterator[Finding]:
    total_seconds = gap_seconds = max_gap_seconds = 0.0
    names_with_gaps, incomplete_channels = [], []
    for name, signal in _list_signals(recordings):
        is_missing = np.isnan(signal.values)
        is_gap = np.asarray(is_missing.all(axis=1))
        total_seconds += len(is_gap) / signal.rate
        if is_gap.any():
            edges = np.flatnonzero(np.diff(is_gap, prepend=False, append=False))
            gap_seconds += is_gap.sum() / signal.rate
            max_gap_seconds = max(max_gap_seconds, (edges[1::2] - edges[::2]).max() / signal.rate)
            names_with_gaps.append(name)
        is_missing = is_missing[~is_gap]
        is_incomplete = is_missing.any(axis=0) & ~is_missing.all(axis=0)
        incomplete_channels += [(signal.channels[column], name) for column in np.flatnonzero(is_incomplete)]
    if names_with_gaps:
        extent = f"{100 * gap_seconds / total_seconds:.2g}% of the time, the longest {max_gap_seconds:.6g} s"
        yield Finding("gaps", f"gaps take {extent}: they count as missing", dict.fromkeys(names_with_gaps))
    if incomplete_channels:
        message = f"empty cells in {format_names(list(group_names(incomplete_channels)), 6)}: they count as missing"
        yield Finding("missing_values", message, dict.fromkeys(name for _, name in incomplete_channels))


def _check_agreement(
    property_name: str, remedy: MessageLike, observations: Iterable[tuple[str, str, str]]
) -> Iterator[Finding]:
    """Report the channels for which the (channel, value, recording) `observations` give more than one value."""
    pairs_by_channel: dict[str, list[tuple[str, str]]] = {}
    for channel, value, name in observations:
        pairs_by_channel.setdefault(channel, []).append((value, name))
    channels_by_conflict: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for channel, pairs in pairs_by_channel.items():
        groups = sorted(group_names(pairs).items(), key=lambda group: -len(group[1]))
        if len(groups) > 1:
            counts = format_names([f"{value} in {len(names)}" for value, names in groups], 5)
            minority = tuple(name for _, names in groups[1:] for name in names)
            channels_by_conflict.setdefault((counts, minority), []).append(channel)
    for (counts, minority), channels in channels_by_conflict.items():
        message = t"mixed {property_name} of {format_names(channels, 6)} ({counts}): {remedy}"
        yield Finding(f"mixed_{property_name}", message, minority)


def _check_consistency(recordings: Sequence[Recording]) -> Iterator[Finding]:
    signals = _list_signals(recordings)
    rates = ((key, f"{signal.rate:.6g} Hz", name) for name, signal in signals for key in get_channel_keys(signal))
    yield from _check_agreement("rates", t"training resamples them to one, which {Parameter('rate')} sets", rates)
    units = (
        (key, unit, name)
        for name, signal in signals
        for key, unit in zip(get_channel_keys(signal), signal.units, strict=True)
        if unit
    )
    yield from _check_agreement("units", "training converts them to one", units)
    names_by_key = group_names((key, name) for name, signal in signals for key in get_channel_keys(signal))
    if partial := {key: set(names) for key, names in names_by_key.items() if len(names) < len(recordings)}:
        lacking = [each.name for each in recordings if any(each.name not in names for names in partial.values())]
        remedy = t"select the common channels with {Parameter('channels')}"
        yield Finding(
            "missing_channels", t"not every recording has {format_names(list(partial), 6)}: {remedy}", lacking
        )


def _find_misspellings(span_counts: Counter[str]) -> Iterator[tuple[str, str]]:
    """Yield (rare label, similar frequent label) pairs."""
    duplicates = dict(find_duplicate_spellings(span_counts.elements()))
    for label, count in span_counts.items():
        if count < MIN_SPANS_PER_CLASS and label not in duplicates:
            frequent = [other for other, other_count in span_counts.most_common(200) if other_count >= 2 * count]
            for similar in difflib.get_close_matches(label, frequent, 1, 0.8):
                if re.sub(r"\d", "", similar) != re.sub(r"\d", "", label):
                    yield label, similar


def _check_labels(recordings: Sequence[Recording]) -> Iterator[Finding]:
    span_counts = Counter(span.label for recording in recordings for span in recording.spans)
    names_by_label = group_names((span.label, recording.name) for recording in recordings for span in recording.spans)
    for rare, frequent in _find_misspellings(span_counts):
        message = f"the label {rare!r} may be a misspelt {frequent!r}: as written they are two classes"
        yield Finding("misspelt_label", message, names_by_label[rare])
    seconds: dict[str, float] = dict.fromkeys(span_counts, 0.0)
    for span in (span for recording in recordings for span in recording.spans):
        seconds[span.label] += span.end - span.start
    max_seconds, max_count = max(seconds.values(), default=0), max(span_counts.values(), default=0)
    short_labels = []
    for label, count in sorted(span_counts.items()):
        if count < MIN_SPANS_PER_CLASS and (count * 3 <= max_count or seconds[label] * 20 < max_seconds):
            message = f"the class {label!r} is rare, with {count} of {span_counts.total()} spans: record more of it"
            yield Finding("rare_class", message, names_by_label[label])
        elif seconds[label] * 50 < max_seconds:
            short_labels.append(label)
    if short_labels:
        message = f"under 2% of the duration of the most frequent class: {format_names(short_labels)}; record more"
        yield Finding("rare_class", message)


def _check_coverage(recordings: Sequence[Recording]) -> Iterator[Finding]:
    labels = {span.label for recording in recordings for span in recording.spans}
    if not labels:
        yield Finding("no_labels", "there are no labels: add a labels.csv with rows of recording,start,end,label")
    elif unlabelled := [recording.name for recording in recordings if not recording.spans]:
        yield Finding("unlabelled", "recordings without labels: a gesture method uses them as background", unlabelled)
    if len(labels) == 1:
        yield Finding("one_class", "there is only one class: enough to detect a gesture, not to distinguish states")
    if len({recording.subject for recording in recordings} - {None}) < 2:
        message = "fewer than two known subjects, so scores may be optimistic: list recording,subject in recordings.csv"
        yield Finding("subjects_unknown", message)


def collect_findings(recordings: Sequence[Recording], as_dataset: bool = True) -> list[Finding]:
    """Return all findings, errors first. `as_dataset` adds the checks across recordings."""
    checks = [_check_ranges, _check_gaps, _check_labels, *([_check_consistency, _check_coverage] if as_dataset else [])]
    findings = [*merge_findings(recordings), *check_overlaps(recordings, None)]
    findings += collect_integrity_findings(recordings) if as_dataset else []
    findings += [finding for check in checks for finding in check(recordings)]
    return sorted(findings, key=lambda finding: not finding.is_error)
