"""A compiled model: the bytes of its image, and typed views of them."""

import io
import os
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np

from kinetab.atomic_write import write_atomically
from kinetab.contract import Channel, Sensor, SensorKind
from kinetab.errors import KinetabError, prefix_errors
from kinetab.formatting import format_html_table
from kinetab.model.encoding import decode_notes, get_encoded_provenance
from kinetab.model.layers import Layer, LayerKind, Stage
from kinetab.model.migration import migrate_image
from kinetab.model.provenance import Provenance, decode_provenance
from kinetab_runtime.checks import ImageError
from kinetab_runtime.image import MAGIC, MAX_IMAGE_BYTES, NO_SENSOR, read_image
from kinetab_runtime.image_types import Image, ImageLayer, ImageSensor, ImageStage
from kinetab_runtime.layout import OWN


@dataclass(frozen=True, repr=False)
class Model:
    """A validated image. Get one from `train` or `load`. Data of an earlier format is migrated to the current one."""

    data: bytes
    layers: tuple[Layer, ...] = field(init=False, compare=False)
    provenance: Provenance | None = field(init=False, compare=False)  # None if the image does not record it

    def __post_init__(self) -> None:
        try:
            object.__setattr__(self, "data", migrate_image(self.data))
            object.__setattr__(self, "layers", tuple(map(self._convert_layer, self.image.layers)))
            object.__setattr__(self, "provenance", decode_provenance(get_encoded_provenance(self.data)))
        except ImageError as error:
            raise KinetabError(f"{error}; copy or train the model again") from error

    def __repr__(self) -> str:
        return f"<Model of {len(self.data)} bytes: {', '.join(layer.name for layer in self.layers)}>"

    def _repr_html_(self) -> str:
        caption = f"Model {self.id}: {len(self.data):,} bytes, {self.ram_bytes:,} bytes of RAM"
        layers = [(each.name, each.notes.get("method", each.kind), ", ".join(each.labels)) for each in self.layers]
        sensors = [
            (each.name, f"{float(each.rate):g}", ", ".join(f"{c.name} {c.unit}".strip() for c in each.channels))
            for each in self.sensors
        ]
        layer_table = format_html_table(caption, ("layer", "method", "labels"), layers)
        return layer_table + format_html_table("Inputs", ("sensor", "Hz", "channels"), sensors)

    def __reduce__(self) -> tuple[type[Model], tuple[bytes]]:
        return Model, (self.data,)

    def read_image(self) -> Image:
        """Return a new copy of the tables for one recogniser, since teaching modifies them."""
        return read_image(io.BytesIO(self.data))

    @cached_property
    def image(self) -> Image:
        """The tables, shared by all callers and therefore read-only."""
        return self.read_image()

    @property
    def id(self) -> str:
        """The model id: the image's checksum as 8 hexadecimal digits. A board reports the same value."""
        return f"{self.image.checksum:08x}"

    @property
    def ram_bytes(self) -> int:
        """The size of the tables, buffers and state in RAM."""
        return self.image.ram_bytes

    @cached_property
    def step(self) -> Fraction:
        """The length of a block, in seconds."""
        return Fraction(self.image.step_numerator, self.image.step_denominator)

    @cached_property
    def tick(self) -> Fraction:
        """The unit of the runtime's clock, in seconds."""
        return self.step / self.image.step_ticks

    @cached_property
    def sensors(self) -> tuple[Sensor, ...]:
        return tuple(map(self._convert_sensor, self.image.sensors))

    @property
    def stage_kinds(self) -> list[str]:
        """The kernels that a board needs for this model."""
        return sorted({stage.kind for layer in self.layers for stage in layer.stages})

    @property
    def has_counts(self) -> bool:
        """Whether any layer counts repetitions."""
        return any(layer.has_counts for layer in self.layers)

    def save(self, path: str | os.PathLike[str]) -> None:
        write_atomically(path, self.data)

    def _convert_sensor(self, sensor: ImageSensor) -> Sensor:
        channels = tuple(Channel(*fields) for fields in sensor.channels)
        gravity = str(self.provenance.settings.get("gravity", "included")) if self.provenance else "included"
        return Sensor(sensor.name, cast(SensorKind, sensor.kind), sensor.rows_per_step / self.step, channels, gravity)

    def _convert_layer(self, layer: ImageLayer) -> Layer:
        return Layer(
            layer.name,
            cast(LayerKind, layer.kind),
            tuple(layer.labels),
            layer.frame_ticks * self.tick,
            tuple(map(convert_stage, layer.stages)),
            decode_notes(self.data[layer.notes_offset : layer.notes_offset + layer.notes_size]),
            self.step,
        )


def convert_stage(stage: ImageStage) -> Stage:
    """Copy a loaded stage into the form that `compile_image` takes."""
    sensor_index = None if stage.sensor == NO_SENSOR else stage.sensor
    return Stage(stage.kind, np.array(stage.table[OWN:], np.int16), bytes(stage.data), sensor_index)


def is_model_path(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` has the suffix or the magic bytes of an image, which need not be valid."""
    file = Path(path)
    if file.suffix.lower() == ".ktab":
        return True
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        return stream.read(len(MAGIC)) == MAGIC


def load(path: str | os.PathLike[str]) -> Model:
    """Read and validate a model file of this or any earlier release."""
    try:
        with open(path, "rb") as file, prefix_errors(str(path)):
            return Model(file.read(MAX_IMAGE_BYTES + 1))
    except OSError as error:
        raise KinetabError(f"cannot read the model {path}: {error.strerror}") from error
