"""Files and directories, on disk or inside a zip archive."""

import gzip
import io
import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, cast

from kinetab.data.channel_names import clean_text
from kinetab.errors import KinetabError, Parameter
lazy from kinetab.data.workbooks import convert_workbook

type DataPath = Path | zipfile.Path
type PathLike = str | os.PathLike[str]

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".log")
AUDIO_SUFFIXES = (".wav", ".flac", ".ogg", ".aiff", ".aif", ".mp3", ".opus")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLE_SUFFIXES = (*TEXT_SUFFIXES, *WORKBOOK_SUFFIXES)
FORMAT_SUFFIXES = (
    *TABLE_SUFFIXES,
    *AUDIO_SUFFIXES,
    ".json",
    ".cbor",
    ".parquet",
    ".npy",
    ".ts",
    ".arff",
    ".grt",
    ".zip",
)
# Formats that hold recordings but have no reader. Skipping such a file in a data set is an error.
UNSUPPORTED_SUFFIXES = (
    *(".m4a", ".aac", ".wma", ".amr", ".3gp", ".caf", ".webm", ".mat", ".h5", ".hdf5", ".npz", ".pkl", ".pickle"),
    *(".edf", ".bdf", ".cwa", ".gt3x", ".fit", ".feather", ".jsonl", ".numbers"),
)
MAX_DOCUMENT_BYTES = 256 << 20  # for formats that cannot be streamed
_IGNORED_STEMS = ("readme", "license", "licence", "attribution", "notes", "metadata", "meta", "__macosx", "tags", "ibi")


def get_suffix(path: DataPath) -> str:
    """Return the lower-case suffix that gives a file's format: `.csv` for `a.CSV.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def get_stem(path: DataPath) -> str:
    """Return a file's name without the suffixes that give its format."""
    return strip_format_suffix(path.name or Path(os.path.abspath(str(path))).name)


def strip_format_suffix(name: str) -> str:
    name = name[:-3] if name.lower().endswith(".gz") else name
    return clean_text(name.rpartition(".")[0] if name.lower().endswith(FORMAT_SUFFIXES) else name)


def resolve_input_path(path: PathLike) -> DataPath:
    """Return `path` with `~` expanded. Raise unless it is a regular file or a directory."""
    expanded = Path(path).expanduser()
    if not expanded.exists():
        raise KinetabError(f"{path} does not exist; check the path")
    if not expanded.is_dir() and not expanded.is_file():
        raise KinetabError(f"{path} is not a regular file; save the data to a file first")
    return expanded


def enter_archive(path: DataPath) -> DataPath:
    """Return the directory that a zip archive holds, without extracting it. Any other path is returned as it is."""
    if path.is_dir() or get_suffix(path) != ".zip":
        return path
    with _translate_read_errors(path):
        root = zipfile.Path(zipfile.ZipFile(path if isinstance(path, Path) else path.open("rb")))
    children = list_children(root)
    return children[0] if len(children) == 1 and children[0].is_dir() else root


def list_children(directory: DataPath) -> list[DataPath]:
    """Return the subdirectories and the files in known formats, sorted by name."""
    children: list[DataPath] = [
        path
        for path in directory.iterdir()
        if not path.name.startswith((".", "~$"))
        and get_stem(path).lower() not in _IGNORED_STEMS
        and (path.is_dir() or get_suffix(path) in (*FORMAT_SUFFIXES, *UNSUPPORTED_SUFFIXES, ".labels"))
    ]
    return sorted(children, key=lambda path: path.name)


@contextmanager
def _translate_read_errors(path: DataPath) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise KinetabError(
            t"{path} is not {getattr(error, 'encoding', 'valid')} text. If it is in a binary format, export it as CSV; "
            t"otherwise name its encoding, such as {Parameter('encoding', 'cp1252')} "
            t"or {Parameter('encoding', 'utf-16')}"
        ) from error
    except (EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile) as error:
        raise KinetabError(f"{path} is damaged or truncated ({error}); copy or export it again") from error
    except OSError as error:
        raise KinetabError(f"cannot read {path}: {error.strerror or error}") from error


@contextmanager
def open_bytes(path: DataPath) -> Iterator[IO[bytes]]:
    """Open a file for reading, and decompress it if its name ends in `.gz`."""
    with _translate_read_errors(path), ExitStack() as stack:
        try:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
        except RuntimeError as error:  # zipfile raises this for a password or an unknown compression method
            raise KinetabError(f"cannot read {path}: {error}; extract the archive first") from error
        if path.name.lower().endswith(".gz"):
            file = cast(IO[bytes], stack.enter_context(gzip.open(file)))
        yield file


@contextmanager
def open_text(path: DataPath, encoding: str | None) -> Iterator[IO[str]]:
    """Open a text file, or the table of a workbook as tab-separated text."""
    if get_suffix(path) in WORKBOOK_SUFFIXES:
        yield io.StringIO(convert_workbook(read_bytes(path), str(path)))
        return
    with open_bytes(path) as file, io.TextIOWrapper(file, encoding or "utf-8-sig") as text_file:
        yield text_file


def _check_document_size(path: DataPath, size: int = 0) -> None:
    """Raise if `size` or the size on disk exceeds the limit. Only the latter is known before reading."""
    if max(size, path.stat().st_size if isinstance(path, Path) else 0) > MAX_DOCUMENT_BYTES:
        raise KinetabError(f"{path} exceeds the {MAX_DOCUMENT_BYTES >> 20} MB limit of its format; split it or use CSV")


def read_bytes(path: DataPath) -> bytes:
    with open_bytes(path) as file:
        _check_document_size(path)
        content = file.read(MAX_DOCUMENT_BYTES + 1)
    _check_document_size(path, len(content))
    return content


def read_text(path: DataPath, encoding: str | None) -> str:
    with open_text(path, encoding) as file:
        _check_document_size(path)
        text = file.read(MAX_DOCUMENT_BYTES + 1)
    _check_document_size(path, len(text))
    return text


def read_json(path: DataPath, encoding: str | None) -> Any:
    try:
        return json.loads(read_text(path, encoding))
    except (json.JSONDecodeError, RecursionError) as error:
        raise KinetabError(f"{path} is not valid JSON: {error}") from error
