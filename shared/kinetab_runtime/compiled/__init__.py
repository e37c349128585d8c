"""The Cython build of the kernels, which setup.py writes to this package. Host only."""

import hashlib
import importlib
import logging
import re
from functools import cache
from pathlib import Path

from kinetab_runtime.kernels.types import KernelFunction

_SOURCE_ROOT = Path(__file__).parents[2]


def compute_source_hash(kind: str) -> str:
    """Return a hash of the source of kernel `kind` and of the runtime modules that it imports."""
    modules = [f"kinetab_runtime.kernels.{kind}"]
    digest = hashlib.sha256()
    for module in modules:
        source = _SOURCE_ROOT.joinpath(*module.split(".")).with_suffix(".py").read_text()
        digest.update(source.encode())
        modules += [name for name in re.findall(r"^from (kinetab_runtime\S+)", source, re.M) if name not in modules]
    return digest.hexdigest()


@cache
def load_compiled_kernel(kind: str) -> KernelFunction:
    """Return the Cython build of kernel `kind`, or its Python source if that build is missing or out of date."""
    try:
        module = importlib.import_module(f"{__name__}.{kind}")
    except ImportError:
        module = None
    if module is None or compute_source_hash(kind) != module.SOURCE_HASH:
        message = "the compiled %s kernel is missing or out of date, so it runs as slow Python; reinstall kinetab"
        logging.getLogger("kinetab").warning(message, kind)
        module = importlib.import_module(f"kinetab_runtime.kernels.{kind}")
    kernel: KernelFunction = module.run
    return kernel
