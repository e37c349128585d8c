// A USB host that behaves like Linux: it sets DTR and reads the serial endpoint only while the port is open.

import { USBCDC } from "rp2040js";

const FRAME_NANOS = 1e6;
// About the time of one 64-byte packet at full speed.
const PACKET_NANOS = 50e3;
const MAX_BUFFERED_BYTES = 4096;
const DTR_AND_RTS = 3;

const SOF_RD = 0x48;
const INTR_DEV_SOF = 1 << 17;
const SIE_SETUP_REC = 1 << 17;
const EP0_IN_BUFFER_CONTROL = 0x80;
const BUFFER_AVAILABLE = 1 << 10;

export class UsbHost extends USBCDC {
  portOpen = false;
  // Bytes from the board that the port's client has not yet received.
  output = Buffer.alloc(0);
  #dtr = false;
  // Starts the IN transfer that the board has prepared and the host has not yet requested.
  #pendingTransfer = null;

  constructor(mcu, cableConnected) {
    super(mcu.usbCtrl);
    const { usb } = this;
    if (!cableConnected) usb.onUSBEnabled = () => {};
    usb.readDelayMicroseconds = PACKET_NANOS / 1000;
    this.onSerialData = (packet) => (this.output = Buffer.concat([this.output, packet]));

    const pollAlarm = mcu.clock.createAlarm(() => this.#pollInEndpoint());
    const updateBuffer = usb.DPRAMUpdated.bind(usb);
    usb.DPRAMUpdated = (offset, value) => {
      const isSerialPacket = this.inEndpoint > 0 && offset === EP0_IN_BUFFER_CONTROL + 8 * this.inEndpoint;
      if (!(isSerialPacket && value & BUFFER_AVAILABLE)) return updateBuffer(offset, value);
      this.#pendingTransfer = () => updateBuffer(offset, value);
      pollAlarm.schedule(PACKET_NANOS);
    };

    // rp2040js sends no start-of-frame packets to a device, and MicroPython needs them after DTR rises.
    const readRegister = usb.readUint32.bind(usb);
    usb.readUint32 = (offset) => {
      if (offset === SOF_RD) {
        usb.intRaw &= ~INTR_DEV_SOF;
        usb.checkInterrupts();
      }
      return readRegister(offset);
    };
    const frameAlarm = mcu.clock.createAlarm(() => {
      frameAlarm.schedule(FRAME_NANOS);
      if (this.initialized) this.#startFrame();
    });
    frameAlarm.schedule(FRAME_NANOS);
  }

  /** The number of bytes that `send` accepts now. */
  get freeBytes() {
    return this.txFIFO.size - this.txFIFO.itemCount;
  }

  /** Queue `bytes` for the board, in as few packets as possible. */
  send(bytes) {
    for (const byte of bytes.subarray(0, -1)) this.txFIFO.push(byte);
    this.sendSerialByte(bytes.at(-1));
  }

  /** rp2040js calls this at the end of the enumeration to raise DTR. Here, `#startFrame` controls DTR instead. */
  cdcSetControlLineState() {
    this.initialized = true;
  }

  #startFrame() {
    const { usb } = this;
    usb.sofFrameNumber++;
    usb.intRaw |= INTR_DEV_SOF;
    usb.checkInterrupts();
    if (this.#dtr !== this.portOpen && !(usb.sieStatus & SIE_SETUP_REC)) {
      this.#dtr = this.portOpen;
      super.cdcSetControlLineState(this.#dtr ? DTR_AND_RTS : 0);
    }
    this.#pollInEndpoint();
  }

  #pollInEndpoint() {
    const startTransfer = this.#pendingTransfer;
    if (startTransfer && this.#dtr && this.output.length < MAX_BUFFERED_BYTES) {
      this.#pendingTransfer = null;
      startTransfer();
    }
  }
}
