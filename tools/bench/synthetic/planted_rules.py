"""A synthetic domain with planted rules: pumps fill tanks, and a fraction of the annotation is flipped."""

from itertools import product

import numpy as np

from kinetab.rules import Source

PUMPS, TANKS = ("p1", "p2"), ("t1", "t2")
EVENTS = {
    "start": 0.12,
    "stop": 0.04,
    "rattle": 0.1,
    "inspect": 0.05,
}  # pump events and their probabilities per time point
LEVELS = ("low", "half", "full")

# The rules that make the annotation, as sets of conditions.
PLANTED_RULES = {
    ("initiatedAt", frozenset({"happensAt(start(X),T)", "open(X,Y,T)", "not level(Y,full,T)"})),
    ("initiatedAt", frozenset({"happensAt(alarm(Y),T)", "level(Y,low,T)"})),
    ("terminatedAt", frozenset({"happensAt(stop(X),T)"})),
    ("terminatedAt", frozenset({"level(Y,full,T)", "not open(X,Y,T)"})),
}


def generate_pump_facts(seed: int, length: int = 1000, noise: float = 0.1, first: int = 0) -> Source:
    random = np.random.default_rng(seed)

    def generate_slow_values(values: int) -> list[int]:
        return list(random.integers(values, size=length)[np.cumsum(random.random(length) < 0.15) % length])

    lines = [f"time({first}..{first + length - 1}).", f"pump({';'.join(PUMPS)}).", f"tank({';'.join(TANKS)})."]
    happens = {
        (name, pump): random.random(length) < probability for name, probability in EVENTS.items() for pump in PUMPS
    }
    happens |= {("alarm", tank): random.random(length) < 0.06 for tank in TANKS}
    level = {tank: [LEVELS[index] for index in generate_slow_values(len(LEVELS))] for tank in TANKS}
    for (name, entity), occurs in happens.items():
        lines += [f"happensAt({name}({entity}),{first + time})." for time in np.flatnonzero(occurs)]
    lines += [f"level({tank},{level[tank][time]},{first + time})." for tank in TANKS for time in range(length)]
    for pump, tank in product(PUMPS, TANKS):
        is_open, flipped, holds = generate_slow_values(2), random.random(length) < noise, False
        for time in range(length):
            lines += [f"open({pump},{tank},{first + time})."] * is_open[time]
            lines += [f"holdsAt(filling({pump},{tank}),{first + time})."] * int(holds != flipped[time])
            full, low = level[tank][time] == "full", level[tank][time] == "low"
            initiates = (happens["start", pump][time] and is_open[time] and not full) or (
                happens["alarm", tank][time] and low
            )
            terminates = happens["stop", pump][time] or (full and not is_open[time])
            holds = bool(initiates or (holds and not terminates))
    return Source("\n".join(lines), f"plant {seed}")


def parse_rule_structure(text: str) -> set[tuple[str, frozenset[str]]]:
    """Return the rules of a learned file in the form of PLANTED_RULES."""
    rules = [
        line.partition(".  %")[0].split(" ", 1)[1].split(" :- ") for line in text.splitlines() if "% support" in line
    ]
    guards = {"fluent(filling(X,Y))", "time(T)"}
    return {(head.partition("(")[0], frozenset(body.split(", ")) - guards) for head, body in rules}
