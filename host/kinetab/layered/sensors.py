"""The sensors of a layered model, and a step in which each of them delivers an integer number of samples."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction

from kinetab.contract import Sensor
from kinetab.data.types import DataSet
from kinetab.errors import KinetabError, prefix_errors, require_known
from kinetab.frontend.audio import FFT_SIZES
from kinetab.layered.config import ModelConfig, SensorConfig
from kinetab.model.timing import MAX_STEP_SECONDS, compute_min_period, select_frame_period
from kinetab.training.sensor_scaling import fit_sensor, fit_sensors
from kinetab.training.trainer import select_scaling_recordings
from kinetab_runtime.kernels.values import MAX_HOP

LOW_LATENCY_STEP_SECONDS = 0.2  # limits the delay of gestures and the size of an audio block
MIN_STEPS_PER_DELAY = 3


def _match_channels(pattern: str, channel_names: Sequence[str]) -> list[str]:
    matches = [pattern] if pattern in channel_names else [name for name in channel_names if fnmatchcase(name, pattern)]
    if not matches:
        require_known("channel", pattern, channel_names)
    return matches


def _fit_declared_sensor(dataset: DataSet, config: SensorConfig, detected_sensors: Sequence[Sensor]) -> Sensor:
    sensors_by_channel = {channel.name: sensor for sensor in detected_sensors for channel in sensor.channels}
    if config.channels:
        matches = (_match_channels(pattern, list(sensors_by_channel)) for pattern in config.channels)
        channel_names = list(dict.fromkeys(name for names in matches for name in names))
    else:
        require_known("sensor", config.name, [sensor.name for sensor in detected_sensors])
        channel_names = [name for name, sensor in sensors_by_channel.items() if sensor.name == config.name]
    kinds = {sensors_by_channel[name].kind for name in channel_names}
    if not config.kind and len(kinds) > 1:
        raise KinetabError(f"its channels are {' and '.join(sorted(kinds))}; declare one sensor for each, or set kind")
    sensor = fit_sensor(dataset, config.name, config.kind or kinds.pop(), channel_names)
    if config.rate:
        sensor = replace(sensor, rate=Fraction(config.rate).limit_denominator(1_000_000))
    if sensor.kind == "audio" and (sensor.rate not in FFT_SIZES or len(channel_names) > 1):
        raise KinetabError(f"an audio sensor must have one channel and a rate of {' or '.join(map(str, FFT_SIZES))}")
    return sensor


def _fit_all_sensors(dataset: DataSet, config: ModelConfig) -> list[Sensor]:
    """Return the declared sensors, then the detected ones that share no channel and no name with them."""
    detected_sensors, declared_sensors = fit_sensors(dataset), []
    owners: dict[str, str] = {}  # channel name -> name of the declared sensor
    for sensor_config in config.sensors:
        with prefix_errors(f"sensors.{sensor_config.name}"):
            sensor = _fit_declared_sensor(dataset, sensor_config, detected_sensors)
            for channel in sensor.channels:
                if (owner := owners.setdefault(channel.name, sensor.name)) != sensor.name:
                    raise KinetabError(f"channel {channel.name} is already in {owner}; a layer can read both sensors")
        declared_sensors.append(sensor)
    return declared_sensors + [
        sensor
        for sensor in detected_sensors
        if sensor.name not in owners.values() and not any(channel.name in owners for channel in sensor.channels)
    ]


def _select_step(sensors: Sequence[Sensor], config: ModelConfig) -> Fraction:
    """Return a step that preserves the rates of motion and audio sensors where possible."""
    needs_low_latency = any(sensor.kind == "audio" for sensor in sensors) or any(
        layer.kind == "gestures" for layer in config.layers
    )
    delay_limits = [float(layer.max_delay) / MIN_STEPS_PER_DELAY for layer in config.method_layers if layer.max_delay]
    requested_seconds = min([LOW_LATENCY_STEP_SECONDS if needs_low_latency else float(MAX_STEP_SECONDS), *delay_limits])
    fastest_sensor, *slower_sensors = sorted(sensors, key=lambda sensor: -sensor.rate)
    preserved_sensors = [fastest_sensor]
    for sensor in slower_sensors:
        max_period = MAX_STEP_SECONDS if sensor.kind == "motion" else requested_seconds
        if compute_min_period([*preserved_sensors, sensor]) <= max_period:
            preserved_sensors.append(sensor)
    return select_frame_period(preserved_sensors, requested_seconds)


def plan_sensors(dataset: DataSet, config: ModelConfig) -> tuple[tuple[Sensor, ...], Fraction]:
    """Return the sensors and the step. A rate is rounded up to an integer number of samples per step."""
    if not config.rules_layers:  # rules also read unlabelled recordings, where their labels do not hold
        dataset = select_scaling_recordings(dataset, {label for layer in config.layers for label in layer.labels})
    sensors = _fit_all_sensors(dataset, config)
    for layer in config.layers:
        with prefix_errors(f"{layer.key}.sensors"):
            for name in layer.sensors or ():
                require_known("sensor", name, [sensor.name for sensor in sensors])
    if all(layer.sensors is not None for layer in config.layers):
        used_names = {name for layer in config.layers for name in layer.sensors or ()}
        sensors = [sensor for sensor in sensors if sensor.name in used_names] or sensors[:1]
    step = config.step or _select_step(sensors, config)
    for sensor in sensors:
        samples_per_step = sensor.rate * step
        if samples_per_step > MAX_HOP or (sensor.kind == "audio" and not samples_per_step.is_integer()):
            raise KinetabError(
                f"step: {float(step):g} s is {float(samples_per_step):g} samples of {sensor.name}; "
                f"it must be an integer number of samples, at most {MAX_HOP}"
            )
    return tuple(replace(sensor, rate=math.ceil(sensor.rate * step) / step) for sensor in sensors), step
