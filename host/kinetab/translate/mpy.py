"""Provides each build's .mpy files: compiled with mpy-cross or, for the native build, shipped in the package."""

import hashlib
import subprocess
import tempfile
from functools import cache
from pathlib import Path
from typing import Literal

lazy import mpy_cross

from kinetab.errors import KinetabError
from kinetab.translate.source import RUNTIME_DIRECTORY
from kinetab.translate.to_c import translate_to_c
from kinetab.translate.to_micropython import translate_board_module, translate_to_plain, translate_to_viper

Build = Literal["native", "viper", "plain"]

NATIVE_DIRECTORY = Path(__file__).parent / "native"
NATIVE_ARCHITECTURES = ("armv6m", "armv7m", "rv32imc", "xtensawin")
_RUNS_ARMV7M = ("armv7em", "armv7emsp", "armv7emdp")


@cache
def cross_compile(source: str, name: str, architecture: str | None = None) -> bytes:
    """Compile Python source to .mpy. `architecture` is an mpy-cross `-march` value, which only viper needs."""
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "module.py")
        path.write_text(source)
        options = [f"-march={architecture}"] if architecture else []
        # -O3 removes line numbers, which use heap and would not match the original source.
        process = mpy_cross.run("-O3", "-s", name, *options, str(path), stderr=subprocess.PIPE)
        error_output = process.communicate()[1]
        if process.returncode:
            raise KinetabError(f"mpy-cross cannot compile {name}: {error_output.decode().strip()}")
        return path.with_suffix(".mpy").read_bytes()


def has_native_build(architecture: str) -> bool:
    return architecture in (*NATIVE_ARCHITECTURES, *_RUNS_ARMV7M)


def get_native_path(kind: str, architecture: str) -> Path:
    """Return the path of a shipped module. Its name has a hash of the C source, so an outdated one is not found."""
    digest = hashlib.sha256(translate_to_c([kind]).encode()).hexdigest()[:12]
    return NATIVE_DIRECTORY / ("armv7m" if architecture in _RUNS_ARMV7M else architecture) / f"{kind}-{digest}.mpy"


def build_kernel_mpy(kind: str, build: Build, architecture: str | None = None) -> bytes:
    """Return the content of kinetab_runtime/kernels/KIND.mpy. The module defines `run` and `BUILD`."""
    if build == "native":
        path = get_native_path(kind, architecture or "")
        if not path.exists():
            raise KinetabError(
                f"there is no native {kind} kernel for {architecture}; in a source checkout, run `make native`"
            )
        return path.read_bytes()
    if build == "viper":
        return cross_compile(
            translate_to_viper(kind, 64 if architecture in ("x64", "rv64imc") else 32), kind, architecture
        )
    return cross_compile(translate_to_plain(kind), kind)


def build_module_mpy(path: Path) -> bytes:
    return cross_compile(translate_board_module(path), path.stem)


def build_runtime_files(kinds: list[str], build: Build, architecture: str | None = None) -> dict[str, bytes]:
    """Return a board's runtime files by relative path, with the checks and kernels of the stage `kinds`."""
    modules = [*sorted(RUNTIME_DIRECTORY.glob("*.py")), RUNTIME_DIRECTORY / "kernels" / "__init__.py"]
    modules += [
        *sorted(RUNTIME_DIRECTORY.glob("checks/_*.py")),
        *(RUNTIME_DIRECTORY / "checks" / f"{kind}.py" for kind in kinds),
    ]
    files = {
        path.relative_to(RUNTIME_DIRECTORY.parent).with_suffix(".mpy").as_posix(): build_module_mpy(path)
        for path in modules
    }
    return files | {
        f"kinetab_runtime/kernels/{kind}.mpy": build_kernel_mpy(kind, build, architecture) for kind in kinds
    }
