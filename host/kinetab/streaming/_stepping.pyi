from array import array

import numpy as np
from numpy.typing import NDArray

from kinetab.streaming.events import EventRecord
from kinetab_runtime.recognizer import Recognizer

def read_queued_events(bus: array[int], decided: int, record_type: type[EventRecord]) -> list[EventRecord]: ...
def run_steps(
    runtime: Recognizer, blocks: NDArray[np.int16], start_ticks: int, record_type: type[EventRecord]
) -> list[EventRecord]: ...
