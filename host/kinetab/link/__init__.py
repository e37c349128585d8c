"""The serial link to a board.

with kinetab.link.connect("sim") as board:
    board.flash(model)
"""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from kinetab.link.client import BoardClient
from kinetab.link.devices import Device, SerialDevice
from kinetab.link.ports import find_port
from kinetab.link.repl import SerialRepl
from kinetab.link.sim import SimDevice
from kinetab.translate.mpy import Build

__all__ = ["BoardClient", "connect"]


@contextmanager
def connect(port: str | None = None, build: Build | None = None) -> Iterator[BoardClient]:
    """Connect to a serial port, to `sim`, or to `sim:DIRECTORY`, which keeps its files.

    The default `port` is the only USB serial port. `build` forces a build of the kernels. Installations, fallbacks and
    restarts are reported through the logger `kinetab`.
    """
    scheme, _, directory = (port or "").partition(":")
    device: Device = SimDevice(directory) if scheme == "sim" else SerialDevice(SerialRepl(port or find_port()), build)
    with closing(BoardClient(device)) as client:
        yield client
