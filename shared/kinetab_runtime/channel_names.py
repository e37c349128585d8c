"""The channel names and units that both the host and the board recognise.

The standard name of a vector channel is a sensor prefix and an axis. The prefix is `a` for an accelerometer, `g` for a
gyroscope and `m` for a magnetometer. The board needs this module only while it maps a model's channels to sensors.
"""

# unit -> (sensor prefix, size of the unit in m/s^2, rad/s or uT)
VECTOR_UNITS = {
    "m/s^2": ("a", 1.0),
    "g": ("a", 9.80665),
    "mg": ("a", 9.80665 / 1000),
    "ft/s^2": ("a", 0.3048),
    "rad/s": ("g", 1.0),
    "deg/s": ("g", 0.017453292519943295),
    "mdps": ("g", 1.7453292519943296e-05),
    "rpm": ("g", 0.10471975511965977),
    "uT": ("m", 1.0),
    "nT": ("m", 1e-3),
    "mT": ("m", 1e3),
    "gauss": ("m", 100.0),
}

# Each entry is a standard name followed by its synonyms. Long strings are not interned, so they can be freed.
_SYNONYMS = (
    "a acc accel accl acceleration accelerometer gf totalacceleration accelerometeracceleration",
    "g w gyr gyro gyroscope rotationrate angularvelocity gyrorotation",
    "m b mag magn magnetometer magneticfield compass",
    "light lux illuminance",
    "temperature temp",
)


def get_standard_word(word: str) -> str:
    """Return the sensor prefix or the scalar channel that a lower-case `word` denotes, or "" if it is unknown."""
    for entry in _SYNONYMS:
        if word in entry.split():
            return entry.split()[0]
    return ""


def get_standard_name(name: str, unit: str = "") -> str:
    """Return `ax` for `accX`, `Acceleration x`, `x_acc`, or an `x` whose `unit` is a unit of acceleration.

    An unknown name is returned in lower case, with only its letters and digits.
    """
    key = "".join([char for char in name.lower() if char.isalpha() or char.isdigit()])
    if key[-5:-4] in ("x", "y", "z") and key[-4:] in ("axis", "list"):
        key = key[:-4]
    if key in ("x", "y", "z"):
        return VECTOR_UNITS[unit][0] + key if unit in VECTOR_UNITS else key
    for axis, word in ((key[-1:], key[:-1]), (key[:1], key[1:] if len(key) > 3 else "")):
        prefix = get_standard_word(word)
        if axis in ("x", "y", "z") and len(prefix) == 1:
            return prefix + axis
    word = get_standard_word(key)
    return word if len(word) > 1 else key
