"""Speech, sounds and light: scores of compiled images on the test sets, and their cost on the emulated board."""

from collections.abc import Sequence
from copy import replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

import kinetab
from kinetab.data.conform import conform_recording
from kinetab.data.types import DataSet, Recording
from kinetab.frontend import audio
from kinetab.model.model import Model
from kinetab.streaming.blocks import assemble_blocks
from kinetab_runtime.kernels.fft import MAX_INPUT_SUM
from tools.bench import DATA, Figures
from tools.bench.fft.instructions import count_emlearn_fft_instructions, count_fft_instructions
from tools.board.cost import measure_cost

MIXED_SNR_DB = 10


def _train_and_score(
    name: str, method: str, max_bytes: int | None, **read_options: Any
) -> tuple[Model, DataSet, dict[str, Any]]:
    """Return a model, its test set and its scores on that set."""
    train, test = (kinetab.load_dataset(DATA / name / part, **read_options) for part in ("train", "test"))
    model = kinetab.train(train, method, max_bytes=max_bytes)
    [scores] = kinetab.evaluate(model, test).values()
    return model, test, scores


def _measure_board_cost(name: str, model: Model, test: DataSet) -> Figures:
    blocks = next(assemble_blocks(model, conform_recording(test.recordings[0], model.sensors)))
    assert not isinstance(blocks, int), "a recording begins with samples, not a gap"
    cost = measure_cost(model, blocks)
    return {
        f"{name}_image_bytes": len(model.data),
        f"{name}_heap_bytes": cost.heap_bytes,
        f"{name}_instructions_per_second": round(cost.mean_sample_instructions * float(model.sensors[0].rate)),
        f"{name}_mean_block_instructions": round(cost.mean_step_instructions),
        f"{name}_worst_block_instructions": cost.max_step_instructions,
    }


def _measure_fft(model: Model, test: DataSet) -> Figures:
    speech = conform_recording(test.recordings[0], model.sensors)[0][1024:1280, 0].astype(np.int64)
    speech = speech * MAX_INPUT_SUM // (2 * np.abs(speech).sum())
    instructions = count_fft_instructions(audio.cepstra(0, model.sensors[0], Fraction(1, 50)).stage, speech)
    peer_instructions = count_emlearn_fft_instructions(speech)
    return {
        "fft_instructions": instructions,
        "emlearn_fft_instructions": peer_instructions,
        "fft_speedup": peer_instructions / instructions,
    }


def _measure_digits() -> Figures:
    model, test, scores = _train_and_score("fsdd", "gesture-hmm", 32_000)
    cost = _measure_board_cost("fsdd", model, test)
    figures = {"fsdd_accuracy": scores["clip_accuracy"], "fsdd_stream_f1": scores["f1"]}
    return (
        figures
        | {"instructions_per_second": cost.pop("fsdd_instructions_per_second")}
        | cost
        | _measure_fft(model, test)
    )


def _measure_sounds() -> Figures:
    model, test, scores = _train_and_score("esc10", "crf", 16_000)
    figures = {"esc10_accuracy": scores["clip_accuracy"], "esc10_stream_accuracy": scores["accuracy"]}
    return figures | _measure_board_cost("esc10", model, test)


def _measure_occupancy() -> Figures:
    model, _, scores = _train_and_score("occupancy", "crf", None, channels=["light"])
    return {"occupancy_accuracy": scores["accuracy"], "occupancy_image_bytes": len(model.data)}


def _mix_sound(recording: Recording, sound: NDArray[np.float32], rng: np.random.Generator) -> Recording:
    """Add a random excerpt of `sound`, with a power MIXED_SNR_DB below that of the whole recording."""
    (signal,) = recording.signals
    excerpt = sound[rng.integers(len(sound) - len(signal.values)) :][: len(signal.values)]
    gain = signal.values.std() / max(float(excerpt.std()), 1e-6) * 10 ** (-MIXED_SNR_DB / 20)
    return replace(recording, signals=(replace(signal, values=np.asarray(signal.values + gain * excerpt, np.float32)),))


def _measure_wake_word(seeds: Sequence[int] = range(3)) -> Figures:
    """The sounds that are mixed in are the test set's other speech, and those of `esc10/test`."""
    train, test = (kinetab.load_dataset(DATA / "wake_word" / part) for part in ("train", "test"))
    sources = {
        "speech": [recording for recording in test.recordings if not recording.spans],
        "sounds": kinetab.load_dataset(DATA / "esc10" / "test", rate=16_000).recordings,
    }
    rng, mixed = np.random.default_rng(0), {}
    for name, recordings in sources.items():
        sound = np.concatenate([recording.signals[0].values for recording in recordings])
        mixed[name] = DataSet(tuple(_mix_sound(word, sound, rng) for word in test.recordings if word.spans))
    runs = []
    for seed in seeds:
        model = kinetab.train(train, "gesture-hmm", max_bytes=32_000, seed=seed)
        scores = kinetab.evaluate(model, test, clips=False)["gestures"]
        run = {name: scores[name] for name in ("recall", "false_alarms_per_hour")} | {"bytes": len(model.data)}
        for name, dataset in mixed.items():
            run[f"recall_with_{name}"] = kinetab.evaluate(model, dataset, clips=False)["gestures"]["recall"]
        runs.append(run)
    return {f"wake_word_{name}": float(np.mean([run[name] for run in runs])) for name in runs[0]}


def measure() -> Figures:
    return _measure_wake_word() | _measure_digits() | _measure_sounds() | _measure_occupancy()
