"""Pins, detection, and models whose channels a board cannot provide."""

import pytest

from kinetab.link.repl import RemoteError
from kinetab.live.sampling_protocol import encode_sampling_settings, parse_sensor_description
from tests.support.sensor_harness import make_sensor

LIS3DH = "LIS3DH(RecordedSignal('motion', 6, 20000))"
ACCELERATION = make_sensor(50, "ax,ay,az", "g", 4)


@pytest.mark.parametrize(
    ("settings", "opened"),
    [
        ("BOARD = 'pico'", ("I2C", 0, 4, 5)),
        ("BOARD = 'pico'\nSDA, SCL = 2, 3", ("I2C", 1, 2, 3)),
        ("BOARD = 'pico'\nSDA, SCL = 3, 2", ("I2C", None, 3, 2)),
        ("BOARD = 'esp32'", ("I2C", 0, 21, 22)),
        ("SDA, SCL = 'PB7', 'PB6'", ("I2C", None, "PB7", "PB6")),
    ],
)
def test_pins_come_from_a_preset_or_from_the_settings_file(harness, settings, opened):
    harness.attach_chip(LIS3DH, settings)
    harness.run_sampling([ACCELERATION], 0.2)
    assert harness.repl.evaluate_expression("machine.opened") == [opened]


@pytest.mark.parametrize(
    ("platform", "machine", "pins"),
    [
        ("rp2", "Raspberry Pi Pico W with RP2040", (4, 5)),
        ("esp32", "Generic ESP32 module with ESP32", (21, 22)),
        ("esp32", "Generic ESP32S3 module with Octal-SPIRAM with ESP32S3", (8, 9)),
        ("esp32", "LOLIN_C3_MINI with ESP32-C3FH4", (8, 9)),
        ("esp32", "M5Stack ATOM with ESP32-PICO-D4", (21, 22)),
        ("esp32", "Generic ESP32S2 module with ESP32S2", (8, 9)),
        ("esp32", "ESP32C6 module with ESP32C6", (6, 7)),
        ("nrf", "XIAO nRF52840 Sense with NRF52840", (7, 27)),
        ("rp2", "Arduino Nano RP2040 Connect with RP2040", (12, 13)),
    ],
)
def test_a_known_board_needs_no_settings_file(harness, platform, machine, pins):
    harness.attach_chip(LIS3DH)
    harness.repl.run_code(f"""
import os
from kinetab_board.sensors import presets
os.remove('kinetab_sensors.py')
class fake_sys:
    platform = {platform!r}
    class implementation:
        _machine = {machine!r}
presets.sys = fake_sys
""")
    harness.run_sampling([ACCELERATION], 0.2)
    assert harness.repl.evaluate_expression("machine.opened") == [("I2C", 0, *pins)]


def test_every_chip_on_the_bus_is_found_and_duplicate_channels_get_a_suffix(harness):
    harness.restart_with(
        "motion = RecordedSignal('motion', 6, 20000)\n"
        "machine.i2c_devices.update({0x69: MPU6050(motion), 0x19: LIS3DH(motion), 0x23: BH1750(motion), 0x3C: None})"
    )
    harness.repl.run_code("from kinetab_board.sensors import plan_recording")
    description = harness.repl.evaluate_expression("plan_recording(b'0\\t0')[3]").decode()
    assert [(line.split("\t")[:3], line.split("\t")[3::3]) for line in description.splitlines()] == [
        (["MPU-6050", "50000", "10"], ["ax", "ay", "az", "gx", "gy", "gz"]),
        (["LIS3DH", "50000", "10"], ["ax2", "ay2", "az2"]),
        (["BH1750", "5000", "1"], ["light"]),
    ]


@pytest.mark.parametrize(
    ("sensor", "message"),
    [
        (make_sensor(50, "ax,gx", "g", 4), "no sensor provides the channel gx; LIS3DH has ax,ay,az$"),
        (make_sensor(50, "linear acceleration x", "g", 4), "no sensor provides the channel linear acceleration x"),
        (make_sensor(50, "ax", "", 4), "the model has no unit for ax; specify the units"),
        (make_sensor(50, "ax", "counts", 4), "the model expects ax in counts, but LIS3DH provides it in g"),
        (make_sensor(800, "ax", "g", 4), "ax is required at 800 Hz, but LIS3DH provides at most 400 Hz"),
        (
            make_sensor(50, "ay", "g", 200),
            "the model's ay reaches 100 g, but LIS3DH measures at most 24.58",
        ),
        (make_sensor(50, "ax,accX", "g", 4), "LIS3DH cannot provide both ax and accX"),
        (make_sensor(8000, "audio", "", 2048, kind="audio"), "audio must be one 16-bit channel"),
    ],
)
def test_a_channel_that_cannot_be_provided_is_named_in_the_error(harness, sensor, message):
    harness.attach_chip(LIS3DH)
    with pytest.raises(RemoteError, match=f"^ValueError: .*{message}"):
        harness.run_sampling([sensor], 0.2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("", "no pin preset for this board; set SDA in kinetab_sensors.py"),
        ("BOARD = 'pico'", r"no known sensor responds on SDA 4 and SCL 5 \(only 0x3c\)"),
        ("BOARD = 'uno'", "BOARD in kinetab_sensors.py must be one of"),
        ("SDL = 4", "unknown setting SDL"),
        ("SDA = ", "kinetab_sensors.py fails with SyntaxError"),
        ("import bme280", "kinetab_sensors.py fails with ImportError"),
        ("BOARD = 'pico'\nAXES = 'x x z'", "must name each axis once"),
        ("BOARD = 'pico'\nAXES = 3", "check kinetab_sensors.py"),
        ("class Mine:\n channels = ['a']\nSENSORS = [Mine()]", "Mine needs `read"),
    ],
)
def test_a_wiring_or_settings_error_is_reported(harness, settings, message):
    harness.restart_with("machine.i2c_devices[0x3C] = None", settings)
    with pytest.raises(RemoteError, match=f"^ValueError: .*{message}"):
        harness.run_sampling([ACCELERATION], 0.2)


def test_a_recording_has_the_requested_channels_rate_and_range(harness):
    harness.attach_chip(LIS3DH)
    harness.repl.run_code("from kinetab_board.sensors import plan_recording")
    settings = encode_sampling_settings(["audio", "az", "accX"], 100, 4)
    harness.repl.run_code(f"open_source, block, step_us, description = plan_recording({settings!r})")
    sensors, step = parse_sensor_description(harness.repl.evaluate_expression("description"))
    assert [(sensor.name, sensor.rate, [c.name for c in sensor.channels]) for sensor in sensors] == [
        ("audio", 8000, ["audio"]),
        ("motion", 100, ["az", "ax"]),
    ]
    harness.repl.run_code(
        "RecordedSignal.restart()\nsource = open_source()\nwhile not source.fill(block):time.sleep_ms(source.wait_ms)"
    )
    assert harness.repl.evaluate_expression("chip.range_g, len(block), step_us, min(block) > -32768") == (
        4,
        820,
        1e6 * step,
        True,
    )
    with pytest.raises(RemoteError, match="LIS3DH cannot measure 50 g"):
        harness.repl.run_code(f"plan_recording({encode_sampling_settings([], None, 50)!r})")
