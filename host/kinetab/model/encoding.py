"""Encodes sensors and layers as an image of the current format, which docs/format.md specifies."""

import io
import json
import struct
import zlib
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

from kinetab.contract import Sensor
from kinetab.errors import KinetabError
from kinetab.model.layers import Layer, Stage
from kinetab.model.provenance import Provenance, encode_provenance
from kinetab.model.timing import compute_common_divisor
from kinetab_runtime.checks import ImageError
from kinetab_runtime.image import FORMAT_VERSION, HEADER_BYTES, MAGIC, MAX_WORD, NO_SENSOR, read_image
from kinetab_runtime.recognizer import Recognizer
from kinetab_runtime.self_test import compute_self_test_checksum

MAX_NAME_BYTES = 255
MAX_NOTES_BYTES = 1 << 24  # after decompression
SELF_TEST_FRAMES = 8
# These two bound the time that a board spends on the self-test.
MAX_COMPILED_SELF_TEST_STEPS = 64
MAX_SELF_TEST_SAMPLES = 2400
_SELF_TEST_FIELDS = struct.Struct("<IH")
_SELF_TEST_OFFSET = HEADER_BYTES + 4


def encode_image(
    sensors: Sequence[Sensor], layers: Sequence[Layer], step: Fraction, provenance: Provenance | None
) -> bytes:
    """Return an image of the final size, with an empty self-test and unchecked tables. See `add_self_test`."""
    tick = compute_common_divisor([step, *(layer.period for layer in layers)])
    step_ticks = _require_word(step / tick, "the number of ticks per step")
    encoded_provenance = encode_provenance(provenance)
    sections = [
        struct.pack("<I", len(encoded_provenance)),
        _SELF_TEST_FIELDS.pack(0, 0),
        struct.pack("<HIIBB", step_ticks, step.numerator, step.denominator, len(sensors), len(layers)),
        *(_encode_sensor(sensor, step) for sensor in sensors),
        *(_encode_layer(layer, tick) for layer in layers),
        encoded_provenance,
    ]
    return add_header(b"".join(sections))


def add_self_test(data: bytes) -> bytes:
    """Validate an image, run its self-test on the host, and return the image with that result stored in it."""
    image = read_image(io.BytesIO(data))
    step_count = SELF_TEST_FRAMES * max(layer.frame_ticks for layer in image.layers) // image.step_ticks
    max_step_count = min(MAX_COMPILED_SELF_TEST_STEPS, MAX_SELF_TEST_SAMPLES // image.block_words)
    image.self_test_steps = max(1, min(step_count, max_step_count))
    patched = bytearray(data)
    checksum = compute_self_test_checksum(Recognizer(image))
    _SELF_TEST_FIELDS.pack_into(patched, _SELF_TEST_OFFSET, checksum, image.self_test_steps)
    return add_header(bytes(patched[HEADER_BYTES:]))


def add_header(body: bytes) -> bytes:
    return MAGIC + struct.pack("<III", FORMAT_VERSION, HEADER_BYTES + len(body), zlib.crc32(body)) + body


def get_encoded_provenance(data: bytes) -> bytes:
    """Return the last section of a validated image."""
    (size,) = struct.unpack_from("<I", data, HEADER_BYTES)
    return data[len(data) - size :]


def decode_notes(encoded: bytes) -> dict[str, Any]:
    try:
        notes = json.loads(zlib.decompressobj().decompress(encoded, MAX_NOTES_BYTES)) if encoded else {}
    except zlib.error, ValueError, RecursionError:
        notes = None
    if not isinstance(notes, dict):
        raise ImageError("the image is invalid: its notes cannot be read")
    return notes


def _require_word(value: Fraction, description: str) -> int:
    if value.denominator != 1 or not 0 < value <= MAX_WORD:
        raise KinetabError(f"{description} must be an integer from 1 to {MAX_WORD}, not {float(value):g}")
    return int(value)


def _encode_text(text: str) -> bytes:
    encoded = text.encode()
    if len(encoded) > MAX_NAME_BYTES:
        raise KinetabError(f"the name '{text[:40]}...' is longer than {MAX_NAME_BYTES} bytes; shorten it")
    return bytes([len(encoded)]) + encoded


def _encode_sensor(sensor: Sensor, step: Fraction) -> bytes:
    row_count = _require_word(sensor.rate * step, f"the number of {sensor.name} samples per {float(step):g} s step")
    fields = [_encode_text(sensor.name), _encode_text(sensor.kind), struct.pack("<HH", row_count, len(sensor.channels))]
    for channel in sensor.channels:
        fields += [_encode_text(channel.name), _encode_text(channel.unit)]
        fields.append(struct.pack("<ff", channel.offset, channel.gain))
    return b"".join(fields)


def _encode_stage(stage: Stage) -> bytes:
    sensor_index = NO_SENSOR if stage.sensor is None else stage.sensor
    header = _encode_text(stage.kind) + struct.pack("<BII", sensor_index, len(stage.words), len(stage.data))
    return header + stage.words.astype("<i2", casting="equiv").tobytes() + stage.data


def _encode_layer(layer: Layer, tick: Fraction) -> bytes:
    notes = zlib.compress(json.dumps(layer.notes, separators=(",", ":")).encode(), 9) if layer.notes else b""
    frame_ticks = _require_word(layer.period / tick, f"the number of ticks per frame of layer {layer.name!r}")
    counts = struct.pack("<HHBI", frame_ticks, len(layer.labels), len(layer.stages), len(notes))
    header = _encode_text(layer.name) + _encode_text(layer.kind) + counts
    return b"".join([header, *map(_encode_text, layer.labels), notes, *map(_encode_stage, layer.stages)])
