"""Runs code on a board through MicroPython's raw REPL, with a checksum on the code and on the result."""

import ast
import contextlib
import io
import struct
import time
import zlib
from abc import abstractmethod
from collections.abc import Iterator
from typing import Any

from mpremote.transport import TransportError, TransportExecError
from mpremote.transport_serial import SerialTransport

from kinetab.errors import KinetabError
from kinetab.link.ports import open_serial_port
from kinetab.link.rpc import Transport

READ_TIMEOUT_SECONDS = 0.02
REPL_TIMEOUT_SECONDS = 2.0
BOOT_TIMEOUT_SECONDS = 12.0  # a soft reset runs boot.py, which may wait for a network
POLL_SECONDS = 0.001
EXECUTION_TIMEOUT_SECONDS = 60.0
_RAW_BANNER = b"raw REPL; CTRL-B to exit\r\n"
_CHECKSUM_MISMATCH = "checksum mismatch"


class ReplProtocolError(KinetabError):
    """The REPL sent an unexpected or corrupt response. A retry may succeed."""


class RemoteError(KinetabError):
    """Code raised an exception on the board."""


class RawRepl(Transport):
    """A transport that carries either the raw REPL protocol or the firmware's frames."""

    port: str

    @abstractmethod
    def reset(self) -> None:
        """Interrupt the running program, and soft-reset the interpreter without running main.py."""

    @abstractmethod
    def execute_raw(self, code: str) -> tuple[bytes, str]:
        """Run `code` without a checksum. Return its output and its traceback, which is empty on success."""

    @abstractmethod
    def launch_code(self, code: str) -> None:
        """Start `code` and return without waiting for it to end."""

    @abstractmethod
    def reboot(self) -> None:
        """Soft-reset the board so that it runs main.py, as it does after power-up."""

    @abstractmethod
    def close(self) -> None: ...

    def run_code(self, code: str) -> bytes:
        """Return the output of `code`. The board verifies a checksum first, since a bit error could change a path."""
        source = code.encode()
        guard = f"from binascii import crc32\n_={source!r}\nif crc32(_)!={zlib.crc32(source)}:raise Exception"
        output, traceback = self.execute_raw(f"{guard}({_CHECKSUM_MISMATCH!r})\nexec(_)\ndel _")
        if traceback:
            cause = traceback.strip().splitlines()[-1]
            if _CHECKSUM_MISMATCH in cause or '"<string>"' not in traceback:
                raise ReplProtocolError(f"the board reported {cause}")
            raise RemoteError(cause)
        return output

    def evaluate_expression(self, expression: str) -> Any:
        """Return the value of `expression`, whose repr must be a Python literal."""
        output = self.run_code(f"_=repr(({expression})).encode()\nprint('\\n%d'%crc32(_),_.decode())")
        checksum, _, value = output.rstrip().rpartition(b"\n")[2].partition(b" ")
        if checksum != b"%d" % zlib.crc32(value) or not value:
            raise ReplProtocolError(f"{_CHECKSUM_MISMATCH} in the board's response")
        return ast.literal_eval(value.decode())


class SerialRepl(RawRepl):
    def __init__(self, port: str) -> None:
        self.port = port
        try:
            # The timeout is set only here. On Windows, each change reconfigures the port and can corrupt bytes.
            self._transport = SerialTransport(port, timeout=REPL_TIMEOUT_SECONDS)
        except (TransportError, ValueError) as error:
            open_serial_port(port).close()  # raises an error with the cause, which mpremote hides
            raise KinetabError(f"cannot open {port}; try again") from error
        self._serial = self._transport.serial
        if not port.startswith("rfc2217://"):  # pyserial's client has no write timeout
            self._serial.write_timeout = 5 * REPL_TIMEOUT_SECONDS

    @contextlib.contextmanager
    def _translate_io_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise KinetabError(f"lost the connection to {self.port} ({error}); check the cable") from error

    @contextlib.contextmanager
    def _use_repl(self) -> Iterator[None]:
        # mpremote prints unexpected input to standard output, which is reserved for results.
        with self._translate_io_errors(), contextlib.redirect_stdout(io.StringIO()):
            try:
                yield
            except (TransportError, TransportExecError, struct.error) as error:
                raise ReplProtocolError("MicroPython's REPL did not respond") from error

    def _interrupt_program(self) -> None:
        # Ctrl-C must precede mpremote's carriage return, which would execute any noise in the line buffer. It is
        # repeated because a program may catch the first one, and running firmware would consume mpremote's Ctrl-A.
        for _ in range(3):
            self._serial.write(b"\x03")
            time.sleep(READ_TIMEOUT_SECONDS)
        self._transport.use_raw_paste = True

    def reset(self) -> None:
        with self._use_repl():
            self._interrupt_program()
            self._transport.enter_raw_repl(soft_reset=False, timeout_overall=REPL_TIMEOUT_SECONDS)
            self._serial.write(b"\x04")
            for ending, timeout in (b"soft reboot\r\n", REPL_TIMEOUT_SECONDS), (_RAW_BANNER, BOOT_TIMEOUT_SECONDS):
                if not self._transport.read_until(1, ending, timeout, timeout_overall=timeout).endswith(ending):
                    raise TransportError("the soft reset did not complete")

    def execute_raw(self, code: str) -> tuple[bytes, str]:
        with self._use_repl():
            output, traceback = self._transport.exec_raw(code, timeout=EXECUTION_TIMEOUT_SECONDS)
        return output, traceback.decode(errors="replace")

    def launch_code(self, code: str) -> None:
        with self._use_repl():
            self._transport.exec_raw_no_follow(code)

    def reboot(self) -> None:
        with self._use_repl():
            self._interrupt_program()
            self._transport.exit_raw_repl()
            self._serial.write(b"\x04")
            self._transport.read_until(1, b"soft reboot\r\n", timeout_overall=REPL_TIMEOUT_SECONDS)

    def write(self, data: bytes) -> None:
        with self._translate_io_errors():
            self._serial.write(data)

    def read(self) -> bytes:
        with self._translate_io_errors():
            deadline = self.get_time() + READ_TIMEOUT_SECONDS
            while not self._serial.in_waiting and self.get_time() < deadline:
                time.sleep(POLL_SECONDS)
            return bytes(self._serial.read(self._serial.in_waiting))

    def get_time(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        with contextlib.suppress(OSError):  # not every port has the modem lines that mpremote clears
            self._transport.close()
        self._serial.close()
