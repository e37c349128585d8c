"""Finds a board's sensors from its pin preset, the user's kinetab_sensors.py and a scan of the I2C bus."""

import sys
import time
from typing import TYPE_CHECKING, Any

from kinetab_board.sensors.presets import PIN_NAMES, detect_board, get_preset, list_boards

if TYPE_CHECKING:
    from kinetab_board.sensors.bus import I2CBus
    from kinetab_board.sensors.driver import SensorDriver

_SETTINGS_FILE = "kinetab_sensors.py"
_POWER_UP_MS = 50
# The I2C addresses, the id register, its accepted values, and the driver's module and class.
_MOTION_CHIPS = (
    (b"\x68\x69", 0x75, b"\x68", "mpu6050 MPU6050"),
    (b"\x68\x69", 0x75, b"\x70\x71\x72\x73\x98", "mpu6050 MPU6500"),
    (b"\x68\x69", 0x75, b"\x19", "mpu6050 MPU6886"),
    (b"\x6a\x6b", 0x0F, b"\x69\x6a", "lsm6ds LSM6DS3"),  # the second is the LSM6DS3TR-C
    (b"\x6a\x6b", 0x0F, b"\x6c", "lsm6ds LSM6DSOX"),  # or an LSM6DSO32
    (b"\x6a\x6b", 0x00, b"\x05", "qmi8658 QMI8658"),
    (b"\x18\x19", 0x0F, b"\x33", "lis3dh LIS3DH"),
    (b"\x18\x19", 0x00, b"\x13", "bma423 BMA423"),
)
_BH1750_ADDRESSES = b"\x23\x5c"


def _load_user_settings() -> dict[str, Any]:
    try:
        module = __import__("kinetab_sensors")
    except Exception as error:
        if isinstance(error, ImportError) and "kinetab_sensors" in str(error):
            return {}
        raise ValueError("%s fails with %s: %s" % (_SETTINGS_FILE, type(error).__name__, error))
    names = [name for name in dir(module) if name.isupper() and name[0] != "_"]
    settings = {name: getattr(module, name) for name in names if not callable(getattr(module, name))}
    choices = {
        "BOARD": list_boards(),
        "LIGHT": ["bh1750", "adc"],
        "MICROPHONE": ["i2s", "adc"],
        "MOTION": ["lsm6dsox", "lsm6dso32"],
    }
    known_names = PIN_NAMES + tuple(choices) + ("AXES", "SENSORS")
    for name, value in settings.items():
        if name not in known_names:
            raise ValueError(
                "%s has the unknown setting %s; it may have %s" % (_SETTINGS_FILE, name, ", ".join(known_names))
            )
        if value not in choices.get(name, (value,)):
            raise ValueError("%s in %s must be one of %s" % (name, _SETTINGS_FILE, ", ".join(choices[name])))
    return settings


