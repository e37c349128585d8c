"""Runs a MicroPython program under QEMU on ARMv7-M, RISC-V or Xtensa, to test and measure the kernels there.

ARMv7-M and RISC-V use MicroPython's own `qemu` port. Xtensa uses the minimal port in `xtensa/`. None of them has a
clock or a writable file system, so they run the runtime but not the firmware.
"""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from mpremote.romfs import VfsRomWriter

from tools.board.sources import fetch_micropython_sources, get_cached_directory, run_tool
from tools.board.toolchains import COMPILERS, ESP32_OPCODES

QEMU_COMMANDS = {
    "armv7m": ["qemu-system-arm", "-machine", "mps2-an385"],
    "rv32imc": ["qemu-system-riscv32", "-machine", "virt", "-bios", "none"],
    "xtensawin": ["qemu-xtensa", "-cpu", "dc233c"],
}
_UPSTREAM_SETTINGS = {
    "armv7m": ["BOARD=MPS2_AN385"],
    # The code needs the extension _zicsr, but the linker finds the 32-bit libraries only without that suffix.
    "rv32imc": ["BOARD=VIRT_RV32", "RV32_ARCH=rv32imac", "AFLAGS=-mabi=ilp32 -march=rv32imac_zicsr"],
}
_COMMON_SETTINGS = ["FROZEN_MANIFEST=", "MICROPY_HEAP_SIZE=1048576", "MICROPY_ROM_TEXT_COMPRESSION=0"]
# RAM that the firmware does not use, for the file system image.
_ROMFS_ADDRESSES = {"armv7m": 0x21000000, "rv32imc": 0x81000000}
_XTENSA_PORT = Path(__file__).with_name("xtensa")
# Typed into the raw REPL. `machine.reset` makes QEMU exit.
_REPL_INPUT = """\x01
import machine, sys, uctypes, vfs
vfs.mount(vfs.VfsRom(uctypes.bytearray_at({address}, {size})), "/")
print("\\x02", end="")
try:
    import main
except Exception as error:
    sys.print_exception(error)
machine.reset()
\x04"""


def build_qemu_firmware(architecture: str) -> Path:
    if architecture == "xtensawin":
        port_files = [ESP32_OPCODES, *sorted(_XTENSA_PORT.iterdir())]
        settings = [f"XTENSA_FLAGS={' '.join(COMPILERS[architecture][1:])}"]
    else:
        port_files, settings = [], _UPSTREAM_SETTINGS[architecture] + _COMMON_SETTINGS

    def build(output_directory: Path) -> None:
        with tempfile.TemporaryDirectory() as name:
            directory, sources = Path(name), Path(name, "micropython")
            sources.symlink_to(fetch_micropython_sources())  # make fails on a checkout path that contains a space
            for path in port_files:
                shutil.copy(path, directory)
            make = ["make", f"-j{os.process_cpu_count()}", f"MPY={sources}", f"BUILD={directory}/build", *settings]
            firmware = directory / "build" / "firmware.elf"
            run_tool(*make, firmware, directory=directory if port_files else sources / "ports" / "qemu")
            shutil.copy(firmware, output_directory)

    return get_cached_directory(f"qemu-{architecture}", build, *settings, *port_files) / "firmware.elf"


def _add_directory(writer: VfsRomWriter, files: Mapping[str, bytes]) -> None:
    for name in sorted({path.partition("/")[0] for path in files}):
        if name in files:
            writer.mkfile(name, files[name])
        else:
            writer.opendir(name)
            prefix = f"{name}/"
            _add_directory(
                writer, {path.removeprefix(prefix): files[path] for path in files if path.startswith(prefix)}
            )
            writer.closedir()


@contextmanager
def _start_program(architecture: str, files: Mapping[str, bytes], options: list[str]) -> Iterator[Iterable[str]]:
    """Yield the lines that the program prints, mixed with QEMU's log."""
    writer = VfsRomWriter()
    _add_directory(writer, files)
    image, firmware = writer.finalise(), str(build_qemu_firmware(architecture))
    command = [*QEMU_COMMANDS[architecture], *options]
    with tempfile.TemporaryDirectory() as directory:
        (input_path := Path(directory, "romfs")).write_bytes(image)
        if address := _ROMFS_ADDRESSES.get(architecture):
            command += ["-device", f"loader,file={input_path},addr={address},force-raw=on", "-semihosting"]
            command += ["-display", "none", "-monitor", "none", "-serial", "stdio", "-kernel"]
            (input_path := Path(directory, "repl")).write_text(_REPL_INPUT.format(address=address, size=len(image)))
        with (
            input_path.open("rb") as stdin,
            subprocess.Popen([*command, firmware], stdin=stdin, stdout=subprocess.PIPE, text=True) as process,
        ):
            assert process.stdout
            try:
                yield process.stdout
            finally:
                process.kill()


def run_program(architecture: str, files: Mapping[str, bytes]) -> str:
    """Import `main.py` from the read-only `files`, and return its output, including any exception's traceback."""
    with _start_program(architecture, files, []) as lines:
        return "".join(lines).rpartition("\x02")[2]


def count_locked_instructions(architecture: str, files: Mapping[str, bytes]) -> list[int]:
    """Run like `run_program`, and return the instructions from each `micropython.heap_lock` to the next unlock."""
    # QEMU logs each block of instructions when it translates it, and the block's address each time it runs it.
    block_sizes: dict[str, int] = {}
    translated_count = 0
    counts: list[int] = []
    is_locked = False
    with _start_program(architecture, files, ["-d", "in_asm,exec,nochain", "-D", "/dev/stdout"]) as lines:
        for line in lines:
            if line.startswith("0x"):
                translated_count += 1
            elif "Trace " in line:
                host_address, *_, function = line[line.index("0x") :].split()
                if translated_count:
                    block_sizes[host_address], translated_count = translated_count, 0
                if function == "mp_micropython_heap_lock" and not is_locked:
                    is_locked = True
                    counts.append(0)
                elif function == "mp_micropython_heap_unlock":
                    is_locked = False
                elif is_locked:
                    counts[-1] += block_sizes[host_address]
    return counts
