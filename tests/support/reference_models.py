"""Small models that together use every stage kind."""

import numpy as np

import kinetab
from kinetab import DataSet, Recording, Signal, Span
from kinetab.layered.home import train_home
from kinetab.rules import Theory
from kinetab.rules.compiler.theory_compiler import compile_rules
from tests.support.hmmlearn_models import fit_hmmlearn_model
from tests.support.models import (
    get_activity_model,
    get_cached_model,
    get_counting_model,
    make_activity_dataset,
    make_activity_recording,
)
from tests.support.rules import generate_theory
from tools.bench.synthetic.chains import build_coupled_config, generate_coupled_recording


def _train_gesture_model(method):
    labels = ("rest", "sway", "rest", "shake") * 3
    return kinetab.train(
        DataSet((make_activity_recording(0, labels, 1), make_activity_recording(1, labels, 1))),
        method,
        background=["rest"],
        max_bytes=2000,
    )


def _train_on_two_tones(channel, rate, method, **options):
    rng = np.random.default_rng(0)
    time = np.arange(rate // 2) / rate
    parts = [
        0.3 + 0.1 * (1 + index % 2) * np.sin(time * rate * (0.3 + index % 2)) + rng.normal(0, 0.01, len(time))
        for index in range(12)
    ]
    signal = Signal(channel, (channel,), ("",), rate, np.abs(np.concatenate(parts), dtype=np.float32)[:, None])
    spans = tuple(Span(index / 2, (index + 1) / 2, "ab"[index % 2]) for index in range(12))
    return kinetab.train(DataSet((Recording("take", (signal,), spans),)), method, **options)


REFERENCE_MODEL_FACTORIES = {
    "crf": get_activity_model,
    "counts": get_counting_model,
    "hmm": lambda: kinetab.train(make_activity_dataset(), "hmm", max_bytes=2000),
    "dtw": lambda: _train_gesture_model("dtw"),
    "gesture-hmm": lambda: _train_gesture_model("gesture-hmm"),
    "words": lambda: _train_on_two_tones("audio", 8000, "dtw", max_bytes=4000),
    "light": lambda: _train_on_two_tones("light", 20, "crf", max_bytes=800),
    "symbols": lambda: kinetab.compile_hmm(fit_hmmlearn_model("discrete")[0], 10),
    "rules": lambda: compile_rules(Theory(generate_theory(3, ("f", "g"))), 3).model,
    "home": train_home,
    "coupled": lambda: kinetab.train_layers(
        DataSet((generate_coupled_recording(0, 400),)), build_coupled_config(True, max_bytes=900)
    ),
}


def get_reference_model(tmp_path_factory, name):
    return get_cached_model(tmp_path_factory, f"reference-{name}", REFERENCE_MODEL_FACTORIES[name])
