"""A MicroPython program that replays recorded blocks through a model, with the heap locked during each step."""

import json
from collections.abc import Iterable

from kinetab.model.model import Model
from kinetab.streaming.blocks import BlockBatch
from kinetab.streaming.events import EventRecord
from kinetab.translate.mpy import Build
from kinetab_runtime.layout import EVENT_WORDS

_PROGRAM = """
import micropython, sys
from kinetab_runtime.image import read_image
from kinetab_runtime.recognizer import Recognizer
def replay(build, plan):
    recognizer = Recognizer(read_image(open("model.ktab", "rb")))
    assert recognizer.self_test(), "the self-test failed"
    for layer in recognizer.image.layers:
        for stage in layer.stages:
            assert sys.modules["kinetab_runtime.kernels." + stage.kind].BUILD == build
    def print_events(count, ticks):
        for index in range(count):
            print([recognizer.event(index, field) for field in range({field_count})] + [ticks])
    lock, unlock, step = micropython.heap_lock, micropython.heap_unlock, recognizer.step
    blocks = open("blocks", "rb")
    ticks = 0
    lock()
    unlock()
    for step_count in plan:
        if step_count < 0:
            print_events(recognizer.skip(-step_count), ticks)
            ticks -= step_count * recognizer.image.step_ticks
        for _ in range(step_count):
            blocks.readinto(recognizer.block)
            lock()
            count = step()
            unlock()
            ticks += recognizer.image.step_ticks
            print_events(count, ticks)
    print_events(recognizer.flush(), ticks)
    print("done")
replay({build!r}, {plan})
"""


def create_replay_files(model: Model, batches: Iterable[BlockBatch], build: Build) -> dict[str, bytes]:
    """Return `main.py` and its inputs. The runtime of `build` must be importable beside them.

    The program locks the heap once around no code, which measures the cost of locking, and then once per step.
    """
    batches = list(batches)
    plan = [-batch if isinstance(batch, int) else len(batch) for batch in batches]  # negative for skipped steps
    return {
        "main.py": _PROGRAM.format(build=build, plan=plan, field_count=EVENT_WORDS).encode(),
        "model.ktab": model.data,
        "blocks": b"".join(batch.tobytes() for batch in batches if not isinstance(batch, int)),
    }


def parse_replay_output(output: str) -> list[EventRecord]:
    lines = output.splitlines()
    if lines[-1:] != ["done"]:
        raise RuntimeError(f"the replay program did not finish:\n{output[-1000:]}")
    return [EventRecord(*json.loads(line)) for line in lines[:-1]]
