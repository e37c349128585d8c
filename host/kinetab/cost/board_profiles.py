"""The heap size, processor speed and supply current of common boards, as nominal figures."""

from dataclasses import dataclass
from typing import Literal

from kinetab.errors import KinetabError
from kinetab.model.model import Model

FIRMWARE_HEAP_BYTES = 48_000  # reserved for the firmware, the runtime and the kernels
CYCLES_PER_INSTRUCTION = 1.5  # of a Cortex-M0+; on faster cores it is a safety margin
MAX_LOAD = 0.7  # fraction of processor time; the rest is for sensor reads and serial communication


@dataclass(frozen=True)
class BoardProfile:
    name: str
    heap_bytes: int  # free under stock MicroPython, rounded down
    megahertz: int
    build: Literal["native", "viper"]
    active_milliamps: float  # typical at this clock, with the radio off
    idle_milliamps: float  # while waiting for an interrupt with the clocks running, as the firmware does

    @property
    def max_model_ram_bytes(self) -> int:
        return self.heap_bytes - FIRMWARE_HEAP_BYTES

    def estimate_load(self, instructions_per_second: float) -> float:
        """Return the fraction of processor time that a model takes, given its instruction rate in this `build`."""
        return instructions_per_second * CYCLES_PER_INSTRUCTION / (self.megahertz * 1e6)

    def find_limit_violation(self, model: Model, instructions_per_second: float) -> str | None:
        """Return a phrase that says which limit `model` exceeds, or None if it fits."""
        if model.ram_bytes > self.max_model_ram_bytes:
            return (
                f"needs {model.ram_bytes} bytes of RAM and the {self.name} has {self.max_model_ram_bytes} for a model"
            )
        if (load := self.estimate_load(instructions_per_second)) > MAX_LOAD:
            return f"would take about {load:.0%} of the {self.name}'s processor, and the limit is {MAX_LOAD:.0%}"
        return None


BOARD_PROFILES = {
    board.name: board
    for board in (
        BoardProfile("pico", 220_000, 125, "native", 24, 18),
        BoardProfile("pico-w", 170_000, 125, "native", 24, 18),
        BoardProfile("pico2", 420_000, 150, "native", 24, 16),
        BoardProfile("pyboard", 96_000, 168, "native", 56, 16),
        BoardProfile("nrf52840", 180_000, 64, "native", 6, 0.5),
        BoardProfile("esp32", 100_000, 160, "native", 44, 27),
        BoardProfile("esp32-s3", 140_000, 160, "native", 40, 28),
        BoardProfile("esp32-c3", 120_000, 160, "native", 23, 16),
    )
}


def get_board_profile(name: str) -> BoardProfile:
    if name not in BOARD_PROFILES:
        raise KinetabError(f"unknown board '{name}'; choose from {', '.join(BOARD_PROFILES)}")
    return BOARD_PROFILES[name]
