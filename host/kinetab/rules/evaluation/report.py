"""Formats scores as a table and as a JSON document."""

from collections.abc import Sequence
from typing import Any

from kinetab.rules.evaluation.scores import FluentCounts, FluentScores, sum_scores

_NUMBER_COLUMNS = ("precision", "recall", "F1", "TP", "FP", "FN", "found", "missed", "invented", "per hour", "delay")


def build_score_document(folds: Sequence[FluentScores], by_fold: bool, rate: float = 1) -> dict[str, Any]:
    """Return each fluent's scores for the requested inference, with the causal and per-fold scores nested in them."""
    document = {fluent: _build_entry(counts, rate) for fluent, counts in sum_scores(folds).items()}
    for fluent, entry in document.items() if by_fold else ():
        entry["folds"] = [_build_entry(fold[fluent], rate) for fold in folds]
    return document


def format_score_table(folds: Sequence[FluentScores], by_fold: bool, rate: float = 1) -> str:
    rows = [["fluent", "fold", "inference", *_NUMBER_COLUMNS]]
    for fluent, totals in sum_scores(folds).items():
        main_inference = next(iter(totals))
        for index, fold in enumerate(folds if by_fold else ()):
            rows.append([fluent, str(index), main_inference, *_format_numbers(fold[fluent][main_inference], rate)])
        rows += [[fluent, "all", inference, *_format_numbers(counts, rate)] for inference, counts in totals.items()]
    rows = [row if by_fold else [row[0], *row[2:]] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = "<" * (len(widths) - len(_NUMBER_COLUMNS)) + ">" * len(_NUMBER_COLUMNS)
    return "\n".join("  ".join(map("{:{}{}}".format, row, alignments, widths, strict=True)) for row in rows)


def _build_entry(counts_by_inference: dict[str, FluentCounts], rate: float) -> dict[str, Any]:
    entries = {
        name: {**counts.as_dict(), "events": counts.get_event_scores(rate)}
        for name, counts in counts_by_inference.items()
    }
    inference = next(iter(entries))
    return {"inference": inference, **entries.pop(inference), **entries}


def _format_numbers(counts: FluentCounts, rate: float) -> list[str]:
    ratios = [f"{ratio:.3f}" if counts.tp + counts.fp + counts.fn else "-" for ratio in counts.get_ratios().values()]
    numbers = [counts.tp, counts.fp, counts.fn, *counts.get_event_scores(rate).values()]
    return [
        *ratios,
        *(
            "-" if number is None else f"{number:.2f}" if isinstance(number, float) else str(number)
            for number in numbers
        ),
    ]
