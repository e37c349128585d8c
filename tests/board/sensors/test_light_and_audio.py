"""Light sensors, microphones and a user's own sensor, alone and together, on the emulated board."""

from fractions import Fraction

import numpy as np
import pytest

from tests.support.sensor_harness import join_sensors, make_sensor

AUDIO = make_sensor(8000, "audio", "", 32767 / 32768, kind="audio")
TENTH = Fraction(1, 10)
BH1750 = "machine.i2c_devices[0x5C] = BH1750(RecordedSignal('light', 1, 1000000))"
ANALOGUE_MICROPHONE = """
sound = RecordedSignal('sound', 1, 125).values
def voltage():
    return sound[time.ticks_diff(time.ticks_us(), RecordedSignal.start_ticks) // 125 % len(sound)] + 32768 & 0xFFF0
machine.voltages[27] = voltage
"""
USER_SENSOR = """
from time import ticks_diff, ticks_us
from chips import RecordedSignal
BOARD = "esp32"
class Clock:
    channels = [("age", "s", 0.001), ("level", "%", 0.5)]
    broken = False
    def start(self, i2c):
        self.i2c = i2c.scan
    def read(self, values):
        values[0] = ticks_diff(ticks_us(), RecordedSignal.start_ticks) // 1000
        values[1] = 14 // (not Clock.broken)
SENSORS = [Clock()]
"""


def get_light_at(signals, times):
    return np.interp(times, np.arange(len(signals.light)), signals.light[:, 0])


def measure_misalignments(readings, signals, size=400, max_shift=400):
    """For each complete and audible segment, yield its offset in samples and its maximum error at that offset."""
    sound = np.resize(signals.sound[:, 0], len(readings) + 2 * max_shift) / 32768
    for start in range(max_shift, len(readings) - size, size):
        received = readings[start : start + size, 0]
        if np.std(received) > 0.003:  # false for NaN
            windows = np.lib.stride_tricks.sliding_window_view(
                sound[start - max_shift : start + size + max_shift], size
            )
            errors = np.abs(windows - received).max(axis=1)
            yield errors.argmin() - max_shift, errors.min()


@pytest.mark.parametrize(
    ("rate", "step", "delay"), [(5, Fraction(1, 5), 0.02), (20, Fraction(1, 2), 0), (Fraction(1, 3), 3, 0.1)]
)
def test_a_bh1750_gives_lux(harness, signals, rate, step, delay):
    harness.restart_with(BH1750)
    (readings,) = harness.run_sampling(
        [make_sensor(rate, "Illuminance", "lx", 1500, kind="light")], 12, Fraction(step)
    ).readings
    expected = get_light_at(signals, np.arange(1, len(readings) + 1) / float(rate) - delay)
    assert np.ptp(expected) > 10
    assert np.abs(readings[:, 0] - expected)[1:].mean() < (3 if rate == 20 else 1.5)


def test_an_analogue_light_sensor_gives_a_percentage(harness, signals):
    code = "room = RecordedSignal('light', 1, 1000000)\n"
    code += "machine.voltages[28] = lambda: room.get_value(time.ticks_us(), 0) * 64"
    harness.restart_with(code, "BOARD = 'pico'\nLIGHT = 'adc'\nLIGHT_PIN = 28")
    (readings,) = harness.run_sampling([make_sensor(10, "light", "%", 100, kind="light")], 12).readings
    assert readings[:, 0] == pytest.approx(get_light_at(signals, np.arange(1, 121) / 10) * 6400 / 65535, abs=0.2)
    assert harness.repl.evaluate_expression("machine.opened") == [("ADC", 28)]


@pytest.mark.parametrize(("board", "burst", "pins"), [("pico", 16, (10, 11, 12)), ("esp32", 256, (26, 25, 33))])
@pytest.mark.parametrize("rate", [8000, 16000])
def test_an_i2s_microphone_is_set_to_the_models_rate_and_16_bits_and_loses_no_sample(
    harness, signals, board, burst, pins, rate
):
    harness.restart_with(f"machine.I2S.burst = {burst}", f"BOARD = {board!r}")
    run = harness.run_sampling([make_sensor(rate, "audio", "", 32767 / 32768, kind="audio")], 0.7, TENTH, work_ms=60)
    assert np.array_equal(run.readings[0] * 32768, signals.sound[: len(run.readings[0])])
    assert harness.repl.evaluate_expression("machine.opened") == [("I2S", *pins, 16, rate)]


