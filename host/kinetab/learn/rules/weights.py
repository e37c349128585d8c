"""The weights of a changing set of rules, learned by AdaGrad from the mistakes of MAP inference."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from kinetab.learn.rules import chain
from kinetab.learn.rules.buffer import Segment
from kinetab.learn.rules.clauses import (
    CAN_END,
    CAN_START,
    MAX_WEIGHT,
    WEIGHT_SCALE,
    Body,
    Clause,
    ClauseSet,
    compute_firings,
)
from kinetab.learn.rules.settings import Settings

PRIOR, SHIFT, SQUARED_GRADIENTS, SHIFT_SUM, BATCHES = chain.WEIGHT_COLUMNS

type RuleKey = tuple[bool, Body]  # whether the rule initiates, and its body


@dataclass
class RuleWeights:
    """A weight is a prior, which theory revision sets, plus a shift, which AdaGrad learns under L1 regularisation."""

    rules: list[RuleKey] = field(default_factory=list)
    table: NDArray[np.float64] = field(default_factory=lambda: np.zeros((0, 5)))  # a termination's gain is negative
    inertia: float = 0.0
    holding: bool = False

    def set_rules(self, priors: Mapping[RuleKey, float]) -> None:
        """Replace the rules. A rule that remains keeps its AdaGrad state."""
        previous = dict(zip(self.rules, self.table, strict=True))
        self.rules = list(priors)
        self.table = np.array([previous.get(key, np.zeros(5)) for key in priors]).reshape(-1, 5)
        self.table[:, PRIOR] = [weight if initiates else -weight for (initiates, _), weight in priors.items()]

    def update_on_segment(self, segment: Segment, settings: Settings) -> NDArray[np.bool_]:
        self.holding &= segment.continues
        return self.update(compute_firings(segment.rows, [body for _, body in self.rules]), segment.after, settings)

    def update(self, fires: NDArray[np.bool_], annotation: NDArray[np.bool_], settings: Settings) -> NDArray[np.bool_]:
        """Infer and update the weights batch by batch. Return the state inferred after each column of `fires`."""
        flags = np.array([CAN_START if initiates else CAN_END for initiates, _ in self.rules], np.uint8)
        inertia = round(self.inertia * WEIGHT_SCALE)
        inferred = chain.update_weights(
            fires.view(np.uint8),
            annotation.view(np.uint8),
            flags,
            self.table,
            self.holding,
            inertia,
            settings.batch,
            settings.rate,
            settings.sparsity,
        )
        self.holding = bool(inferred[-1])
        return inferred

    def average_weights(self) -> ClauseSet:
        """Return the rules with their mean weights over all batches, which depend less on the order of the stream."""
        gains = self.table[:, PRIOR] + self.table[:, SHIFT_SUM] / np.maximum(self.table[:, BATCHES], 1)
        pairs = zip(self.rules, np.clip(gains, -MAX_WEIGHT, MAX_WEIGHT).round(3).tolist(), strict=True)
        return ClauseSet(
            tuple(Clause(initiates, body, gain if initiates else -gain) for (initiates, body), gain in pairs),
            self.inertia,
        )
