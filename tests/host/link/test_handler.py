"""The event queue: a slow or failing handler, on a simulated clock."""

from array import array
from contextlib import closing

import numpy as np
import pytest

from kinetab.errors import KinetabError
from kinetab.link import BoardClient
from tests.support.boards import generate_random_blocks, recognise_on_host
from tools.faults.noise import NoisyDevice
from tools.faults.synthetic_models import build_small_model

MODEL = build_small_model()
STEP_SECONDS = 0.1


class BufferedSource:
    """Produces `blocks` in real time, and loses those that are not read within `buffer_steps`."""

    wait_ms = 0

    def __init__(self, device, blocks, buffer_steps):
        self.device, self.blocks, self.buffer_steps = device, blocks, buffer_steps
        self.start_time, self.index, self.lost = device.now, 0, 0

    def fill(self, block):
        due_count = min(len(self.blocks), int((self.device.now - self.start_time) / STEP_SECONDS))
        if due_count - self.index > self.buffer_steps:
            self.lost, self.index = self.lost + due_count - self.index, due_count
        if self.index == due_count:
            return False
        block[:] = array("h", self.blocks[self.index])
        self.index += 1
        return True

    def close(self):
        pass


def generate_state_blocks(*states, steps=60):
    """Return blocks whose scores select each of `states` for `steps` steps. None is a missing input."""
    rows = [np.full(3, -32768) if state is None else 20000 * np.eye(3)[state] for state in states]
    return np.repeat(np.tile(rows, 5), steps, axis=0).astype(np.int16)


def run_handler(blocks, buffer_steps, delay_seconds, extra_seconds=0):
    """Return the events that a handler receives if each call takes `delay_seconds`, and the board's health."""
    events = []

    def handle_event(event):
        events.append((event.label, event.began, event.start))
        device.now += delay_seconds

    device = NoisyDevice(source=lambda _image: BufferedSource(device, blocks, buffer_steps))
    device.firmware.handler = handle_event
    with closing(BoardClient(device)) as board:
        board.flash(MODEL)
        end_time = device.now + len(blocks) * STEP_SECONDS + extra_seconds
        while device.now < end_time:
            device.read()
        board.perform_handshake()
        return events, board.health()


def test_a_handler_that_returns_within_the_sensor_buffer_loses_no_sample_however_many_events_queue_up():
    blocks = generate_random_blocks(MODEL, 100)
    expected = [(f"s{r.label}", r.kind == 1, r.start) for r in recognise_on_host(MODEL, [blocks]) if r.decided < 20]
    events, health = run_handler(blocks[:20], buffer_steps=4, delay_seconds=0.3, extra_seconds=10)
    assert len(expected) > 8
    assert (events[: len(expected)], health.lost_steps) == (expected, 0)


def test_a_handler_that_loses_samples_still_receives_each_state_once():
    events, health = run_handler(generate_state_blocks(0, 1, 2), buffer_steps=2, delay_seconds=1)
    assert health.lost_steps > 30
    assert [event[:2] for event in events] == [("s0", True), ("s0", False), ("s1", True), ("s1", False), ("s2", True)]
    assert (events[1][2], events[3][2]) == (events[0][2], events[2][2])


def test_the_end_of_a_state_that_does_not_resume_is_delivered():
    blocks = np.concatenate([generate_state_blocks(0, steps=8), generate_state_blocks(None, steps=150)])
    events, _ = run_handler(blocks, buffer_steps=2, delay_seconds=1)
    assert [event[:2] for event in events] == [("s0", True), ("s0", False)]


def test_an_exception_in_the_handler_is_counted_and_recognition_continues(capsys):
    blocks = generate_state_blocks(0, 1, 2, steps=20)
    device = NoisyDevice(source=lambda _image: BufferedSource(device, blocks, 5))
    device.firmware.handler = lambda event: {}[event.label]
    with closing(BoardClient(device)) as board:
        board.flash(MODEL)
        while device.now < 7:
            device.read()
        health = board.health()
    assert (health.steps, health.handler_errors, health.handler_error) == (60, 5, "KeyError: 's2'")
    assert capsys.readouterr().err.count("Traceback") == 1


@pytest.mark.parametrize(("error", "message"), [(ValueError("no s3"), "cannot feed.*no s3"), (MemoryError(), "memory")])
def test_a_working_model_is_not_replaced_by_one_whose_sensors_cannot_be_opened(error, message):
    def open_source(image):
        if len(image.sensors[0].channels) > 3:
            raise error
        return BufferedSource(device, [], 5)

    device, wider_model = NoisyDevice(source=open_source), build_small_model(states=4)
    with closing(BoardClient(device)) as board:
        board.flash(MODEL)
        with pytest.raises(KinetabError, match=f"keeps its previous one.*{message}"):
            board.flash(wider_model)
        device.start_firmware(0)
        assert board.perform_handshake().is_running(MODEL)
        assert board.flash(wider_model, force=True).is_running(wider_model)
