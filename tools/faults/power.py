"""Cuts the power at every write of an update. The real host code drives MicroPython's real littlefs and FAT."""

import base64
import os
import random
import select
import signal
import subprocess
import time
import zipfile
from collections import Counter
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from kinetab.errors import KinetabError
from kinetab.link.bundle import MpyTarget, build_bundle, list_required_features, pack_archive
from kinetab.link.client import BoardClient
from kinetab.link.devices import SerialDevice
from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import RawRepl
from kinetab.model.model import Model
from kinetab.translate.mpy import Build, cross_compile
from kinetab.translate.source import RUNTIME_DIRECTORY
from kinetab.translate.to_micropython import translate_board_module
from kinetab_runtime.image import FORMAT_VERSION
from tools.board.unix import find_micropython
from tools.faults.synthetic_models import build_small_model, generate_takes, train_gesture_model

FILE_SYSTEMS = ("littlefs", "fat", "fat_on_bare_flash")
HANG_TIMEOUT_SECONDS = 20
RELEASE_DIRECTORY = Path(__file__).parents[2] / "tests" / "releases" / "0.1.0"
_END_MARKER = b"\0finished\x04"


class PowerCutBoard(RawRepl):
    """The REPL of a simulated board, which is flash_simulator.micropython on the unix port."""

    port = "the flash simulator"

    def __init__(self, file_system: str) -> None:
        script = Path(__file__).with_name("flash_simulator.micropython")
        command = [str(find_micropython()), "-X", "heapsize=16M", str(script), file_system]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        self._firmware_is_running = self._prompt_is_pending = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with self._process:
            self._process.kill()

    def _read_result(self) -> tuple[bytes, str]:
        received = b""
        while not received.partition(_END_MARKER)[2].endswith(b"\x04"):
            if not select.select([self._output], [], [], HANG_TIMEOUT_SECONDS)[0]:
                self._process.send_signal(signal.SIGINT)  # a corrupt FAT can make an import loop forever
                continue
            chunk = os.read(self._output.fileno(), 65536)
            if not chunk:
                raise RuntimeError(f"MicroPython exited: {received!r}")
            received += chunk
        output, _, traceback = received.partition(_END_MARKER)
        return output, traceback[:-1].decode()

    def execute_raw(self, code: str) -> tuple[bytes, str]:
        self._input.write(base64.b64encode(code.encode()) + b"\n")
        return self._read_result()

    def launch_code(self, code: str) -> None:
        code = code.replace("board.run()", "simulator['enable_interrupt'](board).run()")
        self._input.write(base64.b64encode(code.encode()) + b"\n")
        self._firmware_is_running = True

    def reboot(self) -> None:
        if self._firmware_is_running:
            self._input.write(b"\x03")
            self._read_result()
        self._firmware_is_running = False

    def reset(self) -> None:
        self.reboot()
        self.execute_raw("simulator['reset_interpreter']()")

    def write(self, data: bytes) -> None:
        self._prompt_is_pending = True
        if self._firmware_is_running:
            self._input.write(data)
            select.select([self._output], [], [], 30)  # waits for the reply, so that no repeat reaches the REPL

    def read(self) -> bytes:
        if not self._firmware_is_running:
            is_pending, self._prompt_is_pending = self._prompt_is_pending, False
            return b"\r\n>>> " if is_pending else b""
        return os.read(self._output.fileno(), 65536) if select.select([self._output], [], [], 0.02)[0] else b""

    def get_time(self) -> float:
        return time.monotonic()

    def close(self) -> None:
        """Do nothing, because the board outlives a connection."""

    def call_simulator(self, function_name: str, *arguments: int) -> Any:
        return self.evaluate_expression(f"simulator[{function_name!r}](*{arguments!r})")


@dataclass(frozen=True)
class UpdateScenario:
    prepare: Callable[[PowerCutBoard], None]
    update: Callable[[PowerCutBoard], None]


def _flash_model(board: PowerCutBoard, model: Model, build: Build | None = "plain") -> None:
    with closing(BoardClient(SerialDevice(board, build))) as client:
        client.flash(model)


def _perform_handshake(board: PowerCutBoard) -> None:
    with closing(BoardClient(SerialDevice(board, "plain"))) as client:
        client.perform_handshake()


def _flash_two_models(board: PowerCutBoard) -> None:
    _flash_model(board, build_small_model(0, 5000))
    _flash_model(board, build_small_model(1, 5000))


