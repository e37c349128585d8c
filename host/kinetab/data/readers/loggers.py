"""One declarative entry for each logger whose text files need more than the general rules.

To support another logger, add an entry to LOGGER_FORMATS and a test.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

type Substitution = tuple[str, str]  # the arguments of `re.sub`


@dataclass(frozen=True)
class LoggerFormat:
    name: str
    signature: str  # searched in the file's name, followed by its first lines
    preamble_line_count: int = 0  # lines that look like samples but are not
    markup: tuple[Substitution, ...] = ()  # applied to the text before it is parsed
    headers: tuple[str, ...] = ()  # for a file without a header
    header_edits: tuple[Substitution, ...] = ()  # applied to each header in turn
    sensor: str = ""  # the name of the signal, if not that of the file
    scale: float = 1.0  # converts the numbers to the unit in the headers


_NUMBER = r"[-+]?\d+(?:\.\d+)?"
_AXIS = r"^([xyz])(-axis)?$"


def _create_empatica_format(file_name: str, *headers: str, scale: float = 1.0) -> LoggerFormat:
    """The first line is the start as a Unix time, and the second the rate."""
    more_columns = rf"(?:, ?{_NUMBER}){{{len(headers) - 1}}}\n"
    signature = rf"\A{file_name}\n(?P<start>\d{{10}}(?:\.\d+)?){more_columns}(?P<rate>\d+(?:\.0+)?){more_columns}"
    return LoggerFormat("Empatica E4", signature + r"(?!\d{10})", 2, headers=headers, scale=scale)


def _create_sensor_logger_format(file_name: str, unit: str) -> LoggerFormat:
    """The app writes no units. These are the same on every phone."""
    signature = rf"(?i)\A{file_name}\ntime,seconds_elapsed,[xyz],[xyz],[xyz]\n"
    return LoggerFormat("Sensor Logger", signature, header_edits=((_AXIS, rf"\1 ({unit})"),))


def _create_metawear_format(sensor: str, prefix: str) -> LoggerFormat:
    signature = rf"\A.*_{sensor}(_.*)?\nepoch?\b.*,x-axis"
    return LoggerFormat("MetaWear", signature, header_edits=((r"^([xyz])-axis", rf"{prefix}\1"),), sensor=sensor)


LOGGER_FORMATS = (
    _create_empatica_format(".*", "ax (g)", "ay (g)", "az (g)", scale=1 / 64),
    _create_empatica_format(".*BVP.*", "bvp"),
    _create_empatica_format(".*EDA.*", "eda (uS)"),
    _create_empatica_format(".*HR.*", "heart_rate (bpm)"),
    _create_empatica_format(".*TEMP.*", "temperature (degC)"),
    _create_sensor_logger_format("(accelerometer|total_?acceleration|gravity)", "m/s^2"),
    _create_sensor_logger_format("gyroscope", "rad/s"),
    _create_sensor_logger_format("magnetometer", "uT"),
    _create_metawear_format("Accelerometer", "a"),
    _create_metawear_format("Gyroscope", "g"),
    _create_metawear_format("Magnetometer", "m"),
    LoggerFormat(
        "Shimmer",
        r"_Timestamp\w*_CAL\b",
        header_edits=(
            (r"^\w*?_(Accel|Gyro|Mag)_(?:LN_)?([XYZ])_CAL", r"\1_\2"),
            (r"^\w*?_(Accel_WR_[XYZ])_CAL", r"\1"),
        ),
    ),
    LoggerFormat(
        "ActiGraph",
        r"Data File Created By ActiGraph.* at (?P<rate>\d+) Hz",
        header_edits=((r"^(Accelerometer [XYZ])$", r"\1 (g)"),),
    ),
    LoggerFormat(
        "TensorFlow magic wand",
        rf"\n-,-,-(,\d+)?\n{_NUMBER},{_NUMBER},{_NUMBER}\n",
        markup=((r"(?m)^-,-,-(,\d+)?$", ""),),
    ),
)
GENERIC_FORMAT = LoggerFormat("", "")
# A line above the header, such as "OutputRate:,60Hz" or "Accelerometer sample rate = 119.00 Hz".
_STATED_RATE = re.compile(
    r"(?im)(?:(?:sampl(?:e|ing)|output|data|update)[ _]?(?:rate|freq(?:uency)?)|^\W*(?:rate|frequency|fs|odr))"
    r"(?:[ _(\[]*hz)?[^\w\n.-]*(\d+(?:[.,]\d+)?) ?(k?)(?:hz)?[^\w\n]*$"
)


@dataclass(frozen=True)
class LoggerMatch:
    format: LoggerFormat
    rate: float | None = None
    start: float | None = None  # in seconds since 1970


def identify_logger(file_stem: str, lines: Sequence[str]) -> LoggerMatch:
    text = "".join(f"{line[:1000]}\n" for line in (file_stem, *lines[:12]))
    for logger in LOGGER_FORMATS:
        if match := re.search(logger.signature, text):
            rate, start = (float(value) if (value := match.groupdict().get(key)) else None for key in ("rate", "start"))
            return LoggerMatch(logger, rate, start)
    return LoggerMatch(GENERIC_FORMAT)


def apply_substitutions(text: str, substitutions: Sequence[Substitution]) -> str:
    for pattern, replacement in substitutions:
        text = re.sub(pattern, replacement, text)
    return text


def find_stated_rate(preamble: Sequence[str]) -> float | None:
    """Return the sample rate that the lines above a table state, if they state exactly one."""
    matches = _STATED_RATE.findall("\n".join(line[:200] for line in preamble))
    rates = {float(number.replace(",", ".")) * (1000 if kilo else 1) for number, kilo in matches}
    return rates.pop() or None if len(rates) == 1 else None
