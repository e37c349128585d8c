"""The headers of columns that are not channels: time, label, subject, recording and counter."""

import re
from collections.abc import Sequence

from kinetab.data.channel_names import normalise_name, split_unit, split_words
from kinetab.data.units import get_unit_quantity

LABEL_COLUMNS = ("label", "labels", "class", "activity", "gesture", "annotation", "activitylabel", "classlabel")
SUBJECT_COLUMNS = ("subject", "subjectid", "user", "userid", "participant", "participantid", "person")
RECORDING_COLUMNS = ("recording", "recordingid", "file", "filename", "take", "clip", "session", "trial")
COUNTER_COLUMNS = ("", "index", "unnamed0", "id", "row", "sample", "sampleno", "samplenumber", "seq")
# Columns that may name the device or the variable of each row. Only the former may hold numbers.
DEVICE_COLUMNS = ("device", "deviceid", "devicename", "sensorid", "node", "nodeid", "imuid", "mac", "address")
KEY_COLUMNS = (
    *("sensor", "sensortype", "sensorname", "type", "var", "variable", "channel", "name", "key", "axis", "signal"),
    *("metric", "field", "measurement", "source", "position", "location", "placement"),
)
_COUNTER_WORDS = {"counter", "packet", "seq", "sequence", "index", "idx", "frame", "time", "timestamp", "tick", "ticks"}
_LABEL_CODE = re.compile(
    r"(target|label|class|activity|gesture|category)(id|code|index|idx|num|number|no|int|encoded)?"
)

_TIME_UNIT_SPELLINGS = {
    "s": "s sec secs second seconds",
    "ms": "ms msec millis millisecond milliseconds",
    "us": "us μs usec micros microsecond microseconds",
    "ns": "ns nsec nanos nanosecond nanoseconds",
    "min": "min mins minute minutes",
    "h": "h hour hours",
    "d": "days",
}
_TIME_UNIT_BY_WORD = {word: unit for unit, words in _TIME_UNIT_SPELLINGS.items() for word in words.split()}
_TIME_WORDS = {"time", "timestamp", "timestamps", "datetime", "t", "ts", "epoch", "elapsed", "date", "uptime", "ticks"}
_TIME_WORDS |= {"epoc", "zeit", "temps", "tiempo", "tempo", "tijd"}
_TIME_QUALIFIERS = {"unix", "utc", "local", "stamp", "since", "start", "relative", "rel", "logging", "sensor", "in"}


def find_column(headers: Sequence[str] | None, names: Sequence[str]) -> int | None:
    """Return the index of the column with the first of the normalised `names` that occurs, ignoring units."""
    keys = [normalise_name(split_unit(header)[0]) for header in headers or ()]
    return next((keys.index(name) for name in names if name in keys), None)


def get_header_time_unit(header: str) -> str | None:
    units = (_TIME_UNIT_BY_WORD.get(word) for word in reversed(split_words(header)))
    return next(filter(None, units), None)


def is_time_header(header: str) -> bool:
    name, unit = split_unit(header)
    words = split_words(name)
    if len(words) == 1 and words[0] in ("seconds", "sec", "secs", "millis", "ms", "milliseconds", "micros"):
        return True
    are_all_known = all(word in _TIME_WORDS or word in _TIME_UNIT_BY_WORD or word in _TIME_QUALIFIERS for word in words)
    is_other_quantity = get_unit_quantity(unit) is not None  # such as "T (degC)"
    return "timestamp" in words or (are_all_known and not is_other_quantity and not _TIME_WORDS.isdisjoint(words))


def is_packet_counter_header(header: str) -> bool:
    return normalise_name(header) in ("counter", "packet", "packetcounter", "packetnumber", "packetid", "samplecounter")


def has_counter_word(header: str) -> bool:
    return not _COUNTER_WORDS.isdisjoint(split_words(header))


def is_non_channel_header(header: str) -> bool:
    """Return whether a numeric column holds a time, an identifier or the label's code."""
    name = normalise_name(header)
    is_identifier = name in (*COUNTER_COLUMNS, *SUBJECT_COLUMNS, *RECORDING_COLUMNS, *DEVICE_COLUMNS)
    return is_identifier or is_time_header(header) or _LABEL_CODE.fullmatch(name) is not None


def generate_channel_names(count: int) -> tuple[str, ...]:
    """Return the names of `count` columns that have no header."""
    return ("x", "y", "z") if count == 3 else tuple(f"ch{index + 1}" for index in range(count))
