"""File operations for `kinetab.link.installer`, which runs this module in the raw REPL. It is never stored."""

import gc
import os
import sys
from binascii import a2b_base64, crc32  # noqa: F401 (the host calls a2b_base64)
from typing import Any

_S_IFDIR = 0x4000
_PREFIX_BYTES = 400


def path_exists(path: str) -> bool:
    try:
        os.stat(path)
    except OSError:
        return False
    return True


def read_prefix(path: str) -> bytes | None:
    """Return the first _PREFIX_BYTES of a file, or None if it does not exist."""
    if not path_exists(path):
        return None
    with open(path, "rb") as file:
        return bytes(file.read(_PREFIX_BYTES))


def read_if_only_comments(path: str) -> bytes | None:
    """Return the content of a short file without code, b"" if it does not exist, and otherwise None."""
    content = read_prefix(path) or b""
    has_code = any(line.strip()[:1] not in b"#" for line in content.split(b"\n"))
    return None if has_code or len(content) == _PREFIX_BYTES else content


def has_module(name: str) -> bool:
    try:
        __import__(name)
    except ImportError:
        return False
    return True


def probe_board() -> tuple[int, int, bool, bytes | None, bytes | None]:
    """Return the .mpy version word, the free heap, whether a model exists, and the stamp of each ready slot."""
    gc.collect()
    mpy_word = getattr(sys.implementation, "_mpy", 0)
    has_model = path_exists("ktab/model0.ktab")
    return mpy_word, gc.mem_free(), has_model, read_prefix("ktab/a/ready"), read_prefix("ktab/b/ready")


def compute_checksum(path: str) -> int | None:
    checksum = 0
    try:
        with open(path, "rb") as file:
            while chunk := file.read(256):
                checksum = crc32(chunk, checksum)
    except OSError:
        return None
    return checksum


def list_files(directory: str) -> list[str]:
    paths = []
    for name in os.listdir(directory) if path_exists(directory) else ():
        path = directory + "/" + name
        paths += list_files(path) if os.stat(path)[0] & _S_IFDIR else [path]
    return paths


def compute_checksums(directory: str) -> dict[str, int | None]:
    return {path[len(directory) + 1 :]: compute_checksum(path) for path in list_files(directory)}


def remove_tree(path: str) -> None:
    if not path_exists(path):
        return
    if os.stat(path)[0] & _S_IFDIR:
        for name in os.listdir(path):
            remove_tree(path + "/" + name)
        os.rmdir(path)
    else:
        os.remove(path)


def quarantine_directory(directory: str) -> None:
    index = 0
    while path_exists("ktab/lost%d" % index):
        index += 1
    os.rename(directory, "ktab/lost%d" % index)


def create_file(path: str) -> Any:
    """Open a file for writing, and create its parent directories."""
    names = path.split("/")
    for depth in range(1, len(names)):
        if not path_exists("/".join(names[:depth])):
            os.mkdir("/".join(names[:depth]))
    return open(path, "wb")


def file_contains(path: str, word: bytes) -> bool:
    with open(path, "rb") as file:
        return any(word in line for line in file)


def verify_runtime(board: Any) -> bool:
    """Raise if the runtime cannot run on this board. Return False if it cannot run the newest stored model."""
    board.stop()
    __import__("kinetab_board.rpc_server")
    __import__("kinetab_runtime.kernels.readings")
    return not board.problem
