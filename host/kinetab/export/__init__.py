"""Exports a model as C, or as files to copy to a MicroPython board."""

import os
import zlib
from pathlib import Path

from kinetab.atomic_write import write_atomically
from kinetab.errors import KinetabError

MANIFEST_NAME = "kinetab-export.txt"


def write_export(output_directory: str | os.PathLike[str], files: dict[str, bytes]) -> None:
    """Write an export, replacing an earlier one. A file that the user created or modified is never overwritten."""
    root = Path(output_directory)
    manifest = root / MANIFEST_NAME
    old_entries = manifest.read_text().splitlines() if manifest.is_file() else []
    for name, content in files.items():
        path = root / name
        if (
            path.exists()
            and (existing := path.read_bytes()) != content
            and _format_manifest_entry(name, existing) not in old_entries
        ):
            raise KinetabError(
                f"{path} was not written by an earlier export, or was modified; move it, or export to another directory"
            )
    new_entries = [_format_manifest_entry(name, content) for name, content in files.items()]
    root.mkdir(parents=True, exist_ok=True)
    # The manifest holds the old and the new entries until the last file is written,
    # so that an interrupted export can be repeated.
    write_atomically(manifest, "\n".join(old_entries + new_entries) + "\n")
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(root / name, content)
    retained_entries = [line for line in old_entries if line.partition(" ")[2] not in files]
    write_atomically(manifest, "\n".join(retained_entries + new_entries) + "\n")


def _format_manifest_entry(name: str, content: bytes) -> str:
    return f"{zlib.crc32(content):08x} {name}"
