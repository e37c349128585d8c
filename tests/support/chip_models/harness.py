"""Reads blocks from the sensor drivers as the firmware does, on the virtual clock."""

import sys
import time

import machine
import micropython
from chips import RecordedSignal


class FakeSelect:
    """Replaces `select`, which supports only the serial port on the emulated board."""

    POLLIN = 1

    @staticmethod
    def poll(*_timeout):
        return FakeSelect

    @staticmethod
    def register(stream, _events):
        stream.enable_polling()


import kinetab_board.system  # noqa: E402, F401

sys.modules["select"] = FakeSelect
from kinetab_board.sensors import open_source  # noqa: E402
from kinetab_runtime.image_types import Image, ImageSensor, allocate_zeros  # noqa: E402


def create_image(numerator, denominator, sensors):
    image = Image()
    image.step_numerator, image.step_denominator, image.block_words, image.sensors = numerator, denominator, 0, []
    for rows, channels in sensors:
        sensor = ImageSensor()
        sensor.rows_per_step, sensor.channels, sensor.block_offset = rows, channels, image.block_words
        image.block_words += rows * len(channels)
        image.sensors.append(sensor)
    return image


def run_sampling(contract, steps, faults, work_ms):
    """`faults` maps a step number to a statement that runs after that step. If it is empty, the heap is locked."""
    image = create_image(*contract)
    RecordedSignal.restart()
    source = open_source(image)
    block, numbers, problems = allocate_zeros("h", image.block_words), allocate_zeros("i", steps), set()
    blocks = [allocate_zeros("h", len(block)) for _ in range(steps)]
    number = filled = polls = 0
    RecordedSignal.restart()
    source.fill(block)
    if not faults:
        micropython.heap_lock()
    try:
        while number < steps:
            polls += 1
            if not source.fill(block):
                time.sleep_ms(min(source.wait_ms, 1000))
                continue
            number += source.lost + 1
            source.lost = 0
            numbers[filled] = number
            for index in range(len(block)):
                blocks[filled][index] = block[index]
            filled += 1
            time.work_ms(work_ms)
            if faults:
                problems.add(source.problem)
                exec(faults.get(number, ""), {"time": time, "machine": machine, "BusState": machine.BusState})
    finally:
        if not faults:
            micropython.heap_unlock()
    late_us = (
        time.ticks_diff(time.ticks_us(), RecordedSignal.start_ticks) - number * 1000000 * contract[0] // contract[1]
    )
    source.close()
    with open("blocks", "wb") as file:
        for each in blocks[:filled]:
            file.write(each)
    return list(numbers[:filled]), source.errors, sorted(problems - {""}), source.problem, polls, late_us
