"""A Raspberry Pi Pico that runs MicroPython's own rp2 port on rp2040js, with an MPU-6050 and an I2S microphone."""

import base64
import bisect
import json
import os
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, Self
lazy import tty

import numpy as np
from numpy.typing import ArrayLike

from tools.board.pico.build import EMULATOR_DIRECTORY, build_pico_firmware, fetch_boot_rom, install_rp2040js
from tools.board.sources import run_tool

BOOT_SECONDS = 0.6  # enough to format the file system and enumerate on USB
ROM_BYTES = 16 * 1024


@dataclass(frozen=True)
class PicoStatistics:
    """Counters of the emulated board. All times are by the board's clock."""

    seconds: float
    awake_seconds: float  # excludes flash_seconds
    flash_seconds: float  # spent waiting for erase and program operations
    awake_cycles: int  # includes cache misses
    instruction_count: int
    cache_miss_count: int
    wakeup_count: int
    flash_erase_count: int  # sectors of 4096 bytes
    flash_page_count: int  # pages of 256 bytes
    i2c_byte_count: int  # through the I2C controller, address bytes included
    dma_overrun_count: int  # microphone transfers that started past the end of their buffer
    power_cut_count: int

    def __sub__(self, earlier: Self) -> Self:
        return type(self)(*(now - before for now, before in zip(astuple(self), astuple(earlier), strict=True)))


class Pico:
    """Controls a running emulator. Every method raises RuntimeError once the processor has faulted."""

    def __init__(self, process: subprocess.Popen[str], port: str) -> None:
        self._process = process
        self.port = port

    def read_statistics(self) -> PicoStatistics:
        """Return the totals since the emulator started."""
        return PicoStatistics(**self._send_command("readStatistics"))

    def run_for(self, seconds: float) -> PicoStatistics:
        """Run `seconds` of board time as fast as possible, and return the statistics of that interval."""
        before, after = self._send_command("runFor", seconds)
        return PicoStatistics(**after) - PicoStatistics(**before)

    def profile_functions(self, seconds: float) -> Counter[str]:
        """Run like `run_for`, and return the sampled cycles by C function of MicroPython."""
        listing = run_tool("arm-none-eabi-nm", "--numeric-sort", build_pico_firmware().with_suffix(".elf"))
        symbols = [(int(line[:8], 16), line[11:]) for line in listing.splitlines() if line[9] in "tTW"]
        symbols = [(0, "boot ROM"), *(symbol for symbol in symbols if symbol[0] >= ROM_BYTES)]
        heap_start = next(int(line[:8], 16) for line in listing.splitlines() if line.endswith(" __bss_start__"))
        symbols = [*(symbol for symbol in symbols if symbol[0] < heap_start), (heap_start, "native code on the heap")]
        cycles: Counter[str] = Counter()
        for address, cycle_count in self._send_command("profile", seconds):
            cycles[symbols[bisect.bisect(symbols, address, key=lambda symbol: symbol[0]) - 1][1]] += cycle_count
        return cycles

    def cycle_power(self, usb_connected: bool = True) -> None:
        """Cut the power and restore it. Without `usb_connected`, the board then runs as on a battery."""
        self._send_command("cyclePower", usb_connected)
        self.run_for(BOOT_SECONDS)

    def schedule_power_cut(self, write_count: int) -> None:
        """Let `write_count` flash erase or program operations succeed, and cycle the power halfway through the next."""
        self._send_command("schedulePowerCut", write_count)

    def set_sensor_connected(self, connected: bool) -> None:
        """Unplug or plug in the motion sensor, which resets its registers."""
        self._send_command("setSensorConnected", connected)

    def restart_signals(self) -> None:
        """Play the motion and the sound from their first sample."""
        self._send_command("restartSignals")

    def read_sensor_registers(self) -> bytes:
        return base64.b64decode(self._send_command("readSensorRegisters"))

    def read_flash(self) -> bytes:
        """Return the whole flash, which `start_pico(flash=...)` accepts."""
        return base64.b64decode(self._send_command("readFlash"))

    def _send_command(self, *command: object) -> Any:
        assert self._process.stdout
        print(json.dumps(command), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"the Pico emulator exited with status {self._process.wait()}")
        reply = json.loads(line)
        if reply["fault"]:
            raise RuntimeError(f"the emulated Pico halted: {reply['fault']}")
        return reply["result"]


@contextmanager
def start_pico(
    motion: ArrayLike = ((0, 0, 1),),
    motion_rate: float = 50,
    sound: ArrayLike = (0,),
    chip_id: int = 0x68,
    sensor_clock_error: float = 0,
    flash: bytes | None = None,
) -> Iterator[Pico]:
    """Start a Pico, with an empty file system unless `flash` is given.

    `motion` has rows of (ax, ay, az) in g, optionally followed by (gx, gy, gz) in degrees per second, at `motion_rate`
    Hz. `sound` has 16-bit samples, which play at the rate that the board requests. Both repeat. `chip_id` is the
    sensor's WHO_AM_I value, and `sensor_clock_error` is the relative error of its sample rate.
    """
    install_rp2040js()
    motion_rows = np.asarray(motion, np.float64)
    inputs = {
        "romPath": fetch_boot_rom(),
        "flashPath": flash or build_pico_firmware().read_bytes(),
        "motionPath": np.pad(motion_rows, ((0, 0), (0, 6 - motion_rows.shape[1]))).tobytes(),
        "soundPath": np.asarray(sound, np.int16).tobytes(),
    }
    with tempfile.TemporaryDirectory() as directory, _open_terminal() as (terminal, port):
        settings = {"motionRate": motion_rate, "chipId": chip_id, "clockError": sensor_clock_error}
        paths = {name: str(Path(directory, name)) for name in inputs}
        for name, content in inputs.items():
            Path(paths[name]).write_bytes(content)
        command = ["node", str(EMULATOR_DIRECTORY / "main.js"), json.dumps(settings | paths | {"terminal": terminal})]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, pass_fds=[terminal]) as process:
            try:
                pico = Pico(process, port)
                pico.run_for(BOOT_SECONDS)
                yield pico
                pico.read_statistics()  # raises if the processor has faulted since the last command
            finally:
                process.kill()


@contextmanager
def _open_terminal() -> Iterator[tuple[int, str]]:
    """Yield a pseudo-terminal's master and port name. The port is left closed, so the emulator detects clients."""
    master, slave = os.openpty()
    try:
        tty.setraw(slave)
        port = os.ttyname(slave)
        os.close(slave)
        os.set_blocking(master, False)
        yield master, port
    finally:
        os.close(master)