def _install_older_runtime(board: PowerCutBoard, unknown_format: bool) -> None:
    """With `unknown_format`, the board's model is one that only the older runtime can load."""
    _flash_model(board, build_small_model(1))
    installer = RuntimeInstaller(board)
    installer.reset_interpreter()
    files = build_bundle(MpyTarget(), "plain", list_required_features(build_small_model(1)))
    files = files | {"kinetab_board/stamp.py": b"STAMP = 'older'"}
    if unknown_format:
        loader = translate_board_module(RUNTIME_DIRECTORY / "image.py")
        loader = loader.replace(f"VERSION = {FORMAT_VERSION}", "VERSION = 0")
        files["kinetab_runtime/image.mpy"] = cross_compile(loader, "image")
        installer.upload_file("ktab/model0.ktab", b"KTAB" + bytes(4) + build_small_model(1).data[8:])
    installer.upload_file("ktab/a/modules", pack_archive(files))
    installer.upload_file("ktab/a/ready", b"older plain chain,values")


def _install_release(board: PowerCutBoard) -> None:
    """Install the released board, and upload the new runtime, whose writes the `runtime` scenario already cuts."""
    installer = RuntimeInstaller(board)
    installer.reset_interpreter()
    for archive_name in ("board.zip", "plain_kernels.zip"):
        with zipfile.ZipFile(RELEASE_DIRECTORY / archive_name) as archive:
            for path in archive.namelist():
                installer.upload_file(path, archive.read(path))
    installer.install_runtime("plain")


def _teach_gesture(board: PowerCutBoard, shape: int) -> None:
    board.reset()
    board.run_code(f"import kinetab\nkinetab.Board(serve=False).teach('shape{shape}', {generate_takes(shape)})")


def _teach_two_gestures(board: PowerCutBoard) -> None:
    _flash_model(board, train_gesture_model(), build=None)  # the fastest, since every start rebuilds the templates
    _teach_gesture(board, 2)
    _teach_gesture(board, 3)


def _flash_new_model(board: PowerCutBoard) -> None:
    _flash_model(board, build_small_model(2, 7000))


SCENARIOS = {
    "model": UpdateScenario(_flash_two_models, _flash_new_model),
    "runtime": UpdateScenario(lambda board: _install_older_runtime(board, False), _flash_new_model),
    "runtime_and_format": UpdateScenario(lambda board: _install_older_runtime(board, True), _flash_new_model),
    "migration": UpdateScenario(_install_release, _perform_handshake),
    "teaching": UpdateScenario(_teach_two_gestures, lambda board: _teach_gesture(board, 4)),
}


def simulate_power_cuts(
    file_system: str, scenario_name: str, recovery_count: int, cuts_per_recovery: int
) -> Counter[str]:
    """Cut an update at every point. After `recovery_count` of the cuts, repeat the update and cut that too.

    The result counts `cuts`, the cuts after which the `old`, the `new` or `no_model` runs, `recoveries`, and
    `failed_recoveries`.
    """
    scenario, rng, outcomes = SCENARIOS[scenario_name], random.Random(0), Counter[str]()

    def record_update() -> tuple[range, Any]:
        board.call_simulator("start_log")
        with suppress(KinetabError):  # a failure shows as a board that does not run the new model
            scenario.update(board)
        board.reboot()
        return range(board.call_simulator("stop_log")), board.call_simulator("power_up")

    def cut_power(cut_index: int) -> None:
        board.call_simulator("cut_power", cut_index)
        model = board.call_simulator("power_up")[1:]
        outcomes.update(["cuts", "old" if model == old[1:] else "new" if model == new[1:] else "no_model"])

    with PowerCutBoard(file_system) as board:
        scenario.prepare(board)
        old = board.call_simulator("power_up")
        cut_indices, new = record_update()
        if isinstance(old, str) or isinstance(new, str) or old[1:] == new[1:]:
            raise RuntimeError(f"the update fails without a power cut: from {old} to {new}")
        recovery_indices = set(rng.sample(cut_indices, min(recovery_count, len(cut_indices))))
        for cut_index in cut_indices:
            cut_power(cut_index)
            if cut_index in recovery_indices:
                second_indices, recovered = record_update()
                outcomes.update(recoveries=1, failed_recoveries=int(recovered != new))
                for second_index in rng.sample(second_indices, min(cuts_per_recovery, len(second_indices))):
                    cut_power(second_index)
                board.run_code("simulator['histories'].pop()")
    return outcomes
