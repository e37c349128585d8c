"""The firmware and the protocol, in this process."""

import random
import struct
import zlib
from contextlib import closing
from types import SimpleNamespace

import pytest

from kinetab.cli.main import main
from kinetab.errors import KinetabError
from kinetab.link import BoardClient, connect
from kinetab.link.rpc import RequestFailedError, RpcClient, SessionLostError
from kinetab.link.sim import SimDevice
from kinetab.model.model import Model
from kinetab_runtime import messages
from kinetab_runtime.framing import encode_frame
from tests.support.boards import generate_random_blocks, recognise_on_host
from tools.faults.noise import NoisyDevice, simulate_noisy_updates
from tools.faults.synthetic_models import build_small_model

OLD, NEW = build_small_model(1), build_small_model(2)


def open_client(device):
    return closing(BoardClient(device))


def add_header(body):
    return NEW.data[:12] + struct.pack("<I", zlib.crc32(body)) + body


@pytest.mark.parametrize("states", [2, 3, 40])
def test_a_stream_with_gaps_gives_the_hosts_events_for_any_block_size(states):
    model = build_small_model(states=states)
    blocks = [
        generate_random_blocks(model, 50),
        3,
        generate_random_blocks(model, 1),
        (1 << 29) + 5,
        generate_random_blocks(model, 70, seed=1),
    ]
    with connect("sim") as board:
        assert list(board.recognise_stream(model, iter(blocks))) == recognise_on_host(model, blocks)


def test_a_replay_of_another_model_keeps_the_boards_own_model(tmp_path):
    blocks = [generate_random_blocks(NEW, 100)]
    assert recognise_on_host(OLD, blocks) != recognise_on_host(NEW, blocks)
    with connect(f"sim:{tmp_path}") as board:
        assert board.model() is None
        board.flash(OLD)
        assert list(board.recognise_stream(NEW, blocks)) == recognise_on_host(NEW, blocks)
        assert board.model() == OLD
        assert list(board.recognise_stream(OLD, blocks)) == recognise_on_host(OLD, blocks)
    with connect(f"sim:{tmp_path}") as board:
        assert board.perform_handshake().is_running(OLD)


@pytest.mark.parametrize(
    ("image", "cause"),
    [
        (add_header(NEW.data[16:20] + bytes(4) + NEW.data[24:]), "self-test"),
        (NEW.data[:-1] + bytes([NEW.data[-1] ^ 1]), "corrupt"),
        (NEW.data[:-9], "truncated"),
    ],
)
def test_an_invalid_image_is_rejected_and_the_old_model_keeps_running(tmp_path, image, cause):
    header_fields = SimpleNamespace(
        checksum=struct.unpack_from("<I", image, 12)[0], size=len(image), sensors=[], layers=[]
    )
    with connect(f"sim:{tmp_path}") as board:
        board.flash(OLD)
        with pytest.raises(KinetabError, match=f"keeps its previous one.*{cause}"):
            board.flash(SimpleNamespace(data=image, image=header_fields, ram_bytes=0))
        assert board.perform_handshake().is_running(OLD)
    with connect(f"sim:{tmp_path}") as board:
        assert board.perform_handshake().is_running(OLD)


def test_the_previous_model_runs_if_the_newest_fails_to_start(tmp_path):
    with connect(f"sim:{tmp_path}") as board:
        board.flash(OLD)
        board.flash(NEW)
    (tmp_path / "model1.ktab").write_bytes(NEW.data[:-1] + b"?")
    with connect(f"sim:{tmp_path}") as board:
        hello = board.perform_handshake()
        assert hello.is_running(OLD)
        assert "corrupt" in hello.problem
        assert board.flash(NEW).problem == ""


def test_a_restart_in_mid_stream_neither_loses_nor_repeats_an_event():
    device, blocks = SimDevice(), [generate_random_blocks(NEW, 300), 4, generate_random_blocks(NEW, 300, seed=1)]
    with open_client(device) as board:
        records = []
        for record in board.recognise_stream(NEW, iter(blocks)):
            records.append(record)
            if len(records) % 30 == 0:
                device.start_firmware(0)
    assert records == recognise_on_host(NEW, blocks)


def test_a_stream_is_exact_over_a_noisy_link():
    device, blocks = NoisyDevice(), [generate_random_blocks(NEW, 1500)]
    device.fault_rate = 0.001
    with open_client(device) as board:
        assert list(board.recognise_stream(NEW, blocks)) == recognise_on_host(NEW, blocks)
    assert min(device.fault_counts[fault] for fault in ("drop", "flip", "repeat", "stall")) > 10


def test_a_thousand_noisy_updates_accept_no_wrong_model_and_never_hang():
    outcomes = simulate_noisy_updates(1000, max_model_bytes=2000)
    assert (outcomes["wrong"], outcomes["hangs"]) == (0, 0)
    assert outcomes["completed"] > 900
    assert all(outcomes[each] for each in ("aborted", "drop", "flip", "repeat", "stall", "interrupt"))


def test_an_update_transmits_little_more_than_the_image():
    device, model = NoisyDevice(), build_small_model(padding=7000)
    with open_client(device) as board:
        board.flash(model)
        assert device.transmitted_bytes < 1.2 * len(model.data)


def test_sequence_numbers_wrap():
    with closing(SimDevice()) as device:
        rpc = RpcClient(device)
        rpc._sequence = 0xFFFD
        rpc.send_request(messages.HELLO)
        assert len({len(rpc.send_request(messages.HEALTH)) for _ in range(5)}) == 1


def test_the_board_resumes_its_own_model_after_a_session_timeout():
    device = NoisyDevice()
    with open_client(device) as board:
        board.flash(OLD)
        next(board.recognise_stream(NEW, [generate_random_blocks(NEW, 100)]))
        assert device.firmware.recognizer.image.checksum == NEW.image.checksum
        device.now += 11
        device.read()
        assert device.firmware.recognizer.image.checksum == OLD.image.checksum
        with pytest.raises(SessionLostError):
            board.health()


def test_random_requests_never_stop_the_firmware_or_change_its_model():
    rng, device = random.Random(0), SimDevice()
    with open_client(device) as board:
        board.flash(OLD)
        rpc, failure_count = RpcClient(device), 0
        for _ in range(2000):
            kind = rng.choice([kind for kind in range(16) if kind != messages.GOODBYE])
            payload = rng.choice([b"", struct.pack("<I", OLD.image.checksum), rng.randbytes(rng.randrange(99))])
            device.write(encode_frame(rng.randrange(2, 256), rng.randrange(65536), payload))
            try:
                rpc.send_request(kind, payload)
            except SessionLostError:
                rpc.send_request(messages.HELLO)
            except RequestFailedError:
                failure_count += 1
        assert 400 < failure_count < 1800
        assert board.perform_handshake().is_running(OLD)


def test_flash_reports_on_standard_output(tmp_path, capsys):
    NEW.save(tmp_path / "m.ktab")
    assert main(["flash", str(tmp_path / "m.ktab"), "--port", f"sim:{tmp_path / 'board'}"]) == 0
    assert f"model id {NEW.id}, {len(NEW.data)} bytes" in capsys.readouterr().out
    assert Model((tmp_path / "board" / "model0.ktab").read_bytes()) == NEW
