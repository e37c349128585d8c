"""The self-test: a checksum of a model's outputs for a fixed pseudo-random signal.

Kernels' `state` and `work` arrays are not covered, so their layout can change without invalidating stored images.
"""

from binascii import crc32
from typing import TYPE_CHECKING, Any, Protocol

from kinetab_runtime.layout import EVENT_COUNT, EVENT_WORDS, NOW, QUEUE_OFFSET, STATUS_OFFSET, TARGET_WIDTH

if TYPE_CHECKING:
    from array import array

    from kinetab_runtime.image_types import Image

    class SelfTestTarget(Protocol):
        """The members of `Recognizer` that the self-test uses. That class imports this module on demand."""

        image: Image
        block: "array[int]"
        bus: "array[int]"
        calls: list[Any]

        def step(self) -> int: ...
        def flush(self) -> int: ...
        def reset(self) -> None: ...


def compute_self_test_checksum(recognizer: "SelfTestTarget") -> int:
    """Return the CRC-32 of each decoder's input rows, the status and the events. Leaves `recognizer` reset."""
    block = recognizer.block
    bus = recognizer.bus
    if bus[NOW]:  # a new recogniser needs no reset, which is slow on a board
        recognizer.reset()
    for index in range(STATUS_OFFSET, bus[QUEUE_OFFSET]):
        bus[index] = 0
    decoder_inputs = [call[5] for call in recognizer.calls if not call[1][TARGET_WIDTH]]
    for rows in decoder_inputs:
        for index in range(len(rows)):
            rows[index] = 0
    noise = 1
    checksum = 0
    for step in range(recognizer.image.self_test_steps):
        for index in range(len(block)):
            noise = noise * 75 % 65537
            block[index] = ((noise & 0x7FFF) - 0x4000) >> (step & 3)
        event_count = recognizer.step()
        for rows in decoder_inputs:
            checksum = crc32(rows, checksum)
        checksum = crc32(bus[STATUS_OFFSET : bus[QUEUE_OFFSET] + event_count * EVENT_WORDS], checksum)
    event_count = recognizer.flush()
    bus[NOW] = bus[EVENT_COUNT] = 0
    return crc32(bus[STATUS_OFFSET : bus[QUEUE_OFFSET] + event_count * EVENT_WORDS], checksum)
