// An I2S microphone on the left channel, modelled at its pins. The state machine's program drives SCK and WS on its
// two side-set pins and reads SD on its input pin. DMA and its interrupts run as on the chip.

// Both MicroPython's program and kinetab's take two cycles for each of a frame's 64 clocks.
const PIO_CYCLES_PER_FRAME = 128;
const DREQ_PIO_RX_MASK = ~0b1011;
const DREQ_PIO0_RX0 = 4;

/** `readSample(rate)` returns the 16-bit sample for the current time. */
export function attachMicrophone(mcu, readSample, statistics) {
  for (const pio of mcu.pio) {
    let [clock, wordSelect, shiftRegister] = [0, 1, 0];
    const alarm = mcu.clock.createAlarm(() => {
      const machine = pio.machines.find((candidate) => candidate.enabled);
      if (!machine) return;
      const frameRate = mcu.clkSys / (machine.clockDivInt + machine.clockDivFrac / 256) / PIO_CYCLES_PER_FRAME;
      const dataPin = mcu.gpio[machine.inBase];
      for (let cycle = 0; cycle < PIO_CYCLES_PER_FRAME; cycle++) {
        machine.step();
        const pins = pio.pinValues >> machine.sidesetBase;
        if (pins & 1 && !clock) {
          // The microphone samples WS on a rising edge, and drives the first bit of a word on the next falling one.
          if (wordSelect && !(pins & 2)) shiftRegister = readSample(frameRate) << 16;
          wordSelect = pins & 2;
        } else if (!(pins & 1) && clock) {
          if (dataPin.inputValue !== shiftRegister < 0) dataPin.setInputValue(shiftRegister < 0);
          shiftRegister <<= 1;
        }
        clock = pins & 1;
      }
      alarm.schedule(1e9 / frameRate);
    });
    pio.run = () => {
      [clock, wordSelect, shiftRegister] = [0, 1, 0];
      alarm.schedule(0);
    };
  }
  for (const channel of mcu.dma.channels) countOverruns(channel, statistics);
}

/** Count the transfers from a PIO that start where the channel's previous transfer ended, which is past its buffer. */
function countOverruns(channel, statistics) {
  const start = channel.start.bind(channel);
  let previousEnd = -1;
  channel.start = () => {
    if ((channel.treq & DREQ_PIO_RX_MASK) === DREQ_PIO0_RX0 && !channel.active) {
      if (channel.writeAddr === previousEnd) statistics.dma_overrun_count++;
      previousEnd = channel.writeAddr + channel.dataSize * channel.transCountReload;
    }
    start();
  };
}
