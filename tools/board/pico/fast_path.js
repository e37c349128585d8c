// A fast interpreter for the common Thumb instructions. rp2040js executes all others, and peripheral accesses.
// Results and cycle counts are those of rp2040js, which fast_path.test.js verifies for every opcode.

const SP = 13;
const LR = 14;
const PC = 15;
const SIO_ADDRESS = 0xd0000000 | 0;
const SIO_CPUID = 0;
const SIO_DIVIDER_START = 0x60;
const SIO_DIVIDER_END = 0x7c;

// What remains to be done after an instruction is decoded. Values 0 to 7 are bits 9 to 11 of the Thumb encoding
// of a load or store with a register offset.
const STORE_WORD = 0;
const STORE_HALFWORD = 1;
const STORE_BYTE = 2;
const LOAD_SIGNED_BYTE = 3;
const LOAD_WORD = 4;
const LOAD_HALFWORD = 5;
const LOAD_BYTE = 6;
const LOAD_SIGNED_HALFWORD = 7;
const ADD = 8;
const SUBTRACT = 9;
const COMPARE = 10;
const DONE = 11;
const ALIGNMENT_MASKS = Int32Array.of(3, 1, 0, 0, 3, 1, 0, 1);

function countBits(mask) {
  let count = 0;
  for (; mask; mask &= mask - 1) count++;
  return count;
}

function findLowestBit(mask) {
  return 31 - Math.clz32(mask & -mask);
}

export class FastPath {
  // Results of the last call of `run`.
  instructionCount = 0;
  needsFallback = false;

  constructor(core, memory, missCycles) {
    this.core = core;
    this.memory = memory;
    this.missCycles = missCycles;
    this.registers = new Int32Array(core.registers.buffer);
    this.bytes = new Uint8Array(memory.buffer);
    this.halfwords = new Uint16Array(memory.buffer);
    this.words = new Int32Array(memory.buffer);
  }

