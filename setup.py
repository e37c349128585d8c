"""Compiles the host's Cython modules. The rest of the package configuration is in pyproject.toml."""

import os
import sys
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

sys.path[:0] = ["host", "shared"]
from kinetab.translate.source import list_kernel_kinds
from kinetab.translate.to_cython import translate_to_cython

COMPILER_FLAGS = (
    ["/O2"] if sys.platform == "win32" else ["-O3", "-g0", "-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"]
)
DIRECTIVES = {"language_level": 3, "boundscheck": False, "wraparound": False, "cdivision": True}


def list_host_extensions() -> list[Extension]:
    return [
        Extension(".".join(path.with_suffix("").parts[1:]), [path.as_posix()], extra_compile_args=COMPILER_FLAGS)
        for path in sorted(Path("host").rglob("*.pyx"))
    ]


def create_kernel_extension(kind: str) -> Extension:
    path = Path("build", "kernels", f"{kind}.pyx")
    source = translate_to_cython(kind)
    if not path.exists() or path.read_text() != source:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(source)
    return Extension(f"kinetab_runtime.compiled.{kind}", [path.as_posix()], extra_compile_args=COMPILER_FLAGS)


extensions = list_host_extensions() + [create_kernel_extension(kind) for kind in list_kernel_kinds()]
setup(
    ext_modules=cythonize(extensions, build_dir="build/cython", compiler_directives=DIRECTIVES),  # type: ignore[no-untyped-call]
    options={"build_ext": {"parallel": os.cpu_count()}},
)
