"""What the paths in a data set mean: which are recordings, and where their labels and subjects come from."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from kinetab.data.channel_names import get_channel_key, is_sensor_name, normalise_name, split_sensor_name
from kinetab.data.errors import NoSamplesError
from kinetab.data.options import ReadOptions
from kinetab.data.path_patterns import NamePattern, PathMeaning, interpret_paths
from kinetab.data.paths import (
    TABLE_SUFFIXES,
    UNSUPPORTED_SUFFIXES,
    DataPath,
    enter_archive,
    get_stem,
    get_suffix,
    list_children,
    strip_format_suffix,
)
from kinetab.data.readers.formats import LazyRecording, open_path, open_sensor_files
from kinetab.data.readers.label_files import RawAnnotation, is_label_file, read_annotations, read_subjects
from kinetab.data.types import Finding
from kinetab.errors import KinetabError, MessageLike
from kinetab.formatting import format_names

_SPLIT_NAMES = ("train", "training", "test", "testing", "val", "validation")
_MAX_SENSOR_FILES = 40
_MAX_DEPTH = 16


@dataclass
class DatasetEntry:
    """A recording's files, and what the enclosing data set states about it."""

    name: str  # its relative path, without suffixes
    path: DataPath
    sensor_files: list[tuple[str, DataPath]] = field(default_factory=list)  # (sensor, file), if they are siblings
    annotations: list[RawAnnotation] | None = None  # these replace any labels inside the recording
    default_label: str | None = None  # from the path, for a recording with no other labels
    subject: str | None = None
    label_source: str = ""
    subject_source: str = ""

    def open_recordings(self, options: ReadOptions) -> list[LazyRecording]:
        if self.sensor_files:
            return [open_sensor_files(self.sensor_files, self.name, str(self.path), options)]
        return open_path(self.path, options, split=not self.annotations)


@dataclass
class DatasetIndex:
    entries: list[DatasetEntry] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    label_ambiguity: KinetabError | None = None  # to be raised if a default label is needed


class _DirectoryListing:
    """The children of a directory, by what they hold."""

    def __init__(self, directory: DataPath, options: ReadOptions) -> None:
        self.directory = directory
        self.sample_paths: list[DataPath] = []
        self.label_files: list[DataPath] = []
        self.subject_files: list[DataPath] = []
        self.unsupported_files: list[DataPath] = []
        for path in list_children(directory):
            if get_stem(path).lower() == "recordings" and get_suffix(path) in TABLE_SUFFIXES:
                self.subject_files.append(path)
            elif get_suffix(path) in UNSUPPORTED_SUFFIXES and not path.is_dir():
                self.unsupported_files.append(path)
            else:
                (self.label_files if _is_readable_label_file(path, options) else self.sample_paths).append(path)

    def is_single_recording(self, options: ReadOptions) -> bool:
        paths = self.sample_paths
        if not 0 < len(paths) <= _MAX_SENSOR_FILES or any(
            path.is_dir() or get_suffix(path) == ".zip" for path in paths
        ):
            return False
        for index_file in (file for file in self.label_files if get_stem(file).lower() in ("labels", "info")):
            named = {annotation.recording for annotation in read_annotations(index_file, options)}
            if any(name and _normalise_path(name) != get_stem(self.directory) for name in named):
                return False
        names = [get_stem(path) for path in paths]
        if all(map(is_sensor_name, names)) or any(is_sensor_name(name, strict=True) for name in names):
            return True
        if len(paths) == 1:
            return False
        if (
            all(name_parts := list(map(split_sensor_name, names)))
            and len({each[0] for each in name_parts if each}) == 1
        ):
            return True
        seen_keys: set[str] = set()
        for path in paths:
            try:
                keys = set(map(get_channel_key, open_path(path, options)[0].sources[0].channels))
            except NoSamplesError:
                continue
            except KinetabError:
                return False
            if keys & seen_keys:
                return False
            seen_keys |= keys
        return True


def _is_readable_label_file(path: DataPath, options: ReadOptions) -> bool:
    try:
        return is_label_file(path, options.encoding)
    except KinetabError:  # the error is reported when the file is opened as a recording
        return False


def is_single_recording(directory: DataPath, options: ReadOptions) -> bool:
    """Return whether a directory holds one file per sensor rather than one file per take."""
    return not options.names and _DirectoryListing(directory, options).is_single_recording(options)


