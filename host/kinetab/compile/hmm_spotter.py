"""Compiles the topology of a gesture HMM to the table of the `spotter` stage."""

import numpy as np

from kinetab.learn.hmm.spotter import SpotterTopology
from kinetab.model.layers import Stage, pack_words
from kinetab_runtime.kernels.gaussians import COUNTS_PER_NAT
from kinetab_runtime.layout import MAX_SCORE

HALF_SCORE_MARGIN = 20  # the margin, in nats, that gives a score of 0.5


def build_spotter_stage(
    topology: SpotterTopology,
    emit_margin: float,
    max_wait_frames: int,
    can_reject_clip: bool,
    min_score: float = 0,
    bias: float = 0,
) -> Stage:
    """A gesture is reported at a margin of `emit_margin` nats, which decays to zero over `max_wait_frames`.

    `bias` is subtracted from the cost of every gesture.
    """
    margin = round(emit_margin * COUNTS_PER_NAT) if max_wait_frames else 0
    costs = np.column_stack(topology.compute_costs())
    costs[topology.first_states, 0] -= bias
    margin_decay = -(-margin // max(max_wait_frames, 1))
    return Stage(
        "spotter",
        pack_words(
            margin,
            margin_decay,
            HALF_SCORE_MARGIN * COUNTS_PER_NAT,
            can_reject_clip,
            round(min_score * MAX_SCORE),
            True,  # USE_EVIDENCE
            topology.state_counts,
            np.rint(costs * COUNTS_PER_NAT),
        ),
    )
