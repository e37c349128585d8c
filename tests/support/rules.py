"""Random theories and facts, for comparing the kinds of inference with each other."""

import numpy as np

from kinetab.rules import Source

ENTITIES = ("a", "b", "c")
CONDITIONS = (
    "happensAt(ping(X),T)",
    "happensAt(ping(Y),T)",
    "near(X,Y,T)",
    "near(Y,X,T)",
    "near(X,_,T)",
    "colour(X,red,T)",
    "night(T)",
    "tall(Y)",
)
READINGS = ("heat(X,V,T), V > 4", "heat(Y,W,T), W <= 6")
RESIDUAL_CONDITIONS = ("heat(X,A,T), heat(Y,B,T), A < B", "near(X,Z,T), tall(Z)", "happensAt(ping(X),T-1)")


def generate_facts(seed, length=30, with_presence=True):
    random = np.random.default_rng(seed)
    lines = [f"time(0..{length - 1}). thing(a;b;c). tall(a;c)."]
    for time in range(length):
        lines += [f"night({time})."] * (time % 7 < 3)
        for entity in ENTITIES:
            lines += [f"presentAt({entity},{time})."] * (with_presence and random.random() < 0.9)
            lines += [f"happensAt(ping({entity}),{time})."] * (random.random() < 0.4)
            lines += [f"heat({entity},{value},{time})." for value in random.integers(10, size=random.integers(3))]
            lines += [f"colour({entity},{random.choice(['red', 'blue'])},{time})."]
            lines += [f"near({entity},{other},{time})." for other in ENTITIES if random.random() < 0.4]
    return Source("\n".join(lines), f"facts {seed}")


def generate_theory(seed, fluents=("f",), hard_fraction=0.15, with_residual_conditions=True):
    """Each fluent may read the earlier ones. The weights are random, so two paths almost never tie."""
    random = np.random.default_rng(seed)
    lines = []
    for index, name in enumerate(fluents):
        lower_conditions = [f"holdsAt({item}({order}),T)" for item in fluents[:index] for order in ("X,Y", "Y,X")]
        lines += [f"fluent({name}(X,Y)) :- thing(X), thing(Y), X != Y."]
        lines += [f"{random.uniform(0.001, 2):.3f} inertia({name})."]
        for rule in range(random.integers(3, 8)):
            flat_conditions = random.choice(
                [*CONDITIONS, *lower_conditions, *lower_conditions], random.integers(3), replace=False
            )
            body = [f"{random.choice(['', 'not '])}{item}" for item in flat_conditions]
            body += list(
                random.choice([*READINGS, *RESIDUAL_CONDITIONS * with_residual_conditions], random.integers(2))
            )
            weight = "" if random.random() < hard_fraction else f"{random.uniform(-1, 4):.3f} "
            head = f"{'initiatedAt' if rule % 2 == 0 else 'terminatedAt'}({name}(X,Y),T)"
            lines.append(f"{weight}{head} :- {', '.join([*body, f'fluent({name}(X,Y))', 'time(T)'])}.")
    return Source("\n".join(lines), f"theory {seed}")


def collect_facts(result):
    return set(result.facts())


TEMPORAL_BACKGROUND = """
hot(X,T) :- heat(X,V,T), V > 3.
streak(X,1,T) :- hot(X,T), not hot(X,T-1).
streak(X,N+1,T+1) :- streak(X,N,T), hot(X,T+1).
"""


def generate_temporal_facts(seed, first=0, end=30, with_initial_states=True):
    """Return the time points from `first` to `end` of a stream. They do not depend on where the stream is cut."""
    lines = [f"time({first}..{end - 1})."]
    lines += ["thing(a;b;c)."] * (first % 1000 == 0) + ["initially(f(b))."] * (first == 0 and with_initial_states)
    for time in range(first, end):
        random = np.random.default_rng([seed, time])
        for entity in ENTITIES:
            lines += [f"happensAt({name}({entity}),{time})." for name in ("ping", "tap") if random.random() < 0.35]
            lines.append(f"heat({entity},{random.integers(10)},{time}).")
    return Source("\n".join(lines), f"facts {seed}")


def generate_temporal_theory(seed, is_weighted=False, fluents="fg", is_exclusive=False):
    """Return rules with timers, counters, own state, a static fluent, an event and a multi-valued fluent."""
    random = np.random.default_rng(seed)

    def generate_body(subjects, extra_conditions=()):
        conditions = [
            "happensAt(ping(X),T)",
            "happensAt(tap(X),T)",
            "streak(X,2,T)",
            "happensAt(tap(X),T-2)",
            *extra_conditions,
        ]
        conditions.append(f"happenedAtLeast(ping(X),{random.integers(1, 4)},{random.integers(3, 6)},T)")
        conditions.append(f"happenedBefore(tap(X),{random.integers(1, 4)},T)")
        for subject in ("hot(X)", "heat(X,above(4))", *subjects, *subjects):
            conditions.append(f"{random.choice(['heldFor', 'happenedWithin'])}({subject},{random.integers(1, 5)},T)")
        chosen = random.choice(conditions, random.integers(1, 3), replace=False)
        return ", ".join(
            [*("not " * (random.random() < 0.3) + condition for condition in chosen), "thing(X)", "time(T)"]
        )

    lines = [TEMPORAL_BACKGROUND]
    for name in fluents:
        subjects = [] if is_exclusive else [f"{name}(X)", *["f(X)", "f(_)", "steady(X)"] * (name == "g")]
        conditions = [f"holdsAt({subject},T)" for subject in subjects]
        for head in ("initiatedAt", "terminatedAt") * 2:
            weight = f"{random.uniform(0.1, 3):.3f} " * is_weighted
            lines.append(
                f"{weight}{head}({name}(X),T) :- {generate_body([s for s in subjects if '_' not in s], conditions)}."
            )
        lines += [f"{random.uniform(0.01, 1):.3f} inertia({name})."] * (is_weighted and not is_exclusive)
    lines += [f"{random.uniform(0.01, 2):.3f} exclusive(f,g)."] * is_exclusive
    lines.append(f"holdsAt(steady(X),T) :- {generate_body(['f(X)'], ['holdsAt(f(X),T)'])}.")
    lines += ["outputEvent(burst/1).", f"happensAt(burst(X),T) :- {generate_body(['steady(X)'])}."]
    if len(fluents) > 1:
        lines += ["multiValued(mode/2).", "initiatedAt(mode(X,eco),T) :- happensAt(tap(X),T)."]
        lines.append("initiatedAt(mode(X,fast),T) :- happensAt(burst(X),T).")
    return Source("\n".join(lines), f"theory {seed}")