def _normalise_path(name: str) -> str:
    return "/".join(strip_format_suffix(part) for part in re.split(r"[/\\]", name) if part not in ("", "."))


class _NameIndex:
    """Finds entries by the names that label files use: with or without directory and suffix, in any case."""

    def __init__(self, entries: Sequence[DatasetEntry]) -> None:
        self._entries: dict[tuple[int, str], list[DatasetEntry]] = {}
        for entry in entries:
            for key in self._list_keys(entry.name):
                self._entries.setdefault(key, []).append(entry)

    @staticmethod
    def _list_keys(name: str) -> list[tuple[int, str]]:
        path = _normalise_path(name)
        return list(enumerate((path, path.casefold(), path.rpartition("/")[2].casefold())))

    def find_entry(self, name: str) -> DatasetEntry | None:
        matches = (self._entries.get(key, []) for key in self._list_keys(name))
        return next((entries[0] for entries in matches if len(entries) == 1), None)


@dataclass(frozen=True)
class _LabelFile:
    prefix: str  # of the recording names in it: its directory, relative to the data set
    path: DataPath

    @property
    def own_recording_name(self) -> str:
        """The recording that the file labels if it has no recording column."""
        return self.prefix + re.sub(r"(?i)[._ -](labels|annotations?|audacity)$", "", get_stem(self.path))


