"""Every method learns synthetic sounds, and recognises them at another gain or sample rate."""

import numpy as np
import pytest

import kinetab
from kinetab.data.types import DataSet, Recording, Signal, Span

PITCHES = {"rising": (400, 1600), "falling": (1600, 400), "steady": (2500, 2500)}


def make_whistle_dataset(rate, seconds, count, seed, gain=1.0, pause=0.0):
    rng = np.random.default_rng(seed)
    parts, spans = [], []
    for index, label in enumerate(rng.permutation(list(PITCHES) * count).tolist()):
        frequencies = np.linspace(*PITCHES[label], int(rate * seconds)) * rng.uniform(0.95, 1.05)
        parts += [0.2 * np.sin(2 * np.pi * np.cumsum(frequencies) / rate), np.zeros(int(rate * pause))]
        spans.append(Span(index * (seconds + pause), index * (seconds + pause) + seconds, label))
    samples = np.concatenate(parts)
    samples = gain * (samples + 0.005 * rng.normal(size=len(samples)))
    signal = Signal("audio", ("audio",), ("",), rate, samples.astype(np.float32)[:, None])
    return DataSet((Recording("whistles", (signal,), tuple(spans)),))


@pytest.mark.parametrize("rate", [8000, 16000])
@pytest.mark.parametrize(("method", "settings"), [("dtw", {}), ("gesture-hmm", {"rounds": 8})])
def test_short_sounds_are_spotted_at_an_eighth_of_the_gain(method, settings, rate):
    model = kinetab.train(make_whistle_dataset(rate, 0.4, 8, 0, pause=0.5), method, **settings)
    [scores] = kinetab.evaluate(model, make_whistle_dataset(rate, 0.4, 6, 1, gain=1 / 8, pause=0.5)).values()
    assert model.sensors[0].rate == rate
    assert scores["f1"] > 0.9


@pytest.mark.parametrize("method", ["crf", "hmm"])
def test_long_sounds_are_classified_at_another_sample_rate(method):
    model = kinetab.train(make_whistle_dataset(16000, 4, 8, 0), method)
    [scores] = kinetab.evaluate(model, make_whistle_dataset(44100, 4, 3, 1)).values()
    assert scores["accuracy"] > 0.9
