"""The firmware on live sensors, in this process and under a simulated clock."""

from array import array
from contextlib import closing

import numpy as np
import pytest

from kinetab.link import BoardClient
from kinetab_runtime.layout import CLOCK_MASK
from tests.support.boards import generate_random_blocks, recognise_on_host
from tools.faults.noise import NoisyDevice
from tools.faults.synthetic_models import build_small_model

MODEL = build_small_model()
STEPS = generate_random_blocks(MODEL, 200)


class QueuedSource:
    """A source that returns the items that the test has queued: a block, a number of lost steps, or a fault."""

    def __init__(self):
        self.queued = []
        self.lost, self.wait_ms, self.opened, self.closed = 0, 50, 0, 0

    def open(self, _image):
        self.opened += 1
        return self

    def fill(self, block):
        while self.queued:
            item = self.queued.pop(0)
            if isinstance(item, Exception):
                raise item
            if isinstance(item, int):
                self.lost += item
            else:
                block[:] = array("h", item)
                return True
        return False

    def close(self):
        self.closed += 1


@pytest.fixture
def live():
    source = QueuedSource()
    device = NoisyDevice(source=source.open)
    with closing(BoardClient(device)) as board:
        board.flash(MODEL)

        def feed_items(*items):
            source.queued += items
            while source.queued:
                device.read()

        yield board, device, source, feed_items


def collect_records(reports):
    return [record for report in reports for record in report.get_event_records(report.step * MODEL.image.step_ticks)]


def test_a_listener_gets_every_block_and_event_and_an_overrun_is_a_gap(live):
    board, _, _, feed_items = live
    board.start_listening(queue_bytes=1 << 16)
    feed_items(*STEPS[:30], 5, *STEPS[30:60], 1, STEPS[60])
    reports = board.fetch_reports()
    assert [report.step for report in reports if len(report.block)] == [*range(1, 31), *range(36, 66), 67]
    assert np.array_equal([report.block for report in reports if len(report.block)], STEPS[:61])
    assert collect_records(reports) == recognise_on_host(MODEL, [STEPS[:30], 5, STEPS[30:60]])
    assert reports[20].status.shape == (1, 4)
    assert (board.health().steps, board.health().lost_steps) == (67, 6)


def test_a_slow_listener_drops_counted_reports_without_affecting_the_handler(live):
    board, device, _, feed_items = live
    handled = []
    device.firmware.handler = lambda event: handled.append((event.label, event.began, event.start, event.decided))
    board.start_listening(queue_bytes=500)
    feed_items(*STEPS, OSError(5))
    fetched = board.fetch_reports()
    assert 0 < len(fetched) < 10
    assert len(fetched) + board.health().dropped_reports == len(STEPS) + 1
    assert device.firmware.seconds(5 - CLOCK_MASK - 1) == pytest.approx(0.5)
    assert handled == [(f"s{r.label}", r.kind == 1, r.start, r.decided) for r in recognise_on_host(MODEL, [STEPS])]


def test_a_sensor_fault_ends_the_state_and_the_source_is_reopened(live):
    board, _, source, feed_items = live
    board.start_listening(queue_bytes=1 << 16)
    feed_items(*STEPS[:20], OSError(5))
    assert collect_records(board.fetch_reports()) == recognise_on_host(MODEL, [STEPS[:20]])
    assert (board.health().sensor_errors, board.health().problem, source.closed) == (1, "OSError: 5", 1)
    feed_items(*STEPS[:20])
    health = board.health()
    assert (source.opened, health.problem) == (2, "")
    assert health.lost_steps in (10, 11)  # one second passes before the retry
    assert board.fetch_reports()[-1].step == 40 + health.lost_steps


def test_step_numbers_continue_past_the_wraparound(live):
    board, device, _, feed_items = live
    device.firmware.sampler.steps = CLOCK_MASK - 2
    board.start_listening()
    feed_items(*STEPS[:6])
    assert [report.step for report in board.fetch_reports()] == list(range(CLOCK_MASK - 1, CLOCK_MASK + 5))


def test_a_replay_does_not_reach_the_applications_handler(live):
    board, device, _, _ = live
    device.firmware.handler = pytest.fail
    assert list(board.recognise_stream(MODEL, [STEPS]))
