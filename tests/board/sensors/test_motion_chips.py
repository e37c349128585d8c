"""Each driver on the emulated board, against a model of its chip that samples a real recording.

A run without faults has the heap locked, and every run crosses the wrap of ticks_ms.
"""

from fractions import Fraction

import numpy as np
import pytest

from kinetab.translate.mpy import build_kernel_mpy
from tests.support.sensor_harness import join_sensors, make_sensor

CHIPS = ["MPU6050", "LSM6DS3", "LSM6DSOX", "LIS3DH"]
ACCELERATION = make_sensor(50, "ax,ay,az", "g", 4)
BOTH = join_sensors(ACCELERATION, make_sensor(50, "gx,gy,gz", "deg/s", 600))


def format_chip(chip, period_error=0):
    return f"{chip}(RecordedSignal('motion', 6, 20000), {period_error})"


def get_expected_readings(signals, rows, rate=50, shift=0.0):
    """Return the recording in g and degrees per second, at the end of each row's interval."""
    times = np.arange(1, rows + 1) / rate + shift
    return np.transpose([np.interp(times, np.arange(len(c)) / 50, c) for c in signals.motion.T]) / np.repeat(
        [1000, 10], 3
    )


def assert_aligned(readings, signals, rate=50, start_seconds=0.0, max_shift=0.008):
    """Assert that every channel matches the recording at the best time shift, and that this shift is small."""
    first, width = int(start_seconds * rate), readings.shape[1]
    shifts = np.arange(-100, 101) / 1000
    spread = get_expected_readings(signals, 500).std(axis=0)[:width]
    deviations = [
        (readings - get_expected_readings(signals, len(readings), rate, shift)[:, :width])[first:] / spread
        for shift in shifts
    ]
    errors = np.sqrt(np.nanmean(np.square(deviations), axis=1)).max(axis=1)
    assert abs(shifts[errors.argmin()]) <= max_shift
    assert errors.min() < 0.1


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize("period_error", [0, 90, -90])
def test_samples_follow_the_board_clock_despite_chip_clock_error(harness, signals, chip, period_error):
    harness.attach_chip(format_chip(chip, period_error))
    run = harness.run_sampling([ACCELERATION if chip == "LIS3DH" else BOTH], 5)
    assert not np.isnan(run.readings[0]).any()
    assert (run.errors, run.lost_steps) == (0, 0)
    assert_aligned(
        run.readings[0], signals, start_seconds=2 if period_error else 0, max_shift=0.015 if period_error else 0.008
    )
    assert run.late < 0.04
    assert run.polls < 25 * 6  # it sleeps in between


@pytest.mark.parametrize("chip", CHIPS)
@pytest.mark.parametrize(
    ("rate", "step"), [(Fraction(25, 2), Fraction(2, 25)), (64, Fraction(1, 4)), (400, Fraction(1, 10))]
)
def test_any_rate_up_to_the_limit_is_supported(harness, signals, chip, rate, step):
    harness.attach_chip(format_chip(chip))
    run = harness.run_sampling([make_sensor(rate, "ax,ay,az", "g", 4)], 1.2, step)
    assert not np.isnan(run.readings[0]).any()
    assert_aligned(run.readings[0], signals, float(rate), max_shift=0.011)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_model_determines_the_range_regardless_of_earlier_settings(harness, signals, chip):
    harness.attach_chip(format_chip(chip))
    for full_range, full_scale in ((32, 16), (1.9, 2), (7, 8), (3, 4)):
        run = harness.run_sampling([make_sensor(50, "ax,ay,az", "g", full_range)], 0.6)
        assert harness.repl.evaluate_expression("chip.range_g") == full_scale
        assert np.abs(run.readings[0] - get_expected_readings(signals, 30)[:, :3]).mean() < 0.03


def test_other_units_names_offsets_and_orders_are_converted(harness, signals):
    harness.attach_chip(format_chip("LSM6DSOX"))
    sensors = [
        make_sensor(100, "Gyroscope z,gyrX", "rad/s", 10),
        join_sensors(
            make_sensor(50, "z,accY", "m/s^2", 40, offset=3.3), make_sensor(50, "X Acceleration", "mg", 4000, -250)
        ),
    ]
    rotation, acceleration = harness.run_sampling(sensors, 2).readings
    assert np.abs(rotation - np.radians(get_expected_readings(signals, 200, 100)[:, [5, 3]])).mean() < 0.06
    assert (
        np.abs(acceleration / [9.80665, 9.80665, 1000] - get_expected_readings(signals, 100)[:, [2, 1, 0]]).mean()
        < 0.02
    )


def test_axes_are_remapped_for_the_chip_orientation(harness, signals):
    harness.attach_chip(format_chip("MPU6050"), "BOARD = 'pico'\nAXES = '-y x z'")
    (readings,) = harness.run_sampling([BOTH], 2).readings
    assert_aligned(readings[:, [1, 0, 2, 4, 3, 5]] * [1, -1, 1, 1, -1, 1], signals)


