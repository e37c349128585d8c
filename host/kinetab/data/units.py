"""Units of measurement: their spellings, and conversion between them."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from kinetab.errors import KinetabError, Parameter
from kinetab_runtime.channel_names import VECTOR_UNITS

QUANTITY_BY_PREFIX = frozendict(a="acceleration", g="rotation", m="magnetism")


class UnitDefinition(NamedTuple):
    """The value in the quantity's base unit is `value * scale + offset`."""

    quantity: str
    scale: float
    offset: float = 0.0


UNITS = {
    **{unit: UnitDefinition(QUANTITY_BY_PREFIX[prefix], scale) for unit, (prefix, scale) in VECTOR_UNITS.items()},
    "lx": UnitDefinition("light", 1.0),
    "degC": UnitDefinition("temperature", 1.0),
    "degF": UnitDefinition("temperature", 5 / 9, -160 / 9),
    "K": UnitDefinition("temperature", 1.0, -273.15),
    "Pa": UnitDefinition("pressure", 1.0),
    "hPa": UnitDefinition("pressure", 100.0),
    "kPa": UnitDefinition("pressure", 1000.0),
    "V": UnitDefinition("voltage", 1.0),
    "mV": UnitDefinition("voltage", 1e-3),
    "rad": UnitDefinition("angle", 1.0),
    "deg": UnitDefinition("angle", math.pi / 180),
    "%": UnitDefinition("ratio", 1.0),
    "ppm": UnitDefinition("ratio", 1e-4),
    "dB": UnitDefinition("level", 1.0),
}
# Alternative spellings, in lower case and without spaces, "^" or multiplication signs.
_ALTERNATIVE_SPELLINGS = {
    "m/s^2": "m/s2 m/(s2) m/s/s ms-2 mps2 m/sec2 ms2",
    "g": "gs g's gforce g-force",
    "mg": "millig milli-g",
    "ft/s^2": "ft/s2",
    "rad/s": "rads-1 rad/sec radians/s",
    "deg/s": "dps °/s deg/sec degrees/s °/sec",
    "mdps": "mdeg/s",
    "uT": "microtesla",
    "lx": "lux",
    "degC": "°c c celsius",
    "degF": "°f f fahrenheit",
    "K": "kelvin",
    "hPa": "mbar",
    "V": "volt volts",
    "rad": "radians",
    "deg": "° degrees",
    "%": "percent %rh",
}
_UNIT_BY_SPELLING = {
    spelling: unit for unit in UNITS for spelling in (unit.lower(), *_ALTERNATIVE_SPELLINGS.get(unit, "").split())
}


@lru_cache(maxsize=1024)
def normalise_unit(unit: str) -> str:
    """Return the standard spelling of `unit`. An unknown unit is returned as written."""
    spelling = unicodedata.normalize("NFKC", unit).casefold().replace("\N{GREEK SMALL LETTER MU}", "u")
    return _UNIT_BY_SPELLING.get(re.sub(r"[\s^*·]", "", spelling.replace("\N{MINUS SIGN}", "-")), unit.strip())


def get_unit_quantity(unit: str) -> str | None:
    definition = UNITS.get(normalise_unit(unit))
    return definition.quantity if definition else None


def get_conversion(source: str, target: str) -> tuple[float, float] | None:
    """Return (scale, offset) such that target = source * scale + offset, or None if the quantities differ."""
    source, target = normalise_unit(source), normalise_unit(target)
    if source == target:
        return 1.0, 0.0
    if source not in UNITS or get_unit_quantity(source) != get_unit_quantity(target):
        return None
    old, new = UNITS[source], UNITS[target]
    return old.scale / new.scale, (old.offset - new.offset) / new.scale


def parse_units(units: str | Mapping[str, str] | None) -> tuple[dict[str, str], list[str]]:
    """Split the `units` option into the units of named channels and the units given without a channel name."""
    if not isinstance(units, str):
        return {name: normalise_unit(unit) for name, unit in (units or {}).items()}, []
    entries = [entry.rpartition("=") for entry in units.split(",") if entry.strip()]
    named_units = {name.strip(): normalise_unit(unit) for name, _, unit in entries if name}
    return named_units, [normalise_unit(unit) for name, _, unit in entries if not name]


def assign_units(units: Sequence[str], quantities: Sequence[str | None]) -> list[str]:
    """Return one of `units`, or "", for each channel: by its quantity where that is known, otherwise by position."""
    unknown = [unit for unit in units if not get_unit_quantity(unit) and unit.lower() not in ("counts", "raw", "lsb")]
    if unknown and set(quantities) <= {"acceleration", "rotation"}:
        raise KinetabError(
            t"{Parameter('units', unknown[0])} is not a unit of motion; use g, mg, m/s^2, deg/s, rad/s or counts"
        )
    if len(units) == len(quantities) > 1 and all(
        quantity is None or get_unit_quantity(unit) in (None, quantity)
        for unit, quantity in zip(units, quantities, strict=True)
    ):
        return list(units)
    unit_by_quantity = {get_unit_quantity(unit): unit for unit in units}
    matched = [unit_by_quantity.get(quantity, "") if quantity else "" for quantity in quantities]
    if any(matched) or not units:
        return matched
    if len(set(units)) == 1:
        applies_to_all = get_unit_quantity(units[0]) is None
        return [units[0] if applies_to_all or quantity is None else "" for quantity in quantities]
    if not any(quantities):
        raise KinetabError(
            t"{Parameter('units')} gives {len(units)} units for {len(quantities)} channels; "
            t"give one for each channel, or NAME=UNIT pairs"
        )
    return matched
