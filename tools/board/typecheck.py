"""Type-check the firmware against MicroPython's own library: python -m tools.board.typecheck."""

import os
import subprocess
import sys
from pathlib import Path

from tools.board.sources import get_cached_directory, run_tool

STUBS = "micropython-rp2-stubs==1.29.0.post1"
ROOT = Path(__file__).parents[2]


def install_stubs() -> Path:
    """Install the stubs outside the environment, where they would shadow the host's `time`, `select` and others."""
    install = [sys.executable, "-m", "pip", "install", "--quiet", STUBS, "--target"]
    return get_cached_directory("micropython-stubs", lambda directory: run_tool(*install, directory), STUBS)


def main() -> int:
    search_path = os.pathsep.join(map(str, [install_stubs(), ROOT / "device", ROOT / "shared"]))
    options = [
        "--config-file",
        str(Path(__file__).with_name("mypy.ini")),
        "--custom-typeshed-dir",
        str(install_stubs()),
    ]
    command = [sys.executable, "-m", "mypy", *options, "-p", "kinetab_board"]
    return subprocess.run(command, cwd=ROOT, env={**os.environ, "MYPYPATH": search_path}, check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
