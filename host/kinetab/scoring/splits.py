"""Splits a data set into folds: by subject where possible, otherwise by recording, otherwise by time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from typing import Literal

from kinetab.data.types import DataSet, Recording, Span
from kinetab.errors import KinetabError, Parameter
from kinetab.folds import iterate_fold_pairs, split_groups

MIN_DIVISIBLE_SPAN_SECONDS = 15.0  # a longer span is no gesture, so it can be divided between folds
MIN_SHARED_LABEL_FRACTION = 0.75
_LEAKAGE_CAVEAT = (
    "so one person may be in both the training and the held-out data, and the scores may be optimistic; "
    "list subjects in recordings.csv."
)

type _Folds = tuple[tuple[Recording, ...], ...]


@dataclass(frozen=True)
class DatasetSplit:
    by: Literal["subject", "recording", "time"]
    folds: _Folds
    caveat: str | None = None

    def iterate_pairs(self) -> Iterator[tuple[DataSet, DataSet]]:
        """Yield the training data and the held-out data of each fold."""
        for training, held_out in iterate_fold_pairs(self.folds):
            yield DataSet(tuple(training)), DataSet(tuple(held_out))


def _split_by_group(recordings: Sequence[Recording], groups: Sequence[str], fold_count: int) -> _Folds:
    members = list(zip(recordings, groups, strict=True))
    span_groups = [group for recording, group in members for _ in recording.spans or [None]]
    span_labels = [label for recording in recordings for label in [span.label for span in recording.spans] or [""]]
    return tuple(
        tuple(recording for recording, group in members if group in fold_groups)
        for fold_groups in split_groups(span_groups, span_labels, fold_count)
    )


def crop_recording(recording: Recording, start: float, end: float) -> Recording:
    """Return the samples and spans from `start` to `end`, on the same time axis."""
    signals = []
    for signal in recording.signals:
        first, stop = (max(0, round((time - signal.start) * signal.rate)) for time in (start, end))
        if len(values := signal.values[first:stop]):
            signals.append(replace(signal, values=values, start=signal.start + first / signal.rate, rows_read=None))
    clipped = (replace(span, start=max(span.start, start), end=min(span.end, end)) for span in recording.spans)
    spans = tuple(span for span in clipped if span.end - span.start > 1e-6)
    return replace(recording, name=f"{recording.name}@{start:g}", signals=tuple(signals), spans=spans)


def _divide_rare_spans(recording: Recording, span_counts: Counter[str], fold_count: int) -> Iterator[Span]:
    """Yield the spans in time order. A long span of a label with fewer spans than folds is divided among the folds."""
    for span in sorted(recording.spans, key=lambda span: span.start):
        duration = span.end - span.start
        part_count = fold_count if span_counts[span.label] < fold_count and duration > MIN_DIVISIBLE_SPAN_SECONDS else 1
        boundaries = [span.start + duration * part / part_count for part in range(part_count + 1)]
        yield from (Span(start, end, span.label) for start, end in pairwise(boundaries))


def _split_by_time(recordings: Sequence[Recording], fold_count: int) -> _Folds:
    """Give each fold a contiguous run of each label's spans."""
    span_counts = Counter(span.label for recording in recordings for span in recording.spans)
    divided = [list(_divide_rare_spans(recording, span_counts, fold_count)) for recording in recordings]
    totals = Counter(span.label for spans in divided for span in spans)
    assigned: Counter[str] = Counter()

    def assign_fold(span: Span) -> int:
        assigned[span.label] += 1
        return (assigned[span.label] - 1) * fold_count // totals[span.label]

    folds: list[list[Recording]] = [[] for _ in range(fold_count)]
    for index, (recording, spans) in enumerate(zip(recordings, divided, strict=True)):
        runs = [(fold, list(run)) for fold, run in groupby(spans, assign_fold)] or [(index % fold_count, [])]
        cuts = [(min(run[-1].end, after[0].start) + after[0].start) / 2 for (_, run), (_, after) in pairwise(runs)]
        for (fold, _), (start, end) in zip(runs, pairwise([recording.start, *cuts, recording.end]), strict=True):
            if (excerpt := crop_recording(recording, start, end)).signals:
                folds[fold].append(excerpt)
    return tuple(tuple(fold) for fold in folds if any(recording.spans for recording in fold))


def _can_hold_out_groups(recordings: Sequence[Recording], groups: Sequence[str]) -> bool:
    """Whether most labels occur in several groups, so that they can be learned with any one group held out."""
    pairs = {(span.label, group) for each, group in zip(recordings, groups, strict=True) for span in each.spans}
    group_counts = Counter(label for label, _ in pairs)
    return sum(count > 1 for count in group_counts.values()) > MIN_SHARED_LABEL_FRACTION * len(group_counts)


def split_dataset(dataset: DataSet, folds: int = 5) -> DatasetSplit:
    """Return at most `folds` folds. The split is deterministic."""
    if folds < 2:
        raise KinetabError(t"cross-validation requires at least 2 folds, but {Parameter('folds', folds)}")
    recordings = dataset.recordings
    recording_groups = [f"recording {index}" for index in range(len(recordings))]
    subject_groups = [
        f"subject {recording.subject}" if recording.subject else group
        for recording, group in zip(recordings, recording_groups, strict=True)
    ]
    has_subjects = len({recording.subject for recording in recordings} - {None}) > 1
    cause = "Some labels come from one subject only" if has_subjects else "Subjects are unknown or all the same"
    if has_subjects and _can_hold_out_groups(recordings, subject_groups):
        missing_count = sum(not recording.subject for recording in recordings)
        caveat = f"Some recordings have no subject ({missing_count}), {_LEAKAGE_CAVEAT}" if missing_count else None
        split = DatasetSplit("subject", _split_by_group(recordings, subject_groups, folds), caveat)
    elif _can_hold_out_groups(recordings, recording_groups):
        caveat = f"{cause}: folds are recordings, {_LEAKAGE_CAVEAT}"
        split = DatasetSplit("recording", _split_by_group(recordings, recording_groups, folds), caveat)
    else:
        caveat = f"{cause}: folds are time intervals, {_LEAKAGE_CAVEAT}"
        split = DatasetSplit("time", _split_by_time(recordings, folds), caveat)
    if len(split.folds) < 2:
        raise KinetabError("there is too little data to cross-validate; record each label at least twice")
    return split
