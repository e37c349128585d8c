"""The MicroPython services that the firmware uses: the clock, the heap and the REPL's serial port."""

import gc
import select
import sys
import time
from collections.abc import Callable
from typing import Any


class System:
    """The platform interface. The `sim` port replaces this class and no other part of the firmware."""

    idle_us = 0  # drivers add the time that they sleep, which `Board.poll` subtracts from its load

    def __init__(self) -> None:
        self.ticks_ms: Callable[[], Any] = time.ticks_ms
        self.ticks_us: Callable[[], Any] = time.ticks_us
        self.ticks_diff = time.ticks_diff
        self.sleep_ms = time.sleep_ms
        self.mem_free = gc.mem_free
        self.collect = gc.collect
        self.write = sys.stdout.buffer.write
        self.readinto = sys.stdin.buffer.readinto
        self.print_exception = sys.print_exception
        self.has_pins = hasattr(__import__("machine"), "Pin")
        poller = select.poll()
        poller.register(sys.stdin, select.POLLIN)
        # `ipoll(timeout_ms)` yields an item if an input byte is available. Unlike `poll`, it does not allocate.
        self.ipoll = poller.ipoll


class LowGcThreshold:
    """A context in which garbage is collected frequently, to limit heap fragmentation.

    MicroPython does not compact its heap. Long-lived objects that are allocated between temporary ones can leave a
    half-empty heap with no contiguous block that is large enough for a table.
    """

    def __enter__(self) -> None:
        if sys.implementation.name == "micropython":
            gc.collect()
            self._saved_threshold = gc.threshold()
            # The threshold is 2 kB with up to 64 kB free, and rises to 16 kB on larger heaps.
            gc.threshold(max(2048, min((gc.mem_free() - 48000) // 8, 16384)))

    def __exit__(self, *_exception: object) -> None:
        if sys.implementation.name == "micropython":
            gc.threshold(self._saved_threshold)


def unload_modules(*names: str) -> None:
    """Remove the references to the named submodules, so that the garbage collector can free them."""
    if sys.implementation.name == "micropython":
        for name in names:
            if sys.modules.pop(name, None):
                package, module = name.rsplit(".", 1)
                delattr(sys.modules[package], module)


def _find_large_gap() -> int:
    """Return the address of the first gap that holds a quarter of the free heap, or zero if there is none."""
    try:
        return id((None,) * (gc.mem_free() // 16))
    except MemoryError:
        return 0


def fill_heap_gaps() -> None:
    """Fill the small gaps of the heap with garbage, which the next collection frees.

    MicroPython allocates every call frame of more than 11 words on the heap, and searches for space from the first
    free block. With the gaps that loading leaves, that search would take most of the sampling loop's time. The frames
    of this function and of its caller must stay that small, or each would leave a new gap when it returns.
    """
    if sys.implementation.name == "micropython":
        address = _find_large_gap()
        for index in range(8192):
            if id((index,)) > address:
                break
