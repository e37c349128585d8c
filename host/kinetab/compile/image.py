"""Compiles sensors and layers into a validated image."""

from collections.abc import Sequence
from fractions import Fraction

from kinetab.contract import Sensor
from kinetab.errors import KinetabError
from kinetab.model.encoding import add_self_test, encode_image
from kinetab.model.layers import Layer
from kinetab.model.provenance import Provenance
from kinetab.model.timing import select_step
from kinetab_runtime.checks import ImageError
from kinetab_runtime.image import MAX_IMAGE_BYTES


def compile_image(
    sensors: Sequence[Sensor],
    layers: Sequence[Layer],
    step: Fraction | None = None,
    provenance: Provenance | None = None,
) -> bytes:
    """Return the image's bytes. `step` is a block's length in seconds; by default, the shortest that a layer needs."""
    data = encode_image(sensors, layers, step or _select_default_step(sensors, layers), provenance)
    if len(data) > MAX_IMAGE_BYTES:
        raise KinetabError(f"the model takes {len(data)} bytes, and an image holds at most {MAX_IMAGE_BYTES}")
    try:
        return add_self_test(data)
    except ImageError as error:
        raise KinetabError(f"the model exceeds the runtime's limits: {error}") from error


def compute_image_size(
    sensors: Sequence[Sensor],
    layers: Sequence[Layer],
    step: Fraction | None = None,
    provenance: Provenance | None = None,
) -> int:
    """Return the length of what `compile_image` would return, without validating the tables."""
    return len(encode_image(sensors, layers, step or _select_default_step(sensors, layers), provenance))


def _select_default_step(sensors: Sequence[Sensor], layers: Sequence[Layer]) -> Fraction:
    return min(layer.step or select_step(sensors, layer.period) for layer in layers)
