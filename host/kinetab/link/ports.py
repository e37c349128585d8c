"""Finds a board's serial port, and explains why a port cannot be opened."""

import errno
import os
import sys
lazy import grp

import serial
from serial.tools.list_ports import comports

from kinetab.errors import KinetabError, Message, Parameter

_NO_BOARD_ADVICE = Message(t"plug in a board that runs MicroPython, or simulate one with {Parameter('port', 'sim')}")


def list_usb_ports() -> list[str]:
    """Return the USB serial ports. A computer's built-in and Bluetooth ports are never boards."""
    return sorted(port.device for port in comports() if port.vid is not None)


def find_port() -> str:
    ports = list_usb_ports()
    if not ports:
        raise KinetabError(t"no USB serial port was found; {_NO_BOARD_ADVICE}")
    if len(ports) > 1:
        raise KinetabError(t"there are several serial ports ({', '.join(ports)}); choose one with {Parameter('port')}")
    return ports[0]


def explain_open_error(port: str, error: Exception) -> KinetabError:
    error_number = getattr(error, "errno", None)
    text = str(error)  # on Windows, pyserial gives only the name of the cause
    if error_number == errno.ENOENT or "FileNotFoundError" in text:
        ports = list_usb_ports()
        remedy = f"the serial ports here are {', '.join(ports)}" if ports else _NO_BOARD_ADVICE
        return KinetabError(t"there is no port {port}; {remedy}")
    if error_number in (errno.EBUSY, errno.EAGAIN) or "PermissionError" in text:
        return KinetabError(f"{port} is busy; close the program that has it open, such as Thonny, mpremote or kinetab")
    if error_number in (errno.EACCES, errno.EPERM):
        return KinetabError(f"no permission to use {port}; {_get_permission_advice(port)}")
    return KinetabError(t"cannot use {port} as a serial port ({text}); pass a board's port as {Parameter('port')}")


def _get_permission_advice(port: str) -> str:
    if sys.platform != "linux":
        return "ask an administrator for access to it"
    try:
        group = grp.getgrgid(os.stat(port).st_gid).gr_name
    except OSError, KeyError:
        group = "dialout"
    return f"run `sudo usermod -aG {'dialout' if group == 'root' else group} $USER`, then log in again"


def open_serial_port(port: str, baud: int = 115200, timeout: float | None = None) -> serial.Serial:
    """Open a port with pyserial, or raise an error that names the remedy."""
    try:
        return serial.serial_for_url(port, baudrate=baud, timeout=timeout, exclusive=True)
    except (OSError, ValueError) as error:
        raise explain_open_error(port, error) from error
