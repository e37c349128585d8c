"""The cache of downloads and builds, and the MicroPython sources that emulators and native kernels are built from."""

import hashlib
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
lazy import fcntl

# This stable release has MicroPython 1.25 and the libraries that its rp2 port needs.
DEBIAN_RELEASE = "trixie"
LIBRARY_PACKAGES = ("pico-sdk", "tinyusb", "mbedtls")


def get_build_directory() -> Path:
    """Return the cache of downloads and builds: KINETAB_BUILD, or `build` in the checkout."""
    directory = Path(os.environ.get("KINETAB_BUILD") or Path(__file__).parents[2] / "build").resolve()
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def run_tool(*command: str | Path, directory: Path | None = None, environment: Mapping[str, str] = frozendict()) -> str:
    """Return the output of `command`, which gets `environment` as additional variables."""
    result = subprocess.run(command, cwd=directory, env={**os.environ, **environment}, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(f"{command[0]} exited with {result.returncode}:\n{(result.stdout + result.stderr)[-4000:]}")
    return result.stdout


@contextmanager
def lock_cache_entry(name: str) -> Iterator[None]:
    """Make parallel test workers wait for each other instead of building the same thing twice."""
    with (get_build_directory() / f"{name}.lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def get_cached_directory(name: str, build: Callable[[Path], object], *inputs: str | Path) -> Path:
    """Return the directory that `build` has filled. It is built again if a string or file in `inputs` changes."""
    contents = [item.read_bytes() if isinstance(item, Path) else item.encode() for item in (DEBIAN_RELEASE, *inputs)]
    target = get_build_directory() / f"{name}-{hashlib.sha256(b''.join(contents)).hexdigest()[:12]}"
    with lock_cache_entry(name):
        if not target.is_dir():
            print(f"Preparing {name} (first use only)", file=sys.stderr)
            with tempfile.TemporaryDirectory(dir=target.parent) as temporary_directory:
                (output_directory := Path(temporary_directory, name)).mkdir()
                build(output_directory)
                output_directory.rename(target)
    return target


def _download_source_packages(directory: Path, packages: list[str]) -> None:
    """Download from this machine's Debian mirror, with private package lists. apt verifies the signatures."""
    mirrors = run_tool("apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian").split()
    if not mirrors:
        raise RuntimeError("apt has no Debian mirror: MicroPython's sources need Debian and `apt-get update`")
    (directory / "sources.list").write_text(f"deb-src {mirrors[0]} {DEBIAN_RELEASE} main\n")
    (directory / "lists" / "partial").mkdir(parents=True)
    settings = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", *(f"-oDir::{key}={directory / value}" for key, value in settings.items())]
    run_tool(*apt, "update")
    run_tool(*apt, "source", "--download-only", *packages, directory=directory)


def _extract_upstream_archive(download_directory: Path, package: str, target: Path) -> None:
    (path,) = (path for path in download_directory.glob(f"{package}_*.orig.tar.*") if path.suffix != ".asc")
    with tarfile.open(path) as archive, tempfile.TemporaryDirectory(dir=target.parent) as directory:
        archive.extractall(directory, filter="data")
        next(Path(directory).iterdir()).rename(target)


def fetch_micropython_sources() -> Path:
    """Return the root of MicroPython's source tree, with the submodules of the rp2 port."""

    def download(root: Path) -> None:
        with tempfile.TemporaryDirectory() as directory:
            _download_source_packages(Path(directory), ["micropython", *LIBRARY_PACKAGES])
            _extract_upstream_archive(Path(directory), "micropython", root)
            for package in LIBRARY_PACKAGES:
                _extract_upstream_archive(Path(directory), package, root / "lib" / package)
        # The ports' builds require this file of a submodule that Debian does not package and that we do not use.
        (root / "lib" / "micropython-lib" / "README.md").touch()

    return get_cached_directory("micropython-sources", download)
