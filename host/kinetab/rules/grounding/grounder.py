"""Grounds one file of facts with a program, and returns the atoms as tables."""

import atexit
import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from kinetab.errors import KinetabError, Parameter
from kinetab.rules.grounding import worker
from kinetab.rules.grounding.arithmetic import FAULT, has_arithmetic, make_fault_rules
from kinetab.rules.grounding.narrative import AtomTable, Narrative
from kinetab.rules.syntax.analysis import ProgramAnalysis
from kinetab.rules.syntax.atoms import DOMAIN, HOLDS_AT_NAME, PRESENCE, TIME_POINTS, Predicate
from kinetab.rules.syntax.source import Source, Statement, parse_first_error, parse_statements, replace_identifier
from kinetab.rules.syntax.timers import TimerScope

MAX_ATOMS = 3_000_000
SECONDS_PER_ATOM = 5e-6  # the CPU timeout is proportional to max_atoms: 15 s by default
MIN_TIMEOUT_SECONDS = 2.0
MAX_ATOMS_PER_PROCESS = 600_000
NO_SCOPE = TimerScope()

# holdsAt is renamed to this in programs but not in facts, so that no rule can read the annotation.
INFERRED_HOLDS_AT = "_holdsAt"


class _WorkerClient:
    """Starts the clingo process on demand, and replaces it after `MAX_ATOMS_PER_PROCESS` atoms."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._owner_pid = self._atom_count = 0
        atexit.register(self.stop)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process and self._owner_pid == os.getpid():
            process.kill()
            with suppress(OSError):
                process.__exit__(None, None, None)

    def send_request(self, request: worker.GroundingRequest) -> tuple[dict[str, Any], list[bytes]]:
        """Return the reply's header and tables. If the process exited, the header contains its exit `status`."""
        with self._lock:
            if self._process is None or self._owner_pid != os.getpid() or self._atom_count > MAX_ATOMS_PER_PROCESS:
                self.stop()
                command = [sys.executable, "-P", "-m", worker.__name__]
                environment = {**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
                self._process = subprocess.Popen(
                    command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment
                )
                self._owner_pid, self._atom_count = os.getpid(), 0
            try:
                return self._exchange_messages(self._process, request)
            except BaseException:
                self.stop()
                raise

    def _exchange_messages(
        self, process: subprocess.Popen[bytes], request: worker.GroundingRequest
    ) -> tuple[dict[str, Any], list[bytes]]:
        assert process.stdin
        assert process.stdout
        with suppress(BrokenPipeError):
            process.stdin.write(json.dumps(request).encode() + b"\n")
            process.stdin.flush()
        line = process.stdout.readline()
        if not line:
            status = process.wait()
            self.stop()
            return {"status": status}, []
        header = json.loads(line)
        self._atom_count += header.get("atoms", 0)
        return header, [process.stdout.read(size) for *_, size in header.get("tables", [])]


_worker = _WorkerClient()
stop_worker = _worker.stop


class GroundingProgram:
    """Statements that are grounded with one file of facts after another.

    `flat_rules` are evaluated outside clingo. They are only analysed, for their time arguments and their arithmetic.
    """

    def __init__(
        self, statements: Sequence[Statement], scope: TimerScope = NO_SCOPE, flat_rules: Sequence[Statement] = ()
    ) -> None:
        self._arguments = statements, scope, flat_rules
        self.analysis = ProgramAnalysis([*statements, *flat_rules], scope)
        self.statements = [*statements, *scope.make_definitions(statements)]
        # A generated statement only repeats the arithmetic of a rule as it was written.
        self.arithmetic_rules = [
            rule
            for rule in self.analysis.rules
            if not any(atom.predicate.name.startswith("_") for atom in rule.heads) and has_arithmetic(rule)
        ]

    def extend(self, statements: Sequence[Statement]) -> GroundingProgram:
        own_statements, scope, flat_rules = self._arguments
        return GroundingProgram([*own_statements, *statements], scope, flat_rules) if statements else self


def ground_facts(
    facts: Source,
    program: GroundingProgram,
    requested_predicates: Collection[Predicate] | None,
    max_atoms: int = MAX_ATOMS,
    extra_facts: str = "",
) -> Narrative:
    """Return the true atoms of `requested_predicates`, or of all predicates if it is None.

    If the program has several answer sets, the atoms are those of the optimal one. Arithmetic that overflows or is
    undefined is an error. `extra_facts` join the program, so holdsAt in them means an inferred fluent.
    """
    text, embedded_statements = split_facts(facts)
    program = program.extend(embedded_statements)
    if requested_predicates is not None:
        atoms = (atom for rule in program.arithmetic_rules for literal in rule.body for atom in literal.atoms)
        requested_predicates = {*requested_predicates, *(atom.predicate for atom in atoms)}
    statements = [*program.statements, Statement(extra_facts, facts.name)]
    narrative = _run_clingo(Source(text, facts.name), statements, program, requested_predicates, max_atoms)
    fault_rules, messages = make_fault_rules(program.arithmetic_rules, narrative, program.analysis.scope)
    if fault_rules:
        checked = _run_clingo(Source(text, facts.name), [*statements, *fault_rules], program, [FAULT], max_atoms)
        if len(faults := checked.get_table(FAULT)):
            raise KinetabError(f"{messages[faults.min()]} (with the facts of {facts.name})")
    return narrative


def _run_clingo(
    facts: Source,
    statements: list[Statement],
    program: GroundingProgram,
    requested_predicates: Collection[Predicate] | None,
    max_atoms: int,
) -> Narrative:
    # Constants apply to the facts too. They go on the first line, so that line numbers stay valid.
    constants = "".join(statement.text for statement in statements if statement.text.startswith("#const"))
    statements = [statement for statement in statements if not statement.text.startswith("#const")]
    signatures = None
    if requested_predicates is not None:
        signatures = [
            predicate[:2] for predicate in {TIME_POINTS, PRESENCE, *requested_predicates} if not predicate.wrapper
        ]
        signatures += worker.WRAPPERS
    timeout_seconds = max(MIN_TIMEOUT_SECONDS, max_atoms * SECONDS_PER_ATOM)
    time_columns = program.analysis.time_columns.items()
    header, cells = _worker.send_request(
        {
            "facts": constants + facts.text,
            "program": "\n".join(_hide_annotation(statement) for statement in statements),
            "derive_time": not any(statement.defines(TIME_POINTS.name) for statement in statements),
            "time_columns": [(*predicate[:2], column) for predicate, column in time_columns if not predicate.wrapper],
            "signatures": signatures,
            "max_atoms": max_atoms,
            "max_seconds": timeout_seconds,
        }
    )
    if "status" in header:
        limits = {worker.EXIT_TOO_LARGE: f"{max_atoms:,} ground rules", worker.EXIT_TOO_SLOW: f"{timeout_seconds:g} s"}
        if header["status"] not in limits:
            raise KinetabError(
                f"{facts.name}: clingo exited with status {header['status']}; it may have run out of memory"
            )
        raise KinetabError(
            t"{facts.name}: clingo exceeded the limit of {limits[header['status']]} per file; "
            t"look for a rule that does not terminate, split the file, or raise {Parameter('max_atoms')}"
        )
    if header.get("failed") == "solving":
        raise KinetabError(
            f"{facts.name}: the facts violate a constraint, so there is no answer set; check the constraints"
        )
    if header.get("failed") == "time":
        raise KinetabError(
            f"{facts.name}: cannot tell whether the last argument of {header['messages'][0]} is a time; "
            "list the time points with time/1, as in time(0..100)"
        )
    if "failed" in header:
        line, cause = parse_first_error(header["messages"])
        if header["failed"] == "facts":
            raise KinetabError(f"{facts.name}:{min(line, facts.text.rstrip().count(chr(10)) + 1)}: {cause}")
        raise KinetabError(f"{statements[min(line, len(statements)) - 1].location}: {cause}")
    return _build_narrative(facts.name, header, cells, statements)


def make_input_bridge(predicate: Predicate, location: str) -> Statement:
    """Return the rule that lets a program read the holdsAt facts of a declared input fluent."""
    atom = predicate.format([f"V{index}" for index in range(predicate.arity)])
    inferred_atom = replace_identifier(atom, HOLDS_AT_NAME, INFERRED_HOLDS_AT)
    return Statement(f"{inferred_atom} :- {atom}.", location, reads_annotation=True)


def _hide_annotation(statement: Statement) -> str:
    if statement.reads_annotation:
        return statement.text
    return replace_identifier(statement.text, HOLDS_AT_NAME, INFERRED_HOLDS_AT)


def split_facts(facts: Source) -> tuple[str, list[Statement]]:
    """Return the text of a file's plain facts, and its other statements.

    Those join the program, where they cannot read the annotation and where their arithmetic is checked.
    """
    text = facts.get_validated_code()
    if not any(marker in facts.masked_code for marker in (":", "*", "+", "#const")):
        return text, []
    plain_lines, others = [], []
    for statement in parse_statements(facts):
        is_rule = ":" in Source(statement.text).masked_code
        if statement.defines(HOLDS_AT_NAME) and is_rule:
            raise KinetabError(
                f"{statement.location}: the annotation must be plain facts; move this rule to the background knowledge"
            )
        if is_rule or statement.text.startswith("#const"):
            others.append(statement)
        else:
            plain_lines.append((int(statement.location.rpartition(":")[2]), statement.text))
            others += [] if statement.is_plain_fact or statement.defines(HOLDS_AT_NAME) else [statement]
    lines = [""] * (text.count("\n") + 1)
    for line_number, line in plain_lines:
        lines[line_number - 1] += line
    return "\n".join(lines), others


def _build_narrative(name: str, header: dict[str, Any], cells: list[bytes], statements: list[Statement]) -> Narrative:
    tables: dict[Predicate, AtomTable] = {}
    annotation: dict[Predicate, AtomTable] = {}
    for (inner_name, column_count, wrapper, _), content in zip(header["tables"], cells, strict=True):
        predicate = Predicate(
            inner_name, column_count, {INFERRED_HOLDS_AT: HOLDS_AT_NAME, f"_{DOMAIN}": DOMAIN}.get(wrapper, wrapper)
        )
        table = np.frombuffer(content, np.int64).reshape(-1, max(column_count, 1))[:, :column_count]
        (annotation if wrapper == HOLDS_AT_NAME else tables)[predicate] = table
    undefined = {}
    for message in header["messages"]:
        match = re.match(r"<\w+>:(\d+):\S+ info: atom does not occur in any rule head:\s+(\w+)(.*)", message)
        if match and int(match[1]) <= len(statements) and not match[2].startswith("_") and match[2] != HOLDS_AT_NAME:
            undefined[match[2], _count_arguments(match[3])] = statements[int(match[1]) - 1].location
    has_undefined_operations = len(header["messages"]) >= worker.MAX_MESSAGES or any(
        map(worker.is_undefined_operation, header["messages"])
    )
    fact_predicates = {Predicate(*signature) for signature in header["given"]}
    return Narrative(
        name,
        header["names"],
        tables,
        annotation,
        fact_predicates,
        undefined,
        header["first_time"],
        has_undefined_operations,
    )


def _count_arguments(bracketed: str) -> int:
    content = Source(bracketed).masked_code.strip()[1:-1]
    while (flattened := re.sub(r"\([^()]*\)", "x", content)) != content:
        content = flattened
    return content.count(",") + 1 if content else 0
