"""An I2S microphone on the rp2 port, which a PIO program and DMA read into a ring buffer without interrupts.

`machine.I2S` rewinds its DMA in an interrupt handler. A flash erase masks interrupts for about 45 ms, during which that
DMA runs past its buffer and corrupts the heap. Here a second DMA channel rewinds the first.
"""

from array import array
from typing import TYPE_CHECKING, Any

import rp2
from machine import Pin

from kinetab_board.sensors.microphones import I2SMicrophone
from kinetab_board.sensors.rp2_dma import abort_channel, claim_channels

if TYPE_CHECKING:
    from rp2.asm_pio_rp2040 import in_, jmp, label, nop, pins, set, x, x_dec

_STATE_MACHINE = 3  # the last one of PIO0, since applications usually count from 0
_DREQ_PIO0_RX3 = 7
_CYCLES_PER_FRAME = 128  # 64 clocks
_WRITE_ADDRESS_TRIGGER = 11  # the index of a DMA channel's register AL2_WRITE_ADDR_TRIG

# This reference keeps the ring buffer allocated while DMA writes to it, even if the application drops its `Board`.
_running: "list[PioMicrophone]" = []


# Side-set bit 0 is SCK and bit 1 is WS. The most significant bit follows one clock after WS falls.
@rp2.asm_pio(sideset_init=[rp2.PIO.OUT_LOW, rp2.PIO.OUT_LOW], autopush=True, push_thresh=16)
def _read_left_channel() -> None:
    nop().side(0b00)
    nop().side(0b01)
    set(x, 15).side(0b00)
    label("read")  # clocks 1 to 16
    in_(pins, 1).side(0b01)
    jmp(x_dec, "read").side(0b00)
    set(x, 13).side(0b01)
    label("skip")  # clocks 18 to 31
    nop().side(0b00)
    jmp(x_dec, "skip").side(0b01)
    set(x, 30).side(0b10)
    nop().side(0b11)
    label("right")  # clocks 33 to 63
    nop().side(0b10)
    jmp(x_dec, "right").side(0b11)


class PioMicrophone(I2SMicrophone):
    buffer_ms = 400  # a littlefs write can erase several sectors

    def start(self, rate: float, ranges: list[int]) -> None:
        sck, ws, sd = self.pins
        if ws != sck + 1:
            raise ValueError("on this board, WS must be the pin after SCK")
        for microphone in _running[:]:
            microphone.stop()
        self._ring = bytearray(2 * (round(rate) * self.buffer_ms // 1000))
        self._read_offset = 0
        self._writer, self._rewinder = writer, rewinder = claim_channels()
        self._machine: Any = rp2.StateMachine(_STATE_MACHINE)
        frequency = round(rate) * _CYCLES_PER_FRAME
        self._machine.init(_read_left_channel, freq=frequency, sideset_base=Pin(sck), in_base=Pin(sd, Pin.IN))
        control = writer.pack_ctrl(size=1, inc_read=False, treq_sel=_DREQ_PIO0_RX3, chain_to=rewinder.channel)
        writer.config(read=self._machine, write=self._ring, count=len(self._ring) // 2, ctrl=control)
        self._address = array("I", (writer.write,))
        control = rewinder.pack_ctrl(inc_read=False, inc_write=False)
        trigger = writer.registers[_WRITE_ADDRESS_TRIGGER:]
        _running.append(self)
        rewinder.config(read=self._address, write=trigger, count=1, ctrl=control, trigger=True)
        self._machine.active(1)

    def copy_samples(self, stream: Any, max_count: int) -> int:
        ring_bytes, offset = len(self._ring), self._read_offset
        available_bytes: int = (self._writer.write - self._address[0] - offset) % ring_bytes
        # Rounding down to 32 samples lets a loop that copies until there are none end.
        size = min(available_bytes & ~63, 2 * max_count, ring_bytes - offset)
        stream.write(self._ring, offset, size)
        self._read_offset = (offset + size) % ring_bytes
        return size >> 1

    def stop(self) -> None:
        if self in _running:
            self._machine.active(0)
            for channel in self._rewinder, self._writer:
                abort_channel(channel)
                channel.close()
            _running.remove(self)
