"""Reads and validates an image of the current format, which docs/format.md specifies."""

import struct
import sys
from binascii import crc32
from typing import TYPE_CHECKING, Any

from kinetab_runtime.checks import ImageError, require
from kinetab_runtime.image_types import Image, ImageLayer, ImageSensor, ImageStage, allocate_zeros
from kinetab_runtime.layout import (
    EVENT_WORDS,
    FRAME_TICKS,
    HOP,
    LABEL_COUNT,
    LAYER_INDEX,
    OWN,
    ROLE_DECODER,
    ROLE_FRONT_END,
    ROLE_TRANSFORM,
    SOURCE_AT,
    SOURCE_WIDTH,
    STATUS_OFFSET,
    STATUS_WORDS,
    TARGET_AT,
    TARGET_WIDTH,
)

if TYPE_CHECKING:
    from io import BufferedIOBase

MAGIC = b"KTAB"
FORMAT_VERSION = 2
HEADER_BYTES = 16  # magic, version, size and checksum, which are the same in every format
NO_SENSOR = 255
MAX_IMAGE_BYTES = 1 << 22
MAX_RAM_BYTES = 1 << 24
MAX_WORD = 32767
MAX_FRAMES_PER_STEP = 1024
MAX_SELF_TEST_STEPS = 256


class FieldReader:
    """Reads fields from the next `size` bytes of `stream`, so that a corrupt length cannot exhaust the heap."""

    def __init__(self, stream: "BufferedIOBase", size: int) -> None:
        self.stream = stream
        self.size = size  # bytes that remain

    def consume(self, size: int) -> int:
        """Subtract `size` from the remaining bytes and return it. The caller reads or skips them."""
        self.size -= size
        require(self.size >= 0, "a section extends past the end")
        return size

    def unpack(self, layout: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self.stream.read(self.consume(struct.calcsize(layout))))

    def read_text(self) -> str:
        return str(self.stream.read(self.consume(self.unpack("B")[0])), "utf-8")


def read_header(stream: "BufferedIOBase", version: int = FORMAT_VERSION) -> tuple[int, int]:
    """Verify the format `version`, the size and the checksum. Return the last two, with `stream` after the header."""
    header = stream.read(HEADER_BYTES)
    if header[:4] != MAGIC[: len(header)]:
        raise ImageError("not a kinetab image")
    if len(header) < HEADER_BYTES:
        raise ImageError("the image is truncated: its header is incomplete")
    stored_version, size, stored_checksum = struct.unpack("<III", header[4:])
    if stored_version != version:
        raise ImageError("the image has format %d and this runtime reads format %d" % (stored_version, version))
    require(size <= MAX_IMAGE_BYTES, "it exceeds 4 MiB")
    bytes_read = HEADER_BYTES
    checksum = 0
    while bytes_read <= size:
        chunk = stream.read(128)
        if not chunk:
            break
        bytes_read += len(chunk)
        checksum = crc32(chunk, checksum)
    if bytes_read < size:
        raise ImageError("the image is truncated: %d of %d bytes" % (bytes_read, size))
    if bytes_read > size or checksum != stored_checksum:
        raise ImageError("the image is corrupt: its checksum does not match")
    stream.seek(HEADER_BYTES)
    return size, checksum


def _read_sensor(reader: FieldReader, image: Image) -> ImageSensor:
    sensor = ImageSensor()
    sensor.name = reader.read_text()
    sensor.kind = reader.read_text()
    sensor.rows_per_step, channel_count = reader.unpack("<HH")
    sensor.block_offset = image.block_words
    image.block_words += sensor.rows_per_step * channel_count
    require(sensor.rows_per_step and channel_count and image.block_words <= MAX_WORD, "bad block size")
    sensor.channels = []
    for _ in range(channel_count):
        name, unit = reader.read_text(), reader.read_text()
        offset, gain = reader.unpack("<ff")
        require(gain > 0 and offset - offset == gain - gain == 0, "bad channel scale")  # x - x is 0 only if x is finite
        sensor.channels.append((name, unit, offset, gain))
    return sensor


def _import_check_module(kind: str) -> Any:
    require(kind.replace("_", "").isalpha() and kind[0] != "_" and kind == kind.lower(), "bad stage kind")
    name = "kinetab_runtime.checks." + kind
    try:
        module = __import__(name, None, None, ("check_stage",))
    except ImportError:
        raise ImageError("this runtime has no stage of kind '%s'" % kind)
    if sys.implementation.name == "micropython":
        # Let the garbage collector free the module after its one use.
        del sys.modules[name]
        delattr(sys.modules["kinetab_runtime.checks"], kind)
    return module


def _read_stage(reader: FieldReader) -> ImageStage:
    stage = ImageStage()
    stage.kind = reader.read_text()
    stage.sensor, word_count, data_size = reader.unpack("<BII")
    reader.consume(2 * word_count + data_size)
    stage.table = allocate_zeros("h", OWN + word_count)
    stage.data = bytearray(data_size)
    if word_count:
        reader.stream.readinto(memoryview(stage.table)[OWN:])
    if data_size:
        reader.stream.readinto(stage.data)
    return stage


