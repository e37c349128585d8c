"""Formatting of a data description for a terminal."""

from collections.abc import Iterator

from kinetab.data.inspection.description import Description
from kinetab.formatting import format_count, format_duration, format_names, format_table


def _format_heading(description: Description) -> Iterator[str]:
    if description["kind"] == "labels":
        yield f"label file: {format_count(description['spans'], 'span')}"
        return
    size = format_count(description["samples"], "sample")
    if description["rate"]:
        size += f" at {description['rate']:.6g} Hz, {format_duration(description['duration'])}"
    if description["kind"] == "recording":
        yield f"recording {description['name']}: {size}"
        return
    subjects = f" of {format_count(len(description['subjects']), 'subject')}" if description["subjects"] else ""
    yield f"data set: {format_count(description['recordings'], 'recording')}{subjects}, {size}"
    pairs = zip(description["channels"], description["units"], strict=True)
    yield "channels: " + format_names([f"{name} ({unit})" if unit else name for name, unit in pairs], 16)


def _format_interpretation(description: Description) -> Iterator[str]:
    for topic, texts in description.get("read_as", {}).items():
        yield f"{topic}{' from' * (topic in ('labels', 'subjects'))}: {format_names(texts, 4)}"


def _format_tables(description: Description) -> Iterator[str]:
    if signals := description.get("signals"):
        rows = [
            [*channel.values(), signal["rate"] if len(signals) > 1 else None]
            for signal in signals
            for channel in signal["channels"]
        ]
        yield ""
        yield from format_table(["channel", "unit", "min", "mean", "max", "missing", "Hz"], rows)
    if labels := description["labels"]:
        rows = []
        for label, totals in labels.items():
            duration = totals.get("seconds") and format_duration(totals["seconds"])
            rows.append([label, totals["spans"], duration, totals.get("subjects") or None])
        yield ""
        yield from format_table(["label", "spans", "time", "subjects"], rows)


def _format_findings(description: Description) -> Iterator[str]:
    if description["kind"] != "labels":
        yield "\nfindings:" if description["findings"] else "\nno findings"
    for finding in description["findings"]:
        names = finding["recordings"] if description["kind"] == "dataset" else ()
        yield f"- {'ERROR ' * finding['is_error']}{finding['kind']}: {finding['message']}" + (
            f" [{format_names(names, 3)}]" if names else ""
        )


def format_description(description: Description) -> str:
    sections = (_format_heading, _format_interpretation, _format_tables, _format_findings)
    return "\n".join(line for format_section in sections for line in format_section(description))
