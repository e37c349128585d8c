"""The schema of `kinetab.toml`, and its reader. Every error names the key that caused it."""

import os
import tomllib
from collections.abc import Collection, Mapping, Sequence
from copy import replace
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from kinetab.errors import KinetabError, prefix_errors, require_known
from kinetab.rules.syntax.source import Source, read_source
from kinetab.training.durations import parse_duration
from kinetab.training.layer_config import Duration, LayerConfig, MethodLayerConfig, Names, Seed, to_tuple
from kinetab.training.registry import DEFAULT_METHOD, get_method
from kinetab.validation import Schema, validate_table

RULES_METHOD = "rules"
COUPLED_METHOD = "crf"
MAX_LAYERS = 32


def _parse_gap(value: Any) -> Fraction:
    return Fraction(0) if value == 0 else parse_duration(value)


class _TopLevelTable(Schema):
    layers: Mapping[str, Any] = {}
    sensors: Mapping[str, Any] = {}
    step: Duration | None = None
    seed: Seed = 0


class SensorConfig(Schema):
    """A table `[sensors.NAME]`."""

    name: str
    channels: Names = ()  # names, or patterns such as "acc_*"
    kind: Literal["motion", "audio", "light", "values"] | None = None
    rate: float | None = Field(None, ge=1e-6, le=16_000)


class RulesLayerConfig(LayerConfig):
    """A table `[layers.NAME]` whose method is `rules`."""

    rules: Annotated[tuple[str, ...], BeforeValidator(to_tuple)] | None = None  # one text, or a list of lines
    rules_file: str | None = None
    source: Source | None = None  # not a key: the reader sets it from `rules` or `rules_file`
    instantaneous_labels: Names = ()  # not a key: the heads of `happensAt` rules, set with the labels
    conditions: Mapping[str, str] = {}
    max_gap: Annotated[Fraction, PlainValidator(_parse_gap), PlainSerializer(float)] = Fraction(0)
    # The remaining keys affect only learned rules.
    layers: Names | None = None  # None selects every lower layer
    durations: Annotated[tuple[Duration, ...], BeforeValidator(to_tuple)] | None = None
    folds: int = Field(3, ge=2, le=20)
    max_literals: int = Field(12, ge=2, le=1000)
    max_conditions: int = Field(3, ge=1, le=16)
    style: Literal["auto", "triggers", "evidence"] = "auto"

    @property
    def kind(self) -> str:
        return RULES_METHOD

    def is_instantaneous(self, label: str) -> bool:
        return label in self.instantaneous_labels


@dataclass(frozen=True)
class ModelConfig:
    """A validated configuration."""

    name: str  # the file's name, for messages
    # In the order of execution: rules layers come last, and a layer whose `coupled_with` is set precedes its partner.
    layers: tuple[LayerConfig, ...]
    sensors: tuple[SensorConfig, ...] = ()
    step: Fraction | None = None
    seed: int = 0
    directory: Path = Path()  # the base of relative paths
    labels_resolved: bool = False  # True once the label files have been read and every layer lists its labels

    @property
    def method_layers(self) -> list[MethodLayerConfig]:
        return [layer for layer in self.layers if isinstance(layer, MethodLayerConfig)]

    @property
    def method_layer_groups(self) -> list[tuple[MethodLayerConfig, ...]]:
        """The method layers that are trained together: a single layer, or a coupled pair."""
        layers = iter(self.method_layers)
        return [(layer, next(layers)) if layer.coupled_with else (layer,) for layer in layers]

    @property
    def rules_layers(self) -> list[RulesLayerConfig]:
        return [layer for layer in self.layers if isinstance(layer, RulesLayerConfig)]

    def describe_settings(self) -> dict[str, Any]:
        """Return the keys that differ from their defaults, for the model's provenance."""
        sensors = {sensor.name: sensor.model_dump(exclude_defaults=True, exclude={"name"}) for sensor in self.sensors}
        layers = {layer.name: layer.describe_settings() for layer in self.layers}
        settings = {"layers": layers, "sensors": sensors, "step": self.step and float(self.step), "seed": self.seed}
        return {key: value for key, value in settings.items() if value}


type ConfigLike = ModelConfig | Mapping[str, Any] | str | os.PathLike[str]


def _get_keys(schema: type[Schema]) -> set[str]:
    """Return the fields of `schema` that a user may write. The reader sets the others."""
    return schema.model_fields.keys() - {"name", "settings", "source", "instantaneous_labels"}


def _require_known_keys(table: Mapping[str, Any], table_key: str, known_keys: Collection[str]) -> None:
    with prefix_errors(table_key):
        for key in table:
            require_known("key", str(key), known_keys)


