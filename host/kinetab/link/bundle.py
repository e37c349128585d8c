"""The files of the runtime and the firmware, built for one kind of board."""

import hashlib
import struct
import zlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import kinetab_board
from kinetab.model.model import Model
from kinetab.translate import mpy
from kinetab.translate.mpy import Build
from kinetab.translate.source import RUNTIME_DIRECTORY, list_kernel_kinds
from kinetab.translate.to_micropython import translate_board_module, translate_to_plain

FIRMWARE_DIRECTORY = Path(kinetab_board.__file__).parent
DEFAULT_MAIN = b"import kinetab\n\nkinetab.run()\n"

# The .mpy version that mpy-cross writes. Bytecode requires only the major version to match; machine code requires both.
MPY_VERSION, MPY_SUBVERSION = 6, 3
# Indexed by the architecture field of sys.implementation._mpy. mpy-cross supports no architecture beyond these.
ARCHITECTURES = [None, "x86", "x64", "armv6", "armv6m", "armv7m", "armv7em", "armv7emsp", "armv7emdp"]
ARCHITECTURES += ["xtensa", "xtensawin", "rv32imc"]
_EXCLUDED_MODULES = ("archive.py", "installer.py", "interface.py", "launcher.py", "stamp.py")
# The optional modules, and the feature that needs each. All other modules but the kernels are always installed.
_MODULE_FEATURES = {
    "kinetab_board/sensors/audio_reader": "audio",
    "kinetab_board/sensors/microphones": "audio",
    "kinetab_board/sensors/recording": "recording",
    "kinetab_board/sensors/rp2_microphone": "audio",
    "kinetab_board/event_log": "log",
    "kinetab_board/teaching": "dtw",
    "kinetab_runtime/teach": "dtw",
    "kinetab_runtime/teach_store": "dtw",
    "kinetab_runtime/teach_templates": "dtw",
    "kinetab_runtime/facts": "facts",
}

# A feature is a stage kind, "audio" for the microphone drivers, "recording" for sampling without a model, or "log"
# for the event log.
type Features = frozenset[str]
RECORDING_FEATURES = frozenset({"audio", "recording"})
LOG_FEATURES = frozenset({"log"})


@dataclass(frozen=True)
class MpyTarget:
    """The kinds of module that a board's MicroPython can load."""

    loads_mpy: bool = True
    architecture: str | None = None  # None if it cannot load kinetab's machine code
    has_deflate: bool = False

    @staticmethod
    def from_mpy_word(mpy_word: int) -> MpyTarget:
        """Decode the board's sys.implementation._mpy."""
        version, subversion, architecture_index = mpy_word & 0xFF, mpy_word >> 8 & 3, mpy_word >> 10 & 0xF
        loads_machine_code = (version, subversion) == (MPY_VERSION, MPY_SUBVERSION) and architecture_index < len(
            ARCHITECTURES
        )
        return MpyTarget(version == MPY_VERSION, ARCHITECTURES[architecture_index] if loads_machine_code else None)

    @property
    def builds(self) -> list[Build]:
        """The builds that the board can run, fastest first."""
        if self.architecture is None:
            return ["plain"]
        return ["native", "viper", "plain"] if mpy.has_native_build(self.architecture) else ["viper", "plain"]


@cache
def compute_source_digest() -> str:
    """Return a hash of all sources of a bundle, which is much faster to compute than the bundle itself."""
    sources = [
        path
        for root in (RUNTIME_DIRECTORY, FIRMWARE_DIRECTORY, mpy.NATIVE_DIRECTORY.parent)
        for path in sorted(root.rglob("*.py"))
    ]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:16]


def list_all_features() -> Features:
    return frozenset({*list_kernel_kinds(), *RECORDING_FEATURES, *LOG_FEATURES} - {"readings"})


def list_required_features(model: Model) -> Features:
    kinds = {stage.kind for layer in model.image.layers for stage in layer.stages}
    return frozenset(kinds | {"audio" for sensor in model.image.sensors if sensor.kind == "audio"})


def format_stamp(build: Build, features: Features | None = None) -> str:
    """Return the text that identifies an installation. It lists the `features` unless it has all of them."""
    is_partial = features is not None and features != list_all_features()
    return f"{compute_source_digest()} {build}" + (" " + ",".join(sorted(features or ())) if is_partial else "")


def parse_stamp_features(stamp: str) -> Features:
    """Return the features in a stamp of any release. Those that this version does not have are left out."""
    fields = stamp.split(" ")
    return list_all_features().intersection(fields[2].split(",")) if len(fields) > 2 else list_all_features()


def read_launcher() -> bytes:
    return (FIRMWARE_DIRECTORY / "launcher.py").read_text().encode()


@cache
def build_bundle(target: MpyTarget, build: Build, features: Features | None = None) -> dict[str, bytes]:
    """Return the modules that provide `features`, or else all features, by their path below `sys.path`."""
    features = list_all_features() if features is None else features
    kinds = sorted(features - RECORDING_FEATURES - LOG_FEATURES | {"readings"})
    modules = [path for path in sorted(FIRMWARE_DIRECTORY.rglob("*.py")) if path.name not in _EXCLUDED_MODULES]
    module_paths = {path.relative_to(FIRMWARE_DIRECTORY.parent).with_suffix("").as_posix(): path for path in modules}
    if target.loads_mpy:
        files = mpy.build_runtime_files(kinds, build, target.architecture)
        files |= {f"{name}.mpy": mpy.build_module_mpy(path) for name, path in module_paths.items()}
    else:
        names = [name.removesuffix(".mpy") for name in mpy.build_runtime_files(kinds, "plain")]
        module_paths |= {name: RUNTIME_DIRECTORY.parent / f"{name}.py" for name in names}
        files = {f"{name}.py": translate_board_module(path).encode() for name, path in module_paths.items()}
        files |= {f"kinetab_runtime/kernels/{kind}.py": translate_to_plain(kind).encode() for kind in kinds}
    omitted = {name for name, feature in _MODULE_FEATURES.items() if feature not in features}
    files = {name: content for name, content in files.items() if name.partition(".")[0] not in omitted}
    return files | {"kinetab_board/stamp.py": f"STAMP = {format_stamp(build, features)!r}\n".encode()}


def pack_archive(files: dict[str, bytes]) -> bytes:
    """Return `files` in the format that kinetab_board/archive.py describes."""
    members = {f"/{name}": content for name, content in files.items()}
    members |= {str(parent): b"" for name in members for parent in PurePosixPath(name).parents}
    offset, index = 2 + 8 * (len(members) + 1), b""
    for name, content in members.items():
        index += struct.pack("<II", zlib.crc32(name.encode()), offset)
        offset += len(content)
    return struct.pack("<H", len(members) + 1) + index + struct.pack("<II", 0, offset) + b"".join(members.values())


def build_slot_files(target: MpyTarget, build: Build, features: Features) -> dict[str, bytes]:
    """Return the files of a runtime slot: the archive of the bundle, and the module that mounts it."""
    path = FIRMWARE_DIRECTORY / "archive.py"
    modules = build_bundle(target, build, features)
    if target.has_deflate:
        modules = {name: zlib.compress(content, level=9, wbits=9) for name, content in modules.items()}
    files = {"modules": pack_archive(modules)}
    if target.loads_mpy:
        return files | {"kinetab_board.mpy": mpy.build_module_mpy(path)}
    return files | {"kinetab_board.py": translate_board_module(path).encode()}
