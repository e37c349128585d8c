// A Raspberry Pi Pico with a motion sensor and a microphone. Each reset creates a new rp2040js chip.

import { RP2040 } from "rp2040js";

import { FlashChip } from "./flash.js";
import { attachI2cDevice } from "./i2c_bus.js";
import { Memory } from "./memory.js";
import { attachMicrophone } from "./microphone.js";
import { Mpu6050 } from "./mpu6050.js";
import { Processor } from "./processor.js";
import { UsbHost } from "./usb_host.js";

const BOOT_ADDRESS = 0x10000000;
const WATCHDOG_PERIPHERAL = 0x40058;
const ADC_MIDSCALE = 2048;
const MOTION_AXES = 6;

export class Board {
  // The keys are the fields of PicoStatistics in __init__.py.
  statistics = {
    awake_seconds: 0,
    flash_seconds: 0,
    awake_cycles: 0,
    instruction_count: 0,
    cache_miss_count: 0,
    wakeup_count: 0,
    flash_erase_count: 0,
    flash_page_count: 0,
    i2c_byte_count: 0,
    dma_overrun_count: 0,
    power_cut_count: 0,
  };
  memory = new Memory();
  usbConnected = true;
  // The time at which the motion and the sound are at their first sample.
  signalStartSeconds = 0;
  // The description of the fault that halted the processor, or null.
  fault = null;
  #bootSeconds = 0;
  #pendingReset = null;

  constructor({ rom, flash, motion, motionRate, sound, chipId, clockError }) {
    Object.assign(this, { motion, motionRate, sound });
    this.memory.rom.set(rom);
    this.memory.flash.set(flash);
    this.flashChip = new FlashChip(this.memory, this.statistics, () => this.#scheduleReset(() => this.cyclePower()));
    this.sensor = new Mpu6050({
      chipId,
      clockError,
      getSeconds: () => this.seconds,
      readMotion: (seconds, axis) => this.#interpolateMotion(seconds, axis),
    });
    this.#resetChip();
  }

  get seconds() {
    return this.#bootSeconds + (this.mcu?.clock.nanos ?? 0) / 1e9;
  }

  runFor(seconds) {
    this.processor.runUntil(this.mcu.clock.nanos + seconds * 1e9);
    this.#pendingReset?.();
  }

  cyclePower() {
    this.statistics.power_cut_count++;
    this.memory.ram.fill(0);
    this.sensor.reset();
    this.#resetChip();
  }

  #scheduleReset(reset) {
    this.#pendingReset = reset;
    this.processor.stopped = true;
  }

  #resetChip() {
    const { memory, statistics } = this;
    this.#bootSeconds = this.seconds;
    this.#pendingReset = null;
    const mcu = (this.mcu = new RP2040());
    memory.attach(mcu);
    mcu.core.reset();
    mcu.core.PC = BOOT_ADDRESS;
    this.processor = new Processor(mcu, memory, statistics, (description) => this.#halt(description));
    this.usbHost = new UsbHost(mcu, this.usbConnected);
    attachI2cDevice(mcu, this.sensor, statistics);
    attachMicrophone(mcu, (rate) => this.#readSound(rate), statistics);
    mcu.adc.channelValues.fill(ADC_MIDSCALE);
    mcu.peripherals[WATCHDOG_PERIPHERAL].onWatchdogTrigger = () => this.#scheduleReset(() => this.#resetChip());
    mcu.onBreak = (number) => this.flashChip.handleBreakpoint(mcu, number) || this.#halt(`breakpoint ${number}`);
  }

  #halt(description) {
    this.fault ??= `${description} at pc 0x${this.mcu.core.PC.toString(16)}, after ${this.seconds.toFixed(3)} s`;
    this.processor.stopped = true;
  }

  #interpolateMotion(seconds, axis) {
    const position = Math.max(0, seconds - this.signalStartSeconds) * this.motionRate;
    const [row, fraction] = [Math.floor(position), position % 1];
    const readRow = (index) => this.motion[(index * MOTION_AXES + axis) % this.motion.length];
    return readRow(row) * (1 - fraction) + readRow(row + 1) * fraction;
  }

  #readSound(rate) {
    return this.sound[Math.floor((this.seconds - this.signalStartSeconds) * rate) % this.sound.length];
  }
}
