"""The device behind a port, and the life cycle of its firmware: installation, start and commit."""

from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from kinetab.errors import KinetabError
from kinetab.link.bundle import Features, compute_source_digest
from kinetab.link.installer import RuntimeInstaller, is_disk_full
from kinetab.link.repl import RawRepl, RemoteError, ReplProtocolError
from kinetab.link.replies import HelloReply
from kinetab.link.rpc import Transport
from kinetab.translate.mpy import Build

MAX_ATTEMPTS = 4


class Device(Protocol):
    @property
    def transport(self) -> Transport: ...

    def require_features(self, features: Features) -> None:
        """Accept from now on only firmware that has `features`, and install them if necessary."""

    def accepts_firmware(self, hello: HelloReply) -> bool:
        """Return whether the firmware that sent `hello` can be used without a restart."""

    def start_firmware(self, required_heap_bytes: int, load_model: bool = True) -> None:
        """Install the firmware if necessary, and start it."""

    def require_autostart(self) -> None:
        """From now on, give a board that has no main.py one that runs the model."""

    def commit_firmware(self) -> bool:
        """Make the running firmware the one that is used after power-up. Return whether it was restarted."""

    def close(self) -> None: ...


class SerialDevice:
    """A board with a MicroPython REPL on its transport."""

    def __init__(self, transport: RawRepl, build: Build | None = None) -> None:
        self.transport = transport
        self._build = build
        self._installer = RuntimeInstaller(transport)
        self._main_interrupted = False
        self._features: Features = frozenset()
        self._requires_autostart = self._has_autostart = False

    def require_autostart(self) -> None:
        self._requires_autostart = True

    def require_features(self, features: Features) -> None:
        self._features |= features

    def accepts_firmware(self, hello: HelloReply) -> bool:
        # Firmware that an earlier connection started may differ from the firmware that starts at power-up.
        is_trusted = self._main_interrupted or not hello.hosted
        is_current = hello.digest == compute_source_digest() and self._build in (None, hello.build)
        return is_trusted and is_current and self._features <= hello.features

    def start_firmware(self, required_heap_bytes: int, load_model: bool = True) -> None:
        def install_and_launch() -> None:
            self.transport.reset()  # raises if the port has no REPL, which `close` must then not reboot
            self._main_interrupted = True
            self._installer.install_runtime(self._build, required_heap_bytes, self._features)
            self._enable_autostart()
            self._installer.launch_firmware(load_model)

        self._retry_action(install_and_launch)

    def _enable_autostart(self) -> None:
        if self._requires_autostart and not self._has_autostart:
            self._installer.enable_autostart()
            self._has_autostart = True

    def commit_firmware(self) -> bool:
        def commit_and_launch() -> None:
            self._installer.reset_interpreter()
            if self._installer.is_provisional:
                self._installer.mark_ready()
            self._enable_autostart()
            self._installer.launch_firmware()

        lacks_autostart = self._requires_autostart and not self._has_autostart
        needs_restart = self._main_interrupted and (self._installer.is_provisional or lacks_autostart)
        if needs_restart:
            self._retry_action(commit_and_launch)
        return needs_restart

    def _retry_action(self, action: Callable[[], None]) -> None:
        port = self.transport.port
        for remaining_attempts in reversed(range(MAX_ATTEMPTS)):
            try:
                return action()
            except RemoteError as error:
                cause = "its file system is full; delete some files" if is_disk_full(error) else error
                raise KinetabError(t"cannot install the runtime on {port}: {cause}") from error
            except ReplProtocolError as error:
                if not remaining_attempts:
                    raise KinetabError(
                        t"cannot communicate with {port}: {error}; check that the board runs MicroPython, and reset it"
                    ) from error

    def close(self) -> None:
        try:
            if self._main_interrupted:
                with suppress(KinetabError):  # an unplugged board runs main.py at its next power-up
                    self.transport.reboot()
        finally:
            self.transport.close()
