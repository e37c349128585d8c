# Installed as kinetab.py, for `import kinetab`. It selects a complete runtime.
# The host identifies this file by its first 25 bytes.
import os
import sys

for _slot in ("a", "b"):
    _directory = os.getcwd().rstrip("/") + "/ktab/" + _slot
    try:
        os.stat(_directory + "/ready")
    except OSError:
        continue
    sys.path.insert(0, _directory)
    break

from kinetab_board.app import Board, run  # noqa: E402, F401
