"""Name resolution for a rules layer: which label or threshold an operand refers to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kinetab.errors import KinetabError, prefix_errors, require_known
from kinetab.layered.config import RulesLayerConfig
from kinetab.layered.rule_features import FeatureThreshold, RuleFeatureSet
from kinetab.layered.rule_syntax import Operand, to_symbol
from kinetab.training.layer_config import LayerConfig


class LayerLabel(NamedTuple):
    layer: LayerConfig
    name: str


def is_instantaneous(target: LayerLabel | FeatureThreshold) -> bool:
    return isinstance(target, LayerLabel) and target.layer.is_instantaneous(target.name)


@dataclass(frozen=True, eq=False)
class RuleScope:
    """The layers and features that the rules of `layer` can refer to. Every layer's labels must be resolved."""

    layer: RulesLayerConfig
    lower_layers: Sequence[LayerConfig]
    features: RuleFeatureSet

    @property
    def visible_layers(self) -> list[LayerConfig]:
        return [*self.lower_layers, self.layer]

    def validate_named_conditions(self) -> None:
        for name, text in self.layer.conditions.items():
            with prefix_errors(f"{self.layer.key}.conditions.{name}"):
                self.features.parse_threshold(text)
                if any(name in layer.labels for layer in self.visible_layers):
                    raise KinetabError("a label has this name too; rename the condition")

    def create_operand(self, label: LayerLabel) -> Operand:
        """Return the operand for `label`, qualified by its layer only if the name is ambiguous."""
        definition_count = sum(label.name in layer.output_labels for layer in self.visible_layers)
        is_unique = definition_count == 1 and label.name not in self.layer.conditions
        return Operand(label.name, None if is_unique else label.layer.name)

    def resolve_operand(self, operand: Operand) -> LayerLabel | FeatureThreshold:
        layers = self.visible_layers
        if operand.layer is not None:
            require_known("layer", to_symbol(operand.layer), [to_symbol(layer.name) for layer in layers])
            layers = [layer for layer in layers if to_symbol(layer.name) == to_symbol(operand.layer)]
        elif operand.name in self.layer.conditions:
            return self.features.parse_threshold(self.layer.conditions[operand.name])
        labels = [LayerLabel(layer, name) for layer in layers for name in layer.output_labels]
        exact_matches = [label for label in labels if label.name == operand.name]
        matches = exact_matches or [label for label in labels if to_symbol(label.name) == operand.name]
        if len(matches) > 1:
            choices = " or ".join(str(Operand(label.name, label.layer.name)) for label in matches)
            raise KinetabError(f"several layers have the label '{operand.name}'; write {choices}")
        if matches:
            return matches[0]
        if "<" not in operand.name and ">" not in operand.name:
            known_names = [*(label.name for label in labels), *self.layer.conditions]
            require_known("label or condition", operand.name, known_names)
        return self.features.parse_threshold(operand.name)

    def get_sensor_indices(self, layer: LayerConfig) -> tuple[int, ...]:
        return layer.get_sensor_indices(sensor.name for sensor in self.features.sensors)