class _DatasetIndexer:
    def __init__(self, options: ReadOptions, labels: DataPath | None) -> None:
        self._options = options
        self._given_labels = _LabelFile("", labels) if labels else None
        self._pattern = NamePattern(options.names) if options.names else None
        self._index = DatasetIndex()
        self._label_files: list[_LabelFile] = []
        self._subject_files: list[tuple[str, DataPath]] = []
        self._annotations: dict[_LabelFile, list[RawAnnotation]] = {}
        self._labelled_names: set[str] = set()

    def _report(self, kind: str, message: MessageLike, names: Sequence[str], is_error: bool = True) -> None:
        if names:
            self._index.findings.append(Finding(kind, message, names, is_error))

    def _read_annotations(self, file: _LabelFile) -> list[RawAnnotation]:
        if file not in self._annotations:
            self._annotations[file] = read_annotations(file.path, self._options)
        return self._annotations[file]

    def index_path(self, path: DataPath) -> DatasetIndex:
        directory, index = enter_archive(path), self._index
        listing = _DirectoryListing(directory, self._options) if directory.is_dir() else None
        index_files = [self._given_labels] if self._given_labels else []
        if listing is None or (not self._pattern and listing.is_single_recording(self._options)):
            index.entries = [DatasetEntry(get_stem(path), path)]
        else:
            top_files = [_LabelFile("", file) for file in listing.label_files]
            index_files = index_files or [file for file in top_files if get_stem(file.path).lower() == "labels"]
            named = {each.recording for file in index_files or top_files for each in self._read_annotations(file)}
            self._labelled_names = {_normalise_path(name).casefold() for name in named if name}
            self._check_splits(listing, path)
            index.entries = sorted(
                self._list_entries(listing, ""), key=lambda entry: re.split(r"[/\\]", str(entry.path))
            )
        if self._pattern:
            self._apply_pattern(self._pattern)
        self._check_names(path)
        if not self._pattern and listing:
            meanings, index.label_ambiguity = interpret_paths([entry.name for entry in index.entries])
            for entry in index.entries:
                self._apply_meaning(entry, meanings.get(entry.name, PathMeaning()), "the paths")
        self._assign_labels(index_files)
        name_index = _NameIndex(index.entries)
        for prefix, file in self._subject_files:
            for name, subject in read_subjects(file, self._options.encoding).items():
                if named_entry := name_index.find_entry(prefix + name):
                    named_entry.subject, named_entry.subject_source = subject, file.name
        return index

    @staticmethod
    def _check_splits(listing: _DirectoryListing, path: DataPath) -> None:
        splits = [
            each.name for each in listing.sample_paths if each.is_dir() and normalise_name(each.name) in _SPLIT_NAMES
        ]
        if len(splits) > 1:
            raise KinetabError(
                f"{path} holds the data sets {format_names(splits)}; name one of them, such as {path / splits[0]}"
            )

    def _check_names(self, path: DataPath) -> None:
        if not self._index.entries:
            causes = [t"; {each.message} [{format_names(each.recordings, 4)}]" for each in self._index.findings]
            remedy = causes[0] if causes else "; a data set is a directory of CSV or WAV files with a labels.csv"
            raise KinetabError(t"{path} has no recordings{remedy}")
        name_counts = Counter(entry.name for entry in self._index.entries)
        if duplicates := [name for name, count in name_counts.items() if count > 1]:
            raise KinetabError(
                f"{path} has two recordings named {duplicates[0]}; remove one, or put both sensors in a directory"
            )

    def _list_entries(self, listing: _DirectoryListing, prefix: str) -> Iterator[DatasetEntry]:
        if prefix.count("/") > _MAX_DEPTH:
            raise KinetabError(f"{listing.directory} is nested more than {_MAX_DEPTH} directories deep")
        self._label_files += [_LabelFile(prefix, file) for file in listing.label_files]
        self._subject_files += [(prefix, file) for file in listing.subject_files]
        stems = set(map(get_stem, listing.sample_paths))  # a file that has a converted copy is not missed
        unsupported = [
            prefix + each.name for each in listing.unsupported_files if each.name.rpartition(".")[0] not in stems
        ]
        self._report("skipped_files", "files in an unsupported format: convert them to CSV or WAV", unsupported)
        are_all_archives = all(get_suffix(path) == ".zip" for path in listing.sample_paths)
        has_sensor_field = self._pattern is not None and "sensor" in self._pattern.fields
        files = []
        for path in listing.sample_paths:
            name = prefix + get_stem(path)
            if not (path.is_dir() or get_suffix(path) == ".zip"):
                files.append(DatasetEntry(name, path))
                continue
            inner = _DirectoryListing(enter_archive(path), self._options)
            is_lone_file = not path.is_dir() and len(inner.sample_paths) == 1 and not inner.sample_paths[0].is_dir()
            is_recording = name.casefold() in self._labelled_names or is_lone_file
            if not has_sensor_field and (is_recording or inner.is_single_recording(self._options)):
                yield DatasetEntry(name, path)
            elif path.is_dir() or are_all_archives:
                yield from self._list_entries(inner, f"{name}/")
            else:
                self._report("stray_files", "an archive of other recordings was left out", [prefix + path.name], False)
        yield from files if has_sensor_field else self._group_sensor_files(files, prefix)

    def _group_sensor_files(self, files: Sequence[DatasetEntry], prefix: str) -> Iterator[DatasetEntry]:
        """Merge `walk_accel.csv` and `walk_gyro.csv` into the recording `walk`."""
        groups: dict[str, list[tuple[str, DatasetEntry]]] = {}
        for entry in files:
            parts = None if entry.name.casefold() in self._labelled_names else split_sensor_name(get_stem(entry.path))
            groups.setdefault(prefix + parts[0] if parts else entry.name, []).append((parts[1] if parts else "", entry))
        for name, group in groups.items():
            if len(group) > 1 and all(sensor for sensor, _ in group):
                yield DatasetEntry(name, group[0][1].path, [(sensor, entry.path) for sensor, entry in group])
            else:
                yield from (entry for _, entry in group)

    @staticmethod
    def _apply_meaning(entry: DatasetEntry, meaning: PathMeaning, source: str) -> None:
        entry.default_label, entry.subject = meaning
        entry.label_source = entry.subject_source = source

    def _apply_pattern(self, pattern: NamePattern) -> None:
        entries: dict[object, DatasetEntry] = {}
        recording_names, unmatched = {}, []
        for entry in self._index.entries:
            # A directory with a file for each sensor matches by its own name or by that of a file in it.
            inner_names = (
                (f"{entry.name}/{get_stem(each)}" for each in list_children(entry.path)) if entry.path.is_dir() else ()
            )
            if not (match := next(filter(None, map(pattern.match_path, (entry.name, *inner_names))), None)):
                unmatched.append(entry.name)
                continue
            fields = match.groupdict()
            self._apply_meaning(entry, PathMeaning(fields.get("label"), fields.get("subject")), "the names pattern")
            key: object = entry.path
            if sensor := fields.pop("sensor", None):
                before, after = entry.name[: match.start("sensor")], entry.name[match.end("sensor") :]
                entry.name = (before.rstrip("_-. /") + after).strip("_-. /") or "recording"
                key = tuple(fields.values()) if "recording" in fields else entry.name
                entries.setdefault(key, entry).sensor_files.append((sensor, entry.path))
            entries.setdefault(key, entry)
            recording_names[key] = fields.get("recording")
        if len(set(recording_names.values()) - {None}) == len(entries):
            for key, entry in entries.items():
                entry.name = recording_names[key] or entry.name
        self._index.entries = list(entries.values())
        self._report(
            "skipped_files", t"paths that do not match {pattern.parameter}: correct it or move them", unmatched
        )

    def _assign_labels(self, index_files: Sequence[_LabelFile]) -> None:
        """Apply the index, then the other label files to the recordings that the index does not label."""
        entries, name_index = self._index.entries, _NameIndex(self._index.entries)
        for file in index_files:
            self._assign_annotations(file, name_index)
        indexed_names = {entry.name for entry in entries if entry.annotations}
        unused_files = []
        for file in [] if self._given_labels else [each for each in self._label_files if each not in index_files]:
            own_entry = name_index.find_entry(file.own_recording_name)
            if not index_files or file.prefix or (own_entry and own_entry.name not in indexed_names):
                self._assign_annotations(file, name_index)
            else:
                unused_files.append(file.path.name)
        for name in unused_files:
            self._report("unused_labels", "a label file beside labels.csv is not used: merge or move it", [name])
        indexed_prefixes = {file.prefix for file in self._label_files if get_stem(file.path).lower() == "labels"} - {""}
        for entry in entries:  # a directory that has its own index is not a label
            if not self._pattern and entry.name.rpartition("/")[0] + "/" in indexed_prefixes:
                entry.default_label = None
        has_structured_labels = any(get_stem(file.path).startswith("structured_labels") for file in self._label_files)
        if self._given_labels or has_structured_labels:
            for entry in entries:
                entry.annotations = entry.annotations or []
        elif index_files and not self._pattern:
            labelled_directories = {entry.name.rpartition("/")[0] for entry in entries if entry.annotations}
            unlisted = (
                {each.name.rpartition("/")[0] for each in entries if each.default_label} - labelled_directories - {""}
            )
            message = "labels.csv labels nothing in these directories: add their recordings to it, or move them"
            self._report("unused_labels", message, sorted(unlisted))
            for entry in entries:
                entry.default_label = None
        self._remove_excluded_entries()

    def _assign_annotations(self, file: _LabelFile, name_index: _NameIndex) -> None:
        entries, annotations = self._index.entries, self._read_annotations(file)
        entry_by_name: dict[str | None, DatasetEntry | None] = {}
        for name in dict.fromkeys(annotation.recording for annotation in annotations):
            entry = name_index.find_entry(file.prefix + name if name else file.own_recording_name)
            if not entry and not name:
                siblings = [each for each in entries if each.name.startswith(file.prefix)]
                if len(siblings) != 1:
                    raise KinetabError(
                        f"{file.path} does not say which recording it labels; add a recording column, or rename it"
                    )
                entry = siblings[0]
            entry_by_name[name] = entry
        for annotation in annotations:
            if entry := entry_by_name[annotation.recording]:
                entry.annotations = entry.annotations or []
                entry.annotations.append(annotation)
                entry.label_source = file.path.name if annotation.recording else "label files beside the recordings"
        unknown_names = [name for name, entry in entry_by_name.items() if name and not entry]
        # Edge Impulse's index lists a whole project, of which a directory may hold only a part.
        if unknown_names and get_suffix(file.path) != ".labels":
            raise KinetabError(
                f"{file.path} names {format_names(unknown_names, 4)}, but there is no such recording; correct the name "
                f"or add the file. The recordings are {format_names([entry.name for entry in entries], 6)}"
            )

    def _remove_excluded_entries(self) -> None:
        """Remove Edge Impulse's unlabelled files, and its test files if there are training files too."""
        categories = {entry.name: entry.annotations[0].category for entry in self._index.entries if entry.annotations}
        excluded = ("unlabelled", "testing") if "training" in categories.values() else ("unlabelled",)
        names = dict.fromkeys(name for name, category in categories.items() if category in excluded)
        if len(names) < len(self._index.entries):
            self._report("stray_files", "Edge Impulse's test and unlabelled files were left out", list(names), False)
            self._index.entries = [entry for entry in self._index.entries if entry.name not in names]


def index_dataset(path: DataPath, options: ReadOptions, labels: DataPath | None) -> DatasetIndex:
    """List the recordings at `path`. `labels` is a label file that replaces the data set's own."""
    return _DatasetIndexer(options, labels).index_path(path)
