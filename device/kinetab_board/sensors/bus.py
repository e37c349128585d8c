"""An I2C bus with recovery from a chip that holds SDA low."""

import sys
import time
from typing import Any

import machine

_FREQUENCY_HZ = 400000
_HALF_CLOCK_US = 5
_MIN_DMA_BYTES = 24  # a shorter transfer takes fewer cycles than its DMA setup and the wake-up


class I2CBus:
    """`controller` is the id of a hardware I2C controller, or None for software I2C."""

    def __init__(self, controller: int | None, sda: int, scl: int) -> None:
        self._controller = controller
        self._sda = sda
        self._scl = scl
        self._dma: Any = None
        self.reset()

    def reset(self) -> None:
        """Send nine clock pulses and a STOP, which make a chip that was interrupted within a byte release SDA."""
        sda, scl = machine.Pin(self._sda), machine.Pin(self._scl)
        if hasattr(sda, "OPEN_DRAIN"):  # the nrf port has no open-drain pins, and its controller clears the bus itself
            for pin in sda, scl:
                pin.init(pin.OPEN_DRAIN, pin.PULL_UP, value=1)
            for pin, level in ((scl, 0), (scl, 1)) * 9 + ((scl, 0), (sda, 0), (scl, 1), (sda, 1)):
                pin.value(level)
                time.sleep_us(_HALF_CLOCK_US)
        self.i2c: machine.I2C = (
            machine.SoftI2C(scl=scl, sda=sda, freq=_FREQUENCY_HZ)
            if self._controller is None
            else machine.I2C(self._controller, scl=scl, sda=sda, freq=_FREQUENCY_HZ)
        )

    def enable_dma(self) -> None:
        """Use DMA in `read_burst`, if this is a hardware controller of an RP2040 and two channels are free."""
        if self._dma or self._controller is None or not getattr(sys.implementation, "_machine", "").endswith("RP2040"):
            return
        try:
            from kinetab_board.sensors.rp2_dma import DmaI2CReader

            self._dma = DmaI2CReader(self._controller)
        except (OSError, AttributeError, ImportError):  # rp2.DMA exists from MicroPython 1.22
            pass

    def read_burst(self, address: int, register: int, data: memoryview) -> None:
        """Read a FIFO. The previous transfer on the bus must have had the same `address`."""
        if self._dma and len(data) >= _MIN_DMA_BYTES:
            self._dma.read_into(register, data)
        else:
            self.i2c.readfrom_mem_into(address, register, data)

    def release_dma(self) -> None:
        if self._dma:
            self._dma.close()
            self._dma = None
