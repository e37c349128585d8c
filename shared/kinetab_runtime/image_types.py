"""The objects that `read_image` returns. They are in their own module so that a board can unload the loader."""

import sys
from array import array


def allocate_zeros(typecode: str, length: int) -> "array[int]":
    """Return an array of `length` zeros."""
    if sys.implementation.name == "cpython":
        return array(typecode, [0]) * length
    # Constructing the array from bytes would briefly need twice its size.
    values = array(typecode, range(length))
    zero_chunk = array(typecode, bytes(min(4 * length, 256)))
    for start in range(0, length, len(zero_chunk) or 1):
        values[start : min(length, start + len(zero_chunk))] = zero_chunk[: length - start]
    return values


class ImageSensor:
    name: str
    kind: str
    rows_per_step: int
    block_offset: int  # index of the sensor's first value in a block
    channels: list[tuple[str, str, float, float]]  # name, unit, offset, gain


class ImageStage:
    kind: str
    sensor: int  # index of the sensor that a front end reads; NO_SENSOR for other stages
    table: "array[int]"
    data: bytearray
    state_words: int
    work_words: int


class ImageLayer:
    name: str
    kind: str
    labels: list[str]
    frame_ticks: int
    max_frames_per_step: int
    stages: list[ImageStage]
    notes_offset: int
    notes_size: int


class Image:
    size: int
    checksum: int  # the CRC-32 of the image, which is also the model id
    ram_bytes: int
    step_numerator: int  # a step lasts step_numerator / step_denominator seconds
    step_denominator: int
    step_ticks: int
    block_words: int
    bus_words: int
    self_test_steps: int
    self_test_checksum: int
    sensors: list[ImageSensor]
    layers: list[ImageLayer]
