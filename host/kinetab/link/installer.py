"""Installs the runtime into the spare one of two directories, which is used only after it is marked ready."""

import base64
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from copy import replace

from kinetab.errors import KinetabError, Parameter
from kinetab.link.bundle import (
    DEFAULT_MAIN,
    FIRMWARE_DIRECTORY,
    RECORDING_FEATURES,
    Features,
    MpyTarget,
    build_slot_files,
    format_stamp,
    list_all_features,
    parse_stamp_features,
    read_launcher,
)
from kinetab.link.repl import RawRepl, RemoteError, ReplProtocolError
from kinetab.log import log_info, log_warning
from kinetab.progress import show_progress
from kinetab.translate.mpy import Build
from kinetab.translate.to_micropython import translate_board_module

RUNTIME_SLOTS = ("ktab/a", "ktab/b")
CHUNK_BYTES = 1536
LAUNCHER_SIGNATURE = b"# Installed as kinetab.py"  # every release's launcher begins with this
RELEASED_LAUNCHER_CHECKSUMS = (0x8B754506,)  # CRC-32 of each released launcher that can start this runtime
_RUNTIME_FILE_PATTERN = re.compile(r"[\w/]+(\.m?py)?", re.ASCII)


def require_heap(required_bytes: int, available_bytes: int) -> None:
    if required_bytes > available_bytes:
        raise KinetabError(
            t"the model needs {required_bytes} bytes of RAM and the board has {available_bytes} free; "
            t"train a smaller model with {Parameter('max_bytes')}"
        )


def is_disk_full(error: Exception) -> bool:
    """Return whether a board's error is ENOSPC, which some ports report only by its number."""
    return "ENOSPC" in str(error) or str(error) == "OSError: 28"


