"""Buffers a stream in a temporary file, so that it can be replayed after the firmware was interrupted."""

import struct
import tempfile
from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

_HEADER = struct.Struct("<?Q")  # whether the item is a gap, then its step count or its byte count
_MAX_MEMORY_BYTES = 1 << 22


class BlockSpool:
    """Every iteration starts at the beginning. It yields samples as bytes, gaps as step counts, and finally zero."""

    def __init__(self, blocks: Iterable[NDArray[np.int16] | int]) -> None:
        self._blocks = iter(blocks)
        self._file = tempfile.SpooledTemporaryFile(_MAX_MEMORY_BYTES)  # noqa: SIM115

    def __enter__(self) -> BlockSpool:
        return self

    def __exit__(self, *_exception: object) -> None:
        self._file.close()

    def __iter__(self) -> Iterator[bytes | int]:
        self._file.seek(0)
        while header := self._file.read(_HEADER.size):
            is_gap, count = _HEADER.unpack(header)
            yield count if is_gap else self._file.read(count)
        for block in self._blocks:
            if isinstance(block, np.ndarray):
                data = block.astype("<i2", casting="equiv").tobytes()
                self._file.write(_HEADER.pack(False, len(data)) + data)
                yield data
            else:
                self._file.write(_HEADER.pack(True, block))
                yield int(block)
        yield 0
