"""What reading the sensors costs on the emulated Cortex-M0+, without the chip models' own work."""

import pytest

from tests.support.sensor_harness import join_sensors, make_sensor

ACCELERATION = make_sensor(50, "ax,ay,az", "g", 4)
MEASURE = """
import gc, utime
def exclude_from_count(function):
    def call(*arguments):
        start_ticks = utime.ticks_cpu()
        result = function(*arguments)
        instruction_count[0] -= utime.ticks_diff(utime.ticks_cpu(), start_ticks)
        return result
    return call
instruction_count = [0]
machine.I2C.readfrom_mem_into = exclude_from_count(machine.I2C.readfrom_mem_into)
machine.I2S.readinto = exclude_from_count(machine.I2S.readinto)
def measure_cost(sensors):
    image = harness.create_image(1, 5, sensors)
    block = harness.allocate_zeros('h', image.block_words)
    RecordedSignal.restart()
    gc.collect()
    before = gc.mem_alloc()
    source = harness.open_source(image)
    gc.collect()
    heap, steps = gc.mem_alloc() - before, 0
    instruction_count[0] = 0
    while steps < 10:
        start_ticks = utime.ticks_cpu()
        steps += source.fill(block)
        elapsed = utime.ticks_diff(utime.ticks_cpu(), start_ticks)
        instruction_count[0] += elapsed
        time.sleep_ms(source.wait_ms)
    return instruction_count[0] // 2, heap
"""


@pytest.mark.parametrize(
    ("chip", "sensor", "max_instructions"),
    [
        ("MPU6050", ACCELERATION, 8e5),
        ("MPU6050", join_sensors(ACCELERATION, make_sensor(50, "gx,gy,gz", "deg/s", 600)), 8e5),
        ("LIS3DH", ACCELERATION, 1.8e6),
        (
            "LSM6DSOX",
            join_sensors(make_sensor(100, "ax,ay,az", "g", 4), make_sensor(100, "gx,gy,gz", "deg/s", 600)),
            1e6,
        ),
        ("LIS3DH", make_sensor(16000, "audio", "", 32767 / 32768, kind="audio"), 3.3e6),
    ],
)
def test_sensor_instructions_and_heap_are_within_budget(harness, chip, sensor, max_instructions):
    harness.attach_chip(f"{chip}(RecordedSignal('motion', 6, 20000))")
    harness.repl.run_code(MEASURE)
    layout = [(int(sensor.rate / 5), [(c.name, c.unit, c.offset, c.gain) for c in sensor.channels])]
    instructions, heap = harness.repl.evaluate_expression(f"measure_cost({layout!r})")
    print(
        f"{len(sensor.channels)} channels at {sensor.rate} Hz: {instructions:,} instructions per second, {heap:,} bytes"
    )
    assert 0 < instructions < max_instructions
    assert heap < 26000


def test_an_analogue_microphone_sample_is_within_budget(harness):
    harness.restart_with("machine.voltages[27] = int", "BOARD = 'pico'\nMICROPHONE = 'adc'")
    harness.repl.run_code("""
source = harness.open_source(harness.create_image(1, 5, [(1600, [('audio', '', 0.0, 32768.0)])]))
def measure_cost(tick):
    start_ticks = time.ticks_cpu()
    for _ in range(640):
        tick(None)
    return time.ticks_diff(time.ticks_cpu(), start_ticks) // 640
""")
    instructions = harness.repl.evaluate_expression("measure_cost(time._callback) - measure_cost(id)")
    print(f"the analogue microphone: {instructions:,} instructions per sample")
    assert 0 < instructions < 5000
