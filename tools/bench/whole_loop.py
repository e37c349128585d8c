"""What a user gets on the emulated Pico: a first flash, and the whole loop from the sensor to the handler."""

from contextlib import closing

from numpy.typing import ArrayLike

from kinetab.link import connect
from kinetab.link.bundle import MpyTarget, build_slot_files, list_required_features
from kinetab.link.installer import RuntimeInstaller
from kinetab.link.repl import SerialRepl
from kinetab.model.model import Model
from tools.bench import Figures
from tools.board.pico import Pico, start_pico

WARM_UP_SECONDS = 4
LOOP_SECONDS = 20

_MAIN = b"import kinetab\nkinetab.run(lambda event: None)\n"
_RESOURCES_SCRIPT = """
import gc, os, time
def measure_resources():
    gc.collect()
    baseline = gc.mem_alloc()
    import kinetab
    board = kinetab.Board(lambda event: None)
    while board.sampler.steps < 2:
        time.sleep_ms(board.poll())
    gc.collect()
    heap_bytes = gc.mem_alloc() - baseline
    start = time.ticks_us()
    for _ in range(10):
        board.recognizer.step()
    step_us = time.ticks_diff(time.ticks_us(), start) / 10
    board.stop()
    disk = os.statvfs("/")
    return heap_bytes, disk[0] * (disk[2] - disk[3]), step_us
"""


def _time_flash(pico: Pico, model: Model) -> float:
    before = pico.read_statistics()
    with connect(pico.port) as board:
        board.flash(model)
    return (pico.read_statistics() - before).seconds


def measure_whole_loop(model: Model, motion: ArrayLike) -> Figures:
    """`motion` is the sensor's input in g, at the model's rate. The loop runs without USB, as on a battery."""
    # This fills the cache of compiled modules, so that the board does not wait for the host's compiler.
    build_slot_files(MpyTarget(architecture="armv6m", has_deflate=True), "native", list_required_features(model))
    rate = float(model.sensors[0].rate)
    with start_pico(motion, rate) as pico:
        first_flash_seconds = _time_flash(pico, model)
        with closing(SerialRepl(pico.port)) as repl:
            installer = RuntimeInstaller(repl)
            installer.reset_interpreter()
            installer.upload_file("main.py", _MAIN)
            repl.reset()
            repl.run_code(_RESOURCES_SCRIPT)
            heap_bytes, disk_bytes, step_us = repl.evaluate_expression("measure_resources()")
        pico.cycle_power(usb_connected=False)
        pico.run_for(WARM_UP_SECONDS)
        loop = pico.run_for(LOOP_SECONDS)
    return {
        "pico_cycles_per_sample": loop.awake_cycles / (loop.seconds * rate),
        "pico_recogniser_cycles_per_sample": step_us * 125 / (float(model.step) * rate),
        "pico_awake_fraction": loop.awake_seconds / loop.seconds,
        "pico_heap_bytes": heap_bytes,
        "pico_disk_bytes": disk_bytes,
        "pico_first_flash_seconds": first_flash_seconds,
    }
