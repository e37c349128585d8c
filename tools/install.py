"""Installs the programs that the board tests need, if permissions allow: python -m tools.install."""

import os
import shutil
import subprocess
import sys

from tools.board import unix
from tools.board.emulator import build_firmware, describe_missing_tools
from tools.board.pico.build import build_pico_firmware, fetch_boot_rom, install_rp2040js
from tools.board.qemu import QEMU_COMMANDS, build_qemu_firmware

DEBIAN_PACKAGES = (
    "qemu-system-arm",
    "qemu-system-misc",
    "qemu-user",
    "gcc-arm-none-eabi",
    "libnewlib-arm-none-eabi",
    "libstdc++-arm-none-eabi-newlib",
    "gcc-riscv64-unknown-elf",
    "picolibc-riscv64-unknown-elf",
    "gcc-xtensa-lx106",
    "picolibc-xtensa-lx106-elf",
    "chromium",
    "cmake",
    "gcc-avr",
    "avr-libc",
    "simavr",
    "mosquitto",
    "mosquitto-clients",
    "g++",
)


def _is_missing(package: str) -> bool:
    status = subprocess.run(["dpkg-query", "-W", "-f=${db:Status-Status}", package], capture_output=True, text=True)
    return status.stdout != "installed"


def install_debian_packages() -> None:
    missing = [package for package in DEBIAN_PACKAGES if _is_missing(package)]
    apt = ["apt-get", "-qq"] if os.geteuid() == 0 else ["sudo", "apt-get", "-qq"]
    if missing and shutil.which(apt[0]):
        print(f"Installing {' '.join(missing)}", file=sys.stderr)
        subprocess.run([*apt, "update"], check=False)
        subprocess.run(
            [*apt, "install", "-y", "--no-install-recommends", *missing], stdout=subprocess.DEVNULL, check=False
        )


def build_emulators() -> None:
    """Fill the cache now, so that no test spends its timeout on a build."""
    build_pico_firmware()
    fetch_boot_rom()
    install_rp2040js()
    build_firmware()
    for architecture in QEMU_COMMANDS:
        build_qemu_firmware(architecture)


def main() -> None:
    if shutil.which("apt-get"):
        install_debian_packages()
    if problem := describe_missing_tools():
        print(problem, file=sys.stderr)
    else:
        build_emulators()
    if unix.find_micropython() is None:
        subprocess.run([sys.executable, "-m", unix.__name__], check=False)


if __name__ == "__main__":
    main()