def _require_table(value: Any, section: str, name: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise KinetabError(f"{section}.{name}: must be a table; put its keys under a line such as [{section}.NAME]")
    return value


def _parse_sensor(name: str, value: Any) -> SensorConfig:
    table, table_key = _require_table(value, "sensors", name), f"sensors.{name}"
    _require_known_keys(table, table_key, _get_keys(SensorConfig))
    return validate_table(SensorConfig, {**table, "name": name}, table_key)


def _parse_rules_layer(name: str, table: Mapping[str, Any], directory: Path) -> RulesLayerConfig:
    table_key = f"layers.{name}"
    _require_known_keys(table, table_key, _get_keys(RulesLayerConfig))
    layer = validate_table(RulesLayerConfig, {**table, "name": name, "method": RULES_METHOD}, table_key)
    if layer.rules is not None and layer.rules_file is not None:
        raise KinetabError(f"{table_key}: set rules or rules_file, not both")
    if layer.rules is not None:
        return replace(layer, source=Source("\n".join(layer.rules), f"{table_key}.rules"))
    if layer.rules_file is not None:
        with prefix_errors(f"{table_key}.rules_file"):
            return replace(layer, source=read_source(directory / layer.rules_file))
    return layer


def _parse_method_layer(name: str, table: Mapping[str, Any], method: str, directory: Path) -> MethodLayerConfig:
    """The table holds both the layer's keys and the settings of its method."""
    table_key = f"layers.{name}"
    with prefix_errors(f"{table_key}.method"):
        settings_type = get_method(method, other_names=[RULES_METHOD]).settings_type
    layer_keys = _get_keys(MethodLayerConfig)
    _require_known_keys(table, table_key, layer_keys | settings_type.model_fields.keys())
    settings = validate_table(settings_type, {key: table[key] for key in table if key not in layer_keys}, table_key)
    settings = settings.model_copy(update={key: directory / path for key, path in settings.paths.items()})
    fields = {key: table[key] for key in table if key in layer_keys}
    layer = validate_table(
        MethodLayerConfig, fields | {"name": name, "method": method, "settings": settings}, table_key
    )
    if layer.sensors == ():
        raise KinetabError(f"{table_key}.sensors: name at least one sensor, or omit the key to use all of them")
    return layer


def _parse_layer(name: str, value: Any, directory: Path) -> LayerConfig:
    table = _require_table(value, "layers", name)
    has_rules = "rules" in table or "rules_file" in table
    method = str(table.get("method", RULES_METHOD if has_rules else DEFAULT_METHOD))
    if method == RULES_METHOD:
        return _parse_rules_layer(name, table, directory)
    return _parse_method_layer(name, table, method, directory)


def _find_partners(layers: Sequence[LayerConfig]) -> dict[str, str]:
    """Map the name of each coupled layer to its partner's. Either layer may name the other, or both may."""
    methods = {layer.name: layer.method for layer in layers}
    partners: dict[str, str] = {}
    for layer in layers:
        if not isinstance(layer, MethodLayerConfig) or layer.coupled_with is None:
            continue
        with prefix_errors(f"{layer.key}.coupled_with"):
            require_known("other layer", layer.coupled_with, methods.keys() - {layer.name})
            for name, partner in ((layer.name, layer.coupled_with), (layer.coupled_with, layer.name)):
                if methods[name] != COUPLED_METHOD:
                    raise KinetabError(f"only {COUPLED_METHOD} layers can be coupled, and {name} is {methods[name]}")
                if partners.setdefault(name, partner) != partner:
                    raise KinetabError(f"{name} is already coupled with {partners[name]}; a layer has one partner")
    return partners


def _order_layers(layers: Sequence[LayerConfig]) -> tuple[LayerConfig, ...]:
    """Move rules layers to the end and coupled layers next to each other. Only a pair's first keeps `coupled_with`."""
    layers_by_name, partners = {layer.name: layer for layer in layers}, _find_partners(layers)
    ordered: dict[str, LayerConfig] = {}
    for layer in sorted(layers, key=lambda layer: layer.method == RULES_METHOD):
        if layer.name not in partners:
            ordered[layer.name] = layer
        elif layer.name not in ordered:
            partner = partners[layer.name]
            ordered[layer.name] = layer.model_copy(update={"coupled_with": partner})
            ordered[partner] = layers_by_name[partner].model_copy(update={"coupled_with": None})
    return tuple(ordered.values())


def _parse_document(document: Mapping[str, Any], name: str, directory: Path) -> ModelConfig:
    _require_known_keys(document, "the top level", _get_keys(_TopLevelTable))
    top_level = validate_table(_TopLevelTable, document, "")
    if not 0 < len(top_level.layers) <= MAX_LAYERS:
        raise KinetabError(f"layers: describe 1 to {MAX_LAYERS} layers, each under a line such as [layers.activity]")
    layers = _order_layers([_parse_layer(key, table, directory) for key, table in top_level.layers.items()])
    for index, layer in enumerate(layers):
        if isinstance(layer, RulesLayerConfig):
            with prefix_errors(f"{layer.key}.layers"):
                for lower_name in layer.layers or ():
                    require_known("lower layer", lower_name, [lower.name for lower in layers[:index]])
    sensors = tuple(_parse_sensor(key, table) for key, table in top_level.sensors.items())
    return ModelConfig(name, layers, sensors, top_level.step, top_level.seed, directory)


def read_config(config: ConfigLike) -> ModelConfig:
    """Read and validate a TOML file, or a mapping with the same keys."""
    if isinstance(config, ModelConfig):
        return config
    if isinstance(config, Mapping):
        with prefix_errors("the configuration"):
            return _parse_document(config, "the configuration", Path())
    text = read_source(config).text
    with prefix_errors(str(config)):
        try:
            document = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise KinetabError(f"this is not valid TOML: {error}") from None
        return _parse_document(document, str(config), Path(config).parent)
