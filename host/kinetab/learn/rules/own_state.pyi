import numpy as np
from numpy.typing import NDArray

class OwnStateChain:
    """A semi-Markov chain over the points of one ground fluent. A path pays for each firing rule that it contradicts.

    A rule fires at a point if `fires[rule, point]` and the age of the state lies in `age_ranges[rule, state]`. No range
    distinguishes ages of `max_age` or more. Where `is_reset`, `reset_margins` replaces the result of the rules.
    """

    def __init__(
        self,
        fires: NDArray[np.uint8],
        rule_gains: NDArray[np.int64],
        rule_flags: NDArray[np.uint8],
        age_ranges: NDArray[np.int64],
        max_age: int,
        inertia: int,
        times: NDArray[np.int64],
        is_reset: NDArray[np.uint8],
        reset_margins: NDArray[np.int32],
    ) -> None: ...
    def compute_margins(self) -> NDArray[np.int32]:
        """Return the causal margins. The rules read the state that was reported, as they do on a board."""

    def decode_states(self) -> NDArray[np.bool_]: ...
    def compute_marginals(self, scale: float) -> NDArray[np.float64]:
        """Return the probability of holding at each point. `scale` converts the integer weights to log odds."""