def _read_layer(reader: FieldReader, image: Image) -> ImageLayer:
    layer = ImageLayer()
    layer.name = reader.read_text()
    layer.kind = reader.read_text()
    frame_ticks, label_count, stage_count, layer.notes_size = reader.unpack("<HHBI")
    step_ticks = image.step_ticks
    require(layer.kind in ("states", "gestures", "rules"), "bad layer kind")
    require(0 < label_count <= MAX_WORD and stage_count, "bad label or stage count")
    require(0 < frame_ticks <= MAX_WORD, "bad frame length")
    require(not (frame_ticks % step_ticks and step_ticks % frame_ticks), "bad frame length")
    layer.frame_ticks = frame_ticks
    layer.max_frames_per_step = max(1, step_ticks // frame_ticks)
    require(layer.max_frames_per_step <= MAX_FRAMES_PER_STEP, "too many frames per step")
    layer.labels = [reader.read_text() for _ in range(label_count)]
    layer.notes_offset = image.size - reader.size
    reader.stream.seek(layer.notes_offset + reader.consume(layer.notes_size))
    layer.stages = [_read_stage(reader) for _ in range(stage_count)]
    _link_stages(layer, image)
    return layer


def _link_stages(layer: ImageLayer, image: Image) -> None:
    """Fill in the header of each stage's table, check the stage, and add its memory to `image.ram_bytes`."""
    row_width = 0
    front_end_count = 0
    last_index = len(layer.stages) - 1
    for index, stage in enumerate(layer.stages):
        table = stage.table
        table[LAYER_INDEX] = len(image.layers)
        table[LABEL_COUNT] = len(layer.labels)
        table[FRAME_TICKS] = layer.frame_ticks
        if stage.sensor == NO_SENSOR:
            require(index or layer.frame_ticks <= image.step_ticks, "bad frame length")
            role = ROLE_DECODER if index == last_index else ROLE_TRANSFORM
            table[SOURCE_WIDTH] = row_width
            row_width = 0
        else:
            require(index == front_end_count < last_index and stage.sensor < len(image.sensors), "bad front end")
            role = ROLE_FRONT_END
            front_end_count += 1
            sensor = image.sensors[stage.sensor]
            hop, remainder = divmod(sensor.rows_per_step * layer.frame_ticks, image.step_ticks)
            require(hop <= MAX_WORD and not remainder, "bad samples per frame")
            table[SOURCE_AT] = sensor.block_offset
            table[SOURCE_WIDTH] = len(sensor.channels)
            table[TARGET_AT] = row_width
            table[HOP] = hop
        module = _import_check_module(stage.kind)
        require(role == module.ROLE, "bad order of stages")
        try:
            stage.state_words, stage.work_words, output_count = module.check_stage(
                table, stage.data, layer.max_frames_per_step
            )
        except IndexError:
            require(False, "a table is too short")
        image.ram_bytes += 2 * len(table) + len(stage.data) + 4 * stage.state_words + 2 * stage.work_words
        if role == ROLE_DECODER:
            image.bus_words += output_count * EVENT_WORDS
        else:
            row_width += output_count
            require(0 < row_width <= MAX_WORD, "bad row width")
            image.ram_bytes += 2 * output_count * layer.max_frames_per_step
            # All front ends of a layer write into the same rows.
            for writer in layer.stages[0 if role == ROLE_FRONT_END else index : index + 1]:
                writer.table[TARGET_WIDTH] = row_width


def read_image(stream: "BufferedIOBase") -> Image:
    """Read an image from the start of a seekable binary file. Raise `ImageError` unless it is safe to run."""
    image = Image()
    image.size, image.checksum = read_header(stream)
    reader = FieldReader(stream, image.size - HEADER_BYTES)
    provenance_size, image.self_test_checksum, image.self_test_steps, image.step_ticks = reader.unpack("<IIHH")
    image.step_numerator, image.step_denominator, sensor_count, layer_count = reader.unpack("<IIBB")
    require(image.step_numerator and image.step_denominator and 0 < image.step_ticks <= MAX_WORD, "bad step length")
    require(0 < sensor_count < NO_SENSOR and layer_count and image.self_test_steps <= MAX_SELF_TEST_STEPS, "bad header")
    image.block_words = image.ram_bytes = 0
    image.bus_words = STATUS_OFFSET + layer_count * STATUS_WORDS
    image.layers = []
    try:
        image.sensors = [_read_sensor(reader, image) for _ in range(sensor_count)]
        for _ in range(layer_count):
            image.layers.append(_read_layer(reader, image))
    except UnicodeError:
        require(False, "a name is not UTF-8")
    image.ram_bytes += 2 * image.block_words + 4 * image.bus_words
    require(reader.size == provenance_size, "bad section sizes")
    require(image.ram_bytes <= MAX_RAM_BYTES, "it needs over 16 MiB of RAM")
    return image
