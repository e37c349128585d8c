// Runs the RP2040's first core against the emulated clock, and counts its cycles.

import { FastPath } from "./fast_path.js";

// An estimate for one 8-byte QSPI read at half the system clock.
const CACHE_MISS_CYCLES = 56;
// A prime, so that the samples do not follow the period of a loop.
const PROFILE_INTERVAL_CYCLES = 97;
const SIO_FIFO_ST = 0x50;
const SIO_FIFO_RD = 0x58;
const FIFO_VALID_AND_READY = 3;
const COUNTERS_PERIPHERAL = 0x4007c;

export class Processor {
  // Set to true to make `runUntil` return.
  stopped = false;
  // While this is a Map, it accumulates the cycles by sampled program counter.
  profile = null;

  constructor(mcu, memory, statistics, onFault) {
    this.mcu = mcu;
    this.memory = memory;
    this.statistics = statistics;
    this.fastPath = new FastPath(mcu.core, memory, CACHE_MISS_CYCLES);
    this.#checkAccesses(onFault);
    this.#correctSleep(onFault);
    // There is no second core. A soft reset waits for its handshake, so the inter-core FIFO always holds a zero.
    const readSio = mcu.sio.readUint32.bind(mcu.sio);
    mcu.sio.readUint32 = (offset) =>
      offset === SIO_FIFO_ST ? FIFO_VALID_AND_READY : offset === SIO_FIFO_RD ? 0 : readSio(offset);
    // A program on the board can read these counters from an address range that the RP2040 does not use.
    const counters = ["awake_cycles", "instruction_count", "cache_miss_count"];
    mcu.peripherals[COUNTERS_PERIPHERAL] = { readUint32: (offset) => statistics[counters[offset >> 2]] % 2 ** 30 };
  }

  /** Run until the chip's clock reaches `endNanos`. */
  runUntil(endNanos) {
    const { mcu, fastPath, profile } = this;
    const { core, clock } = mcu;
    while (clock.nanos < endNanos && !this.stopped) {
      // The USB frame alarm is always scheduled, so there is always a next alarm.
      const limitNanos = Math.min(clock.nanosToNextAlarm, endNanos - clock.nanos);
      if (core.waiting) {
        // An interrupt that was already pending ends the sleep at once.
        if (core.checkForInterrupts()) core.waiting = false;
        else clock.tick(limitNanos);
        if (!core.waiting) this.statistics.wakeup_count++;
        continue;
      }
      if (!core.interruptsUpdated) {
        const cycleLimit = Math.ceil((limitNanos * mcu.clkSys) / 1e9);
        const cycles = fastPath.run(profile ? Math.min(cycleLimit, PROFILE_INTERVAL_CYCLES) : cycleLimit);
        this.#advanceClock(cycles, fastPath.instructionCount);
        if (!fastPath.needsFallback) continue;
      }
      this.#advanceClock(core.executeInstruction(), 1);
    }
  }

  #advanceClock(executionCycles, instructionCount) {
    const { mcu, memory, statistics, profile } = this;
    const cycles = executionCycles + CACHE_MISS_CYCLES * memory.pendingMisses;
    const nanos = (cycles * 1e9) / mcu.clkSys;
    statistics.awake_cycles += cycles;
    statistics.awake_seconds += nanos / 1e9;
    statistics.instruction_count += instructionCount;
    statistics.cache_miss_count += memory.pendingMisses;
    memory.pendingMisses = 0;
    profile?.set(mcu.core.PC, (profile.get(mcu.core.PC) ?? 0) + cycles);
    mcu.clock.tick(nanos);
  }

  /** Send the accesses of rp2040js through the cache model, and fault on unaligned ones as a Cortex-M0+ does. */
  #checkAccesses(onFault) {
    const { mcu, memory } = this;
    const checkAccess = (address, alignmentMask) => {
      if (address & alignmentMask) onFault(`unaligned access to 0x${address.toString(16)}`);
      memory.locateRead(address | 0);
      return address;
    };
    mcu.core.readUint8 = (address) => mcu.readUint8(checkAccess(address, 0));
    mcu.core.readUint16 = (address) => mcu.readUint16(checkAccess(address, 1));
    mcu.core.readUint32 = (address) => mcu.readUint32(checkAccess(address, 3));
    mcu.core.writeUint16 = (address, value) => mcu.writeUint16(checkAccess(address, 1), value);
    mcu.core.writeUint32 = (address, value) => mcu.writeUint32(checkAccess(address, 3), value);
  }

  #correctSleep(onFault) {
    const { mcu } = this;
    const { core } = mcu;
    mcu.logger = {
      debug() {},
      // rp2040js only logs the SEV instruction, which must set the event register.
      info: (_, message) => (core.eventRegistered ||= message === "SEV"),
      warn: (_, message) => message.startsWith("Opcode") && onFault(`undefined instruction (${message})`),
      error() {},
    };
    // While PRIMASK is set, a pending interrupt must wake the core without entering its handler.
    const checkForInterrupts = core.checkForInterrupts.bind(core);
    core.checkForInterrupts = () => {
      if (!(core.waiting && core.PM)) return checkForInterrupts();
      return (core.pendingInterrupts & core.enabledInterrupts) !== 0;
    };
  }
}
