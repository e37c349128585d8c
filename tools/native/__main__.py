"""Updates the shipped native modules: python -m tools.native [KIND...].

Without arguments, it builds the modules whose kernel has changed. Named kinds are always built again, which is needed
after a change to the compiler options or the glue code.
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from kinetab.atomic_write import write_atomically
from kinetab.translate.mpy import NATIVE_ARCHITECTURES, NATIVE_DIRECTORY, get_native_path
from kinetab.translate.source import list_kernel_kinds
from tools.native.module import build_native_module


def write_module(path: Path, kind: str, architecture: str) -> str:
    module = build_native_module(kind, architecture)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, module)
    return f"{architecture} {kind}: {len(module)} bytes"


def main() -> None:
    targets = {
        get_native_path(kind, architecture): (kind, architecture)
        for kind in list_kernel_kinds()
        for architecture in NATIVE_ARCHITECTURES
    }
    for outdated_path in set(NATIVE_DIRECTORY.rglob("*.mpy")) - targets.keys():
        outdated_path.unlink()
    paths = [path for path, (kind, _) in targets.items() if kind in sys.argv[1:] or not path.exists()]
    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        for summary in executor.map(lambda path: write_module(path, *targets[path]), paths):
            print(summary)


if __name__ == "__main__":
    main()
