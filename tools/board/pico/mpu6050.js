// An MPU-6050 motion sensor, by revision 4.2 of its register map. It does not model the low-pass filter or noise.

const ADDRESS = 0x68;
const MPU6050_ID = 0x68;

const SMPLRT_DIV = 0x19;
const CONFIG = 0x1a;
const GYRO_CONFIG = 0x1b;
const ACCEL_CONFIG = 0x1c;
const FIFO_EN = 0x23;
const INT_STATUS = 0x3a;
const ACCEL_OUT = 0x3b;
const TEMP_OUT = 0x41;
const GYRO_OUT = 0x43;
const USER_CTRL = 0x6a;
const PWR_MGMT_1 = 0x6b;
const PWR_MGMT_2 = 0x6c;
const FIFO_COUNT = 0x72;
const FIFO_R_W = 0x74;
const WHO_AM_I = 0x75;

const DATA_READY = 0x01; // in INT_STATUS
const FIFO_OVERFLOW = 0x10;
const FIFO_RESET = 0x04; // in USER_CTRL
const FIFO_ENABLE = 0x40;
const SLEEP = 0x40; // in PWR_MGMT_1
const DEVICE_RESET = 0x80;

const COUNTS_PER_DEGREE_PER_SECOND = [131, 65.5, 32.8, 16.4];
// The FIFO's sources in the order of their data, as [bit of FIFO_EN, first register, byte count].
const FIFO_SOURCES = [
  [0x08, ACCEL_OUT, 6],
  [0x80, TEMP_OUT, 2],
  [0x40, GYRO_OUT, 2],
  [0x20, GYRO_OUT + 2, 2],
  [0x10, GYRO_OUT + 4, 2],
];

export class Mpu6050 {
  connected = true;
  registers = Buffer.alloc(128);
  #fifo = [];
  #lastFifoByte = 0;
  #pointer = 0;
  #expectsPointer = false;
  #nextSampleSeconds = 0;

  /** `readMotion(seconds, axis)` returns g for the axes 0 to 2, and degrees per second for 3 to 5. */
  constructor({ chipId, clockError, getSeconds, readMotion }) {
    Object.assign(this, { chipId, clockError, getSeconds, readMotion });
    // The chips with other ids, such as the MPU-6500, have a smaller FIFO.
    this.fifoBytes = chipId === MPU6050_ID ? 1024 : 512;
    this.reset();
  }

  reset() {
    this.registers.fill(0);
    this.registers[PWR_MGMT_1] = SLEEP;
    this.registers[WHO_AM_I] = this.chipId;
    this.#fifo = [];
  }

  select(address) {
    this.#takeDueSamples();
    this.#expectsPointer = true;
    return this.connected && address === ADDRESS;
  }

  write(byte) {
    if (this.#expectsPointer) {
      this.#expectsPointer = false;
      this.#pointer = byte;
    } else if (this.connected) {
      this.#writeRegister(this.#pointer++ & 127, byte);
    }
    return this.connected;
  }

  read() {
    if (!this.connected) return 0xff;
    // The pointer stays at the FIFO, and an empty FIFO repeats its last byte.
    if (this.#pointer === FIFO_R_W) return (this.#lastFifoByte = this.#fifo.shift() ?? this.#lastFifoByte);
    const register = this.#pointer++ & 127;
    if (register === FIFO_COUNT) this.registers.writeUInt16BE(this.#fifo.length, FIFO_COUNT);
    const byte = this.registers[register];
    if (register === INT_STATUS) this.registers[INT_STATUS] = 0;
    return byte;
  }

  #writeRegister(register, byte) {
    if (register === PWR_MGMT_1 && byte & DEVICE_RESET) {
      this.reset();
    } else if (register === USER_CTRL) {
      // The reset bits clear themselves, and FIFO_RESET works only while the FIFO is disabled.
      if ((byte & (FIFO_RESET | FIFO_ENABLE)) === FIFO_RESET) this.#fifo = [];
      this.registers[USER_CTRL] = byte & ~7;
    } else if (register !== WHO_AM_I) {
      this.registers[register] = byte;
    }
  }

  #takeDueSamples() {
    const { registers } = this;
    const filter = registers[CONFIG] & 7;
    const rate = ((filter === 0 || filter === 7 ? 8000 : 1000) * (1 + this.clockError)) / (1 + registers[SMPLRT_DIV]);
    const now = this.getSeconds();
    if (registers[PWR_MGMT_1] & SLEEP) this.#nextSampleSeconds = now + 1 / rate;
    for (; this.#nextSampleSeconds <= now; this.#nextSampleSeconds += 1 / rate) this.#takeSample();
  }

  #takeSample() {
    const { registers } = this;
    const countsPerG = 16384 >> ((registers[ACCEL_CONFIG] >> 3) & 3);
    const gyroScale = COUNTS_PER_DEGREE_PER_SECOND[(registers[GYRO_CONFIG] >> 3) & 3];
    for (let axis = 0; axis < 6; axis++) {
      const inStandby = registers[PWR_MGMT_2] & (0x20 >> axis);
      const value = inStandby ? 0 : this.readMotion(this.#nextSampleSeconds, axis);
      const counts = Math.max(-32768, Math.min(Math.round(value * (axis < 3 ? countsPerG : gyroScale)), 32767));
      registers.writeInt16BE(counts, axis < 3 ? ACCEL_OUT + 2 * axis : GYRO_OUT + 2 * (axis - 3));
    }
    registers[INT_STATUS] |= DATA_READY;
    if (!(registers[USER_CTRL] & FIFO_ENABLE)) return;
    for (const [bit, first, byteCount] of FIFO_SOURCES) {
      if (registers[FIFO_EN] & bit) this.#fifo.push(...registers.subarray(first, first + byteCount));
    }
    if (this.#fifo.length > this.fifoBytes) {
      this.#fifo.splice(0, this.#fifo.length - this.fifoBytes);
      registers[INT_STATUS] |= FIFO_OVERFLOW;
    }
  }
}
