"""A model's repetition counts reach the board's handler, its log and exported C, as they reach the host."""

from contextlib import closing

import numpy as np
import pytest

import kinetab
from kinetab.data.conform import conform_recording
from kinetab.link import BoardClient
from kinetab.link.sim import SimDevice
from kinetab.streaming.blocks import assemble_blocks
from tests.support.exported_c import STRICT_FLAGS, run_command, write_c_project
from tests.support.models import make_activity_recording
from tests.support.reference_models import get_reference_model

RECORDING = make_activity_recording(9, ["sway"] * 3 + ["shake"] * 2 + ["sway"] * 2)
C_DRIVER = r"""
#include <stdio.h>
#include "model.h"
static model_recognizer recognizer;
int main(void) {
    FILE *blocks = fopen("blocks", "rb");
    model_reset(&recognizer);
    while (fread(recognizer.block, sizeof recognizer.block, 1, blocks))
        for (int index = 0, event_count = model_step(&recognizer); index < event_count; index++) {
            model_event event = model_get_event(&recognizer, index);
            if (event.kind == MODEL_END) printf("%d ", (int)event.count);
        }
    printf("%d", (int)model_get_count(&recognizer, 0));
}
"""


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return get_reference_model(tmp_path_factory, "counts")


@pytest.fixture(scope="module")
def blocks(model):
    return np.concatenate(list(assemble_blocks(model, conform_recording(RECORDING, model.sensors))))


@pytest.fixture(scope="module")
def expected(model):
    """The counts of the states that have ended, and then the count so far of the last one."""
    recognizer = kinetab.Recognizer(model)
    counts = [event.count for event in recognizer.feed(RECORDING.signals[0].values) if not event.ongoing]
    assert min(max(counts), recognizer.get_count()) > 3
    return [*counts, recognizer.get_count()]


class ListSource:
    lost = wait_ms = 0

    def __init__(self):
        self.blocks = []

    def fill(self, block):
        if self.blocks:
            memoryview(block)[:] = self.blocks.pop(0).data
            return True
        return False

    def close(self):
        pass


def test_board_handler_and_log_have_host_counts(model, blocks, expected):
    source, counts = ListSource(), []
    device = SimDevice(source=lambda _image: source)
    device.firmware.handler = lambda event: event.ended and counts.append(event.count)
    with closing(BoardClient(device)) as board:
        board.flash(model)
        board.event_log.start()
        source.blocks = list(blocks)
        while source.blocks:
            device.firmware.poll()
        assert [*counts, device.firmware.get_count()] == expected
        assert [event.count for event in board.event_log.read() if event.end] == expected[:-1]


def test_exported_c_has_host_counts(model, blocks, expected, tmp_path):
    write_c_project(model, blocks, tmp_path, C_DRIVER)
    run_command(["gcc", *STRICT_FLAGS, "-Isrc", "src/model.c", "driver.c", "-o", "driver"], tmp_path)
    assert list(map(int, run_command(["./driver"], tmp_path).split())) == expected