def test_an_out_of_range_reading_saturates_and_never_becomes_missing(harness, signals):
    harness.attach_chip(format_chip("MPU6050"))
    (readings,) = harness.run_sampling([make_sensor(50, "ax,ay,az", "g", 0.5)], 2).readings
    assert np.abs(readings - get_expected_readings(signals, 100)[:, :3].clip(-0.5, 0.5)).mean() < 0.01
    assert (readings.min(), readings.max()) == pytest.approx((-0.5, 0.5))


def test_an_lsm6ds3_whose_fifo_begins_in_the_middle_of_a_sample_is_realigned(harness, signals):
    harness.restart_with(f"LSM6DS3.skipped_words = 2\nmachine.i2c_devices[0x6B] = {format_chip('LSM6DS3')}")
    assert_aligned(harness.run_sampling([BOTH], 2).readings[0], signals, start_seconds=0.5, max_shift=0.015)


def test_a_delay_within_the_fifo_capacity_loses_no_sample(harness, signals):
    harness.attach_chip(format_chip("MPU6050"))
    run = harness.run_sampling([BOTH], 3, faults={5: "time.sleep_ms(600)"})
    assert (run.errors, run.lost_steps, np.isnan(run.readings[0]).sum()) == (0, 0, 0)
    assert_aligned(run.readings[0], signals)


@pytest.mark.parametrize(("chip", "stall"), [("MPU6050", 1.7), ("LIS3DH", 0.3), ("LSM6DS3", 6.7), ("LSM6DSOX", 5.1)])
def test_an_overrun_is_counted_as_missing_samples_and_does_not_shift_time(harness, signals, chip, stall):
    harness.attach_chip(format_chip(chip))
    run = harness.run_sampling(
        [ACCELERATION if chip == "LIS3DH" else BOTH], 3 + stall, faults={5: f"time.sleep_ms({int(1000 * stall)})"}
    )
    missing = np.flatnonzero(np.isnan(run.readings[0][:, 0]))
    assert run.errors + run.lost_steps > 0
    assert (missing[0], missing[-1]) == (50, pytest.approx(50 + 50 * stall, abs=2))
    assert_aligned(run.readings[0], signals)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_stuck_bus_is_recovered(harness, signals, chip):
    harness.attach_chip(format_chip(chip))
    run = harness.run_sampling([ACCELERATION], 3, faults={5: "BusState.transfers_until_stuck = 2"})
    assert (run.errors, run.last_problem) == (1, "")
    assert run.problems == [f"{chip.replace('MPU', 'MPU-')} does not respond ([Errno 110] ETIMEDOUT); check its wiring"]
    assert 5 <= np.isnan(run.readings[0][:, 0]).sum() <= 22
    assert_aligned(run.readings[0], signals)


@pytest.mark.parametrize("chip", CHIPS)
def test_a_chip_is_reconfigured_after_a_brownout(harness, signals, chip):
    harness.attach_chip(format_chip(chip))
    run = harness.run_sampling(
        [ACCELERATION], 3, faults={5: "[chip.power_up() for chip in machine.i2c_devices.values()]"}
    )
    assert run.errors == 1
    assert 5 <= np.isnan(run.readings[0][:, 0]).sum() <= 22
    assert_aligned(run.readings[0], signals)


def test_a_reconnected_sensor_resumes_at_the_correct_time(harness, signals):
    harness.attach_chip(format_chip("MPU6050"))
    run = harness.run_sampling([BOTH], 6, faults={5: "BusState.unplugged = True", 15: "BusState.unplugged = False"})
    missing = np.isnan(run.readings[0][:, 0])
    assert missing[51:150].all()
    assert not missing[:50].any()
    assert not missing[215:].any()
    assert 1 < run.errors < 12
    assert_aligned(run.readings[0], signals)


def test_every_build_of_the_kernel_gives_the_same_counts(harness):
    sensors = [
        join_sensors(make_sensor(50, "ax,ay", "mg", 0.01, 500), make_sensor(50, "az", "g", 30, -1)),
        make_sensor(20, "gz", "rpm", 99),
    ]
    outcomes = []
    for build in ("plain", "viper", "native"):
        harness.upload_signals()
        harness.installer.upload_file(
            "kinetab_runtime/kernels/readings.mpy", build_kernel_mpy("readings", build, "armv6m")
        )
        harness.attach_chip(format_chip("LSM6DSOX", 40))
        outcomes.append(np.concatenate([part.ravel() for part in harness.run_sampling(sensors, 1).readings]))
        assert (
            harness.repl.evaluate_expression("__import__('sys').modules['kinetab_runtime.kernels.readings'].BUILD")
            == build
        )
    assert np.array_equal(outcomes[0], outcomes[1])
    assert np.array_equal(outcomes[0], outcomes[2])
