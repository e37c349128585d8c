"""Writing output files so that a failure never leaves a partial file."""

import os
from pathlib import Path
lazy import secrets
lazy import shutil

from kinetab.errors import KinetabError


def write_atomically(path: str | os.PathLike[str], content: bytes | str) -> None:
    """Replace `path` with `content`, or leave it unchanged on failure. Text is encoded as UTF-8.

    A pipe or a device is written to, not replaced. A replaced file keeps its permissions.
    """
    data = content.encode() if isinstance(content, str) else content
    target = Path(path).resolve()
    temporary_path = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    try:
        if os.path.exists(path) and not os.path.isfile(path):
            Path(path).write_bytes(data)
            return
        with temporary_path.open("xb") as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    except OSError as error:
        raise KinetabError(f"cannot write {path}: {error.strerror}") from error
    finally:
        if temporary_path.exists():
            temporary_path.unlink()


def check_output_path(path: str | os.PathLike[str], *suffixes: str) -> None:
    """Raise if `path` cannot be written, or names an existing file whose suffix is not one of `suffixes`."""
    target = Path(path)
    if target.is_dir() or not target.resolve().parent.is_dir():
        raise KinetabError(f"cannot write {path}: {'it is a directory' if target.is_dir() else 'no such directory'}")
    if target.is_file() and target.stat().st_size and target.suffix.lower() not in suffixes:
        raise KinetabError(f"{path} exists and is not a {suffixes[0]} file; choose another name, or delete it")
