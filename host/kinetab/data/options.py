"""Options that supply what a file does not state."""

import codecs
import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypedDict

from kinetab.data.findings import parse_ignored_kinds
from kinetab.errors import KinetabError, Parameter, require_known

SECONDS_PER_UNIT = frozendict(s=1.0, ms=1e-3, us=1e-6, ns=1e-9, min=60.0, h=3600.0, d=86400.0)
_CHOICES = frozendict(
    time_unit=tuple(SECONDS_PER_UNIT), date_order=("dmy", "mdy"), decimal=(".", ","), gaps=("missing", "hold")
)
_TEXT_OPTIONS = ("time_column", "label_column", "encoding", "names")


class ReadKeywords(TypedDict, total=False):
    """The keyword arguments of every function that reads recordings. `ReadOptions` describes them."""

    channels: Sequence[str] | None
    units: str | Mapping[str, str] | None
    rate: float | None
    time_unit: str | None
    time_column: str | None
    date_order: str | None
    label_column: str | None
    rename: str | Mapping[str, str] | None
    decimal: str | None
    encoding: str | None
    names: str | None
    gaps: str | None
    ignore: str | Collection[str] | None


@dataclass(frozen=True)
class ReadOptions:
    channels: Sequence[str] | None = None  # keep only these, in this order
    units: str | Mapping[str, str] | None = None  # "g", "g,deg/s", "ax=g,light=lx" or a mapping
    rate: float | None = None  # in Hz, for rows without timestamps; rows with timestamps are resampled to it
    time_unit: str | None = None  # a key of SECONDS_PER_UNIT
    time_column: str | None = None  # "none" if no column holds timestamps
    date_order: str | None = None  # "dmy" or "mdy"
    label_column: str | None = None
    rename: str | Mapping[str, str] | None = None  # "old=new,..." or a mapping
    decimal: str | None = None  # "." or ","
    encoding: str | None = None  # UTF-8 by default
    names: str | None = None  # what the paths in a data set mean, such as "{subject}/{label}_*"
    gaps: str | None = None  # "missing", or "hold" for a log that has a row only when a value changes
    ignore: str | Collection[str] | None = None  # the kinds of finding that are not errors

    def __post_init__(self) -> None:
        self._check_types()
        if isinstance(self.channels, str):
            object.__setattr__(self, "channels", [name.strip() for name in self.channels.split(",")])
        elif self.channels is not None:
            object.__setattr__(self, "channels", [str(name) for name in self.channels])
        if self.channels is not None and (not all(self.channels) or len(set(self.channels)) < len(self.channels)):
            raise KinetabError(t"{Parameter('channels', ','.join(self.channels))} must name each channel once")
        if self.rate is not None and not (math.isfinite(self.rate) and 1e-6 <= self.rate <= 1e6):
            raise KinetabError(t"{Parameter('rate', self.rate)} must be between 0.000001 and 1000000 Hz")
        if not all(old and new for old, new in self.new_names.items()):
            raise KinetabError(t"{Parameter('rename', self.rename)} must be OLD=NEW pairs, such as x=ax,y=ay,z=az")
        parse_ignored_kinds(self.ignore)
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise KinetabError(t"{Parameter(name, value)} must be one of {' '.join(choices)}")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise KinetabError(t"{Parameter('encoding', self.encoding)} is unknown; try cp1252 or utf-16") from None

    def _check_types(self) -> None:
        expected_types: dict[str, tuple[type, ...]] = dict.fromkeys(_TEXT_OPTIONS, (str,))
        expected_types |= {
            "rate": (Real,),
            "units": (str, Mapping),
            "rename": (str, Mapping),
            "channels": (Collection,),
        }
        for name, types in expected_types.items():
            if (value := getattr(self, name)) is not None and not isinstance(value, types):
                expected = " or ".join(each.__name__ for each in types)
                raise KinetabError(t"{Parameter(name)} must be of type {expected}, not {type(value).__name__}")

    @property
    def ignored_kinds(self) -> frozenset[str]:
        return parse_ignored_kinds(self.ignore)

    @property
    def new_names(self) -> Mapping[str, str]:
        """The `rename` option as a mapping from a file's channel names to the names to use."""
        if not isinstance(self.rename, str):
            return self.rename or {}
        return {old.strip(): new.strip() for old, _, new in (pair.partition("=") for pair in self.rename.split(","))}


def create_read_options(keywords: ReadKeywords) -> ReadOptions:
    for name in keywords:
        require_known("parameter", name, ReadKeywords.__annotations__)
    return ReadOptions(**keywords)
