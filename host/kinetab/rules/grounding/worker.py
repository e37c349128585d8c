"""The worker process in which clingo runs.

Grounding cannot be interrupted, and clingo never frees a term. A separate process can be terminated at a limit and
replaced before it grows. A request is one line of JSON. A reply is one line of JSON followed by the tables' bytes.
"""

import json
import os
import signal
import sys
import threading
import time
from typing import Any, TypedDict

import clingo

from kinetab.rules.grounding.symbols import RuleCounter, TableReader

EXIT_TOO_LARGE, EXIT_TOO_SLOW = 71, 72
# Without stratification clingo can take minutes over a few hundred time points of unequal weights.
OPTIMISATION_STRATEGY = "--opt-strategy=usc,oll,disjoint,succinct,stratify"
WRAPPERS = {("happensAt", 2), ("holdsAt", 2), ("_holdsAt", 2), ("_fluent", 1), ("initially", 1)}
MIN_TIMES_PER_ENTITY = 8
MAX_MESSAGES = 200


class GroundingRequest(TypedDict):
    facts: str
    program: str
    derive_time: bool
    time_columns: list[tuple[str, int, int]]  # name, arity and the index of the time argument
    signatures: list[tuple[str, int]] | None  # None requests all
    max_atoms: int
    max_seconds: float


class CpuTimeWatchdog(threading.Thread):
    """Terminates the process when its CPU time reaches `deadline`."""

    deadline = float("inf")

    def run(self) -> None:
        while time.process_time() < self.deadline:
            time.sleep(0.25)
        os._exit(EXIT_TOO_SLOW)


class AmbiguousTimeError(Exception):
    """The argument is a predicate whose last argument may or may not be a time."""


def is_undefined_operation(message: str) -> bool:
    return "operation undefined" in message or "interval undefined" in message


def read_numbers(control: clingo.Control, name: str, arity: int, column: int) -> set[int]:
    """Return the integers in one argument of a predicate's facts."""
    (cells,) = TableReader().read(control, None, name, arity, False).values()
    return {code for code in memoryview(cells).cast("q")[column::arity] if code < 2**32}


def make_time_rules(control: clingo.Control, time_columns: dict[tuple[str, int], int]) -> str:
    """Return rules that derive time/1 from the facts. They ignore the annotation, which must not affect inference.

    Events and the predicates in `time_columns` have a time. Another predicate's last argument is a time if it includes
    most of those times or has many values per entity, and is ambiguous if it would add time points otherwise.
    """
    signatures = list_signatures(control)
    if ("time", 1) in signatures:
        return ""
    if ("frames", 2) in signatures:
        return "time(A..B) :- frames(A,B)."
    columns = {key: column for key, column in {**time_columns, ("happensAt", 2): 1}.items() if key in signatures}
    times = {time for key, column in columns.items() for time in read_numbers(control, *key, column)}
    doubtful = {}
    for name, arity in sorted(signatures - columns.keys() - {("holdsAt", 2)}):
        numbers = read_numbers(control, name, arity, arity - 1) if arity > 1 else set()
        if numbers:
            (cells,) = TableReader().read(control, None, name, arity, False).values()
            entity_count = len(set(memoryview(cells).cast("q")[::arity]))
            if 2 * len(numbers & times) >= len(times) or len(numbers) > MIN_TIMES_PER_ENTITY * entity_count:
                columns[name, arity] = arity - 1
            else:
                doubtful[f"{name}/{arity}"] = numbers
    times = {time for key, column in columns.items() for time in read_numbers(control, *key, column)}
    for predicate in (predicate for predicate, numbers in doubtful.items() if numbers - times):
        raise AmbiguousTimeError(predicate)
    return "".join(
        f"time(T) :- {name}({'_,' * column}T{',_' * (arity - 1 - column)}), #inf < T, T < a."
        for (name, arity), column in columns.items()
    )


def find_first_time(control: clingo.Control) -> int | None:
    """Return the earliest time point or event among the facts."""
    sources = [("time", 1, 0), ("frames", 2, 0), ("happensAt", 2, 1)]
    return min((time for source in sources for time in read_numbers(control, *source)), default=None)


def list_signatures(control: clingo.Control) -> set[tuple[str, int]]:
    return {(name, arity) for name, arity, positive in control.symbolic_atoms.signatures if positive}


def handle_request(request: GroundingRequest) -> tuple[dict[str, Any], list[bytes]]:
    messages: list[str] = []
    control = clingo.Control([OPTIMISATION_STRATEGY], lambda _, text: messages.append(text), message_limit=MAX_MESSAGES)
    counter = RuleCounter(control, request["max_atoms"], EXIT_TOO_LARGE)
    reader = TableReader()
    tables: dict[tuple[str, int, str], bytes] = {}
    phase = "facts"

    def read_tables(model: clingo.Model | None) -> None:
        tables.clear()
        for name, arity in sorted(
            all_signatures if requested_signatures is None else all_signatures & set(map(tuple, requested_signatures))
        ):
            is_wrapper = (name, arity) in WRAPPERS
            for (inner_name, column_count), cells in reader.read(control, model, name, arity, is_wrapper).items():
                tables[inner_name, column_count, name if is_wrapper else ""] = cells

    try:
        control.add("base", [], request["facts"])
        control.ground([("base", [])])
        fact_signatures, first_time = list_signatures(control), find_first_time(control)
        if undefined := list(filter(is_undefined_operation, messages)):
            raise RuntimeError(undefined[0].replace("info:", "error:"))
        phase = "program"
        messages.clear()
        time_columns = {(name, arity): column for name, arity, column in request["time_columns"]}
        time_rules = make_time_rules(control, time_columns) if request["derive_time"] else ""
        control.add("rest", [], f"{request['program']}\n{time_rules}")
        control.ground([("rest", [])])
    except AmbiguousTimeError as error:
        return {"failed": "time", "messages": [str(error)]}, []
    except RuntimeError as error:
        return {"failed": phase, "messages": [*messages, str(error)]}, []
    all_signatures, requested_signatures = list_signatures(control), request["signatures"]
    if counter.only_facts:
        read_tables(None)
    elif not control.solve(on_model=read_tables).satisfiable:
        return {"failed": "solving", "messages": []}, []
    header = {
        "messages": messages,
        "given": sorted(fact_signatures),
        "first_time": first_time,
        "names": reader.names,
        "tables": [(*key, len(cells)) for key, cells in tables.items()],
        "atoms": len(control.symbolic_atoms),
    }
    return header, list(tables.values())


def serve_requests() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent also receives SIGINT, and terminates the worker
    watchdog = CpuTimeWatchdog(daemon=True)
    watchdog.start()
    for line in sys.stdin.buffer:
        request: GroundingRequest = json.loads(line)
        watchdog.deadline = time.process_time() + request["max_seconds"]
        header, tables = handle_request(request)
        watchdog.deadline = float("inf")
        sys.stdout.buffer.writelines([json.dumps(header).encode(), b"\n", *tables])
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    serve_requests()