@pytest.mark.parametrize("period_error", [1100, -1100])
def test_the_sampling_clock_follows_a_drifting_microphone_without_a_gap(harness, period_error):
    harness.restart_with(f"machine.I2S.period_error = {period_error}")
    drift = "time.ticks_diff(time.ticks_us(), RecordedSignal.start_ticks)"
    harness.repl.run_code("""
RecordedSignal.restart()
source = harness.open_source(harness.create_image(1, 2, [(4000, [('audio', '', 0.0, 32768.0)])]))
block, steps = harness.allocate_zeros('h', 4000), 0
RecordedSignal.restart()
while steps < 400:
    time.sleep_ms(source.wait_ms)
    steps += source.fill(block)
""")
    assert harness.repl.evaluate_expression("source.errors, source.lost") == (0, 0)
    assert harness.repl.evaluate_expression(drift) / 1e6 - 200 == pytest.approx(200 / period_error, abs=0.05)


@pytest.mark.parametrize("stall", [230, 700])
def test_audio_overrun_gives_missing_samples_and_keeps_later_samples_aligned(harness, signals, stall):
    harness.restart_with("machine.I2S.burst = 16")
    run = harness.run_sampling([AUDIO], 2, TENTH, faults={4: f"time.sleep_ms({stall})"})
    assert np.isnan(run.readings[0]).sum() == pytest.approx(8 * stall, abs=100)
    shifts, errors = np.transpose(list(measure_misalignments(run.readings[0], signals)))
    assert np.abs(shifts).max() <= 32
    assert errors.max() == 0


@pytest.mark.parametrize("hard", [True, False])
def test_an_analogue_microphone_marks_missed_timer_ticks_as_missing(harness, signals, hard):
    harness.restart_with(
        f"machine.Timer.can_be_hard = {hard}" + ANALOGUE_MICROPHONE, "BOARD = 'pico'\nMICROPHONE = 'adc'"
    )
    run = harness.run_sampling([AUDIO], 1.2, Fraction(1, 5), work_ms=20)
    assert np.isnan(run.readings[0]).sum() == (0 if hard else pytest.approx(5 * 160, abs=20))
    assert run.errors == (0 if hard else 5)
    shifts, errors = np.transpose(list(measure_misalignments(run.readings[0], signals)))
    assert np.abs(shifts).max() <= 64
    assert np.median(errors) <= 16 / 32768


def test_exceptions_in_a_user_sensor_give_missing_samples(harness):
    harness.restart_with("", USER_SENSOR)
    sensor = join_sensors(make_sensor(20, "level", "%", 100), make_sensor(20, "age", "s", 10))
    broken = "import kinetab_sensors\nkinetab_sensors.Clock.broken = "
    run = harness.run_sampling([sensor], 4, faults={3: broken + "True", 5: broken + "False", 15: "time.sleep_ms(250)"})
    (readings,) = run.readings
    known = ~np.isnan(readings[:, 0])
    assert not known[12:20].any()
    assert not known[60:63].any()
    assert known.sum() > 60
    assert readings[known, 0] == pytest.approx(7, abs=0.01)
    assert readings[known, 1] == pytest.approx(np.arange(1, 81)[known] / 20, abs=0.101)
    assert run.problems == ["Clock does not respond (ZeroDivisionError: divide by zero); check its wiring"]


def test_a_failing_sensor_does_not_affect_other_sensors_in_the_block(harness, signals):
    harness.restart_with(BH1750 + "\nmachine.i2c_devices[0x68] = MPU6050(RecordedSignal('motion', 6, 20000), 30)")
    sensors = [make_sensor(5, "light", "lx", 1500, kind="light"), AUDIO, make_sensor(50, "ax,ay,az", "g", 4)]
    for faults in (None, {5: "del machine.i2c_devices[0x5C]"}):
        run = harness.run_sampling(sensors, 2, faults=faults, work_ms=30)
        light, sound, motion = run.readings
        assert np.array_equal(sound[:12000] * 32768, signals.sound)
        assert np.abs(motion - signals.motion[1:101, :3] / 1000).mean() < 0.03
        assert light[:5, 0] == pytest.approx(get_light_at(signals, np.arange(1, 6) / 5), abs=5)
        assert np.isnan(light[5:]).all() == bool(faults)
    assert run.last_problem.startswith("BH1750 does not respond")


def test_a_step_may_last_an_hour(harness):
    own = "import time\nclass Hours:\n channels = [('hour', 'h', 1 / 3600)]\n start_ticks = time.ticks_ms()\n"
    own += " def read(self, values):values[0] = time.ticks_diff(time.ticks_ms(), self.start_ticks) // 1000\n"
    own += "SENSORS = [Hours()]"
    harness.restart_with("", own)
    run = harness.run_sampling([make_sensor(Fraction(1, 1800), "hour", "h", 4)], 3600, Fraction(3600), faults={1: ""})
    assert run.readings[0][:, 0] == pytest.approx([0.5, 1], abs=0.001)
