"""Two model files, of which an update writes the one that is not in use.

A slot is committed while its `.seal` file holds a generation number and the image's checksum. That file is written
only after the image has passed its self-test. No file is renamed and the active slot is never written, so a power cut
leaves either the old model or the new one.
"""

import os
import struct

from kinetab_board.system import LowGcThreshold, unload_modules
from kinetab_runtime.recognizer import Recognizer

_CHECKSUM_OFFSET = 12  # in the image header


def get_model_path(directory: str, slot: int) -> str:
    return "%s/model%d.ktab" % (directory, slot)


def get_seal_path(directory: str, slot: int) -> str:
    return "%s/model%d.seal" % (directory, slot)


def _read_uint32(path: str, offset: int) -> int:
    """Return the little-endian integer at `offset`, or -1 if the file is missing or too short."""
    try:
        with open(path, "rb") as file:
            word = file.read(offset + 4)[offset:]
    except OSError:
        return -1
    return int.from_bytes(word, "little") if len(word) == 4 else -1


def read_checksum(directory: str, slot: int) -> int:
    """Return the checksum in the image header. Only `load_model` verifies it."""
    return _read_uint32(get_model_path(directory, slot), _CHECKSUM_OFFSET)


def _read_generation(directory: str, slot: int) -> int:
    """Return a number that is higher for the newer model, or zero if the slot is not committed."""
    path = get_seal_path(directory, slot)
    return _read_uint32(path, 0) if _read_uint32(path, 4) == read_checksum(directory, slot) >= 0 else 0


def list_committed_slots(directory: str) -> list[int]:
    """Return the committed slots, newest first."""
    generations = _read_generation(directory, 0), _read_generation(directory, 1)
    return [slot for slot in ((1, 0) if generations[1] > generations[0] else (0, 1)) if generations[slot]]


def commit_slot(directory: str, slot: int) -> None:
    record = struct.pack("<II", _read_generation(directory, 1 - slot) + 1, read_checksum(directory, slot))
    with open(get_seal_path(directory, slot), "wb") as file:
        file.write(record)


def invalidate_slot(directory: str, slot: int) -> None:
    if "model%d.seal" % slot in os.listdir(directory):
        os.remove(get_seal_path(directory, slot))


def load_model(directory: str, slot: int) -> Recognizer:
    """Validate and self-test the image in `slot`. The loader's modules are unloaded afterwards."""
    try:
        with LowGcThreshold():
            from kinetab_runtime.image import read_image

            with open(get_model_path(directory, slot), "rb") as file:
                image = read_image(file)
            del read_image
            unload_modules("kinetab_runtime.image", "kinetab_runtime.checks._mel", "kinetab_runtime.checks")
            recognizer = Recognizer(image)
            if not recognizer.self_test():
                raise ValueError("the model failed its self-test")
            return recognizer
    finally:
        unload_modules("kinetab_runtime.image", "kinetab_runtime.self_test")