class RuntimeInstaller:
    """Calls the functions of `kinetab_board.installer` through the raw REPL."""

    def __init__(self, repl: RawRepl) -> None:
        self._repl = repl
        self._slot = RUNTIME_SLOTS[0]
        self._stamp = ""
        # True while the new runtime cannot run the board's model. The old runtime then still starts at power-up.
        self.is_provisional = False

    def reset_interpreter(self) -> None:
        """Reset the interpreter, and define the installer's functions in it."""
        self._repl.reset()
        self._repl.run_code(translate_board_module(FIRMWARE_DIRECTORY / "installer.py"))

    def install_runtime(
        self, build: Build | None, required_heap_bytes: int = 0, features: Features = frozenset()
    ) -> None:
        """Ensure that the board has this version's runtime, intact, with `features` and its previous ones.

        Without `build`, an installed build is kept, and a new installation gets the fastest build that loads.
        """
        self.reset_interpreter()
        mpy_word, free_heap_bytes, has_model, *stamps = self._repl.evaluate_expression("probe_board()")
        require_heap(required_heap_bytes, free_heap_bytes)
        launcher_prefix = self._repl.evaluate_expression("read_prefix('kinetab.py')")
        if launcher_prefix and not launcher_prefix.startswith(LAUNCHER_SIGNATURE):
            raise KinetabError("the board has a kinetab.py of its own, and the runtime needs that name; rename it")
        has_deflate = self._repl.evaluate_expression("has_module('deflate')")
        target = replace(MpyTarget.from_mpy_word(mpy_word), has_deflate=has_deflate)
        if build and build not in target.builds:
            raise KinetabError(f"this board cannot run the {build} build; it can run {' or '.join(target.builds)}")
        builds = [build] if build else target.builds
        ready_index = next((index for index, stamp in enumerate(stamps) if stamp is not None), None)
        self.is_provisional = False
        if ready_index is not None:
            self._slot = RUNTIME_SLOTS[ready_index]
            stamp = stamps[ready_index].decode(errors="replace")
            installed_features = parse_stamp_features(stamp)
            features |= installed_features
            for candidate in builds:
                if format_stamp(candidate, installed_features) != stamp:
                    continue
                if features == installed_features and self._has_files(build_slot_files(target, candidate, features)):
                    self._install_launcher()
                    return
                builds = builds[builds.index(candidate) :]  # adding features keeps the build
                break
        elif has_model:
            features = list_all_features()  # there is no record of what the stored models need
        elif not features:
            features = RECORDING_FEATURES  # a first connection without a model is usually for recording
        self._slot = RUNTIME_SLOTS[ready_index == 0]
        can_run_model = self._install_first_working_build(target, builds, features)
        self.is_provisional = ready_index is not None and not can_run_model
        if not self.is_provisional:
            self.mark_ready()

    def _install_first_working_build(self, target: MpyTarget, builds: list[Build], features: Features) -> bool:
        """Return whether the installed runtime can run the board's model."""
        build, *fallback_builds = builds
        log_info(f"installing the runtime, with {build} kernels")
        self._upload_slot(build_slot_files(target, build, features))
        self._stamp = format_stamp(build, features)
        try:
            self._repl.run_code(self._format_startup_code(load_model=True))
            return bool(self._repl.evaluate_expression("verify_runtime(board)"))
        except RemoteError as error:
            if not fallback_builds:
                raise KinetabError(t"the runtime does not start on this board ({error})") from error
            log_warning(t"the {build} kernels do not load on this board ({error})")
        finally:
            self.reset_interpreter()
        return self._install_first_working_build(target, fallback_builds, features)

    def mark_ready(self) -> None:
        """Make the new runtime start at power-up, and delete the old one. While both are marked, either can start."""
        old_slot = RUNTIME_SLOTS[self._slot == RUNTIME_SLOTS[0]]
        self._install_launcher()
        self.upload_file(f"{self._slot}/ready", self._stamp.encode())
        self._repl.run_code(f"remove_tree('{old_slot}/ready');remove_tree('{old_slot}')")
        self.is_provisional = False

    def _install_launcher(self) -> None:
        """Keep a released launcher, because FAT deletes a file before it renames another over it."""
        if self._repl.evaluate_expression("compute_checksum('kinetab.py')") not in RELEASED_LAUNCHER_CHECKSUMS:
            self._replace_file("kinetab.py", read_launcher())

    def enable_autostart(self) -> None:
        """Give the board a main.py that runs the model, unless it has one with code."""
        comments = self._repl.evaluate_expression("read_if_only_comments('main.py')")
        if comments is not None:  # the stm32 port creates a main.py that holds one comment
            self._replace_file("main.py", (comments.rstrip() + b"\n" + DEFAULT_MAIN).lstrip())
        elif not self._repl.evaluate_expression("file_contains('main.py',b'kinetab')"):
            log_warning(
                "the board's own main.py is unchanged; to recognise at power-up, add `import kinetab; kinetab.run()`"
            )

    def launch_firmware(self, load_model: bool = True) -> None:
        self._repl.reset()  # frees the 5 kB of heap that the installer's functions occupy
        self._repl.launch_code(f"{self._format_startup_code(load_model)};board.run()")

    def _format_startup_code(self, load_model: bool) -> str:
        return (
            f"import os,sys;sys.path.insert(0,os.getcwd().rstrip('/')+'/{self._slot}');"
            f"from kinetab_board.app import Board;board=Board(start={load_model});board.hosted=True"
        )

    def _has_files(self, files: dict[str, bytes]) -> bool:
        """Return whether the slot holds exactly `files`, apart from its `ready` file."""
        checksums = self._repl.evaluate_expression(f"compute_checksums({self._slot!r})")
        checksums.pop("ready", None)
        return bool(checksums == {name: zlib.crc32(content) for name, content in files.items()})

    def _clear_slot(self) -> None:
        """Delete the slot's directory. A corrupt one is renamed instead.

        FAT extends a directory before it clears the new cluster, so a power cut can leave invalid entries in it.
        Deleting those entries could free the clusters of other files.
        """
        with suppress(RemoteError):
            paths = self._repl.evaluate_expression(f"list_files({self._slot!r})")
            if all(_RUNTIME_FILE_PATTERN.fullmatch(path) for path in paths):
                self._repl.run_code(f"remove_tree({self._slot!r})")
                return
        log_warning(f"{self._slot} is corrupt, so it is renamed and no longer used")
        self._repl.run_code(f"quarantine_directory({self._slot!r})")

    def _upload_slot(self, files: dict[str, bytes]) -> None:
        self._repl.run_code(f"remove_tree('{self._slot}/ready')")
        with suppress(RemoteError):
            if self._has_files(files):
                return
        self._clear_slot()
        with show_progress("installing the runtime", sum(map(len, files.values()))) as advance:
            for name, content in files.items():
                self.upload_file(f"{self._slot}/{name}", content, advance)

    def upload_file(self, path: str, content: bytes, advance: Callable[[int], None] = lambda _size: None) -> None:
        """Write a file on the board, and verify its checksum. `advance` receives the size of each chunk."""
        # The file stays open between chunks, because littlefs rewrites the last block for each append.
        self._repl.run_code(f"file=create_file({path!r})")
        for offset in range(0, len(content), CHUNK_BYTES):
            chunk = content[offset : offset + CHUNK_BYTES]
            # The checksum of the file covers the data, so the code needs none.
            _, traceback = self._repl.execute_raw(f"file.write(a2b_base64({base64.b64encode(chunk)!r}))")
            if traceback:
                cause = traceback.strip().splitlines()[-1]
                raise RemoteError(cause) if cause.startswith("OSError") else ReplProtocolError(cause)
            advance(len(chunk))
        self._repl.run_code("file.close()")
        if not self._has_content(path, content):
            raise ReplProtocolError(f"{path} has the wrong checksum after it was written")

    def _has_content(self, path: str, content: bytes) -> bool:
        return bool(self._repl.evaluate_expression(f"compute_checksum({path!r})") == zlib.crc32(content))

    def _replace_file(self, path: str, content: bytes) -> None:
        """Write a file under a temporary name and rename it, so that no partial file can run at power-up.

        The temporary file is in the same directory. On littlefs a rename between directories takes two writes, and
        after a power cut between them another file of the source directory can be unreadable.
        """
        if not self._has_content(path, content):
            self.upload_file(f"{path}.tmp", content)
            self._repl.run_code(f"os.rename('{path}.tmp',{path!r})")
