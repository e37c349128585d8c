"""Gives the emulated board the pins and peripherals of MicroPython's `machine`, connected to chips.py."""

import time

from chips import RecordedSignal
from umachine import *  # noqa: F403

i2c_devices = {}  # chips by address
voltages = {}  # by pin: a function giving a 16-bit reading
opened = []  # each peripheral that was created, and its pins


class BusState:
    stuck_clocks = 0  # clocks for which a chip holds SDA low
    unplugged = False
    transfers_until_stuck = -1


class Pin:
    OUT, OPEN_DRAIN, PULL_UP = 1, 2, 1
    levels = {}  # noqa: RUF012
    scl = 5

    def __init__(self, number, mode=None, pull=None, value=None):
        self.number, self.level = number, value

    def init(self, mode, pull, value):
        self.level = value

    def value(self, level):
        if self.number == Pin.scl and level and not self.level:
            BusState.stuck_clocks = max(0, BusState.stuck_clocks - 1)
        self.level = Pin.levels[self.number] = level


class I2C:
    def __init__(self, number=None, *, scl, sda, freq):
        opened.append(("I2C", number, sda.number, scl.number))

    def _start_transfer(self, address, data):
        BusState.transfers_until_stuck -= BusState.transfers_until_stuck >= 0
        if BusState.transfers_until_stuck == 0:
            BusState.stuck_clocks = 8
        time.sleep_us(25 * (3 + len(data)))
        if BusState.stuck_clocks:
            raise OSError(110)
        if BusState.unplugged or address not in i2c_devices:
            raise OSError(5)
        return i2c_devices[address]

    def scan(self):
        return [] if BusState.stuck_clocks or BusState.unplugged else sorted(i2c_devices)

    def readfrom_mem(self, address, register, size):
        data = bytearray(size)
        self.readfrom_mem_into(address, register, data)
        return data

    def readfrom_mem_into(self, address, register, data):
        self._start_transfer(address, data).read_registers(register, data)

    def writeto_mem(self, address, register, data):
        self._start_transfer(address, data).write_register(register, data[0])

    def writeto(self, address, data):
        self._start_transfer(address, data).execute_command(data[0])

    def readfrom(self, address, size):
        data = bytearray(size)
        self.readfrom_into(address, data)
        return data

    def readfrom_into(self, address, data):
        self._start_transfer(address, data).read_result(data)


SoftI2C = I2C


class ADC:
    def __init__(self, pin):
        opened.append(("ADC", pin.number))
        self.read_u16 = voltages[pin.number]


class Timer:
    """It runs on the virtual clock. Unless it is hard, it loses its ticks while the board is busy."""

    can_be_hard = True

    def __init__(self, number):
        pass

    def init(self, freq, callback, hard=False):
        if hard and not Timer.can_be_hard:
            raise ValueError("hard Timers are not implemented")
        time.set_timer(1000000 // freq, callback, hard)

    def deinit(self):
        time.set_timer(0, None, False)


class I2S:
    """A microphone that plays the 16-bit file `sound`, delivered in bursts into a buffer that drops the oldest."""

    RX, MONO = 0, 0
    burst = 256
    valid_ids = (0, 1)
    period_error = 0  # it drops one sample in this many; a negative value adds one instead

    def __init__(self, number, *, sck, ws, sd, mode, bits, format, rate, ibuf):
        if number not in I2S.valid_ids:
            raise ValueError("invalid id")
        opened.append(("I2S", sck.number, ws.number, sd.number, bits, rate))
        self.file, self.rate, self.capacity = open("sound", "rb"), rate, ibuf // 8  # noqa: SIM115
        self.size = self.file.seek(0, 2) // 2
        self.read_count = None
        self.is_blocking = True

    def enable_polling(self):
        self.is_blocking = False

    def readinto(self, data, size):
        assert not self.is_blocking, "this read would block"
        produced_count = time.ticks_diff(time.ticks_us(), RecordedSignal.start_ticks) // 1000 * (self.rate // 1000)
        produced_count -= produced_count // I2S.period_error if I2S.period_error else 0
        produced_count -= produced_count % I2S.burst
        self.read_count = max(
            produced_count if self.read_count is None else self.read_count, produced_count - self.capacity
        )
        count = min(size // 2, produced_count - self.read_count, self.size - self.read_count % self.size)
        self.file.seek(2 * (self.read_count % self.size))
        self.read_count += count
        return self.file.readinto(data, 2 * count) if count else 0

    def deinit(self):
        self.file.close()
