"""Corrupt images with a correct checksum, which reach the loader's field and table checks."""

import struct
import zlib

from kinetab import KinetabError, Model
from kinetab_runtime.image import HEADER_BYTES
from kinetab_runtime.layout import OWN

BOUNDARY_VALUES = (0, 1, -1, 2, 3, 15, 16, 31, 32, 127, 255, 256, 16384, 32767, -32767, -32768)


def repair_header(data):
    """Return `data` with the size and checksum that match its contents. The format version is kept."""
    body = bytes(data[HEADER_BYTES:])
    return bytes(data[:8]) + struct.pack("<II", len(data), zlib.crc32(body)) + body


def mutate_image(model, rng):
    """Most mutations change the first words of a table, which hold its sizes and shifts."""
    data = bytearray(model.data)
    tables = [stage.table[OWN:].tobytes() for layer in model.image.layers for stage in layer.stages]
    tables = [table for table in tables if table]
    for _ in range(rng.choice([1, 1, 2, 4])):
        if rng.random() < 0.3:
            data[rng.integers(HEADER_BYTES, len(data))] ^= 1 << rng.integers(8)
            continue
        table = tables[rng.integers(len(tables))]
        offset = model.data.find(table) + 2 * int(rng.integers(min(len(table) // 2, rng.choice([8, 32, 1 << 20]))))
        (old_value,) = struct.unpack_from("<h", data, offset)
        new_value = rng.choice(BOUNDARY_VALUES) if rng.random() < 0.7 else old_value + rng.choice([-1, 1])
        struct.pack_into("<H", data, offset, int(new_value) & 0xFFFF)
    return repair_header(data)


def generate_accepted_mutants(model, rng, attempt_count):
    """Yield the mutants that load. Any exception other than `KinetabError` propagates to the test."""
    for _ in range(attempt_count):
        try:
            yield Model(mutate_image(model, rng))
        except KinetabError:
            continue
