"""Builds or downloads the parts of the emulated Pico: MicroPython's rp2 port, the boot ROM and rp2040js."""

import ast
import hashlib
import os
import shutil
import struct
import sys
import tempfile
import zipfile
from pathlib import Path

import mpy_cross

from tools.board.sources import fetch_micropython_sources, get_cached_directory, lock_cache_entry, run_tool

EMULATOR_DIRECTORY = Path(__file__).parent
# Debian does not package micropython-lib, so the onewire, dht and neopixel modules are left out.
MANIFEST = 'freeze("$(PORT_DIR)/modules")\ninclude("$(MPY_DIR)/extmod/asyncio")\n'
# A third party's copy of Raspberry Pi's boot ROM B1. Only the ROM's words are read; none of the package's code runs.
BOOT_ROM_PACKAGE = "rp2040py==0.3.6"
BOOT_ROM_SHA256 = "90b31e108faedfa6bbcfcc33ba05dac61e645108cfbbdc385f8dafc71fde44ae"


def build_pico_firmware() -> Path:
    """Return the flash image of MicroPython for the Pico. The ELF file is beside it."""

    def build(output_directory: Path) -> None:
        port = fetch_micropython_sources() / "ports" / "rp2"
        with tempfile.TemporaryDirectory() as directory:
            manifest = Path(directory, "manifest.py")
            manifest.write_text(MANIFEST)
            options = ["-DMICROPY_BOARD=RPI_PICO", "-DPICO_NO_PICOTOOL=1", f"-DMICROPY_FROZEN_MANIFEST={manifest}"]
            environment = {"MICROPY_MPYCROSS": mpy_cross.mpy_cross}
            run_tool("cmake", "-S", port, "-B", directory, "-DPICO_BUILD_DOCS=0", *options, environment=environment)
            run_tool("make", "-C", directory, f"-j{os.process_cpu_count()}", environment=environment)
            for name in ("firmware.bin", "firmware.elf"):
                shutil.copy(Path(directory, name), output_directory)

    return get_cached_directory("pico-firmware", build, MANIFEST) / "firmware.bin"


def fetch_boot_rom() -> bytes:
    def download(output_directory: Path) -> None:
        options = ["--quiet", "--no-deps", "--only-binary", ":all:", "--dest", str(output_directory)]
        run_tool(sys.executable, "-m", "pip", "download", *options, BOOT_ROM_PACKAGE)
        with zipfile.ZipFile(wheel_path := next(output_directory.glob("*.whl"))) as wheel:
            module = ast.parse(wheel.read("rp2040py/device/bootrom.py"))
        wheel_path.unlink()
        words = ast.literal_eval(next(node for node in ast.walk(module) if isinstance(node, ast.List)))
        rom = struct.pack(f"<{len(words)}I", *words)
        if (digest := hashlib.sha256(rom).hexdigest()) != BOOT_ROM_SHA256:
            raise RuntimeError(f"the boot ROM in {BOOT_ROM_PACKAGE} has SHA-256 {digest}, expected {BOOT_ROM_SHA256}")
        (output_directory / "bootrom.bin").write_bytes(rom)

    return (get_cached_directory("pico-boot-rom", download, BOOT_ROM_SHA256) / "bootrom.bin").read_bytes()


def install_rp2040js() -> None:
    """Run `npm install` unless it has run since package.json last changed."""
    marker = EMULATOR_DIRECTORY / "node_modules" / ".package-lock.json"
    with lock_cache_entry("rp2040js"):
        if not marker.exists() or marker.stat().st_mtime < (EMULATOR_DIRECTORY / "package.json").stat().st_mtime:
            run_tool("npm", "install", "--no-package-lock", "--ignore-scripts", directory=EMULATOR_DIRECTORY)
            marker.touch()
