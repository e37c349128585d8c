// Runs the board on a pseudo-terminal. __init__.py starts it with JSON settings as its only argument, and sends one
// command per line of standard input, as a JSON array of a name and arguments. Each command gets one line of JSON.

import fs from "node:fs";
import { createInterface } from "node:readline";
import { setImmediate, setTimeout } from "node:timers/promises";

import { Board } from "./board.js";

const SLICE_SECONDS = 0.001;
// The board does not make up for more delay than this, so it never runs much faster than real time unasked.
const MAX_BACKLOG_SECONDS = 0.005;

function readArray(path, ArrayType) {
  return new ArrayType(Uint8Array.from(fs.readFileSync(path)).buffer);
}

const settings = JSON.parse(process.argv[2]);
const board = new Board({
  ...settings,
  rom: fs.readFileSync(settings.romPath),
  flash: fs.readFileSync(settings.flashPath),
  motion: readArray(settings.motionPath, Float64Array),
  sound: readArray(settings.soundPath, Int16Array),
});

/** Return the byte count of a non-blocking operation on the terminal, or -1 if no client has the port open. */
function transferBytes(operation, buffer) {
  const { stackTraceLimit } = Error;
  Error.stackTraceLimit = 0; // stack traces would be most of an idle board's cost
  try {
    return operation(settings.terminal, buffer);
  } catch (error) {
    if (error.code !== "EAGAIN" && error.code !== "EIO") throw error;
    return error.code === "EAGAIN" ? 0 : -1;
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
}

const inputBuffer = Buffer.alloc(512);

function runSlice() {
  board.runFor(SLICE_SECONDS);
  const { usbHost } = board;
  if (usbHost.freeBytes) {
    const byteCount = transferBytes(fs.readSync, inputBuffer.subarray(0, usbHost.freeBytes));
    usbHost.portOpen = byteCount >= 0;
    if (byteCount > 0) usbHost.send(inputBuffer.subarray(0, byteCount));
  }
  if (usbHost.output.length) {
    const byteCount = usbHost.portOpen ? transferBytes(fs.writeSync, usbHost.output) : -1;
    usbHost.output = usbHost.output.subarray(byteCount < 0 ? usbHost.output.length : byteCount);
  }
}

function runUnthrottled(seconds) {
  const endSeconds = board.seconds + seconds;
  while (board.seconds < endSeconds && !board.fault) runSlice();
}

function readStatistics() {
  return { seconds: board.seconds, ...board.statistics };
}

const COMMANDS = {
  readStatistics,
  runFor(seconds) {
    const before = readStatistics();
    runUnthrottled(seconds);
    return [before, readStatistics()];
  },
  profile(seconds) {
    const profile = (board.processor.profile = new Map());
    runUnthrottled(seconds);
    board.processor.profile = null;
    return [...profile];
  },
  cyclePower(usbConnected) {
    board.usbConnected = usbConnected;
    board.cyclePower();
  },
  schedulePowerCut(writeCount) {
    board.flashChip.writesBeforePowerCut = writeCount;
  },
  setSensorConnected(connected) {
    board.sensor.connected = connected;
    board.sensor.reset();
  },
  restartSignals() {
    board.signalStartSeconds = board.seconds;
  },
  readSensorRegisters: () => board.sensor.registers.toBase64(),
  readFlash: () => board.memory.flash.toBase64(),
};

createInterface({ input: process.stdin })
  .on("line", (line) => {
    const [name, ...parameters] = JSON.parse(line);
    const result = COMMANDS[name](...parameters) ?? null;
    console.log(JSON.stringify({ result, fault: board.fault }));
  })
  .on("close", () => process.exit());

// Between commands the board runs in real time, except that the host does not wait for flash writes.
let leadSeconds = 0;
let previousMillis = performance.now();
while (!board.fault) {
  runSlice();
  const nowMillis = performance.now();
  leadSeconds = Math.max(leadSeconds + SLICE_SECONDS - (nowMillis - previousMillis) / 1000, -MAX_BACKLOG_SECONDS);
  previousMillis = nowMillis;
  await (leadSeconds > 0 ? setTimeout(leadSeconds * 1000) : setImmediate());
}
console.error(`The emulated Pico halted: ${board.fault}`);
