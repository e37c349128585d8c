"""The settings of the rule learners."""

import math
from dataclasses import dataclass
from typing import Literal, get_args

from kinetab.errors import KinetabError, Parameter

LearnerName = Literal["woled", "oled"]
TheoryStyle = Literal["auto", "triggers", "evidence", "exclusive"]

MAX_CONDITIONS = 4


@dataclass(frozen=True)
class Settings:
    method: LearnerName = "woled"
    style: TheoryStyle = "auto"
    max_literals: int | None = None  # per fluent, with heads; by default 100 for triggers and 30 for evidence
    max_conditions: int | None = None  # per rule; by default 4, and 3 for evidence
    new_rules: bool = True  # False learns only the weights of the rules given
    batch: int = 100  # time points
    delta: float = 0.01  # the probability that a Hoeffding test selects the wrong literal
    tie: float = 0.05  # a Hoeffding test takes the better literal once its bound is below this
    rate: float = 0.2  # the learning rate of AdaGrad
    sparsity: float = 0.01  # the strength of L1 regularisation
    favour: float = 0.3  # added to the bias of evidence rules: the best F1 needs a threshold below even odds
    min_precision: float = 0.6  # OLED prunes rules below it
    memory: int = 8192  # the maximum number of distinct rows in the count table
    seed: int = 0

    def __post_init__(self) -> None:
        for name, choices in (("method", get_args(LearnerName)), ("style", get_args(TheoryStyle))):
            if getattr(self, name) not in choices:
                raise KinetabError(
                    t"{Parameter(name)} must be one of {', '.join(choices)}, not {getattr(self, name)!r}"
                )
        limits = {
            "max_literals": (2, 1000),
            "max_conditions": (1, 16),
            "batch": (1, 100_000),
            "delta": (1e-300, 0.5),
            "tie": (0, 1),
            "rate": (0, 10),
            "sparsity": (0, 1000),
            "favour": (0, 10),
            "min_precision": (0, 1),
            "memory": (64, 1 << 20),
            "seed": (0, 2**63),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low <= value <= high:
                raise KinetabError(t"{Parameter(name)} must be between {low:g} and {high:g}, not {value}")

    def compute_hoeffding_bound(self, example_count: float) -> float:
        return math.sqrt(math.log(1 / self.delta) / (2 * example_count)) if example_count > 0 else math.inf
