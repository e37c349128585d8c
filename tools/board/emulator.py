"""The fast test board: MicroPython for a Cortex-M0+ under QEMU, with a serial port and littlefs but no pins."""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
lazy import tty

from tools.board.sources import fetch_micropython_sources, get_cached_directory, run_tool

# QEMU has no suitable Cortex-M0+ machine. This one has a Cortex-M3, which runs the Cortex-M0+ build unchanged.
QEMU_MACHINE = "mps2-an385"
HEAP_BYTES = 192 * 1024
MAX_HEAP_BYTES = 2000 * 1024
PORT_SOURCES = Path(__file__).parent / "port"
HEAP_SIZE_ADDRESS = 0x20200000  # see link.ld
REQUIRED_PROGRAMS = (
    *("make", "cmake", "node", "npm", "qemu-system-arm", "qemu-system-riscv32", "qemu-xtensa"),
    *("arm-none-eabi-gcc", "riscv64-unknown-elf-gcc", "xtensa-lx106-elf-gcc"),
)


def describe_missing_tools() -> str | None:
    """Return a message that names the programs that the emulators need and this machine lacks, or None."""
    if sys.platform != "linux" or platform.freedesktop_os_release()["ID"] != "debian":
        return "the emulated boards are built from Debian's source packages, so they need Debian"
    missing = [program for program in REQUIRED_PROGRAMS if shutil.which(program) is None]
    remedy = "install Node.js 26 and run `make tools`"
    return f"the emulated boards need {', '.join(missing)}: {remedy}" if missing else None


def build_firmware() -> Path:
    """Return the MicroPython binary. It is cached by a hash of the port's sources."""

    def build(output_directory: Path) -> None:
        with tempfile.TemporaryDirectory() as directory:
            port = shutil.copytree(PORT_SOURCES, Path(directory, "port"))
            (port / "micropython").symlink_to(fetch_micropython_sources())  # make fails on a path with a space
            settings = ["MPY=micropython", "BUILD=build"]
            run_tool("make", f"-j{os.process_cpu_count()}", *settings, "build/firmware.elf", directory=port)
            shutil.copy(port / "build" / "firmware.elf", output_directory)

    return get_cached_directory("qemu-test-board", build, *sorted(PORT_SOURCES.iterdir())) / "firmware.elf"


@contextmanager
def start_emulated_board(heap_bytes: int = HEAP_BYTES) -> Iterator[str]:
    """Start a board with an empty disk, and yield the name of its serial port."""
    command = ["qemu-system-arm", "-M", QEMU_MACHINE, "-kernel", str(build_firmware()), "-icount", "shift=0"]
    command += ["-device", f"loader,addr={HEAP_SIZE_ADDRESS},data={min(heap_bytes, MAX_HEAP_BYTES)},data-len=4"]
    command += ["-display", "none", "-monitor", "none", "-semihosting"]
    with _open_pseudo_terminal() as (board_end, port):
        command += ["-add-fd", f"fd={board_end},set=1", "-chardev", "serial,id=line,path=/dev/fdset/1"]
        command += ["-serial", "chardev:line"]
        with subprocess.Popen(command, stdin=board_end, pass_fds=[board_end]) as qemu:
            try:
                yield port
            finally:
                qemu.kill()


@contextmanager
def _open_pseudo_terminal() -> Iterator[tuple[int, str]]:
    """Keep both ends open. With its own pseudo-terminal, QEMU takes up to a second to detect each new client."""
    board_end, host_end = os.openpty()
    try:
        tty.setraw(host_end)
        os.set_blocking(board_end, False)
        yield board_end, os.ttyname(host_end)
    finally:
        os.close(board_end)
        os.close(host_end)
