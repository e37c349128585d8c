"""Starts an emulated Raspberry Pi Pico and prints its serial port: python -m tools.board [RECORDING]."""

import argparse
import contextlib
import signal
import sys
from pathlib import Path
from typing import Any

from kinetab.errors import KinetabError
from tools.board.emulator import describe_missing_tools
from tools.board.pico import start_pico
from tools.board.pico.signals import load_signals


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.board", description="Run an emulated Pico until Ctrl-C.")
    parser.add_argument("recording", nargs="?", type=Path, help="motion or sound for the sensors to play in a loop")
    recording = parser.parse_args().recording
    if problem := describe_missing_tools():
        sys.exit(problem)
    try:
        signals: dict[str, Any] = load_signals(recording) if recording else {}
    except KinetabError as error:
        sys.exit(str(error))
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), start_pico(**signals) as pico:
        print(pico.port, flush=True)
        print(f"The Pico is running. Try `kinetab flash MODEL --port {pico.port}`; Ctrl-C stops it.", file=sys.stderr)
        signal.pause()


if __name__ == "__main__":
    main()
