"""Trains a spotter by Baum-Welch: each label's HMM on that label's examples, and a mixture for the background."""

from dataclasses import replace

import numpy as np

from kinetab.learn.hmm.arrays import FloatArray
from kinetab.learn.hmm.emissions import Gaussians, concatenate_gaussians
from kinetab.learn.hmm.fitting import Recipe
from kinetab.learn.hmm.model import HMM
from kinetab.learn.hmm.network import compute_column_means
from kinetab.learn.hmm.spotter import BACKGROUND, GestureStream, SpotterTopology

ENTRY_COST_CANDIDATES = (3, 6, 12, 24, 48)
BACKGROUND_COMPONENT_FACTOR = 8  # the background state has this many times the components of another state
ROUND_COUNT = 10


def fit_mixtures(
    topology: SpotterTopology, stream: GestureStream, components: int, seed: int
) -> tuple[SpotterTopology, Gaussians]:
    """Return `topology` with fitted transition probabilities, and the emissions of all its states."""
    frames = np.where(np.isnan(stream.frames), compute_column_means(stream.frames), stream.frames).astype(np.float64)
    recipe = Recipe(components=components, rounds=ROUND_COUNT, must_finish=True, seed=seed)
    data_scale = recipe.compute_data_scale([frames])
    background = np.array_split(frames[stream.labels == BACKGROUND], 16)
    models = [replace(recipe, components=BACKGROUND_COMPONENT_FACTOR * components).fit(background, 1, data_scale)]
    self_loop_probabilities = []
    for label, state_count in enumerate(topology.state_counts):
        # Every state needs a frame, so the frames of a short example are repeated.
        clips = [frames[start:stop] for start, stop, _ in stream.spans[stream.spans[:, 2] == label]]
        examples = [clip.repeat(-(-state_count // len(clip)), axis=0) for clip in clips]
        models.append(recipe.fit(examples, state_count, data_scale))
        visits = np.bincount(np.concatenate([models[-1].viterbi(example)[1] for example in examples]))
        self_loop_probabilities.append(np.clip(1 - len(examples) / visits, 0.1, 0.999))
    emissions = concatenate_gaussians([model.emissions for model in models])
    candidates = [
        SpotterTopology(topology.state_counts, np.concatenate(self_loop_probabilities), np.exp(-cost))
        for cost in ENTRY_COST_CANDIDATES
    ]
    scores = HMM(topology.chain, emissions).compute_emission_scores(frames[-8192:])
    return max(candidates, key=lambda candidate: _count_correct_frames(candidate, scores, stream)), emissions


def _count_correct_frames(topology: SpotterTopology, scores: FloatArray, stream: GestureStream) -> int:
    """Return the number of frames at the end of `stream` to which the Viterbi path gives the correct label."""
    state_labels = np.r_[BACKGROUND, np.repeat(np.arange(len(topology.state_counts)), topology.state_counts)]
    return int((state_labels[topology.chain.viterbi(scores)[1]] == stream.labels[-len(scores) :]).sum())