class _SensorWiring:
    def __init__(self) -> None:
        user_settings = _load_user_settings()
        self._port, power_pin, pins = get_preset(user_settings.get("BOARD") or detect_board())
        self.settings: dict[str, Any] = dict(pins)
        self.settings.update(user_settings)
        self._bus: I2CBus | None = None
        if power_pin is not None:
            from machine import Pin

            Pin(power_pin, Pin.OUT).value(1)
            time.sleep_ms(_POWER_UP_MS)

    def _get_pin(self, name: str) -> Any:
        if name not in self.settings:
            raise ValueError("there is no pin preset for this board; set %s in %s" % (name, _SETTINGS_FILE))
        return self.settings[name]

    def _get_bus(self) -> "I2CBus":
        if self._bus is None:
            sda, scl = self._get_pin("SDA"), self._get_pin("SCL")
            from kinetab_board.sensors.bus import I2CBus

            controller = 0 if self._port in ("esp32", "nrf") else None  # on nrf, SoftI2C never drives the pins
            if self._port == "rp2" and sda % 2 == 0 and scl % 4 == sda % 4 + 1:
                controller = sda >> 1 & 1  # each controller has its own pairs of pins
            self._bus = I2CBus(controller, sda, scl)
        return self._bus

    def _open_adc(self, name: str) -> Any:
        pin = self._get_pin(name)
        from machine import ADC, Pin

        adc: Any = ADC(Pin(pin))
        if hasattr(adc, "atten"):
            adc.atten(adc.ATTN_11DB)  # without attenuation, the ESP32 measures at most 1 V
        return adc

    def _parse_axes(self) -> Any:
        words = self.settings.get("AXES", "x y z").lower().replace(",", " ").split()
        letters = [word.lstrip("+-") for word in words]
        if sorted(letters) != ["x", "y", "z"]:
            raise ValueError('AXES in %s must name each axis once, as in "-y x z"' % _SETTINGS_FILE)
        return tuple(("xyz".index(letter), -1 if word[0] == "-" else 1) for letter, word in zip(letters, words))

    def _create_microphone(self) -> "SensorDriver":
        if self.settings.get("MICROPHONE") == "adc":
            if self._port == "pyboard":
                raise ValueError("this port's machine.Timer is limited to 1 kHz; use an I2S microphone")
            from kinetab_board.sensors.microphones import AnalogueMicrophone

            return AnalogueMicrophone(self._open_adc("MICROPHONE_PIN"), 0 if self._port == "esp32" else -1)
        pins = self._get_pin("SCK"), self._get_pin("WS"), self._get_pin("SD")
        if sys.platform == "rp2":
            from kinetab_board.sensors.rp2_microphone import PioMicrophone

            return PioMicrophone(pins)
        from kinetab_board.sensors.microphones import I2SMicrophone

        return I2SMicrophone(pins)

    def create_declared_drivers(self, channel_names: list[str]) -> "list[SensorDriver]":
        """Return drivers for the sensors that a bus scan cannot detect."""
        drivers: list[SensorDriver] = []
        for sensor in self.settings.get("SENSORS", ()):
            from kinetab_board.sensors.user_sensor import UserSensorAdapter

            needs_bus = hasattr(sensor, "start") and "SDA" in self.settings
            drivers.append(UserSensorAdapter(sensor, self._get_bus() if needs_bus else None))
        if self.settings.get("LIGHT") == "adc":
            from kinetab_board.sensors.light import AnalogueLight

            drivers.append(AnalogueLight(self._open_adc("LIGHT_PIN")))
        if "audio" in channel_names or (not channel_names and "MICROPHONE" in self.settings):
            drivers.append(self._create_microphone())
        return drivers

    def scan_bus(self, optional: bool) -> "list[SensorDriver]":
        bus, axes, drivers = self._get_bus(), self._parse_axes(), []
        responding = bus.i2c.scan()
        unidentified = responding[:]
        for addresses, register, chip_ids, path in _MOTION_CHIPS:
            for address in addresses:
                if address in unidentified and bus.i2c.readfrom_mem(address, register, 1) in chip_ids:
                    module_name, class_name = path.split()
                    module = __import__("kinetab_board.sensors." + module_name, None, None, (class_name,))
                    if class_name == "LSM6DSOX":
                        driver = module.identify_lsm6dso(bus, address, self.settings.get("MOTION"))
                    else:
                        driver = getattr(module, class_name)(bus, address)
                    driver.axes = axes
                    drivers.append(driver)
                    unidentified.remove(address)
        for address in _BH1750_ADDRESSES:
            if address in responding:
                from kinetab_board.sensors.light import BH1750, is_bh1750

                if is_bh1750(bus, address):
                    drivers.append(BH1750(bus, address))
        if not drivers and not optional:
            addresses_text = ", ".join("0x%02x" % address for address in responding[:8])
            raise ValueError(
                "no known sensor responds on SDA %s and SCL %s%s; check the wiring, or set other pins in %s"
                % (
                    self._get_pin("SDA"),
                    self._get_pin("SCL"),
                    addresses_text and " (only %s)" % addresses_text,
                    _SETTINGS_FILE,
                )
            )
        return drivers


def find_drivers(channel_names: list[str]) -> "list[SensorDriver]":
    """Return the drivers. The bus is not scanned if the declared sensors provide all of `channel_names`."""
    config = _SensorWiring()
    drivers = config.create_declared_drivers(channel_names)
    declared_names = [channel[0] for driver in drivers for channel in driver.channels]
    is_complete = channel_names and all(name in declared_names for name in channel_names)
    if not drivers or ("SDA" in config.settings and not is_complete):
        drivers += config.scan_bus(bool(drivers))
    first_names = [driver.channels[0][0] for driver in drivers]
    for index, driver in enumerate(drivers):
        if first_names[index] in first_names[:index]:
            driver.suffix = str(first_names[:index].count(first_names[index]) + 1)
    return drivers
