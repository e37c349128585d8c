import errno
import os
import socket
import sys
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
import serial
from serial import rfc2217

from kinetab.errors import KinetabError
from kinetab.link import connect, ports, repl
from kinetab.link.bundle import MpyTarget

needs_terminals = pytest.mark.skipif(sys.platform == "win32", reason="needs pseudo-terminals")


@pytest.fixture
def add_usb_ports(monkeypatch):
    found = [SimpleNamespace(device="/dev/ttyS0", vid=None)]
    monkeypatch.setattr(ports, "comports", lambda: found)
    return lambda *names: found.extend(SimpleNamespace(device=name, vid=0x2E8A) for name in names)


@pytest.fixture
def terminal():
    ends = os.openpty()
    yield os.ttyname(ends[1])
    for end in ends:
        os.close(end)


def connect_to(port):
    with connect(port) as board:
        board.perform_handshake()


def test_find_port_returns_the_only_usb_port_and_lists_several(add_usb_ports):
    with pytest.raises(KinetabError, match=r"no USB serial port.*port='sim'"):
        ports.find_port()
    add_usb_ports("COM3")
    assert ports.find_port() == "COM3"
    add_usb_ports("COM4")
    with pytest.raises(KinetabError, match=r"COM3, COM4.*with port"):
        ports.find_port()


def test_the_error_for_a_missing_port_lists_the_existing_ports(add_usb_ports, tmp_path):
    add_usb_ports("COM3")
    with pytest.raises(KinetabError, match=r"there is no port.*COM3"):
        connect_to(str(tmp_path / "ttyACM9"))


def test_a_regular_file_is_rejected_and_not_modified(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(KinetabError, match="port"):
        connect_to(str(tmp_path / "notes"))
    assert (tmp_path / "notes").read_text() == "mine"


@needs_terminals
def test_the_error_for_a_busy_port_names_the_remedy(terminal):
    with ports.open_serial_port(terminal), pytest.raises(KinetabError, match="busy; close"):
        connect_to(terminal)


def test_the_error_for_missing_permission_names_the_remedy():
    error = ports.explain_open_error("/dev/ttyACM9", serial.SerialException(errno.EACCES, "Permission denied"))
    assert ("usermod -aG" if sys.platform == "linux" else "administrator") in str(error)


@needs_terminals
def test_an_unresponsive_device_raises_and_prints_nothing(terminal, monkeypatch, capsys):
    monkeypatch.setattr(repl, "REPL_TIMEOUT_SECONDS", 0.05)
    with pytest.raises(KinetabError, match="check that the board runs MicroPython"):
        connect_to(terminal)
    assert capsys.readouterr().out == ""


def test_an_rfc2217_port_carries_data_both_ways():
    def serve_loopback(listener):
        with listener.accept()[0] as connection, serial.serial_for_url("loop://") as port:
            manager = rfc2217.PortManager(port, SimpleNamespace(write=connection.sendall))
            while data := connection.recv(1024):
                connection.sendall(b"".join(manager.filter(data)))

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve_loopback, args=[listener], daemon=True).start()
        with closing(repl.SerialRepl(f"rfc2217://127.0.0.1:{listener.getsockname()[1]}")) as transport:
            transport.write(b"x")
            assert next(filter(None, (transport.read() for _ in range(500)))) == b"x"


@pytest.mark.parametrize(
    ("word", "target", "fastest"),
    [
        (4870, MpyTarget(True, "armv6m"), "native"),  # a Pico
        (7942, MpyTarget(True, "armv7emsp"), "native"),  # a Pico 2
        (11014, MpyTarget(True, "xtensawin"), "native"),  # an ESP32
        (12038 | 1 << 16, MpyTarget(True, "rv32imc"), "native"),  # an ESP32-C3, with flags for its extensions
        (774, MpyTarget(True, None), "plain"),  # no native emitter
        (4614, MpyTarget(True, None), "plain"),  # a Pico with MicroPython 1.22
        (7, MpyTarget(False, None), "plain"),
        (0, MpyTarget(False, None), "plain"),
    ],
)
def test_the_build_follows_from_the_boards_mpy_word(word, target, fastest):
    assert (MpyTarget.from_mpy_word(word), MpyTarget.from_mpy_word(word).builds[0]) == (target, fastest)
