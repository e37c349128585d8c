"""The runtime, the firmware and a model, as files to copy to a board.

Unlike `flash`, this writes one file per module and no archive. MicroPython prefers a package directory to the module
that mounts an archive, so an archive that was copied over an earlier export would run the earlier runtime.
"""

import tempfile
from pathlib import Path

from kinetab.errors import require_known
from kinetab.link.bundle import ARCHITECTURES, MpyTarget, build_bundle, format_stamp, read_launcher
from kinetab.link.installer import RUNTIME_SLOTS
from kinetab.model.model import Model
from kinetab_board import model_slots

ANY_ARCHITECTURE = "any"


def generate_board_files(model: Model, architecture: str) -> dict[str, bytes]:
    """Return file contents by path from the board's root. main.py is omitted, so a copy cannot replace the user's."""
    require_known("architecture", architecture, [name or ANY_ARCHITECTURE for name in ARCHITECTURES])
    target = MpyTarget(architecture=None if architecture == ANY_ARCHITECTURE else architecture)
    build = target.builds[0]
    files = {f"{RUNTIME_SLOTS[0]}/{name}": content for name, content in build_bundle(target, build).items()}
    with tempfile.TemporaryDirectory() as directory:
        Path(model_slots.get_model_path(directory, 0)).write_bytes(model.data)
        model_slots.commit_slot(directory, 0)
        Path(model_slots.get_seal_path(directory, 1)).touch()  # an empty seal invalidates an earlier model
        files |= {f"ktab/{path.name}": path.read_bytes() for path in sorted(Path(directory).iterdir())}
    return files | {f"{RUNTIME_SLOTS[0]}/ready": format_stamp(build).encode(), "kinetab.py": read_launcher()}
