"""Baum-Welch against hmmlearn: the same initial model, sequences and rounds, on one thread.

Also the accuracy of `--method hmm` on three accelerometer data sets.
"""

import copy
from functools import partial
from typing import Any

import numpy as np
from hmmlearn.hmm import GMMHMM, GaussianHMM
from threadpoolctl import threadpool_limits

import kinetab
from kinetab.learn.hmm import HMM, Gaussians, Recipe, baum_welch
from kinetab.learn.hmm.arrays import FloatArray
from tools.bench import Figures
from tools.bench.gestures import load_accelerometer_data
from tools.bench.timing import measure_cpu_time

ROUND_COUNT = 10
STATE_COUNT = 8


def measure() -> Figures:
    clips, recordings = _load_span_sequences("magic_wand"), _load_span_sequences("hapt")
    cases = {
        "speedup": (clips, Recipe("left-right", rounds=0)),
        "speedup_full_covariance": (clips, Recipe("left-right", "full", rounds=0)),
        "speedup_mixtures": (clips[:150], Recipe("left-right", components=3, rounds=0)),
        "speedup_ergodic_long": (recordings[:150], Recipe("ergodic", rounds=0)),
    }
    figures: Figures = {}
    with threadpool_limits(1):
        for name, (sequences, recipe) in cases.items():
            initial = recipe.fit(sequences, STATE_COUNT)
            seconds, (_, history) = measure_cpu_time(partial(baum_welch, initial, sequences, ROUND_COUNT, -np.inf))
            peers = [_create_hmmlearn_model(initial, implementation) for implementation in ("scaling", "log")]
            peer_seconds, peer_history = min(
                measure_cpu_time(partial(_fit_hmmlearn_model, peer, sequences)) for peer in peers
            )
            figures[name] = peer_seconds / seconds
            if name == "speedup":
                figures |= {"seconds": seconds, "hmmlearn_seconds": peer_seconds, "frames": sum(map(len, sequences))}
                figures["log_likelihood_difference"] = abs(history[-1] / peer_history[-1] - 1)
    return figures | _measure_state_accuracy()


def _measure_state_accuracy() -> Figures:
    figures: Figures = {}
    for name in ("hapt", "shoulder_watch", "wisdm_watch"):
        model = kinetab.train(load_accelerometer_data(f"{name}/train"), "hmm")
        scores = kinetab.evaluate(model, load_accelerometer_data(f"{name}/test"), clips=False)["states"]
        figures |= {f"{name}_{score}": scores[score] for score in ("accuracy", "macro_f1")}
        figures[f"{name}_bytes"] = len(model.data)
    return figures


def _load_span_sequences(name: str) -> list[FloatArray]:
    """Return the accelerometer samples in each labelled span."""
    sequences = []
    for recording in load_accelerometer_data(f"{name}/train").recordings:
        (signal,) = recording.signals
        for span in recording.spans:
            first, last = (round((time - signal.start) * signal.rate) for time in (span.start, span.end))
            sequences.append(signal.values[first:last].astype(np.float64))
    return sequences


def _create_hmmlearn_model(initial: HMM, implementation: str) -> Any:
    emissions = initial.emissions
    assert isinstance(emissions, Gaussians)
    options = {"n_iter": ROUND_COUNT, "tol": -np.inf, "init_params": "", "implementation": implementation}
    options["covariance_type"] = "full" if emissions.full else "diag"
    if emissions.components > 1:
        peer = GMMHMM(STATE_COUNT, emissions.components, **options)
        peer.weights_, peer.means_, peer.covars_ = emissions.weights, emissions.means, emissions.covariances
    else:
        peer = GaussianHMM(STATE_COUNT, covars_prior=0, **options)
        peer.means_, peer.covars_ = emissions.means[:, 0], emissions.covariances[:, 0]
    peer.startprob_, peer.transmat_ = initial.chain.start, initial.chain.transitions
    return peer


def _fit_hmmlearn_model(peer: Any, sequences: list[FloatArray]) -> list[float]:
    fitted = copy.deepcopy(peer).fit(np.concatenate(sequences), [len(sequence) for sequence in sequences])
    return list(fitted.monitor_.history)
