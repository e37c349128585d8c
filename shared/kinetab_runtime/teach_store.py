"""Stores taught gestures in two checksummed files. A change overwrites the older one, so a power cut loses nothing.

The store holds the recorded takes and not templates, so any later model can pass them through its own front end.
"""

import struct
from array import array
from binascii import crc32
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, TypeAlias

MAGIC = b"KTL1"
MAX_TAUGHT_GESTURES = 32
MAX_TAKES = 8
MAX_TAKE_WORDS = 65535
_CHUNK_BYTES = 128

ChannelFields: TypeAlias = tuple[str, str, float, float]  # name, unit, offset, gain


class SensorTakes:
    """One sensor's part of a gesture. A take is a flat array of its rows, as counts."""

    def __init__(self, rate_millihertz: int, channels: list[ChannelFields], takes: "list[array[int]]") -> None:
        self.rate_millihertz = rate_millihertz
        self.channels = channels
        self.takes = takes


class TaughtGesture:
    def __init__(self, label: str, sensors: list[SensorTakes]) -> None:
        self.label = label
        self.sensors = sensors


def _encode_text(text: str) -> bytes:
    encoded = text.encode()
    return struct.pack("B", len(encoded)) + encoded


def _encode_store(generation: int, gestures: Iterable[TaughtGesture]) -> Iterator[Any]:
    yield MAGIC + struct.pack("<I", generation)
    for gesture in gestures:
        yield _encode_text(gesture.label) + struct.pack("BB", len(gesture.sensors), len(gesture.sensors[0].takes))
        for sensor in gesture.sensors:
            yield struct.pack("<IH", sensor.rate_millihertz, len(sensor.channels))
            for name, unit, offset, gain in sensor.channels:
                yield _encode_text(name) + _encode_text(unit) + struct.pack("<ff", offset, gain)
            for take in sensor.takes:
                yield struct.pack("<H", len(take))
                yield take
    yield _encode_text("")


def write_store(stream: BinaryIO, generation: int, gestures: Iterable[TaughtGesture]) -> None:
    checksum = 0
    for chunk in _encode_store(generation, gestures):
        checksum = crc32(chunk, checksum)
        stream.write(chunk)
    stream.write(struct.pack("<I", checksum))


def read_generation(stream: BinaryIO) -> int:
    """Return the store's generation, which is higher for a newer store and 0 for a corrupt one."""
    chunk = header = stream.read(8)
    checksum = 0
    while chunk:
        checksum = crc32(chunk, checksum)
        chunk = stream.read(_CHUNK_BYTES)
    # The CRC-32 of any data followed by its own CRC-32 is this constant.
    return int.from_bytes(header[4:], "little") if header[:4] == MAGIC and checksum == 0x2144DF1C else 0


def _read_bytes(stream: BinaryIO, size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise ValueError("the store of taught gestures is truncated")
    return data


def _read_fields(stream: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, _read_bytes(stream, struct.calcsize(layout)))


def _read_text(stream: BinaryIO) -> str:
    return str(_read_bytes(stream, _read_fields(stream, "B")[0]), "utf-8")


def _read_sensor_takes(stream: BinaryIO, take_count: int) -> SensorTakes:
    rate_millihertz, channel_count = _read_fields(stream, "<IH")
    channels: list[Any] = [
        (_read_text(stream), _read_text(stream)) + _read_fields(stream, "<ff") for _ in range(channel_count)
    ]
    takes = [array("h", _read_bytes(stream, 2 * _read_fields(stream, "<H")[0])) for _ in range(take_count)]
    has_valid_scales = all(gain > 0 and offset - offset == gain - gain == 0 for _name, _unit, offset, gain in channels)
    if not (rate_millihertz and channel_count and has_valid_scales and 0 < take_count <= MAX_TAKES) or any(
        len(take) % channel_count for take in takes
    ):
        raise ValueError("the store of taught gestures is invalid")
    return SensorTakes(rate_millihertz, channels, takes)


def read_gestures(stream: BinaryIO) -> Iterator[TaughtGesture]:
    """Yield the gestures of a store whose generation is not 0."""
    stream.seek(8)
    for _ in range(MAX_TAUGHT_GESTURES):
        label = _read_text(stream)
        if not label:
            break
        sensor_count, take_count = _read_fields(stream, "BB")
        yield TaughtGesture(label, [_read_sensor_takes(stream, take_count) for _ in range(max(1, sensor_count))])


def _get_store_path(directory: str, slot: int) -> str:
    return "%s/taught%d.ktl" % (directory, slot)


def _find_newest_store(directory: str) -> tuple[int, int]:
    """Return the generation and the slot of the current store."""
    newest = (0, 1)
    for slot in (0, 1):
        try:
            file = open(_get_store_path(directory, slot), "rb")
        except OSError:
            continue
        with file:
            newest = max(newest, (read_generation(file), slot))
    return newest


def find_store_path(directory: str) -> "str | None":
    """Return the path of the current store, or None if nothing was ever taught."""
    generation, slot = _find_newest_store(directory)
    return _get_store_path(directory, slot) if generation else None


def load_gestures(directory: str) -> Iterator[TaughtGesture]:
    path = find_store_path(directory)
    if path:
        with open(path, "rb") as file:
            yield from read_gestures(file)


def save_gestures(directory: str, gestures: Iterable[TaughtGesture]) -> None:
    """Replace the stored gestures. `gestures` may read lazily from the current store, which is not modified."""
    generation, slot = _find_newest_store(directory)
    with open(_get_store_path(directory, 1 - slot), "wb") as file:
        write_store(file, generation + 1, gestures)
    if _find_newest_store(directory)[0] != generation + 1:
        raise OSError("the taught gestures could not be stored; free some space")
