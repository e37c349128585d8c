"""Installs a model from a stream, such as a file or a socket. It is loaded only during `Board.install_model`."""

import struct
from typing import TYPE_CHECKING, Any

from kinetab_board import model_slots
from kinetab_runtime.image import HEADER_BYTES, MAX_IMAGE_BYTES

if TYPE_CHECKING:
    from kinetab_board.interface import BoardInterface

CHUNK_BYTES = 256
READ_TIMEOUT_MS = 10000
RETRY_INTERVAL_MS = 10


def _read_exactly(board: "BoardInterface", stream: Any, size: int) -> bytes:
    """A stream may return fewer bytes than requested or, if it does not block, None."""
    data = b""
    waited_ms = 0
    while len(data) < size:
        chunk = stream.read(size - len(data))
        if chunk:
            data += chunk
            waited_ms = 0
        elif chunk is not None:
            raise ValueError("the image is truncated")
        elif waited_ms >= READ_TIMEOUT_MS:
            raise OSError("the stream timed out")
        else:
            board.system.sleep_ms(RETRY_INTERVAL_MS)
            waited_ms += RETRY_INTERVAL_MS
    return data


def install_model(board: "BoardInterface", stream: Any) -> bool:
    header = _read_exactly(board, stream, HEADER_BYTES)
    magic, _version, size, checksum = struct.unpack("<4sIII", header)
    if magic != b"KTAB" or not HEADER_BYTES < size <= MAX_IMAGE_BYTES:
        raise ValueError("not a kinetab image")
    chunks = (
        _read_exactly(board, stream, min(CHUNK_BYTES, size - offset))
        for offset in range(HEADER_BYTES, size, CHUNK_BYTES)
    )
    running = board.recognizer and (board.recognizer.image.checksum, board.recognizer.image.size)
    if running == (checksum, size) and not board.problem:
        for _ in chunks:
            pass
        return False
    slot = board.begin_update()
    with open(model_slots.get_model_path(board.directory, slot), "wb") as file:
        file.write(header)
        for chunk in chunks:
            file.write(chunk)
    board.commit_update(slot)
    return True
