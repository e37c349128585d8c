"""Reuse of an earlier model's layers and learned rules, so that editing one layer does not retrain the others.

A model's provenance stores a cache key for each trained layer and each learned label. It is a hash of everything that
training read and of the result, so a layer that was modified afterwards, as by `tune`, is not reused.
"""

import hashlib
from collections.abc import Mapping, Sequence
from copy import replace

from kinetab.contract import Sensor
from kinetab.layered.rule_syntax import LayerFluent, parse_fluents
from kinetab.model.layers import Layer
from kinetab.model.model import Model
from kinetab.rules.syntax.source import Source

CACHE_KEYS_SETTING = "cache_keys"
CACHE_KEY_DIGITS = 12


def compute_digest(*parts: object) -> str:
    """Hash values whose `repr` is complete and deterministic."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()


def _describe_result(result: Sequence[Layer] | LayerFluent) -> list[object]:
    if isinstance(result, LayerFluent):
        return list(result.format_theory())
    stages = [
        (stage.kind, stage.words.tobytes(), stage.data, stage.sensor) for layer in result for stage in layer.stages
    ]
    return [*stages, *(layer.labels for layer in result)]


def compute_cache_key(input_digest: str, result: Sequence[Layer] | LayerFluent) -> str:
    return compute_digest(input_digest, _describe_result(result))[:CACHE_KEY_DIGITS]


class PreviousModel:
    """Looks up results in an earlier model. `sensors` are those of the model that is being trained."""

    def __init__(self, model: Model, sensors: Sequence[Sensor]) -> None:
        stored = model.provenance.settings.get(CACHE_KEYS_SETTING) if model.provenance else None
        self.cache_keys = stored.split() if isinstance(stored, str) else []
        self.layers = {layer.name: layer for layer in model.layers}
        # An image omits unused sensors, so its sensor indices must be translated.
        indices = {sensor.name: index for index, sensor in enumerate(sensors)}
        self.sensor_indices = {index: indices.get(sensor.name) for index, sensor in enumerate(model.sensors)}

    def find_layers(self, names: Sequence[str], input_digest: str) -> list[Layer] | None:
        """Return the layers called `names` if they were trained from `input_digest`."""
        layers = [renumber_sensors(self.layers[name], self.sensor_indices) for name in names if name in self.layers]
        return layers if compute_cache_key(input_digest, layers) in self.cache_keys else None

    def find_fluent(self, layer_name: str, label: str, input_digest: str) -> LayerFluent | None:
        """Return the rules of `label` if they were learned from `input_digest`."""
        if not self.cache_keys or layer_name not in self.layers:
            return None
        lines = self.layers[layer_name].notes.get("rules", ())
        for fluent in parse_fluents(Source("\n".join(lines), "the earlier model"), [label]):
            if fluent.label == label and compute_cache_key(input_digest, fluent) in self.cache_keys:
                return fluent
        return None


def renumber_sensors(layer: Layer, new_indices: Mapping[int, int | None]) -> Layer:
    stages = (
        stage if stage.sensor is None else replace(stage, sensor=new_indices[stage.sensor]) for stage in layer.stages
    )
    return replace(layer, stages=tuple(stages))
