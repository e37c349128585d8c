"""What a recording's path says about it: by the `names` pattern, or else by the usual conventions."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from kinetab.data.paths import strip_format_suffix
from kinetab.errors import KinetabError, Parameter, require_known

_FIELDS = ("label", "subject", "recording", "sensor")
_MAX_WILDCARDS = 8
_PERSON = re.compile(r"(?i)(?:[psu]|sub|subj)[ _-]?\d+|(?:subject|user|person|participant|patient)(?:[ _-]\w+|\d+)")
_GENERIC = re.compile(
    r"(?i)(?:takes?|samples?|clips?|rec|recordings?|trial|data|dataset|raw|file|audio|session|day|part|exp|export|log"
    r"|fold|train|test|set|csv|wav|output|untitled)[ _-]*\d*"
)
_DOTTED_NAME = re.compile(r"([^.]+)\..+")  # wave.3f2a
_NUMBERED_NAME = re.compile(r"([^\W\d_](?:[^\W\d]|[ -])*?)(?:[ _-]*\(?\d+\)?)?")  # wave, wave_01, wave (2)


class PathMeaning(NamedTuple):
    label: str | None = None
    subject: str | None = None


class NamePattern:
    """A `names` pattern. A field or `*` matches the shortest text within one path component, and `#` a number."""

    def __init__(self, pattern: str) -> None:
        self.parameter = Parameter("names", pattern)
        parts = re.split(r"(\{[^{}]*\}|\*+|#)", strip_format_suffix(pattern.replace("\\", "/")))
        self.fields = [part[1:-1] for part in parts[1::2] if part.startswith("{")]
        for field in self.fields:
            require_known(t"field in {self.parameter}:", field, _FIELDS)
        if not self.fields or len(set(self.fields)) < len(self.fields) or len(parts) // 2 > _MAX_WILDCARDS:
            raise KinetabError(
                t"{self.parameter} must have at least one of {{label}}, {{subject}}, {{recording}} and {{sensor}}, "
                t"each only once, and at most {_MAX_WILDCARDS} fields and wildcards"
            )
        parts[::2] = map(re.escape, parts[::2])
        parts[1::2] = ({"#": r"\d+", "*": "[^/]*?"}.get(part[0], f"(?P<{part[1:-1]}>[^/]+?)") for part in parts[1::2])
        self._regex = re.compile("(?:.*/)?" + "".join(parts))

    def match_path(self, name: str) -> re.Match[str] | None:
        """Match the last components of `name`, which is a path without its suffix."""
        return self._regex.fullmatch(name)


def _extract_name_labels(names: Sequence[str]) -> list[str] | None:
    """Return the label in each file name, provided that every name has one."""
    for pattern in (_DOTTED_NAME, _NUMBERED_NAME):
        labels = [match[1] for name in names if (match := pattern.fullmatch(name))]
        if len(labels) == len(names):
            distinct = set(labels)
            is_single_class = len(distinct) == 1 and len(labels[0]) > 2 and len(names) > 1
            if all(map(_GENERIC.fullmatch, distinct)) or all(map(_PERSON.fullmatch, names)):
                return None
            return labels if pattern is _DOTTED_NAME or len(distinct) > 1 or is_single_class else None
    return None


def _is_crossed(outer: Sequence[str], inner: Sequence[str]) -> bool:
    """Return whether at least two values of `inner` each occur with several values of `outer`."""
    outer_by_inner: dict[str, set[str]] = {}
    for outer_value, inner_value in zip(outer, inner, strict=True):
        outer_by_inner.setdefault(inner_value, set()).add(outer_value)
    return sum(len(values) > 1 for values in outer_by_inner.values()) > 1


def _create_ambiguity_error(
    paths: Sequence[list[str]], outer: tuple[int, list[str]], inner: tuple[int, list[str]]
) -> KinetabError:
    """`outer` and `inner` are (index of the path component, its values). The index -1 is the file name."""
    patterns = []
    for outer_field, inner_field in (("{subject}", "{label}"), ("{label}", "{subject}")):
        components = ["*"] * len(paths[0])
        components[outer[0]], components[inner[0]] = outer_field, inner_field
        if inner[0] == -1:  # keep what follows the label, such as "_01"
            rests = {
                re.sub(r"\d+", "#", path[-1].removeprefix(label)) for path, label in zip(paths, inner[1], strict=True)
            }
            components[-1] += rests.pop() if len(rests) == 1 else f"{max(rests)[0]}*"
        patterns.append(Parameter("names", "/".join(components)))
    return KinetabError(
        t"in {'/'.join(paths[0])}, the label could be {inner[1][0]!r} or {outer[1][0]!r}; "
        t"pass {patterns[0]} for the first, or {patterns[1]} for the second"
    )


def _interpret_nested_paths(paths: Sequence[list[str]]) -> tuple[list[PathMeaning], KinetabError | None]:
    levels = {index: [path[index] for path in paths] for index in range(min(map(len, paths)) - 1)}
    subject_level = next((index for index, values in levels.items() if all(map(_PERSON.fullmatch, values))), None)
    subjects: Sequence[str | None] = [None] * len(paths) if subject_level is None else levels.pop(subject_level)
    candidates = [(index, values) for index, values in levels.items() if not all(map(_GENERIC.fullmatch, values))]
    if name_labels := _extract_name_labels([path[-1] for path in paths]):
        candidates.append((-1, name_labels))
    if not (candidates := candidates or list(levels.items())):
        return [PathMeaning(None, subject) for subject in subjects], None
    outer, *others = candidates
    inner = next((candidate for candidate in others if _is_crossed(outer[1], candidate[1])), None)
    return list(map(PathMeaning, outer[1], subjects, strict=True)), inner and _create_ambiguity_error(
        paths, outer, inner
    )


def interpret_paths(names: Sequence[str]) -> tuple[dict[str, PathMeaning], KinetabError | None]:
    """Return what each relative path implies, and the error to raise if an ambiguous label is then used."""
    top_names, nested_names = [name for name in names if "/" not in name], [name for name in names if "/" in name]
    meanings: dict[str, PathMeaning] = {}
    ambiguity = None
    if nested_names:
        nested_meanings, ambiguity = _interpret_nested_paths([name.split("/") for name in nested_names])
        meanings = dict(zip(nested_names, nested_meanings, strict=True))
    # Files beside the directories of several labels are unlabelled.
    if top_names and len({meaning.label for meaning in meanings.values()}) < 2:
        top_labels = _extract_name_labels(top_names) or []
        meanings |= zip(top_names, map(PathMeaning, top_labels), strict=False)
        for name in nested_names:
            if (match := _NUMBERED_NAME.fullmatch(name.rpartition("/")[2])) and match[1] in top_labels:
                meanings[name] = meanings[name]._replace(label=match[1])
    return meanings, ambiguity
