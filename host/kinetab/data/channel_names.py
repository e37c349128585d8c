"""Channel names: how they are normalised, what they denote, and how a requested channel is found."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from kinetab.data.errors import MissingChannelsError
from kinetab.data.units import QUANTITY_BY_PREFIX, UNITS, get_unit_quantity, normalise_unit
from kinetab.errors import KinetabError, Parameter
from kinetab.formatting import format_names
from kinetab_runtime.channel_names import get_standard_name, get_standard_word

_QUANTITY_BY_KEY = {
    **{prefix + axis: quantity for prefix, quantity in QUANTITY_BY_PREFIX.items() for axis in "xyz"},
    **{name: name for name in ("light", "temperature", "pressure", "audio")},
}
_OTHER_SENSOR_NAMES = (
    *("audio", "microphone", "mic", "light", "gravity"),
    *("orientation", "barometer", "imu", "motion", "location"),
)


def clean_text(text: str) -> str:
    """Return `text` as it is stored: in Unicode NFC, without control characters, with single spaces."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", unicodedata.normalize("NFC", text))
    return " ".join(re.sub(r"[\x00-\x1f\x7f-\x9f\ufeff]", " ", text).split())


@lru_cache(maxsize=16384)
def normalise_name(text: str) -> str:
    """Return `text` as it is compared: without case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold())


def split_words(name: str) -> list[str]:
    """Split a name at punctuation and at camelCase boundaries into lower-case words."""
    return re.findall(r"[^\W_]+", unicodedata.normalize("NFKC", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold())


@lru_cache(maxsize=16384)
def split_unit(header: str) -> tuple[str, str]:
    """Split `ax (m/s2)`, `ax [g]` or `ax_mg` into a name and a unit. The unit is "" if there is none."""
    header = clean_text(header)
    if bracketed := re.fullmatch(r"(.+?) ?[(\[\uff08]([^()\[\]]*)[)\]\uff09]", header):
        name, unit = bracketed[1], normalise_unit(bracketed[2])
        if unit == "g" and get_channel_quantity(name) == "magnetism":
            unit = "gauss"
        return (header, "") if normalise_name(unit) in ("x", "y", "z") or unit.isdigit() else (name, unit)
    if suffixed := re.fullmatch(r"(.+?)[_ ]([^_ ]+)", header):
        name, unit = suffixed[1], normalise_unit(suffixed[2])
        if unit in UNITS and get_unit_quantity(unit) == get_channel_quantity(name):
            return name, unit
    return header, ""


def _get_sensor_prefix(sensor_name: str) -> str:
    """Return `a`, `g` or `m` for the name of a vector sensor, otherwise ""."""
    prefix = get_standard_word(sensor_name) if len(sensor_name) > 2 else ""
    return prefix if prefix in QUANTITY_BY_PREFIX else ""


@lru_cache(maxsize=16384)
def get_channel_key(name: str, sensor: str = "", unit: str = "") -> str:
    """Return the standard name of a channel: `ax` for `accX`, or for an `x` whose `sensor` is an accelerometer."""
    name_key = normalise_name(name)
    prefix = _get_sensor_prefix(normalise_name(sensor))
    if prefix and (axis := get_standard_name(name_key)) in ("x", "y", "z"):
        return prefix + axis
    return get_standard_name(name_key, normalise_unit(unit)) or name


class HasChannels(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def channels(self) -> Sequence[str]: ...
    @property
    def units(self) -> Sequence[str]: ...


def get_channel_keys(signal: HasChannels) -> list[str]:
    return [get_channel_key(name, signal.name, unit) for name, unit in zip(signal.channels, signal.units, strict=True)]


def get_channel_quantity(name: str, sensor: str = "") -> str | None:
    return _QUANTITY_BY_KEY.get(get_channel_key(name, sensor))


def is_sensor_name(file_stem: str, strict: bool = False) -> bool:
    """Return whether a file is named after a sensor. `strict` excludes words, such as "motion", that can be labels."""
    name = normalise_name(file_stem).removesuffix("uncalibrated").removeprefix("linear")
    return bool(_get_sensor_prefix(name.removeprefix("total"))) or (name in _OTHER_SENSOR_NAMES and not strict)


def split_sensor_name(file_stem: str) -> tuple[str, str] | None:
    """Split `walk_01_gyro` into the recording's name `walk_01` and the sensor's name `gyro`, if it has both."""
    for match in re.finditer(r"[^\W\d_]+", file_stem):
        rest = (file_stem[: match.start()].rstrip("_-. ") + file_stem[match.end() :]).strip("_-. ")
        if rest and is_sensor_name(match[0], strict=True):
            return rest, match[0]
    return None


class AvailableChannel(NamedTuple):
    name: str
    sensor: str
    unit: str


class ChannelIndex:
    """Finds a recording's channels by exact name, then by normalised name, and last by standard name."""

    def __init__(self, channels: Iterable[AvailableChannel], location: str) -> None:
        self.channels = list(channels)
        self._location = location
        self._indices: dict[tuple[int, str], list[int]] = defaultdict(list)
        for index, (name, sensor, unit) in enumerate(self.channels):
            keys = (name, normalise_name(name), normalise_name(sensor + name), get_channel_key(name, sensor, unit))
            for ranked_key in enumerate(keys):
                self._indices[ranked_key].append(index)

    @property
    def names(self) -> list[str]:
        return [channel.name for channel in self.channels]

    def find_channel(self, name: str, unit: str = "") -> int | None:
        """Return the index of the channel, or None. Raise if several channels match equally well."""
        normalised = normalise_name(name) or name
        for ranked_key in enumerate((name, normalised, normalised, get_channel_key(name, unit=unit))):
            indices = self._indices.get(ranked_key, [])
            # Phone apps write acceleration both with and without gravity. A board measures the total.
            indices = [index for index in indices if "total" in self.channels[index].name.lower()] or indices
            if len(indices) > 1:
                candidates = [self.channels[index].name for index in indices]
                raise KinetabError(
                    t"{self._location}: {name} could be {' or '.join(candidates)}; "
                    t"choose one, as in {Parameter('rename', f'{candidates[0]}={name}')}"
                )
            if indices:
                return indices[0]
        return None


def create_missing_channels_error(
    location: str, missing: Sequence[str], available: Sequence[str], unused: Sequence[str] | None = None
) -> KinetabError:
    """`unused` lists the available channels that match no requested channel; by default, all of them."""
    cause = f"{location} has no channel {format_names(missing)}; it has {format_names(available) or 'none'}."
    if unused is not None and not unused:
        return MissingChannelsError(t"{cause} Add them, or train with {Parameter('channels', ','.join(available))}")
    candidates = available if unused is None else unused
    pairs = zip(candidates if len(candidates) == len(missing) <= 6 else ["NAME"], missing, strict=False)
    rename = Parameter("rename", ",".join(map("=".join, pairs)))
    return MissingChannelsError(t"{cause} If these are the same channels under other names, map them, as in {rename}")
