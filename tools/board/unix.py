"""The unix port of the current MicroPython release. `python -m tools.board.unix` installs it from conda-forge."""

import shutil
import subprocess
import sys
from pathlib import Path

from tools.board.sources import get_build_directory

VERSION = "1.29"


def _get_install_prefix() -> Path:
    return get_build_directory() / f"micropython-{VERSION}"


def find_micropython() -> Path | None:
    """Return the path of the interpreter, or None if it is not installed."""
    program = _get_install_prefix() / "bin" / "micropython"
    return program if program.is_file() else None


def main() -> None:
    if find_micropython() is None:
        if shutil.which("micromamba") is None:
            sys.exit("MicroPython comes from conda-forge: install micromamba, then run this again")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(_get_install_prefix())]
        subprocess.run([*create, "--override-channels", "-c", "conda-forge", f"micropython={VERSION}"], check=True)
    print(find_micropython())


if __name__ == "__main__":
    main()
