"""Synthetic streams of machine events, annotated by known temporal rules, with inexact edges if requested."""

from collections.abc import Sequence

import numpy as np

from kinetab.rules import Source, Theory, infer

MACHINES = ("m1", "m2", "m3")
EVENT_RATES = {"start": 0.02, "halt": 0.025, "knock": 0.06, "beep": 0.04, "vent": 0.01}

_START = "initiatedAt(f(X),T) :- happensAt(start(X),T)."
_HALT = "terminatedAt(f(X),T) :- happensAt(halt(X),T)."
THEORIES = {
    "plain": _START + _HALT,
    "threshold": "initiatedAt(f(X),T) :- happensAt(knock(X),T), load(X,V,T), V > 27." + _HALT,
    "two_rules": _START + "initiatedAt(f(X),T) :- happensAt(beep(X),T), linked(X,_,T)." + _HALT,
    "neighbour": "initiatedAt(f(X),T) :- linked(X,Y,T), happensAt(beep(Y),T)." + _HALT,
    "toggle": """initiatedAt(f(X),T) :- happensAt(halt(X),T), not holdsAt(f(X),T).
        terminatedAt(f(X),T) :- happensAt(halt(X),T), holdsAt(f(X),T).""",
    "timeout": _START + "terminatedAt(f(X),T) :- not happenedWithin(start(X),14,T).",
    "fixed_duration": _START + "terminatedAt(f(X),T) :- heldFor(f(X),17,T), not happensAt(start(X),T).",
    "sequence": "initiatedAt(f(X),T) :- happensAt(beep(X),T), happenedBefore(knock(X),7,T)." + _HALT,
    "counter": "initiatedAt(f(X),T) :- happensAt(knock(X),T), happenedAtLeast(knock(X),3,20,T)." + _HALT,
    "sustained": """initiatedAt(f(X),T) :- heldFor(load(X,above(24)),9,T). #defined load/3.
        terminatedAt(f(X),T) :- load(X,V,T), V <= 12.""",
}


def generate_stream(rules: str, seeds: Sequence[int], length: int = 1500, max_shift: int = 0) -> list[Source]:
    """Return one annotated file per seed. Each annotated edge moves by up to `max_shift` points."""
    files = [_generate_events(np.random.default_rng(seed), length) for seed in seeds]
    annotated = []
    for seed, file, result in zip(seeds, files, infer(Theory(Source(rules)), files), strict=True):
        random, lines = np.random.default_rng([seed, 1]), [file.text]
        for fluent, times in result.holds.items():
            intervals = result.find_intervals(times)
            shifted = np.clip(intervals + random.integers(-max_shift, max_shift + 1, intervals.shape), 1, length - 1)
            lines += [f"holdsAt({fluent},{first}..{last})." for first, last in shifted.tolist()]
        annotated.append(Source("\n".join(lines), f"stream {seed}"))
    return annotated


def _generate_events(random: np.random.Generator, length: int) -> Source:
    lines = [f"time(0..{length - 1}). machine({';'.join(MACHINES)})."]
    for machine in MACHINES:
        for name, rate in EVENT_RATES.items():
            lines += [f"happensAt({name}({machine}),{time})." for time in np.flatnonzero(random.random(length) < rate)]
        # A random walk, reflected into the range from 0 to 40.
        loads = np.abs((np.cumsum(random.integers(-4, 5, length)) + 20) % 80 - 40)
        lines += [f"load({machine},{load},{time})." for time, load in enumerate(loads.tolist())]
        for other in (other for other in MACHINES if other != machine):
            is_linked = np.cumsum(random.random(length) < 0.03) % 3 == 1
            lines += [f"linked({machine},{other},{time})." for time in np.flatnonzero(is_linked)]
    return Source("\n".join(lines))
