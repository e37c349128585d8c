"""Reports unsafe rules before any facts are read, and undefined names after all facts have been read."""

import difflib
import re
from collections.abc import Collection, Sequence

from kinetab.errors import KinetabError
from kinetab.log import log_warning
from kinetab.rules.grounding.grounder import GroundingProgram, ground_facts
from kinetab.rules.grounding.narrative import Narrative
from kinetab.rules.syntax.atoms import HAPPENS_AT_NAME, HOLDS_AT_NAME, INITIALLY, TIME_POINTS, Predicate
from kinetab.rules.syntax.rule import INITIATED_AT, TERMINATED_AT
from kinetab.rules.syntax.source import Source, Statement
from kinetab.rules.syntax.timers import TimerScope


class UndefinedNameChecker:
    """One file may lack a predicate that another has, so call `check_names` after adding every narrative."""

    def __init__(
        self, program: Sequence[Statement], fluents: Collection[Predicate], scope: TimerScope, max_atoms: int
    ) -> None:
        program = [*program, *scope.make_definitions(program)]
        unconstrained = [statement for statement in program if not statement.text.startswith(":-")]
        name = program[0].location.rpartition(":")[0] if program else ""
        self._undefined_predicates = ground_facts(
            Source("", name), GroundingProgram(unconstrained), (), max_atoms
        ).undefined
        for built_in in (TIME_POINTS[:2], (INITIATED_AT, 2), (TERMINATED_AT, 2), (INITIALLY, 1)):
            self._undefined_predicates.pop(built_in, None)
        self.optional_names = {
            match[1] for statement in program if (match := re.match(r"#defined (\w+)", statement.text))
        }
        self._last_empty_file: str | None = ""  # None once any file has had a fact
        self._unseen_events = _find_underived_names(program, HAPPENS_AT_NAME, self.optional_names)
        self._known_names = {
            match[0] for statement in program if (match := re.match(r"[a-z]\w*", statement.text))
        } | self.optional_names
        for fluent, location in _find_underived_names(
            program, HOLDS_AT_NAME, {predicate.name for predicate in fluents}
        ).items():
            raise KinetabError(
                f"{location}: no rule defines the fluent {fluent}, and holdsAt facts are annotation, which rules "
                f"cannot read; correct the name, or declare that its facts are input with inputFluent({fluent}/ARITY)"
            )

    def add_narrative(self, narrative: Narrative) -> None:
        self._last_empty_file = None if narrative.fact_predicates or self._last_empty_file is None else narrative.name
        for predicate in narrative.fact_predicates | {
            derived for derived, table in narrative.tables.items() if len(table)
        }:
            self._known_names.add(predicate.name)
            if predicate.wrapper == HAPPENS_AT_NAME:
                self._unseen_events.pop(predicate.name, None)
            elif not predicate.wrapper:
                self._undefined_predicates.pop(predicate[:2], None)

    def check_names(self) -> None:
        if self._last_empty_file:
            raise KinetabError(f"{self._last_empty_file} has no facts; is it the right file?")
        for (name, arity), location in self._undefined_predicates.items():
            nearest = difflib.get_close_matches(name, sorted(self._known_names), 1)
            if nearest == [name]:
                remedy = "check the number of its arguments"
            else:
                remedy = f"did you mean {nearest[0]}?" if nearest else "is the background knowledge missing?"
            raise KinetabError(
                f"{location}: no fact or rule defines {name}/{arity}; {remedy} "
                f"(If it may be absent, add: #defined {name}/{arity}.)"
            )
        for name, location in self._unseen_events.items():
            # A short recording may lack an event, so only a likely typing error raises.
            if similar_names := [known for known in sorted(self._known_names) if _is_single_edit(name, known)]:
                raise KinetabError(
                    f"{location}: the event {name} never happens; did you mean {similar_names[0]}? "
                    f"(If it may be absent, add: #defined {name}/1.)"
                )
            log_warning(f"{location}: the event {name} never happens in these facts")
        self._unseen_events.clear()


def _find_underived_names(program: Sequence[Statement], wrapper: str, defined: set[str]) -> dict[str, str]:
    """Return the first location of each event or fluent that `program` uses but no rule head derives."""
    mention = re.compile(rf"(?<!\w)_?{wrapper}\(([a-zA-Z]\w*)")
    heads = {name for statement in program for name in mention.findall(statement.head)}
    if any(name[0].isupper() for name in heads):
        return {}
    locations = {
        name: statement.location for statement in reversed(program) for name in mention.findall(statement.text)
    }
    return {name: location for name, location in locations.items() if name[0].islower() and name not in heads | defined}


def _is_single_edit(name: str, known_name: str) -> bool:
    """Return whether one insertion, deletion, substitution or transposition turns `name` into `known_name`.

    Short names and numbered names are excluded, because they often differ by one character on purpose.
    """
    prefix_length = next(
        (index for index, pair in enumerate(zip(name, known_name, strict=False)) if pair[0] != pair[1]), len(name)
    )
    prefix_length = min(prefix_length, len(known_name))
    suffix, known_suffix = name[prefix_length:], known_name[prefix_length:]
    if name == known_name or len(known_name) < 4 or (suffix[:1] + known_suffix[:1]).isdigit():
        return False
    return (
        suffix[1:] in (known_suffix, known_suffix[1:])
        or suffix == known_suffix[1:]
        or (suffix[:2] == known_suffix[1::-1] and suffix[2:] == known_suffix[2:])
    )
