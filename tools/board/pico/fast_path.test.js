import assert from "node:assert/strict";
import { test } from "node:test";
import { RP2040 } from "rp2040js";

import { FastPath } from "./fast_path.js";
import { Memory, RAM_ADDRESS } from "./memory.js";

const SIO_ADDRESS = 0xd0000000;
const CODE_OFFSET = 0x800;
const TESTED_RAM_BYTES = 0x1000;

let seed = 1;
function generateWord() {
  seed ^= seed << 13;
  seed ^= seed >>> 17;
  seed ^= seed << 5;
  return seed >>> 0;
}

/** Return a RAM or SIO address, a small number, a boundary value or a random word. */
function generateOperand() {
  const [word, choice] = [generateWord(), generateWord() % 9];
  if (choice < 3) return RAM_ADDRESS + (word & (choice ? 0x3fc : 0x3ff));
  if (choice < 5) return word % 40;
  if (choice === 8) return SIO_ADDRESS + (word & 1 ? 0x60 + (word & 0xc) : 0);
  return choice === 5 ? [0, 0x7fffffff, 0x80000000, 0xffffffff][word & 3] : word;
}

function createChip() {
  const [mcu, memory] = [new RP2040(), new Memory()];
  memory.attach(mcu);
  return { core: mcu.core, memory, ram: Buffer.from(memory.buffer, memory.ram.byteOffset, TESTED_RAM_BYTES) };
}

test("the fast path matches rp2040js for every opcode", (context) => {
  context.mock.method(console, "warn", () => {}); // rp2040js warns about writes to read-only SIO registers
  const [actual, expected] = [createChip(), createChip()];
  const fastPath = new FastPath(actual.core, actual.memory, 0);
  for (let offset = 0; offset < TESTED_RAM_BYTES; offset += 4) actual.ram.writeUInt32LE(generateOperand(), offset);
  actual.ram.copy(expected.ram);
  let executedCount = 0;
  for (let trial = 0; trial < 8 * 0x10000; trial++) {
    const opcode = trial & 0xffff;
    const codeOffset = CODE_OFFSET + (generateWord() & 6);
    const registers = Array.from({ length: 16 }, generateOperand);
    registers[13] = RAM_ADDRESS + 0x400 + (generateWord() & 0xfc);
    registers[15] = RAM_ADDRESS + codeOffset;
    const [flags, suffix] = [generateWord() & 0xf0000000, (generateWord() >>> 16) | 0xd000];
    for (const { core, ram } of [actual, expected]) {
      core.registers.set(registers);
      core.APSR = flags;
      ram.writeUInt16LE(opcode, codeOffset);
      ram.writeUInt16LE(suffix, codeOffset + 2);
    }
    const cycles = fastPath.run(1);
    // An instruction that the fast path leaves to rp2040js must have had no effect.
    const expectedCycles = fastPath.instructionCount ? expected.core.executeInstruction() : 0;
    executedCount += fastPath.instructionCount;
    const message = `opcode 0x${opcode.toString(16)}`;
    assert.equal(cycles, expectedCycles, message);
    assert.equal(actual.core.APSR, expected.core.APSR, message);
    assert.deepEqual(actual.core.registers, expected.core.registers, message);
    assert.ok(actual.ram.equals(expected.ram), message);
  }
  assert.ok(executedCount > 0x30000, `only ${executedCount} instructions took the fast path`);
});
