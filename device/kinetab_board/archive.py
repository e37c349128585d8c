"""Makes the modules in a runtime slot's archive importable. It is installed as the module `kinetab_board`.

One archive needs far less flash than one file per module, since littlefs gives each file a block of 4 kB. The archive
starts with a u16 entry count and an index. An entry has the CRC-32 of a path and the u32 offset of its content. The
next entry's offset ends that content, and a directory has none. The content is compressed if the board has the module
`deflate`. `kinetab.link.bundle` writes the archive.
"""

import os
import struct
import sys
from binascii import crc32
from io import BytesIO
from typing import Any

_MOUNT_POINT = "/_k"  # short, because MicroPython keeps the path of every imported module in the heap
_ZLIB_HEADER = b"\x18"  # for a window of 512 bytes; no module starts with this byte


class _ArchiveFileSystem:
    """The part of MicroPython's file system interface that `import` uses."""

    def __init__(self, path: str) -> None:
        self._path = path
        with open(path, "rb") as file:
            self._index = file.read(8 * struct.unpack("<H", file.read(2))[0])

    def _find_member(self, path: str) -> tuple[int, int]:
        position = self._index.find(struct.pack("<I", crc32(path.encode())))
        if position % 8:
            raise OSError(2)  # ENOENT
        start, _, end = struct.unpack_from("<III", self._index, position + 4)
        return start, end - start

    def stat(self, path: str) -> tuple[int, ...]:
        size = self._find_member(path)[1]
        return (0x8000 if size else 0x4000, 0, 0, 0, 0, 0, size, 0, 0, 0)

    def open(self, path: str, _mode: str) -> Any:
        start, size = self._find_member(path)
        file = open(self._path, "rb")
        file.seek(start)
        is_compressed = file.read(1) == _ZLIB_HEADER
        file.seek(start)
        if is_compressed:
            deflate = __import__("deflate")
            return deflate.DeflateIO(file, deflate.ZLIB, 0, True)
        if path.endswith(".mpy"):
            return file  # the loader stops at the end of the module
        with file:
            return BytesIO(file.read(size))

    def ilistdir(self, _path: str) -> Any:
        return iter(())

    def mount(self, *_options: object) -> None:
        pass

    umount = mount


try:
    os.umount(_MOUNT_POINT)
except OSError:
    pass
# The launcher has put the runtime slot first on the path.
os.mount(_ArchiveFileSystem(sys.path[0] + "/modules"), _MOUNT_POINT)
sys.path[0] = _MOUNT_POINT
__path__: Any = _MOUNT_POINT + "/kinetab_board"
