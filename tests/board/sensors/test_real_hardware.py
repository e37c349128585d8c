"""Chips and ports that differ from the common case. The chip models follow the makers' register maps."""

import numpy as np
import pytest

from kinetab.link.repl import RemoteError
from tests.board.sensors.test_motion_chips import assert_aligned
from tests.support.sensor_harness import join_sensors, make_sensor

ACCELERATION = make_sensor(50, "ax,ay,az", "g", 4)
BOTH = join_sensors(ACCELERATION, make_sensor(50, "gx,gy,gz", "deg/s", 600))
MOTION = "RecordedSignal('motion', 6, 20000)"


def assert_matches_recording(harness, signals, sensor, **options):
    run = harness.run_sampling([sensor], 1, **options)
    assert run.errors == 0
    # A FIFO count gives a sample's time only to half a period, which is 10 ms.
    assert_aligned(run.readings[0], signals, max_shift=0.011)


@pytest.mark.parametrize(
    ("chip", "sensor"),
    [
        ("MPU6500", BOTH),
        ("MPU6886", BOTH),
        ("MPU6886", ACCELERATION),
        ("LSM6DSO32", BOTH),
        ("QMI8658", BOTH),
        ("BMA423", ACCELERATION),
    ],
)
def test_each_chip_is_detected_and_gives_the_recording(harness, signals, chip, sensor):
    harness.attach_chip(f"{chip}({MOTION})")
    assert_matches_recording(harness, signals, sensor)


def test_the_smaller_fifo_of_an_mpu6500_overruns_into_missing_samples(harness):
    harness.attach_chip(f"MPU6500({MOTION})")
    run = harness.run_sampling([BOTH], 2, faults={2: "time.sleep_ms(1000)"})
    assert np.isnan(run.readings[0][:, 0]).sum() == pytest.approx(50, abs=3)


def test_an_unused_gyroscope_is_in_standby_and_the_chip_runs_at_the_models_rate(harness):
    harness.attach_chip(f"MPU6050({MOTION})")
    harness.run_sampling([ACCELERATION], 0.2)
    assert harness.repl.evaluate_expression("chip.registers[0x6C], chip.registers[0x19]") == (7, 19)


def test_a_port_expander_is_not_taken_for_a_light_sensor(harness):
    harness.attach_chip("PortExpander()")
    with pytest.raises(RemoteError, match=r"no known sensor responds.*only 0x23"):
        harness.run_sampling([make_sensor(5, "light", "lx", 1500, kind="light")], 0.2)


def test_the_nrf_port_uses_hardware_i2c_and_powers_the_sensor(harness, signals):
    code = f"del machine.Pin.OPEN_DRAIN\nmachine.SoftI2C = None\nmachine.i2c_devices[0x6A] = LSM6DS3({MOTION})"
    harness.restart_with(code, "BOARD = 'xiao-nrf52840-sense'")
    assert_matches_recording(harness, signals, ACCELERATION)
    assert harness.repl.evaluate_expression("machine.opened, machine.Pin.levels[40]") == ([("I2C", 0, 7, 27)], 1)


def test_the_stm32_port_uses_the_i2s_peripheral_that_has_the_pins(harness, signals):
    harness.restart_with("machine.I2S.valid_ids = (2,)", "SCK, WS, SD = 'Y6', 'Y5', 'Y8'")
    run = harness.run_sampling([make_sensor(8000, "audio", "", 32767 / 32768, kind="audio")], 0.4)
    assert np.array_equal(run.readings[0] * 32768, signals.sound[:3200])
