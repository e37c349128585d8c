"""The description of a layer. `train` builds one from its arguments, and `kinetab.toml` has one table for each."""

import re
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, PlainSerializer, PlainValidator

from kinetab.errors import KinetabError
from kinetab.training.durations import parse_duration
from kinetab.training.registry import get_method
from kinetab.training.settings import MethodSettings
from kinetab.validation import Schema

_BYTES_PER_PREFIX = {"": 1, "k": 1000, "ki": 1024, "m": 10**6, "mi": 2**20}


def to_tuple(value: Any) -> tuple[Any, ...]:
    """Convert a collection to a tuple, and a single value to a tuple of one item."""
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str | Mapping) else (value,)


def _parse_names(value: Any) -> tuple[str, ...]:
    """Return distinct names. An integer is a valid name, because labels are often digits."""
    names = to_tuple(value)
    if not all(isinstance(name, str) or type(name) is int for name in names):
        raise KinetabError(f'must be a list of names, such as ["a", "b"], not {value!r:.60}')
    return tuple(dict.fromkeys(map(str, names)))


def parse_byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,12}(?:\.\d+)?) ?(ki?|mi?|)b?", text.strip().lower())
    if not match:
        raise KinetabError("must be a size such as 8192, 8k or 8KiB")
    return int(float(match[1]) * _BYTES_PER_PREFIX[match[2]])


def _convert_byte_count(value: Any) -> Any:
    if isinstance(value, str):
        return parse_byte_count(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


Names = Annotated[tuple[str, ...], PlainValidator(_parse_names)]
Duration = Annotated[Fraction, PlainValidator(parse_duration), PlainSerializer(float)]
ByteCount = Annotated[int, Field(gt=0), BeforeValidator(_convert_byte_count)]
Seed = Annotated[int, Field(ge=0)]

# The image stores these elsewhere, or they are paths.
_KEYS_OMITTED_FROM_PROVENANCE = {
    "name",
    "labels",
    "label_file",
    "settings",
    "rules",
    "rules_file",
    "source",
    "instantaneous_labels",
    "conditions",
}


class TrainingOptions(Schema):
    """The arguments that `train` and `train_layers` have in common."""

    max_bytes: ByteCount | None = None
    max_delay: Duration | None = None
    seed: Seed | None = None


class LayerConfig(Schema):
    """The keys of every layer."""

    name: str
    method: str
    sensors: Names | None = None  # None selects every sensor
    labels: Names = ()
    label_file: str | None = None
    max_bytes: ByteCount | None = None

    @property
    def key(self) -> str:
        """The dotted key of the layer's table in `kinetab.toml`."""
        return f"layers.{self.name}"

    @property
    def kind(self) -> str:
        """`states`, `gestures` or `rules`."""
        return get_method(self.method).kind

    @property
    def annotated_labels(self) -> tuple[str, ...]:
        """The labels whose spans the layer is trained on."""
        return self.labels

    @property
    def output_labels(self) -> tuple[str, ...]:
        """The labels that the trained layer reports."""
        return self.labels

    def is_instantaneous(self, label: str) -> bool:
        """Return whether `label` is reported once, when it is complete, instead of holding over an interval."""
        return self.kind == "gestures"

    def describe_settings(self) -> dict[str, Any]:
        """Return the method and the keys that differ from their defaults, for the model's provenance."""
        return self.model_dump(exclude_defaults=True, exclude=_KEYS_OMITTED_FROM_PROVENANCE)

    def get_sensor_indices(self, sensor_names: Iterable[str]) -> tuple[int, ...]:
        """Return the index in `sensor_names` of each sensor that the layer reads."""
        names = tuple(sensor_names)
        return tuple(map(names.index, names if self.sensors is None else self.sensors))


class MethodLayerConfig(LayerConfig):
    """A states or gestures layer, which a method of the registry trains."""

    settings: MethodSettings
    background: Names = ()
    max_delay: Duration | None = None
    coupled_with: str | None = None

    @property
    def annotated_labels(self) -> tuple[str, ...]:
        return (*self.labels, *self.background)

    @property
    def output_labels(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.labels, *self.settings.extra_labels]))

    def describe_settings(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json", exclude_defaults=True)
        # Only the last part of a path is stored, so that the image does not depend on where it was trained.
        return super().describe_settings() | settings | {key: path.name for key, path in self.settings.paths.items()}
