"""SYNTHETIC recordings of a pendant worn at home. No public recording has raw motion, sound and light together."""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kinetab.data.types import Recording, Signal, Span

MOTION_RATE, AUDIO_RATE, LIGHT_RATE = 50, 8000, 10
SECONDS_TO_FALL_ASLEEP = 10
SECONDS_TO_ALARM = 10
TILT_DEGREES = {"walking": 0, "sitting": 25, "lying": 90}
type Floats = NDArray[np.float64]


class Scene(NamedTuple):
    action: str  # a posture, or a transition between postures
    seconds: int
    dark: bool = False
    voices: bool = False


def _generate_scenes(rng: np.random.Generator) -> Iterator[Scene]:
    """Yield, in random order, one sleep, one fall without recovery, and hard negatives for both."""

    def create_lying_episode(entry_action: str, seconds: int, dark: bool = False, voices: bool = False) -> list[Scene]:
        return [
            Scene(entry_action, 2, dark, voices),
            Scene("lying", seconds + int(rng.integers(3)), dark, voices),
            Scene("get_up", 2, dark, voices),
        ]

    episodes = [
        create_lying_episode("lie_down", 40, dark=True),  # sleep
        create_lying_episode("lie_down", 18),  # reading
        create_lying_episode("lie_down", 18, dark=True, voices=True),  # listening to the radio
        [Scene("sitting", 18, dark=True)],
        [Scene("sitting", 12, voices=True)],
        create_lying_episode("fall", 20),
        create_lying_episode("fall", 2),  # an immediate recovery
        create_lying_episode("fall", 2, voices=True),
    ]
    for index in rng.permutation(len(episodes)):
        yield Scene("walking", int(rng.integers(8, 11)), voices=bool(rng.random() < 0.3))
        yield from episodes[index]
    yield Scene("walking", 8)


def _generate_motion(scene: Scene, tilt_error: float, rng: np.random.Generator) -> Floats:
    time = np.arange(scene.seconds * MOTION_RATE) / MOTION_RATE
    force = np.ones(len(time))
    if scene.action in TILT_DEGREES:
        tilt = TILT_DEGREES[scene.action] + 2 * np.sin(time * rng.uniform(0.2, 0.6))
    elif scene.action == "fall":
        impact_time = rng.uniform(0.9, 1.1)
        tilt = np.interp(time, [impact_time - 0.5, impact_time], [0, 90])
        force += rng.uniform(2, 3) * np.exp(-(((time - impact_time) / 0.07) ** 2))
        force -= 0.8 * np.exp(-(((time - impact_time + 0.3) / 0.15) ** 2))
    else:
        tilt = 90 * (time if scene.action == "lie_down" else time[::-1]) / scene.seconds
        force += 0.15 * np.sin(2 * np.pi * time / scene.seconds)
    sway = np.zeros(len(time))
    if scene.action == "walking":
        stride_phase = 2 * np.pi * rng.uniform(1.6, 2.1) * time
        force, sway = force + rng.uniform(0.2, 0.35) * np.sin(stride_phase), 0.12 * np.sin(stride_phase / 2)
    angle = np.radians(tilt + tilt_error)
    axes = np.column_stack([force * np.sin(angle), sway, force * np.cos(angle)])
    return np.asarray(axes + rng.normal(0, 0.01, axes.shape))


def _generate_audio(scene: Scene, noise_level: float, rng: np.random.Generator) -> NDArray[np.float32]:
    samples = rng.standard_normal(scene.seconds * AUDIO_RATE, np.float32) * np.float32(noise_level)
    if scene.voices:  # a sawtooth with vibrato, amplitude-modulated at a syllable rate
        time = np.arange(len(samples)) / AUDIO_RATE
        cycles = rng.uniform(110, 220) * time + 4 * np.sin(2 * np.pi * 0.7 * time)
        samples += (
            rng.uniform(0.05, 0.2) * (cycles % 1 - 0.5) * np.abs(np.sin(2 * np.pi * rng.uniform(1.5, 2.5) * time))
        )
    return samples[:, None]


def _generate_light(scene: Scene, rng: np.random.Generator) -> Floats:
    lux = rng.uniform(0.5, 3) if scene.dark else rng.uniform(80, 400)
    return lux * rng.lognormal(0, 0.05, (scene.seconds * LIGHT_RATE, 1))


def _generate_spans(scenes: list[Scene]) -> Iterator[Span]:
    edges = np.cumsum([0, *(scene.seconds for scene in scenes)]).tolist()
    for previous, scene, start, end in zip([scenes[0], *scenes], scenes, edges, edges[1:], strict=False):
        yield Span(start, end, scene.action)
        if scene.action == "lying" and previous.action == "fall" and scene.seconds > SECONDS_TO_ALARM:
            yield Span(start + SECONDS_TO_ALARM, end + 2, "fallen")
        if scene.action == "lying" and scene.dark and not scene.voices:
            yield Span(start + SECONDS_TO_FALL_ASLEEP, end, "asleep")
    for voices, group in groupby(range(len(scenes)), lambda index: scenes[index].voices):
        indices = list(group)
        yield Span(edges[indices[0]], edges[indices[-1] + 1], "voices" if voices else "quiet")


def generate_home_recording(subject: int) -> Recording:
    """Return about four minutes, labelled for every layer. `subject` seeds the order of events, gait and noise."""
    rng = np.random.default_rng(subject)
    scenes = list(_generate_scenes(rng))
    tilt_error, noise_level = rng.uniform(-6, 6), rng.uniform(0.001, 0.003)
    sensors = (
        (
            "motion",
            ("ax", "ay", "az"),
            "g",
            MOTION_RATE,
            [_generate_motion(scene, tilt_error, rng) for scene in scenes],
        ),
        ("audio", ("audio",), "", AUDIO_RATE, [_generate_audio(scene, noise_level, rng) for scene in scenes]),
        ("light", ("light",), "lx", LIGHT_RATE, [_generate_light(scene, rng) for scene in scenes]),
    )
    signals = tuple(
        Signal(name, channels, (unit,) * len(channels), rate, np.concatenate(chunks, dtype=np.float32))
        for name, channels, unit, rate, chunks in sensors
    )
    spans = tuple(sorted(_generate_spans(scenes), key=lambda span: span.start))
    return Recording(f"synthetic{subject}", signals, spans, f"person{subject}")
