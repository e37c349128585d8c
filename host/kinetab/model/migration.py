"""Converts images that earlier releases wrote to the current format. Only the host does this."""

import io
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import cast

import numpy as np

from kinetab.contract import Channel, Sensor, SensorKind
from kinetab.errors import KinetabError
from kinetab.model.encoding import add_self_test, decode_notes, encode_image
from kinetab.model.layers import Layer, LayerKind, Stage
from kinetab.model.stage_upgrades import upgrade_chain_stage, upgrade_motion_stage, upgrade_stumps_stage
from kinetab_runtime.checks import ImageError, require
from kinetab_runtime.image import FORMAT_VERSION, HEADER_BYTES, MAGIC, NO_SENSOR, FieldReader, read_header
from kinetab_runtime.kernels.dtw import BEAM
from kinetab_runtime.kernels.spotter import USE_EVIDENCE
from kinetab_runtime.layout import OWN


def _upgrade_dtw_stage(stage: Stage, _layer: Layer) -> Stage:
    """Insert a BEAM of 0, which selects the greedy decoding that the templates were trained for."""
    return replace(stage, words=np.insert(stage.words, BEAM - OWN, 0))


def _upgrade_spotter_stage(stage: Stage, _layer: Layer) -> Stage:
    """Insert a USE_EVIDENCE of 0, which keeps the scores that the model's threshold was chosen for."""
    return replace(stage, words=np.insert(stage.words, USE_EVIDENCE - OWN, 0))


# For each stage kind whose table has changed since format 1, a function that returns the equivalent current stage.
# It also receives the format-1 layer that contains the stage. The loader validates the result.
FORMAT_1_STAGE_UPGRADES: dict[str, Callable[[Stage, Layer], Stage]] = {
    "dtw": _upgrade_dtw_stage,
    "spotter": _upgrade_spotter_stage,
    "motion": upgrade_motion_stage,
    "stumps": upgrade_stumps_stage,
    "chain": upgrade_chain_stage,
    "coupled": upgrade_chain_stage,
}


def read_format_version(data: bytes) -> int | None:
    """Return the format version in an image's header, or None if `data` does not start with a complete header."""
    return int.from_bytes(data[4:8], "little") if data.startswith(MAGIC) and len(data) >= HEADER_BYTES else None


def migrate_image(data: bytes) -> bytes:
    """Return the current-format image that gives the same events as `data`. Unknown data is left for the loader."""
    version = read_format_version(data)
    if version is not None and version > FORMAT_VERSION:
        raise KinetabError(
            f"the image has format {version}, and this version of kinetab reads formats up to {FORMAT_VERSION}; "
            "upgrade kinetab"
        )
    if version != 1:
        return data
    try:
        sensors, layers, step = _read_format_1(data)
        return add_self_test(encode_image(sensors, [*map(_upgrade_layer, layers)], step, provenance=None))
    except (UnicodeError, IndexError, OverflowError) as error:
        raise ImageError(f"the image is invalid: {error}") from error


def _upgrade_layer(layer: Layer) -> Layer:
    upgrades = FORMAT_1_STAGE_UPGRADES
    stages = (upgrades[stage.kind](stage, layer) if stage.kind in upgrades else stage for stage in layer.stages)
    return replace(layer, stages=tuple(stages))


def _read_format_1(data: bytes) -> tuple[list[Sensor], list[Layer], Fraction]:
    stream = io.BytesIO(data)
    size, _checksum = read_header(stream, version=1)
    reader = FieldReader(stream, size - HEADER_BYTES)
    # The first 10 bytes are the RAM size and the self-test, which describe the kernels of that release.
    step_ticks, numerator, denominator, sensor_count, layer_count = reader.unpack("<10xHIIBB")
    require(step_ticks and numerator and denominator, "bad step length")
    step = Fraction(numerator, denominator)
    sensors = [_read_format_1_sensor(reader, step) for _ in range(sensor_count)]
    layers = [_read_format_1_layer(reader, step / step_ticks) for _ in range(layer_count)]
    require(not reader.size, "bad section sizes")
    return sensors, layers, step


def _read_format_1_sensor(reader: FieldReader, step: Fraction) -> Sensor:
    name, kind = reader.read_text(), cast(SensorKind, reader.read_text())
    rows_per_step, channel_count = reader.unpack("<HH")
    channels = [Channel(reader.read_text(), reader.read_text(), *reader.unpack("<ff")) for _ in range(channel_count)]
    return Sensor(name, kind, rows_per_step / step, tuple(channels))


def _read_format_1_layer(reader: FieldReader, tick: Fraction) -> Layer:
    name, kind = reader.read_text(), cast(LayerKind, reader.read_text())
    frame_ticks, label_count, stage_count, notes_size = reader.unpack("<HHBI")
    labels = tuple(reader.read_text() for _ in range(label_count))
    notes = decode_notes(reader.stream.read(reader.consume(notes_size)))
    stages = tuple(_read_format_1_stage(reader) for _ in range(stage_count))
    return Layer(name, kind, labels, frame_ticks * tick, stages, notes)


def _read_format_1_stage(reader: FieldReader) -> Stage:
    kind = reader.read_text()
    sensor_index, word_count, data_size = reader.unpack("<BII")
    words = np.frombuffer(reader.stream.read(reader.consume(2 * word_count)), "<i2").astype(np.int16)
    data = reader.stream.read(reader.consume(data_size))
    return Stage(kind, words, data, None if sensor_index == NO_SENSOR else sensor_index)
