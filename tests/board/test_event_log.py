"""The event log and `Board.install_model`, on the host under a simulated clock and on the emulated Pico."""

import csv
import io
import time
from array import array
from contextlib import closing

import numpy as np
import pytest

from kinetab.cli.main import main
from kinetab.link import BoardClient, client, connect, event_log
from kinetab.link.event_log import MIN_LOG_BYTES, parse_event_log
from kinetab.link.sim import SimDevice
from kinetab_board import event_log as board_event_log
from tests.support.boards import capture_log, require_emulator
from tests.support.models import get_activity_model, make_activity_recording
from tests.support.mutation import repair_header
from tools.board.pico import start_pico
from tools.faults.synthetic_models import build_small_model

START_TIME = 1_800_000_000  # Unix seconds
STEP_SECONDS = 0.1
STATE_STEPS = 20


class ClockedDevice(SimDevice):
    """Its sensor goes through the states s0, s1 and s2, for two seconds each. The board's own clock is not set."""

    lost = wait_ms = 0

    def __init__(self, directory):
        self.step_count = self.pending_steps = 0
        super().__init__(directory, lambda _image: self)

    def get_time(self):
        return self.step_count * STEP_SECONDS + 1e-6

    def fill(self, block):
        if not self.pending_steps:
            return False
        self.pending_steps -= 1
        block[:] = array(
            "h", [30000 * (index % 3 == self.step_count // STATE_STEPS % 3) for index in range(len(block))]
        )
        self.step_count += 1
        return True

    def close(self):
        pass  # it is also the block source, which the firmware closes

    def run_for(self, seconds):
        self.pending_steps = round(seconds / STEP_SECONDS)
        while self.pending_steps:
            self.firmware.poll()


@pytest.fixture
def device(tmp_path, monkeypatch):
    device = ClockedDevice(tmp_path)
    monkeypatch.setattr(board_event_log, "MIN_VALID_YEAR", 9999)
    monkeypatch.setattr(event_log.time, "time_ns", lambda: int((START_TIME + device.get_time()) * 1e9))
    with closing(BoardClient(device)) as board:
        board.flash(build_small_model())
        board.event_log.start(MIN_LOG_BYTES)
    return device


def read_log(device):
    with closing(BoardClient(device)) as board:
        return board.event_log.read()


def get_offsets(events):
    return [event.start and event.start.timestamp() - START_TIME for event in events]


def test_log_has_real_times_durations_and_ongoing_state(device):
    device.run_for(7)
    events = read_log(device)
    assert [(event.label, event.duration) for event in events] == [("s0", 2), ("s1", 2), ("s2", 2), ("s0", None)]
    assert get_offsets(events) == pytest.approx([0, 2, 4, 6], abs=0.005)


def test_reading_dates_earlier_events_of_current_session_only(device):
    for _ in range(2):
        device.start_firmware(0)  # a power cut
        device.run_for(12)
    events = read_log(device)
    assert {event.start for event in events if event.session == 2} == {None}
    assert [event.uptime for event in events if event.session == 2] == [0, 2, 4, 6, 8]  # written after 10 s
    assert get_offsets(event for event in events if event.session == 3) == pytest.approx(range(12, 24, 2), abs=0.005)


def test_board_clock_dates_session_without_host(device, monkeypatch):
    monkeypatch.setattr(board_event_log, "MIN_VALID_YEAR", 2000)
    device.start_firmware(0)
    device.run_for(11)
    device.start_firmware(0)
    assert read_log(device)[0].start.timestamp() == pytest.approx(time.time() - 10, abs=30)


def test_full_log_keeps_newest_events_within_its_limit(device):
    for _ in range(60):
        device.run_for(10)
        assert sum(path.stat().st_size for path in device.directory.glob("log*.bin")) <= MIN_LOG_BYTES
    device.firmware.event_log.flush()
    device.start_firmware(0)  # so that only the stored clock records date the events
    offsets = get_offsets(read_log(device))
    assert len(offsets) > 50
    assert offsets == pytest.approx(range(600 - 2 * len(offsets), 600, 2), abs=0.005)


def test_write_cut_at_any_byte_loses_only_the_cut_record(device):
    device.run_for(21)
    (path,) = device.directory.glob("log*.bin")
    data, expected = path.read_bytes(), [(event.label, event.uptime) for event in parse_event_log(path.read_bytes())]
    device.start_firmware(0)
    device.run_for(11)
    next_session = path.read_bytes()[len(data) :]
    later_count, previous_count = len(parse_event_log(next_session)), 0
    for length in range(len(data) + 1):
        events = parse_event_log(data[:length] + next_session)
        earlier = [(event.label, event.uptime) for event in events[:-later_count]]
        assert earlier == expected[: len(earlier)]
        assert len(earlier) >= previous_count
        previous_count = len(earlier)
    assert previous_count == len(expected) > 5


def test_failed_write_is_reported_and_recognition_continues(device, monkeypatch):
    def raise_disk_full(*_arguments):
        raise OSError(28)

    with monkeypatch.context() as patch:
        patch.setattr(board_event_log, "open", raise_disk_full, raising=False)
        device.run_for(11)
    device.run_for(4)
    with capture_log() as messages:
        assert read_log(device)[-1].uptime == 14
    assert messages == ["the board could not write 9 records in session 1"]


def test_log_command_prints_stops_and_clears(device, capsys):
    def run_log(*options):
        return main(["log", "--port", f"sim:{device.directory}", *options]), *capsys.readouterr()

    device.run_for(3)
    device.firmware.stop()
    assert run_log("--stop")[0] == 0
    rows = list(csv.DictReader(io.StringIO(run_log()[1])))
    assert [(row["label"], row["duration"], row["start"][:4]) for row in rows] == [
        ("s0", "2.0", "2027"),
        ("s1", "", "2027"),
    ]
    assert run_log("--clear")[0] == 0
    assert run_log() == (1, "", "kinetab: this board has no event log; start one with --start\n")
    assert "--size must be from 8192" in run_log("--start", "--size", "100")[2]
    assert run_log("--start")[0] == 0
    assert run_log() == (0, "start,end,duration,label,layer,score,session,uptime\n", "")


def test_pico_logs_on_battery_and_keeps_its_log_through_power_cut(monkeypatch):
    monkeypatch.setattr(client, "LOG_PROBE_TIMEOUT_SECONDS", 120)  # the emulator is slower than the board
    require_emulator()
    recording = make_activity_recording(0, ("rest", "shake"), 3)
    with start_pico(motion=recording.signals[0].values) as pico:
        with connect(pico.port) as board:
            board.flash(get_activity_model())
            board.event_log.start()
        pico.cycle_power(usb_connected=False)
        pico.run_for(11)
        pico.schedule_power_cut(0)
        pico.run_for(10)
        assert pico.read_statistics().power_cut_count == 2  # `cycle_power` counts too
        pico.cycle_power()
        pico.run_for(7)
        with connect(pico.port) as board:
            events = board.event_log.read()
            assert board.health().lost_steps == 0
    first, last = ([event for event in events if event.session == end.session] for end in (events[0], events[-1]))
    assert {event.label for event in first} & {event.label for event in last} >= {"rest", "shake"}
    assert first[0].start is None
    assert time.time() - last[0].start.timestamp() == pytest.approx(7, abs=300)


class SlowStream(io.BytesIO):
    """Like a non-blocking socket, it returns a few bytes or None."""

    rng = np.random.default_rng(0)

    def read(self, size):
        return super().read(min(size, 7)) if self.rng.random() < 0.9 else None


def test_install_model_reads_one_image_and_survives_restart(device):
    model = build_small_model(1)
    stream = SlowStream(model.data * 2 + b"rest")
    assert [device.firmware.install_model(stream) for _ in range(2)] == [True, False]
    assert stream.tell() == 2 * len(model.data)
    device.start_firmware(0)
    assert device.firmware.recognizer.image.checksum == model.image.checksum


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"<html>" + data, "not a kinetab image"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "checksum"),
        (lambda data: data[:4] + b"\1" + data[5:], "format 1"),
        (lambda data: repair_header(data[:20] + bytes(4) + data[24:]), "self-test"),
    ],
)
def test_install_model_keeps_old_model_after_bad_image(device, damage, message):
    with pytest.raises(ValueError, match=message):
        device.firmware.install_model(io.BytesIO(damage(build_small_model(1).data)))
    for _ in range(2):
        device.run_for(1)
        assert device.firmware.recognizer.image.checksum == build_small_model().image.checksum
        device.start_firmware(0)