  /** Run for `cycleLimit` cycles or up to an unsupported instruction. Return the cycles used, without cache misses. */
  run(cycleLimit) {
    const { core, memory, missCycles, registers, bytes, halfwords, words } = this;
    const { sio } = core.rp2040;
    // `result` is the last value that set the N and Z flags. No value sets both.
    let result = core.N ? -1 : core.Z ? 0 : 1;
    let carry = core.C;
    let overflow = core.V;
    let pc = registers[PC];
    let codeLine = -1;
    let codeOffset = 0;
    let cycles = 0;
    let instructionCount = 0;
    let needsFallback = true;

    const flagsAreValid = !(core.N && core.Z);
    instructions: while (flagsAreValid) {
      if (cycles + missCycles * memory.pendingMisses >= cycleLimit) {
        needsFallback = false;
        break;
      }
      if (pc >>> 3 !== codeLine) {
        const offset = memory.locateRead(pc);
        if (offset < 0) break;
        codeLine = pc >>> 3;
        codeOffset = offset - pc;
      }
      const opcode = halfwords[(pc + codeOffset) >> 1];
      let nextPc = pc + 2;
      let operation = DONE;
      let target = opcode & 7; // the destination register, or the source register of a store
      let left = registers[(opcode >> 3) & 7]; // the operands of an addition; for a memory access, of its address
      let right = (opcode >> 6) & 31;

      switch (opcode >> 11) {
        case 0: // LSLS immediate
          if (right) carry = ((left >>> (32 - right)) & 1) === 1;
          result = registers[target] = left << right;
          break;
        case 1: // LSRS immediate; 0 encodes 32
          carry = ((left >>> (right - 1)) & 1) === 1;
          result = registers[target] = right ? (left >>> right) | 0 : 0;
          break;
        case 2: // ASRS immediate
          carry = ((left >>> (right - 1)) & 1) === 1;
          result = registers[target] = left >> (right || 31);
          break;
        case 3: // ADDS, SUBS with a register or a 3-bit immediate
          right = opcode & 0x400 ? right & 7 : registers[right & 7];
          operation = opcode & 0x200 ? SUBTRACT : ADD;
          break;
        case 4: // MOVS immediate
          result = registers[(opcode >> 8) & 7] = opcode & 255;
          break;
        case 5: // CMP, ADDS, SUBS with an 8-bit immediate
        case 6:
        case 7:
          target = (opcode >> 8) & 7;
          left = registers[target];
          right = opcode & 255;
          operation = opcode < 0x3000 ? COMPARE : opcode < 0x3800 ? ADD : SUBTRACT;
          break;
        case 8: {
          if (opcode & 0x400) {
            // ADD, CMP, MOV, BX and BLX, which can use the high registers
            const source = (opcode >> 3) & 15;
            const kind = (opcode >> 8) & 3;
            right = registers[source];
            target |= (opcode >> 4) & 8;
            if (source === PC) break instructions;
            if (kind === 3) {
              if (opcode & 7 || right < 0) break instructions; // a negative address is an exception return
              if (opcode & 0x80) {
                if (source === LR) break instructions;
                registers[LR] = nextPc | 1;
              }
              nextPc = right & ~1;
              cycles++;
            } else if (kind === 2 && target === PC) {
              nextPc = right & ~1;
              cycles++;
            } else if (target === SP || target === PC) {
              break instructions;
            } else if (kind === 1) {
              left = registers[target];
              operation = COMPARE;
            } else {
              registers[target] = kind === 0 ? registers[target] + right : right;
            }
            break;
          }
          right = left;
          left = registers[target];
          switch (opcode & 0x3c0) {
            case 0x000: // ANDS
              result = registers[target] = left & right;
              break;
            case 0x040: // EORS
              result = registers[target] = left ^ right;
              break;
            case 0x080: // LSLS register
              if (right & ~31) break instructions;
              if (right) carry = ((left >>> (32 - right)) & 1) === 1;
              result = registers[target] = left << right;
              break;
            case 0x0c0: // LSRS, ASRS register
            case 0x100:
              if (right & ~31) break instructions;
              if (right) carry = ((left >>> (right - 1)) & 1) === 1;
              result = registers[target] = opcode & 0x100 ? left >> right : (left >>> right) | 0;
              break;
            case 0x200: // TST
              result = left & right;
              break;
            case 0x240: // NEGS
              left = 0;
              operation = SUBTRACT;
              break;
            case 0x280: // CMP
              operation = COMPARE;
              break;
            case 0x300: // ORRS
              result = registers[target] = left | right;
              break;
            case 0x340: // MULS
              result = registers[target] = Math.imul(left, right);
              break;
            case 0x380: // BICS
              result = registers[target] = left & ~right;
              break;
            default:
              break instructions;
          }
          break;
        }
        case 9: // LDR literal
          target = (opcode >> 8) & 7;
          left = (pc + 4) & ~3;
          right = (opcode & 255) << 2;
          operation = LOAD_WORD;
          break;
        case 10: // loads and stores with a register offset
        case 11:
          right = registers[right & 7];
          operation = (opcode >> 9) & 7;
          break;
        case 12: // STR, LDR immediate
        case 13:
          right <<= 2;
          operation = opcode & 0x800 ? LOAD_WORD : STORE_WORD;
          break;
        case 14: // STRB, LDRB immediate
        case 15:
          operation = opcode & 0x800 ? LOAD_BYTE : STORE_BYTE;
          break;
        case 16: // STRH, LDRH immediate
        case 17:
          right <<= 1;
          operation = opcode & 0x800 ? LOAD_HALFWORD : STORE_HALFWORD;
          break;
        case 18: // STR, LDR relative to SP
        case 19:
          target = (opcode >> 8) & 7;
          left = registers[SP];
          right = (opcode & 255) << 2;
          operation = opcode & 0x800 ? LOAD_WORD : STORE_WORD;
          break;
        case 21: // ADD register, SP, immediate
          registers[(opcode >> 8) & 7] = registers[SP] + ((opcode & 255) << 2);
          break;
        case 22:
          if (opcode >> 8 === 0xb0) {
            // ADD, SUB SP, immediate
            registers[SP] += (opcode & 0x80 ? -4 : 4) * (opcode & 127);
          } else if (opcode >> 8 === 0xb2) {
            // SXTH, SXTB, UXTH, UXTB
            const shift = opcode & 0x40 ? 24 : 16;
            registers[target] = opcode & 0x80 ? (left << shift) >>> shift : (left << shift) >> shift;
          } else if (opcode >> 9 === 0x5a) {
            // PUSH
            const address = registers[SP] - 4 * countBits(opcode & 511);
            let index = memory.locateWrite(address) >> 2;
            if (index < 0 || memory.locateWrite(registers[SP] - 1) < 0) break instructions;
            for (let mask = opcode & 255; mask; mask &= mask - 1, cycles++) {
              words[index++] = registers[findLowestBit(mask)];
            }
            if (opcode & 256) words[index] = registers[LR];
            registers[SP] = address;
          } else {
            break instructions;
          }
          break;
        case 23: {
          // POP
          const byteCount = 4 * countBits(opcode & 511);
          const lastIndex = memory.locateWrite(registers[SP] + byteCount - 1) >> 2;
          let index = memory.locateWrite(registers[SP]) >> 2;
          if (opcode >> 9 !== 0x5e || index < 0 || lastIndex < 0) break instructions;
          if (opcode & 256) {
            if (words[lastIndex] < 0) break instructions;
            nextPc = words[lastIndex] & ~1;
            cycles += 2;
          }
          for (let mask = opcode & 255; mask; mask &= mask - 1, cycles++) {
            registers[findLowestBit(mask)] = words[index++];
          }
          registers[SP] += byteCount;
          break;
        }
        case 24: // STM, LDM
        case 25: {
          const base = (opcode >> 8) & 7;
          const end = (registers[base] + 4 * countBits(opcode & 255)) | 0;
          let index = memory.locateWrite(registers[base]) >> 2;
          if (index < 0 || end & 3 || memory.locateWrite(end) < 0) break instructions;
          for (let mask = opcode & 255; mask; mask &= mask - 1, cycles++) {
            if (opcode & 0x800) registers[findLowestBit(mask)] = words[index++];
            else words[index++] = registers[findLowestBit(mask)];
          }
          if (!(opcode & (1 << base))) registers[base] = end;
          break;
        }
        case 26: // conditional branch
        case 27: {
          let condition;
          switch ((opcode >> 9) & 7) {
            case 0: // EQ
              condition = result === 0;
              break;
            case 1: // CS
              condition = carry;
              break;
            case 2: // MI
              condition = result < 0;
              break;
            case 4: // HI
              condition = carry && result !== 0;
              break;
            case 5: // GE
              condition = result < 0 === overflow;
              break;
            case 6: // GT
              condition = result < 0 === overflow && result !== 0;
              break;
            default:
              break instructions;
          }
          if (opcode & 0x100 ? !condition : condition) {
            nextPc += 2 + ((opcode << 24) >> 23);
            cycles++;
          }
          break;
        }
        case 28: // B
          nextPc += 2 + ((opcode << 21) >> 20);
          cycles++;
          break;
        case 30: {
          // BL within 4 MB
          const suffix = halfwords[((pc + codeOffset) >> 1) + 1];
          if (suffix >> 11 !== 31) break instructions;
          if ((pc & 7) === 6) memory.locateRead(nextPc);
          registers[LR] = (pc + 4) | 1;
          nextPc += 2 + ((opcode << 21) >> 9) + ((suffix & 0x7ff) << 1);
          cycles += 2;
          break;
        }
        default:
          break instructions;
      }

      if (operation < ADD) {
        const address = (left + right) | 0;
        const offset = operation <= STORE_BYTE ? memory.locateWrite(address) : memory.locateRead(address);
        if (address & ALIGNMENT_MASKS[operation]) break;
        if (offset < 0) {
          // The core number and the divider are frequent accesses. They take one cycle and do not need the clock.
          const sioOffset = (address - SIO_ADDRESS) | 0;
          if (sioOffset !== SIO_CPUID && (sioOffset < SIO_DIVIDER_START || sioOffset >= SIO_DIVIDER_END)) break;
          if (operation === LOAD_WORD) registers[target] = sio.readUint32(sioOffset);
          else if (operation === STORE_WORD) sio.writeUint32(sioOffset, registers[target] >>> 0);
          else break;
          cycles--;
        } else if (operation === LOAD_WORD) registers[target] = words[offset >> 2];
        else if (operation === STORE_WORD) words[offset >> 2] = registers[target];
        else if (operation === LOAD_BYTE) registers[target] = bytes[offset];
        else if (operation === STORE_BYTE) bytes[offset] = registers[target];
        else if (operation === LOAD_HALFWORD) registers[target] = halfwords[offset >> 1];
        else if (operation === STORE_HALFWORD) halfwords[offset >> 1] = registers[target];
        else if (operation === LOAD_SIGNED_BYTE) registers[target] = (bytes[offset] << 24) >> 24;
        else if (operation === LOAD_SIGNED_HALFWORD) registers[target] = (halfwords[offset >> 1] << 16) >> 16;
        cycles++;
      } else if (operation === ADD) {
        result = registers[target] = (left + right) | 0;
        carry = result >>> 0 < left >>> 0;
        overflow = ((left ^ result) & (right ^ result)) < 0;
      } else if (operation !== DONE) {
        result = (left - right) | 0;
        carry = left >>> 0 >= right >>> 0;
        overflow = ((left ^ right) & (left ^ result)) < 0;
        if (operation === SUBTRACT) registers[target] = result;
      }
      pc = nextPc | 0;
      cycles++;
      instructionCount++;
    }

    if (instructionCount) {
      registers[PC] = pc;
      core.N = result < 0;
      core.Z = result === 0;
      core.C = carry;
      core.V = overflow;
    }
    this.instructionCount = instructionCount;
    this.needsFallback = needsFallback;
    return cycles;
  }
}
