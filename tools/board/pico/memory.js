// The RP2040's ROM, RAM and flash in one buffer that survives resets, with a model of the flash cache.

const ROM_BYTES = 16 * 1024;
const RAM_BYTES = 264 * 1024;
const FLASH_BYTES = 2 * 1024 * 1024;
const FLASH_ADDRESS = 0x10000000;
export const RAM_ADDRESS = 0x20000000;
const RAM_OFFSET = ROM_BYTES;
const FLASH_OFFSET = ROM_BYTES + RAM_BYTES;
// The cache has 16 kB: two ways of 1024 lines of 8 bytes.
const CACHE_SETS = 1024;

export class Memory {
  buffer = new ArrayBuffer(FLASH_OFFSET + FLASH_BYTES);
  rom = new Uint8Array(this.buffer, 0, ROM_BYTES);
  ram = new Uint8Array(this.buffer, RAM_OFFSET, RAM_BYTES);
  flash = new Uint8Array(this.buffer, FLASH_OFFSET, FLASH_BYTES).fill(0xff);
  // Cache misses that the processor has not yet been charged for.
  pendingMisses = 0;
  // Per set, the most recently used line and then the other one.
  #cacheLines = new Int32Array(2 * CACHE_SETS).fill(-1);

  /** Replace the memory arrays of the rp2040js chip `mcu` with views of this memory. */
  attach(mcu) {
    mcu.bootrom = new Uint32Array(this.buffer, 0, ROM_BYTES / 4);
    mcu.sram = this.ram;
    mcu.sramView = new DataView(this.buffer, RAM_OFFSET, RAM_BYTES);
    mcu.flash = this.flash;
    mcu.flashView = new DataView(this.buffer, FLASH_OFFSET, FLASH_BYTES);
    this.flushCache();
  }

  flushCache() {
    this.#cacheLines.fill(-1);
  }

  /** Return the offset in `buffer` of a RAM address, or -1 for any other address. */
  locateWrite(address) {
    return address >= RAM_ADDRESS && address < RAM_ADDRESS + RAM_BYTES ? address - RAM_ADDRESS + RAM_OFFSET : -1;
  }

  /** Return the offset in `buffer` of a ROM, RAM or flash address, or -1. A flash address updates the cache. */
  locateRead(address) {
    if (address < FLASH_ADDRESS) return address >= 0 && address < ROM_BYTES ? address : -1;
    if (address >= FLASH_ADDRESS + FLASH_BYTES) return this.locateWrite(address);
    const lines = this.#cacheLines;
    const line = address >> 3;
    const set = 2 * (line & (CACHE_SETS - 1));
    if (lines[set] !== line) {
      if (lines[set + 1] !== line) this.pendingMisses++;
      lines[set + 1] = lines[set];
      lines[set] = line;
    }
    return address - FLASH_ADDRESS + FLASH_OFFSET;
  }
}
