"""Model updates over a serial link that drops, flips, repeats and stalls bytes, with the firmware in this process."""

import heapq
import itertools
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from kinetab.errors import KinetabError
from kinetab.link.client import BoardClient
from kinetab.link.sim import SimDevice
from kinetab_board import model_slots
from tools.faults.synthetic_models import build_small_model

BYTE_SECONDS = 10 / 115200
RECEIVE_BUFFER_BYTES = 239
HANG_TIMEOUT_SECONDS = 3600.0
FAULT_RATES = (0.0003, 0.001, 0.003, 0.02)  # per byte; at the last rate, the update must fail safely


class NoisyDevice(SimDevice):
    """A device on a simulated clock. A byte that is corrupted into Ctrl-C stops the firmware, as on a board."""

    def __init__(self, seed: int = 0, **options: Any) -> None:
        self.now = 0.0
        self.deadline = float("inf")
        self.fault_rate = 0.0
        self.transmitted_bytes = self.request_count = 0
        self.fault_counts: Counter[str] = Counter()
        self._random = random.Random(seed)
        self._in_transit: list[tuple[float, int, bool, bytes]] = []
        self._busy_until = {True: 0.0, False: 0.0}  # by direction, where True is towards the board
        self._tie_breaker = itertools.count()
        super().__init__(**options)

    def start_firmware(self, required_heap_bytes: int, load_model: bool = True) -> None:
        super().start_firmware(required_heap_bytes, load_model)
        self._is_at_repl = False

    def get_time(self) -> float:
        return self.now

    def _inject_faults(self, data: bytes) -> Iterator[tuple[float, bytes]]:
        """Yield the corrupted chunks of `data`, each with the delay that precedes it."""
        stall = 0.0
        while self.fault_rate and (index := int(self._random.expovariate(self.fault_rate))) < len(data):
            fault = self._random.choice(["drop", "flip", "repeat", "stall"])
            self.fault_counts[fault] += 1
            chunk, length = data[: index + 1], self._random.choice([1, 1, 8, 300])
            if fault == "drop":
                chunk, index = data[:index], index + length - 1
            elif fault == "flip":
                chunk = data[:index] + bytes([data[index] ^ 1 << self._random.randrange(8)])
            elif fault == "repeat":
                chunk += data if length == 300 else chunk[-length:]
            yield stall, chunk
            stall = self._random.choice([0.05, 0.5, 3.0, 12.0][: 3 + (length == 300)]) if fault == "stall" else 0.0
            data = data[index + 1 :]
        yield stall, data

    def _transmit(self, to_board: bool, data: bytes) -> None:
        self.transmitted_bytes += len(data)
        for stall, chunk in self._inject_faults(data):
            self._busy_until[to_board] = max(self._busy_until[to_board], self.now + stall) + len(chunk) * BYTE_SECONDS
            heapq.heappush(self._in_transit, (self._busy_until[to_board], next(self._tie_breaker), to_board, chunk))

    def write(self, data: bytes) -> None:
        self.request_count += 1
        self._transmit(True, data)

    def read(self) -> bytes:
        end_time = self.now + 0.02
        while self._in_transit and self._in_transit[0][0] <= end_time:
            self.now, _, to_board, chunk = heapq.heappop(self._in_transit)
            if not to_board:
                return chunk
            self._deliver(chunk[:RECEIVE_BUFFER_BYTES])
        self.now = end_time
        self._deliver(b"")
        if self.now > self.deadline:
            raise TimeoutError
        return b""

    def _deliver(self, chunk: bytes) -> None:
        if not self._is_at_repl and 3 in chunk:
            self.fault_counts["interrupt"] += 1
            self._is_at_repl = True
            self._transmit(False, b"\r\nKeyboardInterrupt:\r\n>>> ")
        if not self._is_at_repl:
            self.system.incoming.extend(chunk)
            while reply := super().read() or self.system.incoming:
                if isinstance(reply, bytes):
                    self._transmit(False, reply)


def _read_active_models(device: SimDevice) -> set[bytes]:
    """Return the images of the running model and of the model that would run after a power cut."""
    directory = str(device.directory)
    slots = {device.firmware.slot, model_slots.list_committed_slots(directory)[0]}
    return {b"" if slot is None else Path(model_slots.get_model_path(directory, slot)).read_bytes() for slot in slots}


def simulate_noisy_updates(count: int, max_model_bytes: int, seed: int = 0) -> Counter[str]:
    """Return counts of `completed` and safely `aborted` updates, of `wrong` models, `hangs` and each fault."""
    rng = random.Random(seed)
    models = [build_small_model(index, rng.randrange(max_model_bytes * 7 // 8)) for index in range(12)]
    device, outcomes = NoisyDevice(seed), Counter[str]()
    with closing(BoardClient(device)) as board:
        board.flash(models[0])
        for _ in range(count):
            (old,) = _read_active_models(device)
            new = rng.choice([model for model in models if model.data != old])
            device.fault_rate = rng.choices(FAULT_RATES, [10, 10, 10, 1])[0]
            device.deadline = device.now + HANG_TIMEOUT_SECONDS
            try:
                board.flash(new)
                outcome, allowed = "completed", [{new.data}]
            except KinetabError:
                outcome, allowed = "aborted", [{old}, {new.data}]
            except TimeoutError:
                outcome, allowed = "hangs", [{old}, {new.data}]
            outcomes[outcome] += 1
            outcomes["wrong"] += _read_active_models(device) not in allowed
            device.fault_rate, device.deadline = 0.0, float("inf")
            while device.now < max(device._busy_until.values()):
                device.read()
    return outcomes + device.fault_counts
