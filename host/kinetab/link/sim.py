"""The `sim` port: the real firmware and protocol in this process, with a directory as the flash memory."""

import tempfile
import time
import traceback
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from kinetab.errors import KinetabError
from kinetab.link.bundle import Features
from kinetab.link.replies import HelloReply
from kinetab_board.app import Board
from kinetab_board.system import System

HEAP_BYTES = 1 << 25  # more than any image may need
_TICKS_PERIOD = 1 << 30


class SimSystem:
    """The host's implementation of kinetab_board.system.System."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.incoming: deque[int] = deque()
        self.outgoing = bytearray()
        self.write = self.outgoing.extend
        self.print_exception = traceback.print_exception
        self.has_pins = False
        self._clock = clock

    def ticks_ms(self) -> int:
        return int(self._clock() * 1e3) % _TICKS_PERIOD

    def ticks_us(self) -> int:
        return int(self._clock() * 1e6) % _TICKS_PERIOD

    def ticks_diff(self, end: int, start: int) -> int:
        return (end - start + _TICKS_PERIOD // 2) % _TICKS_PERIOD - _TICKS_PERIOD // 2

    def sleep_ms(self, milliseconds: int) -> None:
        time.sleep(milliseconds / 1000)

    def mem_free(self) -> int:
        return HEAP_BYTES

    def collect(self) -> None:
        pass

    def ipoll(self, _timeout_ms: int) -> tuple[bool]:
        return (bool(self.incoming),)

    def readinto(self, buffer: bytearray) -> int:
        buffer[0] = self.incoming.popleft()
        return 1


def _reject_sensor_request(_image: object) -> Any:
    raise ValueError("the sim port has no sensors")


class SimDevice:
    """The firmware runs whenever the host reads from it. Without `directory`, `close` discards its files."""

    def __init__(
        self, directory: str | Path | None = None, source: Callable[[Any], Any] = _reject_sensor_request
    ) -> None:
        self._temporary_directory = None if directory else tempfile.TemporaryDirectory(prefix="kinetab-sim-")
        self.directory = Path(self._temporary_directory.name if self._temporary_directory else directory or "")
        try:
            self.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise KinetabError(f"cannot keep the sim port's files in {directory}: {error.strerror}") from error
        self.transport = self
        self._source = source
        self.start_firmware(0)

    def start_firmware(self, required_heap_bytes: int, load_model: bool = True) -> None:
        self.system = SimSystem(self.get_time)
        self.firmware = Board(
            source=self._source, directory=str(self.directory), system=cast(System, self.system), start=load_model
        )

    def require_features(self, features: Features) -> None:
        """Do nothing, because the host has every module."""

    def accepts_firmware(self, hello: HelloReply) -> bool:
        return True

    def require_autostart(self) -> None:
        """Do nothing, because this firmware needs no main.py."""

    def commit_firmware(self) -> bool:
        return False

    def write(self, data: bytes) -> None:
        self.system.incoming.extend(data)

    def read(self) -> bytes:
        self.firmware.poll()
        data = bytes(self.system.outgoing)
        self.system.outgoing.clear()
        return data

    def get_time(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        self.firmware.stop()
        if self._temporary_directory:
            self._temporary_directory.cleanup()
