"""DMA on the RP2040: claiming channels, and I2C reads during which the processor sleeps."""

import time
from array import array
from typing import Any

from machine import mem32

from kinetab_board.system import System

_I2C_BASES = (0x40044000, 0x40048000)
_IC_DATA_CMD = 0x10
_CMD_READ = 0x100
_CMD_STOP = 0x200
_DREQ_I2C0_TX = 32  # followed by I2C0_RX, I2C1_TX and I2C1_RX
_BYTE_US = 25  # nine clocks at 400 kHz, which the controller's timing makes slightly slower
_MAX_EXTRA_WAIT_MS = 20


def abort_channel(channel: Any) -> None:
    channel.ctrl = 0  # an enabled channel could trigger the one that it is chained to
    channel.active(0)


def claim_channels() -> "tuple[Any, Any]":
    """Return two DMA channels. All free channels are aborted first, since a soft reset leaves them running."""
    dma_class = __import__("_rp2").DMA  # the module `rp2` would add its PIO assembler to the heap
    channels = []
    try:
        while True:
            channels.append(dma_class())
            abort_channel(channels[-1])
    except OSError:
        pass
    for channel in channels[2:]:
        channel.close()
    if len(channels) < 2:
        raise OSError("two free DMA channels are required")
    return channels[0], channels[1]


class DmaI2CReader:
    """Reads a register of the chip that the controller last addressed. `machine.I2C` would busy-wait instead."""

    def __init__(self, controller: int) -> None:
        self._data_register = _I2C_BASES[controller] + _IC_DATA_CMD
        self._transmit, self._receive = claim_channels()
        self._command = array("I", (_CMD_READ,))
        request = _DREQ_I2C0_TX + 2 * controller
        control = self._transmit.pack_ctrl(inc_read=False, inc_write=False, treq_sel=request)
        self._transmit.config(read=self._command, write=self._data_register, ctrl=control)
        control = self._receive.pack_ctrl(size=0, inc_read=False, treq_sel=request + 1)
        self._receive.config(read=self._data_register, ctrl=control)

    def read_into(self, register: int, data: memoryview) -> None:
        transmit, receive = self._transmit, self._receive
        receive.write = data
        receive.count = len(data)
        receive.active(1)
        mem32[self._data_register] = register
        transmit.count = len(data) - 1  # the last read command also has the STOP bit
        transmit.active(1)
        start_us = time.ticks_us()
        time.sleep_ms(len(data) * _BYTE_US // 1000 + 1)
        for _ in range(_MAX_EXTRA_WAIT_MS):
            if receive.count <= 1:
                break
            time.sleep_ms(1)
        System.idle_us += time.ticks_diff(time.ticks_us(), start_us)
        mem32[self._data_register] = _CMD_READ | _CMD_STOP
        time.sleep_us(2 * _BYTE_US)
        if receive.count:  # the chip did not acknowledge, or it holds the bus
            transmit.active(0)
            receive.active(0)
            raise OSError("incomplete DMA transfer")

    def close(self) -> None:
        self._transmit.close()
        self._receive.close()
