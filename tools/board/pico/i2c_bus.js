// Connects one I2C device to both the I2C0 controller and its pins, which SoftI2C and `scan` drive directly.
// A device has the methods select(address) -> acknowledged, write(byte) -> acknowledged, and read() -> byte.

import { RPI2C } from "rp2040js";

const SDA_PIN = 4;
const SCL_PIN = 5;
const I2C0_PERIPHERAL = 0x40044;
const DREQ_I2C0_TX = 32;
const DREQ_I2C0_RX = 33;

const IC_DATA_CMD = 0x10;
const IC_RAW_INTR_STAT = 0x34;
const IC_DMA_CR = 0x88;
const IC_DMA_TDLR = 0x8c;
const IC_DMA_RDLR = 0x90;
const CMD_READ = 1 << 8;
const CMD_STOP = 1 << 9;
const CMD_RESTART = 1 << 10;
const INTR_TX_EMPTY = 1 << 4;
const INTR_TX_ABRT = 1 << 6;
const DMA_RX_ENABLE = 1;
const DMA_TX_ENABLE = 2;

/** Adds to the controller of rp2040js the bus timing, DMA requests and the SDK's TX_EMPTY_CTRL mode. */
class TimedController extends RPI2C {
  #dmaRegisters = { [IC_DMA_CR]: 0, [IC_DMA_TDLR]: 0, [IC_DMA_RDLR]: 0 };
  #previousCommand = CMD_STOP;
  #shiftingByte = false;

  constructor(mcu, device, statistics) {
    super(mcu, "I2C0", mcu.i2c[0].irq);
    let finishPhase;
    const alarm = mcu.clock.createAlarm(() => {
      this.#shiftingByte = false;
      finishPhase();
      this.#updateDmaRequests();
    });
    const schedulePhase = (bitCount, finish) => {
      finishPhase = finish;
      this.#shiftingByte = bitCount > 1;
      if (this.#shiftingByte) statistics.i2c_byte_count++;
      alarm.schedule((bitCount * (this.sclLowPeriod + this.sclHighPeriod) * 1e9) / mcu.clkSys);
    };
    this.onStart = () => schedulePhase(1, () => this.completeStart());
    this.onConnect = (address) => schedulePhase(9, () => this.completeConnect(device.select(address)));
    this.onWriteByte = (byte) => schedulePhase(9, () => this.completeWrite(device.write(byte)));
    this.onReadByte = () => schedulePhase(9, () => this.completeRead(device.read()));
    this.onStop = () => schedulePhase(1, () => this.completeStop());
  }

  readUint32(offset) {
    let value = this.#dmaRegisters[offset] ?? super.readUint32(offset);
    if (offset === IC_RAW_INTR_STAT) {
      // TX_EMPTY is set only once the last byte has left the shift register.
      value = this.txFIFO.empty && !this.#shiftingByte ? value | INTR_TX_EMPTY : value & ~INTR_TX_EMPTY;
    }
    if (offset === IC_DATA_CMD) this.#updateDmaRequests();
    return value;
  }

  writeUint32(offset, value) {
    if (offset in this.#dmaRegisters) {
      this.#dmaRegisters[offset] = value;
    } else if (offset !== IC_DATA_CMD) {
      super.writeUint32(offset, value);
    } else if (!(this.intRaw & INTR_TX_ABRT)) {
      // Commands are discarded until an abort is cleared. A change of direction causes a repeated start.
      const reverses = !(this.#previousCommand & CMD_STOP) && (this.#previousCommand ^ value) & CMD_READ;
      this.#previousCommand = value;
      super.writeUint32(offset, reverses ? value | CMD_RESTART : value);
    }
    this.#updateDmaRequests();
  }

  #updateDmaRequests() {
    const { [IC_DMA_CR]: control, [IC_DMA_TDLR]: txLevel, [IC_DMA_RDLR]: rxLevel } = this.#dmaRegisters;
    const { dma } = this.rp2040;
    if (control & DMA_TX_ENABLE && this.txFIFO.itemCount <= txLevel) dma.setDREQ(DREQ_I2C0_TX);
    else dma.clearDREQ(DREQ_I2C0_TX);
    if (control & DMA_RX_ENABLE && this.rxFIFO.itemCount > rxLevel) dma.setDREQ(DREQ_I2C0_RX);
    else dma.clearDREQ(DREQ_I2C0_RX);
  }
}

/** Decodes I2C from the levels that the chip drives on the two pins, and drives SDA for the device. */
class PinDecoder {
  #phase = "idle"; // or "address", "write" or "read"
  #phaseAfterAddress = "idle";
  #clockCount = 0; // rising edges in the current byte; the ninth is the acknowledge bit
  #byte = 0;
  #deviceSda = true;
  #sda = true;
  #scl = true;

  constructor(mcu, device) {
    this.device = device;
    const [sdaPin, sclPin] = [mcu.gpio[SDA_PIN], mcu.gpio[SCL_PIN]];
    const update = () => {
      // A pin's value is 0 only while the chip drives it low. Otherwise the bus's pull-up applies.
      this.#handleLevels(sdaPin.value !== 0, sclPin.value !== 0);
      sdaPin.setInputValue(this.#sda && this.#deviceSda);
      sclPin.setInputValue(this.#scl);
    };
    sdaPin.addListener(update);
    sclPin.addListener(update);
    update();
  }

  #handleLevels(sda, scl) {
    if (scl && this.#scl && sda !== this.#sda) {
      this.#phase = sda ? "idle" : "address";
      this.#clockCount = 0;
      this.#deviceSda = true;
    } else if (scl !== this.#scl && this.#phase !== "idle") {
      if (scl) this.#sampleBit(sda);
      else this.#driveBit();
    }
    [this.#sda, this.#scl] = [sda, scl];
  }

  #sampleBit(sda) {
    this.#clockCount++;
    if (this.#phase !== "read") this.#byte = ((this.#byte << 1) | sda) & 0xff;
    else if (this.#clockCount === 9 && sda) this.#phase = "idle";
  }

  #driveBit() {
    if (this.#clockCount === 9) {
      this.#clockCount = 0;
      if (this.#phase === "address") this.#phase = this.#phaseAfterAddress;
      if (this.#phase === "read") this.#byte = this.device.read();
    }
    if (this.#clockCount < 8) {
      this.#deviceSda = this.#phase !== "read" || Boolean((this.#byte << this.#clockCount) & 0x80);
    } else if (this.#phase === "address") {
      const acknowledged = this.device.select(this.#byte >> 1);
      this.#phaseAfterAddress = !acknowledged ? "idle" : this.#byte & 1 ? "read" : "write";
      this.#deviceSda = !acknowledged;
    } else {
      this.#deviceSda = !(this.#phase === "write" && this.device.write(this.#byte));
    }
  }
}

export function attachI2cDevice(mcu, device, statistics) {
  mcu.i2c[0] = mcu.peripherals[I2C0_PERIPHERAL] = new TimedController(mcu, device, statistics);
  new PinDecoder(mcu, device);
}
