"""The kinds of finding that are errors, and the one place that raises them."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from kinetab.data.types import Finding, Recording
from kinetab.errors import KinetabError, Message, Parameter, require_known
from kinetab.formatting import format_count, format_names

TIMING_KINDS = ("skipped_rows", "rate_conflict", "rate_change", "change_log")  # these also concern unlabelled input
ERROR_KINDS = frozenset(
    {
        *("skipped_files", "unreadable_files", "unused_labels", "labels_outside", "label_time_unit"),
        *TIMING_KINDS,
        *("overlapping_labels", "misspelt_label", "label_leak", "empty_class", "unsegmented_takes"),
        *("duplicates", "subject_spelling", "mixed_units"),
        *("wrong_unit", "gravity", "low_rate", "dead_channel"),
    }
)
_MAX_LISTED_PER_KIND = 5  # the others are given only by the names of their recordings
_MAX_LISTED_NAMES = 100


class FindingsError(KinetabError):
    """The data would give a wrong result. `findings` lists every cause."""

    findings: Sequence[Finding] = ()


def parse_ignored_kinds(ignore: str | Iterable[str] | None) -> frozenset[str]:
    """Validate the `ignore` option: kinds of finding, as a collection or separated by commas."""
    entries = ignore if isinstance(ignore, Iterable) and not isinstance(ignore, str) else [ignore or ""]
    kinds = frozenset(kind.strip() for entry in entries for kind in str(entry).split(",")) - {""}
    for kind in sorted(kinds):
        require_known(t"kind for {Parameter('ignore')}", kind, ERROR_KINDS)
    return kinds


def merge_findings(recordings: Iterable[Recording]) -> list[Finding]:
    """Return each distinct finding of the readers once, with the names of the recordings that have it."""
    names_by_finding: dict[Finding, list[str]] = {}
    for recording in recordings:
        for finding in recording.findings:
            names_by_finding.setdefault(finding, []).append(recording.name)
    return [
        replace(finding, recordings=finding.recordings or tuple(names)) for finding, names in names_by_finding.items()
    ]


def raise_for_errors(findings: Iterable[Finding], ignored_kinds: Collection[str]) -> None:
    """Raise one `FindingsError` that lists every error among `findings` whose kind is not ignored."""
    errors_by_kind: dict[str, list[Finding]] = {}
    for finding in findings:
        if finding.is_error and finding.kind not in ignored_kinds:
            errors_by_kind.setdefault(finding.kind, []).append(finding)
    if not errors_by_kind:
        return
    errors = [finding for group in errors_by_kind.values() for finding in group]
    parts = [Message(f"{format_count(len(errors), 'finding')} would make the result wrong:")]
    for kind, group in errors_by_kind.items():
        for finding in group[:_MAX_LISTED_PER_KIND]:
            names = f" [{format_names(finding.recordings, 4)}]" if finding.recordings else ""
            parts.append(Message(t"\n- {kind}: {finding.message}{names}"))
        if remaining := group[_MAX_LISTED_PER_KIND:]:
            names = format_names([name for finding in remaining for name in finding.recordings], _MAX_LISTED_NAMES)
            parts.append(Message(f"\n- {kind}: {len(remaining)} more" + (f" [{names}]" if names else "")))
    parts.append(Message(t"\nCorrect the data, or continue with {Parameter('ignore', ','.join(errors_by_kind))}"))
    error = FindingsError(Message(*parts))
    error.findings = errors
    raise error


def check_read_findings(recordings: Sequence[Recording]) -> None:
    """Raise for the errors that the readers found in `recordings`."""
    raise_for_errors(merge_findings(recordings), {kind for each in recordings for kind in each.ignored_kinds})
