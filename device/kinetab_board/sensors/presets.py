"""The pins of known boards, and the detection of the board that the firmware runs on."""

import sys

PIN_NAMES = ("SDA", "SCL", "SCK", "WS", "SD", "LIGHT_PIN", "MICROPHONE_PIN")

# Each line has a board's name, its port, a pin that must be high (or "-"), and its pins in the order of PIN_NAMES.
# One string costs less heap than a dictionary, whose keys would stay interned after this module is unloaded.
_PRESETS = """pico rp2 - 4 5 10 11 12 26 27
esp32 esp32 - 21 22 26 25 33 34 35
esp32s2 esp32 - 8 9 4 5 6 1 2
esp32s3 esp32 - 8 9 4 5 6 1 2
esp32c3 esp32 - 8 9 4 5 6 1 3
esp32c6 esp32 - 6 7 18 19 20 1 2
xiao-nrf52840-sense nrf 40 7 27
nano-rp2040-connect rp2 - 12 13
waveshare-rp2040-lcd rp2 - 6 7
m5stickc-plus esp32 - 21 22
m5stickc-plus2 esp32 4 21 22
t-watch-2020 esp32 - 21 22
t-watch-s3 esp32 - 10 11"""


def list_boards() -> list[str]:
    return [line.split()[0] for line in _PRESETS.split("\n")]


def detect_board() -> str:
    """Return the preset that matches the firmware's description of the board, or "" if there is none."""
    description = getattr(sys.implementation, "_machine", "").lower().replace(" ", "-")
    for name in list_boards():
        if "-" in name and name in description:
            return name
    if sys.platform != "esp32":
        return "pico" if sys.platform == "rp2" else ""
    chip = description.split("-with-")[-1].replace("-", "")
    return chip[:7] if chip[6:7].isdigit() and chip[5] in "schp" else "esp32"  # an ESP32-PICO is a plain ESP32


def get_preset(name: str) -> "tuple[str, int | None, dict[str, int]]":
    """Return the board's port, its power pin and its other pins. An unknown board has only a port."""
    for line in _PRESETS.split("\n"):
        board, port, power_pin, *pins = line.split()
        if board == name:
            return port, None if power_pin == "-" else int(power_pin), dict(zip(PIN_NAMES, map(int, pins)))
    return sys.platform, None, {}
