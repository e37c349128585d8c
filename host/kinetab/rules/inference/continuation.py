"""What inference carries from one file to the next when the files are one stream.

The next file is grounded together with the atoms of the last few time points, given and derived. Background rules
derive nothing at those points again, so that recursion over time continues instead of restarting.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.syntax.analysis import ProgramAnalysis
from kinetab.rules.syntax.atoms import DOMAIN, HOLDS_AT_NAME, INITIALLY, TIME_POINTS, FluentTerm, Predicate
from kinetab.rules.syntax.logic import parse_logic
from kinetab.rules.syntax.source import Statement

NO_BOUNDARY = -(2**31) + 1


@dataclass(frozen=True)
class StreamState:
    boundary: int = NO_BOUNDARY  # the last time point so far
    facts: str = ""
    margins: dict[FluentTerm, float] = field(default_factory=dict)  # at the boundary; a missing one is the initial one


def guard_statements(statements: Sequence[Statement], analysis: ProgramAnalysis) -> list[Statement]:
    """Restrict each rule that derives a timed atom to the time after `_boundary`."""
    guarded = [Statement(f"_boundary(B) :- B = #max {{ T : _previousEnd(T); {NO_BOUNDARY} }}.", "the stream")]
    for statement in statements:
        rule = None if statement.is_plain_fact else next(iter(parse_logic(statement)), None)
        if rule and rule.body and len(rule.heads) == 1 and not statement.defines(TIME_POINTS.name):
            predicate, arguments = rule.heads[0]
            time = arguments[analysis.time_columns[predicate]] if predicate in analysis.time_columns else None
            if time and time.to_linear(analysis.scope.constants):
                text = f"{statement.text[:-1]}; _boundary(_B); {time.text} > _B."
                statement = replace(statement, text=text, tree=None)
        guarded.append(statement)
    return guarded


def compute_horizon(analysis: ProgramAnalysis, roots: Collection[Predicate]) -> int:
    """Return how far any rule reads into the past."""
    horizon = 0
    for time_range in analysis.list_time_ranges(roots):
        if time_range.earliest == -math.inf:
            raise KinetabError(
                t"{time_range.location}: {time_range.text} can lie arbitrarily far in the past, so "
                t"{Parameter('continuous')} cannot bound its memory; use a timer, or compare the two times"
            )
        horizon = max(horizon, -int(time_range.earliest))
    return horizon


def build_stream_state(
    narrative: Narrative,
    analysis: ProgramAnalysis,
    horizon: int,
    margins: dict[FluentTerm, float],
    fluents: Collection[Predicate],
) -> StreamState:
    """Return the state after `narrative`, whose tables must include the inferred fluents."""
    boundary = int(narrative.times[-1])
    start = narrative.times[max(0, int(np.searchsorted(narrative.times, boundary - horizon)) - 1)]
    lines = [f"_previousEnd({boundary}).", *(f"_{DOMAIN}({fluent})." for fluent in margins)]
    for predicate, table in narrative.tables.items():
        if (
            predicate.name.startswith("_")
            or predicate.wrapper in (DOMAIN, INITIALLY)
            or analysis.scope.is_timer(predicate)
        ):
            continue
        if predicate.wrapper or predicate in analysis.time_columns:
            times = table[:, analysis.time_columns.get(predicate, -1)]
            is_derived = predicate in analysis.dependencies or predicate == TIME_POINTS
            table = table[(times >= start) & ((times <= boundary) | (not is_derived))]
        elif predicate in analysis.dependencies or predicate == Predicate("frames", 2):
            continue
        for row in table.tolist():
            arguments = [str(narrative.decode(code)) for code in row]
            lines.append(f"{predicate.format(arguments)}.")
            if predicate.wrapper == HOLDS_AT_NAME and predicate in fluents:
                lines.append(f"_{DOMAIN}({FluentTerm(predicate.name, tuple(arguments[:-1]))}).")
    return StreamState(boundary, " ".join(dict.fromkeys(lines)), margins)
