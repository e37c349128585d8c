// Erases and programs the flash chip in place of the boot ROM, whose QSPI access rp2040js does not emulate.

const SECTOR_BYTES = 4096;
const PAGE_BYTES = 256;
// Typical times of the Pico's W25Q16JV.
const ERASE_NANOS = 45e6;
const PROGRAM_NANOS = 0.4e6;

// The ROM's flash functions, by their two-letter codes in its function table.
const ROM_FUNCTIONS = ["IF", "EX", "CX", "FC", "RE", "RP"];
const FUNCTION_TABLE_POINTER = 0x14;
const FIRST_BREAKPOINT = 0x10;
const BKPT = 0xbe00;
const BX_LR = 0x4770;

export class FlashChip {
  // The number of erase and program operations that succeed before the power is cut in the middle of one.
  writesBeforePowerCut = Infinity;

  /** Replace each flash function in the ROM of `memory` with a numbered breakpoint. */
  constructor(memory, statistics, onPowerCut) {
    this.memory = memory;
    this.statistics = statistics;
    this.onPowerCut = onPowerCut;
    const rom = Buffer.from(memory.buffer, memory.rom.byteOffset, memory.rom.length);
    for (let entry = rom.readUInt16LE(FUNCTION_TABLE_POINTER); rom.readUInt16LE(entry); entry += 4) {
      const index = ROM_FUNCTIONS.indexOf(rom.toString("latin1", entry, entry + 2));
      const address = rom.readUInt16LE(entry + 2) & ~1;
      if (index >= 0) rom.writeUInt32LE((BX_LR << 16) | BKPT | (FIRST_BREAKPOINT + index), address);
    }
  }

  /** Perform the ROM function of breakpoint `number`. Return false if the breakpoint is not one of this class's. */
  handleBreakpoint(mcu, number) {
    const { flash } = this.memory;
    const name = ROM_FUNCTIONS[number - FIRST_BREAKPOINT];
    const [offset, argument1, argument2] = mcu.core.registers;
    if (name === "FC") {
      this.memory.flushCache();
    } else if (name === "RE") {
      const byteCount = this.#startWrite(mcu, argument1, ERASE_NANOS / SECTOR_BYTES);
      flash.fill(0xff, offset, offset + byteCount);
      this.statistics.flash_erase_count += argument1 / SECTOR_BYTES;
    } else if (name === "RP") {
      const byteCount = this.#startWrite(mcu, argument2, PROGRAM_NANOS / PAGE_BYTES);
      for (let index = 0; index < byteCount; index++) flash[offset + index] &= mcu.readUint8(argument1 + index);
      this.statistics.flash_page_count += argument2 / PAGE_BYTES;
    }
    return name !== undefined;
  }

  /** Advance the clock, while peripherals and DMA continue. Return the number of bytes that the operation changes. */
  #startWrite(mcu, byteCount, nanosPerByte) {
    mcu.clock.tick(byteCount * nanosPerByte);
    this.statistics.flash_seconds += (byteCount * nanosPerByte) / 1e9;
    if (this.writesBeforePowerCut-- > 0) return byteCount;
    this.writesBeforePowerCut = Infinity;
    this.onPowerCut();
    return byteCount / 2;
  }
}
