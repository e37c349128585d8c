"""An application teaches the emulated board a gesture."""

import numpy as np

from kinetab.link import connect
from kinetab.streaming.blocks import assemble_blocks
from kinetab.teaching import taught_dataset
from tests.support.boards import open_repl, recognise_on_host, start_emulator
from tools.faults.synthetic_models import generate_movement, train_gesture_model

APPLICATION = b"""
import kinetab
class FileSource:
    'Returns the next block of a file on every second call.'
    def __init__(self, image):
        self.file = open("blocks", "rb")
        self.lost = self.wait_ms = self.toggle = 0
    def fill(self, block):
        self.toggle ^= 1
        return not self.toggle and self.file.readinto(block) > 0
    def close(self):
        pass
labels = []
board = kinetab.Board(lambda event: labels.append(event.label), FileSource)
def collect_labels():
    for _ in range(1000):
        board.poll()
    return labels
"""


def generate_blocks(model, *shapes):
    readings = np.concatenate([generate_movement(shape, seed) for seed, shape in enumerate(shapes)])
    return np.concatenate(list(assemble_blocks(model, [model.sensors[0].quantise(readings)])))


def recognise_after_restart(port, model):
    with open_repl(port) as repl:
        repl.upload_file("blocks", generate_blocks(model, 2, 0, 2, 1).tobytes())
        repl.run_code("from application import *")
        return repl.evaluate_expression("collect_labels()[:3]")


def test_a_taught_gesture_survives_a_restart_and_an_update_and_can_be_read_back():
    model, updated = train_gesture_model(), train_gesture_model(seed=50)
    with start_emulator() as port:
        with connect(port) as board:
            board.flash(model)
            assert board.taught() == b""
        with open_repl(port) as repl:
            repl.upload_file("application.py", APPLICATION)
            repl.upload_file("blocks", generate_blocks(model, 2, 2, 2, 2, 0, 1).tobytes())
            repl.run_code("from application import *\nboard.teach('wave', [board.take(2) for _ in range(3)])")
            assert repl.evaluate_expression("collect_labels()[:2]") == ["wave", "shape0"]
        assert recognise_after_restart(port, model) == ["wave", "shape0", "wave"]
        with connect(port) as board:
            board.flash(updated)
            takes = taught_dataset(board.taught()).recordings
            assert board.model().layers[0].labels == ("shape0", "shape1", "wave")
            blocks = [generate_blocks(updated, 2, 0, 1)]
            assert list(board.recognise_stream(updated, blocks)) == recognise_on_host(updated, blocks)
        assert [take.spans[0].label for take in takes] == ["wave"] * 3
        assert np.allclose(takes[0].signals[0].values[:90], generate_movement(2)[:90], atol=0.01)
        assert recognise_after_restart(port, updated) == ["wave", "shape0", "wave"]
        with open_repl(port) as repl:
            repl.run_code("from application import *\nboard.forget('wave')")
        assert "wave" not in recognise_after_restart(port, updated)
