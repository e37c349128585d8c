"""Register-level models of the sensor chips. They run on the board, share nothing with the drivers, and allocate
nothing after construction. Each samples a `RecordedSignal` on its own clock, as its registers specify."""

import time
from array import array


class RecordedSignal:
    """A recording, as a file of 16-bit rows: mg and 0.1 deg/s, or lux. Its time starts at `restart`."""

    start_ticks = None

    @staticmethod
    def restart():
        RecordedSignal.start_ticks = time.ticks_us()

    def __init__(self, path, width, period_us):
        with open(path, "rb") as file:
            self.values = array("h", file.read())
        self.width, self.period_us = width, period_us

    def get_value(self, ticks, column):
        if RecordedSignal.start_ticks is None:
            RecordedSignal.restart()
        us = max(0, time.ticks_diff(ticks, RecordedSignal.start_ticks))
        index = us // self.period_us * self.width + column
        one, other = self.values[index % len(self.values)], self.values[(index + self.width) % len(self.values)]
        return one + (other - one) * (us % self.period_us // 100) // (self.period_us // 100)


def saturate_int16(value):
    return max(-32768, min(32767, value))


class ChipModel:
    """`period_error` is the excess of its sample period over the nominal one, in thousandths."""

    size = 0
    defaults = ()

    def __init__(self, signals, period_error=0):
        self.signals, self.period_error = signals, period_error
        self.range_g = 0  # of its last sample
        self.registers = bytearray(128)
        self.fifo = bytearray(self.size)
        self.power_up()

    def power_up(self):
        for index in range(128):
            self.registers[index] = 0
        for register, value in self.defaults:
            self.registers[register] = value
        self.clear_fifo()
        self.sampled = time.ticks_us()

    def clear_fifo(self):
        self.first = self.byte_count = 0
        self.overran = False

    def push(self, byte):
        if self.byte_count == self.size:
            self.pop()
            self.overran = True
        self.fifo[(self.first + self.byte_count) % self.size] = byte & 255
        self.byte_count += 1

    def pop(self):
        byte = self.fifo[self.first]
        if self.byte_count:
            self.first = (self.first + 1) % self.size
            self.byte_count -= 1
        return byte

    def push_vector(self, column, times, over, mask=-1):
        for axis in range(3):
            value = saturate_int16(self.signals.get_value(self.sampled, column + axis) * times // over) & mask
            self.push(value >> 8 if self.big_endian else value)
            self.push(value if self.big_endian else value >> 8)

    def update_samples(self):
        period = self.get_period_us() * (1000 + self.period_error) // 1000
        if not period:
            self.sampled = time.ticks_us()
        while period and time.ticks_diff(time.ticks_us(), self.sampled) >= period:
            self.sampled = time.ticks_add(self.sampled, period)
            self.range_g = self.get_full_scale_g()
            self.take_sample()

    def read_registers(self, register, data):
        self.update_samples()
        for index in range(len(data)):
            data[index] = self.read(register & 127)
            register = self.get_next_register(register)

    def write_register(self, register, value):
        self.update_samples()
        self.write(register, value)


class MPU6050(ChipModel):
    address, size, big_endian = 0x68, 1024, True
    defaults = ((0x6B, 0x40), (0x75, 0x68))

    def get_period_us(self):
        filtered = 0 < self.registers[0x1A] & 7 < 7
        return 0 if self.registers[0x6B] & 0x40 else (1000 if filtered else 125) * (1 + self.registers[0x19])

    def get_full_scale_g(self):
        return 2 << (self.registers[0x1C] >> 3 & 3)

    def take_sample(self):
        enabled = self.registers[0x23] if self.registers[0x6A] & 0x40 else 0
        if enabled & 0x08:
            self.push_vector(0, 32768 // self.get_full_scale_g(), 1000)
        if enabled & 0x80:
            self.push(0)
            self.push(0)
        if enabled & 0x70 == 0x70:
            is_active = not self.registers[0x6C] & 7
            self.push_vector(3, (1310, 655, 328, 164)[self.registers[0x1B] >> 3 & 3] * is_active, 100)

    def get_next_register(self, register):
        return register + (register != 0x74)

    def read(self, register):
        if register == 0x74:
            return self.pop()
        return (
            self.byte_count >> 8
            if register == 0x72
            else self.byte_count & 255
            if register == 0x73
            else self.registers[register]
        )

    def write(self, register, value):
        if register == 0x6A and value & 0x04 and not (value | self.registers[0x6A]) & 0x40:
            self.clear_fifo()
        self.registers[register] = value & ~0x07 if register == 0x6A else value


class MPU6500(MPU6050):
    size = 512
    defaults = ((0x6B, 0x01), (0x75, 0x70))


class MPU6886(MPU6050):
    defaults = ((0x6B, 0x41), (0x75, 0x19))

    def take_sample(self):
        enabled = self.registers[0x23]
        # It has one bit for the whole gyroscope, and each sample includes the temperature.
        self.registers[0x23] = enabled & 0x08 | 0x80 | (0x70 if enabled & 0x10 else 0)
        super().take_sample()
        self.registers[0x23] = enabled


class LSM6DS(ChipModel):
    address, big_endian = 0x6A, False

    def get_period_us(self):
        return (0, 80000, 38462, 19231, 9615, 4808, 2404, 1200)[self.registers[0x10] >> 4]

    def get_full_scale_g(self):
        return (2, 16, 4, 8)[self.registers[0x10] >> 2 & 3]

    def push_acceleration(self):
        self.push_vector(0, 2000, 61 * self.get_full_scale_g())

    def push_rotation(self):
        on = self.registers[0x11] >> 4 == self.registers[0x10] >> 4
        self.push_vector(3, 10000 * on, 875 << (self.registers[0x11] >> 2 & 3))

    def write(self, register, value):
        self.registers[register] = value
        if register == 0x12 and value & 1:
            self.power_up()
        if register == 0x0A and not value & 7:
            self.clear_fifo()


class LSM6DS3(LSM6DS):
    size = 4096
    defaults = ((0x0F, 0x69), (0x12, 0x04))
    skipped_words = 0  # words that are missing from the first sample after a FIFO reset

    def clear_fifo(self):
        super().clear_fifo()
        self.popped = 2 * self.skipped_words
        self.to_drop = 2 * self.skipped_words

    def pop(self):
        self.popped += self.byte_count > 0
        return super().pop()

    def take_sample(self):
        if self.registers[0x0A] == self.registers[0x10] >> 4 << 3 | 6:
            if self.registers[0x08] >> 3 & 7 == 1:
                self.push_rotation()
            if self.registers[0x08] & 7 == 1:
                self.push_acceleration()
            while self.to_drop:
                self.to_drop -= 1
                ChipModel.pop(self)

    def get_next_register(self, register):
        return 0x3E if register == 0x3F else register + (self.registers[0x12] >> 2 & 1)

    def read(self, register):
        if register in (0x3E, 0x3F):
            return self.pop()
        if register == 0x3A:
            return self.byte_count >> 1 & 255
        if register == 0x3B:
            return self.byte_count >> 9 | self.overran << 6 | (not self.byte_count) << 4
        if register == 0x3C:
            return self.popped // 2 % (6 if self.registers[0x08] >> 3 else 3)
        return self.registers[register]


class LSM6DSOX(LSM6DS):
    size = 512 * 7
    defaults = ((0x0F, 0x6C), (0x12, 0x04))
    slot = 0

    def take_sample(self):
        self.slot = (self.slot + 1) & 3
        odr = self.registers[0x10] >> 4
        for turn in range(2 if self.registers[0x0A] & 7 == 6 else 0):
            if turn == (self.slot == 1):  # the order within a slot varies
                if self.registers[0x09] >> 4 == odr:
                    self.push(1 << 3 | self.slot << 1)
                    self.push_rotation()
            elif self.registers[0x09] & 15 == odr:
                self.push(2 << 3 | self.slot << 1)
                self.push_acceleration()

    def get_next_register(self, register):
        return 0x78 if register == 0x7E else register + (self.registers[0x12] >> 2 & 1)

    def read(self, register):
        if 0x78 <= register <= 0x7E:
            return self.pop()
        if 0x28 <= register <= 0x2D:
            value = self.signals.get_value(self.sampled, register - 0x28 >> 1) * 2000 // (61 * self.get_full_scale_g())
            return saturate_int16(value) >> 8 * (register & 1) & 255
        if register == 0x3A:
            return self.byte_count // 7 & 255
        return self.byte_count // 7 >> 8 | self.overran << 6 if register == 0x3B else self.registers[register]


class LSM6DSO32(LSM6DSOX):
    def get_full_scale_g(self):
        return (4, 32, 8, 16)[self.registers[0x10] >> 2 & 3]


class LIS3DH(ChipModel):
    address, size, big_endian = 0x18, 32 * 6, False
    defaults = ((0x0F, 0x33), (0x20, 0x07))

    def get_period_us(self):
        return (0, 1000000, 100000, 40000, 20000, 10000, 5000, 2500)[self.registers[0x20] >> 4]

    def get_full_scale_g(self):
        return 2 << (self.registers[0x23] >> 4 & 3)

    def take_sample(self):
        if self.registers[0x24] & 0x40 and self.registers[0x2E] >> 6 == 2 and self.registers[0x20] & 15 == 7:
            milli_g = (1, 2, 4, 12)[self.registers[0x23] >> 4 & 3]
            self.push_vector(0, 16, milli_g, -16 if self.registers[0x23] & 0x08 else -64)

    def get_next_register(self, register):
        return register if register < 0x80 else 0xA8 if register == 0xAD else register + 1

    def read(self, register):
        if 0x28 <= register <= 0x2D:
            return self.pop()
        if register == 0x2F:
            return min(31, self.byte_count // 6) | (self.byte_count == self.size) << 6 | (not self.byte_count) << 5
        return self.registers[register]

    def write(self, register, value):
        self.registers[register] = value
        if register == 0x2E and not value >> 6:
            self.clear_fifo()


class BH1750:
    """It takes one-byte commands, and a measurement lasts the data sheet's longest time."""

    address = 0x23

    def __init__(self, signals):
        self.signals = signals
        self.power_up()

    def power_up(self):
        self.mode = self.result = 0
        self.measurement_time = 69
        self.start_seconds = time.ticks_us()

    def update_samples(self):
        duration = (24000 if self.mode == 0x13 else 180000) * self.measurement_time // 69
        while self.mode and time.ticks_diff(time.ticks_us(), self.start_seconds) >= duration:
            self.start_seconds = time.ticks_add(self.start_seconds, duration)
            counts = self.signals.get_value(self.start_seconds, 0) * 12 * self.measurement_time // 690
            self.result = min(65535, counts & ~3 if self.mode == 0x13 else counts)

    def execute_command(self, byte):
        self.update_samples()
        if byte >> 3 == 0b01000:
            self.measurement_time = (byte & 7) << 5 | self.measurement_time & 31
        elif byte >> 5 == 0b011:
            self.measurement_time = self.measurement_time & ~31 | byte & 31
        elif byte == 0x07:
            self.result = 0
        elif byte in (0x00, 0x10, 0x13):
            self.mode, self.start_seconds = byte, time.ticks_us()

    def read_result(self, data):
        self.update_samples()
        data[0], data[1] = self.result >> 8, self.result & 255


class PortExpander:
    """A PCF8574, which shares the BH1750's address and reads back the last byte that was written."""

    address, output = 0x23, 0xFF

    def execute_command(self, byte):
        self.output = byte

    def read_result(self, data):
        data[0] = data[1] = self.output


class BMA423(ChipModel):
    address, size, big_endian = 0x19, 1020, False
    defaults = ((0x00, 0x13), (0x40, 0xA8), (0x41, 0x01), (0x49, 0x10), (0x7C, 0x03))

    def get_period_us(self):
        return 2560000 >> (self.registers[0x40] & 15) if self.registers[0x7D] & 0x04 else 0

    def get_full_scale_g(self):
        return 2 << self.registers[0x41]

    def take_sample(self):
        if self.registers[0x49] == 0x40 and not self.registers[0x7C] & 1:
            self.push_vector(0, 32768 // self.get_full_scale_g(), 1000, -16)

    def get_next_register(self, register):
        return register + (register != 0x26)

    def read(self, register):
        if register == 0x26:
            return self.pop()
        if register in (0x24, 0x25):
            return self.byte_count >> 8 * (register - 0x24) & 255
        return self.registers[register]

    def write(self, register, value):
        self.registers[register] = value
        if register == 0x7E and value == 0xB0:
            self.clear_fifo()


class QMI8658(ChipModel):
    """Only the data registers are modelled, and not the FIFO or the low-pass filters."""

    address, size, big_endian = 0x6B, 12, False
    defaults = ((0x00, 0x05), (0x02, 0x20))

    def get_period_us(self):
        enabled = self.registers[0x08]
        return (139 if enabled & 2 else 125) << (self.registers[0x03] & 15) if enabled & 1 else 0

    def get_full_scale_g(self):
        return 2 << (self.registers[0x03] >> 4)

    def take_sample(self):
        self.push_vector(0, 32768 // self.get_full_scale_g(), 1000)
        self.push_vector(3, (2048 >> (self.registers[0x04] >> 4)) * (self.registers[0x08] >> 1), 10)
        for register in range(0x35, 0x41):
            self.registers[register] = self.pop()

    def get_next_register(self, register):
        return register + (self.registers[0x02] >> 6 & 1)

    def read(self, register):
        return self.registers[register]

    def write(self, register, value):
        self.registers[register] = value
