"""The results of inference, as time points and as maximal intervals."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.rules.grounding.narrative import AtomTable, Narrative
from kinetab.rules.syntax.atoms import HAPPENS_AT_NAME, HOLDS_AT_NAME, FluentTerm, Predicate

type Timeline = dict[FluentTerm, NDArray[np.int64]]  # the time points at which each ground fluent holds, ascending


@dataclass(frozen=True)
class InferenceResult:
    """The result for one file. With `probabilities`, `holds` has every point whose probability rounds above zero."""

    name: str
    times: NDArray[np.int64]
    holds: Timeline
    annotation: Timeline
    probabilities: dict[FluentTerm, NDArray[np.float64]] = field(default_factory=dict)
    events: Timeline = field(default_factory=dict)  # instantaneous complex events

    def get_likely_timeline(self) -> Timeline:
        return {
            fluent: times[self.probabilities[fluent] > 0.5] if fluent in self.probabilities else times
            for fluent, times in self.holds.items()
        }

    def facts(self) -> Iterator[str]:
        """Yield holdsAt and happensAt facts in order of time. A probability is appended as a comment."""
        entries = _list_event_entries(self.events)
        for fluent, times in self.holds.items():
            name, probabilities = str(fluent), self.probabilities.get(fluent)
            comments = (
                [""] * len(times) if probabilities is None else [f"  % {value:.3f}" for value in probabilities.tolist()]
            )
            entries += [
                (time, name, f"{HOLDS_AT_NAME}({name},{time}).{comment}")
                for time, comment in zip(times.tolist(), comments, strict=True)
            ]
        return (line for *_, line in sorted(entries))

    def find_intervals(self, holding_times: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the first and the last time point of each maximal interval in `holding_times`, one row each."""
        if not len(holding_times):
            return np.empty((0, 2), np.int64)
        # Two points are adjacent if no time point lies strictly between them.
        is_gap = np.searchsorted(self.times, holding_times[1:]) > np.searchsorted(
            self.times, holding_times[:-1], "right"
        )
        return np.column_stack([holding_times[np.append(True, is_gap)], holding_times[np.append(is_gap, True)]])


def format_intervals(results: Iterable[InferenceResult]) -> Iterator[str]:
    """Yield the maximal intervals of consecutive parts of one stream, as `holdsAt(F,first..last).`, once they end."""
    open_intervals: dict[FluentTerm, list[int]] = {}
    for result in results:
        intervals = {
            fluent: result.find_intervals(times).tolist() for fluent, times in result.get_likely_timeline().items()
        }
        for fluent, (first, last) in open_intervals.items():
            spans = intervals.setdefault(fluent, [])
            if spans and spans[0][0] == result.times[0]:
                spans[0][0] = first
            else:
                spans.insert(0, [first, last])
        open_intervals = {
            fluent: spans.pop() for fluent, spans in intervals.items() if spans and spans[-1][1] == result.times[-1]
        }
        closed = [_make_interval_entry(fluent, span) for fluent, spans in intervals.items() for span in spans]
        yield from (line for *_, line in sorted([*closed, *_list_event_entries(result.events)]))
    yield from (line for *_, line in sorted(_make_interval_entry(*item) for item in open_intervals.items()))


def build_timeline(narrative: Narrative, tables: Mapping[Predicate, AtomTable]) -> Timeline:
    timeline = {}
    for predicate, table in tables.items():
        instances = np.zeros(len(table), np.int64)
        for column in table.T[:-1]:
            codes = np.unique(column, return_inverse=True)[1]
            instances = np.unique(instances * len(table) + codes, return_inverse=True)[1]
        for group in group_indices(instances):
            fluent = FluentTerm(predicate.name, tuple(map(narrative.decode, table[group[0], :-1].tolist())))
            timeline[fluent] = np.sort(table[group, -1])
    return timeline


def group_indices(keys: NDArray[np.int64]) -> list[NDArray[np.intp]]:
    """Return, for each distinct key in ascending order, the indices at which it occurs."""
    order = np.argsort(keys, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []


def _make_interval_entry(fluent: FluentTerm, span: list[int]) -> tuple[int, str, str]:
    return span[1], str(fluent), f"{HOLDS_AT_NAME}({fluent},{span[0]}..{span[1]})."


def _list_event_entries(events: Timeline) -> list[tuple[int, str, str]]:
    return [
        (time, str(event), f"{HAPPENS_AT_NAME}({event},{time}).")
        for event, times in events.items()
        for time in times.tolist()
    ]
