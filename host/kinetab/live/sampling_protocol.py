"""The host's side of kinetab_board.sensors.recording: the sampling settings, and the board's reply."""

from collections.abc import Sequence
from fractions import Fraction

from kinetab.contract import Channel, Sensor
from kinetab.data.channel_names import clean_text, get_channel_quantity
from kinetab.errors import KinetabError, Parameter

MAX_SETTINGS_BYTES = 150  # the settings must fit one request
_SIGNAL_NAMES = {"acceleration": "motion", "rotation": "motion", "light": "light", "audio": "audio"}


def encode_sampling_settings(channels: Sequence[str], rate: float | None, range_g: float | None) -> bytes:
    settings = "\t".join(
        [str(max(1, round(1000 * rate)) if rate else 0), f"{range_g or 0:g}", *map(clean_text, channels)]
    )
    if len(settings.encode()) > MAX_SETTINGS_BYTES:
        raise KinetabError(t"{Parameter('channels')} is too long for a board; omit it to record all channels")
    return settings.encode()


def parse_sensor_description(description: bytes) -> tuple[list[Sensor], Fraction]:
    """Return the sensors in block order, and the length of a step in seconds."""
    sensors = []
    for line in description.decode().split("\n"):
        chip, millihertz, rows_per_step, *fields = line.split("\t")
        channel_fields = zip(fields[::3], fields[1::3], fields[2::3], strict=True)
        channels = tuple(Channel(name, unit, 0.0, float(gain)) for name, unit, gain in channel_fields)
        name = _SIGNAL_NAMES.get(get_channel_quantity(channels[0].name) or "", chip)
        rate = Fraction(int(millihertz), 1000)
        sensors.append(
            Sensor(name, "audio" if name == "audio" else "motion" if name == "motion" else "values", rate, channels)
        )
    return sensors, int(rows_per_step) / rate
